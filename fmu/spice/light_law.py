"""The light form, fitted and written as a law."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from operator import mul
from typing import Any

import numpy as np
from scipy.optimize import brentq

from hystfmu.circuit.equations import total
from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.equations import CREEP, Equations
from hystfmu.fmu.spice.fitting import Errors, Fit
from hystfmu.fmu.spice.laws import Law, pin_nodes
from hystfmu.fmu.spice.sheet import Sheet
from hystfmu.fmu.symbolic.component import Filling, render
from hystfmu.fmu.symbolic.symbols import Symbol
from hystfmu.modelfile import ModelFile
from hystfmu.spec import TEMPERATURE

# A stop or a run that overshoots its limit is pulled back within this share of the typical period. At an operating
# point that takes a second instead: enough to beat the creep, and too slow for a small signal to feel.
CLAMP_TIME = 1e-6
# The trapezoidal rule makes a stop's slip ring. A lag of this share of the period keeps that out of p_loss.
LOSS_LAG = 1e-3
# A state's node holds this share of it, so that the simulator does not shorten its steps for the states' sake.
STATE_UNIT = 10.0
# In F for each second of the typical period. It keeps each node's own term the largest, so that a simulator pivots on
# it. Any other order, which it keeps from the first step on, drowns the short steps of an edge in rounding.
CAPACITANCE = 100.0
# Newton's guesses can go anywhere, and a simulator starts again from the last of them. So all that is not linear sees
# B and its rate within these bounds, in the light form's units, and a lost iteration finds back in a shorter step.
FARTHEST, FASTEST = 8.0, 2000.0


def light_law(name: str, filling: Filling, fit: Fit) -> Law:
    model, settings, start = filling.model, filling.settings, filling.start
    pins = pin_nodes(model.spec, start)
    at_export = fit.temperatures.tolist().index(float(settings[TEMPERATURE.name]))
    first_stops = _first_stops(fit, at_export, pins["B"].start, start["cell_y"].item(), model.spec.drive.nominal)
    writer = _Writer(model, fit, pins, first_stops)
    writer.write_outputs(Equations(model, settings, writer.sheet.language.algebra))
    text = render(
        "spice/light.lib.jinja",
        name=name,
        states=writer.states,
        farads=CAPACITANCE * model.spec.period,
        loss_lag=LOSS_LAG * model.spec.period,
        lines=writer.sheet.lines,
    )
    return Law(name, model, text, _about(fit.errors), **pins)


class _Writer(light.Factors):
    """Each factor and state becomes a node when it is first asked for."""

    def __init__(self, model: ModelFile, fit: Fit, pins: Mapping[str, Any], first_stops: Mapping[str, float]) -> None:
        self.sheet, self.states = Sheet(), ["w_loss"]
        self._spec, self._fit, self._pins, self._first_stops = model.spec, fit, pins, first_stops
        sheet, unit, period = self.sheet, model.spec.drive.nominal, model.spec.period
        self._swing, rate = pins["B"].scale * sheet.voltage("B"), pins["rate"].scale * sheet.voltage("rate")
        self._variables = {"x": pins["B"].start + self._swing, "y": sheet.voltage("H"), "rate": rate}
        self._variables[TEMPERATURE.name] = sheet.parameter(TEMPERATURE.name)
        self._running = sheet.language.symbol("(time > 0)")
        self._rate = rate * (period / unit)
        bounded = {"B": _within(self._variables["x"] / unit, FARTHEST), "rate": _within(self._rate, FASTEST)}
        super().__init__({name: self._node(name, value) for name, value in bounded.items()}, self._node)
        T, ramps = self._variables[TEMPERATURE.name], list[Any]()
        for k, (low, high) in enumerate(pairwise(fit.temperatures.tolist())):
            ramps.append(sheet.define(f"past{k + 1}", ((T - low) / (high - low)).at_least(0.0).at_most(1.0)))
        self._shares = [
            sheet.define(f"at{k}", low - high) for k, (low, high) in enumerate(pairwise([1.0, *ramps, 0.0]))
        ]

    def _node(self, name: str, value: Any) -> Symbol:
        return self.sheet.signal(f"f_{name}", value)

    def __missing__(self, key: str) -> Symbol:
        name = key.removeprefix("slip_")
        if name in (*light.STATES, *light.SMALL_SIGNAL_LAGS):
            self.states.append(name)
            self[name] = self._first_stops.get(name, 0.0) + STATE_UNIT * self.sheet.voltage(name)
            self.sheet.current("0", name, self._state_rate(name) * (CAPACITANCE / STATE_UNIT))
        else:
            return super().__missing__(key)
        return self[key]

    def _state_rate(self, name: str) -> Symbol:
        """For each typical period."""
        state, rate, period = self[name], self["rate"], self._spec.period
        clamp, creep = period + self._running / CLAMP_TIME, CREEP * period
        if reach := light.STOPS.get(name):
            slip = self._node(f"slip_{name}", clamp * ((state - reach).ramp() - (-reach - state).ramp()))
            self[f"slip_{name}"], first = reach * slip, self._pins["B"].start / self._spec.drive.nominal
            pull, pulled = (
                (self["warp_rate"], self["warp"] - first * abs(first))
                if name in light.WARPED
                else (rate, self["B"] - first)
            )
            return pull - slip + creep * (self._first_stops[name] + pulled - state)
        if way := light.RUNS.get(name):
            return way * rate - (light.WIPE - 1) * self._moving(-way) + clamp * (-state).ramp() - creep * state
        if run := light.SWINGS.get(name):
            return clamp * (self[run] - state).ramp() - light.WIPE * self._moving(light.RUNS[run]) - creep * state
        if name in light.SPEEDS:
            return (self._moving(1) + self._moving(-1) - state) / light.SPEEDS[name]
        return (rate - state) / light.SMALL_SIGNAL_LAGS[name]

    def _moving(self, way: float) -> Symbol:
        """The speed of B while it goes this way, and otherwise 0."""
        return self["rising"] if way > 0 else self["rising"] - self["rate"]

    def _viscous_field(self, constant: Any, gain: Any) -> Symbol:
        """It is at its steepest past `FASTEST`, so that Newton's method comes back from there."""
        viscosity, (low, high) = self._fit.viscosity, self._fit.span
        features = [
            *(self[name] for name in light.FEATURES),
            self._variables[TEMPERATURE.name].at_least(low).at_most(high),
            1.0,
        ]
        inputs = [
            self._node(f"in{k}", total(map(mul, features, row))) for k, row in enumerate(viscosity.inner.tolist())
        ]
        units = total(map(mul, (each.tanh() for each in inputs), viscosity.outer.tolist()))
        exponent = (self._node("units", units) + viscosity.level).at_least(viscosity.lowest).at_most(viscosity.highest)
        rate = _within(self._rate, FASTEST)
        varying = self._running * exponent.exp() * rate + math.exp(viscosity.highest) * (self._rate - rate)
        return self._node("viscous", constant * self._rate + gain * varying)

    def _over_temperature(self, name: str, values: np.ndarray) -> Symbol:
        """Linear between the fitted temperatures, and constant outside them."""
        return self.sheet.define(
            name, total(share * float(f"{x:.6g}") for share, x in zip(self._shares, values, strict=True))
        )

    def _sum(self, terms: Iterable[tuple[light.Product, Symbol]]) -> Any:
        """Σ weight·product. A common first factor is taken out, and its sum becomes a node."""
        groups = defaultdict(list)
        for names, weight in terms:
            groups[names[:1]].append((names[1:], weight))
        summands = [weight for _, weight in groups.pop((), [])]
        for (first,), rest in groups.items():
            inner = self._sum(rest)
            summands.append(self[first] * (self._node(str(len(self.sheet.lines)), inner) if len(rest) > 1 else inner))
        return total(summands)

    def _curve(self) -> Symbol:
        x = self._variables["x"] / self._over_temperature("saturation", self._fit.saturations)
        slopes = [self._over_temperature(f"slope{k}", self._fit.weights[:, k]) for k in range(len(light.KNEES))]
        hinges = [self.sheet.define(f"hinge{k}", each) for k, each in enumerate(light.hinges(slopes)[:-1])]
        *knees, last = light.KNEES
        size = self._node("x", abs(x).at_most(last))
        past = [size - knee for knee in knees]
        bend = self._node("bend", total(hinge * each * each.ramp() for hinge, each in zip(hinges, past, strict=True)))
        saturated = (slopes[-1] - slopes[0]) * ((x - last).ramp() - (-last - x).ramp())
        return slopes[0] * x + self._variables["x"].sign() * bend + saturated

    def write_outputs(self, equations: Equations) -> None:
        sheet, spec, p_loss = self.sheet, self._spec, self._pins["p_loss"]
        columns = zip(light.PARTS, self._fit.weights.T[len(light.KNEES) :], strict=True)
        weights = {part: self._over_temperature(f"k{k}", each) for k, (part, each) in enumerate(columns) if each.any()}

        def field(*kinds: str) -> Any:
            return self._sum((part.field, weight) for part, weight in weights.items() if part.kind in kinds)

        def loss(kind: str) -> Any:
            return self._sum((part.loss, weight) for part, weight in weights.items() if part.kind == kind)

        corrections = (self._over_temperature(f"ac{k}", each) for k, each in enumerate(self._fit.corrections.T))
        for_ac = (1 - self._running) * self._node("ac", self._sum(zip(light.CORRECTIONS, corrections, strict=True)))
        viscous = self._viscous_field(*(weights.get(part, 0.0) for part in light.PARTS if part.kind == "viscosity"))
        sheet.signal("H", self._curve() + field("stop", "lag") + viscous + for_ac)
        power = abs(self._node("friction", loss("stop"))) + self["rate"] * viscous + loss("lag")
        sheet.signal("p_loss", power * (spec.drive.nominal / spec.period / p_loss.scale))
        sheet.current(
            "0", "w_loss", self._running * (CAPACITANCE * spec.period * p_loss.scale) * sheet.voltage("p_loss")
        )
        fixed = {key: [each.scalar] for key, each in self._variables.items()}
        sheet.signal("out_of_range", Symbol(sheet.language, equations.out_of_range(**fixed)))


