"""The improved generalised Steinmetz equation, as Venkatachalam, Sullivan, Abdallah and Tacca gave it in 2002.

    P = kᵢ·⟨ΔB^(β − α)·|dB/dt|^α⟩

ΔB is the swing of the loop that B is on, and kᵢ makes a sine lose k·f^α·B̂^β. It knows no bias.
"""

from typing import NamedTuple

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.material import EvenPeriods, LossQuery
from hystfmu.loss.reversals import loops

# The exponents are the slopes from a point to those with a frequency, and an amplitude, smaller by this factor.
SPREAD = 1.5
_SINE = np.sin(np.linspace(0, 2 * np.pi, 257))


class Steinmetz(NamedTuple):
    """A sine loses k·f^alpha·B̂^beta, in W/m³, Hz and T."""

    k: float
    alpha: float
    beta: float

    @classmethod
    def near(cls, query: LossQuery, amplitude: float, f: float, T_degC: float) -> "Steinmetz":
        """From the material's own unbiased sines, as a designer reads them off its maker's curves."""
        peaks, frequencies = amplitude / np.array([1, 1, SPREAD]), f / np.array([1, SPREAD, 1])
        P = query.of_even(EvenPeriods(peaks[:, None] * _SINE[:-1], frequencies, np.full(3, T_degC), np.zeros(3)))
        alpha, beta = (np.log(P[0] / P[1:]) / np.log(SPREAD)).tolist()
        return cls(float(P[0] / (f**alpha * amplitude**beta)), alpha, beta)

    def loss(self, t: Array, B: Array) -> float:
        """Of a closed period with its end point, in W/m³."""
        return self.k * self._mean(t, B) / self._mean(np.linspace(0, 1, len(_SINE)), _SINE)

    def _mean(self, t: Array, B: Array) -> float:
        dt = np.diff(t)
        swings, amounts = loops(B, np.abs(np.diff(B) / dt) ** self.alpha * dt)
        moves = swings > 0
        return float(np.dot(swings[moves] ** (self.beta - self.alpha), amounts[moves]) / (t[-1] - t[0]))
