"""Fit the light form's viscosity to the runtime, and measure what is left."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.backbone import Backbone, Lag, measured_temperatures, read_backbone
from hystfmu.fmu.spice.small_signal import Correction, fit_corrections
from hystfmu.fmu.spice.viscosity import Viscosity, ViscosityProblem, with_one
from hystfmu.fmu.spice.waveforms import EDGE_STEPS, FullModel, Waveforms, beyond_the_data, inside_the_data, resets
from hystfmu.modelfile import ModelFile
from hystfmu.spec import TEMPERATURE

# Each sine costs a simulator time. The fit takes the first of these widths of a layer whose errors stay within those
# beside it: of the loss, the peak, and the loss beyond the data. The narrowest, for smooth cells, must do better.
MOST_ERRORS_BY_WIDTH = {
    6: (0.05, 0.015, 0.08),
    9: (0.092, 0.028, 0.2),
    11: (0.092, 0.028, 0.2),
    13: (0.095, 0.029, 0.25),
    18: (0.1, 0.03, 0.25),
}
# A width that is past one of them by this factor at the first temperature is not tried at the others.
HOPELESS = 1.2
# Of the waveforms that it learns from, of those that judge it, and of a set that only has to give a gain.
INSIDE_COUNT, BEYOND_COUNT, UNSEEN_COUNT, SMALL_COUNT = 900, 160, 300, 40
# At the export's temperature, and at each further one.
FIRST_ITERATIONS, LATER_ITERATIONS = 110, 25
# A further temperature starts from its neighbour's weights, and is held near them, so that they can be interpolated.
NEIGHBOUR_WEIGHT = 0.01
# Of each edge, the fit sees one instant in so many steps.
STRIDE = 4
# How much an error of H counts at any instant, near the peak and at the peak, and how much an error of the loss.
COURSE_WEIGHT, NEAR_PEAK_WEIGHT, PEAK_WEIGHT, LOSS_WEIGHT = 0.18, 1.4, 3.7, 1.6
# What is left of the weight of a waveform that is beyond the data.
BEYOND_WEIGHT = 0.6


@dataclass(frozen=True)
class LightErrors:
    """Against the runtime: 95th percentiles on waveforms that the fit has not seen, and the worst small signal."""

    loss: float
    peak: float
    small_signal: float
    loss_beyond: float


@dataclass(frozen=True)
class ViscousField:
    """A viscosity and its gain for each of the backbone's temperatures. No exponent goes past `highest`."""

    viscosities: tuple[Viscosity, ...]
    gains: np.ndarray
    highest: float

    def along(self, signals: light.Signals, k: int) -> np.ndarray:
        exponent = self.viscosities[k].exponent(with_one(signals.features))
        return self.gains[k] * np.exp(exponent.clip(max=self.highest)) * signals.quick


@dataclass(frozen=True)
class LightFit:
    backbone: Backbone
    viscous: ViscousField
    corrections: tuple[Correction, ...]
    errors: LightErrors


