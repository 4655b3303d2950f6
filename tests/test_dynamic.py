"""The dynamic cell's physics for any weights, and the shipped models under a circuit's drives."""

import numpy as np
import pytest
import torch
from network_tools import with_whole_steps

import hystfmu
from hystfmu.modelfile import read_model
from hystfmu.spec import MU0
from hystfmu.training.data import loop_area
from hystfmu.training.families.dynamic import DynamicCell

FERRITES = [name.replace("loss:", "dynamic:") for name in hystfmu.list_models() if name.startswith("loss:")]
SHIPPED = [*FERRITES, "dynamic:NO20"]


@pytest.fixture(scope="module")
def cell():
    torch.manual_seed(0)
    cell = DynamicCell().requires_grad_(False)
    for each in cell.parameters():
        each += 0.4 * torch.randn_like(each)
    return cell


def walk(cell, B, dt, T=None):
    """H and loss along B, (cores, steps), and the last state."""
    B, state, x, outputs = torch.tensor(B), cell.zero_state(len(B)), 0.0, []
    dt, T = (torch.tensor(np.broadcast_to(each, B.shape).copy()) for each in (dt, 25.0 if T is None else T))
    for step, after in enumerate(B.T):
        output, state = cell(after, after - x, dt[:, step], {"T_degC": T[:, step]}, state)
        outputs.append(torch.stack([output["y"], output["loss"]]))
        x = after
    return *torch.stack(outputs, -1).numpy(), state


def random_walks(rng, shape=(200, 30)):
    return np.cumsum(rng.normal(size=shape) * 10 ** rng.uniform(-5, -0.5, shape), axis=1)


def test_loss_is_never_negative_whatever_the_steps_and_temperatures(cell):
    rng = np.random.default_rng(0)
    B = random_walks(rng)
    H, loss, _ = walk(cell, B, 10 ** rng.uniform(-13, 3, B.shape), rng.uniform(-100, 300, B.shape))
    assert np.isfinite(H).all()
    assert (loss >= 0).all()


