"""Fitting the dynamic family to each kind of measurement."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import ROOT

import hystfmu
from hystfmu.errors import InputError
from hystfmu.modelfile import read_model
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.evaluation import steady_state
from hystfmu.training.families.dynamic import FAMILY
from hystfmu.training.families.dynamic.heat import SmoothTrend
from hystfmu.training.families.dynamic.histories import stops_after
from hystfmu.training.families.dynamic.rows import answers, energies, rows_of, settle_offsets
from hystfmu.training.family import FitOptions
from hystfmu.training.registry import rebuild

PHASE = np.arange(128) / 128
SINE = np.sin(2 * np.pi * PHASE)


def table(B, f, P, T=np.nan, H_dc=0.0, **more):
    f, P, T, H_dc = (np.broadcast_to(np.asarray(each, float), len(B)).copy() for each in (f, P, T, H_dc))
    return Periods(B, f, T, H_dc, P, np.zeros(len(B), bool), **more)


@torch.no_grad()
def loss_of(cell, periods):
    """Each row's loss as training sees it, and the rows as it holds them."""
    cell = deepcopy(cell).float()
    rows = rows_of(cell, periods, torch.Generator())
    settle_offsets(cell, rows, turns=12)
    return torch.add(*energies(cell, rows)).numpy() * periods.f, rows


@torch.no_grad()
def field_at(cell, B, T):
    """On the initial curve."""
    B, T = torch.tensor([[B], [T]], dtype=torch.float64)
    return cell.static.field(B, stops_after(cell, B), cell.table.at(T)).item()


def test_training_sees_the_loss_and_bias_that_the_runtime_gives():
    triangle = np.interp(PHASE, [0, 0.125, 1], [-1, 1, -1])
    B = np.array([0.1 * SINE, 0.05 * triangle, 0.08 * (SINE + np.sin(6 * np.pi * PHASE)), 0.03 * triangle])
    rows = table(B, [1e5, 3e5, 6e4, 2e5], 1.0, [25, 90, 60, 50], [0, 30, 0, -45])
    P, held = loss_of(rebuild("dynamic:N27"), rows)
    stepped = steady_state(hystfmu.load("dynamic:N27").model, rows)
    np.testing.assert_allclose(P, stepped.loss, rtol=0.015)
    np.testing.assert_allclose((held.centre + held.mean).flatten(), stepped.offset, atol=3e-3)


def datasheet_case():
    """With recorded periods, so that the fit trains a network."""
    f, peak = np.array([25e3, 100e3, 100e3, 300e3]), np.array([0.2, 0.1, 0.2, 0.1])
    rows = table(peak[:, None] * SINE, f, [60e3, 55e3, 350e3, 330e3], 100.0)
    sheet = Datasheet("X", {25: 3000}, {25: 0.53, 100: 0.41}, {25: 1200}, {25: 0.15}, {25: 13})
    return Measurements(periods=(rows,), datasheet=sheet)


@pytest.mark.slow
def test_a_datasheet_and_four_loss_points():
    data = datasheet_case()
    fitted = FAMILY.fit(data, FitOptions(effort=0.4))
    np.testing.assert_allclose(loss_of(fitted.model, data.periods[0])[0], data.periods[0].P, rtol=0.005)
    assert 1e-4 / field_at(fitted.model, 1e-4, 25) / MU0 == pytest.approx(3000, rel=0.005)
    assert 0.16 / field_at(fitted.model, 0.16, 70) / MU0 == pytest.approx(1.5 * 3000, rel=0.02)
    assert field_at(fitted.model, 0.97 * 0.41, 100) < 1200 < field_at(fitted.model, 1.03 * 0.41, 100)
    assert any("bias is unmeasured" in note for note in fitted.notes)


def makers_table(steepness, seed):
    """Its loss rises by 0.5·steepness in ln P from 90 to 140 °C, but by half of that at 3 MHz."""
    f, B, T = (each.ravel() for each in np.meshgrid([1e5, 2e5, 4e5, 3e6], [0.05, 0.1], np.arange(40.0, 141, 25)))
    rise = steepness * np.where(f > 1e6, 0.5, 1.0) * (T - 90) ** 2 / 5000
    noise = np.random.default_rng(seed).normal(0, 0.01, len(T))
    return table(B[:, None] * SINE, f, f**1.5 * B**2.6 * np.exp(rise + noise), T)


def test_a_maker_s_hot_trend_is_carried_across_gaps_as_in_its_other_tables():
    whole = makers_table(1.0, 0)
    own = whole.rows(np.isin(whole.f, [1e5, 4e5]) | (whole.T_degC < 50))

    def rise(kin):
        trend = SmoothTrend(own, kin)(whole)
        return trend[whole.T_degC == 140] - trend[whole.T_degC == 90]

    is_fast = whole.f[whole.T_degC == 140] > 1e6
    np.testing.assert_allclose(rise([])[~is_fast], 0.5, atol=0.04)
    kin = [makers_table(steepness, seed) for seed, steepness in enumerate([0.6, 0.9, 1.1, 1.4], 1)]
    np.testing.assert_allclose(rise(kin), np.where(is_fast, 0.25, 0.5), atol=0.04)


