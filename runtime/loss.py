"""Mean core loss from one period of flux density."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hystfmu.errors import InputError
from hystfmu.files import StrPath
from hystfmu.predictor import Predictor
from hystfmu.program.parameters import numbers

Array = NDArray[np.float64]

FEWEST_SAMPLES = 16
# No core comes near these, so a larger value is in another unit.
MAX_RMS_FLUX, MAX_FREQUENCY = 3.0, 1e10
# The share of B's variance that may lie in harmonics too high for the model: 3% of its RMS.
MAX_UNSEEN = 1e-3
# Waveforms go through in blocks of this many values, which stay in the processor's cache.
_BLOCK = 2**18


def core_loss(
    model: StrPath, B: ArrayLike, f: ArrayLike, T_degC: ArrayLike, H_dc: ArrayLike = 0.0
) -> Array | np.float64:
    """The mean loss density in W/m³ of a core in the steady state.

    Args:
        model: a shipped ferrite, such as "N87" or "loss:N87", or the path of a `loss` model.
        B: (..., samples) in T: one period in equal steps, without its end point. Its mean is ignored.
        f, T_degC, H_dc: the frequency in Hz, the temperature and the bias in A/m. They broadcast with the
            leading axes of `B`, and the result has the common shape.
    """
    predictor = _open(model)
    B = numbers("B", B)
    if B.ndim == 0 or B.shape[-1] < FEWEST_SAMPLES:
        raise InputError(
            f"B has the shape {B.shape}, but its last axis must hold one period in at least {FEWEST_SAMPLES} equal "
            "steps. Fill in a waveform given by its corners with numpy.interp"
        )
    given = [numbers("f", f), numbers("T_degC", T_degC), numbers("H_dc", H_dc)]
    try:
        shape = np.broadcast(B[..., 0], *given).shape
    except ValueError:
        shapes = ", ".join(str(each.shape) for each in given)
        raise InputError(f"f, T_degC and H_dc have the shapes {shapes}, which do not fit {B.shape[:-1]} of B") from None
    conditions = np.empty((3, *shape))
    conditions[0], conditions[1], conditions[2] = given
    conditions = conditions.reshape(3, -1)
    if not conditions.size:
        return np.empty(shape)
    _check_conditions(conditions)

    waves = B.reshape(-1, B.shape[-1])
    which = None if B.shape[:-1] == shape else np.broadcast_to(np.arange(len(waves)).reshape(B.shape[:-1]), shape).flat
    loss, rows = np.empty(conditions.shape[1]), 1 + _BLOCK // max(B.shape[-1], predictor.samples)
    for first in range(0, len(loss), rows):
        block = slice(first, first + rows)
        seen = _as_seen(waves[block] if which is None else waves[which[block]], predictor.samples)
        loss[block] = predictor(seen, *conditions[:, block])
    return loss.reshape(shape)[()]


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


def _open(model: StrPath) -> Predictor:
    path = Path(model)
    if path.is_file():
        # A file that is written again is loaded again.
        status = path.stat()
        return _predictor(str(path), (status.st_ino, status.st_mtime_ns, status.st_size))
    name = str(model)
    return _predictor(name if ":" in name or path.suffix else f"loss:{name}", None)


@lru_cache(maxsize=32)
def _predictor(name: str, version: tuple[int, ...] | None) -> Predictor:
    return Predictor(name)


def _check_conditions(conditions: Array) -> None:
    low, high = conditions.min(axis=1).tolist(), conditions.max(axis=1).tolist()
    if not 0 < low[0] <= high[0] <= MAX_FREQUENCY:
        raise InputError(f"f must be positive and at most {MAX_FREQUENCY:g} Hz, but spans {low[0]:g} to {high[0]:g}")
    if not -273.15 <= low[1] <= high[1] < np.inf:
        raise InputError(f"T_degC must be finite and above absolute zero, but spans {low[1]:g} to {high[1]:g}")
    if not -np.inf < low[2] <= high[2] < np.inf:
        raise InputError(f"H_dc must be finite, but spans {low[2]:g} to {high[2]:g}")


def _as_seen(B: Array, samples: int) -> Array:
    """The periods on the model's grid. Refuses those that the model would misjudge."""
    power = np.vecdot(B, B) / B.shape[1]
    if not power.max() <= MAX_RMS_FLUX**2:
        if not np.isfinite(B).all():
            raise InputError("B holds NaN or an infinite value. Mend or drop those waveforms")
        raise InputError(f"B reaches {np.abs(B).max():g} T, far above any core's saturation. Give it in T")
    seen = resample(B, samples)
    kept = np.vecdot(seen, seen) / samples
    variance = power - seen.mean(axis=1) ** 2
    if (power - kept > MAX_UNSEEN * variance + 1e-12 * power).any():
        raise InputError(
            f"B has ripple or noise above harmonic {(min(B.shape[1], samples) - 1) // 2} of f, which a loss model "
            "cannot see. Give a single switching period, filter the noise, or step a `dynamic` model through B"
        )
    return seen
