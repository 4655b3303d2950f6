"""`core_loss` and the shipped loss models."""

import numpy as np
import pytest
from conftest import ROOT

import hystfmu
from hystfmu import InputError, ModelError, OutOfRangeWarning, core_loss
from hystfmu.loss.periods import resample
from hystfmu.modelfile import read_model
from hystfmu.predictor import CompiledPredictor

pytestmark = pytest.mark.filterwarnings("ignore::hystfmu.OutOfRangeWarning")
FERRITES = [name.partition(":")[2] for name in hystfmu.list_models() if name.startswith("loss:")]


def sine(samples=128, start=0.0):
    return np.sin(2 * np.pi * (np.arange(samples) / samples + start))


def triangle(duty, samples=128, start=0.0):
    return np.interp(np.arange(samples) / samples + start, [0, duty], [-1, 1], period=1)


def p95(predicted, measured):
    return np.quantile(np.abs(predicted / measured - 1), 0.95)


def exponents(loss, values):
    return np.diff(np.log(loss)) / np.diff(np.log(values))


@pytest.mark.parametrize(
    ("material", "H_dc"), [("N87", 0.0), ("N49", 0.0), ("3F4", 0.0), ("N27", 30.0), ("N49", 30.0), ("3F4", 30.0)]
)
def test_sampling_and_start_do_not_matter(material, H_dc):
    def loss(samples, start):
        waves = [sine(samples, start), *(triangle(duty, samples, start) for duty in (0.15, 0.3, 0.5, 0.77))]
        return core_loss(material, 0.08 * np.array(waves), 2e5, 60, H_dc)

    for samples, start in [(100, 0.123), (128, 0.0), (128, 0.9), (333, 0.5), (1024, 0.31)]:
        np.testing.assert_allclose(loss(samples, start), loss(4096, 0.0), rtol=0.005)


@pytest.mark.parametrize("material", ["77", "N49"])
def test_the_corners_of_a_coarse_trapezoid_are_no_minor_loops(material):
    def loss(samples):
        times = np.arange(samples) / samples
        waves = [np.interp(times, [0, up, 0.5, 0.5 + up], [-1, 1, 1, -1], period=1) for up in (7 / 64, 13 / 64)]
        return core_loss(material, 0.04 * np.array(waves), 1e5, 50, 30)

    np.testing.assert_allclose(loss(64), loss(1024), rtol=0.015)


def test_a_reversal_between_the_last_sample_and_the_first_is_no_end_point():
    B = 0.1 * triangle(0.5, start=0.502 / 128)
    assert core_loss("N87", B, 1e5, 25) == pytest.approx(core_loss("N87", np.roll(B, 9), 1e5, 25), rel=1e-4)


def test_symmetries():
    B = 0.08 * triangle(0.25)
    loss = core_loss("N27", B, 1e5, 25, 30)
    assert core_loss("N27", -B, 1e5, 25, -30) == pytest.approx(loss, rel=1e-5)
    assert core_loss("N27", np.roll(B, 37) + 0.2, 1e5, 25, 30) == pytest.approx(loss, rel=1e-5)
    assert core_loss("N27", 0.1 * sine(), 1e5, 25, -30) == pytest.approx(
        core_loss("N27", 0.1 * sine(), 1e5, 25, 30), rel=1e-4
    )


@pytest.mark.parametrize("material", FERRITES)
def test_trends_hold_far_beyond_the_data(material):
    f, peak = np.geomspace(1e-1, 1e9, 30), np.geomspace(1e-4, 0.14, 20)
    for T_degC in (-20, 90, 120):
        alpha = exponents(core_loss(material, 0.05 * triangle(0.2), f, T_degC), f)
        beta = exponents(core_loss(material, peak[:, None] * sine(), 1e5, T_degC), peak)
        assert alpha.min() > 0.95 and alpha.max() < 4
        assert beta.min() > 0.4 and beta.max() < 6.6
        # Hysteresis alone loses the same in each cycle, and eddy currents at most in proportion to f.
        assert alpha[0] == pytest.approx(1, abs=0.001) and 1.3 < alpha[-1] < 2.01


@pytest.mark.parametrize("material", FERRITES)
def test_bias_sets_in_smoothly_and_raises_the_loss(material):
    none, slight = core_loss(material, 0.05 * sine(), 1e5, 25, [0, 0.05])
    assert slight == pytest.approx(none, rel=0.005)
    saturation = np.interp(25, *np.array(read_model(f"dynamic:{material}").spec.saturation).T)
    assert core_loss(material, 0.7 * saturation + 0.05 * sine(), 1e5, 25) > 1.1 * none


@pytest.mark.parametrize("material", ["N87", "N27", "3C95"])
def test_the_mean_of_the_flux_is_the_bias_unless_that_is_given(material):
    B = 0.15 + 0.05 * triangle(0.3)
    H_dc = hystfmu.load(f"dynamic:{material}", warn=False).run(np.tile(B, 10), 1 / 128e5).H[-128:].mean()
    biased, unbiased = core_loss(material, B - 0.15, 1e5, 25, [H_dc, 0])
    assert core_loss(material, B, 1e5, 25) == pytest.approx(biased, rel=0.02)
    assert core_loss(material, B, 1e5, 25, H_dc=0) == pytest.approx(unbiased, rel=1e-4)
    assert biased > 1.2 * unbiased


