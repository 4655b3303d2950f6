"""Fitting the loss predictor to few rows, and to materials unlike the shipped ones."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_loss import p95, sine, triangle

from hystfmu import InputError, core_loss, training
from hystfmu.training import read, rebuild
from hystfmu.training.data import Measurements, Periods
from hystfmu.training.families.loss import FAMILY
from hystfmu.training.families.loss.gaussian_process import GaussianProcess
from hystfmu.training.families.loss.rows import gather
from hystfmu.training.family import FitOptions
from hystfmu.training.readers import limits


def table(B, f, T_degC, P, H_dc=0.0):
    columns = (np.broadcast_to(each, len(B)).astype(float) for each in (f, T_degC, H_dc, P))
    return Periods(B, *columns, is_test=np.zeros(len(B), bool), ideal=True)


def fit(rows, effort=0.1, material_class=None, **options):
    return FAMILY.fit(
        Measurements(periods=(rows,), material_class=material_class), FitOptions(effort=effort, **options)
    )


@torch.no_grad()
def predict(model, B, f, T_degC, H_dc=0.0):
    rows = table(np.atleast_2d(B), f, T_degC, 1.0, H_dc)
    return model(
        torch.tensor(rows.B), {key: torch.tensor(getattr(rows, key)) for key in ("f", "T_degC", "H_dc")}
    ).numpy()


def steel_loss(B, f):
    rate = np.abs(np.roll(B, -1, axis=-1) - B) * B.shape[-1] * np.asarray(f)[..., None]
    return (
        120 * f * (np.ptp(B, axis=-1) / 2) ** 1.8
        + 0.3 * np.mean(rate**1.5, axis=-1)
        + 0.008 * np.mean(rate**2, axis=-1)
    )


@pytest.fixture(scope="module")
def steel():
    peak, f = (each.ravel() for each in np.meshgrid([0.2, 0.5, 1.0, 1.5], [20, 50, 200, 700, 2000]))
    B = peak[:, None] * sine()
    return table(B, f, np.nan, steel_loss(B, f))


@pytest.mark.slow
def test_a_steel_table_gives_a_model_of_its_own(steel):
    fitted = fit(steel, effort=0.2)
    assert "without the ferrites' prior" in fitted.notes[0]
    assert any("without a temperature" in note for note in fitted.notes)
    for B, f, tolerance in [(0.75 * sine(), 400, 0.03), (1.2 * sine(), 5, 0.2), (triangle(0.2), 400, 0.2)]:
        assert predict(fitted.model, B, f, 25) == pytest.approx(steel_loss(B, f), rel=tolerance)
    # The rows say nothing of a bias, so it has no effect.
    assert predict(fitted.model, sine(), 50, 25, 500) == pytest.approx(predict(fitted.model, sine(), 50, 25), rel=1e-4)


@pytest.mark.slow
def test_datasheet_points_borrow_the_rest_from_the_ferrites():
    B, f, T_degC = np.array([[0.2], [0.2], [0.1], [0.05]]) * sine(), [5e4, 1e5, 3e5, 1e5], [90, 90, 90, 25]
    P = 1.3 * core_loss("3C94", B, f, T_degC)
    fitted = fit(table(B, f, T_degC, P), effort=0.2, material_class="mnzn")
    assert "shipped ferrites" in fitted.notes[0]
    np.testing.assert_allclose(predict(fitted.model, B, f, T_degC), P, rtol=0.05)
    other = 0.1 * triangle(0.2)
    assert predict(fitted.model, other, 2e5, 50) == pytest.approx(1.3 * core_loss("3C94", other, 2e5, 50), rel=0.25)
    assert predict(fitted.model, -other, 2e5, 50) == pytest.approx(predict(fitted.model, other, 2e5, 50), rel=1e-5)


@pytest.mark.slow
def test_a_predictor_of_four_points_meets_its_cell_and_keeps_the_rules(tmp_path):
    B, f, T_degC = np.array([[0.2], [0.2], [0.1], [0.2]]) * sine(), [25e3, 1e5, 3e5, 1e5], [100, 100, 100, 25]
    data = Measurements(periods=(table(B, f, T_degC, [6e4, 3.8e5, 4e5, 6.2e5]),))
    rules = training.fit("loss", data, output=tmp_path / "four.onnx", effort=0.2, holdout=0).rules
    assert [rule.number for rule in rules if rule.passed] == [8, 9, 10]


def test_a_powders_losses_alone_borrow_nothing_from_the_ferrites():
    peak, f = (each.ravel() for each in np.meshgrid([0.03, 0.1], [5e4, 2e5]))
    P = 4.5e5 * (f / 1e5) ** 1.45 * (peak / 0.1) ** 2.1
    fitted = fit(table(peak[:, None] * sine(), f, 25, P), effort=0.05)
    assert "without the ferrites' prior" in fitted.notes[0]
    assert predict(fitted.model, 0.1 * sine(), 2e5, 100, 8000) == pytest.approx(P[-1], rel=0.05)


@pytest.mark.slow
def test_a_start_is_corrected_and_keeps_its_bias():
    random = np.random.default_rng(0)
    B, f = random.uniform(0.03, 0.15, (30, 1)) * sine(), random.uniform(6e4, 4e5, 30)
    model = fit(table(B, f, 50, 1.2 * core_loss("N27", B, f, 50)), effort=0.15, start=rebuild("loss:N27")).model
    B = 0.06 * triangle(0.3)
    assert predict(model, B, 2e5, 70, 30) == pytest.approx(1.2 * core_loss("N27", B, 2e5, 70, 30), rel=0.1)


@pytest.mark.slow
def test_a_powder_core_is_not_taken_for_a_ferrite(data):
    rows = read(data / "magnet_folder/CH467160", unit={"f": "kHz", "P": "kW/m3"}).periods[0]
    held = np.arange(len(rows)) % 5 == 0
    fitted, test = fit(rows.rows(~held), effort=0.2), rows.rows(held)
    assert "without the ferrites' prior" in fitted.notes[0]
    assert p95(predict(fitted.model, test.B[:, ::8], test.f, np.nan_to_num(test.T_degC), test.H_dc), test.P) < 0.1


@pytest.mark.parametrize("prior", ["ferrite", "none"])
@pytest.mark.slow
def test_one_row_is_enough(prior):
    model = fit(table(0.1 * sine()[None], 1e5, np.nan, 1e5), effort=0.05, settings={"prior": prior}).model
    once, twice = predict(model, 0.1 * np.array([sine(), sine()]), [1e5, 2e5], 25)
    assert once == pytest.approx(1e5, rel=0.1)
    assert 2 < twice / once < 4


def test_an_interrupted_fit_resumes_to_the_same_weights(steel, tmp_path):
    def interrupt(stage, done, error):
        if stage == "network" and done > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(steel, effort=0.02, checkpoint=tmp_path / "checkpoint", progress=interrupt)
    seen = []
    resumed = fit(steel, effort=0.02, checkpoint=tmp_path / "checkpoint", progress=lambda *step: seen.append(step))
    # The companion of a table of sines needs no descent.
    assert [stage for stage, *_ in seen] == ["network"] * 5
    torch.testing.assert_close(resumed.model.state_dict(), fit(steel, effort=0.02).model.state_dict(), rtol=0, atol=0)


def test_unfit_data_and_settings_are_refused(steel):
    with pytest.raises(InputError, match="Add a table"):
        FAMILY.fit(read(B_sat=0.49, mu_initial=2200), FitOptions())
    with pytest.raises(InputError, match="positive"):
        fit(replace(steel, P=-steel.P))
    with pytest.raises(InputError, match="auto, ferrite or none"):
        fit(steel, settings={"prior": "steel"})


def test_the_memory_of_a_row_lets_the_largest_table_fit_in_6_GB(tmp_path):
    count, path = 8000, tmp_path / "losses.csv"
    f, peak = np.random.default_rng(0).uniform([5e4, 0.02], [5e5, 0.2], (count, 2)).T
    table = np.column_stack([f, peak, 3 * f**1.4 * peak**2.6])
    np.savetxt(path, table, delimiter=",", header="f [Hz],B_peak [T],P [W/m3]", comments="")
    read(path)  # so that no import is counted
    tracemalloc.start()
    try:
        rows = gather([read(path).split()[0].periods], seed=0)
        most_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(rows) == count
    assert most_bytes / count * limits.LOSS_ROWS < 4e9


def test_few_records_serve_a_simulator_s_waveforms_as_well_as_their_own(data):
    rows = gather([[read(data / "ferrite_loss/79.npz").split()[0].periods[0]]], seed=0)
    held, model = torch.arange(len(rows)) % 4 == 0, rebuild("loss:N87").requires_grad_(False)
    model.library = model.library[:8]  # the ferrites before 79
    process = GaussianProcess(model, rows[~held], own=False, effort=1.0)
    recorded, drawn = ((process(each) - rows.log_loss)[held].abs().mean() for each in (rows.summary, rows.ideal))
    assert drawn < 1.2 * recorded < 0.05
