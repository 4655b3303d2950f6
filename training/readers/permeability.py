"""Permeability against bias and against frequency, as makers print it."""

import re

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Datasheet, Measurements
from hystfmu.training.readers import units
from hystfmu.training.readers.table import Table

_POINTS = 80
# No core loses a tenth of its permeability below this flux density, in T.
_LEAST_BENT_FLUX = 0.03
_MU = r"(?i)^(?:mu|[µμu]|perm\w*)[ _]?[rs]?[ _(\[]*"
# The headings of µ′, and of µ″.
_PARTS = (
    re.compile(_MU + r"(?:['′’](?!['′’])|re\b|real|prime)|^real"),
    re.compile(_MU + r"(?:['′’]{2}|[\"″”]|im\b|imag|double)|^imag"),
)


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
    T = table.temperatures()
    curve = bias_curve(H, mu, None if np.isnan(T).any() else float(T.mean()), table.source)
    if not field.unit and mu[-1] < 0.9 * mu[0] and curve.y[-1] < _LEAST_BENT_FLUX:
        why = f"in A/m, the permeability would fall below {curve.y[-1]:.2g} T"
        raise table.implausible(field, None, why, ", such as Oe")
    return Measurements((curve,), notes=("B(H) is the integral of the permeability under bias.",))


def bias_curve(H: Array, mu: Array, T_degC: float | None, source: str) -> Curve:
    from scipy.interpolate import PchipInterpolator  # slow to import

    H, mu = (np.append(0, H), np.append(mu[0], mu)) if H[0] else (H, mu)
    even_until = max(H[1], H[-1] / 10)
    fields = even_until * np.sinh(np.linspace(0, np.arcsinh(H[-1] / even_until), _POINTS))
    B = MU0 * PchipInterpolator(H, mu).antiderivative()(fields)
    return Curve(fields, B, "commutation", T_degC=T_degC, source=source, incremental=True)


def read_spectrum(table: Table) -> Measurements | None:
    """µ′ and µ″ against frequency."""
    frequency = table.find("f")
    real, imaginary = (next((each for each in table.columns if part.search(each.heading)), None) for part in _PARTS)
    if not (frequency and real and imaginary):
        return None
    f, mu = table.si(frequency), table.numbers(real) - 1j * table.numbers(imaginary)
    table.require(np.diff(f, prepend=0) > 0, f"{frequency.name} must be positive, and rise from row to row")
    if not (spectrum := usable_spectrum(f, mu)):
        raise table.error(None, "give µ′ and µ″ as positive relative permeabilities, at three frequencies or more")
    cut = f"The complex permeability was followed up to {max(spectrum):.3g} Hz, past which little of it is left."
    sheet = Datasheet(source=table.source, mu_complex=spectrum)
    return Measurements(datasheet=sheet, notes=(cut,) if max(spectrum) < f[-1] else ())


def usable_spectrum(f: Array, mu: np.ndarray) -> dict[float, complex]:
    """Up to where the permeability has all but gone, and a meter sees mostly the winding."""
    left = np.logical_and.accumulate(np.abs(mu) > np.maximum(2.0, 0.02 * np.abs(mu[:1]))) & (mu.imag <= 0)
    return dict(zip(f[left].tolist(), mu[left].tolist(), strict=True)) if left.sum() >= 3 else {}
