"""A simulator's periods differ at random, since its steps fall on other parts of each edge and of each ringing."""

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


class Scatter:
    """The mean square rate of each period stands for its loss, and `share` is the random part of that.

    With `drifts`, B is the integral of a voltage, whose level tells nothing.
    """

    def __init__(self, t: Array, B: Array, period: float, drifts: bool) -> None:
        count = min(int((t[-1] - t[0]) / (2 * period)), MOST_AVERAGED)
        edges = t[-1] - period * np.arange(count, -1, -1)
        t, B = between(t, B, edges[0], edges[-1])
        squares, sums = (np.diff(np.interp(edges, t, total)) for total in (squared_rate(t, B), integral(t, B)))
        self._squares = squares / (np.median(squares) or 1.0)
        self._levels = np.zeros(count) if drifts else sums / (period * np.abs(B).max())
        self._swing = np.ptp(B[t >= edges[-2]]) / np.abs(B).max()
        # Second differences hide a trend, and the median hides a step in the load.
        self.share = float(np.median(np.abs(np.diff(self._squares, 2))) / (0.6745 * np.sqrt(6)))

    def periods_to_average(self, fewest: int) -> int:
        """As many as reach the standard error, or else the most that are steady."""
        periods = min(int((self.share / STANDARD_ERROR) ** 2), len(self._squares))
        while periods > fewest and not self._are_steady(periods):
            periods = periods * 7 // 8
        return max(periods, fewest)

    def _are_steady(self, periods: int) -> bool:
        squares, levels = (
            np.ptp([half.mean() for half in np.array_split(each[-periods:], 2)])
            for each in (self._squares, self._levels)
        )
        by_chance = 2.5 * self.share * np.sqrt(4 / periods)
        wanders = np.ptp(self._levels[-periods:]) > MOST_WANDER * self._swing
        return bool(squares < STEADY_RATE + by_chance and levels < STEADY_LEVEL and not wanders)