def test_cards_own_up_to_unmeasured_bias_and_to_a_model_s_labels():
    for material in FERRITES:
        model = read_model(f"loss:{material}")
        notes = " ".join(model.card.notes)
        assert (model.config["domain"]["H_dc"] == [0, 0]) == ("under bias is unmeasured" in notes)
        assert "model-labelled" in notes and "maker's" in notes
        assert model.companion.data == read_model(f"dynamic:{material}").data


@pytest.mark.parametrize("model", ["N87", "dynamic:N87"])
def test_a_period_may_have_its_end_point_or_several_cycles(model):
    one = core_loss(model, 0.1 * sine(32), 1e5, 25)
    closed = 0.1 * np.sin(np.linspace(0, 2 * np.pi, 33))
    assert core_loss(model, closed, 1e5, 25) == pytest.approx(one, rel=1e-4)
    assert core_loss(model, np.tile(0.1 * sine(32), 4), 25e3, 25) == pytest.approx(one, rel=1e-4)
    # Three cycles that have no whole number of samples, with the end point, in a batch with a plain period.
    three = 0.1 * np.sin(np.linspace(0, 6 * np.pi, 501))
    assert core_loss(model, [three, 0.1 * sine(501)], [1e5 / 3, 1e5], 25) == pytest.approx([one, one], rel=0.01)


def test_minor_loops_bursts_and_fine_ripple_count():
    def stepped(B, f):
        return hystfmu.load("dynamic:N87").run(np.tile(B, 4), 1 / (f * len(B))).p_loss[-len(B) :].mean()

    minor = 0.08 * sine(1024) + 0.02 * np.tile(triangle(0.5, 128), 8)
    burst = np.r_[np.tile(0.1 * sine(100), 3), np.zeros(700)]
    ripple = 0.1 * sine(4000) + 0.002 * np.tile(sine(20), 200)
    for B, f in [(minor, 5e4), (burst, 2e4), (ripple, 2e4)]:
        assert core_loss("N87", B, f, 25) == pytest.approx(stepped(B, f), rel=0.005)
    assert core_loss("N87", burst, 2e4, 25) == pytest.approx(0.3 * core_loss("N87", 0.1 * sine(), 2e5, 25), rel=0.15)
    assert core_loss("N87", ripple, 2e4, 25) > 1.1 * core_loss("N87", 0.1 * sine(), 2e4, 25)


@pytest.mark.parametrize(("model", "T_degC"), [("N87", 25), ("N87", 120), ("dynamic:N87", 25)])
@pytest.mark.parametrize("cycles", [1, 4])
def test_the_noise_of_a_measurement_is_no_ripple(model, T_degC, cycles):
    noisy = 0.1 * np.tile(sine(2000), cycles) + np.random.default_rng(0).normal(0, 5e-4, 2000 * cycles)
    clean = core_loss(model, 0.1 * sine(), 1e5, T_degC)
    assert core_loss(model, noisy, 1e5 / cycles, T_degC) == pytest.approx(clean, rel=0.02)


def test_an_end_point_that_was_rounded_is_still_one():
    closed = np.round(0.1 * np.sin(np.linspace(0.3, 0.3 + 2 * np.pi, 33)), 5) + np.eye(33)[-1] * 1e-5
    assert core_loss("N87", closed, 1e5, 25) == pytest.approx(core_loss("N87", 0.1 * sine(), 1e5, 25), rel=0.002)


def test_a_material_with_no_predictor_answers_by_its_name():
    B = np.sin(np.linspace(0, 2 * np.pi, 400, endpoint=False))
    stepped = hystfmu.load("dynamic:NO20").run(np.tile(B, 4), 1 / 400**2).p_loss[-400:].mean()
    assert core_loss("no 20", B, 400, 25) == pytest.approx(stepped, rel=0.002)


@pytest.mark.parametrize("material", ["N49", "N87", "3C95"])
def test_the_loss_rises_as_the_duty_narrows(material):
    duties = [0.2, 0.12, 0.09, 0.07, 0.05, 0.03, 0.02]
    assert (np.diff(core_loss(material, [0.05 * triangle(duty, 1000) for duty in duties], 1e5, 25)) > 0).all()


def test_a_predictor_of_format_1_still_answers():
    old = ROOT / "tests/fixtures/format1/loss.onnx"
    assert core_loss(old, 0.1 * sine(), 6e4, 25) == pytest.approx(91e3, rel=0.01)
    assert core_loss(old, np.tile(0.1 * sine(), 2), 3e4, 25) == pytest.approx(91e3, rel=0.01)
    with pytest.warns(OutOfRangeWarning, match="ignores the mean of B"):
        core_loss(old, 0.2 + 0.1 * sine(), 6e4, 25)
    with pytest.raises(InputError, match="ripple"):
        core_loss(old, 0.1 * sine(4000) + 0.02 * np.tile(sine(20), 200), 1e5, 25)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_still_or_strange_flux_gives_finite_losses(engine):
    waves = [np.zeros(128), np.full(128, 0.3), 1e-200 * sine(), 1e-9 * sine(), 0.1 * (-1.0) ** np.arange(128)]
    P = CompiledPredictor("loss:N87", engine)(np.array([*waves, 0.1 * np.eye(128)[5]]), 1e5, 25.0, 10.0).loss
    assert P[:3].tolist() == [0, 0, 0]
    assert 0 < P[3] < 1e-6
    assert np.all(np.isfinite(P[4:]) & (P[4:] > 0))


