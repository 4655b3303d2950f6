"""Finds the stretch of a record that stands for the steady state: whole periods at its end, after any start-up."""

from typing import NamedTuple

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.arcs import SAMPLES_OF_A_CURVE, advised_step
from hystfmu.loss.corners import with_corners
from hystfmu.loss.envelope import STEADY, Envelope
from hystfmu.loss.periods import CLOSE, LONGEST_WRAP, SAME
from hystfmu.loss.repetition import PastComparison
from hystfmu.loss.reversals import typical_sweep
from hystfmu.loss.sampling import between, distinct, is_even
from hystfmu.loss.scatter import FEWEST_PERIODS, MOST_AVERAGED, Scatter, free_cycles

# A record of many cycles has an envelope. A period of some cycles need not hold a whole number of them.
MANY_CYCLES, SOME_CYCLES = 40, 8
# An envelope has settled if it is steady over this share of the record. If it changes there by more than
# UNSETTLED that is worth a warning, and more than TRANSIENT is no steady state at all.
LAST_SHARE, UNSETTLED, TRANSIENT = 0.1, 0.02, 0.15
# Periods that scatter by more than the first share are worth a warning, and a mean that is in doubt by the second.
ERRATIC, DOUBTFUL = 0.02, 0.01
# The mean is taken over up to so many periods, and over more only if they scatter.
MOST_PERIODS = 32
# A record has a period if this share of it repeats.
REPEATING = 1 / 3


class Stretch(NamedTuple):
    """Whole periods of a record.

    Attributes:
        change: the share by which the record still changes towards its end.
        scatter: the share by which its mean square rate varies at random from period to period.
        doubt: the standard error of a mean over cycles that differ by their nature, as a share.
        advised_step: in s, if the simulator's steps were too long for the curves of the flux.
    """

    start: float
    end: float
    periods: int = 1
    change: float = 0.0
    scatter: float = 0.0
    doubt: float = 0.0
    advised_step: float | None = None

    @property
    def period(self) -> float:
        return (self.end - self.start) / self.periods

    def warnings(self) -> list[str]:
        found = []
        if self.change > UNSETTLED:
            found.append(
                f"The record has not settled: it still changes by {self.change:.0%} towards its end. Give a longer one"
            )
        if self.doubt > DOUBTFUL:
            found.append(f"The cycles differ, which leaves their mean in doubt by {self.doubt:.0%}. Give more of them")
        if self.advised_step:
            found.append(
                "The simulator's steps are too long for the ringing or the curves of this flux, which may change with "
                f"them. Simulate with steps of at most {self.advised_step:.0e} s, or damp what the real circuit damps"
            )
        elif self.scatter > ERRATIC:
            found.append(
                f"The periods scatter by {self.scatter:.0%}, as when a simulator's steps are too long for its edges or "
                "its ringing. Their mean was taken, but the flux itself may change with a shorter step"
            )
        return found


def steady_stretch(t: Array, B: Array, f: float | None = None, drifts: bool = False) -> Stretch:
    """The times `t` must be distinct. `f` is the frequency with which all repeats, if it is known.

    With `drifts`, B is the integral of a voltage, and may have any offset and a steady drift.
    """
    stretch = _last_periods(t, B, f, drifts)
    t, B = between(t, B, max(stretch.start, t[0]), stretch.end)
    if len(t) < SAMPLES_OF_A_CURVE or is_even(t[1:-1]):
        return stretch
    return stretch._replace(advised_step=advised_step(*distinct(*with_corners(t, B))))


