"""The most probable table, given observations that are linear in it and a Gaussian prior on its logarithm."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from hystfmu.floats import Array
from hystfmu.marquardt import Iterate, marquardt_iterates

MOST_ITERATIONS, SETTLED = 60, 1e-3
# A misfit of more than this many tolerances counts linearly: makers' tables have misprints.
OUTLIER = 3.0


class Observations(NamedTuple):
    """That `terms` times the table at the temperature T, plus `rest`, is `value`.

    The misfit is relative where the value is well above `floor`, and is counted in `tolerance`.
    """

    terms: Array
    rest: Array
    T: Array
    value: Array
    floor: Array
    tolerance: Array

    @classmethod
    def of(cls, terms: Array, *columns: Array | float) -> "Observations":
        return cls(terms, *(np.broadcast_to(np.asarray(each, float), len(terms)) for each in columns))

    @classmethod
    def join(cls, parts: Sequence["Observations"]) -> "Observations":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Prior(NamedTuple):
    """ln table = mean + factors·z, for a standard normal z. The first axes are temperatures and columns."""

    temperatures: Array
    mean: Array
    factors: Array

    def table(self, z: Array) -> Array:
        return np.asarray(np.exp(np.minimum(self.mean + self.factors @ z, 100.0)))


def interpolation(T: Array, knots: Array) -> Array:
    """The weight of each knot at each of T."""
    return np.stack([np.interp(T, knots, column) for column in np.eye(len(knots))], -1)


def most_probable(prior: Prior, given: Observations, z: Array | None = None) -> Array:
    """The z of the most probable table, searched from z or else from the prior's mean."""
    weights, identity = interpolation(given.T, prior.temperatures), np.eye(prior.factors.shape[-1])

    def compared(z: Array) -> tuple[Array, Array]:
        modelled = np.vecdot(given.terms, weights @ prior.table(z)) + given.rest
        return modelled, (np.arcsinh(modelled / given.floor) - np.arcsinh(given.value / given.floor)) / given.tolerance

    def cost(z: Array) -> float:
        _, misfit = compared(z)
        return float(OUTLIER * np.sum(np.hypot(OUTLIER, misfit) - OUTLIER) + z @ z / 2)

    def normal_equations(z: Array) -> tuple[Array, Array]:
        modelled, misfit = compared(z)
        jacobian = np.zeros((len(misfit), len(z)))
        for weight, row, factors in zip(weights.T, prior.table(z), prior.factors, strict=True):
            near = weight > 0
            jacobian[near] += (weight[near, None] * given.terms[near] * row) @ factors
        trust = np.sqrt(OUTLIER / np.hypot(OUTLIER, misfit))
        jacobian *= (trust / (given.tolerance * np.hypot(modelled, given.floor)))[:, None]
        return jacobian.T @ jacobian + identity, jacobian.T @ (trust * misfit) + z

    z = np.zeros(len(identity)) if z is None else z
    best = Iterate(z, cost(z), damping=30.0)
    for reached in islice(marquardt_iterates(best, cost, normal_equations, least_damping=0.1), MOST_ITERATIONS):
        gain, best = best.cost - reached.cost, reached
        if best.damping < 3 and gain < SETTLED * best.cost + 0.01:
            break
    return best.point
