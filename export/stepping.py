"""A cell stepped in torch as the runtime steps it: the reference for every engine."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hystfmu.errors import ModelError
from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import CellSpec

MAX_SUBSTEPS = 20_000

Forward = Callable[[Tensor, Tensor, Tensor, Tensors, Tensors], tuple[Tensors, Tensors]]


def start_inputs(spec: CellSpec, batch: int) -> Tensors:
    ports = spec.inputs + spec.parameters
    return {port.name: torch.full((batch, *port.shape), port.start, dtype=torch.float64) for port in ports}


@torch.no_grad()
def rollout(
    cell: Cell, x: Any, dt: Any, inputs: dict[str, Any] | None = None, forward: Forward | None = None
) -> Tensors:
    """Step a cell from the demagnetised state through `x`, of shape (batch, steps), as the runtime does.

    `dt` is a number or broadcasts to (batch, steps), and each of `inputs` to (batch,). Returns `y` and, where the
    cell has them, `slope` and `loss`, at every step. `forward` stands in for the cell's own.
    """
    spec, x = cell.spec, torch.as_tensor(x, dtype=torch.float64)
    batch, steps = x.shape[:2]
    dt = torch.as_tensor(dt, dtype=torch.float64).expand(batch, steps)
    extras = start_inputs(spec, batch)
    extras |= {
        name: torch.as_tensor(v, dtype=torch.float64).expand_as(extras[name]) for name, v in (inputs or {}).items()
    }
    last, state = torch.zeros_like(x[:, 0]), cell.zero_state(batch)
    # The runtime's start lets the cell settle at zero, and then goes slowly to its first drive, also zero.
    slow = torch.full((batch,), spec.slow_step, dtype=torch.float64)
    moves = [(last, slow)] * 2 + list(zip(x.unbind(1), dt.unbind(1), strict=True))
    history = []
    for target, duration in moves:
        outputs, state = whole_move(forward or cell, target, target - last, duration, extras, state)
        history.append(outputs)
        last = target
    return {name: torch.stack([outputs[name] for outputs in history[2:]], 1) for name in history[0]}


def whole_move(
    forward: Forward, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors
) -> tuple[Tensors, Tensors]:
    """Call the cell again with the rest of its move, for as long as any core answers with a `share` below 1."""

    def by_core(values: Tensor, like: Tensor) -> Tensor:
        return values.reshape(-1, *[1] * (like.dim() - 1))

    outputs, state = forward(x, dx, dt, inputs, state)
    rest = 1 - outputs.pop("share", torch.ones_like(dt))
    for _ in range(MAX_SUBSTEPS):
        busy = rest > 0
        if not busy.any():
            return outputs, state
        dx, dt = dx * by_core(rest, dx), dt * rest
        more, later = forward(x, dx, dt, inputs, state)
        rest = torch.where(busy, 1 - more.pop("share"), 0.0)
        if "loss" in more:
            more["loss"] = more["loss"] + outputs["loss"]
        outputs = {name: torch.where(by_core(busy, new), new, outputs[name]) for name, new in more.items()}
        state = {name: torch.where(by_core(busy, new), new, state[name]) for name, new in later.items()}
    raise ModelError(f"the cell's share never reached 1 in {MAX_SUBSTEPS} evaluations")
