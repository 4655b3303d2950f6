"""The shipped loss models beside mag-net-hub and iGSE: accuracy on the test rows, and speed.

    pip install --no-deps --target peers mag-net-hub==0.0.11 "pandas<3" pytz joblib tqdm
    PYTHONPATH=peers OMP_NUM_THREADS=1 python benchmarks/loss_peers.py DATA [--only accuracy|speed]

mag-net-hub needs an older pandas, so both go in a folder of their own, which only this run sees. It was trained on
these measurements, test rows included, at 1024 samples. Here it gets them interpolated from 128.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from igse import by_temperature
from magnethub.loss import LossModel
from timing import best_times, print_table

from hystfmu import OutOfRangeWarning, core_loss
from hystfmu.floats import Array
from hystfmu.training.data import Measurements, Periods
from hystfmu.training.families.loss.shapes import idealised, sampled_anew
from hystfmu.training.library.ferrites import ferrites
from hystfmu.training.library.figures import p95

TEAMS = ("paderborn", "sydney")
BATCH, REPEATS = 256, 10
# Samples and start, as a share of the period.
GRIDS = {
    "started 37 samples later": (128, 37 / 128),
    "started half a sample later": (128, 0.5 / 128),
    "1024 samples": (1024, 0.0),
    "333 samples, another start": (333, 0.3),
    "100 samples, another start": (100, 0.3),
    "64 samples": (64, 0.0),
}


def peer(team: str, material: str, rows: Periods) -> Array:
    model = LossModel(material, team)
    blocks = map(rows.rows, np.array_split(np.arange(len(rows)), 1 + len(rows) // BATCH))
    samples = model.mdl.expected_seq_len
    return np.concatenate([model(sampled_anew(each.B, samples), each.f, each.T_degC)[0].ravel() for each in blocks])


def ours(material: str, rows: Periods, B: Array) -> Array:
    return np.asarray(core_loss(material, B, rows.f, rows.T_degC, rows.H_dc))


def accuracy(materials: dict[str, Measurements]) -> None:
    figures, misses, changes = [], [], []
    for name, measurements in materials.items():
        train, test = measurements.split()
        plain, *biased = test.periods
        P = [ours(name, rows, rows.B) for rows in test.periods]
        rivals = [*(peer(team, name, plain) for team in TEAMS), by_temperature(train.periods[0], plain)]
        own, paderborn, sydney, igse, drawn = (
            p95(each, plain.P) for each in (P[0], *rivals, ours(name, plain, idealised(plain.B)))
        )
        bias = p95(P[1], biased[0].P) if biased else np.nan
        figures.append([own, paderborn, sydney, min(paderborn, sydney), igse, drawn, bias])
        misses.append(P[0] / plain.P - 1)
        for rows, before in zip(test.periods, P, strict=True):
            waves = [sampled_anew(rows.B, *grid) for grid in GRIDS.values()]
            changes.append((rows.ideal, np.abs([ours(name, rows, B) / before - 1 for B in waves])))

    labelled = zip([*materials, "mean"], [*figures, np.nanmean(figures, axis=0)], strict=True)
    print_table(
        ["p95", "hystfmu", "Paderborn", "Sydney", "better of both", "iGSE", "hystfmu, ideal B", "hystfmu, bias"],
        [[name, *("" if np.isnan(each) else f"{each:.2%}" for each in row)] for name, row in labelled],
    )
    print(f"Test rows within ±10%: {np.mean(np.abs(np.concatenate(misses)) <= 0.1):.2%}\n")
    columns = [GRIDS]
    for with_bias in (False, True):
        change = np.hstack([each for ideal, each in changes if ideal == with_bias])
        columns += [[f"{each:.2%}" for each in np.quantile(change, share, axis=1)] for share in (0.95, 1.0)]
    print_table(["change in loss", "p95", "largest", "p95, bias", "largest, bias"], zip(*columns, strict=True))


def speed(rows: Periods) -> None:
    B = np.ascontiguousarray(sampled_anew(rows.B, 1024))
    models, table = {team: LossModel("N87", team) for team in TEAMS}, []
    for count in (1, BATCH):
        arguments = (B[:count], rows.f[:count], rows.T_degC[:count])
        jobs = {team: partial(model, *arguments) for team, model in models.items()}
        # A lone short call after a rival's long one would time the refilling of the caches.
        jobs["hystfmu"] = lambda arguments=arguments: [core_loss("N87", *arguments) for _ in range(REPEATS)]
        times = best_times(jobs, rounds=20)
        own = times.pop("hystfmu") / REPEATS
        rivals = [f"{each / count * 1e6:,.0f} µs ({each / own:.0f} times)" for each in times.values()]
        table.append([count, f"{own / count * 1e6:.1f} µs", *rivals])
    print_table(["waveforms a call", "hystfmu, each", "Paderborn", "Sydney"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="magnethub")
    warnings.simplefilter("ignore", OutOfRangeWarning)
    torch.set_num_threads(1)
    materials = {name: replace(each, peak_field=None).own for name, each in ferrites(arguments.data).items()}
    if arguments.only != "speed":
        accuracy(materials)
    if arguments.only != "accuracy":
        speed(materials["N87"].periods[0])


if __name__ == "__main__":
    main()
