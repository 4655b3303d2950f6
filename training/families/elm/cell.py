"""The step of the extreme learning machine: stop operators, then a kernel sum."""

from typing import Any

import torch
from torch import Tensor

from hystfmu.export.cell import Cell, Tensors
from hystfmu.floats import Array
from hystfmu.spec import CellSpec, Port
from hystfmu.training.families.elm.operators import StopOperators, rate_along, rate_filter
from hystfmu.training.records import SignalInfo, cell_spec, peaks

RATE_OPERATORS = 8
# Each rate filter is twice as slow as the one before. Their differences tell of inertia and of relaxation.
FILTERS = 5
# The first move is this many times slower than the fastest filter, so that all stay at rest.
SETTLE = 1e6
# Excursions under this share of the data's peak are noise, and not a peak to measure x against.
LEAST_PEAK = 0.05


def kernel(u: Tensor, support: Tensor) -> Tensor:
    """exp(−‖u − uₖ‖²), expanded into a matrix product. The terms cancel, so it needs float64."""
    return torch.exp(u @ (2 * support.T) - (u * u).sum(1, keepdim=True) - (support * support).sum(1))


def _first_and_lags(v: Tensor) -> Tensor:
    return torch.cat([v[:, :1], v[:, :-1] - v[:, 1:]], dim=1)


class ElmCell(Cell):
    """y = Σ αₖ·exp(−‖(z − zₖ)/σ‖²) + w·z + b, where z holds the outputs of the operators.

    Args:
        operators: the size of the bank on x.
        tau: the time constant in s of the fastest rate filter. Zero leaves out the rates and their bank.
        relative: whether z holds x over the largest |x| so far.
        machines: the number of kernel sums, each with widths σ of its own.
        points: the size of the support set of each.
    """

    relevance: Tensor  # 1/σ, for each entry of z
    support: Tensor  # zₖ/σ
    alpha: Tensor
    w: Tensor
    b: Tensor
    taus: Tensor

    def __init__(
        self, signals: SignalInfo, operators: int, tau: float, relative: bool, machines: int, points: int
    ) -> None:
        super().__init__()
        self.signals, self.tau, self.relative = signals, tau, relative
        self.x_max = peaks(signals)[0]
        self.bank = StopOperators(operators)
        self.groups = {"stops": operators, "x": 1}
        if relative:
            self.groups["relative"] = 1
        if tau:
            self.rate_bank = StopOperators(RATE_OPERATORS)
            self.register_buffer("taus", tau * 2.0 ** torch.arange(FILTERS, dtype=torch.float64), persistent=False)
            self.groups |= {"rate_stops": RATE_OPERATORS, "rate": 1, "lags": FILTERS - 1}
        size = sum(self.groups.values())
        shapes = {"relevance": (machines, size), "support": (machines, points, size), "alpha": (machines, points)}
        for name, shape in (shapes | {"w": (size,), "b": (1,)}).items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    @property
    def config(self) -> dict[str, Any]:
        sizes = {"operators": len(self.bank.r), "machines": len(self.alpha), "points": self.alpha.shape[1]}
        return {"signals": self.signals, "tau": self.tau, "relative": self.relative} | sizes

    @property
    def spec(self) -> CellSpec:
        unit, n = self.signals["units"][0], len(self.bank.r)
        states = [
            Port("play", unit, "Play operators", self.x_max, size=n),
            Port("slip", unit, "Path that each play operator has travelled", self.x_max, size=n),
        ]
        if self.relative:
            states.append(Port("peak", unit, "Largest magnitude of the drive so far", self.x_max))
        if self.tau:
            nominal = float(self.rate_bank.r.max())
            states += [
                Port("rate", "", "Filtered rates of the drive", nominal, size=FILTERS),
                Port("rate_play", "", "Play operators on the fastest", nominal, size=RATE_OPERATORS),
                Port("rate_slip", "", "Path that each of them has travelled", nominal, size=RATE_OPERATORS),
            ]
        return cell_spec("elm", self.signals, tuple(states), SETTLE * self.tau)

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        # The drive and its filtered rate are both monotone within a move, so its end alone decides every operator.
        new: Tensors = {}
        stops, new["play"], new["slip"] = self.bank(x, state["play"], state["slip"])
        z = [stops, x[:, None]]
        if self.relative:
            new["peak"] = torch.maximum(state["peak"], x.abs())
            z.append(self._over_peak(x, new["peak"]))
        if self.tau:
            keep, gain = rate_filter(dx, dt, self.taus)
            new["rate"] = v = keep * state["rate"] + gain
            stops, new["rate_play"], new["rate_slip"] = self.rate_bank(v[:, 0], state["rate_play"], state["rate_slip"])
            z += [stops, _first_and_lags(v)]
        return {"y": self.read_out(torch.cat(z, dim=1))}, new

    def read_out(self, z: Tensor) -> Tensor:
        y = (z * self.w).sum(1) + self.b
        for k in range(len(self.alpha)):
            y = y + (kernel(z * self.relevance[k], self.support[k]) * self.alpha[k]).sum(1)
        return y

    def features(self, drive: Array, t: Array | None, rows: Tensor) -> Tensor:
        """The z that `forward` forms at the samples `rows` of a record."""
        x = torch.tensor(drive)
        z = [self.bank.along(x, rows), x[rows, None]]
        if self.relative:
            z.append(self._over_peak(x, x.abs().cummax(0).values)[rows])
        if self.tau:
            v = self.rates(drive, t)
            z += [self.rate_bank.along(v[:, 0], rows), _first_and_lags(v[rows])]
        return torch.cat(z, dim=1)

    def rates(self, drive: Array, t: Array | None) -> Tensor:
        x = torch.tensor(drive)
        dt = torch.cat([x.new_tensor([SETTLE * self.tau]), torch.tensor(t).diff()])
        return rate_along(x.diff(prepend=x.new_zeros(1)), dt, self.taus)

    def _over_peak(self, x: Tensor, peak: Tensor) -> Tensor:
        return (x / peak.clamp(min=LEAST_PEAK * self.x_max))[:, None]
