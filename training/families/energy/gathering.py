"""Picks what a rate-independent model can learn from any mix of measurements."""

import math
from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods, loop_area
from hystfmu.training.families.energy.evidence import FieldPath, StaticEvidence, centred, half_width
from hystfmu.training.families.energy.magnets import as_major_loop, is_demagnetisation_curve
from hystfmu.training.families.energy.static_loss import losses_at_rest
from hystfmu.training.figures import nearest_to_room
from hystfmu.training.saturation import USUAL_STEEL, saturation_bounds, without_impossible_tails

MOST_CURVES, MOST_PERIODS, SAMPLES = 300, 24, 3000


def _filled(curve: Curve) -> Curve:
    """A loop with samples drawn into its wide gaps in B, where a fit would otherwise be free to make steps."""
    gaps = np.abs(np.diff(curve.y)) / np.ptp(curve.y)
    way = np.concatenate([[0], np.cumsum(gaps + 1e-9)])
    extra = [np.linspace(way[i], way[i + 1], int(gaps[i] / 0.02), endpoint=False) for i in np.flatnonzero(gaps > 0.04)]
    x, y = PchipInterpolator(way, np.stack([curve.x, curve.y], 1))(np.unique(np.concatenate([way, *extra]))).T
    return replace(curve, x=x, y=y)


def _add_curve(evidence: StaticEvidence, curve: Curve) -> None:
    curve = _filled(curve) if curve.kind == "loop" and curve.magnetic and np.ptp(curve.y) else curve
    x, y = curve.x, curve.y
    if curve.kind == "commutation":
        order = np.argsort(np.abs(x))
        evidence.paths.append(FieldPath(np.abs(x)[order], np.abs(y)[order], "demagnetised", weight=0.5))
        return
    symmetric = centred(x) and centred(y)
    if not curve.magnetic:
        evidence.paths.append(FieldPath(x, y, "repeated" if curve.kind == "loop" else None, unknown_zero=1.0))
    elif curve.kind == "loop":
        if centred(y) and not symmetric and np.ptp(x):
            # An integrating instrument cannot see the mean of B under a bias. This guess only sets the ranges.
            y = y + (x.max() + x.min()) / 2 * np.ptp(y) / np.ptp(x)
        evidence.paths.append(FieldPath(x, y, "repeated", unknown_zero=0.0 if symmetric else 1.0))
        if symmetric and loop_area(x, y) > 0:
            evidence.losses.append((float(np.ptp(y)) / 2, float(loop_area(x, y))))
    elif curve.starts_at_origin:
        evidence.paths.append(FieldPath(x, y, "demagnetised"))
    else:
        evidence.paths.append(FieldPath(x, y, None, unknown_zero=0.0 if symmetric else 0.8))


def _near_room(temperatures: Array) -> np.ndarray:
    """Marks the temperature nearest to the room's, and those that are not stated."""
    known = np.nan_to_num(temperatures, nan=ROOM_DEGC)
    return np.abs(known - known[np.abs(known - ROOM_DEGC).argmin()]) <= 5


def _add_losses(evidence: StaticEvidence, tables: list[Periods]) -> None:
    losses, extrapolated = losses_at_rest(tables)
    if losses:
        evidence.losses += losses
        how = "extrapolated to 0 Hz" if extrapolated else "at their lowest frequency, eddy currents included"
        evidence.notes.append(f"The loss per cycle follows the measured losses {how}.")


def _slowest_loops(tables: list[Periods]) -> tuple[list[Curve], float]:
    """The periods with H at the lowest frequency, spread over their amplitudes, and that frequency."""
    f = min(float(table.f.min()) for table in tables)
    slow = [(t.H[row], t.B[row]) for t in tables if t.H is not None for row in np.flatnonzero(t.f < 1.5 * f)]
    slow.sort(key=lambda loop: -np.ptp(loop[1]))
    picks = np.unique(np.linspace(0, len(slow) - 1, MOST_PERIODS).astype(int))
    return [Curve(*slow[pick], kind="loop") for pick in picks], f


def _tips(tables: list[Periods]) -> list[Curve]:
    """The commutation curves that loss tables with peak fields give at their lowest frequency."""
    tables = [table.rows(table.H_dc == 0) for table in tables if not table.H_dc.all()]
    f = min((table.f.min() for table in tables if table.H_peak is not None), default=0.0)
    slow = filter(len, (table.rows(table.f < 1.1 * f) for table in tables))
    return [Curve(table.H_peak, table.amplitudes, "commutation") for table in slow if table.H_peak is not None]


