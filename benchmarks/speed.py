"""Every timing table, each row a ratio to its peer in the same run. Use an idle machine, on Linux or macOS.

    pip install ".[train,bench]" && python benchmarks/speed.py [TABLE...]

Timings that need the public measurements are in loss_peers.py and in each family's benchmark.
"""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cell_speed
import fmu_speed
import numpy as np
import torch
from fmu_speed import WAVES, bare_cell_time, rival_session, sine_drive
from timing import best_times, print_table

import hystfmu
from hystfmu.export.stepping import start_inputs
from hystfmu.modelfile import read_model
from hystfmu.training import rebuild

CELLS = ("energy:NO20", "hystrnn:NO20", "dynamic:N87")


def wave(model: str, drive: str, steps: int) -> tuple[hystfmu.Core, np.ndarray, float]:
    """A core, its drive at 200 steps a period, and the step."""
    period, winding, _ = WAVES[model]
    values = sine_drive(model, drive, steps, 200)
    return hystfmu.load(model, drive, **(winding if drive in "vi" else {})), values, period / 200


def python_row(model: str, drive: str) -> list[str]:
    core, values, dt = wave(model, drive, 10_000)
    floats, few = values.tolist(), values[:20]
    on_ort = core.twin(engine="onnxruntime")

    def step() -> None:
        for value in floats:
            core.step(value, dt)

    jobs = {"step": step, "run": lambda: core.run(values, dt), "ort": lambda: on_ort.run(few, dt)}
    times = best_times(jobs, clock=time.thread_time)
    step_time, run_time = times["step"] / len(values), times["run"] / len(values)
    return [
        f"{model}, {drive}",
        f"{step_time * 1e9:.0f}",
        f"{run_time * 1e9:.0f}",
        f"{bare_cell_time(model, 1, dt) / step_time:.0f}",
        f"{times['ort'] / len(few) * 1e6:.0f}",
    ]


def python() -> None:
    header = ["Case", "`step`, ns", "A step of `run`, ns", "Bare cell / `step`", "onnxruntime engine, µs"]
    print_table(header, [python_row(model, drive) for model in CELLS for drive in WAVES[model][2]])


def call_row(label: str, core: hystfmu.Core, peak: float, dt: float) -> list[str]:
    """The C time is that of a step within a long run that keeps no outputs."""
    size = core.layout[core.drive].port.size
    angle = 2 * np.pi * np.arange(1, 4001) / 200
    values = peak * (np.cos(angle[:, None] + 2 * np.pi * np.arange(size) / 3) if size else np.cos(angle))
    rows, one_step = list(values) if size else values.tolist(), values[:1]

    def steps() -> None:
        for row in rows:
            core.step(row, dt)

    def runs() -> None:
        for _ in rows:
            core.run(one_step, 0.0)

    jobs = {"C": lambda: core.run(values, dt, outputs=[]), "step": steps}
    times = {name: t / len(rows) for name, t in best_times(jobs, clock=time.thread_time).items()}
    core.step(rows[0], dt)
    jobs = {"held": lambda: core.run(one_step.repeat(len(rows), axis=0), 0.0, outputs=[]), "run": runs}
    times |= {name: t / len(rows) for name, t in best_times(jobs, clock=time.thread_time).items()}
    extra = times["step"] - times["C"], times["run"] - times["held"]
    return [label, f"{times['C'] * 1e9:.0f}", f"{extra[0] * 1e9:.0f}", f"{extra[1] * 1e6:.1f}"]


def calls() -> None:
    load, coil = partial(hystfmu.load, warn=False), WAVES[CELLS[0]][1]
    cases = {
        "energy:NO20, H": (load(CELLS[0]), 500),
        "The same in two dimensions": (load(CELLS[0], dimensions=2), 500),
        "A transformer of it, v": (load(CELLS[0], "v", **coil | {"turns": [200, 200]}, leakage=0.1), 80),
        "three_limbs.toml": (load(Path(__file__).parents[1] / "examples/networks/three_limbs.toml"), 100),
    }
    rows = [call_row(label, core, peak, 1e-4) for label, (core, peak) in cases.items()]
    print_table(["Core", "A step in C, ns", "`step` adds, ns", "A call of `run` adds, µs"], rows)


