"""What a class of material expects of the table, and how far the data may move each part of it."""

import json
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hystfmu.floats import Array
from hystfmu.shipped import LIBRARY
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.classes import GRAIN_ORIENTED, MNZN, NON_ORIENTED, MaterialClass
from hystfmu.training.data import Measurements, loop_area
from hystfmu.training.families.dynamic.coefficients import HOT_RISE, PLAIN_STOPS, WARPED_STOPS
from hystfmu.training.families.dynamic.separated.cell import EXPONENTS, SWINGS, THRESHOLDS
from hystfmu.training.families.dynamic.separated.layout import TableLayout
from hystfmu.training.families.dynamic.separated.observations import loss_observations
from hystfmu.training.families.dynamic.separated.solver import Prior, interpolation
from hystfmu.training.families.dynamic.separated.terms import (
    HYSTERESIS,
    LAGS,
    PLAIN,
    POWERS,
    RELAXATION,
    SIGMA,
    SLOPES,
    VISCOUS,
    WARPED,
    Terms,
    columns_at,
    sine,
)
from hystfmu.training.figures import interpolated

# The amplitude at which a class's shares of the loss hold, as a share of the saturation.
USUAL_AMPLITUDE = 0.25
# Hysteresis that rises more slowly than B² does so only above this share of the saturation.
RAYLEIGH = 0.01
# The classical eddy loss of a sheet is known this well, as a standard deviation of its logarithm.
EDDY_SPREAD = 0.2
# The departures from the class are correlated over this many kelvin.
CORRELATION_KELVIN = 70.0
# Directions in which the logarithms spread less than this are not fitted.
LEAST_SPREAD = 0.03
# Of the lags' coefficients, likewise: where only the class tells of them, and where a complex permeability does.
LAG_SPREAD, FREE_LAG_SPREAD = 0.7, 2.0
# A sine cannot tell relaxation from hysteresis. So the two depart from their class together, but for this share.
UNTIED_SHARE = 0.15
FERRITE_PRIOR_FILE = LIBRARY / "priors" / "mnzn.json"
# In °C: the coldest and the hottest at which the teachers' rings were measured.
RING_TEMPERATURES = np.array([25.0, 90.0])


class FerritePrior(NamedTuple):
    """What MnZn power ferrites have in common.

    Attributes:
        departures: the logarithms of their columns over those that the class's shares give, at each of
            `RING_TEMPERATURES`.
        spread: of the lossy columns about that, as a share of their spread in the other classes.
        bend: the usual second difference of the loss's logarithm, over amplitudes half an octave apart.
    """

    departures: Array
    spread: float = 0.6
    bend: float = 0.06

    @classmethod
    def shipped(cls) -> "FerritePrior":
        return cls(np.array(json.loads(FERRITE_PRIOR_FILE.read_text(encoding="utf-8"))))


def classical_eddy(data: Measurements, kind: MaterialClass) -> float | None:
    """σ = thickness²/(12·resistivity) in A/m per T/s, of a sheet or a tape whose thickness is known."""
    resistivity = data.resistivity or kind.resistivity
    return data.thickness**2 / (12 * resistivity) if data.thickness and resistivity else None


def _usual_cycle(terms: Terms, kind: MaterialClass) -> Array:
    """What each column adds to its loss."""
    return np.asarray(terms.loss(USUAL_AMPLITUDE * terms.scales.B_unit * sine(64)[None], np.array([kind.frequency]))[0])


def usual_losses(terms: Terms, kind: MaterialClass) -> Array:
    """The lossy columns of a member of the class that loses 1 J/m³ in a usual cycle."""
    row, r = np.zeros(terms.width), THRESHOLDS[:PLAIN_STOPS]
    static, excess = kind.amplitude_exponents
    B_unit, usual = terms.scales.B_unit, _usual_cycle(terms, kind)
    wide = terms.hysteresis_loss(*np.array([[0.8], [-0.8]]) * B_unit)[0]
    row[PLAIN] = r ** (static - 2)
    if static < 2:
        row[PLAIN] *= r / (r + RAYLEIGH)
    row[WARPED] = 1.0
    row[WARPED] *= max(kind.warped / (1 - kind.warped), 1e-9) * (wide[PLAIN] @ row[PLAIN]) / wide[WARPED].sum()
    row[HYSTERESIS] *= kind.shares[0] / (usual @ row)
    alpha = terms.cell.exponents.numpy()[:, None]
    shapes = SWINGS ** np.where(alpha < 1, excess - 1 - alpha, max(excess - 2, 0) - (alpha - 1) / 2)
    shares = np.array(kind.shares[1:]) * np.where(alpha[:, 0] == 1, 0.5, 1.0)
    row[POWERS] = (shapes * (shares / np.vecdot(usual[POWERS].reshape(shapes.shape), shapes))[:, None]).ravel()
    row[SIGMA] = shares[EXPONENTS.index(1.0)] / usual[SIGMA]
    row[LAGS] = row[SIGMA] * np.repeat([0.02 / shares[EXPONENTS.index(1.0)], 0.3], terms.cell.lags)
    return row


