"""Importers other than FMPy: OpenModelica and PyFMI in Model Exchange, and libcosimpy in co-simulation."""

import os
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from conftest import ROOT, missing, needs
from fmu_tools import FERRITE, STEEL, assert_close, built, run

import hystfmu

MAINS = {"turns": 210.0, "area": 1e-3, "length": 0.3, "resistance": 2.0}
CHOKE = {"turns": 10.0, "area": 80e-6, "length": 0.08, "gap": 1e-4, "resistance": 5.0}

SCRIPT = (ROOT / "benchmarks" / "import_fmu.mos").read_text(encoding="utf-8")
SCRIPT += """
loadString("model Circuit
  parameter Real peak = 1, frequency = 1, angle = 0;
  {block} coil;
equation
  coil.v = peak*sin(6.283185307179586*frequency*time + angle){resistor};
  coil.T_degC = 25;
end Circuit;");
buildModel(Circuit, stopTime={stop}, numberOfIntervals=600, outputFormat="csv", variableFilter="coil.(i|B|w_loss)");
getErrorString();
"""


def circuit(folder, model, frequency, periods, resistor=0.0, current="i", **options):
    """A function that runs the FMU in DASSL on a sine, and returns its results beside the runtime's."""
    omc = needs("omc")
    shutil.copy(built(model, drive="v", **options).path, folder)
    drop = f" - {resistor}*coil.{current}" if resistor else ""
    block = "core_me_FMU" if current == "i" else "core_circuit"
    (folder / "build.mos").write_text(SCRIPT.format(stop=periods / frequency, resistor=drop, block=block))
    assert "Error" not in run(omc, "build.mos", cwd=folder)

    def simulate(peak, angle, **parameters):
        values = {"peak": peak, "frequency": frequency, "angle": angle}
        values |= {f"coil.{name}": value for name, value in parameters.items()}
        overrides = ",".join(f"{name}={value}" for name, value in values.items())
        run(folder / "Circuit", f"-override={overrides}", "-noEventEmit", "-alarm=120", cwd=folder)
        table = np.genfromtxt(folder / "Circuit_res.csv", delimiter=",", names=True)
        dt = periods / frequency / 30_000
        volts = peak * np.sin(2 * np.pi * frequency * dt * (np.arange(30_000) + 0.5) + angle)
        parameters["resistance"] += resistor
        return table[:601], hystfmu.load(model, drive="v", warn=False, **parameters).run(volts, dt)

    return simulate


