"""Losses that differ at equal conditions are of different specimens, and must not be merged."""

import numpy as np
import polars as pl

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.reversals import Indices
from hystfmu.training.data import Periods
from hystfmu.training.readers.selection import listed
from hystfmu.training.readers.table import Table

# Losses at equal conditions contradict each other past this ratio. Fewer such pairs may be a measurement's scatter.
CONTRADICTING, FEWEST_CONTRADICTIONS = 1.3, 3
_MOST_COMPARED = 200_000


def check_one_specimen(table: Table, rows: Periods) -> None:
    """Refuse losses that differ at equal conditions, where a column that was not read tells why."""
    unread = [each for each in table.columns if each not in table.used and each.cells.shape == (len(table),)]
    if not unread or not np.isfinite(rows.P).any():
        return
    lower, higher = _contradictions(_conditions_of(rows), rows.P)
    for column in unread if len(lower) >= FEWEST_CONTRADICTIONS else ():
        cells = column.cells
        texts = np.asarray(cells.fill_null("") if isinstance(cells, pl.Series) else cells).astype(str)
        if len(set(texts)) <= len(table) / 3 and (texts[lower] != texts[higher]).all():
            raise InputError(
                f"{table.source}: the losses at equal conditions differ with {column.name}. "
                f"Choose one of {listed(texts)} with --where {column.key}=VALUE"
            )


def check_tables_agree(tables: list[Periods]) -> None:
    """Refuse tables of one file whose losses differ at equal conditions: what tells them apart was not understood."""
    short = [each for each in tables if each.ideal and len(each) <= _MOST_COMPARED]
    if len(short) < 2:
        return
    conditions = np.concatenate([_conditions_of(each) for each in short])
    P, numbers = np.concatenate([each.P for each in short]), np.repeat(range(len(short)), list(map(len, short)))
    lower, higher = _contradictions(conditions, P)
    if np.count_nonzero(numbers[lower] != numbers[higher]) >= FEWEST_CONTRADICTIONS:
        raise InputError(
            f"{short[numbers[higher[0]]].source}: several tables give other losses at the same conditions. Put a line "
            "such as f = 50 Hz or T = 100 °C above each, or read one of them"
        )


def _conditions_of(rows: Periods) -> Array:
    bias = rows.H_dc if rows.B_dc is None else rows.B_dc
    return np.column_stack([rows.B[:, :: rows.B.shape[1] // 8], rows.f, np.nan_to_num(rows.T_degC), rows.H_dc, bias])


def _contradictions(conditions: Array, P: Array) -> tuple[Indices, Indices]:
    """The pairs of rows that have equal `conditions`, (rows, n), and yet a lower and a clearly higher loss."""
    order = np.lexsort((P, *conditions.T))
    lower, higher = order[:-1], order[1:]
    differ = (conditions[lower] == conditions[higher]).all(axis=1) & (P[higher] > CONTRADICTING * P[lower])
    return lower[differ], higher[differ]
