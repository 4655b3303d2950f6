"""The light form as a subcircuit. `light.py` gives its equations and units."""

from operator import mul
from typing import Any

import numpy as np

from hystfmu.circuit.equations import total
from hystfmu.fmu.spice import light
from hystfmu.fmu.spice.backbone import light_spec
from hystfmu.fmu.spice.equations import Equations
from hystfmu.fmu.spice.fitting import LightErrors, LightFit
from hystfmu.fmu.spice.laws import Law, pin_nodes
from hystfmu.fmu.spice.light import QUICK, WAYS, WIPE
from hystfmu.fmu.spice.light_sheet import CAPACITANCE, COARSE, LightSheet
from hystfmu.fmu.spice.light_static import write_curve, write_stops
from hystfmu.fmu.spice.sheet import within
from hystfmu.fmu.symbolic.component import Filling
from hystfmu.fmu.symbolic.symbols import Symbol
from hystfmu.fmu.symbolic.templates import render
from hystfmu.spec import TEMPERATURE

# Of a switch that selects a state, on and off. Two that are off still hold their node.
SELECTOR_OHMS = 1e3, 1e11
# Rounding in a core at rest stays below this rate, and does not turn those switches.
LEAST_HEADING = 1e-7
# Their control has so few volts for a rate of 1 that a simulator does not shorten its steps for them.
HEADING_VOLTS = 1e-6
# The trapezoidal rule makes a stop's slip ring. A lag of this share of the period keeps that out of p_loss.
LOSS_LAG = 1e-3
# Far above any p_loss, in V. Held there, that lag has no say in the steps.
LOSS_OFFSET = 1e4
# The steps follow changes of the rate that take longer than the first of these, and rates above the second.
RESOLVED_TIME, RESOLVED_RATE = 1e-5, 0.137
# The steps also follow a phase, which grows by the first of these in a move as long as both swings and the second.
LOOP_PHASE, LEAST_LOOP = 130.0, 0.005
# So small that a run does not feel the swing which it pushes.
SWING_CAPACITANCE = 1e-4 * CAPACITANCE
# Added to each angle, so that a simulator does not iterate on it near its zero.
WHOLE_TURNS = 2 * np.pi * 5
# In a typical period. It gives a speed an operating point.
SPEED_LEAK = 1e-4
# In typical periods. What passes a lag this long counts as direct current.
LONG_LAG = 1e5
# Newton's guesses can go anywhere, and a simulator starts again from the last of them. So all that is not linear sees
# the rate within this bound, and a lost iteration finds back in a shorter step.
FASTEST = 2000.0
# At an operating point the viscosity's exponent is lower by this, which leaves nothing of it for `.ac`.
SHUT_OFF = 100.0


def light_law(name: str, filling: Filling, fit: LightFit) -> Law:
    writer = _LightWriter(filling, fit)
    writer.write()
    text = render("spice/light.lib.jinja", name=name, lines=writer.sheet.lines)
    return Law(name, filling.model, text, _header_lines(fit.errors), **writer.pins)


