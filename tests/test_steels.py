"""The shipped steels, and fits like theirs: saturation by class, and one loss from both families."""

import numpy as np
import pytest
import torch

import hystfmu
from hystfmu import InputError
from hystfmu.export import rollout
from hystfmu.spec import MU0
from hystfmu.training import read, rebuild
from hystfmu.training.data import Curve, Measurements, loop_area
from hystfmu.training.families import energy, hystrnn
from hystfmu.training.families.energy.paths import respond
from hystfmu.training.family import FitOptions

STEELS = [name.partition(":")[2] for name in hystfmu.list_models() if name.startswith("energy:")]


def saturation(cell):
    return getattr(cell, "bank", cell).omega.sum().item()


@pytest.mark.parametrize("steel", STEELS)
def test_both_families_saturate_as_silicon_steel_does(steel):
    J_s = [saturation(rebuild(f"{family}:{steel}")) for family in ("energy", "hystrnn")]
    assert J_s == pytest.approx([2.0, 2.0], abs=0.001)


@pytest.mark.parametrize("family", ["energy", "hystrnn", "dynamic"])
def test_a_grain_oriented_steel_has_the_usual_flux_beyond_its_loops(family):
    B = hystfmu.load(f"{family}:M130-27S", "H", warn=False).run([800.0, 2500.0], 100.0).B
    assert B.tolist() == pytest.approx([1.84, 1.93], abs=0.015)


@pytest.mark.parametrize("steel", ["M270-50A", "M400-50A"])
def test_the_tails_follow_the_makers_curves(data, steel):
    (curve,) = read(data / "steel_makers/curves.csv", material=steel).curves
    H = np.array([0, 1e4, 2e4, 4e4])
    B = respond(rebuild(f"energy:{steel}"), torch.tensor(H)).numpy()
    np.testing.assert_allclose(B, np.interp(H, curve.x, curve.y), rtol=0.05, atol=0.01)


PEAKS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5, 1.0, 1.3, 1.6])


@pytest.mark.parametrize("steel", STEELS)
def test_both_families_give_one_answer_down_to_the_smallest_loops(steel):
    B = PEAKS[:, None] * np.cos(np.linspace(0, 4 * np.pi, 201))
    traces = [hystfmu.load(f"{family}:{steel}", "B", batch=len(B)).run(B, 1e-3) for family in ("energy", "hystrnn")]
    W, W_steered = (trace.w_loss[:, -1] - trace.w_loss[:, 100] for trace in traces)
    measured = ~traces[0].out_of_range.any(axis=1)
    np.testing.assert_allclose(W_steered[measured], W[measured], rtol=0.07)
    np.testing.assert_allclose(W_steered, W, rtol=0.085)
    np.testing.assert_allclose(W_steered[PEAKS <= 0.01], W[PEAKS <= 0.01], rtol=1e-4)
    np.testing.assert_allclose(traces[1].H[:, -1], traces[0].H[:, -1], rtol=0.07)
    # Makers' tables have 0.5 to 2% of the loss of 1.5 T at 0.1 T. Rayleigh's law has an eighth at half the peak.
    assert 0.005 < W[PEAKS == 0.1] / W[-1] < 0.02
    assert W[PEAKS == 0.01] > W[PEAKS == 0.02] / 8


def spike(H, B):
    """By how much the steepest slope of a rising branch tops the steepest mean slope over 3% of its peak."""
    move = 0.03 * B[-1]
    widths = (np.interp(B + move, B, H) - H)[B + move < B[-1]]
    return (np.diff(B) / np.diff(H)).max() * widths.min() / move - 1


@pytest.mark.parametrize(("family", "bound"), [("energy", 0.025), ("hystrnn", 0.04)])
@pytest.mark.parametrize("steel", STEELS)
def test_no_particle_adds_a_spike_to_the_slope(family, steel, bound):
    """Under a current that would be a spike of the voltage, which grows as the steps shrink."""
    core = hystfmu.load(f"{family}:{steel}", "H", warn=False)
    for peak in (50, 100, 200, 670):
        H = np.linspace(-peak, peak, 20_001)
        core.reset()
        core.step(peak, 1.0)
        assert spike(H, core.run(H, 1e-3).B) < bound


def loop(polarisation, H_c=50.0, reach=5e4):
    H = H_c * np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(reach / H_c))
    J = polarisation(H - H_c)
    return Curve(np.append(H, -H), np.append(J + MU0 * H, -J - MU0 * H), "loop")


def steel_like(knee, tail):
    return lambda H: knee * H / np.hypot(H, 60) + tail * np.tanh(H / 2.5e4)


def fitted(curve, family=energy, effort=0.3, material_class=None, **settings):
    data = Measurements((curve,), material_class=material_class)
    return family.FAMILY.fit(data, FitOptions(effort=effort, settings=settings))


