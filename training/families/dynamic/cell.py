"""The passive neural core:  H = H_rev(B, T) + Σ kᵢ·uᵢ′(B)·zᵢ + Σ ηⱼ·mⱼ + γ·(Ḃ − m₁) + σ·Ḃ.

The stops zᵢ and the fading memories mⱼ follow from B alone and are advanced exactly, so H does not depend on how a
straight stretch of B is cut into steps. Each term after H_rev is passive by itself.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import MU0, TEMPERATURE, CellSpec, Port, field_strength, flux_density
from hystfmu.training.families.dynamic.network import SLOWEST, Network, features

# The coefficients are linear between these temperatures in °C, and constant outside them.
KNOTS = (-40.0, 0.0, 25.0, 50.0, 70.0, 90.0, 120.0, 150.0)
# Where H_rev steepens, as shares of the saturation. The last knee takes the slope to 1/µ0.
KNEES = (0.0, 0.35, 0.52, 0.64, 0.74, 0.83, 0.92, 1.0)
# The first stops follow B. The others follow B³, and widen the loops towards saturation.
PLAIN, WARPED = 10, 6
STOPS = PLAIN + WARPED
# The time constants of the memories, as shares of the longest.
LAGS = (0.0125, 0.055, 0.24, 1.0)
# How many entries of the table each coefficient has: J_s, a, k, η, γ.
COLUMNS = (1, len(KNEES) - 1, STOPS, len(LAGS), 1)


class Coefficients(NamedTuple):
    """The material at some temperatures, along the last axis. All are positive."""

    J_s: Tensor
    a: Tensor
    k: Tensor
    eta: Tensor
    gamma: Tensor


def _double(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64)


def _geometric(first: float, last: float, count: int) -> Tensor:
    return torch.logspace(math.log10(first), math.log10(last), count, dtype=torch.float64)


class DynamicCell(Cell):
    """Unfitted, it is a plausible power ferrite. Quantities of one core, such as B, have a last axis of length 1.

    Args:
        B_unit: about the saturation, in T.
        stiffness: about the initial dH/dB, in A/m per T.
        lag: the longest time constant of the memories, in s.
        ranges: as in `CellSpec`.
    """

    r: Tensor
    tau: Tensor
    knees: Tensor
    knots: Tensor
    warped: Tensor
    typical: Tensor
    gain: Tensor

    def __init__(
        self,
        B_unit: float = 0.5,
        stiffness: float = 330.0,
        lag: float = 4e-6,
        ranges: dict[str, tuple[float, float]] | None = None,
    ) -> None:
        super().__init__()
        self.B_unit, self.stiffness, self.lag = B_unit, stiffness, lag
        self.ranges = {name: (low, high) for name, (low, high) in (ranges or {}).items()}
        a = [0.4, 0.05, 0.2, 0.6, 1.5, 4.0, 10.0]
        k = [0.01, 0.012, 0.016, 0.022, 0.03, 0.05, 0.08, 0.1, 0.08, 0.04] + [0.5] * 4 + [0.3, 0.15]
        eta = [0.002, 0.002, 0.004, 0.01]
        constants = {
            "r": B_unit * torch.cat([_geometric(0.004, 0.65, PLAIN), _geometric(0.001, 0.1, WARPED)]),
            "tau": lag * _double(LAGS * 2),
            "knees": _double(KNEES),
            "knots": _double((KNOTS[0] - 1, *KNOTS, KNOTS[-1] + 1)),
            "warped": _double([0] * PLAIN + [1] * WARPED),
            "typical": _double([B_unit, *(stiffness * x for x in a + k), *(stiffness * lag * x for x in [*eta, 1e-4])]),
            # H is far more sensitive to J_s than to the others, so its parameter moves it less.
            "gain": _double([0.05] + [1] * (sum(COLUMNS) - 1)),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        # Logarithms of the coefficients over their typical values, over `gain`: at all temperatures, and at each knot.
        self.level = nn.Parameter(torch.zeros(sum(COLUMNS)))
        self.trend = nn.Parameter(torch.zeros(len(KNOTS), sum(COLUMNS)))
        self.log_width = nn.Parameter(torch.tensor([0.1, 0.1, 0.08, 0.06, 0.05, 0.04, 0.03, 0.003]).log())
        self.log_sigma = nn.Parameter(torch.tensor([math.log(0.02)]))
        self.network = Network()

    @property
    def config(self) -> dict[str, Any]:
        return {"B_unit": self.B_unit, "stiffness": self.stiffness, "lag": self.lag, "ranges": self.ranges}

    @property
    def spec(self) -> CellSpec:
        B_peak = self.ranges.get("B", (0.0, 0.6 * self.B_unit))[1]
        H_peak = self.ranges.get("H", (0.0, self.stiffness * B_peak))[1]
        return CellSpec(
            "dynamic",
            flux_density(B_peak),
            field_strength(H_peak),
            states=(
                Port("stops", "T", "Stretch of each pinned spring", 0.02 * self.B_unit, size=STOPS),
                Port("memory", "T/s", "Fading memories of rising and falling B", 0.1 * self.rate_unit, size=8),
            ),
            inputs=(TEMPERATURE,),
            ranges=self.ranges,
            period=2.5 * self.lag,
            settle=1e6 * self.lag,
            probe=2.5e-6 * self.lag,
            path_states=("stops",),
        )

    @property
    def rate_unit(self) -> float:
        return self.B_unit / self.lag

    @property
    def temperatures(self) -> tuple[float, float, float]:
        """The lowest and highest measured temperature, and how far past them the network follows its trend."""
        low, high = self.ranges.get(TEMPERATURE.name, (25.0, 90.0))
        return low, high, min(15.0, (high - low) / 3)

    def table(self) -> Tensor:
        """The coefficients at each knot. The slopes a of H_rev add up to 1/µ0."""
        J_s, a, *others = (self.typical * (self.gain * (self.level + self.trend)).exp()).split(COLUMNS, -1)
        a = torch.cat([a, torch.full_like(J_s, 1 / MU0)], -1)
        return torch.cat([J_s, a / (MU0 * a.sum(-1, keepdim=True)), *others], -1)

    def coefficients(self, T: Tensor) -> Coefficients:
        T = T.clamp(KNOTS[0], KNOTS[-1])
        before, at, after = self.knots[:-2], self.knots[1:-1], self.knots[2:]
        hats = torch.minimum((T - before) / (at - before), (after - T) / (after - at)).clamp(min=0.0)
        return Coefficients(*(hats @ self.table()).split((1, len(KNEES), *COLUMNS[2:]), -1))

    def warp(self, B: Tensor) -> tuple[Tensor, Tensor]:
        """What each stop follows, uᵢ(B), and its derivative."""
        inside = B.clamp(-self.B_unit, self.B_unit)
        steepness = (inside * (1 / self.B_unit)) ** 2
        cubic = steepness * (B - (2 / 3) * inside)
        return self.warped * cubic + (1 - self.warped) * B, self.warped * steepness + (1 - self.warped)

    def slide(self, z: Tensor, du: Tensor) -> Tensor:
        # A solver that integrates z may overshoot ±r. Pulling it back would make the equation stiff.
        return torch.minimum(torch.maximum(z + du, torch.minimum(z, -self.r)), torch.maximum(z, self.r))

    def fading(self, dt: Tensor) -> Tensor:
        """1 − exp(−dt/τ), in a form that stays exact as dt → 0."""
        half = torch.tanh(dt * (0.5 / self.tau))
        return 2 * half / (1 + half)

    @staticmethod
    def aim(rate: Tensor) -> Tensor:
        """Where the memories tend: the first four to the rate of rise, the others to the rate of fall."""
        return torch.cat([rate] * len(LAGS) + [-rate] * len(LAGS), -1).clamp(min=0.0)

    @staticmethod
    def lagging(memory: Tensor) -> Tensor:
        """The low-passed rates mⱼ."""
        up, down = memory.chunk(2, -1)
        return up - down

    def seen(self, B: Tensor, rate: Tensor, memory: Tensor, T: Tensor) -> Tensor:
        """The network's inputs."""
        low, high, margin = self.temperatures
        warmth = (T.clamp(low - margin, high + margin) - 60.0) * (1 / 40)
        return features(B * (1 / self.B_unit), rate >= 0, memory * (1 / self.rate_unit), warmth.expand_as(B))

    def sigma(self, seen: Tensor) -> Tensor:
        return (self.network(seen) + self.log_sigma).exp() * (self.stiffness * self.lag)

    def static_field(self, B: Tensor, z: Tensor, c: Coefficients) -> Tensor:
        knee, width = c.J_s * self.knees, c.J_s * self.log_width.double().exp()
        hinges = B + 0.5 * (((B - knee) ** 2 + width**2).sqrt() - ((B + knee) ** 2 + width**2).sqrt())
        # The warped stops can lower the slope by this much at most, so adding it keeps the slope positive.
        guard = c.k * (self.warped * self.r * (2 / self.B_unit))
        pinned = c.k * self.warp(B)[1] * torch.minimum(torch.maximum(z, -self.r), self.r) + guard * B
        return (c.a * hinges).sum(-1, keepdim=True) + pinned.sum(-1, keepdim=True)

    def field(self, B: Tensor, rate: Tensor, z: Tensor, memory: Tensor, T: Tensor, c: Coefficients) -> Tensor:
        m = self.lagging(memory)
        relaxing = (c.eta * m).sum(-1, keepdim=True) + c.gamma * (rate - m[..., :1])
        return self.static_field(B, z, c) + relaxing + self.sigma(self.seen(B, rate, memory, T)).double() * rate

    def friction(self, z: Tensor, du: Tensor, z_next: Tensor) -> Tensor:
        """The energy that each stop dissipates in a move, over its k."""
        return self.r * (du - (z_next - z)).abs()

    def damping(self, memory: Tensor, rate: Tensor, dt: Tensor, fading: Tensor) -> Tensor:
        """∫mⱼ² dt and ∫(Ḃ − m₁)² dt over a move: the energies that its dampers dissipate, over their η and γ."""
        tau, fading = self.tau[: len(LAGS)], fading[..., : len(LAGS)]
        gap = self.lagging(memory) - rate
        of_gap = gap * gap * tau * fading * (1 - 0.5 * fading)
        of_m = rate * (rate * dt + 2 * gap * tau * fading) + of_gap
        return torch.cat([of_m.clamp(min=0.0), of_gap[..., :1]], -1)

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        B, dB, dt, T = x[:, None], dx[:, None], dt[:, None], inputs[TEMPERATURE.name][:, None]
        z, memory = state["stops"], state["memory"]
        c, fading, u_before = self.coefficients(T), self.fading(dt), self.warp(B - dB)[0]

        def move(B: Tensor, dB: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            rate, du = dB / dt, self.warp(B)[0] - u_before
            z_next, memory_next = self.slide(z, du), memory + fading * (self.aim(rate) - memory)
            return self.field(B, rate, z_next, memory_next, T, c), du, z_next, memory_next

        H, du, z_next, memory_next = move(B, dB)
        # A difference takes in the network's share of the slope, at the cost that its tangent would have.
        nudge = (1e-3 * (dB.abs() + SLOWEST * self.rate_unit * dt)).clamp(max=1e-5 * self.B_unit)
        nudge = torch.where(dB >= 0, nudge, -nudge)
        slope = (move(B + nudge, dB + nudge)[0] - H) / nudge

        rate = dB / dt
        halfway = memory + self.fading(0.5 * dt) * (self.aim(rate) - memory)
        viscous = self.sigma(self.seen(B - 0.5 * dB, rate, halfway, T)).double() * rate * dB
        pinned = c.k * self.friction(z, du, z_next)
        damped = torch.cat([c.eta, c.gamma], -1) * self.damping(memory, rate, dt, fading)
        loss = viscous[:, 0] + pinned.sum(-1) + damped.sum(-1)
        return {"y": H[:, 0], "slope": slope[:, 0], "loss": loss}, {"stops": z_next, "memory": memory_next}
