"""The SPICE subcircuit in ngspice, against the runtime and closed forms, and what it shares with Modelica's."""

import re
import subprocess

import numpy as np
import pytest
from circuit_tools import (
    CHOKE,
    MAINS,
    MU,
    SIGMA,
    assert_agreement,
    gapped_inductance,
    on_current,
    on_voltage,
    sine,
    square,
    users_cell,
    with_secondaries,
)
from conftest import ROOT, needs
from fmu_tools import FERRITE, STEEL, assert_close, new_folder, run

import hystfmu
from hystfmu import InputError, ModelError
from hystfmu.fmu.spice import fit_cache, write_spice
from hystfmu.fmu.symbolic.component import read_component
from hystfmu.modelfile import read_model
from hystfmu.spec import MU0

POWDER = "dynamic:Kool Mu 60"
NODES = ("H", "B", "P_loss", "w_loss", "out_of_range")
# Its cell has no light form, and is written exactly.
FIRST_FERRITE = str(ROOT / "tests" / "fixtures" / "format1" / "dynamic.onnx")
# The light form is a fit, whose errors docs/accuracy.md gives.
LIGHT_LOSS, LIGHT_PEAK = 0.1, 0.02


def simulate(model, circuit, stop, steps, *vectors, start="uic", **defaults):
    """The circuit has the core as X1. Returns the time, its nodes, and `vectors` as columns under "i"."""
    ngspice, folder = needs("ngspice"), new_folder()
    write_spice(model, folder / "core.lib", **defaults)
    nodes = " ".join(f"v(x1.{node})" for node in NODES)
    control = f"set wr_singlescale\ntran {stop / steps} {stop} 0 {stop / steps} {start}\nwrdata out {nodes} "
    deck = f"test\n.include core.lib\n{circuit}\n.control\n{control}{' '.join(vectors)}\nquit\n.endc\n.end\n"
    (folder / "test.cir").write_text(deck)
    run(ngspice, "-b", "test.cir", cwd=folder)
    table = np.loadtxt(folder / "out", ndmin=2)
    assert table[-1, 0] == pytest.approx(stop)
    return dict(zip(("t", *NODES), table.T, strict=False)) | {"i": table[:, 1 + len(NODES) :].squeeze()}


def pulses(peak, f):
    edge = 1e-4 / f
    return f"PULSE({peak} {-peak} {0.25 / f - edge / 2} {edge} {edge} {0.5 / f - edge} {1 / f})"


def assert_same_course(results, trace, name):
    assert_close(results[name], np.interp(results["t"], trace.t, getattr(trace, name)), 0.02)


@pytest.mark.parametrize(("model", "loss_share"), [(STEEL, 0.005), ("dynamic:NO20", 0.03)])
@pytest.mark.slow
def test_inrush_of_a_transformer_from_remanence(model, loss_share):
    windings = with_secondaries(MAINS, 2e-3) | {"B_start": 0.2}
    circuit = "V1 a 0 SIN(0 80 50)\nX1 a 0 b 0 c 0 core\nV2 b d 0\nR2 d 0 20\nV3 c e 0\nR3 e 0 1e9"
    results = simulate(model, circuit, 0.04, 1000, "i(v1)", "i(v2)", "i(v3)", start="", **windings)
    trace = on_voltage(model, sine(80, 50), 0.04, load=20, **windings)
    assert results["B"][0] == pytest.approx(0.2, abs=1e-3)
    assert_agreement(results["i"], results["w_loss"], trace, 0.002, loss_share)
    assert_same_course(results, trace, "B")
    assert_same_course(results, trace, "H")
    assert results["out_of_range"].max() == 1
    heat = trace.w_loss[-1] * MAINS["area"] * MAINS["length"]
    assert np.trapezoid(results["P_loss"], results["t"]) == pytest.approx(heat, rel=loss_share)


def test_a_small_loop_of_a_steel_keeps_its_loss():
    results = simulate(STEEL, "V1 a 0 SIN(0 1.3 50 0 0 90)\nX1 a 0 core", 0.04, 800, "i(v1)", **MAINS)
    trace = on_voltage(STEEL, sine(1.3, 50, np.pi / 2), 0.04, **MAINS)
    assert trace.B.max() < 0.021
    assert_agreement(results["i"], results["w_loss"], trace, 0.001, 0.005)