def test_reversing_the_drive_reverses_the_field(cell):
    B = random_walks(np.random.default_rng(1))
    (H, loss, _), (H_back, loss_back, _) = walk(cell, B, 1e-7), walk(cell, -B, 1e-7)
    np.testing.assert_allclose(H_back, -H, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(loss_back, loss, rtol=1e-6)


def test_a_straight_move_gives_the_same_field_however_it_is_cut(cell):
    corners = np.array([0.0, 0.3, -0.05, 0.1, 0.1, -0.45])
    cut = np.interp(np.arange(1, 51) / 10, np.arange(6), corners)
    np.testing.assert_allclose(walk(cell, cut[None], 2e-7)[0][:, 9::10], walk(cell, corners[None, 1:], 2e-6)[0], 1e-5)


def test_quasi_static_slope_is_positive_and_ends_at_mu0(cell):
    outward = np.geomspace(1e-3, 30, 150)
    B = np.r_[outward, outward[-2::-1], -outward]
    slopes = np.diff(walk(cell, B[None], 1e3)[0][0]) / np.diff(B)
    assert slopes.min() > 0
    assert slopes[-1] * MU0 == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(("low", "high"), [(-0.2, 0.2), (0.15, 0.3), (-0.1, 0.45)])
def test_the_slow_loss_is_the_area_of_the_loop_in_two_steps_or_many(cell, low, high):
    rise = np.linspace(low, high, 401)
    H, fine, _ = walk(cell, np.r_[high, low, rise[1:], rise[-2::-1]][None], 1e6)
    coarse = walk(cell, np.array([[high, low, high, low]]), 1e6)[1]
    area = loop_area(H[0, 2:], np.r_[rise[1:], rise[-2::-1]])
    assert [fine[0, 2:].sum(), coarse[0, 2:].sum()] == pytest.approx([area, area], rel=1e-3)


def test_the_field_rises_with_the_flux_within_any_step(cell):
    rng = np.random.default_rng(2)
    B = random_walks(rng, (100, 12))
    state = walk(cell, B, 10 ** rng.uniform(-9, -4, B.shape))[2]
    moves = np.geomspace(1e-5, 1.0, 60)
    moves = np.r_[-moves[::-1], 0, moves]
    x, dx, dt, T = (
        torch.tensor(np.broadcast_to(each, (100, len(moves))).flatten())
        for each in (B[:, -1:] + moves, moves, 10 ** rng.uniform(-10, -3, (100, 1)), rng.uniform(-60, 280, (100, 1)))
    )
    outputs = cell(
        x, dx, dt, {"T_degC": T}, {key: each.repeat_interleave(len(moves), 0) for key, each in state.items()}
    )[0]
    assert (outputs["y"].view(100, -1).diff() > 0).all()
    assert (outputs["slope"] > 0).all()


def test_a_cycle_never_loses_less_when_it_is_played_faster(cell):
    rng = np.random.default_rng(3)
    corners, pace = rng.uniform(-0.3, 0.3, (40, 1, 6)), 10 ** rng.uniform(-1.5, 0, (40, 1, 6))
    dt = pace * np.geomspace(1e-1, 1e-9, 25)[:, None]
    B = np.broadcast_to(corners, dt.shape)
    loss = walk(cell, np.tile(B.reshape(-1, 6), 5), np.tile(dt.reshape(-1, 6), 5))[1][:, -6:].sum(1).reshape(40, -1)
    assert (np.diff(loss) > -1e-5 * loss[:, 1:]).all()


def test_loss_rises_from_the_hottest_data_to_the_curie_point_and_then_the_core_is_air(cell):
    T = np.r_[np.linspace(cell.thermal.T_hot, cell.thermal.T_curie, 20), cell.thermal.T_curie + 40][:, None]
    B = np.tile([0.03, -0.03], (len(T), 4))
    H, loss, _ = walk(cell, B, 2e-6, T)
    assert (np.diff(loss[:-1, -1]) > 0).all()
    assert loss[-1].max() < 1e-12 * loss[0, -1]
    np.testing.assert_allclose(MU0 * H[-1], B[-1], rtol=1e-9)


def test_the_viscous_field_runs_straight_between_two_knots_of_temperature(cell):
    B = np.tile([0.12, 0.1, 0.15, 0.08], (9, 3))
    T = np.linspace(50, 70, 9)[:, None]
    viscous = walk(cell, B, 1e-6, T)[1][:, -4:].sum(1) - walk(cell, B, 1e3, T)[1][:, -4:].sum(1)
    assert np.abs(np.diff(np.log(viscous), 2)).max() < 0.03 * np.ptp(np.log(viscous))


def test_a_small_swing_has_settled_after_three_periods(cell):
    loss = walk(cell, np.tile([0.004, -0.004], (1, 60)), 2e-6)[1].reshape(-1, 2).sum(1)
    assert loss[3] == pytest.approx(loss[-1], rel=0.01)


def test_slope_is_the_derivative_of_the_field(cell):
    state = walk(cell, np.array([[0.05, 0.12, 0.1]]), 3e-7)[2]

    def move(dx):
        x, dx, dt, T = torch.tensor([[0.1 + dx], [dx], [5e-8], [60.0]], dtype=torch.float64)
        return cell(x, dx, dt, {"T_degC": T}, state)[0]

    for dx in (-3e-3, 2e-4):
        wanted = (move(1.01 * dx)["y"] - move(0.99 * dx)["y"]) / (0.02 * dx)
        assert move(dx)["slope"].item() == pytest.approx(wanted.item(), rel=0.01)


def test_states_have_rates_as_the_step_vanishes(cell):
    state = walk(cell, np.array([[0.05, 0.12, 0.1]]), 3e-7)[2]

    def rates(dt):
        x, dx, step, T = torch.tensor([[0.1 + 2e4 * dt], [2e4 * dt], [dt], [25.0]], dtype=torch.float64)
        after = cell(x, dx, step, {"T_degC": T}, state)[1]
        return np.concatenate([(after[name] - state[name]).flatten() / dt for name in state])

    np.testing.assert_allclose(rates(cell.spec.probe), rates(1e-14), rtol=1e-3)


def test_every_material_is_shipped_with_a_card():
    assert len(FERRITES) == 15
    for name in SHIPPED:
        card = read_model(name).card
        assert card.data and card.credit and card.errors and card.notes


@pytest.mark.parametrize(("name", "drive"), [("dynamic:N87", "v"), *((name, "B") for name in FERRITES)])
def test_ideal_square_voltage_at_nanosecond_steps(name, drive):
    volts = np.r_[np.full(750, 50.0), np.full(3500, -150 / 7), np.full(750, 50.0)]
    if drive == "v":
        core, period = hystfmu.load(name, drive, turns=10, area=1e-4, length=0.1), volts
    else:
        core, period = hystfmu.load(name), np.cumsum(volts) * 1e-9 / (10 * 1e-4)
    core.run(np.tile(period, 12), 1e-9, outputs=[])
    before, start = core.state, core.w_loss
    fine = core.run(period, 1e-9)
    core.state = before
    coarse = core.run(period[24::25], 25e-9)
    assert fine.p_loss.min() >= 0
    assert fine.w_loss[-1] - start == pytest.approx(loop_area(fine.H, fine.B), rel=0.002)
    assert coarse.w_loss[-1] - start == pytest.approx(fine.w_loss[-1] - start, rel=0.001)
    np.testing.assert_allclose(coarse.H, fine.H[24::25], atol=1e-4 * np.ptp(fine.H))


@pytest.mark.parametrize("name", ["dynamic:N87", "dynamic:3C90", "dynamic:NO20"])
def test_driving_with_the_field_gives_the_flux_back(name):
    core = hystfmu.load(name)
    spec, angle = core.model.spec, np.linspace(0, 6 * np.pi, 600)
    B = 0.5 * spec.drive.nominal * (np.sin(angle) + 0.4 * np.sin(5 * angle))
    H = core.run(B, spec.period / 200).H
    # A step that is cut follows a straight line in H, which is another path than the straight line in B.
    for twin, bound in ((with_whole_steps(core.twin("H")), 1e-3), (core.twin("H"), 0.013)):
        np.testing.assert_allclose(twin.run(H, spec.period / 200).B, B, atol=bound * np.ptp(B))


def test_hysteresis_remains_at_mains_frequency_and_at_rest():
    core = hystfmu.load("dynamic:N87", drive="H")
    core.run(1200 * np.sin(np.linspace(0, np.pi, 100)), 1e-4)
    assert 0.05 < core.step(0.0, 1e3) < 0.25
