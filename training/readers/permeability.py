"""Permeability against bias, as the makers of powder cores print it."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from hystfmu.errors import InputError
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.readers import units
from hystfmu.training.readers.table import Table

_POINTS = 80


def read_permeability(table: Table) -> Measurements | None:
    """The curve from the origin whose slope is the table's incremental permeability."""
    field, column = table.find("H_dc", "H"), table.find("mu")
    if not (field and column) or table.find("B", "J", "B_peak", "J_peak"):
        return None
    H, mu = table.si(field), table.numbers(column)
    from_100 = 90 <= mu[0] <= 101 and not 80 < (table.options.mu_initial or 100) < 120
    if "%" in column.heading or "percent" in units.plain(column.heading) or from_100:
        if table.options.mu_initial is None:
            raise InputError(f"{table.source}: {column.name} is a percentage. Give its 100% with --mu-initial")
        mu = mu / 100 * table.options.mu_initial
    table.require(H >= 0, f"{field.name} must not be negative")
    table.require(np.diff(H, prepend=-1) > 0, f"{field.name} must rise from row to row. Keep one curve to a table")
    table.require(mu >= 1, f"{column.name} must be a relative permeability of at least 1, or a percentage headed %")
    if len(H) < 3 or mu[-1] > mu[0]:
        raise table.error(None, "give the incremental permeability at three fields or more, as it falls with the bias")
    H, mu = (np.append(0, H), np.append(mu[0], mu)) if H[0] else (H, mu)
    fields = H[1] * np.sinh(np.linspace(0, np.arcsinh(H[-1] / H[1]), _POINTS))
    B = MU0 * PchipInterpolator(H, mu).antiderivative()(fields)
    T = table.temperatures()
    curve = Curve(fields, B, "commutation", T_degC=None if np.isnan(T).any() else float(T.mean()), source=table.source)
    return Measurements((curve,), notes=("B(H) is the integral of the permeability under bias.",))
