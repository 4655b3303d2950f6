"""The network that sets the viscosity σ. It can only dissipate, so the core is passive whatever its weights."""

import torch
from torch import Tensor, nn

FEATURES = 16
WIDTH = 32
# ln σ stays within this distance of its reference.
REACH = 5.0
# The fading memories, in units of their reference rate, are read between these two bounds.
SLOWEST = 0.01
FASTEST = 8.0


def _soften(x: Tensor, knee: float) -> Tensor:
    return x / (knee + x.abs())


def features(b: Tensor, rising: Tensor, memory: Tensor, warmth: Tensor) -> Tensor:
    """What the network sees, all bounded. A falling drive is shown mirrored, which makes the core exactly odd.

    Args:
        b: (..., 1), B in units of the saturation.
        rising: (..., 1), whether B rises.
        memory: (..., 8), the four memories of rising and then of falling, in saturations per longest time constant.
        warmth: (..., 1), the scaled temperature.
    """
    up, down = memory.float().clamp(0.0, FASTEST).chunk(2, -1)
    along, against = torch.where(rising, up, down), torch.where(rising, down, up)
    b = torch.where(rising, b, -b).float().clamp(-1.0, 1.0)
    swing = along[..., 3:] - against[..., 3:]
    centre = (b - swing).clamp(-1.0, 1.0)
    rates = 0.5 * torch.log(SLOWEST + torch.cat([along, against], -1)) + 1.0
    levels = torch.cat([b, centre], -1)
    softened = _soften(torch.cat([levels, swing], -1), 0.08)
    return torch.cat([rates, 3.0 * levels, 4.0 * levels * levels, 1.5 * softened, warmth.float()], -1)


class Network(nn.Module):
    """Maps `features` to ln σ, less its reference."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(FEATURES, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH)
        self.last = nn.Linear(WIDTH, 1, bias=False)
        nn.init.zeros_(self.last.weight)

    def forward(self, seen: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.second(nn.functional.silu(self.first(seen))))
        return REACH * torch.tanh(self.last(hidden) / REACH)
