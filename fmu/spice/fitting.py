"""Fit the light form to the runtime, by non-negative least squares at each of some temperatures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.waveforms import Runtime, Waveforms, small_signals, usual_waveforms
from hystfmu.modelfile import ModelFile
from hystfmu.spec import MU0, TEMPERATURE

TEMPERATURES = (-40.0, 0.0, 25.0, 50.0, 70.0, 90.0, 105.0, 120.0, 140.0, 180.0, 220.0, 300.0)
# Each part costs a simulator time.
MOST_PARTS = {"viscosity": 14, "lag": 4, "stiffening": 10}
# How much an error of the loss, of each peak of H and so on counts, beside the RMS error of H.
LOSS_WEIGHT, PEAK_WEIGHT, SMALL_SIGNAL_WEIGHT, SATURATION_WEIGHT = 1.5, 2.0, 3.0, 2.0
# What is left of the weight of a waveform that is slower than usual, or beyond the data.
MINOR = 0.3
KINDS = np.array(["curve"] * len(light.KNEES) + [part.kind for part in light.PARTS])


@dataclass(frozen=True)
class Errors:
    """Against the runtime: 95th percentiles on waveforms that the fit has not seen, and the worst small signal."""

    loss: float
    peak: float
    small_signal: float


@dataclass(frozen=True)
class Fit:
    """For each temperature: the saturation in T, and in A/m the slopes of the curve and then the parts' weights."""

    temperatures: np.ndarray
    saturations: np.ndarray
    weights: np.ndarray
    errors: Errors

    @property
    def serves(self) -> bool:
        """A cell of a user's may be of a kind that the light form cannot follow."""
        return self.errors.loss < 0.5 and self.errors.peak < 0.15


class _Sample:
    """Waveforms with the runtime's H, as (temperatures, waveforms, steps)."""

    def __init__(self, runtime: Runtime, saturations: np.ndarray, waveforms: Waveforms) -> None:
        self.waveforms, self.saturations, self.H = waveforms, saturations, runtime.settled(waveforms)
        self._parts = light.settled_parts(runtime.spec, waveforms)
        self.inside = np.abs(self.H).max(-1) <= runtime.spec.ranges.get("H", (0.0, np.inf))[1]

    def columns(self, k: int) -> np.ndarray:
        """At the k-th temperature, the H of each weight and then the runtime's."""
        curves = light.curve_fields(self.waveforms.halved().B / self.saturations[k])
        return np.concatenate([curves, self._parts, self.H[k : k + 1]])

    def fitted(self, weights: np.ndarray) -> np.ndarray:
        return np.array([np.tensordot(row, self.columns(k)[:-1], 1) for k, row in enumerate(weights)])

    def loss(self, H: np.ndarray) -> np.ndarray:
        return (H[..., ::2] * self.waveforms.dB).sum(-1)

    def harmonic(self, H: np.ndarray) -> np.ndarray:
        dt = self.waveforms.dt
        return (H[..., ::2] * (dt * np.exp(-2j * np.pi * (dt.cumsum(1) - dt / 2) * self.waveforms.f[:, None]))).sum(-1)

    def large_signal_rows(self, k: int, weight: np.ndarray) -> np.ndarray:
        H, columns, each = self.H[k], self.columns(k), np.arange(len(weight))
        weight = weight * np.where(self.inside[k], 1.0, MINOR)
        size, shares = np.ptp(H, axis=1) / 2, self.waveforms.dt * self.waveforms.f[:, None]
        # A core past its Curie point loses nothing.
        loss = self.loss(H).clip(1e-3 * size * np.ptp(self.waveforms.B, axis=1))
        peak = np.abs(H).max(1)
        course = columns[..., 1::4] - columns.mean(-1, keepdims=True)
        course *= np.sqrt(shares[:, ::2] + shares[:, 1::2]) * (weight / size)[:, None]
        peaks = [columns[:, each, at] * (PEAK_WEIGHT * weight / peak) for at in (H.argmax(1), H.argmin(1))]
        return np.hstack([course.reshape(len(columns), -1), self.loss(columns) * (LOSS_WEIGHT * weight / loss), *peaks])

    def small_signal_rows(self, k: int) -> np.ndarray:
        harmonics = self.harmonic(self.columns(k))
        shares = SMALL_SIGNAL_WEIGHT * harmonics / harmonics[-1]
        return np.hstack([shares.real, shares.imag])


