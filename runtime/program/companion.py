"""A stepped predictor's companion cell. It follows the same B, and answers beyond the predictor's data."""

from dataclasses import replace

from hystfmu.compiler.builder import Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.layout import memory_name
from hystfmu.program.rehearsal import Rehearsal, extent
from hystfmu.spec import BIAS, LEAST_BIAS, Port

SUMS = ("companion_energy", "companion_time", "companion_impulse", "cycle_travel")
# The mean H may miss H_dc by this share of it, and by this share of the data's peak.
BIAS_TOLERANCE, LEAST_TOLERANCE = 0.005, 1e-4
# A miss under this share comes from the sampling. Left uncorrected, it would have the cell settled in every period.
SAMPLING_MISS = 0.03
# A smaller share of a step is rounding.
LEAST_REST = 1e-6
# Samples stand for a path of B that is up to so many times as long as theirs.
MOST_TRAVEL = 1.1


def _slot(port: Port) -> str:
    return f"companion_{memory_name(port)}"


def ports(cell: CellGraph) -> list[Port]:
    return [
        *(replace(port, name=_slot(port)) for port in cell.spec.states),
        Port("companion_B", "T", "The B of the companion cell"),
        Port("companion_H", "A/m", "The H of the companion cell"),
        Port("companion_offset", "T", "What is added to B so that the mean of H is H_dc"),
        Port("cycle_aim", "A/m", "The mean of H that this offset gives on the samples of a period"),
        Port("companion_energy", "J/m3", "The energy lost in this period"),
        Port("companion_time", "s", "The time since this period began"),
        Port("companion_impulse", "A.s/m", "The integral of H over this period"),
        Port("cycle_top", "T", "The highest B in this period"),
        Port("cycle_bottom", "T", "The lowest B in this period"),
        Port("cycle_travel", "T", "How far B has moved in this period"),
    ]


def _kept(cell: CellGraph, point: Values) -> Values:
    memory = {_slot(port): point[memory_name(port)] for port in cell.spec.states}
    return memory | {"companion_B": point["cell_x"], "companion_H": point["cell_y"]}


def start(cell: CellGraph, u: Values) -> Values:
    g = u["B"].builder
    point = cell.advance(u["B"], u["B"], g.full(cell.spec.settle), u, cell.origin(g))
    return _kept(cell, point)


class CompanionStep:
    """One step of the cell. If it `closes` a period, the share `within` of it belongs to that period.

    Attributes:
        memory: the slots after this step, unless `answer` gives others.
    """

    def __init__(self, cell: CellGraph, u: Values, before: Values, closes: Value, within: Value) -> None:
        self.cell, self.u, self.before, self.within = cell, u, before, closes.choose(within, 1)
        dt, B = u["dt"], u["B"] + before["companion_offset"]
        memory = cell.origin(dt.builder) | {memory_name(port): before[_slot(port)] for port in cell.spec.states}
        # A jump of B in no time, as between two records, is made slowly.
        point = cell.advance(B, B - before["companion_B"], (dt > 0).choose(dt, cell.spec.settle), u, memory)
        impulse = 0.5 * dt * (point["cell_y"] + before["companion_H"])
        gains = ((dt > 0).choose(point["loss"], 0), dt, impulse, abs(B - before["companion_B"]))
        sums = {name: before[name] + self.within * gain for name, gain in zip(SUMS, gains, strict=True)}
        energy, time, impulse, self.travel = sums.values()
        self.loss, self.mean_H = energy / time.above_zero(), impulse / time.above_zero()
        self.memory = _kept(cell, point) | {name: before[name] for name in ("companion_offset", "cycle_aim")}
        for name, gain in zip(SUMS, gains, strict=True):
            self.memory[name] = closes.choose((1 - self.within) * gain, sums[name])
        reached, begun = u["B"] - (1 - self.within) * (B - before["companion_B"]), before["companion_time"] > 0
        top = begun.choose(before["cycle_top"].at_least(reached), reached)
        bottom = begun.choose(before["cycle_bottom"].at_most(reached), reached)
        self.swing = top - bottom
        self.memory |= {"cycle_top": closes.choose(u["B"], top), "cycle_bottom": closes.choose(u["B"], bottom)}

    def bias(self, mean_B: Value) -> Value:
        """H_dc as given, or else the one that the mean of B stands for."""
        given = self.u[BIAS.name]
        return (given.equals(0) & (abs(mean_B) > LEAST_BIAS)).choose(self.mean_H, given)

    def answer(
        self, predicted: Value, trust: Value, samples: Value, f: Value, completed: Value
    ) -> tuple[Value, Values]:
        """The loss of the period with these samples, where it is `completed`, and the slots after it.

        The cell's own loss is not the steady one in its first period, or while its mean H misses H_dc. If it counts
        then, the cell is settled anew on the samples.
        """
        g, given, offset = trust.builder, self.u[BIAS.name], self.before["companion_offset"]
        tolerance = BIAS_TOLERANCE * abs(given) + LEAST_TOLERANCE * self.cell.spec.response.nominal
        is_first, off_bias = self.before["cycle_period"].equals(0), abs(self.mean_H - given) > tolerance
        released = given.equals(0) & ~offset.equals(0)
        unsettled = completed & (released | ((trust < 1) & (is_first | (off_bias & ~given.equals(0)))))
        own = self.memory | {"loss": self.loss}
        after = g.when(unsettled, lambda: self._settled(samples, 1 / f, is_first, 0.2 * tolerance), own)
        return _blended(predicted, after.pop("loss"), trust), after

    def _settled(self, samples: Value, duration: Value, is_first: Value, tolerance: Value) -> Values:
        g, given, tips = samples.builder, self.u[BIAS.name], extent(samples)
        # Samples cut off sharp tips. The last one stays, since B goes on from there.
        stretch = (self.swing / (tips["top"] - tips["bottom"]).above_zero()).at_least(1).at_most(MOST_TRAVEL)
        last = samples[samples.width - 1 : samples.width]
        samples = last + stretch * (samples - last)
        rest = (self.within < 1 - LEAST_REST).choose((1 - self.within) * self.u["dt"], 0)
        rehearsal = Rehearsal(self.cell, self.u, samples, duration, rest)
        # Samples that miss much of the path, as under a ripple, give no loss, and their mean H must be corrected.
        way_in = abs(tips["top"]).at_least(abs(tips["bottom"]))
        rough = self.travel > MOST_TRAVEL * rehearsal.travel + way_in
        missed = self.before["cycle_aim"] - self.mean_H
        aim = given + ((rough | (abs(missed) < SAMPLING_MISS * abs(given))) & ~is_first).choose(missed, 0)
        guess = self.before["companion_offset"]
        offset = g.when(
            ~given.equals(0), lambda: {"offset": rehearsal.offset_for(aim, guess, tolerance)}, {"offset": g.full(0)}
        )["offset"]
        end = rehearsal.settled(offset)
        return (self.memory | _kept(self.cell, end)) | {
            "loss": rough.choose(self.loss, end["lap_loss"] / duration),
            "companion_offset": offset,
            "cycle_aim": aim,
            "companion_energy": (rehearsal.rest > 0).choose(end["loss"], 0),
            "companion_impulse": rehearsal.rest * end["cell_y"],
        }


def _blended(predicted: Value, stepped: Value, trust: Value) -> Value:
    g, usable = trust.builder, (predicted > 0) & (stepped > 0)
    ratio = usable.choose(stepped / predicted.above_zero(), 1)
    return (trust > 0).choose(predicted * g.op("Exp", (1 - trust) * g.op("Log", ratio)), stepped)
