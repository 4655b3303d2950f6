"""Periods that differ at random, and how many of them to average.

A simulator's steps fall on other parts of each edge and of each ringing. A converter that runs in bursts or without a
clock makes no two cycles alike.
"""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.sampling import between, integral, squared_rate

# A record of fewer periods shows no scatter. Of a longer one the later half counts, up to so many.
FEWEST_PERIODS, MOST_AVERAGED = 16, 512
# The standard error that a mean over periods is to have.
STANDARD_ERROR = 0.001
# Periods are steady if the means of their earlier and later halves differ by less than these shares.
STEADY_RATE, STEADY_LEVEL = 0.005, 0.02
# And if their levels all lie within this share of one period's swing.
MOST_WANDER = 0.1
# Cycles run free if their lengths miss each pattern by this share. It takes so many to tell.
FREE_TIMING, FEWEST_CYCLES = 0.005, 5
# A cycle begins where B rises through this share of its range, which the rest between bursts stays below.
TRIGGER = 0.6


def free_cycles(t: Array, B: Array) -> Array | None:
    """When each cycle or burst of the record's last three quarters begins, if their lengths follow no pattern."""
    quarter, half = np.searchsorted(t, t[0] + (t[-1] - t[0]) * np.array([0.25, 0.5]))
    trigger = B[half:].min() + TRIGGER * np.ptp(B[half:])
    k = quarter + np.flatnonzero((B[quarter:-1] < trigger) & (B[quarter + 1 :] >= trigger))
    if len(k) <= FEWEST_CYCLES:
        return None
    rises = t[k] + (t[k + 1] - t[k]) * (trigger - B[k]) / (B[k + 1] - B[k])
    # Only a burst's first pulse comes after a long wait.
    waits = np.diff(rises, prepend=t[quarter])
    starts = rises[waits > waits[len(waits) // 2 :].max() / 2][-MOST_AVERAGED - 1 :]
    lengths = np.diff(starts)
    if len(lengths) < FEWEST_CYCLES or t[-1] - starts[-1] > 2 * np.median(lengths):
        return None
    late = lengths[len(lengths) // 3 :] / np.median(lengths)
    has_pattern = any(np.abs(late[lag:] - late[:-lag]).mean() < FREE_TIMING for lag in range(1, len(late) // 2 + 1))
    return None if has_pattern else starts


class Scatter:
    """The mean square rate of each period stands for its loss, and `share` is the random part of that.

    The periods lie between the times `edges`. With `drifts`, B is the integral of a voltage, whose level tells nothing.
    """

    def __init__(self, t: Array, B: Array, edges: Array, drifts: bool) -> None:
        t, B = between(t, B, edges[0], edges[-1])
        squares, levels = (
            np.diff(np.interp(edges, t, total)) / np.diff(edges) for total in (squared_rate(t, B), integral(t, B))
        )
        self._squares = squares / (np.median(squares) or 1.0)
        self._levels = 0 * levels if drifts else levels / np.abs(B).max()
        self._swing = np.ptp(B[t >= edges[-2]]) / np.abs(B).max()
        # Second differences hide a trend, and the median hides a step in the load.
        self.share = float(np.median(np.abs(np.diff(self._squares, 2))) / (0.6745 * np.sqrt(6)))

    def periods_to_average(self, fewest: int) -> int:
        """As many as reach the standard error, or else the most that are steady."""
        periods = min(int((self.share / STANDARD_ERROR) ** 2), len(self._squares))
        while periods > fewest and not self._are_steady(periods, self.share):
            periods = periods * 7 // 8
        return max(periods, fewest)

    def random_periods(self) -> tuple[int, float]:
        """The most that are steady and show no slow pattern, as a mains cycle would, and their mean's standard error.

        Both are 0 if those are under half of all.
        """
        periods = len(self._squares)
        while periods >= max(len(self._squares) / 2, FEWEST_CYCLES):
            squares = self._squares[-periods:]
            share = np.diff(squares).std() / np.sqrt(2)
            if self._are_steady(periods, share) and squares.std() < 2 * share + STEADY_RATE:
                return periods, float(share / np.sqrt(periods))
            periods = periods * 7 // 8
        return 0, 0.0

    def _are_steady(self, periods: int, share: float) -> bool:
        squares, levels = (
            np.ptp([half.mean() for half in np.array_split(each[-periods:], 2)])
            for each in (self._squares, self._levels)
        )
        by_chance = 2.5 * share * np.sqrt(4 / periods)
        wanders = np.ptp(self._levels[-periods:]) > MOST_WANDER * self._swing
        return bool(squares < STEADY_RATE + by_chance and levels < STEADY_LEVEL and not wanders)