@pytest.mark.parametrize("mean_field", [False, True])
def test_a_fitted_hystrnn_has_the_small_loops_of_the_energy_fit(mean_field):
    curve, losses = loop(steel_like(1.5, 0.3), reach=5e3), []
    for family in (energy, hystrnn):
        cell = fitted(curve, family, effort=0.04, mean_field=mean_field).model
        cycles = rollout(cell, np.geomspace(0.5, 50, 300)[:, None] * [1, -1, 1], 1.0)
        B_peak, loss = cycles["y"].detach()[:, -1], cycles["loss"].detach()[:, 1:].sum(1)
        losses.append(np.interp([0.002, 0.005, 0.01], B_peak, loss))
    assert losses[0][-1] > 0
    np.testing.assert_allclose(losses[1], losses[0], rtol=0.025)


def test_a_fit_to_a_coarse_loop_has_a_smooth_slope():
    cell, H = fitted(loop(steel_like(1.5, 0.3), reach=5e3), mean_field=False).model, np.linspace(-500, 500, 5001)
    B = respond(cell, torch.tensor(np.append(500, H))).numpy()[1:]
    assert spike(H, B) < 0.01
    assert (np.diff(B) / np.diff(H)).max() == pytest.approx(1.5 / 60, rel=0.05)


def test_a_steel_measured_short_of_saturation_goes_on_as_the_makers_curve_does(data):
    (makers,) = read(data / "steel_makers/curves.csv", material="M270-50A").curves
    curve = loop(lambda H: np.sign(H) * np.interp(np.abs(H), makers.x, makers.y - MU0 * makers.x), reach=3e3)
    H = np.array([5e3, 1e4, 2e4, 4e4])
    B = respond(fitted(curve, material_class="non-oriented", mean_field=False).model, torch.tensor(H)).numpy()
    np.testing.assert_allclose(B, np.interp(H, makers.x, makers.y), rtol=0.02)


@pytest.mark.parametrize(("family", "effort"), [(energy, 0.3), (hystrnn, 0.02)], ids=["energy", "hystrnn"])
def test_a_tail_that_passes_iron_is_left_out_and_the_card_says_so(family, effort):
    result = fitted(loop(steel_like(1.5, 0.95)), family, effort, mean_field=False)
    assert saturation(result.model) == pytest.approx(2.0, abs=0.001)
    assert any("no iron does" in note for note in result.notes)


def test_the_class_bounds_an_unmeasured_tail_and_cobalt_iron_keeps_its_own():
    assert saturation(fitted(loop(steel_like(1.6, 0.9), reach=1e4), mean_field=False).model) <= 2.05 + 1e-9
    assert 2.33 < saturation(fitted(loop(steel_like(2.2, 0.15)), mean_field=False).model) <= 2.45 + 1e-9
    # Its B at 800 A/m passes for a grain-oriented steel's.
    taken_for_steel = fitted(loop(steel_like(2.2, 0.15), reach=1e4), material_class="grain-oriented", mean_field=False)
    assert saturation(taken_for_steel.model) > 2.25


def magnet(H):
    return 1.1 * H / np.hypot(H, 3e3) + 0.1 * np.tanh(H / 4e4)


def test_a_magnets_square_loop_keeps_its_tip_and_area():
    curve = loop(magnet, H_c=5e4, reach=1.6e5)
    B = respond(fitted(curve, effort=1.0).model, torch.tensor(np.tile(curve.x, 2))).numpy()[len(curve.x) :]
    assert B.max() == pytest.approx(curve.y.max(), rel=0.002)
    assert loop_area(curve.x, B) == pytest.approx(loop_area(curve.x, curve.y), rel=0.002)


@pytest.mark.parametrize("H_c", [5e4, 9e5])
def test_a_demagnetisation_curve_gives_remanence_and_coercivity(H_c):
    H = -H_c * np.linspace(0, 1, 15) ** 0.5
    B = 1.2 * (1 + H / H_c) / (1 + (0.9 * H / H_c if H_c < 1e5 else 0))  # alnico, and a straight line
    cell = fitted(Curve(H, B, "sequence"), effort=0.5, mean_field=False).model
    _, B_r, before, after = respond(cell, H_c * torch.tensor([5, 0, -0.97, -1.03]).double())
    assert B_r == pytest.approx(1.2, rel=0.005) and before > 0 > after


@pytest.mark.slow
def test_networks_with_no_known_curve_come_near_the_swarm():
    H = 500 * np.cos(np.linspace(0, 4 * np.pi, 201))
    curve = Curve(H[100:], respond(rebuild("energy:NO20"), torch.tensor(H)).numpy()[100:], "loop")
    B = respond(fitted(curve, effort=0.1, method="neural").model, torch.tensor(H)).numpy()[100:]
    assert np.std(B - curve.y) < 0.025 * curve.y.max()


def test_a_fit_that_fails_is_an_error():
    with pytest.raises(InputError, match="the fit failed"):
        fitted(loop(steel_like(1.5, 0.3)), effort=0.1, method="swarm", anhysteretic=[0.2, 50, 50, 50, 50])
