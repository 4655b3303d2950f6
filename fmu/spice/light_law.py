"""The light form, written as a law.

A behavioural source costs ngspice as much as its expression and each of its derivatives are long. So each one here does
one small thing to a few nodes, and controlled sources do the sums.
"""

from collections.abc import Iterable
from itertools import pairwise
from operator import mul
from typing import Any

import numpy as np

from hystfmu.circuit.equations import total
from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.backbone import Stop, light_spec
from hystfmu.fmu.spice.equations import Equations
from hystfmu.fmu.spice.fitting import LightErrors, LightFit
from hystfmu.fmu.spice.laws import Law, pin_nodes
from hystfmu.fmu.spice.light import QUICK, WAYS, WIPE
from hystfmu.fmu.spice.sheet import Sheet, within
from hystfmu.fmu.symbolic.component import Filling
from hystfmu.fmu.symbolic.symbols import Symbol
from hystfmu.fmu.symbolic.templates import render
from hystfmu.spec import TEMPERATURE

# A stop or a run that overshoots its limit is pulled back within this share of the typical period.
CLAMP_TIME = 1e-6
# Of a switch that selects a state, on and off. Two that are off still hold their node.
SELECTOR_OHMS = 1e3, 1e11
# Rounding in a core at rest stays below the first of these, and does not turn those switches. Their control is held to
# the second, or a simulator would shorten its steps for them.
LEAST_HEADING, MOST_HEADING = 1e-7, 0.01
# The trapezoidal rule makes a stop's slip ring. A lag of this share of the period keeps that out of p_loss.
LOSS_LAG = 1e-3
# The reaches in a group of warped stops differ by no more than this factor.
GROUP_SPAN = 4.0
# In a typical period. It gives a speed an operating point.
SPEED_LEAK = 1e-4
# In typical periods. What passes a lag this long counts as direct current.
LONG_LAG = 1e5
# In F for each second of the typical period. It keeps each node's own term the largest, so that a simulator pivots on
# it. Any other order, which it keeps from the first step on, drowns the short steps of an edge in rounding.
CAPACITANCE = 10.0
# Newton's guesses can go anywhere, and a simulator starts again from the last of them. So all that is not linear sees
# the rate within this bound, and a lost iteration finds back in a shorter step.
FASTEST = 2000.0
# At an operating point the viscosity's exponent is lower by this, which leaves nothing of it for `.ac`.
SHUT_OFF = 100.0


def light_law(name: str, filling: Filling, fit: LightFit) -> Law:
    writer = _LightWriter(filling, fit)
    writer.write_outputs()
    text = render(
        "spice/light.lib.jinja",
        name=name,
        states=writer.states,
        farads=writer.farads,
        loss_lag=LOSS_LAG * writer.spec.period,
        lines=writer.sheet.lines,
    )
    return Law(name, filling.model, text, _about(fit.errors), **writer.pins)


