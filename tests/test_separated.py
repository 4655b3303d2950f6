"""The dynamic cell without a network: what holds for any table, and that its fit sees what it computes."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from test_dynamic import random_walks, walk

from hystfmu.export import export_onnx, writer
from hystfmu.modelfile import read_model
from hystfmu.training.data import loop_area
from hystfmu.training.families.dynamic.separated.terms import Terms, columns_at
from hystfmu.training.registry import rebuild

PHASE = np.arange(256) / 256
SINE, TRIANGLE = np.sin(2 * np.pi * PHASE), np.interp(PHASE, [0, 0.25, 1], [-1, 1, -1])


@pytest.fixture(scope="module")
def cell():
    """A ferrite with two lags, whose lossy coefficients are shaken by factors of about 5."""
    cell = rebuild("dynamic:N97")
    lossy = cell.table[:, 20:]
    lossy *= torch.exp(1.6 * torch.randn(lossy.shape, generator=torch.Generator().manual_seed(0)))
    return cell


def test_it_is_passive_and_odd_whatever_the_steps_and_temperatures(cell):
    rng = np.random.default_rng(0)
    B = random_walks(rng)
    dt, T = 10 ** rng.uniform(-13, 3, B.shape), rng.uniform(-100, 400, B.shape)
    (H, loss, _), (H_back, loss_back, _) = walk(cell, B, dt, T), walk(cell, -B, dt, T)
    assert np.isfinite(H).all() and (loss >= 0).all()
    np.testing.assert_allclose([H_back, loss_back], [-H, loss], rtol=1e-9, atol=1e-12)


def test_a_straight_move_gives_the_same_field_and_loss_however_it_is_cut(cell):
    corners = np.array([0.0, 0.3, -0.05, 0.1, 0.1, -0.45])
    H_cut, loss_cut, _ = walk(cell, np.interp(np.arange(1, 51) / 10, np.arange(6), corners)[None], 2e-7)
    H, loss, _ = walk(cell, corners[None, 1:], 2e-6)
    np.testing.assert_allclose(H_cut[:, 9::10], H, rtol=1e-9)
    np.testing.assert_allclose(loss_cut.reshape(5, 10).sum(axis=1), loss[0], rtol=1e-9)


@pytest.mark.parametrize(("name", "least", "most"), [("dynamic:N97", 1.1, 1.6), ("dynamic:KoolMu60", 0.999, 1.001)])
def test_only_a_mnzn_ferrite_loses_more_after_a_pause(name, least, most):
    cell, ramps = rebuild(name), np.tile([[0.1, -0.1]], 4)
    paused, steady = (walk(cell, B, 5e-6)[1].reshape(4, -1)[-1].sum() for B in (ramps.repeat(3, axis=1), ramps))
    assert least < paused / steady < most


def test_the_slope_is_that_of_the_field_and_positive(cell):
    rng = np.random.default_rng(2)
    B = random_walks(rng, (300, 6))
    state, last = walk(cell, B, 1e-6)[2], torch.tensor(B[:, -1])
    move, dt = torch.tensor(random_walks(rng, (300, 1))[:, 0]), torch.tensor(10 ** rng.uniform(-9, -3, 300))
    here, further = (cell(last + dB, dB, dt, {"T_degC": 0 * dt + 70}, state)[0] for dB in (move, move * (1 + 1e-6)))
    assert (here["slope"] > 0).all()
    np.testing.assert_allclose((further["y"] - here["y"]) / (1e-6 * move), here["slope"], rtol=1e-4)


def test_the_fit_sees_the_loss_that_the_cell_computes_and_that_is_the_loops_area(cell):
    B, f = np.array([0.1 * SINE, 0.02 * TRIANGLE, 0.2 + 0.1 * TRIANGLE]), np.array([1e5, 1e6, 2e4])
    H, loss, _ = (each[:, -256:] for each in [*walk(cell, np.tile(B, 6), 1 / (256 * f[:, None]))[:2], B])
    fitted = Terms(cell).loss(B, f) @ columns_at(cell, 25.0)
    np.testing.assert_allclose(fitted, loss.sum(axis=1), rtol=0.001)
    np.testing.assert_allclose(loop_area(H, B), loss.sum(axis=1), rtol=0.015)


@pytest.mark.parametrize("name", ["dynamic:N97", "dynamic:K1"])
def test_no_column_loses_less_in_a_faster_cycle(name):
    f = np.geomspace(1, 1e12, 300)
    energies = Terms(rebuild(name)).loss(np.tile(0.05 * SINE[::8], (len(f), 1)), f)
    assert (np.diff(energies, axis=0) >= -1e-12 * energies[1:]).all()


def test_a_second_cell_of_one_size_is_not_traced_again(tmp_path, monkeypatch):
    export_onnx(rebuild("dynamic:MPP60"), tmp_path / "first.onnx")
    monkeypatch.setattr(writer, "_traced", None)
    second = rebuild("dynamic:XFlux60")
    # The export itself compares the graph with torch.
    written = read_model(export_onnx(second, tmp_path / "second.onnx"))
    assert written.digest != read_model(tmp_path / "first.onnx").digest
    assert torch.equal(rebuild(written).table, deepcopy(second).table)
