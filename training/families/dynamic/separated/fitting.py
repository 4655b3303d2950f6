"""From a datasheet to a separated cell, in a second or so."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from hystfmu.floats import Array
from hystfmu.small_signal import B_AMPLITUDE
from hystfmu.spec import MU0, ROOM_DEGC, TEMPERATURE
from hystfmu.training.classes import MNZN, MaterialClass
from hystfmu.training.data import Datasheet, Measurements, Periods
from hystfmu.training.families.dynamic.separated.cell import EXPONENTS, KNEES, SWINGS, SeparatedCell
from hystfmu.training.families.dynamic.separated.layout import TableLayout, follow_bias_curve, frequencies, table_layout
from hystfmu.training.families.dynamic.separated.observations import (
    bias_observations,
    flux_under_bias,
    initial_curve,
    observed,
    smoothness_observations,
    stiffening_observations,
    temperature_of,
    temperatures_of,
)
from hystfmu.training.families.dynamic.separated.prior import FerritePrior, class_mean, prior_of
from hystfmu.training.families.dynamic.separated.resolution import resolved_period
from hystfmu.training.families.dynamic.separated.solver import Observations, Prior, most_probable
from hystfmu.training.families.dynamic.separated.terms import POWERS, SLOPES, Terms, columns_at, fitted_columns, sine

# The flux density under each bias follows from the fitted stops, so such a fit is repeated.
BIAS_ROUNDS = 3
# Small swings are more relaxed than large ones. At worst, that acts like this power of the rate.
RELAXATION_EXPONENT = -0.3
# The share of `_each_power_rising`'s rise of the loss with the swing that a fit must keep.
LEAST_RISE = 0.3


@torch.no_grad()
def fit_separated(
    data: Measurements, kind: MaterialClass, start: SeparatedCell | None = None, learnt: FerritePrior | None = None
) -> SeparatedCell:
    """A `start` gives the scales and the prior's mean, in place of the data and the class."""
    learnt = learnt or FerritePrior.shipped()
    kind = kind if kind.name else _on_scales_of(data, kind)
    layout, biases = table_layout(data, kind), [curve for curve in data.curves if curve.incremental]
    if start:
        layout = layout._replace(cell=deepcopy(start))
    terms, z = Terms(layout.cell), None
    fluxes = [curve.y for curve in biases]
    for _ in range(BIAS_ROUNDS if biases else 1):
        if biases and not start:
            follow_bias_curve(layout.cell, fluxes[0], biases[0].incremental_permeability())
        mean = np.log(fitted_columns(start) + 1e-30) if start else class_mean(terms, layout, data, kind, learnt)
        prior = prior_of(terms, layout, data, kind, learnt, mean)
        under_bias = [bias_observations(terms, *each) for each in zip(biases, fluxes, strict=True)]
        given = observed(terms, data, kind) + under_bias
        z = most_probable(prior, Observations.join(given), z)
        if kind == MNZN:
            given += smoothness_observations(terms, kind, prior.table(z), learnt.bend)
            z = most_probable(prior, Observations.join(given), z)
        table = prior.table(z)
        if kind == MNZN and data.datasheet and data.datasheet.mu_initial and not biases:
            table = _with_slopes_refitted(prior, table, [*given, *stiffening_observations(terms, data.datasheet)])
        table = _kept_physical(terms, table)
        fluxes = [flux_under_bias(terms, each, columns_at(layout.cell, temperature_of(each), table)) for each in biases]
    return _finished(terms, layout, table, data, kind)


def _with_slopes_refitted(prior: Prior, table: Array, given: list[Observations]) -> Array:
    """The table with other reversible slopes, and the same losses and initial permeability.

    A first fit meets a ferrite's remanence with a permeability that doubles under a slight bias. If that were
    forbidden from the start, it would meet the remanence with more hysteresis than the core has.
    """
    is_free = np.zeros(table.shape[1])
    is_free[1 : SLOPES.stop] = 1.0
    of_slopes = Prior(prior.temperatures, np.log(table), prior.factors * is_free[:, None])
    return of_slopes.table(most_probable(of_slopes, Observations.join(given)))


def _on_scales_of(data: Measurements, unknown: MaterialClass) -> MaterialClass:
    """Where there is no class, the data's own frequencies and flux densities are the usual ones."""
    f = frequencies(data) if len(frequencies(data)) else np.array([unknown.frequency])
    flux = max([0.0, *(np.abs(rows.B).max() for rows in data.periods)])
    usual = float(np.exp(np.log(f).mean()))
    return replace(unknown, frequency=usual, gate_frequency=0.3 * f.min(), B_sat=max(unknown.B_sat, 1.15 * flux))


@torch.no_grad()
def figures_of(cell: SeparatedCell) -> Datasheet:
    """The cell's initial permeability, saturation and Curie point."""
    terms, T_curie = Terms(cell), cell.saturation[-1][0]
    mu_initial, B_sat, H_sat = {}, {}, {}
    for T in (ROOM_DEGC, min(100.0, T_curie - 20)):
        row = columns_at(cell, T)
        H, B = initial_curve(terms, row, T)
        mu_initial[T] = 1 / (MU0 * (terms.stiffness(np.zeros(1), T)[0] @ row).item())
        B_sat[T] = KNEES[-2] * float(np.interp(T, *np.array(cell.saturation).T))
        H_sat[T] = float(np.interp(B_sat[T], B, H))
    return Datasheet("", mu_initial, B_sat, H_sat, source="the starting model", T_curie=T_curie)


