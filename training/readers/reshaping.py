"""Tables that are laid out for the eye or by a simulator, brought to one column for each quantity."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from hystfmu.training.readers import conditions, units
from hystfmu.training.readers.table import FLUXES, Column, Table

# A higher temperature in a title is that of an anneal or of the Curie point.
HOTTEST_CORE = 250.0


def with_conditions(table: Table, stated: conditions.Stated) -> Table:
    """With those of these conditions that it has no column for."""
    for name, (value, unit) in stated.items():
        if name == "density":
            table.options = replace(table.options, density=conditions.in_si(name, value, unit))
        elif not _has_column(table, name):
            table.columns.append(Column.of_condition(name, np.array([conditions.in_si(name, value, unit)])))
    return table


def with_what_titles_state(table: Table) -> Table:
    """A table takes what it lacks from lines such as `N87 at 100 °C` or `Loss in W/kg`, unless an option gives it."""
    for title in table.titles[::-1]:
        for name, (value, unit) in conditions.in_title(title).items():
            is_lacking = getattr(table.options, name, None) is None and not _has_column(table, name)
            if is_lacking and _is_of_the_rows(table, title, name, conditions.in_si(name, value, unit)):
                with_conditions(table, {name: (value, unit)})
                table.remarks.append(f"The title's {value:g} {unit} was taken for all rows.")
        stated = {units.known_unit(each, "W/m³") for each in re.findall(r"\b[mk]?W ?/ ?[\w^]+", title)} - {None}
        for k, column in enumerate(table.columns):
            if column.quantity == "P" and not column.unit and len(stated) == 1:
                table.columns[k] = replace(column, unit=str(stated.pop()))
                table.remarks.append(f"The losses were taken in the title's {table.columns[k].unit}.")
    return table


def with_conditions_in_cells(table: Table) -> Table:
    """A column of conditions may give its unit in each cell, or a value only where that changes, as merged cells do."""
    for k, column in enumerate(table.columns):
        if column.quantity not in ("f", "T_degC") or not isinstance(column.cells, pl.Series) or table.is_empty(column):
            continue
        cells = column.cells.str.strip_chars().replace("", None)
        given = cells.is_not_null().to_numpy()
        if len(given) > 2 and given[0] and not (given[1:] & given[:-1]).any():
            cells = cells.forward_fill()
            table.columns[k] = replace(column, cells=cells)
            table.remarks.append(f"Each value of {column.name} was taken for the empty cells below it too.")
        if not cells.has_nulls() and conditions.in_heading(cells[0]):
            stated = {cell: conditions.in_heading(cell).get(column.quantity) for cell in cells.unique()}
            values = {cell: conditions.in_si(column.quantity, *each) for cell, each in stated.items() if each}
            if len(values) == len(stated):
                table.columns[k] = Column.of_condition(column.quantity, np.array([values[cell] for cell in cells]))
    return table


def _has_column(table: Table, name: str) -> bool:
    quantities = FLUXES if name == "B_peak" else (name,)
    return any(column.quantity in quantities for column in table.columns) or bool(table.named(name))


def _is_of_the_rows(table: Table, title: str, name: str, value: float) -> bool:
    quantities = {column.quantity for column in table.columns}
    if name == "T_degC":
        return "curie" not in title.lower() and value <= HOTTEST_CORE and bool(quantities & {"P", "H", "v"})
    # Above a curve, a frequency among other words may be that of the sampling.
    is_of_loop = name == "f" and "H" in quantities and "t" not in quantities and conditions.is_all_conditions(title)
    return "P" in quantities or is_of_loop


def side_by_side(table: Table) -> list[Table]:
    """A new table begins where the first heading comes again, or where the columns change their length."""
    x = table.options.x
    if any(not isinstance(column.cells, pl.Series) for column in table.columns):
        return [table]
    if x is not None:
        starts = [k for k, column in enumerate(table.columns) if column.name == x]
        parts = pairwise([*starts, len(table.columns)])
        return [_side(table, table.columns[a:b]) for a, b in parts] if len(starts) > 1 and not starts[0] else [table]
    sides: list[list[Column]] = [[]]
    after_gap = False
    for column in table.columns:
        if column.is_headless and table.is_empty(column):
            after_gap = True
            continue
        known = [_bare(each).quantity for each in sides[-1]]
        quantity = _bare(column).quantity
        repeats = quantity in (known if after_gap else known[:1]) and quantity not in (None, "t", "v", "i", "P")
        may_begin = quantity and (after_gap or (quantity in known and quantity in FLUXES))
        if len(known) > 1 and (repeats or (may_begin and column.filled.sum() != sides[-1][0].filled.sum())):
            sides.append([])
        sides[-1].append(column)
        after_gap = False
    if len(sides) == 1 or min(map(len, sides)) < 2:
        return [table]
    return [_side(table, columns) for columns in sides]


def _bare(column: Column) -> Column:
    """As its heading would be without a condition."""
    if column.quantity or not conditions.in_title(column.heading):
        return column
    return Column.headed(conditions.without_conditions(column.heading), column.cells)


def _side(table: Table, columns: list[Column]) -> Table:
    stated = [conditions.in_title(column.heading) for column in columns]
    shared = stated[-1] if all(each in ({}, stated[-1]) for each in stated) else {}
    side = table.rebuilt(list(map(_bare, columns)) if shared else columns, table.rows)
    side.keep_rows(np.any([each.filled for each in columns], axis=0))
    return with_conditions(side, shared)


def with_one_time(table: Table) -> Table:
    """From a time column before each signal. Where those differ, all signals are interpolated at all the times."""
    is_clock = [column.quantity == "t" for column in table.columns]
    if sum(is_clock) < 2 or not is_clock[0] or any(column.is_matrix for column in table.columns):
        return table
    table.replace_columns(replace(column, number=k) for k, column in enumerate(table.columns, 1))
    clocks = [column for column in table.columns if column.quantity == "t"]
    times = {clock: table.si(clock, allow_empty=True) for clock in clocks}
    if all(np.array_equal(t, times[clocks[0]]) for t in times.values()):
        table.columns = [column for column in table.columns if column not in clocks[1:]]
        return table
    for t in times.values():
        table.require(~(np.diff(t, prepend=-np.inf) < 0), "time runs backwards. Sort the rows by time")
    first, last = max(np.nanmin(t) for t in times.values()), min(np.nanmax(t) for t in times.values())
    common = np.unique(np.concatenate([t[(first <= t) & (t <= last)] for t in times.values()]))
    if len(common) < 2:
        raise table.error(None, "the signals' times do not overlap. Export them over the same time")
    columns, t = [Column(clocks[0].name, "s", common, "t")], times[clocks[0]]
    for column in table.columns:
        if column in clocks:
            t = times[column]
        elif not table.is_empty(column):
            values, timed = table.numbers(column, allow_empty=True), np.isfinite(t)
            table.require(np.isfinite(values) == timed, f"{column.name} has a gap. Fill in the value and its time")
            columns.append(replace(column, cells=np.interp(common, t[timed], values[timed]) / column.scale))
    nearest = np.searchsorted(times[clocks[0]], common).clip(max=len(table) - 1)
    table.columns, table.rows, table.resampled = columns, table.rows[nearest], True
    return table
