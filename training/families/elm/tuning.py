"""Nelder–Mead on the blocked cross-validation error, for γ and the widths σ of one set of operators."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from hystfmu.training.families.elm import svm
from hystfmu.training.families.elm.cell import ElmCell
from hystfmu.training.records import DriveRecord, reversals
from hystfmu.training.rules import CYCLES, waveform

Hyperparameters = dict[str, float]

# The logarithms from which the search starts. The names of a cell's groups stand for their weights 1/σ² in the kernel.
PRIOR: Hyperparameters = {
    "gamma": 9.0,  # γ times the number of samples
    "linear": -0.5,  # the weight of the linear part beside the kernel
    "centre": -1.5,  # the threshold that matters most to the kernel, as a share of the largest
    "focus": -1.5,  # how fast other thresholds matter less
    "stops": 0.0,
    "x": -2.0,
    "relative": -0.5,
    "rate_stops": -3.0,
    "rate": -3.0,
    "lags": -2.0,  # their weight in the linear part: they stay out of the kernel
}
# The other groups' factors in the linear part.
_LINEAR = {"stops": 1.0, "x": 0.5, "rate_stops": 0.3, "rate": 0.3}
# A move of one unit from the prior must lower the error by this share. It keeps idle values from wandering.
_PULL = 0.002
_REACH = 10.0
# With fewer, half of the data does not show both directions twice.
_MANY_REVERSALS = 8
# Each group has a variance of one, so what is tuned on this many operators suits any larger bank too.
TUNED_OPERATORS = 64
# Simulators are promised 1% for the effect of their step. A smoother machine feels it less.
_STEP_ERROR, _GAMMA_CUTS = 0.009, (0.0, 1.5, 3.0, 4.5, 6.0)
# The weights that the difference between coarse and fine steps may get in the final solve, beside the data.
_TIES = (0.0, 0.03, 0.2, 1.0, 5.0, 30.0)
_ROWS, _PROBES, _POINTS = 1200, 200, 96


@dataclass(frozen=True)
class TunedMachine:
    """`error` is the mean RMS error of the folds, enlarged by what the data leaves open."""

    logs: Hyperparameters
    error: float


def sample(cell: ElmCell, records: list[DriveRecord], rows: int) -> tuple[Tensor, Tensor]:
    """z and y at about `rows` evenly spaced samples, or at all if there are fewer."""
    scored = [np.flatnonzero(record.scored) for record in records]
    share = min(1.0, rows / sum(map(len, scored)))
    z, y = [], []
    for record, each in zip(records, scored, strict=True):
        kept = each[np.linspace(0, len(each) - 1, math.ceil(share * len(each))).astype(int)]
        z.append(cell.features(record.x, record.t, torch.tensor(kept)))
        y.append(torch.tensor(record.y[kept]))
    return torch.cat(z), torch.cat(y)


def _scaled_choice(factors: Tensor) -> Tensor:
    """diag(factors), of which a large bank keeps some columns only: more add nothing to the linear part."""
    index = torch.arange(len(factors))
    stride = math.ceil(len(factors) / TUNED_OPERATORS)
    return math.sqrt(stride) * factors[:, None] * (index[:, None] == index[::stride])


class KernelRegression:
    """The regression of y on the features of `cell`."""

    def __init__(self, cell: ElmCell, records: list[DriveRecord]) -> None:
        self.cell = cell
        self.z, self.y = sample(cell, records, _ROWS)
        # The drives played backwards are as likely as the data, and bring the operators into other states.
        backwards = [
            DriveRecord(each.x[::-1].copy(), each.y, None if each.t is None else -each.t[::-1], each.scored)
            for each in records
        ]
        self.probes = sample(cell, backwards, _PROBES)[0]
        span = float(np.ptp(cell.signals["ranges"][0]))
        turns = sum(record.scored[reversals(record.x, span)].sum() for record in records)
        self.folds = torch.cat([svm.EACH_BLOCK, svm.EITHER_END]) if turns >= _MANY_REVERSALS else svm.EACH_BLOCK

        # Small thresholds would vanish beside large ones. Then each group gets a variance of one.
        lift = {"stops": cell.bank.r**-0.7} | ({"rate_stops": cell.rate_bank.r**-0.7} if cell.tau else {})
        groups = dict(zip(cell.groups, self.z.split(list(cell.groups.values()), dim=1), strict=True))
        self.scales = {}
        for name, z in groups.items():
            scale = lift.get(name, z.new_ones(z.shape[1]))
            spread = (z * scale).var(0).sum().sqrt()
            self.scales[name] = scale / spread if spread > 1e-9 * (z * scale).abs().max() else 0 * scale
        if cell.tau:
            # The lags are nearly parallel, and what they tell lies in their differences.
            lags = (groups["lags"] * self.scales["lags"]).T.cov()
            variances, directions = torch.linalg.eigh(lags)
            self.whitening = directions / (len(lags) * (variances + 1e-4)).sqrt()

    def tune(self, start: Hyperparameters, evaluations: int, prior: Hyperparameters = PRIOR) -> TunedMachine:
        """The best values found. With rates they must keep simulator rule 1, or the error is infinite."""
        names = ["gamma", "linear", "centre", "focus", *self.cell.groups]
        middle, first = (np.array([logs[name] for name in names]) for logs in (prior, start))
        points = svm.spread_out(self.z * self._weights(start)[0], _POINTS)
        z = torch.cat([self.z, self.probes])

        def error(logs: Hyperparameters) -> float:
            relevance, linear = self._weights(logs)
            u, gamma = z * relevance, math.exp(logs["gamma"]) / len(self.y)
            return svm.expected_error(u, u[points], z @ linear, self.y, gamma, self.folds)

        best = minimize(
            lambda values: error(dict(zip(names, values, strict=True))) * (1 + _PULL * np.sum((values - middle) ** 2)),
            first,
            method="Nelder-Mead",
            bounds=[(PRIOR[name] - _REACH, PRIOR[name] + _REACH) for name in names],
            options={"maxfev": evaluations, "initial_simplex": np.vstack([first, first + 1.5 * np.eye(len(names))])},
        )
        logs = start | dict(zip(names, best.x, strict=True))
        if not self.cell.tau:
            return TunedMachine(logs, error(logs))
        for cut in _GAMMA_CUTS:
            smoother = logs | {"gamma": max(logs["gamma"] - cut, PRIOR["gamma"] - _REACH)}
            self._fill([TunedMachine(smoother, 1.0)], self.z, self.y, _POINTS, tie=0)
            if self._step_error() < _STEP_ERROR:
                return TunedMachine(smoother, error(smoother))
        return TunedMachine(logs, math.inf)

    def solve(self, machines: list[TunedMachine], z: Tensor, y: Tensor, points: int) -> bool:
        """Fill in the read-out of the cell, with ties as weak as rule 1 allows. Returns whether it keeps that rule."""
        for tie in _TIES:
            self._fill(machines, z, y, points, tie)
            if self._step_error() < _STEP_ERROR:
                return True
        return False

    def _fill(self, machines: list[TunedMachine], z: Tensor, y: Tensor, points: int, tie: float) -> None:
        """The read-out is the mean of `machines`, in which the better ones weigh more."""
        errors = y.new_tensor([machine.error for machine in machines]).clamp(1e-100, 1e100)
        shares = torch.softmax(-4 * errors.log(), dim=0)
        cell, size = self.cell, z.shape[1]
        tied, ties = z, y[:0]
        if tie:
            coarse, fine = self._cycles
            ties = torch.cat(
                [y.new_full((len(each),), tie / shape.amplitude) for each, shape in zip(fine, CYCLES, strict=True)]
            )
            tied, ties = torch.cat([z, *coarse, *fine]), ties * math.sqrt(len(y) / len(ties))
        cell.relevance, cell.support = z.new_zeros(len(machines), size), z.new_zeros(len(machines), points, size)
        cell.alpha, cell.w, cell.b = z.new_zeros(len(machines), points), z.new_zeros(size), z.new_zeros(1)
        for k, (machine, share) in enumerate(zip(machines, shares, strict=True)):
            cell.relevance[k], linear = self._weights(machine.logs)
            u = z * cell.relevance[k]
            candidates = u[:: math.ceil(len(u) / (20 * points))]
            support = candidates[svm.spread_out(candidates, points)]
            gamma = math.exp(machine.logs["gamma"]) / len(y)
            alpha, w, b = svm.solve(tied * cell.relevance[k], support, tied @ linear, y, gamma, ties)
            cell.support[k, : len(support)], cell.alpha[k, : len(support)] = support, share * alpha
            cell.w += share * linear @ w
            cell.b += share * b

    def _step_error(self) -> float:
        """What simulator rule 1 will measure."""
        coarse, fine = (torch.stack([self.cell.read_out(z) for z in cycles]) for cycles in self._cycles)
        return float(((coarse - fine).abs().amax(1) / (fine.amax(1) - fine.amin(1)).clamp(min=1e-100)).max())

    @cached_property
    def _cycles(self) -> list[list[Tensor]]:
        """z over two periods of each waveform of that rule, at 200 and at 3200 steps a period."""
        (low, high), period = self.cell.signals["ranges"][0], self.cell.signals["period"]
        angle = np.linspace(0, 4 * np.pi, 6401)
        t = angle * period / (2 * np.pi)
        drives = [low + (high - low) * (1 + waveform(shape, angle)) / 2 for shape in CYCLES]
        return [
            [self.cell.features(x[::stride], t[::stride], torch.arange(401) * (16 // stride)) for x in drives]
            for stride in (16, 1)
        ]

    def _weights(self, logs: Hyperparameters) -> tuple[Tensor, Tensor]:
        """The factors on z for the kernel, and the matrix that takes z to the inputs of the linear part."""
        focus, distance = math.exp(logs["focus"]), (self.cell.bank.r / self.cell.x_max).log() - logs["centre"]
        kernel = {name: scale * math.exp(logs[name] / 2) for name, scale in self.scales.items()}
        kernel["stops"] = kernel["stops"] * (len(distance) * torch.softmax(-focus * distance**2, dim=0)).sqrt()
        linear = {name: self.scales[name] * _LINEAR.get(name, 0) * math.exp(logs["linear"] / 2) for name in kernel}
        # Large thresholds keep a long history, which the linear part must not bring back once the kernel drops it.
        linear["stops"] = linear["stops"] * torch.exp(-focus * distance.clamp(min=0) ** 2)
        linear["x"] = linear["x"] * math.exp(-focus * min(logs["centre"], 0) ** 2)
        blocks = {name: _scaled_choice(factors) for name, factors in linear.items()}
        if self.cell.tau:
            blocks["lags"] = kernel["lags"][:, None] * self.whitening
            kernel["lags"] = torch.zeros_like(kernel["lags"])
        return torch.cat(list(kernel.values())), torch.block_diag(*blocks.values())
