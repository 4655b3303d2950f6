"""The rows of a table that belong to one material, or to one value of another column."""

import numpy as np

from hystfmu.errors import InputError
from hystfmu.training.data import Mask
from hystfmu.training.readers.table import Column, Table

_MOST_LISTED = 40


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
    table.keep_rows(keep)
    return table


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
        raise InputError(f"{table.source}: choose one of {listed(texts)} with {option}")
    return found


def listed(texts: np.ndarray) -> str:
    values = list(dict.fromkeys(texts.tolist()))
    return ", ".join(values[:_MOST_LISTED]) + (", …" if len(values) > _MOST_LISTED else "")
