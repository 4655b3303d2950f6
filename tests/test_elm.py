"""The parts of the elm against their definitions, and what its search finds."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from hystfmu.errors import InputError
from hystfmu.export import rollout
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.families.elm import FAMILY, svm
from hystfmu.training.families.elm.cell import SETTLE, kernel
from hystfmu.training.families.elm.operators import StopOperators, play_along, rate_along
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import play, prandtl_ishlinskii, preisach

PLAIN = {"operators": 24, "beta_max": math.inf, "tau": 0, "relative": 0, "preload": 0}
T = np.linspace(0, 6, 600)
X = np.sin(2 * np.pi * T) * (0.6 + 0.4 * np.sin(1.7 * T))


def fit(x, y, t=None, kind="sequence", free=(), effort=0.2, start=None, **settings):
    settings = {name: value for name, value in PLAIN.items() if name not in free} | settings
    data = Measurements((Curve(x, y, kind, False, t),))
    return FAMILY.fit(data, FitOptions(effort=effort, settings=settings, start=start)).model


def error(cell, x, y, t=None):
    predicted = cell.read_out(cell.features(x, t, torch.arange(len(x)))).numpy()
    return np.sqrt(np.mean((predicted - y) ** 2)) / np.ptp(y)


def test_a_deteriorating_stop_wears_out_after_the_path_r_beta():
    bank, x = StopOperators(1), np.linspace(0, 4, 41)
    bank.r[:], bank.beta[:] = 0.5, 4
    expected = np.minimum(x, 0.5) * np.clip(1 - (x - 0.5) / 2, 0, 1)
    assert_allclose(bank.along(torch.tensor(x), torch.arange(41))[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("samples", [1, 2, 100, 257])
def test_the_blocked_scan_is_the_play_operator(samples):
    x, r = np.random.default_rng(0).normal(size=samples).cumsum(), torch.tensor([0.0, 0.3, 2.0, 50.0]).double()
    assert np.array_equal(play_along(torch.zeros_like(r), torch.tensor(x), r), play(x, r))


def test_the_rate_filter_is_exact_for_any_step():
    dt = torch.tensor([1e-13, 1e-7, 0.01, 0.3, 5.0], dtype=torch.float64)
    v = rate_along(3 * dt, dt, torch.tensor([0.2], dtype=torch.float64))
    assert_allclose(v[:, 0], -3 * torch.expm1(-dt.cumsum(0) / 0.2), rtol=1e-9)


def test_with_full_support_the_machine_solves_the_published_system():
    u = torch.tensor(np.random.default_rng(0).normal(size=(30, 3)))
    y, gamma = u[:, 0].sin() + 2, 50.0
    system = np.block([[0, np.ones(30)], [np.ones((30, 1)), kernel(u, u).numpy() + np.eye(30) / gamma]])
    alpha, _, b = svm.solve(u, u, u[:, :0], y, gamma, ties=y[:0])
    assert_allclose(np.append(b, alpha), np.linalg.solve(system, np.append(0, y)), atol=1e-6)


def test_tied_rows_come_to_answer_alike():
    u = torch.linspace(-1, 1, 21, dtype=torch.float64)[:, None]
    rows = torch.cat([u, u[[9, 10]]])
    for weight, gap in ((0.0, 0.1), (1e3, 0.0)):
        alpha, _, _ = svm.solve(rows, u, rows[:, :0], u[:, 0], 1e6, ties=u.new_tensor([weight]))
        assert float((kernel(u[[9, 10]], u) @ alpha).diff()) == pytest.approx(gap, abs=1e-4)


def test_the_step_gives_what_training_saw(monkeypatch):
    monkeypatch.setattr("hystfmu.training.families.elm.operators._CHUNK", 6000)
    y = prandtl_ishlinskii(X + 0.3, [0, 0.2], [1, 1], T, lag=0.01)
    cell = fit(X + 0.3, y, T, effort=0.01, operators=70, beta_max=30, tau=0.05, relative=1, preload=0.1)
    stepped = rollout(cell, X[None] + 0.3, np.append(SETTLE * 0.05, np.diff(T)))["y"][0]
    assert_allclose(stepped, cell.read_out(cell.features(X + 0.3, T, torch.arange(len(X)))), atol=1e-8)


def test_it_predicts_unseen_preisach_loops():
    unseen = 0.8 * np.sin(5 * T) * np.cos(2.1 * T)
    assert error(fit(X, preisach(X), effort=0.5), unseen, preisach(unseen)) < 0.008


def test_a_single_loop_is_fitted_as_a_settled_cycle():
    x = np.cos(np.linspace(0, 2 * np.pi, 100, endpoint=False) + 2)
    y = preisach(np.tile(x, 2))[100:]
    cell = fit(x, y, kind="loop", effort=0.5)
    assert_allclose(rollout(cell, np.tile(x, 3)[None], 1.0)["y"][0, 200:], y, atol=0.005)


def test_the_search_adds_deterioration_only_where_there_is_some():
    stop = X - play(X, [0.2])[:, 0]
    worn = stop * (1 - np.abs(np.diff(X - stop, prepend=0)).cumsum() / 15)
    noise = np.random.default_rng(0).normal(0, 0.005, len(X))
    assert fit(X, worn + noise, free=["beta_max"]).bank.beta.isfinite().any()
    assert not fit(X, stop + noise, free=["beta_max"]).bank.beta.isfinite().any()


def test_the_search_adds_rates_only_where_they_matter():
    def response(x, t, lag):
        return prandtl_ishlinskii(x, [0, 0.1, 0.3], [1, 0.5, 0.5], t, lag)

    t = np.linspace(0, 1, 4000)
    sweep, steady = np.sin(2 * np.pi * (5 * t + 7.5 * t**2)), np.sin(2 * np.pi * 8 * t)
    cell = fit(sweep, response(sweep, t, 1e-3), t, free=["tau"])
    assert error(cell, steady, response(steady, t, 1e-3), t) < 0.0008
    noise = np.random.default_rng(0).normal(0, 0.01, len(t))
    assert not fit(sweep, response(sweep, t, 0) + noise, t, free=["tau"]).spec.rate_dependent


def test_a_seed_repeats_the_fit_and_a_start_passes_on_its_design():
    first, again = (fit(X, preisach(X), effort=0.01, operators=6, relative=1) for _ in range(2))
    assert torch.equal(first.alpha, again.alpha)
    continued = fit(X, preisach(X), effort=0.01, start=first, free=["operators", "relative", "beta_max", "tau"])
    assert continued.config == first.config


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({"kind": "commutation"}, {}, "add a loop or a sequence"),
        ({"x": X[:5], "y": X[:5]}, {}, "the data has 5"),
        ({"y": np.ones_like(X)}, {}, "both vary"),
        ({"y": np.append(X[1:], np.nan)}, {}, "finite numbers"),
        ({"t": -T}, {}, "must rise"),
        ({}, {"tau": 0.1}, "needs a time column"),
        ({}, {"operators": "many"}, "operators must be a whole number from 2 to 5000"),
    ],
)
def test_what_cannot_be_fitted_is_refused(changes, settings, cause):
    data = Measurements((replace(Curve(X, X**3, "sequence", False), **changes),))
    with pytest.raises(InputError, match=cause):
        FAMILY.fit(data, FitOptions(settings=settings))