@pytest.mark.slow
def test_a_biased_powder_core_with_no_temperature():
    rng = np.random.default_rng(0)
    peak, f, H_dc = rng.uniform([0.02, 5e4, 0], [0.1, 2e5, 1500], (40, 3)).T
    stiffness, sigma, omega = 1 / (60 * MU0), 1e-3, 2 * np.pi * f
    quadrature = (sigma * omega * peak)[:, None] * np.cos(2 * np.pi * PHASE)
    H = H_dc[:, None] + stiffness * peak[:, None] * SINE + quadrature
    rows = table(peak[:, None] * SINE, f, sigma * (omega * peak) ** 2 / 2, H_dc=H_dc, H=H)
    cell = FAMILY.fit(Measurements(periods=(rows,)), FitOptions(effort=0.4)).model
    P, held = loss_of(cell, rows)
    assert np.quantile(np.abs(P / rows.P - 1), 0.9) < 0.025
    drawn = held.drawn(torch.arange(40), torch.zeros(40, dtype=torch.long))
    modelled = answers(cell.float(), cell.table(), drawn, 40).H
    assert (modelled - drawn.H).norm() < 0.03 * drawn.H.norm()
    # A ferrite's loss would have fallen to half by then.
    warm = loss_of(cell, replace(rows, T_degC=np.full(40, 100.0)))[0]
    assert ((warm > P) & (warm < 1.15 * P)).all()


@pytest.mark.slow
def test_a_timed_record_of_unknown_history():
    core, dt = hystfmu.load("dynamic:3F4"), 5e-8
    t = np.arange(3000) * dt
    B = 0.05 + 0.1 * np.sin(2e5 * t) + 0.03 * np.sin(1.3e6 * t)
    H = core.run(B, dt).H
    record = Curve(H[1000:], B[1000:], "sequence", t=t[1000:])
    cell = FAMILY.fit(Measurements(curves=(record,)), FitOptions(effort=0.3)).model
    assert field_at(cell, 0.05, 25) == pytest.approx(field_at(rebuild("dynamic:3F4"), 0.05, 25), rel=0.01)


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path):
    data, seen = datasheet_case(), []
    data = replace(data, periods=(replace(data.periods[0], H_dc=np.array([0, 10, 20, 0.0])),))

    def interrupt(stage, done, error):
        seen.append(done)
        if len(seen) == 2:
            raise KeyboardInterrupt

    options = FitOptions(effort=0.03, checkpoint=tmp_path / "checkpoint", progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        FAMILY.fit(data, options)
    resumed = FAMILY.fit(data, options).model.state_dict()
    straight = FAMILY.fit(data, FitOptions(effort=0.03)).model.state_dict()
    assert seen[:4] == [0.25, 0.5, 0.75, 1]
    assert all(torch.equal(resumed[name], straight[name]) for name in straight)


@pytest.mark.parametrize(
    ("data", "cure"),
    [
        (Measurements(datasheet=datasheet_case().datasheet), "add loss points"),
        (Measurements(curves=(Curve(50 * np.roll(SINE, -5), 0.2 * SINE, "loop"),)), "family energy"),
        (Measurements(curves=(Curve(SINE, SINE, "loop", magnetic=False),)), "elm or phylstm"),
        (Measurements(periods=(table(0.1 * SINE[None], 1e5, 0.0),)), "positive loss"),
    ],
)
def test_data_that_cannot_identify_it_is_refused_with_a_cure(data, cure):
    with pytest.raises(InputError, match=cure):
        FAMILY.fit(data, FitOptions())


@pytest.mark.slow
def test_a_fit_of_format_1_serves_as_a_start():
    old = read_model(ROOT / "tests/fixtures/format1/dynamic.onnx")
    triangle = np.interp(PHASE, [0, 0.3, 1], [-1, 1, -1])
    rows = table(np.array([0.1 * SINE, 0.04 * triangle, 0.2 * SINE]), [1e5, 3e5, 6e4], 1.0, [25, 90, 60])
    start, before = rebuild(old), steady_state(old, rows).loss
    np.testing.assert_allclose(loss_of(start, rows)[0], before, rtol=0.03)
    # The start has the slow loss that the old cell lacked, which adds to its slow field.
    assert field_at(start, 0.1, 25) == pytest.approx(hystfmu.load(old).step(0.1, 1.0), rel=0.06)
    cell = FAMILY.fit(Measurements(periods=(replace(rows, P=1.2 * before),)), FitOptions(effort=0.1, start=start)).model
    np.testing.assert_allclose(loss_of(cell, rows)[0], 1.2 * before, rtol=0.025)
