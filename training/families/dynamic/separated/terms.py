"""What each fitted column of the table adds to a field, a stiffness or a loss.

The fitted columns are the reversible slope at each knee but the last, where it is that of air, and all that dissipates.
Flux densities are in T. Each function gives an array of (points, fitted columns).
"""

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.spec import MU0
from hystfmu.training.families.dynamic.coefficients import PLAIN_STOPS, STOPS, Coefficients
from hystfmu.training.families.dynamic.separated.cell import EXPONENTS, KNEES, SWINGS, Scales, SeparatedCell
from hystfmu.training.families.dynamic.separated.solver import interpolation

SLOPES = slice(0, len(KNEES) - 1)
PLAIN = slice(SLOPES.stop, SLOPES.stop + PLAIN_STOPS)
WARPED = slice(PLAIN.stop, SLOPES.stop + STOPS)
HYSTERESIS = slice(PLAIN.start, WARPED.stop)
POWERS = slice(WARPED.stop, WARPED.stop + len(EXPONENTS) * len(SWINGS))
RELAXATION = slice(POWERS.start, POWERS.start + len(SWINGS))
SIGMA = POWERS.stop
LAGS = slice(SIGMA + 1, None)
VISCOUS = slice(POWERS.start, None)


def sine(samples: int) -> Array:
    return np.sin(2 * np.pi * np.arange(samples) / samples)


def fitted_columns(cell: SeparatedCell) -> Array:
    """At each of the cell's fitted temperatures."""
    rises, lossy = np.split(cell.table.numpy()[:-2, 1:], [len(KNEES)], axis=1)
    return np.hstack([rises.cumsum(axis=1)[:, SLOPES], lossy])


def columns_at(cell: SeparatedCell, T: Array | float, table: Array | None = None) -> Array:
    """The fitted columns at T: the cell's own, or those of a `table` with the same rows."""
    return interpolation(np.asarray(T), cell.fitted_temperatures) @ (fitted_columns(cell) if table is None else table)


