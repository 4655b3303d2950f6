"""The tables in a file of any format, in a workbook's sheets or in a MagNet folder."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hystfmu.errors import HystfmuError, InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import limits, numbers, units
from hystfmu.training.readers.arrays import ARRAY_FILES, array_table
from hystfmu.training.readers.header import SEARCHED_ROWS, NoTable, find_header
from hystfmu.training.readers.headless import with_guessed_headings
from hystfmu.training.readers.listing import is_listing, read_listing
from hystfmu.training.readers.orientation import texts, upright
from hystfmu.training.readers.reshaping import with_conditions
from hystfmu.training.readers.sections import find_sections
from hystfmu.training.readers.spice_raw import is_raw, raw_signals
from hystfmu.training.readers.table import Column, Table
from hystfmu.training.readers.text import SEPARATORS, read_text, short_text_rows, text_blocks

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".npy", ".pdf", ".zip", ".gz", ".onnx", ".fmu")
_MOST_SECTIONED_ROWS = 20_000
_MATRIX_BLOCK = 1 << 26  # a block costs by the column, and waveforms have a thousand


def is_text(path: Path) -> bool:
    other = path.suffix.lower() in (*_WORKBOOKS, *ARRAY_FILES, *_OTHER_FORMATS)
    return not (other or path.is_dir() or is_raw(path))


def read_tables(path: Path, options: DataOptions) -> list[Table]:
    if path.is_dir():
        return [_magnet_folder(path, options)]
    if is_text(path) and is_listing(path):
        return [read_listing(path, options)]
    if is_text(path):
        return _section_tables(str(path), short_text_rows(path), options) or [read_text(path, options)]
    limits.check_file(path)
    limits.check(path, path.stat().st_size, limits.BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as xlsx or CSV")
    arrays = ARRAY_FILES.get(suffix, raw_signals)
    try:
        contents: list[Any] = list(_sheets(path, options) if suffix in _WORKBOOKS else arrays(path))
    except HystfmuError:
        raise
    except Exception as error:  # each library has its own many ways to fail on a damaged file
        raise InputError(f"{path} cannot be read as {suffix} ({error}). Save it again, or as CSV") from error
    if suffix in ARRAY_FILES:
        limits.check(path, sum(values.size for _, values, _ in contents), limits.VALUES, "values")
    if suffix not in _WORKBOOKS:
        return [array_table(path, contents, options)]
    tables = []
    for title, rows in contents:
        with suppress(NoTable):
            source = f"{path}, sheet {title}"
            for table in _section_tables(source, rows, options) or [_sheet_table(source, rows, options)]:
                table.titles = (title, *table.titles)
                tables.append(with_guessed_headings(table, title))
    if not tables:
        raise InputError(f"{path}: no sheet has a row of numbers. Save the measurements as a table")
    return tables


def _sheets(path: Path, options: DataOptions) -> Iterator[tuple[str, list[tuple[Any, ...]]]]:
    import openpyxl

    limits.check_archive(path, limits.WORKBOOK_BYTES)
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
    ):
        sheets = [each for each in workbook.worksheets if (options.sheet or each.title).lower() == each.title.lower()]
        if not workbook.worksheets:
            raise InputError(
                f"{path} is in Strict Open XML, or holds no worksheet. Save it as an ordinary Excel workbook"
            )
        if not sheets:
            raise InputError(f"{path} has no sheet {options.sheet!r}, only {', '.join(workbook.sheetnames)}")
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            yield sheet.title, list(sheet.iter_rows(values_only=True))


def _sheet_table(source: str, rows: Sequence[Sequence[Any]], options: DataOptions) -> Table:
    top = rows[:SEARCHED_ROWS]
    header = find_header(source, list(map(texts, top)))
    typed = [cell for row in top[header.first_row :] for cell in row if isinstance(cell, str)]
    in_doubt = any(re.fullmatch(r"-?\d+[.,]\d{3}", cell) for cell in typed)
    decimal = options.decimal or numbers.decimal_mark(typed) or ("" if in_doubt else ".")

    def text(row: Sequence[Any], index: int) -> str | None:
        cell = row[index] if index < len(row) else None
        return cell if cell is None or isinstance(cell, str) else str(cell).replace(".", decimal or ".")

    body = rows[header.first_row :]
    # Cells cannot slip into the next column here, so whatever stands beside the table is left alone.
    columns = [[text(row, index) for row in body] for index in range(len(header.names))] + [[None] * len(body)]
    cells = header.without_footer(pl.DataFrame(columns, schema=header.schema, orient="col"))
    return header.table(source, cells, header.first_row, decimal, options)


def _section_tables(source: str, rows: Sequence[Sequence[Any]], options: DataOptions) -> list[Table]:
    """A table for each of several sections, with the conditions above it. None if there is one upright table."""
    if len(rows) > _MOST_SECTIONED_ROWS:
        return []
    if turned := upright(rows):
        return [_sheet_table(f"{source}, turned upright", turned, options)]
    tables = []
    for section in find_sections(list(map(texts, rows))):
        table = _sheet_table(source, [rows[index] for index in section.heading + section.body], options)
        table.rows = table.rows + (section.body[0] - len(section.heading))
        tables.append(with_conditions(table, section.stated))
    return tables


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
