"""What the network is trained on: the measured paths, and inner loops drawn by an energy model of the same data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.evidence import HISTORIES, FieldPath, StaticEvidence
from hystfmu.training.families.energy.particles import Particles
from hystfmu.training.families.energy.paths import respond, turning_points
from hystfmu.training.families.hystrnn.cell import LATTICE, HystRNN
from hystfmu.training.families.hystrnn.unroll import Unrolled

# A batch costs as much as its longest curve has ticks.
MOST_TICKS = 96
MOST_LEAD_IN = 6
LOOPS, WALKS, BRANCH_SAMPLES = 20, 14, 24
SMALLEST_LOOP = 0.004  # As a share of the largest.
PAIRS, BACK_SAMPLES = 24, 40


@dataclass(frozen=True)
class TrainingCurve:
    """A drive from the demagnetised state, and the response at its last samples.

    Attributes:
        weight: of each squared error.
        unknown_zero: the share of the mean error that is put down to an unknown zero of the response.
        cycle: how many of the last samples make a closed loop whose area should be matched.
    """

    drive: Array
    y: Array
    weight: float
    unknown_zero: float = 0.0
    cycle: int = 0


def _remembered(history: Array) -> Array:
    """The reversals that no later one has wiped out: the first two and the last few."""
    backward = history[::-1]
    span = np.maximum.accumulate(backward) - np.minimum.accumulate(backward)
    kept = backward[np.diff(span, prepend=-1) > 0][::-1]
    kept = kept[turning_points(kept)]
    return np.concatenate([kept[:2], kept[2:][2 - MOST_LEAD_IN :]])


def measured_curves(evidence: StaticEvidence, teacher: EnergyCell, knee: float, history: str) -> list[TrainingCurve]:
    """The paths, in pieces of bounded cost. Where a history is unknown, "auto" takes the one that suits the teacher."""

    def drive(with_past: StaticEvidence, path: FieldPath) -> Array:
        return np.concatenate([[0.0], _remembered(with_past.lead_in(path)), path.x])

    def misfit(with_past: StaticEvidence) -> float:
        responses = (respond(teacher, torch.tensor(drive(with_past, path))).numpy() for path in with_past.paths)
        errors = (B[-len(path.y) :] - path.y for B, path in zip(responses, with_past.paths, strict=True))
        return sum(
            np.mean((e - path.unknown_zero * e.mean()) ** 2) for e, path in zip(errors, with_past.paths, strict=True)
        )

    unknown = history == "auto" and any(path.history is None for path in evidence.paths)
    evidence = min(map(evidence.with_history, HISTORIES), key=misfit) if unknown else evidence.with_history(history)
    curves = []
    for path in evidence.paths:
        x = drive(evidence, path)
        first = len(x) - len(path.x)
        place = LATTICE * path.x / (np.abs(path.x) + knee)
        ticks = np.abs(np.diff(place, prepend=place[0])).cumsum()
        weight = path.weight**2 / (len(path.x) * len(evidence.paths))
        for rows in np.split(np.arange(len(path.x)), 1 + np.flatnonzero(np.diff(ticks // MOST_TICKS))):
            before = np.concatenate([[0.0], _remembered(x[1 : first + rows[0]])])
            curves.append(
                TrainingCurve(np.concatenate([before, path.x[rows]]), path.y[rows], weight, path.unknown_zero)
            )
    return curves


class LoopLabeller:
    """An energy model that draws loops and walks within the range of the data.

    Their reversals are spread evenly over the response.
    """

    def __init__(self, cell: EnergyCell) -> None:
        self.cell = cell
        low, high = np.arcsinh(np.array(cell.x_range) / cell.coercivity)
        self.fields = cell.coercivity * np.sinh(np.linspace(low, high, 801))
        sides = np.split(self.fields, [np.searchsorted(self.fields, 0)])
        virgin = [respond(cell, torch.tensor(np.append(0, side))).numpy()[1:] for side in (sides[0][::-1], sides[1])]
        B = np.concatenate([virgin[0][::-1], virgin[1]])
        # A share goes by the field, or the flat stretches would get no samples.
        self.levels = 0.65 * (B - B[0]) / np.ptp(B) + 0.35 * np.linspace(0, 1, len(B))

    def curves(self, rng: np.random.Generator, weight: float) -> list[TrainingCurve]:
        sizes = (np.arange(LOOPS) + rng.random(LOOPS)) / LOOPS
        sizes[::2] = SMALLEST_LOOP ** (1 - sizes[::2])  # the small loops have a loss too
        loops = 0.5 + np.outer(sizes, [0, 0.5, -0.5, 0.5, -0.5])
        walks = np.empty((WALKS, 5))
        walks[:, 0] = 0.5
        walks[:, 1] = 0.5 + 0.5 * np.minimum(1.2 * np.sqrt(rng.random(WALKS)), 1)
        for turn in (2, 3, 4):
            walks[:, turn] = walks[:, turn - 1] + (turn % 2 - walks[:, turn - 1]) * rng.random(WALKS)
        turns = np.concatenate([loops, walks])
        turns = np.where(rng.random((len(turns), 1)) < 0.5, turns, 1 - turns)
        steps = np.linspace(0, 1, BRANCH_SAMPLES + 1)[1:]
        steps = np.where(steps < 1, steps - rng.random((len(turns), 4, 1)) / BRANCH_SAMPLES, 1)
        levels = turns[:, :-1, None] + np.diff(turns)[..., None] * steps
        H = np.interp(levels, self.levels, self.fields).reshape(len(turns), -1)
        H = np.pad(H, ((0, 0), (1, 0)))
        B = respond(self.cell, torch.tensor(H)).numpy()
        # Small loops count for more than their share of the peak, or their permeability and loss would be far off.
        weights = weight / B.size / (np.ptp(B, axis=1) / np.ptp(self.cell.y_range)).clip(min=0.1)
        cycles = [2 * BRANCH_SAMPLES] * LOOPS + [0] * WALKS
        return [TrainingCurve(x, y, each, cycle=cycle) for x, y, each, cycle in zip(H, B, weights, cycles, strict=True)]


class ReversalPenalty:
    """Pairs of drives that reverse just short of a lattice point and just past it. They should respond alike."""

    def __init__(self, cell: HystRNN, rng: np.random.Generator) -> None:
        self.cell, drives = cell, []
        for _ in range(PAIRS):
            k, way = int(rng.integers(1 - LATTICE, LATTICE)), rng.choice([-1, 1])
            # It comes from saturation, from an inner loop or from the demagnetised state, and crosses the whole loop.
            history = [[-way * (LATTICE - 0.1)], rng.uniform(1 - LATTICE, LATTICE - 1, 2).tolist(), []][rng.integers(3)]
            way = np.sign(k - (history[-1] if history else 0)) or 1
            shares = (np.arange(BACK_SAMPLES) + rng.random(BACK_SAMPLES)) / BACK_SAMPLES
            back = k - shares * way * np.clip(way * k + 0.75 * LATTICE, 0.5, None)
            for beyond in (-1e-4, 1e-4):
                places = torch.tensor([0.0, *history, k + way * beyond, *back], dtype=torch.float64)
                drives.append(cell.lattice(places).numpy() + cell.bank.centre)
        self.unrolled = Unrolled(cell, drives)
        ends = np.cumsum(list(map(len, drives)))
        self.back = torch.as_tensor(ends[:, None] - np.arange(1, BACK_SAMPLES + 1), device=cell.bank.chi.device)

    def __call__(self, particles: Particles) -> Tensor:
        """The differences after the reversal, as shares of the peak."""
        J = self.unrolled(particles)[self.back]
        return (J[::2] - J[1::2]) / self.cell.bank.y_peak


class BatchErrors:
    """The errors of a cell on some curves."""

    def __init__(self, cell: HystRNN, curves: Sequence[TrainingCurve]) -> None:
        self.cell, self.count = cell, len(curves)
        self.unrolled = Unrolled(cell, [curve.drive for curve in curves])

        def joined(columns: list[Array]) -> Tensor:
            padded = (np.pad(c, (len(each.drive) - len(c), 0)) for c, each in zip(columns, curves, strict=True))
            return torch.as_tensor(np.concatenate(list(padded)), device=cell.bank.chi.device)

        self.x = joined([each.drive for each in curves])
        self.y = joined([each.y for each in curves]) - cell.bank.offset.detach()
        self.curve = joined([np.full(len(each.drive), index) for index, each in enumerate(curves)])
        self.weight = (
            joined([np.full(len(each.y), each.weight) for each in curves]) / (np.ptp(cell.bank.y_range) / 2) ** 2
        )
        self.unknown_zero = joined([np.full(len(each.y), each.unknown_zero / len(each.y)) for each in curves])
        cycles = [each.drive[len(each.drive) - each.cycle :] for each in curves]
        self.width = joined([(np.roll(H, 1) - np.roll(H, -1)) / 2 for H in cycles])
        area = self._sums(self.width * self.y)
        self.area = area.clamp(min=1e-4 * float(area.max()) or 1.0)

    def _sums(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.count).index_add(0, self.curve, values)

    def __call__(self, particles: Particles, linear: Tensor) -> tuple[Tensor, Tensor]:
        """Each curve's weighted squares as shares of the peak, and the relative error of its loop's area."""
        error = linear * self.x + self.unrolled(particles) - self.y
        error = error - self._sums(self.unknown_zero * error)[self.curve]
        return self._sums(self.weight * error**2), (self._sums(self.width * error) / self.area).asinh()
