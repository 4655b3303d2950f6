"""The network that `load(model, drive="v", turns=...)` means: one limb and one gap in a ring, under all windings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from hystfmu.circuit.fringing import ROUND_POST, Poles
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import LEAST_LEAKAGE, PARAMETERS, WOUND_CORE, Gap, Limb, Winding
from hystfmu.modelfile import ModelFile
from hystfmu.spec import Port

# A spacer where only the area is known: it parts a round post, and two outer legs of half its area.
ROUND_LEGS = (*ROUND_POST, replace(ROUND_POST[0], perimeter=math.sqrt(2) * ROUND_POST[0].perimeter))


def wound_network(model: ModelFile, drive: str, parameters: Mapping[str, Any]) -> Network:
    """The network of a wound core with these parameters. Those that are missing get typical values."""
    count = np.size(parameters.get("turns", 1))
    limb = Limb("core", ("low", "high"), 0.0, 0.0, model)
    gap = Gap("gap", ("high", "low"), 0.0, 0.0, poles=poles_of(parameters.get("poles", poles_values(ROUND_POST))))
    windings = tuple(Winding(str(k + 1), limb.name, 0.0, drive) for k in range(count))
    given = {name: parameters.get(name, PARAMETERS[name].port.start) for name in (*WOUND_CORE, "B_start")}
    given["leakage"] = parameters.get("leakage", LEAST_LEAKAGE if count > 1 else 0.0)
    sizes = {name: count if PARAMETERS[name].group == "windings" else 1 for name in given}
    values = wound_values({name: np.broadcast_to(value, sizes[name]) for name, value in given.items()})
    return Network(model.name, (limb,), (gap,), (), windings).with_values(values)


def wound_values(given: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """The network's values from a wound core's parameters, each given as a sequence of its elements."""
    same = {name: given[name] for name in (*WOUND_CORE, "B_start") if name in given and name != "gap"}
    return same | {"fixed_gap": given["gap"], "gap_area": given["area"]}


def with_poles(network: Network, values: Sequence[Any] | np.ndarray) -> Network:
    """A wound core's network with other values of its parameter `poles`."""
    return replace(network, gaps=(replace(network.gaps[0], poles=poles_of(values)),))


def poles_port(poles: Sequence[Poles]) -> Port:
    """The shape of a wound core's gap is a parameter, so that one compiled program serves the whole catalogue."""
    about = "For each leg that the gap parts: its face over the area, its perimeter and length over the area's root"
    return Port("poles", "1", about, size=len(poles_values(poles)), minimum=1e-6)


def poles_values(poles: Sequence[Poles]) -> tuple[float, ...]:
    return tuple(value for each in poles for value in astuple(each))


def poles_of(values: Sequence[Any] | np.ndarray) -> tuple[Poles, ...]:
    """The inverse of `poles_values`."""
    return tuple(Poles(*values[first : first + 3]) for first in range(0, len(values), 3))
