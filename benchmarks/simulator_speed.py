"""The cost of a measured core inside OpenModelica and ngspice, over that of a plain inductor in the same circuit.

python benchmarks/simulator_speed.py [FERRITE]      (omc, gcc and ngspice must be on PATH)
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table

import hystfmu
from hystfmu.fmu import build_fmu
from hystfmu.fmu.modelica import write_modelica
from hystfmu.fmu.spice import write_spice

MAINS = {"peak": 5.0, "f": 200.0, "stop": 2.0, "knee": 1.1}
MAINS_COIL = {"turns": 10.0, "area": 4e-4, "length": 0.1, "gap": 0.0, "resistance": 0.1}
SWITCHING = {"peak": 40.0, "f": 1e5, "stop": 0.01, "knee": 0.35}
SWITCHING_COIL = {"turns": 10.0, "area": 82.6e-6, "length": 0.082, "gap": 2e-4, "resistance": 0.05}
WAVES = {
    "sine": "wave = sin(6.283185307179586*{f}*time);",
    "square": "when sample(0.25/{f}, 0.5/{f}) then wave = -pre(wave); end when;",
}
PLAIN = """model Coil
    Core.Pin p, n;
    Real B(start = 0, fixed = true), i = p.i;
  equation
    p.v - n.v = {turns}*{area}*der(B);
    {turns}*i = B/1.2566e-6*({gap} + {length}/2200*(1 + (B/{knee})^12));
    n.i = -i;
  end Coil;"""
IMPORTED = """model Coil
    Core.Pin p, n;
    %s fmu;
    Real i = p.i, w_loss = fmu.w_loss;
  equation
    fmu.v = p.v - n.v;
    fmu.T_degC = 25;
    i = fmu.%s;
    n.i = -i;
  end Coil;"""
COILS = {
    "Plain": PLAIN,
    "Package": "model Coil = Core.Inductor;",
    "Imported": IMPORTED % ("core_circuit", "current"),
    "Looped": IMPORTED % ("core_me_FMU", "i"),
}
CIRCUIT = """model {name}
  {coil}
  model Supply
    Core.Pin p, n;
    Real wave{start}, energy(start = 0, fixed = true);
  equation
    {wave}
    n.v = 0;
    p.v = {peak}*wave + {resistance}*p.i;
    der(energy) = -p.v*p.i;
  end Supply;
  Coil coil;
  Supply supply;
equation
  connect(supply.p, coil.p);
  connect(supply.n, coil.n);
end {name};"""
IMPORT = Path(__file__).with_name("import_fmu.mos")
KEPT = "-variableFilter=coil.(i|w_loss)"
BUILD = """loadFile("{name}.mo");
buildModel({name}, stopTime = {stop}, numberOfIntervals = 5000, tolerance = 1e-6); getErrorString();"""

TRANSFORMER = {"turns": [36, 6], "resistance": [0.25, 0.008], "leakage": [3e-6, 8e-8], "area": 121e-6, "length": 0.045}
FLYBACK = """A 65 W flyback at 100 kHz, with a clamp and the switch's capacitance
{transformer}
Vbus bus 0 150
Vgate gate 0 PULSE(0 10 0.1u 20n 20n 4.4u 10u)
Smain drain 0 gate 0 fet
.model fet sw vt=5 vh=0.5 ron=0.3 roff=1e7
Cdrain drain 0 100p
Dbody 0 drain fast
Dclamp drain clamp fast
.model fast d is=1e-9 n=1.7 rs=0.1 cjo=10p
Cclamp clamp bus 4.7n ic=170
Rclamp clamp bus 22k
Dout anode out schottky
.model schottky d is=1e-6 n=1.1 rs=0.01 cjo=300p
Cout out 0 100u ic=19.5
Rload out 0 6.15
.control
tran 25n 400u uic
meas tran output avg v(out) from=380u to=400u
meas tran loss avg v(xcore.P_loss) from=380u to=400u
quit
.endc
.end
"""
TWINS = {
    "linear": "Lprimary bus drain 420u\nLsecondary 0 anode 11.67u\nKboth Lprimary Lsecondary 0.993",
    "measured": ".include core.lib\nXcore bus drain 0 anode core",
    "damped": ".include core.lib\nXcore bus drain 0 anode core t_leakage=0.2n",
}


def run(command: list[str], folder: Path) -> str:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # idle threads would add to the plain inductor's time
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout


def cpu_times(jobs: list[tuple[list[str], Path]], rounds: int) -> np.ndarray:
    """Each program's least CPU time, start and output included. They take turns."""

    def cpu_time(command: list[str], folder: Path) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run(command, folder)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return np.min([[cpu_time(*job) for job in jobs] for _ in range(rounds)], axis=0)


