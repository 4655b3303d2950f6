"""What the measurements say at a glance: the scales that a fit starts from, and the ranges that it covers."""

import math

import numpy as np
import torch
from scipy.interpolate import make_interp_spline

from hystfmu.spec import MU0, TEMPERATURE
from hystfmu.training.data import Array, Measurements
from hystfmu.training.families.dynamic.cell import KNOTS, DynamicCell
from hystfmu.training.families.dynamic.histories import steady_field
from hystfmu.training.families.dynamic.objective import Objective
from hystfmu.training.families.dynamic.rows import ROOM_TEMPERATURE


def _at_room(values: dict[float, float]) -> float:
    return values[min(values, key=lambda T: abs(T - ROOM_TEMPERATURE))]


def _amplitude(waves: Array) -> Array:
    return np.ptp(waves, axis=-1) / 2


def top_frequency(data: Measurements) -> float | None:
    """The frequency of the fastest data in Hz, or None if nothing has a time base."""
    tops = [np.percentile(rows.f, 98) for rows in data.periods]
    for curve in data.curves:
        if curve.t is not None and curve.kind != "commutation":
            some = slice(None, None, max(1, len(curve.y) // 1000) if curve.kind == "loop" else 1)
            tops.append(np.abs(np.diff(curve.y[some])).sum() / np.ptp(curve.t) / (4 * _amplitude(curve.y)))
    return float(max(tops)) if tops else None


def stiffness(data: Measurements) -> float | None:
    """About the initial dH/dB, or None if nothing tells of H."""
    if data.datasheet and data.datasheet.mu_initial:
        return 1 / (MU0 * _at_room(data.datasheet.mu_initial))
    ratios = [np.median(np.abs(c.x - c.x.mean())) / np.median(np.abs(c.y - c.y.mean())) for c in data.curves]
    for rows in data.periods:
        H_peak = rows.H_peak if rows.H is None else _amplitude(rows.H)
        if H_peak is not None and (H_peak > 0).any():
            ratios.append(np.nanpercentile(H_peak / _amplitude(rows.B), 30))
    return float(np.median(ratios)) if ratios else None


def saturation(data: Measurements) -> float | None:
    """About the saturation in T, or None if the data stay far below it."""
    if data.datasheet and data.datasheet.B_sat:
        return _at_room(data.datasheet.B_sat)
    tips = [(np.abs(curve.y).max(), np.abs(curve.x).max()) for curve in data.curves]
    tips += [(np.abs(rows.B).max(), np.nanmax(rows.H_peak)) for rows in data.periods if rows.H_peak is not None]
    slope = stiffness(data)
    bent = [float(B) for B, H in tips if slope and 4 * slope * B < H]
    # Steels bend long before they saturate, and ferrites do not.
    return max(bent) * (1.22 if max(bent) > 1.0 else 1.05) if bent else None


@torch.no_grad()
def _saturate_as(cell: DynamicCell, B_sat: dict[float, float]) -> None:
    """Put J_s just above the datasheet's values. From further off, their misfit would have no gradient."""
    T, values = np.array(sorted(B_sat.items())).T
    if len(T) > 1:
        wanted = make_interp_spline(T, values, k=1)(KNOTS).clip(0.2 * values.min(), 1.15 * values.max())
    else:
        present = cell.table()[:, 0].numpy()
        wanted = present * values[0] / np.interp(T[0], KNOTS, present)
    cell.trend[:, 0] = torch.tensor(1.01 * wanted / cell.B_unit).log() / cell.gain[0] - cell.level[0]


def starting_cell(data: Measurements, template: DynamicCell) -> DynamicCell:
    """The template's weights, on the scales of the data where those are far from its own."""

    def choose(own: float, seen: float | None, tolerance: float) -> float:
        return seen if seen and abs(math.log(seen / own)) > math.log(tolerance) else own

    slope = choose(template.stiffness, stiffness(data), 1.5)
    peaks = [(_amplitude(rows.B) + np.abs(rows.H_dc) / slope * (rows.H is not None)).max() for rows in data.periods]
    peaks += [np.abs(curve.y).max() for curve in data.curves]
    B_unit = choose(template.B_unit, saturation(data) or max(template.B_unit, 1.2 * float(max(peaks))), 1.1)
    top = top_frequency(data)
    # Data that are somewhat slower than the template's suit its memories as they are.
    lag = template.lag if not top or 0.08 < top * template.lag < 5 else 2 / top
    warmth = [T for rows in data.periods for T in np.unique(rows.T_degC)] + [curve.T_degC for curve in data.curves]
    T = np.nan_to_num(np.array(warmth, dtype=float), nan=ROOM_TEMPERATURE)
    cell = DynamicCell(B_unit, slope, lag, {TEMPERATURE.name: (float(T.min()), float(T.max()))})
    cell.load_state_dict(template.state_dict())
    sheet = data.datasheet
    if sheet and sheet.B_sat:
        _saturate_as(cell, sheet.B_sat)
    if np.ptp([*T, *([*sheet.mu_initial, *sheet.B_sat] if sheet else [])]) < 10:
        cell.trend.requires_grad_(False)
    return cell


@torch.no_grad()
def covered_ranges(objective: Objective) -> dict[str, tuple[float, float]]:
    """How far the data of a finished fit reach, with H from the model where it was not measured."""
    cell = objective.cell
    reached = [(each.B, steady_field(cell, each.B, each.dt, each.T), each.rate) for each in objective.blocks]
    reached += [(p.B, p.H, p.rate) for kind, p in objective.points.items() if kind in ("waves", "sequences", "curves")]
    B, H, rate = (max(x.abs().max().item() for x in each) for each in zip(*reached, strict=True))
    return cell.ranges | {"B": (-B, B), "H": (-H, H), "rate": (0.0, rate)}
