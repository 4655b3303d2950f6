"""One cell's share of a program: its slots, its loss, and the watch on its data's range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hystfmu.compiler.builder import Value, Values
from hystfmu.program import coverage, cycles
from hystfmu.program.cell import CellGraph
from hystfmu.program.layout import Role, memory_name, setting_name
from hystfmu.program.moves import TREND, Mover
from hystfmu.program.slots import FaultConditions, Slots
from hystfmu.spec import AVERAGING_TIME, TEMPERATURE, Port


@dataclass(frozen=True)
class ProgramMaterial:
    """A cell in a program.

    `suffix` tells this cell's slots from those of a network's other limbs, and `place` its messages.
    All cells of a program share one temperature. A `searched` cell's own drive is not given, but found in each step.
    """

    cell: CellGraph
    suffix: str = ""
    place: str = ""
    searched: bool = False

    @property
    def keeps_trend(self) -> bool:
        return self.searched and self.cell.spec.rate_dependent and self.cell.spec.monotone

    @property
    def has_step_error(self) -> bool:
        """Whether `step_error` judges its steps. A file of the first format runs as it always has."""
        return self.cell.spec.magnetic and self.cell.spec.monotone and self.cell.file_format > 1

    @property
    def memory(self) -> list[Port]:
        spec = self.cell.spec
        x, y = spec.drive, spec.response
        return [
            Port("cell_x", x.unit, "The cell's own drive", x.nominal, size=x.size),
            Port("cell_y", y.unit, "The cell's own response", y.nominal, size=y.size),
            Port("cell_slope", description="The cell's own slope", size=x.width * y.width if x.size or y.size else 0),
            *(Port(memory_name(p), p.unit, p.description, p.nominal, size=p.size) for p in spec.states),
            *(cycles.MEMORY if coverage.watches_cycles(spec) else ()),
            *(Port(name, description="A rate over the last step") for name in TREND if self.keeps_trend),
        ]

    def slot_name(self, name: str) -> str:
        return setting_name(name, self.suffix)

    def declare_settings(self, slots: Slots) -> None:
        spec = self.cell.spec
        by_role: dict[Role, tuple[Port, ...]] = {"input": spec.inputs, "parameter": spec.parameters}
        for role, ports in by_role.items():
            for port in ports:
                if port.name == TEMPERATURE.name and port.name in slots.u:
                    slots.change(port.name, port=_within_both(slots.u[port.name].port, port))
                else:
                    slots.add(role, replace(port, name=self.slot_name(port.name)))

    def declare_memory(self, slots: Slots) -> None:
        slots.add("memory", *(replace(port, name=self.slot_name(port.name)) for port in self.memory))

    def settings(self, u: Values) -> Values:
        """The inputs and parameters under the cell's own names."""
        own = {port.name: u[self.slot_name(port.name)] for port in self.cell.spec.inputs + self.cell.spec.parameters}
        return own | {name: u[name] for name in (TEMPERATURE.name,) if name in u}

    def point(self, record: Values) -> Values:
        """This cell's memory in a record, under the cell's own names."""
        return {port.name: record[self.slot_name(port.name)] for port in self.memory}

    def stored(self, point: Values) -> Values:
        """The inverse of `point`, for as much of the memory as is given."""
        return {self.slot_name(port.name): point[port.name] for port in self.memory if port.name in point}

    def quantities(self, point: Values) -> Values:
        spec = self.cell.spec
        return {spec.drive.name: point["cell_x"], spec.response.name: point["cell_y"]}

    def B(self, record: Values) -> Value:
        return self.quantities(self.point(record))["B"]

    def last_rate_of_B(self, record: Values) -> Value:
        return record[self.slot_name(TREND[self.cell.spec.drive.name != "B"])]

    def mover(self, u: Values, dt: Value) -> Mover:
        """A cell that depends on its rate cannot move in no time. It gets a stand-in, and its caller drops the move."""
        spec = self.cell.spec
        return Mover(self.cell, self.settings(u), (dt > 0).choose(dt, spec.period) if spec.rate_dependent else dt)

    def slow_mover(self, u: Values) -> Mover:
        spec = self.cell.spec
        return Mover(self.cell, self.settings(u), u["dt"].builder.full(spec.slow_step))

    def lost(self, point: Values, before: Values, after: Values) -> Value:
        """The energy for each volume that the move to `point` dissipates. `before` and `after` hold H and B."""
        if self.cell.has_loss:
            return point["loss"]
        # With no stored energy to go by, H·B/2 stands in for it: that cancels whenever a loop closes.
        return (0.5 * (before["H"] * after["B"] - after["H"] * before["B"])).sum()

    def outside(self, u: Values, record: Values, rate: Value | None = None) -> FaultConditions:
        """The ranges that the inputs and the cell in this record leave."""
        values = self.settings(u) | self.quantities(self.point(record)) | ({"rate": rate} if rate else {})
        return self._placed(coverage.values_outside(self.cell.spec, values))

    def watch(self, u: Values, before: Values, after: Values) -> tuple[Values, FaultConditions]:
        """The next trend and memory of the cycles, and the ranges that the step between these two records leaves."""
        spec, start, end = self.cell.spec, self.point(before), self.point(after)
        rate = abs(end["cell_x"] - start["cell_x"]) / u["dt"].above_zero() if spec.rate_dependent else None
        outside = self.outside(u, after, rate)
        trend = _trend(start, end, u["dt"]) if self.keeps_trend else {}
        if not coverage.watches_cycles(spec):
            return self.stored(trend), outside
        memory, cycle = cycles.follow(spec, self.quantities(start)["B"], self.quantities(end)["B"], u["dt"], start)
        return self.stored(memory | trend), outside + self._placed(coverage.cycle_outside(spec, cycle))

    def guesses(self, before: Values, after: Values, dt: Value, fullness: Value) -> Values:
        """The trend and the slope for the move after a piece. The viscous slope of a sliver would mislead it."""
        if not self.keeps_trend:
            return {}
        start, end = self.point(before), self.point(after)
        slope = fullness * end["cell_slope"] + (1 - fullness) * start["cell_slope"]
        return self.stored(_trend(start, end, dt) | {"cell_slope": slope})

    def _placed(self, faults: FaultConditions) -> FaultConditions:
        return [(holds, self.place + message) for holds, message in faults]


