"""What a winding's current tells of the flux: its bias, and whether other windings carry current too."""

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.reversals import typical_sweep
from hystfmu.loss.sampling import Signal, binned, integral, path_length

# The voltage sets what B does within so many cycles, and the current what it does more slowly.
SLOW_CYCLES = 8
# Correlations of the current with the flux: that of a linear inductor, and of a core that is lossy or saturates.
LINEAR, RELATED = 0.95, 0.7
# A linear inductor's flux misses L·i by less than this share, on so many means.
MOST_MISFIT, FITTED_MEANS = 0.05, 2**14
# A current is idle below this share of its peak, and no bias if its mean is below that share of its swing.
IDLE, NO_BIAS = 0.1, 0.01
# Means over so many parts of a cycle show a current without its ringing.
CYCLE_BINS = 64
# A current jumps if it makes this share of its swing within three of so many parts of its pulse.
JUMP, PULSE_BINS = 0.7, 32
FINEST_BINS = 2**16
ALL_CURRENTS = "Give each winding's current and turns, as in --i 'I(L1)' --i 'I(L2)' --turns 36 6"


class CurrentFit:
    """The ripple of a current against that of the flux which the voltage gives, over the same whole periods.

    Attributes:
        B_per_ampere: is negative if the two were taken in opposite directions.
        is_pulsed: the current follows the flux only while it flows, as in a flyback's winding.
        sets_bias: is false for a current with no mean that does not follow the flux, as under a transformer's load.
    """

    def __init__(self, flux: Signal, current: Signal, periods: int, knows_core: bool) -> None:
        cycles = typical_sweep(flux[1])[1]
        self._grid = np.linspace(flux[0][0], flux[0][-1], int(np.clip(128 * cycles, 4096, 2**19)))
        self._parts = max(int(cycles / SLOW_CYCLES), 1) if periods < cycles / 4 else periods
        self._i = i = np.interp(self._grid, *current)
        self._follows, self.is_pulsed, self.sets_bias = np.ones(len(i), bool), False, True
        likeness, self.B_per_ampere = self.compare(*flux)
        if abs(likeness) >= LINEAR:
            return
        width = 1 + 2 * int(len(i) / cycles / CYCLE_BINS)
        level = np.convolve(i, np.full(width, 1 / width), "same")
        if knows_core and _is_pulsed(level):
            self._follows, self.is_pulsed = np.convolve(_is_idle(level), np.ones(2 * width + 1), "same") == 0, True
            likeness, self.B_per_ampere = self.compare(*flux)
        if knows_core and abs(likeness) >= RELATED:
            return
        self.sets_bias = False
        if abs(i.mean()) > NO_BIAS * np.ptp(i):
            raise InputError(
                "the current does not follow the flux as an inductor's does, so the bias is unknown. Check that the "
                f"voltage is that across the winding. {ALL_CURRENTS}, each into its dotted end. Or give the core's "
                "--inductance or --gap, if it is a flyback or saturates, or the bias with --B-dc"
            )

    def compare(self, t: Array, B: Array) -> tuple[float, float]:
        """The correlation of the ripples of B and the current, and B per ampere."""
        B, i = ((x - self._slow(x, self._grid))[self._follows] for x in (np.interp(self._grid, t, B), self._i))
        product = np.dot(B, i)
        return (product / np.sqrt(np.dot(B, B) * np.dot(i, i)), np.dot(B, B) / product) if product else (0.0, 0.0)

    def joined(self, of_voltage: Signal, of_current: Signal) -> Array:
        """The fast part of the one flux on the slow part of the other, at the times of the first."""
        t, B = of_voltage[0], of_voltage[1] * np.sign(self.B_per_ampere)
        return B + self._slow(np.interp(self._grid, *of_current) - np.interp(self._grid, t, B), t)

    def _slow(self, values: Array, at: Array) -> Array:
        """Means of values on the grid over some cycles each, where the current follows the flux."""
        starts = np.linspace(0, len(values), self._parts, endpoint=False).astype(int)
        counts, times, sums = (np.add.reduceat(self._follows * each, starts) for each in (1, self._grid, values))
        some = counts > 0
        return np.interp(at, times[some] / counts[some], sums[some] / counts[some])


def held_by_current(t: Array, B: Array, i: Array) -> Array | None:
    """The integral B of a linear inductor's voltage, less its offset, its drift and its resistive part. Or None."""
    charge, shares = integral(t, i), (np.arange(FITTED_MEANS) + 0.5) / FITTED_MEANS
    if len(t) > FITTED_MEANS:  # means hide ringing
        current, flux = (binned(t, total, FITTED_MEANS) for total in (charge, integral(t, B)))
    else:
        current, flux = (np.interp(t[0] + shares * (t[-1] - t[0]), t, each) for each in (i, B))
    resistive = (np.cumsum(current) - current / 2) * ((t[-1] - t[0]) / FITTED_MEANS)
    basis = np.column_stack([current, resistive, shares, np.ones(FITTED_MEANS)])
    sizes = np.abs(basis).max(axis=0).clip(min=1e-300)
    weights = np.linalg.lstsq(basis / sizes, flux)[0] / sizes
    if np.std(flux - basis @ weights) >= MOST_MISFIT * np.std(weights[0] * current):
        return None
    return np.asarray(B - weights[1] * charge - weights[2] * (t - t[0]) / (t[-1] - t[0]) - weights[3])


def check_for_jumps(t: Array, i: Array) -> None:
    """Refuse a current that falls to zero at once and then idles or rings, as that of a flyback's winding does."""
    if typical_sweep(i)[1] > SLOW_CYCLES:
        first = max(np.searchsorted(t, (t[0] + t[-1]) / 2) - 1, len(t) - FINEST_BINS)
        t, i = t[first:], i[first:]
    fine = np.union1d(t, np.linspace(t[0], t[-1], FINEST_BINS))  # or a long step would be a stair
    t, i = fine, np.interp(fine, t, i)
    charge = integral(t, i)
    width, pulses = _pulses(~_is_idle(binned(t, charge, FINEST_BINS)))
    bins = min(round(PULSE_BINS / width), FINEST_BINS)
    level, speed = (binned(t, total, bins) for total in (charge, path_length(i)))
    if np.abs(level[3:] - level[:-3]).max() <= JUMP * np.ptp(level) or not _is_pulsed(level):
        return
    # Between bursts of many cycles, a current is still.
    is_burst = typical_sweep(i)[1] > 2 * pulses and np.median(speed[_is_idle(level)]) < 0.02 * speed.mean()
    if not is_burst:
        raise InputError(
            f"the current jumps to zero, which a core's flux cannot. {ALL_CURRENTS}, or add the voltage with --v"
        )


def _pulses(flows: NDArray[np.bool_]) -> tuple[float, float]:
    """The share of the record that a typical pulse lasts, and how many such pulses the current flows for."""
    lengths = np.diff(np.flatnonzero(np.diff(flows, prepend=False, append=False)))[::2]
    typical = np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf")
    return typical / len(flows), lengths.sum() / typical


def _is_idle(i: Array) -> NDArray[np.bool_]:
    return np.abs(i) < IDLE * np.quantile(np.abs(i), 0.99)


def _is_pulsed(i: Array) -> bool:
    """Whether a current in even steps flows one way, and is idle for a part of the time."""
    return bool(_is_idle(i).mean() > 0.25 and abs(i.mean()) > 0.7 * np.abs(i).mean())
