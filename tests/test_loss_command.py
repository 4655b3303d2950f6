"""`hystfmu loss` on tables of our own, and on ngspice's output of three converters."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest
from conftest import ROOT, needs
from waveforms import T_DEGC, stepped_loss, triangle

import hystfmu
from hystfmu.cli import main
from hystfmu.cli.loss_job import _named
from hystfmu.training.readers.spice_raw import raw_signals

CELL, TURNS, AREA, LENGTH, L = "dynamic:N87", 20, 1e-4, 0.08, 1e-4
CORE = f"--area {AREA} --length {LENGTH} --T-degC {T_DEGC}"
WOUND = f"--turns {TURNS} {CORE}"

# Eight periods of a buck's inductor, with each corner written twice as a simulator does.
TIME = np.repeat(np.sort(np.r_[np.arange(9), np.arange(8) + 0.25]), 2)[1:-1] * 1e-5
FLUX = 0.15 + 0.04 * triangle(1e5 * TIME + 1e-12, 0.25)
VOLTAGE, CURRENT = np.tile([64.0, 64, -64 / 3, -64 / 3], 8), FLUX * TURNS * AREA / L
BUCK = {"t": TIME, "v": VOLTAGE, "i": CURRENT}


@pytest.fixture
def loss(tmp_path, capsys):
    """Gives the JSON, or the message of the error."""

    def loss(source, options, materials="N87"):
        if isinstance(source, dict):
            pl.DataFrame(source).write_csv(tmp_path / "in.csv")
            source = tmp_path / "in.csv"
        status = main(["loss", *materials.split(), str(source), "--json", *options.split()])
        said = capsys.readouterr()
        return said.err if status else json.loads(said.out)

    return loss


def steady(B=FLUX, model=CELL, T_degC=T_DEGC):
    return hystfmu.core_loss(model, B, t=TIME, T_degC=T_degC)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"t [us]": TIME * 1e6, "B [mT]": FLUX * 1e3}, CORE),
        (BUCK, WOUND),
        (BUCK | {"v": -VOLTAGE}, WOUND),
        (BUCK | {"v": VOLTAGE + 12}, WOUND),
        (BUCK | {"v": VOLTAGE + 2 * CURRENT}, f"{WOUND} --resistance 2"),
        (BUCK | {"v": VOLTAGE / 4}, f"{WOUND} --sense-turns 5"),
        (BUCK, f"{WOUND} --AL {L / TURNS**2}"),
        ({"t": TIME, "i": CURRENT}, f"{WOUND} --inductance {L}"),
        ({"t": TIME, "v": VOLTAGE}, f"{WOUND} --B-dc 0.15"),
        ({"t": TIME, "V(a)": VOLTAGE + 5, "V(b)": 5 + 0 * TIME, "I(L1)": CURRENT}, f"{WOUND} --v v(a,b) --i i(l1)"),
        ({"t": TIME, "i1": CURRENT - 1, "i2": 4 + 0 * TIME}, f"{CORE} --turns 20 5 --inductance {L}"),
        ({name: values[:4] for name, values in (BUCK | {"v": VOLTAGE + 3}).items()}, WOUND),
    ],
)
def test_each_way_to_give_one_flux_gives_one_loss(loss, columns, options):
    found = loss(columns, options)
    assert found["p_loss"] == pytest.approx(steady(), rel=0.001)
    assert found["P_loss"] == pytest.approx(found["p_loss"] * AREA * LENGTH)
    assert [found[name] for name in ("B_swing", "B_dc", "B_peak", "f")] == pytest.approx([0.08, 0.15, 0.19, 1e5], 0.001)
    assert found["margin"] == pytest.approx(1 - 0.19 / found["B_saturation"], rel=0.001)


def test_a_current_drives_the_core_with_its_gap(loss):
    core = hystfmu.load(CELL, "i", shape="ETD34", turns=TURNS, gap=5e-4, T_degC=T_DEGC, warn=False)
    t = np.arange(1, 4001) * 5e-8
    trace = core.run(np.interp(t % 1e-5, TIME, CURRENT), 5e-8)
    options = f"--shape ETD34 --turns {TURNS} --gap 5e-4 --T-degC {T_DEGC}"
    assert loss({"t": TIME, "i": CURRENT}, options)["P_loss"] == pytest.approx(trace.P_loss[-200:].mean(), rel=0.002)
    both = loss(BUCK, options)
    assert both["B_dc"] == pytest.approx(trace.B[-200:].mean(), rel=0.001)
    assert both["B_swing"] == pytest.approx(0.08 * AREA / core.area)


def test_a_voltage_alone_tells_the_bias_only_from_rest_or_if_it_is_symmetric(loss):
    assert "--B-dc" in loss({"t": TIME, "v": VOLTAGE}, WOUND)
    t, B = np.arange(17) * 5e-6, np.resize([-0.04, 0.04], 17)
    square = {"t": t.repeat(2)[1:-1], "V(a)": np.tile([32.0, 32, -32, -32], 8)}
    found = loss(square, WOUND)
    assert found["p_loss"] == pytest.approx(hystfmu.core_loss(CELL, B, t=t, T_degC=T_DEGC), rel=0.001)
    assert "no bias was assumed" in found["warnings"][0]
    assert "the file has I(L1)" in loss(square | {"I(L1)": CURRENT}, f"{WOUND} --v V(a)")
    rising = VOLTAGE + np.where(np.arange(32) < 8, 0.11 * TURNS * AREA / 2e-5, 0)
    assert loss({"t": TIME, "v": rising}, WOUND)["B_dc"] == pytest.approx(0.15)


def test_a_sine_of_few_samples_keeps_its_voltage(loss):
    t = np.arange(100) * 1e-5 / 16
    found = loss({"t": t, "v": 0.1 * TURNS * AREA * 2e5 * np.pi * np.cos(2e5 * np.pi * t)}, f"{WOUND} --B-dc 0")
    expected = hystfmu.core_loss(CELL, 0.1 * np.sin(np.arange(512) * np.pi / 256), 1e5, T_DEGC)
    assert found["p_loss"] == pytest.approx(expected, rel=0.007)


def test_the_current_shows_where_the_voltage_switches_between_its_samples(loss):
    t = (np.arange(200) + 0.1) * 4e-7
    grid = {"t": t, "v": np.where(t % 1e-5 < 2.5e-6, 64, -64 / 3), "i": np.interp(t, TIME, CURRENT)}
    assert loss(grid, WOUND)["p_loss"] == pytest.approx(steady(), rel=0.001)
    assert "Add --i" in loss({"t": t, "v": grid["v"]}, f"{WOUND} --B-dc 0.15")["warnings"][0]


def test_the_current_holds_a_voltage_whose_integral_wanders(loss):
    t = np.repeat(np.sort(np.r_[np.arange(201), np.arange(200) + 0.25]), 2)[1:-1] * 1e-5
    v = np.tile([64.0, 64, -64 / 3, -64 / 3], 200) + 0.03 * np.sin(2 * np.pi * t / 4e-4)
    i = (0.15 + 0.04 * triangle(1e5 * t + 1e-12, 0.25)) * TURNS * AREA / L
    assert loss({"t": t, "v": v, "i": i}, WOUND)["B_swing"] == pytest.approx(0.08, rel=0.003)


def test_short_pulses_of_current_are_no_jumps(loss):
    t = np.r_[(np.arange(6)[:, None] * 2e-4 + [0, 1e-6, 4e-6]).ravel(), 12e-4]
    B = np.resize([0, 0.1, 0], 19)
    found = loss({"t": t, "i": B * TURNS * AREA / L}, f"{WOUND} --inductance {L}")
    assert found["p_loss"] == pytest.approx(stepped_loss(CELL, t, B, 1e-3, parts=100), rel=0.003)


def test_a_load_current_with_no_mean_is_no_bias(loss):
    found = loss(BUCK | {"i": VOLTAGE / 10}, WOUND)
    assert found["B_dc"] == pytest.approx(0, abs=1e-9) and "no bias" in found["notes"][0]


def test_a_predictor_answers_when_it_is_named_and_igse_is_exact_for_a_sine(loss):
    t = np.arange(300) * 1e-7
    sine = {"t": t, "B": 0.1 * np.sin(2e5 * np.pi * t), "T [°C]": np.full(300, 50.0)}
    for name in ("loss:N87", CELL):
        found = loss(sine, "", name)
        assert found["p_loss"] == pytest.approx(hystfmu.core_loss(name, sine["B"][:100], 1e5, 50), rel=0.003)
        assert found["p_igse"] == pytest.approx(found["p_loss"], rel=0.002) and found["P_loss"] is None
    old = loss(sine, "--T-degC 25", str(ROOT / "tests/fixtures/format1/loss.onnx"))
    assert old["p_loss"] > 0 and old["margin"] is None and "temperatures was not used" in old["notes"][0]


def test_materials_are_ranked_and_those_that_saturate_come_last(loss):
    B = FLUX + 0.17
    ranking = loss({"t": TIME, "B": B}, "--T-degC 90", "N30 N87,3C95")
    assert [each["model"] for each in ranking][2] == "dynamic:N30" and "saturates" in ranking[2]["error"]
    expected = sorted(steady(B, f"dynamic:{name}", 90) for name in ("N87", "3C95"))
    assert [each["p_loss"] for each in ranking[:2]] == pytest.approx(expected, rel=0.002)


def test_the_materials_come_before_the_file(loss):
    assert "materials first" in loss("N87", "", __file__)


def test_a_class_stands_for_its_materials():
    ferrites = _named("Ferrites")
    assert CELL in ferrites and "dynamic:NO20" not in ferrites and "dynamic:NO20" in _named("steel")
    assert _named("all") == [name for name in hystfmu.list_models() if name.startswith("dynamic:")]


def test_the_steady_temperature_balances_the_heat(loss):
    options = f"--area {AREA} --length {LENGTH} --T-ambient 40 --R-thermal"
    found = loss({"t": TIME, "B": FLUX}, f"{options} 150")
    assert found["T_degC"] > 45 and found["T_degC"] == pytest.approx(40 + 150 * found["P_loss"], abs=0.05)
    assert found["p_loss"] == pytest.approx(steady(T_degC=found["T_degC"]), rel=0.002)
    cooling = {"volume": AREA * LENGTH, "R_thermal": 150, "T_ambient": 40}
    assert hystfmu.core_temperature(CELL, FLUX, t=TIME, **cooling).T_degC == pytest.approx(found["T_degC"], abs=0.05)
    assert "thermal runaway" in loss({"t": TIME, "B": FLUX}, f"{options} 5000")


def test_any_stretch_can_be_asked_for(loss):
    t = np.arange(4001) * 1e-7
    B = 500 * t * np.sin(2e5 * np.pi * t)
    assert "does not settle" in loss({"t": t[:800], "B": B[:800] + 1e3 * t[:800]}, CORE)
    found = loss({"t": t, "B": B}, f"{CORE} --between 2e-4 4e-4")
    assert found["p_loss"] == pytest.approx(stepped_loss(CELL, t, B, 2e-4), rel=0.02)


def test_the_text_the_table_and_the_picture(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(BUCK | {"Tcore": 0 * TIME}).write_csv("in.csv")
    assert not main(f"loss N87 in.csv --turns 20 --area {AREA} --length {LENGTH} -o out.csv --plot out.svg".split())
    said, table = capsys.readouterr().out, pl.read_csv("out.csv")
    assert float(said.partition(" kW/m³")[0].split()[-1]) == pytest.approx(steady(T_degC=25) / 1e3, rel=0.002)
    for part in ("80.0 mT peak to peak", "100 kHz", "at 25 °C. For", "used: Tcore"):
        assert part in said
    t, B, H, p_loss = table.to_numpy().T
    assert np.dot(p_loss[1:], np.diff(t)) / np.ptp(t) == pytest.approx(steady(T_degC=25), rel=0.002)
    assert np.trapezoid(H, B) / np.ptp(t) == pytest.approx(steady(T_degC=25), rel=0.02)
    assert "<svg" in (tmp_path / "out.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (BUCK, CORE, "needs the winding's --turns"),
        (BUCK, "--turns 20", "needs a --shape"),
        (BUCK, "--turns 20 --area 100 --length 80", "SI units|metres|m²"),
        (BUCK, f"{CORE} --turns 2", "saturates"),
        (BUCK, f"{CORE} --turns 20 5", "2 numbers, for 1 currents"),
        (BUCK, f"{WOUND} --gap 1e-3 --AL 1e-7", "only one of them"),
        (BUCK, f"{WOUND} --R-thermal 10", "--T-ambient, not --T-degC"),
        (BUCK, f"{WOUND} --between 0 1", "no stretch of the record"),
        (BUCK, f"{WOUND} --plot loop.txt", "must end in .png"),
        (BUCK, f"{CORE} --turns nan", "--turns must be finite"),
        (BUCK | {"i": CURRENT * (VOLTAGE > 0)}, WOUND, "does not follow the flux"),
        (BUCK | {"i": 3 * CURRENT * (VOLTAGE > 0)}, f"{WOUND} --inductance {L}", "not all magnetising current"),
        ({"t": TIME, "i": CURRENT}, WOUND, "Give the core's --gap or --inductance"),
        ({"t": TIME, "V(a)": VOLTAGE, "V(b)": VOLTAGE}, WOUND, "cannot tell which columns"),
        ({"t": TIME, "V(a)": VOLTAGE}, f"{WOUND} --v V(a,c)", "names no column"),
        ({"t": np.arange(400) // 2 * 1e-7, "B": 0.1 * np.sin(np.arange(400) * np.pi / 50)}, CORE, "more digits"),
        ({"B": FLUX}, CORE, "has no time"),
        ({"t": TIME, "B": 0 * FLUX}, CORE, "never changes"),
        ({"t": TIME, "B": FLUX}, "--R-thermal 10", "needs the core's volume"),
    ],
)
def test_what_cannot_be_known_is_an_error_that_says_what_to_give(loss, columns, options, message):
    said = loss(columns, options)
    assert isinstance(said, str) and any(each in said for each in message.split("|"))


SWITCHES = """
.model switch sw(vt=0 vh=0.002 ron=0.05 roff=1e7)
.model diode d(is=1e-7 n=1.3 rs=0.02 cjo=30p)
"""
# Each has a netlist, its time step, its end and its period in s, and the options for its core.
CONVERTERS = {
    "buck": (
        """Vin in 0 48
