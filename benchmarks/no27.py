"""Inner loops from a major loop alone, on the NO27 experiments of the HystRNN paper, for any family.

    python benchmarks/no27.py DATA [--family energy] [--plot FILE.png]

Each model is fitted with default settings on major.csv. It is then driven by H alone from the demagnetised state:
through history.csv for the two reversal curves, and through each minor loop.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from timing import print_header, print_row

import hystfmu
from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.training.families.energy.paths import turning_points
from hystfmu.training.family import FitOptions
from hystfmu.training.readers import read
from hystfmu.training.registry import find_family

CURVES = ("forc1", "forc2", "minor1", "minor2")
PUBLISHED_T, TELLINEN_T = 0.208, 0.117

Predict = Callable[[Array], Array]


def read_curve(folder: Path, name: str) -> tuple[Array, Array]:
    H, B = pd.read_csv(folder / f"{name}.csv").to_numpy().T
    return H, B


def on_another_grid(predict: Predict) -> Predict:
    """Drive a model in equal steps of asinh(H/50 A/m), not of B, and interpolate back to the file's samples."""

    def regridded(H: Array) -> Array:
        way = np.concatenate([[0], np.abs(np.diff(np.arcsinh(H / 50))).cumsum()])
        grid = np.union1d(np.arange(0, way[-1], 0.004), way[turning_points(H)])
        return np.interp(way, grid, predict(50 * np.sinh(np.interp(grid, way, np.arcsinh(H / 50)))))

    return regridded


def evaluate(predict: Predict, folder: Path) -> dict[str, tuple[Array, Array, Array]]:
    """H, the true B and the predicted B of each test curve. `predict` starts from the demagnetised state."""
    history = predict(read_curve(folder, "history")[0])
    predicted = {"forc1": history[596:795], "forc2": history[995:]}
    predicted |= {name: predict(read_curve(folder, name)[0]) for name in CURVES[2:]}
    return {name: (*read_curve(folder, name), predicted[name]) for name in CURVES}


def mean_absolute_errors(predict: Predict, folder: Path) -> list[float]:
    return [float(np.abs(B - predicted).mean()) for _, B, predicted in evaluate(predict, folder).values()]


def stepped(model: Path) -> Predict:
    return lambda H: hystfmu.load(model, drive="H", warn=False).run(H, 1e-4).B


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--family", default="energy")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    family = find_family(arguments.family)
    folders = sorted((arguments.data / "no27_preisach").glob("exp*"))
    figure = Figure(figsize=(3.3 * len(folders), 3.2), layout="constrained")

    print_header("Experiment", *CURVES, "mean", "on another grid", "fit, s of CPU")
    means = []
    for folder, axes in zip(folders, figure.subplots(1, len(folders), squeeze=False)[0], strict=True):
        began = time.process_time()
        cell = family.fit(read(folder / "major.csv"), FitOptions()).model
        seconds = time.process_time() - began
        with tempfile.TemporaryDirectory() as scratch:
            predict = stepped(export_onnx(cell, Path(scratch) / "model.onnx"))
            errors, curves = mean_absolute_errors(predict, folder), evaluate(predict, folder)
            means.append((np.mean(errors), np.mean(mean_absolute_errors(on_another_grid(predict), folder))))
        print_row(folder.name, *(f"{error:.3f}" for error in (*errors, *means[-1])), f"{seconds:.0f}")
        axes.plot(*read_curve(folder, "major"), color="0.75", label="training")
        for index, (H, B, predicted) in enumerate(curves.values()):
            axes.plot(H, B, "k", linewidth=0.8, label=None if index else "test")
            axes.plot(H, predicted, "C3--", linewidth=0.8, label=None if index else arguments.family)
        axes.set(title=folder.name, xlim=(-120, 120), xlabel="H (A/m)", ylabel="B (T)")
    mean, regridded = np.mean(means, axis=0)
    print(f"\nMean absolute error: {mean:.3f} T, and {regridded:.3f} T on another grid.")
    print(f"Published: {PUBLISHED_T} T. Tellinen's model: {TELLINEN_T} T.")
    if arguments.plot:
        axes.legend(loc="lower right")
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
