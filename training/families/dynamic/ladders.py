"""Rows of waveforms that differ in one thing alone, and how the loss of a cycle must go from each to the next."""

import numpy as np
import torch
from torch import Tensor

from hystfmu.training.data import Periods
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.rows import SETS, SampledRows, answers, rows_of
from hystfmu.training.readers.losses import SAMPLES, SINE, ideal_flux

BIASES = 16
# In samples of a period. The first is about the shortest edge that rigs measure.
EDGES = np.array([12, 5, 2])
CONDITIONS, DRAWN = 384, 10
# The bounds on the change of ln E from rung to rung, as an edge gets faster, and as the pauses get longer.
LEAST_RISE, MOST_RISE = (0.03, 0.0), (np.inf, 0.1)


def _log_energy(cell: DynamicCell, table: Tensor, rows: SampledRows) -> Tensor:
    found = answers(cell, table, rows)
    return (found.static + found.viscous).log()


class BiasedSines:
    """Small sines under a growing bias, at the middle of the cell's temperatures. Their loss should not dip."""

    def __init__(self, cell: DynamicCell) -> None:
        grid = np.meshgrid([0.07, 0.14], [1.0, 3.0], np.linspace(0, 0.5, BIASES), indexing="ij")
        (amplitude, f, bias), ones = (each.ravel() for each in grid), np.ones(grid[0].size)
        B, T = ideal_flux(cell.B_unit * amplitude, SINE * ones, SINE * ones), cell.thermal.T_cold + cell.thermal.T_hot
        sines = Periods(B, f / cell.period, T / 2 * ones, 0 * ones, ones, ones < 0, B_dc=cell.B_unit * bias)
        every = torch.arange(len(ones), device=cell.static.r.device)
        self.rows = rows_of(cell, sines, torch.Generator()).drawn(every, 0 * every)

    def dips(self, cell: DynamicCell, table: Tensor) -> Tensor:
        """How far ln P lies below its highest value at a lesser bias."""
        log_loss = _log_energy(cell, table, self.rows).view(-1, BIASES)
        return log_loss.cummax(1).values.detach() - log_loss


class ShortEdges:
    """Duties under the measured ones, as at light load. Faster edges lose more, and longer pauses a little more."""

    def __init__(self, cell: DynamicCell, rng: torch.Generator) -> None:
        size, speed, warmth, bias = torch.rand(4, CONDITIONS, 1, 1, generator=rng).double().numpy()
        duty, is_paused = EDGES / SAMPLES, np.array([[False], [True]])
        amplitude = 0.5 * cell.B_unit * 25**-size
        columns = np.broadcast_arrays(
            amplitude,
            duty,
            np.where(is_paused, duty, 1 - duty),
            5 / cell.period * 25**-speed * np.where(is_paused, duty / duty[0], 1.0),
            cell.thermal.T_cold + warmth * (cell.thermal.T_hot - cell.thermal.T_cold),
            (0.6 * cell.B_unit - amplitude) * (2 * bias - 1).clip(min=0),
        )
        B_peak, up, down, f, T, B_dc = (each.ravel() for each in columns)
        self.rows = rows_of(cell, Periods(ideal_flux(B_peak, up, down), f, T, 0 * f, f, f < 0, B_dc=B_dc), rng)

    def excess(self, cell: DynamicCell, table: Tensor, rng: torch.Generator) -> Tensor:
        ladders = torch.arange(len(self.rows.T)).view(CONDITIONS, -1)
        which = ladders[torch.randint(CONDITIONS, (DRAWN,), generator=rng)].flatten().to(table.device)
        rows = self.rows.drawn(which, 0 * which + torch.randint(SETS, (), generator=rng))
        rises = _log_energy(cell, table, rows).view(DRAWN, 2, -1).diff()
        least, most = (table.new_tensor(each)[:, None] for each in (LEAST_RISE, MOST_RISE))
        return (rises - rises.detach().clamp(least, most)).square().mean()
