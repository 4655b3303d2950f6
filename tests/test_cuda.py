"""The native engine on CUDA. Each test runs on `gpu_stand_in`, and again on a GPU where there is one."""

import _thread
import importlib.util
import shutil
import sys
import threading
import time
from functools import reduce

import gpu_stand_in
import numpy as np
import pytest
from conftest import ROOT, missing
from fmu_tools import FERRITE, STEEL, assert_close, wander

import hystfmu
from hystfmu import EngineError, InputError
from hystfmu.component import resolve
from hystfmu.engines.cuda.engine import kernel_sources
from hystfmu.engines.cuda.source import predict_source
from hystfmu.predictor import CompiledPredictor

HAS_GPU = bool(shutil.which("nvidia-smi"))
COIL = {"turns": 100, "area": 1e-3, "length": 0.3, "resistance": 1.0}
CHOKE = {"turns": 10, "area": 8e-5, "length": 0.08}
# The model, its options, the drive's peak and width, and the longest step.
CASES = {
    "energy": (STEEL, {"drive": "H"}, 500.0, 0, 1e-4),
    "vector": (STEEL, {"drive": "H", "dimensions": 2}, 500.0, 2, 1e-4),
    "transformer": (STEEL, {"drive": "v"} | COIL | {"turns": [100, 20], "leakage": 1e-4}, 30.0, 2, 1e-4),
    "hystrnn": ("hystrnn:NO20", {"drive": "H"}, 500.0, 0, 1e-4),
    "dynamic": (FERRITE, {"drive": "B"}, 0.1, 0, 1e-7),
    "searched": (FERRITE, {"drive": "v"} | CHOKE, 30.0, 0, 1e-7),
    "network": (ROOT / "examples/networks/three_limbs.toml", {"drive": None}, 100.0, None, 1e-4),
}


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", gpu_stand_in)
    gpu_stand_in.launches.clear()
    return gpu_stand_in


@pytest.fixture(params=["stand-in", *(["GPU"] if HAS_GPU else [])])
def cupy(request):
    return request.getfixturevalue("stand_in") if request.param == "stand-in" else importlib.import_module("cupy")


@pytest.fixture(scope="module")
def nvrtc():
    if not importlib.util.find_spec("cupy"):
        missing("CuPy and NVRTC are not installed")
    sys.path.append(str(ROOT / "benchmarks"))
    return importlib.import_module("kernel_report")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_nvrtc_compiles_every_kernel(nvrtc, case):
    model, options, *_ = CASES[case]
    drive, dimensions = options["drive"], options.get("dimensions", 1)
    parameters = {name: value for name, value in options.items() if name not in ("drive", "dimensions")}
    sources = kernel_sources(resolve(model, drive, dimensions, None, None, parameters).wiring)[0]
    assert sources.keys() == {"start", "step", "adopt"}
    reports = {graph: nvrtc.compile_kernel(source) for graph, source in sources.items()}
    if case in ("energy", "vector"):
        assert nvrtc.usage(reports["step"])[1] == 0, "it spills registers"


def test_nvrtc_compiles_a_predictor(nvrtc):
    report = nvrtc.compile_kernel(predict_source(CompiledPredictor("loss:N87")._build()[0]), "sm_75")
    assert "entry function 'predict'" in report


@pytest.mark.parametrize("case", CASES)
def test_a_batch_agrees_with_both_engines_on_the_cpu(cupy, case):
    model, options, peak, width, longest = CASES[case]
    gpu = hystfmu.load(model, **options, device="cuda", batch=37, warn=False)
    width = gpu.layout[gpu.drive].port.size if width is None else width
    random = np.random.default_rng(0)
    phase = random.uniform(0, 7, (37, 1, width or 1)) + 0.2 * np.arange(25)[:, None]
    x, dt = (peak * np.sin(phase)).reshape(37, 25, *[width][:width]), longest * random.uniform(0.3, 1, 25)
    found = gpu.run(x[:, :-1], dt[:-1])
    trial, last = gpu.peek(x[:, -1], dt[-1])[0], gpu.step(x[:, -1], dt[-1])
    np.testing.assert_array_equal(trial, last)
    for engine in ("native", "onnxruntime"):
        cpu = gpu.twin(device="cpu", engine=engine)
        expected = cpu.run(x[:, :-1], dt[:-1])
        for name in {"H", "B", "w_loss", cpu.layout.response}:
            assert_close(found.values[name], expected.values[name], 1e-5)
        assert_close(last, cpu.step(x[:, -1], dt[-1]), 1e-5)
        assert_close(gpu.w_in, cpu.w_in, 1e-5)