def _level(terms: Terms, layout: TableLayout, data: Measurements, kind: MaterialClass, table: Array) -> float:
    """The factor on the usual losses that the losses, the loops, the coercivity or else the class ask for."""
    ratios: list[float] = []
    for rows in data.periods:
        losses = loss_observations(terms, rows, kind)
        ratios += (losses.value / np.vecdot(losses.terms, columns_at(terms.cell, losses.T, table))).tolist()
    if ratios:
        return float(np.median(ratios))
    at_room = columns_at(terms.cell, ROOM_DEGC, table)
    for curve in data.curves:
        if curve.kind == "loop" and (area := loop_area(curve.x, curve.y)) > 0:
            tip = np.array([np.ptp(curve.y) / 2])
            ratios.append(float(area / (terms.hysteresis_loss(tip, -tip)[0] @ at_room)))
    if ratios:
        return float(np.median(ratios))
    H_coercive = kind.coercivity * terms.scales.B_unit / (MU0 * layout.mu_initial)
    if data.datasheet and data.datasheet.H_coercive:
        H_coercive = interpolated(data.datasheet.H_coercive, ROOM_DEGC)
    return H_coercive / float(at_room[HYSTERESIS] @ THRESHOLDS)


def class_mean(
    terms: Terms, layout: TableLayout, data: Measurements, kind: MaterialClass, learnt: FerritePrior
) -> Array:
    """The logarithm of the table that the class expects, on the scales of the data."""
    T, hot = layout.cell.fitted_temperatures[:, None], layout.rising_from
    trend = np.interp(np.minimum(T, hot), *np.array(kind.loss_by_temperature).T)
    table = np.tile(usual_losses(terms, kind), (len(T), 1))
    if kind == MNZN:
        # A cell that follows a complex permeability has other lags than the teachers.
        shared = terms.width if learnt.departures.shape[1] == terms.width else SIGMA
        table[:, :shared] *= np.exp(interpolation(T[:, 0], RING_TEMPERATURES) @ learnt.departures[:, :shared])
    table *= trend / (table @ _usual_cycle(terms, kind))[:, None]
    table *= _level(terms, layout, data, kind, table)
    if sigma := classical_eddy(data, kind):
        table[:, SIGMA] = sigma * terms.scales.rate_unit
        table[:, POWERS][:, len(SWINGS) * EXPONENTS.index(1.0) :] *= 0.2
    rise = np.exp(HOT_RISE * (T - hot).clip(min=0) / (T[-1] - hot))
    table[:, VISCOUS] *= rise
    table[:, HYSTERESIS] *= rise**0.25

    stiffness = terms.air / layout.mu_initial
    reversible = max(stiffness - np.interp(ROOM_DEGC, T[:, 0], table[:, PLAIN].sum(axis=1)), 0.2 * stiffness)
    knees = terms.cell.static.knees.numpy()
    slopes = reversible * (1 + (knees / (1 - knees) * (1 - kind.knee) / kind.knee) ** kind.knee_sharpness)
    slopes = 1 / (1 / slopes + 1 / (1.2 * terms.air))
    for curve in (curve for curve in data.curves if curve.incremental):
        B = np.append(curve.y / terms.scales.B_unit, 1.0)
        stiffnesses = np.append(terms.air / curve.incremental_permeability(), 0.7 * terms.air)
        slopes = np.exp(np.interp(knees, B, np.log(stiffnesses))) - (stiffness - reversible)
    table[:, SLOPES] = np.maximum(slopes, 0.5 * reversible)
    return np.log(table)


def _matern(x: Array, length: float) -> Array:
    """Matérn's correlation, for functions that have a slope."""
    distance = np.sqrt(3) * np.abs(x[:, None] - x) / length
    return np.asarray((1 + distance) * np.exp(-distance))


def _neighbour_covariance(count: int, together: float, smoothly: float, length: float) -> Array:
    """Of `count` columns in a row, such as the stops in the order of their thresholds.

    All move by one amount with the standard deviation `together`. Each also moves by `smoothly`, and so do its
    neighbours up to about `length` columns away.
    """
    return together**2 + smoothly**2 * _matern(np.arange(count, dtype=float), length)


def _with_relaxation_tied(covariance: Array, together: float, smoothly: float, octaves: float) -> Array:
    """With most of the spread of the plain stops and of the relaxation made one function of the swing."""
    tied, own = np.r_[PLAIN, RELAXATION], np.ones(len(covariance))
    # A stop does most of its work in swings of about three times its threshold.
    swings = np.log2(np.append(3 * THRESHOLDS[:PLAIN_STOPS], SWINGS))
    own[tied] = UNTIED_SHARE
    covariance = covariance * np.outer(own, own)
    covariance[np.ix_(tied, tied)] += (1 - UNTIED_SHARE**2) * (together**2 + smoothly**2 * _matern(swings, octaves))
    return covariance


