"""A sample seldom falls on a corner of a waveform, and the line between the two beside it cuts the corner off."""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.arcs import with_arcs
from hystfmu.loss.sampling import between, distinct

# A step hides a corner if the bends at both its ends are this many times those before and after.
SHARPNESS = 20.0
# A step that is longer than its neighbours by more than this factor is a side of the waveform.
LONGEST_STEP = 1.2
# So many samples on either side tell whether a step hides one.
_MARGIN = 4


def with_corners(t: Array, values: Array) -> tuple[Array, Array]:
    """Samples along the last axis, with the one before each hidden corner moved on to it."""
    dt = np.diff(t)
    rates = np.diff(values) / dt
    bends = np.diff(rates)
    sizes = np.abs(bends)
    beside = np.maximum(sizes[..., :-3], sizes[..., 3:]) + 1e-9 * np.abs(rates).max(axis=-1, keepdims=True)
    first, second = bends[..., 1:-2], bends[..., 2:-1]
    hides = (first * second > 0) & (np.minimum(sizes[..., 1:-2], sizes[..., 2:-1]) > SHARPNESS * beside)
    hides &= dt[2:-2] < LONGEST_STEP * np.maximum(dt[1:-3], dt[3:-1])
    delays = np.zeros(values.shape)
    np.divide(second * dt[2:-2], first + second, out=delays[..., 2:-3], where=hides)
    moved = values.copy()
    moved[..., 1:] += delays[..., 1:] * rates
    return t + delays, moved


def periods_with_corners(B: Array) -> tuple[Array, Array]:
    """Of closed periods in equal steps, (rows, samples): the share of the period that leads to each sample, and B."""
    phases = np.arange(-_MARGIN, B.shape[1] + _MARGIN) / B.shape[1]
    phases, B = with_corners(phases, np.pad(B, ((0, 0), (_MARGIN, _MARGIN)), "wrap"))
    return np.diff(phases)[:, _MARGIN - 1 : -_MARGIN], B[:, _MARGIN:-_MARGIN]


def excerpt(t: Array, values: Array, start: float, end: float) -> tuple[Array, Array]:
    """The record from `start` to `end`, with its corners and its arcs."""
    first, last = np.searchsorted(t, [start, end])
    near = slice(max(first - _MARGIN, 0), last + _MARGIN)
    t, values = t[near], values[near]
    if len(t) > 2 * _MARGIN:
        t, values = with_arcs(*distinct(*with_corners(t, values)))
    return between(t, values, start, end)
