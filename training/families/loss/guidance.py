"""What a material's dynamic cell tells its predictor, so that the two meet smoothly where the data end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.loss.limits import Limits
from hystfmu.modelfile import ModelFile
from hystfmu.spec import Ranges
from hystfmu.training.data import Periods
from hystfmu.training.evaluation import steady_state
from hystfmu.training.families.loss.features import BIAS, SAMPLES, edge
from hystfmu.training.families.loss.model import FADING
from hystfmu.training.families.loss.rows import SummarisedRows, gather
from hystfmu.training.readers.losses import SINE, ideal_flux

# About half of the way over which a predictor fades, as a factor of the frequency.
HALF_FADED = 1.5
# A measured row speaks for its neighbours up to these distances: in ln f, ln B, K and the two measures of its rates.
NEIGHBOURHOOD = (0.2, 0.2, 15.0, 0.04, 0.1)


class GuideRows(NamedTuple):
    """One cell's tables.

    Attributes:
        labelled: its losses all over the predictor's domain, and on into the fading to higher frequencies.
        floors: rows at the domain's lowest frequency, with the energy of a somewhat slower cycle. A predictor that gave
            less there would make the loss of a cycle rise as its answer fades into the cell's.
        ceilings: likewise, the rows at the domain's fast and lossy end, with the energy of a somewhat faster cycle.
    """

    labelled: list[Periods]
    floors: list[Periods]
    ceilings: list[Periods]

    @classmethod
    def of(cls, cell: ModelFile, domain: Ranges, count: int, with_bias: bool) -> "GuideRows":
        plain, slowest = anywhere(domain, count), np.full(count, domain["f"][0])
        # Most biases are slight, since nothing was measured between no bias and the first.
        share = np.random.default_rng(1).uniform(-1, 1, count)
        biased = replace(plain, H_dc=(domain["H_dc"][1] + 1) * share * np.abs(share))
        labelled = [replace(rows, P=cell_loss(cell, rows)) for rows in ([plain, biased] if with_bias else [plain])]
        floors = replace(plain, f=slowest, P=HALF_FADED * cell_loss(cell, replace(plain, f=slowest / HALF_FADED)))
        last = trusted(labelled[0], domain)
        last = last.rows((last.f > domain["f"][1]) | (domain["p_loss_avg"][1] < last.P))
        ceilings = replace(last, P=cell_loss(cell, replace(last, f=HALF_FADED * last.f)) / HALF_FADED) if last else last
        return cls([trusted(rows, domain) for rows in labelled], [trusted(floors, domain)], [ceilings])


class Guidance(NamedTuple):
    """The `GuideRows` of one or more materials, as the networks see them."""

    labelled: SummarisedRows
    floors: SummarisedRows
    ceilings: SummarisedRows

    @classmethod
    def of(cls, materials: Sequence[GuideRows]) -> "Guidance":
        return cls(
            *(gather([list(filter(len, each)) for each in kind], seed=0) for kind in zip(*materials, strict=True))
        )

    def to(self, device: str) -> "Guidance":
        return Guidance(*(each.to(device) for each in self))

    def under_bias(self) -> "Guidance":
        """The biased labels alone."""
        return Guidance(*(each[each.summary[:, BIAS] != 0] for each in self))

    def beyond(self, rows: SummarisedRows) -> "Guidance":
        """With only those labels that are unbiased and have none of the measured `rows` nearby."""
        labelled = self.labelled[self.labelled.summary[:, BIAS] == 0]
        return self._replace(labelled=_unmeasured(labelled, rows))


def single_loops(rng: np.random.Generator, count: int) -> Array:
    """Sines, triangles, trapezoids, and loops that rise and fall along random broken lines. Their swing is 2."""
    kind, up = np.arange(count) % 5, rng.uniform(0.1, 0.9, count)
    down = np.where(kind == 1, rng.uniform(0.1, 1, count).clip(max=1 - up), 1 - up)
    waves = ideal_flux(np.ones(count), *np.where(kind == 0, SINE, [up, down]))
    for row in np.flatnonzero(kind == 2):
        times, rise, fall = np.sort(rng.random(6)), np.sort(rng.random(2)), np.sort(rng.random(2))[::-1]
        wave = np.interp(np.arange(SAMPLES) / SAMPLES, times, [0, *rise, 1, *fall], period=1)
        waves[row] = 2 * (wave - wave.mean()) / np.ptp(wave)
    return waves


def cell_loss(cell: ModelFile, rows: Periods) -> Array:
    """NaN where the core saturates."""
    settled = steady_state(cell, rows)
    highest = np.abs(rows.B + settled.offset[:, None]).max(axis=1)
    return np.where(highest < 0.97 * Limits(cell, cell).saturation(rows.T_degC), settled.loss, np.nan)


def anywhere(domain: Ranges, count: int) -> Periods:
    """Single loops without bias all over the domain, and on into the fading to higher frequencies."""
    rng = np.random.default_rng(0)
    spans = np.log([domain["f"], domain["B"]]) + np.array([[0.0, FADING.f / 2], [0.0, 0.0]])
    f, amplitude = (np.exp(rng.uniform(low, high, count)) for low, high in spans)
    T, waves = rng.uniform(*domain["T_degC"], count), amplitude[:, None] * single_loops(rng, count)
    return Periods(waves, f, T, np.zeros(count), np.ones(count), np.zeros(count, bool), ideal=True)


def trusted(rows: Periods, domain: Ranges) -> Periods:
    """The rows on which the predictor has a say."""
    least, most = domain["p_loss_avg"] * np.exp([-2 * FADING.loss, FADING.loss / 2])
    is_gentle = edge(torch.tensor(rows.B)).numpy() <= domain["edge"][1] + FADING.edge / 2
    return rows.rows((least <= rows.P) & (most >= rows.P) & is_gentle)


def _unmeasured(labelled: SummarisedRows, rows: SummarisedRows) -> SummarisedRows:
    """The labelled rows that have no measured row of their material nearby."""

    def places(some: SummarisedRows) -> Tensor:
        scaled = some.summary[:, : len(NEIGHBOURHOOD)] / some.summary.new_tensor(NEIGHBOURHOOD)
        return torch.column_stack([scaled, 2 * some.material]).cpu()

    distances, _ = KDTree(places(rows)).query(places(labelled), p=np.inf)
    return labelled[torch.tensor(distances > 1)]
