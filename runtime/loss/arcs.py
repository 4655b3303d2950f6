"""Where a waveform is smooth, the straight line between two samples cuts off an arc.

Over a step of the length h, the arc is the parabola that lies 4·s·(1 − s)·height above that line, at the share s of the
step. Its height is −h²/8 times the second derivative.
"""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.reversals import typical_sweep
from hystfmu.loss.sampling import squared_rate

# A record with fewer samples in a cycle lists the corners of straight lines.
SAMPLES_OF_A_CURVE = 10
# A step that is longer than a neighbour by more than this factor is a straight side of the waveform.
STRAIGHT_SIDE = 3.0
# An arc is drawn in so many pieces, if its rate changes by more than this share of the record's RMS rate.
PIECES, LEAST_BEND = 4, 0.03
# The coarseness is the mean square of the rate's change within a step, over that of the rate: for a sine, (ω·h)².
# In converters simulated by ngspice, the loss moved with the step by over 1% from the first of these on.
COARSE, FINE = 0.006, 0.003
# A half wave of so many steps is no ringing, whose errors add up from wave to wave, and so it weighs less.
MANY_STEPS, GENTLE_WEIGHT = 16, 0.25


def lists_corners(values: Array) -> bool:
    return len(values) < SAMPLES_OF_A_CURVE * max(typical_sweep(values)[1], 1)


def arc_heights(t: Array, values: Array) -> Array:
    """Of each step, at distinct times. It is 0 unless the waveform bends the same way at both ends of the step."""
    dt, heights = np.diff(t), np.zeros(len(t) - 1)
    curvature = 2 * np.diff(np.diff(values) / dt) / (dt[1:] + dt[:-1])
    is_curved = (curvature[:-1] * curvature[1:] > 0) & (dt[1:-1] < STRAIGHT_SIDE * np.minimum(dt[:-2], dt[2:]))
    steps = 1 + np.flatnonzero(is_curved)
    before, after = curvature[steps - 1], curvature[steps]
    # The gentler end limits the mean, so that a corner does not bend the side that leads to it.
    size = np.minimum(np.abs(before + after) / 2, 2 * np.minimum(np.abs(before), np.abs(after)))
    heights[steps] = -np.copysign(size, before) * dt[steps] ** 2 / 8
    return heights


def arc_areas(t: Array, values: Array) -> Array:
    """What the trapezoidal rule's integral lacks at each time."""
    return np.r_[0, np.cumsum(2 / 3 * arc_heights(t, values) * np.diff(t))]


def with_arcs(t: Array, values: Array) -> tuple[Array, Array]:
    """With more samples, on the arcs."""
    heights, dt = arc_heights(t, values), np.diff(t)
    rms_rate = np.sqrt(squared_rate(t, values)[-1] / (t[-1] - t[0]))
    steps = np.flatnonzero(8 * np.abs(heights) > LEAST_BEND * rms_rate * dt)
    if not len(steps) or lists_corners(values):
        return t, values
    shares = np.tile(np.arange(1, PIECES) / PIECES, len(steps))
    steps = steps.repeat(PIECES - 1)
    on_arcs = values[steps] + shares * (values[steps + 1] - values[steps] + 4 * (1 - shares) * heights[steps])
    return np.insert(t, steps + 1, t[steps] + shares * dt[steps]), np.insert(values, steps + 1, on_arcs)


def advised_step(t: Array, values: Array) -> float | None:
    """The step that a simulator needs to follow the curves of this record, or None if its steps were short enough."""
    heights = arc_heights(t, values)
    heights, dt = heights[heights != 0], np.diff(t)[heights != 0]
    half_waves = np.cumsum(np.diff(np.sign(heights), prepend=0) != 0)
    bends = (8 * heights) ** 2 / dt * np.where(np.bincount(half_waves)[half_waves] < MANY_STEPS, 1, GENTLE_WEIGHT)
    coarseness = bends.sum() / (squared_rate(t, values)[-1] or 1.0)
    if coarseness < COARSE or lists_corners(values):
        return None
    return float(np.average(dt, weights=bends) * np.sqrt(FINE / coarseness))