def assert_agreement(table, trace):
    assert np.abs(table["coili"]).max() == pytest.approx(np.abs(trace.i).max(), rel=0.001)
    assert table["coilw_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=0.001)
    assert_close(table["coili"][1:], trace.i[49::50], 0.002)


@pytest.fixture(scope="module")
def steel(tmp_path_factory):
    return circuit(tmp_path_factory.mktemp("steel"), STEEL, 50.0, 3)


def test_openmodelica_simulates_inrush_from_remanence(steel):
    table, trace = steel(80.0, 0.0, **MAINS, B_start=0.25)
    assert table["coilB"][0] == pytest.approx(0.25, abs=1e-6)
    assert trace.i[:10_000].max() > 10 * trace.i[-10_000:].max()
    assert_agreement(table, trace)


def test_openmodelica_simulates_an_rl_circuit(steel):
    assert_agreement(*steel(80.0, 1.0, **MAINS | {"gap": 5e-4, "resistance": 30.0}))


@pytest.mark.parametrize("current", ["i", "current"])
@pytest.mark.parametrize(("model", "f", "coil"), [(STEEL, 50.0, MAINS), (FERRITE, 1e5, CHOKE)])
def test_openmodelica_closes_a_loop_through_a_series_resistor(tmp_path, model, f, coil, current):
    assert_agreement(*circuit(tmp_path, model, f, 2, 10.0, current)(70.0, 1.0, **coil))
    assert ("residualFunc" in (tmp_path / "Circuit_02nls.c").read_text(encoding="utf-8")) == (current == "i")


def test_openmodelica_loads_a_transformer_without_a_loop(tmp_path):
    windings = {"turns": (100, 20), "leakage": 1e-4}
    shutil.copy(built(drive="v", **windings).path, tmp_path)
    load = "; coil.v_2_ = -5*coil.current[2]"
    script = SCRIPT.format(stop=0.02, resistor=f" - 2*coil.current[1]{load}", block="core_circuit")
    (tmp_path / "build.mos").write_text(script.replace("coil.v =", "coil.v_1_ =").replace("(i|B", "(i_2_|B"))
    assert "Error" not in run(needs("omc"), "build.mos", cwd=tmp_path)
    run(tmp_path / "Circuit", "-override=peak=2,frequency=50", "-noEventEmit", "-alarm=120", cwd=tmp_path)
    table = np.genfromtxt(tmp_path / "Circuit_res.csv", delimiter=",", names=True)
    volts = np.outer(np.sin(2 * np.pi * (np.arange(6000) + 0.5) / 6000), [2, 0])
    python = hystfmu.load(STEEL, "v", area=1e-4, length=0.1, resistance=[2, 5], warn=False, **windings)
    trace = python.run(volts, 0.02 / 6000)
    assert_close(table["coili_2_"][1:601], trace.i[9::10, 1], 3e-4)
    assert table["coilw_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=0.001)
    assert "residualFunc" not in (tmp_path / "Circuit_02nls.c").read_text(encoding="utf-8")


def test_openmodelica_runs_the_onnxruntime_fmu(tmp_path):
    simulate = circuit(tmp_path, STEEL, 50.0, 0.1, engine="onnxruntime")
    assert_agreement(*simulate(600.0, 0.0, **MAINS, B_start=0.25))


def test_openmodelica_converges_on_a_ferrite(tmp_path):
    simulate = circuit(tmp_path, FERRITE, 1e5, 3)
    assert_agreement(*simulate(60.0, 1.5, **CHOKE))
    assert_agreement(*simulate(110.0, 0.0, **CHOKE | {"gap": 0.0, "B_start": 0.02}))


PYFMI = """
import sys
import numpy as np
from pyfmi import load_fmu

drive = "B", lambda time: np.array([0.1 * np.sin(2e5 * np.pi * time)])
print("loss", load_fmu(sys.argv[1], kind="ME").simulate(final_time=2e-5, input=drive)["w_loss"][-1])
"""


@pytest.mark.parametrize("fmi", [2, 3])
def test_pyfmi_agrees_in_model_exchange(fmi, tmp_path):
    python = os.environ.get("HYSTFMU_PYFMI") or missing("HYSTFMU_PYFMI does not name a Python that has PyFMI")
    loss = run(python, "-c", PYFMI, built(FERRITE, fmi=fmi).path, cwd=tmp_path).split()[-1]
    B = 0.1 * np.sin(2 * np.pi * np.arange(1, 4001) / 2000)
    assert float(loss) == pytest.approx(hystfmu.load(FERRITE, warn=False).run(B, 5e-9).w_loss[-1], rel=0.001)


COSIM = """
import sys
from libcosimpy.CosimExecution import CosimExecution
from libcosimpy.CosimManipulator import CosimManipulator
from libcosimpy.CosimObserver import CosimObserver
from libcosimpy.CosimSlave import CosimLocalSlave

path, H, B, B_start, *values = sys.argv[1:]
execution = CosimExecution.from_step_size(100_000)
slave = execution.add_local_slave(CosimLocalSlave(path, "core"))
execution.real_initial_value(slave, int(B_start), 0.2)
manipulator, observer = CosimManipulator.create_override(), CosimObserver.create_last_value()
execution.add_manipulator(manipulator)
execution.add_observer(observer)
for value in values:
    manipulator.slave_real_values(slave, [int(H)], [float(value)])
    execution.step()
    print("B =", *observer.last_real_values(slave, [int(B)]))
"""


def test_libcosimpy_starts_from_the_same_state_and_agrees():
    if not find_spec("libcosimpy"):
        missing("libcosimpy is not installed")
    fmu, H = built(), 300 * np.sin(np.arange(100) / 8)
    references = [fmu.variables[name].valueReference for name in ("H", "B", "B_start")]
    printed = run(sys.executable, "-c", COSIM, fmu.path, *references, *H)
    B = [float(line[4:]) for line in printed.splitlines() if line.startswith("B = ")]
    assert B[0] == pytest.approx(0.2, abs=1e-6)
    assert_close(B, hystfmu.load(STEEL, B_start=0.2).run(H, 1e-4).B, 1e-9)
