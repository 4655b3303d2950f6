"""A circuit whose limbs are straight lines, solved. Like `equations`, it is plain arithmetic on any kind of value.

The unknowns are the change of each loop's flux, and of the current in each *free* winding. With the loops'
reluctances M, the turns G by which the windings link them, and the windings' own series terms Z:

    M·Δflux − G·Δi = −(the loops' residuals)
    Gᵀ·Δflux + Z·Δi = −(the windings' residuals)

With the second row negated this is symmetric and quasi-definite, so LDLᵀ needs no pivoting.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from hystfmu.circuit.equations import Circuit, signed_total

# A leakage of this share of each winding's inductance keeps its pivot above rounding, however short the step.
PIVOT_MARGIN = 1e-13

Entries = dict[tuple[int, int], Any]


class LinearCircuit:
    """`stiffness` is dH/dB of each limb of a material. `series` is Z without the leakage, by pairs of windings."""

    def __init__(
        self, circuit: Circuit, stiffness: Mapping[int, Any], free: Sequence[int] = (), series: Entries | None = None
    ) -> None:
        self.circuit, self.free, self._loops = circuit, free, len(circuit.network.loops)
        length, area = circuit.values["length"], circuit.values["area"]
        reluctances = [
            length[k] / area[k] * stiffness[k] if k in stiffness else circuit.reluctance(k) for k in circuit.branches
        ]
        self._size = self._loops + len(free)
        self._lower = self._matrix(circuit, reluctances, series or {})
        self._inverse_pivots: list[Any] = []
        self._factorise()

    def correction(
        self, loop_residuals: Sequence[Any], winding_residuals: Mapping[int, Any]
    ) -> tuple[list[Any], dict[int, Any]]:
        """The changes of the loops' fluxes and of the free windings' currents that take the residuals to zero."""
        x = [-residual for residual in loop_residuals] + [winding_residuals[winding] for winding in self.free]
        factors = sorted(self._lower.items())
        for (row, column), factor in factors:
            x[row] = x[row] - factor * x[column]
        x = [value * inverse for value, inverse in zip(x, self._inverse_pivots, strict=True)]
        for (row, column), factor in reversed(factors):
            x[column] = x[column] - factor * x[row]
        return x[: self._loops], dict(zip(self.free, x[self._loops :], strict=True))

    def inductances(self) -> list[list[Any]]:
        """d psi/d i among all windings, none of which may be free."""
        circuit, count, rows = self.circuit, len(self.circuit.network.windings), []
        for winding in range(count):
            currents = [float(other == winding) for other in range(count)]
            loop_fluxes = self.correction(circuit.loop_residuals([0.0] * len(circuit.branches), currents), {})[0]
            rows.append(circuit.linkages(circuit.branch_fluxes(loop_fluxes), currents))
        return rows

    def _matrix(self, circuit: Circuit, reluctances: Sequence[Any], series: Entries) -> Entries:
        """The lower triangle, without the entries that are zero by the circuit's structure."""
        loops, entries = circuit.network.loops, {}
        for row, loop in enumerate(loops):
            for column, other in enumerate(loops[: row + 1]):
                if shared := {branch: sign * other[branch] for branch, sign in loop.items() if branch in other}:
                    entries[row, column] = signed_total(shared, reluctances)
        for row, winding in enumerate(self.free, self._loops):
            turns = circuit.values["turns"][winding]
            for column, sign in circuit.loops_through(circuit.network.wound_limbs[winding]).items():
                entries[row, column] = -turns if sign > 0 else turns
            for column, earlier in enumerate(self.free[: row - self._loops + 1], self._loops):
                if (winding, earlier) in series:
                    entries[row, column] = -series[winding, earlier]
            entries[row, row] = entries.get((row, row), 0.0) - circuit.values["leakage"][winding]
        return entries

    def _factorise(self) -> None:
        lower = self._lower
        for k in range(self._size):
            if k == self._loops:
                lower |= {(row, row): lower[row, row] + PIVOT_MARGIN * lower[row, row] for row in range(k, self._size)}
            self._inverse_pivots.append(1 / lower.pop((k, k)))
            below = {row: lower[row, k] for row in range(k + 1, self._size) if (row, k) in lower}
            for row in below:
                lower[row, k] = below[row] * self._inverse_pivots[k]
                for column in (column for column in below if column <= row):
                    lower[row, column] = lower.get((row, column), 0.0) - lower[row, k] * below[column]
