"""The saturation polarisation that a material's class allows, and curves whose tails pass it."""

from collections.abc import Sequence

import numpy as np

from hystfmu.floats import Array
from hystfmu.spec import MU0
from hystfmu.training.classes import COBALT_IRON, FERRITE, IRON, SILICON_STEEL, USUAL_STEEL
from hystfmu.training.data import Curve

# Only cobalt iron passes silicon steel's saturation under this field, in A/m.
MODERATE_FIELD = 1e4
# A steel's curve with an impossible tail is kept up to this polarisation, and then heads for the usual one.
TRUSTED = 1.8
STEELS = ("non-oriented", "grain-oriented")
# Data that reach this field, in A/m, show a steel's saturation themselves.
SATURATING_FIELD = 3e4


def class_limit(H: Array, B: Array) -> float:
    """The limit of the lowest class that these samples can be of."""
    J = np.abs(B - MU0 * H)
    if J[np.abs(H) <= MODERATE_FIELD].max(initial=0) > SILICON_STEEL:
        return max(COBALT_IRON, float(J.max()))
    return next((limit for limit in (FERRITE, SILICON_STEEL) if J.max() < 0.99 * limit), IRON)


def saturation_bounds(H: Array, B: Array, material_class: str | None) -> tuple[float, float]:
    """The lowest and the highest saturation polarisation of a material with these samples.

    A steel's loop usually ends far short of saturation, which its class must then supply.
    """
    highest = class_limit(H, B)
    unsaturated = np.abs(H).max() < SATURATING_FIELD and np.abs(B - MU0 * H).max() < 0.97 * USUAL_STEEL
    if material_class in STEELS and unsaturated:
        return USUAL_STEEL, max(highest, SILICON_STEEL)
    return 0.0, highest


def without_impossible_tails(curves: Sequence[Curve]) -> tuple[list[Curve], str]:
    """The curves cut off where they can be trusted, if they pass what iron reaches, and a note that says so."""
    if not curves or not curves[0].magnetic:
        return list(curves), ""
    H, B = np.concatenate([[curve.x, curve.y] for curve in curves], axis=1)
    J = np.abs(B - MU0 * H)
    if J.max() <= class_limit(H, B):
        return list(curves), ""
    reach = np.abs(H[J > TRUSTED]).min()
    note = (
        f"The data reach a polarisation of {J.max():.2f} T, which no iron does. Beyond {reach:.0f} A/m they were left "
        f"out, and the model saturates at {USUAL_STEEL:.1f} T, as makers' curves of electrical steel do."
    )
    return [curve.samples(np.abs(curve.x) <= reach) for curve in curves if np.abs(curve.x).min() < reach], note
