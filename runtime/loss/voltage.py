"""What a winding's voltage tells of the flux: its integral, the drift of that, and seldom its bias."""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.arcs import arc_areas, lists_corners
from hystfmu.loss.currents import SLOW_CYCLES
from hystfmu.loss.reversals import Indices, typical_sweep
from hystfmu.loss.sampling import Signal, between, distinct, integral, mean
from hystfmu.loss.stretch import Stretch

# An edge makes this share of the voltage's range in one step, and this many times what the steps beside it make.
LEAST_EDGE, EDGE_CONTRAST = 0.1, 5.0
# A current that puts an edge outside its step by more than this share of the step tells nothing of it.
SLACK = 0.05
# A flux is symmetric if neither it nor its rate has a larger skewness. A triangle's rate has it at a duty of 47.5%.
MOST_SKEWNESS = 0.1
# A bias has built up if B has risen by this share of its swing, and the drift accounts for less than that share of it.
LEAST_RISE, MOST_DRIFT = 0.1, 0.15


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


def missing_arcs(t: Array, v: Array, times: Array) -> Array:
    """What the integral of straight lines between the samples lacks at these times."""
    t, v = distinct(t, v)
    if lists_corners(integral(t, v - mean(t, v))):
        return np.zeros(len(times))
    return np.interp(times, t, arc_areas(t, v))


def drift_of(t: Array, B: Array, stretch: Stretch) -> float:
    """In T/s. The ends of a period of many cycles may lie at different places in their cycles, so means are better."""
    start, end = stretch.start, stretch.end
    last = between(t, B, start, end)[1]
    overlap = min(start - t[0], 0.1 * stretch.period)
    if overlap <= 0 or typical_sweep(last)[1] < SLOW_CYCLES * stretch.periods:
        return float((last[-1] - last[0]) / (end - start))
    now, earlier = (mean(*between(t, B, each - overlap, each)) for each in (end, start))
    return (now - earlier) / (end - start)


def starts_from_rest(whole: Signal, steady: Signal, period: float, drift: float) -> bool:
    """Whether the bias of the steady flux has built up since time 0, and so clearly that no drift hides it."""
    (t, B), bias = whole, mean(*steady)
    if abs(t[0]) > period or t[0] + period >= steady[0][0]:
        return False
    first = mean(*between(t, B, t[0], t[0] + period)) - drift * period / 2
    has_risen = abs(bias - first) > LEAST_RISE * np.ptp(steady[1])
    return bool(has_risen and abs(drift) * np.ptp(t) < MOST_DRIFT * abs(bias))


def is_symmetric(t: Array, B: Array) -> bool:
    """Whether the flux falls as it rises, as in a bridge's transformer and unlike in a choke."""
    dt = np.diff(t)
    for values in ((B[1:] + B[:-1]) / 2, np.diff(B) / dt):
        values = values - np.average(values, weights=dt)
        variance, third_moment = (np.average(values**power, weights=dt) for power in (2, 3))
        if abs(third_moment) > MOST_SKEWNESS * variance**1.5:
            return False
    return True