def _saturation_rows(runtime: Runtime, saturations: np.ndarray) -> list[np.ndarray]:
    """Along the initial curve. Where that is steep, an error of H counts as little as the shift of B that it means."""
    x = np.r_[np.linspace(0.05, 0.8, 16), np.linspace(0.82, 1.06, 49), 1.2, 1.5, 2.0, 4.0]
    reaches, rows = np.array([*light.STOPS.values()])[:, None], []
    for saturation, H in zip(saturations, runtime.slowly(np.outer(saturations, x)), strict=True):
        B = x * saturation / runtime.spec.drive.nominal
        columns = np.vstack([light.curve_fields(x), light.parts_at_rest(B, B.clip(-reaches, reaches)), H])
        rows.append(columns * SATURATION_WEIGHT / (np.abs(H) + 0.05 * np.abs(np.gradient(H, x))))
    return rows


def fit_light_form(model: ModelFile, settings: Mapping[str, Any]) -> Fit:
    spec, T_export = model.spec, float(settings[TEMPERATURE.name])
    T = np.unique([T_export, *(TEMPERATURES if TEMPERATURE in spec.inputs else ())])
    low, high = spec.ranges.get(TEMPERATURE.name, (T_export, T_export))
    measured = ((low <= T) & (high >= T)) | (T_export == T)
    runtime, far = Runtime(model, settings, T), np.full((len(T), 1), 4 * spec.drive.nominal)
    saturations = (far - MU0 * runtime.slowly(far))[:, 0].clip(0.02 * spec.drive.nominal)

    usual, slow = usual_waveforms(spec, 160, seed=0), usual_waveforms(spec, 30, seed=1, f=(0.003, 0.3))
    large, small = (_Sample(runtime, saturations, each) for each in (usual + slow, small_signals(spec)))
    weight = np.r_[np.ones(len(usual)), np.full(len(slow), MINOR)]
    rows = (
        np.hstack([large.large_signal_rows(k, weight), small.small_signal_rows(k), initial])
        for k, initial in enumerate(_saturation_rows(runtime, saturations))
    )
    weights = _sparse_weights([each @ each.T for each in rows], np.where(measured, 1.0, MINOR**4))

    unseen = _Sample(Runtime(model, settings, T[measured]), saturations[measured], usual_waveforms(spec, 100, seed=2))
    H = unseen.fitted(weights[measured])
    loss, peak = unseen.loss(H) / unseen.loss(unseen.H), np.abs(H).max(-1) / np.abs(unseen.H).max(-1)
    counted = unseen.inside if unseen.inside.any() else ~unseen.inside
    impedance = (small.harmonic(small.H) / small.harmonic(small.fitted(weights)))[measured]
    errors = [*(np.percentile(np.abs(each[counted] - 1), 95) for each in (loss, peak)), np.abs(impedance - 1).max()]
    return Fit(T, saturations, weights, Errors(*map(float, errors)))


def _sparse_weights(products: list[np.ndarray], importance: np.ndarray) -> np.ndarray:
    """Drop the parts that are missed least, until few are left. All temperatures keep the same ones."""
    kept = np.ones(len(KINDS), bool)
    while True:
        weights, worth = np.array([_solve(each, kept) for each in products]).transpose(1, 0, 2)
        missed, dropped = importance @ worth, []
        for kind, most in MOST_PARTS.items():
            used = np.flatnonzero(weights.any(0) & (kind == KINDS))
            if len(used) > most:
                kept[kind == KINDS] = weights.any(0)[kind == KINDS]
                dropped += used[np.argsort(missed[used])[: 1 + (len(used) - most) // 6]].tolist()
        if not dropped:
            return weights
        kept[dropped] = False


def _solve(products: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and by how much the squared error would rise without each. `products` is rows·rowsᵀ."""
    index = np.flatnonzero(kept)
    scale = np.sqrt(products.diagonal()[index]) + 1e-150
    normal = products[np.ix_(index, index)] / np.outer(scale, scale) + 1e-8 * np.eye(len(index))
    root = cholesky(normal)
    found = nnls(root, solve_triangular(root, products[index, -1] / scale, trans="T"), maxiter=100 * len(index))[0]
    used = found > 0
    weights, worth = np.zeros((2, len(kept)))
    weights[index] = found / scale
    worth[index[used]] = found[used] ** 2 / np.linalg.inv(normal[np.ix_(used, used)]).diagonal()
    return weights, worth
