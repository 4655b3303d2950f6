"""The tables in a file of any format, in a workbook's sheets or in a MagNet folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import HystfmuError, InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import limits, units
from hystfmu.training.readers.arrays import ARRAY_FILES, array_table
from hystfmu.training.readers.listing import is_listing, read_listing
from hystfmu.training.readers.sheets import section_tables, sheets_of, workbook_tables
from hystfmu.training.readers.spice_raw import is_raw, raw_signals
from hystfmu.training.readers.table import Column, Table
from hystfmu.training.readers.text import SEPARATORS, read_text, short_text_rows, text_blocks

_Content = TypeVar("_Content")

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".npy", ".pdf", ".zip", ".gz", ".onnx", ".fmu")
_MATRIX_BLOCK = 1 << 26  # a block costs by the column, and waveforms have a thousand


def is_text(path: Path) -> bool:
    other = path.suffix.lower() in (*_WORKBOOKS, *ARRAY_FILES, *_OTHER_FORMATS)
    return not (other or path.is_dir() or is_raw(path))


def read_tables(path: Path, options: DataOptions) -> list[Table]:
    if path.is_dir():
        return [_magnet_folder(path, options)]
    if is_text(path):
        if is_listing(path):
            return [read_listing(path, options)]
        return section_tables(str(path), short_text_rows(path), options) or [read_text(path, options)]
    limits.check_file(path)
    limits.check(path, path.stat().st_size, limits.BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as xlsx or CSV")
    if suffix in _WORKBOOKS:
        return workbook_tables(path, _unpacked(path, sheets_of(path, options)), options)
    arrays = _unpacked(path, ARRAY_FILES.get(suffix, raw_signals)(path))
    if suffix in ARRAY_FILES:
        limits.check(path, sum(values.size for _, values, _ in arrays), limits.VALUES, "values")
    return [array_table(path, arrays, options)]


def _unpacked(path: Path, contents: Iterator[_Content]) -> list[_Content]:
    try:
        return list(contents)
    except HystfmuError:
        raise
    except Exception as error:  # each library has its own many ways to fail on a damaged file
        suffix = path.suffix.lower()
        raise InputError(f"{path} cannot be read as {suffix} ({error}). Save it again, or as CSV") from error


def _matrix(table: Table) -> NDArray[np.float64]:
    """All columns but an empty last one, which a separator at the end of each row makes."""
    columns = table.columns[:-1] if table.is_empty(table.columns[-1]) else table.columns
    return np.column_stack([table.numbers(column) for column in columns])


def _magnet_folder(folder: Path, options: DataOptions) -> Table:
    """One file for each quantity, which its name tells, with one measurement to a row."""
    columns, count = [], 0
    for path in sorted(path for path in folder.iterdir() if path.suffix.lower() == ".csv"):
        name, unit = units.split_header(path.stem)
        if quantity := units.quantity_of(name, unit):
            limits.check(path, path.stat().st_size, limits.BYTES, "bytes")
            # In a file of one column, a comma can only be a decimal mark.
            separators = SEPARATORS if quantity in ("B", "H") else ";"
            blocks = text_blocks(path, DataOptions(decimal=options.decimal), separators, _MATRIX_BLOCK)
            parts = []
            for part in map(_matrix, blocks):
                limits.check(folder, count := count + part.size, limits.VALUES, "values")
                parts.append(part)
            values = np.concatenate(parts)
            columns.append(Column(name, unit, values if values.shape[1] > 1 else values[:, 0], quantity))
    waveforms = next((column for column in columns if column.quantity == "B"), None)
    if waveforms is None:
        raise InputError(f"{folder} is a folder without MagNet's B_Field.csv. Name the files in it that you mean")
    return Table(str(folder), columns, np.arange(1, len(waveforms.cells) + 1), options)
