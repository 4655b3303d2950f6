"""The cell's coefficients over temperature, from −40 °C through the Curie point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hystfmu.spec import MU0, ROOM_DEGC

# The fitted temperatures in °C.
KNOTS = (-40.0, 0.0, 25.0, 50.0, 70.0, 90.0, 100.0, 120.0, 140.0, 180.0)
# Where the reversible curve steepens, as shares of the saturation. At the last its slope has reached 1/µ0.
KNEES = (0.12, 0.4, 0.58, 0.71, 0.81, 0.89, 0.95, 0.985, 1.0)
PLAIN_STOPS, WARPED_STOPS = 16, 8
STOPS = PLAIN_STOPS + WARPED_STOPS
# The fitted columns: the reversible curve's slopes at its first two knees and its rises from there on, then all that
# dissipates: k, and gain, σ, η, γ.
REVERSIBLE = len(KNEES) - 1
COLUMNS = (REVERSIBLE, PLAIN_STOPS, WARPED_STOPS, 4)
# From the hottest data to the Curie point, the logarithm of all that dissipates rises by this much.
HOT_RISE = 0.9
# Makers quote the Curie point as a lower bound. The saturation heads for zero this many kelvin above it.
CURIE_MARGIN = 5.0
# This many kelvin past `Thermal.T_tail` the core is air.
TAIL_WIDTH = 30.0


@dataclass(frozen=True)
class Thermal:
    """What is known of a material's temperatures, in °C.

    Attributes:
        T_cold, T_hot: the span of the losses that the cell learnt from.
        cold_rise: below that span, the logarithm of all that dissipates rises by this much for each kelvin.
        T_tail, mu_tail: a temperature just past the Curie point, and the relative permeability that is left there.
        most_saturation: the saturation polarisation in T that no material of this class exceeds.
    """

    T_cold: float = 25.0
    T_hot: float = 100.0
    T_curie: float = 220.0
    T_tail: float = 230.0
    mu_tail: float = 30.0
    most_saturation: float = 0.65
    cold_rise: float = 0.0


class Coefficients(NamedTuple):
    """The material at some temperatures, along the last axis."""

    J_s: Tensor
    a0: Tensor
    a: Tensor
    k: Tensor
    gain: Tensor
    sigma: Tensor
    eta: Tensor
    gamma: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "Coefficients":
        """The table holds the gain's logarithm, which the network's own tuning adds to."""
        J_s, a0, a, k, log_gain, sigma, eta, gamma = rows.split((1, 1, REVERSIBLE, STOPS, 1, 1, 1, 1), -1)
        return cls(J_s, a0, a, k, log_gain.exp(), sigma, eta, gamma)


def _between(at: list[float]) -> np.ndarray:
    """The weights of the knots in a linear interpolation at each of these temperatures."""
    return np.stack([np.interp(at, KNOTS, column) for column in np.eye(len(KNOTS))], 1)


class CoefficientTable(nn.Module):
    """The coefficients are linear between the temperatures of `grid`, and constant outside them.

    Attributes:
        level, trend: logarithms of the fitted columns over `typical`: at all temperatures, and at each knot.
        saturation: J_s = B_unit·exp(s₀/20)·x^exp(s₁/4 − 0.8), where x falls from 1 at 25 °C to 0 past the Curie point.
    """

    typical: Tensor
    grid: Tensor
    reversible_weights: Tensor
    lossy_weights: Tensor
    rise: Tensor
    order: Tensor
    past_curie: Tensor

    def __init__(self, B_unit: float, typical: list[float], thermal: Thermal) -> None:
        super().__init__()
        self.B_unit, self.thermal = B_unit, thermal
        hot, curie = min(thermal.T_hot, thermal.T_curie - 2), thermal.T_curie
        fitted = sorted({hot, *(T for T in KNOTS if curie - 1 > T)})
        magnetic = fitted + [curie - share * (curie - fitted[-1]) for share in (0.6, 0.25, 0.0)]
        grid = [*magnetic, thermal.T_tail, thermal.T_tail + TAIL_WIDTH]
        ordered_until, T = curie + CURIE_MARGIN, np.array(magnetic)[:, None]
        past_curie = np.zeros((2, sum(COLUMNS) + 2))
        past_curie[:, 0] = 0.02 * B_unit
        past_curie[:, -4] = -30
        past_curie[:, 1] = 1 / (MU0 * thermal.mu_tail), 1 / MU0
        past_curie[:, 1 + REVERSIBLE] = 1 / MU0 - past_curie[:, 1]
        constants = {
            "typical": typical,
            "grid": [grid[0] - 1, *grid, grid[-1] + 1],
            "reversible_weights": _between(magnetic),
            "lossy_weights": _between(np.clip(magnetic, thermal.T_cold, hot).tolist()),
            "rise": HOT_RISE * (T - hot).clip(min=0) / (curie - hot)
            + thermal.cold_rise * (thermal.T_cold - T).clip(min=0),
            "order": np.log((ordered_until - T) / (ordered_until - ROOM_DEGC)),
            "past_curie": past_curie,
        }
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(np.array(value), dtype=torch.float64), persistent=False)
        self.level = nn.Parameter(torch.zeros(sum(COLUMNS)))
        self.trend = nn.Parameter(torch.zeros(len(KNOTS), sum(COLUMNS)))
        self.saturation = nn.Parameter(torch.zeros(2))

    def forward(self) -> Tensor:
        """A row of `Coefficients` for each temperature of the grid."""
        logs, (size, exponent) = (self.level + self.trend).to(self.typical), self.saturation.to(self.typical)
        reversible = self.reversible_weights @ logs[:, :REVERSIBLE]
        lossy = self.lossy_weights @ logs[:, REVERSIBLE:] + self.rise
        values = self.typical * torch.cat([reversible, lossy], 1).exp()
        J_s = self.B_unit * torch.exp(size / 20 + torch.exp(exponent / 4 - 0.8) * self.order)
        # The slope may dip at first, as cores soften more than their loss explains. Then it rises, but not past 1/µ0.
        slopes = torch.cat([values[:, :1], values[:, 1:REVERSIBLE].cumsum(1)], 1)
        slopes = torch.cat([0 * J_s, slopes / (1 + MU0 * slopes), torch.full_like(J_s, 1 / MU0)], 1)
        rows = torch.cat(
            [
                J_s.clamp(max=self.thermal.most_saturation),
                slopes.diff(),
                values[:, REVERSIBLE:-4],
                values[:, -4:-3].log(),
                values[:, -3:],
            ],
            1,
        )
        return torch.cat([rows, self.past_curie])

    def dip(self) -> Tensor:
        """By how much the logarithm of the reversible slope falls from the first knee to the second, at each knot."""
        first, second = ((self.level + self.trend)[:, :2] + self.typical[:2].log()).unbind(1)
        return (first - second).relu()

    @torch.no_grad()
    def level_out_dip(self) -> None:
        self.trend[:, :2] += self.dip()[:, None] * self.trend.new_tensor([-0.5, 0.5])

    def weights(self, T: Tensor) -> Tensor:
        """The weight of each row of the table at T, whose last axis has the length 1."""
        before, at, after = self.grid[:-2], self.grid[1:-1], self.grid[2:]
        T = T.clamp(KNOTS[0], self.thermal.T_tail + TAIL_WIDTH)
        return torch.minimum((T - before) * (1 / (at - before)), (after - T) * (1 / (after - at))).clamp(min=0.0)

    def at(self, T: Tensor) -> Coefficients:
        return Coefficients.of(self.weights(T) @ self())
