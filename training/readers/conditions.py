"""The conditions that a title, a caption or a heading states: `N87 at 100 °C`, `f = 50 Hz` or `Pv 200 mT`."""

import re

from hystfmu.training.readers import numbers, units

# The value and the unit of each condition, by its quantity.
Stated = dict[str, tuple[float, str]]

RISING = ("rising", "ascending", "asc", "up", "increasing", "lower")
FALLING = ("falling", "descending", "desc", "down", "decreasing", "upper")
BRANCH = re.compile(rf"(?i)(?<![a-z])({'|'.join(RISING + FALLING)})(?![a-z])([ _]branch)?")

# A number may follow a symbol at once, as in P50Hz, but no other letter, as in the grade 3C95.
_START = r"(?:(?<![\w.,])|(?<=\bP)(?=\d)|(?<=\bP[sv])(?=\d))"
_SPACED_THOUSANDS = r"[1-9]\d?\s\d00(?=\s*Hz)"
_NUMBER = rf"{_START}({_SPACED_THOUSANDS}|-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)"
_ANYWHERE = r"(?i:(?:k ?)?Hz)|MH[zZ]|° ?[CcF]|C(?!\d)|(?i:degC)|(?:kg/d?m|g/cm)\^?[3³]"
# A title quotes flux densities and fields for many reasons, so there only their names make them conditions.
_IN_TITLE = re.compile(rf"{_NUMBER}\s*({_ANYWHERE})(?![A-Za-z])")
_IN_HEADING = re.compile(rf"{_NUMBER}\s*({_ANYWHERE}|m?T|k?G|A/m|Oe)(?![A-Za-z])")
_NAMED = re.compile(rf"[#%\s]*(.+?)[\s=:]+{_NUMBER}\s*(\S*)")
_QUANTITIES = ("f", "T_degC", "B_peak", "H_dc", "density")
# In these, 1.000 and 1,000 are both a thousand. In the others, they are both one.
_SMALL_UNITS, _LARGE_UNITS = ("Hz", "G", "A/m", "kg/m³"), ("T", "kG", "MHz", "kg/dm³", "g/cm³")
_FILLERS = r"(?i)\bat\b|\b(f|T|[BJH]\w*|freq\w*|temp\w*)\s*[=:]"


def in_title(text: str) -> Stated:
    # Alone above a loop, a field is its amplitude and no bias.
    alone = in_heading(text) if not without_conditions(text) else {}
    return _by_name(text) or _by_unit(text, _IN_TITLE) | {name: alone[name] for name in alone.keys() - {"H_dc"}}


def in_heading(text: str) -> Stated:
    return _by_unit(text, _IN_HEADING)


def without_conditions(text: str) -> str:
    """`Ps at f = 50 Hz [W/kg]` is `Ps [W/kg]`."""
    if not in_heading(text):
        return text
    rest = re.sub(_FILLERS, "", _IN_HEADING.sub("", _spaced(text)))
    rest = re.sub(r"[\s@,;:]+(?=[\])])|(?<=[\[(])[\s@,;:]+", "", rest)
    return re.sub(r"\(\)|\[\]", "", rest).strip(" @,;:-")


def is_all_conditions(text: str) -> bool:
    return bool(_by_name(text) or (in_heading(text) and not without_conditions(text)))


def is_heading(row: list[str]) -> bool:
    """Whether a row names several quantities, or one and the conditions of its other columns."""
    if any(map(numbers.is_number, row)):
        return False
    cells = [cell for cell in row if not _by_name(cell)]  # `Frequency 50 Hz` heads no column
    named = [units.quantity_in(without_conditions(cell)) for cell in cells]
    quantities = list(filter(None, named))
    stated = {name for cell, quantity in zip(cells, named, strict=True) if not quantity for name in in_heading(cell)}
    # `Loss, 50 Hz` and `Frequency, 50 Hz` are captions.
    return len(quantities) >= 2 or bool(quantities and stated and not {"P", *stated} & set(quantities))


def head_columns(row: list[str]) -> bool:
    """Whether a row holds several values of one condition and nothing else, each for the columns below it."""
    cells = list(filter(None, row))
    kinds = {frozenset(in_heading(cell)) for cell in cells}
    return len(cells) > 1 and len(kinds) == 1 and not any(map(without_conditions, cells))


def in_si(quantity: str, value: float, unit: str) -> float:
    dimension = units.dimension_of(quantity)
    scale, offset = units.scale_and_offset(units.known_unit(unit, dimension) or dimension, dimension)
    return value * scale + offset


def _by_name(text: str) -> Stated:
    """Of a line such as `Frequency (Hz): 50` or `B = 100 mT`."""
    if match := _NAMED.fullmatch(text.strip()):
        name, unit = units.split_header(match[1])
        unit = match[3] or unit
        quantity = units.quantity_of(name, unit)
        quantity = "B_peak" if quantity in ("B", "J", "J_peak") else quantity
        if quantity in _QUANTITIES and units.unit_of(quantity, unit):
            return {quantity: (_number(match[2], quantity, unit), unit)}
    return {}


def _by_unit(text: str, pattern: re.Pattern[str]) -> Stated:
    """Several values of one condition, as in `at 50 Hz and 400 Hz`, state none."""
    stated: dict[str, set[tuple[float, str]]] = {}
    for number, written in pattern.findall(_spaced(text)):
        unit = written.replace("HZ", "Hz").replace(" ", "")
        for quantity in _QUANTITIES:
            if units.unit_of(quantity, unit):
                stated.setdefault(quantity, set()).add((_number(number, quantity, unit), unit))
    return {name: values.pop() for name, values in stated.items() if len(values) == 1}


def _spaced(text: str) -> str:
    return units.with_plain_degrees(text).replace("_", " ")


def _number(text: str, quantity: str, unit: str) -> float:
    """Where the unit leaves it open, 1,000 is a thousand, and 1.000 is one."""
    known = units.unit_of(quantity, unit)
    groups = r"[\s.,]" if known in _SMALL_UNITS else r"\s" if known in _LARGE_UNITS else r"[\s,]"
    return float(re.sub(rf"^([1-9]\d{{0,2}}){groups}(?=\d{{3}}$)", r"\1", text).replace(",", "."))
