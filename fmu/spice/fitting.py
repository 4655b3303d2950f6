"""Fit the light form to the runtime: first its viscosity, and then all weights at each of some temperatures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.viscosity import Rows, Viscosity, fit_viscosity
from hystfmu.fmu.spice.waveforms import SMALL_SIGNAL, Runtime, Waveforms, saturating, small_signals, usual_waveforms
from hystfmu.modelfile import ModelFile
from hystfmu.spec import MU0, TEMPERATURE

TEMPERATURES = (-40.0, 0.0, 25.0, 50.0, 70.0, 90.0, 105.0, 120.0, 140.0, 180.0, 220.0, 300.0)
# Each part costs a simulator time.
MOST_PARTS = {"lag": 3, "stop": 18}
# How much an error of the loss, of each peak of H and so on counts, beside the RMS error of H.
LOSS_WEIGHT, PEAK_WEIGHT, SMALL_SIGNAL_WEIGHT, SATURATION_WEIGHT = 1.0, 1.5, 1.5, 1.0
# What is left of the weight of a waveform that is beyond the data.
MINOR = 0.3
COUNT = 900
KINDS = np.array(["curve"] * len(light.KNEES) + [part.kind for part in light.PARTS])


@dataclass(frozen=True)
class Errors:
    """Against the runtime: 95th percentiles on waveforms that the fit has not seen, and the worst small signal."""

    loss: float
    peak: float
    small_signal: float


@dataclass(frozen=True)
class Fit:
    """For each temperature: the saturation in T, and in A/m the slopes of the curve and then the parts' weights,
    and those of the corrections.

    The viscosity sees the temperature within `span`.
    """

    temperatures: np.ndarray
    saturations: np.ndarray
    weights: np.ndarray
    corrections: np.ndarray
    viscosity: Viscosity
    span: tuple[float, float]
    errors: Errors

    @property
    def serves(self) -> bool:
        """A cell of a user's may be of a kind that the light form cannot follow."""
        return self.errors.loss < 1.0 and self.errors.peak < 0.4


class _Sample:
    """Waveforms, with the light form's signals. Arrays end in the axes (waveforms, steps of `waveforms.halved()`)."""

    def __init__(self, runtime: Runtime, waveforms: Waveforms, span: tuple[float, float]) -> None:
        self.waveforms, self._spec, self._span = waveforms, runtime.spec, span
        self.signals = light.settled_signals(runtime.spec, waveforms)
        self.parts = light.part_fields(self.signals)
        self._features = list(light.factor_values(self.signals, light.FEATURES).values())

    def features(self, T: Any) -> np.ndarray:
        return np.array(np.broadcast_arrays(*self._features, np.clip(T, *self._span), 1.0))

    def columns(self, T: float, saturation: float, viscosity: Viscosity) -> np.ndarray:
        """The H of each weight."""
        curves = light.curve_fields(self.waveforms.halved().B / saturation)
        return np.concatenate([curves, self.parts[:-1], self.parts[-1:] * viscosity(self.features(T))])

    def loss(self, H: np.ndarray) -> np.ndarray:
        return np.einsum("...ws,ws->...w", H[..., ::2], self.waveforms.dB.astype(H.dtype))

    def harmonic(self, H: np.ndarray) -> np.ndarray:
        dt = self.waveforms.dt
        return (H[..., ::2] * (dt * np.exp(-2j * np.pi * (dt.cumsum(1) - dt / 2) * self.waveforms.f[:, None]))).sum(-1)

    def inside(self, H: np.ndarray) -> np.ndarray:
        return np.abs(H).max(-1) <= self._spec.ranges.get("H", (0.0, np.inf))[1]

    def rows(self, H: np.ndarray) -> Rows:
        """The errors that count where the runtime gives H: of its course, its loss and its peaks."""
        waveforms, each = self.waveforms, np.arange(len(H))
        weight, size = np.where(self.inside(H), 1.0, MINOR), np.ptp(H, axis=1) / 2
        swing = np.ptp(waveforms.B, axis=1)
        small = swing < 3 * SMALL_SIGNAL
        shares = (waveforms.dt * waveforms.f[:, None]).reshape(len(H), -1, 4).sum(-1)
        of_course = np.sqrt(shares) * (weight * np.where(small, SMALL_SIGNAL_WEIGHT, 1.0) / size)[:, None]
        # A core past its Curie point loses nothing, and a small signal next to nothing.
        of_loss = LOSS_WEIGHT * weight / self.loss(H).clip(np.where(small, 0.2, 1e-3) * size * swing)
        of_peaks, peaks = PEAK_WEIGHT * weight * ~small / np.abs(H).max(1), (H.argmax(1), H.argmin(1))

        def rows(field: np.ndarray) -> np.ndarray:
            course = field[..., 3::8] - field[..., 3::8].mean(-1, keepdims=True)
            found = [
                (course * of_course.astype(field.dtype)).reshape(*field.shape[:-2], -1),
                self.loss(field) * of_loss,
            ]
            return np.concatenate([*found, *(field[..., each, at] * of_peaks for at in peaks)], -1, dtype=field.dtype)

        return rows


