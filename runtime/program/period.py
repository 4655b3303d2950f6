"""A period predictor as a stepping program: it samples B, and predicts the loss as each period completes."""

import numpy as np
from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.slots import Slots, out_of_range
from hystfmu.spec import Port


def declare(cell: CellGraph) -> Slots:
    spec, slots = cell.spec, Slots()
    slots.add_drive(spec.drive, spec.response, 1.0)
    slots.add("input", *spec.inputs)
    slots.add("parameter", *spec.parameters)
    slots.add(
        "memory",
        Port("phase", description="The share of the present period that has passed"),
        Port("samples", "T", "B over the present period", size=spec.samples),
    )
    return slots


def predict(cell: CellGraph, B: Value, u: Values) -> Value:
    inputs = {"B": (B, (cell.spec.samples,))} | cell.extras(u)
    return cell.call(B.builder, inputs, {"p_loss_avg": 1})["p_loss_avg"]


def predictor_graph(cell: CellGraph) -> ModelProto:
    """The bare predictor on flat rows: `u` holds the inputs in the spec's order, and `s` the period."""
    g, ports = Builder(), cell.spec.inputs + cell.spec.parameters
    u, B = g.input("u", len(ports)), g.input("s", cell.spec.samples)
    return g.finish(out=predict(cell, B, {port.name: u[k : k + 1] for k, port in enumerate(ports)}))


def start_graph(cell: CellGraph, slots: Slots) -> ModelProto:
    g, u, _ = slots.open()
    record = {name: g.full(0, slot.port.width) for name, slot in slots.s.items()} | {"B_applied": u["B"]}
    return slots.close(g, record, slots.unfit(u, "parameter", "drive", "input"))


def step_graph(cell: CellGraph, slots: Slots) -> ModelProto:
    g, u, before = slots.open()
    count, phase, B0 = cell.spec.samples, before["phase"], before["B_applied"]
    grid = g.constant(np.arange(1, count + 1) / count)
    span = u["f"] * u["dt"]
    # Steps that add up to a period complete it, however their sum rounds.
    completed = g.op("Floor", phase + span + 1e-9)

    def sampled(period: Value) -> Value:
        ahead = period + grid - phase
        return (ahead > 0).choose(B0 + (u["B"] - B0) * (ahead / span.at_least(1e-300)).at_most(1), before["samples"])

    def renew() -> Values:
        B = sampled(completed - 1)
        B = B - B.sum() * (1 / count)
        peak = 0.5 * (g.op("ReduceMax", B, np.array([1]), width=1) - g.op("ReduceMin", B, np.array([1]), width=1))
        return {"p_loss_avg": predict(cell, B, u), "out_of_range": out_of_range(g, cell.spec, u | {"B": peak})}

    after = g.when(completed > 0, renew, {key: before[key] for key in ("p_loss_avg", "out_of_range")})
    after |= {"B_applied": u["B"], "phase": phase + span - completed, "samples": sampled(completed)}
    return slots.close(g, before | after, slots.unfit(u, "dt", "drive", "input"))
