"""Makers' laws for the loss and for the permeability under bias, as rows and curves."""

from collections.abc import Callable, Sequence

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MU0, TEMPERATURE
from hystfmu.training.classes import IRON, UNKNOWN, MaterialClass
from hystfmu.training.classification import classify
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.data_options import DataOptions
from hystfmu.training.figures import interpolated
from hystfmu.training.readers.losses import SINE, ideal_flux
from hystfmu.training.readers.permeability import bias_curve

OERSTED = 1000 / (4 * np.pi)
# Makers draw a law up to about this loss, in W/m³.
MOST_LOSS = 5e6
# A bias law is followed down to this share of the initial permeability, or to this permeability.
DEEPEST, NEAR_AIR = 0.14, 1.5

LossLaw = Callable[[Array, Array], Array]
BiasLaw = Callable[[Array], Array]


def steinmetz(k: float, alpha: float, beta: float) -> LossLaw:
    """Each law gives W/m³ for f in Hz and the peak of B in T."""
    return lambda f, B: k * f**alpha * B**beta


def micrometals(a: float, b: float, c: float, d: float) -> LossLaw:
    """With coefficients for SI units."""
    return lambda f, B: f / (a / B**3 + b / B**2.3 + c / B**1.65) + d * (B * f) ** 2


# With the coefficients in the units in which each maker prints them.
PRINTED_LAWS: dict[str, tuple[str, Callable[..., LossLaw]]] = {
    "steinmetz": ("k,alpha,beta", steinmetz),
    "magnetics": ("a,b,c", lambda a, b, c: steinmetz(1e3 * a / 1e3**c, c, b)),
    "micrometals": ("a,b,c,d", lambda *terms: lambda f, B: 1e3 * micrometals(*terms)(f, 1e4 * B)),
}


def printed_loss_law(text: str) -> LossLaw:
    """From NAME:COEFFICIENTS."""
    name, _, listed = text.partition(":")
    forms = " or ".join(f"{each}:{symbols}" for each, (symbols, _) in PRINTED_LAWS.items())
    symbols, law = PRINTED_LAWS.get(name.strip().lower(), ("", steinmetz))
    coefficients = _numbers(listed)
    if not symbols or len(coefficients) != len(symbols.split(",")):
        raise InputError(f"--loss-law is {forms}, with numbers that are not negative, and not {text!r}")
    found = law(*coefficients)
    with np.errstate(all="ignore"):
        slow, fast, wide = found(np.array([1e4, 1e5, 1e4]), np.array([0.05, 0.05, 0.5]))
        if not (slow > 0 and 0.999 <= np.log10(fast / slow) < 3.5 and 1 < np.log10(wide / slow) < 4):
            raise InputError(
                f"by --loss-law {text} the loss does not rise with f and B as a core's does. "
                f"Check the order of {name}:{symbols}"
            )
    return found


def printed_bias_law(text: str) -> BiasLaw:
    """From a,b,c or a,b,c,d in: percent of the initial permeability = 1/(a + b·H^c) + d, with H in oersted."""
    coefficients = _numbers(text)
    if len(coefficients) not in (3, 4) or not all(coefficients[:3]):
        raise InputError(f"--bias-law is a,b,c or a,b,c,d, with positive numbers, and not {text!r}")
    law = bias_law(*coefficients, unit=OERSTED)
    if not 0.9 < law(np.zeros(1))[0] < 1.1:
        raise InputError(f"by --bias-law {text}, 1/a + d is not about 100 percent. Makers' a is 0.01")
    return law


def bias_law(a: float, b: float, c: float, d: float = 0.0, *, unit: float = 1.0) -> BiasLaw:
    """Each law gives the share of the initial permeability that is left at H in A/m."""
    return lambda H: (1 / (a + b * (H / unit) ** c) + d) / 100


def _numbers(text: str) -> list[float]:
    """Empty unless all are finite and not negative."""
    try:
        numbers = [float(each) for each in text.split(",")]
    except ValueError:
        return []
    return numbers if all(0 <= each < np.inf for each in numbers) else []


def rows_of_law(
    law: LossLaw,
    kind: MaterialClass,
    band: Sequence[float],
    B_sat: float,
    source: str,
    factors: dict[float, float] | None = None,
) -> Periods:
    """Sines on a grid. `factors` scale the loss at each temperature, for a law that names any."""
    count = int(np.clip(np.ceil(3 * np.log10(band[1] / band[0])), 1, 12)) + 1
    factors, (least_amplitude, least_loss) = factors or {np.nan: 1.0}, kind.law_floor
    axes = (
        np.geomspace(band[0], band[1], count),
        np.geomspace(least_amplitude, 0.6 * B_sat, 12 if len(factors) == 1 else 8),
    )
    f, B, T = (each.ravel() for each in np.meshgrid(*axes, list(map(float, factors))))
    factor = np.resize(list(factors.values()), len(f))
    P, sine = factor * law(f, B), np.full(len(f), SINE)
    rows = Periods(ideal_flux(B, sine, sine), f, T, 0 * f, P, f < 0, ideal=True, source=source, from_law=True)
    drawn = (least_loss <= P) & (P <= MOST_LOSS)
    if not drawn.any():
        raise InputError(f"{source}: the law gives {P.min():.3g} to {P.max():.3g} W/m³. Check its units")
    return rows.rows(drawn)


def curve_of_law(law: BiasLaw, mu_initial: float, source: str) -> Curve:
    H = np.geomspace(1e-2, 1e7, 181)
    shares = law(H) / law(0 * H)
    H = H[(shares < 0.995) & (shares > max(DEEPEST, NEAR_AIR / mu_initial, 1.3 * shares[-1]))]
    if len(H) < 3:
        raise InputError(f"{source}: by its law the permeability does not fall with the bias")
    H = np.append(0.0, H)
    curve = bias_curve(H, mu_initial * law(H), None, source)
    return curve.samples(curve.y - MU0 * curve.x <= IRON)


def with_typed_laws(data: Measurements, options: DataOptions) -> Measurements:
    """With the class, the thickness and the laws among the options. They go before what the files say."""
    stated = Measurements(
        material_class=options.material_class, thickness=options.thickness, resistivity=options.resistivity
    )
    data, sheet = stated + data, data.datasheet or Datasheet()
    if options.bias_law is not None:
        if not sheet.mu_initial:
            raise InputError("--bias-law gives a percentage. Give its 100% with --mu-initial")
        mu = interpolated(sheet.mu_initial, TEMPERATURE.start)
        data += Measurements((curve_of_law(printed_bias_law(options.bias_law), mu, "bias law"),))
    if options.loss_law is None:
        if options.law_band is not None:
            raise InputError("--law-band needs a --loss-law")
        return data
    kind = classify(data)[0]
    band = kind.law_band if options.law_band is None else _numbers(options.law_band)
    if len(band) != 2 or not 0 < band[0] < band[1] <= 1e10:
        raise InputError(
            f"--law-band is two rising frequencies in Hz, such as 25e3,500e3, and not {options.law_band!r}"
        )
    if kind is UNKNOWN and not sheet.B_sat:
        raise InputError("a loss law does not say how far in B it holds. Give --B-sat or --class")
    at = None if options.T_degC is None else {options.T_degC: 1.0}
    B_sat = min(sheet.B_sat.values(), default=0.7 * kind.B_sat)
    rows = rows_of_law(printed_loss_law(options.loss_law), kind, band, B_sat, "loss law", at)
    return data + Measurements(
        periods=(rows,), notes=(f"The loss law was followed from {band[0]:g} to {band[1]:g} Hz.",)
    )
