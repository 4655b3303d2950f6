"""The period of a record: the shift after which it is like its own past."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.envelope import LEAST_OVERLAP
from hystfmu.loss.periods import CLOSE
from hystfmu.loss.reversals import large_turns, typical_sweep
from hystfmu.loss.sampling import between, mean, path_length

# So many of the last cycles are tried as the start of the last period.
MOST_CANDIDATES = 64
# As shares of the swing: how much a period that still changes may differ from the one before, in shape and level.
LOOSE_SHAPE, LOOSE_LEVEL = 0.05, 0.25


class PastComparison:
    """A record against its own past. With `drifts`, B may have any offset and any steady drift."""

    def __init__(self, t: Array, B: Array, drifts: bool) -> None:
        self.t, self.B, self.drifts, self.duration = t, B, drifts, t[-1] - t[0]
        self.sweep, cycles = typical_sweep(B[np.searchsorted(t, t[0] + self.duration / 4, "right") - 1 :])
        self.samples = int(np.clip(64 * cycles, 2048, 2**16))

    def repetition(self) -> tuple[float, float]:
        """The shortest period with which the most of the record repeats, and the share of it that does."""
        shares = {0.0: 0.0}
        for period in self._candidates():
            shares[period] = self._alike_share(period)
            if shares[period] > 0.9:
                break
        return next(each for each in shares.items() if each[1] >= 0.8 * max(shares.values()))

    def loose_repetition(self) -> float:
        return next(
            (each for each in self._candidates() if 2 * each <= self.duration and self.is_loosely_alike(each)), 0.0
        )

    def is_loosely_alike(self, period: float) -> bool:
        now, earlier = self._now_and_earlier(period, period)[1:]
        change, swing = now - earlier, np.ptp(now - (now[-1] - now[0]) * np.linspace(0, 1, len(now)))
        return bool(change.std() < LOOSE_SHAPE * swing and (self.drifts or abs(change.mean()) < LOOSE_LEVEL * swing))

    def length_of(self, periods: int, period: float) -> float:
        """Of the last so many. Finding half as many first keeps each guess well within a period of the truth."""
        if periods == 1:
            return period
        guess = self.length_of(periods // 2, period) * periods / (periods // 2)
        return self._refined(guess, period) or min(guess, self.duration)

    def difference(self, start: float, period: float, other_start: float | None = None) -> float:
        """The share by which the level or the path of the period from `start` differs from another, or the last."""
        starts = (start, self.t[-1] - period if other_start is None else other_start)
        one, other = (between(self.t, self.B, max(each, self.t[0]), each + period) for each in starts)
        paths = [path_length(B)[-1] for _, B in (one, other)]
        level = 0.0 if self.drifts else abs(mean(*one) - mean(*other)) / (np.abs(other[1]).max() or 1.0)
        return max(level, abs(paths[0] - paths[1]) / (max(paths) or 1.0))

    def _candidates(self) -> Iterator[float]:
        """Periods in rising order. Ringing has many sweeps of its own, so the largest are also tried by themselves."""
        late_swing = np.ptp(self.B[len(self.B) // 2 :])
        sizes = [self.sweep, *([late_swing] if late_swing > 2 * self.sweep else [])]
        known = 0.0
        for guess in sorted(lag for size in sizes if size for lag in self._lags_of_sweeps(0.3 * size)):
            if guess > 1.001 * known and (period := self._refined(guess, guess)) > 1.001 * known:
                yield (known := period)

    def _lags_of_sweeps(self, least: float) -> list[float]:
        """How long before the middles of the last two sweeps the earlier ones of their direction had theirs."""
        turns = large_turns(self.B, least)[-2 * MOST_CANDIDATES :]
        middles = np.array([self._middle(*each) for each in pairwise(turns)])
        return [lag for k in (1, 2) if len(middles) >= k + 2 for lag in middles[-k] - middles[-k - 2 :: -2]]

    def _middle(self, first: int, last: int) -> float:
        """The time at which the sweep between these samples first passes its middle."""
        way = (self.B[first : last + 1] - (self.B[first] + self.B[last]) / 2) * (self.B[last] - self.B[first])
        past = first + max(int(np.argmax(way > 0)), 1)
        before, after = way[past - first - 1 : past - first + 1]
        return float(self.t[past - 1] + (self.t[past] - self.t[past - 1]) * before / ((before - after) or 1.0))

    def _now_and_earlier(self, lag: float, length: float) -> tuple[Array, Array, Array]:
        times = np.linspace(max(self.t[-1] - length, self.t[0] + lag), self.t[-1], 512)
        return times, np.interp(times, self.t, self.B), np.interp(times - lag, self.t, self.B)

    def _refined(self, guess: float, length: float) -> float:
        """The lag near `guess` at which the last `length` of the record matches best, by Gauss-Newton steps. Or 0."""
        lag, longest = guess, self.duration / (1 + LEAST_OVERLAP * (3 if self.drifts else 1))
        for _ in range(10):
            times, now, earlier = self._now_and_earlier(lag := min(lag, longest), length)
            rate = np.gradient(earlier, times[1] - times[0])
            rate -= self.drifts * rate.mean()
            step = np.dot(earlier - now, rate) / (np.dot(rate, rate) or np.inf)
            lag += np.clip(step, -0.1 * length, 0.1 * length)
            if abs(step) < 1e-7 * length:
                break
        return float(lag) if abs(lag - guess) < 0.4 * length and lag <= longest else 0.0

    def _alike_share(self, period: float) -> float:
        times = np.linspace(self.t[0] + period, self.t[-1], self.samples)
        change = np.interp(times, self.t, self.B) - np.interp(times - period, self.t, self.B)
        last = int(np.count_nonzero(times > self.t[-1] - period))
        drift = self.drifts * change[-last:].mean()
        t, B = between(self.t, self.B, self.t[-1] - period, self.t[-1])
        swing = np.ptp(B - drift * (t - t[0]) / period)
        squares = np.r_[0, np.cumsum((change - drift) ** 2)]
        unlike = np.flatnonzero(squares[last:] - squares[:-last] > last * (CLOSE * swing) ** 2)
        if swing <= 0.3 * self.sweep or (len(unlike) and unlike[-1] == self.samples - last):
            return 0.0
        return float((self.t[-1] - times[unlike[-1]] + period) / self.duration) if len(unlike) else 1.0
