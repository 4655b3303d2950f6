"""What a fit minimises: the misfit of loss and field, and the priors that decide where the data do not."""

import copy
from collections import defaultdict

import torch
from torch import Tensor, nn

from hystfmu.training.data import Measurements
from hystfmu.training.families.dynamic.cell import COLUMNS, KNOTS, DynamicCell
from hystfmu.training.families.dynamic.pasts import Pasts
from hystfmu.training.families.dynamic.points import WEIGHTS, Points, block_points, curve_points, datasheet_points
from hystfmu.training.families.dynamic.probes import Cycles, Walks
from hystfmu.training.families.dynamic.rows import LossRows, blocks_of

ROWS_A_STEP, POINTS_A_STEP = 256, 1024
# Relative errors past this count linearly.
OUTLIER = 0.08
# A σ that is even over a period gives loops of a plain shape, and a loss that does not depend on the step.
EVENNESS = 3e-5
# Loss that the stops can explain should be theirs, since only theirs remains at low frequencies.
VISCOUS_SHARE = 1e-4
# The pull of the network's weights, and of its answers beyond the data, to their start. The rows share both.
WEIGHT_PULL, SHAPE_PULL = 3e-4, 0.02
TABLE_PULL, TABLE_SMOOTHNESS = 1e-7, 1e-6
HISTORY_PULL = 7e-4


def _misfit(errors: Tensor) -> Tensor:
    return nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=OUTLIER)


class Objective(nn.Module):
    """One material's cell and data. Its parameters are the cell's and the unknown histories of the sequences."""

    def __init__(self, cell: DynamicCell, data: Measurements, seed: int) -> None:
        super().__init__()
        self.cell, self.rng = cell, torch.Generator().manual_seed(seed)
        self.anchor = copy.deepcopy(cell).requires_grad_(False)
        with torch.no_grad():
            self.blocks = blocks_of(cell, data.periods, self.rng)
            self.fixed = list(curve_points(cell, data.curves))
            self.fixed += datasheet_points(cell, data.datasheet) if data.datasheet else []
            self.parts = [LossRows.of(cell, block, self.rng) for block in self.blocks]
            self.walks, self.cycles = Walks(cell, self.rng), Cycles(cell, self.rng)
            self._gather()
        firsts = [points.B[0].item() for kind, points in self.fixed if kind == "sequences"]
        self.pasts = Pasts(cell, firsts or [0.0])
        self.evidence = sum(len(part.T) for part in self.parts) + 10 * len(firsts) + 10
        self.error = 0.0

    def _gather(self) -> None:
        self.rows = LossRows(*map(torch.cat, zip(*self.parts, strict=True))) if self.parts else None
        kinds: dict[str, list[Points]] = defaultdict(list)
        of_blocks = [each for block in self.blocks for each in block_points(self.cell, block, self.rng)]
        for kind, points in self.fixed + of_blocks:
            kinds[kind] += [points] if len(points.B) else []
        self.points = {kind: Points.join(parts) for kind, parts in kinds.items() if parts}

    @torch.no_grad()
    def rebias(self) -> None:
        """Move the offsets of B in the biased rows to where the present cell puts them."""
        for number, block in enumerate(self.blocks):
            if block.biased:
                block.rebias(self.cell)
                self.parts[number] = LossRows.of(self.cell, block, self.rng)
        self._gather()
        self.cycles.rescale(self.cell)

    def forward(self) -> Tensor:
        # The probes cost as much as the data, so a step takes one kind, twice.
        if torch.rand((), generator=self.rng) < 0.5:
            probed = self.cycles.penalty(self.cell, self.rng)
        else:
            probed = self.walks.penalty(self.cell, SHAPE_PULL / self.evidence, self.rng)
        total = self._priors() + 2 * probed
        if self.points:
            total = total + self._field_misfit()
        if self.rows:
            total = total + self._loss_misfit(self.rows.draw(min(ROWS_A_STEP, 4 * len(self.rows.T)), self.rng))
        return total

    def _loss_misfit(self, rows: LossRows) -> Tensor:
        c, sigma = self.cell.coefficients(rows.T), self.cell.sigma(rows.seen)
        viscous = (sigma * rows.weight).sum((1, 2))
        share = viscous + (torch.cat([c.k, c.eta, c.gamma], -1) * rows.basis).sum(-1)
        errors = share.log()
        self.error = errors.detach().abs().mean().item()
        unevenness = sigma[..., 0].log().var(1)
        return (_misfit(errors) + EVENNESS * unevenness + VISCOUS_SHARE * viscous / share).mean()

    def _field_misfit(self) -> Tensor:
        drawn, weights = [], []
        for kind, points in self.points.items():
            if len(points.B) > POINTS_A_STEP:
                points = points.rows(torch.randint(len(points.B), (POINTS_A_STEP,), generator=self.rng))
            drawn.append(points)
            weights.append(torch.full_like(points.B, WEIGHTS[kind] / len(points.B)))
        starts = self.pasts.stops(self.cell) if "sequences" in self.points else 0 * self.cell.r[None]
        errors = Points.join(drawn).errors(self.cell, starts)
        self.error = errors.detach().abs().mean().item()
        return (torch.cat(weights) * _misfit(errors)).sum() + HISTORY_PULL * self.pasts.change.square().mean()

    def _priors(self) -> Tensor:
        cell, anchor = self.cell, self.anchor
        pairs = zip(cell.network.parameters(), anchor.network.parameters(), strict=True)
        pull = torch.cat([(now - then).flatten() for now, then in pairs]).square().sum()
        level, trend = cell.level - anchor.level, cell.trend - anchor.trend
        moved = level.square().sum() + trend.square().sum() + (cell.log_width - anchor.log_width).square().sum()
        slopes = trend.diff(dim=0) * (25 / cell.knots[1:-1].diff()[:, None])
        bends = slopes.diff(dim=0).square().sum()
        k = (level + trend).split(COLUMNS, -1)[2]
        rough = bends + k.diff(dim=1).square().sum() / len(KNOTS)
        return WEIGHT_PULL / self.evidence * pull + TABLE_PULL * moved + TABLE_SMOOTHNESS * rough
