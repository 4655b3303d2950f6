"""The clock, the wiring and the training of the physics-regularised LSTM."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from hystfmu.errors import InputError
from hystfmu.export import rollout
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.families.phylstm import FAMILY
from hystfmu.training.families.phylstm.cell import MAX_TICKS
from hystfmu.training.families.phylstm.physics import PhysicsTerms
from hystfmu.training.families.phylstm.ticks import cut_into_windows
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import magnet, magnet_cycles, play
from hystfmu.training.records import drive_records

CURRENT, T = magnet_cycles(5, seed=0)
DATA = Measurements((Curve(CURRENT, magnet(CURRENT, T), "sequence", False, T),))
SMALL = {"units": 8}


@pytest.fixture(scope="module")
def cell():
    return FAMILY.fit(DATA, FitOptions(effort=0.01, settings=SMALL)).model


def moved(cell, x, dt, forward=None):
    """`rollout` for one core, without its slow start."""
    state, last, responses = cell.zero_state(1), 0.0, []
    for target, duration in zip(x, np.broadcast_to(dt, len(x)), strict=True):
        move, rest = torch.tensor([[target], [target - last], [duration]], dtype=torch.float64), 1.0
        while rest:
            with torch.no_grad():
                outputs, state = (forward or cell)(*move, {}, state)
            rest = 1 - outputs["share"]
            move[1:] *= rest
        last = target
        responses.append(float(outputs["y"]))
    return np.array(responses)


def test_the_step_is_the_fused_kernel_of_training(cell):
    x, network = torch.tensor(CURRENT[:100]), cell.network
    travel = torch.tensor(np.diff(play(CURRENT[:100], [cell.noise])[:, 0], prepend=0))
    with torch.no_grad():
        n = network.head(network.lstm(network.features(x, x.diff(prepend=x[:1]), travel))[0])[:, 0]
    assert_allclose(moved(cell, CURRENT[:100], cell.tick), cell.k * x + cell.m + cell.sigma * n, atol=1e-9)


def test_a_straight_move_may_be_cut_anywhere(cell):
    t = np.append(np.sort(np.random.default_rng(0).uniform(0, 0.237, 40)), 0.237)
    assert moved(cell, 3000 * t, np.diff(t, prepend=0))[-1] == pytest.approx(moved(cell, [711.0], 0.237)[0], abs=1e-9)


def test_the_response_is_continuous_across_a_tick_and_follows_the_drive_at_once(cell):
    before, after = moved(cell, [30.0, 30.0], [cell.tick * (1 - 1e-7), cell.tick * 2e-7])
    assert after == pytest.approx(before, abs=1e-7)
    start, end = moved(cell, [30.0, 31.0], [1.5 * cell.tick, 1e-12])
    assert end - start == pytest.approx(1e-3, rel=0.07)


def test_it_settles_whatever_its_weights(cell):
    wild = deepcopy(cell)
    torch.manual_seed(0)
    for weights in wild.network.parameters():
        weights.data.normal_(0, 2)
    wild.network.pin()
    _, settled, later = moved(wild, [600.0] * 3, wild.tick * np.array([20, 500, 100]))
    assert later == pytest.approx(settled, abs=1e-9)


def test_noise_on_a_held_drive_leaves_the_memory(cell):
    def drift(cell):
        ramp, noise = np.linspace(0, 600, 30), 0.4 * np.sin(2.0 * np.arange(200)) - 0.4
        quiet, noisy = (moved(cell, [*ramp, *(600 + share * noise), *[600.0] * 150], cell.tick) for share in (0, 1))
        return abs(noisy[-1] - quiet[-1]) / float(cell.sigma)

    unguarded = deepcopy(cell)
    unguarded.noise = 0.0
    assert drift(cell) < 1e-8 * drift(unguarded)


def test_a_very_long_step_takes_a_bounded_number_of_ticks(cell):
    calls = []
    moved(cell, [500.0, 500.0], [1e9, cell.tick], lambda *move: calls.append(1) or cell(*move))
    assert MAX_TICKS <= len(calls) <= MAX_TICKS + 3


def test_without_time_it_ignores_dt():
    sparse = Measurements((Curve(CURRENT[::12], DATA.curves[0].y[::12], "sequence", False),))
    cell = FAMILY.fit(sparse, FitOptions(effort=0.01, settings=SMALL)).model
    x = np.array([[400.0, 100.0, 100.0]])
    slow, fast = rollout(cell, x, 1e3)["y"][0], rollout(cell, x, 0.0)["y"][0]
    assert not cell.spec.rate_dependent and torch.equal(slow, fast) and slow[1] == slow[2]


def test_the_five_terms_judge_what_they_should(cell):
    windows = cut_into_windows(drive_records(DATA, "phylstm")[0], cell.tick, cell.noise, "cpu")
    physics, rows = PhysicsTerms(cell, windows), torch.arange(len(windows.x))
    n = ((windows.y - cell.k * windows.x - cell.m) / cell.sigma).float()
    truth = torch.stack([n, n.diff(prepend=n[:, :1]) / physics.sigma_n_dot, torch.zeros_like(n)], dim=-1)
    terms = physics(truth, rows)
    assert max(terms[name] for name in ("B", "B_dot", "derivative")) < 1e-9
    # The line in standard scaling and the nonlinear part add up to the standardised field and its derivative.
    B, B_dot = (
        (physics.B_line + physics.n_to_B * n)[windows.scored],
        physics.B_dot_line + physics.n_dot_to_B_dot * truth[..., 1],
    )
    assert_allclose([B.mean(), B.std(), B_dot[:, 1:].mean(), B_dot[:, 1:].std()], [0, 1, 0, 1], atol=1e-4)

    def moves_with(output):
        wrong = truth.clone()
        wrong[:, ::2, output] += 1
        return {name for name, value in physics(wrong, rows).items() if value != terms[name]}

    assert moves_with(0) == {"B", "derivative", "motion"}
    assert moves_with(1) == {"B_dot", "derivative", "motion", "hysteresis"}
    assert moves_with(2) == {"motion", "hysteresis"}


def test_an_interrupted_fit_resumes_to_the_same_model(cell, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    options, shares = {"effort": 0.01, "settings": SMALL, "checkpoint": tmp_path / "progress"}, []
    with pytest.raises(KeyboardInterrupt):
        FAMILY.fit(DATA, FitOptions(progress=interrupt, **options))
    resumed = FAMILY.fit(DATA, FitOptions(progress=lambda _, done, __: shares.append(done), **options)).model
    assert shares == [done / 10 for done in range(2, 11)]
    assert torch.equal(resumed.network.head.weight, cell.network.head.weight)


def test_what_cannot_be_fitted_is_refused(cell):
    with pytest.raises(InputError, match="set a longer tick"):
        FAMILY.fit(DATA, FitOptions(settings={"tick": 1e-9}))
    with pytest.raises(InputError, match="starting model fixes units"):
        FAMILY.fit(DATA, FitOptions(start=cell, settings=SMALL))