def test_an_rl_circuit_with_parameters_set_on_the_instance():
    circuit = "V1 a 0 SIN(0 80 50)\nR1 a b 28\nX1 b 0 core turns=210 area=1e-3 length=0.3 gap=5e-4 resistance=2"
    results = simulate(STEEL, circuit, 0.04, 800, "i(v1)")
    trace = on_voltage(STEEL, sine(80, 50), 0.04, **MAINS | {"gap": 5e-4, "resistance": 30.0})
    assert_agreement(results["i"], results["w_loss"], trace, 0.001, 0.004)


@pytest.mark.parametrize(
    ("model", "coil", "f", "mu"), [(STEEL, MAINS, 50, 4e-3), (FERRITE, CHOKE, 1e5, MU)], ids=["steel", "ferrite"]
)
def test_a_gapped_core_has_the_inductance_of_the_closed_form(model, coil, f, mu):
    circuit = f"V1 a 0 SIN(0 60 {f} 0 0 90)\nX1 a 0 core gap=5e-3 fringing=0 resistance=0"
    results = simulate(model, circuit, 1 / f, 200, "i(v1)", **coil)
    inductance = 60 / (2 * np.pi * f) / (np.ptp(results["i"]) / 2)
    # The material takes about 1% of the ampere-turns, so a rough permeability will do.
    assert inductance == pytest.approx(gapped_inductance(coil, 5e-3, mu), rel=0.01)


@pytest.mark.parametrize(
    ("model", "peak", "T_degC", "bounds"),
    [
        (FERRITE, 64, 25, (LIGHT_PEAK, LIGHT_LOSS)),
        (FERRITE, 80, 80, (LIGHT_PEAK, LIGHT_LOSS)),
        (FERRITE, 150, 80, (LIGHT_PEAK, 0.15)),  # saturated, and so beyond the data
        (FIRST_FERRITE, 150, 80, (0.001, 0.012)),
    ],
    ids=["cool", "hot", "saturated", "first format"],
)
def test_a_ferrite_on_square_waves(peak, T_degC, model, bounds):
    circuit = f"V1 a 0 {pulses(peak, 1e5)}\nX1 a 0 core T_degC={T_degC}"
    results = simulate(model, circuit, 2e-5, 800, "i(v1)", **CHOKE, B_start=0.02)
    trace = on_voltage(model, square(peak, 1e5), 2e-5, **CHOKE, B_start=0.02, T_degC=T_degC)
    assert_agreement(results["i"], results["w_loss"], trace, *bounds)


@pytest.mark.parametrize("B", [0.01, 0.04, 0.2])
@pytest.mark.parametrize("source", ["V1 a 0 SIN(0 {v} 1e5 0 0 90)", "I1 0 a SIN(0 {i} 1e5)"], ids=["v", "i"])
def test_a_step_as_long_as_the_period_still_gives_a_ferrites_loss(source, B):
    gap = 1e-3
    v, i = 2 * np.pi * 1e5 * CHOKE["turns"] * CHOKE["area"] * B, B * gap / (MU0 * CHOKE["turns"])
    circuit = source.format(v=v, i=i) + "\nX1 a 0 core"
    coarse, fine = (simulate(FERRITE, circuit, 6e-5, steps, **CHOKE, gap=gap) for steps in (6, 2400))
    assert coarse["w_loss"][-1] == pytest.approx(fine["w_loss"][-1], rel=0.05)
    assert np.ptp(coarse["H"]) == pytest.approx(np.ptp(fine["H"]), rel=0.02)


