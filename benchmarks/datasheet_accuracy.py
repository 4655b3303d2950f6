"""How well models do that know only a maker's data: on the maker's test rows, and on measured waveforms.

python benchmarks/datasheet_accuracy.py DATA
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import igse
import numpy as np
from timing import print_table

from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.shipped import shipped_models
from hystfmu.spec import MEASURED
from hystfmu.training.data import Measurements, Periods
from hystfmu.training.evaluation import predict_loss
from hystfmu.training.families.dynamic import FAMILY
from hystfmu.training.family import FitOptions
from hystfmu.training.library import figures, makers
from hystfmu.training.misses import datasheet_figures
from hystfmu.training.readers import read

JUDGED = ("3C90", "3C94", "3C95", "3F4", "N49", "N87")
# The measured ring CH467160 is of this material.
POWDER = "openmagnetics:CSC High Flux 160"
DEPARTURES = (0.0, 0.1, 0.2)


def fitted(data: Measurements, folder: str) -> Path:
    return export_onnx(FAMILY.fit(data, FitOptions()).model, Path(folder, f"{id(data)}.onnx"))


def levelled(predicted: Array, rows: Periods) -> float:
    """The p95, after the one factor that makes the median right."""
    return figures.p95(predicted / np.median(predicted / rows.P), rows.P)


def against_igse(name: str, model: Path, maker: Periods, measured: Periods) -> list[str]:
    """iGSE is fitted to the same maker's rows: to all of them, and to those within the measured frequencies."""
    maker = replace(maker, T_degC=np.nan_to_num(maker.T_degC, nan=25.0))
    near = maker.rows((maker.f >= 0.45 * measured.f.min()) & (maker.f <= 2.2 * measured.f.max()))
    within = maker.rows((maker.f >= 0.9 * measured.f.min()) & (maker.f <= 1.1 * measured.f.max()))
    predicted = predict_loss(model, measured)
    rivals = [igse.by_temperature(rows, measured) for rows in (maker, within if np.ptp(within.f) else near)]
    errors = [levelled(each, measured) for each in (predicted, *rivals)]
    level = np.median(predicted / measured.P)
    return [name, str(len(measured)), f"{level:.2f}", *(f"{e:.0%}" for e in errors), f"{errors[0] / errors[1]:.2f}"]


def against_own_ring(name: str, model: Path, measured: Periods) -> list[str]:
    """What is left if the effect of a period's shape is known: the fit to the table over the ring, both on sines.

    The ring's sines come from its `loss` model. A model that departs from the table by at most the share e can lower
    the high rows by 1 − e, and raise the median by 1 + e. That bounds its p95 from below.
    """
    sines = replace(measured, B=measured.amplitudes[:, None] * np.sin(2 * np.pi * np.arange(128) / 128))
    gap = predict_loss(model, sines) / predict_loss(f"loss:{name}", sines)
    high = np.percentile(gap, 95) / np.median(gap)
    return [name, *(f"{max(high * (1 - e) / (1 + e) - 1, 0):.0%}" for e in DEPARTURES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    from_makers = {each.name for each in shipped_models() if each.evidence not in (MEASURED, "")}
    ratios, rows, floors = {}, [], []
    with TemporaryDirectory() as folder:
        for name in makers.grades_in(data / "ferrite_makers/loss.csv"):
            train, test = makers.makers_ferrite(data, name).data.split()
            model = f"dynamic:{name}" if f"dynamic:{name}" in from_makers else fitted(train, folder)
            ratios[name] = predict_loss(model, test.periods[0]) / test.periods[0].P
            if name in JUDGED:
                ring = read(data / f"ferrite_loss/{name}.npz").periods[0]
                rows.append(against_igse(name, model, train.periods[0], ring.rows(ring.is_test & ~ring.are_sines())))
                floors.append(against_own_ring(name, model, ring.rows(~ring.is_test & ~ring.are_sines())))
        law, ring = read(POWDER), read(data / "magnet_folder/CH467160", unit={"f": "kHz", "P": "kW/m3"}).periods[0]
        rows.append(against_igse("CH467160", fitted(law, folder), law.periods[0], ring))
    print_table(["Material", "Rows", "Level", "p95", "iGSE", "iGSE, near frequencies", "Over iGSE"], rows)
    print_table(["Least p95 with exact shapes", *(f"Within {e:.0%} of the table" for e in DEPARTURES)], floors)

    shipped = [each for name, each in ratios.items() if f"dynamic:{name}" in from_makers]
    for label, some in (("all", list(ratios.values())), ("shipped from their tables", shipped)):
        print(f"Makers' test rows of {len(some)} ferrites ({label}): p95 {figures.p95(np.concatenate(some), 1.0):.1%}")
    steels = []
    for grade in makers.grades_in(data / "steel_makers/loss.csv"):
        steel = makers.makers_steel(data, grade)
        test = steel.data.split()[1].periods[0]
        test = test.rows(test.B.max(axis=1) > figures.STEEL_LOSS_FROM_T)
        steels.append(predict_loss(f"dynamic:{steel.name}", test) / test.P)
    each = ", ".join(f"{figures.p95(ratio, 1.0):.1%}" for ratio in steels)
    print(f"Makers' test rows of the steels, from 0.3 T: p95 {figures.p95(np.concatenate(steels), 1.0):.1%} ({each})")
    powders = [each for each in makers.catalogue_materials() if each.data.material_class == "powder"]
    found = [figure for each in powders for figure in datasheet_figures(f"dynamic:{each.name}", each.data)]
    for name in ("loss", "permeability under bias"):
        print(
            f"{len(powders)} powders, largest miss of the {name}: {max(x.worst for x in found if x.name == name):.1%}"
        )


if __name__ == "__main__":
    main()
