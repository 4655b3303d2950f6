"""The equations of a network, as lines of Modelica."""

from collections.abc import Sequence
from typing import Any

from hystfmu.circuit.equations import Circuit, total
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import Leakage
from hystfmu.fmu.symbolic.symbols import Language

LANGUAGE = Language({"Square": "{0}^2"}, 17)


class NetworkEquations:
    """In the names that network.mo.jinja declares."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.circuit = circuit = Circuit(network, {key: _vector(key + "[{}]", x) for key, x in network.values.items()})
        self.fluxes = circuit.branch_fluxes(_vector("flux[{}]", network.loops))
        self.flux_rates = circuit.branch_fluxes(_vector("der(flux[{}])", network.loops))
        self.turns, self.area, self.length = (circuit.values[key] for key in ("turns", "area", "length"))
        # Reluctances get variables of their own. OpenModelica clears a loop's equation of its fractions, but not that
        # equation's Jacobian, and then solves it wrongly.
        linear = [k for k in circuit.branches if k not in network.materials]
        self.reluctances = [circuit.reluctance(k) for k in linear]
        circuit.known_reluctances = dict(zip(linear, _vector("reluctance[{}]", linear), strict=True))

    def turns_areas(self) -> list[Any]:
        """For each winding, its turns times its limb's area."""
        return self._times_turns(self.area)

    def lines(self) -> list[str]:
        network, circuit, limbs = self.network, self.circuit, range(len(self.network.limbs))
        i, drops = _vector("i[{}]", network.windings), [self._drop(k) for k in circuit.branches]
        vectors = {
            "reluctance": self.reluctances,
            "H": [f"limb{k + 1}.H" if k in network.materials else drops[k] / self.length[k] for k in limbs],
            "psi": self._with_leakage(self.fluxes, "leak[{}].psi"),
            "v": circuit.voltages(i, self._with_leakage(self.flux_rates, "leak[{}].v")),
            "force": circuit.forces(self.fluxes),
        }
        losses = (LANGUAGE.symbol(f"limb{k + 1}.p_loss") * self.area[k] * self.length[k] for k in network.materials)
        flags = ", ".join(["0", *(f"limb{k + 1}.out_of_range" for k in network.materials)])
        return [
            *(f"0 = {residual}" for residual in circuit.loop_residuals(drops, i)),
            *(f"{self.area[k]}*B[{k + 1}] = {self.fluxes[k]}" for k in limbs),
            *(f"{key}[{k}] = {each}" for key, column in vectors.items() for k, each in enumerate(column, 1)),
            f"P_loss = {total(losses)}",
            f"out_of_range = max({{{flags}}})",
        ]

    def _drop(self, branch: int) -> Any:
        flux = self.fluxes[branch]
        if isinstance(self.network.branches[branch], Leakage):  # damped like a winding's leakage
            flux = flux + LANGUAGE.symbol("t_leakage") * self.flux_rates[branch]
        return self.circuit.drop(branch, flux, LANGUAGE.symbol(f"H[{branch + 1}]"))

    def _times_turns(self, by_branch: Sequence[Any]) -> list[Any]:
        return [turns * by_branch[k] for turns, k in zip(self.turns, self.network.wound_limbs, strict=True)]

    def _with_leakage(self, by_branch: Sequence[Any], leakage_pattern: str) -> list[Any]:
        leaked = _vector(leakage_pattern, self.network.windings)
        return [linked + more for linked, more in zip(self._times_turns(by_branch), leaked, strict=True)]


def _vector(pattern: str, parts: Sequence[object]) -> list[Any]:
    return LANGUAGE.symbols(pattern, len(parts))
