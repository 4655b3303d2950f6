"""The rows of a table that belong to one material, or to one value of another column."""

from dataclasses import replace

import numpy as np
import polars as pl

from hystfmu.errors import InputError
from hystfmu.loss.reversals import Indices
from hystfmu.training.data import Mask
from hystfmu.training.readers.table import Column, Table

_MOST_LISTED = 40
# Losses at equal conditions contradict each other past this ratio. Fewer such pairs may be a measurement's scatter.
CONTRADICTING, FEWEST_CONTRADICTIONS = 1.3, 3


def selected(table: Table) -> Table:
    """Only the rows that the options `material` and `where` ask for. Each restart of the time begins a run."""
    wanted: dict[Column, object] = {}
    if "run" in table.options.where and not table.named("run") and (time := table.find("t")):
        runs = 1 + np.cumsum(np.diff(table.si(time), prepend=-np.inf) < 0)
        table.columns.append(Column("run", "", runs))
    for name, value in table.options.where.items():
        if column := table.named(name):
            table.matched_keys.add(name)
            wanted[column] = value
    if material := table.named("material"):
        names = table.text(material)
        table.require(names != "", "the material has a gap. Fill in the value, or delete the row")
        if len(set(np.char.lower(names))) > 1:
            wanted[material] = table.options.material
    if not wanted:
        return table
    keep = np.logical_and.reduce([_matches(table, column, value) for column, value in wanted.items()])
    if not keep.any():
        raise InputError(f"{table.source}: no row has all of the values that were chosen")
    keep_rows(table, keep)
    return table


def keep_rows(table: Table, keep: Mask | Indices) -> None:
    """Those that `keep` marks, or those that it lists, in its order."""
    rows = np.arange(len(table))[keep]
    kept = {column: replace(column, cells=_cells(column, rows, len(table))) for column in table.columns}
    table.columns, table.rows = list(kept.values()), table.rows[keep]
    table.used = {kept[column] for column in table.used}


def _cells(column: Column, rows: Indices, count: int) -> pl.Series | np.ndarray:
    """A column may have one value for all rows."""
    return column.cells[rows] if len(column.cells) == count else column.cells


def _matches(table: Table, column: Column, value: object) -> Mask:
    texts = np.broadcast_to(table.text(column), len(table))
    found = np.char.lower(texts) == str(value).lower()
    if value is not None and not found.any():
        try:
            found = np.isclose(table.numbers(column, allow_empty=True), float(str(value)), rtol=1e-6, atol=0)
        except ValueError:
            found = np.zeros(len(table), bool)
    if value is None or not found.any():
        option = "--material" if column is table.named("material") else f"--where {column.key}=VALUE"
        raise InputError(f"{table.source}: choose one of {_listed(texts)} with {option}")
    return found


def _listed(texts: np.ndarray) -> str:
    values = list(dict.fromkeys(texts.tolist()))
    return ", ".join(values[:_MOST_LISTED]) + (", …" if len(values) > _MOST_LISTED else "")


def contradictions(conditions: np.ndarray, P: np.ndarray) -> tuple[Indices, Indices]:
    """The pairs of rows that have equal `conditions`, (rows, n), and yet a lower and a clearly higher loss."""
    order = np.lexsort((P, *conditions.T))
    lower, higher = order[:-1], order[1:]
    differ = (conditions[lower] == conditions[higher]).all(axis=1) & (P[higher] > CONTRADICTING * P[lower])
    return lower[differ], higher[differ]


def check_one_specimen(table: Table, conditions: np.ndarray, P: np.ndarray) -> None:
    """Refuse losses that differ at equal conditions, where a column that was not read tells why."""
    unread = [each for each in table.columns if each not in table.used and each.cells.shape == (len(table),)]
    if not unread or not np.isfinite(P).any():
        return
    lower, higher = contradictions(conditions, P)
    for column in unread if len(lower) >= FEWEST_CONTRADICTIONS else ():
        cells = column.cells
        texts = np.asarray(cells.fill_null("") if isinstance(cells, pl.Series) else cells).astype(str)
        if len(set(texts)) <= len(table) / 3 and (texts[lower] != texts[higher]).all():
            raise InputError(
                f"{table.source}: the losses at equal conditions differ with {column.name}. "
                f"Choose one of {_listed(texts)} with --where {column.key}=VALUE"
            )
