"""The shipped steels, and fits like theirs: saturation by class, and one loss from both families."""

import numpy as np
import pytest
import torch

import hystfmu
from hystfmu import InputError
from hystfmu.spec import MU0
from hystfmu.training import read, rebuild
from hystfmu.training.data import Curve, Measurements, loop_area
from hystfmu.training.families import energy, hystrnn
from hystfmu.training.families.energy.paths import respond
from hystfmu.training.family import FitOptions

STEELS = [name.partition(":")[2] for name in hystfmu.list_models() if name.startswith("energy:")]
FROM_ONE_LOOP = ["M270-50A", "M330-50A", "M400-50A", "M400-50AP", "M800-65A"]


def saturation(cell):
    return getattr(cell, "bank", cell).omega.sum().item()


@pytest.mark.parametrize("steel", STEELS)
def test_both_families_saturate_alike_and_under_iron(steel):
    J_s = [saturation(rebuild(f"{family}:{steel}")) for family in ("energy", "hystrnn")]
    assert max(J_s) < 2.05 and J_s[0] == pytest.approx(J_s[1], rel=0.02)
    assert steel not in FROM_ONE_LOOP or J_s == pytest.approx([2.0, 2.0], abs=0.01)


@pytest.mark.parametrize("steel", ["M270-50A", "M400-50A"])
def test_the_tails_follow_the_makers_curves(data, steel):
    (curve,) = read(data / "steel_makers/curves.csv", material=steel).curves
    H = np.array([0, 1e4, 2e4, 4e4])
    B = respond(rebuild(f"energy:{steel}"), torch.tensor(H)).numpy()
    np.testing.assert_allclose(B, np.interp(H, curve.x, curve.y), rtol=0.05, atol=0.01)


@pytest.mark.parametrize("steel", STEELS)
def test_both_families_lose_the_same(steel):
    peaks = np.array([0.03, 0.05, 0.1, 0.2, 0.5, 1.0, 1.3, 1.6])
    B, losses = peaks[:, None] * np.cos(np.linspace(0, 4 * np.pi, 201)), []
    for family in ("energy", "hystrnn"):
        w_loss = hystfmu.load(f"{family}:{steel}", "B", batch=len(peaks)).run(B, 1e-3).w_loss
        losses.append(w_loss[:, -1] - w_loss[:, 100])
    misses = np.abs(losses[1] / losses[0] - 1)
    assert misses[peaks >= 0.1].max() < 0.18 and misses.max() < 0.35
    # Makers' tables have 0.5 to 2% of the loss of 1.5 T at 0.1 T.
    assert 0.005 < losses[0][2] / losses[0][-1] < 0.02


def loop(polarisation, H_c=50.0, reach=5e4):
    H = H_c * np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(reach / H_c))
    J = polarisation(H - H_c)
    return Curve(np.append(H, -H), np.append(J + MU0 * H, -J - MU0 * H), "loop")


def steel_like(knee, tail):
    return lambda H: knee * H / np.hypot(H, 60) + tail * np.tanh(H / 2.5e4)


def fitted(curve, family=energy, effort=0.3, **settings):
    return family.FAMILY.fit(Measurements((curve,)), FitOptions(effort=effort, settings=settings))


@pytest.mark.parametrize(("family", "effort"), [(energy, 0.3), (hystrnn, 0.02)], ids=["energy", "hystrnn"])
def test_a_tail_that_passes_iron_is_left_out_and_the_card_says_so(family, effort):
    result = fitted(loop(steel_like(1.5, 0.95)), family, effort, mean_field=False)
    assert saturation(result.model) == pytest.approx(2.0, abs=0.02)
    assert any("no iron does" in note for note in result.notes)


def test_the_class_bounds_an_unmeasured_tail_and_cobalt_iron_keeps_its_own():
    assert saturation(fitted(loop(steel_like(1.6, 0.9), reach=1e4), mean_field=False).model) <= 2.05 + 1e-9
    assert 2.33 < saturation(fitted(loop(steel_like(2.2, 0.15)), mean_field=False).model) <= 2.45 + 1e-9


def magnet(H):
    return 1.1 * H / np.hypot(H, 3e3) + 0.1 * np.tanh(H / 4e4)


def test_a_magnets_square_loop_keeps_its_tip_and_area():
    curve = loop(magnet, H_c=5e4, reach=1.6e5)
    B = respond(fitted(curve, effort=1.0).model, torch.tensor(np.tile(curve.x, 2))).numpy()[len(curve.x) :]
    assert B.max() == pytest.approx(curve.y.max(), rel=0.02)
    assert loop_area(curve.x, B) == pytest.approx(loop_area(curve.x, curve.y), rel=0.03)


@pytest.mark.parametrize("H_c", [5e4, 9e5])
def test_a_demagnetisation_curve_gives_remanence_and_coercivity(H_c):
    H = -H_c * np.linspace(0, 1, 15) ** 0.5
    B = 1.2 * (1 + H / H_c) / (1 + (0.9 * H / H_c if H_c < 1e5 else 0))  # alnico, and a straight line
    cell = fitted(Curve(H, B, "sequence"), effort=0.5, mean_field=False).model
    _, B_r, before, after = respond(cell, H_c * torch.tensor([5, 0, -0.97, -1.03]).double())
    assert B_r == pytest.approx(1.2, rel=0.02) and before > 0 > after


def test_networks_with_no_known_curve_come_near_the_swarm():
    H = 500 * np.cos(np.linspace(0, 4 * np.pi, 201))
    curve = Curve(H[100:], respond(rebuild("energy:NO20"), torch.tensor(H)).numpy()[100:], "loop")
    B = respond(fitted(curve, effort=0.1, method="neural").model, torch.tensor(H)).numpy()[100:]
    assert np.std(B - curve.y) < 0.025 * curve.y.max()


def test_a_fit_that_fails_is_an_error():
    with pytest.raises(InputError, match="the fit failed"):
        fitted(loop(steel_like(1.5, 0.3)), effort=0.1, method="swarm", anhysteretic=[0.2, 50, 50, 50, 50])
