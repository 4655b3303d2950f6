"""The Modelica package in OpenModelica, with DASSL, against the runtime and closed forms."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from circuit_tools import (
    CHOKE,
    MAINS,
    MU,
    SIGMA,
    Eddy,
    assert_agreement,
    gapped_inductance,
    on_current,
    on_voltage,
    sine,
    square,
    users_cell,
    with_secondaries,
)
from conftest import needs
from fmu_tools import FERRITE, STEEL, assert_close, new_folder, run
from simulators import Bench

import hystfmu
from hystfmu import InputError
from hystfmu.export import Cell, export_onnx
from hystfmu.fmu.modelica import write_modelica
from hystfmu.fmu.modelica.slow_cell import slow_model
from hystfmu.fmu.symbolic.component import read_component
from hystfmu.spec import MU0, Port

pytestmark = pytest.mark.slow

# Connectors as the standard library declares them, not the package's own.
PARTS = """
type Voltage = Real(final quantity = "ElectricPotential", final unit = "V");
type Current = Real(final quantity = "ElectricCurrent", final unit = "A");
type Temperature = Real(final quantity = "ThermodynamicTemperature", final unit = "K", min = 0, start = 288.15);
type HeatFlowRate = Real(final quantity = "Power", final unit = "W");
connector Pin Voltage v; flow Current i; end Pin;
connector Heat Temperature T; flow HeatFlowRate Q_flow; end Heat;
model Supply Pin p, n; input Real v; equation n.v = 0; p.v = v; end Supply;
model Feed Pin p, n; input Real i; equation n.v = 0; p.i = -i; end Feed;
model Load Pin p, n; parameter Real R; equation n.v = 0; p.v = R*p.i; end Load;
model Mass Heat port(T(start = 298.15, fixed = true)); parameter Real C; equation C*der(port.T) = port.Q_flow; end Mass;
connector Port
  Real V_m(quantity = "MagneticPotential", unit = "A"); flow Real Phi(quantity = "MagneticFlux", unit = "Wb");
end Port;
model Converter
  Pin p, n; Port port_p, port_n; parameter Real N; Real i(start = 0, stateSelect = StateSelect.prefer) = p.i;
equation
  p.i + n.i = 0; port_p.Phi + port_n.Phi = 0; port_p.V_m - port_n.V_m = N*i; N*der(port_p.Phi) = n.v - p.v;
end Converter;
model Reluctance
  Port port_p, port_n; parameter Real R_m;
equation
  port_p.Phi + port_n.Phi = 0; port_p.V_m - port_n.V_m = R_m*port_p.Phi;
end Reluctance;
model Earth Port port; equation port.V_m = 0; end Earth;
parameter Real peak = 1, f = 1, angle = 0, mean = 0;
Real wave = sin(6.283185307179586*f*time + angle);
"""
WIRES = "equation connect(source.p, core.p); connect(source.n, core.n);"
INDUCTOR = f"Measured.Inductor core; Supply source(v = peak*wave); {WIRES}"
SWITCHED = f"Measured.Inductor core; Supply source(v = if wave > 0 then peak else -peak); {WIRES}"
FED = f"Measured.Inductor core(i_start = mean); Feed source(i = mean + peak*wave); {WIRES}"
TRANSFORMER = """
Measured.Transformer core(useHeatPort = true); Supply source(v = peak*wave); Load load(R = 20); Mass mass(C = 1);
equation
connect(source.p, core.p[1]); connect(source.n, core.n[1]); connect(load.p, core.p[2]); connect(load.n, core.n[2]);
connect(source.n, core.n[3]); connect(mass.port, core.heatPort);
"""
SCRIPT = """
setCompiler("gcc");
loadFile("Measured.mo");
loadFile("Other.mo");
loadFile("Circuit.mo");
buildModel(Circuit, outputFormat = "csv",
  variableFilter = "core.(i|i.[123].|v|B|H|T|w_loss|P_loss|p_loss_avg|out_of_range)");
