"""The smallest family, for the tests of `fit`: B = a·H + b·play(H), whose loops are parallelograms."""

import numpy as np
import torch

from hystfmu.export import Cell
from hystfmu.spec import CellSpec, Port, field_strength, flux_density
from hystfmu.training.family import Family, Fitted
from hystfmu.training.settings import Setting

PINNING = 20.0
CALLS = []


def play(H, state=0.0):
    return np.array([state := np.clip(state, each - PINNING, each + PINNING) for each in H])


class Toy(Cell):
    def __init__(self):
        super().__init__()
        self.register_buffer("slopes", torch.tensor([1e-3, 4e-3], dtype=torch.float64))

    @property
    def spec(self):
        return CellSpec("toy", field_strength(100), flux_density(0.5), (Port("h"),), ranges={"H": (-100, 100)})

    def forward(self, x, dx, dt, inputs, state):
        (a, b), h = self.slopes, torch.clamp(state["h"], x - PINNING, x + PINNING)
        return {"y": a * x + b * h, "loss": b * PINNING * (h - state["h"]).abs()}, {"h": h}


def fit(data, options):
    CALLS.append({"data": data, "options": options, "resumed": options.checkpoint.exists()})
    options.checkpoint.touch()
    options.progress("slopes", 0.5, 0.1)
    basis = np.concatenate([np.column_stack([each.x, play(each.x, play(each.x)[-1])]) for each in data.curves])
    model = Toy()
    model.slopes[:] = torch.tensor(np.linalg.lstsq(basis, np.concatenate([each.y for each in data.curves]))[0])
    return Fitted(model, ("It is a toy.",))


# It does not saturate, and so breaks rule 5.
FAMILY = Family("A toy", Toy, fit, [Setting("size", "has no effect", 1, kind=int)], rules=(2, 4, 5))
