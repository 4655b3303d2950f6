"""Cut a step that is too long into pieces, which `step_error` sizes. A step that resolves B is one piece.

The result is continuous in the drive: a piece that only just fails is shortened by next to nothing, and the last piece
of a step grows from no length at all.

The pieces' slopes do not add up to that of the step. So a step that is cut is run first with each element of its drive
nudged, and last as it is. All runs share one loop, so that the cell stands only once in the graph.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hystfmu.compiler.builder import Value, Values, either
from hystfmu.program.drives import Drive, Piece, Stepped
from hystfmu.program.layout import SPARED_TRIALS
from hystfmu.program.slots import FaultConditions, Slots
from hystfmu.program.step_error import StepError, recent_swing

# The trials of pieces in all runs of a step. A run that has used up its part takes the rest of the step whole.
MAX_TRIALS = 2000
# The error, over its tolerance, that the next piece is sized for, and the limits on the change of its length.
AIM, MOST_GROWTH, MOST_SHRINKING = 0.7, 2.0, 0.05
# Each refusal of a piece adds this to the error that passes, so that refusals come to an end.
LENIENCE = 0.5
FIRST_PASSING = 1 + LENIENCE
# The nudge as shares of the drive's change, of its size and of its nominal value.
NUDGES = 1e-3, 1e-4, 1e-7
# The first of these for a viscous cell, whose response ripples a little as the pieces shift.
VISCOUS_NUDGE = 0.01


def step_in_pieces(drive: Drive, slots: Slots, u: Values, before: Values) -> Stepped:
    """`drive.step`, however long the step is."""
    if not drive.needs_pieces:
        return drive.step(u, before)
    return _Subdivision(drive, u, before, slots.u[drive.name].port.nominal).step()


class _Subdivision:
    """The loop carries the record after the accepted pieces, the inputs of the next trial, the drive's course, and:

    left, share: of the step, what is still to go, and what the trial takes.
    wanted: the share that the error asks for. A trial takes less at the end of the step.
    strictness: the factor on the pieces' errors. It is small in a step that is only just too long.
    passing: the largest error at which the trial is accepted.
    run: the element of the drive that is nudged, or their number in the last run.
    nudged: the responses of the nudged runs, each in its column.
    """

    def __init__(self, drive: Drive, u: Values, before: Values, nominal: float) -> None:
        self.drive, self.u, self.before, self.nominal = drive, u, before, nominal
        self.g, self.width = u["dt"].builder, u[drive.name].width
        self.messages: list[str] = []

    def step(self) -> Stepped:
        g, drive = self.g, self.drive
        first = {
            name: g.full(1) for name in ("left", "share", "wanted", "first wanted", "strictness", "passing", "busy")
        }
        first |= {name: g.full(0) for name in ("run", "trials", "fault")} | {"nudged": g.full(0, self.width**2)}
        first |= {f"swing {k}": recent_swing(each, self.before) for k, each in enumerate(drive.materials)}
        first |= _marked("course", {name: g.full(0, self.width) for name in drive.course_names})
        first |= _marked("input", drive.moving_inputs(self.u) | {"dt": self.u["dt"]})
        end = g.loop(first | _marked("record", self.before), self._try_piece, MAX_TRIALS)
        after = _unmarked("record", end)
        faults = [(end["fault"].equals(number), message) for number, message in enumerate(self.messages, 1)]
        return Stepped(after | drive.of_whole_step(self.u, self.before, after), faults)

    def _try_piece(self, now: Values) -> tuple[Value, Values]:
        u, start = self.u | _unmarked("input", now), _unmarked("record", now)
        stepped = self.drive.step(u, start)
        end, fault = start | stepped.changes, self._numbered(stepped.faults)
        errors = [
            StepError(material, start, end, u["dt"], compliance, now[f"swing {k}"])
            for k, (material, compliance) in enumerate(zip(self.drive.materials, stepped.compliances, strict=True))
        ]
        too_long = either(each.likely > 1 for each in errors) & (u["dt"] > 0) & ~self._is_last_trial(now)
        whole = now | _marked("record", end) | {"fault": fault, "busy": self.g.full(0)}
        busy, is_cut = now["busy"] > 0, (now["trials"] > 0) | too_long
        after = self.g.when(busy & is_cut & (fault < 1), lambda: self._next(now, stepped, errors), whole)
        after = {key: busy.shield(value, now[key]) for key, value in after.items()}
        return after["busy"] > 0, after

    def _numbered(self, faults: FaultConditions) -> Value:
        """The number of the first fault that holds, or 0."""
        self.messages = [message for _, message in faults]
        number = self.g.full(0)
        for count, (holds, _) in reversed(list(enumerate(faults, 1))):
            number = holds.choose(count, number)
        return number

    def _is_last_trial(self, now: Values) -> Value:
        """Of those that this run may make."""
        each_run = (MAX_TRIALS - self.u[SPARED_TRIALS]) * (1 / (self.width + 1))
        return now["trials"] + 2 > (now["run"] + 1) * each_run

    def _next(self, now: Values, trial: Stepped, errors: Sequence[StepError]) -> Values:
        """What the loop carries after a trial within a step that is cut."""
        now = now | {f"swing {k}": each.swing for k, each in enumerate(errors)}
        error = now["strictness"] * reduce(Value.at_least, (each.smooth for each in errors))
        refusal = now | {
            "wanted": now["share"] * _shrinking(error / now["passing"]),
            "passing": now["passing"] + LENIENCE,
        }
        refused = (error > now["passing"]) & ~self._is_last_trial(now)
        after = _chosen(refused, refusal, self._accepted(now, trial, error))
        after = _chosen(now["trials"] < 1, now | self._plan(trial, errors), after)
        after["trials"] = now["trials"] + 1

        ended = ~(after["left"] > 0)
        finished = ended & (now["run"] >= self.width)
        after = _chosen(ended & ~finished, self._restarted(after), after)
        after["record slope"] = finished.choose(self._slope(after), after["record slope"])
        return after | self._next_trial(after) | {"busy": (~finished).number()}

    def _plan(self, whole: Stepped, errors: Sequence[StepError]) -> Values:
        """How every run goes, from the step as it was tried whole."""
        likely = reduce(Value.at_least, (each.likely for each in errors))
        smooth = reduce(Value.at_least, (each.smooth for each in errors))
        plan = dict.fromkeys(("wanted", "first wanted"), _shrinking(likely)) | {"passing": self.g.full(FIRST_PASSING)}
        plan["strictness"] = (likely * likely / smooth.above_zero()).at_most(1)
        return plan | _marked("course", self.drive.course(self.u, self.before, whole, (likely - 1).at_most(1)))

    def _accepted(self, now: Values, trial: Stepped, error: Value) -> Values:
        piece = self._piece(now, now["share"])
        u, start = self.u | _unmarked("input", now), _unmarked("record", now)
        record = start | trial.changes
        record |= self.drive.after_piece(u, start, record, piece)
        wanted = piece.share * (AIM / error.above_zero()).sqrt().at_most(MOST_GROWTH)
        return now | _marked("record", record) | {"left": piece.left, "wanted": wanted, "passing": self.g.full(1)}

    def _restarted(self, now: Values) -> Values:
        nudged = now["nudged"] + self.g.outer(now[f"record {self.drive.response}"], self._unit_vector(now["run"]))
        progress = {"left": self.g.full(1), "wanted": now["first wanted"], "run": now["run"] + 1}
        progress["passing"] = self.g.full(FIRST_PASSING)
        return now | _marked("record", self.before) | progress | {"nudged": nudged}

    def _next_trial(self, now: Values) -> Values:
        name = self.drive.name
        share = (~self._is_last_trial(now) & (now["wanted"] < now["left"])).choose(now["wanted"], now["left"])
        nudged = self.u | {name: self.u[name] + self._nudges() * self._unit_vector(now["run"])}
        inputs = self.drive.piece_inputs(nudged, self.before, self._piece(now, share))
        return {"share": share} | _marked("input", inputs | {"dt": share * self.u["dt"]})

    @staticmethod
    def _piece(now: Values, share: Value) -> Piece:
        return Piece(
            share, now["left"] - share, (share / now["wanted"].at_most(1)).at_most(1), _unmarked("course", now)
        )

    def _nudges(self) -> Value:
        given, (of_change, of_size, of_nominal) = self.u[self.drive.name], NUDGES
        if any(material.cell.spec.rate_dependent for material in self.drive.materials):
            of_change = VISCOUS_NUDGE
        return of_change * abs(given - self.before[self.drive.name]) + of_size * abs(given) + of_nominal * self.nominal

    def _unit_vector(self, element: Value) -> Value:
        return element.equals(self.g.constant(np.arange(float(self.width))[None])).number()

    def _slope(self, now: Values) -> Value:
        g, ones = self.g, self.g.full(1, self.width)
        return (now["nudged"] - g.outer(now[f"record {self.drive.response}"], ones)) / g.outer(ones, self._nudges())


def _shrinking(error: Value) -> Value:
    return (1 / error.at_least(1)).at_least(MOST_SHRINKING)


def _marked(mark: str, values: Values) -> Values:
    return {f"{mark} {name}": value for name, value in values.items()}


def _unmarked(mark: str, values: Values) -> Values:
    return {key.removeprefix(f"{mark} "): value for key, value in values.items() if key.startswith(f"{mark} ")}


def _chosen(condition: Value, if_true: Values, if_false: Values) -> Values:
    return {
        key: value if value is if_false[key] else condition.choose(value, if_false[key])
        for key, value in if_true.items()
    }
