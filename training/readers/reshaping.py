"""Tables that are laid out for the eye or by a simulator, brought to one column for each quantity."""

from dataclasses import replace

import numpy as np

from hystfmu.training.readers import units
from hystfmu.training.readers.table import Column, Table


def _rebuilt(table: Table, columns: list[Column], rows: np.ndarray) -> Table:
    """Its columns have had their options applied, or are new."""
    return Table(table.source, columns, rows, table.options, table.decimal, table.assumed, told=table.told)


def with_losses_in_one_column(table: Table) -> Table:
    """From a column of losses for each frequency or temperature, such as `Ps 50 Hz`. Empty cells are left out."""
    stated = {column: units.stated_conditions(column.heading) for column in table.columns if not column.is_matrix}
    wide = [column for column, conditions in stated.items() if conditions.keys() & {"f", "T_degC"}]
    wide = [column for column in wide if units.is_loss_heading(column.name, column.unit)]
    others = [column for column in table.columns if column not in wide]
    has_flux = any(column.quantity in ("B", "J", "B_peak", "J_peak", "B_pp") for column in others)
    if not (wide and has_flux) or any(column.quantity == "P" for column in others):
        return table
    unit_names = {column.unit if units.known_unit(column.unit, "W/m³") else "" for column in wide}
    if len(unit_names) > 1 or len({frozenset(stated[column]) for column in wide}) > 1:
        raise table.error(None, "the columns of losses differ in their units or conditions. Head them all alike")
    P = np.concatenate([table.numbers(column, allow_empty=True) for column in wide])
    filled = np.flatnonzero(np.isfinite(P))
    source_rows, which = filled % len(table), filled // len(table)
    columns = [
        replace(column, cells=column.cells[source_rows]) if len(column.cells) == len(table) else column
        for column in others
    ]
    for name in stated[wide[0]]:
        values = np.array([units.in_si(name, *stated[column][name]) for column in wide])
        columns.append(Column(name, units.dimension_of(name), values[which], name))
    return _rebuilt(table, [*columns, Column("P", unit_names.pop(), P[filled], "P")], table.rows[source_rows])


def with_one_time(table: Table) -> Table:
    """From a time column before each signal. Where those differ, all signals are interpolated at all the times."""
    clocks = [column for column in table.columns if column.quantity == "t"]
    if len(clocks) < 2 or table.columns[0] is not clocks[0] or any(column.is_matrix for column in table.columns):
        return table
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
