"""Solve any network: set up its windings' equations for the Newton search, and differentiate the result."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from hystfmu.circuit.equations import Circuit, total, voltage
from hystfmu.circuit.linear import Entries, LinearCircuit
from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program.moves import Mover
from hystfmu.program.newton import NetworkSearch, Tangent, WindingEquations
from hystfmu.program.solver import CircuitSolution, Excitation
from hystfmu.spec import MU0

# dH/dB of a limb that is to keep its flux, whatever the rest of the circuit does.
RIGID = 1e6 / MU0


class MeshSolver:
    """A `Solver` for any network."""

    def __init__(self, circuit: Circuit, g: Builder) -> None:
        self.circuit, self.g = circuit, g
        self.loops, self.windings = len(circuit.network.loops), len(circuit.network.windings)

    def remanent(self, movers: Mapping[int, Mover], B_start: Value) -> CircuitSolution:
        """The air between the limbs carries what their fluxes leave over, and so sets the field of each."""
        circuit, g, wanted = self.circuit, self.g, B_start.elements()
        drops = [circuit.drop(k, 0.0, -RIGID * wanted[k]) if k in movers else 0.0 for k in circuit.branches]
        linear = LinearCircuit(circuit, dict.fromkeys(movers, RIGID))
        loop_fluxes = linear.correction(circuit.loop_residuals(drops, [0.0] * self.windings), {})[0]
        fluxes = circuit.branch_fluxes(loop_fluxes)
        B = {k: fluxes[k] / circuit.values["area"][k] for k in movers}
        H = {k: RIGID * (B[k] - wanted[k]) for k in movers}
        moves = {k: mover.remanent(B[k], {"H": g.full(1), "B": g.full(0)}, H[k]) for k, mover in movers.items()}
        reached = reduce(lambda so_far, moved: so_far & moved.reached, moves.values(), g.full(1) > 0)
        points, no_current = {k: moved.point for k, moved in moves.items()}, g.full(0, self.windings)
        return CircuitSolution(points, H, B, loop_fluxes, no_current, no_current, g.full(0, self.windings**2), reached)

    def step(
        self, movers: Mapping[int, Mover], starts: Mapping[int, Values], before: Values, excitation: Excitation
    ) -> CircuitSolution:
        circuit, g, free, dt = self.circuit, self.g, excitation.free, excitation.dt
        given, i0, resistance = excitation.given.elements(), before["i"].elements(), circuit.values["resistance"]
        theta = self._theta({k: Tangent.at(movers[k].cell, starts[k]).stiffness for k in movers}, excitation)
        series = {(w, other): resistance[w] * dt * share for (w, other), share in theta.items()}
        if excitation.rise:
            rise = excitation.rise.elements()
            for w in free:
                given[w] = given[w] + total(theta[w, other] * rise[other] for other in free) - 0.5 * rise[w]
        psi0 = circuit.linkages(
            [area * B for area, B in zip(circuit.values["area"], before["B"].elements(), strict=True)], i0
        )

        def mean_currents(i: Sequence[Value]) -> list[Value]:
            return [
                i0[w] + total(theta[w, other] * (i[other] - i0[other]) for other in free)
                if w in free
                else 0.5 * (i0[w] + i[w])
                for w in range(self.windings)
            ]

        def residuals(fluxes: Sequence[Value], i: Sequence[Value]) -> dict[int, Value]:
            psi, mean_i = circuit.linkages(fluxes, i), mean_currents(i)
            return {w: voltage(resistance[w], mean_i[w] * dt, psi[w] - psi0[w]) - given[w] for w in free}

        guess = [i0[w] if w in free else given[w] for w in range(self.windings)]
        end = NetworkSearch(circuit, movers, starts, WindingEquations(guess, free, residuals, series)).solve()
        fluxes = circuit.branch_fluxes(end.loop_fluxes)
        B = {k: fluxes[k] / circuit.values["area"][k] for k in movers}
        stiffness = {k: Tangent.at(movers[k].cell, end.points[k]).stiffness for k in movers}
        linear = LinearCircuit(circuit, stiffness, free, series)
        slope, compliances = self._slope(linear, dt), self._compliances(linear, stiffness)
        i, mean_i = g.concat(end.currents), g.concat(mean_currents(end.currents))
        return CircuitSolution(
            end.points, end.H, B, end.loop_fluxes, i, mean_i, slope, end.found, end.iterations, compliances
        )

    def _theta(self, stiffness: Mapping[int, Value], excitation: Excitation) -> Entries:
        """The mean currents of the free windings are i0 + Θ·Δi, as in `ring`, but with a matrix Θ.

        With the inductances S and D = diag(R·dt), Θ = ½ + ¼·(Y + Y²), where Y = (3·S + D)⁻¹·D. In a linear circuit
        that is exact to the fourth order in dt, and it tends to 1 for each mode that is faster than the step.
        """
        free, no_residuals = excitation.free, [0.0] * self.loops
        third = {w: self.circuit.values["resistance"][w] * excitation.dt * (1 / 3) for w in free}
        linear = LinearCircuit(self.circuit, stiffness, free, {(w, w): third[w] for w in free})

        def times_Y(rows: Mapping[int, Value]) -> dict[int, Value]:
            return linear.correction(no_residuals, {w: -third[w] * rows[w] for w in free})[1]

        identity = dict(zip(free, self._unit_rows(len(free)), strict=True))
        Y = times_Y(identity)
        rows = {w: 0.5 * identity[w] + 0.25 * (Y[w] + squared) for w, squared in times_Y(Y).items()}
        return {(w, other): share for w in free for other, share in zip(free, rows[w].elements(), strict=True)}

    def _slope(self, linear: LinearCircuit, dt: Value) -> Value:
        """Each value here is a row, with the change that a unit of each winding's drive makes."""
        circuit, free, unit = self.circuit, linear.free, self._unit_rows(self.windings)
        given: list[Any] = [0 * row if w in free else row for w, row in enumerate(unit)]
        loop_residuals = circuit.loop_residuals([0.0] * len(circuit.branches), given)
        loop_fluxes, currents = linear.correction(loop_residuals, {w: -dt * unit[w] for w in free})
        i = [currents.get(w, row) for w, row in enumerate(given)]
        psi = circuit.linkages(circuit.branch_fluxes(loop_fluxes), i)
        v = circuit.voltages([0.5 * row for row in i], [row / dt for row in psi])
        return self.g.concat([i[w] if w in free else v[w] for w in range(self.windings)])

    def _compliances(self, linear: LinearCircuit, stiffness: Mapping[int, Value]) -> dict[int, Value]:
        """The change of each limb's B when its curve is shifted by a unit of B. Each value is a row, as in `_slope`."""
        circuit, shifts = self.circuit, dict(zip(stiffness, self._unit_rows(len(stiffness)), strict=True))
        drops = [circuit.drop(k, 0.0, -stiffness[k] * shifts[k]) if k in shifts else 0.0 for k in circuit.branches]
        residuals = circuit.loop_residuals(drops, [0.0] * self.windings)
        fluxes = circuit.branch_fluxes(linear.correction(residuals, dict.fromkeys(linear.free, 0.0))[0])
        return {k: (fluxes[k] * shift).sum() / circuit.values["area"][k] for k, shift in shifts.items()}

    def _unit_rows(self, size: int) -> list[Value]:
        return [self.g.constant(row) for row in np.eye(size)]