def _waveforms(runtime: Runtime, count: int, seed: int) -> Waveforms:
    slow = usual_waveforms(runtime.spec, count // 8, seed + 1, f=(0.003, 0.3))
    return (
        usual_waveforms(runtime.spec, count, seed)
        + slow
        + saturating(runtime.spec, count // 8)
        + small_signals(runtime.spec)
    )


def _viscosity(runtime: Runtime, span: tuple[float, float]) -> Viscosity:
    """From what the rate adds to H, with each waveform at a temperature of its own."""
    waveforms = _waveforms(runtime, COUNT, seed=0) + small_signals(runtime.spec)
    T = (
        np.random.default_rng(0)
        .uniform(span[0] - 0.1 * np.ptp(span), span[1] + 0.1 * np.ptp(span), len(waveforms))
        .clip(*span)
    )
    sample, slowed = (
        _Sample(runtime, waveforms, span),
        Waveforms(waveforms.B, np.full(waveforms.dt.shape, runtime.spec.settle)),
    )
    H, static = runtime.settled(waveforms, T), runtime.settled(slowed, T)
    # Small signals show the lag by itself. The network is left all that follows the rate at once, which is positive.
    rate, lagged, small = sample.signals["rate"], sample.signals["m2"], np.ptp(waveforms.B, axis=1) < 3 * SMALL_SIGNAL
    powers = np.vander((T - T.mean()) / 50, 3 if np.ptp(span) else 1).T[..., None]
    shares = sample.harmonic(np.concatenate([powers * lagged, powers * rate, [H - static]])) / sample.harmonic(H)
    rows = np.hstack([shares.real[:, small], shares.imag[:, small]])
    of_lag = np.tensordot(np.linalg.lstsq(rows[:-1].T, rows[-1])[0][: len(powers)], powers, 1)
    left = H - static - np.maximum(of_lag, 0) * lagged - np.minimum(of_lag, 0) * (lagged - rate)
    return fit_viscosity(sample.features(T[:, None]), rate, left, sample.rows(H))


def _saturation_rows(runtime: Runtime, T: np.ndarray, saturations: np.ndarray) -> list[np.ndarray]:
    """Along the initial curve. Where that is steep, an error of H counts as little as the shift of B that it means."""
    x = np.r_[np.linspace(0.05, 0.8, 16), np.linspace(0.82, 1.06, 49), 1.2, 1.5, 2.0, 4.0]
    rows = []
    for saturation, H in zip(saturations, runtime.slowly(np.outer(saturations, x), T), strict=True):
        B = x * saturation / runtime.spec.drive.nominal
        columns = np.vstack([light.curve_fields(x), light.parts_at_rest(B, light.slide(0.0, 0 * B, B)), H])
        rows.append(columns * SATURATION_WEIGHT / (np.abs(H) + 0.05 * np.abs(np.gradient(H, x))))
    return rows


def fit_light_form(model: ModelFile, settings: Mapping[str, Any]) -> Fit:
    spec, runtime, T_export = model.spec, Runtime(model, settings), float(settings[TEMPERATURE.name])
    T = np.unique([T_export, *(TEMPERATURES if TEMPERATURE in spec.inputs else ())])
    span = spec.ranges.get(TEMPERATURE.name, (T_export, T_export))
    measured = ((span[0] <= T) & (span[1] >= T)) | (T_export == T)
    far = np.full((len(T), 1), 4 * spec.drive.nominal)
    saturations = (far - MU0 * runtime.slowly(far, T))[:, 0].clip(0.02 * spec.drive.nominal)
    viscosity = _viscosity(runtime, span)

    sample, products = _Sample(runtime, _waveforms(runtime, 200, seed=2), span), []
    for k, initial in enumerate(_saturation_rows(runtime, T, saturations)):
        H = runtime.settled(sample.waveforms, T[k])
        rows = np.hstack(
            [sample.rows(H)(np.concatenate([sample.columns(T[k], saturations[k], viscosity), [H]])), initial]
        )
        products.append(rows @ rows.T)
    weights = _sparse_weights(products, np.where(measured, 1.0, MINOR**4))

    corrections, misses = zip(*map(partial(_corrections, runtime), T, saturations, weights), strict=True)

    unseen, losses, peaks = _Sample(runtime, usual_waveforms(spec, 100, seed=4), span), [], []
    for k in np.flatnonzero(measured).tolist():
        ours = np.tensordot(weights[k], unseen.columns(T[k], saturations[k], viscosity), 1)
        H = runtime.settled(unseen.waveforms, T[k])
        counted = unseen.inside(H) | ~unseen.inside(H).any()
        losses += (unseen.loss(ours) / unseen.loss(H) - 1)[counted].tolist()
        peaks += (np.abs(ours).max(1) / np.abs(H).max(1) - 1)[counted].tolist()
    loss, peak = np.percentile(np.abs([losses, peaks]), 95, axis=1)
    errors = Errors(loss, peak, np.array(misses)[measured].max())
    return Fit(T, saturations, weights, np.array(corrections), viscosity, span, errors)


def _corrections(runtime: Runtime, T: float, saturation: float, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights that bring `.ac` to the runtime's `impedance`, and the largest error that is left."""
    unit, nudge = runtime.spec.drive.nominal, 1e-6
    biases, frequencies = np.array([0, 0.15, 0.3, 0.45]), np.r_[0.01, 0.1, np.geomspace(0.5, 30, 10)]
    goal = unit * runtime.stiffness(unit * biases, frequencies / runtime.spec.period, T).ravel()
    B, f = biases.repeat(len(frequencies)), np.tile(frequencies, len(biases))
    stops = light.slide(0.0, 0 * B, B)
    here, back = (
        np.concatenate([light.curve_fields(at * unit / saturation), light.parts_at_rest(at, light.slide(stops, B, at))])
        for at in (B, B - nudge)
    )
    ours = weights @ (here - back) / nudge
    ours = ours + weights[len(light.KNEES) :] @ [light.small_signal_response(part.field, B, f) for part in light.PARTS]
    shares = np.array([light.small_signal_response(names, B, f) for names in light.CORRECTIONS]) / goal
    scale, left = np.abs(shares).max(1, keepdims=True), 1 - ours / goal
    rows = np.hstack([shares.real, shares.imag]) / scale
    found = np.linalg.lstsq(rows.T, np.r_[left.real, left.imag], rcond=1e-5)[0] / scale[:, 0]
    return found, np.abs(found @ shares - left).max()


def _sparse_weights(products: list[np.ndarray], importance: np.ndarray) -> np.ndarray:
    """Drop the parts that are missed least, until few are left. All temperatures keep the same ones."""
    kept = np.ones(len(KINDS), bool)
    while True:
        weights, worth = np.array([_solve(each, kept) for each in products]).transpose(1, 0, 2)
        missed, dropped = importance @ worth, []
        for kind, most in MOST_PARTS.items():
            used = np.flatnonzero(weights.any(0) & (kind == KINDS))
            if len(used) > most:
                dropped.append(used[missed[used].argmin()])
        if not dropped:
            return weights
        kept[dropped] = False


def _solve(products: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights that are not negative, and by how much the squared error would rise without each.

    `products` is rows·rowsᵀ, where the last row is the goal.
    """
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
