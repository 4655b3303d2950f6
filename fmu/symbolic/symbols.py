"""Values that print the arithmetic done with them, so that a circuit's equations are declared once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hystfmu.fmu.symbolic.terms import Algebra, ExpressionPrinter, Scalar, Term, needed


def _operator(op: str, swapped: bool = False) -> Callable[..., "Symbol"]:
    def apply(*operands: "Symbol | float") -> "Symbol":
        assert isinstance(operands[0], Symbol)
        language = operands[0].language
        scalars = [each.scalar if isinstance(each, Symbol) else float(each) for each in operands]
        return Symbol(language, language.algebra.apply(op, *(scalars[::-1] if swapped else scalars)))

    return apply


@dataclass(frozen=True)
class Symbol:
    language: "Language"
    scalar: Scalar

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __neg__, __abs__, log, sqrt = _operator("Neg"), _operator("Abs"), _operator("Log"), _operator("Sqrt")
    safe_exp, safe_log, sin = _operator("SafeExp"), _operator("SafeLog"), _operator("Sin")
    at_least, at_most, ramp, sign = _operator("Max"), _operator("Min"), _operator("Ramp"), _operator("Sign")
    exceeds = _operator("Less", swapped=True)

    def __str__(self) -> str:
        return self.language.text(self.scalar)


class Language:
    """Makes symbols by name. `forms` and `digits` are those of `ExpressionPrinter`."""

    def __init__(self, forms: Mapping[str, str], digits: int) -> None:
        self.algebra, self._forms, self._digits = Algebra(), forms, digits
        self._names: dict[Term, str] = {}

    def symbol(self, name: str) -> Symbol:
        term = self.algebra.variable(name)
        self._names[term] = name
        return Symbol(self, term)

    def symbols(self, pattern: str, count: int) -> list[Symbol]:
        """`pattern` holds {} for the numbers from 1."""
        return [self.symbol(pattern.format(k + 1)) for k in range(count)]

    def text(self, scalar: Scalar) -> str:
        printer = ExpressionPrinter(self._forms, self._digits, self._names)
        for term in needed([scalar]):
            if term.args:
                printer.compose(term)
        return printer.text(scalar)
