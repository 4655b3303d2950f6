"""`core_loss` on records with their times: it finds the steady state, wherever the record starts and ends."""

import numpy as np
import pytest
from waveforms import T_DEGC, boost_pfc, ripple, stepped_loss, triangle

from hystfmu import InputError, RunawayError, core_loss, core_temperature
from hystfmu.loss.igse import Steinmetz
from hystfmu.loss.noise import without_noise
from hystfmu.loss.reversals import loops
from hystfmu.loss.stretch import steady_stretch

CELL = "dynamic:N87"


def inverter(t):
    mains = np.sin(2 * np.pi * 400 * t)
    duty = 0.5 + 0.35 * mains
    return 0.12 * mains + 0.3 * duty * (1 - duty) * (ripple(47e3 * t, duty) - 0.5)


def critical_conduction(t):
    """Its switching frequency varies over the mains cycle."""
    mains = np.abs(np.sin(2 * np.pi * 200 * t))
    return 0.2 * mains * ripple(6e4 * t + 12 * np.sin(2 * np.pi * 400 * t), 0.9 - 0.6 * mains)


def discontinuous(t):
    phase = 1e5 * t % 1
    ringing = 0.006 * np.sin(2 * np.pi * 15 * (phase - 0.4)) * (phase > 0.4)
    return np.interp(phase, [0, 0.25, 0.4, 1], [0, 0.15, 0, 0]) - ringing


# Each with its period and the samples that a period needs.
WAVES = {
    "buck": (lambda t: 0.15 + 0.04 * triangle(1e5 * t, 0.25), 1e-5, 200),
    "discontinuous": (discontinuous, 1e-5, 400),
    "minor loops": (lambda t: 0.08 * np.sin(5e4 * np.pi * t) + 0.03 * triangle(2e5 * t, 0.5), 4e-5, 640),
    "every other cycle": (lambda t: np.interp(1e5 * t % 2, [0, 0.5, 1, 1.3, 2], [0, 0.1, 0.03, 0.1, 0]), 2e-5, 400),
    "bursts": (lambda t: 0.06 * (1 + triangle(1e5 * t, 0.4)) * (1e5 * t % 50 < 12), 5e-4, 2000),
    "pfc": (lambda t: boost_pfc(t, 200, 61e3), 2.5e-3, 8000),
    "inverter": (inverter, 2.5e-3, 6000),
    "critical conduction": (critical_conduction, 2.5e-3, 8000),
}


def sampled(name, periods, first=0.0, finer=1):
    wave, period, samples = WAVES[name]
    samples *= finer
    t = (round(first * samples) + np.arange(round(periods * samples) + 1)) * (period / samples)
    return t, wave(t)


@pytest.mark.parametrize("name", WAVES)
def test_the_period_is_found_in_a_record_of_any_length(name):
    period = WAVES[name][1]
    expected = stepped_loss(CELL, *sampled(name, 4, finer=20), 2 * period, parts=1)
    for periods, first in [(1, 0), (1.76, 0), (1.7, 0.2), (2, 0), (3.37, 0.6)]:
        t, B = sampled(name, periods, first)
        assert steady_stretch(t, B).period == pytest.approx(period, rel=0.001), periods
        assert core_loss(CELL, B, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.005), periods
        assert core_loss(CELL, B, 1 / period, T_DEGC, t=t) == pytest.approx(expected, rel=0.005), periods


@pytest.mark.parametrize("name", WAVES)
def test_the_integral_of_a_voltage_may_drift(name):
    t, B = sampled(name, 3.37, 0.6)
    period = WAVES[name][1]
    assert steady_stretch(t, B + 0.5 * t / period, drifts=True).period == pytest.approx(period, rel=0.001)


@pytest.mark.parametrize("name", ["buck", "discontinuous", "minor loops"])
@pytest.mark.parametrize("periods", [12.3, 60, 150.6])
def test_a_start_up_is_left_out(name, periods):
    t, B = sampled(name, periods)
    rising = 1 - np.exp(-10 * t / t[-1]) * np.cos(25 * t / t[-1])
    steady = core_loss(CELL, sampled(name, 1)[1], 1 / WAVES[name][1], T_DEGC)
    assert core_loss(CELL, rising * B, t=t, T_degC=T_DEGC) == pytest.approx(steady, rel=0.003)


