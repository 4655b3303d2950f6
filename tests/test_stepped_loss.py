"""A `loss` model that takes B step by step, and finds the period by itself."""

import numpy as np
import pytest

import hystfmu
from hystfmu import OutOfRangeWarning, core_loss

MODEL = "loss:N87"
WAVES = {
    "sine": lambda phase: np.sin(2 * np.pi * phase),
    "triangle": lambda phase: np.interp(phase, [0, 0.15], [-1, 1], period=1),
    "pulse": lambda phase: np.interp(phase, [0, 0.15, 0.35], [-1, 1, -1], period=1),
    "minor loops": lambda phase: 0.8 * np.sin(2 * np.pi * phase) + 0.3 * np.sin(10 * np.pi * phase),
}


def steady(wave, peak, f, bias=0.0):
    """The loss of the same model, told the period."""
    core = hystfmu.load(MODEL, f=f)
    return core.run(bias + peak * wave(np.arange(1, 12801) / 1280), 1 / f / 1280).p_loss_avg[-1]


@pytest.mark.parametrize("wave", WAVES.values(), ids=WAVES)
@pytest.mark.parametrize(("f", "bias"), [(1e3, 0.0), (6e4, 0.0), (4e5, 0.15)])
def test_the_loss_is_zero_and_then_right(wave, f, bias):
    phase = np.arange(1, 2400) / 593.3
    B = bias + 0.1 * wave(phase + np.arange(0, 1, 0.09)[:, None])
    core = hystfmu.load(MODEL, batch=len(B))
    core.reset(B[:, 0])
    P = core.run(B, 1 / f / 593.3).p_loss_avg
    assert not P[:, phase < 1].any() and P[:, phase > 3].all()
    np.testing.assert_allclose(P[P > 0], steady(wave, 0.1, f, bias), rtol=0.038)
    np.testing.assert_allclose(P[:, -1], steady(wave, 0.1, f, bias), rtol=0.01)


@pytest.mark.parametrize("given", [True, False], ids=["f given", "f measured"])
@pytest.mark.parametrize(
    ("f", "peak", "B_dc", "H_dc"), [(1e3, 0.1, 0, 0), (4e5, 0.02, 0.15, 0), (1e4, 0.02, -0.15, 0), (1e5, 0.05, 0, 100)]
)
def test_the_first_answer_is_that_of_the_steady_state(f, peak, B_dc, H_dc, given):
    B = B_dc + peak * WAVES["sine"](np.arange(1, 201) / 200)
    P = hystfmu.load(MODEL, f=f * given, H_dc=H_dc).run(np.tile(B, 6), 1 / f / 200).p_loss_avg
    assert P[199 if given else 599 :].all()
    np.testing.assert_allclose(P[P > 0], core_loss(MODEL, B, f, 25, H_dc=H_dc or None), rtol=0.02)


def test_each_period_answers_for_its_own_bias():
    B, biases = 0.05 * WAVES["sine"](np.arange(1, 201) / 200), np.array([100, 100, 120, 60, -150, -150, 0, 0])
    trace = hystfmu.load(MODEL, f=1e4).run(np.tile(B, len(biases)), 1e-4 / 200, H_dc=biases.repeat(200))
    np.testing.assert_allclose(trace.p_loss_avg[199::200], core_loss(MODEL, B, 1e4, 25, H_dc=biases), rtol=0.01)


def test_a_ripple_that_the_samples_miss_keeps_its_loss_and_its_bias():
    phase = np.arange(1, 2561) / 2560
    B = 0.05 * WAVES["sine"](phase) + 0.02 * np.cos(2 * np.pi * 128 * phase)
    P = hystfmu.load(MODEL, f=100, H_dc=60).run(np.tile(B, 8), 0.01 / len(B)).p_loss_avg
    np.testing.assert_allclose(P[5 * len(B) :], core_loss("dynamic:N87", B, 100, 25, H_dc=60), rtol=0.01)


def test_a_batch_settles_as_its_cores_do_alone():
    B, biases = np.outer([0.05, 0.0, 0.01], WAVES["sine"](np.arange(1, 301) / 100)), [80.0, 0.0, -30.0]
    together = hystfmu.load(MODEL, batch=3, H_dc=biases).run(B, 1e-6).p_loss_avg
    alone = [hystfmu.load(MODEL, H_dc=H_dc).run(row, 1e-6).p_loss_avg for row, H_dc in zip(B, biases, strict=True)]
    assert together[[0, 2], -1].all()
    np.testing.assert_allclose(together, alone, rtol=1e-4)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_it_agrees_with_core_loss_on_one_step_for_each_interval(engine):
    core = hystfmu.load(MODEL, engine=engine)
    trace = core.run(np.tile([0.1, -0.1], 4), np.tile([0.3, 0.7], 4) / 6e4)
    period = np.interp(np.arange(1000) / 1000, [0, 0.3, 1], [-0.1, 0.1, -0.1])
    assert core.p_loss_avg == pytest.approx(core_loss(MODEL, period, 6e4, 25), rel=0.01)
    assert not trace.out_of_range.any()


def test_it_follows_changes_of_frequency_amplitude_and_bias_and_ends_at_rest():
    core, sine = hystfmu.load(MODEL), WAVES["sine"]
    for f, peak, bias in [(6e4, 0.1, 0), (4e5, 0.1, 0), (1e5, 0.02, 0.15), (7e4, 0.2, 0)]:
        core.run(bias + peak * sine(np.arange(1, 3001) / 200), 1 / f / 200)
        assert core.p_loss_avg == pytest.approx(steady(sine, peak, f, bias), rel=0.01)
    core.run(np.zeros(100), 1e-6)
    assert core.p_loss_avg == 0


def test_noise_does_not_end_a_period():
    B = 0.1 * WAVES["sine"](np.arange(1, 8001) / 1000) + 2e-4 * np.random.default_rng(0).standard_normal(8000)
    P = hystfmu.load(MODEL).run(B, 1 / 6e4 / 1000).p_loss_avg
    np.testing.assert_allclose(P[2500:], steady(WAVES["sine"], 0.1, 6e4), rtol=0.03)


def test_a_measured_frequency_outside_the_data_is_flagged():
    core = hystfmu.load(MODEL)
    with pytest.warns(OutOfRangeWarning, match="Frequency"):
        core.run(0.1 * WAVES["sine"](np.arange(1, 601) / 200), 1 / 10 / 200)
    assert core.out_of_range
