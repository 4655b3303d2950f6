"""The passive neural core:  H = H_static(B, stops, T) + sign(Ḃ)·g + σ·Ḃ + η·(m + Ḃ/8) + γ·(Ḃ − m).

m is Ḃ through one short lag. With it, η lowers the permeability at high frequency and γ raises it, as a ferrite's
permittivity does. The loss of η·m alone would fall again at high frequency; Ḃ/8 is the least that prevents it.
All states follow from B alone and are advanced exactly, so H does not depend on how a straight move is cut into steps.
"""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import TEMPERATURE, CellSpec, Port, Ranges, field_strength, flux_density
from hystfmu.training.families.dynamic.coefficients import STOPS, Coefficients, CoefficientTable, Thermal
from hystfmu.training.families.dynamic.memory import LENGTHS, Memory, Recall, travel_port
from hystfmu.training.families.dynamic.static import PLAIN_THRESHOLDS, WARPED_THRESHOLDS, StaticPart
from hystfmu.training.families.dynamic.viscous import GATE, Reach, ViscousPart, ViscousTerms

# The time constant of m, as a share of the period.
LAG = 0.02
# Radau's rule for the viscous loss of a step. Its last point is the step's end, where H is wanted anyway.
RADAU_POINTS, RADAU_WEIGHTS = (1 / 3, 1.0), (0.75, 0.25)


def dynamic_spec(
    B_peak: float,
    H_peak: float,
    states: tuple[Port, ...],
    ranges: Ranges,
    period: float,
    saturation: tuple[tuple[float, float], ...],
) -> CellSpec:
    """What every cell of the family declares, with a network or without."""
    return CellSpec(
        "dynamic",
        flux_density(B_peak),
        field_strength(H_peak),
        states=states,
        inputs=(TEMPERATURE,),
        ranges=ranges,
        period=period,
        settle=4e5 * period,
        probe=1e-6 * period,
        path_states=("stops", "travel"),
        saturation=saturation,
    )


def _typical(B_unit: float, stiffness: float, period: float) -> list[float]:
    """The fitted columns of a plausible power ferrite, on these scales."""
    slopes = [0.3, 0.35, 0.15, 0.5, 1.2, 4.0, 15.0, 60.0]
    k = [0.006 + 0.05 * min(r, 0.3) ** 0.5 for r in PLAIN_THRESHOLDS] + [0.04] * len(WARPED_THRESHOLDS)
    rates = [0.006 * B_unit, *(period * each for each in (3e-4, 3e-4, 1e-3))]
    return [stiffness * each for each in slopes + k + rates]


