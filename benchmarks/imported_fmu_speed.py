"""Model Exchange FMUs in OpenModelica, beside a plain saturable inductor in the same circuit. It needs `omc`."""

import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_times, print_table

import hystfmu
from hystfmu.fmu import build_fmu

SCRIPT = """
setCommandLineOptions("--allowNonStandardModelica=reinitInAlgorithms");
setCompiler("gcc");
loadString("package Modelica package Blocks package Interfaces
  connector RealInput = input Real; connector RealOutput = output Real;
end Interfaces; end Blocks; end Modelica;");
loadFile(importFMU("coil.fmu"));
loadFile("documentation/coil_circuit.mo");
loadString("partial model Source
  Real source, i, W(start = 0, fixed = true);
  discrete Real side(start = 1, fixed = true);
equation
  when {square} and sample(0.25/{f}, 0.5/{f}) then side = -pre(side); end when;
  source = {peak}*(if {square} then side else sin(6.283185307179586*{f}*time));
  der(W) = source*i;
end Source;
model Plain extends Source; Real B(start = 0, fixed = true); equation
  {turns}*{area}*der(B) = source - {R}*i;
  {turns}*i = ({length}*(1 + (B/{knee})^12)/2200 + {gap})*B/1.256637e-6;
end Plain;
model Inside extends Source; coil_me_FMU coil(resistance = {R}); equation
  coil.v = source; i = coil.i; coil.T_degC = 25;
end Inside;
model Outside extends Source; coil_circuit coil; equation
  coil.v = source - {R}*i; i = coil.current; coil.T_degC = 25;
end Outside;
model Loop extends Source; coil_me_FMU coil; equation
  coil.v = source - {R}*i; i = coil.i; coil.T_degC = 25;
end Loop;");
"""
BUILD = 'buildModel({}, stopTime={}, numberOfIntervals=5000, outputFormat="csv", variableFilter="i|coil.w_loss");\n'
MODELS = ("Plain", "Inside", "Outside", "Loop")
FINE_STEPS = 400


@dataclass
class Circuit:
    model: str
    core: dict[str, float]
    knee: float
    peak: float
    f: float
    R: float
    square: bool
    periods: int


CIRCUITS = [
    Circuit("energy:M330-50A", {"turns": 10, "area": 4e-4, "length": 0.1, "gap": 0}, 1.1, 5, 200, 0.1, False, 400),
    Circuit(
        "dynamic:N87", {"turns": 10, "area": 82.6e-6, "length": 0.082, "gap": 2e-4}, 0.35, 40, 1e5, 0.05, True, 1000
    ),
]


def in_python(circuit: Circuit) -> tuple[float, float]:
    """The loss, and the peak of the current at the times of OpenModelica's table."""
    angle = 2 * np.pi * (np.arange(FINE_STEPS * circuit.periods) + 0.5) / FINE_STEPS
    v = circuit.peak * (np.sign(np.cos(angle)) if circuit.square else np.sin(angle))
    coil = hystfmu.load(circuit.model, "v", resistance=circuit.R, warn=False, **circuit.core)
    trace = coil.run(v, 1 / (FINE_STEPS * circuit.f), outputs=["i"])
    stride = 1 if circuit.square else len(v) // 5000  # the table has the events too
    return coil.w_loss, abs(trace.i[stride - 1 :: stride]).max()


def measure(circuit: Circuit, folder: Path) -> list[str]:
    build_fmu(circuit.model, folder / "coil.fmu", "v", **circuit.core)
    script = SCRIPT.format(**vars(circuit) | circuit.core | {"square": str(circuit.square).lower()})
    (folder / "build.mos").write_text(script + "".join(BUILD.format(m, circuit.periods / circuit.f) for m in MODELS))
    call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    call(["omc", "build.mos"])
    times = best_times({name: partial(call, [folder / name]) for name in MODELS}, 3)
    loss, peak = in_python(circuit)
    tables = [np.genfromtxt(folder / f"{name}_res.csv", delimiter=",", names=True) for name in MODELS[1:]]
    errors = np.abs([[table["coilw_loss"][-1] / loss - 1, abs(table["i"]).max() / peak - 1] for table in tables])
    ratios = [f"{times[name] / times['Plain']:.1f}" for name in MODELS[1:]]
    return [circuit.model, *ratios, *(f"{100 * error:.2f}%" for error in errors.max(axis=0))]


def main() -> None:
    rows = []
    for circuit in CIRCUITS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(circuit, Path(folder)))
    print_table(["Core", "Resistor inside", "Outside, on current", "On i", "Error of the loss", "Of the peak"], rows)


if __name__ == "__main__":
    main()
