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
from hystfmu.state import State

if TYPE_CHECKING:
    from hystfmu.core import Core

TOTALS = ("w_loss", "w_in", "p_loss_avg")
HALVINGS = 40

# How the digest of each released model begins.
RELEASED = {
    "dbfb2cb85e243d0b": "dynamic:3C90",
    "eb8e0b8b659a1ce7": "dynamic:3C92",
    "93821bb74c0b19a6": "dynamic:3C94",
    "1b80859cc68a736a": "dynamic:3C95",
    "091eb759f120b7b1": "dynamic:3E6",
    "a321a6001d05ba74": "dynamic:3F4",
    "9b1234efc22dffcd": "dynamic:77",
    "9b6559ec9b85c665": "dynamic:78",
    "4a15741cac522786": "dynamic:79",
    "e3cd4243a1ef0c7d": "dynamic:ML95S",
    "869b41a71633acce": "dynamic:N27",
    "80ae1bbecb4ae7ad": "dynamic:N30",
    "bc6827176ea8407d": "dynamic:N49",
    "1088546aa3f4c4b4": "dynamic:N87",
    "83daf003dd4efccc": "dynamic:NO20",
    "285e17c493a65718": "dynamic:T37",
    "7c407490baf16779": "energy:M130-27S",
    "49ad20c7af7c94f2": "energy:M270-50A",
    "8d41e9f35267f31d": "energy:M330-50A",
    "38a8cd2b7d000fdc": "energy:M400-50A",
    "7a9e486f9b352a0f": "energy:M400-50AP",
    "95bde483f62873db": "energy:M800-65A",
    "8265781b3f1b9f79": "energy:NO20",
    "f4fdba2a83c66827": "hystrnn:M130-27S",
    "cdf97766a1beacfb": "hystrnn:M270-50A",
    "9b00081a0580951d": "hystrnn:M330-50A",
    "a72c4a3cb0b49e6f": "hystrnn:M400-50A",
    "15f79d578a793048": "hystrnn:M400-50AP",
    "de26b820bf9d1943": "hystrnn:M800-65A",
    "c02a9d72e57bd68e": "hystrnn:NO20",
    "34bd8701186db77e": "loss:3C90",
    "842475db70463a0c": "loss:3C92",
    "ef3a0d1f3aceda7f": "loss:3C94",
    "fc57e40e86358979": "loss:3C95",
    "c0b6c3407f1e42c6": "loss:3E6",
    "c783b710598b5c63": "loss:3F4",
    "a6c1118ab997094d": "loss:77",
    "628af6f7be5b47de": "loss:78",
    "04be9130557185b1": "loss:79",
    "bb8b18a3f87f2b8c": "loss:ML95S",
    "dc782053f411da4b": "loss:N27",
    "a888d20c043afc46": "loss:N30",
    "58142dfd2681b39d": "loss:N49",
    "b51ef5bbf8811642": "loss:N87",
    "2c6005796994af0b": "loss:T37",
}
# The whole digests of later ones, which a network's digest takes in. Add models here before they are retrained.
RELEASED_WITH_NETWORKS = {
    "64dfdd33ce9b4401359f0ce9930cf155fd867afdeab8266384aefa774bccd568": "energy:M130-27S",
    "4bb62d3539d0d63d7ff3606044a1f713638fccbef54d389501f0ca6685195947": "energy:M270-50A",
    "0ada561b47667d576ae0411e605f08097a3b91fbb90bd9fa124155ffe94d6e13": "energy:M330-50A",
    "81f70ded889c338d60ca84d47c83519400bddcfe813a058dc69165cabba71c50": "energy:M400-50A",
    "b08207787ff782b763e6eba43f685a26d916d18f33de49a180dca13e34eadae4": "energy:M400-50AP",
    "9a69e2d8f7408a6391b049fa961f3baac39c694f5e821a5f9d949ea2dafd92ad": "energy:M800-65A",
    "379b590fc8dcf8bb61a09bbe0d5ad56aa008ebaa03c24fba854a7e893d58f5e5": "energy:NO20",
    "af8ca566f5d573a95240a04deb278bbebb3dc6cd525c38edf87154c2cb1d397a": "hystrnn:M130-27S",
    "be0c5774d7d8382513bc8046287d8b1195fcc959f14f3def7cbe2a7f207f931b": "hystrnn:M270-50A",
    "76ccf5bc9e45d9aa926848a8a8f604a3524a6bed4b2febc982ae66d7b67ab28b": "hystrnn:M330-50A",
    "cf5a111e2da937e75a8eb117db2d3f71f08610c77615e6e035c2677bb3f96050": "hystrnn:M400-50A",
    "d2b0c452ac91a506f36289c7a0ae6c743ec29fcf8d1370c21b3336160fb18b4e": "hystrnn:M400-50AP",
    "37f6a4a3ba20dc3811367f9ecc245a33cea90ce339299d1591f6a8964861730d": "hystrnn:M800-65A",
    "8fb21d703a0d4529e1e1ba06f71119c49bde53dae48a9006a2e8519f63287678": "hystrnn:NO20",
}
RELEASED |= {digest[:16]: name for digest, name in RELEASED_WITH_NETWORKS.items()}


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
