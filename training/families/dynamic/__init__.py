"""The passive neural core: rate, temperature and bias dependent, with H and loss together."""

from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.fitting import fit
from hystfmu.training.family import Family

FAMILY = Family("Passive neural core: rate, temperature and bias dependent; gives H and loss", DynamicCell, fit)

__all__ = ["FAMILY", "DynamicCell"]
