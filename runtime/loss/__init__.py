"""The mean loss of a core under a periodic flux density, and the temperature that it leads to."""

import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hystfmu.engines.choice import GPU_BLOCK
from hystfmu.errors import InputError, OutOfRangeWarning
from hystfmu.files import StrPath
from hystfmu.floats import Array
from hystfmu.loss.heat import steady_temperature
from hystfmu.loss.material import EvenPeriods, LossMaterial, LossQuery
from hystfmu.loss.noise import denoised
from hystfmu.loss.reversals import Indices
from hystfmu.loss.sampling import check_digits, distinct
from hystfmu.loss.stretch import steady_stretch
from hystfmu.modelfile import read_model
from hystfmu.program.parameters import numbers
from hystfmu.shipped import list_models, name_key

FEWEST_SAMPLES = 16
# No core comes near these, so a larger value is in another unit.
MAX_RMS_FLUX, MAX_FREQUENCY, MAX_VOLUME = 3.0, 1e10, 60.0
# Waveforms go through in blocks of this many values, which stay in the processor's cache.
_BLOCK = 2**18


class Heating(NamedTuple):
    """A core's steady temperature in °C, and its loss there in W."""

    T_degC: float
    P_loss: float


def core_loss(
    model: StrPath,
    B: ArrayLike,
    f: ArrayLike | None = None,
    T_degC: ArrayLike | None = None,
    H_dc: ArrayLike | None = None,
    *,
    t: ArrayLike | None = None,
    device: str = "cpu",
) -> Array | np.float64:
    """The mean loss density in W/m³ of a core in the steady state.

    Args:
        model: a shipped material, such as "N87", "loss:N87" or "dynamic:NO20", or the path of such a model.
        B: (..., samples) in T: a closed period of any shape in equal steps, with or without its end point.
        f, T_degC, H_dc: the frequency of that period in Hz, the temperature, and the bias in A/m. They broadcast
            with the leading axes of `B`, and the result has the common shape. Without H_dc, the mean of B is the bias.
        t: the times of the samples in s, for a record in any steps. Its steady state counts, and `f` may say how long a
            period is.
        device: "cuda" runs the model on a GPU, which pays for many thousands of waveforms.
    """
    loss, doubts = _losses(_open(model, device), B, f, T_degC, H_dc, t)
    for each in doubts:
        warnings.warn(each, stacklevel=2)
    return loss[()]


def core_temperature(
    model: StrPath,
    B: ArrayLike,
    f: float | None = None,
    *,
    volume: float,
    R_thermal: float,
    T_ambient: float,
    H_dc: float | None = None,
    t: ArrayLike | None = None,
) -> Heating:
    """The temperature at which a core sheds its own loss, and that loss. If there is none, a `RunawayError`.

    Args:
        model, B, f, H_dc, t: as in `core_loss`, for one waveform.
        volume: of the core, in m³.
        R_thermal, T_ambient: the resistance from the core to the air in K/W, and the air's temperature in °C.
    """
    if np.ndim(B) > 1 or any(np.asarray(each).ndim for each in (f, H_dc, volume, R_thermal, T_ambient)):
        raise InputError("core_temperature takes one waveform, and one value of each condition. Call it once for each")
    if not 0 < numbers("volume", volume) <= MAX_VOLUME:
        raise InputError(f"volume must be positive and in m³, but is {volume:g}")
    if not 0 <= numbers("R_thermal", R_thermal) < np.inf:
        raise InputError(f"R_thermal must be finite and not negative, but is {R_thermal:g}")
    material = _open(model, "cpu")
    losses_at = cache(lambda T_degC: _losses(material, B, f, T_degC, H_dc, t))
    T_degC = steady_temperature(
        lambda T: float(volume * losses_at(T)[0]), float(numbers("T_ambient", T_ambient)), float(R_thermal)
    )
    loss, doubts = losses_at(T_degC)
    for each in doubts:
        warnings.warn(each, stacklevel=2)
    return Heating(T_degC, float(volume * loss))


def _losses(
    material: LossMaterial,
    B: ArrayLike,
    f: ArrayLike | None,
    T_degC: ArrayLike | None,
    H_dc: ArrayLike | None,
    t: ArrayLike | None,
) -> tuple[Array, list[Warning]]:
    """The answer of `core_loss`, and its warnings."""
    query, B = LossQuery(material), numbers("B", B)
    if T_degC is None or (f is None and t is None):
        raise InputError("core_loss needs the temperature T_degC, and the frequency f or the times t")
    if B.ndim == 0 or B.shape[-1] < (FEWEST_SAMPLES if t is None else 3):
        raise InputError(
            f"B has the shape {B.shape}, but its last axis must hold one period in at least {FEWEST_SAMPLES} equal "
            "steps. Give a waveform's corners with their times t, or fill it in with numpy.interp"
        )
    conditions, shape = _conditions(B, 1.0 if f is None else f, T_degC, H_dc)
    if not conditions.size:
        return np.empty(shape), []
    query.limits.check_temperature(conditions[1])
    waves = B.reshape(-1, B.shape[-1])
    _check_flux(waves)
    which = np.arange(len(waves))
    if B.shape[:-1] != shape:
        which = np.broadcast_to(which.reshape(B.shape[:-1]), shape).ravel()
    doubts: list[str] = []
    if t is None:
        loss = _of_periods(query, waves, which, conditions)
    else:
        loss, doubts = _of_records(query, _times(t, B), waves, which, conditions, knows_f=f is not None)
    return loss.reshape(shape), [*map(UserWarning, doubts), *map(OutOfRangeWarning, dict.fromkeys(query.warnings))]