@pytest.mark.parametrize("drifts", [False, True])
@pytest.mark.parametrize("periods", [45, 100, 200])
def test_a_filter_that_rings_is_no_mains_cycle(periods, drifts):
    t, B = sampled("buck", periods)
    ringing = 0.02 * np.exp(-t / 6e-4) * (1 - np.cos(2 * np.pi * t / 4.3e-4))
    assert steady_stretch(t, B + ringing, drifts=drifts).period == pytest.approx(1e-5, rel=0.002)


def test_a_predictor_takes_uneven_steps_corners_and_a_given_bias():
    expected = core_loss("N87", 0.1 * np.sin(np.arange(128) * np.pi / 64), 1e5, 50)
    t = np.sort(np.r_[0, np.random.default_rng(0).random(300), 1]) * 1e-5
    assert core_loss("N87", 0.1 * np.sin(2e5 * np.pi * t), t=t, T_degC=50) == pytest.approx(expected, rel=0.002)
    for t in (np.arange(64) / 64e5, (np.arange(64) / 64) ** 1.3 * 1e-5):  # without the end point
        assert core_loss("N87", 0.1 * np.sin(2e5 * np.pi * t), t=t, T_degC=50) == pytest.approx(expected, rel=0.002)
    even = 0.1 * triangle(np.arange(1000) / 1000, 0.3)
    for H_dc in (None, 20):
        corners = core_loss("N27", [-0.1, 0.1, 0.1, -0.1], t=[0, 3e-6, 3e-6, 1e-5], T_degC=[25, 50], H_dc=H_dc)
        assert corners == pytest.approx(core_loss("N27", even, 1e5, [25, 50], H_dc), rel=0.001)


@pytest.mark.parametrize("duty", [0.02, 0.3])
def test_corners_lose_what_fine_steps_do(duty):
    t = np.sort(np.r_[np.arange(21), np.arange(20) + duty]) * 1e-5
    B = 0.1 + 0.05 * triangle(t * 1e5 + 1e-12, duty)
    expected = stepped_loss(CELL, t, B, 1.9e-4, parts=200)
    assert core_loss(CELL, B[:3], t=t[:3], T_degC=T_DEGC) == pytest.approx(expected, rel=0.002)


def test_a_mains_cycle_by_its_corners():
    t = np.arange(2601) / 130e3
    mains = np.sin(100 * np.pi * t)
    B = 0.2 * mains + 0.03 * np.abs(mains) * (-1) ** np.arange(len(t))
    expected = stepped_loss(CELL, np.r_[t, t[1:] + 0.02], np.r_[B, B[1:]], 0.02, parts=32)
    assert core_loss("N87", B, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.001)


def test_jitter_is_averaged_out():
    widths = np.random.default_rng(0).normal(1, 0.015, 300)
    t = np.sort(np.r_[np.arange(301), np.arange(300) + 0.3 * widths]) * 1e-5
    B = np.zeros(601)
    B[1::2] = 0.1 * widths
    losses = [core_loss(CELL, B[:end], t=t[:end], T_degC=T_DEGC) for end in range(581, 602, 2)]
    assert losses == pytest.approx([stepped_loss(CELL, t, B, 1e-3, parts=16)] * 11, rel=0.003)


def test_bursts_that_differ_are_averaged_whole():
    rng = np.random.default_rng(0)
    starts, heights = np.cumsum(rng.integers(36, 40, 40)) * 4e-6, rng.normal(0.1, 0.001, 40)
    t = (starts[:, None] + np.array([0, 1, 4, 5, 8, 9, 14]) * 1e-6).ravel()
    B = (heights[:, None] * [0, 1, 0.4, 1.3, 0.7, 1.6, 0]).ravel()
    expected = stepped_loss(CELL, t, B, starts[1], starts[-1], parts=50)
    for end in (-1, -12, -31):
        assert core_loss(CELL, B[:end], t=t[:end], T_degC=T_DEGC) == pytest.approx(expected, rel=0.01)


def test_an_erratic_record_is_averaged_and_its_doubt_is_told():
    t = np.arange(2001) * 5e-6
    B = np.random.default_rng(0).uniform(0.05, 0.12, 51).repeat(40)[:2001] * (-1) ** np.arange(2001)
    with pytest.warns(UserWarning, match="in doubt by"):
        found = core_loss(CELL, B, t=t, T_degC=T_DEGC)
    assert found == pytest.approx(stepped_loss(CELL, t, B, 2.5e-3, parts=50), rel=0.003)


