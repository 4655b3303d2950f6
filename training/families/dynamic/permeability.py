"""How the permeability goes on beyond the measured temperatures and frequencies."""

import numpy as np
import torch
from torch import Tensor

from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.data import Datasheet
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import Coefficients
from hystfmu.training.families.dynamic.evidence import Evidence
from hystfmu.training.families.dynamic.histories import stops_after
from hystfmu.training.families.dynamic.points import WIDE_LOOP, usable_permeabilities
from hystfmu.training.figures import interpolated

# A small and a wide loop, as shares of the saturation. The wide one takes this share of the small one's trend.
AMPLITUDES, SHARES = (1e-3, WIDE_LOOP), (1.0, 0.5)
# A spectrum counts from this tan δ, under which it is hysteresis, until |µ| has fallen to this share.
LEAST_TANGENT, LEAST_SHARE = 0.02, 0.3


class PermeabilityTrend:
    """From each temperature of the table to the next, it is the datasheet's, or else that of the cell's start.

    A few figures of the hot major loop are all else that a fit has there, and it would bend the small loops to suit.
    """

    def __init__(self, cell: DynamicCell, evidence: Evidence) -> None:
        table, sheet = cell.table(), usable_permeabilities(evidence.datasheet)
        self.B = cell.B_unit * table.new_tensor(AMPLITUDES)[:, None, None]
        self.stops = stops_after(cell, self.B)
        T, measured = cell.table.grid[1:-3].cpu().numpy(), np.nan_to_num(evidence.temperatures, nan=ROOM_DEGC)
        self.wanted = self._changes(cell, table)
        if len(sheet) > 1:
            stated = table.new_tensor(-np.diff(np.log([interpolated(sheet, each) for each in T])))
            is_stated = table.new_tensor((T[1:] > min(sheet)) & (T[:-1] < max(sheet))) > 0
            self.wanted = torch.where(is_stated, table.new_tensor(SHARES)[:, None] * stated, self.wanted)
        # Close to saturation, that decides a loop's H.
        is_clear = self.B[..., 0] < 0.5 * Coefficients.of(table[1:-2]).J_s[:, 0]
        self.counts = is_clear * table.new_tensor((T[1:] > measured.max()) | (T[:-1] < measured.min()))

    def _changes(self, cell: DynamicCell, table: Tensor) -> Tensor:
        """Of ln H at the tips of both loops."""
        return cell.static.field(self.B, self.stops, Coefficients.of(table[:-2]))[..., 0].log().diff()

    def excess(self, cell: DynamicCell, table: Tensor) -> Tensor:
        return (self.counts * (self._changes(cell, table) - self.wanted)).square().sum()


class Spectrum:
    """A datasheet's complex permeability, as the damping of small signals. Measured losses cannot tell that from g."""

    def __init__(self, cell: DynamicCell, sheet: Datasheet) -> None:
        f, mu = np.array(list(sheet.mu_complex)), np.array(list(sheet.mu_complex.values()), complex)
        counts = (-mu.imag > LEAST_TANGENT * mu.real) & (np.abs(mu) > LEAST_SHARE * np.abs(mu).max(initial=0.0))
        self.omega, self.damping = map(cell.static.r.new_tensor, (2 * np.pi * f[counts], (1 / (MU0 * mu[counts])).imag))
        # It is given at room temperature, and is the best guess at the others too.
        self.T = torch.linspace(cell.thermal.T_cold, cell.thermal.T_hot, 5).to(self.omega)[:, None]

    def __bool__(self) -> bool:
        return bool(len(self.omega))

    def errors(self, cell: DynamicCell, table: Tensor) -> Tensor:
        rate, c = 1j * self.omega, Coefficients.of(cell.table.weights(self.T) @ table)
        return (cell.linear_field(rate, rate / (1 + rate * cell.tau), c).imag / self.damping).log()
