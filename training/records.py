"""Curves as records of any drive x and response y, for the families that assume no physics."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import CellSpec, Port
from hystfmu.training.data import Curve, Mask, Measurements
from hystfmu.training.generators import play

MIN_SAMPLES = 16
MAX_SAMPLES = 2_000_000


@dataclass(frozen=True)
class DriveRecord:
    """A drive that follows the demagnetised state. `scored` marks the samples whose y a fit must match."""

    x: Array
    y: Array
    t: Array | None
    scored: Mask


class SignalInfo(TypedDict):
    """What a model keeps of its data, as JSON. Each list has the drive first and the response second."""

    names: list[str]
    labels: list[str]
    units: list[str]
    ranges: list[list[float]]
    period: float
    top_rate: float


def drive_records(data: Measurements, family: str) -> tuple[list[DriveRecord], SignalInfo]:
    """The records of `data`, which are timed only if all of its curves are."""
    curves = data.curves
    if all(curve.kind == "commutation" for curve in curves):
        raise InputError(f"{family} learns from a drive and its response in measured order: add a loop or a sequence")
    samples = sum(len(curve.x) for curve in curves)
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise InputError(f"{family} takes {MIN_SAMPLES} to {MAX_SAMPLES:,} samples, and the data has {samples:,}")
    if len(units := {(curve.x_unit, curve.y_unit) for curve in curves}) > 1:
        raise InputError(f"the curves have different units of x and y, {sorted(units)}: fit one kind at a time")
    for curve in curves:
        _check(curve)
    timed = all(curve.t is not None and len(curve.t) > 1 for curve in curves)
    records = [_record(curve, timed) for curve in curves]
    x, y = np.concatenate([curve.x for curve in curves]), np.concatenate([curve.y for curve in curves])
    if not (np.ptp(x) and np.ptp(y)):
        raise InputError(f"{family} needs a drive and a response that both vary: check the columns for x and y")
    period, top_rate = _pace(records, float(np.ptp(x))) if timed else (1.0, 0.0)
    first = curves[0]
    return records, SignalInfo(
        names=["H", "B"] if all(curve.magnetic for curve in curves) else ["x", "y"],
        labels=[first.x_label, first.y_label],
        units=[first.x_unit, first.y_unit],
        ranges=[[float(each.min()), float(each.max())] for each in (x, y)],
        period=period,
        top_rate=top_rate,
    )


def peaks(signals: SignalInfo) -> list[float]:
    """The largest magnitudes of the drive and of the response."""
    return [max(-low, high) for low, high in signals["ranges"]]


def cell_spec(family: str, signals: SignalInfo, states: tuple[Port, ...], settle: float) -> CellSpec:
    drive, response = map(Port, signals["names"], signals["units"], signals["labels"], peaks(signals))
    ranges = {name: (low, high) for name, (low, high) in zip(signals["names"], signals["ranges"], strict=True)}
    if settle:
        ranges["rate"] = (0.0, signals["top_rate"])
    return CellSpec(
        family, drive, response, states, ranges=ranges, period=signals["period"], settle=settle, monotone=False
    )


def reversals(x: Array, span: float) -> NDArray[np.intp]:
    """The samples at which `x` turns back by more than noise, for a drive whose range is `span`."""
    direction = np.sign(np.diff(play(x, [span / 50])[:, 0]))
    moving = np.flatnonzero(direction)
    return moving[:-1][np.diff(direction[moving]) != 0] + 1


def _check(curve: Curve) -> None:
    columns = [curve.x, curve.y] if curve.t is None else [curve.x, curve.y, curve.t]
    name = curve.source or "a curve"
    if not all(column.shape == (len(curve.x),) and column.size and np.isfinite(column).all() for column in columns):
        raise InputError(f"{name} needs columns of finite numbers, all of one length")
    if curve.t is not None and np.any(np.diff(curve.t) <= 0):
        raise InputError(f"the time of {name} must rise from each sample to the next")


def _record(curve: Curve, timed: bool) -> DriveRecord:
    t, scored = curve.t if timed else None, np.ones(len(curve.x), dtype=bool)
    if curve.kind != "loop":
        return DriveRecord(curve.x, curve.y, t, scored)
    # A loop is a settled cycle: one lap that is not scored gives the model its history.
    if t is not None:
        t = np.append(t, t + np.ptp(t) + np.median(np.diff(t)))
    return DriveRecord(np.tile(curve.x, 2), np.tile(curve.y, 2), t, np.append(~scored, scored))


def _pace(records: list[DriveRecord], span: float) -> tuple[float, float]:
    """A typical period, from the reversals, and the top rate of the drive."""
    half_periods, top_rate = [], 0.0
    for record in records:
        assert record.t is not None
        half_periods += list(np.diff(record.t[reversals(record.x, span)])) or [np.ptp(record.t) / 2]
        top_rate = max(top_rate, np.abs(np.diff(record.x) / np.diff(record.t)).max())
    return 2 * float(np.median(half_periods)), float(top_rate)
