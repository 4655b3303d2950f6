"""A core material in MAS, the JSON format of OpenMagnetics: from a file, or by name from PyOpenMagnetics."""

import json
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hystfmu.errors import EngineError, InputError
from hystfmu.floats import Array
from hystfmu.shipped import name_key, nearest_names
from hystfmu.spec import MU0, ROOM_DEGC
from hystfmu.training.classes import CLASSES, UNKNOWN, MaterialClass
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.figures import interpolated
from hystfmu.training.readers import laws, units
from hystfmu.training.readers.losses import SINE, ideal_flux
from hystfmu.training.readers.permeability import bias_curve, usable_spectrum

PREFIX = "openmagnetics:"
MAX_BYTES = 2**26
# A law with a temperature factor is followed at these, in °C.
LAW_TEMPERATURES = (25.0, 50.0, 80.0, 100.0, 120.0)
# Two figures that differ by more than this factor contradict each other.
CONTRADICTION = 1.2

JsonObject = dict[str, Any]


def is_mas(source: object) -> bool:
    text = str(source).lower()
    return text.startswith(PREFIX) or text.endswith((".json", ".ndjson"))


def read_mas(source: str, material: str | None = None) -> Measurements:
    """`source` is `openmagnetics:NAME` or a file. `material` chooses from a file that holds several."""
    record = (
        catalogue_record(source[len(PREFIX) :]) if source.lower().startswith(PREFIX) else _in_file(source, material)
    )
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            return _measurements(record, source)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is no sound MAS core material: {error!r}") from error


@cache
def catalogue_record(name: str) -> JsonObject:
    try:
        import PyOpenMagnetics
    except ImportError:
        raise EngineError(
            "the catalogue of OpenMagnetics comes with an extra: pip install 'hystfmu[openmagnetics]'"
        ) from None
    names = PyOpenMagnetics.get_core_material_names()
    return dict(PyOpenMagnetics.find_core_material_by_name(_chosen(name, names, "PyOpenMagnetics")))


def catalogue_spectrum(name: str) -> dict[float, complex]:
    """A listed material's complex permeability, which `read_mas` leaves out beside losses. It may be empty."""
    record = catalogue_record(name) | {"volumetricLosses": None, "massLosses": None}
    sheet = _measurements(record, PREFIX + name).datasheet
    return sheet.mu_complex if sheet else {}


def _chosen(name: str, names: list[str], where: str) -> str:
    matches = [name] if name in names else [each for each in names if name_key(each) == name_key(name)]
    if len(matches) != 1:
        raise InputError(f"{where} has no material {name!r}. The nearest are {', '.join(nearest_names(name, names))}")
    return matches[0]


def _in_file(source: str, material: str | None) -> JsonObject:
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{source} does not exist")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than the {MAX_BYTES >> 20} MB that a MAS file may have")
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = [line for line in text.splitlines() if line.strip()] if path.suffix.lower() == ".ndjson" else [text]
        found = {str(record["name"]): record for record in _materials([json.loads(line) for line in lines])}
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source} is not JSON: {error}") from error
    if not found:
        raise InputError(
            f"{source} holds no MAS core material, which has a name, a permeability and a saturation. "
            f"If it only names one, fit {PREFIX}NAME"
        )
    if len(found) > 1 and material is None:
        raise InputError(f"{source} holds {len(found)} materials. Choose one with --material")
    return found[_chosen(str(material), list(found), source)] if len(found) > 1 else next(iter(found.values()))


def _materials(node: Any) -> Iterator[JsonObject]:
    """They may stand alone, in a list, or deep in the description of a whole component."""
    if isinstance(node, dict) and {"name", "permeability", "saturation"} <= node.keys():
        yield node
    elif isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _materials(inner)


def _class_key(record: JsonObject) -> str | None:
    material, composition = (_keyword(record.get(key)) for key in ("material", "materialComposition"))
    if material == "ferrite":
        # MgZn ferrites are insulators too, and are used as NiZn is.
        return {"mnzn": "mnzn", "nizn": "nizn", "mgzn": "nizn"}.get(composition)
    return material if material in CLASSES else None


def _keyword(value: Any) -> str:
    return units.plain(unicodedata.normalize("NFKC", str(value)))


