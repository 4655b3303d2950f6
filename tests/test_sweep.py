"""Sweeps, and the library's training, on every kind of executor."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import attrgetter

import numpy as np
import pytest
from conftest import missing
from fmu_tools import STEEL, wander

import hystfmu
from hystfmu.training.family import FitOptions
from hystfmu.training.library import hystrnn

WAVEFORMS = {"weak": wander(100, 5.0), "strong": wander(150, 30.0)}
GAPS = np.linspace(0, 1e-3, 9)
COIL = {"drive": "v", "area": 1e-3, "length": 0.3}


def check(executor):
    over = {"gap": GAPS, "turns": [100, 200]}
    runs = hystfmu.sweep(STEEL, WAVEFORMS, over, measure=attrgetter("i"), executor=executor, **COIL)
    cases = [(name, {"gap": gap, "turns": turns}) for name in WAVEFORMS for gap in GAPS for turns in (100, 200)]
    assert [(run.waveform, run.parameters) for run in runs] == cases
    for run in runs:
        alone = hystfmu.load(STEEL, **COIL, **run.parameters).run(*WAVEFORMS[run.waveform])
        np.testing.assert_array_equal(run.result, alone.i)


def test_threads():
    check(None)


def test_processes():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        check(pool)


@pytest.fixture(scope="module")
def cluster():
    try:
        from distributed import Client
    except ImportError:
        missing("the dask extra is not installed")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client.get_executor()


def test_dask_cluster(cluster):
    check(cluster)


def test_failed_run_is_named():
    with pytest.raises(hystfmu.InputError, match=r"'weak' with \{'gap': -1\}: gap must be"):
        hystfmu.sweep(STEEL, WAVEFORMS, {"gap": [0, -1]}, turns=10, **COIL)


@pytest.mark.slow
def test_library_trains_on_a_dask_cluster(cluster, data, tmp_path, monkeypatch):
    grades = hystrnn.steels(data)
    shipped = [name for name in hystfmu.list_models() if name.startswith("hystrnn:")]
    assert sorted(f"hystrnn:{name}" for name in grades) == shipped
    monkeypatch.setattr(hystrnn, "steels", lambda _: {"NO20": grades["NO20"]})  # each takes as long
    hystrnn.build(data, tmp_path, cluster, effort=0.01)
    assert hystfmu.load(tmp_path / "hystrnn" / "NO20.onnx").step(1000.0, 1.0) == pytest.approx(1.4, abs=0.03)


def test_fit_options_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(FitOptions(effort=0.5))) == FitOptions(effort=0.5)