def test_a_run_is_one_launch_and_its_arrays_stay_on_the_device(stand_in):
    H, dt = wander(300, 400.0)
    cores, each = hystfmu.load(STEEL, device="cuda", batch=130), np.outer(np.linspace(-1, 1, 130), H)
    stand_in.launches.clear()
    trace = cores.run(stand_in.asarray(each), dt, outputs=["B", "H", "H_applied", "out_of_range"])
    assert len(stand_in.launches) == 1
    assert all(isinstance(array, stand_in.ndarray) for array in trace.values.values())
    assert_close(trace.to_pandas().B, hystfmu.load(STEEL, batch=130).run(each, dt).B.ravel(), 1e-12)
    np.testing.assert_array_equal([trace.H.get(), trace.H_applied.get()], [each, each])


def test_a_step_takes_and_gives_a_device_array(cupy):
    H = np.linspace(-200, 200, 80, dtype=np.float32)
    cores, cpu = (hystfmu.load(STEEL, device=device, batch=40) for device in ("cuda", "cpu"))
    first = cores.step(cupy.asarray(H)[::2], 1e-3)
    second = cores.step(cupy.asarray(H.astype(float))[::-2], 1e-3)
    assert_close([first.get(), second.get()], [cpu.step(H[::2], 1e-3), cpu.step(H[::-2], 1e-3)], 1e-12)
    with pytest.raises(InputError, match="loaded with device='cpu'"):
        cpu.step(first, 1e-3)


@pytest.mark.parametrize("model", [STEEL, "hystrnn:NO20"])
def test_a_fault_names_the_first_core_and_changes_nothing(cupy, model):
    cores, H = hystfmu.load(model, device="cuda", batch=300), np.ones((300, 1)) * [50.0, 90.0, -20.0, 10.0]
    cores.run(H, 1e-3)
    before, bad = cores.state, H.copy()
    bad[[299, 131, 140], [0, 2, 1]] = np.nan
    with pytest.raises(InputError, match=r"H must be finite \(core 131, step 2,"):
        cores.run(bad, 1e-3)
    assert cores.state == before
    assert np.ptp(cores.step(70.0, 1e-3)) == 0


def test_parameters_by_core_and_states_pass_both_ways(cupy):
    options = {"batch": 33, "drive": "v"} | CHOKE | {"gap": np.linspace(0, 1e-4, 33), "B_start": 0.0, "warn": False}
    gpu, cpu = (hystfmu.load(FERRITE, device=device, **options) for device in ("cuda", "cpu"))
    cpu.run(np.full(5, 30.0), 1e-7)
    gpu.state = cpu.state
    assert gpu.state == cpu.state
    T = np.linspace(25, 50, 6)
    assert_close(*(each.run(np.full(6, -30.0), 1e-7, T_degC=T).i for each in (gpu, cpu)), 1e-5)
    field = hystfmu.load(FERRITE, device="cuda", batch=33)
    field.adopt(gpu.state)
    assert_close(field.B, cpu.B, 1e-6)


def test_ctrl_c_stops_the_kernel(cupy):
    core, H = hystfmu.load(STEEL, device="cuda", batch=64), 300 * np.sin(np.arange(10**7) / 30)
    core.run(H[:10], 1e-4)
    before, began = core.state, time.perf_counter()
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        core.run(H, 1e-4, outputs=[])
    assert time.perf_counter() - began < 20, "the whole run takes many minutes"
    assert core.state == before
    assert np.isfinite(core.step(1.0, 1e-4)).all()


@pytest.mark.parametrize(("spoilt", "name"), [("AT(given.outputs[k]) = ", "B"), ("last[k * TILE] = ", "memory_h")])
def test_a_gpu_that_differs_from_the_cpu_is_caught(stand_in, spoilt, name):
    cores = hystfmu.load(STEEL, device="cuda", batch=40)
    kernel, before = cores._engine._kernels["step"]._kernel, cores.state
    kernel.code = kernel.code.replace(spoilt, f"{spoilt}(core == 39 ? 1.001 : 1) * ")
    with pytest.raises(EngineError, match=f"differ by .* in {name}"):
        cores.step(200.0, 1e-3)
    assert cores.state == before


