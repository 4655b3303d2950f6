"""One network for many materials, as a start for each. What few of them measured, such as bias, carries over."""

from collections.abc import Sequence

import torch

from hystfmu.training.data import Measurements
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.descent import descend
from hystfmu.training.families.dynamic.objective import Objective
from hystfmu.training.families.dynamic.survey import starting_cell
from hystfmu.training.family import FitOptions

STEPS = 16_000


def untrained(seed: int = 0) -> DynamicCell:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return DynamicCell()


def pretrain(materials: Sequence[Measurements], options: FitOptions) -> list[DynamicCell]:
    """A cell for each material. They share the network's weights, and have their own biases and coefficients."""
    root = untrained(options.seed).to(options.device)
    cells = [starting_cell(data, root).to(options.device) for data in materials]
    for cell in cells:
        for own, shared in zip(cell.network.children(), root.network.children(), strict=True):
            own.weight = shared.weight
    objectives = [Objective(cell, data, options.seed) for cell, data in zip(cells, materials, strict=True)]
    descend(objectives, round(options.effort * STEPS), options, together=2)
    return cells