def _add_datasheet(evidence: StaticEvidence, sheet: Datasheet) -> None:
    def figure(values: dict[float, float]) -> float | None:
        return nearest_to_room(values) if values else None

    B_sat, B_r, H_c, mu = map(figure, (sheet.B_sat, sheet.B_remanent, sheet.H_coercive, sheet.mu_initial))
    if not (B_sat and H_c):
        raise InputError("an energy model needs saturation and coercivity in the datasheet: add them, or a B-H loop")
    H_sat, B_r = figure(sheet.H_sat) or 100 * H_c, B_r or 0.4 * B_sat
    if not (0 < B_r < B_sat and 0 < H_c < H_sat):
        raise InputError("the datasheet's remanence and coercivity must lie below its saturation: check their units")
    corners = np.array([-H_sat, 0, H_c, H_sat, 0, -H_c]), np.array([-B_sat, -B_r, 0, B_sat, B_r, 0])
    evidence.paths.append(FieldPath(*corners, "demagnetised", weight=2.0))
    # Between those three points, a smooth branch through them.
    H = np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(H_sat / H_c)) * H_c
    knee = H_c * np.sqrt((B_sat / B_r) ** 2 - 1)
    B = (H - H_c) / np.hypot(H - H_c, knee)
    evidence.paths.append(FieldPath(H, B_sat * (2 * (B - B[0]) / np.ptp(B) - 1), "repeated", weight=0.3))
    if mu:
        H_small = np.array([0.01 * H_c])
        B_small = MU0 * mu * H_small
        evidence.paths.append(FieldPath(H_small, B_small, "demagnetised", weight=0.1 * B_sat / B_small[0]))
    evidence.notes.append("The major loop is drawn through the datasheet's saturation, remanence and coercivity.")


def _check(evidence: StaticEvidence, curves: list[Curve]) -> None:
    hysteretic = [curve for curve in curves if curve.kind != "commutation"]
    reverses = any(np.abs(np.diff(curve.x)).sum() > 1.05 * np.ptp(curve.x) for curve in hysteretic)
    if not evidence.paths:
        raise InputError("losses alone leave the permeability open: add a B-H loop, a commutation curve or a datasheet")
    if not (reverses or evidence.losses or not curves):
        raise InputError(
            "a commutation curve, or any curve that never reverses, says nothing of hysteresis: "
            "add a closed loop or a loss table of the same material"
        )
    if min(evidence.amplitude("x"), evidence.amplitude("y")) == 0:
        raise InputError("the drive or the response never changes: check which columns were read")
    if curves and sum(np.cov(curve.x, curve.y, bias=True)[0, 1] for curve in curves) <= 0:
        raise InputError("the response falls as the drive rises: reverse the sign of one, or use the elm family")
    if not evidence.magnetic and sum(half_width(curve.x, curve.y) for curve in hysteretic) < 0:
        raise InputError("the response leads the drive, as friction does: swap x and y, or use the elm family")


def gather_evidence(data: Measurements) -> StaticEvidence:
    """Pick what is quasi-static and nearest to room temperature, or say what is missing."""
    unbiased = (table if table.B_dc is None else table.rows(table.B_dc == 0) for table in data.periods)
    curves, tables = list(data.curves), list(filter(len, unbiased))
    if not (curves or tables or data.datasheet):
        raise InputError("there is nothing to fit: give a B-H loop, or a datasheet")
    if len({curve.magnetic for curve in curves} | ({True} if tables or data.datasheet else set())) > 1:
        raise InputError("magnetic and other measurements cannot make one model: fit them apart")
    evidence = StaticEvidence(units=(curves[0].x_unit, curves[0].y_unit) if curves and not curves[0].magnetic else None)

    temperatures = [np.array([curve.T_degC for curve in curves], dtype=float), *(table.T_degC for table in tables)]
    if curves or tables:
        kept = np.split(_near_room(np.concatenate(temperatures)), np.cumsum([len(each) for each in temperatures])[:-1])
        curves = [curve for curve, keep in zip(curves, kept[0], strict=True) if keep]
        tables = [table.rows(keep) for table, keep in zip(tables, kept[1:], strict=True) if keep.any()]
        if not all(keep.all() for keep in kept):
            evidence.notes.append("The model has no temperature: it follows the measurements nearest to 25 °C.")

    with_H = [table for table in tables if table.H is not None]
    if with_H and not curves:
        curves, f = _slowest_loops(with_H)
        evidence.notes.append(f"The loops were measured at {f:.3g} Hz and up to 1.5 times that, and hold only there.")
    elif tables:
        _add_losses(evidence, tables)
        curves = curves or _tips(tables)
    if any(map(is_demagnetisation_curve, curves)):
        curves = [as_major_loop(curve) if is_demagnetisation_curve(curve) else curve for curve in curves]
        evidence.notes.append("The rest of the major loop is drawn by symmetry from the demagnetisation curve.")
    curves, tail_note = without_impossible_tails(curves)
    curves = curves[:: max(1, math.ceil(len(curves) / MOST_CURVES))]
    for curve in curves:
        _add_curve(evidence, curve)
    if not evidence.magnetic:
        # Records of one instrument: every reading counts alike.
        mean = np.mean([len(path.x) for path in evidence.paths])
        evidence.paths = [replace(path, weight=float(np.sqrt(len(path.x) / mean))) for path in evidence.paths]
    if data.datasheet and all(curve.kind == "commutation" for curve in curves):
        _add_datasheet(evidence, data.datasheet)
    _check(evidence, curves)
    if tail_note:
        evidence.saturation = (USUAL_STEEL, USUAL_STEEL)
        evidence.notes.append(tail_note)
    elif evidence.magnetic:
        H, B = np.concatenate([[path.x, path.y] for path in evidence.paths], axis=1)
        evidence.saturation = saturation_bounds(H, B, data.material_class)

    peak = evidence.amplitude("y")
    smaller = [np.ptp(curve.y) / 2 for curve in curves] + [B for B, _ in evidence.losses]
    evidence.has_inner_loops = min(smaller, default=peak) < 0.8 * peak
    return evidence.thinned(SAMPLES)
