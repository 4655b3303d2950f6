"""Carry a saved state of a shipped model over to that model as it has since been retrained.

The old memory means nothing to new weights. It is rebuilt by slow moves that end at the saved B, and at the saved H
where the new model can hold it there. The loss totals stay.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from hystfmu.circuit.network import Network
from hystfmu.modelfile import read_model
from hystfmu.program.layout import limb_suffix, point_names, setting_name
from hystfmu.released import RELEASED, RELEASED_WITH_NETWORKS
from hystfmu.state import State

if TYPE_CHECKING:
    from hystfmu.core import Core

TOTALS = ("w_loss", "w_in", "p_loss_avg")
HALVINGS = 40


def is_of_earlier_release(state: State, core: "Core") -> bool:
    """Whether the state is of an earlier release of the shipped models that the core now has."""
    if state.digest == core.layout.digest:
        return False
    if isinstance(core.source, Network):
        return bool(_retrained_limbs(state, core.source))
    name = RELEASED.get(state.digest[:16])
    return name is not None and read_model(name).digest == core.layout.digest


def _retrained_limbs(state: State, network: Network) -> list[int]:
    """Those that had an earlier model when the state was saved. There are none if it is of another network."""
    present = {k: model.digest for k, model in network.materials.items()}
    releases = {digest: [digest] for digest in present.values()}
    for earlier, name in RELEASED_WITH_NETWORKS.items():
        releases.get(read_model(name).digest, []).append(earlier)
    for choice in product(*releases.values()):
        then = dict(zip(releases, choice, strict=True))
        if network.digest_with({k: then[digest] for k, digest in present.items()}) == state.digest:
            return [k for k, digest in present.items() if then[digest] != digest]
    return []


def _migrated_network(state: State, core: "Core", network: Network) -> State:
    """The fluxes and the currents stay, and each retrained limb gets a new memory."""
    values, shape = dict(state.values), (core.batch or 1, len(network.limbs))
    B, H = (np.broadcast_to(state.checked(name, *shape), shape) for name in ("B", "H"))
    plain: dict[str, Any] = {"drive": "B", "engine": None, "device": "cpu", "dimensions": 1, "threads": None}
    for k in _retrained_limbs(state, network):
        material = type(core)(network.materials[k], batch=shape[0], parameters={}, warn=False, **plain)
        rebuilt = _rebuilt_scalar(material, B[:, k : k + 1], H[:, k : k + 1]).values
        values |= {setting_name(name, limb_suffix(k)): rebuilt[name] for name in point_names(material.model.spec)}
    return State(core.layout.digest, state.drive, values)


def migrated(state: State, core: "Core") -> State:
    """The state for `core`, under the drive of `core`, which stays as it is."""
    if isinstance(core.source, Network):
        return _migrated_network(state, core, core.source)
    fresh = core.twin(warn=False)
    if core.model.spec.is_predictor:  # its memory is samples of B, and a cell that follows them
        fresh.reset(state.checked("B_applied", core.batch or 1, 1)[:, 0].squeeze())
        values = fresh.state.values
        shared = {name: value for name, value in state.values.items() if name in values}
        values |= {name: value for name, value in shared.items() if value.shape[1] == values[name].shape[1]}
        return replace(fresh.state, values=values)

    def saved(name: str) -> np.ndarray:
        applied = f"{name}_applied" if name == state.drive else name
        shape = (core.batch or 1, core.layout[name].port.width)
        return np.broadcast_to(state.checked(applied, *shape), shape)

    B = saved("B")
    fresh.adopt(_rebuilt_vector(core, B) if B.shape[1] > 1 else _rebuilt_scalar(core, B, saved("H")))
    values = fresh.state.values | {name: saved(name) for name in TOTALS}
    if state.drive == core.drive and "leakage" in core.parameters:
        values |= _with_load_currents(core, values, saved)
    return replace(fresh.state, values=values)


def _as_batch(core: "Core", drive: str) -> "Core":
    """The bare material, with the cores on the first axis even where there is only one."""
    at_origin = {"B_start": 0.0} if "B_start" in core.parameters else {}
    return core.twin(drive, batch=core.batch or 1, warn=False, **at_origin)


def _rebuilt_scalar(core: "Core", B: np.ndarray, H: np.ndarray) -> State:
    """One excursion and the way back to B. The further the excursion goes up, the lower H is after it."""
    material, spec = _as_batch(core, "B"), core.model.spec
    origin, slow = material.state, spec.slow_step
    furthest = np.maximum(np.abs(B), core.layout["B"].port.nominal)

    def field_after(*turns: np.ndarray) -> np.ndarray:
        material.state = origin
        return material.run(np.hstack(turns), slow, outputs=["H"]).H[:, -1:]

    upwards = field_after(B) > H
    low, high = np.where(upwards, B, -furthest), np.where(upwards, furthest, B)
    for _ in range(HALVINGS):
        turn = 0.5 * (low + high)
        further_up = field_after(turn, B) > H
        low, high = np.where(further_up, turn, low), np.where(further_up, high, turn)
    return material.state


def _rebuilt_vector(core: "Core", B: np.ndarray) -> State:
    """A vector model takes only H. From the demagnetised state, B lies along it and rises with it."""
    material, size = _as_batch(core, "H"), np.linalg.norm(B, axis=1, keepdims=True)
    direction = np.divide(B, size, out=np.zeros_like(B), where=size > 0)
    low, high = np.full_like(size, -30.0), np.full_like(size, 30.0)  # logarithms of H
    for _ in range(2 * HALVINGS):
        middle = 0.5 * (low + high)
        short = np.linalg.norm(material.peek(np.exp(middle) * direction, 0.0)[0], axis=1, keepdims=True) < size
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    material.step(np.exp(high) * direction, 0.0)
    return material.state


def _with_load_currents(
    core: "Core", values: dict[str, np.ndarray], saved: Callable[[str], np.ndarray]
) -> dict[str, np.ndarray]:
    """A transformer keeps its currents, but for the magnetising current, which the first winding takes."""
    i_name, v_name = ("i_applied", "v") if core.drive == "i" else ("i", "v_applied")
    turns, load = np.atleast_2d(core.turns), saved("i").copy()
    load[:, 0] -= (turns * load).sum(axis=1) / turns[:, 0]
    i = values[i_name] + load
    return {i_name: i, v_name: core.resistance * i, "psi": values["psi"] + core.leakage * load}
