"""Move a cell to where a drive wants it: to a value of its own drive, or onto a load line."""

from dataclasses import dataclass

from hystfmu.compiler.builder import Operand, Value, Values
from hystfmu.program.cell import CellGraph
from hystfmu.program.root_search import UNBOUNDED, Trial, find_root, nearest_bracket

TOLERANCE = 1e-10
# The share of its response by which a cell that works in float32 may be off.
ROUNDING = 1e-6
# The rates of a cell's drive and response over the last step, from which a search starts.
TREND = ("trend_x", "trend_y")


@dataclass(frozen=True)
class LoadLine:
    """a·Δx + b·Δy = change, with a, b ≥ 0. An inverse, a gapped core and a transformer are each such a line."""

    a: Value
    b: Value
    change: Value


@dataclass(frozen=True)
class Moved:
    point: Values
    reached: Value


class Mover:
    """Moves of one cell under the same inputs and over the same time."""

    def __init__(self, cell: CellGraph, u: Values, dt: Value) -> None:
        self.cell, self.u, self.dt, self.g = cell, u, dt, dt.builder

    def blank(self, start: Values) -> Values:
        """Values with the keys and widths of a point that a move gives."""
        point = {key: start[key] for key in self.cell.origin(self.g)}
        return point | ({"loss": self.g.full(0)} if self.cell.has_loss else {})

    def to(self, x: Value, start: Values) -> Moved:
        return Moved(self.cell.advance(x, x - start["cell_x"], self.dt, self.u, start), self.g.full(1) > 0)

    def along(self, line: LoadLine, start: Values) -> Moved:
        spec, g = self.cell.spec, self.g
        a, b, change = line.a, line.b, line.change
        tolerance = TOLERANCE * (a * spec.drive.nominal + b * (spec.response.nominal + abs(start["cell_y"])))
        like, shows_rounding = self.blank(start), self.cell.shows_rounding and spec.monotone
        if shows_rounding:
            tolerance = tolerance + ROUNDING * abs(change)

        def attempt(dx: Value, sign: Operand = 1.0) -> Trial:
            point = self.cell.advance(start["cell_x"] + dx, dx, self.dt, self.u, start)
            residual = a * dx + b * (point["cell_y"] - start["cell_y"]) - change
            size = abs(start["cell_y"]) + abs(point["cell_y"])
            rounding = ROUNDING * b * size, ROUNDING * b * spec.response.nominal
            return Trial(
                residual * sign, (a + b * point["cell_slope"]) * sign, point, rounding if shows_rounding else None
            )

        scale = spec.drive.nominal
        if not spec.monotone:
            near = nearest_bracket(lambda dx: attempt(dx).residual, g.full(0), scale, tolerance)
            root = find_root(
                lambda dx: attempt(dx, near.sign),
                0.5 * (near.low + near.high),
                like,
                scale=scale,
                tolerance=near.found.choose(tolerance, UNBOUNDED),
                slopes="rough",
                bracket=(near.low, near.high),
            )
            return Moved(root.kept, near.found & root.found)
        guess, bracket = self._guess(line, start), None
        if not spec.rate_dependent:
            # Such a cell stays put unless it is pushed, and then it goes the way of the push.
            guess = (abs(change) <= tolerance).choose(0, guess)
            bracket = ((change > 0).choose(0, -UNBOUNDED), (change > 0).choose(UNBOUNDED, 0))
        root = find_root(
            attempt,
            guess,
            like,
            scale=scale,
            tolerance=tolerance,
            slopes=("close" if spec.rate_dependent else "exact") if self.cell.has_slope else "rough",
            bracket=bracket,
        )
        return Moved(root.kept, root.found)

    def _guess(self, line: LoadLine, start: Values) -> Value:
        """Along the tangent. Much of a viscous response is owed to the rate, so there the last move is continued."""
        spec = self.cell.spec
        slope = line.a + line.b * start["cell_slope"].at_least(1e-9 * spec.response.nominal / spec.drive.nominal)
        if TREND[0] not in start:
            return line.change / slope
        dx, dy = (start[name] * self.dt for name in TREND)
        continued = dx + (line.change - line.a * dx - line.b * dy) / slope
        return ((abs(dx) < spec.drive.nominal) & (abs(dy) < spec.response.nominal)).choose(
            continued, line.change / slope
        )

    def onto(self, weights: Values, total: Operand, start: Values) -> Moved:
        """To where the drive and the response, weighed by name, add up to `total`."""
        a, b = weights[self.cell.spec.drive.name], weights[self.cell.spec.response.name]
        return self.along(LoadLine(a, b, total - a * start["cell_x"] - b * start["cell_y"]), start)

    def remanent(self, B_start: Value, unexcited: Values, total: Value | None = None) -> Moved:
        """The point that one excursion from the demagnetised state leaves at `B_start`.

        The excursion ends where H and B, weighed by `unexcited`, add up to `total`, by default to zero.
        """
        spec, g = self.cell.spec, self.g
        origin = self.cell.origin(g)
        flux = "cell_x" if spec.drive.name == "B" else "cell_y"
        B_peak = spec.nominal_B
        virgin = (self.onto(unexcited, total, origin) if total else self.to(g.full(0), origin)).point
        beyond = B_start - virgin[flux] if total else B_start
        sign, scale = (beyond < 0).choose(-1, 1), spec.drive.nominal

        def attempt(peak: Value) -> Trial:
            point = self.onto(unexcited, total or 0.0, self.to(sign * peak, origin).point).point
            kept = {key: point[key] for key in origin}
            return Trial(sign * (point[flux] - B_start), g.full(B_peak / scale), kept)

        def search() -> Values:
            bracket, tolerance = (g.full(0), g.full(10 * scale)), g.full(1e-9 * B_peak)
            root = find_root(
                attempt,
                g.full(0.1 * scale),
                origin,
                scale=scale,
                tolerance=tolerance,
                slopes="rough",
                bracket=bracket,
            )
            return root.kept

        asked = abs(beyond) > 0
        point = g.when(asked, search, {key: virgin[key] for key in origin})
        return Moved(point, ~asked | (abs(point[flux] - B_start) < 1e-6 * B_peak))
