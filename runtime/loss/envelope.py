"""What changes slowly in a record of many cycles: a start-up, a mains cycle or bursts."""

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.reversals import large_turns
from hystfmu.loss.sampling import binned, integral, path_length

# Means are taken over so many cycles, three times over, and at least over this share of the record.
SMOOTHING_CYCLES, FINEST = 4, 1 / 512
BINS_PER_SMOOTHING, MOST_POINTS = 16, 2048
# In the units of `Envelope.values`: less than the first is steady, and more than the second is a modulation.
STEADY, MODULATED = 0.01, 0.03
# Also in those units: the speed of a core at rest, and the range within which a steady state may wander.
AT_REST, MOST_WANDER = 0.05, 0.1
# Steady values differ by up to so many times the median of their third differences.
SCATTERS = 12
# The envelope repeats if it differs from its past by less than this share of what it varies.
LOOSEST_MATCH = 0.35
# The past must be on record for this share of a period, or for a close match on so many points.
LEAST_OVERLAP, FEWEST_POINTS = 0.15, 4
# A speed that turns so often and never repeats is no modulation.
ERRATIC_TURNS = 6


class Envelope:
    """`values` are the level of B and its mean speed over some cycles, as shares of their usual sizes, at `times`.

    With `drifts`, B may have any offset and any steady drift, as the integral of a voltage has.
    """

    def __init__(self, t: Array, B: Array, cycles: float, drifts: bool) -> None:
        self.drifts, self.duration = drifts, t[-1] - t[0]
        bins = round(BINS_PER_SMOOTHING / max(SMOOTHING_CYCLES / cycles, FINEST))
        self.smoothing = self.duration * BINS_PER_SMOOTHING / bins
        level, speed = (binned(t, total, bins) for total in (integral(t, B), path_length(B)))
        amplitude = speed.mean() * self.duration / (4 * cycles)
        size = max(np.abs(level[bins // 2 :] - drifts * level.mean()).max(), amplitude * (3 if drifts else 1))
        # The drift is known only from the record's ends, which may lie anywhere in their cycles.
        self._slack = np.array([drifts * 2 * amplitude / size, 0.0])
        box = np.full(BINS_PER_SMOOTHING, 1 / BINS_PER_SMOOTHING)
        kernel = np.convolve(np.convolve(box, box), box)
        self._seam = len(kernel) - 1
        # The last values of `_ring` lead from the record's end round to its start.
        self._ring = np.array(
            [np.convolve(np.r_[x, x[: self._seam + 1]], kernel, "valid") for x in (level / size, speed / speed.mean())]
        )
        every = -(-bins // MOST_POINTS)
        self.values = self._ring[:, : -self._seam - 1][:, ::-every][:, ::-1]
        self.step = every * self.duration / bins
        self.times = t[-1] - self._seam / 2 * self.step / every - self.step * np.arange(self.values.shape[1])[::-1]

    def repetition(self) -> tuple[float, float]:
        """The shortest time after which a modulation repeats, and how much it then differs. (0, 0) if there is none."""
        values, count = self.values, len(self.times)
        lags = np.arange(4, count - FEWEST_POINTS)
        misses, sizes = np.empty((2, len(lags)))
        for k, lag in enumerate(lags.tolist()):
            overlap = min(max(lag, count // 4), count - lag)
            now = values[:, -overlap:]
            change = now - values[:, -overlap - lag : -lag]
            change[0] -= self.drifts * change[0].sum() / overlap
            misses[k] = np.vecdot(change, change).sum() / overlap
            sizes[k] = (np.vecdot(now, now) - now.sum(axis=1) ** 2 / overlap).sum() / overlap
        match = np.sqrt(misses / sizes.clip(min=1e-30))
        # A dip counts only after the envelope has been unlike itself, which a slow trend never is.
        is_dip = (misses[1:-1] <= misses[:-2]) & (misses[1:-1] < misses[2:]) & (np.maximum.accumulate(match) > 1)[1:-1]
        # A record of little more than a period overlaps itself briefly, and must match closely there.
        is_brief = lags * (1 + LEAST_OVERLAP) > count
        tells = (~is_brief & (sizes > MODULATED**2 / 8)) | (self._is_modulated() & (misses < STEADY**2))
        dips = 1 + np.flatnonzero(is_dip & (tells & (match < LOOSEST_MATCH))[1:-1])
        if not len(dips):
            return 0.0, 0.0
        before, at, after = misses[dips - 1], misses[dips], misses[dips + 1]
        shifts = 0.5 * (before - after) / (before - 2 * at + after)
        least = np.sqrt((at - 0.25 * (before - after) * shifts).clip(min=0))
        first = np.argmax(least <= 2 * least.min() + STEADY)
        period = float((lags[dips[first]] + shifts[first]) * self.step)
        return period, self._change_since(period)

    def steady_time(self) -> float:
        """For how long the record's end has not changed. A core at rest is in a pause, and not steady."""
        if self.values[1, -1] < AT_REST:
            return 0.0
        # Jitter scatters the speed, and bends it more within one smoothing than any slow change does.
        speed = self._ring[1, : -self._seam - 1][-max(self._ring.shape[1] // 2, 4 * BINS_PER_SMOOTHING) :]
        scatter = np.median(np.abs(np.diff(speed[:: BINS_PER_SMOOTHING // 2], 3))) / self.values[1, -1]
        changed = np.flatnonzero(self._changes() > np.clip(SCATTERS * scatter, STEADY, 2 * MODULATED))
        return float(self.times[-1] - self.times[changed[-1]]) if len(changed) else float(self.duration)

    def change_within(self, duration: float) -> float:
        return float(self._changes()[self.times >= self.times[-1] - duration].max())

    def wanders(self) -> bool:
        """Whether the later half moves a little about one state, and neither leaves it nor closes in on it."""
        earlier, later = np.array_split(self._deviations()[:, len(self.times) // 2 :], 2, axis=1)
        moved = np.abs(later.mean(axis=1) - earlier.mean(axis=1)).max()
        before, now = (np.ptp(each, axis=1).max() for each in (earlier, later))
        is_stationary = moved < 0.6 * now and 0.6 * before < now < 2.5 * before
        return bool(is_stationary and STEADY < now < MOST_WANDER and not self.is_one_period())

    def erratic_doubt(self) -> float:
        """If the speed of the last three quarters leaps about with no trend, the standard error of its mean square."""
        level, speed = self.values[:, len(self.times) // 4 :]
        turns = len(large_turns(speed, 0.3 * np.ptp(speed))) - 2
        earlier, later = np.array_split(speed, 2)
        has_trend = abs(later.mean() - earlier.mean()) > speed.std() or later.std() < earlier.std() / 2
        if turns < ERRATIC_TURNS or has_trend or np.ptp(speed) < max(np.ptp(level), MOST_WANDER):
            return 0.0
        return float(np.std(speed**2) / np.mean(speed**2) / np.sqrt(turns))

    def is_one_period(self) -> bool:
        """Whether the record is modulated, and its end leads to its start as smoothly as the rest goes."""
        steps = np.abs(np.diff(self._ring))
        seam = steps[:, -self._seam - 1 :].max(axis=1)
        # A start-up is steep too, but only at its beginning.
        inner = steps[:, self._seam : -self._seam - 1].max(axis=1)
        smooth = seam < 1.3 * inner + (0.1 * np.ptp(self.values, axis=1).max() + self._slack) / BINS_PER_SMOOTHING
        return self._is_modulated() and bool(smooth.all())

    def _is_modulated(self) -> bool:
        """A filter that rings after a start-up moves the level alone, by a part of it, and less and less."""
        level, speed = self.values
        early, late = (np.ptp(half) for half in np.array_split(level, 2))
        dies_away = late < 0.4 * early and speed.min() > AT_REST
        return bool((np.ptp(level) > 1 or np.ptp(speed) > 3 * MODULATED) and not dies_away)

    def _change_since(self, period: float) -> float:
        """The median by the path of B, since a start-up or a zero crossing makes a small part of a period differ."""
        late = self.times >= max(self.times[-1] - period, self.times[0] + period)
        earlier = np.array([np.interp(self.times[late] - period, self.times, each) for each in self.values])
        change = self.values[:, late] - earlier
        change[0] -= self.drifts * change[0].mean()
        path = np.maximum(self.values[1, late], earlier[1]) + 1e-9
        return float(np.quantile(np.hypot(*change), 0.5, weights=path, method="inverted_cdf"))

    def _deviations(self) -> Array:
        """Of the level and the speed from their last values."""
        level, speed = self.values
        if self.drifts:
            late = slice(3 * len(level) // 4, None)
            level = level - np.polynomial.Polynomial.fit(self.times[late], level[late], 1)(self.times)
        return np.array([level - level[-1], (speed - speed[-1]) / max(speed[-1], AT_REST)])

    def _changes(self) -> Array:
        return np.asarray(np.abs(self._deviations()).max(axis=0))
