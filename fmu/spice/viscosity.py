"""The light form's viscosity: a power law of its features, shaded by a small network of sines.

In SPICE a sine costs half of a tanh. Two layers miss a ferrite's peaks by less than one of as many weights. They are
equally wide, since ngspice then eliminates them from the last one backwards, which adds no entries to its matrix.
"""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from hystfmu.marquardt import Iterate, marquardt_iterates

# Keeps the weights small, and so the sines smooth between the waveforms.
RIDGE = 1e-3
# The Jacobian of so many waveforms stays in a processor's cache.
WAVEFORMS_AT_ONCE = 64


def with_one(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows, np.ones_like(rows[:1])])


class Layers(NamedTuple):
    """The angles of both layers of sines, and all that the exponent is a weighted sum of."""

    first_angles: np.ndarray
    second_angles: np.ndarray
    summands: np.ndarray


@dataclass(frozen=True)
class Viscosity:
    """exp(last·[x, u, v]), with u = sin(first·x) and v = sin(second·[u, 1]). x is the features and a last 1."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def random(cls, inputs: int, width: int, level: float) -> "Viscosity":
        """Nearly exp(level) everywhere."""
        random = np.random.default_rng(0)
        first, second = random.normal(0, 0.3, (width, inputs)), random.normal(0, 0.4, (width, width + 1))
        first[:, -1] *= 4
        second[:, -1] *= 4
        return cls(first, second, np.r_[np.zeros(inputs - 1), level, np.full(2 * width, 0.02)])

    @property
    def weights(self) -> np.ndarray:
        return np.r_[self.first.ravel(), self.second.ravel(), self.last]

    def with_weights(self, weights: np.ndarray) -> "Viscosity":
        first, second, last = np.split(weights.astype(np.float32), np.cumsum([self.first.size, self.second.size]))
        return Viscosity(first.reshape(self.first.shape), second.reshape(self.second.shape), last)

    def after(self, matrix: np.ndarray) -> "Viscosity":
        """The viscosity that gives for x what this one gives for matrix·x."""
        direct, of_sines = np.split(self.last, [len(matrix)])
        return Viscosity(self.first @ matrix, self.second, np.r_[direct @ matrix, of_sines])

    def layers(self, x: np.ndarray) -> Layers:
        first_angles = np.tensordot(self.first, x, 1)
        u = np.sin(first_angles)
        second_angles = np.tensordot(self.second, with_one(u), 1)
        return Layers(first_angles, second_angles, np.concatenate([x, u, np.sin(second_angles)]))

    def exponent(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(self.last, self.layers(x).summands, 1)

    def slopes(self, x: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Of the exponent by each of `weights`, times `factor`."""
        layers, ends = self.layers(x), np.cumsum([len(x), len(self.first)])
        u = layers.summands[ends[0] : ends[1]]
        _, by_u, by_v = np.split(np.multiply.outer(self.last, factor), ends)
        by_second = by_v * np.cos(layers.second_angles)
        by_first = (by_u + np.tensordot(self.second[:, :-1].T, by_second, 1)) * np.cos(layers.first_angles)
        return np.concatenate([*(by_first[:, None] * x), *(by_second[:, None] * with_one(u)), layers.summands * factor])


@dataclass(frozen=True)
class ViscosityProblem:
    """viscosity·rate shall be `field`. All are float32, and end in the axes (waveforms, instants).

    Attributes:
        rate, field: each times the weight of an error at that instant.
        of_loss: the factors that add those weighted errors up to the error of a waveform's loss.
    """

    x: np.ndarray
    rate: np.ndarray
    field: np.ndarray
    of_loss: np.ndarray

    def _rows(self, field: np.ndarray) -> np.ndarray:
        course = field.reshape(*field.shape[:-2], -1)
        return np.concatenate([course, np.einsum("...ws,ws->...w", field, self.of_loss)], -1)

    def _field(self, viscosity: Viscosity) -> np.ndarray:
        return np.exp(viscosity.exponent(self.x).clip(-30, 30)) * self.rate

    def _normal_equations(self, viscosity: Viscosity) -> tuple[np.ndarray, np.ndarray]:
        count, field = len(viscosity.weights), self._field(viscosity)
        curvature, gradient = np.zeros((count, count)), np.zeros(count)
        for first in range(0, len(field), WAVEFORMS_AT_ONCE):
            some = slice(first, first + WAVEFORMS_AT_ONCE)
            part = ViscosityProblem(*(each[..., some, :] for each in vars(self).values()))
            slopes = part._rows(viscosity.slopes(part.x, field[some]))
            curvature += slopes @ slopes.T
            gradient += slopes @ part._rows(field[some] - part.field)
        return curvature, gradient

    def gain(self, viscosity: Viscosity) -> float:
        """The factor that fits this viscosity best."""
        ours, target = self._rows(self._field(viscosity)), self._rows(self.field)
        return max(float(ours @ target / (ours @ ours)), 0.0)

    def solved(self, start: Viscosity, iterations: int, anchoring: float = 0.0) -> Viscosity:
        """The viscosity of the least squares. `anchoring` holds the sines near those of the start."""
        ridge, centre = np.full(len(start.weights), RIDGE + anchoring), start.weights * anchoring / (RIDGE + anchoring)
        ridge[-len(start.last) :][: len(self.x)] = 0  # the power law is free

        def cost(weights: np.ndarray) -> float:
            errors = self._rows(self._field(start.with_weights(weights)) - self.field)
            return float(np.square(errors, dtype=float).sum() + ridge @ (weights - centre) ** 2)

        def normal_equations(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            curvature, gradient = self._normal_equations(start.with_weights(weights))
            return curvature + np.diag(ridge), gradient + ridge * (weights - centre)

        first = Iterate(start.weights, cost(start.weights), damping=1.0)
        *_, last = first, *islice(marquardt_iterates(first, cost, normal_equations, least_damping=1e-3), iterations)
        return start.with_weights(last.point)
