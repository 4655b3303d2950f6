"""The main job in one go: four shipped models become FMUs, and FMPy runs them."""

import tempfile
import time
from pathlib import Path

import fmpy
import numpy as np
from fmpy.simulation import instantiate_fmu
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hystfmu.files import replacing
from hystfmu.fmu import build_fmu

STEPS = 400
MAINS = 50.0
PEAKS = (60.0, 120.0, 300.0, 1000.0)
STEELS = {"energy:NO20": "-", "hystrnn:NO20": "--"}
CELL, PREDICTOR = "dynamic:N87", "loss:N87"
FREQUENCY, BIAS, FLUXES = 1e5, 0.2, np.geomspace(0.03, 0.2, 7)
PRINTED = 4  # of the fluxes, the one near 0.1 T
COLOURS_BY_TEMPERATURE = {25.0: "C0", 100.0: "C3"}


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


def _ferrite(fmus: dict[str, Path], sine: np.ndarray, loops: Axes, losses: Axes) -> None:
    """N87 cold and hot: its loops, with and without bias, and its loss by both families."""

    def run(name: str, B: np.ndarray, T_degC: float, outputs: list[str]) -> tuple[np.ndarray, float]:
        return simulate(fmus[name], {"B": B, "T_degC": np.array(T_degC)}, 1 / FREQUENCY / STEPS, outputs)

    for T_degC, colour in COLOURS_BY_TEMPERATURE.items():
        for drive in (FLUXES[-1] * sine, BIAS + 0.06 * sine):
            (H, B), _ = run(CELL, drive, T_degC, ["H", "B_applied"])
            loops.plot(H[-STEPS - 1 :], B[-STEPS - 1 :], color=colour, linewidth=1.2)
        for name, output, style in ((CELL, "p_loss", "-"), (PREDICTOR, "p_loss_avg", "o")):
            runs = [run(name, peak * np.tile(sine, 2), T_degC, [output]) for peak in FLUXES]
            kilowatts = [rows[0, -STEPS:].mean() / 1e3 for rows, _ in runs]
            losses.loglog(
                FLUXES * 1e3, kilowatts, style, color=colour, label=f"{T_degC:g} °C" if name == CELL else None
            )
            label = f"{FLUXES[PRINTED] * 1e3:.0f} mT, {FREQUENCY / 1e3:g} kHz, {T_degC:g} C"
            print(f"{name:<14}{label:<28}{kilowatts[PRINTED]:>8.1f} kW/m3{runs[PRINTED][1] * 1e6:>15.1f} us")


def demonstrate(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    fmus = {}
    for name in (*STEELS, CELL, PREDICTOR):
        print(f"Building {name} ...", flush=True)
        fmus[name] = build_fmu(name, folder / f"{name.replace(':', '_')}.fmu")
    figure = Figure(figsize=(14, 3.6), layout="constrained")
    loops, steel, ferrite_loops, ferrite = figure.subplots(1, 4)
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

    _ferrite(fmus, sine, ferrite_loops, ferrite)
    loops.set(title="NO20 steel", xlabel="H [A/m]", ylabel="B [T]", xlim=(-500, 500))
    steel.set(title=f"Hysteresis loss at {MAINS:g} Hz", xlabel="peak B [T]", ylabel="kW/m³")
    ferrite_loops.set(title=f"{CELL} at {FREQUENCY / 1e3:g} kHz", xlabel="H [A/m]", ylabel="B [T]")
    ferrite.set(title="dynamic (lines), loss (dots)", xlabel=f"peak B [mT] at {FREQUENCY / 1e3:g} kHz", ylabel="kW/m³")
    ferrite.set_xticks([30, 50, 100, 200], labels=["30", "50", "100", "200"])
    ferrite.set_xticks([], minor=True)
    for axes in (steel, ferrite):
        axes.legend()
    for axes in (loops, steel, ferrite_loops, ferrite):
        axes.grid(alpha=0.3)
    with replacing(folder / "demo.png") as scratch:
        figure.savefig(scratch, dpi=100)
    print(f"\nThe FMUs and demo.png are in {folder}")
