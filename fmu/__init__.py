"""FMUs, Modelica packages and SPICE subcircuits."""

from hystfmu.fmu.fmi.build import build_fmu

__all__ = ["build_fmu"]
