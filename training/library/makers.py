"""The materials that are known from their makers' tables and laws, and who collected those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hystfmu.core import load
from hystfmu.training.classes import class_key
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.library import energy
from hystfmu.training.library.ferrites import CREDITS
from hystfmu.training.library.ferrites import _under_saturation as under_saturation
from hystfmu.training.readers import read
from hystfmu.training.readers.mas import read_mas
from hystfmu.training.saturation import without_impossible_tails

CATALOGUE_CREDIT = "The maker's datasheet, as collected in OpenMagnetics' PyOpenMagnetics 1.7.35, MIT licence."
POWDERS = {
    "Kool Mµ": (26, 40, 60, 75, 90, 125),
    "Kool Mµ MAX": (26, 40, 60, 90),
    "Kool Mµ Hƒ": (26, 60),
    "High Flux": (14, 26, 40, 60, 125, 147, 160),
    "MPP": (14, 26, 60, 125, 147, 160, 200, 300, 550),
    "XFlux": (26, 40, 60, 75, 90),
    "Edge": (26, 40, 60, 75, 90, 125),
    "Mix": (2, 8, 14, 18, 19, 26, 30, 34, 35, 40, 45, 52),
    "MS": (26, 60, 125),
}
NANOCRYSTALLINE = ("FT-3M", "VITROPERM 500F", "1K107", "Nanoperm 4000", "Nanoperm 60000", "Nanoperm 100000")
AMORPHOUS = ("Metglas 2605SA1", "Metglas 2605HB1M", "Metglas 2605S3A", "Metglas 2714A")
NIZN_FERRITES = ("4F1", "4C65", "43", "61", "67", "K1", "K10")
# Their peaks in T.
INNER_LOOPS = (0.8, 1.0, 1.25, 1.5)
# In A/m. Where no loop reaches them, the energy model gives the way to saturation at these fields.
TAIL_FIELDS = np.geomspace(400, 2e4, 20)
# In mm, of the grades whose names do not end in it.
THICKNESSES = {"M19_29Ga": 0.356}


@dataclass(frozen=True)
class MakersMaterial:
    """`data` holds training and test rows alike."""

    name: str
    data: Measurements
    credit: str
    notes: tuple[str, ...] = ()
    description: str = ""


def _of_catalogue(name: str) -> MakersMaterial:
    plain = name.replace("µ", "u").replace("ƒ", "f").replace(" ", "")
    return MakersMaterial(plain, read_mas(f"openmagnetics:{name}"), CATALOGUE_CREDIT)


def catalogue_materials() -> Iterator[MakersMaterial]:
    yield from (_of_catalogue(f"{family} {grade}") for family, grades in POWDERS.items() for grade in grades)
    yield from map(_of_catalogue, NANOCRYSTALLINE + AMORPHOUS + NIZN_FERRITES)


def grades_in(table: Path) -> list[str]:
    return sorted(pl.read_csv(table, infer_schema=False)["material"].unique())


def makers_ferrite(data: Path, name: str) -> MakersMaterial:
    """The maker's table of losses stands in for the catalogue's law, which was fitted to the test rows too."""
    folder, listed = data / "ferrite_makers", read_mas(f"openmagnetics:{name}")
    assert listed.datasheet
    sheet = replace(listed.datasheet, mu_complex={}, loss_factor={})
    loops = read(folder / "loops.csv", material=name).curves if name in grades_in(folder / "loops.csv") else ()
    losses = read(folder / "loss.csv", material=name).periods
    found = Measurements(tuple(under_saturation(loop, sheet) for loop in loops), losses, sheet, (), "mnzn")
    return MakersMaterial(name, found, f"{CATALOGUE_CREDIT} {CREDITS['ferrite_makers']}")


def _thickness(grade: str) -> float:
    """The number after the hyphen is in hundredths of a millimetre."""
    return 1e-3 * (THICKNESSES.get(grade) or int(grade.partition("-")[2].rstrip("APS")) / 100)


def makers_steel(data: Path, grade: str) -> MakersMaterial:
    folder = data / "steel_makers"
    found = read(folder / "loss.csv", folder / "curves.csv", material=grade)
    found = replace(found, material_class="non-oriented", thickness=_thickness(grade))
    return MakersMaterial(grade.replace("_", "-"), found, f"From {energy.MAKERS_CREDIT}.")


def steel_of_loops(grade: str, steel: energy.Steel, teacher: Path) -> MakersMaterial:
    """One major loop leaves the inner ones open. The wide ones are the energy model's, and the rest the class's."""
    core, cycle = load(teacher, "B", warn=False), np.cos(np.linspace(0, 2 * np.pi, 200, endpoint=False))
    curves = without_impossible_tails(steel.train.curves)[0]
    for B in (peak * cycle for peak in INNER_LOOPS):
        core.reset()
        curves.append(Curve(core.run(np.tile(B, 2), 1e-3).H[len(B) :], B, "loop"))
    labelled = "loops of 0.8 to 1.5 T"
    if max(curve.x.max() for curve in curves) < TAIL_FIELDS[0]:
        labelled += " and its way to saturation"
        curves.append(Curve(TAIL_FIELDS, load(teacher, warn=False).run(TAIL_FIELDS, 1e-3).B, "commutation"))
    data = Measurements(tuple(curves), material_class=class_key(steel.material_class), thickness=_thickness(grade))
    notes = (*steel.notes, f"Its {labelled} are model-labelled, by energy:{grade}.")
    return MakersMaterial(grade, data, steel.credit, notes, steel.data)


def materials(data: Path, shipped: Path) -> Iterator[MakersMaterial]:
    """All that have no measured model with a network. `shipped` holds the energy models."""
    measured = {path.stem for path in (data / "ferrite_loss").glob("*.npz")}
    yield from (
        makers_ferrite(data, name) for name in grades_in(data / "ferrite_makers/loss.csv") if name not in measured
    )
    tabled = grades_in(data / "steel_makers/loss.csv")
    yield from (makers_steel(data, grade) for grade in tabled)
    for grade, steel in energy.steels(data).items():
        if grade not in (*tabled, "NO20"):
            yield steel_of_loops(grade, steel, shipped / "energy" / f"{grade}.onnx")
    yield from catalogue_materials()
