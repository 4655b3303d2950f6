"""Windings on a gapped core, driven by voltage or by current.

    Σ Nₖ·iₖ = length·H + gap·B/µ0        psiₖ = Nₖ·area·B + Lₖ·iₖ        vₖ = Rₖ·iₖ + dpsiₖ/dt

A single winding has no leakage L. In a step, v is the mean voltage and i the current at the end.
"""

from dataclasses import dataclass

import numpy as np

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.drives import Drive, Stepped
from hystfmu.program.moves import Mover
from hystfmu.program.slots import Slots
from hystfmu.spec import MU0, Port

GEOMETRY = {"turns": 10.0, "area": 1e-4, "length": 0.1}


@dataclass(frozen=True)
class Coil:
    """The parameters as graph values, under the symbols of the equations."""

    N: Value
    A: Value
    length: Value
    gap: Value  # gap/µ0, the ampere-turns that the gap takes for each tesla
    R: Value
    L: Value

    @classmethod
    def of(cls, u: Values) -> "Coil":
        L = u["leakage"] if "leakage" in u else u["turns"].builder.full(0)
        return cls(u["turns"], u["area"], u["length"], u["gap"] * (1 / MU0), u["resistance"], L)

    def mmf(self, field: Values) -> Value:
        return self.length * field["H"] + self.gap * field["B"]

    def psi(self, B: Value, i: Value) -> Value:
        return self.N * self.A * B + self.L * i


class Winding(Drive):
    """`typical` holds the geometry from which the nominal values are worked out."""

    def __init__(self, cell: CellGraph, windings: int, typical: dict[str, float]) -> None:
        super().__init__(cell)
        self.size, self.typical = (windings if windings > 1 else 0), GEOMETRY | typical

    def declare(self, slots: Slots) -> None:
        size, period = self.size, self.spec.period
        field = {port.name: port for port in (self.spec.drive, self.spec.response)}
        turns, area, length = (self.typical[key] for key in GEOMETRY)
        psi = turns * area * field["B"].nominal
        current = (length * field["H"].nominal + self.typical.get("gap", 0) * field["B"].nominal / MU0) / turns
        ports = {
            "v": Port("v", "V", "Voltage across the winding", 6 * psi / period, size=size),
            "i": Port("i", "A", "Current into the winding", current, size=size),
        }
        slots.add_drive(ports[self.name], ports[self.response], ports[self.response].nominal / ports[self.name].nominal)
        power = 0.1 * psi * current / period
        slots.add(
            "output",
            *field.values(),
            Port("psi", "Wb", "Flux linkage", psi, size=size),
            Port("P_loss", "W", "Core loss", power),
            Port("P_copper", "W", "Loss in the resistance of the windings", power),
        )
        slots.add(
            "parameter",
            Port("turns", "1", "Number of turns", turns, GEOMETRY["turns"], size, minimum=1e-6),
            Port("area", "m2", "Effective cross-section of the core", area, GEOMETRY["area"], minimum=1e-15),
            Port("length", "m", "Effective magnetic length of the core", length, GEOMETRY["length"], minimum=1e-9),
            Port("gap", "m", "Total air gap, without fringing", 1e-3, minimum=0.0),
            Port("resistance", "Ohm", "Resistance of the winding", size=size, minimum=0.0),
        )
        if size:
            slots.add("parameter", Port("leakage", "H", "Leakage inductance", 1e-6, 1e-6, size, minimum=1e-15))

    def unexcited(self, g: Builder, u: Values) -> Values:
        coil = Coil.of(u)
        return {"H": coil.length, "B": coil.gap}

    def standing(self, u: Values, field: Values) -> Values:
        coil = Coil.of(u)
        first_only = coil.N.builder.constant(np.eye(1, coil.N.width)[0])
        i = first_only * coil.mmf(field) / coil.N
        return field | {"i": i, "v": coil.R * i, "psi": coil.psi(field["B"], i)}

    def loss_outputs(self, u: Values, p_loss: Value) -> Values:
        return {"P_loss": p_loss * u["area"] * u["length"]}

    def reluctance(self, coil: Coil, point: Values) -> Value:
        """d mmf/dB."""
        slope = point["cell_slope"]
        return coil.gap + (coil.length / slope if self.x == "H" else coil.length * slope)


