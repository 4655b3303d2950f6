"""Loss rows as summaries, each with the variants that make a model indifferent to how its waveform was taken."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.loss.periods import resample
from hystfmu.spec import TEMPERATURE, Ranges
from hystfmu.training.data import Periods
from hystfmu.training.families.loss.features import BIAS, SAMPLES, Features, edge
from hystfmu.training.families.loss.shapes import idealised, on_random_grid

FEW_TEMPERATURES = 8
# The steepest edge is looked for in at most so many rows of a table. The networks know at least a duty of 10%.
EDGE_ROWS, USUAL_EDGE = 20_000, 0.66
_BLOCK = 256


@dataclass(frozen=True)
class SummarisedRows:
    """`resampled` and `ideal` summarise the same rows as `summary`: on another grid, and drawn with straight lines."""

    summary: Tensor
    resampled: Tensor
    ideal: Tensor
    log_loss: Tensor
    material: Tensor

    @classmethod
    def join(cls, parts: Sequence["SummarisedRows"]) -> "SummarisedRows":
        return cls(*(torch.cat([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def moved(self, by: Tensor) -> "SummarisedRows":
        """With `by` added to ln f, ln B and the temperature. The losses are left for a model to replace."""
        move = torch.nn.functional.pad(by, (0, self.summary.shape[1] - by.shape[1]))
        return replace(self, summary=self.summary + move, resampled=self.resampled + move, ideal=self.ideal + move)

    def __len__(self) -> int:
        return len(self.log_loss)

    def __getitem__(self, which: Tensor) -> "SummarisedRows":
        return SummarisedRows(*(getattr(self, each.name)[which] for each in fields(self)))

    def to(self, device: str) -> "SummarisedRows":
        return SummarisedRows(*(getattr(self, each.name).to(device) for each in fields(self)))


def gather(materials: Sequence[Sequence[Periods]], seed: int) -> SummarisedRows:
    """The rows of several materials, numbered in the given order."""
    random, features = np.random.default_rng(seed), Features()
    total, first = sum(len(periods) for sets in materials for periods in sets), 0
    summary, resampled, ideal = (torch.empty(total, BIAS + 1) for _ in range(3))
    rows = SummarisedRows(summary, resampled, ideal, torch.empty(total), torch.empty(total, dtype=torch.int64))
    for material, sets in enumerate(materials):
        for periods in map(with_temperature, sets):
            # Each block gets a grid of its own, so small sets come in small blocks.
            count = max(len(periods) // _BLOCK, min(len(periods), 16))
            for block in map(periods.rows, np.array_split(random.permutation(len(periods)), count)):
                B, place = resample(block.B.astype(float), SAMPLES), slice(first, first + len(block))
                conditions = [torch.tensor(each) for each in (block.f, block.T_degC, block.H_dc)]
                waves = (B, on_random_grid(B, random), B if periods.ideal else idealised(B))
                for summaries, wave in zip((rows.summary, rows.resampled, rows.ideal), waves, strict=True):
                    summaries[place] = features(torch.tensor(wave), *conditions)
                rows.log_loss[place], rows.material[place] = torch.tensor(block.P).log(), material
                first = place.stop
    return rows


def with_temperature(periods: Periods) -> Periods:
    return replace(periods, T_degC=np.nan_to_num(periods.T_degC, nan=TEMPERATURE.start))


def ranges_of(sets: Sequence[Periods]) -> Ranges:
    def span(values: list[Array]) -> tuple[float, float]:
        return float(min(map(np.min, values))), float(max(map(np.max, values)))

    bias = span([np.abs(each.H_dc) for each in sets])[1]
    edges = [edge(torch.tensor(resample(each.B[:: 1 + len(each) // EDGE_ROWS], SAMPLES))).numpy() for each in sets]
    return {
        "B": span([np.ptp(each.B, axis=1) / 2 for each in sets]),
        "f": span([each.f for each in sets]),
        "T_degC": span([with_temperature(each).T_degC for each in sets]),
        "H_dc": (0.0 - bias, bias),
        "p_loss_avg": span([each.P for each in sets]),
        "edge": (0.0, max(USUAL_EDGE, span(edges)[1])),
    }


def few_temperatures(sets: Sequence[Periods]) -> list[float]:
    """The rows' temperatures, or none if they are many enough for a network to find its own way between them."""
    found = np.unique(np.concatenate([with_temperature(each).T_degC for each in sets]))
    return found.tolist() if len(found) <= FEW_TEMPERATURES else []
