"""A material as pure functions of its flux density, which the package calls as C.

What depends on the path alone is kept as it was at the last reversal of B: the *anchor*. One step from there gives it
exactly, so it needs no continuous state, and a solver's trial cannot touch it. Only the *lags* of a rate-dependent
cell are left for the solver to integrate.

The `dynamic` family also remembers *speeds*: first those of the rises of B, then those of its falls. H reads only those
of the other direction, which have done nothing but fade since the reversal, so they are in the anchor too. The solver
integrates those of the present direction. They act on nothing until the next reversal, and cost its Jacobian nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.fmu.float_types import retype
from hystfmu.fmu.modelica.major_loop import rising_field
from hystfmu.fmu.modelica.slow_cell import slow_model
from hystfmu.fmu.symbolic.component import Filling, demagnetised_core
from hystfmu.program.cell import CellGraph
from hystfmu.program.coverage import out_of_range
from hystfmu.program.layout import memory_name
from hystfmu.program.moves import TOLERANCE, Mover
from hystfmu.program.root_search import UNBOUNDED, Trial, find_root
from hystfmu.spec import MU0, TEMPERATURE

# A step this far ahead, as a share of the nominal drive, finds the branch that the core is taking.
AHEAD = 1e-7
# Where a rate-independent cell gives its slope, the search for H ends within this share of the nominal B.
NEAR_ENOUGH = 1e-5
SPEEDS = "memory_speeds"
# In s. A lag that has come this share of its way by then is taken as settled at all times, or solvers would stop at it.
INSTANT, SETTLED_SHARE = 1e-9, 0.95


@dataclass(frozen=True)
class Function:
    """Arguments and results by name, with their sizes: 0 for a scalar. The graph takes all arguments as its row `u`."""

    name: str
    about: str
    arguments: dict[str, int]
    results: dict[str, int]
    graph: ModelProto


class MaterialLaw:
    """The functions of one material. Its inputs and parameters, other than the temperature, are the filling's.

    The vector `fading` holds the lags, and then the speeds of the present direction. `heading` is 1 while B rises and
    −1 while it falls, and `age` is the time since the last reversal.
    """

    def __init__(self, filling: Filling) -> None:
        self.filling, self.cell, self.spec = filling, CellGraph(filling.model), filling.model.spec
        spec = self.spec
        self._slow_cell = CellGraph(slow_model(filling)) if spec.rate_dependent else self.cell
        self._slot = {spec.drive.name: "cell_x", spec.response.name: "cell_y"}
        self.ports = {port.name: port for port in (spec.drive, spec.response)}

        fading = {memory_name(port): port for port in spec.states if port.name not in spec.path_states}
        self.speeds = fading.pop(SPEEDS, None) if spec.family == "dynamic" else None
        self._lags = list(fading.values())
        self.lag_nominals = [port.nominal for port in self._lags for _ in range(port.width)]
        self.speed_nominals = [self.speeds.nominal] * (self.speeds.width // 2) if self.speeds else []
        self.lag_count, self.speed_count = len(self.lag_nominals), len(self.speed_nominals)

        # The widths of the parts of the vectors `anchor` and `fading`, in their order.
        self._anchor_widths = {self._slot["B"]: 1, self._slot["H"]: 1, "cell_slope": 1, "w_loss": 1}
        self._anchor_widths |= {memory_name(port): port.width for port in spec.states if port.name in spec.path_states}
        self._fading_widths = {memory_name(port): port.width for port in self._lags}
        if self.speeds:
            self._anchor_widths[SPEEDS], self._fading_widths[SPEEDS] = self.speeds.width, self.speed_count
        self.anchor_size = sum(self._anchor_widths.values())

    @property
    def _probe(self) -> float:
        """A step so short that a change over it is a derivative."""
        assert self.spec.probe
        return self.spec.probe

    def anchor_at(self, point: Mapping[str, Any]) -> list[float]:
        """The anchor of a point of the runtime, with no loss so far. It begins with B and H."""
        return [
            value for key in self._anchor_widths for value in np.ravel(0.0 if key == "w_loss" else point[key]).tolist()
        ]

    def functions(self) -> list[Function]:
        state = "T_degC anchor" + (" lags" if self._lags else "") + (" age" if self.speeds else "")
        at_reversal = "B H T_degC anchor" + (" fading age heading" if self._fading_widths else "")
        to_start = "Go to B_start, then slowly to H + shear*B = applied"
        table: list[tuple[str, str, str, Callable[[Values], Values]]] = [
            ("start", to_start, "B_start applied shear T_degC", self._start),
            ("commit", "The anchor at a reversal", at_reversal, self._commit),
            ("beyond", "1 past the data, else 0", "B H rate T_degC", self._beyond),
        ]
        if self._fading_widths:
            about = "The fading memories and their rates, if B keeps the rate of its last reversal"
            table += [("coast", about, "age rate heading T_degC fading", self._coast)]
        if self.speeds:
            table += [("speed_rate", "The derivative of the k-th speed", "k speed rate T_degC", self._speed_rate)]
        if self.spec.rate_dependent:
            table += [("field", "H, the losses and the lags' rates", f"B rate {state}", self._viscous_field)]
        else:
            table += [
                ("field", "H", "B T_degC anchor heading", self._static_field),
                ("stiffness", "dH/dB", "B T_degC anchor heading", self._static_stiffness),
                ("energy", "What friction has dissipated since the start", "B H T_degC anchor", self._energy),
                ("power", "The dissipation", "B H rate T_degC anchor", self._power),
            ]
        return [self._function(*row) for row in table]

    def _function(self, name: str, about: str, names: str, body: Callable[[Values], Values]) -> Function:
        """`names` are those of the arguments, with spaces between them."""
        vectors = dict.fromkeys(("anchor", "next"), self.anchor_size)
        vectors |= dict.fromkeys(("lags", "lag_rates"), self.lag_count)
        vectors |= dict.fromkeys(("fading", "next_fading", "fading_rates"), self.lag_count + self.speed_count)
        sizes, g = {key: vectors.get(key, 0) for key in names.split()}, Builder()
        widths = {key: size or 1 for key, size in sizes.items()}
        results = body(_split(g.input("u", sum(widths.values())), widths))
        graph = g.finish(out=g.concat(list(results.values())))
        # A network's rounding in float32 would drown the differences that a solver takes.
        retype(graph.graph, TensorProto.FLOAT, TensorProto.DOUBLE)
        return Function(name, about, sizes, {key: vectors.get(key, 0) for key in results}, graph)

    def _inputs(self, arguments: Values) -> Values:
        """The cell's inputs and parameters."""
        g, inputs = arguments["T_degC"].builder, {TEMPERATURE.name: arguments["T_degC"]}
        for port in self.spec.inputs + self.spec.parameters:
            if port.name not in inputs:
                value = np.broadcast_to(self.filling.settings[port.name], port.width).astype(float)
                inputs[port.name] = g.full(0, port.width) + g.constant(value)
        return inputs

    def _slow_mover(self, arguments: Values) -> Mover:
        return Mover(self.cell, self._inputs(arguments), arguments["T_degC"].builder.full(self.spec.slow_step))

    def _anchored(self, arguments: Values) -> Values:
        return self.cell.origin(arguments["anchor"].builder) | _split(arguments["anchor"], self._anchor_widths)

    def _moved(self, arguments: Values, x: Value) -> Values:
        """The point after a slow move from the anchor to this value of the cell's own drive."""
        start, mover = self._anchored(arguments), self._slow_mover(arguments)
        point = Mover(self._slow_cell, mover.u, mover.dt).to(x, start).point
        return point | {"w_loss": start["w_loss"] + point["loss"]}

    def _start(self, arguments: Values) -> Values:
        """The first anchor, and whether the core can hold `B_start`."""
        mover = self._slow_mover(arguments)
        g, line = mover.g, {"H": mover.g.full(1), "B": arguments["shear"]}
        rest = mover.remanent(arguments["B_start"], line)
        point = mover.onto(line, arguments["applied"], rest.point).point | {"w_loss": g.full(0)}
        if self.speeds:  # with nothing applied there is no further move, in which they would fade
            point[SPEEDS] = (abs(arguments["applied"]) > 0).choose(point[SPEEDS], rest.point[SPEEDS])
        return {"next": g.concat([point[key] for key in self._anchor_widths]), "reached": rest.reached.number()}

    def _commit(self, arguments: Values) -> Values:
        """The next anchor. The speeds of the direction that ends go into it, and those of the other one come out."""
        g, point = arguments["B"].builder, self._moved(arguments, arguments[self.spec.drive.name])
        if not self.spec.rate_dependent:  # the next search starts along the way back
            back = self._anchored(arguments)[self._slot["B"]] - arguments["B"]
            point["cell_slope"] = self._ahead(arguments, point, back)["cell_slope"]
        fading = _split(arguments["fading"], self._fading_widths) if self._fading_widths else {}
        if self.speeds:
            rose, faded, count = arguments["heading"] > 0, self._faded_speeds(arguments), self.speed_count
            rises, falls = faded[0:count], faded[count : 2 * count]
            point[SPEEDS] = g.concat([rose.choose(fading[SPEEDS], rises), rose.choose(falls, fading[SPEEDS])])
            fading[SPEEDS] = rose.choose(falls, rises)
        results = {"next": g.concat([point[key] for key in self._anchor_widths])}
        return results | ({"next_fading": g.concat(list(fading.values()))} if fading else {})

    def _coast(self, arguments: Values) -> Values:
        """The course of the fading memories at a constant rate. The solver integrates only how far they stray."""
        g, dt, rate = arguments["age"].builder, self._probe, arguments["rate"]

        def faded(memories: Values, duration: Value) -> Values:
            after = self._faded(arguments, memories, rate, duration)
            if self.speeds:
                after[SPEEDS] = self._faded(arguments, memories, arguments["heading"] * rate, duration)[SPEEDS]
            return after

        now = faded(_split(arguments["fading"], self._fading_widths), arguments["age"].at_least(1e-6 * dt))
        return {"next_fading": g.concat(list(now.values())), "fading_rates": self._rates(now, faded(now, g.full(dt)))}

    def _rates(self, before: Values, after: Values) -> Value:
        """Of fading memories, over the cell's probe. An instant lag has none."""
        g, changes = next(iter(before.values())).builder, {key: after[key] - before[key] for key in before}
        changes |= {key: changes[key] * g.constant(1 - mask) for key, mask in self._instant_masks.items()}
        return g.concat(list(changes.values())) * (1 / self._probe)

    @cached_property
    def _instant_masks(self) -> dict[str, np.ndarray]:
        """1 for each instant element of a lag, and else 0. Lags without any are left out."""
        if not self._lags:
            return {}
        core, rate = demagnetised_core(self.filling), self.spec.drive.nominal / self.spec.period
        core.step(rate * INSTANT, INSTANT)
        early = core.state.values
        core.step(rate * 10 * INSTANT, 9 * INSTANT)
        late, keys = core.state.values, map(memory_name, self._lags)
        settled = {key: np.ravel(abs(late[key] - early[key]) < (1 - SETTLED_SHARE) * abs(late[key])) for key in keys}
        return {key: mask.astype(float) for key, mask in settled.items() if mask.any()}

    def _faded(self, arguments: Values, memories: Values, rate: Value, duration: Value) -> Values:
        """Some of the fading memories after a straight move. The speeds are those of the rises."""
        g, dB = rate.builder, rate * duration
        before = self.cell.origin(g) | memories
        if SPEEDS in memories:
            before[SPEEDS] = g.concat([memories[SPEEDS]] * 2)
        after = self.cell.evaluate(dB, dB, duration, self._inputs(arguments), before)
        return {key: after[key][0 : self._fading_widths[key]] for key in memories}

    def _beyond(self, arguments: Values) -> Values:
        values = self._inputs(arguments) | arguments | {"rate": abs(arguments["rate"])}
        return {"flag": out_of_range(arguments["B"].builder, self.spec, values)}

    def _at_flux_density(self, arguments: Values) -> Values:
        """The point that a slow move from the anchor reaches at B. For a cell that is driven by H, a search."""
        mover, start = self._slow_mover(arguments), self._anchored(arguments)
        if self.spec.drive.name == "B":
            return mover.to(arguments["B"], start).point
        if self.spec.inputs:  # the temperature may have moved the anchor's B since
            start = mover.to(start["cell_x"], start).point

        def attempt(H: Value) -> Trial:
            point = mover.to(H, start).point
            return Trial(point["cell_y"] - arguments["B"], point["cell_slope"], point)

        # The search starts on the tangent, or on the major loop if that is nearer.
        g, H, exact = mover.g, start["cell_x"], self.cell.has_slope
        direction = (arguments["B"] < start["cell_y"]).choose(-1.0, 1.0)
        to_branch = rising_field(self.filling, direction * arguments["B"]) - direction * H
        on_tangent = abs(arguments["B"] - start["cell_y"]) / start["cell_slope"].at_least(MU0)
        return find_root(
            attempt,
            H + direction * to_branch.at_most(on_tangent).at_least(0.0),
            mover.blank(start),
            scale=self.spec.drive.nominal,
            tolerance=g.full((NEAR_ENOUGH if exact else TOLERANCE) * self.spec.response.nominal),
            slopes="exact" if exact else "rough",
            bracket=((direction > 0).choose(H, -UNBOUNDED), (direction > 0).choose(UNBOUNDED, H)),
        ).kept

    def _ahead(self, arguments: Values, point: Values, heading: Value) -> Values:
        """The point a very short way on, in the direction of the sign of `heading`."""
        step = AHEAD * self.spec.drive.nominal
        return self._slow_mover(arguments).to(point["cell_x"] + (heading < 0).choose(-step, step), point).point

    def _stiffness(self, point: Values) -> Value:
        """dH/dB."""
        return point["cell_slope"] if self.spec.drive.name == "B" else 1 / point["cell_slope"]

    def _static_field(self, arguments: Values) -> Values:
        point = self._at_flux_density(arguments)
        # A last step of Newton's takes out the search's tolerance, which would be noise in a solver's differences.
        return {"H": point[self._slot["H"]] + (arguments["B"] - point[self._slot["B"]]) * self._stiffness(point)}

    def _static_stiffness(self, arguments: Values) -> Values:
        point = self._ahead(arguments, self._at_flux_density(arguments), arguments["heading"])
        return {"dH_dB": self._stiffness(point)}

    def _energy(self, arguments: Values) -> Values:
        return {"w_loss": self._moved(arguments, arguments[self.spec.drive.name])["w_loss"]}

    def _power(self, arguments: Values) -> Values:
        here = self._moved(arguments, arguments[self.spec.drive.name])
        there = self._ahead(arguments, here, arguments["rate"])
        return {"p_loss": there["loss"] * abs(arguments["rate"] / (there[self._slot["B"]] - here[self._slot["B"]]))}

    def _viscous_field(self, arguments: Values) -> Values:
        """From one very short step that ends at B."""
        g, dt = arguments["B"].builder, self._probe
        B, dB = arguments["B"], arguments["rate"] * dt
        lags = _split(arguments["lags"], {memory_name(port): port.width for port in self._lags}) if self._lags else {}
        if self._instant_masks:
            settled = self._faded(arguments, lags, arguments["rate"], g.full(10 * INSTANT))
            lags |= {
                key: (g.constant(mask) > 0).choose(settled[key], lags[key]) for key, mask in self._instant_masks.items()
            }
        inputs, slowly = self._inputs(arguments), self._moved(arguments, B - dB)
        before = slowly | lags
        if self.speeds:
            before[SPEEDS] = self._faded_speeds(arguments)
        point = self.cell.evaluate(B, dB, g.full(dt), inputs, before)
        friction = self._slow_cell.evaluate(B, dB, self._slow_mover(arguments).dt, inputs, slowly)["loss"]
        results = {"H": point["cell_y"], "p_loss": point["loss"] * (1 / dt)}
        results |= {"p_viscous": (point["loss"] - friction) * (1 / dt), "w_friction": slowly["w_loss"] + friction}
        if lags:
            results["lag_rates"] = self._rates(lags, point)
        return results

    def _faded_speeds(self, arguments: Values) -> Value:
        """The anchor's, after `age` seconds in which nothing has fed them."""
        still, age = arguments["B"].builder.full(0), arguments["age"].at_least(self._probe)
        return self.cell.evaluate(still, still, age, self._inputs(arguments), self._anchored(arguments))[SPEEDS]

    def _speed_rate(self, arguments: Values) -> Values:
        """One at a time, so that a tool sees that no speed depends on another. Falls are as rises."""
        g, dt, count = arguments["k"].builder, self._probe, self.speed_count
        speeds = g.full(0, count) + arguments["speed"]
        changes = self._faded(arguments, {SPEEDS: speeds}, arguments["rate"], g.full(dt))[SPEEDS] - speeds
        chosen = abs(g.constant(np.arange(1.0, count + 1)) - arguments["k"]) < 0.5
        return {"change": chosen.choose(changes, 0.0).sum() * (1 / dt)}


def _split(row: Value, widths: Mapping[str, int]) -> Values:
    ends = np.cumsum(list(widths.values())).tolist()
    return {key: row[end - width : end] for (key, width), end in zip(widths.items(), ends, strict=True)}
