"""Periodic waveforms of B across a model's data, and the runtime's answer to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

import hystfmu
from hystfmu.modelfile import ModelFile
from hystfmu.spec import MU0, TEMPERATURE, CellSpec

EDGE_STEPS, PAUSE_STEPS = 28, 4
SETTLING_PERIODS = 12
# The amplitude of the runtime's `impedance`, in T.
SMALL_SIGNAL = 1e-4


@dataclass(frozen=True)
class Waveforms:
    """One period of each, as (waveforms, steps): B at the end of each step, and the step's length."""

    B: np.ndarray
    dt: np.ndarray

    @classmethod
    def of(
        cls, amplitude: np.ndarray, bias: np.ndarray, f: np.ndarray, duty: np.ndarray, pause: np.ndarray
    ) -> "Waveforms":
        """A `duty` of 0 gives a sine. Otherwise B rises for that share of the time that is not `pause`."""
        amplitude, bias, f, duty, pause = (
            each[:, None] for each in np.broadcast_arrays(amplitude, bias, f, duty, pause)
        )
        # An edge's steps are shortest at its start, where the short lags settle.
        way = np.where(duty > 0, np.linspace(0, 1, EDGE_STEPS + 1) ** 1.5, np.linspace(0, 1, EDGE_STEPS + 1))
        edge = np.where(duty > 0, 2 * way - 1, -np.cos(np.pi * way))[:, 1:]
        rising, rest = np.where(duty > 0, duty, 0.5), np.ones((len(f), PAUSE_STEPS))
        pause = np.maximum(pause, 1e-9)
        shares = [
            rising * (1 - pause) * np.diff(way),
            (1 - rising) * (1 - pause) * np.diff(way),
            pause * rest / PAUSE_STEPS,
        ]
        return cls(bias + amplitude * np.hstack([edge, -edge, -rest]), np.hstack(shares) / f)

    def __add__(self, other: "Waveforms") -> "Waveforms":
        return Waveforms(np.vstack([self.B, other.B]), np.vstack([self.dt, other.dt]))

    def __getitem__(self, rows: np.ndarray | slice) -> "Waveforms":
        return Waveforms(self.B[rows], self.dt[rows])

    def __len__(self) -> int:
        return len(self.B)

    @property
    def dB(self) -> np.ndarray:
        return self.B - np.roll(self.B, 1, axis=1)

    @property
    def f(self) -> np.ndarray:
        return 1 / self.dt.sum(1)

    def lead_in(self, slow: float) -> "Waveforms":
        """From the demagnetised state slowly to the bias, and then through some periods in few steps."""
        ends = np.r_[np.arange(7, 2 * EDGE_STEPS + 1, 7), 2 * EDGE_STEPS + PAUSE_STEPS] - 1
        coarse = np.diff(self.dt.cumsum(1)[:, ends], prepend=0)
        bias = (self.B.max(1, keepdims=True) + self.B.min(1, keepdims=True)) / 2
        B = [bias, self.B[:, -1:], *[self.B[:, ends]] * SETTLING_PERIODS, self.B]
        dt = [np.full((len(self), 2), slow), *[coarse] * SETTLING_PERIODS, self.dt]
        return Waveforms(np.hstack(B), np.hstack(dt))

    def halved(self) -> "Waveforms":
        """Each step in two, so that the odd ones end at the middles."""
        B = np.stack([self.B - self.dB / 2, self.B], axis=-1).reshape(len(self), -1)
        return Waveforms(B, self.dt.repeat(2, axis=1) / 2)


def usual_waveforms(spec: CellSpec, count: int, seed: int, f: tuple[float, float] = (0.3, 10.0)) -> Waveforms:
    """Sines, triangles and trapezoids, half of them biased. `f` is in multiples of the model's typical frequency."""
    size, offset, speed, shape, duty = qmc.Halton(5, seed=seed).random(4 * count).T
    peak = spec.drive.nominal
    widest, farthest = (spec.ranges.get(name, (0.0, 0.0))[1] or peak for name in ("B_peak", "B_dc"))
    amplitude = widest * 0.03**size
    bias = (2 * offset - 1).clip(0) * (peak - amplitude).clip(0, farthest)
    duty, pause = np.where(shape < 0.35, 0, 0.1 + 0.8 * duty), (2.5 * (shape - 0.8)).clip(0)
    waveforms = Waveforms.of(amplitude, bias, f[0] * (f[1] / f[0]) ** speed / spec.period, duty, pause)
    fastest = spec.ranges.get("rate", (0.0, np.inf))[1]
    return waveforms[np.abs(waveforms.dB / waveforms.dt).max(1) <= fastest][:count]


def saturating(spec: CellSpec, count: int) -> Waveforms:
    """Sines that go past the data's peak."""
    size, offset, speed = qmc.Halton(3, seed=0).random(count).T
    peak, none = spec.drive.nominal * (0.9 + 0.5 * size), np.array(0.0)
    return Waveforms.of(peak * (1 - 0.7 * offset), peak * 0.7 * offset, 0.3 * 15**speed / spec.period, none, none)


def small_signals(spec: CellSpec) -> Waveforms:
    """Sines from a hundredth of the typical frequency to 30 times that, with and without bias."""
    f, bias = np.meshgrid(np.geomspace(0.01, 30, 8) / spec.period, np.array([0, 0.2, 0.4, 0.6]) * spec.drive.nominal)
    return Waveforms.of(np.array(SMALL_SIGNAL), bias.ravel(), f.ravel(), np.array(0.0), np.array(0.0))


class Runtime:
    """The full model. Each row of B has a temperature of its own, or all have one."""

    def __init__(self, model: ModelFile, settings: Mapping[str, Any]) -> None:
        self._model, self.spec, self._settings = model, model.spec, settings

    def slowly(self, B: np.ndarray, T: Any) -> np.ndarray:
        """H along each row of B."""
        return self._field(B, np.full(B.shape, self.spec.settle), T)

    def settled(self, waveforms: Waveforms, T: Any) -> np.ndarray:
        """H in the settled period, as (waveforms, steps of `waveforms.halved()`)."""
        lead_in, period = waveforms.lead_in(self.spec.settle), waveforms.halved()
        return self._field(np.hstack([lead_in.B, period.B]), np.hstack([lead_in.dt, period.dt]), T)[
            :, lead_in.B.shape[1] :
        ]

    def stiffness(self, biases: np.ndarray, f: np.ndarray, T: float) -> np.ndarray:
        """The complex dH/dB for small signals, as (biases, frequencies)."""
        core = self._cores(len(biases), T)
        core.step(biases, self.spec.settle)
        return 1 / (MU0 * core.complex_permeability(f))

    def _field(self, B: np.ndarray, dt: np.ndarray, T: Any) -> np.ndarray:
        return self._cores(len(B), T).run(B, dt, outputs=["H"]).H

    def _cores(self, count: int, T: Any) -> hystfmu.Core:
        settings: dict[str, Any] = {**self._settings, TEMPERATURE.name: T}
        return hystfmu.load(self._model, "B", batch=count, threads=1, warn=False, **settings)
