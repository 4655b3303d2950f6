"""Files from instruments, as `Measurements`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hystfmu.errors import InputError
from hystfmu.files import StrPath
from hystfmu.training.data import Measurements
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers.containers import read_tables
from hystfmu.training.readers.curves import read_curves
from hystfmu.training.readers.datasheet import read_datasheet, typed_values
from hystfmu.training.readers.losses import read_losses
from hystfmu.training.readers.scope import read_scope
from hystfmu.training.readers.selection import selected
from hystfmu.training.readers.table import Table, check_told


def read(*sources: StrPath | Measurements, **options: Any) -> Measurements:
    """Read files and MagNet folders of one material. `options` are the fields of `DataOptions`."""
    told = DataOptions.of(options)
    found = typed_values(told)
    tables: list[Table] = []
    for source in sources:
        if isinstance(source, Measurements):
            found += source
        else:
            sheets = list(map(selected, read_tables(Path(source), told)))
            found += _interpret(sheets)
            tables += sheets
    check_told(tables)
    return replace(found, notes=tuple(dict.fromkeys(found.notes)))


def _interpret(tables: list[Table]) -> Measurements:
    """All that one file's tables hold. A workbook's sheets of settings and summaries hold nothing."""
    parts, unused = [], []
    for table in tables:
        chosen = table.options.x is not None or table.options.y is not None
        kinds = (read_curves,) if chosen else (read_datasheet, read_losses, read_curves, read_scope)
        if part := next(filter(None, (kind(table) for kind in kinds)), None):
            parts.append(part + Measurements(notes=table.notes()))
            table.check_chosen()
        else:
            unused.append(table.source.rpartition(", sheet ")[2])
    if not parts:
        table = max(tables, key=len)
        table.check_chosen()
        raise InputError(
            f"{table.source}: cannot tell what the columns hold ({table.headings}). Choose the drive and the "
            "response with --x and --y, or head the columns H and B; or t, v and i; or f, B_peak and P"
        )
    return sum(parts, Measurements(notes=(f"Sheets that were not used: {', '.join(unused)}.",) if unused else ()))
