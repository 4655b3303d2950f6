"""Inductors and transformers, against closed forms and the energy balance."""

import numpy as np
import pytest
from fmu_tools import FERRITE, STEEL, assert_close, wander
from network_tools import with_whole_steps

import hystfmu
from hystfmu.spec import MU0

COIL = {"fringing": 0, "turns": 100.0, "area": 1e-3, "length": 0.3}
TOROID = {"turns": 10.0, "area": 82.6e-6, "length": 82e-3}
MODELS = [(STEEL, COIL, 50.0, 1.3), ("hystrnn:NO20", COIL, 50.0, 1.3), (FERRITE, TOROID, 1e5, 0.2)]


def inductance(gap, mu_r=2000.0):
    return MU0 * 100**2 * 1e-3 / (0.3 / mu_r + gap)


def angles(periods, steps=1000):
    return 2 * np.pi * (np.arange(periods * steps) + 0.5) / steps


@pytest.mark.parametrize("gap", [0.0, 1e-3])
def test_linear_core_has_the_textbook_inductance(exported, gap):
    by_voltage, by_current = (hystfmu.load(exported("Linear"), drive, gap=gap, **COIL) for drive in "vi")
    assert by_voltage.step(2.0, 1e-3) == pytest.approx(2e-3 / inductance(gap), rel=1e-8)
    assert by_current.step(0.5, 1e-3) == pytest.approx(inductance(gap) * 500, rel=1e-8)
    by_current.mu_r = 500
    by_current.reset()
    assert by_current.step(0.5, 1e-3) == pytest.approx(inductance(gap, 500) * 500, rel=1e-8)