def _last_periods(t: Array, B: Array, f: float | None, drifts: bool) -> Stretch:
    duration = t[-1] - t[0]
    level = B - (B[-1] - B[0]) * (t - t[0]) / duration if drifts else B
    cycles = typical_sweep(level)[1]
    envelope = Envelope(t, level, cycles, drifts) if cycles >= MANY_CYCLES else None
    if f:
        return _averaging(t, level, _of_frequency(t, B, f, envelope, drifts), drifts, is_exact=True)
    whole = _as_one_period(t, B)
    if whole and np.ptp(B[t <= t[0] + duration / 2]) <= CLOSE * np.ptp(B):  # a pause, and then a burst
        return whole
    if found := _of_free_cycles(t, level, drifts):
        return found
    found = _of_many_cycles(t, level, envelope) if envelope else _of_few_cycles(t, level, whole, drifts)
    if not found:
        raise InputError(
            "the record is no closed period and does not settle into one. Give whole periods, such as a whole mains "
            "cycle, or a longer record. If it ends with a whole period, give its frequency f"
        )
    return _averaging(t, level, found, drifts, is_exact=False)


def _averaging(t: Array, B: Array, stretch: Stretch, drifts: bool, is_exact: bool) -> Stretch:
    """With as many more periods as their scatter calls for. `is_exact` tells that the period was given."""
    if t[-1] - t[0] < FEWEST_PERIODS * stretch.period or stretch.change > UNSETTLED:
        return stretch
    count = min(int((t[-1] - t[0]) / (2 * stretch.period)), MOST_AVERAGED)
    scatter = Scatter(t, B, t[-1] - stretch.period * np.arange(count, -1, -1), drifts)
    periods = scatter.periods_to_average(stretch.periods)
    length = periods * stretch.period
    if periods > stretch.periods and not is_exact:
        length = PastComparison(*between(t, B, max(t[0], t[-1] - 2 * length), t[-1]), drifts).length_of(
            periods, stretch.period
        )
    return stretch._replace(start=stretch.end - length, periods=periods, scatter=scatter.share)


def _as_one_period(t: Array, B: Array) -> Stretch | None:
    """If the record ends where it began, or one step short of that."""
    gap, swing = B[0] - B[-1], np.ptp(B)
    if abs(gap) > SAME * swing and len(t) > 8:
        dt, end_steps = np.diff(t), B[[1, -1]] - B[[0, -2]]
        if np.ptp(dt) < 0.1 * dt[0]:
            if 0.3 * np.abs(end_steps).min() < abs(gap) <= LONGEST_WRAP * np.abs(end_steps).max():
                return Stretch(t[0] - dt[0], t[-1])
        elif abs(gap) > CLOSE * swing and (gap * end_steps > 0).all():
            missing = gap / np.mean(end_steps / dt[[0, -1]])
            if missing < min(LONGEST_WRAP * dt.max(), 0.05 * (t[-1] - t[0])):
                return Stretch(t[0] - missing, t[-1])
    return Stretch(t[0], t[-1]) if abs(gap) <= CLOSE * swing else None


def _of_frequency(t: Array, B: Array, f: float, envelope: Envelope | None, drifts: bool) -> Stretch:
    period, duration = 1 / f, t[-1] - t[0]
    if period - duration > LONGEST_WRAP * np.diff(t).max() or period > 1.25 * duration:
        raise InputError(f"the record lasts {duration:.6g} s, which is less than a period of {period:.6g} s")
    if envelope and period < duration / 4 and not (_has_settled(envelope) or envelope.wanders()):
        slow, change = envelope.repetition()
        if (slow > 2 * period and change < UNSETTLED) or (not slow and envelope.is_one_period()):
            raise InputError(
                f"the record is modulated over {slow or duration:.4g} s, so its last {period:.4g} s do not stand for "
                "it. Leave f out, or give the frequency with which all repeats, such as that of the mains"
            )
    last = between(t, B, t[-1] - period, t[-1])[1]
    sweep, cycles = typical_sweep(last)
    if drifts and duration > 1.5 * period:
        repeats = cycles > SOME_CYCLES or PastComparison(t, B, drifts).is_loosely_alike(period)
    else:
        repeats = abs(last[-1] - last[0]) <= 5 * CLOSE * np.ptp(last) + sweep * (cycles > SOME_CYCLES)
    if not repeats:
        raise InputError(f"the record does not repeat after {period:.6g} s: check f, or leave it out")
    if not envelope or period >= duration / MANY_CYCLES:
        return Stretch(t[-1] - period, t[-1])
    if envelope.wanders():
        periods = int(duration / (2 * period))
        return Stretch(t[-1] - periods * period, t[-1], periods)
    return Stretch(t[-1] - period, t[-1], change=envelope.change_within(LAST_SHARE * duration))


