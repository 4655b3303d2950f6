"""How a maker's loss changes with the temperature, smoothed over the frequency and the amplitude.

A maker's table has gaps and digitising errors. A cell that met each of its rows exactly would be free between them.
Ferrites that are alike warm alike, so the maker's other tables show what lies in the gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hystfmu.floats import Array
from hystfmu.training.data import Periods

# The Gaussian process on ln P. Its lengths are in ln f and ln B, in kelvin, and in standard deviations of the traits.
CURVE_LENGTHS, KELVIN, TRAIT_LENGTH = (2.0, 1.75), 60.0, 3.2
# Standard deviations: of a table's own trend, of how that differs between its curves, and of what like tables share.
OWN, OWN_CURVES, SHARED = 0.1, 0.1, 0.3
# The level of each curve is as good as free.
LEVEL, NOISE = 10.0, 0.015
# All trends are steeper in a ferrite whose loss has a sharp minimum, by this much for a standard deviation of that.
SHARPNESS = 0.35


class _Points(NamedTuple):
    """`curve` is ln f and ln B, and `traits` are those of the `table` that each point belongs to."""

    table: Array
    traits: Array
    curve: Array
    T: Array


def _matern(distance: Array) -> Array:
    return np.asarray((1 + 3**0.5 * distance) * np.exp(-(3**0.5) * distance))


def _curves(rows: Periods) -> Array:
    return np.log(np.column_stack([rows.f, rows.amplitudes]))


def _traits(table: Periods) -> Array:
    """The exponents of f and B, and the slope and the curvature of ln P over the temperature."""
    T = table.T_degC - 80.0
    return np.linalg.lstsq(np.column_stack([_curves(table), T, T * T, np.ones_like(T)]), np.log(table.P))[0][:-1]


def _trend_covariance(a: _Points, b: _Points) -> Array:
    along_curves = _matern(cdist(a.curve / CURVE_LENGTHS, b.curve / CURVE_LENGTHS))
    own = (a.table[:, None] == b.table) * (OWN**2 + OWN_CURVES**2 * along_curves)
    shared = SHARED**2 * _matern(cdist(a.traits, b.traits) / TRAIT_LENGTH) * along_curves
    steepness = np.exp(SHARPNESS * np.add.outer(a.traits[:, -1], b.traits[:, -1]))
    return np.asarray(steepness * _matern(np.abs(a.T[:, None] - b.T) / KELVIN) * (own + shared))


class SmoothTrend:
    """Of `table`. Its `kin` are the same maker's tables of other ferrites."""

    def __init__(self, table: Periods, kin: Sequence[Periods]) -> None:
        tables = [table, *kin]
        traits = np.array([_traits(each) for each in tables])
        self._traits = (traits - traits.mean(0)) / (traits.std(0) + 1e-12)
        parts = [self._points(each, number) for number, each in enumerate(tables)]
        self._known = known = _Points(*map(np.concatenate, zip(*parts, strict=True)))
        same_curve = (known.table[:, None] == known.table) & (cdist(known.curve, known.curve) < 1e-3)
        covariance = _trend_covariance(known, known) + LEVEL**2 * same_curve + NOISE**2 * np.eye(len(known.T))
        log_loss = np.log(np.concatenate([each.P for each in tables]))
        self._weights = np.linalg.solve(covariance, log_loss - log_loss.mean())

    def __call__(self, rows: Periods) -> Array:
        """ln P at the rows' conditions, but for a constant of each curve of one f and B."""
        return np.asarray(_trend_covariance(self._points(rows, 0), self._known) @ self._weights)

    def _points(self, rows: Periods, table: int) -> _Points:
        numbers = np.full(len(rows), table)
        return _Points(numbers, self._traits[numbers], _curves(rows), rows.T_degC)
