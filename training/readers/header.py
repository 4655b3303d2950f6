"""Finds the table among a file's rows: below titles, a header and a row of units, and above a footer."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import polars as pl

from hystfmu.errors import InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import conditions, limits, numbers, units
from hystfmu.training.readers.orientation import with_named_conditions
from hystfmu.training.readers.table import FLUXES, Column, Table

SEARCHED_ROWS = 500
# A ruled line, or the caption of one of a simulator's runs, whose restart the time shows, or of their end.
_CAPTION = r"^\s*([-=_]{5}|Step Information|End\b)"
_COMMENT = rf"^\s*(#|%|//)($|[^A-Z])|{_CAPTION}"  # and not a spreadsheet's #N/A
_SUMMARIES = ("total", "sum", "mean", "average")


class NoTable(InputError):
    """The file or sheet has no row of numbers."""


@dataclass(frozen=True)
class Header:
    """`first_row` counts from 0. `clock` is the start and the step in s, where the first column counts samples."""

    names: list[str]
    units: list[str]
    first_row: int
    clock: tuple[float, float] | None = None
    titles: tuple[str, ...] = ()

    @property
    def schema(self) -> dict[str, type[pl.String]]:
        """One column more than the header has, to notice rows that are too wide."""
        return {str(index): pl.String for index in range(len(self.names) + 1)}

    def table(self, source: str, cells: pl.DataFrame, skipped: int, decimal: str, options: DataOptions) -> Table:
        """The table in `cells`, which lie below `skipped` rows of the file, without empty rows and comments."""
        cells = cells.with_row_index("row", skipped + 1)
        # Tidying is slow, and rows that start with a digit need none.
        if not cells.select(pl.col("0").str.contains(r"^-?\d").fill_null(False).all()).item():
            text = pl.exclude("row").str.strip_chars().fill_null("")
            comment = pl.col("0").str.contains(_COMMENT).fill_null(False)
            cells = cells.filter(~pl.all_horizontal(text == "") & ~comment)
        of_probes = units.probe_units(self.names)
        columns = [
            Column.headed(name or f"column {index + 1}", cells[str(index)], self.units[index] or of_probes[index])
            for index, name in enumerate(self.names)
        ]
        if self.clock:
            counts = numbers.parse(cells["0"], decimal or ".").to_numpy()
            columns[0] = Column("t", "s", self.clock[0] + self.clock[1] * counts, "t")
        table = Table(source, columns, cells["row"].cast(pl.Int64).to_numpy(), options, decimal, self.titles)
        spare = cells[str(len(self.names))]
        if spare.null_count() < len(spare):
            problem = "has more numbers than the table has columns. Check its separators and decimal marks"
            table.require(numbers.parse(spare, decimal or ".").is_null().to_numpy(), f"the row {problem}")
        return table

    def without_footer(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Drop totals and closing remarks, which have no number and leave a column of numbers empty."""
        end = len(cells)
        for row in reversed(cells.tail(SEARCHED_ROWS).rows()):
            texts = [(cell or "").strip() for cell in row]
            is_data = any(map(numbers.is_number, texts)) or all(texts[: len(self.names)])
            if is_data and not any(units.plain(text) in _SUMMARIES for text in texts[:2]):
                break
            end -= 1
        return cells.head(end)


def find_header(source: str, rows: list[list[str]]) -> Header:
    """`rows` are the file's first, with stripped cells."""
    if counted := _counted_samples(rows):
        return counted
    rows = with_named_conditions(rows)
    first, number_count = _first_data_row(source, rows)
    _check_bare_conditions(source, rows[first], first)

    def names_columns(row: list[str]) -> bool:
        return sum(map(bool, row)) >= min(2, number_count)

    above = [index for index in range(first) if any(rows[index]) and not re.match(_CAPTION, rows[index][0])]
    candidates = [[_without_comment_mark(rows[index][0]), *rows[index][1:]] for index in above]
    labels = list(filter(names_columns, candidates))[-3:]
    names, unit_row = _headings(labels)
    if {-1, 1} <= {name.count("(") - name.count(")") for name in names}:
        raise InputError(f"{source}: a bracket opens in one heading and closes in another. Put each in quotation marks")
    width = max(len(names), len(unit_row) * bool(names)) or max(len(row) for row in rows[first:])
    limits.check(source, width, limits.COLUMNS, "columns")
    padded = list(zip_longest(range(width), names, unit_row, fillvalue=""))[:width]
    titles = [" ".join(row) for row in candidates[: candidates.index(labels[-1]) if labels else None]]
    return Header(
        [str(row[1]) for row in padded], [str(row[2]).strip("[]()") for row in padded], first, titles=tuple(titles)
    )


