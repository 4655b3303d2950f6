"""The public measurements of the shipped ferrites, and who made them."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.figures import interpolated
from hystfmu.training.readers import read

TRANSIENT_DT = 62.5e-9
N87_PERMEABILITY = 2200
# In °C, from the makers' datasheets as collected in PyOpenMagnetics.
CURIE_POINTS = {
    "3C90": 220, "3C92": 270, "3C94": 220, "3C95": 215, "3E6": 130, "3F4": 220, "77": 200, "78": 200, "79": 225,
    "ML95S": 280, "N27": 220, "N30": 130, "N49": 240, "N87": 210, "T37": 130,
}  # fmt: skip
# By the folder or file of the data.
CREDITS = {
    "ferrite_loss": "Losses: MagNet (Serrano et al. and Li et al., IEEE Trans. Power Electronics, 2023), MIT licence; "
    "the unbiased periods as resampled by the University of Bristol's MagNet Challenge team.",
    "ferrite_datasheet.csv": "The maker's datasheet, as collected in PyOpenMagnetics, MIT licence.",
    "ferrite_peak_field": "Peak H: MagNet, computed from the permeabilities that upb-lea/materialdatabase tabulates.",
    "ferrite_transient": "Transients: MagNetX (Wang et al., APEC 2025), MIT licence.",
    "ferrite_makers": "The maker's losses and loops, as collected in OpenMagnetics/MAS (Apache 2.0 licence) and, for "
    "N87, ethz-pes/AI-mag (BSD licence).",
    "ferrite_slow": "Slow N87 sines: OpenMagnetics/MAS and ethz-pes/AI-mag.",
}


@dataclass(frozen=True)
class Ferrite:
    """One material. The tables hold training and test rows alike, and are None where nothing was measured.

    Attributes:
        plain, biased, peak_field, transients: of MagNet's ring.
        maker, slow, slow_biased, loops: of other rings.
        kin: the training rows of the makers' other tables that are laid out like its own.
    """

    name: str
    datasheet: Datasheet
    plain: Periods
    biased: Periods | None
    peak_field: Periods | None
    transients: tuple[Curve, ...]
    maker: Periods | None
    slow: Periods | None
    slow_biased: Periods | None
    loops: tuple[Curve, ...]
    kin: tuple[Periods, ...]

    @property
    def own(self) -> Measurements:
        tables = tuple(filter(None, (self.plain, self.biased, self.peak_field)))
        return Measurements(self.transients, tables, self.datasheet)

    @property
    def others(self) -> Measurements:
        return Measurements(self.loops, tuple(filter(None, (self.maker, self.slow, self.slow_biased))))

    @property
    def credit(self) -> str:
        """All the sources that it has."""
        used = (True, True, self.peak_field, self.transients, self.maker or self.loops, self.slow)
        return " ".join(credit for credit, is_used in zip(CREDITS.values(), used, strict=True) if is_used)

    def part(self, is_test: bool) -> "Ferrite":
        tables: dict[str, Any] = {
            name: each.rows(each.is_test == is_test) or None
            for name, each in vars(self).items()
            if isinstance(each, Periods)
        }
        return replace(self, transients=tuple(each for each in self.transients if each.is_test == is_test), **tables)


def ferrite(data: Path, name: str) -> Ferrite:
    def table(pattern: str, **options: object) -> Periods | None:
        return next((read(path, **options).periods[0] for path in data.glob(pattern)), None)

    sheet = read(data / "ferrite_datasheet.csv", material=name, T_curie=CURIE_POINTS[name]).datasheet
    plain = table(f"ferrite_loss/{name}.npz")
    assert sheet and plain
    peak_field = table(f"ferrite_peak_field/{name}.csv")
    maker = _makers_losses(data).get(name)
    path = data / "ferrite_makers" / "loops.csv"
    loops = read(path, material=name).curves if f"\n{name}," in path.read_text(encoding="utf-8") else ()
    windows = [read(each, dt=TRANSIENT_DT).curves for each in data.glob(f"ferrite_transient/{name}.npz")]
    return Ferrite(
        name,
        sheet,
        plain,
        table(f"ferrite_bias/{name}.npz"),
        _without_bias(peak_field) if peak_field and name == "N87" else peak_field,
        sum(windows, ()),
        maker,
        table(f"ferrite_slow/{name}_sines.csv", unit={"f": "Hz"}),
        table(f"ferrite_slow/{name}_biased.csv"),
        tuple(_under_saturation(loop, sheet) for loop in loops),
        _kin(_makers_losses(data), maker) if maker else (),
    )


@cache
def _makers_losses(data: Path) -> dict[str, Periods]:
    path = data / "ferrite_makers" / "loss.csv"
    names = pl.read_csv(path, columns=["material"]).to_series().unique(maintain_order=True)
    return {name: read(path, material=name).periods[0] for name in names}


def _kin(tables: dict[str, Periods], own: Periods) -> tuple[Periods, ...]:
    alike = (each for each in tables.values() if each is not own and each.T_degC.max() == own.T_degC.max())
    return tuple(each.rows(~each.is_test) for each in alike)


def _without_bias(rows: Periods) -> Periods:
    """N87's biased rows give the highest B and H, bias included, where all other tables give half of their swings.

    Their B counts the bias at the nominal permeability. With that taken out, the amplitudes at each bias begin at
    11 mT, as those without bias do, and the permeability falls with the bias as in similar ferrites.
    """
    assert rows.H_peak is not None
    highest = np.ptp(rows.B, axis=1) / 2
    amplitude = highest - MU0 * N87_PERMEABILITY * rows.H_dc
    return replace(rows, B=rows.B * (amplitude / highest)[:, None], H_peak=rows.H_peak - rows.H_dc)


def _under_saturation(loop: Curve, sheet: Datasheet) -> Curve:
    """Some digitised loops rise above the saturation that the same datasheet states."""
    B_sat = interpolated(sheet.B_sat, loop.T_degC or min(sheet.B_sat))
    return replace(loop, y=loop.y * min(1.0, 0.98 * B_sat / np.abs(loop.y).max()))


def ferrites(data: Path) -> dict[str, Ferrite]:
    return {path.stem: ferrite(data, path.stem) for path in sorted((data / "ferrite_loss").glob("*.npz"))}