def test_onnxruntime_on_a_device_is_checked_in_the_same_way():
    cores = hystfmu.load(STEEL, engine="onnxruntime", batch=3)
    device, other = cores._engine, hystfmu.load("energy:M270_50A", batch=3)
    device._checks_left, device._on_cpu = 2, lambda _: cores.twin()._engine
    cores.step(100.0, 1e-3)
    before, device._cpu = cores.state, other._engine
    with pytest.raises(EngineError, match="differ by"):
        cores.step(200.0, 1e-3)
    assert cores.state == before


def test_onnxruntime_takes_a_whole_run_through_dlpack():
    import torch

    H = np.outer([1.0, -0.5, 0.2], [50.0, 300.0, -80.0, 10.0])
    engine = hystfmu.load(STEEL, engine="onnxruntime", batch=3)._engine
    layout, B = engine.layout, engine.empty(4, 1, torch)
    feeds = [(layout["dt"], 1e-3), (layout["H"], engine.borrow(torch.from_numpy(H)[..., None]))]
    assert engine.advance("step", 4, feeds, [(layout["B"], B)], commit=True) is None
    assert_close(B[..., 0].numpy(), hystfmu.load(STEEL, batch=3).run(H, 1e-3).B, 1e-12)


def test_a_full_gpu_is_a_clear_error(stand_in, monkeypatch):
    def refuse(shape):
        raise stand_in.OutOfMemoryError(f"no room for {shape}")

    monkeypatch.setattr(stand_in, "zeros", refuse)
    with pytest.raises(EngineError, match="out of memory"):
        hystfmu.load(STEEL, device="cuda", batch=10)


def test_a_sweep_runs_its_parameters_as_batches(stand_in):
    v = 20 * np.cos(2 * np.pi * np.arange(60) / 200)
    arguments = (
        [STEEL, "energy:M270-50A"],
        {"wave": (v, 1e-4)},
        {"gap": [0, 1e-4], "shape": ["ETD34", "ETD49", "E65"]},
    )
    options = {"drive": "v", "turns": 500, "measure": lambda trace: (trace.i, trace.t)}
    found, expected = (hystfmu.sweep(*arguments, **options, device=device) for device in ("cuda", "cpu"))
    assert len(stand_in.launches) == 4, "a start and a run for each model"
    assert [run.parameters for run in found] == [run.parameters for run in expected]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one.result, other.result, rtol=1e-7, atol=1e-12)
    with pytest.raises(InputError, match=r"with \{'B_start': 1.9\}.*remanence"):
        hystfmu.sweep(STEEL, {"wave": (v, 1e-4)}, {"B_start": [0, 1.9]}, device="cuda")


@pytest.mark.parametrize("model", ["loss:N87", FERRITE])
def test_core_loss_agrees_with_the_cpu(stand_in, model):
    B = np.outer(np.linspace(0.03, 0.15, 35), np.sin(2 * np.pi * np.arange(32) / 32))
    found, expected = (hystfmu.core_loss(model, B, 1e5, 50.0, device=device) for device in ("cuda", "cpu"))
    hystfmu.loss._material.cache_clear()  # it holds the stand-in's kernel
    assert stand_in.launches
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_stand_in_has_nothing_that_cupy_lacks(nvrtc):
    import cupy

    names = ["RawKernel", "asarray", "ascontiguousarray", "broadcast_to", "empty", "from_dlpack", "zeros"]
    names += [f"cuda.{name}" for name in vars(gpu_stand_in.cuda)]
    names += ["cuda.Stream.done", "cuda.memory.OutOfMemoryError", "cuda.runtime.getDeviceCount"]
    names += [f"ndarray.{name}" for name in vars(gpu_stand_in.ndarray) if not name.startswith("_")]
    assert [
        name for name in names if reduce(lambda at, part: getattr(at, part, None), name.split("."), cupy) is None
    ] == []


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_cuda_is_an_error_where_it_cannot_run(engine):
    with pytest.raises(EngineError, match="CUDA was asked for"):
        hystfmu.load(STEEL, engine=engine, device="cuda")


@pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_a_gpu_runs_torch_arrays(engine):
    import torch

    H, dt = wander(500, 500.0)
    H = np.outer(np.linspace(0.1, 1, 64), H)
    given = torch.from_numpy(H).cuda() if torch.cuda.is_available() else H
    found = hystfmu.load("hystrnn:NO20", engine=engine, device="cuda", batch=64).run(given, dt).to_pandas().B
    assert_close(found, hystfmu.load("hystrnn:NO20", batch=64).run(H, dt).B.ravel(), 1e-4)
