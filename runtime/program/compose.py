"""Wrap a model for one drive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto

from hystfmu.errors import InputError, ModelError
from hystfmu.modelfile import ModelFile
from hystfmu.program import period, rates, stepping
from hystfmu.program.cell import CellGraph
from hystfmu.program.drives import Direct, Drive
from hystfmu.program.layout import Layout
from hystfmu.program.parameters import count_windings, numbers, per_core, settable
from hystfmu.program.slots import Slots
from hystfmu.program.winding import GEOMETRY, Current, Voltage
from hystfmu.spec import CellSpec


@dataclass(frozen=True)
class Program:
    """The graphs that `hystfmu.program` describes, by name. FMUs have no use for `adopt`."""

    layout: Layout
    graphs: dict[str, ModelProto]
    adopt: ModelProto | None = None


def drives(spec: CellSpec) -> tuple[str, ...]:
    """The drives that a model takes, its natural one first."""
    if spec.samples or spec.drive.size or spec.response.size:
        return (spec.drive.name,)
    return (spec.drive.name, spec.response.name, *(("v", "i") if spec.magnetic and spec.monotone else ()))


def compose(model: ModelFile, drive: str | None = None, dimensions: int = 1, **parameters: Any) -> Program:
    """The given parameters become the start values of their slots. A sequence of `turns` makes a transformer."""
    cell = CellGraph(model, dimensions)
    name = cell.spec.drive.name if drive is None else drive
    if name not in drives(cell.spec):
        vector = f" in {dimensions} dimensions" if dimensions > 1 else ""
        raise ModelError(f"{model.name}{vector} takes the drive {' or '.join(drives(cell.spec))}, not {name!r}")
    if cell.spec.samples:
        slots, response, no_rates = period.declare(cell), cell.spec.response.name, "a period predictor has no rates"
        graphs = {"start": period.start_graph(cell, slots), "step": period.step_graph(cell, slots)}
        adopt = None
    else:
        wrapper = _wrapper(cell, name, parameters)
        slots, response, no_rates = stepping.declare(wrapper), wrapper.response, rates.why_not(wrapper)
        if not no_rates:
            rates.declare(wrapper, slots)
        graphs = {"start": stepping.start_graph(wrapper, slots), "step": stepping.step_graph(wrapper, slots)}
        if not no_rates:
            graphs["rates"] = rates.rates_graph(wrapper, slots)
        adopt = stepping.adopt_graph(wrapper, slots)

    def layout() -> Layout:
        rows = tuple(slots.u.values()), tuple(slots.s.values())
        return Layout(model.digest, name, response, *rows, tuple(slots.messages), cell.spec.period, no_rates)

    _set_starts(slots, layout(), parameters)
    return Program(layout(), graphs, adopt)


def _wrapper(cell: CellGraph, name: str, parameters: dict[str, Any]) -> Drive:
    if name not in ("v", "i"):
        return Direct(cell, name)
    sizes = {key: float(np.mean(numbers(key, parameters[key]))) for key in (*GEOMETRY, "gap") if key in parameters}
    typical = {key: size for key, size in sizes.items() if 0 < size < np.inf}
    return (Voltage if name == "v" else Current)(cell, count_windings(parameters), typical)


def _set_starts(slots: Slots, layout: Layout, parameters: dict[str, Any]) -> None:
    for name, value in parameters.items():
        slot = settable(layout, name)
        starts = per_core(slot, value)[0]
        if not slot.port.admits(starts):
            raise InputError(f"{slot.port.requirement}, not {value!r}")
        slots.change(name, starts=tuple(starts.tolist()))
    if layout.drive == "B" and "B_start" in slots.u:
        slots.change("B", starts=slots.u["B_start"].start)
