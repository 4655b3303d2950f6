"""What a network must be like to have one solution. Each error names the place and the cure."""

import difflib
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import LARGEST_AREA, LONGEST_PATH, PARAMETERS, Gap, Limb, Part
from hystfmu.errors import InputError, ModelError

# A step's code grows with the cube of the loops and windings, and with each limb's whole cell.
MAX_LIMBS, MAX_BRANCHES, MAX_LOOPS, MAX_NETWORK_WINDINGS = 24, 64, 16, 12


def check_network(network: Network) -> Network:
    _check_names(network)
    _check_materials(network)
    _check_topology(network)
    check_values(network)
    return network


def check_count(what: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(f"a network may have {most} {what}, and this one has {count}: join some, or use a symmetry")


def check_values(network: Network) -> None:
    """The checks that depend on the parameters."""
    for limb in network.limbs:
        check_metres(f"{place(limb)}: ", limb.area, limb.length)
    longest = max(network.limbs, key=lambda limb: limb.length)
    for gap in network.gaps:
        check_metres(f"{place(gap)}: ", gap.area, longest.length)
        check_gap(f"{place(gap)}: length", gap.length, longest.length, f"the longest limb, {longest.name!r}")
    for name, elements in network.values.items():
        port = replace(PARAMETERS[name].port, name=PARAMETERS[name].key)
        for part, value in zip(network.members(name), elements, strict=True):
            if not port.admits(np.array(value)):
                raise InputError(f"{place(part)}: {port.requirement}, not {value:g}{_no_reluctance(port.name, value)}")
    for limb in network.linear_limbs:
        if limb.B_start:
            raise InputError(f"{place(limb)} is linear, and so holds no remanence: give it a material, or no B_start")
    _check_reluctance(network)
    _check_voltages(network)


def check_metres(where: str, area: Any, length: Any) -> None:
    """Refuse sizes that no core has, which are mm or cm given for m. They may be arrays."""
    area, length = np.broadcast_arrays(area, length)
    too_wide = (area > LARGEST_AREA) | ((area > 0.1) & (length > 0) & (area > 4 * length**2))
    if (too_wide := too_wide & np.isfinite(area)).any():
        size = area[too_wide][0]
        raise InputError(f"{where}area = {size:g} is no core's in m². Give SI units: {size:g} mm² is {size * 1e-6:g}")
    too_long = (length > LONGEST_PATH) | ((length > 1) & (area > 0) & (length**2 > 3000**2 * area))
    if (too_long := too_long & np.isfinite(length)).any():
        size = length[too_long][0]
        raise InputError(f"{where}length = {size:g} is no core's in m. Give SI units: {size:g} mm is {size * 1e-3:g}")


def check_gap(where: str, gap: Any, leg: Any, leg_name: str) -> None:
    gap, leg = np.broadcast_arrays(gap, leg)
    if (too_long := (gap >= leg) & (leg > 0) & np.isfinite(gap)).any():
        size = gap[too_long][0]
        raise InputError(
            f"{where} = {size:g} m is longer than its leg: {leg_name} has {leg[too_long][0]:g} m. "
            f"Give SI units, in metres: {size:g} mm is {size * 1e-3:g}"
        )


def known_names(unknown: str, known: Collection[str]) -> str:
    """The end of an error about a misspelt name."""
    spellings = {name.lower(): name for name in known}
    near = difflib.get_close_matches(unknown[:100].lower(), spellings, 1)
    return (f"Did you mean {spellings[near[0]]}? " if near else "") + f"It takes {', '.join(known)}"


def place(part: Part) -> str:
    return f"{type(part).__name__.lower()} {part.name!r}"


def _no_reluctance(key: str, value: float) -> str:
    shorted = (key, value) in (("length", 0), ("permeance", math.inf), ("permeability", math.inf))
    return ". A path with no reluctance is no branch: give its two nodes one name" if shorted else ""


def _check_names(network: Network) -> None:
    if not network.limbs or not network.windings:
        raise InputError(f"a network needs at least one [[{'winding' if network.limbs else 'limb'}]]")
    for group in (network.limbs, network.gaps, network.leakages, network.windings):
        for name, count in Counter(map(place, group)).items():
            if count > 1:
                raise InputError(f"{name} is declared {count} times: give each its own name")
    limbs = [limb.name for limb in network.limbs]
    for winding in network.windings:
        if winding.limb not in limbs:
            raise InputError(f"{place(winding)}: there is no limb {winding.limb!r}; choose from {', '.join(limbs)}")
        if winding.drive not in ("v", "i"):
            raise InputError(f'{place(winding)}: drive must be "v" or "i", not {winding.drive!r}')


def _check_materials(network: Network) -> None:
    for number, model in network.materials.items():
        spec = model.spec
        if not spec.relates_H_and_B or not spec.monotone or spec.drive.size:
            raise ModelError(
                f"{place(network.limbs[number])}: {model.name} ({spec.family}) is no rising curve of B and H. "
                "Take an energy, hystrnn or dynamic model"
            )


def _check_topology(network: Network) -> None:
    ends = Counter(node for branch in network.branches for node in branch.nodes)
    for branch in network.branches:
        for node in branch.nodes:
            if ends[node] == 1:
                others = ", ".join(other for other in ends if other != node)
                raise InputError(
                    f"node {node!r} is loose: only {place(branch)} touches it, so no flux can pass. "
                    f"Check its spelling (the others are {others}), or close the path with a limb, gap or leakage"
                )
    check_count("independent loops", len(network.loops), MAX_LOOPS)
    for number, branch in enumerate(network.branches):
        if not any(number in loop for loop in network.loops):
            raise InputError(
                f"{place(branch)} is the only link between {' and '.join(map(repr, branch.nodes))}, so its flux has "
                "no way back: add a limb, gap or leakage for the return"
            )
        if not isinstance(branch, Limb) and branch.nodes[0] == branch.nodes[1]:
            raise InputError(
                f"{place(branch)} is a loop by itself at node {branch.nodes[0]!r}, with no reluctance in the way of "
                "any other flux: give it two different nodes"
            )


def _check_reluctance(network: Network) -> None:
    closed: tuple[Gap, ...] = tuple(gap for gap in network.gaps if gap.length == 0)
    if loops := replace(network, limbs=(), gaps=closed, leakages=()).loops:
        raise InputError(
            f"the loop of {' and '.join(place(closed[k]) for k in loops[0])} has no reluctance, so its flux could be "
            "anything: give one of them a length, or leave it out"
        )


def _check_voltages(network: Network) -> None:
    """Ideal windings under v each dictate a flux, so those fluxes must be free of each other."""
    ideal = (k for k, w in enumerate(network.windings) if w.drive == "v" and w.resistance == w.leakage == 0)
    if tied := network.tied_windings(ideal):
        raise InputError(
            f"the voltages of the windings {', '.join(repr(w.name) for w in tied)} dictate the same flux, so their "
            f"currents could be anything: give {place(tied[-1])} a resistance or a leakage, or add a [[leakage]] path"
        )
