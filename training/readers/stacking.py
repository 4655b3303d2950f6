"""Tables with a column for each frequency, temperature, amplitude, bias or branch, brought to one long table."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from hystfmu.floats import Array
from hystfmu.training.readers import conditions, units
from hystfmu.training.readers.table import FLUXES, Column, Table

# What tells the columns of one quantity apart: pairs such as ("f", 50.0) or ("branch", "rising").
Labels = tuple[tuple[str, float | str], ...]
_NO_VALUE = r"^\s*([-–—]+|(?i:n/?a))\s*$"


def stacked(table: Table) -> Table:
    """From headings such as `Ps 50 Hz`, `B at 100 °C` or `B rising`. Empty cells and dashes are left out."""
    labelled = _labelled_columns(table)
    quantities = {bare.quantity for _, bare in labelled.values()}
    label_names = {name for labels, _ in labelled.values() for name, _ in labels}
    shared = [column for column in table.columns if column not in labelled]
    if "P" in quantities and not (quantities | label_names | {each.quantity for each in shared}) & set(FLUXES):
        # Steel makers head the column of the flux density with its unit alone.
        shared = [Column("B", "T", each.cells, "B") if each.heading == "T" else each for each in shared]
    shared_quantities = {column.quantity for column in shared}
    present = quantities | label_names | shared_quantities
    are_losses = "P" in quantities and present & set(FLUXES)
    # In `B at 800 A/m` the field is no bias.
    has_curve = "H" in present and present & {"B", "J"}
    are_curves = has_curve and quantities & {"B", "J", "H"} and label_names <= {"f", "T_degC", "branch"}
    if not (are_losses or are_curves) or quantities & shared_quantities or table.options.y is not None:
        return table

    groups = _groups(table, labelled, "P" if are_losses else None)
    bares = [labelled[column][1] for column in next(iter(groups.values()))]
    values = [np.concatenate([_values(table, each) for each in alike]) for alike in zip(*groups.values(), strict=True)]
    leading = next(k for k, bare in enumerate(bares) if bare.quantity in (("P",) if are_losses else ("B", "J", "H")))
    filled = np.flatnonzero(np.isfinite(values[leading]))
    if not len(filled):
        raise table.error(None, f"the columns of {bares[leading].name} are empty. Fill in their values")
    which, rows = np.divmod(filled, len(table))
    shared += [each for each in labelled if not any(each in group for group in groups.values())]
    columns = [table.at_rows(each, rows) for each in shared]
    columns += [replace(bare, cells=each[filled]) for bare, each in zip(bares, values, strict=True)]
    for name in sorted(label_names - shared_quantities):
        cells = np.array([dict(labels)[name] for labels in groups])[which]
        columns.append(Column(name, "", cells) if name == "branch" else Column.of_condition(name, cells))
    if repeated := label_names & shared_quantities - {None}:
        raise table.error(None, f"both a column and the headings give {repeated.pop()}. Remove one")
    return table.rebuilt(columns, table.rows[rows])


def _groups(
    table: Table, labelled: dict[Column, tuple[Labels, Column]], needed: str | None
) -> dict[Labels, list[Column]]:
    """The columns under each of the labels that have the `needed` quantity. Only what all of those have counts."""
    by_labels: dict[Labels, dict[tuple[str | None, str], Column]] = {}
    for column, (labels, bare) in labelled.items():
        if by_labels.setdefault(labels, {}).setdefault((bare.quantity, bare.unit), column) is not column:
            raise table.error(None, f"the heading {column.heading} comes twice. Give each column its own conditions")
    kept = {
        labels: group
        for labels, group in by_labels.items()
        if not needed or any(quantity == needed for quantity, _ in group)
    }
    common = [kind for kind in next(iter(kept.values())) if all(kind in group for group in kept.values())]
    # Of a quantity that is given in several units, the first counts.
    units_of = dict(reversed(common))
    if not units_of or (needed and needed not in units_of) or len({tuple(dict(labels)) for labels in kept}) > 1:
        raise table.error(None, "the columns differ in their units or conditions. Head them all alike")
    return {labels: [group[kind] for kind in common if kind in units_of.items()] for labels, group in kept.items()}


def _labelled_columns(table: Table) -> dict[Column, tuple[Labels, Column]]:
    """The labels of each column that has some, and the column as it would be without them."""
    found = {}
    for column in table.columns:
        stated = conditions.in_heading(column.heading)
        stated.pop("density", None)
        labels: dict[str, float | str] = {name: conditions.in_si(name, *stated[name]) for name in sorted(stated)}
        heading = conditions.without_conditions(column.heading)
        if branch := conditions.BRANCH.search(heading):
            labels["branch"] = branch[1]
            heading = re.sub(r"\(\s*\)|\[\s*\]", "", heading.replace(branch[0], "")).strip(" _,")
        if labels and not column.is_matrix:
            found[column] = tuple(labels.items()), Column.headed(heading, column.cells)
    if not any(bare.quantity == "P" for _, bare in found.values()):
        found = {column: (labels, _as_loss(bare)) for column, (labels, bare) in found.items()}
    return {column: (labels, bare) for column, (labels, bare) in found.items() if bare.quantity}


def _as_loss(bare: Column) -> Column:
    """A heading of losses may hold only their unit beside its condition, or nothing."""
    unit = units.known_unit(bare.unit or bare.name, "W/m³")
    return Column("P", unit or "", bare.cells, "P") if unit or not bare.heading else bare


def _values(table: Table, column: Column) -> Array:
    if isinstance(column.cells, pl.Series):
        column = replace(column, cells=column.cells.str.replace(_NO_VALUE, ""))
    # The scale of a whole quantity applies to the new column.
    return table.numbers(replace(column, scale=1.0) if column.quantity else column, allow_empty=True)
