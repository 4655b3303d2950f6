"""The improved generalised Steinmetz equation (iGSE), the usual estimate of core loss, as a baseline.

    P = k·ΔB^(β − α)·⟨|dB/dt|^α⟩

It takes the whole swing for ΔB, which is exact for periods without minor loops. It knows no bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from hystfmu.floats import Array
from hystfmu.training.data import Periods


@dataclass(frozen=True)
class Igse:
    k: float
    alpha: float
    beta: float

    def __call__(self, B: Array, f: Array | float) -> Array:
        """The loss in W/m³ of periods along the last axis of `B`."""
        return self.k * np.ptp(B, axis=-1) ** (self.beta - self.alpha) * _mean_rate(B, f, self.alpha)

    @classmethod
    def fit(cls, B: Array, f: Array, P: Array) -> "Igse":
        """Least squares in log P, for rows at one temperature."""

        def given(alpha: float) -> Igse:
            slope, offset = np.polyfit(np.log(np.ptp(B, axis=-1)), np.log(P / _mean_rate(B, f, alpha)), 1)
            return cls(np.exp(offset), alpha, slope + alpha)

        def misfit(alpha: float) -> float:
            return float(np.mean(np.log(given(alpha)(B, f) / P) ** 2))

        return given(minimize_scalar(misfit, bounds=(0.5, 3.0), options={"xatol": 1e-4}).x)


def by_temperature(train: Periods, test: Periods) -> Array:
    """The loss of the `test` rows, from one fit at each temperature of `train`, interpolated in log P."""
    levels = np.unique(train.T_degC)
    log_loss = np.zeros(len(test))
    for level, own in zip(levels, np.eye(len(levels)), strict=True):
        rows = train.rows(train.T_degC == level)
        log_loss += np.interp(test.T_degC, levels, own) * np.log(Igse.fit(rows.B, rows.f, rows.P)(test.B, test.f))
    return np.exp(log_loss)


def _mean_rate(B: Array, f: Array | float, alpha: float) -> Array:
    steps = np.abs(np.roll(B, -1, axis=-1) - B)
    return np.mean(steps**alpha, axis=-1) * (B.shape[-1] * f) ** alpha
