"""The parts from which the light form is wired: signals, states, sums and weights that follow the temperature.

What they cost ngspice in each Newton iteration decides their form. A behavioural source costs as much as its
expression and each of its derivatives are long. A controlled source costs far less, and least if none of its four
pins is the ground.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import mul
from typing import Any

import numpy as np

from hystfmu.circuit.equations import total
from hystfmu.fmu.spice.sheet import Sheet
from hystfmu.fmu.symbolic.symbols import Symbol
from hystfmu.spec import TEMPERATURE

# A simulator shortens its steps until each capacitor's error is a small share of its charge, and would chase the
# rounding errors in an empty one. So the far end of each lies this many volts below what its node starts from.
OFFSET = 1.37
# In F for each second of the typical period. It keeps each node's own term the largest, so that a simulator pivots on
# it. Any other order, which it keeps from the first step on, drowns the short steps of an edge in rounding.
CAPACITANCE = 10.0
# A state that overshoots its limit is pulled back within this share of the typical period.
CLAMP_TIME = 1e-6
# In V. Rounding in a core at rest stays below it, and does not turn an ideal diode.
DIODE_MARGIN = 1e-11
# A simulator iterates until each node is steady within a thousandth of its voltage, or else within 1 µV.
COARSE = 1e-3
# In A. A simulator also iterates until each voltage source's current is steady. This one drowns the capacitors'.
STANDING_CURRENT = 1e12
# In s: far longer than any transient.
ENDLESS = 1e9


class LightSheet(Sheet):
    """Time is in typical periods.

    Attributes:
        running, resting: 1 in a transient and at an operating point, and else 0.
    """

    def __init__(self, temperatures: Sequence[float], period: float) -> None:
        super().__init__()
        self.period, self.T_degC = period, self.parameter(TEMPERATURE.name)
        ramps: list[Any] = [
            self.define(f"past{k}", ((self.T_degC - low) / (high - low)).at_least(0.0).at_most(1.0))
            for k, (low, high) in enumerate(pairwise(temperatures), 1)
        ]
        self._shares = [self.define(f"at{k}", a - b) for k, (a, b) in enumerate(pairwise([1.0, *ramps, 0.0]))]
        self.held_below("base", "0", OFFSET)
        # In a .dc sweep, ngspice's time is the swept value. Only there does this slow copy keep up with it.
        started = self.signal("f_started", self.language.symbol("(time > 0)"))
        swept = self.signal("f_swept", started)
        self.capacitor("f_swept", "base", ENDLESS, OFFSET)
        self.running = self.node("running", started - swept)
        self.resting = self.node("resting", 1 - self.running)

    def node(self, name: str, value: Any) -> Symbol:
        """An intermediate result, which is then worked out only once."""
        return self.shared(f"f_{name}", value)

    def coarse_node(self, name: str, value: Symbol) -> Symbol:
        """One whose voltage is `COARSE` times the value, so that a simulator does not iterate on it near its zero."""
        return self.signal(f"f_{name}", value, gain=COARSE)

    def held_below(self, node: str, reference: str, volts: float) -> None:
        """A node for the far ends of capacitors."""
        self.lines.append(f"V{node} {reference} {node} {volts}")
        self.current(node, "0", STANDING_CURRENT)

    def over_temperature(self, values: Iterable[float]) -> Any:
        """From one value for each temperature: linear between those, and constant outside them."""
        shares: dict[float, Any] = {}
        for share, value in zip(self._shares, (float(f"{each:.8g}") for each in values), strict=True):
            shares[value] = shares.get(value, 0.0) + share
        return total(share * value for value, share in shares.items())

    def state(self, name: str, rate: Symbol, fading: float = 0.0, capacitance: float = CAPACITANCE) -> Symbol:
        """d state/dt = rate − fading·state. One that does not fade is 0 at an operating point."""
        self.capacitor(name, "base", capacitance * self.period, OFFSET)
        if fading:
            self.resistor(name, 1 / (capacitance * fading))
        else:
            self.leak_at_rest(name, "0", 1 / capacitance)
        self.current("0", name, capacitance * rate)
        return self.voltage(name)

    def leak_at_rest(self, node: str, other: str, ohms: Any) -> None:
        """It opens once the time runs. So it is closed in the first iteration, when all nodes are at 0 V."""
        self.switch((node, other), ("f_running", "0"), (1e15 * ohms, ohms), above=0.5)

    def lag(self, name: str, signal: Symbol, time: float) -> Symbol:
        return self.state(name, signal / time, 1 / time)

    def weighted_sum(self, inputs: Sequence[Symbol], weights: np.ndarray) -> Symbol:
        """`weights` is (temperatures, inputs). To keep off the ground, it reads the differences of neighbours."""
        differences = [self.voltage(*pair) for pair in pairwise([*map(self.node_name, inputs), "0"])]
        return total(map(mul, map(self.over_temperature, weights.astype(float).cumsum(1).T), differences))

    def weighted_sums(self, name: str, inputs: Sequence[Symbol], weights: np.ndarray) -> list[Symbol]:
        """Nodes that hold weights·[inputs, 1]. `weights` is (temperatures, nodes, inputs and 1).

        To keep off the ground, each sum flows between two neighbouring nodes.
        """
        nodes, flows = [f"f_{name}{k}" for k in range(weights.shape[1])], weights[..., :-1].astype(float).cumsum(1)
        for k, (node, neighbour) in enumerate(pairwise([*nodes, "0"])):
            self.current(neighbour, node, self.weighted_sum(inputs, flows[:, k]))
        return [self.signal(node, self.over_temperature(weights[:, k, -1])) for k, node in enumerate(nodes)]

    def add_to(self, signal: Symbol, value: Symbol) -> None:
        self.current("0", self.node_name(signal), value)

    def subtract_from(self, signal: Symbol, value: Symbol) -> None:
        self.current(self.node_name(signal), "0", value)

    def keep_above(self, node: str, floor: str, capacitance: float) -> None:
        """An ideal diode from `floor` to the state `node`, which has this capacitance."""
        ohms = CLAMP_TIME / capacitance, 1e15 / capacitance
        self.switch((floor, node), (floor, node), ohms, above=0.0, margin=DIODE_MARGIN)
