"""The shipped ferrites across a design's whole range: slow and fast, hot, biased, and in both families."""

import warnings

import numpy as np
import pytest
from test_loss import FERRITES, sine, triangle

import hystfmu
from hystfmu import InputError, OutOfRangeWarning, core_loss
from hystfmu.spec import MU0
from hystfmu.training.library import figures
from hystfmu.training.library.energy import steels
from hystfmu.training.library.ferrites import ferrites

pytestmark = pytest.mark.filterwarnings("ignore::hystfmu.OutOfRangeWarning")


def stepped(material, B, f, T_degC, periods=12):
    """The dynamic core's mean loss over the last of some periods, and its trace."""
    core = hystfmu.load(f"dynamic:{material}", T_degC=T_degC)
    core.reset(B[-1])
    trace = core.run(np.tile(B, periods), 1 / (f * len(B)))
    return trace.p_loss[-len(B) :].mean(), trace


def test_the_loss_of_a_cycle_falls_smoothly_to_the_measured_slow_one():
    f = np.array([50e3, 35e3, 25e3, 10e3, 1e3, 100.0])
    energy = np.array([stepped("N87", 0.1 * sine(), each, 90)[0] for each in f]) / f
    assert (np.diff(energy) < 0).all()
    assert energy[-1] == pytest.approx(0.305, rel=0.15)
    # Another ring loses 0.66, 0.43 and 0.34 J/m³ at these frequencies.
    f = np.array([90e3, 30e3, 10e3])
    energy = core_loss("dynamic:N87", 0.1 * sine(), f, 80) / f
    np.testing.assert_allclose(energy[1:] / energy[0], [0.43 / 0.66, 0.34 / 0.66], rtol=0.1)


@pytest.mark.parametrize("material", FERRITES)
def test_a_predictor_s_loss_of_a_cycle_does_not_rise_as_it_fades_into_the_slower_cell(material):
    f = np.geomspace(1e4, 5e4, 12)
    B = np.array([peak * wave for peak in (0.03, 0.07, 0.15) for wave in (sine(), triangle(0.3))])[:, None, None]
    energy = core_loss(material, B, f, [[25], [70]]) / f
    assert (energy > 0.96 * np.maximum.accumulate(energy, axis=-1)).all()


@pytest.mark.parametrize(
    ("material", "B", "f", "T_degC"),
    [
        *((name, 0.2 + 0.04 * sine(), 2e5, 60) for name in ("N87", "3C95", "ML95S")),
        ("N49", 0.1 * sine(), 1e3, 25),
        ("N49", 0.02 * sine(), 3e6, 25),
        ("N49", 1e-3 * sine(), 5e5, 25),
    ],
)
def test_both_families_give_one_answer(material, B, f, T_degC):
    assert core_loss(material, B, f, T_degC) == pytest.approx(stepped(material, B, f, T_degC, 80)[0], rel=0.08)


@pytest.mark.parametrize("material", FERRITES)
def test_they_agree_over_the_whole_range(material):
    speed, size, scaled_temperature, duty, bias = np.random.default_rng(1).random((5, 150))
    T_degC = 120 * scaled_temperature
    room = 0.8 * np.interp(T_degC, *np.array(hystfmu.load(f"dynamic:{material}").model.spec.saturation).T)
    amplitude = room * 30**-size
    B = np.array([triangle(0.05 + 0.9 * each, 200) for each in duty]) * amplitude[:, None]
    B += ((room - amplitude) * (2 * bias - 1).clip(min=0))[:, None]
    loss, cell = (core_loss(f"{family}:{material}", B, 5e3 * 300**speed, T_degC) for family in ("loss", "dynamic"))
    assert figures.p95(loss, cell) < 0.15


@pytest.mark.parametrize("material", FERRITES)
def test_the_loss_neither_dips_nor_spikes_between_the_measured_biases(material):
    saturation = np.interp(60, *np.array(hystfmu.load(f"dynamic:{material}").model.spec.saturation).T)
    B = 0.04 * sine() + np.linspace(0, 0.6 * saturation, 16)[:, None]
    for family in ("dynamic", "loss"):
        log_loss = np.log(core_loss(f"{family}:{material}", B, [[1e5], [3e5]], 60))
        assert (np.maximum.accumulate(log_loss, axis=1) - log_loss).max() < 0.15
        assert np.abs(np.diff(log_loss, 2)).max() < 0.31


@pytest.mark.parametrize("material", FERRITES)
def test_the_loss_neither_dips_nor_spikes_between_the_measured_temperatures(material):
    B = np.array([0.04 * sine(), 0.1 * triangle(0.3), 0.1 + 0.03 * triangle(0.5)])[:, None, None]
    for family in ("dynamic", "loss"):
        log_loss = np.log(core_loss(f"{family}:{material}", B, [[8e4], [3e5]], [25, 37.5, 50, 60, 70, 80, 90, 100]))
        assert np.abs(np.diff(log_loss, 2)[..., :5:2] / 2).max() < 0.12
        assert np.abs(log_loss[..., -1] - log_loss[..., -2]).max() < 0.33


def test_a_hot_core_loses_more_and_ends_at_its_curie_point():
    warm, hot, hotter = (stepped("N87", 0.1 * sine(), 3e5, T)[0] for T in (100, 120, 140))
    assert 1.05 * warm < hot < hotter / 1.05
    P = core_loss("N87", 0.1 * sine(), 3e5, [100, 120, 160, 200])
    assert (P[1:] > [1.05, 1.4, 1.4] * P[:-1]).all()
    with pytest.raises(InputError, match="Curie point of 210"):
        core_loss("N87", 0.1 * sine(), 1e5, 373)


