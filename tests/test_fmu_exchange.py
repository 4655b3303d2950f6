"""Model Exchange: the host's solver integrates the flux, and the memory moves only with its completed steps."""

from ctypes import c_double

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmu_tools import FERRITE, STEEL, assert_close, built

import hystfmu

COIL = {"turns": 200.0, "area": 1e-3, "length": 0.3, "resistance": 2.0}
CHOKE = {"turns": 10.0, "area": 80e-6, "length": 0.08, "resistance": 0.1}


class Solver:
    """The calls that an integrator makes."""

    def __init__(self, core):
        self.raw, self.count = core.raw, core.fmu.description.numberOfContinuousStates
        self._rates = core.raw.getDerivatives if core.two else core.raw.getContinuousStateDerivatives

    def _read(self, function):
        values = (c_double * self.count)()
        function(values, self.count)
        return np.array(values)

    def states(self):
        return self._read(self.raw.getContinuousStates)

    def nominals(self):
        return self._read(self.raw.getNominalsOfContinuousStates)

    def rates(self, states):
        self.raw.setContinuousStates((c_double * self.count)(*states), self.count)
        return self._read(self._rates)


def simulate(fmu, drive, peak, period, solver="CVode", steps=1000, feeds_rate=False, **parameters):
    """Two periods of a sine in FMPy, and the same drive for the runtime at half the step."""
    time = np.linspace(0, 2 * period, 4 * steps + 1)
    angle = 2 * np.pi * time / period
    signals = {"time": time, drive: peak * np.sin(angle), "T_degC": 25 + 0 * time}
    if f"der_{drive}" in fmu.variables:
        signals[f"der_{drive}"] = feeds_rate * peak * 2 * np.pi / period * np.cos(angle)
    result = fmpy.simulate_fmu(
        fmu.folder,
        validate=False,
        fmi_type="ModelExchange",
        solver=solver,
        stop_time=2 * period,
        step_size=period / steps,
        output_interval=period / steps,
        record_events=False,
        input=np.rec.fromarrays(list(signals.values()), names=list(signals)),
        start_values=parameters,
    )
    return result[1:], peak * np.sin((angle[1:] + angle[:-1]) / 2 if drive == "v" else angle[1:]), period / steps / 2


@pytest.mark.parametrize(
    ("model", "options", "peak", "period", "parameters", "solver"),
    [
        (STEEL, {}, 800, 0.02, {}, "CVode"),
        (STEEL, {"fmi": 3}, 800, 0.02, {}, "CVode"),
        (STEEL, {"engine": "onnxruntime"}, 800, 0.02, {}, "Euler"),
        (STEEL, {"drive": "B"}, 1.4, 0.02, {}, "Euler"),
        (STEEL, {"drive": "v"}, 60, 0.02, COIL | {"B_start": 0.2}, "CVode"),
        (STEEL, {"drive": "v"}, 60, 0.02, COIL, "Euler"),
        (STEEL, {"drive": "i"}, 1, 0.02, COIL | {"gap": 1e-4}, "CVode"),
        ("hystrnn:NO20", {}, 300, 0.02, {}, "CVode"),
        (FERRITE, {"drive": "v"}, 40, 1e-5, CHOKE, "CVode"),
        (FERRITE, {"drive": "v"}, 40, 1e-5, CHOKE, "Euler"),
        (FERRITE, {}, 0.1, 1e-5, {}, "CVode"),
        (FERRITE, {}, 0.1, 1e-5, {}, "Euler"),
    ],
    ids=str,
)
def test_a_solver_agrees_with_the_runtime_without_a_derivative(model, options, peak, period, parameters, solver):
    fmu = built(model, **options)
    drive = fmu.description.modelVariables[fmu.fmi == 3].name
    result, values, dt = simulate(fmu, drive, peak, period, solver, 500 if solver == "CVode" else 1000, **parameters)
    trace = hystfmu.load(model, drive=drive, warn=False, **parameters).run(values, dt)
    assert fmu.description.numberOfContinuousStates == 1
    for name in {"H", "B", "w_loss", "w_in", *("v" if drive == "i" else "")} - {drive}:
        expected = getattr(trace, name)[1::2]
        assert abs(result[name]).max() == pytest.approx(abs(expected).max(), rel=0.02 if name == "v" else 0.001)
        assert_close(result[name], expected, 0.04 if name == "v" else 0.001)


