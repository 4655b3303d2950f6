"""Model Exchange at coarse samples: the loss and the peaks are right, or the step is an error."""

import fmpy
import numpy as np
import pytest
from exchange_tools import CHOKE, COIL, euler_without_events
from fmpy.fmi1 import FMICallException
from fmu_tools import FERRITE, STEEL, built

import hystfmu


def square(angle):
    return np.sign(np.cos(angle + 1e-9))


def triangle(angle):
    return 2 / np.pi * np.arcsin(np.sin(angle))


def rippled(angle):
    return np.sin(angle) + 0.002 * np.sin(173.3 * angle)


def coarse_and_fine(model, drive, peak, period, solver, steps, wave=np.sin, fmi=2, log=None, periods=2, **parameters):
    """Some periods in FMPy, with every row that it records, and in the runtime at 4000 steps a period."""
    time, dt = np.linspace(0, periods * period, 4000 * periods + 1, retstep=True)
    signals = {"time": time, drive: peak * wave(2 * np.pi * time / period), "T_degC": 25 + 0 * time}
    result = fmpy.simulate_fmu(
        built(model, drive=drive, fmi=fmi).folder,
        validate=False,
        fmi_type="ModelExchange",
        solver=solver,
        stop_time=periods * period,
        step_size=period / steps,
        output_interval=period / steps,
        input=np.rec.fromarrays(list(signals.values()), names=list(signals)),
        start_values=parameters,
        debug_logging=log is not None,
        logger=None if log is None else lambda *arguments: log.append(arguments[-1].decode()),
    )
    values = peak * wave(2 * np.pi * (time[1:] - (drive == "v") * dt / 2) / period)
    return result, hystfmu.load(model, drive, warn=False, **parameters).run(values, dt)


