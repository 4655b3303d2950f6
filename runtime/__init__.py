"""Measured magnetic cores in circuit simulation.

>>> core = hystfmu.load("energy:NO20", drive="H")
>>> B = core.step(100.0, 1e-4)
"""

from typing import TYPE_CHECKING, Any

from hystfmu.errors import EngineError, HystfmuError, InputError, ModelError, OutOfRangeWarning, RunawayError
from hystfmu.lazy import lazy_attribute

if TYPE_CHECKING:
    from hystfmu.core import Core, load
    from hystfmu.loss import core_loss, core_temperature
    from hystfmu.shipped import list_models
    from hystfmu.state import State
    from hystfmu.sweeps import sweep
    from hystfmu.trace import Trace

__all__ = [
    "Core",
    "EngineError",
    "HystfmuError",
    "InputError",
    "ModelError",
    "OutOfRangeWarning",
    "RunawayError",
    "State",
    "Trace",
    "core_loss",
    "core_temperature",
    "list_models",
    "load",
    "sweep",
]

_HOMES = {
    "Core": "core",
    "load": "core",
    "core_loss": "loss",
    "core_temperature": "loss",
    "list_models": "shipped",
    "State": "state",
    "sweep": "sweeps",
    "Trace": "trace",
}


def __getattr__(name: str) -> Any:
    return lazy_attribute(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return __all__
