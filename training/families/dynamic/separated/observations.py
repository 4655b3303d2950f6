"""A datasheet's figures, curves and losses, each as observations that are linear in the cell's table."""

from collections.abc import Iterator

import numpy as np

from hystfmu.floats import Array
from hystfmu.small_signal import B_AMPLITUDE
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.classes import GRAIN_ORIENTED, MNZN, NIZN, NON_ORIENTED, MaterialClass
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods, loop_area
from hystfmu.training.families.dynamic.coefficients import PLAIN_STOPS
from hystfmu.training.families.dynamic.separated.cell import THRESHOLDS
from hystfmu.training.families.dynamic.separated.solver import Observations
from hystfmu.training.families.dynamic.separated.terms import PLAIN, SIGMA, Terms, columns_at, sine
from hystfmu.training.figures import interpolated, ordered_permeabilities

# Relative misfits that count alike.
TOLERANCES = {"law": 0.02, "figure": 0.03, "bias": 0.008, "curve": 0.06, "loop": 0.15, "spectrum": 0.04}
# As shares of the saturation. At that amplitude, H over B is usually SOFTENING times its initial value.
SMALL_AMPLITUDE, SLIGHT_BIASES, SOFTENING = 0.025, (0.15, 0.3), 0.92
# A bias of x times the saturation raises a MnZn ferrite's dH/dB by STIFFENING·x² ± STIFFENING_SPREAD·x.
STIFFENING_BIASES, STIFFENING, STIFFENING_SPREAD = (0.1, 0.2, 0.3, 0.45), 0.5, 0.5
CURVE_POINTS, SPECTRUM_POINTS = 60, 24
# Rows of one table beyond these add time, and no accuracy.
MOST_ROWS = 1500


def temperature_of(curve: Curve) -> float:
    return ROOM_DEGC if curve.T_degC is None or np.isnan(curve.T_degC) else curve.T_degC


def temperatures_of(rows: Periods) -> Array:
    return np.nan_to_num(rows.T_degC, nan=ROOM_DEGC)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def loss_observations(terms: Terms, rows: Periods, kind: MaterialClass) -> Observations:
    rows = rows.rows(_evenly(len(rows), MOST_ROWS))
    T, energy = temperatures_of(rows), rows.P / rows.f
    tolerance = TOLERANCES["law"] if rows.from_law else kind.scatter
    return Observations.of(terms.loss(rows.B, rows.f), 0.0, T, energy, 1e-3 * energy, tolerance)


def _figure_observations(terms: Terms, sheet: Datasheet, kind: MaterialClass) -> Iterator[Observations]:
    def on_path(T: float, H: float, floor: float, tolerance: float, *turns: float) -> Observations:
        path = np.array(turns)[:, None]
        return Observations.of(*terms.field(path[-1], terms.stops_after(*path), T), T, H, floor, tolerance)

    def tip(T: float) -> float:
        return interpolated(sheet.B_sat, T) if sheet.H_sat else float(terms.top(T))

    tolerance = TOLERANCES["figure"]
    if permeabilities := ordered_permeabilities(sheet):
        T, mu = np.array(list(permeabilities.items())).T
        yield Observations.of(*terms.stiffness(0 * T, T), T, 1 / (MU0 * mu), 1e-3, tolerance)
    for T, B_sat in sheet.B_sat.items():
        # Without its field, the saturation is the polarisation at which the core has become air.
        B = B_sat if sheet.H_sat else tip(T)
        H = interpolated(sheet.H_sat, T) if sheet.H_sat else max((B - B_sat) / MU0, kind.H_sat)
        yield on_path(T, H, 1e-3 * H, max(0.05, min(0.3, tolerance * B_sat / (MU0 * H))), B)
    for T, H_c in sheet.H_coercive.items():
        yield on_path(T, -H_c, 0.1 * H_c, tolerance, tip(T), 0.0)
    for T, B_r in sheet.B_remanent.items():
        width = interpolated(sheet.H_coercive, T) if sheet.H_coercive else 0.3 * B_r / (MU0 * kind.mu_initial)
        yield on_path(T, 0.0, width, tolerance, tip(T), B_r)


