"""What the measurements say at a glance: the kind of material, the scales to start from, and the ranges covered."""

import math
from dataclasses import asdict, replace

import numpy as np
import torch

from hystfmu.floats import Array
from hystfmu.spec import BIAS, MU0, ROOM_DEGC, TEMPERATURE, Ranges
from hystfmu.training.data import Datasheet
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import CURIE_MARGIN, KNOTS, Thermal
from hystfmu.training.families.dynamic.evidence import Evidence
from hystfmu.training.families.dynamic.objective import CellObjective
from hystfmu.training.families.dynamic.points import usable_permeabilities
from hystfmu.training.families.dynamic.rows import answers
from hystfmu.training.families.dynamic.trends import conditions
from hystfmu.training.figures import nearest_to_room
from hystfmu.training.saturation import COBALT_IRON, IRON

# Ferrites work above this frequency in Hz, saturate below this flux density in T, and have at least this permeability.
LEAST_FREQUENCY, MOST_FLUX, LEAST_PERMEABILITY = 5e3, 0.6, 400.0
# Where a datasheet gives no Curie point. A ferrite's bound is for −40 °C.
FERRITE = Thermal(T_cold=25.0, T_hot=90.0, T_curie=210.0, T_tail=220.0, most_saturation=0.65)
METAL = Thermal(T_cold=25.0, T_hot=25.0, T_curie=740.0, T_tail=750.0, most_saturation=IRON)


def _amplitude(waves: Array) -> Array:
    return np.ptp(waves, axis=-1) / 2


def _highest_flux(data: Evidence) -> float:
    peaks = [np.abs(table.B).max() for table in data.tables] + list(data.datasheet.B_sat.values())
    return float(max(peaks + [np.abs(curve.y).max() for curve in data.slow_curves + data.sequences]))


def _frequencies(data: Evidence) -> list[float]:
    """Of the timed sequences: that of a triangle with the same swing and mean rate."""
    timed = [curve for curve in data.sequences if curve.t is not None]
    return [np.abs(np.diff(c.y)).sum() / np.ptp(np.asarray(c.t)) / (4 * float(_amplitude(c.y))) for c in timed]


def top_frequency(data: Evidence) -> float | None:
    """The frequency of the fastest data in Hz, or None if nothing has a time base."""
    tops = [float(np.percentile(table.f, 98)) for table in data.tables] + _frequencies(data)
    return max(tops) if tops else None


def stiffness(data: Evidence) -> float | None:
    """About the initial dH/dB, or None if nothing tells of H."""
    if data.datasheet.mu_initial:
        return 1 / (MU0 * nearest_to_room(data.datasheet.mu_initial))
    curves = data.slow_curves + data.sequences
    ratios = [np.median(np.abs(c.x - c.x.mean())) / np.median(np.abs(c.y - c.y.mean())) for c in curves]
    for table in data.tables:
        H_peak = table.H_peak if table.H is None else _amplitude(table.H)
        if H_peak is not None and (H_peak > 0).any():
            ratios.append(np.nanpercentile(H_peak / table.amplitudes, 30))
    return float(np.median(ratios)) if ratios else None


def saturation(data: Evidence) -> float | None:
    """About the saturation in T, or None if the data stay far below it."""
    if data.datasheet.B_sat:
        return nearest_to_room(data.datasheet.B_sat)
    tips = [(np.abs(curve.y).max(), np.abs(curve.x).max()) for curve in data.slow_curves + data.sequences]
    for table in data.tables:
        H = table.H_peak if table.H is None else np.abs(table.H)
        tips += [] if H is None else [(np.abs(table.B).max(), np.nanmax(H))]
    slope = stiffness(data)
    bent = [float(B) for B, H in tips if slope and 4 * slope * B < H]
    # Steels bend long before they saturate, and ferrites do not.
    return max(bent) * (1.22 if max(bent) > 1.0 else 1.05) if bent else None


