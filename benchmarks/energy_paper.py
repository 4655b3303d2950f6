"""The three identifications of the energy-based model beside their published errors.

    python benchmarks/energy_paper.py DATA [--plot FILE.png]

The paper gives neither its anhysteretic curve nor its waveform. Here the curve is ANHYSTERETIC, known to the methods
that fit a density, and the field is 500 samples of 1.25 periods of a 12 kA/m sine, from the demagnetised state.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from timing import print_header, print_row

from hystfmu.floats import Array
from hystfmu.training.data import Curve, Measurements, loop_area
from hystfmu.training.families.energy import FAMILY, EnergyCell, neural
from hystfmu.training.families.energy.densities import DENSITIES, Density, DensitySearch
from hystfmu.training.families.energy.fitting import density_cell
from hystfmu.training.families.energy.gathering import gather_evidence
from hystfmu.training.families.energy.paths import respond
from hystfmu.training.families.energy.swarm import refine
from hystfmu.training.family import FitOptions
from hystfmu.training.readers import read

H_MAX = 12_000.0
ANHYSTERETIC = [1.6, 1500.0, 2000.0, 4000.0, 8000.0]
GUMBEL = [(1350, 800), (3700, 1100), (6300, 420)]
PUBLISHED = {"particles": (8.16, 3.53, 4.8), "swarm": (5e-6, 0.4, 0.12), "neural": (0.18, 0.17, 0.05)}


def gumbel_curve(location: float, scale: float) -> Curve:
    density, p = Density("gumbel", H_MAX), torch.tensor([location, scale], dtype=torch.float64)
    chi, share = density.weigh(p, density.place(p, 30))
    cell = EnergyCell()
    cell.assign(chi, ANHYSTERETIC[0] * share, torch.tensor(ANHYSTERETIC[1:])[:, None])
    H = H_MAX * np.sin(np.arange(500) * 2 * np.pi / 400)
    return Curve(H, respond(cell, torch.tensor(H)).numpy(), "sequence")


def symmetrised(loop: Curve) -> Curve:
    """The mean of a loop that starts at its upper tip and of its mirror image, at the measured fields."""
    bottom = loop.x.argmin()
    H_down, H_up = np.maximum.accumulate(-loop.x[: bottom + 1]), np.maximum.accumulate(loop.x[bottom:])
    sign = np.where(np.arange(len(loop.x)) > bottom, 1, -1)
    down, up = np.interp(sign * loop.x, H_down, -loop.y[: bottom + 1]), np.interp(sign * loop.x, H_up, loop.y[bottom:])
    return replace(loop, y=sign * (down + up) / 2)


def predicted(cell: EnergyCell, curve: Curve) -> Array:
    return respond(cell, torch.tensor(np.tile(curve.x, 2 if curve.kind == "loop" else 1))).numpy()[-len(curve.x) :]


def rmse(cell: EnergyCell, curve: Curve) -> float:
    """In per cent of the peak."""
    return 100 * float(np.sqrt(np.mean((predicted(cell, curve) - curve.y) ** 2)) / np.abs(curve.y).max())


def timed_fit(curve: Curve, **settings: Any) -> tuple[EnergyCell, float]:
    began = time.process_time()
    cell = FAMILY.fit(Measurements((curve,)), FitOptions(settings=settings)).model
    assert isinstance(cell, EnergyCell)
    return cell, time.process_time() - began


def synthetic_cases(curves: list[Curve]) -> list[EnergyCell]:
    """Print the table, and return the cells that the networks alone give."""
    fits = {
        "particles": [timed_fit(curve) for curve in curves],
        "swarm": [timed_fit(curve, method="swarm", anhysteretic=ANHYSTERETIC) for curve in curves],
        "swarm, curve unknown": [timed_fit(curve, method="swarm") for curve in curves],
    }
    # The cases share their field, so one set of networks serves them all.
    evidence = [gather_evidence(Measurements((curve,))) for curve in curves]
    searches = [DensitySearch(each, "gumbel", ANHYSTERETIC) for each in evidence]
    began = time.process_time()
    networks, _ = neural.train_identifier(searches[0], FitOptions())
    training = time.process_time() - began
    for each, search in zip(evidence, searches, strict=True):
        point, began = networks.identify(search.paths.y), time.process_time()
        fits.setdefault("neural", []).append((density_cell(each, search, point), training))
        cell = density_cell(each, search, refine(search, point, FitOptions()))
        fits.setdefault("neural-bfgs", []).append((cell, training + time.process_time() - began))

    print_header("RMSE in % of peak B", *GUMBEL, "published", "slowest, s of CPU")
    for method, results in fits.items():
        errors = [f"{rmse(cell, curve):.2g}" for (cell, _), curve in zip(results, curves, strict=True)]
        published = ", ".join(map(str, PUBLISHED.get(method, ())))
        print_row(method, *errors, published, f"{max(seconds for _, seconds in results):.0f}")
    print()
    return [cell for cell, _ in fits["neural"]]


def measured_case(loop: Curve) -> EnergyCell:
    """Print the table, and return the default fit."""
    print_header("NO20, stack 1", "RMSE in % of peak B", "loop area, model/measured", "s of CPU")
    cases = {"particles": (loop, {}), "particles, symmetrised loop": (symmetrised(loop), {})}
    cases |= {f"swarm, {name}": (loop, {"method": "swarm", "density": name}) for name in DENSITIES}
    cells = []
    for name, (curve, settings) in cases.items():
        cell, seconds = timed_fit(curve, **settings)
        area = loop_area(curve.x, predicted(cell, curve)) / loop_area(curve.x, curve.y)
        print_row(name, f"{rmse(cell, curve):.3f}", f"{area:.3f}", f"{seconds:.0f}")
        cells.append(cell)
    print("\nPublished, on another steel: 0.14% by the swarm and 2.51% by the networks.")
    return cells[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    curves = [gumbel_curve(*p) for p in GUMBEL]
    cells, (loop,) = synthetic_cases(curves), read(arguments.data / "steel_no20/stack1_dc_loop.xlsx").curves
    cells.append(measured_case(loop))
    if arguments.plot:
        figure = Figure(figsize=(10, 2.8), layout="constrained")
        titles = [*(f"Gumbel {p}, neural" for p in GUMBEL), "NO20, every particle"]
        for axes, curve, cell, title in zip(figure.subplots(1, 4), [*curves, loop], cells, titles, strict=True):
            axes.plot(curve.x / 1000, curve.y, color="0.7", linewidth=3, label="data")
            axes.plot(curve.x / 1000, predicted(cell, curve), "C3", linewidth=0.8, label="model")
            axes.set(xlabel="H (kA/m)", ylabel="B (T)")
            axes.set_title(title, fontsize=10)
        axes.set_xlim(-1, 1)
        axes.legend()
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
