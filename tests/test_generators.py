"""The generators against closed forms and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, ndtri

from hystfmu.errors import InputError
from hystfmu.training.data import loop_area
from hystfmu.training.generators import bouc_wen, duhem, magnet, magnet_cycles, play, prandtl_ishlinskii, preisach

UP = np.linspace(0, 3, 31)
CORNERS = np.array([1.0, -0.6, 0.5, -0.2, 0.3, 0.3, -0.9, 0.1])


def prandtl(x):
    return prandtl_ishlinskii(x, [0, 0.2, 0.5], [1, 0.5, 0.25])


@pytest.mark.parametrize("model", [preisach, bouc_wen, duhem, prandtl])
def test_only_the_corners_of_the_drive_matter(model):
    fine = np.interp(np.arange(1, 401) / 50, np.arange(9), np.append(0, CORNERS))
    assert_allclose(model(fine)[49::50], model(CORNERS), atol=1e-7)
    assert_allclose(model(-CORNERS), -model(CORNERS), atol=1e-9)
    assert model([0.0, 0.0]).tolist() == [0, 0]


def test_play_lags_by_its_threshold():
    assert_allclose(play([1, 0.8, 0, -1], [0, 0.25]), [[1, 0.75], [0.8, 0.75], [0, 0.25], [-1, -0.75]])


def test_preisach_is_a_sum_of_relays():
    centres = 0.3 * ndtri((np.arange(4000) + 0.5) / 4000)[:, None]
    half_widths = 0.3 * np.exp(0.4 * ndtri((np.arange(64) + 0.5) / 64))
    relays, sums = np.where(centres < 0, 1, -1), []
    for x in CORNERS:
        relays = np.where(x >= centres + half_widths, 1, np.where(x <= centres - half_widths, -1, relays))
        sums.append(relays.mean())
    assert_allclose(preisach(CORNERS), sums, atol=3e-4)


def test_preisach_with_one_width_has_a_closed_form():
    falling = np.linspace(2, -2, 41)
    response = preisach(np.append(9, falling), coercivity=0.5, spread=0, interaction=0.4, saturation=1.5)[1:]
    assert_allclose(response, 1.5 * erf((falling + 0.5) / (0.4 * np.sqrt(2))), atol=1e-12)


def test_bouc_wen_follows_its_closed_forms():
    assert_allclose(bouc_wen(UP, 2, 0.7, 0.3), 2 * (1 - np.exp(-UP)), atol=1e-8)
    assert_allclose(bouc_wen(UP, 4, 0.7, 0.3, n=2), 2 * np.tanh(2 * UP), atol=1e-8)
    # While b > 0 and x falls, db/dx = α + (β − γ)·b.
    top, back = 2 * (1 - np.exp(-3)), np.linspace(0, 0.5, 6)
    assert_allclose(bouc_wen(3 - back, 2, 0.7, 0.3), (top + 5) * np.exp(-0.4 * back) - 5, atol=1e-8)


def test_duhem_follows_its_closed_forms():
    a, c, d = 2.0, 3.0, 0.5
    assert_allclose(duhem(UP, a, c, d), c * UP - (c - d) / a * (1 - np.exp(-a * UP)), atol=1e-8)
    assert duhem(np.tile([1.0, -1.0], 10), a, c, d)[-2] == pytest.approx(c - (c - d) / a * np.tanh(a))


def test_rate_widens_the_prandtl_ishlinskii_loop():
    x = np.interp(np.arange(1, 1001) / 200, range(6), [0, 1, 0, -1, 0, 1])
    for rate in (1.0, 10.0):
        y, r = prandtl_ishlinskii(x, [0.1], [2.0], np.arange(1000) / 200 / rate, lag=0.02), 0.1 + 0.02 * rate
        assert loop_area(x[200:], y[200:]) == pytest.approx(2 * 4 * r * (1 - r))


def test_the_magnet_has_remanence_and_decaying_eddy_currents():
    t = np.arange(300) * 0.01
    field = magnet(np.interp(t, [0, 0.5, 1, 1.5], [0, 1000, 1000, 0]), t)
    assert field[100] == pytest.approx(0.95, abs=0.003)
    assert field[-1] == pytest.approx(0.01, rel=0.002)
    eddy = field[150:] - field[-1]
    assert eddy[0] == pytest.approx(0.01, rel=2e-4)
    assert eddy[5] / eddy[0] == pytest.approx(np.exp(-1), rel=1e-7)


def test_magnet_cycles_keep_their_limits():
    current, t = magnet_cycles(50, seed=1)
    assert current.min() == 0 and 900 < current.max() <= 1000
    assert 3000 < np.abs(np.diff(current) / np.diff(t)).max() <= 4000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: preisach([0, np.nan]), "x must be"),
        (lambda: duhem([[1, 2]]), "x must be"),
        (lambda: bouc_wen(UP, beta=0.1, gamma=-0.2), "gamma"),
        (lambda: play(UP, [-1]), "thresholds"),
        (lambda: prandtl_ishlinskii(UP, [0, 1], [1]), "one weight for each"),
        (lambda: prandtl_ishlinskii(UP, [0], [1], lag=1), "t must be"),
        (lambda: magnet(UP, UP[::-1]), "rising time"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