def _within(value: Symbol, bound: float) -> Symbol:
    return value.at_least(-bound).at_most(bound)


def _first_stops(fit: Fit, k: int, B_start: float, H_start: float, unit: float) -> dict[str, float]:
    """After the excursion that leaves the runtime's H at B_start, or else after the widest."""
    B = np.array([B_start / unit])

    def stops(peak: float) -> np.ndarray:
        return light.slide(light.slide(0.0, 0 * B, peak + 0 * B), peak + 0 * B, B)

    def miss(peak: float) -> float:
        fields = np.concatenate(
            [light.curve_fields(B * unit / fit.saturations[k]), light.parts_at_rest(B, stops(peak))]
        )
        return (fit.weights[k] @ fields).item() - H_start

    widest = 3.0 * np.sign(B_start)
    peak = brentq(miss, B.item(), widest) if miss(B.item()) * miss(widest) < 0 else widest
    return dict(zip(light.STOPS, stops(peak)[:, 0].tolist(), strict=True))


def _about(errors: Errors) -> tuple[str, ...]:
    return (
        "This is the light form. Against the full model, over sines, triangles, trapezoids and bias inside the data,",
        f"95% of its losses are within {errors.loss:.1%} and of its peaks of H within {errors.peak:.1%}.",
        f"In .ac, the impedance of an ungapped core is within {errors.small_signal:.1%}.",
    )