class _WaveformSet:
    """The first `inside_count` are meant to be inside the data. k counts the backbone's temperatures."""

    def __init__(self, full: FullModel, backbone: Backbone, waveforms: Waveforms, inside_count: int) -> None:
        self._full, self._backbone, self._waveforms = full, backbone, waveforms
        self._meant_inside = np.arange(len(waveforms)) < inside_count
        self._fields: dict[int, np.ndarray] = {}
        self.signals = light.settled_signals(full.spec, backbone, waveforms)

    def _runtime_field(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The runtime's H, and whether that is inside the data."""
        if k not in self._fields:
            self._fields[k] = self._full.settled(self._waveforms, self._backbone.temperatures[k])
        H = self._fields[k]
        inside = self._meant_inside & (np.abs(H).max(1) <= self._full.spec.ranges.get("H", (0.0, np.inf))[1])
        return H, inside if inside.any() else self._meant_inside

    def _loss(self, H: np.ndarray, k: int) -> np.ndarray:
        """The curve loses nothing, but in saturation the error of its sum would drown the rest."""
        return ((H[:, ::2] - self._backbone.curve(self.signals.B[:, ::2], k)) * self._waveforms.dB).sum(1)

    def mean_viscosity(self, k: int) -> float:
        """Of what the backbone leaves, with the fastest moves counting most."""
        field, rate = self._runtime_field(k)[0] - self.signals.backbone_field(self._backbone, k), self.signals.rate
        return max(float((field * rate).sum() / (rate * rate).sum()), 0.0)

    def problem(self, k: int, whitening: np.ndarray) -> ViscosityProblem:
        """At some instants along each waveform, and then at its two peaks."""
        (H, inside), count = self._runtime_field(k), len(self._waveforms)
        strides = STRIDE * np.arange(2 * EDGE_STEPS // STRIDE)
        steps = strides + np.random.default_rng(k).integers(STRIDE, size=(count, len(strides)))
        instants = np.c_[2 * steps, H.argmax(1), H.argmin(1)]
        signals, observed = self.signals.at(instants), np.take_along_axis(H, instants, 1)

        importance, peak = np.where(inside, 1.0, BEYOND_WEIGHT)[:, None], np.abs(H).max(1, keepdims=True)
        size = (np.ptp(H, axis=1) / 2).clip(max=self._full.spec.response.nominal)
        for_course = COURSE_WEIGHT / np.maximum(np.abs(observed), size[:, None])
        for_peak = np.r_[np.full(len(strides), NEAR_PEAK_WEIGHT), PEAK_WEIGHT, PEAK_WEIGHT] * (observed / peak) ** 8
        weight = importance * np.hypot(for_course, for_peak / peak)

        travel = np.c_[np.add.reduceat(self._waveforms.dB, strides, axis=1), np.zeros((count, 2))]
        # A tiny loop loses next to nothing, and a core past its Curie point nothing at all.
        loss = self._loss(H, k).clip(np.where(inside, 2e-3, 0.015) * size * np.ptp(self._waveforms.B, axis=1))
        arrays = (
            np.tensordot(whitening, with_one(signals.features), 1),
            weight * signals.quick,
            weight * (observed - signals.backbone_field(self._backbone, k)),
            LOSS_WEIGHT * importance * travel / (loss[:, None] * weight),
        )
        return ViscosityProblem(*(each.astype(np.float32) for each in arrays))

    def errors(self, viscous: ViscousField, temperatures: list[int]) -> tuple[float, float]:
        """Of the loss and the peak, at the 95th percentile. If any waveforms are inside the data, only those count."""
        errors = []
        for k in temperatures:
            H, inside = self._runtime_field(k)
            ours = self.signals.backbone_field(self._backbone, k) + viscous.along(self.signals, k)
            ratios = np.array([self._loss(ours, k) / self._loss(H, k), np.abs(ours).max(1) / np.abs(H).max(1)])
            errors.append(np.abs(ratios[:, inside if inside.any() else ~inside] - 1))
        loss, peak = np.percentile(np.hstack(errors), 95, axis=1).tolist()
        return loss, peak


def fit_light_form(model: ModelFile, settings: Mapping[str, Any]) -> LightFit:
    full, T_export = FullModel(model, settings), float(settings[TEMPERATURE.name])
    spec, backbone = full.spec, _with_lead(full, read_backbone(model, T_export))
    measured = measured_temperatures(spec, backbone.temperatures, T_export)
    problems, whitening = _problems(full, backbone, measured)
    inside = _WaveformSet(full, backbone, inside_the_data(spec, UNSEEN_COUNT, seed=4), UNSEEN_COUNT)
    beyond = _WaveformSet(full, backbone, beyond_the_data(spec, SMALL_COUNT, seed=4), 0)

    def errors(viscous: ViscousField, temperatures: list[int]) -> tuple[float, float, float]:
        return *inside.errors(viscous, temperatures), beyond.errors(viscous, temperatures[:1])[0]

    for width, most_errors in MOST_ERRORS_BY_WIDTH.items():
        first = _first_viscosity(problems[measured[0]], width)
        first_errors = errors(_viscous_field(problems, whitening, first, measured[:1]), measured[:1])
        if width < max(MOST_ERRORS_BY_WIDTH) and np.divide(first_errors, most_errors).max() > HOPELESS:
            continue
        viscous = _viscous_field(problems, whitening, first, measured)
        loss, peak, loss_beyond = errors(viscous, measured)
        if np.less_equal([loss, peak, loss_beyond], most_errors).all():
            break
    corrections, small_signal = fit_corrections(full, backbone, measured)
    return LightFit(backbone, viscous, corrections, LightErrors(loss, peak, small_signal, loss_beyond))


def _with_lead(full: FullModel, backbone: Backbone) -> Backbone:
    """The viscous field follows `quick`. A linear viscosity stands in for the rate that this lag has yet to pass.

    That matters most on the fastest edges, where a ferrite is far less viscous than inside its data.
    """
    sample = _WaveformSet(full, backbone, resets(full.spec, SMALL_COUNT, np.random.default_rng(0)), SMALL_COUNT)
    viscosity = np.array([sample.mean_viscosity(k) for k in range(len(backbone.temperatures))])
    return replace(
        backbone, viscosity=backbone.viscosity + viscosity, lags=(*backbone.lags, Lag(light.QUICK, -viscosity))
    )


def _problems(full: FullModel, backbone: Backbone, measured: list[int]) -> tuple[list[ViscosityProblem], np.ndarray]:
    """One for each temperature, and the matrix that has made their features uncorrelated and of one size."""
    inside = inside_the_data(full.spec, INSIDE_COUNT, seed=0)
    many = _WaveformSet(full, backbone, inside + beyond_the_data(full.spec, BEYOND_COUNT, seed=0), len(inside))
    few, features = _WaveformSet(full, backbone, inside[:SMALL_COUNT], SMALL_COUNT), many.signals.features
    variances, directions = np.linalg.eigh(np.cov(features.reshape(len(features), -1)))
    scaling = directions / np.sqrt(variances + 1e-6) @ directions.T
    whitening = np.vstack([np.c_[scaling, -scaling @ features.mean((1, 2))], np.eye(len(features) + 1)[-1]])
    sets = [many if k in measured else few for k in range(len(backbone.temperatures))]
    return [each.problem(k, whitening) for k, each in enumerate(sets)], whitening


def _first_viscosity(problem: ViscosityProblem, width: int) -> Viscosity:
    inputs = len(problem.x)
    level = np.log(problem.gain(Viscosity.random(inputs, width, 0.0)) + 1e-9)
    return problem.solved(Viscosity.random(inputs, width, level), FIRST_ITERATIONS)


def _viscous_field(
    problems: list[ViscosityProblem], whitening: np.ndarray, viscosity: Viscosity, measured: list[int]
) -> ViscousField:
    """Outwards from the first of the `measured` temperatures, which has this viscosity.

    Where the data end, the cell changes only its gain, and so does this.
    """
    first = measured[0]
    found = {first: viscosity}
    gains = np.ones(len(problems))
    for k in sorted(range(len(problems)), key=lambda k: abs(k - first))[1:]:
        neighbour = found[k - np.sign(k - first)]
        if k in measured:
            found[k] = problems[k].solved(neighbour, LATER_ITERATIONS, NEIGHBOUR_WEIGHT)
        else:
            found[k], gains[k] = neighbour, problems[k].gain(neighbour)
    highest = float(np.percentile([found[k].exponent(problems[k].x) for k in measured], 99.8))
    return ViscousField(tuple(found[k].after(whitening) for k in sorted(found)), gains, highest)