def batch_steps(model: str, cores: int, threads: int) -> tuple[Callable[[], object], list[np.ndarray], float]:
    """Each core is at its own phase, and takes five steps of 200 a period, and five back. Also those, and dt."""
    spec, batch = read_model(model).spec, hystfmu.load(model, batch=cores, threads=threads, warn=False)
    phase, dt = np.random.default_rng(0).uniform(0, 2 * np.pi, cores), spec.period / 200
    x = [0.3 * spec.drive.nominal * np.sin(phase + shift) for shift in np.pi / 100 * np.r_[0:5, 5:0:-1]]
    return lambda: [batch.step(each, dt) for each in x], x, dt


def batch_row(model: str, cores: int) -> list[str]:
    (steps, x, dt), cell = batch_steps(model, cores, 1), rebuild(model)
    tensors = [torch.from_numpy(each) for each in (x[1], x[1] - x[0], np.full(cores, dt))]
    inputs, state = start_inputs(cell.spec, cores), cell.zero_state(cores)
    feeds = dict(zip(("x", "dx", "dt"), tensors, strict=True)) | inputs | {f"state.{k}": v for k, v in state.items()}
    session = rival_session(read_model(model).data)
    given = {each.name: feeds[each.name].numpy() for each in session.get_inputs()}
    torch.set_num_threads(1)
    jobs = {"own": steps, "ort": partial(session.run, None, given), "torch": partial(cell, *tensors, inputs, state)}
    with torch.no_grad():
        times = best_times(jobs, 3 if cores > 1000 else 50, time.thread_time)
    own = times["own"] / len(x)
    return [model, f"{cores:,}", f"{own / cores * 1e9:.0f}", *(f"{times[k] / own:.1f}" for k in ("ort", "torch"))]


def batches() -> None:
    header = ["Model", "Cores", "A core, ns", "onnxruntime / ours", "torch / ours"]
    print_table(header, [batch_row(model, cores) for model in CELLS for cores in (100, 100_000)])


def threads() -> None:
    """10,000 cores on 16 threads, over the same on one."""
    rows = []
    for model in CELLS:
        jobs = {str(count): batch_steps(model, 10_000, count)[0] for count in (1, 16)}
        times = [best_times(jobs, clock=clock) for clock in (time.process_time, time.perf_counter)]
        rows.append([model, *(f"{each['16'] / each['1']:.2f}" for each in times)])
    print_table(["Model", "CPU time", "Elapsed time"], rows)


def peak_bytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> None:
    def of_steps(size: int) -> Callable[[], object]:
        core, values, dt = wave(CELLS[0], "v", size)
        return lambda: core.run(values, dt)

    def of_cores(size: int) -> Callable[[], object]:
        return lambda: hystfmu.load(CELLS[0], batch=size).step(np.linspace(-500, 500, size), 1e-4)

    def of_waveforms(size: int) -> Callable[[], object]:
        B = np.outer(np.linspace(0.03, 0.2, size), np.sin(2 * np.pi * np.arange(1024) / 1024))
        return lambda: hystfmu.core_loss("N87", B, 1e5, 25.0)

    rows = []
    for name, make, large in (
        ("steps", of_steps, 10**7),
        ("cores", of_cores, 10**6),
        ("waveforms", of_waveforms, 10**5),
    ):
        jobs = {"small": make(large // 10), "large": make(large)}
        times, memory = best_times(jobs, 2, time.process_time), {key: peak_bytes(job) for key, job in jobs.items()}
        state = memory["large"] / (large * 8 * hystfmu.load(CELLS[0]).layout.s_width)
        ratios = [f"{each['large'] / each['small']:.1f}" for each in (times, memory)]
        rows.append(
            [f"{large:,} {name}", f"{times['large']:.2f} s", *ratios, f"{state:.2f}" if name == "cores" else ""]
        )
    print_table(["Size", "Time", "Time / a tenth", "Memory / a tenth", "Memory / state"], rows)


def starts() -> None:
    programs = {
        "`import hystfmu`, a cached `load`, a step": "import hystfmu; hystfmu.load('energy:NO20').step(1.0, 1.0)",
        "`hystfmu --help`": "from hystfmu.cli import main; main(['--help'])",
        "`import onnxruntime`": "import onnxruntime",
    }
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    times = best_times({name: partial(run, [sys.executable, "-c", text]) for name, text in programs.items()}, 5)
    peer = times.pop("`import onnxruntime`")
    print_table(
        ["A new process", "Time", "Over `import onnxruntime`"],
        [[k, f"{t:.2f} s", f"{t / peer:.2f}"] for k, t in times.items()],
    )


TABLES = {"cells": cell_speed.main, "fmus": fmu_speed.main} | {
    each.__name__: each for each in (python, calls, batches, threads, growth, starts)
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
