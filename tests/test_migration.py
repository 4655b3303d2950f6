"""A saved state of a shipped model loads after that model has been retrained."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT

import hystfmu
from hystfmu import InputError, State
from hystfmu.migration import TOTALS
from hystfmu.modelfile import read_model
from hystfmu.released import RELEASED, RELEASED_WITH_NETWORKS

COIL = {"turns": 10, "area": 1e-4, "length": 0.1, "gap": 1e-5, "fringing": 0}
TRANSFORMER = COIL | {"turns": [10, 20], "leakage": [1e-5, 4e-5], "resistance": [0.1, 3.0]}


@pytest.fixture
def as_released(monkeypatch):
    """Marks a state as one of an earlier release of the named model."""

    def mark(state, name):
        monkeypatch.setitem(RELEASED, "0" * 16, name)
        return replace(state, digest="0" * 64)

    return mark


@pytest.mark.parametrize("name", ["dynamic:N87", "energy:NO20", "hystrnn:NO20"])
def test_states_of_the_first_release_load_into_the_shipped_models(name):
    state = State.load(ROOT / "tests" / "fixtures" / "format1" / f"{name.partition(':')[0]}.state")
    assert RELEASED[state.digest[:16]] == name
    core = hystfmu.load(name, "i", **COIL)
    core.state = state
    for output in ("B", *TOTALS):
        assert getattr(core, output) == pytest.approx(state.values[output].item(), rel=1e-6)
    with pytest.raises(InputError, match="another model"):
        hystfmu.load("energy:M400-50A", "i", **COIL).state = state


@pytest.mark.parametrize(
    ("drive", "options", "peak"),
    [("H", {}, 300), ("B", {}, 1.2), ("i", COIL, 3), ("v", COIL, 0.15), ("v", TRANSFORMER, np.array([0.15, 0]))],
)
def test_b_and_the_totals_stay_and_the_outputs_agree(as_released, drive, options, peak):
    old, new = (hystfmu.load(f"energy:{steel}", drive, **options) for steel in ("M400-50A", "NO20"))
    old.run(np.multiply.outer(np.cos(np.linspace(0, 8.0, 200)), peak), 1e-4)
    new.state = as_released(old.state, "energy:NO20")
    for output in ("B", *TOTALS):
        assert getattr(new, output) == pytest.approx(getattr(old, output), rel=1e-6)
    if options:
        turns = np.array(options["turns"])
        assert np.sum(turns * new.i) == pytest.approx(0.1 * new.H + 1e-5 * new.B / (4e-7 * np.pi))
        assert new.psi == pytest.approx(turns * 1e-4 * new.B + np.multiply(options.get("leakage", 0), new.i))
        assert np.size(turns) == 1 or new.i[1] == old.i[1]
    new.step(getattr(new, drive), 1e-4)  # held
    assert pytest.approx(old.B, abs=1e-6) == new.B


def test_remanence_stays_remanence_in_a_batch_and_under_another_drive(as_released):
    old = hystfmu.load("energy:NO20", batch=3)
    old.run([[40.0, 0.0], [-90.0, 0.0], [0.0, 0.0]], 1e-3)
    new = hystfmu.load("energy:NO20", "B", batch=3)
    new.adopt(as_released(old.state, "energy:NO20"))
    np.testing.assert_allclose(new.B, old.B, atol=1e-8)
    np.testing.assert_allclose(new.H, 0, atol=1e-4)


def test_a_vector_state_keeps_its_b(as_released):
    old, new = (hystfmu.load("energy:NO20", dimensions=2) for _ in range(2))
    old.run([[300.0, 0.0], [50.0, 200.0]], 1e-3)
    new.state = as_released(old.state, "energy:NO20")
    np.testing.assert_allclose(new.B, old.B, rtol=1e-6)
    assert new.w_loss == old.w_loss


def test_a_loss_model_goes_on_within_its_period():
    old, new = (hystfmu.load(model, f=1e5) for model in (ROOT / "tests/fixtures/format1/loss.onnx", "loss:N87"))
    B = 0.1 * np.sin(2 * np.pi * np.arange(1, 401) / 200)
    old.run(B[:270], 5e-8)
    first_release = {name: value for name, value in old.state.values.items() if not name.startswith("cycle_")}
    new.state = replace(old.state, values=first_release)
    assert (new.B, new.p_loss_avg) == (old.B, old.p_loss_avg)
    assert new.run(B[270:], 5e-8).p_loss_avg[-1] == pytest.approx(hystfmu.core_loss("N87", B[:200], 1e5, 25), rel=1e-3)


def test_a_network_keeps_its_fluxes_and_goes_on(monkeypatch):
    text = (ROOT / "examples/networks/three_limbs.toml").read_text()
    old, new = (hystfmu.load(tomllib.loads(text.replace("NO20", steel))) for steel in ("M400-50A", "NO20"))
    old.run(60 * np.cos(np.linspace(0, 8.0, 200)[:, None] + 2 * np.pi / 3 * np.arange(3)), 1e-4)
    with pytest.raises(InputError, match="another model"):
        new.state = old.state
    monkeypatch.setitem(RELEASED_WITH_NETWORKS, read_model("energy:M400-50A").digest, "energy:NO20")
    new.state = old.state
    for output in ("B", "i", *TOTALS):
        np.testing.assert_array_equal(getattr(new, output), getattr(old, output))
    new.step([0.0] * 3, 1e-7)
    np.testing.assert_allclose(new.B, old.B, atol=1e-5)
    np.testing.assert_allclose(new.w_loss, old.w_loss, rtol=1e-4)