@torch.no_grad()
def as_fitted(cell: SeparatedCell, rows: Periods) -> Periods:
    """The rows with the cell's losses. A law's ranges can jump where they meet, which no core's loss does."""
    return replace(
        rows, P=rows.f * np.vecdot(Terms(cell).loss(rows.B, rows.f), columns_at(cell, temperatures_of(rows)))
    )


def _kept_physical(terms: Terms, table: Array) -> Array:
    """No slope is above that of air, and the loss rises with the swing.

    Each row goes as far towards `_each_power_rising` as it takes to keep a share of that table's rise everywhere.
    """
    table = table.copy()
    table[:, SLOPES] = np.minimum(table[:, SLOPES], terms.air)
    safe, scales = _each_power_rising(terms, table), terms.scales
    sines = scales.B_unit * np.geomspace(SWINGS[0] / 2, 1, 61)[:, None] * sine(16)
    f = scales.rate_unit / scales.B_unit * np.geomspace(1e-3, 1e3, 13)
    losses = terms.loss(np.tile(sines, (len(f), 1)), f.repeat(len(sines))).reshape(len(f), len(sines), -1)
    rise, safe_rise = (np.diff(losses @ each.T, axis=1) for each in (table, safe))
    needed = (LEAST_RISE * safe_rise - rise) / np.maximum(np.abs(safe_rise - rise), 1e-300)
    return np.asarray(table + needed.max(axis=(0, 1)).clip(0, 1)[:, None] * (safe - table))


def _each_power_rising(terms: Terms, table: Array) -> Array:
    """With gains raised, so that no single power of the rate loses less as the swing grows."""
    exponents, raised = np.minimum(terms.cell.exponents.numpy(), 1.0), table.copy()
    if terms.cell.relaxes:
        exponents[0] = RELAXATION_EXPONENT
    gains = table[:, POWERS].reshape(len(table), len(EXPONENTS), len(SWINGS))
    least = (2 / (3 + exponents))[:, None] ** np.arange(len(SWINGS))
    raised[:, POWERS] = (np.maximum.accumulate(gains / least, axis=-1) * least).reshape(len(table), -1)
    return raised


def _finished(
    terms: Terms, layout: TableLayout, fitted: Array, data: Measurements, kind: MaterialClass
) -> SeparatedCell:
    """The cell with the fitted columns in its table, and with its saturation, ranges and period."""
    T, table = layout.cell.fitted_temperatures, layout.cell.table.numpy().copy()
    table[: len(T), 1:] = np.hstack([np.diff(fitted[:, SLOPES], prepend=0, append=terms.air), fitted[:, SLOPES.stop :]])
    table[len(T) :, len(KNEES)] = terms.air - table[len(T) :, 1]
    tops = terms.top(T)
    columns, rest = terms.field(tops, terms.stops_after(tops), T)
    J_s = np.clip(tops - MU0 * (np.vecdot(columns, fitted) + rest), 0.1 * tops, kind.most_saturation)
    ranges = _ranges(layout, data, initial_curve(terms, columns_at(layout.cell, ROOM_DEGC, fitted), ROOM_DEGC))
    period = 1 / float(np.clip(kind.frequency, *ranges["f"]))
    saturation = tuple(zip(T.tolist(), J_s.tolist(), strict=True))
    cell = SeparatedCell(len(table), layout.cell.lags, layout.cell.relaxes, period, ranges, saturation)
    cell.load_state_dict(layout.cell.state_dict() | {"table": torch.tensor(table)})
    cell.period = resolved_period(cell)
    return cell


def _ranges(layout: TableLayout, data: Measurements, initial: tuple[Array, Array]) -> dict[str, tuple[float, float]]:
    """How far the data reach."""
    sheet, f = data.datasheet or Datasheet(), frequencies(data)
    H_initial, B_initial = initial
    B_saturated = B_initial[-2]
    under_bias = [np.interp(curve.x.max(), *initial) for curve in data.curves if curve.incremental]
    slow = [np.abs(curve.y).max() for curve in data.curves if not curve.incremental]
    amplitudes = np.concatenate([slow, *(rows.amplitudes for rows in data.periods)])
    if sheet.mu_complex or sheet.loss_factor or not len(amplitudes):
        amplitudes = np.append(amplitudes, B_AMPLITUDE)
    B = max([*amplitudes, *under_bias, *sheet.B_sat.values(), 0.25 * B_saturated])
    H = np.interp(B, B_initial, H_initial)
    is_slow = any(curve.kind == "loop" for curve in data.curves) or not len(f)
    ranges = {
        TEMPERATURE.name: layout.losses,
        "B": (-B, B),
        "H": (-H, H),
        "f": (0.0 if is_slow else f.min(), f.max(initial=0) or 400.0),
        "B_peak": (amplitudes.min(), amplitudes.max()),
        "B_dc": (0.0, max([0.05 * B_saturated, *under_bias])),
    }
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
