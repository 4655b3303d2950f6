"""The measured ferrites where no row was taken: cold, hot, at light load, and under small fast signals."""

import numpy as np
import pytest
from test_loss import FERRITES, sine, triangle

import hystfmu
from hystfmu import core_loss
from hystfmu.modelfile import read_model
from hystfmu.spec import MU0

pytestmark = pytest.mark.filterwarnings("ignore::hystfmu.OutOfRangeWarning")

# Those whose Curie point lies above 190 °C.
POWER_FERRITES = [name for name in FERRITES if read_model(f"dynamic:{name}").spec.saturation[-1][0] > 190]
WAVES, FREQUENCIES = np.array([0.1 * sine(), 0.04 * triangle(0.2)])[:, None, None], [[8e4], [3e5]]


@pytest.mark.parametrize("material", FERRITES)
def test_a_cold_core_loses_more_as_its_class_does(material):
    cell, predictor = (
        core_loss(f"{each}:{material}", WAVES, FREQUENCIES, [25, 0, -40]) for each in ("dynamic", "loss")
    )
    np.testing.assert_allclose(cell[..., 1:] / cell[..., :1], np.broadcast_to([1.23, 1.7], (2, 2, 2)), rtol=0.02)
    np.testing.assert_allclose(predictor[..., 1] / predictor[..., 0], 1.23, rtol=0.06)
    np.testing.assert_allclose(predictor[..., 2], cell[..., 2], rtol=1e-3)


@pytest.mark.parametrize("material", POWER_FERRITES)
def test_a_hot_core_s_loss_has_no_dip_and_its_predictor_follows(material):
    cell, predictor = (
        np.diff(np.log(core_loss(f"{family}:{material}", WAVES, FREQUENCIES, [90, 100, 110, 120, 130, 140])))
        for family in ("dynamic", "loss")
    )
    assert cell[..., 0].min() > -0.11  # some have their least loss at 100 °C
    assert cell[..., 1:].min() > 0
    assert np.abs(predictor - cell).max() < 0.04


@pytest.mark.parametrize("material", POWER_FERRITES)
def test_the_permeability_does_not_jump_above_the_measured_temperatures(material):
    T_degC = np.array([90.0, 100, 110, 120, 130, 140])
    mu = 1e-4 / (MU0 * hystfmu.load(f"dynamic:{material}", batch=6, T_degC=T_degC).step(np.full(6, 1e-4), 1.0))
    assert np.abs(np.diff(np.log(mu))).max() < 0.13


def energy_of(material, peak, rise, fall, pause=0.0):
    """Of one cycle with these durations."""
    t = np.cumsum([0, rise, pause + 1e-12, fall, pause + 1e-12])
    return t[-1] * core_loss(f"dynamic:{material}", peak * np.array([-1, 1, 1, -1, -1]), t=t, T_degC=60)


@pytest.mark.parametrize(("peak", "period"), [(0.1, 1e-5), (0.03, 3e-6)])
@pytest.mark.parametrize("material", FERRITES)
def test_faster_edges_lose_more_and_longer_pauses_little_more(material, peak, period):
    by_duty = [energy_of(material, peak, duty * period, (1 - duty) * period) for duty in (0.1, 0.05, 0.02, 0.01)]
    assert (np.diff(by_duty) > 0).all()
    measured, *longer = (energy_of(material, peak, period / 2, period / 2, n * period) for n in (2, 5, 15, 50))
    assert 0.93 * measured < min(longer) <= max(longer) < 1.45 * measured


@pytest.mark.parametrize(("material", "at_1_MHz"), [("N87", 699), ("3C95", 1391), ("N49", 57), ("N30", 2240)])
def test_small_signals_are_damped_about_as_the_datasheet_says(material, at_1_MHz):
    assert 0.33 < -hystfmu.load(f"dynamic:{material}").complex_permeability(1e6).imag / at_1_MHz < 1.5


@pytest.mark.parametrize("material", FERRITES)
def test_ripple_after_a_wide_loop_adds_next_to_nothing_to_its_loss(material):
    for peak in (0.002, 0.005):
        B = np.r_[np.tile(0.2 * sine(32), 3), np.tile(peak * sine(32), 60)]
        energies = np.diff(hystfmu.load(f"dynamic:{material}").run(B, 1e-5 / 32).w_loss[31::32])
        assert abs((energies[3:] - energies[-1]).sum()) < 0.01 * energies[1]
