"""Priming recovers a memory that the core never saw being made."""

import numpy as np
import pytest

import hystfmu
from hystfmu.errors import InputError, ModelError

WINDING = {"turns": 10, "area": 1e-4, "length": 0.1}


def record(name, size, **parameters):
    """B, H and dt of minor loops that follow a large excursion."""
    core = hystfmu.load(name, **parameters)
    spec, angle = core.model.spec, np.linspace(0, 8 * np.pi, 600)
    core.run(spec.drive.nominal * np.array([-0.5, 0.0]), spec.slow_step)
    trace = core.run(size * (np.sin(angle) + 0.5 * np.sin(2.7 * angle)), spec.period / 150)
    return trace.B, trace.H, spec.period / 150


@pytest.mark.parametrize(
    ("name", "size", "bound"),
    [("energy:NO20", 20.0, 0.03), ("hystrnn:NO20", 20.0, 0.075), ("dynamic:N87", 0.02, 0.015)],
)
def test_a_primed_core_continues_the_record(name, size, bound):
    B, H, dt = record(name, size)
    core = hystfmu.load(name)
    x, y = (B, H) if core.drive == "B" else (H, B)

    def miss():
        return np.abs(core.run(x[300:], dt).values[core.layout.response] - y[300:]).max()

    core.run(x[:300], dt)
    unprimed = miss()
    core.prime(B=B[:300], H=H[:300], dt=dt)
    assert core.w_loss == 0
    assert miss() < min(0.1 * unprimed, bound * np.ptp(y))


@pytest.mark.parametrize("peak", [0.4, -0.25])
def test_the_remanence_of_a_wide_excursion_is_found(peak):
    measured, core = hystfmu.load("dynamic:N87"), hystfmu.load("dynamic:N87")
    measured.step(peak, 1.0)
    B = 0.03 * np.sin(np.arange(400) / 15)
    H = measured.run(B, 1e-7).H
    core.prime(B=B[100:300], H=H[100:300], dt=1e-7)
    assert np.abs(core.run(B[300:], 1e-7).H - H[300:]).max() < 0.02 * np.ptp(H[300:])


def test_a_stretch_from_rest_is_replayed_exactly():
    core, H = hystfmu.load("energy:NO20"), 80 * np.sin(np.linspace(0, 9, 200))
    B = core.run(H, 1e-4).B
    after = core.step(150.0, 1e-4)
    core.prime(B=B, H=H, dt=1e-4)
    assert core.step(150.0, 1e-4) == pytest.approx(after, rel=1e-9)


def test_a_winding_stands_at_the_last_flux_and_current():
    B, H, dt = record("dynamic:N87", 0.02, T_degC=80)
    coil = hystfmu.load("dynamic:N87", drive="v", T_degC=80, **WINDING)
    coil.prime(B=B[:300], H=H[:300], dt=dt)
    trace = coil.run(np.diff(B[299:]) / dt * 1e-3, dt)
    np.testing.assert_allclose(trace.B, B[300:], atol=1e-9)
    np.testing.assert_allclose(trace.i, H[300:] * 0.01, atol=0.01 * 0.01 * np.ptp(H))


def test_each_core_of_a_batch_is_primed_as_it_would_be_alone():
    (B, H, dt), (B_hot, H_hot, _) = record("dynamic:N87", 0.02), record("dynamic:N87", 0.05, T_degC=90)
    both, alone = hystfmu.load("dynamic:N87", batch=2, T_degC=[25, 90]), hystfmu.load("dynamic:N87", T_degC=90)
    both.prime(B=[B, B_hot], H=[H, H_hot], dt=dt)
    alone.prime(B=B_hot, H=H_hot, dt=dt)
    assert both.step(0.01, dt)[1] == pytest.approx(alone.step(0.01, dt), rel=1e-6)


@pytest.mark.parametrize(
    ("B", "H", "dt", "cause"),
    [
        ([0.1, 0.2], [1.0, 2.0, 3.0], 1e-7, "one shape"),
        ([0.1], [1.0], 1e-7, "at least 2"),
        ([0.1, 0.2], [1.0, np.nan], 1e-7, "H must be finite"),
        ([0.1, 0.2], [1.0, 2.0], -1.0, "negative"),
        ([0.1, 0.2], [1.0, 2.0], [1e-7] * 3, "each of the 2 samples"),
        ([0.1, 0.2], [1.0, 2.0], 0.0, "dt is 0"),
    ],
)
def test_a_bad_stretch_is_refused_and_changes_nothing(B, H, dt, cause):
    core = hystfmu.load("dynamic:N87")
    core.step(0.1, 1e-6)
    before = core.state
    with pytest.raises(InputError, match=cause):
        core.prime(B=B, H=H, dt=dt)
    assert core.state == before


@pytest.mark.parametrize(("name", "options"), [("loss:N87", {}), ("energy:NO20", {"dimensions": 2})])
def test_models_with_no_scalar_memory_are_refused(name, options):
    with pytest.raises(ModelError, match="run it through"):
        hystfmu.load(name, **options).prime(B=[0.1, 0.2], H=[1.0, 2.0], dt=1e-6)


def test_a_network_is_refused_with_what_to_do_instead():
    limb = {"name": "A", "nodes": [0, 0], "material": "energy:NO20", "area": 1e-3, "length": 0.4}
    network = hystfmu.load({"limb": [limb], "winding": [{"limb": "A", "turns": 700, "drive": "v"}]})
    with pytest.raises(hystfmu.HystfmuError, match="B_start, or run it through"):
        network.prime(B=[0.0, 0.1], H=[0.0, 10.0], dt=1e-4)
