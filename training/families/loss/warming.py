"""Beyond its measured temperatures, a predictor follows its cell's trend, and only slowly takes on its level.

A quick blend of the two would turn the few per cent between their levels into a slope, which decides a runaway.
"""

from dataclasses import replace

import numpy as np
import torch

from hystfmu.floats import Array
from hystfmu.modelfile import ModelFile
from hystfmu.spec import BIAS, TEMPERATURE
from hystfmu.training.families.loss.guidance import anywhere, cell_loss, trusted
from hystfmu.training.families.loss.model import LossModel

LOOPS = 800
# Once the saturation has fallen below this share of its highest, the cell answers by itself.
LEAST_SATURATION = 0.35
# Holds the terms at zero that the loops leave open, such as those of f where one frequency was measured.
RIDGE = 0.1


@torch.no_grad()
def warming(model: LossModel, cell: ModelFile) -> list[list[float]]:
    """The `warming` of the model: a row for each temperature of the cell's table that lies outside its domain."""
    (cold, hot), table = model.domain[TEMPERATURE.name], cell.spec.saturation
    magnetic = [T for T, J_s in table if J_s >= LEAST_SATURATION * max(each for _, each in table)]
    loops, share = anywhere(model.domain, LOOPS), np.random.default_rng(1).uniform(-1, 2, LOOPS)
    loops = replace(loops, H_dc=model.domain[BIAS.name][1] * np.where(share > 1, 0.0, share))
    loops = trusted(replace(loops, P=cell_loss(cell, loops)), model.domain)
    summary = model.features(*(torch.tensor(each) for each in (loops.B, loops.f, loops.T_degC, loops.H_dc)))
    terms, rows = model.warming_terms(summary).double().numpy(), []

    def log_loss(T_degC: float) -> Array:
        return np.log(cell_loss(cell, replace(loops, T_degC=np.full(len(loops), T_degC))))

    for edge, beyond in ((cold, [T for T in magnetic if cold - 1 > T]), (hot, [T for T in magnetic if hot + 1 < T])):
        if not beyond:
            continue
        at_edge = log_loss(edge)
        for T in beyond:
            rise = log_loss(T) - at_edge
            x, y = terms[np.isfinite(rise)], rise[np.isfinite(rise)]
            if len(y) > terms.shape[1]:
                rows.append([T, *np.linalg.solve(x.T @ x + RIDGE * np.eye(terms.shape[1]), x.T @ y).round(5).tolist()])
    return rows
