"""A voltage that switches between two samples. Where in that step it does so decides the flux."""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.reversals import Indices
from hystfmu.loss.sampling import integral

# An edge makes this share of the voltage's range in one step, and this many times what the steps beside it make.
LEAST_EDGE, EDGE_CONTRAST = 0.1, 5.0
# A current that puts an edge outside its step by more than this share of the step tells nothing of it.
SLACK = 0.05


def hidden_edges(t: Array, v: Array) -> Indices:
    """The steps that hold a whole edge. An instant that is written twice hides nothing."""
    changes = np.abs(np.diff(v))
    steps = 1 + np.flatnonzero(changes[1:-1] > LEAST_EDGE * np.ptp(v))
    is_sharp = changes[steps] > EDGE_CONTRAST * np.maximum(changes[steps - 1], changes[steps + 1])
    has_lengths = (np.diff(t[steps[:, None] + np.arange(-1, 3)]) > 0).all(axis=1)
    return steps[is_sharp & has_lengths]


def voltage_integral(t: Array, v: Array, i: Array | None) -> Array:
    """An edge lies in the middle of its step, unless the current's slope there shows how long each level lasted."""
    if i is None or not len(steps := hidden_edges(t, v)):
        return integral(t, v)
    around = steps[:, None] + np.arange(-1, 3)
    before, within, after = (np.diff(i[around]) / np.diff(t[around])).T
    new_share = np.divide(within - before, after - before, out=np.full(len(steps), 0.5), where=after != before)
    excess = np.where(np.abs(new_share - 0.5) < 0.5 + SLACK, new_share.clip(0, 1) - 0.5, 0.0)
    corrections = np.zeros(len(t))
    corrections[steps + 1] = excess * (v[steps + 1] - v[steps]) * (t[steps + 1] - t[steps])
    return integral(t, v) + np.cumsum(corrections)


def swing_in_doubt(t: Array, v: Array) -> float:
    """The share by which the swing of the flux changes if each edge lies at an end of its step."""
    steps = hidden_edges(t, v)
    return float(np.abs(np.diff(v) * np.diff(t))[steps].sum() / (2 * np.trapezoid(np.abs(v - v.mean()), t) or 1.0))
