"""The quantities that a header can name, and the units that it can give them."""

import math
import re
import unicodedata
from functools import cache

PER_MASS = {"W/kg": 1, "mW/g": 1, "mW/kg": 1e-3, "W/lb": 1 / 0.45359237, "J/kg": 1, "mJ/kg": 1e-3}
PER_CYCLE = {"J/m³": 1, "kJ/m³": 1e3, "J/kg": 1, "mJ/kg": 1e-3}
OF_THE_CORE = {"W": 1, "mW": 1e-3}

# Each dimension's units, with their factors to the first.
_UNITS: dict[str, dict[str, float]] = {
    "T": {"T": 1, "Wb/m²": 1, "Vs/m²": 1, "mT": 1e-3, "µT": 1e-6, "G": 1e-4, "kG": 0.1},
    "A/m": {
        "A/m": 1,
        "kA/m": 1e3,
        "A/cm": 100,
        "A/mm": 1e3,
        "A/in": 1 / 0.0254,
        "Oe": 250 / math.pi,
        "kOe": 25e4 / math.pi,
    },
    "Hz": {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "mHz": 1e-3},
    "W/m³": {
        "W/m³": 1,
        "kW/m³": 1e3,
        "mW/cm³": 1e3,
        "W/cm³": 1e6,
        "W/dm³": 1e3,
        "mW/mm³": 1e6,
        **PER_MASS,
        **PER_CYCLE,
        **OF_THE_CORE,
    },
    "kg/m³": {"kg/m³": 1, "kg/dm³": 1e3, "g/cm³": 1e3},
    "°C": {"°C": 1, "degC": 1, "C": 1, "celsius": 1, "K": 1, "kelvin": 1, "°F": 5 / 9},
    "s": {"s": 1, "sec": 1, "second": 1, "seconds": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "min": 60},
    "V": {"V": 1, "volt": 1, "volts": 1, "mV": 1e-3, "kV": 1e3},
    "A": {"A": 1, "mA": 1e-3, "µA": 1e-6, "kA": 1e3},
    "1": {"1": 1, "-": 1, "%": 0.01},
}
_ZEROS_IN_DEGC = {"K": -273.15, "kelvin": -273.15, "°F": -160 / 9}
# Nothing converts these, but they tell a row of units from a row of names.
_OTHER_UNITS = "m cm mm um nm in inch ft n kn mn lb lbf kip kips nm knm pa kpa mpa psi ksi rad mrad deg tm wb w"