def _looks_like_ferrite(data: Evidence) -> bool:
    """It sets only the scales and the bounds of a material whose class is not known."""
    slope = stiffness(data)
    permeable = slope is None or slope < 1 / (MU0 * LEAST_PERMEABILITY)
    return permeable and (top_frequency(data) or 0.0) >= LEAST_FREQUENCY and _highest_flux(data) < MOST_FLUX


def _usual(data: Evidence) -> tuple[float, Thermal]:
    """The saturation and the temperatures of a cell that starts from no other."""
    if not data.kind.name:
        return (0.5, FERRITE) if _looks_like_ferrite(data) else (1.0, METAL)
    kind, curie = data.kind, data.kind.T_curie
    coldest, at_room = np.log(np.interp([KNOTS[0], ROOM_DEGC], *np.array(kind.loss_by_temperature).T))
    cold_rise = float(coldest - at_room) / (ROOM_DEGC - KNOTS[0])
    return kind.B_sat, replace(
        METAL, T_curie=curie, T_tail=curie + 10, most_saturation=kind.most_saturation, cold_rise=cold_rise
    )


def _temperatures(data: Evidence) -> tuple[float, float]:
    measured = np.concatenate([data.temperatures, *(table.T_degC for table in data.others.periods)])
    measured = np.nan_to_num(measured, nan=ROOM_DEGC)
    return float(measured.min()), float(measured.max())


def _thermal(data: Evidence, known: Thermal) -> Thermal:
    """`known` is of the class, or of the model that the fit starts from, whose trend holds where the data end."""
    (cold, hot), sheet = _temperatures(data), data.datasheet
    stated = max([hot, *sheet.B_sat, *usable_permeabilities(sheet)])
    T_curie = sheet.T_curie or (known.T_curie if known.T_curie > stated + 10 else stated + 60)
    T_tail, mu_tail = T_curie + 10, known.mu_tail
    if collapsed := [T for T in sheet.mu_initial if max(usable_permeabilities(sheet), default=math.inf) < T]:
        T_tail = min(collapsed)
        T_curie, mu_tail = min(T_curie, T_tail - 2), sheet.mu_initial[T_tail]
    # The borrowed trend ends at the loss's minimum. From there on the loss rises towards this material's Curie point.
    hot = max(hot, min(known.T_hot, FERRITE.T_hot), *(table.T_degC.max() for table in data.labelled))
    most = min(max(known.most_saturation, 1.05 * _highest_flux(data)), COBALT_IRON)
    # A room is a few kelvin colder than 25 °C. Left to such rows, the next knot would swing far to meet their errors.
    cold = ROOM_DEGC if ROOM_DEGC - 6 < cold < ROOM_DEGC else cold
    return Thermal(min(cold, known.T_cold), hot, T_curie, T_tail, mu_tail, most, known.cold_rise)


@torch.no_grad()
def _saturate_as(cell: DynamicCell, sheet: Datasheet) -> None:
    """Put J_s just above the datasheet's values. From further off, their misfit would have no gradient."""
    T, B_sat = np.array(sorted(sheet.B_sat.items())).T
    ordered_until = cell.thermal.T_curie + CURIE_MARGIN
    order = np.log((ordered_until - T).clip(min=1) / (ordered_until - ROOM_DEGC))
    exponent = math.exp(cell.table.saturation[1].item() / 4 - 0.8)
    if np.ptp(T) >= 10:
        exponent = float(np.polyfit(order, np.log(B_sat), 1)[0].clip(0.05, 2.0))
    size = np.max(np.log(1.01 * B_sat / cell.B_unit) - exponent * order)
    cell.table.saturation.copy_(torch.tensor([20 * size, 4 * (math.log(exponent) + 0.8)]))


