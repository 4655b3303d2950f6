"""The HystRNN paper's experiments: its cell, RNN, LSTM and GRU as published, beside the hystrnn family.

    python benchmarks/hystrnn_paper.py DATA [--state reset|carried] [--epochs N] [--no-family] [--plot FILE.png]

The published networks learn (H, previous B) -> B on major.csv, and then run on their own B from each test curve's
first one. The paper's equations carry the hidden state from sample to sample, but its code resets it at every sample.
The family is fitted with default settings, and gets H alone.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from no27 import CURVES, PUBLISHED_T, evaluate, on_another_grid, read_curve, stepped
from timing import print_table
from torch import Tensor, nn

from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.training.families.hystrnn import FAMILY
from hystfmu.training.families.hystrnn.oscillator import Oscillator
from hystfmu.training.family import FitOptions
from hystfmu.training.readers import read

UNITS, DELTA, RATE = 32, 0.05, 0.01
State = tuple[Tensor, Tensor] | None
# For each test curve: the predicted B on the file's grid of H, and on another.
Predictions = dict[str, tuple[Array, Array]]


class PublishedCell(nn.Module):
    """The undamped oscillator, called as torch's recurrent layers are."""

    def __init__(self) -> None:
        super().__init__()
        self.oscillator = Oscillator(UNITS, DELTA, damping=0.0)

    def forward(self, inputs: Tensor, state: State = None) -> tuple[Tensor, State]:
        y, z = state or inputs.new_zeros(2, inputs.shape[1], UNITS)
        positions = []
        for u in inputs:
            y, z = self.oscillator(u, y, z)
            positions.append(y)
        return torch.stack(positions), (y, z)


LAYERS = {name: partial(getattr(nn, name), 2, UNITS) for name in ("RNN", "LSTM", "GRU")} | {"HystRNN": PublishedCell}


def published(name: str, folder: Path, carried: bool, epochs: int) -> Predictions:
    torch.manual_seed(0)
    layer, read_out = LAYERS[name](), nn.Linear(UNITS, 1)
    major = np.stack(read_curve(folder, "major"), 1)
    middle, half = (major.max(0) + major.min(0)) / 2, np.ptp(major, axis=0) / 2
    H, B = torch.tensor((major - middle) / half, dtype=torch.float32).T
    inputs = torch.stack([H[1:], B[:-1]], 1).unsqueeze(1 if carried else 0)
    optimiser = torch.optim.Adam([*layer.parameters(), *read_out.parameters()], RATE, fused=True)
    for _ in range(epochs):
        optimiser.zero_grad()
        nn.functional.mse_loss(read_out(layer(inputs)[0]).flatten(), B[1:]).backward()
        optimiser.step()

    @torch.no_grad()
    def closed_loop(first: float, H: Array) -> Array:
        B, state = [(first - middle[1]) / half[1]], None
        for field in (H[1:] - middle[0]) / half[0]:
            hidden, state = layer(torch.tensor([[[field, B[-1]]]], dtype=torch.float32), state if carried else None)
            B.append(read_out(hidden).item())
        return middle[1] + half[1] * np.array(B)

    predictions = {}
    for curve in CURVES:
        fields, truth = read_curve(folder, curve)
        predict = partial(closed_loop, truth[0])
        predictions[curve] = predict(fields), on_another_grid(predict)(fields)
    return predictions


def family(folder: Path) -> Predictions:
    cell = FAMILY.fit(read(folder / "major.csv"), FitOptions()).model
    with tempfile.TemporaryDirectory() as scratch:
        predict = stepped(export_onnx(cell, Path(scratch) / "model.onnx"))
        own, other = evaluate(predict, folder), evaluate(on_another_grid(predict), folder)
    return {curve: (own[curve][2], other[curve][2]) for curve in CURVES}


def metrics(B: Array, predicted: Array, regridded: Array) -> dict[str, float]:
    error = predicted - B
    return {
        # As in the paper's tables, no root is taken.
        "relative L2, squared": float(error @ error / (B @ B)),
        "explained variance": float(1 - error.var() / B.var()),
        "maximum error, T": float(np.abs(error).max()),
        "mean absolute error, T": float(np.abs(error).mean()),
        "the same on another grid": float(np.abs(regridded - B).mean()),
    }


def print_scores(table: pd.DataFrame) -> None:
    print_table(["Model", *table.columns], ([name, *map("{:.3f}".format, row)] for name, row in table.iterrows()))


def plot(results: dict[tuple[Path, str], Predictions], path: Path) -> None:
    folders = len({folder for folder, _ in results})
    figure = Figure(figsize=(2.3 * len(results) / folders, 2.1 * folders), layout="constrained")
    grid = figure.subplots(folders, len(results) // folders, sharex=True, sharey=True, squeeze=False)
    for axes, ((folder, model), predictions) in zip(grid.flat, results.items(), strict=True):
        axes.plot(*read_curve(folder, "major"), color="0.8", label="training")
        for index, (curve, (predicted, _)) in enumerate(predictions.items()):
            H, B = read_curve(folder, curve)
            axes.plot(H, B, "k", linewidth=0.7, label=None if index else "test")
            axes.plot(H, predicted, "C3", linewidth=0.7, label=None if index else "model")
        axes.set(title=f"{model}, {folder.name}", xlim=(-150, 150), ylim=(-1.8, 1.8), xlabel="H (A/m)", ylabel="B (T)")
        axes.label_outer()
    axes.legend(loc="lower right", fontsize="x-small")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--state", choices=["reset", "carried"], default="reset")
    parser.add_argument("--epochs", type=int, default=10_000)
    parser.add_argument("--family", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    results = {}
    for folder in sorted((arguments.data / "no27_preisach").glob("exp*")):
        for name in LAYERS:
            results[folder, name] = published(name, folder, arguments.state == "carried", arguments.epochs)
        if arguments.family:
            results[folder, "hystfmu"] = family(folder)
    scores = pd.DataFrame(
        {"model": model, "experiment": folder.name} | metrics(read_curve(folder, curve)[1], *predicted)
        for (folder, model), predictions in results.items()
        for curve, predicted in predictions.items()
    )
    print(f"Means over the test curves. State {arguments.state}, {arguments.epochs} epochs.\n")
    print_scores(scores.groupby("model", sort=False).mean(numeric_only=True))
    print(f"Mean absolute error in T. The paper gives {PUBLISHED_T} T over all three for its cell.\n")
    print_scores(scores.pivot_table("mean absolute error, T", "model", "experiment", sort=False))
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
