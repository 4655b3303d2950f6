"""The scalar energy-based step cell."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from hystfmu.export.cell import Cell, Tensors
from hystfmu.floats import Array
from hystfmu.spec import MU0, CellSpec, Port, field_strength, flux_density
from hystfmu.training.families.energy.particles import POWERS, Particles, slips
from hystfmu.training.families.energy.vector import VectorCell
from hystfmu.training.play import play_step

PARTICLES = 30
# The particles are padded to a multiple of this, which fills a vector register.
PADDING = 8
MEAN_FIELD_ITERATIONS = 8


class EnergyCell(Cell):
    """B = µ0·H + Σ Jᵢ(hᵢ), with hᵢ = clamp(hᵢ, H − χᵢ, H + χᵢ) and the loss Σ χᵢ·|ΔJᵢ|.

    Unfitted, it is a plausible steel with the given coercivity.

    Args:
        particles: their number. Weightless ones pad it to a whole number of vector registers.
        coercivity: the half width of the widest loop, in units of the drive.
        x_range, y_range: what the data covered.
        units: those of the drive x and the response y, if the model is not magnetic. It then learns a linear term in
            place of µ0, and an offset.
        centre: the field on which the loops are centred.
        alpha: the mean field in A/m per T. The particles see H + α·J. Zero makes the step explicit.
    """

    def __init__(
        self,
        particles: int = PARTICLES,
        coercivity: float = 50.0,
        x_range: tuple[float, float] = (-4000.0, 4000.0),
        y_range: tuple[float, float] = (-1.6, 1.6),
        units: tuple[str, str] | None = None,
        centre: float = 0.0,
        alpha: float = 0.0,
    ) -> None:
        super().__init__()
        self.count, self.coercivity, self.units = particles, coercivity, units
        self.centre, self.alpha = centre, alpha
        self.x_range, self.y_range = x_range, y_range
        self.x_peak, self.y_peak = max(map(abs, x_range)), max(map(abs, y_range))
        self.bound = 1e15 * self.x_peak
        width = -(-particles // PADDING) * PADDING
        self.chi = Parameter(torch.zeros(width, dtype=torch.float64))
        self.omega = Parameter(torch.zeros(width, dtype=torch.float64))
        self.a = Parameter(torch.full((len(POWERS), width), self.x_peak, dtype=torch.float64))
        self.linear = Parameter(torch.tensor(MU0, dtype=torch.float64))
        self.offset = Parameter(torch.zeros((), dtype=torch.float64))

        quantiles = torch.arange(particles, dtype=torch.float64) / particles
        omega = torch.full_like(quantiles, self.y_peak / particles)
        a = coercivity * torch.tensor([[3.0], [5.0], [100.0], [100.0]], dtype=torch.float64)
        self.assign(-1.2 * coercivity * torch.log1p(-quantiles), omega, a)

    @torch.no_grad()
    def assign(self, chi: Tensor, omega: Tensor, a: Tensor) -> None:
        """Set the particles, leaving the padding inert."""
        self.chi[: self.count], self.omega[: self.count], self.a[:, : self.count] = chi, omega, a

    @torch.no_grad()
    def limit_saturation(self, lowest: float, highest: float) -> None:
        saturation = self.omega.sum()
        self.omega.mul_(saturation.clamp(lowest, highest) / saturation)

    @property
    def magnetic(self) -> bool:
        return self.units is None

    @property
    def particles(self) -> Particles:
        return Particles.from_knees(self.chi, self.omega, self.a)

    @property
    def config(self) -> dict[str, Any]:
        names = ("coercivity", "x_range", "y_range", "units", "centre", "alpha")
        return {"particles": self.count} | {name: getattr(self, name) for name in names}

    @property
    def spec(self) -> CellSpec:
        drive, response = field_strength(self.x_peak), flux_density(self.y_peak)
        if self.units is not None:
            drive = Port("x", self.units[0], "Input", self.x_peak)
            response = Port("y", self.units[1], "Output", self.y_peak)
        h = Port("h", drive.unit, "Reversible field of each particle", self.coercivity, size=len(self.chi))
        ranges = {drive.name: (self.x_range[0], self.x_range[1]), response.name: (self.y_range[0], self.y_range[1])}
        return CellSpec("energy", drive, response, states=(h,), ranges=ranges, probe=0.005 * self.coercivity)

    def variants(self) -> Mapping[int, Cell]:
        return {n: VectorCell(self, n) for n in (2, 3)} if self.magnetic and not self.alpha else {}

    def sweep(self, H_peak: float, points: int) -> Array:
        """Fields from −H_peak to H_peak, dense near the coercivity."""
        return self.coercivity * np.sinh(np.linspace(-1, 1, points) * np.arcsinh(H_peak / self.coercivity))

    def bounded(self, H: Tensor) -> Tensor:
        """The field that the particles see. They are long saturated at the bound, which keeps Q finite."""
        return (H - self.centre if self.centre else H).clamp(-self.bound, self.bound)

    def _move(self, H: Tensor, h_old: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The particles' fields and polarisations at the effective field H, and the slope of their sum."""
        h = play_step(h_old, H[:, None], self.chi)
        secant, tangent = self.particles.permeabilities(h.abs())
        return h, secant * h, torch.where(slips(H[:, None] - h_old, self.chi), tangent, 0.0).sum(-1)

    def _effective(self, H: Tensor, h_old: Tensor, J_old: Tensor) -> Tensor:
        """Solve H_eff = H + α·J(H_eff) by Newton's method inside a shrinking bracket."""
        reach = self.alpha * self.omega.sum()
        low, high, H_eff = H - reach, H + reach, H + self.alpha * J_old
        for _ in range(MEAN_FIELD_ITERATIONS):
            _, J, slope = self._move(H_eff, h_old)
            # J rises with H_eff, so the root lies at or beyond the plain fixed-point step.
            fixed = H + self.alpha * J.sum(-1)
            low, high = torch.where(fixed >= H_eff, fixed, low), torch.where(fixed <= H_eff, fixed, high)
            newton = H_eff + (fixed - H_eff) / (1 - self.alpha * slope)
            inside = torch.minimum(torch.maximum(newton, low), high)
            H_eff = torch.where((newton - inside).abs() <= 1e-9 * reach, inside, (low + high) / 2)
        return H_eff

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        H, J_old = self.bounded(x), self.particles.polarisation(state["h"])
        h, J, slope = self._move(self._effective(H, state["h"], J_old.sum(-1)) if self.alpha else H, state["h"])
        B = self.linear * x + J.sum(-1)
        outputs = {
            "y": B if self.magnetic else B + self.offset,
            "slope": self.linear + (slope / (1 - self.alpha * slope) if self.alpha else slope),
            "loss": (self.chi * (J - J_old).abs()).sum(-1),
        }
        return outputs, {"h": h}
