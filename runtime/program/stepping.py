"""The `start` and `step` graphs of a cell under a drive, with the loss bookkeeping."""

from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program import coverage, cycles
from hystfmu.program.cell import memory_name
from hystfmu.program.drives import Drive
from hystfmu.program.moves import Mover
from hystfmu.program.rates import first_states
from hystfmu.program.slots import Faults, Slots
from hystfmu.spec import TEMPERATURE, Port

COUNTERS = ("p_loss", "w_loss", "w_in", "p_loss_avg")


def has_remanence(drive: Drive) -> bool:
    return drive.spec.magnetic and drive.spec.monotone and not drive.spec.drive.size


def declare(drive: Drive) -> Slots:
    spec, slots = drive.spec, Slots()
    drive.declare(slots)
    slots.add("input", *spec.inputs)
    slots.add("parameter", *spec.parameters)
    if spec.magnetic:
        if TEMPERATURE.name not in slots.u:
            slots.add("input", TEMPERATURE)
        energy = 0.05 * spec.drive.nominal * spec.response.nominal
        slots.add(
            "output",
            Port("p_loss", "W/m3", "Dissipation", energy / spec.period),
            Port("w_loss", "J/m3", "Energy dissipated since the start", energy),
            Port("w_in", "J/m3", "Energy supplied since the start: the integral of H dB", energy),
            Port("p_loss_avg", "W/m3", "Low-pass mean of p_loss", energy / spec.period),
        )
        t_avg = 10 * spec.period
        slots.add("parameter", Port("t_avg", "s", "Time constant of p_loss_avg", t_avg, t_avg, minimum=1e-15))
    if has_remanence(drive):
        slots.add("parameter", Port("B_start", "T", "Remanent flux density at the start"))
    x, y = spec.drive, spec.response
    slots.add(
        "memory",
        Port("cell_x", x.unit, "The cell's own drive", x.nominal, size=x.size),
        Port("cell_y", y.unit, "The cell's own response", y.nominal, size=y.size),
        Port("cell_slope", description="The cell's own slope", size=x.width * y.width if x.size or y.size else 0),
        *(Port(memory_name(p), p.unit, p.description, p.nominal, size=p.size) for p in spec.states),
    )
    if coverage.watches_cycles(spec):
        slots.add("memory", *cycles.MEMORY)
    return slots


def _move(g: Builder, drive: Drive, u: Values, before: Values) -> tuple[Values, Faults]:
    """The next record, in which the drive goes by its own name, as it does in `before`."""
    spec, dt = drive.spec, u["dt"]
    timed = dt > 0
    cell_dt = timed.choose(dt, spec.period) if spec.rate_dependent else dt
    stepped = drive.step(Mover(drive.cell, u, cell_dt), u, before)
    point, faults = stepped.moved.point, list(stepped.faults)
    after = point | stepped.outputs
    if spec.magnetic:
        H0, B0, H, B = before["H"], before["B"], after["H"], after["B"]
        # With no stored energy to go by, H·B/2 stands in for it: that cancels whenever a loop closes.
        lost = point["loss"] if drive.cell.has_loss else (0.5 * (H0 * B - H * B0)).sum()
        p_loss = timed.choose(lost / dt, before["p_loss"])
        mean = before["p_loss_avg"]
        after |= drive.loss_outputs(u, p_loss) | {
            "p_loss": p_loss,
            "w_loss": before["w_loss"] + lost,
            "w_in": before["w_in"] + (0.5 * (H + H0) * (B - B0)).sum(),
            "p_loss_avg": mean + (lost - mean * dt) / (u["t_avg"] + dt),
        }
    reached = stepped.moved.reached
    if spec.rate_dependent:
        after = {key: timed.choose(value, before[key]) for key, value in after.items() if key in before}
        after[drive.name], reached = u[drive.name], reached | ~timed
        if drive.name != "v":
            jumped = ~timed & (abs(u[drive.name] - before[drive.name]) > 0).any()
            faults.append((jumped, f"{drive.name} cannot change while dt is 0, since this model depends on its rate"))
    return after, [*faults, (~reached, f"the model cannot reach this value of {drive.name}")]


def _outside(drive: Drive, u: Values, before: Values, after: Values) -> Faults:
    """The ranges that the step's inputs, its end and its rate leave."""
    values = u | drive.quantities(after)
    if drive.spec.rate_dependent:
        values["rate"] = abs(after["cell_x"] - before["cell_x"]) / u["dt"].at_least(1e-300)
    return coverage.values_outside(drive.spec, values)


def _applied(drive: Drive, record: Values) -> Values:
    return record | {f"{drive.name}_applied": record[drive.name]}


def step_graph(drive: Drive, slots: Slots) -> ModelProto:
    g, u, before = slots.open()
    before = before | {drive.name: before[f"{drive.name}_applied"]}
    after, faults = _move(g, drive, u, before)
    outside = _outside(drive, u, before, after)
    if coverage.watches_cycles(drive.spec):
        memory, cycle = cycles.follow(drive.spec, before["B"], after["B"], u["dt"], before)
        after, outside = after | memory, outside + coverage.cycle_outside(drive.spec, cycle)
    after["out_of_range"] = coverage.flag(g, outside)
    if drive.spec.rate_dependent:  # a step of no time has no rate, and changes nothing
        after["out_of_range"] = (u["dt"] > 0).choose(after["out_of_range"], before["out_of_range"])
    faults = [*slots.unfit(u, "dt", "drive", "input"), *faults, *coverage.stops(u, outside)]
    return slots.close(g, _applied(drive, before | after), faults)


def start_graph(drive: Drive, slots: Slots) -> ModelProto:
    """Leave the core at its remanence, take it slowly to the first drive, and start the counters there."""
    spec = drive.spec
    g, u, _ = slots.open()
    faults = slots.unfit(u, "parameter", "drive", "input")
    slow: Value = g.full(spec.settle or spec.period)
    mover = Mover(drive.cell, u, slow)
    if has_remanence(drive):
        rest = mover.remanent(u["B_start"], drive.unexcited(g, u))
        faults.append((~rest.reached, "B_start is more than the remanence that this core can hold; a gap lowers it"))
    else:
        rest = mover.to(g.full(0, spec.drive.width), drive.cell.origin(g))
    zeros = {name: g.full(0, slot.port.width) for name, slot in slots.s.items()}
    record = zeros | {drive.name: zeros[f"{drive.name}_applied"]} | rest.point | drive.quantities(rest.point)

    # A voltage has had no time to act, and an inverse of unknown offset starts from x = 0.
    first = {"v": {"dt": g.full(0)}, "y": {"dt": slow, "y": rest.point["cell_y"]}}.get(drive.name, {"dt": slow})
    after, first_faults = _move(g, drive, u | first, record)
    record = drive.first_outputs(u, record | after)
    record["out_of_range"] = coverage.out_of_range(g, spec, u | drive.quantities(record))
    record |= first_states(drive, u, record)
    record |= {name: zeros[name] for name in (*COUNTERS, "P_loss") if name in zeros}
    return slots.close(g, _applied(drive, record), faults + first_faults)


def adopt_graph(drive: Drive, slots: Slots) -> ModelProto:
    g, u, s = slots.open()
    record = {name: s[name] if slot.role == "memory" else g.full(0, slot.port.width) for name, slot in slots.s.items()}
    record |= drive.standing(u, drive.quantities(s))
    return slots.close(g, _applied(drive, record), [])
