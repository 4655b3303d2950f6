"""The energy-based model in two and three dimensions, with the exact variational update."""

from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import Parameter

from hystfmu.export.cell import Cell, Tensors
from hystfmu.spec import CellSpec
from hystfmu.training.families.energy.particles import Particles, slips

NEWTON_ITERATIONS = 7
# Keeps 0/0 away, and is still a normal number in single precision, in which the exporter writes it.
TINY = 1e-37


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Over the components of vectors (batch, dimensions, particles)."""
    return (a * b).sum(1, keepdim=True)


def _norm(a: Tensor) -> Tensor:
    return (_dot(a, a) + TINY).sqrt()


def _outer(a: Tensor, weight: Tensor) -> Tensor:
    """Σ weight·a·aᵀ over the particles."""
    return ((weight * a)[:, :, None] * a[:, None]).sum(-1)


def slip_direction(particles: Particles, H: Tensor, h_old: Tensor, secant_old: Tensor) -> Tensor:
    """The unit vectors e for which h = H − χ·e moves each polarisation along e.

    That is the condition for the minimum of u(J) − H·J + χ·‖J − J_old‖. It lies in the plane of H and h_old, on the
    arc of the circle about H that h_old can see, and is the only root there. So Newton's method turns e, starting
    from the vector play's direction, inside a bracket on the sine of its angle.
    """
    chi, distance = particles.chi, _norm(H - h_old)
    along = (H - h_old) / distance
    H1 = _dot(H, along)
    across = H - H1 * along
    # Where all lies on one line, `across` is rounding noise and must not be scaled up.
    H2 = (_dot(across, across) + 1e-24 * H1 * H1 + TINY).sqrt()
    across = across / H2
    J1, J2 = secant_old * (H1 - distance), secant_old * H2

    high = (1 - (chi / distance) ** 2).relu().sqrt()
    low, sine, cosine = -high, torch.zeros_like(high), torch.ones_like(high)
    for _ in range(NEWTON_ITERATIONS):
        h1, h2 = H1 - chi * cosine, H2 - chi * sine
        square = h1 * h1 + h2 * h2 + TINY
        secant, tangent = particles.permeabilities(square.sqrt())
        dJ1, dJ2 = secant * h1 - J1, secant * h2 - J2
        sideways, h_sideways = dJ2 * cosine - dJ1 * sine, h2 * cosine - h1 * sine
        # The root is sought of sideways/secant, which is nearly straight even where h passes close to zero.
        bend = (tangent - secant) * h_sideways * (h_sideways - sideways / (secant + TINY)) / square
        stiffness = dJ1 * cosine + dJ2 * sine + chi * (secant + bend)
        newton = (stiffness * sine + sideways * cosine) / (stiffness * stiffness + sideways * sideways + TINY).sqrt()
        beyond = sideways > 0
        low, high = torch.where(beyond, sine, low), torch.where(beyond, high, sine)
        middle = 0.5 * (low + high)
        sine = torch.where((newton - middle).abs() <= high - middle + 1e-9, newton, middle)
        cosine = (1 - sine * sine).relu().sqrt()
    return cosine * along + sine * across


def move(particles: Particles, H: Tensor, h_old: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The reversible fields, the polarisation, its tangent dJ/dH and the loss after a step to H (batch, dimensions)."""
    chi, H = particles.chi, H[..., None]
    secant_old, distance = particles.permeabilities(_norm(h_old))[0], _norm(H - h_old)
    e = slip_direction(particles, H, h_old, secant_old)
    h = torch.where(distance > chi + 1e-9 * chi, H - chi * e, h_old)
    length = _norm(h)
    secant, tangent = particles.permeabilities(length)
    J, radial = secant * h, h / length
    travel = _norm(J - secant_old * h_old)

    # With C = ∂J/∂h and λ = ‖ΔJ‖, a slipping particle has the tangent (C⁻¹ + χ/λ·(1 − e·eᵀ))⁻¹. Written with
    # R = (λ + χ·C)⁻¹, it stays finite as λ goes to zero: λ·C·R + χ·(C·R·e)(C·R·e)ᵀ/(eᵀ·R·e).
    R_across, R_along = 1 / (travel + chi * secant), 1 / (travel + chi * tangent)
    CR_across, e_radial = secant * R_across, _dot(e, radial)
    CR_extra = tangent * R_along - CR_across
    eRe = R_across + (R_along - R_across) * e_radial * e_radial
    slipping = slips(distance, chi).double()
    identity = torch.eye(H.shape[1], dtype=torch.float64)
    slope = (
        (slipping * travel * CR_across).sum(-1, keepdim=True) * identity
        + _outer(radial, slipping * travel * CR_extra)
        + _outer(CR_across * e + CR_extra * e_radial * radial, slipping * chi / eRe)
    )
    return h, J.sum(-1), slope, (chi * travel).sum((1, 2))


class ScalarCell(Protocol):
    """What the vector form takes from the scalar one."""

    bound: float
    linear: Parameter

    @property
    def spec(self) -> CellSpec: ...

    @property
    def particles(self) -> Particles: ...


class VectorCell(Cell):
    """An isotropic material with the particles of a scalar one. The state holds each component of h in turn."""

    def __init__(self, scalar: ScalarCell, dimensions: int) -> None:
        super().__init__()
        self.scalar, self.dimensions = scalar, dimensions

    @property
    def spec(self) -> CellSpec:
        spec, n = self.scalar.spec, self.dimensions
        drive, response = replace(spec.drive, size=n), replace(spec.response, size=n)
        states = tuple(replace(port, size=n * port.size) for port in spec.states)
        return replace(spec, drive=drive, response=response, states=states, probe=None)

    def forward(self, x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        scalar, identity = self.scalar, torch.eye(self.dimensions, dtype=torch.float64)
        H = x.clamp(-scalar.bound, scalar.bound)
        h, J, slope, loss = move(scalar.particles, H, state["h"].unflatten(1, (self.dimensions, -1)))
        outputs = {"y": scalar.linear * x + J, "slope": scalar.linear * identity + slope, "loss": loss}
        return outputs, {"h": h.flatten(1)}