# Each quantity's dimension and its names, in lower case and without punctuation.
_QUANTITIES = {
    "H": ("A/m", "h hfield hwaveform field fieldstrength magneticfield magneticfieldstrength magnetizingforce"),
    "B": ("T", "b bfield bwaveform fluxdensity magneticfluxdensity induction magneticinduction"),
    "M": ("A/m", "m magnetisation magnetization"),
    "J": ("T", "j polarisation polarization magneticpolarisation magneticpolarization mu0m μ0m u0m 4πm 4pim"),
    "H_peak": ("A/m", "hpeak hpk hmax hm"),
    "B_peak": ("T", "bpeak bpk bmax bm bac peakfluxdensity"),
    "B_pp": ("T", "bpp bpkpk deltab δb"),
    "J_peak": ("T", "jpeak jpk jmax jm"),
    "H_dc": ("A/m", "hdc bias dcbias hbias dcmagnetizingforce dcmagnetisingforce"),
    "B_dc": ("T", "bdc boffset"),
    "f": ("Hz", "f freq frequency"),
    "P": ("W/m³", "p pv ps pc pcv loss losses coreloss powerloss specificloss volumetricloss volumetriclosses"),
    "T_degC": ("°C", "temp temperature"),
    "t": ("s", "t time"),
    "dt": ("s", "dt samplingtime"),
    "v": ("V", "v u voltage"),
    "i": ("A", "i current"),
    "duty_p": ("1", "dutyp duty dutyratio dutycycle"),
    "duty_n": ("1", "dutyn"),
    "mu": (
        "1",
        "mu μ mur μr ur μe mue permeability perm relativepermeability incrementalpermeability effectivepermeability "
        "initialpermeability percentpermeability percentinitialpermeability percentofinitialpermeability "
        "ofinitialpermeability",
    ),
    "density": ("kg/m³", "density"),
    "is_test": ("1", "istest"),
}
_SPELT_OUT = (
    (r"^(a|amps?|amperes?)[-·._ ]?(t|turns?)(?=\s*/)", "A"),
    (r"cubic[ _]?(centi)?met(?:er|re)s?", r"\1m3"),
    (r"square[ _]?met(er|re)s?", "m2"),
    (r"(?<=/)cc$", "cm3"),
    (r"kilo[ _]?", "k"),
    (r"milli[ _]?", "m"),
    (r"micro[ _]?", "u"),
    (r"centi[ _]?", "c"),
    (r"met(er|re)s?", "m"),
    (r"amp(ere)?s?", "A"),
    (r"watts?", "W"),
    (r"grams?", "g"),
    (r"pounds?|lbs", "lb"),
    (r"inch(es)?", "in"),
    (r"teslas?", "T"),
    (r"webers?", "Wb"),
    (r"gauss|gs$", "G"),
    (r"oersteds?", "Oe"),
    (r"hertz", "Hz"),
)
_BY_NAME = {name: quantity for quantity, (_, names) in _QUANTITIES.items() for name in names.split()}
_WIDE_BRACKETS = str.maketrans("（）［］", "()[]")
_DEGREES = str.maketrans({"℃": "°C", "℉": "°F", "º": "°", "˚": "°"})
_BRACKETED = re.compile(r"(.*?)[\s/]*[\[({]\s*([^\[\](){}]*?)\s*[\])}]", re.DOTALL)
# A simulator's name of a voltage or a current, such as V(a,b) or I(L1), but not of their product.
_PROBE = re.compile(r"(?i)-?(v|i[a-z]?)\((?!\S*\)[*/][vi])\S+\)")
# One element of an array, such as i[2].
_ELEMENT = re.compile(r"(\S+)\[\d+(?:,\d+)*\]")
# A unit or a name may say that its value is a peak, or from peak to peak.
_UNIT_OF_PEAK = re.compile(r"(?i)(.+?)[\s,_]+(peak|pk|p-?p|pk-?pk)")
_PEAK_WORDS = r"(?i)\b(peak|max|maximum|amplitude|ac(?= flux))\b"
_BRANCH_CURRENT = re.compile(r"(?i)(\S+)#branch|@(\S+)\[i\]")
# A quantity in words of any language and then its symbol, such as Feldstärke H.
_AFTER_WORDS = re.compile(r"(?:[^\W\d]{4,},?\s+)+([HBJ])")
# A part's name and then its signal's, such as L1.i, W1 - Voltage or L1:Inductor current.
_OF_A_PART = re.compile(r".*(?:\.([viBH])|(?::| - )(?:.*\s)?\s*((?i:voltage|current|flux density)))")


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def with_plain_degrees(text: str) -> str:
    return text.translate(_DEGREES)


@cache
def _spelling(unit: str) -> str:
    text = unicodedata.normalize("NFKC", with_plain_degrees(unit)).replace("μ", "u").replace("Μ", "u").replace("−", "-")
    text = re.sub(r"(?i)[ _]per[ _]|_(?=c?m|kg)", "/", text)
    for words, symbol in _SPELT_OUT:
        text = re.sub(f"(?i){words}", symbol, text)
    text = re.sub(r"[\s^*·._]", "", text)
    return re.sub(r"(?i)(c?m|kg)-(\d)$", r"/\1\2", text).removesuffix("1") or text


def known_unit(unit: str, dimension: str) -> str | None:
    """The unit's proper spelling. Letter case counts only where it tells two units apart, as in mHz and MHz."""
    if not unit:
        return None
    given = _spelling(unit)
    alike = [name for name in _UNITS[dimension] if _spelling(name).casefold() == given.casefold()]
    return alike[0] if len(alike) == 1 else next((name for name in alike if _spelling(name) == given), None)


def scale_and_offset(unit: str, dimension: str) -> tuple[float, float]:
    return _UNITS[dimension][unit], _ZEROS_IN_DEGC.get(unit, 0.0)


def units_of(dimension: str) -> str:
    return ", ".join(name for name in _UNITS[dimension] if len(name) < 4 or not name.isalpha())


def dimension_of(quantity: str) -> str:
    return _QUANTITIES[quantity][0]


def is_unit(cell: str) -> bool:
    name, bracketed = split_header(cell)
    known = any(known_unit(cell, dimension) for dimension in _UNITS)
    return known or bool(bracketed and not name) or _spelling(cell).casefold() in _OTHER_UNITS.split()


