"""What Modelica packages and SPICE subcircuits share: which models and options they take, and where they start."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hystfmu.circuit.equations import Circuit
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import PARAMETERS
from hystfmu.circuit.wound import poles_values, wound_network, wound_values
from hystfmu.component import Source, read_source
from hystfmu.core import Core
from hystfmu.errors import InputError, ModelError
from hystfmu.modelfile import ModelFile
from hystfmu.program.cell import CellGraph
from hystfmu.program.layout import limb_suffix, point_names, setting_name
from hystfmu.spec import TEMPERATURE

TRANSFORMER_LEAKAGE = 1e-6


@dataclass(frozen=True)
class Filling:
    """A limb's model, the values of its cell's inputs and parameters and of `T_degC`, and its first point.

    Fillings are equal if their `material` is: they follow the same law, wherever they start.
    """

    material: str
    model: ModelFile = field(compare=False)
    settings: Mapping[str, Any] = field(compare=False)
    start: Mapping[str, np.ndarray] = field(compare=False)


@dataclass(frozen=True)
class SymbolicComponent:
    """A network as the runtime has checked and started it. A `wound` core has its own names for its parameters."""

    network: Network
    wound: bool
    fillings: Mapping[int, Filling]
    loop_fluxes: list[float]

    @property
    def ring_values(self) -> dict[str, float]:
        """The geometry of a wound core, which is also the default for a limb on its own."""
        keys = {"area": "area", "length": "length", "gap": "fixed_gap", "fringing": "fringing"}
        values = self.network.values if self.wound else {}
        return {name: values[key][0] if values else PARAMETERS[key].port.start for name, key in keys.items()}

    def ring(self, model: ModelFile, symbol: Callable[[str], Any]) -> Circuit:
        """One limb and its gap under one turn, with a symbol for each of `ring_values`."""
        poles = {"poles": poles_values(self.network.gaps[0].poles)} if self.wound else {}
        values = wound_values({name: [symbol(name)] for name in self.ring_values})
        return Circuit(wound_network(model, "v", poles | {"turns": 1.0}), values)


def read_component(source: Source, parameters: Mapping[str, Any]) -> SymbolicComponent:
    """`parameters` are keywords of `load`."""
    read, parameters = read_source(source), dict(parameters)
    if (drive := parameters.pop("drive", None)) not in (None, "v", "i"):
        raise InputError(f"a component with pins takes a voltage or a current alike, not the drive {drive!r}")
    if parameters.pop("dimensions", 1) != 1:
        raise InputError("a wound core has one dimension: leave dimensions out, or export an FMU")
    wound = isinstance(read, ModelFile)
    for model in [read] if isinstance(read, ModelFile) else read.materials.values():
        _check_material(model)
    if wound:
        geometry = ("turns",) if "shape" in parameters else ("turns", "area", "length")
        several = {"leakage": TRANSFORMER_LEAKAGE} if np.size(parameters.get("turns", 1)) > 1 else {}
        parameters = {key: PARAMETERS[key].port.start for key in geometry} | several | parameters
    core = Core(read, "v" if wound else None, "onnxruntime", "cpu", None, 1, 1, parameters)  # nothing to compile
    network = core.network
    fillings = {k: _filling(core, model, "" if wound else limb_suffix(k)) for k, model in network.materials.items()}
    return SymbolicComponent(
        network, wound, fillings, _loop_fluxes(network, np.atleast_1d(core.B), np.atleast_1d(core.H))
    )


def _filling(core: Core, model: ModelFile, suffix: str) -> Filling:
    spec, state = model.spec, core.state.values
    names = {TEMPERATURE.name, *(port.name for port in spec.inputs + spec.parameters)}
    settings = {name: np.asarray(core.parameters[setting_name(name, suffix)]).tolist() for name in sorted(names)}
    keys = point_names(spec)
    return Filling(f"{model.checksum} {settings}", model, settings, {key: state[key + suffix] for key in keys})


def demagnetised_core(filling: Filling) -> Core:
    """Under its cell's own drive, on the engine that has nothing to compile."""
    return Core(filling.model, None, "onnxruntime", "cpu", None, 1, 1, dict(filling.settings), warn=False)


def slowly_through(filling: Filling, drives: Iterable[float]) -> list[float]:
    """The responses of a demagnetised core that is taken slowly through these values of its cell's own drive."""
    core = demagnetised_core(filling)
    return [float(core.step(each, filling.model.spec.slow_step)) for each in drives]


def _loop_fluxes(network: Network, B: np.ndarray, H: np.ndarray) -> list[float]:
    """Those that give the limbs their B, and with no current keep Ampère's law."""
    circuit, count = Circuit(network), len(network.loops)
    # For each branch, its flux as a row over the loops' fluxes and a last 1.
    fluxes, one = circuit.branch_fluxes(list(np.eye(count, count + 1))), np.eye(count + 1)[-1]
    drops = [
        circuit.drop(k, flux * np.ones(count + 1), H[k] * one if k < len(H) else None) for k, flux in enumerate(fluxes)
    ]
    ampere = np.array(circuit.loop_residuals(drops, [0.0] * len(network.windings)))
    rows = [fluxes[k] - limb.area * B[k] * one for k, limb in enumerate(network.limbs)]
    rows += [1e-4 * row / np.abs(row[:-1]).max() for row in ampere if row[:-1].any()]
    return np.linalg.lstsq(np.array(rows)[:, :-1], -np.array(rows)[:, -1])[0].tolist()


def _check_material(model: ModelFile) -> None:
    spec = model.spec
    if spec.is_predictor:
        reason = "it predicts the mean loss of a whole period, and no current"
    elif not spec.magnetic:
        reason = "it does not relate B and H"
    elif spec.drive.size or not spec.monotone:
        reason = "its B does not always rise with its H, which a circuit's solver needs"
    elif spec.rate_dependent and (spec.probe is None or spec.drive.name != "B"):
        reason = "it depends on the rate, but is no differential equation for H over B"
    elif not CellGraph(model).has_loss:
        reason = "it does not give its loss"
    else:
        return
    raise ModelError(
        f"{model.name} ({spec.family}) cannot be a Modelica or SPICE component: {reason}. "
        "Export it as an FMU, or take a magnetic energy or dynamic model"
    )