def in_openmodelica(work: Path, model: str, wave: str, source: dict[str, float], coil: dict[str, float]) -> list[str]:
    values, bare = source | coil, coil | {"resistance": 0.0}
    work.mkdir()
    write_modelica(model, work / "Core.mo", **bare)
    build_fmu(model, work / "core.fmu", "v", **bare)
    supply = {"wave": WAVES[wave].format(**values), "start": "(start = 1, fixed = true)" if wave == "square" else ""}
    script = IMPORT.read_text(encoding="utf-8") + 'loadFile("Core.mo");'
    for name, text in COILS.items():
        (work / f"{name}.mo").write_text(CIRCUIT.format(name=name, coil=text.format(**values), **supply, **values))
        script += BUILD.format(name=name, **values)
    (work / "build.mos").write_text(script)
    if "Error" in (log := run(["omc", "build.mos"], work)):
        sys.exit(log)
    *quick, looped = [([f"./{name}"], work) for name in COILS]
    plain, *times = *cpu_times(quick, rounds=5), *cpu_times([looped], rounds=1)

    phase = 2 * np.pi * (np.arange(round(400 * source["f"] * source["stop"])) + 0.5) / 400
    v = source["peak"] * (np.sin(phase) if wave == "sine" else np.sign(np.cos(phase)))
    trace = hystfmu.load(model, "v", warn=False, **coil).run(v, 1 / (400 * source["f"]), outputs=["i", "w_loss"])
    errors = []
    for name in list(COILS)[1:-1]:
        run([f"./{name}", "-outputFormat=csv", "-r=out.csv", "-noEquidistantTimeGrid", KEPT], work)
        table = np.genfromtxt(work / "out.csv", delimiter=",", names=True)
        errors.append(
            [table["coilw_loss"][-1] / trace.w_loss[-1], np.abs(table["coili"]).max() / np.abs(trace.i).max()]
        )
    worst = np.abs(np.subtract(errors, 1)).max(0)
    return [f"{model}, {wave}", *(f"{each / plain:.1f}×" for each in times), *(f"{each:.2%}" for each in worst)]


def in_ngspice(work: Path, model: str) -> list[list[str]]:
    write_spice(model, work / "core.lib", **TRANSFORMER, gap=0.45e-3, T_degC=100)
    for name, transformer in TWINS.items():
        (work / f"{name}.cir").write_text(FLYBACK.format(transformer=transformer))
    jobs = [(["ngspice", "-b", f"{name}.cir"], work) for name in TWINS]
    results = [dict(re.findall(r"^(output|loss)\s+=\s+(\S+)", run(*job), re.MULTILINE)) for job in jobs]
    times = cpu_times(jobs, rounds=3)
    return [
        [name, f"{time / times[0]:.1f}×", f"{float(result['output']):.1f} V", f"{float(result.get('loss', 0)):.3f} W"]
        for name, time, result in zip(TWINS, times, results, strict=True)
    ]


def main(ferrite: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        rows = [
            in_openmodelica(work / "steel", "energy:M330-50A", "sine", MAINS, MAINS_COIL),
            in_openmodelica(work / "ferrite", ferrite or "dynamic:N87", "square", SWITCHING, SWITCHING_COIL),
        ]
        print_table(
            ["OpenModelica", "package", "FMU, on current", "FMU, on i", "error of the loss", "of the peak"], rows
        )
        print_table(
            ["A flyback in ngspice", "time", "output", "core loss"], in_ngspice(work, ferrite or "dynamic:3C95")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
