"""A period predictor as a stepping program: it samples B, and predicts the loss as each period completes.

With `f` given, the samples lie on that period's grid. With `f` = 0, a period ends each time that B, having been near
its lowest, rises through one fixed level. The samples then lie on the grid of the last period, with room for two of
it, and are resampled as the period ends. A longer one is resampled on the way, to half of the room.
"""

from dataclasses import replace

import numpy as np
from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program import companion, coverage, cycles
from hystfmu.program.cell import CellGraph
from hystfmu.program.rehearsal import extent, increments
from hystfmu.program.slots import FaultConditions, Slots
from hystfmu.spec import BIAS, FREQUENCY, CellSpec, Port

# Shares of the recent swing, from its bottom. B must fall below the first, and the level must lie between the others.
ARMING, LOWEST_LEVEL, HIGHEST_LEVEL = 0.2, 0.3, 0.85
# A period that covers less of the grid is too coarsely sampled. The next one has a grid to fit it.
LEAST_PHASE = 0.4
# The loss of a period is kept for so many more of them.
KEPT_PERIODS = 3.0


def declare(cell: CellGraph) -> Slots:
    spec, slots = cell.spec, Slots()
    slots.add_drive(spec.drive, spec.response, 1.0)
    for port in spec.inputs:
        if port.name == FREQUENCY.name:
            port = replace(
                port, description="Frequency of the period. At 0 it is measured from B", start=0.0, minimum=0.0
            )
        slots.add("input", port)
    slots.add("parameter", *spec.parameters)
    slots.add(
        "memory",
        Port("phase", description="The time since the period began, in lengths of the grid"),
        Port("samples", "T", "B over the first length of the grid", size=spec.samples),
        Port("cycle_samples", "T", "B over the second length of the grid", size=spec.samples),
        Port("cycle_grid", "s", "The length of the grid, or 0 for the typical period"),
        *cycles.ENVELOPE,
        Port("cycle_level", "T", "The B at which periods end"),
        Port("cycle_armed", description="1 once B has been near its lowest in this period"),
        Port("cycle_begun", description="1 if the samples began at the present level"),
    )
    if cell.companion:
        slots.add("memory", *companion.ports(cell.companion))
    return slots


def predict(cell: CellGraph, B: Value, u: Values) -> Values:
    """The loss, and how far it is to be trusted against the companion's."""
    inputs = {"B": (B, (cell.spec.samples,))} | cell.extras(u)
    return {"trust": B.builder.full(1)} | cell.call(B.builder, inputs, {"p_loss_avg": 1, "trust": 1})


def predictor_graph(cell: CellGraph) -> ModelProto:
    """The bare predictor on flat rows: `u` holds the inputs in the spec's order, and `s` the period.

    The result has the fields of `hystfmu.predictor.Prediction`.
    """
    g, ports = Builder(), cell.spec.inputs + cell.spec.parameters
    u, B = g.input("u", len(ports)), g.input("s", cell.spec.samples)
    found = predict(cell, B, {port.name: u[k : k + 1] for k, port in enumerate(ports)})
    means = [(each * each).sum() * (1 / B.width) for each in (B, increments(B))]
    return g.finish(out=g.concat([found["p_loss_avg"], found["trust"], *extent(B).values(), *means]))


def start_graph(cell: CellGraph, slots: Slots) -> ModelProto:
    g, u, _ = slots.open()
    record = {name: g.full(0, slot.port.width) for name, slot in slots.s.items()} | {"B_applied": u["B"]}
    record |= companion.start(cell.companion, u) if cell.companion else {}
    return slots.close(g, record, slots.bounds_faults(u, "parameter", "drive", "input"))


def _find_end(spec: CellSpec, u: Values, before: Values) -> tuple[Value, Value, Values]:
    """Whether B rises through the level in this step, the share of the step before that, and the search's memory."""
    B0, B, peak = before["B_applied"], u["B"], spec.nominal_B
    envelope = cycles.envelope(B0, B, u["dt"], before, 2 * cycles.FIRST_NOISE * peak)
    high, low = envelope["cycle_high"], envelope["cycle_low"]
    swing, level, armed = high - low, before["cycle_level"], before["cycle_armed"] > 0
    astray = armed & ((level < low + LOWEST_LEVEL * swing) | (level > low + HIGHEST_LEVEL * swing))
    level = astray.choose(low + 0.5 * swing, level)
    ends = armed & (level <= B) & (swing > cycles.STILL * peak)
    share = ((level - B0) / (B - B0).above_zero()).at_least(0).at_most(1)
    memory = envelope | {
        "cycle_level": level,
        "cycle_armed": (~ends & (armed | (low + ARMING * swing > B))).number(),
        "cycle_begun": astray.choose(0, before["cycle_begun"]),
    }
    return ends, share, memory


def _interpolated(samples: Value, places: Value) -> Value:
    """`samples` at these places, which count them from 1. The runtime has no indexing, so a loop weighs them."""
    g = samples.builder
    numbers, columns = g.constant(np.arange(1.0, samples.width + 1)), g.constant(np.arange(float(places.width)))
    places = places.at_least(1).at_most(samples.width)

    def fill_one(now: Values) -> tuple[Value, Values]:
        here = columns.equals(now["column"])
        weights = (1 - abs(numbers - here.choose(places, 0).sum())).at_least(0)
        result = here.choose((weights * samples).sum(), now["result"])
        return now["column"] < places.width - 1, {"column": now["column"] + 1, "result": result}

    return g.loop({"column": g.full(0), "result": g.full(0, places.width)}, fill_one, places.width)["result"]


