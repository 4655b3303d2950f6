"""A core seen as a magnetic circuit at one moment: its network, and its impedance for small signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hystfmu.circuit.equations import Circuit
from hystfmu.circuit.linear import LinearCircuit
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import SETTINGS
from hystfmu.circuit.wound import with_poles, wound_network, wound_values
from hystfmu.errors import InputError, ModelError
from hystfmu.modelfile import ModelFile
from hystfmu.program.layout import limb_suffix, point_names, setting_name
from hystfmu.program.parameters import numbers
from hystfmu.small_signal import PermeabilityMeter
from hystfmu.spec import MU0
from hystfmu.state import State

MAX_FREQUENCIES, HIGHEST_FREQUENCY = 100_000, 1e12


@dataclass(frozen=True)
class CircuitView:
    """A core's source, values and state. `rows` has each input and parameter as (cores, width)."""

    source: ModelFile | Network
    drive: str
    engine: str
    batch: int | None
    rows: Mapping[str, np.ndarray]
    state: State

    def network(self) -> Network:
        """That of the first core."""
        circuit = self._circuit({name: rows[0].tolist() for name, rows in self.rows.items()})
        settings = {name: float(self.rows[name][0, 0]) for name in SETTINGS}
        return replace(circuit.network.with_values(circuit.values), settings=settings)

    def impedance(self, f: Any) -> Any:
        f = _frequencies(f)
        circuit = self._circuit({name: rows.T[..., None] for name, rows in self.rows.items()})
        inductances = LinearCircuit(circuit, self._stiffness(f)).inductances()
        Z = 2j * np.pi * f.ravel() * np.array(inductances)
        for winding, resistance in enumerate(circuit.values["resistance"]):
            Z[winding, winding] += resistance
        return self._by_frequency(np.moveaxis(Z, (0, 1), (2, 3)), f, Z.shape[:2] if len(Z) > 1 else ())

    def complex_permeability(self, f: Any) -> Any:
        f = _frequencies(f)
        relative = {k: 1 / (MU0 * stiffness) for k, stiffness in self._stiffness(f).items()}
        if isinstance(self.source, ModelFile):
            return self._by_frequency(relative[0], f, ())
        for column, limb in enumerate(self.source.linear_limbs):
            relative[self.source.limbs.index(limb)] = self.rows["permeability"][:, [column]] * np.ones(f.size, complex)
        return self._by_frequency(np.stack([relative[k] for k in sorted(relative)], axis=-1), f, (len(relative),))

    def _circuit(self, elements: Mapping[str, Any]) -> Circuit:
        """From each parameter as a sequence of its elements."""
        if isinstance(self.source, Network):
            return Circuit(self.source, {name: elements[name] for name in self.source.values})
        if self.drive not in ("v", "i"):
            raise InputError(f"with the drive {self.drive} there is no winding: load the model with the drive v or i")
        network = wound_network(self.source, self.drive, {"turns": self.rows["turns"][0]})
        return Circuit(with_poles(network, elements["poles"]), wound_values(elements))

    def _stiffness(self, f: np.ndarray) -> dict[int, np.ndarray]:
        """The complex dH/dB of each limb that has a material, as (cores, frequencies)."""
        if isinstance(self.source, ModelFile):
            return {0: self._meter(self.source, "").stiffness(f.ravel())}
        return {
            k: self._meter(model, limb_suffix(k)).stiffness(f.ravel()) for k, model in self.source.materials.items()
        }

    def _meter(self, model: ModelFile, suffix: str) -> PermeabilityMeter:
        spec, saved = model.spec, self.state.values
        if not spec.relates_H_and_B or saved["cell_x" + suffix].shape[1] > 1:
            raise ModelError(f"{model.name} has no permeability here: that needs a scalar model of B and H")
        point = {name: saved[name + suffix] for name in point_names(spec)}
        settings = {port.name: self.rows[setting_name(port.name, suffix)] for port in spec.inputs + spec.parameters}
        return PermeabilityMeter(model, self.engine, self.batch or 1, settings, point)

    def _by_frequency(self, values: np.ndarray, f: np.ndarray, tail: tuple[int, ...]) -> Any:
        """(cores, frequencies, ...) as users see it."""
        array = values.reshape((*([self.batch] if self.batch else []), *f.shape, *tail))
        return array if array.ndim else array.item()


def _frequencies(f: Any) -> np.ndarray:
    array = numbers("f", f)
    if not ((array >= 0) & (array <= HIGHEST_FREQUENCY)).all():
        raise InputError(f"f must lie between 0 and {HIGHEST_FREQUENCY:g} Hz")
    if array.size > MAX_FREQUENCIES:
        raise InputError(f"f may hold {MAX_FREQUENCIES:,} frequencies, not {array.size:,}")
    return array
