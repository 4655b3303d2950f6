"""The network that `load(model, drive="v", turns=...)` means: one limb and one gap in a ring, under all windings."""

from collections.abc import Mapping, Sequence
from typing import Any

from hystfmu.circuit.fringing import Poles
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import Gap, Limb, Winding
from hystfmu.modelfile import ModelFile


def wound_network(model: ModelFile, drive: str, windings: int, poles: Sequence[Poles] = ()) -> Network:
    """Its structure. `wound_values` gives its values."""
    limb = Limb("core", ("low", "high"), 1e-4, 0.1, model)
    gap = Gap("gap", ("high", "low"), limb.area, 0.0, poles=tuple(poles))
    coils = tuple(Winding(str(k + 1), limb.name, 1.0, drive) for k in range(windings))
    return Network(model.name, (limb,), (gap,), (), coils)


def wound_values(given: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """The network's values from a wound core's parameters, of which those of the windings are sequences."""
    values: dict[str, Sequence[Any]] = {"fixed_gap": [given["gap"]], "gap_area": [given["area"]]}
    values |= {name: given[name] for name in ("turns", "resistance", "leakage") if name in given}
    return values | {name: [given[name]] for name in ("area", "length", "fringing", "B_start") if name in given}
