"""The equations of a magnetic circuit, as arithmetic that serves floats, graph values and printed symbols alike.

    a limb of a material    drop = length·H, where the material ties H to B = flux/area
    any other branch        drop = reluctance·flux
    each node               Σ ±flux = 0, which the fluxes of `branch_fluxes` keep by construction
    each loop               Σ ±(drop − Σ turns·i) = 0
    each winding            psi = turns·flux + leakage·i        v = resistance·i + dpsi/dt
    each moving gap         force = ½·flux²·d reluctance/d gap, which pulls it shut

A value needs +, −, × and ÷, with its own kind and with floats, and the methods `log` and `sqrt` if a gap is to fringe.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from hystfmu.circuit.fringing import ROUND_POST, ideal_length, ideal_length_slope
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import Branch, Gap, Leakage, Limb
from hystfmu.spec import MU0


def total(terms: Iterable[Any]) -> Any:
    """A sum that adds no zero, so that a graph or a printed formula has no idle term."""
    terms = list(terms)
    return reduce(operator.add, terms) if terms else 0.0


def signed_total(signs: Mapping[int, int], values: Sequence[Any] | Mapping[int, Any]) -> Any:
    """Σ ±values[k] over the keys of `signs`."""
    along, against = ([values[k] for k, sign in signs.items() if sign == way] for way in (1, -1))
    return total(along) - total(against) if against else total(along)


def linkage(turns: Any, flux: Any, leakage: Any, i: Any) -> Any:
    """psi of a winding round `flux`. It is linear, so it holds for rates and changes too."""
    return turns * flux + leakage * i


def voltage(resistance: Any, i: Any, psi_rate: Any) -> Any:
    return resistance * i + psi_rate


class Circuit:
    """A network with its values, by default the declared ones. Branches, loops and windings go by number.

    `values` is like `Network.values`: for each name, an element for each of `network.members(name)`.
    """

    def __init__(self, network: Network, values: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.network, self.values = network, {**network.values, **(values or {})}
        self.branches = range(len(network.branches))
        self.known_reluctances: dict[int, Any] = {}

    def value(self, name: str, part: object) -> Any:
        """One part's element of a parameter."""
        return self.values[name][self.network.members(name).index(part)]

    def loops_through(self, branch: int) -> dict[int, int]:
        return {number: loop[branch] for number, loop in enumerate(self.network.loops) if branch in loop}

    def branch_fluxes(self, loop_fluxes: Sequence[Any]) -> list[Any]:
        return [signed_total(self.loops_through(k), loop_fluxes) for k in self.branches]

    def reluctance(self, branch: int) -> Any:
        """Of a gap, a leakage path or a linear limb."""
        if branch not in self.known_reluctances:
            self.known_reluctances[branch] = self._reluctance(self.network.branches[branch])
        return self.known_reluctances[branch]

    def _reluctance(self, part: Branch) -> Any:
        if isinstance(part, Leakage):
            return 1 / self.value("permeance", part)
        if isinstance(part, Limb):
            return self.value("length", part) / (MU0 * self.value("permeability", part) * self.value("area", part))
        return ideal_length(*self._gap(part)) / (MU0 * self.value("gap_area", part))

    def drop(self, branch: int, flux: Any, H: Any = None) -> Any:
        """The ampere-turns that a branch takes. A limb of a material needs its `H`, and any other its flux."""
        return self.values["length"][branch] * H if branch in self.network.materials else self.reluctance(branch) * flux

    def ampere_turns(self, currents: Sequence[Any]) -> dict[int, Any]:
        """What the windings drive through each limb that has any."""
        limbs, turns = self.network.wound_limbs, self.values["turns"]
        return {limb: total(turns[w] * currents[w] for w, on in enumerate(limbs) if on == limb) for limb in limbs}

    def loop_residuals(self, drops: Sequence[Any], currents: Sequence[Any]) -> list[Any]:
        """Ampère's law: each of these is zero."""
        driven = self.ampere_turns(currents)
        net = [drop - driven[k] if k in driven else drop for k, drop in enumerate(drops)]
        return [signed_total(loop, net) for loop in self.network.loops]

    def linkages(self, fluxes: Sequence[Any], currents: Sequence[Any]) -> list[Any]:
        """psi of each winding, from the branches' fluxes. From their rates and the currents', it gives dpsi/dt."""
        turns, leakage = self.values["turns"], self.values["leakage"]
        return [linkage(turns[w], fluxes[k], leakage[w], currents[w]) for w, k in enumerate(self.network.wound_limbs)]

    def voltages(self, currents: Sequence[Any], psi_rates: Sequence[Any]) -> list[Any]:
        return list(map(voltage, self.values["resistance"], currents, psi_rates))

    def reluctance_slope(self, branch: int) -> Any:
        """d reluctance/d length of a gap."""
        part = self.network.branches[branch]
        assert isinstance(part, Gap)
        return ideal_length_slope(*self._gap(part)) / (MU0 * self.value("gap_area", part))

    def forces(self, fluxes: Sequence[Any]) -> list[Any]:
        """The pull in each moving gap, from the branches' fluxes."""
        moving = [self.network.branches.index(gap) for gap in self.network.moving_gaps]
        return [0.5 * fluxes[k] * fluxes[k] * self.reluctance_slope(k) for k in moving]

    def gap_length(self, gap: Gap) -> Any:
        return self.value("gap" if gap.moving else "fixed_gap", gap)

    def _gap(self, gap: Gap) -> tuple[Any, ...]:
        return self.gap_length(gap), self.value("gap_area", gap), gap.poles or ROUND_POST, self.value("fringing", gap)
