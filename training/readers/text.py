"""Delimited text, read block by block."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import polars as pl

from hystfmu.errors import InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import conditions, limits, numbers, units
from hystfmu.training.readers.header import SEARCHED_ROWS, find_header
from hystfmu.training.readers.table import Table

SEPARATORS = ",;\t| "
HEAD = 1 << 18
_BLOCK = 1 << 22
# Between spaces, a unit in brackets stays with its name.
_BRACKETS = r"[\[(][^\])]*[\])]"
_WORD = re.compile(rf'"([^"]*)"|([^\s\[(#](?:[^\s\[(]|{_BRACKETS})*(?:\s+{_BRACKETS})?|{_BRACKETS})')


def read_text(path: Path, options: DataOptions) -> Table:
    check_size(path)
    return next(text_blocks(path, options, size=-1))


def check_size(path: Path) -> None:
    limits.check_file(path)
    limits.check(path, path.stat().st_size, limits.TEXT_BYTES, "bytes")
    with path.open("rb") as stream:
        blocks = iter(lambda: stream.read(HEAD), b"")
        limits.check(path, sum(block.count(b"\n") for block in blocks), limits.ROWS, "rows")


def opened(path: Path) -> TextIO:
    from bs4.dammit import UnicodeDammit  # slow to import, and a binary file needs none

    limits.check_file(path)
    with path.open("rb") as raw:
        encoding = UnicodeDammit(raw.read(HEAD), user_encodings=["utf-8", "cp1252"]).original_encoding
    return path.open(encoding=encoding, errors="replace")


def _separator(lines: list[str], separators: str) -> str:
    return max(separators, key=lambda each: _digits_in_numbers(_split(lines, each)))


def short_text_rows(path: Path) -> list[list[str]]:
    """The cells of a short file, or nothing."""
    with opened(path) as stream:
        lines = stream.read(HEAD).removeprefix("\ufeff").split("\n")
        return [] if stream.read(1) else _split(lines, _separator(lines[:SEARCHED_ROWS], SEPARATORS))


def text_blocks(path: Path, options: DataOptions, separators: str = SEPARATORS, size: int = _BLOCK) -> Iterator[Table]:
    """The file's table in parts of about `size` characters."""
    with opened(path) as stream:
        head = (stream.read(HEAD) + stream.readline(4 * HEAD)).removeprefix("\ufeff")
        lines = head.split("\n")[:SEARCHED_ROWS]
        separator = _separator(lines, separators)
        rows = _split(lines, separator)
        header = find_header(str(path), rows)
        decimal = options.decimal or numbers.decimal_mark(chain(*rows[header.first_row :]))
        if not decimal and separator == "," and not any("," in cell for cell in chain(*rows[header.first_row :])):
            decimal = "."
        skipped, count = header.first_row, 0
        block = head.split("\n", skipped)[-1] + (stream.read() if size < 0 else "")
        while block:
            following = stream.read(size) + stream.readline(4 * HEAD)
            cells = split_cells(path, block, separator, header.schema)
            table = header.table(
                str(path), cells if following else header.without_footer(cells), skipped, decimal, options
            )
            if len(table):
                yield table
                count += 1
            skipped, block = skipped + len(cells), following
    if not count:
        raise InputError(f"{path}, row {header.first_row + 1}: no rows of data follow. Save the measurements again")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        return list(map(_words, lines))
    rows: list[list[str]] = []
    reader = csv.reader(map(units.with_plain_brackets, lines), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a cell too long to be one: the separator is another
        for row in reader:
            # One entry for each line, also where a quoted heading runs over several.
            rows += [_with_brackets_whole(row, separator), *[[]] * (reader.line_num - len(rows) - 1)]
    return rows


def _words(line: str) -> list[str]:
    """A comment with numbers in it keeps its mark, and so is no row of data."""
    words = [quoted or bare for quoted, bare in _WORD.findall(units.with_plain_brackets(line))]
    return ["#", *words] if re.match(r"\s*#.*\d", line) else words


def _with_brackets_whole(row: list[str], separator: str) -> list[str]:
    """A separator inside a heading such as V(a,b) separates nothing."""
    cells: list[str] = []
    for cell in row:
        if cells and cells[-1].count("(") > cells[-1].count(")") and cell.count(")") > cell.count("("):
            cells[-1] += separator + cell.strip()
        else:
            cells.append(cell.strip())
    return cells


def _digits_in_numbers(rows: list[list[str]]) -> tuple[int, int]:
    """The right separator leaves the most digits in cells that are numbers. Rows of several numbers count first."""
    filled = [row for row in rows if any(row)]
    last = filled[max(len(filled) - 100, min(len(filled) // 2, 2)) :]  # a heading may hold numbers between spaces
    digits = [[sum(map(str.isdigit, cell)) for cell in row if _is_value(cell)] for row in last]
    return sum(sum(row) for row in digits if len(row) > 1), sum(map(sum, digits))


def _is_value(cell: str) -> bool:
    """A cell such as `50 Hz` counts too, or the space in it would pass for the separator."""
    return numbers.is_number(cell) or ("\t" not in cell and bool(conditions.in_heading(cell)))


def split_cells(path: Path, block: str, separator: str, schema: dict[str, type[pl.String]]) -> pl.DataFrame:
    if separator == " ":
        block = pl.Series([block]).str.replace_all(r"(?m)^[ \t]+", "").str.replace_all(r"[ \t]+", " ").item()
    # A first line of full width lets the rows be narrower than the schema.
    text = separator.join(schema) + "\n" + block
    try:
        return pl.read_csv(text.encode(), separator=separator, schema=schema, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: a quotation mark is left open or stands inside a cell. Remove it") from error