def test_a_given_derivative_changes_nothing():
    with_rate, without = (simulate(built(FERRITE), "B", 0.1, 1e-5, steps=200, feeds_rate=k)[0] for k in (True, False))
    assert_close(with_rate["w_loss"], without["w_loss"], 1e-3)


def test_inputs_that_are_held_over_several_steps_give_the_loss_of_the_smooth_signal():
    B = 0.1 * np.sin(2 * np.pi * np.arange(1, 201) / 100)
    expected, H = hystfmu.load(FERRITE, warn=False).run(B, 1e-7), []
    with built(FERRITE).start(exchange=True) as core:
        for step, value in enumerate(np.append(np.zeros(4), B.repeat(5)), 1):
            core.raw.setTime(step * 2e-8)
            core["B"] = value
            core.raw.completedIntegratorStep()
            H.append(core["H"])
        assert core["w_loss"] == pytest.approx(expected.w_loss[-1], rel=1e-6)
    assert_close(H[4:], expected.H.repeat(5), 1e-6)


def test_a_square_field_keeps_its_edges():
    H = np.tile([30.0, -30.0], 2).repeat(100)
    expected = hystfmu.load(FERRITE, "H", warn=False).run(H, 5e-8)
    with built(FERRITE, drive="H").start(exchange=True) as core:
        for step, (value, B) in enumerate(zip(H, expected.B, strict=True), 1):
            core.raw.setTime(step * 5e-8)
            core["H"] = value
            core.raw.completedIntegratorStep()
            assert core["B"] == pytest.approx(B, abs=1e-6)


