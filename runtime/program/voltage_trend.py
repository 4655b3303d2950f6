"""How a voltage runs within a step that is cut into pieces. Only its mean is given.

It is held, as a switch holds it. But where the resistance takes much of a sampled sine, B follows the voltage, and the
stairs of a held one would lose several times as much as the sine. So there a voltage runs on as it has, if its last
three changes lie on a line. A linear circuit ends the step in the same state either way.
"""

from hystfmu.compiler.builder import Value, Values
from hystfmu.program.drives import Piece
from hystfmu.program.slots import Slots
from hystfmu.spec import Port

COURSE = ("rise", "theta")
LAST, EARLIER = "trend_voltage", "trend_voltage_earlier"
# The bend of three changes over their size. A sine of 8 steps has the first, and a switched wave more than the second.
SMOOTH, SWITCHED = 0.15, 0.3
# Past a sine's crest, a change is at most so many times the last one, or this share of the crest.
MOST_GROWTH, MOST_FALL = 3.0, 0.3


def declare_changes(slots: Slots, drive: str) -> None:
    for name in (LAST, EARLIER):
        slots.add("memory", Port(name, description="The drive's change in a past step", size=slots.u[drive].port.size))


def next_changes(change: Value, before: Values) -> Values:
    return {LAST: change, EARLIER: before[LAST]}


def course(v: Value, last_v: Value, before: Values, weight: Value, compliance: Value) -> Values:
    """The voltage's rise over the step, and the θ of `ring`: the instant whose voltage sets the current at the end.

    Args:
        weight: from 0, which holds the voltage, to 1.
        compliance: as in `Stepped`.
    """
    change, last, earlier = v - last_v, before[LAST], before[EARLIER]
    bend = abs(change - 2 * last + earlier) / (abs(change) + 2 * abs(last) + abs(earlier)).above_zero()
    smoothness = ((SWITCHED - bend) * (1 / (SWITCHED - SMOOTH))).at_least(0).at_most(1)
    # A pulse of two steps bends as little as the crest of a sine, but falls much further.
    crest = 0.5 * (abs(v + last_v) - abs(change))
    most = (MOST_GROWTH * abs(last)).at_least(MOST_FALL * crest)
    rise = change.at_most(most).at_least(-most)
    return {"rise": smoothness * weight * rise, "theta": 0.5 + 0.5 * compliance * compliance}


def piece_voltage(mean: Value, piece: Piece) -> tuple[Value, Value]:
    """The mean over a piece of a step with this mean, and the rise over that piece."""
    rise, theta = (piece.course[name] for name in COURSE)
    return mean + rise * (1 - piece.left - 0.5 * piece.share - theta), rise * piece.share
