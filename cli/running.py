"""Steps a model through a table of its drive, block by block, so that any length fits in memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hystfmu.circuit.network import Network
from hystfmu.component import read_source
from hystfmu.core import Core, load
from hystfmu.errors import InputError
from hystfmu.files import StrPath, check_writable, replacing
from hystfmu.floats import Array
from hystfmu.spec import CellSpec, Port
from hystfmu.training.data import check_unit
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import read_record, units
from hystfmu.training.readers.containers import is_text
from hystfmu.training.readers.curves import evenly_timed
from hystfmu.training.readers.listing import is_listing
from hystfmu.training.readers.reshaping import with_one_time
from hystfmu.training.readers.table import Column, Table, check_option_keys
from hystfmu.training.readers.text import text_blocks

_STEPS_AT_ONCE = 250_000
_MAGNETIC_DRIVES = ("H", "B", "v", "i")
_POWERS = ("p_loss", "p_loss_avg", "P_loss", "P_copper")


@dataclass
class Summary:
    """`notes` say what was assumed or left out, and give the mean loss."""

    rows: int = 0
    notes: list[str] = field(default_factory=list)


def run_table(
    model: StrPath,
    source: StrPath,
    output: StrPath,
    options: DataOptions,
    outputs: Sequence[str] | None = None,
    means: bool = False,
    **load_options: Any,
) -> Summary:
    """Write the time, the drive and the outputs at each row of `source` as CSV.

    `options.x` names the drive's column where its heading does not. The first row is the start: the core is taken
    there slowly. A voltage is taken to be sampled at each row's time, or with `means` to be the mean since the last.
    """
    path, target = Path(source), check_writable(output)
    if target.suffix.lower() != ".csv" or target.resolve() == path.resolve():
        raise InputError(f"the output {target} must end in .csv, and must not be the input")
    file = read_source(model)
    blocks = _blocks(path, options)
    first = next(blocks)
    first.check_chosen()
    check_option_keys([first])
    given = load_options.pop("drive", None)
    core = load(file, given if isinstance(file, Network) else given or _infer_drive(first, file.spec), **load_options)
    drive = core.drive
    timed = bool(first.find("t") or options.dt)
    if first.find("t") and options.dt:
        raise InputError(f"{path} has a column of time: leave out --dt")
    if not timed and (isinstance(file, Network) or file.spec.knows_frequency or drive in ("v", "i")):
        raise InputError(f"{path} has no time. Name its column with --t, or give the step with --dt")
    names = [drive, *(name for name in outputs or _default_outputs(core, timed) if name != drive)]

    summary = Summary()
    with replacing(target) as scratch, scratch.open("wb") as stream:
        for columns in _step_through(core, chain([first], blocks), names, timed, means, summary.notes):
            frame = pl.DataFrame(columns)
            frame.write_csv(stream, include_header=not summary.rows)
            summary.rows += len(frame)
    summary.notes[:0] = [*first.notes(), *_held_inputs(core, first, load_options)]
    return summary


def _blocks(path: Path, options: DataOptions) -> Iterator[Table]:
    if options.where or not is_text(path) or is_listing(path):
        yield read_record(path, options)
        return
    for number, block in enumerate(map(with_one_time, text_blocks(path, options))):
        if block.resampled:  # signals with times of their own can only be lined up as a whole
            if number:
                raise block.error(None, "the signals' times part here. Export them with one time")
            yield read_record(path, options)
            return
        yield block


def _held_inputs(core: Core, table: Table, given: Mapping[str, Any]) -> list[str]:
    """A note for a temperature that the model depends on, and that nobody gave."""
    materials = core.source.materials.values() if isinstance(core.source, Network) else [core.source]
    matters = any(port.name == "T_degC" for material in materials for port in material.spec.inputs)
    if not matters or "T_degC" in given or table.find("T_degC"):
        return []
    return [f"The core was held at {core.T_degC:g} °C. For another, give --T-degC or a column T_degC."]


def _columns(table: Table, port: Port, is_drive: bool) -> list[Column]:
    """The columns of a variable, or none. Those of a vector are numbered from 1."""
    if port.size:
        found = [table.named(f"{port.name}{k + 1}") for k in range(port.size)]
    elif is_drive and table.options.x is not None:
        found = [table.named(table.options.x)]
    elif port.name in ("x", "y"):
        found = [table.named(port.name) or table.named(port.description)]
    else:
        found = [table.find(port.name) or (None if units.quantity_of(port.name, "") else table.named(port.name))]
    return [column for column in found if column] if all(found) else []


def _infer_drive(table: Table, spec: CellSpec) -> str:
    if spec.is_predictor:
        return spec.drive.name
    if table.options.x is not None:
        column = table.named(table.options.x)
        if not spec.magnetic:
            return "x"
        drives = [name for name in _MAGNETIC_DRIVES if column and column.quantity == name]
    elif spec.magnetic and (table.options.v is None) != (table.options.i is None):
        return "i" if table.options.v is None else "v"
    elif spec.magnetic:
        drives = [name for name in _MAGNETIC_DRIVES if table.find(name) or table.named(f"{name}1")]
    else:
        drives = [port.name for port in (spec.drive, spec.response) if _columns(table, port, False)]
    if len(drives) != 1:
        raise InputError(
            f"{table.source}: cannot tell which column is the drive ({table.headings}). "
            "Give the quantity with --drive, and its column with --x unless the heading names it"
        )
    return drives[0]


def _default_outputs(core: Core, timed: bool) -> list[str]:
    hidden = (f"{core.drive}_applied", "slope", *(() if timed else _POWERS))
    return [slot.name for slot in core.layout.s if slot.role == "output" and slot.name not in hidden]


def _values(table: Table, port: Port, columns: list[Column]) -> Array:
    def convert(column: Column) -> Array:
        if port.name == "B":
            return table.flux_density(column)
        if port.name == "T_degC":
            return table.temperatures()
        if quantity := units.quantity_of(port.name, ""):
            return table.si(column, units.dimension_of(quantity))
        check_unit(table.source, column.unit, port)
        return table.numbers(column)

    return np.column_stack(list(map(convert, columns))) if port.size else convert(columns[0])


def _signals(core: Core, table: Table) -> dict[str, Array]:
    """The drive, and each input that the table has a column for."""
    signals = {}
    for slot in core.layout.u:
        if slot.role in ("drive", "input") and (columns := _columns(table, slot.port, slot.role == "drive")):
            signals[slot.name] = _values(table, slot.port, columns)
    if core.drive not in signals:
        port = core.layout[core.drive].port
        wanted = f"columns {port.name}1 to {port.name}{port.size}" if port.size else f"column {port.name}"
        raise InputError(f"{table.source} has no {wanted} ({table.headings}). Rename it, or choose it with --x")
    return signals


def _first_currents(core: Core, table: Table) -> Any:
    """The windings' currents in the first row of a record of their voltages, where they are to set the bias."""
    if core.drive != "v" or np.any(core.parameters.get("B_start", 0)):
        return None
    port = core.layout["i"].port
    if not port.size and sum(column.quantity == "i" for column in table.columns) > 1:
        table.remarks.append("The core starts with no current. To start at one of the file's, choose it with --i.")
        return None
    columns = _columns(table, port, False)
    return _values(table, port, columns)[0] if columns else None