def test_permeability_collapses_past_the_curie_point():
    mu = [hystfmu.load("dynamic:T37", "H", T_degC=T).step(0.1, 1.0) / (0.1 * MU0) for T in (120, 140, 155, 200)]
    assert mu[0] > 5000
    assert mu[1] == pytest.approx(60, rel=0.02)
    assert mu[1] > mu[2] > mu[3] == pytest.approx(1)


@pytest.mark.parametrize("T_degC", [25, 90])
def test_a_fifth_harmonic_does_not_depend_on_the_step(T_degC):
    def field(steps):
        phase = 2 * np.pi * np.arange(1, steps + 1) / steps
        return stepped("N87", 0.05 + 0.08 * np.sin(phase) + 0.03 * np.sin(5 * phase), 1e5, T_degC, 3)[1].H

    fine = field(3200)
    assert np.abs(field(200) - fine[15::16]).max() < 0.01 * np.ptp(fine)


@pytest.mark.parametrize("material", ["79", "N87", "3E6", "N49"])
def test_one_step_for_each_interval_gives_the_loss_of_fine_ones(material):
    long, fine = (stepped(material, 0.1 * triangle(0.5, steps), 1e5, 25) for steps in (2, 400))
    assert long[0] == pytest.approx(fine[0], rel=0.02)
    assert long[1].H[-1] == pytest.approx(fine[1].H[-200], rel=1e-4)


@pytest.mark.parametrize(
    ("material", "B", "f", "T_degC", "quantity"),
    [
        ("N27", 0.1 * sine(), 1e5, 60, None),
        ("N87", 0.1 + 0.05 * sine(), 1e4, 110, None),
        ("N87", 0.1 * sine(), 50, 25, "f"),
        ("N27", 0.01 * sine(), 3e6, 25, "f"),
        ("N27", 0.1 * sine(), 1e5, 120, "T_degC"),
        ("N27", 0.002 * sine(), 1e5, 25, "B_peak"),
        ("ML95S", 0.15 + 0.05 * sine(), 1e5, 25, "B_dc"),
    ],
)
def test_both_families_say_just_where_no_data_stand_behind_them(material, B, f, T_degC, quantity):
    with warnings.catch_warnings(record=True, action="always", category=OutOfRangeWarning) as caught:
        core_loss(material, B, f, T_degC)
        trace = stepped(material, B, f, T_degC, 30)[1]
    assert trace.out_of_range[-1] == bool(quantity)
    assert [f"({quantity}) is outside" in str(each.message) for each in caught] == ([True] * 2 if quantity else [])


# Each bound lies just above the figure that docs/accuracy.md gives.


@pytest.fixture(scope="module")
def measured(data):
    return ferrites(data)


def mean_figure(measure, family, measured, table):
    tests = {name: getattr(each.part(is_test=True), table) for name, each in measured.items()}
    return np.nanmean([measure(f"{family}:{name}", rows) for name, rows in tests.items() if rows])


@pytest.mark.parametrize(
    ("family", "table", "bound"),
    [
        ("dynamic", "plain", 0.06),
        ("dynamic", "biased", 0.086),
        ("dynamic", "peak_field", 0.085),
        ("loss", "plain", 0.026),
        ("loss", "biased", 0.028),
        ("loss", "peak_field", 0.026),
    ],
)
@pytest.mark.slow
def test_loss_on_the_test_rows(measured, family, table, bound):
    assert mean_figure(figures.loss_error, family, measured, table) < bound


@pytest.mark.parametrize("material", ["3F4", "N49"])
def test_two_rings_lose_more_in_a_slower_cycle_and_their_predictors_follow_them(measured, material):
    rows = measured[material].plain
    rows = rows.rows(rows.are_sines() & (rows.T_degC == 25) & (np.abs(rows.amplitudes / 0.04 - 1) < 0.3))
    scaled = rows.P / (rows.f * rows.amplitudes**2.5)
    slow, fast = (np.median(scaled[np.abs(rows.f / f - 1) < 0.05]) for f in (63e3, 126e3))
    assert fast < 0.92 * slow
    f = np.array([63e3, 126e3])
    energy = core_loss(material, 0.04 * sine(), f, 25) / f
    assert energy[1] / energy[0] == pytest.approx(fast / slow, rel=0.1)


@pytest.mark.slow
def test_peak_field_on_the_test_rows(measured):
    assert mean_figure(figures.peak_field_error, "dynamic", measured, "peak_field") < 0.073


@pytest.mark.slow
def test_the_field_of_sines_that_no_model_saw(data):
    files = sorted(data.glob("ferrite_bh24/*.npz"))
    assert np.mean([figures.sine_field_error(f"dynamic:{path.stem}", path) for path in files]) < 0.066


def test_hot_and_slow_trends(measured):
    rises = [figures.hot_rise_misses(f"dynamic:{name}", each.maker) for name, each in measured.items() if each.maker]
    assert figures.p95(np.concatenate(rises), 1.0) < 0.124
    assert figures.p95(figures.slow_fall_misses("dynamic:N87", measured["N87"].slow_biased), 1.0) < 0.048


@pytest.mark.slow
def test_datasheets_and_the_second_steel_stack(data, measured):
    misses = [figures.datasheet_errors(f"dynamic:{name}", each.datasheet) for name, each in measured.items()]
    for quantity, bound in {"saturation": 0.01, "remanence": 0.11, "coercivity": 0.143}.items():
        assert np.mean([each[quantity] for each in misses if quantity in each]) < bound
    assert figures.steel_error("dynamic:NO20", steels(data)["NO20"].test) < 0.017


def test_transients_after_priming(measured):
    windows = measured["3C90"].part(is_test=True).transients
    assert np.mean([figures.transient_error("dynamic:3C90", windows, known) for known in figures.PRIMED_ON]) < 0.093
