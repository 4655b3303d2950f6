"""A long step gives what fine ones give, under every drive, and stays fit for a host's iteration."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from network_tools import EXAMPLES

import hystfmu

SHEET, FERRITE, STEEL = "dynamic:M270-50A", "dynamic:N87", "energy:NO20"
COIL = {"turns": 200.0, "area": 1e-3, "length": 0.3}
CHOKE = {"turns": 10.0, "area": 80e-6, "length": 0.08}
FINE = 4800  # steps a period
PERIODS = 3


def triangle(angle):
    return 2 / np.pi * np.arcsin(np.sin(angle))


def square(angle):
    return np.sign(np.cos(angle + 1e-9))


def phases(angle):
    return angle[:, None] + 2 * np.pi / 3 * np.arange(3)


def three_phases(angle):
    return np.sin(phases(angle))


def three_limbs(material, drive, resistance):
    table = tomllib.loads((EXAMPLES / "three_limbs.toml").read_text())
    table["limb"] = [limb | {"material": material} for limb in table["limb"]]
    table["winding"] = [winding | {"drive": drive, "resistance": resistance} for winding in table["winding"]]
    return table


def sampled(core, wave, peak, steps):
    """A voltage at the middle of each step, and any other drive at its end."""
    return peak * wave(2 * np.pi * (np.arange(1, PERIODS * steps + 1) - 0.5 * (core.drive == "v")) / steps)


def refined(core, values, cuts):
    """The same drive in so many times as many steps."""
    if core.drive == "v":
        return values.repeat(cuts, axis=0)
    starts = np.concatenate([0 * values[:1], values[:-1]])
    return np.linspace(starts, values, cuts + 1, axis=1)[:, 1:].reshape(-1, *values.shape[1:])


def run(core, values, f, **inputs):
    core.reset()
    return core.run(values, PERIODS / f / len(values), **inputs)


def settled_loss(trace):
    return np.sum(trace.w_loss[-1] - trace.w_loss[len(trace.t) // PERIODS - 1])


def worst_miss(coarse, fine):
    """At the ends of the long steps, as a share of the range."""
    cuts = len(fine) // len(coarse)
    return np.abs(coarse - fine[cuts - 1 :: cuts]).max() / np.ptp(fine)


@pytest.mark.parametrize(
    ("model", "drive", "options", "wave", "peak", "f", "bound"),
    [
        (SHEET, "H", {}, triangle, 150, 50, 0.006),
        (SHEET, "H", {}, triangle, 1500, 50, 0.005),
        (SHEET, "H", {}, np.sin, 20, 50, 0.013),
        (SHEET, "H", {}, np.sin, 300, 2000, 0.011),
        (SHEET, "H", {}, square, 100, 400, 0.01),
        (FERRITE, "H", {}, square, 30, 1e5, 0.009),
        (FERRITE, "H", {}, np.sin, 5, 1e6, 0.014),
        (FERRITE, "i", CHOKE, triangle, 4, 1e5, 0.004),
        (FERRITE, "i", CHOKE | {"gap": 1e-4}, triangle, 1, 1e5, 0.003),
        (FERRITE, "v", CHOKE | {"resistance": 3000.0}, square, 60, 1e5, 0.005),
        (SHEET, "v", COIL | {"resistance": 200.0}, square, 100, 50, 0.007),
        (STEEL, "v", COIL | {"resistance": 20.0}, np.sin, 80, 50, 0.005),
        (three_limbs(STEEL, "i", 2.0), None, {}, three_phases, 0.3, 50, 0.005),
        (three_limbs(SHEET, "i", 2.0), None, {}, three_phases, 0.3, 50, 0.005),
        (three_limbs(SHEET, "v", 100.0), None, {}, lambda angle: square(phases(angle)), 100, 50, 0.007),
        (three_limbs(STEEL, "v", 20.0), None, {}, three_phases, 130, 50, 0.005),
    ],
)
def test_long_steps_give_the_loss_and_the_response_of_fine_ones(model, drive, options, wave, peak, f, bound):
    core = hystfmu.load(model, drive, warn=False, **options)
    response = "i" if core.drive == "v" else "B"
    for steps in (4, 20, 200):
        values = sampled(core, wave, peak, steps)
        coarse, fine = run(core, values, f), run(core, refined(core, values, FINE // steps), f)
        assert settled_loss(coarse) == pytest.approx(settled_loss(fine), rel=bound)
        assert worst_miss(coarse.values[response], fine.values[response]) < bound


@pytest.mark.parametrize(
    ("model", "options", "peak", "f"),
    [(FERRITE, CHOKE | {"resistance": 3e4}, 600, 1e5), (SHEET, COIL | {"resistance": 2e3}, 300, 50)],
)
def test_a_sine_through_a_large_resistance_is_not_taken_for_stairs(model, options, peak, f):
    core = hystfmu.load(model, "v", warn=False, **options)
    losses = [settled_loss(run(core, sampled(core, np.sin, peak, steps), f)) for steps in (20, 30, 48, 200, FINE)]
    np.testing.assert_allclose(losses[:3], losses[-1], rtol=0.085)
    assert losses[3] == pytest.approx(losses[-1], rel=0.01)


def test_under_b_a_straight_move_is_exact_where_eddy_currents_set_the_field():
    core = hystfmu.load(SHEET, "B", warn=False)
    values = sampled(core, np.sin, 1.0, 20)
    coarse, fine = run(core, values, 5000), run(core, refined(core, values, 160), 5000)
    assert worst_miss(coarse.H, fine.H) < 1e-9
    assert settled_loss(coarse) == pytest.approx(settled_loss(fine), rel=1e-9)


def test_a_gap_moves_evenly_through_a_long_step():
    relay, gap = hystfmu.load(EXAMPLES / "relay.toml", warn=False), np.linspace(1e-3, 1e-5, 601)

    def closing(cuts):
        relay.gap = gap[0]
        relay.reset()
        return relay.run(np.full((600 // cuts, 1), 48.0), 5e-5 * cuts, gap=gap[cuts::cuts, None])

    assert worst_miss(closing(100).i, closing(1).i) < 0.002


def test_the_means_of_a_step_that_is_cut_are_those_of_the_whole_step():
    core = hystfmu.load(SHEET, "i", warn=False, resistance=5.0, **COIL)
    i, dt = np.array([0.0, 1.0, -1.0, 0.5]), 5e-3
    trace = core.run(i, dt)
    np.testing.assert_array_equal(trace.i, i)
    np.testing.assert_allclose(trace.v[1:], np.diff(trace.psi) / dt + 2.5 * (i[1:] + i[:-1]), rtol=1e-9)
    np.testing.assert_allclose(trace.p_loss[1:], np.diff(trace.w_loss) / dt, rtol=1e-9)
    np.testing.assert_allclose(trace.P_loss, trace.p_loss * COIL["area"] * COIL["length"], rtol=1e-9)
    np.testing.assert_allclose(trace.P_copper[1:], 5 / 3 * (i[1:] ** 2 + i[1:] * i[:-1] + i[:-1] ** 2), rtol=0.01)


@pytest.mark.parametrize(
    ("model", "drive", "options", "peak", "f", "done"),
    [
        (SHEET, "H", {}, 150, 50, 42),
        (FERRITE, "i", CHOKE, 0.4, 1e5, 43),
        (SHEET, "v", COIL | {"resistance": 20.0}, 80, 50, 7),
        (STEEL, "v", COIL | {"resistance": 20.0}, 80, 50, 7),
    ],
)
def test_the_response_rises_steadily_and_newtons_method_finds_a_drive(model, drive, options, peak, f, done):
    core, dt = hystfmu.load(model, drive, warn=False, **options), 1 / f / 20
    values = sampled(core, np.sin, peak, 20)
    core.run(values[:done], dt)
    drives = values[done] + np.linspace(-0.3, 0.3, 301) * peak
    responses, slopes = np.transpose([core.peek(each, dt) for each in drives])
    chords = np.diff(responses) / np.diff(drives)
    assert chords.min() > 0
    assert np.percentile(abs(chords / slopes[1:] - 1), 90) < 0.05, "the rest is at the curve's corners"
    for wanted in responses[::20]:
        guess = values[done]
        for _ in range(8):
            response, slope = core.peek(guess, dt)
            guess += (wanted - response) / slope
        assert response == pytest.approx(wanted, abs=1e-5 * np.ptp(responses))


def test_the_slope_of_a_network_is_that_of_its_whole_step():
    core, i, dt = hystfmu.load(three_limbs(SHEET, "i", 2.0), warn=False), np.array([0.1, -0.04, -0.05]), 2e-3
    core.run([-i, 0 * i], dt)
    columns = [(core.peek(i + nudge, dt)[0] - core.peek(i - nudge, dt)[0]) / 2e-3 for nudge in 1e-3 * np.eye(3)]
    slope = core.peek(i, dt)[1]
    np.testing.assert_allclose(slope, np.transpose(columns), atol=0.01 * abs(slope).max())


def test_steps_that_are_cut_replay_and_are_the_same_in_a_batch_and_on_onnxruntime():
    options = COIL | {"resistance": 200.0, "warn": False}
    core, batch = hystfmu.load(SHEET, "v", **options), hystfmu.load(SHEET, "v", batch=3, **options)
    v = np.outer([100, 0.1, 30], np.sin(np.arange(1, 9) / 2))
    core.run(v[0, :4], 2e-3)
    saved = core.state
    first, end = core.run(v[0, 4:], 2e-3).i, core.state
    core.state = saved
    assert np.array_equal(core.run(v[0, 4:], 2e-3).i, first) and core.state == end
    native = batch.run(v, 2e-3)
    np.testing.assert_allclose(native.i[0, 4:], first, rtol=1e-6)
    on_onnxruntime = hystfmu.load(SHEET, "v", batch=3, engine="onnxruntime", **options).run(v, 2e-3)
    for name in ("i", "w_loss"):
        np.testing.assert_allclose(on_onnxruntime.values[name], native.values[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "v"), [(EXAMPLES / "relay.toml", [48.0]), (three_limbs(SHEET, "v", 100.0), [90, -50, -40])]
)
def test_a_state_without_trends_and_gaps_goes_on(source, v):
    core = hystfmu.load(source, warn=False)
    core.step(v, 3e-3)
    saved, expected = core.state, core.step(v, 3e-3)
    values = {name: value for name, value in saved.values.items() if not name.startswith(("trend_", "last_gap"))}
    assert len(values) < len(saved.values)
    core.state = replace(saved, values=values)
    np.testing.assert_allclose(core.step(v, 3e-3), expected, rtol=0.005)