def _initial_stiffness(sheet: Datasheet) -> tuple[Array, Array]:
    """Some temperatures of use, and dH/dB at each."""
    known = ordered_permeabilities(sheet)
    T = np.unique(np.clip(np.linspace(-40, 140, 10), min(known), max(known)))
    return T, 1 / (MU0 * np.interp(T, list(known), list(known.values())))


def stiffening_observations(terms: Terms, sheet: Datasheet) -> Iterator[Observations]:
    """That a ferrite's small-signal permeability falls with the bias."""
    T, stiffness = _initial_stiffness(sheet)
    for share in STIFFENING_BIASES:
        usual = (1 + STIFFENING * share**2) * stiffness
        yield Observations.of(*terms.stiffness(share * terms.top(T), T), T, usual, 1e-3, STIFFENING_SPREAD * share)


def _near_initial_observations(terms: Terms, sheet: Datasheet, kind: MaterialClass) -> Iterator[Observations]:
    """The initial permeability also holds at small amplitudes, and in a ferrite under a slight bias.

    Without this, a fit would meet it with stops that slip at once, and the core would be far softer in any real use.
    """
    T, stiffness = _initial_stiffness(sheet)
    B = SMALL_AMPLITUDE * terms.top(T)
    yield Observations.of(*terms.field(B, terms.stops_after(B), T), T, SOFTENING * stiffness * B, 1e-9, 0.04)
    for share in SLIGHT_BIASES if kind in (MNZN, NIZN) else ():
        yield Observations.of(*terms.stiffness(share * terms.top(T), T), T, 1.1 * stiffness, 1e-3, 0.25)


def _small_signal_observations(terms: Terms, sheet: Datasheet) -> Iterator[Observations]:
    """A sine of the amplitude that `impedance` uses."""

    def lossy(f: Array) -> Array:
        return terms.loss(np.tile(B_AMPLITUDE * sine(32), (len(f), 1)), f) / (np.pi * B_AMPLITUDE**2)

    tolerance = TOLERANCES["spectrum"]
    if sheet.mu_complex:
        f, mu = (np.array(each) for each in zip(*sorted(sheet.mu_complex.items()), strict=True))
        some = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], SPECTRUM_POINTS)).clip(max=len(f) - 1))
        f, stiffness = f[some], 1 / (MU0 * mu[some])
        in_phase, size = terms.stiffness(0 * f, ROOM_DEGC)[0], np.abs(stiffness)
        in_phase[:, SIGMA:] = terms.linear(f).real
        yield Observations.of(in_phase, 0.0, ROOM_DEGC, stiffness.real, size, tolerance)
        yield Observations.of(lossy(f), 0.0, ROOM_DEGC, stiffness.imag, 0.02 * size, tolerance)
    if sheet.loss_factor:
        f, factor = np.array(list(sheet.loss_factor.items())).T
        yield Observations.of(lossy(f), 0.0, ROOM_DEGC, factor / MU0, 1e-3 * factor / MU0, tolerance)


def _curve_observations(terms: Terms, curve: Curve, has_losses: bool) -> Iterator[Observations]:
    T, H, B = temperature_of(curve), curve.x, curve.y
    if curve.kind == "commutation":
        some = _evenly(len(B), CURVE_POINTS)
        stops, tolerance = terms.stops_after(B[some]), TOLERANCES["curve"]
    else:
        # Points that lie evenly along the loop, in the shape in which it is usually drawn.
        scale = np.abs(H[np.argsort(np.abs(B))[:4]]).max() + 1e-3 * np.ptp(H)
        way = np.hypot(np.diff(B) / np.ptp(B), np.diff(np.arcsinh(H / scale)) / np.ptp(np.arcsinh(H / scale))).cumsum()
        even = np.searchsorted(way, np.linspace(0, way[-1], CURVE_POINTS))
        some = np.unique([*even, B.argmin(), B.argmax()])
        stops = terms.stops_along(np.tile(B[some], 2))[len(some) :]
        tolerance = TOLERANCES["loop" if has_losses else "curve"]
        if (area := float(loop_area(H, B))) > 0:
            of_area = terms.hysteresis_loss(B.max(keepdims=True), B.min(keepdims=True))
            yield Observations.of(of_area, 0.0, T, area, 1e-3 * area, tolerance / 3)
    # Where the curve is flat, a small miss of B is a large one of H.
    flatness = np.abs(np.gradient(H[some])) / (np.abs(np.gradient(B[some])) + 1e-4 * np.ptp(B))
    floor = np.quantile(np.abs(H[some]), 0.3) + 1e-4 * np.ptp(H)
    slack = 0.002 * np.abs(B).max() * flatness / np.hypot(H[some], floor)
    yield Observations.of(*terms.field(B[some], stops, T), T, H[some], floor, np.hypot(tolerance, slack))