def test_the_engines_agree():
    B = np.array([0.1 * sine(), 0.02 * triangle(0.1), 0.3 * triangle(0.7)])
    native, reference = (
        CompiledPredictor("loss:N49", engine)(B, 1e5, 50.0, -20.0).loss for engine in ("native", "onnxruntime")
    )
    np.testing.assert_allclose(native, reference, rtol=1e-4)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("material", "mean", "f", "T_degC", "H_dc"),
    [("N87", 0, 2e5, 60, None), ("N27", 0.1, 2e5, 60, None), ("N87", 0.1, 5e3, 130, None), ("N87", 0, 2e5, 60, 25)],
)
def test_stepping_through_periods_gives_the_same_loss(given, material, mean, f, T_degC, H_dc):
    core = hystfmu.load(f"loss:{material}", f=f * given, T_degC=T_degC, H_dc=H_dc or 0)
    B = mean + 0.08 * triangle(0.3, 200)
    P, steady = core.run(np.tile(B, 25), 1 / (f * 200)).p_loss_avg, core_loss(material, B, f, T_degC, H_dc)
    np.testing.assert_allclose(P[P > 0], steady, rtol=0.02)
    assert P[-1] == pytest.approx(steady, rel=0.005)


def test_arguments_broadcast():
    B, f = np.array([0.05, 0.1, 0.15])[:, None] * sine(), np.geomspace(5e4, 4e5, 700)[:, None]
    P = core_loss("n87", B, f, [25, 50, 75])
    assert P.shape == (700, 3)
    assert P[650, 1] == pytest.approx(core_loss("loss:N87", B[1].tolist(), f[650, 0], 50))
    assert isinstance(core_loss("N87", B[0], 1e5, 25), float)
    assert core_loss("N87", B[:0], 1e5, 25).shape == (0,)


def test_a_rewritten_file_is_read_again(tmp_path):
    for material in ("N87", "N49"):
        (tmp_path / "mine.onnx").write_bytes(read_model(f"loss:{material}").data)
        assert core_loss(tmp_path / "mine.onnx", 0.1 * sine(), 1e5, 25) == core_loss(material, 0.1 * sine(), 1e5, 25)


@pytest.mark.parametrize("samples", [17, 100, 1001, 1024, 6000])
def test_resampling_keeps_harmonics(samples):
    np.testing.assert_allclose(resample(1 + sine(samples, 0.2) ** 3, 128), 1 + sine(128, 0.2) ** 3, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"B": 0.1}, "one period"),
        ({"B": [0, 0.1, 0, -0.1]}, "numpy.interp"),
        ({"B": 100 * sine()}, "Give it in T"),
        ({"B": np.append(sine(), np.nan)}, "NaN"),
        ({"B": np.append(sine(), np.inf)}, "infinite"),
        ({"B": 0.1j * sine()}, "real number"),
        ({"B": [[0.1] * 20, [0.1] * 21]}, "rectangular"),
        ({"B": 0.1 * sine()[:115]}, "no closed period"),
        ({"B": 0.1 * triangle(0.1)[:115]}, "no closed period"),
        ({"B": 0.1 * np.tile(sine(), 4)[:480]}, "no closed period"),
        ({"B": 1.5 * sine()}, "saturates"),
        ({"B": 0.45 + 0.1 * sine()}, "saturates"),
        ({"H_dc": 1e5}, "saturates"),
        ({"f": None}, "frequency f or the times t"),
        ({"t": np.arange(100)}, "one time for each"),
        ({"t": -np.arange(128)}, "must rise"),
        ({"t": np.arange(128) * 1e-8}, "less than a period"),
        ({"f": None, "t": np.arange(115), "B": 0.1 * sine()[:115]}, "no closed period"),
        ({"f": 0}, "f must be positive"),
        ({"f": [1e5, np.nan]}, "f must be positive"),
        ({"f": "fast"}, "real number"),
        ({"f": [1e5, 2e5], "T_degC": [25, 50, 75]}, "shapes"),
        ({"T_degC": -300}, "absolute zero"),
        ({"T_degC": None}, "needs the temperature"),
        ({"H_dc": np.inf}, "H_dc must be finite"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        core_loss("N87", **{"B": 0.1 * sine(), "f": 1e5, "T_degC": 25} | change)


@pytest.mark.parametrize(("model", "message"), [("N870", ":N87"), ("energy:NO20", "not a loss"), ("a.onnx", "neither")])
def test_other_models_are_refused(model, message):
    with pytest.raises(ModelError, match=message):
        core_loss(model, 0.1 * sine(), 1e5, 25)
