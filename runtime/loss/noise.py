"""The noise and the stairs of an instrument, which a core would not see but a model would take for fast ripple.

A low-pass filter would round the corners of a converter's flux, and so lose a tenth of its loss. Instead the samples y
are fitted by as few straight pieces as their noise σ allows. The adaptive ridge finds them: it minimises

    Σ (y − x)²/σ² + Σ wₖ·dₖ²        dₖ = xₖ₋₁ − 2·xₖ + xₖ₊₁,  wₖ = CORNER_COST/dₖ² of the round before

so that a bend either vanishes, or costs the same whatever its size.
"""

from typing import NamedTuple

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.corners import with_corners
from hystfmu.loss.sampling import is_even

FEWEST_SAMPLES, FEWEST_STAIRS = 128, 16
CORNER_COST, ROUNDS = 2.0, 30
# In units of σ: a smaller bend is none.
STRAIGHT = 3e-6
# Samples are averaged in groups until the signal moves this many σ from one mean to the next.
LEAST_STEP = 2.0
# Noise under this share of the steps is rounding.
NEGLIGIBLE = 1e-3


class Noise(NamedTuple):
    """`stair` is the height of the stairs if the values are rounded, and otherwise 0."""

    deviation: float
    stair: float


def denoised(t: Array, values: Array) -> Array:
    """A record without its noise, or `values` itself if it has none. Only an instrument samples evenly."""
    return without_noise(values) if is_even(t) else values


def without_noise(values: Array, is_closed: bool = False) -> Array:
    """Even samples as straight pieces, or `values` itself if they have no noise."""
    noise = _noise(values)
    if noise is None:
        return values
    margin = len(values) // 4 * is_closed
    means, group, deviation = _grouped(np.pad(values, margin, "wrap"), noise)
    # The record's ends lie up to two means beyond the first and the last.
    fitted = np.pad(deviation * _straight_pieces(means / deviation), 2, "reflect", reflect_type="odd")
    middles = group * (np.arange(len(fitted)) - 1.5) - 0.5 - margin
    return np.interp(np.arange(len(values)), *with_corners(middles, fitted))


def _noise(values: Array) -> Noise | None:
    """Neighbouring bends have a correlation of −2/3 in noise, and distant ones none. In a fast ripple they have."""
    bends, swing = np.diff(values, 2), np.ptp(values)
    sizes = np.abs(bends)
    if len(values) < FEWEST_SAMPLES or not 1e-9 * swing < sizes.max() < 0.5 * swing:
        return None
    stair, steps = sizes[sizes > 1e-9 * swing].min(), np.diff(values)
    if swing < FEWEST_STAIRS * stair or np.abs(steps / stair - np.rint(steps / stair)).max() > 0.01:
        stair = 0.0
    # The waveform's own corners are kept out of these figures.
    spread = max(np.median(sizes[:: 1 + len(sizes) // 2**16]) / 0.6745, stair / np.sqrt(2))
    if spread < NEGLIGIBLE * np.abs(steps).mean():
        return None
    bends[sizes > 4 * spread] = 0.0
    power, near, *distant = (np.dot(bends[lag:], bends[: len(bends) - lag]) for lag in (0, 1, 3, 4, 5, 6))
    is_noise = near < -0.3 * power and (stair or np.abs(distant).max() < 0.4 * power)
    return Noise(spread / np.sqrt(6), stair) if is_noise else None


def _grouped(values: Array, noise: Noise) -> tuple[Array, int, float]:
    """Means over groups of samples, the size of a group, and the noise of a mean."""
    means, group, deviation = values, 1, noise.deviation
    while len(means) >= FEWEST_SAMPLES:
        if np.mean(np.diff(means) ** 2) > max((LEAST_STEP**2 + 2) * deviation**2, 2 * noise.stair**2):
            break
        means, group = (means[:-1:2] + means[1::2]) / 2, 2 * group
        # Neither stairs nor the noise behind a probe's filter average out as white noise does.
        coarse = _noise(means)
        deviation = max(deviation / np.sqrt(2), noise.stair / np.sqrt(12), coarse.deviation if coarse else 0.0)
    return means, group, deviation


def _straight_pieces(y: Array) -> Array:
    """For noise of size 1."""
    x = _ridge(y, np.full(len(y) - 2, 10.0))
    for _ in range(ROUNDS):
        x = _ridge(y, CORNER_COST / (np.diff(x, 2) ** 2 + STRAIGHT**2))
    return x


def _ridge(y: Array, weights: Array) -> Array:
    from scipy.linalg import solveh_banded

    bands = np.zeros((3, len(y)))
    bands[0] = 1 + np.convolve(weights, [1, 4, 1])
    bands[1, :-1] = np.convolve(weights, [-2, -2])
    bands[2, :-2] = weights
    return np.asarray(solveh_banded(bands, y, lower=True, check_finite=False))
