"""A core whose loss is separated into hysteresis, excess and eddy parts:

    H = H_static(B, stops) + sign(Ḃ)·gate·(1 + b·centre²)·Σⱼ cⱼ(swing)·|Ḃ|^αⱼ + σ·Ḃ + Σ ηᵢ·mᵢ + Σ γᵢ·(Ḃ − mᵢ)

`swing` and `centre` are those of B's last run the other way, and mᵢ is Ḃ through a lag. The gate closes on cycles
that are slower than `gate_frequency`, which keeps H smooth where B turns. All coefficients but b stand in one table
over temperature. H and the loss are linear in that table, so a fit needs no descent through the cell. As long as the
reversible slope is positive and no lossy entry is negative, the core is passive, H rises with B in any step, and a
cycle never loses less as it gets faster.

A MnZn ferrite *relaxes*: it loses more in a move that follows a pause, which no function of the present rate can tell.
In its cell the first power of the rate gives way to

    relaxed = |Ḃ|/(|Ḃ| + κ·v·swing/ℓ)

where v is the speed of the moves the other way, as in `memory.py`. A time t after them, v is about ℓ/t. So `relaxed`
weighs t against the time that the share κ of the swing takes at the present rate, and has no time constant of its own.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import TEMPERATURE, CellSpec, Port
from hystfmu.training.families.dynamic.cell import dynamic_spec
from hystfmu.training.families.dynamic.coefficients import PLAIN_STOPS, STOPS, WARPED_STOPS, Coefficients
from hystfmu.training.families.dynamic.memory import Memory, travel_port
from hystfmu.training.families.dynamic.static import StaticPart

# As shares of the flux density at which the core has become air. They crowd towards that, unless a fit
# moves them.
KNEES = (*(1 - (1 - 0.86 * n / 17) ** 2 for n in range(18)), 1.0)
# As shares of `B_unit`.
THRESHOLDS = np.append(np.geomspace(0.0005, 0.52, PLAIN_STOPS), np.geomspace(0.004, 0.4, WARPED_STOPS))
DEAD_ZONE = 0.08
SWINGS = 2.0 ** np.arange(-9, 2)
EXPONENTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
# Each lag is this many times as quick as the one before it.
LAG_RATIO = 6.0
# The loss of a lag alone would fall again at high frequency. So it hands this share of its η on to the next, or to σ.
HANDED_ON = 0.25
# κ, and ℓ in T. The speed takes about ℓ of travel to settle.
RELAXING_SHARE, RELAXING_LENGTH = 2.0, 0.004
# No run of B is longer than twice this, in T.
_MOST_FLUX = 3.0


class Scales(NamedTuple):
    """The numbers that do not depend on temperature.

    Attributes:
        B_unit, rate_unit: in T and T/s. The table takes B and its rate in these units.
        fastest: in `rate_unit`. Past it, no power of the rate is steeper than the first.
        gate_frequency, gate_swing: the gate is half open at the peak rate of a sine of this frequency in Hz, whose
            swing is `gate_swing` more than the last, in `B_unit`.
        slowest_lag: in s.
        bias_gain: b, for a centre in `B_unit`.
    """

    B_unit: Any = 1.0
    rate_unit: Any = 1.0
    fastest: Any = 1.0
    gate_frequency: Any = 1.0
    gate_swing: Any = 0.0
    slowest_lag: Any = 1.0
    bias_gain: Any = 0.0


def column_counts(lags: int) -> tuple[int, ...]:
    """Of the fields of `Coefficients`. Here J_s is where the core has become air, and the gains are the cⱼ."""
    return (1, 1, len(KNEES) - 1, STOPS, len(EXPONENTS) * len(SWINGS), 1, lags, lags)


def _total(terms: Tensor) -> Tensor:
    return terms.sum(-1, keepdim=True)


def hats(x: Tensor, knots: Tensor) -> Tensor:
    """The weight of each knot in a linear interpolation at x, which lies within them and has a last axis of 1."""
    before, after = torch.cat([knots[:1] - 1, knots[:-1]]), torch.cat([knots[1:], knots[-1:] + 1])
    return torch.minimum((x - before) * (1 / (knots - before)), (after - x) * (1 / (after - knots))).clamp(min=0.0)


def _with_first(terms: Tensor, factor: Tensor) -> Tensor:
    """The terms, with the first times `factor`."""
    return torch.cat([terms[:, :1] * factor, terms[:, 1:]], -1)


def _within(x: Tensor, knots: Tensor) -> Tensor:
    return torch.minimum(torch.maximum(x, knots[:1]), knots[-1:])


class SeparatedCell(Cell):
    """Every number of a material is in a buffer, so that all cells of one size share a graph.

    Args:
        temperatures: the rows of the table.
        lags: how many there are.
        relaxes: the first power of the rate is the relaxation.
        period, ranges, saturation: as in `CellSpec`.
    """

    scales: Tensor
    grid: Tensor
    table: Tensor
    swings: Tensor
    exponents: Tensor
    lag_shares: Tensor
    handing_on: Tensor

    def __init__(
        self,
        temperatures: int,
        lags: int,
        relaxes: bool = False,
        period: float = 1.0,
        ranges: dict[str, tuple[float, float]] | None = None,
        saturation: tuple[tuple[float, float], ...] = (),
    ) -> None:
        super().__init__()
        self.lags, self.relaxes, self.period = lags, relaxes, period
        self.ranges = {name: (low, high) for name, (low, high) in (ranges or {}).items()}
        self.saturation = tuple((T, J_s) for T, J_s in saturation)
        self.static, self.memory = StaticPart(1.0), Memory(_MOST_FLUX, (RELAXING_LENGTH / _MOST_FLUX,))
        self.static.r, self.static.dead_zone = torch.tensor(THRESHOLDS), DEAD_ZONE
        self.register_buffer("scales", torch.tensor(Scales(), dtype=torch.float64))
        self.register_buffer("grid", torch.arange(temperatures, dtype=torch.float64))
        self.register_buffer("table", torch.ones(temperatures, sum(column_counts(lags)), dtype=torch.float64))
        self.place_knees(torch.tensor(KNEES, dtype=torch.float64))
        later = torch.arange(lags + 1) - torch.arange(lags)[:, None]
        constants = {
            "swings": torch.tensor(SWINGS, dtype=torch.float64),
            "exponents": torch.tensor((0.0, *EXPONENTS[1:]) if relaxes else EXPONENTS, dtype=torch.float64),
            "lag_shares": LAG_RATIO ** -torch.arange(lags, dtype=torch.float64),
            "handing_on": torch.where(later >= 0, HANDED_ON ** later.double(), 0.0),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def place_knees(self, knees: Tensor) -> None:
        self.static.register_buffer("knees", knees[:-1].clone())
        self.static.register_buffer("widths", knees.diff())

    @property
    def fitted_temperatures(self) -> np.ndarray:
        """Of the table's rows up to the Curie point. The two past it are not fitted."""
        return np.asarray(self.grid.numpy()[:-2])

    @property
    def config(self) -> dict[str, Any]:
        about = {"period": self.period, "ranges": self.ranges, "saturation": self.saturation}
        return {"temperatures": len(self.grid), "lags": self.lags, "relaxes": self.relaxes} | about

    @property
    def spec(self) -> CellSpec:
        B_unit = self.scales[0].item()
        B_peak, H_peak = self.ranges.get("B", (0.0, B_unit))[1], self.ranges.get("H", (0.0, 1.0))[1]
        states = [
            Port("stops", "", "Stretch of each pinned spring, as a share of the saturation", 0.02, size=STOPS),
            travel_port(B_unit),
        ]
        usual_rate = B_unit / self.period
        if self.relaxes:
            states.append(Port("speeds", "T/s", "The recent speed of rising and of falling B", usual_rate, size=2))
        if self.lags:
            states.append(Port("lagged_rate", "T/s", "The rate of B through each lag", usual_rate, size=self.lags))
        return dynamic_spec(B_peak, H_peak, tuple(states), self.ranges, self.period, self.saturation)

    def at(self, T: Tensor) -> Coefficients:
        rows = hats(_within(T, self.grid), self.grid) @ self.table
        *columns, linear = rows.split((*column_counts(0)[:5], 1 + 2 * self.lags), -1)
        sigma, eta, gamma = linear.split((1, self.lags, self.lags), -1) if self.lags else (linear,) * 3
        if self.lags:
            eta, last = (eta @ self.handing_on).split((self.lags, 1), -1)
            sigma = sigma + last
        return Coefficients._make([*columns, sigma, eta, gamma])

    def power_laws(self, rate: Tensor, swing: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each exponent the gated power over the rate, and its slope; and the weights of `SWINGS`.

        The rate, without its sign, and the swing are in their units.
        """
        scales, swing = Scales(*self.scales.split(1)), _within(swing, self.swings)
        per_swing = torch.pi * scales.gate_frequency * scales.B_unit / scales.rate_unit
        opening = 1 / (rate + (swing + scales.gate_swing) * per_swing)
        root = torch.sqrt(rate + 1e-30)
        quarter, capped = torch.sqrt(root), torch.minimum(root, torch.sqrt(scales.fastest))
        first = torch.ones_like(rate) if self.relaxes else quarter
        powers = opening * torch.cat([first, root, quarter * root, rate, rate * capped, rate * capped * capped], -1)
        exponents = torch.where(rate < scales.fastest, self.exponents, self.exponents.clamp(max=1.0))
        return powers, powers * (exponents + 1 - rate * opening), hats(swing, self.swings)

    def relaxed(self, dB: Tensor, dt: Tensor | float, speeds: Tensor, swing: Tensor) -> tuple[Tensor, Tensor]:
        """At the end of a move that starts from these speeds, and in the mean over it. All is in SI units."""
        after_rise, after_fall = speeds.clamp(min=0.0).chunk(2, -1)
        speed, rate = torch.where(dB >= 0, after_fall, after_rise), dB.abs() / dt + 1e-30
        hindrance, fading = speed * swing * (RELAXING_SHARE / RELAXING_LENGTH), speed * dt * (1 / RELAXING_LENGTH)
        at_start = rate / (rate + hindrance)
        growth = (fading * at_start).clamp(min=1e-6)
        mean = 1 - (1 - at_start) * (torch.log(1 + growth) / growth)
        return rate / (rate + hindrance / (1 + fading)), mean

    def speeds_along(self, dB: Tensor) -> Tensor:
        """Before each of the moves along the first axis, from rest, if each takes a second."""
        speeds = [torch.zeros(*dB.shape[1:-1], 2, dtype=dB.dtype)]
        for move in dB[:-1]:
            speeds.append(self.memory.sped(speeds[-1], move, torch.ones_like(move)))
        return torch.stack(speeds)

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        scales, dB, dt = Scales(*self.scales.split(1)), dx[:, None], dt[:, None]
        c, per_T, per_rate = self.at(inputs[TEMPERATURE.name][:, None]), 1 / scales.B_unit, 1 / scales.rate_unit
        b, db, rate, rising = x[:, None] * per_T, dB * per_T, dB / dt * per_rate, dB >= 0
        direction, z = 2 * rising.to(dB.dtype) - 1, state["stops"]
        pull = self.static.pull(b, db)
        following = {"stops": self.static.slide(z, pull), "travel": self.memory.travelled(state["travel"], dB)}

        run_up, run_down, swing_up, swing_down = (state["travel"].clamp(min=0.0) * per_T).chunk(4, -1)
        run, swing = torch.where(rising, run_up, run_down), torch.where(rising, swing_down, swing_up)
        centre = (direction * (b - db) - run + 0.5 * swing).clamp(-1.0, 1.0)
        powers, power_slopes, weights = self.power_laws(rate.abs(), swing)
        gains = (c.gain.reshape(-1, len(EXPONENTS), len(SWINGS)) * weights[:, None]).sum(-1)
        gains = gains * (1 + scales.bias_gain * centre * centre)
        mean_powers = powers
        if self.relaxes:
            relaxed, mean_relaxed = self.relaxed(dB, dt, state["speeds"], swing * scales.B_unit)
            relaxed_slope = relaxed * (power_slopes[:, :1] + powers[:, :1] * (1 - relaxed))
            power_slopes = torch.cat([relaxed_slope, power_slopes[:, 1:]], -1)
            powers, mean_powers = _with_first(powers, relaxed), _with_first(powers, mean_relaxed)
            following["speeds"] = self.memory.sped(state["speeds"], dB, dt)
        moving = rate * (c.sigma + _total(gains * powers))
        loss = (rate * (c.sigma + _total(gains * mean_powers)) if self.relaxes else moving) * dB
        viscosity = c.sigma + _total(gains * power_slopes)
        if self.lags:
            lag = scales.slowest_lag * self.lag_shares
            half = torch.tanh(0.5 * dt / lag)
            fading, gap = 2 * half / (1 + half), state["lagged_rate"] * per_rate - rate
            gap_next = gap * (1 - fading)
            moving = moving + _total(c.eta * (rate + gap_next) - c.gamma * gap_next)
            viscosity = viscosity + _total(c.eta * fading + c.gamma * (1 - fading))
            of_gap = gap * gap * lag * fading * (1 - 0.5 * fading)
            of_lagged = (rate * rate * dt + 2 * rate * gap * lag * fading + of_gap).clamp(min=0.0)
            loss = loss + scales.rate_unit * _total(c.eta * of_lagged + c.gamma * of_gap)
            following["lagged_rate"] = state["lagged_rate"] + fading * (dB / dt - state["lagged_rate"])

        H = self.static.field(b, following["stops"], c) + moving
        slope = self.static.slope(b, following["stops"], direction, c) * per_T + viscosity * per_rate / dt
        loss = loss + scales.B_unit * _total(c.k * self.static.friction(b, z + pull - following["stops"]))
        return {"y": H[:, 0], "slope": slope[:, 0], "loss": loss[:, 0]}, following
