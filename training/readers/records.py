"""Where one record of a table ends and the next begins."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from hystfmu.floats import Array
from hystfmu.loss.reversals import Indices
from hystfmu.training.data import Mask
from hystfmu.training.readers.conditions import FALLING, RISING
from hystfmu.training.readers.mending import as_whole_loop, kind_of, without_drift
from hystfmu.training.readers.table import Column, Table

FEWEST_POINTS = 8
# A change of a condition from one row to the next that begins a new record: in °C, and as a share of the others.
TEMPERATURE_STEP, CONDITION_STEP = 2.0, 0.02


def sort_alternating_rows(table: Table) -> None:
    """Bring each record's rows together, where a few values of a condition take turns from row to row."""
    for column in _conditions(table):
        values = table.si(column, allow_empty=True)
        count = len(np.unique(values[:1000]))
        takes_turns = 1 < count <= len(values) / FEWEST_POINTS and np.array_equal(values[count:], values[:-count])
        if takes_turns and _steps(column, values).all():
            return table.keep_rows(np.argsort(values, kind="stable"))


def split_records(table: Table, x: Array, y: Array, magnetic: bool) -> Iterator[tuple[str, Indices, Indices | int]]:
    """Each record's name, the table row of each of its points, and the index of its values in x and y."""
    rows = np.arange(len(table))
    if x.ndim > 1:
        yield from ((f", row {row + 1}", np.full(x.shape[1], row), int(row)) for row in rows)
        return
    branch, changes = table.named("branch"), dict(known_changes(table))
    changed = np.any([np.zeros(len(table) - 1, bool), *changes.values()], axis=0)
    if magnetic and not branch:
        others = [each for each in table.columns if each not in table.used or each in _conditions(table)]
        for column in (each for each in others if each.cells.shape == x.shape):
            more = np.diff(pl.Series(column.cells).rle_id().to_numpy()) != 0
            if _parts_whole_curves(more, changed, x, y):
                changes[column], changed = more, changed | more
                if column not in table.used:
                    table.remarks.append(f"The column {column.name} separates the records. It has no other effect.")
        if _parts_whole_curves(after_empty_row := np.diff(table.rows) > 1, changed, x, y):
            changed |= after_empty_row
    names = {column.name: table.text(column) for column in changes}
    for part in np.split(rows, np.flatnonzero(changed) + 1):
        order = _round_the_branches(table, branch, x, y, part) if branch else part
        yield "".join(f", {name} {labels[part[0]]}" for name, labels in names.items()), order, order


def _conditions(table: Table) -> list[Column]:
    found = filter(None, map(table.find, ("T_degC", "f", "H_dc", "B_dc")))
    return [column for column in found if column.cells.shape == (len(table),) and not table.is_empty(column)]


def _steps(condition: Column, values: Array) -> Mask:
    if condition.quantity == "T_degC":
        return np.abs(np.diff(values)) >= TEMPERATURE_STEP
    return np.abs(np.diff(values)) > CONDITION_STEP * np.maximum(np.abs(values[1:]), np.abs(values[:-1]))


def _edges(changed: Mask) -> Indices:
    return np.flatnonzero(np.pad(changed, 1, constant_values=True))


def known_changes(table: Table) -> Iterator[tuple[Column, Mask]]:
    """The labels and conditions that change, and between which rows they do."""
    if label := table.named("measurement") or table.named("curve") or table.named("loop"):
        labels = table.text(label)
        if (changed := labels[1:] != labels[:-1]).any() and not changed.all():  # a label on each row only counts them
            yield label, changed
    for column in _conditions(table):
        changed = _steps(column, table.si(column, allow_empty=True))
        # A condition that is logged as it varies belongs to one record.
        if changed.any() and np.diff(_edges(changed)).min() >= FEWEST_POINTS:
            yield column, changed


def _parts_whole_curves(changed: Mask, known: Mask, H: Array, B: Array) -> bool:
    """Whether these changes, beside the known ones, lie between whole curves, and not between a loop's branches."""
    edges = _edges(changed | known)
    if not (changed & ~known).any() or np.diff(edges).min() < FEWEST_POINTS:
        return False
    are_whole = all(_is_whole(H[a:b], B[a:b]) for a, b in pairwise(edges))
    return are_whole and not any(as_whole_loop(H[a:b], B[a:b]) for a, b in pairwise(_edges(known)))


def _is_whole(H: Array, B: Array) -> bool:
    if not (np.ptp(H) and np.ptp(B)):
        return False
    return kind_of(H, B) != "sequence" or bool(as_whole_loop(H, B)) or without_drift(H, B, None) is not None


def _round_the_branches(table: Table, branch: Column, x: Array, y: Array, rows: Indices) -> Indices:
    """The order of a loop that is listed as two branches: down from the upper tip, then up again."""
    names = np.char.lower(table.text(branch))
    up, down = np.isin(names, RISING), np.isin(names, FALLING)
    if not (up | down).any() and len(set(names[rows])) == 2:  # the branch that lies lower is the rising one
        up = names == min(set(names[rows]), key=lambda name: _height(x, y, rows[names[rows] == name]))
        down = ~up
    table.require(up | down, f"{branch.name} must be rising or falling")
    if up[rows].all() or down[rows].all():
        raise table.error(None, "the loop has only one branch. Add the other")
    order = rows[np.argsort(x[rows], kind="stable")]
    return np.concatenate([order[down[order]][::-1], order[up[order]]])


def _height(x: Array, y: Array, rows: Indices) -> float:
    order = rows[np.argsort(x[rows])]
    return float(np.interp((x.max() + x.min()) / 2, x[order], y[order]))
