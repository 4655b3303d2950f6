"""Periodic waveforms of B across a model's data, and the runtime's answer to them."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import qmc

import hystfmu
from hystfmu.fmu.spice.backbone import light_spec
from hystfmu.modelfile import ModelFile
from hystfmu.spec import MU0, TEMPERATURE, CellSpec

EDGE_STEPS, PAUSE_STEPS = 28, 4
PAST_PERIODS = 13


@dataclass(frozen=True)
class Waveforms:
    """One period of each, as (waveforms, steps): B at the end of each step, and the step's length.

    The periods before it began at the same B, and swung `past` times as far. That has a column for each of them.
    """

    B: np.ndarray
    dt: np.ndarray
    past: np.ndarray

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
        return cls(
            bias + amplitude * np.hstack([edge, -edge, -rest]), np.hstack(shares) / f, np.ones((len(f), PAST_PERIODS))
        )

    def __add__(self, other: "Waveforms") -> "Waveforms":
        return Waveforms(*map(np.vstack, zip(astuple(self), astuple(other), strict=True)))

    def __getitem__(self, rows: np.ndarray | slice) -> "Waveforms":
        return Waveforms(self.B[rows], self.dt[rows], self.past[rows])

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
        *earlier, last = self.B[:, -1:] + self.past.T[..., None] * (self.B - self.B[:, -1:])
        bias = (earlier[0].max(1, keepdims=True) + earlier[0].min(1, keepdims=True)) / 2
        B = [bias, self.B[:, -1:], *(each[:, ends] for each in earlier), last]
        dt = [np.full((len(self), 2), slow), *[coarse] * len(earlier), self.dt]
        return replace(self, B=np.hstack(B), dt=np.hstack(dt))

    def halved(self) -> "Waveforms":
        """Each step in two, so that the odd ones end at the middles."""
        B = np.stack([self.B - self.dB / 2, self.B], axis=-1).reshape(len(self), -1)
        return replace(self, B=B, dt=self.dt.repeat(2, axis=1) / 2)


def inside_the_data(spec: CellSpec, count: int, seed: int) -> Waveforms:
    """Sines and triangles from 0.3 to 10 times the typical frequency, as far as the data reach. Half are biased."""
    peak = spec.drive.nominal
    smallest, widest = spec.ranges.get("B_peak", (0.0, peak))
    f = np.clip(np.array([0.3, 10.0]) / spec.period, *spec.ranges.get("f", (0.0, np.inf))) * spec.period
    waveforms = _spread(spec, 4 * count, seed, (max(smallest, 0.03 * widest), widest), (f[0], f[1]), pauses=0.0)
    fastest = spec.ranges.get("rate", (0.0, np.inf))[1]
    slow_enough = np.abs(waveforms.dB / waveforms.dt).max(1) <= fastest
    return waveforms[slow_enough | ~slow_enough.any()][:count]


def beyond_the_data(spec: CellSpec, count: int, seed: int) -> Waveforms:
    """Trapezoids; slow, small, fast and saturating cycles; resets; and the first few cycles from rest.

    Some of the cycles and resets come after smaller or larger ones.
    """
    peak, random = spec.drive.nominal, np.random.default_rng(seed)
    driven = _spread(spec, count, random, (0.7 * peak, 3 * peak), (0.3, 5.0), pauses=0.0, highest=3.0)
    cycles = (
        _spread(spec, count, random, (0.01 * peak, peak), (0.2, 6.0), pauses=0.8)
        + _spread(spec, count // 2, random, (0.002 * peak, peak), (0.003, 30.0), pauses=0.2)
        + _spread(spec, count // 2, random, (0.3 * peak, 1.8 * peak), (0.2, 6.0), pauses=0.3, highest=2.0)
        + _saturating(driven, peak, random)
        + _spread(spec, count // 4, random, (0.2 * peak, 1.4 * peak), (4.0, 30.0), pauses=0.5, highest=1.5)
    )
    edges = resets(spec, 4 * count, random)
    cycles = _after(cycles, random.choice([0, 0.5, 1.5, *[1] * 9], len(cycles)))
    edges = _after(edges, random.uniform(0.2, 2, len(edges)).clip(max=1))
    small = _spread(spec, 3 * count, random, (0.01 * peak, peak), (0.3, 6.0), pauses=0.0)
    large = _spread(spec, 3 * count, random, (0.5 * peak, 3 * peak), (0.5, 5.0), pauses=0.2, highest=3.0)
    young = replace(small, B=small.B - small.B[:, -1:]) + _saturating(large, peak, random)
    # How many periods each has had. The first of them is cut short, as when a source starts at any phase.
    ages = random.choice([0, 0, 0.03, 0.2, 0.6, 1, 1.5, 2, 3], (len(young), 1))
    youth = (ages - np.arange(PAST_PERIODS)[::-1]).clip(0, 1)
    return cycles + edges + replace(young, past=youth)


def _after(waveforms: Waveforms, swings: np.ndarray) -> Waveforms:
    """Each after periods that swung so many times as far."""
    return replace(waveforms, past=swings[:, None] * waveforms.past)


def resets(spec: CellSpec, count: int, random: np.random.Generator) -> Waveforms:
    """A slow edge and one far faster than any data, as in a current transformer.

    In half of them the fast edge follows the slow one at once. In the others it follows the pause, like that of a
    core which has been held in saturation, and has forgotten how fast it got there.
    """
    size, offset, speed, steepness, pause = qmc.Halton(5, seed=random).random(count).T
    peak, fast_share, after_pause = spec.drive.nominal, 0.015 * 15**steepness, random.random(count) < 0.5
    amplitude = peak * np.where(after_pause, 0.4 * 6**size, 0.15 * 15**size)
    duty, f = np.where(after_pause, fast_share, 1 - fast_share), 0.5 * 8**speed / spec.period
    shapes = Waveforms.of(amplitude, peak * (1.6 * offset - 0.8), f, duty, 0.7 * pause)
    # Under a current that rises, the fast edge gathers speed.
    for row in np.flatnonzero(random.random(count) < 0.6):
        fast_edge = shapes.dt[row, :EDGE_STEPS] if after_pause[row] else shapes.dt[row, EDGE_STEPS : 2 * EDGE_STEPS]
        fast_edge[:] = fast_edge.mean()
    return _saturating(shapes, peak, random)


def _saturating(waveforms: Waveforms, peak: float, random: np.random.Generator) -> Waveforms:
    """In a circuit, B slows down as the core saturates."""
    limits = peak * random.uniform(0.9, 2.4, (len(waveforms), 1))
    return replace(waveforms, B=waveforms.B / (1 + (waveforms.B / limits) ** 6) ** (1 / 6))


def _spread(
    spec: CellSpec,
    count: int,
    seed: int | np.random.Generator,
    amplitudes: tuple[float, float],
    f: tuple[float, float],
    pauses: float,
    highest: float = 1.0,
) -> Waveforms:
    """`f` is over the typical frequency, and `highest` over the nominal B. The share `pauses` are trapezoids."""
    size, offset, speed, shape, duty = qmc.Halton(5, seed=seed).random(count).T
    peak = highest * spec.drive.nominal
    amplitude = amplitudes[0] * (amplitudes[1] / amplitudes[0]) ** size
    farthest = spec.ranges.get("B_dc", (0.0, peak))[1] if highest == 1 and not pauses else peak
    bias = (2 * offset - 1).clip(0) * (peak - amplitude).clip(0, farthest)
    duty = np.where(shape < 0.35 * (1 - pauses), 0, 0.1 + 0.8 * duty)
    pause = 0.6 * (shape - 1 + pauses).clip(0) / (pauses or 1.0)
    return Waveforms.of(amplitude, bias, f[0] * (f[1] / f[0]) ** speed / spec.period, duty, pause)


class FullModel:
    """The runtime, which the light form is fitted to. Each row of B has a temperature of its own, or all have one."""

    def __init__(self, model: ModelFile, settings: Mapping[str, Any]) -> None:
        self._model, self.spec, self._settings = model, light_spec(model.spec), settings

    def settled(self, waveforms: Waveforms, T: Any) -> np.ndarray:
        """H in the settled period, as (waveforms, steps of `waveforms.halved()`)."""
        lead_in, period = waveforms.lead_in(self.spec.settle), waveforms.halved()
        return self._field(np.hstack([lead_in.B, period.B]), np.hstack([lead_in.dt, period.dt]), T)[
            :, lead_in.B.shape[1] :
        ]

    def stiffness(self, biases: np.ndarray, f: np.ndarray, T: Any) -> np.ndarray:
        """The complex dH/dB for small signals, as (biases, frequencies)."""
        core = self._cores(len(biases), T)
        core.step(biases, self.spec.settle)
        return 1 / (MU0 * core.complex_permeability(f))

    def _field(self, B: np.ndarray, dt: np.ndarray, T: Any) -> np.ndarray:
        return self._cores(len(B), T).run(B, dt, outputs=["H"]).H

    def _cores(self, count: int, T: Any) -> hystfmu.Core:
        settings: dict[str, Any] = {**self._settings, TEMPERATURE.name: T}
        return hystfmu.load(self._model, "B", batch=count, threads=1, warn=False, **settings)