class Terms:
    """Of a cell whose scales, temperatures and J_s are set."""

    def __init__(self, cell: SeparatedCell) -> None:
        self.cell, self.scales, self.width = cell, Scales(*cell.scales.tolist()), SIGMA + 1 + 2 * cell.lags
        self.air = self.scales.B_unit / MU0
        self.lag_times = self.scales.slowest_lag * cell.lag_shares.numpy()

    def top(self, T: Array | float) -> Array:
        """The flux density at which the core has become air."""
        return np.asarray(self.scales.B_unit * np.interp(T, self.cell.grid.numpy(), self.cell.table[:, 0].numpy()))

    def _in_units(self, B: Array) -> Tensor:
        return torch.tensor(np.asarray(B, float) / self.scales.B_unit)[..., None]

    def stops_after(self, *turns: Array) -> Tensor:
        """Once B has gone from rest through `turns`."""
        return self.stops_along(np.array(np.broadcast_arrays(*turns)))[-1]

    def stops_along(self, B: Array) -> Tensor:
        """At each sample along the first axis, from rest."""
        static, b = self.cell.static, self._in_units(B)
        z, pulls = torch.zeros_like(static.r), static.pull(b, b.diff(dim=0, prepend=0 * b[:1]))
        return torch.stack([z := static.slide(z, pull) for pull in pulls])

    def _units(self, T: Array | float, count: int) -> Coefficients:
        """A material for each static column, which has a 1 there and nothing else."""
        tops = self._in_units(np.broadcast_to(self.top(T), count))[:, None]
        static = torch.eye(len(KNEES) + STOPS, dtype=torch.float64).split((1, SLOPES.stop, STOPS), 1)
        return Coefficients._make([tops, *static, *[0 * tops] * 4])

    def _fitted(self, of_units: Tensor) -> tuple[Array, Array]:
        values, terms = of_units[..., 0].numpy(), np.zeros((len(of_units), self.width))
        terms[:, SLOPES], terms[:, HYSTERESIS] = -np.diff(values[:, : len(KNEES)]), values[:, len(KNEES) :]
        return terms, self.air * values[:, SLOPES.stop]

    def field(self, B: Array, stops: Tensor, T: Array | float) -> tuple[Array, Array]:
        """Of the static H, and the part of that H that no fitted column gives."""
        return self._fitted(self.cell.static.field(self._in_units(B)[:, None], stops[:, None], self._units(T, len(B))))

    def stiffness(self, B: Array, T: Array | float) -> tuple[Array, Array]:
        """As `field`, of the static dH/dB for a small signal about B."""
        b = self._in_units(B)[:, None]
        terms, rest = self._fitted(self.cell.static.slope(b, 0 * b, torch.ones_like(b), self._units(T, len(B))))
        return terms / self.scales.B_unit, rest / self.scales.B_unit

    def linear(self, f: Array) -> np.ndarray:
        """Of the complex dH/dB that σ and the lags give a sine. The axes of f come first, and only their columns."""
        s = 2j * np.pi * f[..., None]
        lagged = 1 / (1 + s * self.lag_times)
        handed_on = np.concatenate([lagged, np.ones_like(s)], -1) @ self.cell.handing_on.numpy().T
        return np.asarray(s * np.concatenate([np.ones_like(s), handed_on, 1 - lagged], -1) / self.scales.rate_unit)

    def hysteresis_loss(self, top: Array, bottom: Array) -> Array:
        """Of the energy that a slow loop between these tips loses, in J/m³."""
        static, tips = self.cell.static, self._in_units(np.stack([top, bottom]))
        pulled = static.pull(tips, tips)
        slip = (pulled[0] - pulled[1] - 2 * static.r).clamp(min=0.0)
        terms = np.zeros((len(top), self.width))
        terms[:, HYSTERESIS] = self.scales.B_unit * static.friction(tips, torch.stack([slip, -slip])).sum(0).numpy()
        return terms

    def _relaxed(self, moves: Array, swing: Array) -> Tensor:
        """In each of the moves of each period, (rows, samples), once it has been through once."""
        dB, samples = torch.tensor(np.tile(moves.T, (2, 1)))[..., None], moves.shape[1]
        speeds = self.cell.speeds_along(dB)[samples:]
        return self.cell.relaxed(dB[samples:], 1.0, speeds, torch.tensor(swing)[:, None])[1][..., 0].T

    def loss(self, B: Array, f: Array) -> Array:
        """Of the energy lost in each period of B, (rows, samples), which has no minor loops."""
        top, bottom, moves = B.max(axis=1), B.min(axis=1), B - np.roll(B, 1, axis=1)
        terms, dB = self.hysteresis_loss(top, bottom), np.abs(moves)
        rate = dB * (f * B.shape[1] / self.scales.rate_unit)[:, None]
        powers, _, weights = self.cell.power_laws(torch.tensor(rate)[..., None], self._in_units(top - bottom)[:, None])
        if self.cell.relaxes:
            powers[..., 0] *= self._relaxed(moves, top - bottom)
        biased = 1 + self.scales.bias_gain * ((top + bottom) / (2 * self.scales.B_unit)) ** 2
        of_powers = np.einsum("rs,rsj->rj", biased[:, None] * rate * dB, powers.numpy())
        terms[:, POWERS] = (of_powers[:, :, None] * weights.numpy()).reshape(len(B), -1)
        harmonics = np.arange(1, B.shape[1] // 2)
        amplitudes = np.abs(np.fft.rfft(B)[:, harmonics]) * (2 / B.shape[1])
        lossy = self.linear(f[:, None] * harmonics).imag
        terms[:, SIGMA:] = np.einsum("rh,rhc->rc", np.pi * harmonics * amplitudes**2, lossy)
        return terms
