"""Drives that no one measured but a simulator will try, and what the network must do on them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.histories import memory_history, steady_field

WALKS, MOVES = 4096, 12
CYCLES, COARSE, FINER = 256, 200, 8
A_STEP, SCREENED, WORST = 128, 1024, 64
# Ḃ grows by this factor in the test of monotony, and σ may then fall by this power of it.
FASTER, STEEPEST_FALL = 1.2, 0.7
# The share of its range by which H may differ between a coarse and a fine cycle.
STEP_TOLERANCE = 0.006
MONOTONY, STEP_INDEPENDENCE, WARMTH_CURVATURE = 0.02, 0.2, 1e-4


def _temperatures(cell: DynamicCell, shares: Tensor) -> Tensor:
    low, high, margin = cell.temperatures
    return low - margin + shares * (high - low + 2 * margin)


def _largest(measure: Callable[..., Tensor], *indices: Tensor) -> Tensor:
    """The worst values of `measure`. Faults are rare, so many cases are screened and few are differentiated."""
    with torch.no_grad():
        worst = measure(*indices).flatten().topk(WORST).indices.cpu()
    return measure(*(each[worst] for each in indices))


class Walks:
    """Single moves after random histories, each also made a little faster, colder and warmer."""

    def __init__(self, cell: DynamicCell, rng: torch.Generator) -> None:
        b, warmth, speed, pause, side = torch.rand(5, WALKS, MOVES, 1, generator=rng).to(cell.r)
        rate = cell.rate_unit * 10 ** (2.25 * (speed + speed[:, :1]) - 3) * (side - 0.5).sign()
        dt = torch.minimum(cell.lag * 10 ** (4.5 * pause - 3.5), 0.6 * cell.B_unit / rate.abs())
        rest = cell.aim(0 * rate[:, :1])
        before = torch.cat([rest, memory_history(cell, rest[:, 0], rate, dt)[:, :-1]], 1)

        def seen(rate: Tensor, T: Tensor) -> Tensor:
            memory = before.lerp(cell.aim(rate), cell.fading(dt))
            return cell.seen(cell.B_unit * (2 * b - 1) + rate * dt, rate, memory, T).flatten(0, 1)

        low, high, margin = cell.temperatures
        anywhere, T = _temperatures(cell, warmth), low + warmth * (high - low)
        cases = [(rate, anywhere), (FASTER * rate, anywhere), (rate, T - margin), (rate, T), (rate, T + margin)]
        self.seen = torch.stack([seen(*case) for case in cases], 1)
        self.at_start = cell.network(self.seen[:, 0])

    def penalty(self, cell: DynamicCell, pull: float, rng: torch.Generator) -> Tensor:
        """`pull` holds the shape of ln σ to the one that the fit started from."""
        drawn = torch.randint(len(self.seen), (SCREENED,), generator=rng)
        fall = _largest(lambda some: -cell.network(self.seen[some, :2]).diff(dim=1), drawn)
        drawn = drawn[:A_STEP]
        here, _, colder, between, warmer = cell.network(self.seen[drawn]).unbind(1)
        # σ·Ḃ must rise with Ḃ, or the drives H and i could find several answers.
        falling = (fall - STEEPEST_FALL * math.log(FASTER)).relu()
        bend = (colder + warmer - 2 * between).square()
        return MONOTONY * falling.mean() + WARMTH_CURVATURE * bend.mean() + pull * (here - self.at_start[drawn]).var()


class Cycles:
    """Smooth cycles from rest, in coarse and in fine steps.

    Only their chords differ, but a σ that changes sharply would magnify that.
    """

    def __init__(self, cell: DynamicCell, rng: torch.Generator) -> None:
        size, bias, warmth, speed, shape = torch.rand(5, CYCLES, 1, 1, generator=rng).to(cell.r)
        # Most have minor loops from a third harmonic. The plain sines go faster.
        third = torch.where(shape < 0.4, 0.0, 1.1 * shape)
        f = torch.where(third > 0, 0.45, 2.5) / cell.lag * 10 ** (-1.5 * speed**3)
        amplitude = cell.B_unit * 10 ** (-2.2 * size)
        offset, self.T = (cell.B_unit - amplitude) * (1.6 * bias - 0.8).relu(), _temperatures(cell, warmth**2)
        phase = torch.arange(2 * COARSE * FINER + 1).to(cell.r)[:, None] * (2 * math.pi / (COARSE * FINER))
        B = offset + amplitude * (phase.sin() + third * (3 * phase).sin()) / (1 + third)
        seen, rates, gaps = [], [], []
        for stride in (FINER, 1):
            dt, kept = stride / (f * COARSE * FINER), slice(FINER // stride - 1, None, FINER // stride)
            rate = B[:, ::stride].diff(dim=1) / dt
            rate, memory = rate[:, kept], memory_history(cell, cell.aim(0 * rate[:, 0]), rate, dt)[:, kept]
            seen.append(cell.seen(B[:, FINER::FINER], rate, memory, self.T))
            rates.append(rate)
            gaps.append(rate - cell.lagging(memory)[..., :1])
        self.seen, self.rate, self.gap = torch.stack(seen, 2), torch.stack(rates, 2), gaps[0] - gaps[1]
        self.period, self.dt = B[:, : COARSE * FINER : 4 * FINER], 4 / (f * COARSE)
        self.rescale(cell)

    def rescale(self, cell: DynamicCell) -> None:
        H = steady_field(cell, self.period, self.dt, self.T)
        self.range = H.amax(1) - H.amin(1)

    def penalty(self, cell: DynamicCell, rng: torch.Generator) -> Tensor:
        gamma = cell.coefficients(self.T[:, 0]).gamma

        def difference(cycle: Tensor, step: Tensor) -> Tensor:
            coarse, fine = (cell.sigma(self.seen[cycle, step]) * self.rate[cycle, step]).unbind(1)
            return (coarse - fine + gamma[cycle] * self.gap[cycle, step]).abs() / self.range[cycle]

        cycle, step = (torch.randint(among, (SCREENED,), generator=rng) for among in self.rate.shape[:2])
        worst = _largest(difference, cycle, step)
        return STEP_INDEPENDENCE * (worst - STEP_TOLERANCE).relu().mean()
