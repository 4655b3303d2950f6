"""Cells as a user might write them: small enough to check against closed forms."""

from dataclasses import replace

import torch
from torch import nn

from hystfmu.export import Cell
from hystfmu.spec import MU0, TEMPERATURE, CellSpec, Port, field_strength, flux_density


class Linear(Cell):
    """B = µ0·µr·H, with no slope, loss or state of its own."""

    spec = CellSpec(
        "linear", field_strength(100.0), flux_density(0.25), parameters=(Port("mu_r", start=2000.0, minimum=1.0),)
    )

    def forward(self, x, dx, dt, inputs, state):
        return {"y": MU0 * inputs["mu_r"] * x}, {}


class Watched(Linear):
    """As if it had been measured on a window of sines, with next to no bias."""

    spec = replace(
        Linear.spec,
        inputs=(TEMPERATURE,),
        ranges={"T_degC": (25.0, 90.0), "f": (5e4, 5e5), "B_peak": (0.01, 0.25), "B_dc": (0.0, 0.02)},
        period=6e-6,
    )


class Backlash(Cell):
    """A parallelogram loop of width 2·10 A/m."""

    spec = CellSpec("backlash", field_strength(100.0), flux_density(1.0), states=(Port("h", "A/m"),))

    def forward(self, x, dx, dt, inputs, state):
        h = torch.minimum(torch.maximum(state["h"], x - 10), x + 10)
        return {"y": 1e-3 * x + 1e-2 * h}, {"h": h}


class Gru(Cell):
    spec = CellSpec("gru", Port("x"), Port("y"), states=(Port("h", size=20),), monotone=False)

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.gru, self.out = nn.GRUCell(1, 20), nn.Linear(20, 1)

    def forward(self, x, dx, dt, inputs, state):
        h = self.gru(x[:, None].float(), state["h"].float())
        return {"y": self.out(h)[:, 0]}, {"h": h}


class Function(Cell):
    """y = function(x), which need not be monotone."""

    spec = CellSpec("function", Port("x"), Port("y"), monotone=False)

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, dx, dt, inputs, state):
        return {"y": self.function(x)}, {}
