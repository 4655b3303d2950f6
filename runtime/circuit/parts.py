"""The parts of a magnetic circuit, and the one table of their numbers.

A branch is a limb, a gap or a leakage path. Its flux counts from its first node to its second.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hystfmu.spec import AVERAGING_TIME, TEMPERATURE, Port

if TYPE_CHECKING:  # the command reads this table for its --help, which must not wait for NumPy
    from hystfmu.circuit.fringing import Poles
    from hystfmu.modelfile import ModelFile

LARGEST_AREA, LONGEST_PATH = 3.0, 20.0
# In H. Windings on one limb have no currents of their own without a leakage.
LEAST_LEAKAGE = 1e-15


@dataclass(frozen=True)
class Limb:
    """A stretch of core, of a `material` with memory, or else linear with the relative `permeability`."""

    name: str
    nodes: tuple[str, str]
    area: float
    length: float
    material: "ModelFile | None" = None
    permeability: float = 1.0
    B_start: float = 0.0


@dataclass(frozen=True)
class Gap:
    """An air gap. A moving gap's length is an input. Without `poles`, it fringes as a round post of its area does."""

    name: str
    nodes: tuple[str, str]
    area: float
    length: float
    moving: bool = False
    fringing: float = 1.0
    poles: "tuple[Poles, ...]" = ()


@dataclass(frozen=True)
class Leakage:
    """A path through air, of a constant permeance."""

    name: str
    nodes: tuple[str, str]
    permeance: float


@dataclass(frozen=True)
class Winding:
    """A positive current drives positive flux through the limb. `leakage` is an inductance in series."""

    name: str
    limb: str
    turns: float
    drive: str
    resistance: float = 0.0
    leakage: float = 0.0


Branch = Limb | Gap | Leakage
Part = Branch | Winding


@dataclass(frozen=True)
class Parameter:
    """The attribute `key` of every part in the `group` of a network, as one vector. `port` describes an element."""

    port: Port
    group: str
    key: str


def _area(name: str, about: str) -> Port:
    return Port(name, "m2", about, 1e-4, 1e-4, minimum=1e-15, maximum=LARGEST_AREA)


def _gap(name: str, about: str) -> Port:
    return Port(name, "m", about, 1e-3, minimum=0.0, maximum=LONGEST_PATH)


_LENGTH = Port("length", "m", "Effective magnetic length", 0.1, 0.1, minimum=1e-9, maximum=LONGEST_PATH)
_FRINGING = Port("fringing", "1", "1 for a gap that fringes, 0 for an ideal one", start=1.0, minimum=0.0, maximum=1.0)
_PERMEABILITY = Port("permeability", "1", "Relative permeability of a linear limb", 1e3, 1.0, minimum=1e-3)

PARAMETERS = {
    each.port.name: each
    for each in (
        Parameter(Port("turns", "1", "Number of turns", 10.0, 10.0, minimum=1e-6), "windings", "turns"),
        Parameter(Port("resistance", "Ohm", "Resistance of the winding", minimum=0.0), "windings", "resistance"),
        Parameter(Port("leakage", "H", "Leakage inductance of the winding", 1e-6, minimum=0.0), "windings", "leakage"),
        Parameter(_area("area", "Effective cross-section of the core"), "limbs", "area"),
        Parameter(_LENGTH, "limbs", "length"),
        Parameter(Port("B_start", "T", "Remanent flux density at the start"), "limbs", "B_start"),
        Parameter(_PERMEABILITY, "linear_limbs", "permeability"),
        Parameter(_gap("gap", "Length of the air gap"), "moving_gaps", "length"),
        Parameter(_gap("fixed_gap", "Length of a gap that does not move"), "fixed_gaps", "length"),
        Parameter(_area("gap_area", "Cross-section of the gap"), "gaps", "area"),
        Parameter(_FRINGING, "gaps", "fringing"),
        Parameter(Port("permeance", "H", "Permeance of the path", 1e-7, 1e-7, minimum=1e-18), "leakages", "permeance"),
    )
}

# These hold for a whole core or network, and belong to no part.
SETTINGS = {port.name: port for port in (TEMPERATURE, AVERAGING_TIME)}

# Of the `PARAMETERS`, a single wound core has these. Its one gap has the core's area, and is a parameter.
WOUND_CORE = ("turns", "area", "length", "gap", "resistance", "leakage", "fringing")

# Further ways to give a wound core's geometry, each with its type and its meaning.
CATALOGUE_OPTIONS: dict[str, tuple[type, str]] = {
    "shape": (str, "A catalogue core such as ETD34, in place of area and length"),
    "stack": (int, "Number of such cores side by side"),
    "spacer": (float, "Thickness in m of a spacer between the halves, which parts every leg"),
    "AL": (float, "Inductance for one turn in H, from which the gap is solved"),
    "inductance": (float, "Inductance of the first winding in H, from which the gap is solved"),
}
