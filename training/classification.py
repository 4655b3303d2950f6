"""Which class the data are of. Where they leave a doubt the class is unknown, and a fit borrows from none."""

from typing import NamedTuple

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training import classes
from hystfmu.training.classes import CLASSES, UNKNOWN, MaterialClass
from hystfmu.training.data import Datasheet, Measurements, loop_area
from hystfmu.training.figures import interpolated, stated_permeability

# In W/m³ at 100 kHz and 0.1 T. MnZn ferrites lose under 270 kW/m³ there at their best, and the best powders 200.
MOST_FERRITE_LOSS, LEAST_POWDER_LOSS = 3e5, 1.7e5
# The loss of a tape rises faster than this power of the frequency.
TAPE_ALPHA = 1.45
# That of a tape, or of a powder that loses as little as a ferrite, rises more slowly than this power of B.
METAL_BETA = 2.2
# Over all classes those two exponents lie about values that speak for none, with this standard deviation.
USUAL_EXPONENTS, EXPONENT_SPREAD = np.array([1.5, 2.0]), 0.5
# The share by which losses scatter about one Steinmetz law.
LAW_SCATTER = 0.05
# A trait is clear if it holds by so many standard deviations.
CLEAR = 2.0
# Fewer losses than this, with no other data, leave most of a model to its class.
FEWEST_LOSSES = 6


class _Traits(NamedTuple):
    """NaN where the data do not tell, so that every comparison with it fails.

    Attributes:
        flux, flux_at_800: the highest B of all in T, and the highest under 800 A/m.
        saturated: `flux` is the saturation, or near it.
        loop_width: half the mean width of the widest slow loop, in A/m.
        field: the highest H.
        frequency: about the highest in Hz.
    """

    mu: float
    flux: float
    flux_at_800: float
    saturated: bool
    H_coercive: float
    loop_width: float
    field: float
    squareness: float
    frequency: float


def _fields(data: Measurements) -> tuple[Array, Array]:
    """All pairs of |H| and |B| that no bias is in."""
    pairs = [np.abs([curve.x, curve.y]) for curve in data.curves]
    for rows in data.periods:
        H = rows.H_peak if rows.H is None else np.ptp(rows.H, axis=1) / 2
        pairs += [] if H is None else [np.array([H, np.ptp(rows.B, axis=1) / 2])]
    H, B = np.concatenate([np.zeros((2, 0)), *pairs], axis=1)
    return H[H > 0], B[H > 0]


def _distinctive_losses(data: Measurements) -> Array:
    """The frequency, swing, loss and temperature of the rows with the least bias and the lower frequencies.

    A bias raises the loss, and at megahertz every class has the exponent 2.
    """
    tables = [[x.f, np.ptp(x.B, axis=1), x.P, np.nan_to_num(x.T_degC, nan=ROOM_DEGC), x.H_dc] for x in data.periods]
    columns = np.concatenate([np.zeros((5, 0)), *tables], axis=1)
    columns = columns[:, (columns[:3] > 0).all(axis=0) & np.isfinite(columns).all(axis=0)]
    if columns.size:
        bias = np.abs(columns[4])
        columns = columns[:, bias <= np.quantile(bias, 0.2)]
        columns = columns[:, columns[0] <= max(5e5, np.quantile(columns[0], 0.3))]
    return columns[:4]


def _loses_like_mnzn(data: Measurements) -> bool:
    """Whether one Steinmetz law, with a level for each temperature, is clearly neither a powder's nor a tape's."""
    f, swing, P, T = _distinctive_losses(data)
    if not len(f) or not 2e4 <= np.median(f) <= 1e6:
        return False
    groups = np.unique(np.round(T / 10), return_inverse=True)[1]
    terms = np.column_stack([np.log(f / 1e5), np.log(swing / 0.2), np.eye(groups.max() + 1)[groups]]) / LAW_SCATTER
    unknowns = np.eye(terms.shape[1])
    alpha, beta, *log_levels = unknowns
    terms = np.vstack([terms, unknowns[:2] / EXPONENT_SPREAD])
    covariance = np.linalg.inv(terms.T @ terms)
    law = covariance @ terms.T @ np.append(np.log(P) / LAW_SCATTER, USUAL_EXPONENTS / EXPONENT_SPREAD)

    def at_most(weights: Array) -> float:
        """The most that this weighted sum of the unknowns can well be."""
        return float(weights @ law + CLEAR * np.sqrt(weights @ covariance @ weights))

    level = np.exp(min(map(at_most, log_levels)))
    if level < LEAST_POWDER_LOSS and at_most(alpha) < TAPE_ALPHA:
        return True
    # Ferrites of high permeability have a tape's exponents, but they lose more as they warm, and a tape less.
    warms = -at_most(log_levels[0] - log_levels[-1]) > np.log(1.2)
    return bool(level < MOST_FERRITE_LOSS and (-at_most(-beta) > METAL_BETA or warms))


def _loop_width(data: Measurements) -> float:
    slow = (each for each in data.curves if each.kind == "loop" and each.t is None and np.ptp(each.y) > 0)
    widths = [abs(float(loop_area(each.x, each.y))) / (2 * np.ptp(each.y)) for each in slow]
    return max(widths, default=np.nan)