@pytest.mark.parametrize(
    ("model", "drive", "peak", "period", "solver", "steps", "options", "bound"),
    [
        (FERRITE, "v", 60, 1e-5, "CVode", 25, CHOKE | {"resistance": 3000.0}, 0.008),
        (FERRITE, "v", 60, 1e-5, "CVode", 20, CHOKE | {"resistance": 3000.0, "wave": square}, 0.008),
        (FERRITE, "v", 40, 1e-5, "Euler", 25, CHOKE | {"wave": np.cos}, 0.008),
        (FERRITE, "v", 30, 1e-5, "Euler", 20, CHOKE | {"wave": square}, 0.001),
        (FERRITE, "i", 0.5, 1e-5, "CVode", 200, CHOKE, 0.01),
        (STEEL, "v", 80, 0.02, "Euler", 200, COIL | {"B_start": 0.25}, 0.005),
        (STEEL, "v", 80, 0.02, "Euler", 50, COIL | {"B_start": 0.25, "fmi": 3}, 0.01),
        (STEEL, "v", 3000, 0.02, "Euler", 200, COIL | {"resistance": 20.0}, 1e-4),  # 12 time constants a step
        (STEEL, "v", 3000, 0.02, "CVode", 200, COIL | {"resistance": 20.0}, 1e-4),
        # In these the peaks, the corners or the jumps lie between the samples.
        (STEEL, "v", 80, 0.02, "CVode", 21, COIL | {"B_start": 0.25}, 0.005),
        (STEEL, "B", 1.6, 0.02, "Euler", 25, {}, 0.005),
        (FERRITE, "i", 5, 1e-5, "Euler", 21, CHOKE, 0.015),
        (FERRITE, "B", 0.1, 1e-5, "Euler", 51, {"wave": triangle}, 0.025),
        (FERRITE, "B", 0.1, 1e-5, "Euler", 150, {"wave": rippled}, 0.03),
        (STEEL, "v", 30, 0.02, "Euler", 25, COIL | {"wave": square}, 0.012),
        (STEEL, "i", 1, 0.02, "CVode", 25, COIL, 0.025),
        (STEEL, "i", 1, 0.02, "CVode", 200, COIL, 0.025),
        pytest.param("hystrnn:NO20", "i", 1, 0.02, "CVode", 50, COIL, 0.037, marks=pytest.mark.slow),
    ],
)
def test_coarse_steps_give_the_right_loss_and_peak(model, drive, peak, period, solver, steps, options, bound):
    result, trace = coarse_and_fine(model, drive, peak, period, solver, steps, **options)
    response = {"v": "i", "i": "v", "B": "H"}[drive]
    assert result["w_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=bound)
    assert abs(result[response]).max() == pytest.approx(abs(getattr(trace, response)).max(), rel=bound)


@pytest.mark.parametrize(("drive", "peak", "parameters"), [("i", 1.0, COIL), ("B", 1.7, {})])
def test_a_host_that_steps_over_a_peak_gets_an_error(drive, peak, parameters):
    def run(steps):
        with built(STEEL, drive=drive).start(exchange=True, **parameters) as core:
            try:
                euler_without_events(
                    core, peak * np.sin(2 * np.pi * np.arange(1, steps + 1) / steps), 0.02 / steps, drive
                )
                core.raw.terminate()
            except FMICallException:
                return core.log[-1][1]

    assert run(1000) is None
    assert "a peak has fallen between the steps" in run(22)


@pytest.mark.parametrize("solver", ["CVode", "Euler"])
@pytest.mark.parametrize(("drive", "peak", "parameters"), [("v", 40, CHOKE), ("B", 0.1, {})])
def test_samples_too_far_apart_to_follow_the_drive_are_an_error(drive, peak, parameters, solver):
    log = []
    with pytest.raises(FMICallException, match=r"CompletedIntegratorStep.*error"):
        coarse_and_fine(FERRITE, drive, peak, 1e-5, solver, 10, log=log, **parameters)
    assert "at least 20 times a period" in log[-1]


@pytest.mark.parametrize(("solver", "fmi"), [("CVode", 2), ("Euler", 3)])
@pytest.mark.parametrize(("steps", "wave"), [(1.0, np.sin), (1.02, np.cos), (0.5, np.cos), (2.0, np.sin)])
def test_a_drive_that_only_looks_slow_is_an_error(steps, wave, solver, fmi):
    log = []
    with pytest.raises(FMICallException):
        coarse_and_fine(STEEL, "v", 20, 0.02, solver, steps, wave, fmi, log, periods=10, **COIL)
    assert "at least 20 times a period" in log[-1]


@pytest.mark.parametrize("solver", ["CVode", "Euler"])
def test_a_drive_that_is_slow_may_take_long_steps(solver):
    result, trace = coarse_and_fine(STEEL, "v", 1.0, 2.0, solver, 100, **COIL)
    assert result["w_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=1e-4)


@pytest.mark.parametrize("solver", ["CVode", "Euler"])
def test_an_inrush_at_sixteen_samples_a_period(solver):
    result, trace = coarse_and_fine(STEEL, "v", 70, 0.02, solver, 16, periods=1, **COIL | {"B_start": 0.25})
    assert result["i"].max() == pytest.approx(np.interp(result["time"], trace.t, trace.i).max(), rel=0.003)


def test_a_host_that_ignores_events_is_right_at_short_steps_and_refused_where_it_overshoots():
    volts = np.sin(2 * np.pi * np.arange(1, 1001) / 1000)
    with built(drive="v").start(exchange=True, **COIL) as coil:
        euler_without_events(coil, 50 * volts, 2e-5)
        expected = hystfmu.load(STEEL, "v", warn=False, **COIL).run(50 * volts, 2e-5)
        assert coil["w_loss"] == pytest.approx(expected.w_loss[-1], rel=0.001)
    with built(drive="v").start(exchange=True, **COIL | {"resistance": 20.0}) as coil:
        with pytest.raises(FMICallException):
            euler_without_events(coil, 3000 * volts[::5], 1e-4)
        assert "time constant" in coil.log[-1][1]