def starting_cell(data: Evidence, template: DynamicCell | None) -> DynamicCell:
    """The template's weights, on the scales of the data where those are far from its own.

    Without a template the cell starts neutral: neither temperature nor bias acts on its loss.
    """

    def choose(own: float, measured: float | None, tolerance: float) -> float:
        return measured if measured and abs(math.log(measured / own)) > math.log(tolerance) else own

    like, (B_usual, usual) = template or DynamicCell(), _usual(data)
    slope = choose(like.stiffness, stiffness(data), 1.3)
    unmeasured = max(like.B_unit if template else B_usual, 1.2 * _highest_flux(data))
    B_unit, top = choose(like.B_unit, saturation(data) or unmeasured, 1.1), top_frequency(data)
    # Data that are somewhat slower than the template's suit its time scale as it is.
    period = like.period if not top or 0.2 < top * like.period < 12 else 5 / top
    thermal = _thermal(data, template.thermal if template else usual)
    biased = bool(data.sequences) or any(conditions(t)[:, 3].any() for t in data.tables + data.others.periods)
    swings = [2 * table.amplitudes / B_unit for table in data.tables]
    if template:
        swings.append(np.array(template.reach[:2]))
    swings += [np.ptp(curve.y) / B_unit * np.array([0.05, 1.0]) for curve in data.sequences]
    least, most = np.quantile(np.concatenate(swings), [0, 1]).tolist()
    reach = (least, most, like.reach[2] if template or biased else 0.0)
    cell = DynamicCell(B_unit, slope, period, asdict(thermal), reach)
    if template:
        cell.load_state_dict(template.state_dict())
    if not data.measures_H:
        cell.table.level_out_dip()
    if data.datasheet.B_sat:
        _saturate_as(cell, data.datasheet)
    if np.ptp([*_temperatures(data), *data.datasheet.mu_initial, *data.datasheet.B_sat]) < 10 and not data.labelled:
        cell.table.trend.requires_grad_(False)
    return cell


@torch.no_grad()
def covered_ranges(objective: CellObjective, data: Evidence) -> Ranges:
    """How far the data of a finished fit reach, with H from the model where it was not measured."""
    cell, curves = objective.cell, data.slow_curves + data.sequences
    tables = data.tables + data.others.periods
    B, H = ([np.abs(getattr(curve, axis)).max() for curve in curves] for axis in "yx")
    bias = [np.abs(table.B_dc).max() for table in tables if table.B_dc is not None]
    bias += [np.abs(curve.y).max() for curve in data.sequences]
    if objective.bank:
        which = torch.arange(objective.bank.measured, device=cell.static.r.device)
        for some in which.split(1024):
            rows = objective.bank.rows.drawn(some, 0 * some)
            B.append((rows.centre.abs() + rows.amplitude).max().item())
            H.append(answers(cell, cell.table(), rows, len(some)).H.abs().max().item())
            bias.append(rows.centre.abs().max().item())
    B += [np.abs(table.B).max() + np.abs(conditions(table)[:, 3]).max() for table in data.others.periods]
    rates = [(np.abs(np.diff(table.B)).max(axis=1) * table.f * table.B.shape[1]).max() for table in tables]
    rates += [np.abs(np.diff(c.y) / np.diff(c.t)).max() for c in data.sequences if c.t is not None]
    ranges = {
        TEMPERATURE.name: _temperatures(data),
        "B": (-max(B), max(B)),
        "H": (-max(H), max(H)),
        "rate": (0.0, max(rates)),
        "B_dc": (0.0, max(0.05 * cell.B_unit, *bias)),
    }
    if H_dc := max((np.abs(table.H_dc).max() for table in tables), default=0.0):
        ranges[BIAS.name] = (-H_dc, H_dc)
    if tables:
        f, amplitude = np.concatenate([conditions(table)[:, :2] for table in tables]).T
        ranges["f"] = (0.0 if data.slow_curves else f.min(), f.max())
        ranges["B_peak"] = (amplitude.min(), max(amplitude.max(), *(_amplitude(curve.y) for curve in curves), 0.0))
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}


def with_ranges(cell: DynamicCell, ranges: Ranges) -> DynamicCell:
    """The trained cell in full precision."""
    finished = DynamicCell(cell.B_unit, cell.stiffness, cell.period, asdict(cell.thermal), cell.reach, ranges)
    finished.load_state_dict(cell.state_dict())
    return finished
