"""The native engine on CUDA against its rivals on the same card. It needs the extras `cuda` and `train`.

    python benchmarks/gpu_speed.py [CORES [DEVICE]]

The default is a million cores. With the device `cpu` it tries the script itself.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from fmu_speed import WAVES
from timing import best_times, print_table

import hystfmu
from hystfmu.export.stepping import start_inputs
from hystfmu.training import rebuild

CASES = [
    ("energy:NO20", "H", 1),
    ("energy:NO20", "v", 1),
    ("energy:NO20", "H", 2),
    ("hystrnn:NO20", "H", 1),
    ("dynamic:N87", "B", 1),
    ("dynamic:N87", "v", 1),
]
STEPS, TIMED_STEPS, FEW_CORES = 200, 10, 10_000


def finished(job: Callable[[], object], device: str) -> Callable[[], None]:
    def wait() -> None:
        job()
        if device == "cuda":
            torch.cuda.synchronize()

    return wait


def stepper(core: hystfmu.Core, x: torch.Tensor, dt: float) -> Callable[[], object]:
    """`TIMED_STEPS` steps: to and fro, so that the job can be repeated."""
    half = TIMED_STEPS // 2
    moves = [x[: core.batch, k].contiguous() for k in (*range(half), *range(half, 0, -1))]
    if core.drive == "v":
        moves = [*moves[:half], *(-each for each in moves[:half])]
    return lambda: [core.step(each, dt) for each in moves]


def compiled_cell(model: str, x: torch.Tensor, dt: float) -> Callable[[], object]:
    """`torch.compile` of the bare cell, which has no checks, sub-steps or loss totals."""
    cell, cores = rebuild(model), len(x)
    inputs, state = (
        {name: value.to(x.device) for name, value in each.items()}
        for each in (start_inputs(cell.spec, cores), cell.zero_state(cores))
    )
    given = x[:, 1].contiguous(), x[:, 1] - x[:, 0], torch.full_like(x[:, 0], dt)
    compiled = torch.no_grad()(torch.compile(cell.to(x.device)))
    return lambda: [compiled(*given, inputs, state)[0]["y"] for _ in range(TIMED_STEPS)]


def row(model: str, drive: str, dimensions: int, cores: int, device: str) -> list[str]:
    period, winding, peaks = WAVES[model]
    options: dict[str, Any] = {"dimensions": dimensions, "warn": False, **(winding if drive == "v" else {})}
    dt, core = period / STEPS, hystfmu.load(model, drive, device=device, batch=cores, **options)
    shape = (1, cores, dimensions) if dimensions > 1 else (1, cores)
    phase = torch.from_numpy(np.random.default_rng(0).uniform(0, 2 * np.pi, shape)).to(device)
    angle = torch.arange(STEPS, dtype=torch.float64, device=device).reshape(-1, *[1] * (len(shape) - 1))
    x = (0.5 * peaks[drive] * torch.sin(phase + angle * (2 * np.pi / STEPS))).swapaxes(0, 1)
    response, few = core.layout.response, core.twin(batch=min(cores, FEW_CORES))

    found = torch.as_tensor(few.run(x[: few.batch], dt).values[response]).cpu().numpy()
    expected = few.twin(device="cpu").run(x[: few.batch].cpu().numpy(), dt).values[response]
    state = torch.zeros(cores * core.layout.s_width, dtype=torch.float64, device=device)
    copy = torch.empty_like(state)
    jobs = {
        "step": stepper(core, x, dt),
        "run": lambda: core.run(x, dt, outputs=[response]),
        "copy": lambda: [copy.copy_(state) for _ in range(TIMED_STEPS)],
        "onnxruntime": stepper(core.twin(engine="onnxruntime"), x, dt),
        "few": stepper(few, x, dt),
    }
    if dimensions == 1 and drive == core.model.spec.drive.name:
        jobs["torch"] = compiled_cell(model, x, dt)
    times = best_times({name: finished(job, device) for name, job in jobs.items()}, 5)
    t = {name: each / (STEPS if name == "run" else TIMED_STEPS) for name, each in times.items()}
    return [
        f"{model}, {drive}" + (f", {dimensions}-D" if dimensions > 1 else ""),
        f"{t['step'] * 1e3:.2f}",
        f"{t['step'] / t['copy']:.2f}",
        f"{t['onnxruntime'] / t['step']:.1f}",
        *(f"{t['torch'] / t[ours]:.2f}" if "torch" in t else "" for ours in ("step", "run")),
        f"{t['few'] * 1e6:.0f}",
        f"{np.abs(found - expected).max() / np.abs(expected).max():.0e}",
    ]


def main(cores: str = "1000000", device: str = "cuda") -> None:
    header = ["Case", "`step`, ms", "Over a copy of the state", "onnxruntime / `step`", "`torch.compile` / `step`"]
    header += ["The same / a step of `run`", f"{FEW_CORES:,} cores, µs", "Off the CPU by"]
    print_table(header, (row(*case, int(cores), device) for case in CASES))


if __name__ == "__main__":
    main(*sys.argv[1:])
