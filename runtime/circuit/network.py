"""A magnetic circuit, declared once. Python, the FMUs, Modelica and SPICE are all made from it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hystfmu.circuit.parts import LEAST_LEAKAGE, PARAMETERS, Branch, Gap, Leakage, Limb, Part, Winding
from hystfmu.errors import InputError
from hystfmu.modelfile import ModelFile
from hystfmu.spec import Port

MAINS_PERIOD = 0.02


@dataclass(frozen=True)
class Network:
    """Limbs, gaps and leakage paths between named nodes, and windings on the limbs.

    `read_network` and `wound_network` give checked ones. `settings` are further parameters, such as `T_degC`.
    """

    name: str
    limbs: tuple[Limb, ...]
    gaps: tuple[Gap, ...]
    leakages: tuple[Leakage, ...]
    windings: tuple[Winding, ...]
    settings: Mapping[str, float] = field(default_factory=dict)

    @property
    def branches(self) -> tuple[Branch, ...]:
        """A branch's number is its place here, so a limb has the same number as in `limbs`."""
        return (*self.limbs, *self.gaps, *self.leakages)

    @property
    def linear_limbs(self) -> tuple[Limb, ...]:
        return tuple(limb for limb in self.limbs if limb.material is None)

    @property
    def moving_gaps(self) -> tuple[Gap, ...]:
        return tuple(gap for gap in self.gaps if gap.moving)

    @property
    def fixed_gaps(self) -> tuple[Gap, ...]:
        return tuple(gap for gap in self.gaps if not gap.moving)

    @property
    def materials(self) -> dict[int, ModelFile]:
        """The model of each limb that has one, by the limb's number."""
        return {k: limb.material for k, limb in enumerate(self.limbs) if limb.material}

    @property
    def period(self) -> float:
        """A typical period in s, which sets the default time constants."""
        return min((model.spec.period for model in self.materials.values()), default=MAINS_PERIOD)

    @cached_property
    def wound_limbs(self) -> tuple[int, ...]:
        """The number of each winding's limb."""
        names = [limb.name for limb in self.limbs]
        return tuple(names.index(winding.limb) for winding in self.windings)

    @cached_property
    def loops(self) -> tuple[dict[int, int], ...]:
        """Independent loops, each as {branch: +1 along it or −1 against it}.

        Air closes a loop wherever it can, so that no two loops share a reluctance that dwarfs their own.
        """
        # Each node's way from the root of its tree, and that root.
        ways: dict[str, dict[int, int]] = {node: {} for branch in self.branches for node in branch.nodes}
        roots = {node: node for node in ways}
        loops = []
        for number, branch in enumerate(self.branches):
            first, second = branch.nodes
            detour = _sum_of_paths(ways[first] | {number: 1}, {k: -sign for k, sign in ways[second].items()})
            if roots[first] == roots[second]:
                loops.append(detour)
                continue
            for node in [node for node in roots if roots[node] == roots[second]]:
                ways[node], roots[node] = _sum_of_paths(detour, ways[node]), roots[first]
        return tuple(loops)

    @property
    def is_ring(self) -> bool:
        """Whether it is one loop with one material, which carries all windings, and they are driven alike."""
        drives, windings = {winding.drive for winding in self.windings}, self.windings
        return (
            len(self.loops) == len(self.materials) == len(drives) == 1
            and set(self.wound_limbs) == self.materials.keys()
            and (drives == {"i"} or len(windings) == 1 or all(w.leakage >= LEAST_LEAKAGE for w in windings))
        )

    def tied_windings(self, among: Iterable[int]) -> list[Winding]:
        """The first few of these windings whose limbs' fluxes are not free of each other, or none."""
        windings, rows = [], []
        for number in among:
            windings.append(self.windings[number])
            rows.append([loop.get(self.wound_limbs[number], 0) for loop in self.loops])
            if np.linalg.matrix_rank(rows) < len(rows):
                return windings
        return []

    @property
    def has_free_linkages(self) -> bool:
        """Whether each winding under v can have any flux linkage, whatever the others have."""
        return not self.tied_windings(k for k, w in enumerate(self.windings) if w.drive == "v" and not w.leakage)

    @property
    def structure(self) -> tuple[object, ...]:
        """All that decides the graphs of its program. The values of its parameters do not."""
        names = [part.name for part in (*self.branches, *self.windings)]
        materials = {k: model.checksum for k, model in self.materials.items()}
        drives, gaps = [w.drive for w in self.windings], [(gap.moving, gap.poles) for gap in self.gaps]
        joints = (len(self.limbs), self.loops, self.wound_limbs, self.is_ring, self.has_free_linkages)
        return names, materials, drives, gaps, joints

    @property
    def digest(self) -> str:
        """Identifies the materials and how the parts are joined. Drives and parameters leave it as it is."""
        return self.digest_with({k: model.digest for k, model in self.materials.items()})

    def digest_with(self, materials: dict[int, str]) -> str:
        """The digest that the network would have if its limbs' models had these."""
        identity = (materials, self.loops, self.wound_limbs, len(self.limbs), [gap.moving for gap in self.gaps])
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def members(self, name: str) -> tuple[Part, ...]:
        """The parts that have an element of this parameter, in its order."""
        return getattr(self, PARAMETERS[name].group)

    @property
    def values(self) -> dict[str, tuple[float, ...]]:
        """Each of `PARAMETERS` for which this network has a part."""
        values = {name: tuple(getattr(p, each.key) for p in self.members(name)) for name, each in PARAMETERS.items()}
        return {name: elements for name, elements in values.items() if elements}

    @property
    def ports(self) -> dict[str, Port]:
        """The vector that holds each of `values`."""
        return {name: vector_of(PARAMETERS[name].port, self.members(name)) for name in self.values}

    def with_values(self, values: Mapping[str, Sequence[float]]) -> "Network":
        """The same circuit with other values of some `PARAMETERS`. It is not checked."""
        changes: dict[int, dict[str, Any]] = {}
        for name, elements in values.items():
            for part, value in zip(self.members(name), elements, strict=True):
                changes.setdefault(id(part), {})[PARAMETERS[name].key] = float(value)
        groups: dict[str, Any] = {
            group: tuple(replace(part, **changes.get(id(part), {})) for part in getattr(self, group))
            for group in ("limbs", "gaps", "leakages", "windings")
        }
        return replace(self, **groups)

    def driven_by(self, drive: str | Sequence[str]) -> "Network":
        """The same circuit with one drive for all windings, or one for each."""
        drives = [drive] * len(self.windings) if isinstance(drive, str) else drive
        if (
            not isinstance(drives, list | tuple)
            or len(drives) != len(self.windings)
            or any(d not in ("v", "i") for d in drives)
        ):
            raise InputError(f"{self.name} takes the drive v or i, for all windings or for each, not {drive!r:.60}")
        return replace(self, windings=tuple(replace(w, drive=d) for w, d in zip(self.windings, drives, strict=True)))


def vector_of(port: Port, parts: Sequence[Part]) -> Port:
    """`port` with an element for each of the parts, whose names its description lists."""
    names = ", ".join(part.name for part in parts)
    return replace(port, size=len(parts), description=f"{port.description}: {names}")


def _sum_of_paths(one: dict[int, int], other: dict[int, int]) -> dict[int, int]:
    total = {branch: one.get(branch, 0) + other.get(branch, 0) for branch in sorted(one.keys() | other.keys())}
    return {branch: sign for branch, sign in total.items() if sign}
