"""The families beside each other on an accelerator quadrupole, whose hysteresis is under 1% of its field.

    python benchmarks/quadrupole.py DATA [--family NAME ...] [--effort 1]

Runs 4, 5 and 7 are left out in turn. Every run follows a cycle to 165 A and back, for which run 3's first cycle
stands in. A run and its prediction are each zeroed on the first reading.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from timing import print_header, print_row

from hystfmu.export import rollout
from hystfmu.floats import Array
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import play
from hystfmu.training.readers import read
from hystfmu.training.registry import find_family

LEFT_OUT, CYCLE = (4, 5, 7), 21
Predict = Callable[[Array], Array]
Fit = Callable[[list[Curve]], Predict]


def after_the_cycle(run: Curve, first: Curve) -> Curve:
    x = np.append(first.x[: CYCLE - 1], run.x)
    y = np.append(first.y[: CYCLE - 1] - first.y[CYCLE - 1], run.y - run.y[0])
    return replace(run, x=x, y=y)


def read_runs(data: Path) -> dict[int, Curve]:
    return {n: read(data / f"quadrupole/run{n}.csv", x="I", y="GL").curves[0] for n in (3, *LEFT_OUT)}


def least_squares(features: Callable[[Array], Array], curves: list[Curve]) -> Predict:
    rows = np.concatenate([features(curve.x)[CYCLE - 1 :] for curve in curves])
    weights = np.linalg.lstsq(rows, np.concatenate([curve.y[CYCLE - 1 :] for curve in curves]))[0]
    return lambda x: features(x) @ weights


def powers(x: Array) -> Array:
    return np.vander(x / 165, 6)


def powers_and_plays(x: Array) -> Array:
    return np.hstack([powers(x), play(x, 80 * np.linspace(0.1, 1, 14) ** 2) / 165])


def family(name: str, effort: float, curves: list[Curve]) -> Predict:
    cell = find_family(name).fit(Measurements(tuple(curves)), FitOptions(effort=effort)).model
    return lambda x: rollout(cell, x[None], 1.0)["y"][0].numpy()


def left_out_errors(fit: Fit, runs: dict[int, Curve], given: dict[int, Curve]) -> list[Array]:
    """The errors in mT along each run, from a fit to the others as they are `given`."""
    errors = []
    for n in LEFT_OUT:
        run = after_the_cycle(runs[n], runs[3])
        miss = (fit([curve for other, curve in given.items() if other != n])(run.x) - run.y)[CYCLE - 1 :]
        errors.append(1000 * (miss - miss[0]))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--family", nargs="+", default=["energy", "hystrnn", "elm", "phylstm"])
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    runs = read_runs(arguments.data)
    cycled = {n: after_the_cycle(run, runs[3]) for n, run in runs.items()}
    rows = [
        ("polynomial of degree 5", partial(least_squares, powers), cycled),
        ("the same and 14 play operators", partial(least_squares, powers_and_plays), cycled),
        ("`energy`, from the bare files", partial(family, "energy", arguments.effort), runs),
        *((f"`{name}`", partial(family, name, arguments.effort), cycled) for name in arguments.family),
    ]
    print_header("RMS error in mT", *(f"run {n}" for n in LEFT_OUT), "pooled", "s of CPU a fit")
    for label, fit, given in rows:
        began = time.process_time()
        errors = left_out_errors(fit, runs, given)
        figures = [f"{np.sqrt(np.mean(each**2)):.2f}" for each in (*errors, np.concatenate(errors))]
        print_row(label, *figures, f"{(time.process_time() - began) / len(LEFT_OUT):.1f}")


if __name__ == "__main__":
    main()
