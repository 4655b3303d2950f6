"""Levenberg–Marquardt over all of a cell's particles, with Jacobians by automatic differentiation."""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.marquardt import Iterate, marquardt_iterates
from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.particles import POWERS, Particles
from hystfmu.training.families.energy.residuals import ErrorTerm


class LeastSquares:
    """Least squares over θ = the logarithms of (χ, ω, a, linear term), held near their start.

    The first `held` particles do not move at all.
    """

    def __init__(self, cell: EnergyCell, held: int = 0) -> None:
        self.cell, count = cell, cell.count
        values = torch.cat([cell.chi[:count], cell.omega[:count], cell.a[:, :count].flatten(), cell.linear[None]])
        self.pinned = (cell.chi[:count] > 0).double()
        self.start = values.detach().clamp_min(1e-30).log()
        self.theta = self.start
        # Neighbours in χ should move alike, and nothing should move far without a reason.
        steps = torch.eye(count, dtype=torch.float64).diff(dim=0) * self.pinned[:-1, None]
        steps = torch.block_diag(*[steps.T @ steps] * (2 + len(POWERS)), torch.zeros(1, 1, dtype=torch.float64))
        self.free = torch.cat([(torch.arange(count) >= held).repeat(2 + len(POWERS)), torch.ones(1, dtype=torch.bool)])
        self.stiffness = (steps + 0.05 * torch.eye(len(values), dtype=torch.float64)) * self.free * self.free[:, None]

    def _values(self, theta: Tensor) -> tuple[Tensor, Tensor, list[Tensor], Tensor]:
        chi, omega, *a, linear = theta.split(self.cell.count, -1)
        learned = self.cell.linear.detach() if self.cell.magnetic else linear[..., 0].exp()
        return chi.exp() * self.pinned, omega.exp(), a, learned

    def model(self, theta: Tensor) -> tuple[Particles, Tensor]:
        chi, omega, log_a, linear = self._values(theta)
        return Particles(chi, omega, tuple((-k * a).exp() for a, k in zip(log_a, POWERS, strict=True))), linear

    def error(self, term: ErrorTerm, theta: Tensor | None = None) -> float:
        return float(term.mix(term(*self.model(self.theta if theta is None else theta))[:, None]).norm())

    def _linearised(self, term: ErrorTerm, theta: Tensor) -> Tensor:
        """The Jacobian, with the errors as its last column."""
        copies = theta.repeat(term.rows, 1).requires_grad_()
        errors = term(*self.model(copies))
        (jacobian,) = torch.autograd.grad(errors.sum(), copies)
        return term.mix(torch.cat([jacobian * self.free, errors.detach()[:, None]], 1))

    def _with_best_linear(self, term: ErrorTerm, theta: Tensor) -> Tensor:
        """A learned linear term can dwarf the hysteresis. Solving for it lets the other parameters take long steps."""
        if self.cell.magnetic:
            return theta
        particles, linear = self.model(theta)
        errors, doubled = term.mix(torch.stack([term(particles, linear), term(particles, 2 * linear)], 1)).T
        change = -errors @ (doubled - errors) / (doubled - errors).square().sum()
        return torch.cat([theta[:-1], theta[-1:] + change.clamp_min(-0.5).log1p()])

    def solve(self, terms: Sequence[ErrorTerm], hold: float, iterations: int) -> None:
        """Minimise the terms' sum of squares. `hold` weighs the distance from the start."""
        stiffness = hold**2 * self.stiffness

        def cost(point: Array) -> float:
            theta = torch.from_numpy(point)
            shift = theta - self.start
            return sum(self.error(term, theta) ** 2 for term in terms) + float(shift @ stiffness @ shift)

        def normal_equations(point: Array) -> tuple[Array, Array]:
            theta = torch.from_numpy(point)
            normal = sum(block.T @ block for block in (self._linearised(term, theta) for term in terms))
            assert isinstance(normal, Tensor)
            return (normal[:-1, :-1] + stiffness).numpy(), (normal[:-1, -1] + stiffness @ (theta - self.start)).numpy()

        def moved(point: Array, step: Array) -> Array:
            return self._with_best_linear(terms[0], torch.from_numpy(point + step.clip(-1, 1))).numpy()

        costs = [cost(self.theta.numpy())]
        start = Iterate(self.theta.numpy(), costs[0], damping=0.1 * costs[0])
        for reached in islice(marquardt_iterates(start, cost, normal_equations, moved=moved), iterations):
            self.theta = torch.from_numpy(reached.point)
            costs.append(reached.cost)
            if len(costs) > 10 and costs[-1] > 0.998 * costs[-11]:
                break

    def knees(self) -> tuple[Tensor, Tensor, Tensor]:
        """The present χ, ω and a."""
        chi, omega, log_a, _ = self._values(self.theta)
        return chi, omega, torch.stack(log_a).exp()

    @torch.no_grad()
    def store(self) -> None:
        """Give the cell the present particles, in the order of their χ."""
        chi, omega, a = self.knees()
        order = chi.argsort(stable=True)
        self.cell.assign(chi[order], omega[order], a[:, order])
        self.cell.linear.copy_(self.model(self.theta)[1])
