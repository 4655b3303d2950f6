"""How the world outside acts on cells, and the drives that give one of a cell's own two quantities.

In the records that a drive takes and gives, its own name stands for the value that was applied.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from hystfmu.circuit.parts import PARAMETERS
from hystfmu.compiler.builder import Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.material import ProgramMaterial, count_losses, declare_loss_settings, loss_ports, supplied
from hystfmu.program.moves import Mover
from hystfmu.program.slots import FaultConditions, Slots

NO_REMANENCE = "B_start is more than the remanence that this core can hold; a gap lowers it"


@dataclass(frozen=True)
class Stepped:
    """The slots of a record that have changed, and what may have gone wrong.

    Attributes:
        compliances: for each material, how far its own field decides its B: from 0 to 1, where it alone does.
    """

    changes: Values
    faults: FaultConditions
    compliances: Sequence[Value] = ()


@dataclass(frozen=True)
class Piece:
    """A part of a step that `subdivision` has cut.

    Attributes:
        share, left: of the step, what the piece takes, and what remains after it.
        fullness: its length over the one that it might have had. The last piece may be a mere sliver.
        course: what `Drive.course` has given for this step.
    """

    share: Value
    left: Value
    fullness: Value
    course: Values

    def at_end(self, start: Value, end: Value) -> Value:
        """A value that runs straight through the step. The last piece gives `end` to the last bit."""
        return end - self.left * (end - start)

    def mean(self, so_far: Value, own: Value) -> Value:
        """From the start of the step to the end of this piece."""
        earlier = 1 - self.left - self.share
        return own + (so_far - own) * (earlier / (earlier + self.share)).at_least(0)


class Drive(ABC):
    """What a program steps: the quantity `name` goes in, acts on the `materials`, and `response` comes out.

    A drive that `needs_pieces` is not exact for a step of any length, and `subdivision` cuts its long ones.
    """

    name: str
    response: str
    period: float
    materials: Sequence[ProgramMaterial]
    needs_pieces: bool
    course_names: Sequence[str] = ()

    @abstractmethod
    def declare(self, slots: Slots) -> None:
        """Add all slots but those of Model Exchange."""

    @abstractmethod
    def start(self, u: Values, zeros: Values) -> Stepped:
        """Leave the core at its remanence, and take it slowly to the first drive."""

    @abstractmethod
    def step(self, u: Values, before: Values) -> Stepped:
        """Move from the record `before` to the drive in `u`."""

    @abstractmethod
    def standing(self, u: Values, s: Values) -> Values:
        """The drive and the outputs that hold the cells still where the memory in `s` has them."""

    def moving_inputs(self, u: Values) -> Values:
        """The inputs that differ from piece to piece, as they are for the whole step."""
        return {self.name: u[self.name]}

    def course(self, u: Values, before: Values, whole: Stepped, severity: Value) -> Values:
        """How the drive runs within the step that was tried `whole`: `course_names`, each as wide as the drive.

        `severity` runs from 0, for a step that is only just too long and must end as if it were whole, to 1.
        """
        return {}

    def piece_inputs(self, u: Values, before: Values, piece: Piece) -> Values:
        """The `moving_inputs` of a piece."""
        return {self.name: piece.at_end(before[self.name], u[self.name])}

    def after_piece(self, u: Values, before: Values, after: Values, piece: Piece) -> Values:
        """The slots to change in the record that a piece has left: means over the step so far, and first guesses."""
        changes = {"p_loss": piece.mean(before["p_loss"], after["p_loss"])}
        for material in self.materials:
            changes |= material.guesses(before, after, u["dt"], piece.fullness)
        return changes

    def of_whole_step(self, u: Values, before: Values, after: Values) -> Values:
        """The slots that speak of the whole step, and not of its last piece."""
        return {}


def held_without_time(u: Values, before: Values, after: Values) -> Values:
    """`after`, but a step of no time leaves the values as they were."""
    timed = u["dt"] > 0
    return {name: timed.choose(value, before[name]) for name, value in after.items()}


class Direct(Drive):
    """The cell's natural drive, or its inverse."""

    def __init__(self, cell: CellGraph, name: str) -> None:
        self.spec, self.natural = cell.spec, name == cell.spec.drive.name
        self.material = ProgramMaterial(cell, searched=not self.natural)
        self.materials, self.period = [self.material], cell.spec.period
        x, y = self.spec.drive, self.spec.response
        self.ports = (x, y) if self.natural else (y, x)
        self.name, self.response = (port.name for port in self.ports)
        self.has_remanence = self.spec.magnetic and self.spec.monotone and not self.spec.drive.size
        self.needs_pieces = self.material.keeps_trend and self.material.has_step_error

    def declare(self, slots: Slots) -> None:
        drive, response = self.ports
        slots.add_drive(drive, response, response.nominal / drive.nominal)
        self.material.declare_settings(slots)
        if self.spec.magnetic:
            slots.add("output", *loss_ports(0.05 * drive.nominal * response.nominal, self.period))
            declare_loss_settings(slots, self.period)
        if self.has_remanence:
            slots.add("parameter", PARAMETERS["B_start"].port)
        self.material.declare_memory(slots)

    def start(self, u: Values, zeros: Values) -> Stepped:
        mover, faults = self.material.slow_mover(u), []
        g = mover.g
        if self.has_remanence:
            rest = mover.remanent(u["B_start"], {"H": g.full(1), "B": g.full(0)})
            faults.append((~rest.reached, NO_REMANENCE))
        else:
            rest = mover.to(g.full(0, self.spec.drive.width), mover.cell.origin(g))
        # An inverse of unknown offset starts from x = 0.
        first = self._move(mover, rest.point["cell_y"] if self.name == "y" else u[self.name], rest.point)
        return Stepped(first.changes, faults + first.faults)

    def step(self, u: Values, before: Values) -> Stepped:
        moved = self._move(self.material.mover(u, u["dt"]), u[self.name], self.material.point(before))
        after, faults = moved.changes, moved.faults
        if self.spec.magnetic:
            after |= count_losses(u, before, self.material.lost(after, before, after), supplied(before, after).sum())
        after.pop("loss", None)
        if self.spec.rate_dependent:
            timed = u["dt"] > 0
            after = held_without_time(u, before, after)
            jumped = ~timed & (abs(u[self.name] - before[self.name]) > 0).any()
            faults = [
                (jumped, f"{self.name} cannot change while dt is 0, since this model depends on its rate"),
                *((timed & holds, message) for holds, message in faults),
            ]
        return Stepped(after, faults, [u["dt"].builder.full(1)])

    def standing(self, u: Values, s: Values) -> Values:
        return self.material.quantities(s)

    def _move(self, mover: Mover, given: Value, start: Values) -> Stepped:
        g = mover.g
        weights = {self.name: g.full(1), self.response: g.full(0)}
        moved = mover.to(given, start) if self.natural else mover.onto(weights, given, start)
        slope = moved.point["cell_slope"]
        if not self.natural:
            slope = slope.equals(0).choose(0, 1 / slope)
        changes = moved.point | self.material.quantities(moved.point) | {self.name: given, "slope": slope}
        return Stepped(changes, [(~moved.reached, f"the model cannot reach this value of {self.name}")])
