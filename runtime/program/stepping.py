"""The `start`, `step` and `adopt` graphs of any drive."""

from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Values
from hystfmu.program import coverage
from hystfmu.program.drives import Drive, Stepped
from hystfmu.program.exchange import Exchange
from hystfmu.program.slots import FaultConditions, Slots
from hystfmu.program.subdivision import step_in_pieces


def step_graph(drive: Drive, slots: Slots, exchange: Exchange | None) -> ModelProto:
    g, u, before = _open(drive, slots)
    stepped = step_in_pieces(drive, slots, u, before)
    after, outside = _watched(g, drive, u, before, stepped)
    if exchange:  # an FMU repeats a solver's coarse steps with this graph
        after |= exchange.linked_states(u, after)
    faults = [*slots.bounds_faults(u, "dt", "drive", "input"), *stepped.faults, *coverage.range_faults(u, outside)]
    return slots.close(g, _applied(drive, after), faults)


def rates_graph(exchange: Exchange, slots: Slots) -> ModelProto:
    """Also notes in the slots what each output and derivative depends on."""
    drive = exchange.drive
    g, u, before = _open(drive, slots)
    stepped, derivatives = exchange.step(u, before)
    after = _applied(drive, _watched(g, drive, u, before, stepped)[0])
    knowns = u | {name: before[name] for name in derivatives}
    for name, slot in list(slots.s.items()):
        if slot.role == "output":
            slots.change(name, depends=g.sources(after[name], knowns))
        if slot.continuous:
            slots.change(name, depends=g.sources(derivatives[name], knowns))
    faults = [*slots.bounds_faults(u, "drive", "input", "derivative"), *stepped.faults]
    return slots.close(g, after, faults, (derivatives[name] for name in slots.s if name in derivatives))


def start_graph(drive: Drive, slots: Slots, exchange: Exchange | None) -> ModelProto:
    g, u, _ = slots.open()
    zeros = _zeros(g, slots)
    started = drive.start(u, zeros)
    record = zeros | started.changes
    record["out_of_range"] = coverage.any_outside(g, [each for m in drive.materials for each in m.outside(u, record)])
    if exchange:
        record |= exchange.linked_states(u, record)
    return slots.close(
        g, _applied(drive, record), slots.bounds_faults(u, "parameter", "drive", "input") + started.faults
    )


def adopt_graph(drive: Drive, slots: Slots) -> ModelProto:
    g, u, s = _open(drive, slots)
    record = _zeros(g, slots) | {name: s[name] for name, slot in slots.s.items() if slot.role == "memory"}
    return slots.close(g, _applied(drive, record | drive.standing(u, s)), [])


def _open(drive: Drive, slots: Slots) -> tuple[Builder, Values, Values]:
    g, u, s = slots.open()
    return g, u, s | {drive.name: s[f"{drive.name}_applied"]}


def _applied(drive: Drive, record: Values) -> Values:
    return record | {f"{drive.name}_applied": record[drive.name]}


def _zeros(g: Builder, slots: Slots) -> Values:
    return {name: g.full(0, slot.port.width) for name, slot in slots.s.items()}


def _watched(g: Builder, drive: Drive, u: Values, before: Values, stepped: Stepped) -> tuple[Values, FaultConditions]:
    """The whole next record, and the ranges that the step leaves."""
    after = before | stepped.changes
    outside: FaultConditions = []
    for material in drive.materials:
        memory, left = material.watch(u, before, after)
        after, outside = after | memory, outside + left
    return after | {"out_of_range": coverage.any_outside(g, outside)}, outside