def _has_settled(envelope: Envelope) -> bool:
    """For so long that it cannot be a part of a modulation that repeats within the record."""
    return envelope.steady_time() > envelope.duration / 2


def _of_free_cycles(t: Array, B: Array, drifts: bool) -> Stretch | None:
    """The bursts or the cycles of a converter without a clock. No two are alike, so all count that are steady."""
    if (starts := free_cycles(t, B)) is None:
        return None
    periods, doubt = Scatter(t, B, starts, drifts).random_periods()
    return Stretch(starts[-periods - 1], starts[-1], periods, doubt=doubt) if periods else None


def _of_many_cycles(t: Array, B: Array, envelope: Envelope) -> Stretch | None:
    end, duration, steady = t[-1], envelope.duration, envelope.steady_time()

    def last_cycles(length: float, change: float, most: float = np.inf) -> Stretch | None:
        """Whole switching periods over about this length, or at most so many if they are all alike."""
        late = PastComparison(*between(t, B, end - min(max(2 * length, duration / 8), duration), end), envelope.drifts)
        period, share = late.repetition()
        if not (period := period or late.loose_repetition()):
            return None
        periods = int(np.clip(round(length / period), 1, most if share > 0.5 else np.inf))
        return Stretch(end - late.length_of(periods, period), end, periods, change)

    slow, change = (0.0, 0.0) if _has_settled(envelope) else envelope.repetition()
    if slow:
        # A filter that still rings, or some mains ripple, leaves a converter its own period.
        if envelope.change_within(slow) < TRANSIENT and (found := last_cycles(slow, change)) and found.periods > 4:
            return found
        periods = int(np.clip(duration / 4 // slow, 1, MOST_PERIODS)) if change < STEADY / 2 else 1
        return Stretch(end - periods * slow, end, periods, change)
    if envelope.wanders() and (found := last_cycles(duration / 2, 0.0)):
        return found
    # The crest of a mains cycle is steady for a while too.
    if steady > LAST_SHARE * duration * (2 if envelope.is_one_period() else 1):
        # With no period, the switching is spread or chaotic.
        return last_cycles(steady / 2, 0.0, MOST_PERIODS) or Stretch(end - steady / 2, end)
    if doubt := envelope.erratic_doubt():
        return Stretch(t[0] + duration / 4, end, doubt=doubt)
    if envelope.is_one_period():
        return Stretch(t[0], end)
    change = envelope.change_within(LAST_SHARE * duration)
    if change > TRANSIENT or (change > UNSETTLED and envelope.change_within(duration / 2) > 2 * TRANSIENT):
        return None
    return last_cycles(max(steady, envelope.smoothing), change, MOST_PERIODS)


def _of_few_cycles(t: Array, B: Array, whole: Stretch | None, drifts: bool) -> Stretch | None:
    if not np.ptp(B):
        return whole
    record = PastComparison(t, B, drifts)
    period, share = record.repetition()
    if share > REPEATING:
        periods, most = 1, share * record.duration / (2 * period)
        while periods + 1 <= most and record.difference(t[-1] - (periods + 1) * period, period) < STEADY / 2:
            periods += 1
        return Stretch(t[-1] - record.length_of(periods, period), t[-1], periods)
    period = period or record.loose_repetition()
    if not period:
        return whole
    change = record.difference(t[-1] - 2 * period, period)
    # In one period of many cycles, the first follows the last as any other follows its neighbour.
    if record.difference(t[0], period) < 3 * max(change, record.difference(t[0], period, t[0] + period)) + UNSETTLED:
        varies = max(record.difference(start, period) for start in np.linspace(t[0], t[-1] - period, 8))
        if whole or varies > max(2 * TRANSIENT, 3 * record.difference(t[0], period)):
            return whole or Stretch(t[0], t[-1])
    return Stretch(t[-1] - period, t[-1], change=change) if change < TRANSIENT / 2 else None