class _LightWriter:
    def __init__(self, filling: Filling, fit: LightFit) -> None:
        self._filling, self._fit, self._backbone = filling, fit, fit.backbone
        self._spec = spec = light_spec(filling.model.spec)
        self.sheet = sheet = LightSheet(fit.backbone.temperatures.tolist(), spec.period)
        self.pins = pins = pin_nodes(spec, filling.start)

        B, rate = pins["B"].start + pins["B"].scale * sheet.voltage("B"), pins["rate"].scale * sheet.voltage("rate")
        self._in_SI = {"x": B, "y": sheet.voltage("H"), "rate": rate, TEMPERATURE.name: sheet.T_degC}
        self._B = sheet.node("B", B / spec.drive.nominal)
        rate_a_volt = pins["rate"].scale * spec.period / spec.drive.nominal
        self._free_rate = rate_a_volt * sheet.voltage("rate")
        self._rate = sheet.signal("f_rate", within(sheet.voltage("rate"), FASTEST / rate_a_volt), gain=rate_a_volt)
        self._lagged_rates: dict[float, Symbol] = {}

    def write(self) -> None:
        sheet, backbone, memory = self.sheet, self._backbone, self._filling.start["memory_stops"].ravel()
        curve, size = write_curve(sheet, backbone, self._B)
        stops = write_stops(sheet, backbone, self._B, self.pins["B"].start / self._spec.drive.nominal, memory)
        linear, linear_power = self._linear_part()
        memories = self._memories()
        viscous, viscous_power = self._viscous_part(memories)
        sheet.signal("H", curve + stops.field + linear + viscous + self._for_small_signals(stops.slipped, size))
        self._write_loss(stops.power + linear_power + viscous_power)
        self._write_out_of_range()
        self._resolve_voltage()
        self._resolve_loops(memories["swing_up"] + memories["swing_down"])

    def _write_loss(self, power: Symbol) -> None:
        sheet, period, watts_a_volt = self.sheet, self._spec.period, self.pins["p_loss"].scale
        ohms = self._spec.drive.nominal / period / watts_a_volt
        sheet.signal("p_loss", power, gain=ohms)
        sheet.held_below("far_base", "0", LOSS_OFFSET)
        sheet.capacitor("p_loss", "far_base", LOSS_LAG * period / ohms, LOSS_OFFSET)
        sheet.state("w_loss", (period * watts_a_volt) * (sheet.running * sheet.voltage("p_loss")), fading=1e-16)

    def _write_out_of_range(self) -> None:
        sheet = self.sheet
        equations = Equations(self._filling.model, self._filling.settings, sheet.language.algebra)
        flag = equations.out_of_range(**{key: [each.scalar] for key, each in self._in_SI.items()})
        # A comparison has no derivatives for the simulator to work out.
        sheet.signal("out_of_range", Symbol(sheet.language, flag).exceeds(0.5))

    def _resolve_voltage(self) -> None:
        """A capacitor that follows the rate, and that nothing reads, makes a simulator resolve the core's voltage.

        Otherwise the trapezoidal rule can keep a leakage's ringing with a diode going, where it should die down.
        """
        self.sheet.signal("f_resolved", self._rate + RESOLVED_RATE)
        self.sheet.capacitor("f_resolved", "0", RESOLVED_TIME * self._spec.period, RESOLVED_RATE)

    def _resolve_loops(self, swings: Symbol) -> None:
        """A state that waves many times in each loop of B, and that nothing reads, gives a loop of any size its steps.

        Left to itself, a simulator takes a sine in ten steps, which can double its loss.
        """
        sheet = self.sheet
        pace = (LOOP_PHASE / COARSE) * sheet.coarse_node("pace", abs(self._rate) / (abs(swings) + LEAST_LOOP))
        # A capacitor that followed the wave at once would ring under the trapezoidal rule, and so hide it.
        sheet.state("wave", pace * (sheet.state("phase", pace).sin() - sheet.voltage("wave")))

    def _lagged_rate(self, time: float) -> Symbol:
        if time not in self._lagged_rates:
            self._lagged_rates[time] = self.sheet.lag(f"m{len(self._lagged_rates) + 1}", self._rate, time)
        return self._lagged_rates[time]

    def _linear_part(self) -> tuple[Symbol, Symbol]:
        """The field and the dissipation of the lags and the constant viscosity.

        A lag of negative weight is a positive one of dB/dt − m, less that much of the viscosity.
        """
        sheet, backbone = self.sheet, self._backbone
        plain = backbone.viscosity + sum(lag.weights.clip(max=0) for lag in backbone.lags)
        field = sheet.over_temperature(backbone.viscosity) * self._free_rate
        power = sheet.over_temperature(plain.clip(0)) * (self._rate * self._rate)
        for k, lag in enumerate(backbone.lags, 1):
            m = self._lagged_rate(lag.time)
            field += sheet.over_temperature(lag.weights) * m
            power += sheet.over_temperature(lag.weights.clip(0)) * (m * m)
            if lag.weights.min() < 0:
                lead = sheet.coarse_node(f"lead{k}", sheet.voltage(sheet.node_name(self._rate), sheet.node_name(m)))
                power += sheet.over_temperature((-lag.weights).clip(0) / COARSE**2) * (lead * lead)
        return field, power

    def _viscous_part(self, states: dict[str, Symbol]) -> tuple[Symbol, Symbol]:
        """The field and its dissipation. x, u and v are those of `Viscosity`."""
        sheet, viscous = self.sheet, self._fit.viscous
        first, second, last = (
            np.array([getattr(each, layer) for each in viscous.viscosities]) for layer in ("first", "second", "last")
        )
        sheet.node("heading", HEADING_VOLTS * states["quick"])
        x = light.features(self._B, states, self._backbone.speed_lengths, sheet.node, self._either)
        u = [sheet.coarse_node(f"sine{k}", sine) for k, sine in enumerate(self._sines("first", x, first))]
        v = self._sines("second", u, np.concatenate([second[..., :-1] / COARSE, second[..., -1:]], axis=-1))

        of_x, constant, of_u, of_v = np.split(last, np.cumsum([len(x), 1, len(u)]), axis=1)
        (exponent,) = sheet.weighted_sums("exponent", x, np.c_[of_x, constant][:, None])
        sheet.add_to(exponent, sheet.weighted_sum(u, of_u / COARSE))
        sheet.add_to(exponent, total(map(mul, map(sheet.over_temperature, of_v.T), v)) - SHUT_OFF * sheet.resting)
        viscosity = sheet.node("viscosity", exponent.at_most(viscous.highest).safe_exp())
        field, gain = sheet.node("viscous", states["quick"] * viscosity), sheet.over_temperature(viscous.gains)
        return gain * field, gain * (states["quick"] * field)

    def _sines(self, name: str, inputs: list[Symbol], weights: np.ndarray) -> list[Symbol]:
        angles = self.sheet.weighted_sums(name, inputs, weights + WHOLE_TURNS * np.eye(weights.shape[-1])[-1])
        return [angle.sin() for angle in angles]

    def _either(self, name: str, if_rising: Symbol, if_falling: Symbol) -> Symbol:
        sheet, node, margin = self.sheet, f"f_{name}", HEADING_VOLTS * LEAST_HEADING
        for choice, control in ((if_rising, ("f_heading", "0")), (if_falling, ("0", "f_heading"))):
            sheet.switch((sheet.node_name(choice), node), control, SELECTOR_OHMS, above=0.0, margin=margin)
        return sheet.voltage(node)

    def _memories(self) -> dict[str, Symbol]:
        """The states that the features read."""
        sheet, rate, quick = self.sheet, self._rate, self._lagged_rate(QUICK)
        states, rising = {"quick": quick}, sheet.coarse_node("rise", rate.ramp()) / COARSE
        moving = {1.0: rising, -1.0: rising - rate}
        for side, way in WAYS.items():
            run, swing = f"run_{side}", f"swing_{side}"
            states[run] = sheet.state(run, moving[way] - WIPE * moving[-way])
            states[swing] = sheet.state(swing, -WIPE * moving[way], capacitance=SWING_CAPACITANCE)
            sheet.keep_above(run, "0", CAPACITANCE)
            sheet.keep_above(swing, run, SWING_CAPACITANCE)
        if self._backbone.speed_lengths:
            # The features turn with `quick`. Speeds that grew before it turned would be read as those of the other way.
            up = sheet.coarse_node("square_up", quick.ramp() * quick) / COARSE
            squares = {"up": up, "down": sheet.coarse_node("square_down", quick * quick - up) / COARSE}
            for k, length in enumerate(self._backbone.speed_lengths):
                for side, square in squares.items():
                    name = f"speed{k}_{side}"
                    # With ℓ as its capacitance, the current that drains it is just v².
                    states[name] = speed = sheet.state(name, square / length, SPEED_LEAK, capacitance=length)
                    sheet.subtract_from(speed, speed * abs(speed))
        return states

    def _for_small_signals(self, slipped: Symbol, size: Symbol) -> Symbol:
        """What `.ac` adds. A stop at its limit would not follow a small signal, so what they slip is put back."""
        sheet, corrections, slipped = self.sheet, self._fit.corrections, self.sheet.node("slipped", slipped)
        field = sheet.resting * (slipped - sheet.lag("steady", slipped, LONG_LAG))
        if not corrections:
            return field
        rates = {0.0: sheet.node("ac_rate", sheet.resting * self._rate)}
        for k, time in enumerate(sorted({each.time for each in corrections} - {0.0})):
            name = f"ac_lag{k}"
            # A negative time holds only at an operating point, since in a transient it would be unstable.
            turned = 2 * (sheet.resting * sheet.voltage(name)) - rates[0.0] if time < 0 else rates[0.0]
            rates[time] = sheet.lag(name, turned, abs(time))
        # Horner's rule in |B|.
        polynomial: Any = 0.0
        for power in range(max(each.power for each in corrections), -1, -1):
            own = [each for each in corrections if each.power == power]
            polynomial += total(sheet.over_temperature(each.weights) * rates[each.time] for each in own)
            if power:
                polynomial = size * sheet.node(f"ac_sum{power}", polynomial)
        return field + polynomial


def _header_lines(errors: LightErrors) -> tuple[str, ...]:
    return (
        "This is the light form. Against the full model, over sines, triangles and bias inside the data,",
        f"95% of its losses are within {errors.loss:.1%} and of its peaks of H within {errors.peak:.1%}.",
        f"With pauses, saturation and faster edges, 95% of its losses are within {errors.loss_beyond:.0%}.",
        f"In .ac, the impedance of an ungapped core is within {errors.small_signal:.1%}.",
    )
