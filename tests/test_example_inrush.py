"""examples/transformer_inrush.py against physics and the runtime."""

import runpy

import numpy as np
import pytest
from conftest import ROOT, needs

import hystfmu

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "transformer_inrush.py"))
V_PEAK, F, LOAD, CORE, ANGLES = (EXAMPLE[name] for name in ("V_PEAK", "F", "LOAD", "CORE", "ANGLES"))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    needs("omc")
    folder = tmp_path_factory.mktemp("inrush")
    peaks, worst = EXAMPLE["main"](folder)
    assert (folder / "transformer_inrush.png").read_bytes().startswith(b"\x89PNG")
    return peaks, worst


def test_every_peak_is_the_runtimes(results):
    dt, loaded = 1 / F / 8000, CORE | {"resistance": np.add(CORE["resistance"], [0, LOAD])}
    phase = 2 * np.pi * F * dt * (np.arange(8000) + 0.5)
    for B_start, peaks in results[0].items():
        core = hystfmu.load("energy:NO20", "v", **loaded, B_start=B_start)
        for angle, peak in zip(ANGLES, peaks, strict=True):
            core.reset()
            trace = core.run(np.outer(V_PEAK * np.sin(phase + np.radians(angle)), [1, 0]), dt)
            assert peak == pytest.approx(np.abs(trace.i[:, 0]).max(), rel=0.001)


def test_the_inrush_is_least_where_the_steady_flux_equals_the_remanence(results):
    B_peak = V_PEAK / (2 * np.pi * F * CORE["turns"][0] * CORE["area"])
    for B_start, peaks in results[0].items():
        assert abs(ANGLES[peaks.argmin()] - np.degrees(np.arccos(-B_start / B_peak))) < 10
        assert peaks.min() < 0.02 * peaks.max()


def test_remanence_adds_to_the_inrush_up_to_what_the_resistance_allows(results):
    low, none, high = results[0].values()
    assert low[0] < none[0] < high[0] < V_PEAK / CORE["resistance"][0]
    assert high[0] == pytest.approx(40, rel=0.2)
    assert (high[0], none[0]) == pytest.approx((low[-1], none[-1]), rel=1e-3)


def test_the_inrush_dies_away(results):
    worst = results[1]
    peaks = [worst["i"][np.floor(worst["t"] * F) == period].max() for period in range(6)]
    assert (np.diff(peaks) < 0).all() and peaks[-1] < 0.05 * peaks[0]
