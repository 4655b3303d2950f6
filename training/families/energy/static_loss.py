"""The loss per cycle at 0 Hz, from tables of losses at some frequencies."""

import numpy as np
from scipy.optimize import nnls

from hystfmu.floats import Array
from hystfmu.training.data import Periods

MOST_AMPLITUDES = 30


def static_losses(B: Array, f: Array, W: Array) -> tuple[list[tuple[float, float]], bool]:
    """Rows of (peak B, loss per cycle at 0 Hz), and whether the frequencies allowed that extrapolation.

    Each group of like amplitudes is split into hysteresis, eddy-current and excess loss: W = W₀ + c₁·f + c₂·√f, as in
    Bertotti, "General properties of power losses in soft ferromagnetic materials" (1988).
    Where no group spans an octave, the loss per cycle at the lowest frequency stands in for W₀.
    """
    extrapolated, lowest = [], []
    left = np.argsort(B)
    while len(left):
        rows, left = np.split(left, [np.searchsorted(B[left], 1.05 * B[left[0]], side="right")])
        peak, rate = float(np.median(B[rows])), f[rows] / f[rows].min()
        loss = W[rows] * (peak / B[rows]) ** 2
        lowest.append((peak, float(np.median(loss[rate < 1.1]))))
        if rate.max() >= 1.9 and f[rows].min() < 3 * f.min():
            terms = 3 if len(np.unique(np.round(5 * np.log(rate)))) > 3 else 2
            basis = np.stack([rate**0, rate, np.sqrt(rate)], 1)[:, :terms]
            W0 = nnls(basis / loss[:, None], np.ones(len(rows)))[0][0]
            if 0.1 * lowest[-1][1] < W0:
                extrapolated.append((peak, float(W0)))
    losses = extrapolated or lowest
    if len(losses) > MOST_AMPLITUDES:
        # So many groups are each too small to trust alone.
        log_B, log_W = np.log(losses).T
        trend = np.polynomial.Polynomial.fit(log_B, log_W, 2)
        losses = [(float(b), float(w)) for b, w in np.exp(trend.linspace(12)).T]
    return losses, bool(extrapolated)


def _form_factors(periods: Periods) -> Array:
    """The RMS rate of B over that of a sine with the same peak."""
    rate = np.diff(periods.B, append=periods.B[:, :1]) * periods.B.shape[1] / (2 * np.pi)
    return np.sqrt(2 * np.mean(rate**2, axis=1)) / (periods.amplitudes + 1e-30)


def losses_at_rest(tables: list[Periods]) -> tuple[list[tuple[float, float]], bool]:
    """The `static_losses` of the rows that are nearest to a sine with no bias."""
    columns = ((t.amplitudes, _form_factors(t), t.f, t.P, np.abs(t.H_dc)) for t in tables)
    B, form, f, P, bias = map(np.concatenate, zip(*columns, strict=True))
    keep = (bias <= bias.min() + 1.0) & (P > 0) & (0.02 * B.max() < B)
    if not keep.any():
        return [], False
    keep &= form < 1.25 * form[keep].min()
    return static_losses(B[keep], f[keep], P[keep] / f[keep])
