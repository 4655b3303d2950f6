"""Model Exchange under a solver whose steps follow the drive: it agrees with the runtime."""

import fmpy
import numpy as np
import pytest
from exchange_tools import CHOKE, COIL, Solver
from fmu_tools import FERRITE, STEEL, assert_close, built

import hystfmu


def stepped_by_hand(fmu, drive, values, dt, response):
    """The response after each completed step of a solver that only sets the time and the drive."""
    responses = []
    with fmu.start(exchange=True) as core:
        for step, value in enumerate(values, 1):
            core.raw.setTime(step * dt)
            core[drive] = value
            core.raw.completedIntegratorStep()
            responses.append(core[response])
    return np.array(responses)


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
    runtime = hystfmu.load(FERRITE, "H", warn=False)
    runtime.step(0.0, 0.0)  # as the FMU does before the time first moves
    expected = runtime.run(H, 5e-8)
    assert stepped_by_hand(built(FERRITE, drive="H"), "H", H, 5e-8, "B") == pytest.approx(expected.B, abs=1e-6)


def test_a_trapezoid_rests_between_its_ramps():
    B = 0.1 * np.clip(2 * np.sin(2 * np.pi * np.arange(1, 81) / 40), -1, 1)
    expected = hystfmu.load(FERRITE, warn=False).run(B, 2.5e-7)
    assert stepped_by_hand(built(FERRITE), "B", B, 2.5e-7, "H") == pytest.approx(expected.H, rel=1e-5)


def test_one_fmu_serves_a_bead_and_a_power_transformer():
    fmu, runs = built(drive="v"), []
    for side in (2e-3, 1.0):
        geometry = {"turns": 1.0, "area": side**2, "length": 4 * side}
        result, _, _ = simulate(fmu, "v", 0.6 * 100 * np.pi * side**2, 0.02, **geometry)
        assert result["B"].max() == pytest.approx(1.2, rel=1e-3)
        runs.append(result["H"])
    assert_close(*runs, 1e-3)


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
