"""Declare a program's variables and faults, and pack values into its flat rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, Values, either
from hystfmu.errors import ModelError
from hystfmu.program.layout import SPARED_TRIALS, STOP_OUTSIDE, Role, Slot
from hystfmu.spec import Port

# Pairs of a condition and the message that applies where it holds.
FaultConditions = list[tuple[Value, str]]

_SLOPE_UNITS = {("T", "A/m"): "H/m", ("A/m", "T"): "m/H", ("A", "V"): "S", ("V", "A"): "Ohm"}
_IN_U = ("dt", "drive", "input", "derivative", "parameter", "switch")


class Slots:
    """Slots take their places in the order in which they are declared."""

    def __init__(self) -> None:
        self.u: dict[str, Slot] = {}
        self.s: dict[str, Slot] = {}
        self.messages: list[str] = []
        self.add("dt", Port("dt", "s", "Length of the step", minimum=0.0))
        self.add("fault", Port("fault", description="0, or the number of what went wrong"))

    def add(self, role: Role, *ports: Port, **traits: Any) -> None:
        row = self.u if role in _IN_U else self.s
        for port in ports:
            if port.name in self.u or port.name in self.s:
                raise ModelError(f"the model's variable {port.name} has a name that this drive needs: rename it")
            row[port.name] = Slot(port, role, sum(slot.port.width for slot in row.values()), **traits)

    def add_drive(self, drive: Port, response: Port, slope_nominal: float) -> None:
        self.add("drive", drive)
        applied = f"The value of {drive.name} that the outputs belong to"
        self.add("output", response, replace(drive, name=f"{drive.name}_applied", description=applied))
        size = drive.width * response.width if drive.size or response.size else 0
        about = f"d{response.name}/d{drive.name} over the last step, in co-simulation"
        unit = _SLOPE_UNITS.get((response.unit, drive.unit), "")
        self.add("output", Port("slope", unit, about, slope_nominal, size=size))
        self.add("output", Port("out_of_range", description="The model is past the data behind it"), boolean=True)
        self.add("switch", Port(STOP_OUTSIDE, description="1 makes leaving the data a fault"))
        self.add("switch", Port(SPARED_TRIALS, description="Bounds the time of a long step"))

    def change(self, name: str, **traits: Any) -> None:
        row = self.u if name in self.u else self.s
        row[name] = replace(row[name], **traits)

    def open(self) -> tuple[Builder, Values, Values]:
        """A new graph, with the values of `u` and `s` by name."""
        g = Builder()
        rows = []
        for name, row in (("u", self.u), ("s", self.s)):
            whole = g.input(name, sum(slot.port.width for slot in row.values()))
            rows.append({key: whole[slot.columns] for key, slot in row.items()})
        return g, rows[0], rows[1]

    def bounds_faults(self, u: Values, *roles: Role) -> FaultConditions:
        """The faults of values that are not finite, or outside their port's bounds."""
        ports = [slot.port for slot in self.u.values() if slot.role in roles]
        inside = [(u[port.name] >= port.bounds[0]) & (u[port.name] <= port.bounds[1]) for port in ports]
        return [((~within).any(), port.requirement) for within, port in zip(inside, ports, strict=True)]

    def close(
        self, g: Builder, record: Values, faults: FaultConditions, derivatives: Iterable[Value] = ()
    ) -> ModelProto:
        """The finished graph. The first fault that holds is the one reported."""
        row = [record[name] for name in self.s if name != "fault"] + list(derivatives)
        totals: dict[int, Value] = {}
        for value in row:
            totals[value.width] = totals[value.width] + value if value.width in totals else value
        overflow = either(~total.finite() for total in totals.values())
        faults = [*faults, (overflow, "the step is too large for the model to give a finite result")]
        code = g.full(0)
        for holds, message in reversed(faults):
            if message not in self.messages:
                self.messages.append(message)
            code = holds.choose(self.messages.index(message) + 1, code)
        return g.finish(out=g.concat([code, *row]))
