"""What is settled before the table is fitted: the scales, the temperatures, and the saturation at each."""

from typing import NamedTuple

import numpy as np
import torch

from hystfmu.floats import Array
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.classes import MNZN, MaterialClass
from hystfmu.training.data import Curve, Datasheet, Measurements
from hystfmu.training.families.dynamic.coefficients import CURIE_MARGIN, TAIL_WIDTH
from hystfmu.training.families.dynamic.separated.cell import KNEES, LAG_RATIO, Scales, SeparatedCell
from hystfmu.training.families.dynamic.separated.observations import temperature_of, temperatures_of
from hystfmu.training.figures import interpolated, ordered_permeabilities, stated_permeability

# The first rows of the table in °C, and how many lie up to the Curie point: where the data have one temperature,
# and where they have more.
COARSE = ((-40, 25, 40, 80), 9)
FINE = ((-40, -10, 10, 25, 40, 50, 60, 70, 80, 90, 100, 120, 140), 19)
# A class's own trend is followed up to here, in °C. Then the loss rises towards the Curie point.
USUAL_UNTIL = 110.0
# The relative permeability that is left just past the Curie point, unless the datasheet says.
MU_TAIL = 30.0


class TableLayout(NamedTuple):
    """`cell` has its scales, its temperatures and J_s, and its rows past the Curie point.

    Attributes:
        mu_initial: about the initial permeability at room temperature.
        losses, loops, stiffness: the spans of temperature in which the data tell of the loss, of that or the slow
            loop, and of any of those or the permeability.
        rising_from: above this temperature the loss only rises.
    """

    cell: SeparatedCell
    mu_initial: float
    losses: tuple[float, float]
    loops: tuple[float, float]
    stiffness: tuple[float, float]
    rising_from: float


def frequencies(data: Measurements) -> Array:
    sheet = data.datasheet or Datasheet()
    return np.concatenate([[*sheet.mu_complex, *sheet.loss_factor], *(rows.f for rows in data.periods)])


def _permeability(data: Measurements, kind: MaterialClass) -> float:
    sheet = data.datasheet or Datasheet()
    if stated := stated_permeability(data):
        return stated
    if data.curves:
        return float(np.median(np.abs(data.curves[0].y)) / (MU0 * np.median(np.abs(data.curves[0].x))))
    if sheet.B_remanent and sheet.H_coercive:
        return interpolated(sheet.B_remanent, ROOM_DEGC) / (4 * MU0 * interpolated(sheet.H_coercive, ROOM_DEGC))
    return kind.mu_initial


def _top_past_bias_curve(curve: Curve, J_s: float | None) -> float:
    """From the end of the curve, µ − 1 is on average a third of what it is there until the polarisation is J_s."""
    H, B, mu = curve.x[-1], curve.y[-1], curve.incremental_permeability()[-1]
    if J_s is None:
        return float(B + 0.8 * MU0 * mu * H)
    further = 3 * max(J_s - (B - MU0 * H), 0) / max(mu - 1, 1)
    return float(max(J_s + MU0 * H + further, B / 0.9))


def _tops(data: Measurements, kind: MaterialClass, mu: float) -> dict[float, float]:
    """The flux density at which the core has become air, at some temperatures."""
    sheet = data.datasheet or Datasheet()
    if bias := next((curve for curve in data.curves if curve.incremental), None):
        if not sheet.B_sat:
            return {temperature_of(bias): _top_past_bias_curve(bias, None)}
        J_s = interpolated(sheet.B_sat, ROOM_DEGC)
        return {T: B_sat / J_s * _top_past_bias_curve(bias, J_s) for T, B_sat in sheet.B_sat.items()}
    if sheet.H_sat:
        # A field that is low for the class and the permeability has left the core some way from saturation.
        enough = interpolated(sheet.H_sat, ROOM_DEGC) > min(kind.H_sat / 2, 3 * max(sheet.B_sat.values()) / (MU0 * mu))
        return {T: B_sat / (KNEES[-2] if enough else 0.9) for T, B_sat in sheet.B_sat.items()}
    if sheet.B_sat:
        return {T: B_sat / KNEES[-2] + MU0 * kind.H_sat for T, B_sat in sheet.B_sat.items()}
    tips = [(np.abs(curve.y).max(), np.abs(curve.x).max()) for curve in data.curves]
    saturated = [B - MU0 * H for B, H in tips if 0.3 * kind.H_sat < H and MU0 * mu * H > 4 * B]
    return {ROOM_DEGC: (1.01 * max(saturated) if saturated else kind.B_sat) + MU0 * kind.H_sat}


def _top_at(T: Array, tops: dict[float, float], curie: float, exponent: float) -> Array:
    """Between and beyond the known values it goes as a power of the distance to the Curie point."""
    known, logs = np.array(sorted(tops.items(), reverse=True)).T
    at, order = (np.log(np.maximum(curie + CURIE_MARGIN - each, 1.0)) for each in (T, known))
    logs = np.log(logs)
    if np.ptp(known) >= 40:
        exponent = float(np.clip((logs[-1] - logs[0]) / (order[-1] - order[0]), 0.05, 1.0))
    return np.asarray(np.exp(np.interp(at, order, logs) + exponent * (at - at.clip(order[0], order[-1]))))


def follow_bias_curve(cell: SeparatedCell, B: Array, mu: Array) -> None:
    """Put most of the knees within a curve of the incremental permeability, and more where it falls fast."""
    shares = np.maximum.accumulate(B / cell.scales[0].item())
    shares *= min(1.0, 0.97 / shares[-1])
    fall = np.maximum.accumulate(np.log(mu[0] / mu))
    way = shares / shares[-1] + fall / max(fall[-1], 1.0)
    within = np.interp(np.linspace(0, way[-1], len(KNEES) - 4), way, shares)
    cell.place_knees(torch.tensor(np.append(within, within[-1] + (1 - within[-1]) * np.array([0.1, 0.4, 0.8, 1.0]))))


