"""Records of a response against a drive: loops, commutation curves and any other sequence."""

import re

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.reversals import Indices
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Mask, Measurements, loop_area
from hystfmu.training.readers import limits, units
from hystfmu.training.readers.mending import PUT_TOGETHER, Kind, as_commutation, as_whole_loop, kind_of, without_drift
from hystfmu.training.readers.records import FEWEST_POINTS, sort_alternating_rows, split_records
from hystfmu.training.readers.table import Column, Table

# A record whose temperature varies by more than this, in K, gets a note.
WIDE_TEMPERATURES = 5.0
# Only tape-wound cores are steeper than this. With H in oersted, ferrites and steels seem to be.
STEEPEST_WITHOUT_UNIT = 100_000
_CGS = r"(?i)\b(k?Oe|oersteds?|cgs)\b"
_FIELD_IN_TESLA = r"(?i)(mu|[µμu])_?0[ *·_]?h"
_POLARISATION = (
    r"(?i)j|(m|b_?i|(mu|[µμu])_?0[ *·_]?m|4[ *·]?(pi|π)[ *·]?m)s?(?![a-z])|.*(polari[sz]|magneti[sz]ation|intrinsic)"
)


def read_curves(table: Table) -> Measurements | None:
    if _pair(table):
        sort_alternating_rows(table)
    pair = _pair(table)
    if pair is None:
        return None
    limits.check(table.source, int(np.prod(pair[0].cells.shape)), limits.POINTS, "points")
    if _drop_repeated_instants(table, *pair):
        return read_curves(table)
    x, y = pair
    if _is_flux(x) and _is_field(y):
        raise InputError(f"{table.source}: --x and --y are swapped. x is the field H, and y the flux density")
    field_and_flux = _field_and_flux(table, x, y)
    magnetic = field_and_flux is not None
    xs, ys = field_and_flux or (table.numbers(x, waveforms=True), table.numbers(y, waveforms=True))
    if xs.shape != ys.shape:
        raise InputError(f"{table.source}: {x.name} has the shape {xs.shape}, but {y.name} {ys.shape}")
    if magnetic and _is_polarisation(y):
        ys = ys + MU0 * xs
    T, is_test = table.temperatures(), marked_for_test(table)
    records = list(split_records(table, xs, ys, magnetic))
    t = None if x.is_matrix else table.times(restarts=[rows.min() for _, rows, _ in records])
    curves = []
    if not magnetic and (_is_field(x) or _is_flux(x) or _is_flux(y) or not (x.unit and y.unit)):
        table.remarks.append("The data was not taken for H and B. If it is, give the units: --unit x=A/m --unit y=T.")
    for name, rows, points in records:
        X, Y = xs[points], ys[points]
        _check_points(table, rows, X, Y)
        time = _time_base(table, None if t is None else t[points], rows)
        kind: Kind = "sequence"
        if magnetic:
            X, Y, rows, kind = _mended(table, x, rows, X, Y, time)
            _check_magnetic(table, x, rows, X, Y, kind, timed=time is not None)
            _check_unit_of_field(table, x, y, X, Y)
        if time is None and kind == "loop" and (f := _frequency(table, rows)):
            steps = len(X) - bool(X[0] == X[-1] and Y[0] == Y[-1])
            time = evenly_timed(len(X), 1 / (f * steps))
            table.remarks.append("The points of each loop were taken to be evenly spaced in time, over one period.")
        labels = ("H", "B", "A/m", "T") if magnetic else (x.name, y.name, x.unit, y.unit)
        T_degC = None if np.isnan(T).any() else float(T[rows].mean())
        if np.ptp(T[rows]) > WIDE_TEMPERATURES:
            table.remarks.append(f"Temperatures of {T[rows].min():g} to {T[rows].max():g} °C were taken by their mean.")
        curves.append(
            Curve(X, Y, kind, magnetic, time, T_degC, *labels, bool(is_test[rows].any()), table.source + name)
        )
    return Measurements(tuple(curves))


