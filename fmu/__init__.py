"""FMUs, Modelica packages, SPICE subcircuits and C for firmware."""

from typing import Any

from hystfmu.fmu.fmi.build import build_fmu
from hystfmu.lazy import lazy_attribute

__all__ = ["build_fmu"]


def __getattr__(name: str) -> Any:
    return lazy_attribute(__name__, name, {})
