"""`out_of_range` and its warning, on a linear core whose data are 50 to 500 kHz, 10 to 250 mT and 25 to 90 °C."""

import warnings

import numpy as np
import pytest

import hystfmu
from hystfmu import OutOfRangeWarning

STEPS = 200


@pytest.fixture
def load(exported):
    return lambda **options: hystfmu.load(exported("Watched"), "B", **options)


def sine(periods, start=0.0, steps=STEPS):
    return np.sin(2 * np.pi * (np.arange(1, round(periods * steps) + 1) / steps + start))


def pulses(periods, duty):
    return np.interp(np.arange(1, periods * STEPS + 1) / STEPS, [0, duty], [-1, 1], period=1)


def flags(core, B, f, steps=STEPS):
    return core.run(B, 1 / f / steps).out_of_range


@pytest.mark.parametrize("f", [5e4, 1.3e5, 5e5])
@pytest.mark.parametrize("peak", [0.01, 0.25])
def test_the_data_are_inside_from_any_start(load, f, peak):
    waves = [sine(5, start) for start in np.arange(0, 1, 0.07)] + [pulses(5, duty) for duty in (0.02, 0.5, 0.98)]
    assert not flags(load(batch=len(waves)), peak * np.array(waves), f).any()


def test_one_step_for_each_interval_is_enough(load):
    B = np.tile([0.1, -0.1], 10)
    assert not load().run(B, np.tile([1e-6, 9e-6], 10)).out_of_range.any()
    assert load().run(B, np.tile([1e-7, 9e-7], 10)).out_of_range[4:].all()


@pytest.mark.parametrize(
    ("f", "peak", "bias", "message"),
    [
        (50.0, 0.1, 0.0, r"Frequency \(f\) .* 5e\+04 to 5e\+05 Hz"),
        (3e6, 0.02, 0.0, r"Frequency \(f\)"),
        (1e5, 0.003, 0.0, r"Amplitude \(B_peak\) .* 0.01 to 0.25 T"),
        (1e5, 0.3, 0.0, "Amplitude"),
        (1e5, 0.011, -0.2, r"Bias \(B_dc\) .* 0 to 0.02 T"),
    ],
)
def test_a_cycle_outside_is_flagged_from_the_first_on_and_clears(load, f, peak, bias, message):
    core = load()
    with pytest.warns(OutOfRangeWarning, match=message) as caught:
        assert flags(core, bias + peak * sine(4), f)[STEPS - 1 :].all()
    assert [each.filename for each in caught] == [__file__]
    assert not flags(core, 0.1 * sine(4), 1e5)[2 * STEPS :].any()


def test_rest_single_moves_and_pauses_are_inside(load):
    ramp = np.linspace(0, 0.2, 100)
    assert not load().run(np.concatenate([np.zeros(50), ramp, np.full(50, 0.2), ramp[::-1]]), 1e-3).out_of_range.any()
    burst = np.append(0.1 * sine(4), np.zeros(20 * STEPS))
    assert not flags(load(), np.tile(burst, 3), 1e5).any()
    stopped = flags(load(), burst, 3e6)
    assert stopped[4 * STEPS] and not stopped[-1]


def test_small_ripple_is_found_after_a_late_jump_to_a_bias(load):
    core = load()
    core.run(np.zeros(10), 0.1)
    assert flags(core, 0.22 + 0.011 * sine(8), 1e5)[-STEPS:].all()


def test_ringing_and_noise_are_no_cycles(load):
    phase = np.arange(1, 8001) / 1000
    trapezoid = np.interp(phase, [0, 0.1, 0.5, 0.6], [-1, 1, 1, -1], period=1)
    ringing = 0.08 * np.sin(2 * np.pi * 40 * phase) * np.exp(-((phase - 0.1) % 0.5) / 0.1)
    noise = 0.005 * np.random.default_rng(0).standard_normal(len(phase))
    for wave in (trapezoid + ringing + noise, sine(8, steps=1000) + noise):
        assert not flags(load(), 0.1 * wave, 6e4, 1000).any()


@pytest.mark.parametrize("options", [{}, {"engine": "onnxruntime"}, {"batch": 3}], ids=str)
def test_step_warns_once_and_gives_what_a_quiet_core_gives(load, options):
    core, quiet = load(T_degC=120, **options), load(T_degC=120, warn=False, **options)
    with warnings.catch_warnings(action="error"):
        before = core.state
        core.peek(0.1, 1e-6)
        quiet.run([0.1, 0.2], 1e-6)
        with pytest.raises(OutOfRangeWarning):
            core.step(0.1, 1e-6)
        assert core.state == before
    with pytest.warns(OutOfRangeWarning, match=r"T_degC.* 25 to 90 degC") as caught:
        core.step(0.1, 1e-6), core.step(0.2, 1e-6)
    assert [each.filename for each in caught] == [__file__]
    assert core.state == quiet.state and np.all(core.out_of_range)


def test_a_run_warns_of_a_passing_excursion_that_it_does_not_record(load):
    core = load(batch=2)
    with pytest.warns(OutOfRangeWarning, match="T_degC"):
        core.run(np.zeros(3), 1e-6, T_degC=[[25, 25, 25], [25, 120, 25]], outputs=[])
    assert not core.out_of_range.any()


def test_only_models_with_such_ranges_follow_cycles_and_older_states_load(load, exported):
    assert not any(name.startswith("cycle_") for name in hystfmu.load(exported("Linear"), "B").state.values)
    core = load()
    core.step(0.1, 1e-6)
    state = core.state
    older = {name: value for name, value in state.values.items() if not name.startswith("cycle_")}
    fresh = load()
    fresh.state = hystfmu.State(state.digest, state.drive, older)
    assert fresh.B == 0.1
