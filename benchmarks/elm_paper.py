"""The elm beside its paper and beside Prandtl–Ishlinskii models: actuators, the frequency sweep, and size.

    python benchmarks/elm_paper.py DATA [--only actuators|sweep|size] [--plot FILE]

Every figure of ours comes from a fit with default settings, exported and run on the native engine.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import lsq_linear
from timing import print_header, print_row

import hystfmu
from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.families.elm import FAMILY
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import play, prandtl_ishlinskii
from hystfmu.training.readers import read

TRAINING_SHARE = 0.7
PUBLISHED_SWEEP = {10: 0.0930, 20: 0.0157, 30: 0.0247, 40: 0.0750}


def rms(*errors: Array) -> float:
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def elm(training: list[Curve], *drives: Curve) -> list[Array]:
    model = FAMILY.fit(Measurements(tuple(training)), FitOptions()).model
    with tempfile.TemporaryDirectory() as folder:
        core = hystfmu.load(export_onnx(model, Path(folder, "elm.onnx")))
    responses = []
    for curve in drives:
        core.reset()
        dt = 0.0 if curve.t is None else np.append(model.spec.settle, np.diff(curve.t))
        responses.append(core.run(curve.x, dt).y)
    return responses


def fitted_prandtl_ishlinskii(training: list[Curve], x: Array) -> tuple[Array, Array]:
    """A line and 30 operators with evenly spaced thresholds: with free weights, and with weights of one sign."""
    drives = [curve.x for curve in training]
    thresholds = np.abs(np.concatenate(drives)).max() * np.arange(1, 31) / 31
    *fitted, asked = (np.column_stack([play(each, thresholds), each, np.ones_like(each)]) for each in (*drives, x))
    Q, R = np.linalg.qr(np.vstack(fitted))
    target, free = Q.T @ np.concatenate([curve.y for curve in training]), np.full(32, np.inf)
    zero = np.append(np.zeros(30), free[:2])
    signed = [lsq_linear(R, target, bounds, method="bvls") for bounds in ((-zero, free), (-free, zero))]
    return asked @ np.linalg.lstsq(R, target)[0], asked @ min(signed, key=lambda result: result.cost).x


def head_of(curve: Curve) -> Curve:
    n = int(TRAINING_SHARE * len(curve.x))
    return replace(curve, x=curve.x[:n], y=curve.y[:n], t=None if curve.t is None else curve.t[:n])


def misses(curves: list[Curve]) -> list[Array]:
    """The errors of the elm and of both rivals over the ends of `curves`, each fitted once to all their heads."""
    heads, errors = [head_of(curve) for curve in curves], []
    for curve, head, y in zip(curves, heads, elm(heads, *curves), strict=True):
        errors.append((np.array([y, *fitted_prandtl_ishlinskii(heads, curve.x)]) - curve.y)[:, len(head.x) :])
    return list(np.hstack(errors))


def actuators(data: Path, panels: list[Axes]) -> None:
    folder = data / "actuators"
    groups = {
        "damper": [read(path, x="displacement", y="force").curves[0] for path in sorted(folder.glob("damper_*.csv"))],
        "timber": list(read(folder / "timber_connection.csv", x=2, y=1).curves),
        "piezo": list(read(folder / "piezo_1Hz.csv", t=2, x=4, y=3).curves),
    }
    print_header(
        "RMS error on the last 30%", "`elm`", "PI, free weights", "PI, one sign", "`elm`/free", "`elm`/one sign"
    )

    def row(label: str, *errors: float) -> None:
        figures = [f"{error:.3g}" for error in errors] + [f"{errors[0] / other:.2f}" for other in errors[1:]]
        print_row(label, *figures)

    for (name, curves), panel in zip(groups.items(), panels, strict=True):
        errors = [misses([curve]) for curve in curves]
        for curve, each in zip(curves, errors, strict=True):
            row(Path(curve.source).stem, *map(rms, each))
        if len(curves) > 1:
            row(f"{name}, pooled", *(rms(*each) for each in zip(*errors, strict=True)))
            row(f"{name}, one fit to all records", *map(rms, misses(curves)))
        first, (ours, _, rival) = curves[0], errors[0]
        x, y = first.x[-len(ours) :], first.y[-len(ours) :]
        for miss, colour, label in ((0, "k", "measured"), (rival, "C0", "PI, one sign"), (ours, "C3", "elm")):
            panel.plot(x, y + miss, colour, lw=0.7, label=label)
        panel.set(title=f"{name}, last 30%", xlabel=f"x {first.x_unit}", ylabel=f"y {first.y_unit}")
    panels[0].legend()


def generated(t: Array, turns: Array) -> Curve:
    """The paper gives neither its amplitude nor its generator's parameters. These make a response of about ±5."""
    x = 5 * np.sin(2 * np.pi * turns)
    y = prandtl_ishlinskii(x, 0.25 * np.arange(8), 0.4 * 0.7 ** np.arange(8), t, lag=4e-4)
    return Curve(x, y, "sequence", magnetic=False, t=t)


def swept(samples: int) -> Curve:
    t = np.linspace(0, 1, samples)
    return generated(t, 10 * t + 15 * t**2)


def sweep(panel: Axes) -> None:
    training = swept(10_001)
    times = {f: np.arange(round(4e4 / f)) * 1e-4 for f in PUBLISHED_SWEEP}
    tests = [generated(t, f * t) for f, t in times.items()]
    print()
    print_header("RMS error after a 10–40 Hz sweep", "`elm`", "of the range", "published", "PI, free weights")
    for (f, published), curve, y in zip(PUBLISHED_SWEEP.items(), tests, elm([training], *tests), strict=True):
        error, linear = rms(y - curve.y), rms(fitted_prandtl_ishlinskii([training], curve.x)[0] - curve.y)
        print_row(f"{f} Hz", f"{error:.4f}", f"{error / np.ptp(curve.y):.2%}", f"{published:.4f}", f"{linear:.4f}")
        panel.plot(curve.x, curve.y, "k", lw=0.7)
        panel.plot(curve.x, y, "C3--", lw=0.7)
    panel.set(title="10, 20, 30 and 40 Hz after a sweep", xlabel="x", ylabel="y")


def size() -> None:
    print()
    print_header("Fit", "s of CPU", "peak memory of the process in GB", "published")
    for label, samples, settings, published in (
        ("452 samples, 5000 operators", 452, {"operators": 5000, "beta_max": 50, "tau": 0}, "15 s"),
        ("50,000 samples, default settings", 50_000, {}, ""),
    ):
        data, began = Measurements((swept(samples),)), time.process_time()
        FAMILY.fit(data, FitOptions(settings=settings))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print_row(label, f"{time.process_time() - began:.1f}", f"{memory:.2f}", published)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["actuators", "sweep", "size"])
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    figure = Figure(figsize=(10, 7), layout="constrained")
    *panels, last = figure.subplots(2, 2).flat
    if arguments.only in (None, "actuators"):
        actuators(arguments.data, panels)
    if arguments.only in (None, "sweep"):
        sweep(last)
    if arguments.only in (None, "size"):
        size()
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=80)


if __name__ == "__main__":
    main()
