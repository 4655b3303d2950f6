"""Drives that give one of the cell's own two quantities, and what every drive shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.moves import Moved, Mover
from hystfmu.program.slots import Faults, Slots


@dataclass(frozen=True)
class Stepped:
    """A drive's part of a step. `outputs` has both of the cell's quantities by name, whichever of them drives."""

    moved: Moved
    outputs: Values
    faults: Faults = field(default_factory=list)


class Drive(ABC):
    """How the world outside acts on a cell."""

    name: str
    response: str

    def __init__(self, cell: CellGraph) -> None:
        self.cell, self.spec = cell, cell.spec
        self.x, self.y = cell.spec.drive.name, cell.spec.response.name

    @abstractmethod
    def declare(self, slots: Slots) -> None:
        """Add the drive, the response, and any parameters and outputs of this drive."""

    @abstractmethod
    def step(self, mover: Mover, u: Values, before: Values) -> Stepped:
        """`before` is the last record, in which the drive's name gives its applied value."""

    def unexcited(self, g: Builder, u: Values) -> Values:
        """Weights of H and B whose sum is zero in a core that is left alone."""
        return {"H": g.full(1), "B": g.full(0)}

    def first_outputs(self, u: Values, outputs: Values) -> Values:
        """The outputs at the start, where nothing moves, from those of the step that led there."""
        return outputs

    def standing(self, u: Values, field: Values) -> Values:
        """The drive and the outputs that hold the cell still at these values of its own two quantities."""
        return field

    def loss_outputs(self, u: Values, p_loss: Value) -> Values:
        return {}

    def quantities(self, point: Values) -> Values:
        return {self.x: point["cell_x"], self.y: point["cell_y"]}


class Direct(Drive):
    """The cell's natural drive, or its inverse."""

    def __init__(self, cell: CellGraph, name: str) -> None:
        super().__init__(cell)
        self.natural = name == self.x
        self.ports = (self.spec.drive, self.spec.response)[:: 1 if self.natural else -1]
        self.name, self.response = (port.name for port in self.ports)

    def declare(self, slots: Slots) -> None:
        drive, response = self.ports
        slots.add_drive(drive, response, response.nominal / drive.nominal)

    def weights(self, g: Builder) -> Values:
        return {self.name: g.full(1), self.response: g.full(0)}

    def step(self, mover: Mover, u: Values, before: Values) -> Stepped:
        given = u[self.name]
        moved = mover.to(given, before) if self.natural else mover.onto(self.weights(mover.g), given, before)
        slope = moved.point["cell_slope"]
        if not self.natural:
            slope = slope.equals(0).choose(0, 1 / slope)
        return Stepped(moved, self.quantities(moved.point) | {self.name: given, "slope": slope})