def _without_comment_mark(cell: str) -> str:
    """The sign in `% permeability` is a unit."""
    bare = cell.lstrip("#% ")
    return cell.lstrip("# ") if units.quantity_in(bare) == "mu" else bare or cell


def _first_data_row(source: str, rows: list[list[str]]) -> tuple[int, int]:
    """Its index, and how many numbers a row of data has. Those rows have their numbers in the same columns."""
    places = [tuple(index for index, cell in enumerate(row) if numbers.is_number(cell)) for row in rows]
    places = [() if row and re.match(_COMMENT, row[0]) else each for row, each in zip(rows, places, strict=True)]
    counts = Counter(filter(None, places))
    if not counts:
        what = "has no row of numbers" if any(map(any, rows)) else "is empty"
        raise NoTable(f"{source}, row 1: the file {what}. Save the measurements as a table, one sample to a row")
    usual = max(counts, key=lambda each: counts[each] * len(each) ** 2)
    # A table of settings above the first row that names quantities may have as many numbers.
    heading = next((index for index, row in enumerate(rows) if not places[index] and conditions.is_heading(row)), 0)
    is_below = places[heading:].count(usual) > places[:heading].count(usual)
    first = places.index(usual, heading if is_below else 0)
    # A damaged first row is still data, to be refused later with its number.
    above = [index for index in range(first) if any(rows[index])]
    while above and set(places[above[-1]]) & set(usual):
        first = above.pop()
    return first, len(usual)


def _headings(labels: list[list[str]]) -> tuple[list[str], list[str]]:
    """The names and the units. A row of conditions, such as 50 Hz, adds each to the names in its columns."""
    groups = next((row for row in labels[::-1] if len(labels) > 1 and conditions.head_columns(row)), [])
    labels = [row for row in labels if row is not groups][-2:]
    has_units = len(labels) == 2 and _are_units(*labels)
    names, unit_row = labels if has_units else (labels[-1] if labels else [], [])
    if not groups:
        return names, unit_row[: len(names)]
    # In a sheet, a cell that is merged over several columns stands in the first.
    columns: list[tuple[str, str, str]] = []
    group = ""
    for condition, name, unit in zip_longest(groups, names, unit_row, fillvalue=""):
        group = condition or group
        name, own_unit = units.split_header(name)
        if condition and not name and columns:
            name, own_unit = columns[-1][:2]
        columns.append((name, own_unit or unit, group if name else ""))
    return [f"{name} {group}".strip() for name, _, group in columns], [unit for _, unit, _ in columns]


def _check_bare_conditions(source: str, row: list[str], index: int) -> None:
    """Headings such as `B (T), 50, 400` would pass for a damaged row of data."""
    name, *others = filter(None, row)
    if len(others) > 1 and all(map(numbers.is_number, others)) and units.quantity_in(name) in FLUXES:
        cure = f"Write each with its unit, as in {others[0]} Hz"
        raise InputError(f"{source}, row {index + 1}: the headings beside {name} are bare numbers. {cure}")


def _counted_samples(rows: list[list[str]]) -> Header | None:
    """An oscilloscope's header that ends in Start and Increment, whose values stand in the row of the units."""
    for index, (names, below) in enumerate(pairwise(rows[:20])):
        names, below = list(filter(None, names)), list(filter(None, below))
        if [name.lower() for name in names[-2:]] == ["start", "increment"] and len(below) == len(names) > 3:
            with suppress(ValueError):
                start, step = (float(cell.replace(",", ".")) for cell in below[-2:])
                return Header(names[:-2], below[:-2], index + 2, (start, step))
    return None


def _are_units(upper: list[str], lower: list[str]) -> bool:
    cells = list(filter(None, lower))
    return len(cells) <= sum(map(bool, upper)) and 2 * sum(map(units.is_unit, cells)) > len(cells)
