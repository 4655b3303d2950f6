"""Take a cell from rest to its steady state in one sampled period of B, within a program."""

from dataclasses import dataclass

import numpy as np

from hystfmu.compiler.builder import Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.root_search import Trial, find_root

MOST_LAPS = 64
# A cell's memory of speed settles over this share of its range. Until then the loss may pause, and move on.
SETTLING_TRAVEL = 0.6
# Slow moves to the far tip, the near one and the end of a lap leave the stops as endless laps would.
SLOW_MOVES = 3


def extent(B: Value) -> Values:
    top, bottom = (B.builder.op(name, B, np.array([1]), width=1) for name in ("ReduceMax", "ReduceMin"))
    return {"top": top, "bottom": bottom, "mean": B.sum() * (1 / B.width)}


def increments(B: Value) -> Value:
    """From each sample of a period to the next."""
    return B.builder.concat([B[1 : B.width], B[0:1]]) - B


@dataclass(frozen=True)
class Rehearsal:
    """Laps through the `samples` of a period of this `duration`, and then a move to `u["B"]` that takes `rest`."""

    cell: CellGraph
    u: Values
    samples: Value
    duration: Value
    rest: Value

    @property
    def travel(self) -> Value:
        return abs(increments(self.samples)).sum()

    def offset_for(self, mean_H: Value, guess: Value, tolerance: Value) -> Value:
        """What to add to B for this mean of H."""
        g, spec = guess.builder, self.cell.spec

        def attempt(offset: Value) -> Trial:
            miss = self._laps(offset, g.full(1))["lap_H"] - mean_H
            return Trial(miss, g.full(spec.response.nominal / spec.drive.nominal), {})

        return find_root(attempt, guess, {}, scale=spec.drive.nominal, tolerance=tolerance, slopes="rough").z

    def settled(self, offset: Value) -> Values:
        """The cell's last point, with the energy `lap_loss` and the mean `lap_H` of the last lap."""
        laps = 2 + offset.builder.op("Floor", SETTLING_TRAVEL * self.cell.spec.drive.nominal / self.travel.above_zero())
        return self._laps(offset, laps.at_most(MOST_LAPS))

    def _laps(self, offset: Value, laps: Value) -> Values:
        g, cell, count = offset.builder, self.cell, self.samples.width
        B, columns, slow = self.samples + offset, g.constant(np.arange(float(count))), cell.spec.slow_step
        tips, end = extent(B), laps * count
        above = tips["top"] + tips["bottom"] >= 0
        far, near = above.choose(tips["top"], tips["bottom"]), above.choose(tips["bottom"], tips["top"])
        # A last move in no time is left out: made slowly, it would wipe the cell's memory of speed.
        last = (self.rest > 0).choose(end, end - 1)

        def move(now: Values) -> tuple[Value, Values]:
            k = now["move"]
            busy, in_last_lap = k <= last, ((k >= end - count) & (k < end)).number()
            sample = columns.equals(k - count * g.op("Floor", k / count)).choose(B, 0).sum()
            x = (k < -2).choose(far, (k < -1).choose(near, (k < end).choose(sample, self.u["B"] + offset)))
            dt = (k < 0).choose(slow, (k < end).choose(self.duration * (1 / count), self.rest))
            after = cell.advance(x, x - now["cell_x"], (dt > 0).choose(dt, slow), self.u, now)
            after["lap_loss"] = now["lap_loss"] + in_last_lap * after["loss"]
            after["lap_H"] = now["lap_H"] + in_last_lap * after["cell_y"] * (1 / count)
            after["move"] = k + 1
            return k < last, {key: busy.shield(after[key], now[key]) for key in now}

        first = cell.origin(g) | {name: g.full(0) for name in ("loss", "lap_loss", "lap_H")}
        return g.loop(first | {"move": g.full(-SLOW_MOVES)}, move, SLOW_MOVES + MOST_LAPS * count + 1)