Vg gate 0 PULSE(-1 1 0 10n 10n 1.3u 5u)
S1 in a gate 0 switch
D1 0 a diode
L1 a b 22u
Rw b out 0.02
C1 out 0 22u
Rl out 0 2""",
        (40e-9, 0.7e-3, 5e-6),
        "--v V(a,b) --i I(L1) --turns 7",
    ),
    "flyback": (
        """Vin a 0 150
Vg gate 0 PULSE(-1 1 0.1u 20n 20n 4.6u 10u)
L1 a b 420u
L2 0 s 11.667u
K1 L1 L2 0.995
S1 b 0 gate 0 switch
Cs b snubber 220p
Rs snubber 0 200
Dc b clamp diode
Cc clamp a 4.7n ic=170
Rc clamp a 22k
Do s out diode
Rd s 0 300
Co out 0 10u
Rl out 0 5""",
        (40e-9, 0.9e-3, 1e-5),
        "--v V(a,b) --i I(L1) I(L2) --turns 36 6",
    ),
    "pfc": (
        """Bin in 0 V=abs(325*sin(2*pi*200*time))
Vs in a 0
L1 a b 600u
S1 b 0 duty ramp switch
Rb b 0 100k
D1 b out diode
Vo out 0 400
Vr ramp 0 PULSE(0 1 0 15.28u 50n 50n 15.384615u)
Be error 0 V=v(in)*4/325-i(Vs)
Rf error filtered 1k
Cf filtered 0 10n
Bd duty 0 V=min(0.96,1-v(in)/400+0.12*v(filtered))""",
        (80e-9, 4e-3, 2.5e-3),
        "--v V(a,b) --i I(L1) --turns 90",
    ),
}


BURSTS = """Vin in 0 24
Vg clock 0 PULSE(-1 1 0 10n 10n 1.2u 4u)
Vr reference 0 5
Sb reference enable reference out band
Rb enable 0 1k
.model band sw(vt=0 vh=0.05 ron=1 roff=1e7)
Bg gate 0 V=min(v(clock),v(enable)/2.5-1)
S1 in a gate 0 switch
D1 0 a diode
Rp a out 2k
L1 a out 15u
C1 out 0 100u ic=4.9
Rl out 0 40"""
HYSTERETIC_PFC = """Bin in 0 V=abs(325*sin(2*pi*100*time))
Vs in a 0
L1 a b 600u
Be error 0 V=v(in)*5/325-i(Vs)
S1 b 0 error 0 band
.model band sw(vt=0 vh=0.6 ron=0.05 roff=1e7)
Rb b 0 100k
D1 b out diode
Vo out 0 400"""


def simulate(folder, netlist, step, end, start=0.0):
    (folder / "in.cir").write_text(f"converter\n{netlist}{SWITCHES}.tran {step} {end} {start} {step} uic\n.end\n")
    subprocess.run(
        [needs("ngspice"), "-b", "-r", f"{end}.{step}.raw", "in.cir"], cwd=folder, check=True, capture_output=True
    )
    return folder / f"{end}.{step}.raw"


@pytest.mark.parametrize("name", CONVERTERS)
def test_a_simulated_converter_loses_what_fine_steps_through_its_flux_do(loss, tmp_path, name):
    netlist, (step, end, period), options = CONVERTERS[name]
    raw = simulate(tmp_path, netlist, step / 2, end)
    signals = {signal: values for signal, values, _ in raw_signals(raw)}
    turns = float(options.partition("--turns ")[2].split()[0])
    inductance = {"buck": 22e-6, "flyback": 420e-6, "pfc": 600e-6}[name]
    linkage = inductance * (signals["i(l1)"] + 0.995 / 6 * signals.get("i(l2)", 0))
    found = loss(raw, f"{options} {CORE}")
    expected = stepped_loss(CELL, signals["time"], linkage / (turns * AREA), end - max(period, 1e-4), parts=2)
    assert found["p_loss"] == pytest.approx(expected, rel=0.007)
    assert found["f"] == pytest.approx(1 / period, rel=0.001)
    for other in [(step, end), (step, 1.83 * end, 0.53 * end)]:
        assert loss(simulate(tmp_path, netlist, *other), f"{options} {CORE}")["p_loss"] == pytest.approx(
            found["p_loss"], 0.01
        )
    if name == "flyback":
        primary = f"--i I(L1) --turns 36 --inductance 420e-6 {CORE}"
        assert loss(raw, f"--v V(a,b) {primary}")["p_loss"] == pytest.approx(expected, rel=0.012)
        assert "jumps to zero" in loss(raw, primary)


FLYBACK, _, WINDINGS = CONVERTERS["flyback"]
UNDAMPED = FLYBACK.replace("Cs b snubber 220p\nRs snubber 0 200", "Cs b 0 100p").replace("Rd s 0 300\n", "")


def flyback_flux(raw):
    signals = {name: values for name, values, _ in raw_signals(raw)}
    return signals, signals["time"], 420e-6 * (signals["i(l1)"] + 0.995 / 6 * signals["i(l2)"]) / (36 * AREA)


@pytest.mark.slow
def test_ringing_that_nothing_damps_is_averaged_wherever_the_record_ends(loss, tmp_path):
    """ngspice's steps excite it more in one period and less in the next."""
    signals, t, B = flyback_flux(simulate(tmp_path, UNDAMPED, 25e-9, 1.2e-3))
    expected = stepped_loss(CELL, t, B, 0.6e-3, parts=1)
    for start, end in [(0, 1.1e-3), (0.13e-3, 1.167e-3), (0, 1.2e-3)]:
        part = {name: signals[name][(start <= t) & (t <= end)] for name in ("time", "v(a)", "v(b)", "i(l1)", "i(l2)")}
        found = loss(part, f"{WINDINGS} {CORE}")
        assert found["p_loss"] == pytest.approx(expected, rel=0.01) and found["periods"] > 32
        assert "steps of at most" in found["warnings"][0]