def _mended(
    table: Table, field: Column, rows: Indices, H: Array, B: Array, t: Array | None
) -> tuple[Array, Array, Indices, Kind]:
    """H and B as a whole loop without drift or as a rising curve, the row of each point, and which of those it is."""
    if t is None and (loop := as_whole_loop(H, B)):
        H, B = loop
        rows = np.resize(rows, len(H))
        table.remarks.append(PUT_TOGETHER)
    elif not field.is_matrix and (closed := without_drift(H, B, t)) is not None:
        table.remarks.append(f"B drifted by {np.ptp(B - closed):.3g} T. That was taken out as a steady drift.")
        B = closed
    if t is None and not field.is_matrix and (tips := as_commutation(H, B)):
        return *tips, rows, "commutation"
    return H, B, rows, "commutation" if field.quantity == "H_peak" else kind_of(H, B)


def _field_and_flux(table: Table, x: Column, y: Column) -> tuple[Array, Array] | None:
    """H in A/m, and B or the polarisation in T, if that is what the columns hold."""
    are_nodes = (units.node_of(x.name), units.node_of(y.name)) == ("h", "b")
    in_tesla = re.match(_FIELD_IN_TESLA, x.name) and _is_flux(x)
    is_magnetisation = _is_polarisation(y) and _is_field(y)
    if not (are_nodes or ((_is_field(x) or in_tesla) and (_is_flux(y) or is_magnetisation))):
        return None
    H = table.si(x, "T", waveforms=True) / MU0 if in_tesla else table.si(x, "A/m", waveforms=True)
    return H, MU0 * table.si(y, "A/m", waveforms=True) if is_magnetisation else table.flux_density(y, waveforms=True)


def _drop_repeated_instants(table: Table, x: Column, y: Column) -> bool:
    """A simulator writes the instant of an event twice, and the drive or the response stays where it is."""
    time = table.find("t")
    if time is None or x.is_matrix or y.is_matrix or not (repeated := np.diff(table.si(time)) == 0).any():
        return False
    stays = [np.abs(np.diff(values)) <= 1e-6 * np.ptp(values) for values in map(table.numbers, (x, y))]
    repeated &= stays[0] | stays[1]
    if repeated.any():
        table.keep_rows(np.append(True, ~repeated))
        table.remarks.append(f"{repeated.sum():,} rows that repeat an instant were left out.")
    return bool(repeated.any())


def marked_for_test(table: Table) -> Mask:
    column = table.find("is_test")
    if column is None:
        return np.zeros(len(table), bool)
    marks = np.broadcast_to(np.char.lower(table.text(column)), len(table))
    yes, no = np.isin(marks, ("true", "1", "1.0", "yes")), np.isin(marks, ("false", "0", "0.0", "no", ""))
    table.require(yes | no, f"{column.name} must be 0 or 1")
    return yes


def reversed_probe(column: Column) -> str:
    return f"The current probe or a winding is reversed: change the sign with --scale {column.key}=-1"


def evenly_timed(count: int, dt: float, first: int = 0) -> Array:
    return (dt * np.arange(first, first + count)).astype(float)


def check_even(table: Table, t: Array, rows: Indices) -> None:
    """Refuse a hole in a record that is otherwise evenly sampled."""
    steps = np.diff(t) / (np.median(np.diff(t)) or np.inf)
    # A simulator's long steps come with short ones.
    if np.mean(np.abs(steps - 1) < 0.2) > 0.9 and steps.max() > 2.5 and steps.min() > 0.1:
        problem = f"there is a gap of {steps.max():.0f} time steps before this row"
        raise table.error(rows[steps.argmax() + 1], f"{problem}. Restore the rows, or split the file there")


def _pair(table: Table) -> tuple[Column, Column] | None:
    options = table.options
    x = table.find("H", "H_peak") if options.x is None else table.named(options.x)
    flux = ("B_peak", "J_peak") if x and x.quantity == "H_peak" else ("B", "J", "M")
    y = table.find(*flux) if options.y is None else table.named(options.y)
    if x is None or y is None or (x.quantity == "H_peak" and table.find("P")):  # or a tester's summary
        return None
    if x is y:
        raise InputError(f"{table.source}: --x and --y both mean the column {x.name}")
    return x, y


def _is_field(column: Column) -> bool:
    return column.quantity in ("H", "H_peak") or units.known_unit(column.unit, "A/m") is not None


def _is_flux(column: Column) -> bool:
    return column.quantity in ("B", "J", "B_peak", "J_peak") or units.known_unit(column.unit, "T") is not None