getErrorString();
"""
POINTS = 2400


def build(model, circuit, other=None, **defaults):
    """A function that simulates the circuit for some periods. It gives the core's variables by name."""
    omc, folder = needs("omc"), new_folder()
    write_modelica(model, folder / "Measured.mo", **defaults)
    if other:
        write_modelica(other, folder / "Other.mo", **defaults)
    else:
        (folder / "Other.mo").write_text("package Other end Other;")
    (folder / "Circuit.mo").write_text(f"model Circuit {PARTS} {circuit} end Circuit;")
    (folder / "build.mos").write_text(SCRIPT)
    assert "Error" not in run(omc, "build.mos", cwd=folder)

    def simulate(periods, settings, **parameters):
        stop, values = periods / settings["f"], settings | {f"core.{key}": x for key, x in parameters.items()}
        overrides = ",".join(f"{key}={value}" for key, value in values.items())
        flags = f"-override={overrides}", f"-stopTime={stop}", f"-stepSize={stop / POINTS}", "-alarm=120"
        run(folder / "Circuit", *flags, cwd=folder)
        table = np.genfromtxt(folder / "Circuit_res.csv", delimiter=",", names=True)
        assert table["time"][-1] == pytest.approx(stop)
        results = {name.removeprefix("core"): table[name] for name in table.dtype.names}
        return {"i": np.transpose([results[name] for name in ("i1", "i2", "i3") if name in results])} | results

    simulate.program = folder / "Circuit"
    return simulate


def assert_same_course(results, trace, name):
    assert_close(results[name], np.interp(results["time"], trace.t, getattr(trace, name)), 0.001)


@pytest.fixture(scope="module")
def steel_inductor():
    return build(STEEL, INDUCTOR, **MAINS)


