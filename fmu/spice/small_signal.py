"""What `.ac` puts in the place of the viscous field, which has no slope at rest: lags, weighted by powers of |B|.

The runtime's `impedance` is the first harmonic of a small sine. In that, a friction loses energy and stores none,
which no causal filter does. A pair of lags with the times τ and −τ does.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hystfmu.fmu.spice.backbone import Backbone
from hystfmu.fmu.spice.waveforms import FullModel

# `.ac` is fitted from the lower of these to the higher: in Hz, and over the typical frequency.
BAND, RELATIVE_BAND = (1e3, 3e6), (0.01, 30.0)
FREQUENCIES_A_DECADE, LAGS_A_DECADE = 2.5, 2.0
# Over the nominal B.
BIASES = np.array([0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75])
POWERS = 4
# Each correction costs a simulator time, also in a transient. None is added once the worst error is within the target.
TARGET_ERROR, MOST_CORRECTIONS = 0.025, 16


@dataclass(frozen=True)
class Correction:
    """Adds weight·|B|^power times the rate of B, through a lag if `time` is not 0. Each temperature has its weight."""

    power: int
    time: float
    weights: np.ndarray


def fit_corrections(full: FullModel, backbone: Backbone, measured: list[int]) -> tuple[tuple[Correction, ...], float]:
    """Those that bring `.ac` to the runtime's `impedance`, and the worst error left at the `measured` temperatures."""
    spec, T = full.spec, backbone.temperatures
    band = min(BAND[0] * spec.period, RELATIVE_BAND[0]), max(BAND[1] * spec.period, RELATIVE_BAND[1])
    f, unit = _spaced(*band, FREQUENCIES_A_DECADE), spec.drive.nominal
    targets = unit * full.stiffness(np.tile(unit * BIASES, len(T)), f / spec.period, T.repeat(len(BIASES)))
    targets, s = targets.reshape(len(T), -1), 2j * np.pi * f
    missing = 1 - np.array([_stiffness(backbone, k, s).ravel() for k in range(len(T))]) / targets

    times = (1 / (2 * np.pi * _spaced(band[0] / 3, band[1] * 3, LAGS_A_DECADE))).tolist()
    filters = [(0.0,), *((time,) for time in times), *((time, -time) for time in times)]
    choices = list(product(range(POWERS), filters))
    terms = np.array([np.outer(BIASES**power, sum(s / (1 + s * t) for t in lags)).ravel() for power, lags in choices])

    def squares_left(rows: list[int]) -> float:
        return sum(np.square(np.abs(_least_squares(terms[rows] / targets[k], missing[k])[1])).sum() for k in measured)

    chosen: list[int] = []
    weights, worst = np.zeros((len(T), 0)), np.abs(missing[measured]).max()
    while worst > TARGET_ERROR and len(chosen) < MOST_CORRECTIONS:
        chosen.append(min(set(range(len(terms))) - set(chosen), key=lambda row: squares_left([*chosen, row])))
        fits = [_least_worst(terms[chosen] / target, each) for target, each in zip(targets, missing, strict=True)]
        weights, left = map(np.array, zip(*fits, strict=True))
        worst = np.abs(left[measured]).max()
    found = zip((choices[row] for row in chosen), weights.T, strict=True)
    return tuple(Correction(power, time, each) for (power, lags), each in found for time in lags), float(worst)


def _spaced(low: float, high: float, per_decade: float) -> np.ndarray:
    return np.geomspace(low, high, 1 + round(per_decade * np.log10(high / low)))


def _stiffness(backbone: Backbone, k: int, s: np.ndarray) -> np.ndarray:
    """The backbone's complex dH/dB at the k-th temperature, as (biases, frequencies)."""
    B, nudge = BIASES[:, None], 1e-7
    warp_slope = (backbone.warp(B + nudge) - backbone.warp(B)) / nudge
    stiffness = (backbone.curve(B + nudge, k) - backbone.curve(B, k)) / nudge + backbone.viscosity[k] * s
    for stop in backbone.stops:
        stiffness += stop.weights[k] * (warp_slope * (backbone.warp(B) > stop.slack) if stop.warped else 1.0)
    return stiffness + sum(lag.weights[k] * s / (1 + s * lag.time) for lag in backbone.lags)


def _least_squares(rows: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The real weights of the complex rows, and the errors that they leave."""
    scale = np.abs(rows).max(1)
    columns = rows.T / scale
    weights = np.linalg.lstsq(np.r_[columns.real, columns.imag], np.r_[target.real, target.imag], rcond=1e-5)[0] / scale
    return weights, weights @ rows - target


def _least_worst(rows: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for about the smallest worst error, by Lawson's reweighting."""
    emphasis = np.ones(len(target))
    for _ in range(8):
        weights = _least_squares(rows * emphasis, target * emphasis)[0]
        errors = weights @ rows - target
        emphasis *= np.sqrt(np.abs(errors) + 0.005)
        emphasis /= emphasis.max()
    return weights, errors