def _row_temperatures(first: tuple[int, ...], count: int, *needed: float) -> list[float]:
    """`count` of them: the `needed`, the `first` that are not near those, and the middles of the widest gaps."""
    rows = sorted({*needed, *(T for T in first if max(needed) > T and min(abs(T - each) for each in needed) > 3)})
    while len(rows) < count:
        widest = int(np.diff(rows).argmax())
        rows.insert(widest + 1, (rows[widest] + rows[widest + 1]) / 2)
    return rows


def _span(*temperatures: float) -> tuple[float, float]:
    return (min(temperatures), max(temperatures)) if temperatures else (ROOM_DEGC, ROOM_DEGC)


def _lags(data: Measurements, kind: MaterialClass) -> tuple[int, float]:
    """How many, and the time constant of the slowest."""
    spectrum = (data.datasheet or Datasheet()).mu_complex
    if spectrum:
        lossy = [f for f, mu in spectrum.items() if -mu.imag > 0.15 * mu.real]
        corner = min(lossy, default=max(spectrum))
        return 4, 1 / (2 * np.pi * min(corner, max(spectrum) / LAG_RATIO**2))
    return (2, 0.05 / kind.frequency) if kind == MNZN else (0, 1.0)


def _curie_point(sheet: Datasheet, kind: MaterialClass, hottest: float, hottest_loss: float) -> float:
    """Makers quote it as a lower bound, so it gives way to the hottest of their other figures."""
    return max(sheet.T_curie or max(kind.T_curie, hottest + 30), hottest_loss + 2, *ordered_permeabilities(sheet))


def _scales(data: Measurements, kind: MaterialClass, B_unit: float, slowest_lag: float) -> Scales:
    rate_unit = B_unit * kind.frequency
    rates = [(np.abs(np.diff(rows.B)).max(axis=1) * rows.f * rows.B.shape[1]).max() for rows in data.periods]
    return Scales(
        B_unit=B_unit,
        rate_unit=rate_unit,
        fastest=1.5 * max(rates, default=rate_unit) / rate_unit,
        gate_frequency=min(kind.gate_frequency, frequencies(data).min(initial=np.inf)),
        gate_swing=2 * kind.law_floor[0] / B_unit,
        slowest_lag=slowest_lag,
        bias_gain=kind.bias_gain,
    )


def table_layout(data: Measurements, kind: MaterialClass) -> TableLayout:
    sheet, mu = data.datasheet or Datasheet(), _permeability(data, kind)
    T_of_losses = [T for rows in data.periods for T in np.unique(temperatures_of(rows)).tolist()]
    T_of_loops = [*T_of_losses, *sheet.H_coercive, *sheet.B_remanent, *map(temperature_of, data.curves)]
    T_of_mu = list(ordered_permeabilities(sheet))
    hottest, hottest_loss = max([ROOM_DEGC, *T_of_loops, *sheet.B_sat, *T_of_mu]), _span(*T_of_losses)[1]
    curie = _curie_point(sheet, kind, hottest, hottest_loss)
    T_tail, mu_tail = curie + 10, min(MU_TAIL, (1 + mu) / 2)
    if collapsed := [T for T in sheet.mu_initial if max(T_of_mu, default=np.inf) < T]:
        T_tail = max(min(collapsed), hottest_loss + 4)
        curie, mu_tail = min(curie, T_tail - 2), sheet.mu_initial[min(collapsed)]
    rising_from = max(hottest_loss, min(USUAL_UNTIL, curie - 10))
    first_rows, count = COARSE if len({*T_of_loops, *T_of_mu}) < 2 else FINE
    rows = _row_temperatures(first_rows, count, min([-40, *T_of_loops, *T_of_mu]), rising_from, curie)

    tops = _top_at(np.array(rows), _tops(data, kind, mu), curie, kind.saturation_exponent)
    for T, B in _highest_flux(data):
        tops *= max(1.0, B / KNEES[-2] / np.interp(T, rows, tops))
    B_unit = float(np.interp(ROOM_DEGC, rows, tops))

    lags, slowest_lag = _lags(data, kind)
    cell = SeparatedCell(len(rows) + 2, lags, relaxes=kind == MNZN)
    cell.scales.copy_(torch.tensor(_scales(data, kind, B_unit, slowest_lag)))
    cell.grid.copy_(torch.tensor([*rows, T_tail, T_tail + TAIL_WIDTH]))
    cell.table.zero_()
    cell.table[:, 0] = torch.tensor([*tops / B_unit, 0.02, 0.02])
    cell.table[-2:, 1] = torch.tensor([1 / mu_tail, 1.0], dtype=torch.float64) * B_unit / MU0
    loops = _span(*np.minimum(_span(*T_of_loops), rising_from).tolist())
    return TableLayout(cell, mu, _span(*T_of_losses), loops, _span(*loops, *T_of_mu), rising_from)


def _highest_flux(data: Measurements) -> list[tuple[float, float]]:
    """Pairs of a temperature and a flux density that the core carries there."""
    found = [(temperature_of(each), np.abs(each.y - MU0 * each.x).max()) for each in data.curves]
    for rows in data.periods:
        T, peaks = temperatures_of(rows), np.abs(rows.B).max(axis=1)
        found += [(each, 1.02 * peaks[each == T].max()) for each in np.unique(T)]
    return found