def _start(core: Core, table: Table, first: dict[str, Any], notes: list[str]) -> None:
    """Take the core slowly to its first drive, and count the losses from there. A voltage has had no time to act."""
    drive, currents = first.pop(core.drive), _first_currents(core, table)
    try:
        for name, value in first.items():
            setattr(core, name, value)
        core.reset(drive)
        if currents is not None and np.any(currents):
            biased = core.twin("i")
            biased.reset(currents)
            core.adopt(biased.state)
            notes.append(f"The core starts at the flux of the first row's current, {np.round(currents, 6)} A.")
    except InputError as error:
        raise table.error(0, str(error)) from error


def _mean_loss(core: Core, duration: float) -> list[str]:
    outputs = {slot.name for slot in core.layout.s}
    if not (duration > 0 and "w_loss" in outputs):
        return []
    if isinstance(core.source, Network):
        by_limb = ", ".join(f"{loss / duration / 1e3:.4g}" for loss in np.ravel(core.w_loss))
        return [f"The mean loss of each limb over the whole record is {by_limb} kW/m³."]
    density = core.w_loss / duration
    whole = f", or {density * core.area * core.length:.4g} W" if "area" in core.parameters else ""
    return [f"The mean loss over the whole record is {density / 1e3:.4g} kW/m³{whole}."]


def _step_through(
    core: Core, tables: Iterator[Table], names: list[str], timed: bool, means: bool, notes: list[str]
) -> Iterator[dict[str, Array]]:
    count, last, duration, last_drive = 0, -np.inf, 0.0, None
    for table in tables:
        signals = _signals(core, table)
        t = table.times(after=last, may_rest=True)
        if t is None:
            t = evenly_timed(len(table), table.options.dt or 0.0, count)
        dt = np.diff(t, prepend=last if count else t[0])
        if not count:
            _start(core, table, {name: values[0] for name, values in signals.items()}, notes)
        drive = signals[core.drive]
        if core.drive == "v" and not means:
            signals["v"] = (drive + np.concatenate([drive[:1] if last_drive is None else last_drive, drive[:-1]])) / 2
        for begin in range(0, len(table), _STEPS_AT_ONCE):
            part = slice(begin, begin + _STEPS_AT_ONCE)
            inputs = {name: values[part] for name, values in signals.items()}
            try:
                trace = core.run(inputs.pop(core.drive), dt[part], outputs=names, **inputs)
            except InputError as error:
                if step := re.search(r"(?<=\()step (\d+), ", str(error)):
                    raise table.error(begin + int(step[1]), str(error).replace(step[0], "")) from error
                raise
            values = dict(trace.values) | {core.drive: drive[part]}
            yield ({"t [s]": t[part]} if timed else {}) | _headed(trace.ports, values)
        count, last, duration, last_drive = count + len(table), t[-1], duration + dt.sum(), drive[-1:]
    notes += _mean_loss(core, duration if timed else 0.0)


def _headed(ports: Mapping[str, Port], values: Mapping[str, Array]) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for name, port in ports.items():
        unit = f" [{port.unit}]" if port.unit else ""
        array = values[name].reshape(len(values[name]), -1)
        array = array.astype(np.int8) if array.dtype == bool else array
        columns |= {f"{name}{k + 1 if port.size else ''}{unit}": array[:, k] for k in range(port.width)}
    return columns
