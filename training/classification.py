"""Which class the data are of. Where they leave a doubt the class is unknown, and a fit borrows from none."""

from typing import NamedTuple

import numpy as np

from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training import classes
from hystfmu.training.classes import CLASSES, UNKNOWN, MaterialClass
from hystfmu.training.data import Array, Datasheet, Measurements, loop_area
from hystfmu.training.figures import interpolated

# In W/m³ at 100 kHz and 0.1 T. The best powders lose 350 kW/m³ there, and MnZn ferrites under 270 at their best.
MOST_FERRITE_LOSS = 3e5
# The loss of a tape rises faster than this power of the frequency, and more slowly than this power of B.
TAPE_ALPHA, TAPE_BETA = 1.45, 2.12


class _SteinmetzFit(NamedTuple):
    """One Steinmetz law, with a level for each temperature.

    Attributes:
        least: the lowest of the levels, in W/m³ at 100 kHz and 0.1 T.
        alpha, beta: the exponents of the frequency and of the amplitude.
        warming: the level of the hottest rows over that of the coldest.
        frequency: the median of the rows, in Hz.
    """

    least: float = np.nan
    alpha: float = np.nan
    beta: float = np.nan
    warming: float = np.nan
    frequency: float = np.nan

    @property
    def is_of_mnzn(self) -> bool:
        """Ferrites of high permeability have a tape's exponents, but they lose more as they warm, and a tape less."""
        unlike_tape = self.alpha < TAPE_ALPHA or self.beta > TAPE_BETA or self.warming > 1.2
        return self.least < MOST_FERRITE_LOSS and unlike_tape and 2e4 <= self.frequency <= 1e6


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


def _permeability(data: Measurements, sheet: Datasheet, H: Array, B: Array) -> float:
    if sheet.mu_initial:
        return interpolated(sheet.mu_initial, ROOM_DEGC)
    if sheet.mu_complex:
        return abs(sheet.mu_complex[min(sheet.mu_complex)])
    for curve in data.curves:
        if curve.incremental:
            return float(curve.incremental_permeability()[0])
    return float(np.quantile(B / (MU0 * H), 0.7)) if len(H) else np.nan


def _steinmetz_fit(data: Measurements) -> _SteinmetzFit:
    tables = [[x.f, np.ptp(x.B, axis=1), x.P, np.nan_to_num(x.T_degC, nan=ROOM_DEGC), x.H_dc] for x in data.periods]
    columns = np.concatenate([np.zeros((5, 0)), *tables], axis=1)
    columns = columns[:, (columns[:3] > 0).all(axis=0) & np.isfinite(columns).all(axis=0)]
    if not columns.size:
        return _SteinmetzFit()
    # A bias raises the loss, and at megahertz every class has the exponent 2. So the rows with least of both tell most.
    columns = columns[:, np.abs(columns[4]) <= np.quantile(np.abs(columns[4]), 0.2)]
    f, swing, P, T, _ = columns[:, columns[0] <= max(5e5, np.quantile(columns[0], 0.3))]
    groups = np.unique(np.round(T / 10), return_inverse=True)[1]
    terms = np.column_stack([np.log(f / 1e5), np.log(swing / 0.2), np.eye(groups.max() + 1)[groups]])
    # Exponents that the rows leave open stay at values that speak for no class.
    weight, neutral = 0.1, np.array([1.5, 2.0])
    terms = np.vstack([terms, weight * np.eye(2, terms.shape[1])])
    alpha, beta, *levels = np.linalg.lstsq(terms, np.append(np.log(P), weight * neutral))[0]
    return _SteinmetzFit(np.exp(min(levels)), alpha, beta, np.exp(levels[-1] - levels[0]), float(np.median(f)))


def _loop_width(data: Measurements) -> float:
    slow = (each for each in data.curves if each.kind == "loop" and each.t is None and np.ptp(each.y) > 0)
    widths = [abs(float(loop_area(each.x, each.y))) / (2 * np.ptp(each.y)) for each in slow]
    return max(widths, default=np.nan)


def _traits(data: Measurements) -> _Traits:
    sheet, (H, B) = data.datasheet or Datasheet(), _fields(data)
    mu, B_sat = _permeability(data, sheet, H, B), interpolated(sheet.B_sat, ROOM_DEGC) if sheet.B_sat else np.nan
    H_c, B_r = (interpolated(each, ROOM_DEGC) if each else np.nan for each in (sheet.H_coercive, sheet.B_remanent))
    flux = max([*sheet.B_sat.values(), B.max(initial=0), *(float(rows.B.max(initial=0)) for rows in data.periods)])
    timed = [(each.y, each.t) for each in data.curves if each.t is not None and np.ptp(each.y) * np.ptp(each.t) > 0]
    frequencies = [np.abs(np.diff(y)).sum() / (2 * np.ptp(y) * np.ptp(t)) for y, t in timed]
    frequencies += [*sheet.mu_complex, *(np.percentile(rows.f, 98) for rows in data.periods if len(rows))]
    saturated = bool(sheet.B_sat) or MU0 * mu * H.max(initial=0) > 3 * flux
    flux_at_800, frequency = B[H <= 800].max(initial=0), max(frequencies, default=np.nan)
    return _Traits(mu, flux, flux_at_800, saturated, H_c, _loop_width(data), H.max(initial=0), B_r / B_sat, frequency)


def _evident(data: Measurements) -> tuple[MaterialClass, str]:
    mu, flux, flux_at_800, saturated, H_coercive, loop_width, field, squareness, frequency = _traits(data)
    slow, fast = frequency < 5e3, frequency >= 5e3
    too_hard_for_tape = H_coercive > 15 or loop_width > 15
    if H_coercive > 2000 or loop_width > 2e4:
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
        if not mu < 600 and not mu >= 20_000 and _steinmetz_fit(data).is_of_mnzn:
            return classes.MNZN, "its low loss, and how that changes from row to row"
    if saturated and mu >= 15_000 and 1.1 <= flux <= 1.3 and not slow and not too_hard_for_tape:
        return classes.NANOCRYSTALLINE, "its high permeability and its saturation"
    if saturated and 1.45 <= flux <= 1.65 and (H_coercive < 6 or (fast and mu >= 2000)):
        return classes.AMORPHOUS, "its saturation and softness"
    if H_coercive > 300 or loop_width > 300:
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
        kind, why = _evident(data)
        why = f"by {why}. If that is wrong, give --class"
    if kind is UNKNOWN:
        return kind, ("The data do not show the material's class, so no class lent its trends. Give it with --class.",)
    return kind, (f"The class is {kind.name}, {why}.",)