def split_header(header: str) -> tuple[str, str]:
    """The name and the unit in `H [A/m]`, `H (A/m)`, `H / A/m`, `H in A/m` or `H_A_per_m`."""
    header = with_plain_brackets(header)
    if match := _BRANCH_CURRENT.fullmatch(header):
        return f"i({match[1] or match[2]})", "A"
    if (match := _ELEMENT.fullmatch(header)) and quantity_of(match[1], "") in ("v", "i", "B", "H"):
        return header, ""
    if match := _BRACKETED.fullmatch(header):
        unit = "V" if header.lstrip("-")[:1] in "Vv" else "A"
        if _PROBE.fullmatch(header) and (match[2][-1:].isdigit() or not known_unit(match[2], unit)):
            return header, unit
        if (peak := _UNIT_OF_PEAK.fullmatch(match[2])) and quantity_of(name := f"{match[1]} {peak[2]}", peak[1]):
            return name, peak[1]
        return match[1], match[2]
    if plain(header) not in _BY_NAME:
        for cut in re.finditer(r"(?i)\s+in\s+|[\s_/,]+", header):
            name, unit = header[: cut.start()], header[cut.end() :]
            if (quantity := quantity_of(name, unit)) and unit_of(quantity, unit):
                return name, unit
            if "in" in cut[0].lower() and is_loss_density(unit):
                return name, unit
    return header, ""


def is_loss_density(unit: str) -> bool:
    return known_unit(unit, "W/m³") not in (None, *OF_THE_CORE)


def quantity_of(name: str, unit: str) -> str | None:
    if probe := _PROBE.fullmatch(name):
        return probe[1][0].lower()
    if element := _ELEMENT.fullmatch(name):
        return quantity_of(element[1], unit)
    of_part = _OF_A_PART.fullmatch(name)
    quantity = _BY_NAME.get(plain(of_part[1] or of_part[2] if of_part else name))
    if plain(name) == "t" and (known_unit(unit, "°C") or (name == "T" and not unit)):
        return "T_degC"
    if quantity == "M":  # which may be a moment, a torque or a mass
        return "J" if known_unit(unit, "T") else quantity if known_unit(unit, "A/m") else None
    if not quantity and (symbol := _AFTER_WORDS.fullmatch(name)) and unit_of(symbol[1], unit):
        return symbol[1]
    if not quantity and (of_peak := _BY_NAME.get(plain(re.sub(_PEAK_WORDS, "", name)))) in ("B", "J", "H"):
        return f"{of_peak}_peak"
    if quantity == "H" and plain(name).endswith("field") and plain(name) != "hfield" and known_unit(unit, "T"):
        return "B"
    return quantity


def quantity_in(heading: str) -> str | None:
    return quantity_of(*split_header(heading))


def unit_of(quantity: str, unit: str) -> str | None:
    """The unit's proper spelling, if the quantity can be in it."""
    return known_unit(unit, dimension_of(quantity))


def with_plain_brackets(text: str) -> str:
    return text.translate(_WIDE_BRACKETS)


def probe_units(headings: list[str]) -> list[str]:
    """Beside a heading that can only be a simulator's, V(mv) is the voltage of a node and not a V in mV."""
    is_simulated = any(is_probe(each) and split_header(each)[0] == each for each in headings)
    return [dimension_of(str(quantity_of(each, ""))) if is_simulated and is_probe(each) else "" for each in headings]


def is_probe(name: str) -> bool:
    return bool(_PROBE.fullmatch(name))


def node_of(name: str) -> str:
    """The node's own name in a heading such as v(x1.b), in lower case. Empty for any other heading."""
    return re.split(r"[(.:]", name.lower())[-1][:-1] if is_probe(name) and quantity_of(name, "") == "v" else ""


def is_plain_name(name: str) -> bool:
    """Whether a heading names a quantity and nothing else, and so not one of a circuit's many signals."""
    return plain(name) in _BY_NAME


def same_name(given: str, name: str) -> bool:
    """Punctuation counts only in a simulator's names, where V(a,b) is V(a)-V(b) and not V(ab)."""
    if _PROBE.fullmatch(name) and "(" in (probe := split_header(given.replace(" ", ""))[0]):
        return probe.casefold().replace(")-v(", ",") == name.casefold().replace(")-v(", ",")
    return plain(given) == plain(name)
