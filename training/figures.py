"""A datasheet's figures over temperature."""

import numpy as np

from hystfmu.spec import ROOM_DEGC
from hystfmu.training.data import Datasheet, Measurements


def interpolated(values: dict[float, float], T_degC: float) -> float:
    """A figure at this temperature."""
    return float(np.interp(T_degC, *np.array(sorted(values.items())).T))


def nearest_to_room(values: dict[float, float]) -> float:
    """A figure at the stated temperature that is nearest to 25 °C."""
    return values[min(values, key=lambda T: abs(T - ROOM_DEGC))]


def ordered_permeabilities(sheet: Datasheet) -> dict[float, float]:
    """The datasheet's permeabilities short of the Curie point, where they collapse, from the coldest on."""
    found: dict[float, float] = {}
    for T, mu in sorted(sheet.mu_initial.items()):
        if mu <= 0.3 * max(found.values(), default=0.0):
            break
        found[T] = mu
    return found


def stated_permeability(data: Measurements) -> float | None:
    """The initial permeability at room temperature, from a figure, a complex permeability or a curve against bias."""
    sheet = data.datasheet or Datasheet()
    if sheet.mu_initial:
        return interpolated(sheet.mu_initial, ROOM_DEGC)
    if sheet.mu_complex:
        return abs(sheet.mu_complex[min(sheet.mu_complex)])
    return next((float(curve.incremental_permeability()[0]) for curve in data.curves if curve.incremental), None)
