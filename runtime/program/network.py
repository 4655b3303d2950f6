"""A network of limbs, gaps and windings as a drive. A wound core is the network of one limb."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from hystfmu.circuit.equations import Circuit, linkage, voltage
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import Gap
from hystfmu.circuit.wound import with_poles, wound_values
from hystfmu.compiler.builder import Value, Values
from hystfmu.program import voltage_trend
from hystfmu.program.cell import CellGraph
from hystfmu.program.drives import NO_REMANENCE, Drive, Piece, Stepped, held_without_time
from hystfmu.program.layout import limb_suffix
from hystfmu.program.material import ProgramMaterial, count_losses, supplied
from hystfmu.program.mesh import MeshSolver
from hystfmu.program.network_slots import LAST_GAP, declare_network, gap_geometry
from hystfmu.program.newton import MAX_ITERATIONS
from hystfmu.program.ring import RingSolver
from hystfmu.program.slots import FaultConditions, Slots
from hystfmu.program.solver import CircuitSolution, Excitation, Solver

# An input that only a piece has: how far each voltage rises over it.
RISE = "rise"


class NetworkDrive(Drive):
    """Voltages and currents on a network's windings. Those under a voltage are `free`: their currents are unknown.

    A `wound` core has scalars where a network has vectors of one element, and its gap as a parameter.
    """

    def __init__(self, network: Network, wound: bool = False) -> None:
        self.network, self.wound, self.period = network, wound, network.period
        models = {model.checksum: model for model in network.materials.values()}
        cells = {checksum: CellGraph(model) for checksum, model in models.items()}
        self.limbs = {
            k: ProgramMaterial(
                cells[model.checksum],
                "" if wound else limb_suffix(k),
                "" if wound else f"limb {network.limbs[k].name!r}: ",
                searched=True,
            )
            for k, model in network.materials.items()
        }
        self.materials = list(self.limbs.values())
        self.free = [w for w, winding in enumerate(network.windings) if winding.drive == "v"]
        self.mixed = 0 < len(self.free) < len(network.windings)
        self.rate_dependent = any(material.cell.spec.rate_dependent for material in self.materials)
        # Among several materials, one may turn back within a step in which the currents run straight.
        inexact = self.rate_dependent or len(self.materials) > (0 if self.free else 1)
        self.needs_pieces = inexact and all(material.has_step_error for material in self.materials)
        if self.mixed:
            self.name, self.response = "drive", "response"
        else:
            self.name, self.response = ("v", "i") if self.free else ("i", "v")
        self.course_names = voltage_trend.COURSE if self.free and self.rate_dependent and self.needs_pieces else ()

    def declare(self, slots: Slots) -> None:
        declare_network(slots, self.network, self.materials, self.name, self.wound)
        if self.course_names:
            voltage_trend.declare_changes(slots, self.name)

    def start(self, u: Values, zeros: Values) -> Stepped:
        circuit = self.circuit(u)
        solver, movers = self._solver(circuit, u), {k: limb.slow_mover(u) for k, limb in self.limbs.items()}
        solution = solver.remanent(movers, u["B_start"])
        unbalanced = "" if self.network.is_ring else ", and the limbs' fluxes must nearly cancel at each node"
        faults = [*self._long_gaps(circuit, circuit.network.gaps), (~solution.reached, NO_REMANENCE + unbalanced)]
        if len(self.free) < len(self.network.windings):  # a voltage has had no time to act, so it drives no current
            slow = u["dt"].builder.full(max((m.cell.spec.settle for m in self.materials), default=0) or self.period)
            excitation = Excitation(self.by_drive(zeros["psi"], u[self.name]), [], slow)
            solution = solver.step(movers, solution.points, self._fields(circuit, u, solution), excitation)
            faults.append(self._unreached(solution))
        record = self._fields(circuit, u, solution)
        record |= self._terminals(u, record["i"], u["resistance"] * record["i"], record["i"])
        return Stepped(record | ({} if self.free else {"slope": solution.slope}), faults)

    def step(self, u: Values, before: Values, psi: Value | None = None) -> Stepped:
        """With `psi`, the windings under a voltage end at that flux linkage, whatever their voltage is."""
        g, timed = u["dt"].builder, u["dt"] > 0
        nonzero_dt = timed.choose(u["dt"], self.period)
        # Else a step of no time is sound, and lets the circuit settle after a change of its geometry.
        needs_time = self.rate_dependent or not self.network.has_free_linkages
        dt = nonzero_dt if needs_time or not self.free else u["dt"]
        solved = u if psi is None else u | {"resistance": g.full(0, psi.width)}
        circuit, movers = self.circuit(solved), {k: limb.mover(u, u["dt"]) for k, limb in self.limbs.items()}
        kept = self._keep_reluctances(circuit, u, before)
        solver, volt_seconds = self._solver(circuit, solved), u[self.name] * dt if psi is None else psi - before["psi"]
        starts = {k: limb.point(before) for k, limb in self.limbs.items()}
        rise = u[RISE] * dt if RISE in u else None
        excitation = Excitation(self.by_drive(volt_seconds, u[self.name]), self.free, dt, rise)
        solution = solver.step(movers, starts, before, excitation)

        after = self._fields(circuit, u, solution)
        change = self._linkage(u, after["B"] - before["B"], after["i"] - before["i"])
        v = timed.choose(voltage(u["resistance"], solution.mean_i, change / nonzero_dt), before["v"])
        after |= self._terminals(u, after["i"], v, solution.mean_i if psi is None else after["i"])
        after |= self._losses(u, before, after, solution.points)
        after["slope"] = timed.choose(solution.slope, before["slope"]) if self.mixed else solution.slope
        if solution.iterations:
            after["iterations"] = solution.iterations
        unreached, message = self._unreached(solution)
        if needs_time:
            after, unreached = held_without_time(u, before, after), timed & unreached
            after |= self._terminals(u, after["i"], after["v"], None)
        faults = [*self._long_gaps(circuit, self.network.moving_gaps), *self._jumps(u, before), (unreached, message)]
        return Stepped(after | kept, faults, [solution.compliances[k] for k in self.limbs])

    def moving_inputs(self, u: Values) -> Values:
        inputs = super().moving_inputs(u) | ({"gap": u["gap"]} if self.network.moving_gaps else {})
        return inputs | ({RISE: u["dt"].builder.full(0, len(self.network.windings))} if self.course_names else {})

    def course(self, u: Values, before: Values, whole: Stepped, severity: Value) -> Values:
        if not self.course_names:
            return {}
        g, count = u["dt"].builder, len(self.network.windings)
        own_slopes = g.concat(whole.changes["slope"].at_most(before["slope"]).elements()[:: count + 1])
        # How far the current settles within one step, both at the start of this one and at its end.
        settled = (u["resistance"] * own_slopes).at_least(0).at_most(1)
        compliance = reduce(Value.at_least, whole.compliances) * g.full(1, count)
        return voltage_trend.course(u[self.name], before[self.name], before, severity * settled, compliance)

    def piece_inputs(self, u: Values, before: Values, piece: Piece) -> Values:
        volts, inputs = u[self.name], {}
        if piece.course:
            volts, inputs[RISE] = voltage_trend.piece_voltage(volts, piece)
        inputs[self.name] = self.by_drive(volts, piece.at_end(before[self.name], u[self.name]))
        if self.network.moving_gaps:  # a state that was saved without the last gap has zero there
            inputs["gap"] = piece.at_end((before[LAST_GAP] > 0).choose(before[LAST_GAP], u["gap"]), u["gap"])
        return inputs

    def after_piece(self, u: Values, before: Values, after: Values, piece: Piece) -> Values:
        changes = super().after_piece(u, before, after, piece)
        changes |= {name: piece.mean(before[name], after[name]) for name in ("P_loss", "P_copper", "v")}
        if "iterations" in after:  # the most that any piece has needed
            earlier = (piece.left + piece.share < 1).choose(before["iterations"], 0)
            changes["iterations"] = after["iterations"].at_least(earlier)
        return changes | self._terminals(u, after["i"], changes["v"], None)

    def of_whole_step(self, u: Values, before: Values, after: Values) -> Values:
        if not self.course_names:
            return {}
        changes = held_without_time(u, before, voltage_trend.next_changes(u[self.name] - before[self.name], before))
        return changes | self._terminals(u, after["i"], after["v"], None)

    def standing(self, u: Values, s: Values) -> Values:
        """A network keeps its currents. A wound core may come from a drive with none: its first winding takes all."""
        if self.wound:
            record, N = self.materials[0].quantities(s), u["turns"]
            mmf = RingSolver(self.circuit(u), N, u["resistance"], N.builder.full(0)).mmf(record["H"], record["B"])
            record["i"] = N.builder.constant(np.eye(1, N.width)[0]) * mmf / N
        else:
            record = {name: s[name] for name in ("H", "B", "i", "force") if name in s}
        i, v = record["i"], u["resistance"] * record["i"]
        record["psi"] = self._linkage(u, record["B"], i)
        return record | self._terminals({self.name: self.by_drive(v, i)}, i, v, None)

    def circuit(self, u: Values) -> Circuit:
        """The network with the values in `u`."""
        by_part = {name: u[name].elements() for name in self.network.values if name in u}
        if not self.wound:
            return Circuit(self.network, by_part)
        return Circuit(with_poles(self.network, u["poles"].elements()), wound_values(by_part | {"gap": [u["gap"]]}))

    def by_drive(self, under_v: Value, under_i: Value) -> Value:
        """For each winding, its element of the one vector or of the other."""
        if not self.mixed:
            return under_v if self.free else under_i
        pairs = enumerate(zip(under_v.elements(), under_i.elements(), strict=True))
        return under_v.builder.concat([one if w in self.free else other for w, (one, other) in pairs])

    def of_wound_limbs(self, by_limb: Value) -> Value:
        """For each winding, the element of its limb."""
        elements = by_limb.elements()
        if len(set(self.network.wound_limbs)) == 1:
            return elements[self.network.wound_limbs[0]]
        return by_limb.builder.concat([elements[k] for k in self.network.wound_limbs])

    def _keep_reluctances(self, circuit: Circuit, u: Values, before: Values) -> Values:
        """Fringing would add a quarter to an inductor's step, so the record keeps the fixed gaps' reluctances."""
        if "gap_reluctance" not in before:
            return {}
        g, network = u["dt"].builder, circuit.network
        branches = [network.branches.index(gap) for gap in network.fixed_gaps]
        geometry = g.concat([u[name] for name in gap_geometry(self.wound)])
        kept = g.when(
            (~geometry.equals(before["gap_geometry"])).any(),
            lambda: {"gap_reluctance": g.concat([Circuit(network, circuit.values).reluctance(k) for k in branches])},
            {"gap_reluctance": before["gap_reluctance"]},
        )
        circuit.known_reluctances |= zip(branches, kept["gap_reluctance"].elements(), strict=True)
        return kept | {"gap_geometry": geometry}

    def _solver(self, circuit: Circuit, u: Values) -> Solver:
        g = u["dt"].builder
        if self.network.is_ring:
            return RingSolver(circuit, u["turns"], u["resistance"], u.get("leakage", g.full(0)))
        return MeshSolver(circuit, g)

    def _linkage(self, u: Values, B: Value, i: Value) -> Value:
        return linkage(u["turns"], self.of_wound_limbs(u["area"] * B), u.get("leakage", 0.0), i)

    def _fields(self, circuit: Circuit, u: Values, solution: CircuitSolution) -> Values:
        """The slots that follow from the solver's result alone."""
        g, fluxes = solution.i.builder, circuit.branch_fluxes(solution.loop_fluxes)
        area, length, limbs = circuit.values["area"], circuit.values["length"], range(len(self.network.limbs))
        B = g.concat([solution.B[k] if k in solution.B else fluxes[k] / area[k] for k in limbs])
        H = g.concat([solution.H[k] if k in solution.H else circuit.drop(k, fluxes[k]) / length[k] for k in limbs])
        record = {"H": H, "B": B, "i": solution.i, "psi": self._linkage(u, B, solution.i)}
        if self.network.moving_gaps:
            record["force"] = g.concat(circuit.forces(fluxes))
            record[LAST_GAP] = u["gap"]
        for k, limb in self.limbs.items():
            record |= limb.stored(solution.points[k])
        return record

    def _terminals(self, u: Values, i: Value, v: Value, mean_i: Value | None) -> Values:
        """Each winding's drive as `u` gives it, and its response from `i` or `v`."""
        given = u[self.name]
        record = {"v": self.by_drive(given, v), "i": self.by_drive(i, given)}
        if self.mixed:
            record |= {"drive": given, "response": self.by_drive(i, v)}
        return record | ({"P_copper": (u["resistance"] * mean_i * mean_i).sum()} if mean_i else {})

    def _losses(self, u: Values, before: Values, after: Values, points: Mapping[int, Values]) -> Values:
        def limb_of(record: Values, k: int) -> Values:
            return {name: record[name].elements()[k] for name in ("H", "B")}

        g = u["dt"].builder
        lost = [
            self.limbs[k].lost(points[k], limb_of(before, k), limb_of(after, k)) if k in points else g.full(0)
            for k in range(len(self.network.limbs))
        ]
        counters = count_losses(u, before, g.concat(lost), supplied(before, after))
        return counters | {"P_loss": (counters["p_loss"] * u["area"] * u["length"]).sum()}

    def _jumps(self, u: Values, before: Values) -> FaultConditions:
        if self.name == "v":
            return []
        jumped = ~(u["dt"] > 0) & (abs(self.by_drive(before["i"], u[self.name]) - before["i"]) > 0).any()
        return [(jumped, "the current cannot change while dt is 0: the voltage would be infinite")]

    def _long_gaps(self, circuit: Circuit, gaps: Sequence[Gap]) -> FaultConditions:
        longest, *others = circuit.values["length"]
        for length in others:
            longest = longest.at_least(length)
        faults = []
        for gap in gaps:
            name = "gap" if self.wound else f"gap {gap.name!r}"
            message = f"{name} is longer than its leg. Give SI units, in metres"
            faults.append((circuit.gap_length(gap) >= longest, message))
        return faults

    def _unreached(self, solution: CircuitSolution) -> tuple[Value, str]:
        if self.network.is_ring:
            return ~solution.reached, f"the model cannot reach this value of {self.name}"
        return ~solution.reached, (
            f"the network found no solution in {MAX_ITERATIONS} iterations: look for a loop with no reluctance, such "
            "as two closed gaps side by side, or for a drive that is far too large"
        )
