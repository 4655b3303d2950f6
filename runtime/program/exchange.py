"""Model Exchange, as trial steps from the last record that the host's solver has accepted.

The memory is no continuous state: the FMU keeps the accepted records, so a rejected step leaves no trace. The solver
integrates the flux linkage of each winding under a voltage. Any other drive is given, and its rate is the chord from
the accepted record. The solver integrates such a drive too, but only so that its steps are short enough to follow it.
"""

from collections.abc import Iterable

from hystfmu.compiler.builder import Value, Values, either
from hystfmu.program.drives import Direct, Drive, Stepped
from hystfmu.program.layout import TOO_LONG
from hystfmu.program.network import NetworkDrive
from hystfmu.program.slots import Slots
from hystfmu.program.subdivision import step_in_pieces
from hystfmu.spec import Port

LINKED_FLUX = "linked_flux"
# A drive of a hundredth of its nominal value still paces a solver whose absolute tolerance is meant for sizes of 1.
PACING = 100.0
# In T. An overshoot under the first is harmless, and only a solver that has blown up reaches the second.
HARMLESS_OVERSHOOT, BLOWN_UP = 1e-5, 100.0


def why_no_exchange(drive: Drive) -> str:
    """Why this drive has no Model Exchange, or nothing if it has."""
    for material in drive.materials:
        cell, spec = material.cell, material.cell.spec
        if spec.probe is None and not (cell.has_substeps and spec.monotone):
            return f"the family {spec.family} advances in discrete ticks, which a solver's steps would set"
        if spec.drive.size:
            return "it holds a vector model"
    if isinstance(drive, NetworkDrive) and not drive.network.has_free_linkages:
        return "some windings under v link the same flux. Give them a leakage, or add a leakage path"
    return ""


def linked_windings(states: Iterable[str]) -> list[int]:
    """The winding, counted from 0, of each linked flux among these states. Those come first."""
    numbers = [name.removeprefix(LINKED_FLUX).lstrip("_") for name in states if name.startswith(LINKED_FLUX)]
    return [int(number or 1) - 1 for number in numbers]


class Exchange:
    """Each continuous state is a scalar, since some importers count an array as one state."""

    def __init__(self, drive: Drive, slots: Slots) -> None:
        self.drive, self.slots = drive, slots
        self.network = drive if isinstance(drive, NetworkDrive) else None
        self.free = self.network.free if self.network else []
        port = slots.u[drive.name].port
        # psi/(turns·area) is in tesla, so one nominal value fits a bead and a power transformer.
        self.linked = {w: f"{LINKED_FLUX}_{w + 1}" if port.size else LINKED_FLUX for w in self.free}
        gaps = slots.u["gap"].port.width if "gap" in slots.u and slots.u["gap"].role == "input" else 0
        self.paces = [f"pace_{k + 1}" for k in range(port.width - len(self.free) + gaps)]

    def declare(self) -> None:
        drive, slots = self.drive, self.slots
        port, spec = slots.u[drive.name].port, drive.materials[0].cell.spec if drive.materials else None
        if spec and not port.size and (drive.name == spec.drive.name if spec.rate_dependent else not self.free):
            unit = "A/(m.s)" if port.unit == "A/m" else f"{port.unit or 1}/s"
            about = f"May stay 0. While a Model Exchange host holds {port.name}, it runs on at this rate"
            slots.add("derivative", Port(f"der_{port.name}", unit, about, 6 * port.nominal / drive.period))
        B = slots.s["B"].port.nominal if self.free else 1.0
        states = [Port(name, "T", "psi/(turns·area)", B) for name in self.linked.values()]
        states += [Port(name, "1", "The integral of an input, which paces the solver") for name in self.paces]
        slots.add("scratch", *states, continuous=True)
        slots.add("scratch", *(Port(f"{name}_rate", "T/s") for name in self.linked.values()), Port(TOO_LONG))

    def linked_states(self, u: Values, record: Values) -> Values:
        if not self.free:
            return {}
        return self._by_name(record["psi"] / self._turns_area(u))

    def step(self, u: Values, before: Values) -> tuple[Stepped, Values]:
        """The trial step to the continuous states in `before`, and their derivatives."""
        if not (self.network and self.free):
            stepped = step_in_pieces(self.drive, self.slots, u, before)
            return stepped, self._pacing_rates(u, stepped.changes)
        g, turns_area = u["dt"].builder, self._turns_area(u)
        linked = g.concat([before[self.linked[w]] if w in self.free else g.full(0) for w in range(turns_area.width)])
        stepped = self.network.step(u, before, linked * turns_area)
        after = stepped.changes
        rates = self._by_name((u[self.drive.name] - u["resistance"] * after["i"]) / turns_area)
        after |= {f"{name}_rate": rate for name, rate in rates.items()}
        after[TOO_LONG] = self._too_long(u, before, after, linked).number()
        return stepped, self._pacing_rates(u, after) | rates

    def _turns_area(self, u: Values) -> Value:
        assert self.network
        return u["turns"] * self.network.of_wound_limbs(u["area"])

    def _by_name(self, by_winding: Value) -> Values:
        return {name: by_winding.elements()[w] for w, name in self.linked.items()}

    def _pacing_rates(self, u: Values, after: Values) -> Values:
        drive = self.drive
        if isinstance(drive, Direct):
            return {self.paces[0]: u[drive.name] * (PACING / (drive.ports[0].nominal * drive.period))}
        assert self.network
        field = u["turns"] * u[drive.name] / self.network.of_wound_limbs(u["length"]) / self.slots.s["H"].port.nominal
        if not self.free and not any(each.cell.spec.rate_dependent for each in drive.materials):
            # The voltage is the chord of B, which may turn far more sharply than the current.
            field = field + self.network.of_wound_limbs(after["B"]) / self.slots.s["B"].port.nominal
        sizes = [size for w, size in enumerate(field.elements()) if w not in self.free]
        if len(sizes) < len(self.paces):
            sizes += (u["gap"] / self.slots.u["gap"].port.nominal).elements()
        return {name: size * (PACING / drive.period) for name, size in zip(self.paces, sizes, strict=True)}

    def _too_long(self, u: Values, before: Values, after: Values, linked: Value) -> Value:
        """Whether this was a step of explicit Euler that is longer than a time constant, and so overshoots."""
        turns_area, dt = self._turns_area(u), u["dt"]
        moves = self._by_name(linked - before["psi"] / turns_area)
        pullbacks = self._by_name(abs(u["resistance"] * (after["i"] - before["i"])) * dt / turns_area)
        overshoots = [
            (abs(move - dt * before[f"{name}_rate"]) < 1e-6 * abs(move))
            & (pullbacks[name] > abs(move).at_least(HARMLESS_OVERSHOOT))
            for name, move in moves.items()
        ]
        return either([*overshoots, (abs(after["B"]) > BLOWN_UP).any()])
