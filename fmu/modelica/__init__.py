"""Modelica packages."""

from hystfmu.fmu.modelica.writer import write_modelica

__all__ = ["write_modelica"]
