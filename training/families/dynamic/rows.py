"""Loss rows, reduced to what a training step needs.

The loss of a period is linear in k, η and γ, plus ∮σ·Ḃ dB. That integral is sampled at points spread evenly along
the path of B. Each step draws one of several interleaved sets of points, so the network meets the whole path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import resample_poly
from torch import Tensor

from hystfmu.training.data import Array, Periods
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.histories import better_offset, moves, steady_memory, steady_stops

SETS, POINTS = 4, 24
MOST_SAMPLES = 256
# Rows of one table beyond these add time and memory, and no accuracy.
MOST_ROWS = 12_000
BLOCK = 1024
ROOM_TEMPERATURE = 25.0


def _thin(waves: Array) -> Array:
    if waves.shape[1] <= MOST_SAMPLES:
        return waves
    return resample_poly(waves, MOST_SAMPLES, waves.shape[1], axis=1, padtype="wrap")


class Block:
    """Some rows of one table as tensors (rows, samples or 1, 1), with the offsets of B that give their bias."""

    def __init__(self, cell: DynamicCell, rows: Periods) -> None:
        def tensor(values: Array) -> Tensor:
            return torch.tensor(values).to(cell.r).reshape(len(rows), -1, 1)

        self.wave = tensor(_thin(rows.B))
        self.H = None if rows.H is None else tensor(_thin(rows.H))
        self.H_peak = None if rows.H_peak is None else tensor(rows.H_peak)
        self.f, self.H_dc, self.energy = tensor(rows.f), tensor(rows.H_dc), tensor(rows.P / rows.f)
        self.T = tensor(np.nan_to_num(rows.T_degC, nan=ROOM_TEMPERATURE))
        self.dt = 1 / (self.f * self.wave.shape[1])
        self.rate = moves(self.wave) / self.dt
        self.offset = torch.zeros_like(self.f)
        self.biased = bool(self.H_dc.any())
        stride = max(1, self.wave.shape[1] // 16)
        for _ in range(8):
            self.rebias(cell, stride)

    @property
    def B(self) -> Tensor:
        return self.wave + self.offset

    def rebias(self, cell: DynamicCell, stride: int = 1) -> None:
        if self.biased:
            better = better_offset(cell, self.wave[:, ::stride], self.offset, stride * self.dt, self.T, self.H_dc)
            self.offset = torch.where(self.H_dc == 0, 0.0, better)


def blocks_of(cell: DynamicCell, tables: Sequence[Periods], rng: torch.Generator) -> list[Block]:
    blocks = []
    for table in tables:
        chosen = torch.randperm(len(table), generator=rng)[:MOST_ROWS].numpy()
        blocks += [Block(cell, table.rows(chosen[start : start + BLOCK])) for start in range(0, len(chosen), BLOCK)]
    return blocks


class LossRows(NamedTuple):
    """Energies are shares of each row's measured loss.

    Attributes:
        seen, weight: (rows, SETS, POINTS, ...), the network's inputs and the loss per unit of σ at each point.
        basis: (rows, ...), the loss per unit of each k, η and γ.
    """

    seen: Tensor
    weight: Tensor
    basis: Tensor
    T: Tensor

    @classmethod
    def of(cls, cell: DynamicCell, block: Block, rng: torch.Generator) -> "LossRows":
        B, rate, dt = block.B, block.rate, block.dt
        z, before = steady_stops(cell, B), steady_memory(cell, rate, dt).roll(1, 1)
        friction = cell.friction(z.roll(1, 1), moves(cell.warp(B)[0]), z)
        basis = torch.cat([friction.sum(1), cell.damping(before, rate, dt, cell.fading(dt)).sum(1)], -1)

        travel = (rate * dt).abs()
        path = travel.cumsum(1)
        places = torch.arange(SETS * POINTS).to(B)[:, None] + torch.rand(block.f.shape, generator=rng).to(B)
        places = places * path[:, -1:] / (SETS * POINTS)
        step = torch.searchsorted(path[..., 0], places[..., 0]).clamp(max=B.shape[1] - 1)[..., None]
        B_at, rate_at, before_at, left = (x.take_along_dim(step, 1) for x in (B, rate, before, path))
        time_left = (left - places) / rate_at.abs()
        memory = before_at.lerp(cell.aim(rate_at), cell.fading(dt - time_left))
        seen = cell.seen(B_at - rate_at * time_left, rate_at, memory, block.T)

        def in_sets(x: Tensor) -> Tensor:
            return x.unflatten(1, (POINTS, SETS)).transpose(1, 2).float().contiguous()

        # Each set is scaled to be exact for a constant σ.
        weight = in_sets(rate_at.abs())
        exact = (rate.abs() * travel).sum(1, keepdim=True) / block.energy
        weight *= exact[..., None] / weight.sum(2, keepdim=True)
        return cls(in_sets(seen), weight, basis / block.energy[:, 0], block.T[:, 0])

    def draw(self, count: int, rng: torch.Generator) -> "LossRows":
        """Random rows, each with one of its sets of points."""
        rows, sets = (torch.randint(among, (count,), generator=rng) for among in (len(self.T), SETS))
        return LossRows(self.seen[rows, sets], self.weight[rows, sets], self.basis[rows], self.T[rows])
