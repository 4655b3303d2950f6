"""What decides a fit where its data do not: the cell stays near its start, and smooth in temperature and threshold."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from hystfmu.spec import ROOM_DEGC
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import COLUMNS, KNOTS
from hystfmu.training.families.dynamic.evidence import Evidence

TABLE_PULL, TABLE_SMOOTHNESS, STOP_SMOOTHNESS = 2e-7, 2e-6, 2e-6
# Data that stop short of saturation would otherwise draw it down to where they end.
SATURATION_PULL = 5e-5
# The pull of the network's weights to their start. The rows share it.
WEIGHT_PULL = 3e-4
# Above the core's own temperatures a few rows of other cores are all there is. They may scale the stops, the viscous
# field and the linear terms, each as a whole. This holds the rest still, over the square of the number of those rows.
HOT_RIGIDITY = 0.03
# Only a measured H can tell how far the reversible slope dips. Without one, this holds it from dipping at all.
AGAINST_SOFTENING = 0.02


def _slopes(at_knots: Tensor) -> Tensor:
    """The change for each 25 K, from each knot to the next."""
    return at_knots.diff(dim=0) * (25 / at_knots.new_tensor(KNOTS).diff()[:, None])


def _spread(slopes: Tensor) -> Tensor:
    return (slopes - slopes.mean(1, keepdim=True)).square().sum()


class Priors:
    """All of them measure how far the cell has moved from `anchor`, its start."""

    def __init__(self, cell: DynamicCell, evidence: Evidence) -> None:
        self.anchor = copy.deepcopy(cell).requires_grad_(False)
        self.rows = sum(map(len, evidence.tables + evidence.labelled)) + 10 * len(evidence.sequences) + 10
        hottest = np.nan_to_num(evidence.temperatures, nan=ROOM_DEGC).max(initial=ROOM_DEGC)
        self.hot = slice(int(np.searchsorted(KNOTS, hottest)), None)
        hotter_rows = sum(int((table.T_degC > hottest).sum()) for table in evidence.others.periods)
        self.rigidity = HOT_RIGIDITY / hotter_rows**2 if hotter_rows else 0.0
        self.against_softening = 0.0 if evidence.measures_H else AGAINST_SOFTENING

    def __call__(self, cell: DynamicCell) -> Tensor:
        now, then = cell.table, self.anchor.table
        weights, first_weights = (nn.utils.parameters_to_vector(x.viscous.parameters()) for x in (cell, self.anchor))
        level, trend = now.level - then.level, now.trend - then.trend
        of_table, of_network = _slopes(trend), _slopes(cell.viscous.tuning - self.anchor.viscous.tuning)
        _, plain, warped, _ = (level + trend).split(COLUMNS, 1)
        _, *hot_stops, hot_rates = of_table[self.hot].split(COLUMNS, 1)
        # The gain and α are left out.
        bent = _spread(torch.cat(hot_stops, 1)) + _spread(hot_rates[:, 1:]) + of_network[self.hot, :-1].square().sum()
        return (
            WEIGHT_PULL / self.rows * (weights - first_weights).square().sum()
            + TABLE_PULL * (level.square().sum() + trend.square().sum())
            + SATURATION_PULL * (now.saturation - then.saturation).square().sum()
            + TABLE_SMOOTHNESS * torch.cat([of_table, of_network], 1).diff(dim=0).square().sum()
            + STOP_SMOOTHNESS * torch.cat([plain.diff(), warped.diff()], 1).square().mean(0).sum()
            + self.rigidity * bent
            + self.against_softening * now.dip().square().mean()
        )
