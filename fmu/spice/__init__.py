"""SPICE subcircuits."""

from hystfmu.fmu.spice.writer import write_spice

__all__ = ["write_spice"]
