"""torch and CuPy arrays, which go to an engine and come back without a copy."""

import sys
from typing import Any

from hystfmu.errors import InputError

_DEVICES = {1: "cpu", 2: "cuda"}  # DLPack's numbers


def library_of(value: Any) -> Any:
    """The module of a torch or CuPy array, else None."""
    name = type(value).__module__.partition(".")[0]
    return sys.modules[name] if name in ("torch", "cupy") else None


def as_lane(name: str, value: Any, shape: tuple[int, ...], device: str) -> Any:
    """A batch's values as (cores, 1, width). Only an array that is not contiguous float64 is copied."""
    library = library_of(value)
    if tuple(value.shape) != shape:
        raise InputError(f"{name} must have the shape {shape}, not {tuple(value.shape)}")
    if getattr(value, "requires_grad", False) or "complex" in str(value.dtype):
        raise InputError(f"{name} must be real, and must not require a gradient: a core gives none")
    if _DEVICES.get(value.__dlpack_device__()[0]) != device:
        raise InputError(f"{name} is on {value.device}, and the core was loaded with device={device!r}")
    return library.ravel(library.asarray(value, dtype=library.float64)).reshape(shape[0], 1, -1)