def _listed(entry: Any) -> list[JsonObject]:
    return [each for each in (entry if isinstance(entry, list) else [entry]) if each]


def _by_temperature(points: Any, key: str) -> dict[float, float]:
    found = {float(_given(each, "temperature", ROOM_DEGC)): abs(float(each[key])) for each in _listed(points)}
    if not np.isfinite([*found, *found.values()]).all():
        raise ValueError(f"{key} is not finite")
    return {T: value for T, value in sorted(found.items()) if value > 0}


def _positive(value: Any) -> float | None:
    if value is not None and not 0 < float(value) < np.inf:
        raise ValueError(f"{value} is no positive number")
    return None if value is None else float(value)


def _given(record: JsonObject, key: str, default: Any) -> Any:
    return default if record.get(key) is None else record[key]


def _measurements(record: JsonObject, source: str) -> Measurements:
    key, initial = _class_key(record), _listed(record["permeability"]["initial"])
    kind, mu = CLASSES.get(key or "", UNKNOWN), _initial_permeability(initial)
    B_sat, H_sat = (_by_temperature(record["saturation"], each) for each in ("magneticFluxDensity", "magneticField"))
    if not (mu and min(mu.values()) >= 1 and B_sat and max(B_sat.values()) < 3):
        raise InputError(f"{source} needs a relative permeability of at least 1, and a saturation in T")
    curves, notes = _bias_curves(initial, interpolated(mu, ROOM_DEGC), source), []
    if key == "powder" or any(MU0 * interpolated(mu, T) * H < 0.8 * B_sat.get(T, 0) for T, H in H_sat.items()):
        # The catalogue gives every powder 100 Oe, at which none saturates.
        H_sat = {}
        notes.append("The field that is listed with the saturation is too weak to reach it, and was left out.")
    spectrum = _spectrum(record["permeability"].get("complex") or {})
    if spectrum and not 0.7 < abs(spectrum[min(spectrum)]) / interpolated(mu, ROOM_DEGC) < 1.4:
        spectrum = {}
        notes.append("The complex permeability contradicts the initial one, and was left out.")
    methods = _loss_methods(record)
    periods = tuple(_losses(record, methods, kind, min(B_sat.values()), source))
    factors = [each for method in methods if isinstance(method, dict) for each in method.get("factors") or ()]
    # A powder's listed remanence is only its coercivity times its permeability.
    sheet = Datasheet(
        str(record["name"]),
        mu,
        B_sat,
        H_sat,
        {} if key == "powder" else _by_temperature(record.get("remanence"), "magneticFluxDensity"),
        _by_temperature(record.get("coerciveForce"), "magneticField"),
        source,
        _positive(record.get("curieTemperature")),
        {} if periods else spectrum,
        {} if periods or spectrum else _loss_factors(factors),
    )
    if periods and spectrum:
        notes.append("The losses were fitted, and the complex permeability was left out.")
    notes += [*_past_saturation(curves, max(B_sat.values())), *_largest_jump(methods, periods)]
    thickness = _positive((record.get("laminationThickness") or {}).get("nominal"))
    resistivities = _by_temperature(record.get("resistivity"), "value")
    resistivity = interpolated(resistivities, ROOM_DEGC) if thickness and resistivities else None
    return Measurements(curves, periods, sheet, tuple(notes), key, thickness, resistivity)


def _past_saturation(curves: tuple[Curve, ...], B_sat: float) -> Iterator[str]:
    for curve in curves:
        if (J := float((curve.y - MU0 * curve.x).max())) > CONTRADICTION * B_sat:
            yield (
                f"The permeability under bias adds up to a polarisation of {J:.3g} T, and the listed saturation is "
                f"{B_sat:.3g} T. No model can meet both: this one follows the permeability, and saturates later."
            )


