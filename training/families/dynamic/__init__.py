"""The passive neural core: rate, temperature and bias dependent, with H and loss together.

    H = H_rev(B, T) + Σ kᵢ(T)·φ(zᵢ) + sign(Ḃ)·g + σ(T)·Ḃ + η(T)·(m + Ḃ/8) + γ(T)·(Ḃ − m)

H_rev is the reversible curve, whose slope may dip before it rises to 1/µ0. The zᵢ are stops, which carry the slow loss
(`static`). Some follow B·|B|, which makes small loops stiffer and lossier under bias. For those φ has a backlash, so a
biased loop softens as it grows; for the others φ(z) = z. g is the viscous field (`viscous`), and m is Ḃ through a
short lag (`cell`). Coefficients run straight between knots of temperature. Below the data, losses follow the trend of
their class. Above, they rise and saturation falls up to the Curie point, and 30 K past it the core is air.

A fit with waveforms, biased losses or peak fields starts from `dynamic:N87` for a MnZn ferrite, from `dynamic:NO20`
for a non-oriented steel, and else from a neutral cell. The start is rescaled to the data, and keeps its trends where
they end. What a maker prints cannot train a network, and gives the cell of `separated`.
"""

from typing import Any

from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.fitting import fit
from hystfmu.training.families.dynamic.migration import migrate
from hystfmu.training.families.dynamic.separated.cell import SeparatedCell
from hystfmu.training.family import Family


def _cell(**config: Any) -> DynamicCell | SeparatedCell:
    return SeparatedCell(**config) if "temperatures" in config else DynamicCell(**config)


FAMILY = Family(
    "Passive neural core: rate, temperature and bias dependent; gives H and loss",
    _cell,
    fit,
    rules=(1, 2, 3, 4, 5, 6, 7, 8, 10),
    migrate=migrate,
)

__all__ = ["FAMILY", "DynamicCell"]