@pytest.mark.parametrize("f", [None, 1e5])
def test_a_record_that_wanders_about_one_state_has_settled(f):
    t, B = sampled("buck", 1000)
    B *= 1 + 0.02 * np.sin(2 * np.pi * 730 * t) + 0.02 * np.sin(2 * np.pi * 1110 * t + 1)
    stretch = steady_stretch(t, B, f)
    assert not stretch.warnings() and stretch.period == pytest.approx(1e-5, rel=0.001)
    assert core_loss(CELL, B, f, T_DEGC, t=t) == pytest.approx(stepped_loss(CELL, t, B, 1e-3, parts=1), rel=0.01)


@pytest.mark.parametrize("first", [0, 0.2, 0.5])
@pytest.mark.parametrize("periods", [1.05, 1.1, 1.2])
def test_a_little_more_than_a_mains_cycle_is_cut_to_one(first, periods):
    t = 0.01 * np.arange(first, first + periods, 1 / 26_000)
    B = boost_pfc(t, 50, 65e3)
    expected = core_loss(CELL, B, 100, T_DEGC, t=t)
    assert core_loss(CELL, B, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.012)


def test_a_short_start_up_leaves_the_next_mains_cycle_settled():
    t, B = sampled("inverter", 2)
    assert not steady_stretch(t, B + 0.05 * np.exp(-t / 2e-4)).warnings()


def test_periods_that_scatter_are_averaged_and_warned_of():
    """Each has ringing of another height, as under a simulator's long steps."""
    t, B = sampled("buck", 600)
    heights = np.random.default_rng(0).uniform(0, 1.2e-3, 601)
    B += heights[(t * 1e5).astype(int)] * np.sin(3.2e6 * np.pi * t)
    expected = stepped_loss(CELL, t, B, 1e-3, parts=1)
    for end in (-1, -1234, -20_321):
        for f in (None, 1e5):
            with pytest.warns(UserWarning, match="scatter"):
                assert core_loss(CELL, B[:end], f, T_DEGC, t=t[:end]) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("samples", [24, 64, 100])
def test_corners_between_samples_are_not_cut_off(samples):
    corners = np.sort(np.r_[np.arange(7), np.arange(6) + 0.27]) * 1e-5
    expected = stepped_loss(CELL, corners, np.resize([0.11, 0.19], 13), 5e-5, parts=100)
    t = (np.arange(5 * samples) + 0.43) * 1e-5 / samples
    B = 0.15 + 0.04 * triangle(1e5 * t, 0.27)
    assert core_loss(CELL, B, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.001)
    assert core_loss(CELL, B[:samples], 1e5, T_DEGC) == pytest.approx(expected, rel=0.007)


@pytest.mark.parametrize("samples", [12, 20.4])
def test_arcs_between_samples_are_not_cut_off(samples):
    expected = core_loss(CELL, 0.1 * np.sin(np.arange(512) * np.pi / 256), 1e5, T_DEGC)
    t = (np.arange(int(6 * samples)) + 0.43) * 1e-5 / samples
    assert core_loss(CELL, 0.1 * np.sin(2e5 * np.pi * t), t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.008)


def test_the_corners_of_a_six_step_flux_stay_corners():
    t, B = np.arange(31) / 6e5, 0.05 * np.resize([-2.0, -1, 1, 2, 1, -1], 31)
    expected = stepped_loss(CELL, t, B, 4e-5, parts=100)
    assert core_loss(CELL, B, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.001)


def test_steps_that_are_too_long_for_the_ringing_are_told_which_to_take():
    def uneven(step):
        t = np.cumsum(step * np.resize([0.8, 1.0, 1.2], round(5e-5 / step)))
        return t, discontinuous(t)

    advised = steady_stretch(*uneven(8e-8)).advised_step
    assert 5e-9 < advised < 2e-8 and steady_stretch(*uneven(advised)).advised_step is None
    t, B = uneven(8e-8)
    with pytest.warns(UserWarning, match="steps of at most"):
        core_loss(CELL, B, t=t, T_degC=T_DEGC)