def _largest_jump(methods: list[Any], periods: tuple[Periods, ...]) -> Iterator[str]:
    """Each range of a Steinmetz law was fitted on its own, so neighbours can differ severalfold where they meet."""
    law = next((each for each in methods if isinstance(each, dict) and each["method"] == "steinmetz"), None)
    if not (law and periods and periods[0].from_law):
        return
    B = np.concatenate([rows.amplitudes for rows in periods])
    T = np.nan_to_num(np.concatenate([rows.T_degC for rows in periods]), nan=ROOM_DEGC)
    jumps: list[tuple[float, float, float, float]] = []
    for lower, upper in pairwise(sorted(law["ranges"], key=lambda each: _given(each, "minimumFrequency", 0.0))):
        f = np.full_like(B, _given(upper, "minimumFrequency", 0.0))
        less, more = np.sort([_range_law(each)(f, B) * _range_factor(each, T) for each in (lower, upper)], axis=0)
        drawn = (less > 0) & (less <= laws.MOST_LOSS) & (more >= min(rows.P.min() for rows in periods))
        jumps += zip(more[drawn] / less[drawn], f[drawn], B[drawn], T[drawn], strict=True)
    if jumps and max(jumps)[0] > CONTRADICTION:
        factor, at_f, at_B, at_T = max(jumps)
        yield (
            f"The ranges of the loss law contradict each other: where two meet at {at_f:.4g} Hz, they differ by a "
            f"factor of {factor:.3g} at {at_B:.2g} T and {at_T:g} °C. The model runs smoothly between them. "
            "A table of the maker's losses gives a better one."
        )


def _initial_permeability(points: list[JsonObject]) -> dict[float, float]:
    """At each temperature, the value at the least bias, amplitude and frequency."""

    def conditions(point: JsonObject) -> list[float]:
        return [_given(point, key, 0.0) for key in ("magneticFieldDcBias", "magneticFluxDensityPeak", "frequency")]

    return _by_temperature(sorted(points, key=conditions, reverse=True), "value")


def _bias_curves(points: list[JsonObject], mu: float, source: str) -> tuple[Curve, ...]:
    modifier = (points[0].get("modifiers") or {}).get("default") or {}
    if factor := modifier.get("magneticFieldDcBiasFactor"):
        a, b, c, d = (float(_given(factor, key, 0.0)) for key in "abcd")
        if modifier["method"] == "poco":
            law = laws.bias_law(1 / a, 1 / (a * b**c), c, d, unit=laws.OERSTED)
        else:
            law = laws.bias_law(a, b, c, d, unit=laws.OERSTED if modifier["method"] == "tdg" else 1.0)
        return (laws.curve_of_law(law, mu, source),)
    biased = [each for each in points if _given(each, "magneticFieldDcBias", 0) > 0]
    if not biased:
        return ()
    T = min((_given(each, "temperature", ROOM_DEGC) for each in biased), key=lambda T: abs(T - ROOM_DEGC))
    table = {
        each["magneticFieldDcBias"]: each["value"] for each in biased if _given(each, "temperature", ROOM_DEGC) == T
    }
    H, values = np.array(sorted(table.items()), float).T
    kept = values > max(laws.DEEPEST * values[0], 1)
    falls = kept.sum() >= 3 and 0.8 < values[0] / mu < 1.25 and values[kept][-1] < 0.8 * values[0]
    return (bias_curve(H[kept], values[kept], T, source),) if falls else ()


def _spectrum(parts: JsonObject) -> dict[float, complex]:
    real, imaginary = (
        np.array(sorted({each["frequency"]: each["value"] for each in _listed(parts.get(part))}.items()), float).T
        for part in ("real", "imaginary")
    )
    if not (real.size and imaginary.size):
        return {}
    f, mu = real[:, (imaginary[0, 0] <= real[0]) & (real[0] <= imaginary[0, -1]) & (real[0] > 0)]
    return usable_spectrum(f, mu - 1j * np.interp(np.log(f), np.log(imaginary[0].clip(min=1e-9)), imaginary[1]))


def _loss_factors(factors: list[JsonObject]) -> dict[float, float]:
    nearest_last = sorted(factors, key=lambda each: -abs(_given(each, "temperature", ROOM_DEGC) - ROOM_DEGC))
    return {float(each["frequency"]): float(each["value"]) for each in nearest_last if each["value"] > 0}


def _loss_methods(record: JsonObject) -> list[Any]:
    """Those of a ring, where the maker has others for other shapes."""
    tables = (record.get(key) or {} for key in ("volumetricLosses", "massLosses"))
    return [method for table in tables for method in table.get("default") or next(iter(table.values()), ())]


