"""Where a record of B turns, and the loops that it runs through."""

import numpy as np
from numpy.typing import NDArray

from hystfmu.floats import Array

Indices = NDArray[np.intp]

# Wiggles under this share of the whole swing are rounding errors.
RESOLUTION = 1e-5
# This share of the path of B lies in sweeps that are no longer than the typical one.
TYPICAL_SHARE = 0.75


def extremes(B: Array) -> Indices:
    """The samples at which B turns, with the first and the last."""
    steps = np.diff(np.rint(B * (1 / (RESOLUTION * np.ptp(B) or 1.0))))
    moving = np.flatnonzero(steps)
    rising = steps[moving] > 0
    return np.r_[0, moving[:-1][rising[1:] != rising[:-1]] + 1, len(B) - 1]


def typical_sweep(B: Array) -> tuple[float, float]:
    """The length of a typical sweep from one reversal to the next, and the path of B in cycles of that size."""
    sweeps = np.sort(np.abs(np.diff(B[extremes(B)])))
    path = np.cumsum(sweeps)
    typical = float(sweeps[np.searchsorted(path, TYPICAL_SHARE * path[-1])])
    return typical, float(path[-1] / (2 * typical)) if typical else 0.0


def typical_cycle(B: Array, duration: float) -> tuple[float, float]:
    """The amplitude and the frequency of the cycles that make up most of a closed period."""
    top = int(B.argmax())
    sweep, cycles = typical_sweep(np.concatenate([B[top:], B[: top + 1]]))
    return sweep / 2, cycles / duration


def large_turns(B: Array, least: float) -> Indices:
    """The extremes from which B goes back by at least `least`, with the first and the last sample."""
    turns, high, low, way = [0], 0, 0, 0
    for index in extremes(B)[1:].tolist():
        high, low = (index if B[index] > B[high] else high), (index if B[index] < B[low] else low)
        if way >= 0 and B[high] - B[index] >= least:
            turns.append(high)
            low, way = index, -1
        elif way <= 0 and B[index] - B[low] >= least:
            turns.append(low)
            high, way = index, 1
    return np.unique([*turns, len(B) - 1])


def loops(B: Array, amounts: Array) -> tuple[Array, Array]:
    """The swing of each loop of a closed period, by rainflow counting, and its share of what the steps amount to.

    A sweep that belongs to several loops shares its amount among them by their lengths.
    """
    top = int(B.argmax())
    B, totals = np.r_[B[top:-1], B[: top + 1]], np.r_[0, np.cumsum(np.roll(amounts, -top))]
    turns = extremes(B)
    sweeps: list[tuple[float, float]] = []
    found = []
    for length, amount in zip(np.abs(np.diff(B[turns])).tolist(), np.diff(totals[turns]).tolist(), strict=True):
        while len(sweeps) > 1 and length >= sweeps[-1][0]:
            (inner, of_inner), (outer, of_outer) = sweeps.pop(), sweeps.pop()
            closing = amount * inner / length
            found.append((inner, of_inner + closing))
            length, amount = outer + length - inner, of_outer + amount - closing
        sweeps.append((length, amount))
    swings, shares = np.array(found + sweeps).T
    return swings, shares