def _trend(start: Values, end: Values, dt: Value) -> Values:
    per_time = (dt > 1e-100).choose(1 / dt, 0)
    return {
        name: (dt > 0).choose((end[key] - start[key]) * per_time, start[name])
        for name, key in zip(TREND, ("cell_x", "cell_y"), strict=True)
    }


def _within_both(one: Port, other: Port) -> Port:
    lows = [port.minimum for port in (one, other) if port.minimum is not None]
    highs = [port.maximum for port in (one, other) if port.maximum is not None]
    return replace(one, minimum=max(lows, default=None), maximum=min(highs, default=None))


def loss_ports(energy: float, period: float) -> Sequence[Port]:
    """The outputs that count the loss, for a loop of about this energy."""
    return (
        Port("p_loss", "W/m3", "Dissipation", energy / period),
        Port("w_loss", "J/m3", "Energy dissipated since the start", energy),
        Port("w_in", "J/m3", "Energy supplied since the start: the integral of H dB", energy),
        Port("p_loss_avg", "W/m3", "Low-pass mean of p_loss", energy / period),
    )


def declare_loss_settings(slots: Slots, period: float) -> None:
    if TEMPERATURE.name not in slots.u:
        slots.add("input", TEMPERATURE)
    t_avg = 10 * period
    slots.add("parameter", replace(AVERAGING_TIME, nominal=t_avg, start=t_avg))


def supplied(before: Values, after: Values) -> Value:
    """∫H dB over a step, for each element of H and B."""
    return 0.5 * (after["H"] + before["H"]) * (after["B"] - before["B"])


def count_losses(u: Values, before: Values, lost: Value, supplied: Value) -> Values:
    """The next values of `loss_ports`."""
    dt, mean = u["dt"], before["p_loss_avg"]
    return {
        "p_loss": (dt > 0).choose(lost / dt, before["p_loss"]),
        "w_loss": before["w_loss"] + lost,
        "w_in": before["w_in"] + supplied,
        "p_loss_avg": mean + (lost - mean * dt) / (u["t_avg"] + dt),
    }