def test_a_fit_is_kept_for_its_own_temperature(monkeypatch, tmp_path):
    fitted = []

    def note(model, settings):
        fitted.append(settings["T_degC"])
        return fit

    fit = fit_cache.cached_fit(read_component(POWDER, {}).fillings[0])
    monkeypatch.setattr(fit_cache, "fit_light_form", note)
    monkeypatch.setattr("hystfmu.engines.c.cache.cache_folder", lambda: tmp_path)
    for T_degC, turns in [(41, 10), (42, 10), (41, 20)]:
        write_spice(POWDER, tmp_path / "core.lib", T_degC=T_degC, turns=turns)
    assert fitted == [41, 42]


def test_a_datasheet_material_has_a_light_form_too():
    model, coil = POWDER, CHOKE | {"resistance": 0.1}
    results = simulate(model, f"V1 a 0 {pulses(30, 1e5)}\nX1 a 0 core", 2e-5, 800, "i(v1)", **coil)
    trace = on_voltage(model, square(30, 1e5), 2e-5, **coil)
    assert_agreement(results["i"], results["w_loss"], trace, 0.001, 0.015)


def test_a_buck_converter_with_a_switch_and_a_diode_balances_its_flux():
    circuit = """V1 in 0 48
Vg g 0 PULSE(0 1 1u 10n 10n 3u 10u)
S1 in sw g 0 switch
.model switch sw vt=0.5 ron=0.05 roff=1e6
D1 0 sw diode
.model diode d is=1e-9 cjo=10p
X1 sw out core resistance=0
C1 out 0 10u
R1 out 0 5"""
    results = simulate(FERRITE, circuit, 3e-5, 300, "v(sw,out)", start="", **CHOKE, gap=5e-4)
    linked = CHOKE["turns"] * CHOKE["area"] * (results["B"][-1] - results["B"][0])
    assert linked == pytest.approx(np.trapezoid(results["i"], results["t"]), rel=0.01)
    assert results["B"].max() > 0.1 and results["P_loss"].min() > -1e-3 * results["P_loss"].max()


def test_a_leakages_ringing_with_a_diode_dies_down():
    """In the steps that ngspice takes for the diode alone, the trapezoidal rule would keep it going."""
    circuit = """V1 in 0 150
Vg g 0 PULSE(0 10 0.1u 20n 20n 4.4u 10u)
S1 d 0 g 0 switch
.model switch sw vt=5 vh=0.5 ron=0.3 roff=1e7
C1 d 0 100p
X1 in d 0 s core T_degC=100
D1 s out diode
.model diode d is=1e-6 n=1.1 rs=0.01 cjo=300p
V2 out 0 16"""
    windings = {"turns": [36, 6], "resistance": [0.25, 0.008], "leakage": [3e-6, 8e-8]}
    results = simulate(FERRITE, circuit, 14.4e-6, 576, "v(s)", **windings, area=121e-6, length=0.045, gap=0.45e-3)
    first, last = (np.ptp(results["i"][np.abs(results["t"] - t) < 0.2e-6]) for t in (10.3e-6, 14.2e-6))
    assert first > 100 and last < first / 3


@pytest.mark.parametrize("model", ["energy:M130-27S", "energy:M270-50A"])
def test_coarse_steps_far_into_saturation_converge(model):
    results = simulate(model, f"V1 a 0 {pulses(200, 50)}\nX1 a 0 core resistance=0.05", 0.02, 20, "i(v1)", **MAINS)
    trace = on_voltage(model, square(200, 50), 0.02, **MAINS | {"resistance": 0.05})
    assert np.abs(trace.B).max() > 3
    assert np.abs(results["i"]).max() == pytest.approx(np.abs(trace.i).max(), rel=0.02)


@pytest.mark.parametrize("source", ["V1 a 0 1.3", "V1 a 0 PULSE(0 30 0 10n 10n 3u 100)", "R1 a 0 100"])
@pytest.mark.parametrize(("method", "unrest"), [("gear", 1e-6), ("trap", 2e-4)])  # that rings in steps far past L/R
def test_a_ferrite_at_rest_takes_long_steps(source, method, unrest):
    circuit = f"{source}\nX1 a 0 core\n.options method={method}"
    results = simulate(FERRITE, circuit, 1.0, 50, start="", **CHOKE, B_start=0.02)
    assert len(results["t"]) < 1000
    assert np.ptp(results["B"][results["t"] > 0.2]) < unrest


