"""Model-labelled rows that lie between the measured ones, and are as like them as can be."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from hystfmu.training.families.loss.features import FREQUENCY, PEAK
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.rows import SummarisedRows

# A waveform's edges depend on its frequency, so it takes the conditions of a row that is about this near in rank.
RANK_SPREAD = 0.1
# In ln f, ln B and kelvin.
JITTER = (0.1, 0.15, 0.0)


@torch.no_grad()
def with_neighbours(rows: SummarisedRows, teachers: Sequence[LossModel], count: int, seed: int) -> SummarisedRows:
    """The unbiased `rows`, and up to `count` more of each material with the mean of the teachers' losses."""
    random, parts = torch.Generator().manual_seed(seed), [rows]
    for material in rows.material.unique():
        own = rows[rows.material == material]
        near = _mixed(own[own.summary[:, FREQUENCY].argsort(stable=True)], count, random)
        log_loss = torch.stack([each.without_bias(near.summary, near.material) for each in teachers]).mean(0)
        measurable = (own.log_loss.min() < log_loss) & (log_loss < own.log_loss.max())
        parts.append(replace(near, log_loss=log_loss)[measurable])
    return SummarisedRows.join(parts)


def _mixed(rows: SummarisedRows, count: int, random: torch.Generator) -> SummarisedRows:
    """Each takes another row's temperature, and half of them its amplitude too. `rows` are sorted by frequency."""
    first = torch.randint(len(rows), (count,), generator=random)
    second = (first + RANK_SPREAD * len(rows) * torch.randn(count, generator=random)).long().clamp(0, len(rows) - 1)
    move = (rows.summary[second] - rows.summary[first])[:, : len(JITTER)]
    move[:, FREQUENCY] = move[::2, PEAK] = 0
    return rows[first].moved(move + (torch.randn(move.shape, generator=random) * torch.tensor(JITTER)).to(move))
