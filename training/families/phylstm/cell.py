"""The step of the physics-regularised LSTM: a line, plus a network on a fixed internal clock."""

from typing import Any

import torch
from torch import Tensor

from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import CellSpec, Port
from hystfmu.training.families.phylstm.network import RestingLstm
from hystfmu.training.play import play_step
from hystfmu.training.records import SignalInfo, cell_spec

# The first move, from zero to the first drive, takes this many ticks.
SETTLE_TICKS = 288
# A longer move is played in this many ticks, which is still slow beside every time constant of the network.
MAX_TICKS = 1024
# A move that ends this close to a tick, in ticks, does not leave a remainder.
_ROUNDING = 1e-9


class PhyLSTMCell(Cell):
    """y = k·x + m + σ·n, where the network gives n at each tick.

    Args:
        tick: the interval of the clock: in s if `timed`, and else along the path of x.
        noise: how far x may waver without moving the hysteretic memory.
    """

    k: Tensor
    m: Tensor
    sigma: Tensor

    def __init__(self, signals: SignalInfo, units: int, tick: float, timed: bool, noise: float = 0.0) -> None:
        super().__init__()
        self.signals, self.tick, self.timed, self.noise = signals, tick, timed, noise
        low, high = signals["ranges"][0]
        self.network = RestingLstm(units, low, high, timed).double()
        for name in ("k", "m", "sigma"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))

    @property
    def config(self) -> dict[str, Any]:
        clock = {"tick": self.tick, "timed": self.timed}
        return {"signals": self.signals, "units": self.network.units, "noise": self.noise} | clock

    @property
    def spec(self) -> CellSpec:
        states = (
            Port("hidden", description="Output of the LSTM at the last tick", size=self.network.units),
            Port("memory", description="Cell state of the LSTM at the last tick", size=self.network.units),
            Port("x_tick", self.signals["units"][0], "Drive at the last tick", self.network.span),
            Port("x_calm", self.signals["units"][0], "The same without its noise", self.network.span),
            Port("phase", description="Share of a tick that has passed since"),
            Port("stretch", description="How much the clock is slowed for a very long move, until its end"),
        )
        return cell_spec("phylstm", self.signals, states, SETTLE_TICKS * self.tick if self.timed else 0.0)

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        h, c, x_tick, phase = state["hidden"], state["memory"], state["x_tick"], state["phase"]
        x_calm = state["x_calm"]
        if not self.timed:
            # A tick that spanned a reversal would cut its corner, so a reversal ticks too.
            last = x - dx
            turned = dx * (last - x_tick) < 0
            calm_turn = play_step(x_calm, last, self.noise)
            h_turn, c_turn = self.network.step(last, last - x_tick, calm_turn - x_calm, h, c)
            h, c = torch.where(turned[:, None], h_turn, h), torch.where(turned[:, None], c_turn, c)
            x_tick, phase = torch.where(turned, last, x_tick), torch.where(turned, 0, phase)
            x_calm = torch.where(turned, calm_turn, x_calm)
        ticks = (dt if self.timed else dx.abs()) / self.tick
        stretch = torch.maximum(state["stretch"], ticks / MAX_TICKS).clamp(min=1)
        ticks, to_tick = ticks / stretch, 1 - phase
        more = ticks > to_tick + _ROUNDING
        share = torch.where(more, to_tick / ticks.clamp(min=_ROUNDING), 1)
        x = x - (1 - share) * dx
        phase = (phase + ticks).clamp(max=1)

        # The network answers as if it ticked now. What it would have done with the drive held comes in with the phase.
        # So y is continuous in time and in x, and answers to x at once.
        calm_next = play_step(x_calm, x, self.noise)
        h_next, c_next = self.network.step(x, x - x_tick, calm_next - x_calm, h, c)
        h_now = h_next
        if self.timed:
            h_held, _ = self.network.step(x_tick, torch.zeros_like(x), torch.zeros_like(x), h, c)
            h_now = h_next - (1 - phase[:, None]) * (h_held - h)
        n = self.network.head(h_now)[:, 0]

        ticked = 1 - phase < _ROUNDING
        return {"y": self.k * x + self.m + self.sigma * n, "share": share}, {
            "hidden": torch.where(ticked[:, None], h_next, h),
            "memory": torch.where(ticked[:, None], c_next, c),
            "x_tick": torch.where(ticked, x, x_tick),
            "x_calm": torch.where(ticked, calm_next, x_calm),
            "phase": torch.where(ticked, 0, phase),
            "stretch": torch.where(more, stretch, 0),
        }
