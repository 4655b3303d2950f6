"""Units as FMI defines them: by their exponents of the SI base units, so that importers can check connections."""

import re
from collections import Counter

_SYMBOLS: dict[str, dict[str, int]] = {
    "1": {},
    **{symbol: {symbol: 1} for symbol in ("kg", "m", "s", "A", "K", "rad")},
    "Hz": {"s": -1},
    "N": {"kg": 1, "m": 1, "s": -2},
    "J": {"kg": 1, "m": 2, "s": -2},
    "W": {"kg": 1, "m": 2, "s": -3},
    "V": {"kg": 1, "m": 2, "s": -3, "A": -1},
    "Ohm": {"kg": 1, "m": 2, "s": -3, "A": -2},
    "S": {"kg": -1, "m": -2, "s": 3, "A": 2},
    "Wb": {"kg": 1, "m": 2, "s": -2, "A": -1},
    "H": {"kg": 1, "m": 2, "s": -2, "A": -2},
    "T": {"kg": 1, "s": -2, "A": -1},
}


def per_second(unit: str) -> str:
    """In Modelica's notation, which allows one slash: A/m gives A/(m.s)."""
    above, _, below = unit.partition("/")
    return unit and (f"{above}/({below.strip('()')}.s)" if below else f"{above}/s")


def base_unit(unit: str) -> dict[str, float] | None:
    """The attributes of a BaseUnit element, or None for a unit that is not a product of known symbols."""
    if unit == "degC":
        return {"K": 1, "offset": 273.15}
    exponents: Counter[str] = Counter()
    for position, product in enumerate(unit.split("/")):
        for factor in product.strip("()").split("."):
            match = re.fullmatch(r"([A-Za-z]+|1)(-?[0-9])?", factor)
            if not match or match[1] not in _SYMBOLS:
                return None
            power = int(match[2] or 1) * (-1 if position else 1)
            exponents.update({base: exponent * power for base, exponent in _SYMBOLS[match[1]].items()})
    return {base: exponent for base, exponent in exponents.items() if exponent}