def test_inrush_from_remanence_and_the_heat_port():
    windings = with_secondaries(MAINS, 2e-3)
    simulate = build(STEEL, TRANSFORMER, **windings, B_start=0.25)
    results = simulate(3, {"peak": 80, "f": 50, "mass.C": 0.01})
    trace = on_voltage(STEEL, sine(80, 50), 0.06, load=20, **windings, B_start=0.25)
    assert results["B"][0] == pytest.approx(0.25, abs=1e-6)
    assert results["i"][: POINTS // 3, 0].max() > 5 * results["i"][-POINTS // 3 :, 0].max()
    assert_agreement(results["i"], results["w_loss"], trace, 3e-4)
    assert_same_course(results, trace, "B")
    assert results["out_of_range"][0] == 0 and results["out_of_range"].max() == 1
    heat = trace.w_loss[-1] * MAINS["area"] * MAINS["length"]
    assert results["T"][-1] - 298.15 == pytest.approx(heat / 0.01, rel=5e-4)


@pytest.mark.parametrize("changes", [{"gap": 5e-4, "resistance": 30.0}, {"gap": 1e-5, "B_start": -0.1, "turns": 300.0}])
def test_an_rl_circuit_with_parameters_set_after_the_export(steel_inductor, changes):
    results = steel_inductor(2, {"peak": 80, "f": 50, "angle": 1}, **changes)
    trace = on_voltage(STEEL, sine(80, 50, 1), 0.04, **MAINS | changes)
    assert results["i"][0] == pytest.approx(0, abs=1e-6)
    assert_agreement(results["i"], results["w_loss"], trace, 3e-4)
    assert_same_course(results, trace, "i")


def test_a_gapped_core_has_the_inductance_of_the_closed_form(steel_inductor):
    results = steel_inductor(1.5, {"peak": 60, "f": 50, "angle": np.pi / 2}, gap=5e-3, fringing=0, resistance=1e-6)
    inductance = 60 / (2 * np.pi * 50) / (np.ptp(results["i"]) / 2)
    # The steel takes about 1% of the ampere-turns, so a rough permeability will do.
    assert inductance == pytest.approx(gapped_inductance(MAINS, 5e-3, 4e-3), rel=0.005)


def test_more_remanence_than_the_core_can_hold_stops_the_simulation(steel_inductor):
    command = [steel_inductor.program, "-override=core.B_start=0.25,core.gap=1e-3"]
    done = subprocess.run(command, cwd=steel_inductor.program.parent, capture_output=True, text=True, check=False)
    assert done.returncode and "B_start is more than the remanence" in done.stdout


@pytest.mark.parametrize(
    ("model", "coil", "f", "mean"), [(STEEL, MAINS, 50, 3.0), (FERRITE, CHOKE, 1e5, 8.0)], ids=["steel", "ferrite"]
)
def test_a_current_source_with_a_bias(model, coil, f, mean):
    results = build(model, FED, **coil, gap=5e-4)(2, {"peak": mean / 3, "mean": mean, "f": f})
    trace = on_current(model, lambda t: mean + sine(mean / 3, f)(t), 2 / f, **coil, gap=5e-4)
    assert_same_course(results, trace, "B")
    assert results["w_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=1e-4)


@pytest.mark.parametrize(
    ("model", "coil", "f", "bound"), [(STEEL, MAINS, 50, 0.004), (FERRITE, CHOKE, 1e5, 0.018)], ids=["steel", "ferrite"]
)
def test_an_open_winding_beside_a_current_source_has_a_smooth_voltage(model, coil, f, bound):
    coil = coil | {"resistance": 0.0}
    bench = Bench(model, "core a 0 b 0\nCurrent a 0 I f", **coil | {"turns": [coil["turns"]] * 2})
    for peak, gap in (0.05, 0.0), (5.0, 3e-3 * coil["length"]):
        result = bench.modelica(2 / f, 2000, {"I": peak, "f": f}, {"gap": gap})
        trace = on_current(model, sine(peak, f), 2 / f, **coil, gap=gap)
        errors = result.v[:, 1] - np.interp(result.t, trace.t, trace.v)
        assert np.percentile(np.abs(errors), 99) < bound * np.abs(trace.v).max()


def test_a_ferrite_on_square_waves():
    simulate = build(FERRITE, SWITCHED, **CHOKE)
    for peak, changes in (
        (64, {}),
        (150, {"B_start": 0.02, "T_degC": 80.0}),
        (64, {"gap": 5e-3, "fringing": 0, "resistance": 1e-6}),
    ):
        results = simulate(2, {"peak": peak, "f": 1e5, "angle": np.pi / 2}, **changes)
        assert_agreement(
            results["i"], results["w_loss"], on_voltage(FERRITE, square(peak, 1e5), 2e-5, **CHOKE | changes), 0.001
        )
    inductance = 64 * 5e-6 / np.ptp(results["i"][POINTS // 2 :])
    assert inductance == pytest.approx(gapped_inductance(CHOKE, 5e-3, MU), rel=0.006)


def test_a_ferrite_transformer_takes_its_temperature_from_the_heat_port():
    windings, settings = with_secondaries(CHOKE, 1e-6), {"peak": 100, "f": 1e5, "angle": np.pi / 2}
    simulate = build(FERRITE, TRANSFORMER.replace("C = 1", "C = 1, port(T(start = 363.15))"), **windings)
    results = simulate(1.5, settings)
    hot, cold = (on_voltage(FERRITE, sine(100, 1e5, np.pi / 2), 1.5e-5, 20, **windings, T_degC=T) for T in (90, 25))
    assert hot.w_loss[-1] != pytest.approx(cold.w_loss[-1], rel=0.1)
    assert_agreement(results["i"], results["w_loss"], hot, 0.001)


def test_a_mean_field_and_a_field_offset():
    model = users_cell("mean field")
    results = build(model, INDUCTOR, **MAINS, B_start=0.1)(1, {"peak": 50, "f": 50})
    assert_agreement(results["i"], results["w_loss"], on_voltage(model, sine(50, 50), 0.02, **MAINS, B_start=0.1), 3e-4)


def test_a_users_cell_is_an_inductance_with_a_resistance_across_it():
    coil = CHOKE | {"resistance": 0.0, "gap": 1e-4, "fringing": 0}
    results = build(users_cell("eddy"), INDUCTOR, **coil, sigma=SIGMA)(1, {"peak": 50, "f": 1e5, "angle": np.pi / 2})
    angle, across = 2e5 * np.pi * results["time"], coil["turns"] ** 2 * coil["area"] / (SIGMA * coil["length"])
    expected = 50 * (np.sin(angle) / (2e5 * np.pi * gapped_inductance(coil, 1e-4, MU)) + np.cos(angle) / across)
    assert_close(results["i"], expected, 1e-4)
    assert_close(results["P_loss"][1:], results["v"][1:] ** 2 / across, 1e-4)  # it starts at rest


def test_flux_tubes_of_two_packages_in_a_magnetic_circuit_of_the_users():
    circuit = f"""
    Measured.FluxTube core(length = 0.2); Other.FluxTube yoke(length = 0.1, area = 1.5e-3); Converter coil(N = 210);
    Reluctance air(R_m = {1e-4 / (MU0 * 1e-3)}); Earth earth; Supply source(v = peak*wave - 2*coil.i);
    equation
    connect(source.p, coil.p); connect(source.n, coil.n); connect(coil.port_n, earth.port);
    connect(coil.port_p, core.port_p); connect(core.port_n, yoke.port_p); connect(yoke.port_n, air.port_p);
    connect(air.port_n, earth.port);"""
    results = build(STEEL, circuit, other="energy:M400-50A", area=1e-3)(1.5, {"peak": 70, "f": 50})
    network = {
        "limb": [
            {"name": "core", "nodes": ["a", "b"], "material": STEEL, "area": 1e-3, "length": 0.2},
            {"name": "yoke", "nodes": ["b", "c"], "material": "energy:M400-50A", "area": 1.5e-3, "length": 0.1},
        ],
        "leakage": [{"nodes": ["c", "a"], "permeance": MU0 * 1e-3 / 1e-4}],
        "winding": [{"limb": "core", "turns": 210, "resistance": 2, "drive": "v"}],
    }
    dt = 0.03 / 6000
    trace = hystfmu.load(network, warn=False).run(sine(70, 50)(dt * (np.arange(6000) + 0.5))[:, None], dt)
    for name in ("B", "H", "w_loss"):
        assert_close(results[name], np.interp(results["time"], trace.t, getattr(trace, name)[:, 0]), 4e-4)


def test_a_transformer_takes_its_windings_from_its_turns_and_hystrnn_is_a_material():
    circuit = TRANSFORMER.replace("useHeatPort = true", "useHeatPort = true, turns = {100, 50, 20}, t_avg = 0.01")
    geometry = {"area": 2e-3, "length": 0.3, "resistance": 0.5}
    results = build("hystrnn:NO20", circuit, **geometry)(1.5, {"peak": 50, "f": 50})
    windings = geometry | {"turns": [100, 50, 20], "resistance": [0.5] * 3, "leakage": [1e-6] * 3, "t_avg": 0.01}
    trace = on_voltage("hystrnn:NO20", sine(50, 50), 0.03, load=20, **windings)
    assert_agreement(results["i"], results["w_loss"], trace, 3e-4)
    assert_same_course(results, trace, "p_loss_avg")


def test_the_c_inside_a_package_compiles_for_windows(tmp_path):
    text = write_modelica(STEEL, tmp_path / "Steel.mo").read_text()
    includes = re.findall(r'Include = "((?:[^"\\]|\\.)*)"', text, re.DOTALL)
    assert len(includes) == text.count('external "C"') > 0
    (tmp_path / "all.c").write_text(re.sub(r"\\(.)", r"\1", "\n".join(includes)) + "\n")
    run(sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-c", "all.c", cwd=tmp_path)


def test_a_geometry_that_was_not_given_must_be_set():
    simulate = build(users_cell("eddy"), INDUCTOR, area=2e-4, turns=10.0)
    done = subprocess.run([simulate.program], cwd=simulate.program.parent, capture_output=True, text=True, check=False)
    assert done.returncode and "Set the parameter length" in done.stdout
    assert simulate(1, {"peak": 1, "f": 1e5}, length=0.1)["B"].max() == pytest.approx(1 / (np.pi * 200), rel=1e-3)


class SingleStop(Cell):
    """A stop in float32 and a viscosity."""

    spec = replace(Eddy.spec, states=(Port("stop", "T"),), path_states=("stop",))

    def forward(self, x, dx, dt, inputs, state):
        pulled = (state["stop"] + dx).float()
        stop, slip = pulled.clamp(-0.01, 0.01).double(), (pulled.abs() - 0.01).clamp(min=0.0).double()
        viscous = inputs["sigma"] * dx / dt
        return {"y": x / MU + 500 * stop + viscous, "loss": 5 * slip + viscous * dx}, {"stop": stop}


def test_only_a_float32_part_that_slow_moves_do_not_need_is_left_out_of_them(tmp_path):
    own = read_component(export_onnx(SingleStop(), tmp_path / "stop.onnx"), {"sigma": 1e-9}).fillings[0]
    shipped = read_component(FERRITE, {}).fillings[0]
    assert slow_model(own) is own.model
    assert slow_model(shipped) is not shipped.model


@pytest.mark.parametrize("name", ["model", "Real", "Modelica"])
def test_a_reserved_word_cannot_name_the_package(tmp_path, name):
    with pytest.raises(InputError, match="reserved word"):
        write_modelica(STEEL, tmp_path / f"{name}.mo")