def _losses(
    record: JsonObject, methods: list[Any], kind: MaterialClass, B_sat: float, source: str
) -> Iterator[Periods]:
    """The maker's points, or else the first law that there is."""
    points = [point for method in methods if isinstance(method, list) for point in method]
    if sines := [row for point in points for row in _sine_point(point)]:
        f, B, T, P = np.array(sines, float).T
        if not np.isfinite([f, B, T, P]).all() or B.max() > 3:
            raise ValueError("a loss point is not finite, or its flux density is not in T")
        yield Periods(ideal_flux(B, 0 * f + SINE, 0 * f + SINE), f, T, 0 * f, P, f < 0, ideal=True, source=source)
        return
    highest = (record.get("recommendations") or {}).get("maximumFrequency") or np.inf
    band = kind.law_band[0], float(np.clip(highest, 10 * kind.law_band[0], kind.law_band[1]))
    for method in (each for each in methods if isinstance(each, dict)):
        if method["method"] == "steinmetz":
            yield from _steinmetz_rows(method["ranges"], kind, B_sat, source)
            return
        if law := _makers_law(method, record):
            yield laws.rows_of_law(law, kind, band, B_sat, source)
            return


def _sine_point(point: JsonObject) -> Iterator[tuple[float, float, float, float]]:
    excitation = point["magneticFluxDensity"]
    wave = (excitation.get("magneticFluxDensity") or {}).get("processed") or {}
    if str(wave.get("label")).lower() == "sinusoidal" and not wave.get("offset") and point["value"] > 0:
        peak = wave.get("peak") or wave["peakToPeak"] / 2
        yield excitation["frequency"], peak, _given(point, "temperature", ROOM_DEGC), point["value"]


def _makers_law(method: JsonObject, record: JsonObject) -> laws.LossLaw | None:
    a, b, c, d = (float(_given(method, key, 0.0)) for key in "abcd")
    known: dict[str, laws.LossLaw] = {
        "magnetics": laws.steinmetz(a, c, b),
        "micrometals": laws.micrometals(a, b, c, d),
        "poco": lambda f, B: a * f * (10 * B) ** b + 1e3 * c * (B * f / 100) ** 2,
        "tdg": lambda f, B: (10 * B) ** a * (b * f + 1e3 * c * (f / 1e3) ** d),
        # 80 W/kg at 100 kHz and 0.3 T.
        "magnetec": lambda f, B: 80 * record["density"] * (f / 1e5) ** 1.8 * (B / 0.3) ** 2,
    }
    return known.get(method["method"])


def _range_law(of_range: JsonObject) -> laws.LossLaw:
    return laws.steinmetz(of_range["k"], of_range["alpha"], of_range["beta"])


def _range_factor(of_range: JsonObject, T: Array | float) -> Any:
    """The factor on a Steinmetz range's loss at T in °C."""
    return _given(of_range, "ct0", 1) - _given(of_range, "ct1", 0) * T + _given(of_range, "ct2", 0) * T * T


def _steinmetz_rows(ranges: list[JsonObject], kind: MaterialClass, B_sat: float, source: str) -> Iterator[Periods]:
    """A range that is open at one end is cut to the frequencies at which the class is used."""
    found = []
    for each in ranges:
        low, high = _given(each, "minimumFrequency", 0.0), _given(each, "maximumFrequency", np.inf)
        low = low if low >= 10 else min(kind.law_band[0], high / 2)
        high = high if high < 1e8 else max(kind.law_band[1], 2 * low)
        # Neighbouring ranges disagree where they meet.
        inset = (high / low) ** (0.1 if len(ranges) > 1 else 0.0)
        if each.get("ct1") or each.get("ct2"):
            factors = {T: _range_factor(each, T) for T in LAW_TEMPERATURES}
        else:
            factors = {np.nan: _range_factor(each, ROOM_DEGC)}
        with suppress(InputError):
            found.append(laws.rows_of_law(_range_law(each), kind, (low * inset, high / inset), B_sat, source, factors))
    if not found:
        raise InputError(f"{source}: its Steinmetz coefficients give no plausible loss")
    yield from found