@pytest.mark.slow
def test_a_result_follows_its_own_flux_and_holds_once_the_steps_are_short_enough(loss, tmp_path):
    results, fluxes_own, warned = [], [], []
    for step in (25e-9, 12.5e-9, 4e-9, 2e-9):
        raw = simulate(tmp_path, UNDAMPED, step, 1.2e-3, 0.5e-3)
        found = loss(raw, f"{WINDINGS} {CORE}")
        results.append(found["p_loss"])
        fluxes_own.append(stepped_loss(CELL, *flyback_flux(raw)[1:], 0.85e-3, parts=1))
        warned.append(any("steps of at most" in each for each in found["warnings"]))
    assert results == pytest.approx(fluxes_own, rel=0.006)
    assert warned == [True, True, False, False] and results[2] == pytest.approx(results[3], rel=0.002)


@pytest.mark.slow
def test_edges_within_a_simulators_long_steps_cost_no_loss(loss, tmp_path):
    netlist, (_, end, _), options = CONVERTERS["pfc"]
    coarse, fine = (loss(simulate(tmp_path, netlist, step, end), f"{options} {CORE}") for step in (200e-9, 10e-9))
    assert coarse["p_loss"] == pytest.approx(fine["p_loss"], rel=0.005)


@pytest.mark.slow
def test_a_coarse_record_of_a_converter_without_a_clock_loses_what_a_fine_one_does(loss, tmp_path):
    """Straight lines between its samples cut off the corners, and a tenth of the loss."""
    signals = {name: values for name, values, _ in raw_signals(simulate(tmp_path, HYSTERETIC_PFC, 10e-9, 7e-3))}
    expected = stepped_loss(CELL, signals["time"], 600e-6 * signals["i(l1)"] / (130 * AREA), 2e-3, parts=1)
    found = loss(simulate(tmp_path, HYSTERETIC_PFC, 400e-9, 12e-3), f"--v V(a,b) --i I(L1) --turns 130 {CORE}")
    assert found["p_loss"] == pytest.approx(expected, rel=0.012)
    assert not any("settled" in each for each in found["warnings"])


@pytest.mark.slow
def test_a_converter_in_bursts_has_one_loss_in_any_record(loss, tmp_path):
    options = f"--i I(L1) --inductance 15e-6 --turns 2 {CORE}"
    raws = (simulate(tmp_path, BURSTS, *each) for each in [(20e-9, 7e-3), (20e-9, 3e-3), (40e-9, 1.9e-3, 0.6e-3)])
    long, *others = (loss(raw, options)["p_loss"] for raw in raws)
    assert others == pytest.approx([long] * 2, rel=0.01)
