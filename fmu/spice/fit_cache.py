"""A light form's fit takes many seconds, so it is kept between runs, beside the compiled models."""

from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from hystfmu.engines.c.cache import cached_library
from hystfmu.fmu.spice.fitting import LightFit, fit_light_form
from hystfmu.fmu.symbolic.component import Filling

_FITTING_CODE = ("backbone", "fitting", "light", "small_signal", "viscosity", "waveforms")


def cached_fit(filling: Filling) -> LightFit:
    def fitted() -> tuple[None, Any]:
        return None, _to_lists(fit_light_form(filling.model, filling.settings))

    return _from_lists(LightFit, cached_library(("light form", filling.material, _code_stamp()), fitted)[1])


@cache
def _code_stamp() -> str:
    return sha256(b"".join(Path(__file__).with_stem(name).read_bytes() for name in _FITTING_CODE)).hexdigest()


def _to_lists(value: Any) -> Any:
    if is_dataclass(value):
        return [_to_lists(getattr(value, field.name)) for field in fields(value)]
    return list(map(_to_lists, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def _from_lists(kind: Any, lists: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(*map(_from_lists, get_type_hints(kind).values(), lists))
    if get_origin(kind) is tuple:
        return tuple(_from_lists(get_args(kind)[0], each) for each in lists)
    return np.array(lists) if kind is np.ndarray else lists
