"""Identification of a density: a particle swarm searches, and BFGS refines."""

import math

import torch
from scipy.optimize import minimize
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.training.families.energy.densities import DensitySearch
from hystfmu.training.family import FitOptions

# Clerc and Kennedy's constriction, with which a swarm converges without a speed limit.
INERTIA, PULL = 0.7298, 1.4962
MEMBERS = 24


@torch.no_grad()
def _swarm(search: DensitySearch, options: FitOptions, generator: torch.Generator) -> Tensor:
    """The best point that the swarm has visited."""

    def draw() -> Tensor:
        return torch.rand(MEMBERS, search.dimensions, generator=generator, dtype=torch.float64)

    points = best = draw()
    velocity, errors = 0.1 * (draw() - points), search.error(points)
    steps = math.ceil(10 * search.dimensions * options.effort)
    for step in range(steps):
        velocity = INERTIA * velocity + PULL * (draw() * (best - points) + draw() * (best[errors.argmin()] - points))
        points = (points + velocity).clamp(0, 1)
        found = search.error(points)
        best, errors = torch.where((found < errors)[:, None], points, best), torch.minimum(found, errors)
        options.progress("swarm", (step + 1) / steps, float(errors.min()))
    return best[errors.argmin()]


def refine(search: DensitySearch, point: Tensor, options: FitOptions) -> Tensor:
    """The error jumps where a node changes its place, so each round of BFGS keeps the nodes of its start."""

    def log_error(values: Array, nodes: Tensor) -> tuple[float, Array]:
        trial = torch.tensor(values, requires_grad=True)
        value = (search.error(trial, nodes) + 1e-9).log()
        return value.item(), torch.autograd.grad(value, trial)[0].numpy()

    points, rounds = [point], 4
    for done in range(rounds):
        found = minimize(
            log_error,
            points[-1].numpy(),
            args=(search.place(points[-1]),),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, 1)] * search.dimensions,
            options={"maxiter": math.ceil(100 * options.effort), "maxcor": 30},
        )
        points.append(torch.tensor(found.x))
        options.progress("BFGS", (done + 1) / rounds, math.exp(found.fun))
    return points[int(search.error(torch.stack(points)).argmin())]


def swarm(search: DensitySearch, options: FitOptions) -> Tensor:
    """The best of some refined swarms. An unknown anhysteretic curve brings local minima, and so needs more."""
    generator = torch.Generator().manual_seed(options.seed)
    points = [refine(search, _swarm(search, options, generator), options) for _ in range(search.dimensions // 2)]
    return min(points, key=search.misfit)
