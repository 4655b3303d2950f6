"""What an FMU shows of a program: its variables, by value reference. The XML and the C tables both come from this."""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from hystfmu.errors import ModelError
from hystfmu.fmu.fmi.units import per_second
from hystfmu.program.layout import Layout, Slot
from hystfmu.spec import Port


class Kind(Enum):
    """Where the C core finds a variable."""

    TIME = auto()
    PARAMETER = auto()
    INPUT = auto()
    OUTPUT = auto()
    STATE = auto()
    RATE = auto()


@dataclass(frozen=True)
class Variable:
    """A slot, or in FMI 2 one element of it. A rate has the slot of its state, with a port of its own.

    A state's column is its place among the states.
    """

    name: str
    kind: Kind
    slot: Slot
    column: int
    element: int | None = None

    @property
    def width(self) -> int:
        return self.slot.port.width if self.element is None else 1

    @property
    def start(self) -> tuple[float, ...]:
        return self.slot.start if self.element is None else (self.slot.start[self.element],)

    @property
    def causality(self) -> str:
        named = {Kind.TIME: "independent", Kind.STATE: "local", Kind.RATE: "local"}
        return named.get(self.kind, self.kind.name.lower())


_TIME = Variable("time", Kind.TIME, Slot(Port("time", "s", "Simulation time"), "dt", 0), 0)


@dataclass(frozen=True)
class Interface:
    """One program behind one version of FMI.

    Attributes:
        name: the model identifier.
        no_exchange: why this FMU has no Model Exchange, or empty if it has.
    """

    name: str
    description: str
    layout: Layout
    fmi: int
    batch: int | None
    no_exchange: str

    @property
    def exchange(self) -> bool:
        return not self.no_exchange

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        if any(slot.name == _TIME.name for slot in self.layout.u + self.layout.s):
            raise ModelError('an FMU keeps the name "time" for itself: rename that variable of the model')
        if self.fmi == 3:
            return (_TIME, *self._whole_slots())
        return tuple(element for variable in self._whole_slots() for element in _elements(variable))

    @cached_property
    def fingerprint(self) -> int:
        """Equal for FMUs that can take each other's saved states."""
        slots = [(slot.name, slot.offset) for slot in self.layout.u + self.layout.s]
        return int(hashlib.sha256(repr((self.layout.digest, slots, self.batch)).encode()).hexdigest()[:16], 16)

    @cached_property
    def token(self) -> str:
        """The GUID that ties a binary to its description."""
        return f"{{{uuid.uuid5(uuid.NAMESPACE_OID, repr(self))}}}"

    def references(self, *kinds: Kind) -> list[int]:
        return [reference for reference, variable in enumerate(self.variables) if variable.kind in kinds]

    def dependencies(self, variable: Variable) -> list[int]:
        """The knowns that an output or a rate reads at one instant. In co-simulation there are none.

        FMI 3 counts the parameters among them, and the time, which sets the length of a trial step.
        """
        if not self.exchange:
            return []
        kinds = (Kind.INPUT, Kind.STATE, *((Kind.PARAMETER, Kind.TIME) if self.fmi == 3 else ()))
        names = ["time" if name == "dt" else name for name in variable.slot.depends]
        return [k for k in self.references(*kinds) if self.variables[k].slot.name in names]

    def _whole_slots(self) -> Iterator[Variable]:
        kinds = {"drive": Kind.INPUT, "input": Kind.INPUT, "parameter": Kind.PARAMETER, "output": Kind.OUTPUT}
        if self.exchange:
            kinds["derivative"] = Kind.INPUT
        states = self.layout.continuous if self.exchange else ()
        for slot in self.layout.u + self.layout.s:
            if kind := kinds.get(slot.role):
                yield Variable(slot.name, kind, slot, slot.offset)
        for number, slot in enumerate(states):
            yield Variable(slot.name, Kind.STATE, slot, number)
        for number, slot in enumerate(states):
            port = replace(
                slot.port,
                unit=per_second(slot.port.unit),
                description=f"Rate of {slot.name} in Model Exchange",
                nominal=slot.port.nominal / self.layout.period,
            )
            yield Variable(f"der({slot.name})", Kind.RATE, replace(slot, port=port), self.layout.s_width + number)


def _elements(variable: Variable) -> list[Variable]:
    if not variable.slot.port.size:
        return [variable]
    return [
        replace(variable, name=f"{variable.name}[{k + 1}]", column=variable.column + k, element=k)
        for k in range(variable.width)
    ]