def test_a_trapezoid_rests_between_its_ramps():
    B = 0.1 * np.clip(2 * np.sin(2 * np.pi * np.arange(1, 81) / 40), -1, 1)
    expected = hystfmu.load(FERRITE, warn=False).run(B, 2.5e-7)
    with built(FERRITE).start(exchange=True) as core:
        for step, (value, H) in enumerate(zip(B, expected.H, strict=True), 1):
            core.raw.setTime(step * 2.5e-7)
            core["B"] = value
            core.raw.completedIntegratorStep()
            assert core["H"] == pytest.approx(H, rel=1e-5)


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
        pytest.param("hystrnn:NO20", "i", 1, 0.02, "CVode", 50, COIL, 0.03, marks=pytest.mark.slow),
    ],
)
def test_coarse_steps_give_the_right_loss_and_peak(model, drive, peak, period, solver, steps, options, bound):
    result, trace = coarse_and_fine(model, drive, peak, period, solver, steps, **options)
    response = {"v": "i", "i": "v", "B": "H"}[drive]
    assert result["w_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=bound)
    assert abs(result[response]).max() == pytest.approx(abs(getattr(trace, response)).max(), rel=bound)


@pytest.mark.parametrize("steps", [25, 200])
def test_a_steel_under_a_current_has_the_peak_voltage_of_fine_steps(steps):
    """The runtime's own peak keeps growing as its steps shrink, since each particle of the model adds a cusp."""
    result, finest = coarse_and_fine(STEEL, "i", 1, 0.02, "CVode", steps, **COIL)
    fine = hystfmu.load(STEEL, "i", **COIL).run(np.sin(2 * np.pi * np.arange(1, 2001) / 1000), 2e-5)
    assert abs(fine.v).max() < abs(result["v"]).max() < abs(finest.v).max()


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


def euler_without_events(coil, values, dt, drive="v", completes=True):
    solver = Solver(coil)
    flux = solver.states()
    for step, value in enumerate(values, 1):
        flux = flux + dt * solver.rates(flux)
        coil.raw.setTime(step * dt)
        coil[drive] = value
        coil.raw.setContinuousStates((c_double * 1)(*flux), 1)
        if completes:
            coil.raw.completedIntegratorStep()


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


def test_a_host_that_completes_no_step_gets_an_error():
    volts = 50 * np.sin(2 * np.pi * np.arange(1, 201) / 200)
    with built(drive="v").start(exchange=True, **COIL) as coil:
        with pytest.raises(FMICallException):
            euler_without_events(coil, volts, 1e-4, completes=False)
        assert "call completedIntegratorStep" in coil.log[-1][1]
    with built(drive="v").start(exchange=True, **COIL) as coil:
        euler_without_events(coil, 1e-4 * volts, 1e-4, completes=False)
        with pytest.raises(FMICallException):
            coil.raw.terminate()
        assert "call completedIntegratorStep" in coil.log[-1][1]


def test_held_inputs_restart_the_solver_and_fed_ones_do_not():
    with built().start(exchange=True, der_H=1000.0) as core:
        solver = Solver(core)
        states = solver.states()
        for time in (1e-3, 2e-3):
            core.raw.setTime(time)
            core["H"] = 1000 * time
            solver.rates(states)
            core["H"] = 999 * time
            assert not core.raw.completedIntegratorStep()[0]
        solver.rates(states)
        core.raw.setTime(3e-3)
        solver.rates(states)
        assert (core["H"], core["H_applied"]) == pytest.approx((1.998, 2.998))
        assert not core.raw.completedIntegratorStep()[0]
        core["H"] = 3.0
        assert core.raw.completedIntegratorStep()[0]


def test_one_fmu_serves_a_bead_and_a_power_transformer():
    fmu, runs = built(drive="v"), []
    for side in (2e-3, 1.0):
        geometry = {"turns": 1.0, "area": side**2, "length": 4 * side}
        result, _, _ = simulate(fmu, "v", 0.6 * 100 * np.pi * side**2, 0.02, **geometry)
        assert result["B"].max() == pytest.approx(1.2, rel=1e-3)
        runs.append(result["H"])
    assert_close(*runs, 1e-3)


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize("reported", [False, True])
def test_outputs_follow_the_input_at_once_and_rejected_steps_leave_no_trace(fmi, reported):
    """Some hosts report a step as complete before they reject it."""
    path, random = [40.0, 300.0, -20.0, 90.0, 60.0, -400.0], np.random.default_rng(0)
    expected = hystfmu.load(STEEL).run(path * 3, 1e-3)
    with built(fmi=fmi).start(exchange=True) as core:
        solver = Solver(core)
        for step, (H, B) in enumerate(zip(expected.H, expected.B, strict=True), 1):
            for ahead in (0.5, 1.0, 2.0, 0.0):
                core.raw.setTime((step + ahead) * 1e-3)
                core["H"] = 5000 * random.normal()
                solver.rates(random.normal(size=1))
                if reported:
                    core.raw.completedIntegratorStep()
            core["H"] = H
            assert core["B"] == pytest.approx(B, abs=1e-12)
            core.raw.completedIntegratorStep()
        assert core["w_loss"] == pytest.approx(expected.w_loss[-1], rel=1e-12)
        core.raw.setTime(1e-3)
        with pytest.raises(FMICallException):
            core["B"]
        assert "cannot go back" in core.log[-1][1]


def test_newton_on_the_directional_derivative_solves_an_rl_circuit():
    """Implicit Euler, with a resistor outside the FMU that is as large as the core's loss resistance."""
    with built(FERRITE, drive="v").start(exchange=True, **CHOKE) as coil:
        solver, (state, i) = Solver(coil), (coil.fmu.variables[name].valueReference for name in ("linked_flux", "i"))
        flux, load, dt, currents, turns = solver.states(), 2000.0, 4e-9, [], []
        per_volt = dt / (CHOKE["turns"] * CHOKE["area"])
        source = 100 * np.sin(2 * np.pi * 2e5 * dt * np.arange(1, 751))
        for step, value in enumerate(source, 1):
            coil.raw.setTime(step * dt)
            before = flux
            for turn in range(20):  # noqa: B007
                solver.rates(flux)
                coil["v"] = value - load * coil["i"]
                residual = flux - before - dt * solver.rates(flux)
                if abs(residual) < 1e-3 * per_volt:
                    break
                flux = flux - residual / (
                    1 + per_volt * load * coil.raw.getDirectionalDerivative([i], [state], [1.0])[0]
                )
            coil.raw.completedIntegratorStep()
            turns.append(turn)
            currents.append(coil["i"])
    assert 1 <= np.median(turns) <= 5
    whole = hystfmu.load(FERRITE, drive="v", warn=False, **CHOKE | {"resistance": load + CHOKE["resistance"]})
    assert_close(currents, whole.run(source, dt).i, 0.02)


@pytest.mark.parametrize("fmi", [2, 3])
def test_directional_derivatives_match_closed_forms_and_change_nothing(fmi):
    with built(fmi=fmi).start(exchange=True, H=60.0) as core:

        def derivative(unknown, known, seed=1.0):
            references = [[core.fmu.variables[name].valueReference] for name in (unknown, known)]
            return core.raw.getDirectionalDerivative(*references, [seed])[0]

        core["H"] = 70.0
        before = core.to_bytes()
        slope = hystfmu.load(STEEL).peek(70.0, 1e-3)[1]
        assert derivative("B", "H") == pytest.approx(slope, rel=1e-4)
        assert derivative("B", "H", seed=-1e12) == pytest.approx(-1e12 * slope, rel=1e-4)
        assert derivative("H_applied", "H") == pytest.approx(1, rel=1e-6)
        assert derivative("B", "T_degC") == derivative("B", "H", seed=0.0) == 0
        assert core.to_bytes() == before


@pytest.mark.parametrize(("model", "drive"), [(STEEL, "H"), (STEEL, "v"), (STEEL, "i"), (FERRITE, "v")])
def test_declared_dependencies_take_in_the_true_ones(model, drive):
    """Arrays count as wholes. A winding's current must not depend on its voltage, which would close a loop."""
    fmu, random = built(model, drive=drive), np.random.default_rng(1)
    unknowns = fmu.description.outputs + fmu.description.derivatives
    knowns = [each for each in fmu.variables.values() if each.causality == "input"]
    knowns += [each.variable.derivative for each in fmu.description.derivatives]

    def whole(variable):
        return variable.name.partition("[")[0]

    found = set()
    with fmu.start(exchange=True, **({} if drive == "H" else {"resistance": 1.0, "gap": 1e-5})) as core:
        references = [each.variable.valueReference for each in unknowns]
        core.raw.setTime(1e-6)
        for size in (0.003, 0.03, 0.3):
            for known in knowns:
                core[known.name] = size * float(known.nominal) * random.normal()
            for known in knowns:
                column = core.raw.getDirectionalDerivative(references, [known.valueReference], [1.0])
                found |= {(whole(u.variable), whole(known)) for u, d in zip(unknowns, column, strict=True) if d}
    declared = {(whole(unknown.variable), whole(known)) for unknown in unknowns for known in unknown.dependencies}
    assert ("B", "linked_flux" if drive == "v" else drive) in found <= declared
    assert ("i", "v") not in declared


def test_parameters_may_come_late_but_not_once_the_states_have_moved():
    fmu = built(drive="v")
    with fmu.start(exchange=True, B_start=0.2) as early, fmu.start(exchange=True) as late:
        with pytest.raises(FMICallException):
            late["B_start"] = 5.0
        assert late["B_start"] == late["B"] == 0
        late["B_start"] = 0.2
        np.testing.assert_array_equal(Solver(late).states(), Solver(early).states())
        late.raw.setTime(1e-3)
        with pytest.raises(FMICallException):
            late["B_start"] = 0.1
        assert "once it is integrating" in late.log[-1][1]


def test_a_saved_state_holds_the_memory_and_the_continuous_states():
    with built().start(exchange=True, H=500.0) as core, built().instance(exchange=True) as other:
        for time, H in (1e-3, -100.0), (2e-3, 20.0):
            core.raw.setTime(time)
            core["H"] = H
            Solver(core).rates([time])
            core.raw.completedIntegratorStep()
        other.from_bytes(core.to_bytes())
        assert other.outputs() == core.outputs()
        np.testing.assert_array_equal(Solver(other).states(), Solver(core).states())