def test_gapped_ferrite_has_the_textbook_inductance():
    B = 0.02 * np.sin(angles(5))
    loop = hystfmu.load(FERRITE).run(B, 1e-7)
    mu = np.ptp(B) / np.ptp(loop.H[-1000:])
    coil = hystfmu.load(FERRITE, "v", gap=1e-3, fringing=0, **TOROID).run(
        np.diff(B, prepend=0) * 10 * 82.6e-6 / 1e-7, 1e-7
    )
    expected = 10**2 * 82.6e-6 / (82e-3 / mu + 1e-3 / MU0)
    assert np.ptp(coil.psi[-1000:]) / np.ptp(coil.i[-1000:]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("dt_over_tau", [0.01, 1.0, 1000.0])
def test_rl_circuit_follows_its_exponential_at_any_step(exported, dt_over_tau):
    coil = hystfmu.load(exported("Linear"), "v", resistance=5.0, **COIL)
    dt = dt_over_tau * inductance(0) / 5
    coil.step(1e-3, 1e3)  # a cell without a slope of its own learns it from its first move
    i = coil.run(np.full(20, 10.0), dt).i
    np.testing.assert_allclose(i, 2 - (2 - 2e-4) * np.exp(-dt_over_tau * np.arange(1, 21)), rtol=5e-3)


@pytest.mark.parametrize(("name", "coil", "f", "B_peak"), MODELS)
@pytest.mark.parametrize("drive", ["v", "i"])
def test_supplied_energy_is_core_loss_plus_copper_loss(name, coil, f, B_peak, drive):
    voltage = 2 * np.pi * f * coil["turns"] * coil["area"] * B_peak
    core, dt = hystfmu.load(name, drive, resistance=2.0, gap=2e-5, **coil), 1e-3 / f
    trace = core.run(voltage * np.cos(angles(60)) if drive == "v" else 0.6 * np.sin(angles(60)), dt)
    supplied = (trace.v[-1000:] * (trace.i[-1000:] + trace.i[-1001:-1]) / 2).sum()
    assert trace.P_loss[-1000:].sum() > 0.1 * supplied
    assert (trace.P_loss + trace.P_copper)[-1000:].sum() == pytest.approx(supplied, rel=5e-4)


@pytest.mark.parametrize(("name", "coil", "f", "B_peak"), MODELS)
def test_each_drive_undoes_its_opposite_in_a_step_that_is_not_cut(name, coil, f, B_peak):
    H, dt = wander(2000, 700.0, 1 / f)
    B = with_whole_steps(hystfmu.load(name, "H")).run(H, dt).B
    assert_close(hystfmu.load(name, "B").run(B, dt).H, H, 1e-3)
    i = H * coil["length"] / coil["turns"]
    v = with_whole_steps(hystfmu.load(name, "i", gap=1e-5, **coil)).run(i, dt).v
    assert_close(hystfmu.load(name, "v", gap=1e-5, **coil).run(v, dt).i, i, 1e-3)


@pytest.mark.parametrize(("name", "coil", "f", "B_peak"), MODELS)
@pytest.mark.parametrize("drive", ["H", "B", "v", "i"])
def test_remanence_stays_until_the_core_is_driven(name, coil, f, B_peak, drive):
    start = -0.15 * B_peak
    core = hystfmu.load(name, drive, B_start=start, **(coil if drive in "vi" else {}))
    assert (core.B, core.H, core.w_loss) == (pytest.approx(start, rel=1e-5), pytest.approx(0, abs=1e-3), 0)
    core.run(np.full(10, start if drive == "B" else 0.0), 1 / f)
    np.testing.assert_allclose(core.B, start, rtol=1e-4)


def test_flux_does_not_drift_or_vanish_in_tiny_steps():
    coil = hystfmu.load(STEEL, "v", **COIL)
    coil.step(50.0, 2e-3)
    coil.run(np.full(100_000, 1e-3), 1e-9)
    assert coil.psi == pytest.approx(0.1 + 1e-7, rel=1e-10)
    coil.run(np.tile([30.0] * 50 + [-30.0] * 50, 5000), 2e-5)
    assert coil.psi == pytest.approx(0.1 + 1e-7, rel=1e-9)


@pytest.mark.parametrize("drive", ["v", "i"])
@pytest.mark.parametrize("turns", [100.0, [100.0, 20.0]])
def test_slope_is_the_derivative_of_the_response(drive, turns):
    leakage = {"leakage": 1e-4} if np.ndim(turns) else {}
    coil = hystfmu.load(STEEL, drive, **COIL | {"turns": turns}, resistance=0.5, gap=1e-5, **leakage)
    value = np.multiply(turns, 0.2 if drive == "v" else 3e-3)
    coil.step(value, 1e-3)
    response, slope = coil.peek(1.1 * value, 1e-3)
    nudges = 1e-6 * np.eye(2) if leakage else [1e-6]
    differences = [(coil.peek(1.1 * value + nudge, 1e-3)[0] - response) / 1e-6 for nudge in nudges]
    np.testing.assert_allclose(slope, np.transpose(differences).squeeze(), rtol=2e-3)


def test_linear_transformer_has_the_textbook_inductance_matrix(exported):
    turns, leakage = np.array([100.0, 30.0, 10.0]), np.array([2e-3, 1e-4, 3e-5])
    L = inductance(1e-4) * np.outer(turns, turns) / 100**2 + np.diag(leakage)
    options = COIL | {"turns": turns, "leakage": leakage, "gap": 1e-4}
    v = np.array([3.0, -1.0, 0.2])
    i = hystfmu.load(exported("Linear"), "v", **options).step(v, 1e-3)
    np.testing.assert_allclose(L @ i, v * 1e-3, rtol=1e-6)
    np.testing.assert_allclose(hystfmu.load(exported("Linear"), "i", **options).step(i, 1e-3), v, rtol=1e-6)


def test_loaded_transformer_balances_its_energy():
    transformer = hystfmu.load(STEEL, "v", **COIL | {"turns": [100, 20]}, resistance=[0.5, 40.0], leakage=[1e-4, 1e-6])
    trace = transformer.run(np.outer(35 * np.cos(angles(40)), [1, 0]), 2e-5)
    supplied = (trace.v[-1000:] * (trace.i[-1000:] + trace.i[-1001:-1]) / 2).sum()
    assert (trace.P_loss + trace.P_copper)[-1000:].sum() == pytest.approx(supplied, rel=5e-4)
    assert trace.i[-1000:, 1].max() == pytest.approx(35 * 0.2 / 40, rel=0.007)


def test_current_cannot_jump():
    coil = hystfmu.load(STEEL, "i", **COIL)
    v = coil.step(0.2, 1e-3)
    assert coil.step(0.2, 0.0) == v
    with pytest.raises(hystfmu.InputError, match="cannot change while dt is 0"):
        coil.step(0.3, 0.0)


@pytest.mark.parametrize("windings", [{}, {"turns": [100.0, 20.0], "leakage": 1e-4}])
def test_gap_may_change_while_there_is_flux(windings):
    coil = hystfmu.load(STEEL, "v", resistance=1.0, **COIL | windings)
    v = np.multiply(coil.turns, 0.5)
    coil.step(v, 1e-3)
    coil.gap = 1e-3
    coil.step(v, 1e-4)
    assert np.sum(coil.turns * coil.i) == pytest.approx(0.3 * coil.H + 1e-3 * coil.B / MU0)
