"""Closed periods of B in equal steps."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.floats import Array

# As shares of the swing: two values of B are the same, and a record repeats or ends where it began.
SAME, CLOSE = 1e-6, 0.02
# The step from the last sample back to the first may be this many times the largest other step.
LONGEST_WRAP = 1.6
# The last sample is the first again if they differ by less than this share of the steps beside them.
ROUNDED = 0.01
# Harmonics with less than this share of the variance, all together, do not tell one cycle from the next.
NEGLIGIBLE = 1e-5
# In noise no harmonic stands out from the median of its neighbours by more than this factor, in power.
FLAT_SPECTRUM = 30.0
_SEAM = np.array([-2, -1, 0, 1])


def resample(B: Array, samples: int) -> Array:
    """Periods along the last axis on another number of samples, with every harmonic that both grids resolve."""
    count = B.shape[-1]
    if count == samples:
        return B
    weights, gain = _thinning(count, samples)
    if len(weights) > 1:
        B = (B.reshape(-1, len(weights)) @ weights).reshape(*B.shape[:-1], count // len(weights))
    return np.fft.irfft(np.fft.rfft(B)[..., : len(gain)] * gain, samples)


@lru_cache(maxsize=16)
def _thinning(count: int, samples: int) -> tuple[Array, NDArray[np.complex128]]:
    """Means over a few neighbours shorten a long transform. Gives their weights, and the gain that undoes them."""
    size = max(each for each in range(1, 17) if each == 1 or (count % each == 0 and count >= 2 * samples * each))
    harmonics = np.arange((min(count, samples) + 1) // 2)
    response = np.exp(2j * np.pi / count * np.outer(harmonics, np.arange(size))).mean(axis=1)
    return np.full(size, 1 / size), samples * size / count / response


def has_end_point(B: Array) -> NDArray[np.bool_] | None:
    """Which rows end with their first sample again, or None if none does. Refuses rows that are not closed."""
    last, wrap, first = (B.take(_SEAM[1:], axis=1) - B.take(_SEAM[:-1], axis=1)).T
    # The step round the seam is in no doubt if it goes on as one of its neighbours does.
    doubtful = ((wrap - last) ** 2 >= 0.25 * last * last) & ((wrap - first) ** 2 >= 0.25 * first * first)
    if not doubtful.any():
        return None
    steps, swing = np.diff(B[doubtful]), np.ptp(B[doubtful], axis=1)
    last, wrap, first = last[doubtful], wrap[doubtful], first[doubtful]
    longest = np.where(wrap > 0, steps.max(axis=1), -steps.min(axis=1))
    if (is_open := np.abs(wrap) > LONGEST_WRAP * longest + CLOSE / 4 * swing).any():
        row = B[doubtful][is_open.argmax()]
        raise InputError(
            f"B is no closed period: it starts at {row[0]:.4g} T and ends at {row[-1]:.4g} T. Give whole periods, or "
            "give the whole record with its times as t"
        )
    # Beside a pause, one sample more or less changes nothing.
    moves = np.minimum(np.abs(last), np.abs(first))
    repeated = doubtful.copy()
    # Two samples on either side of a reversal can be nearly equal by chance.
    alike = np.where(last * first > 0, ROUNDED * moves, SAME * swing)
    repeated[doubtful] = (np.abs(wrap) <= alike) & (moves > SAME * swing)
    return repeated if repeated.any() else None


def cycles_in(B: Array) -> int:
    """How often one period repeats itself."""
    power = np.abs(np.fft.rfft(B)[1:]) ** 2
    strongest = int(power.argmax()) + 1
    divisors = (count for count in range(strongest, 1, -1) if strongest % count == 0)

    def repeats(count: int) -> bool:
        others = np.delete(power, np.s_[count - 1 :: count])
        return bool(others.sum() <= NEGLIGIBLE * power.sum() or _is_noise(others))

    return next(filter(repeats, divisors), 1)


def first_cycle(B: Array, cycles: int) -> Array:
    """One of the equal cycles in a period, whether or not it has a whole number of samples."""
    if len(B) % cycles == 0:
        return B[: len(B) // cycles]
    samples = len(B) // cycles
    return np.fft.irfft(np.fft.rfft(B)[::cycles] * (samples / len(B)), samples)


def _is_noise(power: Array) -> bool:
    return len(power) > 64 and bool(power.max() < FLAT_SPECTRUM * np.median(power))