def _covariances(terms: Terms, kind: MaterialClass, data: Measurements, learnt: FerritePrior) -> tuple[Array, Array]:
    """Of the logarithms of the columns: at all temperatures alike, and from one temperature to another."""
    knows_eddy = classical_eddy(data, kind) is not None
    lag_spread = FREE_LAG_SPREAD if data.datasheet and data.datasheet.mu_complex else LAG_SPREAD
    warped, lags, powers = float(kind.warped > 0), 2 * terms.cell.lags, np.eye(len(EXPONENTS))
    lossy = np.arange(terms.width) >= SLOPES.stop
    viscous = np.arange(terms.width) >= VISCOUS.start
    lossy[SIGMA] = viscous[SIGMA] = not knows_eddy
    # A steel's hysteresis has a hump at 1.5 T, and its maker's table is exact enough to show it.
    is_steel = kind in (NON_ORIENTED, GRAIN_ORIENTED)
    warped_spread, length = (2.0, 2.0) if is_steel else (0.8, 4.0)
    of_each_power = _neighbour_covariance(len(SWINGS), 1.0, 0.6, length)
    of_all_powers = _neighbour_covariance(len(SWINGS), 0, 0.5, length)
    # The blocks are in the order of the columns: slopes, plain stops, warped stops, powers of the rate, σ and lags.
    constant = block_diag(
        _neighbour_covariance(SLOPES.stop, 1.0, 1.2, 4.0),
        _neighbour_covariance(PLAIN_STOPS, 0.6, 1.2, 4.0),
        warped * _neighbour_covariance(WARPED_STOPS, 0.6, warped_spread, length),
        np.kron(powers, of_each_power) + np.kron(1 + 0 * powers, of_all_powers),
        EDDY_SPREAD**2 if knows_eddy else 1.0,
        lag_spread**2 * np.eye(lags),
    )
    varying = block_diag(
        _neighbour_covariance(SLOPES.stop, 0.4, 0.6, 8.0),
        _neighbour_covariance(PLAIN_STOPS, 0.4, 0.6, 8.0),
        warped * _neighbour_covariance(WARPED_STOPS, 0.5, 0.0, 1.0),
        np.kron(powers, _neighbour_covariance(len(SWINGS), 0.3, 0.0, 1.0))
        + np.kron(1 + 0 * powers, _neighbour_covariance(len(SWINGS), 0, 0.3, 8.0)),
        0.0 if knows_eddy else 0.3**2,
        np.full((lags, lags), 0.3**2),
    )
    if terms.cell.relaxes:
        constant = _with_relaxation_tied(constant, 0.6, 1.0, 3.0)
        varying = _with_relaxation_tied(varying, 0.4, 0.5, 6.0)
    if kind == MNZN:
        spreads = np.where(lossy, learnt.spread, 1.0)
        narrowing = np.outer(spreads, spreads)
        constant, varying = constant * narrowing, varying * np.sqrt(narrowing)
    together = np.outer(lossy, lossy)
    return constant + 0.7**2 * together, varying + 0.3**2 * together + 0.15**2 * np.outer(viscous, viscous)


def _factors(covariance: Array, least: float) -> Array:
    """F with F·Fᵀ = covariance, but for the directions that spread less than `least`."""
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray((directions * np.sqrt(variances.clip(min=0)))[:, variances > least**2])


def prior_of(
    terms: Terms, layout: TableLayout, data: Measurements, kind: MaterialClass, learnt: FerritePrior, mean: Array
) -> Prior:
    T = layout.cell.fitted_temperatures
    constant, varying = _covariances(terms, kind, data, learnt)
    of_columns = _factors(constant, LEAST_SPREAD)
    factors = [np.broadcast_to(of_columns, (len(T), *of_columns.shape))]
    if np.ptp(layout.stiffness) > 5:
        # Beyond the span of its data, each column keeps the departure from the class that it has at their end.
        spans = np.empty((terms.width, 2))
        spans[SLOPES], spans[HYSTERESIS], spans[VISCOUS] = layout.stiffness, layout.loops, layout.losses
        held = interpolation(T[:, None].clip(*spans.T), T)
        over_T = held @ _factors(_matern(T, CORRELATION_KELVIN), LEAST_SPREAD)
        over_columns = _factors(varying, LEAST_SPREAD)
        sizes = np.outer(np.abs(over_T).max(axis=(0, 1)), np.abs(over_columns).max(axis=0))
        factors.append((over_T[..., None] * over_columns[:, None])[:, :, sizes > LEAST_SPREAD / 3])
    return Prior(T, mean, np.concatenate(factors, axis=-1))