def test_a_current_source_starts_from_its_operating_point():
    circuit = "I1 0 a SIN(3 1 50)\nX1 a 0 core"
    results = simulate(STEEL, circuit, 0.04, 600, start="", **MAINS, gap=1e-3)
    trace = on_current(STEEL, lambda t: 3 + sine(1, 50)(t), 0.04, **MAINS, gap=1e-3)
    assert_same_course(results, trace, "B")
    assert results["w_loss"][-1] == pytest.approx(trace.w_loss[-1], rel=0.02)


def test_a_steels_voltage_does_not_ring_under_a_current_source():
    results = simulate(STEEL, "I1 0 a SIN(0 0.5 50)\nX1 a 0 core", 0.04, 800, "v(a)", start="", **MAINS)
    trace = on_current(STEEL, sine(0.5, 50), 0.04, **MAINS)
    errors = np.abs(results["i"] - np.interp(results["t"], trace.t, trace.v)) / np.abs(trace.v).max()
    assert np.percentile(errors, 90) < 0.01


def small_signals(model, circuit, f, vectors, **defaults):
    """The frequencies, and the vectors as complex columns."""
    ngspice, folder = needs("ngspice"), new_folder()
    write_spice(model, folder / "core.lib", **defaults)
    control = f"set wr_singlescale\nac dec 2 {f[0]} {f[1]}\nwrdata ac {' '.join(vectors)}\nquit"
    (folder / "test.cir").write_text(f"test\n.include core.lib\n{circuit}\n.control\n{control}\n.endc\n.end\n")
    run(ngspice, "-b", "test.cir", cwd=folder)
    table = np.loadtxt(folder / "ac")
    return table[:, 0], table[:, 1::2] + 1j * table[:, 2::2]


@pytest.mark.parametrize("model", [FERRITE, POWDER])
def test_small_signals_of_the_light_form_under_many_biases_at_once(model):
    coil, count = CHOKE | {"resistance": 0.0, "T_degC": 25.0}, 8
    biases = np.linspace(0, 0.28, count)
    currents = hystfmu.load(model, "B", batch=count, warn=False).step(biases, 100.0) * coil["length"] / coil["turns"]
    circuit = "\n".join(f"I{k} 0 a{k} {i} ac 1\nX{k} a{k} 0 core" for k, i in enumerate(currents))
    f, impedances = small_signals(model, circuit, (1e3, 3.2e6), [f"v(a{k})" for k in range(count)], **coil)
    cores = hystfmu.load(model, "i", batch=count, warn=False, **coil)
    cores.step(currents, 100.0)
    assert np.abs(impedances.T / cores.impedance(f) - 1).max() < 0.035


def test_t_leakage_is_a_resistance_across_each_leakage():
    circuit = "I1 0 a ac 1\nX1 a 0 b 0 core\nI2 0 c ac 1\nX2 c 0 d 0 core t_leakage=1n\nR1 b 0 1g\nR2 d 0 1g"
    coil = CHOKE | {"turns": [10, 10], "resistance": [0, 0], "leakage": [2e-6, 2e-6]}
    f, impedances = small_signals(FERRITE, circuit, (1e6, 1e8), ["v(a,b)", "v(c,d)"], **coil)
    lossless = 2j * np.pi * f * 2e-6
    assert impedances[:, 0] == pytest.approx(lossless, rel=1e-4)
    assert impedances[:, 1] == pytest.approx(1 / (1 / lossless + 1e-9 / 2e-6), rel=1e-4)


