"""The FMI calls of Model Exchange: completed and rejected steps, derivatives, parameters and saved states."""

import numpy as np
import pytest
from exchange_tools import COIL, Solver, euler_without_events
from fmpy.fmi1 import FMICallException
from fmu_tools import FERRITE, STEEL, built

import hystfmu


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
