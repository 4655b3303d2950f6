"""The cell's states along whole records. They follow from B alone, so training needs no gradient through time."""

import torch
from torch import Tensor

from hystfmu.training.families.dynamic.cell import DynamicCell

# Rows are worked on in chunks that fit the processor's cache.
CHUNK = 128


def stop_history(cell: DynamicCell, z: Tensor, du: Tensor) -> Tensor:
    """The stops after each of the moves `du`, (rows, steps, stops), from `z`."""
    return torch.stack([z := cell.slide(z, move) for move in du.unbind(1)], 1)


def memory_history(cell: DynamicCell, memory: Tensor, rate: Tensor, dt: Tensor) -> Tensor:
    """The memories after each step at `rate`, (rows, steps, 1), from `memory`."""
    aims = cell.aim(rate)
    steps = zip(aims.unbind(1), cell.fading(dt).expand_as(aims).unbind(1), strict=True)
    return torch.stack([memory := memory.lerp(aim, fading) for aim, fading in steps], 1)


def moves(x: Tensor) -> Tensor:
    """The move that leads to each sample of a period."""
    return x - x.roll(1, 1)


def steady_stops(cell: DynamicCell, B: Tensor) -> Tensor:
    """The stops at each sample of a period of B, (rows, samples, 1), once it has been repeated from rest."""
    u = cell.warp(B)[0]
    rest = torch.zeros_like(u[:, :1])
    return stop_history(cell, stop_history(cell, rest[:, 0], u.diff(dim=1, prepend=rest))[:, -1], moves(u))


def steady_memory(cell: DynamicCell, rate: Tensor, dt: Tensor) -> Tensor:
    """The memories at each sample of an endlessly repeated period."""
    from_rest = memory_history(cell, torch.zeros_like(cell.aim(rate[:, 0])), rate, dt)
    faded = cell.fading(dt.expand_as(rate).cumsum(1))
    return from_rest + (1 - faded) * from_rest[:, -1:] / faded[:, -1:]


def steady_field(cell: DynamicCell, B: Tensor, dt: Tensor, T: Tensor) -> Tensor:
    """H at each sample of an endlessly repeated period. `dt` and `T` are (rows, 1, 1)."""
    rate = moves(B) / dt
    z, memory = steady_stops(cell, B), steady_memory(cell, rate, dt)
    chunks = zip(*(each.split(CHUNK) for each in (B, rate, z, memory, T)), strict=True)
    return torch.cat([cell.field(B, rate, z, memory, T, cell.coefficients(T)) for B, rate, z, memory, T in chunks])


def initial_field(cell: DynamicCell, B: Tensor, T: Tensor) -> Tensor:
    """H on the quasi-static initial curve."""
    u = cell.warp(B)[0]
    return cell.static_field(B, cell.slide(torch.zeros_like(u), u), cell.coefficients(T))


def better_offset(cell: DynamicCell, B: Tensor, offset: Tensor, dt: Tensor, T: Tensor, H_dc: Tensor) -> Tensor:
    """One quasi-Newton step towards the offset of B, (rows, 1, 1), at which the mean of H is `H_dc`."""
    miss = H_dc - steady_field(cell, B + offset, dt, T).mean(1, keepdim=True)
    some, nudge = B[:, :: max(1, B.shape[1] // 8)] + offset, 0.01 * cell.B_unit
    slope = (initial_field(cell, some + nudge, T) - initial_field(cell, some - nudge, T)) / (2 * nudge)
    return offset + (miss / slope.mean(1, keepdim=True)).clamp(-0.2 * cell.B_unit, 0.2 * cell.B_unit)