@pytest.mark.parametrize(
    ("exported", "instance", "missing"),
    [
        ({}, "a 0 core turns=10 area=1e-4", "length"),
        ({"area": 1e-4, "length": 0.1}, "a 0 core", "turns"),
        ({"turns": [10, 5], "area": 1e-4, "length": 0.1}, "a 0 b 0 core leakage1=1u", "leakage2"),
        ({"turns": 10, "length": 0.1}, "a 0 core_limb", "area"),
    ],
)
def test_what_neither_the_export_nor_the_instance_gives_stops_the_simulator(tmp_path, exported, instance, missing):
    write_spice(STEEL, tmp_path / "core.lib", **exported)
    (tmp_path / "test.cir").write_text(f"test\n.include core.lib\nR1 a 0 1\nX1 {instance}\n.op\n.end\n")
    done = subprocess.run(
        [needs("ngspice"), "-b", "test.cir"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode and set(re.findall(r"\[set_(\w+)_on_the_instance", done.stdout + done.stderr)) == {missing}


def test_a_gap_is_not_solved_for_a_size_that_was_not_given(tmp_path):
    with pytest.raises(InputError, match="from inductance without area and length"):
        write_spice(STEEL, tmp_path / "core.lib", turns=100, inductance=1e-3)


def errors_inside_the_data(model, count):
    """Of the loss and the peak H in the sixth period of random sines and triangles, half of them biased."""
    ranges, random, errors = read_model(model).spec.ranges, np.random.default_rng(0), []
    while len(errors) < count:
        f, amplitude = (np.exp(random.uniform(*np.log(ranges[key]))) for key in ("f", "B_peak"))
        bias, T_degC = max(random.uniform(-1, 1), 0) * ranges["B_dc"][1], random.uniform(*ranges["T_degC"])
        duty, volts = random.choice([0, *random.uniform(0.1, 0.9, 2)]), f * CHOKE["turns"] * CHOKE["area"]
        fastest = 2 * amplitude * f * (1 / min(duty, 1 - duty) if duty else np.pi)
        if f > 1e6 or fastest > ranges["rate"][1] or bias + amplitude > ranges["B"][1]:
            continue
        edge, rising, falling = 1e-4 / f, 2 * amplitude * volts / (duty or 1), -2 * amplitude * volts / (1 - duty)
        wave = f"SIN(0 {2 * np.pi * amplitude * volts} {f} {1 / f})"
        if duty:
            wave = f"PULSE({falling} {rising} {1 / f} {edge} {edge} {duty / f - edge} {1 / f})"
        first = (bias - amplitude) * volts - (falling if duty else 0)
        circuit = f"V1 a b {wave}\nV2 b 0 PWL(0 {first} {1 / f} {first} {1 / f + edge} 0)\nX1 a 0 core resistance=0"
        results = simulate(model, f"{circuit} T_degC={T_degC}", 7 / f, 2800, **CHOKE)
        t, last = results["t"], results["t"] >= 6 / f
        core = hystfmu.load(model, "B", T_degC=T_degC, warn=False)
        trace = core.run(results["B"], np.diff(t, prepend=0).clip(1e-15), outputs=["H", "w_loss"])
        if (peak := np.abs(trace.H[last]).max()) <= ranges["H"][1]:
            errors.append(
                [np.ptp(results["w_loss"][last]) / np.ptp(trace.w_loss[last]), abs(results["H"][last]).max() / peak]
            )
    return np.abs(np.subtract(errors, 1))


@pytest.mark.slow
def test_the_light_form_inside_the_data():
    loss, peak = np.percentile(errors_inside_the_data(FERRITE, 40), 95, axis=0)
    print(f"loss within {loss:.1%}, peak within {peak:.1%}")
    assert loss < 0.1 and peak < 0.03


@pytest.mark.parametrize(
    ("model", "coil", "f", "i_dc", "share"),
    [
        (FERRITE, CHOKE, (1e3, 3e6), 0.25, 0.035),
        (STEEL, MAINS, (10, 1e5), 0.0, 0.002),
        (STEEL, MAINS, (10, 1e5), 0.2, 0.002),
    ],
)
def test_the_operating_point_and_small_signals_about_it(model, coil, f, i_dc, share):
    ngspice, folder = needs("ngspice"), new_folder()
    write_spice(model, folder / "core.lib", **coil)
    control = f"op\nwrdata op v(x1.B)\nac dec 3 {f[0]} {f[1]}\nwrdata ac v(a)\nquit"
    (folder / "test.cir").write_text(
        f"test\n.include core.lib\nI1 0 a {i_dc} ac 1\nX1 a 0 core\n.control\n{control}\n.endc\n.end\n"
    )
    run(ngspice, "-b", "test.cir", cwd=folder)
    core = hystfmu.load(model, "i", warn=False, **coil)
    core.step(i_dc, 100.0)
    assert np.loadtxt(folder / "op")[1] == pytest.approx(core.B, rel=share / 2, abs=1e-9)
    frequencies, real, imaginary = np.loadtxt(folder / "ac").T
    error = np.abs(
        (real + 1j * imaginary - coil["resistance"]) / (core.impedance(frequencies) - coil["resistance"]) - 1
    )
    print(f"impedance within {error.max():.2%}")
    assert error.max() < share


def test_a_dc_sweep_follows_a_ferrites_first_curve_through_zero(tmp_path):
    write_spice(FERRITE, tmp_path / "core.lib", **CHOKE)
    control = "dc I1 -3 3 0.1\nwrdata dc v(x1.B)\nquit"
    deck = f"test\n.include core.lib\nI1 0 a 0\nX1 a 0 core\n.control\n{control}\n.endc\n.end\n"
    (tmp_path / "test.cir").write_text(deck)
    run(needs("ngspice"), "-b", "test.cir", cwd=tmp_path)
    currents, B = np.loadtxt(tmp_path / "dc").T
    cores = hystfmu.load(FERRITE, "i", batch=61, warn=False, **CHOKE)
    cores.step(currents, 100.0)
    assert_close(B, cores.B, 0.01)


def test_a_users_cell_dissipates_as_a_resistance():
    coil = CHOKE | {"resistance": 0.0}
    results = simulate(users_cell("eddy"), "V1 a 0 SIN(0 50 1e5)\nX1 a 0 core", 1e-5, 100, **coil, sigma=SIGMA)
    across = coil["turns"] ** 2 * coil["area"] / (SIGMA * coil["length"])
    assert_close(results["P_loss"], sine(50, 1e5)(results["t"]) ** 2 / across, 1e-3)


def test_a_mean_field_is_refused_with_the_cure(tmp_path):
    with pytest.raises(ModelError, match="mean_field=false"):
        write_spice(users_cell("mean field"), tmp_path / "core.lib")


def test_a_model_that_ticks_is_refused_with_the_cure(tmp_path):
    with pytest.raises(ModelError, match=r"discrete ticks.*Modelica"):
        write_spice("hystrnn:NO20", tmp_path / "core.lib")


def test_limbs_and_a_winding_with_magnetic_pins_make_the_same_inductor():
    """Two limbs of half the length, and the gap as a resistance."""
    circuit = f"""V1 a 0 SIN(0 80 50)
X1 m k core_limb length=0.15
X2 k g core_limb length=0.15
Rgap g 0 {2e-4 / (MU0 * MAINS["area"])}
X3 a 0 m 0 core_winding turns=210 resistance=2"""
    results = simulate(STEEL, circuit, 0.03, 400, "i(v1)", start="", area=MAINS["area"])
    trace = on_voltage(STEEL, sine(80, 50), 0.03, **MAINS, gap=2e-4, fringing=0)
    assert_agreement(results["i"], results["w_loss"], trace, 0.001, 0.006)
    assert_same_course(results, trace, "B")


@pytest.mark.parametrize("model", [STEEL, FERRITE])
def test_only_syntax_that_ltspice_shares(model, tmp_path):
    text = write_spice(model, tmp_path / "core.lib", turns=[10, 5]).read_text()
    lines = [line for line in text.splitlines() if line and line[0] != "*"]
    assert {line[0] for line in lines} <= set("+.BCEGIRSVX")
    assert {line.split()[0] for line in lines if line[0] == "."} <= {".subckt", ".param", ".model", ".options", ".ends"}
    code = "\n".join(lines)
    assert set(re.findall(r"(\w+)\(", code)) <= {
        "V",
        "sw",
        "abs",
        "exp",
        "ln",
        "max",
        "min",
        "sgn",
        "sin",
        "sqrt",
        "tanh",
        "uramp",
    }
    assert not set("?^&|!") & set(code) and max(map(len, lines)) < 200
