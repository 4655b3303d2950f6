"""The light form's viscosity: a power law of its features, shaded by a few sines of them.

In SPICE a sine costs a third of a tanh. Polynomials of as many terms miss a trained ferrite's loss by twice as much.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from hystfmu.marquardt import Iterate, marquardt_iterates

# Keeps the weights small, and so the sines smooth between the waveforms.
RIDGE = 1e-3


@dataclass(frozen=True)
class Viscosity:
    """exp(direct·x + outer·sin(inner·x)), where x is the features and a last 1."""

    inner: np.ndarray
    outer: np.ndarray
    direct: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, inputs: int) -> "Viscosity":
        sines = (len(weights) - inputs) // (inputs + 1)
        inner, outer, direct = np.split(weights, [sines * inputs, sines * (inputs + 1)])
        return cls(inner.reshape(sines, inputs), outer, direct)

    @classmethod
    def random(cls, sines: int, inputs: int, level: float) -> "Viscosity":
        """Nearly constant."""
        inner = np.random.default_rng(0).normal(0, 0.3, (sines, inputs)) * np.r_[np.ones(inputs - 1), 4.0]
        return cls(inner, np.full(sines, 0.02), np.r_[np.zeros(inputs - 1), level])

    @property
    def weights(self) -> np.ndarray:
        return np.r_[self.inner.ravel(), self.outer, self.direct]

    def exponent(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(self.direct, x, 1) + np.tensordot(self.outer, np.sin(np.tensordot(self.inner, x, 1)), 1)


@dataclass(frozen=True)
class ViscosityProblem:
    """viscosity·rate shall be `field`. All are float32, and end in the axes (waveforms, instants).

    Attributes:
        pointwise: the weight of each error of the field.
        of_loss: the weights that add those errors up to the error of a waveform's loss.
    """

    x: np.ndarray
    rate: np.ndarray
    field: np.ndarray
    pointwise: np.ndarray
    of_loss: np.ndarray

    def _rows(self, field: np.ndarray) -> np.ndarray:
        course = (field * self.pointwise).reshape(*field.shape[:-2], -1)
        return np.concatenate([course, np.einsum("...ws,ws->...w", field, self.of_loss)], -1)

    def _field(self, viscosity: Viscosity) -> np.ndarray:
        return np.exp(viscosity.exponent(self.x).clip(-30, 30)) * self.rate

    def _unpacked(self, weights: np.ndarray) -> Viscosity:
        return Viscosity.of(weights.astype(np.float32), len(self.x))

    def _errors(self, weights: np.ndarray) -> np.ndarray:
        return self._rows(self._field(self._unpacked(weights)) - self.field)

    def _jacobian(self, weights: np.ndarray) -> np.ndarray:
        viscosity = self._unpacked(weights)
        field, angles = self._field(viscosity), np.tensordot(viscosity.inner, self.x, 1)
        by_inner = (viscosity.outer[:, None, None] * np.cos(angles) * field)[:, None] * self.x
        return self._rows(np.concatenate([by_inner.reshape(-1, *field.shape), np.sin(angles) * field, self.x * field]))

    def gain(self, viscosity: Viscosity) -> float:
        """The factor that fits this viscosity best."""
        ours, goal = self._rows(self._field(viscosity)), self._rows(self.field)
        return max(float(ours @ goal / (ours @ ours)), 0.0)

    def solved(self, start: Viscosity, iterations: int, stay: float = 0.0) -> Viscosity:
        """The viscosity of the least squares. `stay` holds the sines near those of the start."""
        weights = start.weights
        ridge = (RIDGE + stay) * (np.arange(len(weights)) < len(weights) - len(self.x))
        centre = weights * stay / (RIDGE + stay)

        def cost(weights: np.ndarray) -> float:
            return float(np.square(self._errors(weights), dtype=float).sum() + ridge @ (weights - centre) ** 2)

        def normal_equations(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes = self._jacobian(weights)
            return slopes @ slopes.T + np.diag(ridge), slopes @ self._errors(weights) + ridge * (weights - centre)

        first = Iterate(weights, cost(weights), damping=1.0)
        *_, last = first, *islice(marquardt_iterates(first, cost, normal_equations, least_damping=1e-3), iterations)
        return Viscosity.of(last.point, len(self.x))
