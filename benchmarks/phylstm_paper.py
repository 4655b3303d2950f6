"""PhyLSTM on a timed Bouc–Wen magnet: beside a plain LSTM on unseen cycles, and as an inverse beside a polynomial.

    python benchmarks/phylstm_paper.py [--seed 0] [--plot FILE]

The method's note publishes no error, so the plain LSTM is the figure to beat. It has the same size, optimiser,
windows and number of steps, and is given the current's rate too.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.polynomial import Polynomial
from timing import print_header, print_row

import hystfmu
from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.descent import descend
from hystfmu.training.families.phylstm.fitting import ITERATIONS, SCHEDULE, adam_group, batch_rows
from hystfmu.training.families.phylstm.ticks import cut_into_windows
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import magnet, magnet_cycles
from hystfmu.training.records import DriveRecord
from hystfmu.training.registry import find_family

DT, UNITS, DEGREE = 0.01, 32, 7
NOISE = 2e-5  # T, on the field that the models learn from
FITS = {"`phylstm`": ("phylstm", {}), "`phylstm`, `physics=0`": ("phylstm", {"physics": 0}), "`elm`": ("elm", {})}


def plain_lstm(training: Curve, current: Array, seed: int) -> Array:
    torch.manual_seed(seed)
    lstm, head = torch.nn.LSTM(2, UNITS, batch_first=True), torch.nn.Linear(UNITS, 1)
    x, y = training.x, training.y

    def scaled(drive: torch.Tensor, move: torch.Tensor) -> torch.Tensor:
        return torch.stack([(drive - x.mean()) / x.std(), move / np.diff(x).std()], dim=-1).float()

    windows = cut_into_windows([DriveRecord(x, y, training.t, np.ones(len(x), dtype=bool))], DT, 0.0, "cpu")
    inputs, target = scaled(windows.x, windows.move), ((windows.y - y.mean()) / y.std()).float()
    ends = torch.zeros(2, len(inputs), UNITS)

    def cost(iteration: int) -> torch.Tensor:
        rows = batch_rows(len(inputs), seed, iteration)
        hidden, last = lstm(inputs[rows], tuple(ends[:, None, rows - 1] * windows.follows[rows, None]))
        ends[:, rows] = torch.cat(last).detach()
        error = (head(hidden)[..., 0] - target[rows])[windows.scored[rows]]
        return error.square().mean()

    groups = [adam_group([*lstm.parameters(), *head.parameters()])]
    descend("network", groups, cost, ITERATIONS, FitOptions(seed), schedule=SCHEDULE, error=lambda: np.nan)
    # It rests at zero first, as in training.
    drive = torch.tensor(np.pad(current, (100, 0)))
    with torch.no_grad():
        return y.mean() + y.std() * head(lstm(scaled(drive, drive.diff(prepend=drive[:1])))[0])[100:, 0].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    seed = arguments.seed
    x, t = magnet_cycles(100, seed, DT)
    training = Curve(x, magnet(x, t) + np.random.default_rng(seed).normal(0, NOISE, len(x)), "sequence", False, t)
    current, t = magnet_cycles(40, seed + 1000, DT)
    # The wanted field has the shape of the unseen cycles: straight ramps and flat plateaus.
    field, wanted = magnet(current, t), 0.93e-3 * current

    errors: dict[str, tuple[Array, Array | None]] = {}
    print_header("RMS error in mT", "unseen cycles", "field under inverse compensation", "s of CPU to fit")

    def row(label: str, seconds: float, predicted: Array, commanded: Array | None) -> None:
        errors[label] = 1e3 * (predicted - field), None if commanded is None else 1e3 * (magnet(commanded, t) - wanted)
        figures = ["" if error is None else f"{np.sqrt(np.mean(error**2)):.3f}" for error in errors[label]]
        print_row(label, *figures, f"{seconds:.0f}")

    forward, calibration = Polynomial.fit(x, training.y, DEGREE), Polynomial.fit(training.y, x, DEGREE)
    row("polynomial", 0, forward(current), calibration(wanted))
    began = time.process_time()
    predicted = plain_lstm(training, current, seed)
    row("plain LSTM", time.process_time() - began, predicted, None)
    for label, (family, settings) in FITS.items():
        began = time.process_time()
        model = find_family(family).fit(Measurements((training,)), FitOptions(seed, settings=settings)).model
        seconds = time.process_time() - began
        with tempfile.TemporaryDirectory() as folder:
            core = hystfmu.load(export_onnx(model, Path(folder, "magnet.onnx")))
        row(label, seconds, core.run(current, DT).y, core.twin("y").run(wanted, DT).x)

    if arguments.plot:
        figure, shown = Figure(figsize=(10, 7), layout="constrained"), t < 8
        top, middle, bottom = figure.subplots(3, sharex=True)
        top.plot(t[shown], current[shown], "k")
        top.set(ylabel="current in A", title="Unseen cycles")
        for panel, column, rival in ((middle, 0, "plain LSTM"), (bottom, 1, "polynomial")):
            for label, colour in ((rival, "C0"), ("`phylstm`", "C3")):
                panel.plot(t[shown], np.asarray(errors[label][column])[shown], colour, label=label.strip("`"))
            panel.legend(loc="upper right")
        middle.set(ylabel="error of the model in mT")
        bottom.set(ylabel="error under compensation in mT", xlabel="t in s")
        figure.savefig(arguments.plot, dpi=80)


if __name__ == "__main__":
    main()