class DynamicCell(Cell):
    """Quantities of one core, such as B, have a last axis of length 1.

    Args:
        B_unit: about the saturation, in T.
        stiffness: about the initial dH/dB, in A/m per T.
        period: a typical period of the material's use, in s.
        thermal: the fields of `Thermal`.
        reach: the first three fields of `Reach`.
        ranges: as in `CellSpec`.
    """

    radau_points: Tensor
    radau_weights: Tensor

    def __init__(
        self,
        B_unit: float = 0.5,
        stiffness: float = 330.0,
        period: float = 1e-5,
        thermal: dict[str, float] | None = None,
        reach: tuple[float, float, float] = (0.04, 1.3, 0.7),
        ranges: Ranges | None = None,
    ) -> None:
        super().__init__()
        self.B_unit, self.stiffness, self.period, self.reach = B_unit, stiffness, period, (reach[0], reach[1], reach[2])
        self.thermal, self.tau, self.rate_unit = Thermal(**thermal or {}), LAG * period, B_unit / period
        self.ranges = {name: (low, high) for name, (low, high) in (ranges or {}).items()}
        self.table = CoefficientTable(B_unit, _typical(B_unit, stiffness, period), self.thermal)
        self.static, self.memory = StaticPart(B_unit, has_backlash=True), Memory(B_unit)
        self.viscous = ViscousPart(B_unit, self.rate_unit, Reach(*reach, self.thermal.T_cold, self.thermal.T_hot))
        for name, values in (("radau_points", RADAU_POINTS), ("radau_weights", RADAU_WEIGHTS)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64)[:, None], persistent=False)

    @property
    def config(self) -> dict[str, Any]:
        scales = {"B_unit": self.B_unit, "stiffness": self.stiffness, "period": self.period}
        return scales | {"thermal": asdict(self.thermal), "reach": self.reach, "ranges": self.ranges}

    @property
    def spec(self) -> CellSpec:
        B_peak = self.ranges.get("B", (0.0, 0.6 * self.B_unit))[1]
        H_peak = self.ranges.get("H", (0.0, self.stiffness * B_peak))[1]
        with torch.no_grad():
            saturation = zip(self.table.grid[1:-3].tolist(), self.table()[:-2, 0].tolist(), strict=True)
        states = (
            Port("stops", "T", "Stretch of each pinned spring", 0.02 * self.B_unit, size=STOPS),
            travel_port(self.B_unit),
            Port("speeds", "T/s", "Recent speeds of rising and falling B", self.rate_unit, size=2 * len(LENGTHS)),
            Port("lagged_rate", "T/s", "The rate of B through a short lag", self.rate_unit),
        )
        return dynamic_spec(B_peak, H_peak, states, self.ranges, self.period, tuple(saturation))

    def fading(self, dt: Tensor) -> Tensor:
        """1 − exp(−dt/τ), in a form that stays exact as dt → 0."""
        half = torch.tanh(dt * (0.5 / self.tau))
        return 2 * half / (1 + half)

    @staticmethod
    def linear_field(rate: Tensor, lagged: Tensor, c: Coefficients) -> Tensor:
        return c.sigma * rate + c.eta * (lagged + rate / 8) + c.gamma * (rate - lagged)

    def damping(self, rate: Tensor, lagged: Tensor, dt: Tensor) -> Tensor:
        """The energies that σ, η and γ dissipate in a move from the lagged rate `lagged`, each over its coefficient."""
        fading, gap, steady = self.fading(dt), lagged - rate, rate * rate * dt
        of_gap = gap * gap * self.tau * fading * (1 - 0.5 * fading)
        of_lagged = (steady + 2 * rate * gap * self.tau * fading + of_gap).clamp(min=0.0)
        return torch.cat([steady, of_lagged + steady / 8, of_gap], -1)

    @staticmethod
    def linear_loss(damping: Tensor, c: Coefficients) -> Tensor:
        return (torch.cat([c.sigma, c.eta, c.gamma], -1) * damping).sum(-1, keepdim=True)

    def viscous_field(self, recall: Recall, T: Tensor, c: Coefficients) -> Tensor:
        """g."""
        rising, gate = self.viscous.rising(recall)
        return c.gain * gate * self.viscous(rising, self.viscous.context(recall, T)).ungated

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        B, dB, dt, T = x[:, None], dx[:, None], dt[:, None], inputs[TEMPERATURE.name][:, None]
        z, lagged = state["stops"], state["lagged_rate"][:, None]
        c, rate, fading = self.table.at(T), dB / dt, self.fading(dt)
        direction = 2 * (dB >= 0).to(dB.dtype) - 1
        pull = self.static.pull(B, dB)
        z_next, lagged_next = self.static.slide(z, pull), lagged + fading * (rate - lagged)

        before = [each[:, None] for each in (B - dB, dB, dt, state["travel"], state["speeds"])]
        recall = self.memory.recall(*[*before, self.radau_points])
        rising, gate = self.viscous.rising(recall)
        answer = self.viscous(rising, self.viscous.context(recall, T[:, None]))
        g = c.gain[:, None] * (gate * answer.ungated).double()
        end, last = Recall(*(each[:, -1] for each in recall)), ViscousTerms(*(each[:, -1] for each in answer))
        g_slope = c.gain * self._viscous_slope(end, rising[:, -1], gate[:, -1], last, dt)

        H = self.static.field(B, z_next, c) + direction * g[:, -1] + self.linear_field(rate, lagged_next, c)
        slope = self.static.slope(B, z_next, direction, c) + g_slope + self.linear_field(1 / dt, fading / dt, c)
        loss = (c.k * self.static.friction(B, z + pull - z_next)).sum(-1, keepdim=True)
        loss = loss + dB.abs() * (self.radau_weights * g).sum(1) + self.linear_loss(self.damping(rate, lagged, dt), c)
        return {"y": H[:, 0], "slope": slope[:, 0], "loss": loss[:, 0]}, {
            "stops": z_next,
            "travel": self.memory.travelled(state["travel"], dB),
            "speeds": self.memory.sped(state["speeds"], dB, dt),
            "lagged_rate": lagged_next[:, 0],
        }

    def _viscous_slope(self, end: Recall, rising: Tensor, gate: Tensor, answer: ViscousTerms, dt: Tensor) -> Tensor:
        """dg/d|dB| over the gain. The features' share of it comes from a move that goes a little further."""
        nudge = (2e-3 * (end.rate + GATE * self.rate_unit) * dt).clamp(max=1e-3 * self.B_unit)
        further = end._replace(rate=end.rate + nudge / dt, run=end.run + nudge)
        rising_further, gate_further = self.viscous.rising(further)
        growth = gate_further - gate + gate * self.viscous.log_change(answer, rising_further / rising - 1)
        return (answer.ungated * growth).double().clamp(min=0.0) / nudge
