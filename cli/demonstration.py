"""The main job in one go: three shipped models become FMUs, and FMPy runs them."""

import tempfile
import time
from pathlib import Path

import fmpy
import numpy as np
from fmpy.simulation import instantiate_fmu
from matplotlib.figure import Figure

from hystfmu.files import replacing
from hystfmu.fmu import build_fmu

STEPS = 400
MAINS = 50.0
PEAKS = (60.0, 120.0, 300.0, 1000.0)
STEELS = {"energy:NO20": "-", "hystrnn:NO20": "--"}
FERRITE, FLUXES, FREQUENCIES = "loss:N87", np.geomspace(0.03, 0.2, 7), (1e5, 2e5, 4e5)


def simulate(fmu: Path, inputs: dict[str, np.ndarray], dt: float, outputs: list[str]) -> tuple[np.ndarray, float]:
    """A row for each output, and the seconds that a step took in FMPy."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        description = fmpy.read_model_description(fmpy.extract(fmu, folder))
        reference = {variable.name: variable.valueReference for variable in description.modelVariables}
        given, read = [reference[name] for name in inputs], [reference[name] for name in outputs]
        instance = instantiate_fmu(folder, description, "CoSimulation")
        instance.enterInitializationMode()
        instance.exitInitializationMode()
        rows, results = np.column_stack(np.broadcast_arrays(*inputs.values())).tolist(), []
        began = time.perf_counter()
        for step, row in enumerate(rows):
            instance.setReal(given, row)
            instance.doStep(step * dt, dt)
            results.append(instance.getReal(read))
        elapsed = time.perf_counter() - began
        instance.terminate()
        instance.freeInstance()
    return np.transpose(results), elapsed / len(rows)


def demonstrate(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    fmus = {}
    for name in (*STEELS, FERRITE):
        print(f"Building {name} ...", flush=True)
        fmus[name] = build_fmu(name, folder / f"{name.replace(':', '_')}.fmu")
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    loops, steel, ferrite = figure.subplots(1, 3)
    sine = np.sin(2 * np.pi * np.arange(1, 3 * STEPS + 1) / STEPS)
    print(f"\n{'model':<14}{'drive':<28}{'loss':>14}{'a step in FMPy':>18}")

    for colour, (name, style) in enumerate(STEELS.items()):
        points = []
        for peak in PEAKS:
            (H, B, w_loss), cost = simulate(
                fmus[name], {"H": peak * sine}, 1 / MAINS / STEPS, ["H_applied", "B", "w_loss"]
            )
            loops.plot(H[-STEPS - 1 :], B[-STEPS - 1 :], style, color=f"C{colour}", linewidth=1.2)
            points.append((B[-STEPS:].max(), (w_loss[-1] - w_loss[-STEPS - 1]) * MAINS / 1e3))
        steel.plot(*np.transpose(points), f"o{style}", label=name)
        print(f"{name:<14}{f'{peak:g} A/m, {MAINS:g} Hz':<28}{points[-1][1]:>8.1f} kW/m3{cost * 1e6:>15.1f} us")

    for f in FREQUENCIES:
        runs = [
            simulate(fmus[FERRITE], {"B": peak * sine, "f": np.array(f)}, 1 / f / STEPS, ["p_loss_avg"])
            for peak in FLUXES
        ]
        losses = [rows[0, -1] / 1e3 for rows, _ in runs]
        ferrite.loglog(FLUXES * 1e3, losses, "o-", label=f"{f / 1e3:g} kHz")
        drive = f"{FLUXES[4] * 1e3:.0f} mT, {f / 1e3:g} kHz, 25 C"
        print(f"{FERRITE:<14}{drive:<28}{losses[4]:>8.1f} kW/m3{runs[4][1] * 1e6:>15.1f} us")

    loops.set(title="NO20 steel", xlabel="H [A/m]", ylabel="B [T]", xlim=(-500, 500))
    steel.set(title=f"Hysteresis loss at {MAINS:g} Hz", xlabel="peak B [T]", ylabel="kW/m³")
    ferrite.set(title=f"{FERRITE}, sine, 25 °C", xlabel="peak B [mT]", ylabel="kW/m³")
    ferrite.set_xticks([30, 50, 100, 200], labels=["30", "50", "100", "200"])
    ferrite.set_xticks([], minor=True)
    for axes in (steel, ferrite):
        axes.legend()
    for axes in (loops, steel, ferrite):
        axes.grid(alpha=0.3)
    with replacing(folder / "demo.png") as scratch:
        figure.savefig(scratch, dpi=100)
    print(f"\nThe FMUs and demo.png are in {folder}")
