"""Solve a ring: one loop, in which one limb has a material and carries all windings, under one kind of drive.

The windings then drop out in closed form, and leave a load line for the scalar search. Inductors and transformers
are such rings.
"""

from collections.abc import Mapping
from dataclasses import replace

from hystfmu.circuit.equations import Circuit, total
from hystfmu.compiler.builder import Value, Values
from hystfmu.program.moves import Moved, Mover
from hystfmu.program.solver import CircuitSolution, Excitation


class RingSolver:
    """A `Solver` for a ring. `N`, `R` and `L` are the windings' turns, resistances and leakages, as vectors."""

    def __init__(self, circuit: Circuit, N: Value, R: Value, L: Value) -> None:
        self.N, self.R, self.L, self.g = N, R, L, N.builder
        ((self.limb, model),), (loop,) = circuit.network.materials.items(), circuit.network.loops
        self.sign, self.takes_H = loop[self.limb], model.spec.drive.name == "H"
        self.A, self.length = circuit.values["area"][self.limb], circuit.values["length"][self.limb]
        others = [circuit.reluctance(k) for k in loop if k != self.limb]
        # The ampere-turns that the rest of the ring takes for each tesla.
        self.gap = self.A * total(others) if others else self.g.full(0)

    def mmf(self, H: Value, B: Value) -> Value:
        return self.length * H + self.gap * B

    def remanent(self, movers: Mapping[int, Mover], B_start: Value) -> CircuitSolution:
        moved = movers[self.limb].remanent(self._own(B_start), {"H": self.length, "B": self.gap})
        no_current = self.g.full(0, self.N.width)
        H, B = self._field(moved.point)
        return self._solution(moved, H, B, no_current, no_current, self.g.full(0, self.N.width**2))

    def step(
        self, movers: Mapping[int, Mover], starts: Mapping[int, Values], before: Values, excitation: Excitation
    ) -> CircuitSolution:
        move = self._by_voltage if excitation.free else self._by_current
        own = {"H": self._own(before["H"]), "B": self._own(before["B"]), "i": before["i"]}
        return move(movers[self.limb], starts[self.limb], own, excitation)

    def _by_current(self, mover: Mover, start: Values, before: Values, excitation: Excitation) -> CircuitSolution:
        g, N, i, dt = self.g, self.N, excitation.given, excitation.dt
        mmf = (N * i).sum()
        moved = mover.onto({"H": self.length, "B": self.gap}, mmf, start)
        B, dB_dmmf = self._field(moved.point)[1], 1 / self._mmf_slope(moved.point)
        slope = g.diagonal(0.5 * self.R + self.L / dt) + g.outer(N * self.A / dt, N * dB_dmmf)
        solution = self._solution(moved, (mmf - self.gap * B) / self.length, B, i, 0.5 * (i + before["i"]), slope)
        return replace(solution, compliances={self.limb: 1 - self.gap * dB_dmmf})

    def _by_voltage(self, mover: Mover, start: Values, before: Values, excitation: Excitation) -> CircuitSolution:
        g, N, A, R, L, dt = self.g, self.N, self.A, self.R, self.L, excitation.dt
        H0, B0, i0, several = before["H"], before["B"], before["i"], N.width > 1

        # The mean current is i0 + θ·Δi. θ runs from ½ to 1 with dt over the winding's time constant, as it does in
        # a linear RL circuit: second order where steps are short, and free of ringing where they are long.
        reluctance = abs(self._mmf_slope(start)) / A
        if several:
            loading = N * N / (L + R * dt)
            reluctance = reluctance + (loading.sum() - loading)
        z = R * dt * reluctance / (L * reluctance + N * N)
        theta = (6 + z * (3 + z)) / (12 + z * (4 + z))

        # Each winding gives Z·Δi = push − N·A·ΔB. A single one is multiplied through by its Z, which may be zero.
        Z, push = L + theta * R * dt, excitation.given - R * i0 * dt
        if excitation.rise:
            push = push + (theta - 0.5) * excitation.rise
        weight, common = (N / Z, g.full(1)) if several else (N, Z)
        coupling = A * (weight * N).sum()
        line = {"H": common * self.length, "B": common * self.gap + coupling}
        # The second term is zero unless the geometry has changed since the last step.
        change = (weight * push).sum() + common * ((N * i0).sum() - self.mmf(H0, B0))
        moved = mover.onto(line, line["H"] * H0 + line["B"] * B0 + change, start)

        # B comes from the circuit, so that the search's tolerance never adds up to a drift of the flux.
        H = self._field(moved.point)[0]
        dB = (change - line["H"] * (H - H0)) / line["B"]
        mmf_slope = self._mmf_slope(moved.point)
        dB_dchange = 1 / (common * mmf_slope + coupling)
        dB_dv = weight * dt * dB_dchange
        if several:
            i, slope = i0 + (push - N * A * dB) / Z, g.diagonal(dt / Z) - g.outer(N * A / Z, dB_dv)
        else:
            i, slope = self.mmf(H, B0 + dB) / N, mmf_slope * dB_dv / N
        solution = self._solution(moved, H, B0 + dB, i, i0 + theta * (i - i0), slope)
        return replace(solution, compliances={self.limb: 1 - line["B"] * dB_dchange})

    def _own(self, by_limb: Value) -> Value:
        return by_limb.elements()[self.limb]

    def _field(self, point: Values) -> tuple[Value, Value]:
        return (point["cell_x"], point["cell_y"]) if self.takes_H else (point["cell_y"], point["cell_x"])

    def _mmf_slope(self, point: Values) -> Value:
        """d mmf/dB."""
        slope = point["cell_slope"]
        return self.gap + (self.length / slope if self.takes_H else self.length * slope)

    def _solution(self, moved: Moved, H: Value, B: Value, i: Value, mean_i: Value, slope: Value) -> CircuitSolution:
        k, flux = self.limb, self.A * B
        return CircuitSolution({k: moved.point}, {k: H}, {k: B}, [self.sign * flux], i, mean_i, slope, moved.reached)
