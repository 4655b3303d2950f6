"""Equations as SPICE elements. Each unknown is a node, whose currents must add up to zero.

What is linear becomes controlled sources, which cost a simulator least. No element reads a branch current or
is an inductor: LTspice assumes that the former has no instant effect, and gives the latter a resistance.
"""

import re
from typing import Any

from hystfmu.fmu.spice.netlist import DIGITS, FORMS
from hystfmu.fmu.symbolic.symbols import Language, Symbol
from hystfmu.fmu.symbolic.terms import Scalar, Term, needed

MOST_VOLTS = 1e4
OWN_FORMS = {"Square": "({0}*{0})", "Sqrt": "sqrt({0})", "Less": "({0} < {1})", "LessOrEqual": "({0} <= {1})"}


class Sheet:
    """Collects the elements of one subcircuit."""

    def __init__(self) -> None:
        self.language, self.lines = Language(FORMS | OWN_FORMS, DIGITS), list[str]()
        self.flux_capacitance = 1.0
        self._controls: dict[Scalar, str] = {}
        self._rates: dict[Scalar, tuple[Symbol, Symbol]] = {}
        self._defined: dict[Term, Symbol] = {}

    def parameter(self, name: str) -> Symbol:
        return self.language.symbol(f"{{{name}}}")

    def voltage(self, node: str, reference: str = "0") -> Symbol:
        symbol = self.language.symbol(f"V({node})" if reference == "0" else f"V({node},{reference})")
        self._controls[symbol.scalar] = f"{node} {reference}"
        return symbol

    def rate(self, node: str, charge: Symbol, lag: Symbol) -> Symbol:
        """dV/dt through a lag, for a current out of that node. Its integral is held to a share of `charge`."""
        symbol = self.language.symbol(f"d({node})")
        self._controls[symbol.scalar] = node
        self._rates[symbol.scalar] = charge, lag
        return symbol

    def current(self, source: str, sink: str, value: Symbol | float) -> None:
        """Let this current flow from one node to another."""
        for control, weight in self._linear(value.scalar if isinstance(value, Symbol) else value).items():
            text, name = self.language.text(weight), f"{len(self.lines)} {source} {sink}"
            constant = text.strip("()") if isinstance(weight, float) else _braced(text)
            if "V(" in text or "time" in text:
                self.lines.append(f"B{name} I=({self.language.text(self._with_constants_named(weight))})")
            elif weight == 0:
                continue
            elif control is None:
                self.lines.append(f"I{name} {constant}")
            elif control in self._rates:
                self._capacitor(source, constant, *self._rates[control])
            else:
                self.lines.append(f"G{name} {self._controls[control]} {constant}")

    def _with_constants_named(self, scalar: Scalar) -> Scalar:
        """A behavioural source would work them out anew in each iteration."""
        if not isinstance(scalar, Term) or not scalar.args:
            return scalar
        if not self._is_constant(scalar):
            return self.language.algebra.apply(scalar.op, *map(self._with_constants_named, scalar.args))
        if scalar not in self._defined:
            self._defined[scalar] = self.define(f"k{len(self.lines)}", Symbol(self.language, scalar))
        return self._defined[scalar].scalar

    def _capacitor(self, node: str, farads: str, charge: Symbol, lag: Symbol) -> None:
        """Its other end is held where it has this charge, to which a simulator's step control is relative. It is held
        through the resistance that makes its current lag."""
        capacitance, held = self.language.symbol(f"({farads})"), f"held_{node}"
        volts = self.define(held, charge / capacitance.at_least(charge / MOST_VOLTS))
        siemens = (capacitance / lag.at_least(1e-25)).at_least(1.0)
        self.current(held, "0", siemens * (self.voltage(held) + volts))
        self.resistor(held, 1e15)
        self.capacitor(node, held, capacitance, volts)

    def capacitor(self, node: str, other: str, farads: Symbol | float, first_volts: Symbol | float) -> None:
        self.lines.append(f"C{node} {node} {other} {_number(farads)} IC={_number(first_volts)}")

    def resistor(self, node: str, ohms: Symbol | float, other: str = "0") -> None:
        self.lines.append(f"R{node} {node} {other} {_number(ohms)}")

    def switch(
        self, ends: tuple[str, str], control: tuple[str, str], ohms: tuple[Any, Any], above: float, margin: float = 0.0
    ) -> None:
        """It has the first resistance while the control is `above` a voltage, with a hysteresis of ±`margin`."""
        name = f"S{len(self.lines)}"
        self.lines += [
            f"{name} {' '.join(ends + control)} model_{name}",
            f".model model_{name} sw(vt={above} vh={margin} ron={_number(ohms[0])} roff={_number(ohms[1])})",
        ]

    def signal(self, node: str, value: Symbol | float, gain: float = 1.0) -> Symbol:
        """Give the node this voltage, times a gain that costs a simulator nothing."""
        self.current("0", node, value)
        self.resistor(node, gain)
        return self.voltage(node)

    def source(self, node: str, value: Symbol) -> Symbol:
        """Give the node this voltage, whatever current is drawn from it."""
        self.lines.append(f"B{node} {node} 0 V=({self.language.text(self._with_constants_named(value.scalar))})")
        return self.voltage(node)

    def shared(self, node: str, value: Symbol | float) -> Symbol:
        """A node with this voltage: the one that has it already, or else a new one."""
        if isinstance(value, Symbol):
            parts = [(control, weight) for control, weight in self._linear(value.scalar).items() if weight != 0]
            match parts:
                case [(Term() as control, 1.0)] if self._controls[control].endswith(" 0"):
                    return Symbol(self.language, control)
        return self.signal(node, value)

    def node_name(self, voltage: Symbol) -> str:
        return self._controls[voltage.scalar].removesuffix(" 0")

    def define(self, name: str, value: Symbol | float) -> Symbol:
        """A parameter that follows from others."""
        self.lines.append(f".param {name}={_braced(str(value))}")
        return self.parameter(name)

    def balance(self, node: str, residual: Symbol) -> None:
        """Let the node's voltage be what makes this zero. The resistor is for simulators that want a path to ground."""
        self.current(node, "0", residual)
        self.resistor(node, 1e9)

    def _linear(self, scalar: Scalar) -> dict[Term | None, Scalar]:
        """The constant weight of each voltage, and under None the rest."""
        apply = self.language.algebra.apply
        if not isinstance(scalar, Term) or self._is_constant(scalar):
            return {None: scalar}
        if scalar in self._controls:
            return {scalar: 1.0}
        parts = [self._linear(each) for each in scalar.args]
        if scalar.op in ("Add", "Sub", "Neg"):
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: apply(scalar.op, *(part.get(key, 0.0) for part in parts)) for key in keys}
        if scalar.op in ("Mul", "Div") and self._is_constant(scalar.args[1]):
            return {key: apply(scalar.op, weight, scalar.args[1]) for key, weight in parts[0].items()}
        if scalar.op == "Mul" and self._is_constant(scalar.args[0]):
            return {key: apply("Mul", scalar.args[0], weight) for key, weight in parts[1].items()}
        return {None: scalar}

    def _is_constant(self, scalar: Scalar) -> bool:
        return not self._controls.keys() & needed([scalar])


def within(value: Symbol, bound: Symbol | float) -> Symbol:
    return value.at_least(-bound).at_most(bound)


def _number(value: Symbol | float) -> str:
    return _braced(str(value)) if isinstance(value, Symbol) else f"{value:.{DIGITS}g}"


def _braced(text: str) -> str:
    return "{" + re.sub("[{}]", "", text) + "}"
