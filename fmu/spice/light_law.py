"""The light form, fitted and written as a law."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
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
        super().__init__({"B": self._variables["x"] / unit, "rate": rate * (period / unit)}, self._node)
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
        if name not in (*light.STOPS, *light.LAGS, *light.SPEEDS, *light.RUNS):
            return super().__missing__(key)
        self.states.append(name)
        self[name] = self._first_stops.get(name, 0.0) + STATE_UNIT * self.sheet.voltage(name)
        self.sheet.current("0", name, self._state_rate(name) / (STATE_UNIT * self._spec.period))
        return self[key]

    def _state_rate(self, name: str) -> Symbol:
        """For each typical period."""
        state, rate, period = self[name], self["rate"], self._spec.period
        clamp = period + self._running / CLAMP_TIME
        if reach := light.STOPS.get(name):
            slip = self._node(f"slip_{name}", clamp * ((state - reach).ramp() - (-reach - state).ramp()))
            self[f"slip_{name}"] = reach * slip
            unstopped = self._first_stops[name] + self._swing / self._spec.drive.nominal
            return rate - slip + (CREEP * period) * (unstopped - state)
        if way := light.RUNS.get(name):
            back = self["rising"] - rate if way > 0 else self["rising"]
            return way * rate - (light.WIPE - 1) * back + clamp * (-state).ramp() - (CREEP * period) * state
        if name in light.LAGS:
            return (rate - state) / light.LAGS[name]
        return (2 * self["rising"] - rate - state) / light.SPEEDS[name]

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
        hinges = [self.sheet.define(f"hinge{k}", each) for k, each in enumerate(light.hinges(slopes))]
        size = self._node("size", abs(x))
        past = [(size - knee).ramp() for knee in light.KNEES]
        bend = self._node("bend", total(hinge * (each * each) for hinge, each in zip(hinges, past, strict=True)))
        return slopes[0] * x + self._variables["x"].sign() * bend

    def write_outputs(self, equations: Equations) -> None:
        sheet, spec, p_loss = self.sheet, self._spec, self._pins["p_loss"]
        columns = zip(light.PARTS, self._fit.weights.T[len(light.KNEES) :], strict=True)
        weights = {part: self._over_temperature(f"k{k}", each) for k, (part, each) in enumerate(columns) if each.any()}

        def field(*kinds: str) -> Any:
            return self._sum((names, w) for part, w in weights.items() if part.kind in kinds for names in part.field)

        def loss(*kinds: str) -> Any:
            return self._sum((part.loss, w) for part, w in weights.items() if part.kind in kinds)

        viscous = self._node("viscous", field("viscosity"))
        sheet.signal("H", self._curve() + field("stop", "stiffening", "lag") + viscous)
        power = abs(self._node("friction", loss("stop", "stiffening"))) + self["rate"] * viscous + loss("lag")
        sheet.signal("p_loss", power * (spec.drive.nominal / spec.period / p_loss.scale))
        sheet.current("0", "w_loss", self._running * p_loss.scale * sheet.voltage("p_loss"))
        fixed = {key: [each.scalar] for key, each in self._variables.items()}
        sheet.signal("out_of_range", Symbol(sheet.language, equations.out_of_range(**fixed)))


def _first_stops(fit: Fit, k: int, B_start: float, H_start: float, unit: float) -> dict[str, float]:
    """After the excursion that leaves the runtime's H at B_start, or else after the widest."""
    B, reaches = np.array(B_start / unit), np.array([*light.STOPS.values()])

    def stops(peak: float) -> np.ndarray:
        return (np.clip(peak, -reaches, reaches) + B - peak).clip(-reaches, reaches)

    def miss(peak: float) -> float:
        fields = np.r_[light.curve_fields(np.array(B_start / fit.saturations[k])), light.parts_at_rest(B, stops(peak))]
        return float(fit.weights[k] @ fields - H_start)

    widest = 3.0 * np.sign(B)
    peak = brentq(miss, B, widest) if miss(B.item()) * miss(widest) < 0 else widest
    return dict(zip(light.STOPS, stops(peak).tolist(), strict=True))


def _about(errors: Errors) -> tuple[str, ...]:
    return (
        "This is the light form. Against the full model, over sines, triangles, trapezoids and bias inside the data,",
        f"95% of its losses are within {errors.loss:.1%} and of its peaks of H within {errors.peak:.1%}.",
        f"The small-signal impedance of an ungapped core is within {errors.small_signal:.1%}.",
    )