def _traits(data: Measurements) -> _Traits:
    sheet, (H, B) = data.datasheet or Datasheet(), _fields(data)
    mu = stated_permeability(data) or (float(np.quantile(B / (MU0 * H), 0.7)) if len(H) else np.nan)
    B_sat = interpolated(sheet.B_sat, ROOM_DEGC) if sheet.B_sat else np.nan
    H_c, B_r = (interpolated(each, ROOM_DEGC) if each else np.nan for each in (sheet.H_coercive, sheet.B_remanent))
    flux = max([*sheet.B_sat.values(), B.max(initial=0), *(float(rows.B.max(initial=0)) for rows in data.periods)])
    timed = [(each.y, each.t) for each in data.curves if each.t is not None and np.ptp(each.y) * np.ptp(each.t) > 0]
    frequencies = [np.abs(np.diff(y)).sum() / (2 * np.ptp(y) * np.ptp(t)) for y, t in timed]
    frequencies += [*sheet.mu_complex, *(np.percentile(rows.f, 98) for rows in data.periods if len(rows))]
    saturated = bool(sheet.B_sat) or MU0 * mu * H.max(initial=0) > 3 * flux
    flux_at_800, frequency = B[H <= 800].max(initial=0), max(frequencies, default=np.nan)
    return _Traits(mu, flux, flux_at_800, saturated, H_c, _loop_width(data), H.max(initial=0), B_r / B_sat, frequency)


def _evident_class(data: Measurements) -> tuple[MaterialClass, str]:
    """The class and the reason, by the first rule that holds. Flux densities are in T, and fields in A/m."""
    mu, flux, flux_at_800, saturated, H_coercive, loop_width, field, squareness, frequency = _traits(data)
    slow, fast = frequency < 5e3, frequency >= 5e3
    too_hard_for_tape = H_coercive > 15 or loop_width > 15
    if H_coercive > 2000 or loop_width > 2e4:  # a permanent magnet
        return UNKNOWN, ""
    if H_coercive < 3 and squareness > 0.75 and flux < 0.65:
        return classes.AMORPHOUS, "its square loop, low coercivity and low saturation"
    if mu <= 600 and flux > 0.6 and not slow and (fast or any(curve.incremental for curve in data.curves)):
        return classes.POWDER, "its low permeability and high flux density"
    if mu <= 200 and fast and any(np.abs(rows.H_dc).max(initial=0) > 0.6 / (MU0 * 4 * mu) for rows in data.periods):
        return classes.POWDER, "its low permeability under a strong bias"
    if flux < 0.62 and not slow and (saturated or fast):
        if saturated and (mu < 600 or (mu < 2000 and flux < 0.38)):
            return classes.NIZN, "its low saturation and permeability"
        if (1200 <= mu < 20_000 and (saturated or frequency >= 5e4)) or (
            600 <= mu < 1200 and saturated and flux > 0.44
        ):
            return classes.MNZN, "its permeability and low flux density"
        if not mu < 600 and not mu >= 20_000 and _loses_like_mnzn(data):
            return classes.MNZN, "its low loss, and how that changes from row to row"
    if saturated and mu >= 15_000 and 1.1 <= flux <= 1.3 and not slow and not too_hard_for_tape:
        return classes.NANOCRYSTALLINE, "its high permeability and its saturation"
    if saturated and 1.45 <= flux <= 1.65 and (H_coercive < 6 or (fast and mu >= 2000)):
        return classes.AMORPHOUS, "its saturation and softness"
    if H_coercive > 300 or loop_width > 300:  # too hard for an electrical steel
        return UNKNOWN, ""
    if flux_at_800 >= 1.65 and not fast:
        return classes.GRAIN_ORIENTED, "its flux density at 800 A/m"
    unlike_tape = flux > 1.05 * flux_at_800 or (too_hard_for_tape and field >= 800)
    if flux > 1.3 and not fast and mu > 300 and 1.0 < flux_at_800 < 1.62 and unlike_tape:
        return classes.NON_ORIENTED, "its flux density at 800 A/m and beyond"
    return UNKNOWN, ""


def classify(data: Measurements, of_start: str = "") -> tuple[MaterialClass, tuple[str, ...]]:
    """The class, and a note on why. `of_start` is the class on the card of the model that a fit starts from."""
    if not all(curve.magnetic for curve in data.curves):
        return UNKNOWN, ()
    if data.material_class:
        kind, why = CLASSES[data.material_class], "as stated"
    elif of_start:
        kind, why = CLASSES[classes.class_key(of_start)], "as in the starting model"
    else:
        kind, why = _evident_class(data)
        why = f"by {why}. If that is wrong, give --class"
    if kind is UNKNOWN:
        return kind, ("The data do not show the material's class, so no class lent its trends. Give it with --class.",)
    return kind, (f"The class is {kind.name}, {why}.",)


def check_class_is_known(data: Measurements) -> None:
    """Refuse a few losses with no class and nothing else: a ferrite, a powder and a tape could all have them."""
    count = sum(map(len, data.periods))
    has_more = data.datasheet or data.curves or len(_fields(data)[0])
    if 0 < count < FEWEST_LOSSES and not (data.material_class or has_more):
        raise InputError(
            f"so few losses do not show the material's class. Give --class, one of {', '.join(CLASSES)}, "
            "or add --mu-initial and --B-sat"
        )
