"""Rows of cells as people lay them out, rewritten so that each column has its heading above it."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from hystfmu.training.readers import conditions, numbers, units

Rows = Sequence[Sequence[Any]]
# The cell above the first column may also name the row beside it, as in `B (T) \\ f (Hz)`.
_CORNER = re.compile(r"(.*?[\])])\s*[\\/|]\s*(.*)|(.*?)\s*\\\s*(.*)")


def texts(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def upright(rows: Rows) -> Rows | None:
    """If the table lies on its side, with a heading at the start of each row."""
    filled = {index: cells for index, row in enumerate(rows) if any(cells := texts(row))}
    of_numbers = [index for index, cells in filled.items() if sum(map(numbers.is_number, cells)) >= 2]
    if len(of_numbers) < 2:
        return None
    first = next(k for k, cell in enumerate(filled[of_numbers[0]]) if cell)
    headings = [cell for index in of_numbers for cell in filled[index][first : first + 1]]
    differ = len(set(headings)) == len(of_numbers)
    if not (differ and units.quantity_in(headings[0]) and conditions.is_heading(headings)):
        return None
    return [*rows[: of_numbers[0]], *zip_longest(*(rows[index][first:] for index in of_numbers))]


def with_named_conditions(rows: list[list[str]]) -> list[list[str]]:
    """Headings such as 50 and 400 take their unit from a cell such as `Frequency (Hz)` before or above them."""
    rows = [_named_in_row(row) for row in rows[:20]] + rows[20:]
    for index in range(min(len(rows) - 1, 20)):
        upper, lower = rows[index : index + 2]
        first = max((k for k, cell in enumerate(upper) if cell), default=0)
        unit = _unit_of_condition(upper[first]) if first else None
        if unit and _are_values(lower[first:]) and not any(map(numbers.is_number, lower[:first])):
            headings = [*lower[:first], *(cell and f"{cell} {unit}" for cell in lower[first:])]
            return [*rows[:index], [*upper[:first], "P"], headings, *rows[index + 2 :]]
    return rows


def _named_in_row(row: list[str]) -> list[str]:
    if len(row) < 3 or not row[0]:
        return row
    corner = _CORNER.fullmatch(row[0])
    own, name = (corner[1] or corner[3], corner[2] or corner[4] or "") if corner else ("", row[0])
    unit = _unit_of_condition(name)
    if unit is None:
        return row
    quantity = units.quantity_in(name)
    if conditions.head_columns(row[1:]) and quantity in conditions.in_heading(next(filter(None, row[1:]))):
        return [own, *row[1:]]
    if unit and _are_values(row[1:]):
        return [own, *(cell and f"{cell} {unit}" for cell in row[1:])]
    if unit and _are_values([cell for cell in row if cell != name]):  # each value has a name of its own
        return [f"{after} {unit}" if cell == name else "" for cell, after in zip_longest(row, row[1:])]
    return row


def _unit_of_condition(heading: str) -> str | None:
    """The unit in a heading that names a frequency or a temperature. It is empty if there is none."""
    name, unit = units.split_header(heading)
    is_condition = units.quantity_of(name, unit) in ("f", "T_degC") and (not unit or conditions.in_heading(f"1 {unit}"))
    return unit if is_condition else None


def _are_values(cells: list[str]) -> bool:
    values = list(filter(None, cells))
    return len(values) > 1 and all(map(numbers.is_number, values))
