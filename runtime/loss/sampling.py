"""Records in any steps: samples at rising times, joined by straight lines."""

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.reversals import typical_sweep

# Times, and the values at them.
Signal = tuple[Array, Array]

# A cell takes about so many steps through a typical sweep, and one more for each such change of the rate.
STEPS_PER_SWEEP, RATE_STEP = 24, 0.03
# Long steps are cut up only as far as the record stays under this many samples.
MOST_SAMPLES = 4_000_000
# Ends that differ by up to this share of a typical sweep have drifted apart.
MOST_DRIFT = 0.1
# Up to this share of its path, what a flux moves in no time is the rounding of a simulator's shortest steps.
MOST_INSTANT_PATH = 0.05


def integral(t: Array, values: Array) -> Array:
    total = np.zeros(len(t))
    np.cumsum((values[1:] + values[:-1]) * np.diff(t), out=total[1:])
    return total / 2


def mean(t: Array, values: Array) -> float:
    return float(np.trapezoid(values, t) / (t[-1] - t[0]))


def binned(t: Array, total: Array, bins: int) -> Array:
    """The mean rate at which a running total grows in each of so many equal parts of the record."""
    return np.diff(np.interp(np.linspace(t[0], t[-1], bins + 1), t, total)) * (bins / (t[-1] - t[0]))


def path_length(values: Array) -> Array:
    return np.r_[0, np.cumsum(np.abs(np.diff(values)))]


def squared_rate(t: Array, values: Array) -> Array:
    """The running integral of the squared rate, which grows much as the loss does."""
    return np.r_[0, np.cumsum(np.diff(values) ** 2 / np.diff(t))]


def is_even(t: Array) -> bool:
    """An instrument samples evenly, and a simulator that chooses its own steps does not."""
    steps = np.diff(t)
    return bool(np.ptp(steps) < 0.2 * steps.mean())


def distinct(t: Array, values: Array) -> Signal:
    """Simulators write an instant twice at an event. This keeps the later sample."""
    keep = np.append(t[1:] > t[:-1], True)
    return (t, values) if keep.all() else (t[keep], values[keep])


def check_digits(t: Array, values: Array) -> None:
    """Refuse a flux that moves while the time stands still."""
    if len(instants := np.flatnonzero(t[1:] == t[:-1])):
        moves = np.abs(np.diff(values))
        if moves[instants].sum() > MOST_INSTANT_PATH * moves.sum():
            worst = t[instants[moves[instants].argmax()]]
            raise InputError(f"the flux moves while the time stands still, as at {worst:g} s. Save t with more digits")


def between(t: Array, values: Array, start: float, end: float) -> Signal:
    """The record from `start` to `end`. Before its first sample it leads in from its last, as a period does."""
    margin = 1e-9 * (end - start)
    inner = slice(*np.searchsorted(t, [start + margin, end - margin]))
    first, last = np.interp([start, end], t, values)
    first = values[-1] if start < t[0] - margin else first
    return np.r_[start, t[inner], end], np.r_[first, values[inner], last]


def closed(t: Array, B: Array) -> Signal:
    """With B ending where it began. A drift is taken out, and a cycle that was cut off is completed."""
    gap, duration = B[-1] - B[0], t[-1] - t[0]
    if abs(gap) <= MOST_DRIFT * typical_sweep(B)[0]:
        return t, B - gap * ((t - t[0]) / duration - 0.5)
    return np.append(t, t[-1] + duration * abs(gap) / path_length(B)[-1]), np.append(B, B[0])


def regridded(t: Array, B: Array) -> Signal:
    """The same waveform in the steps that a cell needs: fewer where B runs straight, and more between corners."""
    longest = typical_sweep(B)[0] / STEPS_PER_SWEEP
    if not longest:
        return t[[0, -1]], B[[0, -1]]
    steps = np.diff(B)
    rates = steps / np.diff(t)
    speeds = np.abs(rates)
    slow = 0.05 * np.abs(steps).sum() / (t[-1] - t[0])
    bends = np.abs(np.diff(rates)) / (speeds[1:] + speeds[:-1] + slow)
    due = np.floor(np.cumsum(np.abs(steps[:-1]) / longest + bends / RATE_STEP))
    keep = np.r_[True, np.diff(due, prepend=0) > 0, True]
    t, B = t[keep], B[keep]
    parts = np.abs(np.diff(B)) / longest
    parts = np.rint(parts * min(1.0, MOST_SAMPLES / (parts.sum() + 1))).clip(min=1)
    old = np.r_[0, np.cumsum(parts)]
    new = np.arange(old[-1] + 1)
    return np.interp(new, old, t), np.interp(new, old, B)
