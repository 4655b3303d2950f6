"""`core_loss` and the shipped loss models."""

import shutil

import numpy as np
import pytest

import hystfmu
from hystfmu import InputError, ModelError, core_loss
from hystfmu.loss import resample
from hystfmu.modelfile import locate, read_model
from hystfmu.predictor import Predictor
from hystfmu.training.readers import read

FERRITES = [name.partition(":")[2] for name in hystfmu.list_models() if name.startswith("loss:")]


def sine(samples=128, start=0.0):
    return np.sin(2 * np.pi * (np.arange(samples) / samples + start))


def triangle(duty, samples=128, start=0.0):
    return np.interp(np.arange(samples) / samples + start, [0, duty], [-1, 1], period=1)


def p95(predicted, measured):
    return np.quantile(np.abs(predicted / measured - 1), 0.95)


def exponents(loss, values):
    return np.diff(np.log(loss)) / np.diff(np.log(values))


def test_accuracy_on_the_test_rows(data):
    plain, biased, misses = [], [], []
    for material in FERRITES:
        files = [data / "ferrite_loss" / f"{material}.npz", *data.glob(f"ferrite_bias/{material}.npz")]
        for rows in read(*files).split()[1].periods:
            P = core_loss(material, rows.B, rows.f, rows.T_degC, rows.H_dc)
            (biased if rows.ideal else plain).append(p95(P, rows.P))
            misses += [] if rows.ideal else [P / rows.P - 1]
    assert (len(plain), len(biased)) == (15, 6)
    assert np.mean(plain) <= 0.025
    assert np.mean(biased) <= 0.035
    assert np.mean(np.abs(np.concatenate(misses)) <= 0.1) >= 0.97


@pytest.mark.parametrize("material", ["N87", "N49", "3F4"])
@pytest.mark.parametrize("H_dc", [0.0, 30.0])
def test_sampling_and_start_do_not_matter(material, H_dc):
    def loss(samples, start):
        waves = [sine(samples, start), *(triangle(duty, samples, start) for duty in (0.15, 0.3, 0.5, 0.77))]
        return core_loss(material, 0.08 * np.array(waves), 2e5, 60, H_dc)

    for samples, start in [(100, 0.123), (128, 0.0), (128, 0.9), (333, 0.5), (1024, 0.31)]:
        np.testing.assert_allclose(loss(samples, start), loss(4096, 0.0), rtol=0.005)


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
    f, peak = np.geomspace(1e2, 1e8, 40), np.geomspace(1e-5, 0.6, 40)
    for T_degC in (-20, 25, 90, 140):
        for wave in (sine(), triangle(0.2)):
            alpha = exponents(core_loss(material, 0.05 * wave, f, T_degC), f)
            beta = exponents(core_loss(material, peak[:, None] * wave, 1e5, T_degC), peak)
            assert alpha.min() > 0.4 and alpha.max() < 4
            assert beta.min() > 1.2 and beta.max() < 5
            # Hysteresis alone loses the same in each cycle, and eddy currents alone in proportion to f.
            assert alpha[[0, -1]] == pytest.approx([1, 2], abs=0.1)


@pytest.mark.parametrize("material", FERRITES)
def test_bias_sets_in_smoothly_and_raises_the_loss(material):
    none, slight, strong, stronger = core_loss(material, 0.05 * sine(), 1e5, 25, [0, 0.05, 150, 300])
    assert slight == pytest.approx(none, rel=0.005)
    assert stronger > strong > 1.2 * none


@pytest.mark.parametrize("material", ["N87", "3C95", "3E6", "ML95S"])
def test_unmeasured_bias_only_ever_raises_the_loss(material):
    P = core_loss(material, 0.1 * triangle(0.5), 2e5, [[25], [90]], np.linspace(0, 200, 41))
    assert np.all(np.diff(P) > 0)


def test_cards_own_up_to_unmeasured_bias():
    for material in FERRITES:
        model = read_model(f"loss:{material}")
        assert (model.spec.ranges["H_dc"] == (0, 0)) == any("Bias is unmeasured" in note for note in model.card.notes)


def test_minor_loops_and_repeated_cycles_count():
    one = core_loss("N87", 0.1 * sine(1024), 2e5, 25)
    assert core_loss("N87", 0.1 * np.tile(sine(256), 4), 5e4, 25) == pytest.approx(one, rel=0.2)
    ripple = 0.02 * np.tile(triangle(0.5, 128), 8)
    assert core_loss("N87", 0.08 * sine(1024) + ripple, 5e4, 25) > 1.2 * core_loss("N87", 0.08 * sine(), 5e4, 25)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_still_or_strange_flux_gives_finite_losses(engine):
    waves = [np.zeros(128), np.full(128, 0.3), 1e-200 * sine(), 1e-9 * sine(), 0.1 * (-1.0) ** np.arange(128)]
    P = Predictor("loss:N87", engine)(np.array([*waves, 0.1 * np.eye(128)[5]]), 1e5, 25.0, 10.0)
    assert P[:3].tolist() == [0, 0, 0]
    assert 0 < P[3] < 1e-6
    assert np.all(np.isfinite(P[4:]) & (P[4:] > 0))


def test_the_engines_agree():
    B = np.array([0.1 * sine(), 0.02 * triangle(0.1), 0.3 * triangle(0.7)])
    native, reference = (Predictor("loss:N49", engine)(B, 1e5, 50.0, -20.0) for engine in ("native", "onnxruntime"))
    np.testing.assert_allclose(native, reference, rtol=1e-4)


def test_stepping_through_periods_gives_the_same_loss():
    core, B = hystfmu.load("loss:N87", drive="B", f=2e5, T_degC=60), 0.05 + 0.1 * triangle(0.3, 200)
    core.run(np.tile(B, 3), 1 / (2e5 * 200))
    assert core.p_loss_avg == pytest.approx(core_loss("N87", B, 2e5, 60), rel=0.005)


def test_arguments_broadcast():
    B, f = np.array([0.05, 0.1, 0.15])[:, None] * sine(), np.geomspace(5e4, 4e5, 700)[:, None]
    P = core_loss("n87", B, f, [25, 50, 75])
    assert P.shape == (700, 3)
    assert P[650, 1] == pytest.approx(core_loss("loss:N87", B[1].tolist(), f[650, 0], 50))
    assert isinstance(core_loss("N87", B[0], 1e5, 25), float)
    assert core_loss("N87", B[:0], 1e5, 25).shape == (0,)


def test_a_rewritten_file_is_read_again(tmp_path):
    for material in ("N87", "N49"):
        shutil.copy(locate(f"loss:{material}"), tmp_path / "mine.onnx")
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
        ({"B": 0.1 * sine(4000) + 0.02 * np.tile(sine(20), 200)}, "ripple"),
        ({"f": 0}, "f must be positive"),
        ({"f": [1e5, np.nan]}, "f must be positive"),
        ({"f": "fast"}, "real number"),
        ({"f": [1e5, 2e5], "T_degC": [25, 50, 75]}, "shapes"),
        ({"T_degC": -300}, "absolute zero"),
        ({"T_degC": None}, "real number"),
        ({"H_dc": np.inf}, "H_dc must be finite"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        core_loss("N87", **{"B": 0.1 * sine(), "f": 1e5, "T_degC": 25} | change)


@pytest.mark.parametrize(
    ("model", "message"), [("N88", "loss:N87"), ("energy:NO20", "not a loss"), ("a.onnx", "neither")]
)
def test_other_models_are_refused(model, message):
    with pytest.raises(ModelError, match=message):
        core_loss(model, 0.1 * sine(), 1e5, 25)