def _of_periods(query: LossQuery, waves: Array, which: Indices, conditions: Array) -> Array:
    """`which` tells the waveform for each column of the conditions."""
    loss = np.empty(len(which))
    rows = 1 + (_BLOCK if query.device == "cpu" else GPU_BLOCK) // max(waves.shape[1], 128)
    for first in range(0, len(loss), rows):
        block = slice(first, first + rows)
        B = waves[block] if len(waves) == len(which) else waves[which[block]]  # a slice needs no copy
        loss[block] = query.of_even(EvenPeriods(B, *conditions[:, block]))
    return loss


def _of_records(
    query: LossQuery, t: Array, waves: Array, which: Indices, conditions: Array, knows_f: bool
) -> tuple[Array, list[str]]:
    """With the warnings. Each waveform is searched once for each frequency."""
    loss = np.empty(len(which))
    doubts: list[str] = []
    for number, f in np.unique(np.column_stack([which, conditions[0]]), axis=0):
        check_digits(t, waves[int(number)])
        instants, B = distinct(t, waves[int(number)])
        B = denoised(instants, B)
        stretch = steady_stretch(instants, B, f if knows_f else None)
        same = (which == number) & (conditions[0] == f)
        loss[same] = query.of_stretch(instants, B, stretch, *conditions[1:, same])
        doubts += stretch.warnings()
    return loss, doubts


def is_bare(name: str) -> bool:
    """Whether this names a material without a family."""
    return ":" not in name and not name.lower().endswith(".onnx") and not Path(name).is_file()


def _open(model: StrPath, device: str) -> LossMaterial:
    path = Path(model)
    if path.is_file():
        # A file that is written again is loaded again.
        status = path.stat()
        return _material(str(path), (status.st_ino, status.st_mtime_ns, status.st_size), device)
    return _material(str(model), None, device)


@lru_cache(maxsize=32)
def _material(name: str, version: tuple[int, ...] | None, device: str) -> LossMaterial:
    if version is None and is_bare(name):
        has_predictor = name_key(f"loss:{name}") in map(name_key, list_models())
        name = f"loss:{name}" if has_predictor else f"dynamic:{name}"
    return LossMaterial.of(read_model(name), device)


def _conditions(B: Array, f: ArrayLike, T_degC: ArrayLike, H_dc: ArrayLike | None) -> tuple[Array, tuple[int, ...]]:
    """f, T_degC and H_dc as (3, rows), and the shape that the rows have. H_dc is NaN if it is not given."""
    given = [numbers("f", f), numbers("T_degC", T_degC), numbers("H_dc", 0.0 if H_dc is None else H_dc)]
    try:
        shape = np.broadcast(B[..., 0], *given).shape
    except ValueError:
        shapes = ", ".join(str(each.shape) for each in given)
        raise InputError(f"f, T_degC and H_dc have the shapes {shapes}, which do not fit {B.shape[:-1]} of B") from None
    conditions = np.empty((3, *shape))
    conditions[0], conditions[1], conditions[2] = given
    conditions = conditions.reshape(3, -1)
    if not conditions.size:
        return conditions, shape
    low, high = conditions.min(axis=1).tolist(), conditions.max(axis=1).tolist()
    if not 0 < low[0] <= high[0] <= MAX_FREQUENCY:
        raise InputError(f"f must be positive and at most {MAX_FREQUENCY:g} Hz, but spans {low[0]:g} to {high[0]:g}")
    if not -273.15 <= low[1] <= high[1] < np.inf:
        raise InputError(f"T_degC must be finite and above absolute zero, but spans {low[1]:g} to {high[1]:g}")
    if not -np.inf < low[2] <= high[2] < np.inf:
        raise InputError(f"H_dc must be finite, but spans {low[2]:g} to {high[2]:g}")
    if H_dc is None:
        conditions[2] = np.nan
    return conditions, shape


def _check_flux(waves: Array) -> None:
    if not np.vecdot(waves, waves).max() <= MAX_RMS_FLUX**2 * waves.shape[1]:
        if not np.isfinite(waves).all():
            raise InputError("B holds NaN or an infinite value. Mend or drop those waveforms")
        raise InputError(f"B reaches {np.abs(waves).max():g} T, far above any core's saturation. Give it in T")


def _times(t: ArrayLike, B: Array) -> Array:
    times = numbers("t", t)
    if times.shape != B.shape[-1:]:
        raise InputError(f"t must hold one time for each of the {B.shape[-1]} samples, but has the shape {times.shape}")
    steps = np.diff(times)
    if not (np.isfinite(times).all() and (steps >= 0).all() and np.count_nonzero(steps) > 1):
        raise InputError("t must be finite and must rise from sample to sample")
    return times
