"""What a network's program asks of a solver. `ring` and `mesh` are the two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hystfmu.compiler.builder import Value, Values
from hystfmu.program.moves import Mover


@dataclass(frozen=True)
class Excitation:
    """One step of the windings. Those that are `free` are under a voltage, and the others under a current.

    Attributes:
        given: for each winding the volt-seconds of the step if it is free, and else its current at the end.
        rise: of each voltage over the step, times dt. It counts at the instant θ, as the current in a resistance does.
    """

    given: Value
    free: Sequence[int]
    dt: Value
    rise: Value | None = None


@dataclass(frozen=True)
class CircuitSolution:
    """The circuit at the end of a step. `points`, `H` and `B` are of the limbs that have a material.

    Attributes:
        mean_i: the mean current of each winding over the step.
        slope: d response/d drive of the windings, row-major.
        compliances: of a step, by limb, as in `Stepped`.
    """

    points: Mapping[int, Values]
    H: Mapping[int, Value]
    B: Mapping[int, Value]
    loop_fluxes: Sequence[Value]
    i: Value
    mean_i: Value
    slope: Value
    reached: Value
    iterations: Value | None = None
    compliances: Mapping[int, Value] = field(default_factory=dict)


class Solver(Protocol):
    def remanent(self, movers: Mapping[int, Mover], B_start: Value) -> CircuitSolution:
        """The limbs at `B_start`, with no current."""

    def step(
        self, movers: Mapping[int, Mover], starts: Mapping[int, Values], before: Values, excitation: Excitation
    ) -> CircuitSolution:
        """`starts` are the limbs' points, and `before` has the vectors H, B and i."""