class _LightWriter:
    """Works in the light form's units."""

    def __init__(self, filling: Filling, fit: LightFit) -> None:
        self._filling, self._fit, self._backbone = filling, fit, fit.backbone
        self.sheet, self.states, self.spec = Sheet(), dict[str, object](), light_spec(filling.model.spec)
        self.pins, self.farads = pin_nodes(self.spec, filling.start), CAPACITANCE * self.spec.period
        sheet, pins, unit = self.sheet, self.pins, self.spec.drive.nominal

        T = sheet.parameter(TEMPERATURE.name)
        ramps: list[Any] = [
            sheet.define(f"past{k}", ((T - low) / (high - low)).at_least(0.0).at_most(1.0))
            for k, (low, high) in enumerate(pairwise(fit.backbone.temperatures.tolist()), 1)
        ]
        self._shares = [sheet.define(f"at{k}", a - b) for k, (a, b) in enumerate(pairwise([1.0, *ramps, 0.0]))]

        B, rate = pins["B"].start + pins["B"].scale * sheet.voltage("B"), pins["rate"].scale * sheet.voltage("rate")
        self._in_SI = {"x": B, "y": sheet.voltage("H"), "rate": rate, TEMPERATURE.name: T}
        self._B, self._free_rate = self._node("B", B / unit), self._node("free_rate", rate * (self.spec.period / unit))
        self._rate = self._node("rate", within(self._free_rate, FASTEST))
        # B as far as the core is magnetic, and its size.
        self._air = self._over_temperature(fit.backbone.air)
        self._level = self._node("level", within(self._B, self._air))
        self._size = self._node("size", abs(self._level))
        self._running = self._node("running", sheet.language.symbol("(time > 0)"))
        self._resting = self._node("resting", 1 - self._running)
        self._lagged_rates: dict[float, Symbol] = {}

    def write_outputs(self) -> None:
        sheet, spec, p_loss = self.sheet, self.spec, self.pins["p_loss"]
        (stops, slipped, friction), (linear, damping) = self._static_part(), self._linear_part()
        viscous, heat = self._viscous_part()
        sheet.signal("H", self._curve() + stops + linear + viscous + self._for_small_signals(slipped))
        power = self._node("power", friction + damping + heat)
        sheet.signal("p_loss", power * (spec.drive.nominal / spec.period / p_loss.scale))
        sheet.current("0", "w_loss", (self.farads * p_loss.scale) * (self._running * sheet.voltage("p_loss")))
        equations = Equations(self._filling.model, self._filling.settings, sheet.language.algebra)
        flag = equations.out_of_range(**{key: [each.scalar] for key, each in self._in_SI.items()})
        # A comparison has no derivatives for the simulator to work out.
        sheet.signal("out_of_range", Symbol(sheet.language, flag).exceeds(0.5))

    def _node(self, name: str, value: Any) -> Symbol:
        return self.sheet.shared(f"f_{name}", value)

    def _over_temperature(self, values: Iterable[float]) -> Any:
        """Linear between the backbone's temperatures, and constant outside them."""
        shares: dict[float, Any] = {}
        for share, value in zip(self._shares, (float(f"{each:.8g}") for each in values), strict=True):
            shares[value] = shares.get(value, 0.0) + share
        return self.sheet.define(f"k{len(self.sheet.lines)}", total(share * x for x, share in shares.items()))

    def _leak_at_rest(self, node: str, ohms: Any) -> None:
        """It opens once the time runs. So it is closed in the first iteration, when all nodes are at 0 V."""
        self.sheet.switch((node, "0"), ("f_running", "0"), (1e15 * ohms, ohms), above=0.5)

    def _state(self, name: str, rate: Symbol, fading: float = 0.0) -> Symbol:
        """d state/dt = rate − fading·state. One that does not fade is 0 at an operating point."""
        self.states[name] = f"{self.farads:.10g}"
        if fading:
            self.sheet.resistor(name, 1 / (CAPACITANCE * fading))
        else:
            self._leak_at_rest(name, 1 / CAPACITANCE)
        self.sheet.current("0", name, CAPACITANCE * rate)
        return self.sheet.voltage(name)

    def _lag(self, name: str, signal: Symbol, time: float) -> Symbol:
        return self._state(name, signal / time, 1 / time)

    def _lagged_rate(self, time: float) -> Symbol:
        if time not in self._lagged_rates:
            self._lagged_rates[time] = self._lag(f"m{len(self._lagged_rates) + 1}", self._rate, time)
        return self._lagged_rates[time]

    def _curve(self) -> Symbol:
        backbone, x, bends = self._backbone, self._node("x", self._size / self._air), []
        for k, (knee, hinges) in enumerate(zip(backbone.knees[:-1].tolist(), backbone.hinges.T, strict=False)):
            if hinges.any():
                past = self._node(f"knee{k}", (x - knee).ramp() if knee else x)
                bends.append(self._over_temperature(hinges) * (past * past))
        first, last = (self._over_temperature(backbone.slopes[:, k]) / self._air for k in (0, -1))
        return first * self._level + self._B.sign() * self._node("bend", total(bends)) + last * (self._B - self._level)

    def _static_part(self) -> tuple[Symbol, Symbol, Symbol]:
        """The stops' field, the field that they have lost by slipping, and their dissipation."""
        backbone, start = self._backbone, self.pins["B"].start / self.spec.drive.nominal
        # How far each kind of stop has been pulled from the start, and how fast. At an operating point a stop leaks,
        # and is fed so as to end where a slow move leaves it.
        pulled = {False: self._B - start}
        drives = {False: self._node("drive", self._rate + self._resting * pulled[False])}
        if any(stop.warped for stop in backbone.stops):
            depth = self._node("depth", (self._size - backbone.dead_zone).ramp())
            warp = self._node("warp", self._B.sign() * (depth * depth))
            pulled[True] = warp - backbone.warp(start)
            drives[True] = self._node("warped_drive", 2 * (depth * self._rate) + self._resting * pulled[True])
        fields: list[Symbol] = []
        stuck, powers = [], []
        for number, group in enumerate(_friction_groups(backbone.stops)):
            slip, stretches = self._node(f"slip{number}", 0.0), []
            for stop in group:
                z = self._stop(f"z{len(fields) + 1}", stop, drives[stop.warped], slip)
                weight = self._over_temperature(stop.weights)
                stretches.append(z)
                fields.append(weight * z)
                stuck.append(weight * pulled[stop.warped])
                if stop.slack:
                    self.sheet.current("H", "0", weight * within(z, stop.slack))
            if group[0].warped:
                powers.append(self._warped_friction(number, group, slip, warp, stretches[0] / group[0].reach))
            else:
                powers.append(abs(slip))
        field = self._node("stops", total(fields))
        return field, total(stuck) - field, total(powers)

    def _stop(self, name: str, stop: Stop, drive: Symbol, slip: Symbol) -> Symbol:
        """Its currents are scaled by its coercivity. The one by which it slips adds to the node `slip`."""
        sheet, first = self.sheet, float(self._filling.start["memory_stops"].ravel() @ stop.shares)
        z = first + sheet.voltage(name)
        size = self._over_temperature(stop.weights.clip(1e-6 * stop.weights.max()) * (stop.reach - stop.slack))
        hold = sheet.define(f"hold_{name}", size / CLAMP_TIME) * abs(z).exceeds(stop.reach)
        sheet.current(name, sheet.node_name(slip), hold * (z - stop.reach * z.sign()))
        sheet.current("0", name, size * drive)
        self._leak_at_rest(name, 1 / size)
        self.states[name] = sheet.define(f"C{name}", size * self.spec.period)
        return z

    def _warped_friction(self, number: int, stops: list[Stop], slip: Symbol, warp: Symbol, side: Symbol) -> Symbol:
        """Such a stop dissipates its weight, times its slip, times the distance from B to where it would be slack.

        These count as one of their mean stretch. `side` is ±1 while any of them slips.
        """
        stretches = np.array([stop.reach - stop.slack for stop in stops])
        stretch = float(np.average(stretches, weights=stretches * [stop.weights.sum() for stop in stops]))
        slack = self._node(f"slack_warp{number}", warp - stretch * side)
        slack_B = slack.sign() * (self._backbone.dead_zone + (abs(slack) + 1e-6).sqrt())
        return self._node(f"friction{number}", slip * (self._level - slack_B)) / stretch

    def _linear_part(self) -> tuple[Symbol, Symbol]:
        """The field and the dissipation of the lags and the constant viscosity.

        A lag of negative weight is a positive one of dB/dt − m, less that much of the viscosity.
        """
        backbone = self._backbone
        plain = backbone.viscosity + sum(lag.weights.clip(max=0) for lag in backbone.lags)
        field = self._over_temperature(backbone.viscosity) * self._free_rate
        squares = {"rate": (self._rate, plain.clip(0))}
        for k, lag in enumerate(backbone.lags, 1):
            m = self._lagged_rate(lag.time)
            field += self._over_temperature(lag.weights) * m
            squares |= {f"lag{k}": (m, lag.weights.clip(0)), f"lead{k}": (self._rate - m, (-lag.weights).clip(0))}
        powers = []
        for name, (signal, weights) in squares.items():
            if weights.any():
                node = self._node(f"lossy_{name}", signal)
                powers.append(self._over_temperature(weights) * (node * node))
        return field, total(powers)

    def _viscous_part(self) -> tuple[Symbol, Symbol]:
        """The field and its dissipation."""
        viscous, viscosities, states = self._fit.viscous, self._fit.viscous.viscosities, self._memories()
        self._node("heading", within(states["quick"], MOST_HEADING))
        x = light.features(self._B, states, self._backbone.speed_lengths, self._node, self._either)
        angles = self._layer("first", x, np.array([each.first for each in viscosities]))
        u = [self._node(f"sine{k}", angle.sin()) for k, angle in enumerate(angles)]
        v = [angle.sin() for angle in self._layer("second", u, np.array([each.second for each in viscosities]))]
        weights = map(self._over_temperature, np.transpose([each.last for each in viscosities]))
        exponent = self._node("exponent", total(map(mul, weights, [*x, 1.0, *u, *v])) - SHUT_OFF * self._resting)
        viscosity = self._node("viscosity", exponent.at_most(viscous.highest).safe_exp())
        field, gain = self._node("viscous", states["quick"] * viscosity), self._over_temperature(viscous.gains)
        return gain * field, gain * (states["quick"] * field)

    def _either(self, name: str, if_rising: Symbol, if_falling: Symbol) -> Symbol:
        sheet, node = self.sheet, f"f_{name}"
        for choice, control in ((if_rising, ("f_heading", "0")), (if_falling, ("0", "f_heading"))):
            sheet.switch((sheet.node_name(choice), node), control, SELECTOR_OHMS, above=0.0, margin=LEAST_HEADING)
        return sheet.voltage(node)

    def _memories(self) -> dict[str, Symbol]:
        """The states that the features read."""
        sheet, rate, quick = self.sheet, self._rate, self._lagged_rate(QUICK)
        states, rising = {"quick": quick}, self._node("rise", rate.ramp())
        moving = {1.0: rising, -1.0: rising - rate}
        for side, way in WAYS.items():
            run, swing = f"run_{side}", f"swing_{side}"
            holding = (-sheet.voltage(run)).ramp() / CLAMP_TIME
            states[run] = self._state(run, moving[way] - WIPE * moving[-way] + holding)
            holding = sheet.voltage(run, swing).ramp() / CLAMP_TIME
            states[swing] = self._state(swing, holding - WIPE * moving[way])
        if self._backbone.speed_lengths:
            # The features turn with `quick`. Speeds that grew before it turned would be read as those of the other way.
            up = self._node("square_up", quick.ramp() * quick)
            squares = {"up": up, "down": self._node("square_down", quick * quick - up)}
            for k, length in enumerate(self._backbone.speed_lengths):
                for side, square in squares.items():
                    name = f"speed{k}_{side}"
                    speed = sheet.voltage(name)
                    states[name] = self._state(name, square / length + (-1 / length) * (speed * abs(speed)), SPEED_LEAK)
        return states

    def _layer(self, name: str, inputs: list[Symbol], weights: np.ndarray) -> list[Symbol]:
        """Nodes that hold weights·[inputs, 1]. `weights` is (temperatures, nodes, inputs and 1).

        A controlled source costs ngspice three times as much if it touches the ground. So each one here reads the
        difference of two neighbouring inputs, and moves current between two neighbouring nodes.
        """
        sheet, nodes = self.sheet, [f"f_{name}{k}" for k in range(weights.shape[1])]
        differences = [sheet.voltage(*pair) for pair in pairwise([*map(sheet.node_name, inputs), "0"])]
        flows = weights[..., :-1].astype(float).cumsum(1).cumsum(2)
        for k, (node, neighbour) in enumerate(pairwise([*nodes, "0"])):
            sheet.current(neighbour, node, total(map(mul, map(self._over_temperature, flows[:, k].T), differences)))
        return [sheet.signal(node, self._over_temperature(weights[:, k, -1])) for k, node in enumerate(nodes)]

    def _for_small_signals(self, slipped: Symbol) -> Symbol:
        """What `.ac` adds. A stop at its limit would not follow a small signal, so what they slip is put back."""
        corrections, slipped = self._fit.corrections, self._node("slipped", slipped)
        field = self._resting * (slipped - self._lag("steady", slipped, LONG_LAG))
        if not corrections:
            return field
        rates = {0.0: self._node("ac_rate", self._resting * self._rate)}
        for k, time in enumerate(sorted({each.time for each in corrections} - {0.0})):
            name = f"ac_lag{k}"
            # A negative time holds only at an operating point, since in a transient it would be unstable.
            turned = 2 * (self._resting * self.sheet.voltage(name)) - rates[0.0] if time < 0 else rates[0.0]
            rates[time] = self._lag(name, turned, abs(time))
        # Horner's rule in |B|.
        polynomial: Any = 0.0
        for power in range(max(each.power for each in corrections), -1, -1):
            own = [
                self._over_temperature(each.weights) * rates[each.time] for each in corrections if each.power == power
            ]
            polynomial += total(own)
            if power:
                polynomial = self._size * self._node(f"ac_sum{power}", polynomial)
        return field + polynomial


def _friction_groups(stops: tuple[Stop, ...]) -> list[list[Stop]]:
    """Those whose dissipation is worked out together: all plain ones, and warped ones of about one reach."""
    groups = [[stop for stop in stops if not stop.warped]]
    for stop in sorted((stop for stop in stops if stop.warped), key=lambda stop: stop.reach):
        if len(groups) == 1 or stop.reach > GROUP_SPAN * groups[-1][0].reach:
            groups.append([])
        groups[-1].append(stop)
    return [group for group in groups if group]


def _about(errors: LightErrors) -> tuple[str, ...]:
    return (
        "This is the light form. Against the full model, over sines, triangles and bias inside the data,",
        f"95% of its losses are within {errors.loss:.1%} and of its peaks of H within {errors.peak:.1%}.",
        f"With pauses, saturation and faster edges, 95% of its losses are within {errors.loss_beyond:.0%}.",
        f"In .ac, the impedance of an ungapped core is within {errors.small_signal:.1%}.",
    )
