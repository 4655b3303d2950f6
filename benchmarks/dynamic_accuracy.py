"""The accuracy of the dynamic models, each stepped from rest to its steady state through the runtime.

    python benchmarks/dynamic_accuracy.py DATA [--hard-split [MATERIAL ...]] [--effort 0.25]

Without --hard-split it measures the shipped models on the test rows. With it, it trains those ferrites (by default all)
anew without 70 °C and without everything above 300 kHz, at `effort` times the length of the shipped models' training.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from igse import by_temperature
from loss_transfer import FREQUENCY, TEMPERATURE
from timing import print_table

import hystfmu
from hystfmu.export import export_onnx
from hystfmu.loss import resample
from hystfmu.training.data import Measurements
from hystfmu.training.evaluation import predict_loss
from hystfmu.training.families.dynamic.pretraining import pretrain
from hystfmu.training.family import FitOptions
from hystfmu.training.library import dynamic as library
from hystfmu.training.library.energy import steels
from hystfmu.training.library.loss import ferrites, p95
from hystfmu.training.readers import read

# A row counts as a sine if its fundamental holds this share of the energy of dB/dt.
SINE = 0.99
PERIODS = 16


def print_figures(header: list[str], figures: dict[str, list[float]]) -> None:
    rows = [*figures.items(), ("mean", np.nanmean(list(figures.values()), axis=0))]
    print_table(header, [[name, *("" if np.isnan(x) else f"{x:.1%}" for x in row)] for name, row in rows])


def sine_field_error(model: str, path: Path) -> float:
    """The mean of RMS(error)/RMS(H) over the test rows that are sines, with the model's H band-limited as theirs is."""
    with np.load(path) as file:
        B, H, f, T, is_test = (file[name] for name in ("B", "H", "f", "T_degC", "is_test"))
    power = np.abs(np.fft.rfft(B) * np.arange(B.shape[1] // 2 + 1)) ** 2
    keep = is_test & (power[:, 1] > SINE * power.sum(axis=1))
    fine = resample(B[keep].astype(float), 240)
    drive = np.tile(fine, PERIODS)
    core = hystfmu.load(model, batch=len(fine), T_degC=T[keep])
    core.step(fine[:, -1], core.model.spec.settle)
    dt = np.broadcast_to(1 / (240 * f[keep, None]), drive.shape)
    modelled = resample(core.run(drive, dt, outputs=["H"]).H[:, -240:], B.shape[1])
    return float(np.mean(np.linalg.norm(modelled - H[keep], axis=1) / np.linalg.norm(H[keep], axis=1)))


def shipped(data: Path, materials: dict[str, Measurements]) -> None:
    figures, quantities = {}, ["initial permeability", "saturation", "coercivity", "remanence"]
    for name, each in materials.items():
        model, waves = f"dynamic:{name}", data / "ferrite_bh24" / f"{name}.npz"
        losses = [p95(predict_loss(model, rows), rows.P) for rows in each.split()[1].periods]
        assert each.datasheet
        sheet = library.datasheet_errors(model, each.datasheet)
        field = sine_field_error(model, waves) if waves.exists() else np.nan
        figures[name] = [*[*losses, np.nan][:2], field, *(sheet.get(quantity, np.nan) for quantity in quantities)]
    print_figures(["ferrite", "loss, p95", "with bias, p95", "H on sines", *quantities], figures)

    windows = read(data / "ferrite_transient" / "3C90.npz", dt=library.TRANSIENT_DT).split()[1].curves
    errors = {str(known): [library.transient_error("dynamic:3C90", windows, known)] for known in library.PRIMED_ON}
    print_figures(["3C90 transients, samples primed on", "RMS error of H"], errors)
    error = library.steel_error("dynamic:NO20", steels(data)["NO20"].test)
    print_table(["steel", "second stack's loss from 0.3 T, p95"], [["NO20", f"{error:.1%}"]])


def hard_split(materials: dict[str, Measurements], effort: float) -> None:
    kept, figures = [], {}
    for each in materials.values():
        rows = each.split()[0].periods[0]
        kept.append(replace(each, periods=(rows.rows((rows.T_degC != TEMPERATURE) & (rows.f < FREQUENCY)),)))
    shared = pretrain(kept, FitOptions(effort=effort * len(kept) / 15))
    for (name, each), seen, cell in zip(materials.items(), kept, shared, strict=True):
        test = each.split()[1].periods[0]
        with TemporaryDirectory() as folder:
            P = predict_loss(export_onnx(library.specialise(cell, seen, effort).model, Path(folder, "m.onnx")), test)
        new_T, new_f = test.T_degC == TEMPERATURE, test.f >= FREQUENCY
        parts, rival = (~new_T & ~new_f, new_T & ~new_f, new_f), by_temperature(seen.periods[0], test)
        figures[name] = [p95(guess[part], test.P[part]) for guess in (P, rival) for part in parts]
    labels = ["seen", f"{TEMPERATURE:g} °C", f"above {FREQUENCY / 1e3:g} kHz"]
    print_figures(["p95", *labels, *(f"iGSE, {label}" for label in labels)], figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hard-split", nargs="*", metavar="MATERIAL")
    parser.add_argument("--effort", type=float, default=0.25)
    arguments = parser.parse_args()
    materials = ferrites(arguments.data)
    if arguments.hard_split is None:
        shipped(arguments.data, materials)
    else:
        hard_split({name: materials[name] for name in arguments.hard_split or materials}, arguments.effort)


if __name__ == "__main__":
    main()