class Voltage(Winding):
    name, response = "v", "i"

    def step(self, mover: Mover, u: Values, before: Values) -> Stepped:
        g, coil, dt, v, i0 = mover.g, Coil.of(u), u["dt"], u["v"], before["i"]
        N, A, R, L = coil.N, coil.A, coil.R, coil.L

        # The mean current is i0 + θ·Δi. θ runs from ½ to 1 with dt over the winding's time constant, as it does in
        # a linear RL circuit: second order where steps are short, and free of ringing where they are long.
        reluctance = abs(self.reluctance(coil, before)) / A
        if self.size:
            loading = N * N / (L + R * dt)
            reluctance = reluctance + (loading.sum() - loading)
        z = R * dt * reluctance / (L * reluctance + N * N)
        theta = (6 + z * (3 + z)) / (12 + z * (4 + z))

        # Each winding gives Z·Δi = push − N·A·ΔB. A single one is multiplied through by its Z, which may be zero.
        Z, push = L + theta * R * dt, (v - R * i0) * dt
        weight, common = (N / Z, g.full(1)) if self.size else (N, Z)
        coupling = A * (weight * N).sum()
        line = {"H": common * coil.length, "B": common * coil.gap + coupling}
        # The second term is zero unless the geometry has been changed since the last step.
        change = (weight * push).sum() + common * ((N * i0).sum() - coil.mmf(before))
        moved = mover.onto(line, line["H"] * before["H"] + line["B"] * before["B"] + change, before)

        # B comes from the circuit, so that the search's tolerance never adds up to a drift of the flux.
        H = self.quantities(moved.point)["H"]
        dB = (change - line["H"] * (H - before["H"])) / line["B"]
        field = {"H": H, "B": before["B"] + dB}
        reluctance = self.reluctance(coil, moved.point)
        dB_dv = weight * dt / (common * reluctance + coupling)
        if self.size:
            i, slope = i0 + (push - N * A * dB) / Z, g.diagonal(dt / Z) - g.outer(N * A / Z, dB_dv)
        else:
            i, slope = coil.mmf(field) / N, reluctance * dB_dv / N
        mean = i0 + theta * (i - i0)
        outputs = {"v": v, "i": i, "psi": coil.psi(field["B"], i), "P_copper": (R * mean * mean).sum(), "slope": slope}
        return Stepped(moved, field | outputs)

    def first_outputs(self, u: Values, outputs: Values) -> Values:
        return outputs | {"psi": Coil.of(u).psi(outputs["B"], outputs["i"])}


class Current(Winding):
    name, response = "i", "v"

    def step(self, mover: Mover, u: Values, before: Values) -> Stepped:
        g, coil, i = mover.g, Coil.of(u), u["i"]
        N, A, R, L = coil.N, coil.A, coil.R, coil.L
        mmf = (N * i).sum()
        moved = mover.onto(self.unexcited(g, u), mmf, before)
        B = self.quantities(moved.point)["B"]
        timed = u["dt"] > 0
        dt, mean = timed.choose(u["dt"], self.spec.period), 0.5 * (i + before["i"])
        outputs = {
            "H": (mmf - coil.gap * B) / coil.length,
            "B": B,
            "i": i,
            "v": timed.choose(R * mean + coil.psi(B - before["B"], i - before["i"]) / dt, before["v"]),
            "psi": coil.psi(B, i),
            "P_copper": (R * mean * mean).sum(),
            "slope": g.diagonal(0.5 * R + L / dt) + g.outer(N * A / dt, N / self.reluctance(coil, moved.point)),
        }
        jumped = ~timed & (abs(i - before["i"]) > 0).any()
        return Stepped(
            moved, outputs, [(jumped, "the current cannot change while dt is 0: the voltage would be infinite")]
        )

    def first_outputs(self, u: Values, outputs: Values) -> Values:
        v = u["resistance"] * u["i"]
        return outputs | {"v": v, "P_copper": (v * u["i"]).sum()}
