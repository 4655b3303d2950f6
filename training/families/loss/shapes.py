"""Waveforms for training that nobody recorded: the same on other grids, drawn with straight lines, or unusual."""

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.loss.periods import resample
from hystfmu.training.families.loss import features as columns
from hystfmu.training.families.loss.features import SAMPLES, Features
from hystfmu.training.readers.losses import SINE, ideal_flux


def sampled_anew(B: Array, samples: int, start: float = 0.0) -> Array:
    """Periods joined by straight lines and sampled anew from `start`, a share of the period."""
    count = B.shape[1]
    position = (start + np.arange(samples) / samples) * count
    before = position.astype(int)
    return B[:, before % count] * (1 - position % 1) + B[:, (before + 1) % count] * (position % 1)


def on_random_grid(B: Array, random: np.random.Generator) -> Array:
    samples = SAMPLES if random.random() < 0.15 else round(56 * 4 ** random.random() ** 1.5)
    return resample(sampled_anew(B, samples, random.random()), SAMPLES)


_DUTIES = [(SINE, SINE)] + [(up / 10, down / 10) for up in range(1, 10) for down in range(2 - up % 2, 11 - up, 2)]
STANDARD_WAVES = ideal_flux(np.ones(len(_DUTIES)), *np.array(_DUTIES).T)


def idealised(B: Array) -> Array:
    """The sine, triangle or trapezoid that each record was meant to be, with its swing; failing that, the record.

    A simulator gives such waveforms. A network that saw only records would read the loss from their droop.
    """

    def slopes(waves: Array) -> Tensor:
        spectrum = torch.fft.rfft(torch.tensor(waves).float())[:, :16] * torch.arange(16)
        return spectrum / spectrum.norm(dim=1, keepdim=True)

    overlap = slopes(B)[:, None] * slopes(STANDARD_WAVES).conj()
    likeness, nearest = (torch.fft.irfft(overlap, SAMPLES, norm="forward").amax(2) / 2).max(1)
    return np.where(
        likeness.numpy()[:, None] > 0.99, STANDARD_WAVES[nearest.numpy()] * np.ptp(B, axis=1)[:, None] / 2, B
    )


def drawn_twice(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Summaries of triangles and trapezoids of any duty, sampled finely and on some other grid."""
    random = np.random.default_rng(seed)
    # With their corners on samples, straight lines between the samples give them exactly.
    up = 2 * random.integers(5, 60, count)
    down = np.where(random.random(count) < 0.5, SAMPLES - up, 2 * random.integers(5, 65 - up // 2))
    waves = ideal_flux(np.ones(count), up / SAMPLES, down / SAMPLES)
    coarse = np.concatenate([on_random_grid(each, random) for each in np.array_split(waves, count // 8)])
    return summarise_shapes(resample(sampled_anew(waves, 4 * SAMPLES), SAMPLES)), summarise_shapes(coarse)


def unusual_shapes(count: int, seed: int) -> Tensor:
    """Summaries of waveforms that nobody measured: minor loops, narrow pulses, several cycles in one period."""
    random, phase, waves = np.random.default_rng(seed), np.arange(SAMPLES) / SAMPLES, np.empty((count, SAMPLES))
    for wave in waves:
        corners, k = random.integers(3, 12), random.integers(2, 9)
        match random.integers(3):
            case 0:
                wave[:] = np.interp(phase, random.random(corners), random.normal(size=corners), period=1)
            case 1:
                wave[:] = np.interp(phase * k, phase, random.choice(STANDARD_WAVES), period=1)
            case _:
                wave[:] = np.sin(2 * np.pi * phase) + random.random() * np.sin(
                    2 * np.pi * (k * phase + random.random())
                )
    return summarise_shapes(2 * waves / np.ptp(waves, axis=1, keepdims=True))


def reshaped(summary: Tensor, shapes: Tensor) -> Tensor:
    """The same operating points with other waveforms, whose own summaries are for 1 Hz and about 1 T."""
    kept, shape = summary[: len(shapes)], slice(columns.SHAPE.start, columns.BIAS)
    return torch.cat([kept[:, :2] + shapes[:, :2], kept[:, 2:3], shapes[:, shape], kept[:, columns.BIAS :]], 1)


def summarise_shapes(waves: Array) -> Tensor:
    """Summaries at 1 Hz."""
    ones = torch.ones(len(waves), dtype=torch.float64)
    return Features()(torch.tensor(waves), ones, ones, 0 * ones)