def _is_polarisation(column: Column) -> bool:
    """Also under a longer name, such as J_corr, and as a magnetisation in tesla."""
    named = re.match(_POLARISATION, column.name)
    return column.quantity in ("J", "J_peak", "M") or (column.quantity is None and named is not None)


def _frequency(table: Table, rows: Indices) -> float | None:
    """A loop at 0 Hz, or with an empty cell, is a slow one."""
    column = table.find("f")
    if column is None or table.is_empty(column):
        return table.options.f
    f = float(table.si(column, allow_empty=True)[rows].mean())
    return f if f > 0 else None


def _time_base(table: Table, t: Array | None, rows: Indices) -> Array | None:
    if t is not None:
        check_even(table, t, rows)
        return t
    dt = table.find("dt")
    step = table.options.dt if dt is None else table.si(dt)[rows[0]]
    if step is not None and step <= 0:
        raise table.error(rows[0], "the time between samples must be positive")
    return None if step is None else evenly_timed(len(rows), step)


def _check_points(table: Table, rows: Indices, x: Array, y: Array) -> None:
    if len(x) < FEWEST_POINTS:
        raise table.error(rows[-1], f"{len(x)} points are too few. Give at least {FEWEST_POINTS}, over a whole cycle")
    if not (np.ptp(x) and np.ptp(y)):
        raise table.error(None, "the drive or the response never changes. Choose the columns with --x and --y")


def _check_magnetic(table: Table, field: Column, rows: Indices, H: Array, B: Array, kind: str, timed: bool) -> None:
    where = rows[0] if field.is_matrix else None
    if np.cov(H, B)[0, 1] < 0:
        raise table.error(where, f"B falls as H rises, so the loop runs the wrong way. {reversed_probe(field)}")
    permeability = np.ptp(B) / np.ptp(H) / MU0
    if not 0.9 < permeability < 3e6:
        why = f"the relative permeability would be {permeability:.2g}"
        raise table.implausible(field, where, why, ", check that of B, or check whether the columns are swapped")
    if not timed and len(H) > 30:
        steps = np.abs(np.diff([H, B]))
        around = np.maximum(steps[:, :-2], steps[:, 2:])
        jumps = (steps[:, 1:-1] > 6 * around).all(axis=0) & (steps[1, 1:-1] > 0.1 * np.ptp(B))
        jumps |= (steps[0, 1:-1] > 0.8 * np.ptp(H)) & (steps[:, 1:-1] > 2 * around).all(axis=0)
        if jumps.any():
            cure = "Restore the missing rows, or put each record in its own file"
            raise table.error(rows[jumps.argmax() + 2], f"H and B jump over a gap before this row. {cure}")
    cycles = np.abs(np.diff(B)).sum() / (2 * np.ptp(B))
    # An open record encloses an area with its chord, which says nothing about its direction.
    if (kind == "loop" or cycles > 3) and loop_area(H, B) < -1e-3 * np.ptp(H) * np.ptp(B):
        cure = "Check whether the columns of H and B are swapped, or the rows are in reverse order"
        raise table.error(where, f"the loop runs the wrong way, clockwise, and so would give energy. {cure}")


def _check_unit_of_field(table: Table, field: Column, flux: Column, H: Array, B: Array) -> None:
    """A field with no unit is in A/m, unless something speaks for oersted."""
    if field.unit:
        return
    cure = ", such as Oe, or A/m if that is right"
    if units.known_unit(flux.unit, "T") in ("G", "kG") or re.search(_CGS, " ".join(table.titles)):
        raise table.implausible(field, None, f"the file has cgs units, and none for {field.name}", cure)
    # The way of B through the middle half of its range, over that of H. Noise in H only lowers it.
    middle = np.abs((B[1:] + B[:-1] - B.max() - B.min()) / 2) < np.ptp(B) / 4
    way_of_H, way_of_B = np.abs(np.diff([H, B]))[:, middle].sum(axis=1)
    if way_of_B > STEEPEST_WITHOUT_UNIT * MU0 * way_of_H > 0:
        why = f"in A/m, the relative permeability would reach {way_of_B / way_of_H / MU0:,.0f}"
        raise table.implausible(field, None, why, cure)