def initial_curve(terms: Terms, row: Array, T: float) -> tuple[Array, Array]:
    """H and B from rest to well past saturation, for this `row` of fitted columns. B[-2] is the saturation."""
    B = terms.top(T) * np.append(np.linspace(0, 1, 400), 10)
    columns, rest = terms.field(B, terms.stops_after(B), T)
    return columns @ row + rest, B


def flux_under_bias(terms: Terms, curve: Curve, row: Array) -> Array:
    """B along a curve of the incremental permeability, for the stops in this `row` of fitted columns.

    A small signal feels all stops. The rising bias feels only those that do not slip yet, and so takes B further.
    """
    stiffness, B = np.diff(curve.x) / np.diff(curve.y), [0.0]
    k, reach = row[PLAIN] / terms.scales.B_unit, THRESHOLDS[:PLAIN_STOPS] * terms.scales.B_unit
    for dH, whole in zip(np.diff(curve.x), stiffness, strict=True):
        B.append(B[-1] + dH / max(whole - k @ (reach < B[-1] + 0.5 * dH / whole), 0.1 * whole))
    return np.array(B)


def bias_observations(terms: Terms, curve: Curve, B: Array) -> Observations:
    """The incremental permeability, given the B at each bias."""
    T, mu = temperature_of(curve), curve.incremental_permeability()
    # Makers draw the deep end from few points, and no design goes there.
    tolerance = TOLERANCES["bias"] * np.maximum(1, 0.18 * mu[0] / mu) ** 4
    return Observations.of(*terms.stiffness(B, T), T, 1 / (MU0 * mu), 1e-3, tolerance)


def smoothness_observations(
    terms: Terms, kind: MaterialClass, table: Array, tolerance: float
) -> Iterator[Observations]:
    """That a sine's loss is nearly a power of its amplitude, linearised about a `table` that is already close.

    Makers print amplitudes an octave apart. Between them the stops and the powers of the rate would leave humps of 10%.
    """
    amplitudes = 0.6 * terms.scales.B_unit * 2 ** -np.arange(0, 6, 0.5)
    bend = np.diff(np.eye(len(amplitudes)), 2, axis=0)
    for f in (0.5 * kind.frequency, 4 * kind.frequency):
        of_columns = terms.loss(amplitudes[:, None] * sine(32), np.full_like(amplitudes, f))
        for T in (ROOM_DEGC, 60.0, 100.0):
            loss = of_columns @ columns_at(terms.cell, T, table)
            yield Observations.of(bend @ (of_columns / loss[:, None]), bend @ np.log(loss), T, 0.0, 1.0, tolerance)


def observed(terms: Terms, data: Measurements, kind: MaterialClass) -> list[Observations]:
    """All but the permeability under bias, which `bias_observations` gives anew as the fit goes on."""
    sheet = data.datasheet or Datasheet()
    found = [loss_observations(terms, rows, kind) for rows in data.periods]
    for curve in data.curves:
        if not curve.incremental:
            found += _curve_observations(terms, curve, bool(data.periods))
    under_bias = any(curve.incremental for curve in data.curves)
    if sheet.mu_initial and not under_bias and kind not in (NON_ORIENTED, GRAIN_ORIENTED):
        found += _near_initial_observations(terms, sheet, kind)
    if not (sheet.mu_initial or sheet.mu_complex or under_bias):
        usual, tolerance = 1 / (MU0 * kind.mu_initial), 0.3 if kind.name else 1.0
        found.append(Observations.of(*terms.stiffness(np.zeros(1), ROOM_DEGC), ROOM_DEGC, usual, 1e-3, tolerance))
    return [*found, *_figure_observations(terms, sheet, kind), *_small_signal_observations(terms, sheet)]
