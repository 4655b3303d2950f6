"""All periodic rows of a fit in one table, and the random batches that its steps draw from it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hystfmu.training.families.dynamic import trends
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.evidence import Evidence
from hystfmu.training.families.dynamic.rows import SETS, SampledRows, rows_of, settle_offsets

# How many rows, or pairs of rows, of each kind a step draws. The kinds that need H come first.
DRAWN = {"field": 80, "biased": 80, "labelled bias": 48, "plain": 176, "labelled": 112}
DRAWN |= {"slow": 8, "other cores": 16, "hot cores": 32, "slowing cores": 16, "borrowed": 12}
WITH_FIELD = ("field", "biased", "labelled bias")
# A table that reaches this many times below the core's own frequencies tells the slow loss from the rest.
FAR_SLOWER = 4.0


class Pool(NamedTuple):
    """One kind of evidence: the numbers of its rows, (count, 1), or of its pairs of rows, (count, 2).

    Attributes:
        chances: of each to be drawn, summed up.
        log_ratio: of each pair's losses.
    """

    members: Tensor
    chances: Tensor
    log_ratio: Tensor | None = None


class Batch(NamedTuple):
    """Rows of all kinds in turn, where they stand in the table, how many each kind has, and the ratios of the pairs."""

    rows: SampledRows
    places: Tensor
    sizes: dict[str, int]
    log_ratios: dict[str, Tensor]


def _chances(rows: SampledRows, kind: str) -> Tensor:
    """Small tables are not drowned by large ones, nor the few wide and unbiased loops of H by the many others."""
    chances = torch.full((len(rows.T),), len(rows.T) ** -0.3)
    if kind == "field":
        unbiased = torch.where(rows.H_dc.isnan(), 2.0, 1.0)
        chances *= (unbiased * (rows.amplitude / rows.amplitude.mean()) ** 0.4)[:, 0].cpu()
    return chances


class RowBank:
    """With a `template`, the trends beyond the evidence are borrowed from it.

    Attributes:
        measured: so many of the first rows are the core's own measurements.
    """

    def __init__(
        self, cell: DynamicCell, evidence: Evidence, template: DynamicCell | None, rng: torch.Generator
    ) -> None:
        own, others = evidence.tables, evidence.others.periods
        kinds = defaultdict(list)
        for table in own:
            has_field = table.H is not None or table.H_peak is not None
            kinds["field" if has_field else "biased" if table.H_dc.any() else "plain"].append(table)
        # No trend leads to a table of another core that is slower throughout, so its level has to count.
        slowest = min(table.f.min() for table in own)
        kinds["slow"] = [table for table in others if table.f.max() < slowest]
        for table in evidence.labelled:
            kinds["labelled bias" if table.H_dc.any() else "labelled"].append(table)
        self._parts: list[SampledRows] = []
        self.pools: dict[str, Pool] = {}
        for kind in filter(kinds.get, DRAWN):
            tables = [rows_of(cell, table, rng) for table in kinds[kind]]
            chances = torch.cat([_chances(rows, kind) for rows in tables])
            self.pools[kind] = Pool(
                self._add(*tables) + torch.arange(len(chances))[:, None], chances.double().cumsum(0)
            )

        largest = max(own, key=lambda table: (not table.H_dc.any(), len(table)))
        linked: dict[str, list[trends.Trends | None]] = defaultdict(list)
        for table in others:
            linked["hot cores"].append(trends.hot_rise(cell, table, evidence.kin, largest, rng))
            if table.f.max() >= slowest:
                kind = "slowing cores" if FAR_SLOWER * table.f.min() < slowest else "other cores"
                linked[kind].append(trends.of_other_core(cell, table, own, rng))
        for kind, found in linked.items():
            self._add_pairs(kind, [each for each in found if each])
        known = np.abs(np.concatenate([trends.conditions(table)[np.isfinite(table.P)] for table in own + others]))
        if template and len(known):
            self._add_pairs(
                "borrowed", [trends.borrowed(template, largest, np.stack([known.min(0), known.max(0)]), rng)]
            )
        self.rows, self.measured = SampledRows.join(self._parts), sum(map(len, own))
        self._parts.clear()
        settle_offsets(cell, self.rows)

    def _add(self, *tables: SampledRows) -> int:
        """Returns the number that the first of these rows gets."""
        first = sum(len(rows.T) for rows in self._parts)
        self._parts += tables
        return first

    def _add_pairs(self, kind: str, found: list[trends.Trends]) -> None:
        if found:
            pairs = torch.cat([self._add(each.rows) + each.pairs.cpu() for each in found])
            chances = torch.cat([each.chance.double() for each in found]).cumsum(0)
            self.pools[kind] = Pool(pairs, chances, torch.cat([each.log_ratio for each in found]))

    def draw(self, rng: torch.Generator) -> Batch:
        members, log_ratios = {}, {}
        for kind, pool in self.pools.items():
            luck = pool.chances[-1] * torch.rand(DRAWN[kind], generator=rng, dtype=torch.float64)
            drawn = torch.searchsorted(pool.chances, luck)
            members[kind] = pool.members[drawn].flatten()
            if pool.log_ratio is not None:
                log_ratios[kind] = pool.log_ratio[drawn]
        places = torch.cat(list(members.values())).to(self.rows.T.device)
        sets = torch.randint(SETS, places.shape, generator=rng).to(places.device)
        return Batch(self.rows.drawn(places, sets), places, {kind: len(x) for kind, x in members.items()}, log_ratios)
