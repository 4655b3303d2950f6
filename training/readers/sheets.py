"""The tables in rows of cells that are all at hand: a workbook's sheets, or a short text."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import polars as pl

from hystfmu.errors import InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import limits, numbers
from hystfmu.training.readers.header import SEARCHED_ROWS, NoTable, find_header
from hystfmu.training.readers.headless import with_guessed_headings
from hystfmu.training.readers.orientation import Rows, texts, upright
from hystfmu.training.readers.reshaping import with_conditions
from hystfmu.training.readers.sections import find_sections
from hystfmu.training.readers.table import Table

Sheet = tuple[str, Rows]  # its title and its rows
_MOST_SECTIONED_ROWS = 20_000


def workbook_tables(path: Path, sheets: list[Sheet], options: DataOptions) -> list[Table]:
    tables = []
    for title, rows in sheets:
        with suppress(NoTable):
            source = f"{path}, sheet {title}"
            for table in section_tables(source, rows, options) or [_sheet_table(source, rows, options)]:
                table.titles = (title, *table.titles)
                tables.append(with_guessed_headings(table, title))
    if not tables:
        raise InputError(f"{path}: no sheet has a row of numbers. Save the measurements as a table")
    return tables


def sheets_of(path: Path, options: DataOptions) -> Iterator[Sheet]:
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


def _sheet_table(source: str, rows: Rows, options: DataOptions) -> Table:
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


def section_tables(source: str, rows: Rows, options: DataOptions) -> list[Table]:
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
