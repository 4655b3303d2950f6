"""A family's own choices. Each is declared once, with its type, its default and its help, and is checked here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hystfmu.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Setting(Generic[T]):
    """One of `choices`, or else a number of the `kind` int or float within `limits`.

    Attributes:
        default: None leaves the value to the fit, and `help` then says how it is found.
        count: the value is a list of so many numbers.
    """

    name: str
    help: str
    default: T
    choices: tuple[Any, ...] = ()
    kind: type[int] | type[float] = float
    limits: tuple[float, float] = (-math.inf, math.inf)
    count: int = 0

    @property
    def allowed(self) -> str:
        if self.choices:
            *others, last = map(_spelt, self.choices)
            return f"{', '.join(others)} or {last}"
        number = "whole number" if self.kind is int else "number"
        what = f"a list of {self.count} {number}s" if self.count else f"a {number}"
        return f"{what} from {self.limits[0]:g} to {self.limits[1]:g}"

    def __str__(self) -> str:
        default = "" if self.default is None else f", by default {_spelt(self.default)}"
        return f"{self.name}: {self.help} ({self.allowed}{default})"

    def read(self, given: Mapping[str, Any]) -> T:
        """The value among those that the user gave, or the default."""
        if self.name not in given:
            return self.default
        value = given[self.name]
        try:
            checked: T = self._checked(value)
        except (OverflowError, TypeError, ValueError):
            raise InputError(f"the setting {self.name} must be {self.allowed}, not {value!r}") from None
        return checked

    def _checked(self, value: Any) -> Any:
        if self.choices:
            return self.choices[self.choices.index(value)]
        if not self.count:
            return self._number(value)
        if isinstance(value, str) or len(value) != self.count:
            raise ValueError
        return [self._number(each) for each in value]

    def _number(self, value: Any) -> float:
        number = float(value)
        if not self.limits[0] <= number <= self.limits[1] or self.kind(number) != number:
            raise ValueError
        return self.kind(number)


def _spelt(value: Any) -> str:
    """As the command takes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def check_settings(family: str, declared: Sequence[Setting[Any]], given: Mapping[str, Any]) -> None:
    if unknown := sorted(given.keys() - {setting.name for setting in declared}):
        listed = "".join(f"\n  {setting}" for setting in declared) or " none"
        raise InputError(f"{family} has no setting {unknown[0]!r}. It has:{listed}")
    for setting in declared:
        setting.read(given)
