"""The light form's viscosity: the exponential of a few tanh units, fitted by Levenberg and Marquardt's method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

UNITS, ITERATIONS = 12, 60
# Keeps the weights small, and so the units smooth between the waveforms.
RIDGE = 3e-4

# From H (..., waveforms, steps) to the errors that count (..., rows). It is linear.
Rows = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Viscosity:
    """exp(level + outer·tanh(inner·features)) within bounds. The last two features are T_degC and 1."""

    inner: np.ndarray
    outer: np.ndarray
    level: float
    lowest: float = -80.0
    highest: float = 80.0

    def __call__(self, features: np.ndarray) -> np.ndarray:
        exponent = self.level + np.tensordot(self.outer, np.tanh(np.tensordot(self.inner, features, 1)), 1)
        return np.exp(exponent.clip(self.lowest, self.highest))


def fit_viscosity(features: np.ndarray, rate: np.ndarray, H: np.ndarray, rows: Rows) -> Viscosity:
    """Fit viscosity·rate to H. All end in the axes (waveforms, steps)."""
    mean, spread = features.mean((1, 2)), features.std((1, 2)).clip(1e-3)
    whitening = np.diag(1 / spread)
    whitening[:, -1], whitening[-1, -1] = -mean / spread, 1.0
    x, rate = np.tensordot(whitening, features, 1).astype(np.float32), rate.astype(np.float32)
    goal = rows(H).astype(np.float32)

    def unpacked(weights: np.ndarray) -> Viscosity:
        weights = weights.astype(np.float32)
        return Viscosity(weights[: -UNITS - 1].reshape(UNITS, -1), weights[-UNITS - 1 : -1], weights[-1])

    def errors(weights: np.ndarray) -> np.ndarray:
        return rows(unpacked(weights)(x) * rate) - goal

    def jacobian(weights: np.ndarray) -> np.ndarray:
        viscosity = unpacked(weights)
        field, units = viscosity(x) * rate, np.tanh(np.tensordot(viscosity.inner, x, 1))
        by_inner = (viscosity.outer[:, None, None] * (1 - units * units) * field)[:, None] * x
        return rows(np.concatenate([by_inner.reshape(-1, *rate.shape), units * field, field[None]]))

    plain = rows(rate)
    level = np.log(0.5 * abs(plain @ goal) / (plain @ plain) + 1e-9)
    first = np.r_[np.random.default_rng(0).normal(0, 0.25, UNITS * len(x)), np.full(UNITS, 0.01), level]
    found = unpacked(_least_squares(errors, jacobian, first))
    bounds = np.percentile(np.log(found(x)), [0.5, 99.9]).tolist()
    return Viscosity(found.inner @ whitening, found.outer.astype(float), float(found.level), *bounds)


def _least_squares(errors: Rows, jacobian: Rows, weights: np.ndarray) -> np.ndarray:
    """SciPy's solvers decompose the whole Jacobian, which takes ten times as long as these normal equations."""
    ridge, damping = np.r_[np.full(len(weights) - 1, RIDGE), 0.0], 1.0

    def cost(weights: np.ndarray) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.square(errors(weights), dtype=float).sum() + ridge @ weights**2)

    lowest = cost(weights)
    for _ in range(ITERATIONS):
        slopes = jacobian(weights)
        normal, gradient = (slopes @ slopes.T).astype(float), slopes @ errors(weights) + ridge * weights
        while damping < 1e6:
            trial = weights - solve(normal + np.diag(ridge + damping), gradient, assume_a="sym")
            if (reached := cost(trial)) < lowest:
                weights, lowest, damping = trial, reached, max(damping / 3, 1e-4)
                break
            damping *= 3
    return weights
