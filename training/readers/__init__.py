"""Files from instruments, as `Measurements`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hystfmu.errors import InputError
from hystfmu.files import StrPath
from hystfmu.training.data import Measurements
from hystfmu.training.data_options import CONDITIONS, SINGLE_VALUES, DataOptions, flag
from hystfmu.training.readers.containers import read_tables
from hystfmu.training.readers.curves import read_curves
from hystfmu.training.readers.datasheet import read_datasheet, typed_values
from hystfmu.training.readers.laws import with_typed_laws
from hystfmu.training.readers.losses import read_losses
from hystfmu.training.readers.mas import is_mas, read_mas
from hystfmu.training.readers.mending import PUT_TOGETHER, joined
from hystfmu.training.readers.permeability import read_permeability, read_spectrum
from hystfmu.training.readers.reshaping import (
    side_by_side,
    with_conditions_in_cells,
    with_one_time,
    with_what_titles_state,
)
from hystfmu.training.readers.scope import read_scope
from hystfmu.training.readers.selection import selected
from hystfmu.training.readers.specimens import check_tables_agree
from hystfmu.training.readers.stacking import stacked
from hystfmu.training.readers.table import Table, check_option_keys


def read(*sources: StrPath | Measurements, **options: Any) -> Measurements:
    """Read files and MagNet folders of one material. `options` are the fields of `DataOptions`.

    A list gives an option one value for each source.
    """
    by_file = {
        name: value for name, value in options.items() if name in SINGLE_VALUES and isinstance(value, list | tuple)
    }
    for name, values in by_file.items():
        if len(values) != len(sources) or name not in CONDITIONS:
            each = f", or once for each of the {len(sources)} files" if name in CONDITIONS else ""
            raise InputError(f"{flag(name)} is given {len(values)} times. Give it once{each}")
    typed = DataOptions.of({name: value for name, value in options.items() if name not in by_file})
    found = typed_values(typed)
    tables: list[Table] = []
    for number, source in enumerate(sources):
        if isinstance(source, Measurements):
            found += source
        elif is_mas(source):
            found = read_mas(str(source), typed.material) + found
        else:
            of_file = DataOptions.of(options | {name: values[number] for name, values in by_file.items()})
            in_file = [tidy for table in read_tables(Path(source), of_file) for tidy in _tidied(table)]
            found += _interpret(in_file)
            tables += in_file
    check_option_keys(tables)
    found = with_typed_laws(found, typed)
    return replace(found, notes=tuple(dict.fromkeys(found.notes)))


def read_record(path: Path, options: DataOptions) -> Table:
    """The one table of a file that is a record over time."""
    tables = read_tables(path, options)
    if len(tables) > 1:
        cure = "Choose a sheet with --sheet, or keep one table to a file"
        raise InputError(f"{path} has several tables of numbers. {cure}")
    return selected(with_one_time(tables[0]))


def _tidied(table: Table) -> list[Table]:
    """One for each of several tables side by side, with a column for each quantity and only the chosen rows."""
    sides = map(with_conditions_in_cells, side_by_side(with_one_time(table)))
    return [with_what_titles_state(stacked(selected(side))) for side in sides]


def _interpret(tables: list[Table]) -> Measurements:
    """All that one file's tables hold. A workbook's sheets of settings and summaries hold nothing."""
    parts, unused = [], []
    for table in tables:
        chosen = table.options.x is not None or table.options.y is not None
        kinds = (
            (read_curves,)
            if chosen
            else (read_datasheet, read_spectrum, read_losses, read_permeability, read_curves, read_scope)
        )
        if part := next(filter(None, (kind(table) for kind in kinds)), None):
            parts.append(part + Measurements(notes=table.notes()))
            table.check_chosen()
        else:
            unused.append(table.source.rpartition(", sheet ")[2])
    if not parts:
        raise _not_understood(max(tables, key=len))
    check_tables_agree([periods for part in parts for periods in part.periods])
    found = sum(parts, Measurements(notes=(f"Sheets that were not used: {', '.join(unused)}.",) if unused else ()))
    curves = joined(found.curves)
    notes = list(found.notes)
    if [each.kind for each in curves] != [each.kind for each in found.curves]:
        notes.append(PUT_TOGETHER)
    elif len(parts) > 1:
        notes.append(f"The file's {len(parts)} tables were all taken to be of one material.")
    return replace(found, curves=curves, notes=tuple(notes))


def _not_understood(table: Table) -> InputError:
    table.check_chosen()
    if table.source.lower().endswith((".frc", ".forc", ".hys")):
        return InputError(
            f"{table.source} is a magnetometer's file, of a specimen's moment in an open circuit. H and B need its "
            "volume and its demagnetising factor: work them out, and save them as a table"
        )
    return InputError(
        f"{table.source}: cannot tell what the columns hold ({table.headings}). Choose the drive and the "
        "response with --x and --y, or head the columns H and B; or t, v and i; or f, B_peak and P"
    )
