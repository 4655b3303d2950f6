"""How the loss predictor does on what it has not seen: a temperature, higher frequencies, and whole ferrites.

    python benchmarks/loss_transfer.py DATA [--only split|ferrites] [--effort 0.15]

Both parts train the shared networks anew, at `effort` times the length of the shipped models' training.
The hard split leaves out 70 °C and everything above 300 kHz. The second part leaves out three ferrites at a time,
and fits each as `hystfmu fit loss` does, to 200 random training rows without bias.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from igse import by_temperature
from timing import print_table

from hystfmu.floats import Array
from hystfmu.training.data import Periods
from hystfmu.training.families.loss.fitting import adapt, as_new_ferrite, permeability_at_room
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.rows import gather
from hystfmu.training.family import FitOptions
from hystfmu.training.library.ferrites import Ferrite, ferrites
from hystfmu.training.library.figures import p95
from hystfmu.training.library.loss import train_networks

TEMPERATURE, FREQUENCY, FOLDS, ROWS = 70.0, 3e5, 5, 200


@torch.no_grad()
def predict(model: LossModel, rows: Periods) -> Array:
    inputs = {name: torch.tensor(getattr(rows, name)) for name in ("f", "T_degC", "H_dc")}
    return model(torch.tensor(rows.B), inputs).numpy()


def hard_split(materials: dict[str, Ferrite], effort: float) -> None:
    kept = []
    for each in materials.values():
        rows = each.part(is_test=False).plain
        rows = rows.rows((rows.T_degC != TEMPERATURE) & (rows.f < FREQUENCY))
        kept.append(replace(each, plain=rows, biased=None, peak_field=None))
    shared, figures = train_networks(kept, FitOptions(effort=effort)), []
    for index, (each, trained_on) in enumerate(zip(materials.values(), kept, strict=True)):
        test = each.part(is_test=True).plain
        new_T, new_f = test.T_degC == TEMPERATURE, test.f >= FREQUENCY
        predictions = predict(shared.only(index, {}), test), by_temperature(trained_on.plain, test)
        parts = (~new_T & ~new_f, new_T & ~new_f, new_f)
        figures.append([[p95(P[part], test.P[part]) for P in predictions] for part in parts])
    labels = ["conditions seen in training", f"{TEMPERATURE:g} °C", f"above {FREQUENCY / 1e3:g} kHz"]
    means, worst = np.mean(figures, axis=0), np.max(figures, axis=0)
    print_table(
        ["test rows", "mean p95", "worst ferrite", "iGSE, mean p95"],
        [
            [label, f"{a[0]:.1%}", f"{b[0]:.1%}", f"{a[1]:.1%}"]
            for label, a, b in zip(labels, means, worst, strict=True)
        ],
    )


def new_ferrites(materials: dict[str, Ferrite], effort: float) -> None:
    figures = {}
    for fold in range(FOLDS):
        left_out = list(materials)[fold::FOLDS]
        known = [each for name, each in materials.items() if name not in left_out]
        shared = train_networks(known, FitOptions(effort=effort))
        for name in left_out:
            training, test = materials[name].own.split()
            pool, plain = training.periods[0], test.periods[0]
            began = time.process_time()
            rows = gather([[pool.rows(np.random.default_rng(0).permutation(len(pool))[:ROWS])]], seed=0)
            nearest, is_like = as_new_ferrite(shared, rows, permeability_at_room(training.datasheet))
            if not is_like:
                print(f"{name} needs the setting prior=ferrite")
            model = adapt(nearest, rows, FitOptions())
            figures[name] = [p95(predict(model, plain), plain.P), time.process_time() - began]
    labelled = [*sorted(figures.items()), ("mean", np.mean(list(figures.values()), axis=0))]
    print_table(
        ["left out", f"p95 from {ROWS} rows", "CPU time"],
        [[name, f"{error:.1%}", f"{seconds:.0f} s"] for name, (error, seconds) in labelled],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["split", "ferrites"])
    parser.add_argument("--effort", type=float, default=0.15)
    arguments = parser.parse_args()
    materials = ferrites(arguments.data)
    if arguments.only in (None, "split"):
        hard_split(materials, arguments.effort)
    if arguments.only in (None, "ferrites"):
        new_ferrites(materials, arguments.effort)


if __name__ == "__main__":
    main()