def _outside(spec: CellSpec, u: Values, period: Values, completed: Value) -> FaultConditions:
    """The ranges that a completed period leaves."""
    f, peak, bias = period["f"], period["B_peak"], u.get(BIAS.name)
    centre = period["B_dc"] if bias is None else bias.equals(0).choose(period["B_dc"], 0)
    values = {name: value for name, value in u.items() if name != FREQUENCY.name}
    # Before there was a range of B_peak, that of B held the amplitudes.
    values["B"] = peak + period["B_dc"] if "B_peak" in spec.ranges else peak
    if bias is not None and spec.ranges.get(BIAS.name, (0, 0))[0] >= 0:
        values[BIAS.name] = abs(bias)
    outside = coverage.cycle_outside(spec, cycles.Cycle(completed, f, f, peak, centre))
    return outside + [(completed & holds, message) for holds, message in coverage.values_outside(spec, values)]


def step_graph(cell: CellGraph, slots: Slots) -> ModelProto:
    g, u, before = slots.open()
    spec, count, phase, B0, dt = cell.spec, cell.spec.samples, before["phase"], before["B_applied"], u["dt"]
    marks = g.constant(np.arange(1, count + 1) / count)
    given = u["f"] > 0
    grid = given.choose(1 / u["f"].above_zero(), (before["cycle_grid"] > 0).choose(before["cycle_grid"], spec.period))
    span = dt / grid

    def sampled(ahead: Value, step_span: Value, earlier: Value) -> Value:
        """B at the phases that lie `ahead` of the step's start. Those past its end hold its last B for now."""
        return (ahead > 0).choose(B0 + (u["B"] - B0) * (ahead * (1 / step_span.above_zero())).at_most(1), earlier)

    # Steps that add up to a given period complete it, however their sum rounds.
    whole = given.choose(g.op("Floor", phase + span + 1e-9), 0)
    ends, share, search = _find_end(spec, u, before)
    ends = ends & ~given
    reached = phase + span * ends.choose(share, 1)
    regrids = ~given & (ends | (reached > 2))
    first, second = (
        sampled(whole + marks - phase, span, before["samples"]),
        sampled(1 + marks - phase, span, before["cycle_samples"]),
    )

    next_grid = (regrids & (reached > 0)).choose(grid * reached, grid)
    next_span = dt / next_grid

    def resample() -> Values:
        earlier = _interpolated(g.concat([first, second]), marks * reached * count)
        so_far = sampled(marks * reached - phase, span, earlier)
        # What is left of the step after a period's end begins the next period, on the new grid.
        ahead = marks + share * next_span
        return {
            "so_far": so_far,
            "samples": ends.choose(sampled(ahead, next_span, so_far), so_far),
            "cycle_samples": ends.choose(sampled(ahead + 1, next_span, so_far), u["B"]),
        }

    sampling = g.when(regrids, resample, {"so_far": first, "samples": first, "cycle_samples": second})
    completed = (whole > 0) | (ends & (search["cycle_begun"] > 0) & (reached > LEAST_PHASE))

    # The share of the step that belongs to the period that was under way.
    closes = (whole > 0) | ends
    within = given.choose(((whole - phase) / span.above_zero()).at_most(1), share)
    companion_step = companion.CompanionStep(cell.companion, u, before, closes, within) if cell.companion else None
    companion_memory = companion_step.memory if companion_step else {}

    def renew() -> Values:
        B = given.choose(sampled(whole - 1 + marks - phase, span, before["samples"]), sampling["so_far"])
        tips, f = extent(B), given.choose(u["f"], 1 / next_grid)
        if companion_step:
            found = predict(cell, B, u | {"f": f, BIAS.name: companion_step.bias(tips["mean"])})
            loss, memory = companion_step.answer(found["p_loss_avg"], found["trust"], B, f, completed)
        else:
            loss, memory = predict(cell, B, u | {"f": f})["p_loss_avg"], {}
        B_peak = 0.5 * (tips["top"] - tips["bottom"])
        return memory | {"p_loss_avg": loss, "f": f, "B_peak": B_peak, "B_dc": abs(tips["mean"])}

    no_period = dict.fromkeys(("p_loss_avg", "f", "B_peak", "B_dc"), g.full(0))
    period = g.when(completed, renew, companion_memory | no_period)
    outside = _outside(spec, u, period, completed)
    age = before["cycle_age"] + dt
    holds = (given | (age <= KEPT_PERIODS * before["cycle_period"])).number()

    after = search | {
        "p_loss_avg": completed.choose(period["p_loss_avg"], holds * before["p_loss_avg"]),
        "out_of_range": completed.choose(coverage.any_outside(g, outside), holds * before["out_of_range"]),
        "B_applied": u["B"],
        "phase": ends.choose((1 - share) * next_span, regrids.choose(1, phase + span - whole)),
        "samples": sampling["samples"],
        "cycle_samples": sampling["cycle_samples"],
        "cycle_grid": next_grid,
        "cycle_begun": given.choose(0, ends.choose(1, search["cycle_begun"])),
        "cycle_period": completed.choose(next_grid, before["cycle_period"]),
        "cycle_age": completed.choose(0, age),
    }
    after |= {name: period[name] for name in companion_memory}
    return slots.close(
        g, before | after, slots.bounds_faults(u, "dt", "drive", "input") + coverage.range_faults(u, outside)
    )