def test_a_core_settles_where_it_sheds_its_loss_or_runs_away():
    B, cooling = 0.1 * np.sin(np.arange(64) * np.pi / 32), {"volume": 8e-6, "T_ambient": 40}
    T_degC, P_loss = core_temperature("N87", B, 1e5, R_thermal=50, **cooling)
    assert T_degC > 60 and T_degC == pytest.approx(40 + 50 * P_loss, abs=0.02)
    assert P_loss == pytest.approx(8e-6 * core_loss("N87", B, 1e5, T_degC))
    with pytest.raises(RunawayError, match="thermal runaway"):
        core_temperature("N87", B, 1e5, R_thermal=2000, **cooling)
    with pytest.raises(InputError, match="in m³"):
        core_temperature("N87", B, 1e5, volume=8000, R_thermal=50, T_ambient=40)
    with pytest.raises(InputError, match="one waveform"):
        core_temperature("N87", B, [1e5, 2e5], R_thermal=50, **cooling)


SHAPES = {
    "buck": WAVES["buck"][0],
    "bridge": lambda t: np.interp(1e5 * t % 1, [0, 0.15, 0.5, 0.65, 1], [-0.1, 0.1, 0.1, -0.1, -0.1]),
    "sine": lambda t: 0.1 * np.sin(2e5 * np.pi * t),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("samples", "periods"), [(203.3, 40), (2033, 8)])
@pytest.mark.parametrize("fault", ["noise", "faint noise", "stairs"])
def test_an_instrument_neither_adds_nor_takes_loss(name, samples, periods, fault):
    t = np.arange(int(periods * samples)) * 1e-5 / samples
    B = SHAPES[name](t)
    step, noise = np.ptp(B) / 200, np.ptp(B) * np.random.default_rng(0).normal(size=len(B))
    measured = {"noise": B + 0.01 * noise, "faint noise": B + 2e-4 * noise, "stairs": np.round(B / step) * step}[fault]
    expected = core_loss(CELL, SHAPES[name](np.arange(2000) * 5e-9), 1e5, T_DEGC)
    assert core_loss(CELL, measured, t=t, T_degC=T_DEGC) == pytest.approx(expected, rel=0.017)


@pytest.mark.parametrize("model", [CELL, "loss:N87"])
@pytest.mark.parametrize("name", SHAPES)
def test_one_noisy_period_has_its_loss_in_the_mean(model, name):
    B = SHAPES[name](np.arange(1000) * 1e-8)
    measured = B + 0.01 * np.ptp(B) * np.random.default_rng(0).normal(size=(12, len(B)))
    expected = core_loss(model, B, 1e5, T_DEGC)
    assert core_loss(model, measured, 1e5, T_DEGC).mean() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("samples", [2, 2.7, 3, 4.4, 7])
def test_a_fast_ripple_is_no_noise(samples):
    count = np.arange(2000)
    B = 0.2 * np.sin(count * np.pi / 1000) + 0.01 * triangle(count / samples, 0.5)
    assert without_noise(B) is B


def test_a_record_that_still_changes_is_warned_of():
    t, B = sampled("buck", 100)
    with pytest.warns(UserWarning, match="has not settled"):
        core_loss(CELL, B * (0.6 + 0.4 * t / t[-1]), t=t, T_degC=T_DEGC)


@pytest.mark.parametrize(
    ("name", "periods", "f", "message"),
    [
        ("buck", 0.9, None, "no closed period"),
        ("pfc", 0.8, None, "no closed period"),
        ("inverter", 0.9, None, "no closed period"),
        ("buck", 0.9, 1e5, "less than a period"),
        ("buck", 5, 1.4e5, "does not repeat"),
        ("pfc", 2.5, 61e3, "modulated over 0.0025"),
    ],
)
def test_what_is_no_steady_state_is_refused(name, periods, f, message):
    t, B = sampled(name, periods)
    with pytest.raises(InputError, match=message):
        core_loss(CELL, B, f, T_DEGC, t=t)


def test_loops_are_counted_by_rainflow():
    B = np.array([0.0, 6, 4, 10, 1, 3, 0])
    swings, shares = loops(B, np.abs(np.diff(B)))
    assert np.dot(swings**2, shares / (2 * swings)) == pytest.approx(10**2 + 2**2 + 2**2)


def test_igse_has_its_closed_forms():
    law, t = Steinmetz(3.0, 2.0, 2.6), np.linspace(0, 1e-5, 1001)
    sine = 3.0 * 1e5**2 * 0.1**2.6
    assert law.loss(t, 0.2 + 0.1 * np.sin(2e5 * np.pi * t)) == pytest.approx(sine, rel=1e-3)
    assert law.loss(t, 0.1 * triangle(1e5 * t, 0.2)) == pytest.approx(sine * 2 / (np.pi**2 * 0.2 * 0.8), rel=1e-3)
