"""Two columns of numbers with no heading, which a workbook's sheet explains by its name or by their shape."""

import re
from dataclasses import replace

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.training.readers import conditions
from hystfmu.training.readers.table import Column, Table

_TITLE_OF_CURVE = re.compile(r"(?i)(?<![a-z])(b[\W_]?h|h[\W_]?b)(?![a-z])|bhcurve|magneti[sz]|commutation|hysteresis")
# In T: B stays below this, and H in A/m does not.
MOST_FLUX = 3.0
# Towards saturation the slope of B(H) falls by more than this factor. That of B against its loss does not.
SATURATING = 30.0


def with_guessed_headings(table: Table, title: str) -> Table:
    """H and B, of which B is the small one. Or on a sheet that is named for a frequency, B and then its loss."""
    filled = [column for column in table.columns if not table.is_empty(column)]
    if len(filled) != 2 or not all(column.is_headless for column in filled) or table.options.x is not None:
        return table
    is_named_curve = _TITLE_OF_CURVE.search(title)
    try:
        first, second = (np.abs(table.numbers(column)) for column in filled)
    except InputError:
        if is_named_curve:
            raise
        return table  # a sheet of settings
    B, H = (first, second) if first.max() < second.max() else (second, first)
    if B.max() < MOST_FLUX < H.max() and (is_named_curve or _saturates(H, B)):
        names = ("B", "H") if B is first else ("H", "B")
    elif "f" in conditions.in_title(title) and first.max() < MOST_FLUX and _rise(first, second):
        names = ("B", "P")
    else:
        return table
    table.remarks.append(f"The columns of the sheet {title} were taken for {names[0]} and {names[1]}.")
    return replace(table, columns=[Column(name, "", c.cells, name) for name, c in zip(names, filled, strict=True)])


def _rise(*columns: Array) -> bool:
    return bool((np.diff(columns) > 0).all())


def _saturates(H: Array, B: Array) -> bool:
    if len(H) < 3 or not _rise(H, B):
        return False
    slopes = np.diff(B) / np.diff(H)
    return bool(slopes.max() > SATURATING * slopes[-1])
