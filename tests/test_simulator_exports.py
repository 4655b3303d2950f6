"""`loss`, `run` and `fit` read one lossy inductor alike from whatever a simulator writes."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest
from conftest import needs
from scipy.io import savemat

import hystfmu
from hystfmu import InputError
from hystfmu.cli import main
from hystfmu.training import read

# 10 V at 100 kHz across 100 µH and 1 kΩ, on a bias of 0.5 A.
OMEGA, INDUCTANCE, RESISTANCE = 2e5 * np.pi, 1e-4, 1e3
WINDING = {"turns": 10, "area": 4e-5, "length": 0.05}
PEAK_CURRENT = 0.5 + np.hypot(10 / (OMEGA * INDUCTANCE), 10 / RESISTANCE)
TIME = np.r_[0, 1e-10, np.sort(np.random.default_rng(0).uniform(1e-9, 4e-5, 1500)), 4e-5]
V = 10 * np.cos(OMEGA * TIME)
I = 0.5 + 10 / (OMEGA * INDUCTANCE) * np.sin(OMEGA * TIME) + V / RESISTANCE  # noqa: E741
BY_NODES = {"v": "V(a,b)", "i": "I(L1)"}


def as_text(header, *columns, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in zip(*columns, strict=True))]).encode() + b"\n"


def as_raw(command, form, flags="real"):
    names = "\t0\ttime\ttime\n\t1\tV(a)\tvoltage\n\t2\tV(b)\tvoltage\n\t3\tI(L1)\tdevice_current\n"
    header = (
        f"Title: t\nFlags: {flags}\nNo. Variables: 4\nNo. Points: {len(TIME)}\nCommand: {command}\nVariables:\n{names}"
    )
    columns = [TIME * (-1) ** np.arange(len(TIME)), V + 3, 0 * V + 3, I]
    if not form:
        return as_text(f"{header}Values:", range(len(TIME)), TIME, *columns[1:], separator="\n\t")
    records = np.rec.fromarrays(columns, formats=["<f8", form, form, form])
    body = b"".join(records[k].tobytes() for k in records.dtype.names) if "fast" in flags else records.tobytes()
    return f"{header}Binary:\n".encode("utf-16-le" if "LTspice" in command else "ascii") + body


STEPS = [as_text(f"Step Information: Load={k}  (Run: {k}/2)", TIME, V, I * k / 2, separator="\t") for k in (1, 2)]
EXPORTS = {
    "comma.csv": (as_text("time,V(ab),V(a,b),I(L1),I(L2)", TIME, TIME, V, I, 5 * I), BY_NODES),
    "wide_brackets.csv": (as_text("time,V（a,b）,I（L1）,I（L2）", TIME, V, I, 5 * I), BY_NODES),
    "ltspice.txt": (as_text("time\tV(a)-V(b)\tI(L1)", TIME, V, I, separator="\t"), BY_NODES),
    "subcircuit.txt": (
        as_text("time v(x1.p) v(x1.i2)", TIME, V, I, separator=" "),
        {"v": "V(X1.p)", "i": "v(x1.i2)"},
    ),
    "node_named_like_a_unit.txt": (as_text("time\tV(mv)\tI(L1)", TIME, V, I, separator="\t"), {}),
    "power.txt": (as_text("time\tV(a)*I(L1)\tV(a)\tI(L1)", TIME, V * I, V, I, separator="\t"), {}),
    "closing_line.prn": (as_text("TIME V(A) I(L1)", TIME, V, I, separator=" ") + b"End of the Simulation\n", {}),
    "arrays.csv": (as_text('"time","w.v[1]","w.i[1]","w.i[2]"', TIME, V, I, 0 * I), {"v": "w.v[1]", "i": "w.i[1]"}),
    "steps.txt": (b"time\tV(n001)\tI(L1)\n" + b"".join(STEPS), {"where": {"run": 2}}),
    "plecs.csv": (as_text('"Time / s","L1:Inductor voltage","Am1:Measured current"', TIME, V, I), {}),
    "simba.csv": (as_text("Time [s],W1 - Current [A],Time [s],W1 - Voltage [V]", TIME, I, TIME, V), {}),
    "numbered.txt": (
        as_text("time v(a) time i(l1) time i(l2)", TIME, V, TIME, I, TIME, 5 * I, separator=" "),
        {"v": 2, "i": 4},
    ),
    "clocks.csv": (
        as_text(
            "t [s],i [A],t [ms],v [V]",
            TIME,
            I,
            np.linspace(0, 0.04, 1503),
            10 * np.cos(np.linspace(0, 8 * np.pi, 1503)),
        ),
        {},
    ),
    "modelica.csv": (
        as_text(
            '"time","der(L1.i)","L1.v","L1.i"', *(np.repeat(x, 1 + (np.arange(1503) % 9 == 0)) for x in (TIME, V, V, I))
        ),
        {},
    ),
    "text.raw": (as_raw("ngspice", ""), BY_NODES),
    "named_like_units.raw": (
        as_raw("ngspice", "<f8").replace(b"I(L1)", b"i(ma)"),
        {"v": "V(a,b)", "i": "i(ma)"},
    ),
    "binary.out": (as_raw("ngspice", "<f8"), BY_NODES),
    "single.raw": (as_raw("Linear Technology Corporation LTspice", "<f4"), BY_NODES),
    "unnamed.raw": (
        as_raw("", "<f4").replace(b"time\ttime", b"TIME\tTime").replace(b"Binary:", b"Binary: \r"),
        BY_NODES,
    ),
    "double.raw": (as_raw("LTspice", "<f8", "real forward double"), BY_NODES),
    "fast.raw": (as_raw("LTspice", "<f4", "real forward fastaccess"), BY_NODES),
    "runs.raw": (2 * as_raw("ngspice", "<f8"), BY_NODES | {"where": {"run": 2}}),
}


def check_all_commands(path, options, capsys):
    flags = [f"--{name}={value}" for name, value in (WINDING | options).items() if name != "where"]
    flags += [f"--where={name}={value}" for name, value in options.get("where", {}).items()]
    capsys.readouterr()
    assert main(["loss", "N87", str(path), "--json", *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    B = (0.5 * INDUCTANCE + 10 / OMEGA * np.sin(np.arange(256) * np.pi / 128)) / 4e-4
    assert found["p_loss"] == pytest.approx(hystfmu.core_loss("dynamic:N87", B, 1e5, 25), rel=0.002)
    assert [found["B_dc"], found["B_swing"], found["f"]] == pytest.approx([0.125, np.ptp(B), 1e5], rel=0.001)

    output = path.with_name("out.csv")
    assert main(["run", "dynamic:N87", str(path), "-o", str(output), "--drive=v", "--AL=1e-6", *flags]) == 0
    assert pl.read_csv(output)["i [A]"].max() == pytest.approx(PEAK_CURRENT, rel=0.03)

    (period,) = read(path, **WINDING, **options).periods
    assert [period.P[0] * 2e-6, period.f[0], period.H_dc[0]] == pytest.approx([50 / RESISTANCE, 1e5, 100], rel=0.002)


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_in_the_forms_that_their_programs_document(tmp_path, capsys, name):
    content, options = EXPORTS[name]
    (tmp_path / name).write_bytes(content)
    check_all_commands(tmp_path / name, options, capsys)


def test_a_modelica_result_with_a_negated_alias(tmp_path, capsys):
    def letters(*words):
        return np.array([list(word.ljust(12)) for word in words])

    places = np.array([[0, 1, 0, -1], [2, 2, 0, -1], [2, -3, 0, -1], [1, 2, 0, 0]])
    matrices = {
        "name": letters("time", "L1.v", "L1.i", "L1.L").T,
        "dataInfo": places.T,
        "data_2": np.array([TIME, V, -I]),
    }
    matrices |= {
        name: np.array(["".join(row) for row in each])
        for name, each in {"name": matrices["name"], "Aclass": letters("Atrajectory", "1.1", "", "binTrans")}.items()
    }
    savemat(tmp_path / "result.mat", matrices, format="4")
    check_all_commands(tmp_path / "result.mat", {}, capsys)


NETLIST = f"""lossy inductor
V1 a b SIN(0 10 100k 0 0 90)
V2 b 0 3
Vl a c 0
L1 c b {INDUCTANCE} ic=0.5
R1 c b {RESISTANCE}
.control
tran 20n 40u uic
write all.raw
wrdata bare.txt v(a,b) i(vl)
print all > pages.txt
set wr_vecnames
wrdata named.txt v(a)-v(b) vl#branch
set filetype=ascii
write text.raw
quit
.endc
.end
"""


def test_what_ngspice_writes(tmp_path, capsys):
    (tmp_path / "in.cir").write_text(NETLIST)
    subprocess.run([needs("ngspice"), "-b", "in.cir"], cwd=tmp_path, check=True, capture_output=True)
    for name in ("all.raw", "text.raw", "pages.txt", "named.txt"):
        check_all_commands(tmp_path / name, {"v": "V(a,b)", "i": "I(Vl)"}, capsys)
    check_all_commands(tmp_path / "bare.txt", {"t": 1, "v": 2, "i": 4}, capsys)


def test_nodes_of_a_subcircuit_may_carry_h_and_b(tmp_path, capsys):
    H, B = 30 * np.sin(OMEGA * TIME + 0.2), 0.1 * np.sin(OMEGA * TIME)
    (tmp_path / "in.txt").write_bytes(as_text("time v(x1.h) v(x1.b) v(b)", TIME, H, B, V, separator=" "))
    (curve,) = read(tmp_path / "in.txt", x="v(x1.h)", y="v(x1.b)").curves
    assert curve.magnetic and curve.y.tolist() == B.tolist()
    assert main(["loss", "N87", str(tmp_path / "in.txt"), "--json", "--B", "v(x1.b)"]) == 0
    assert json.loads(capsys.readouterr().out)["B_swing"] == pytest.approx(0.2, rel=0.002)


def test_the_instants_of_events_are_left_out_of_a_curve(tmp_path):
    twice = 1 + (np.arange(len(TIME)) % 9 == 0)
    columns = (np.repeat(each, twice) for each in (TIME, 200 * I, 0.1 * np.sin(OMEGA * TIME)))
    (tmp_path / "in.csv").write_bytes(as_text('"time","core.H","core.B"', *columns))
    found = read(tmp_path / "in.csv")
    assert found.curves[0].t.tolist() == TIME.tolist() and "167 rows that repeat" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_raw("ngspice", "<f8")[:-100], "cut short"),
        (as_raw("ngspice", "")[:-200], "cut short"),
        (as_raw("ngspice", "<f8").replace(b"Points: 1503", b"Points: 1000"), "size is that of 1,503"),
        (as_raw("ngspice", "<f8").replace(b"time\ttime", b"frequency\tfrequency"), "no transient analysis"),
        (EXPORTS["runs.raw"][0], "--where run=1"),
        (as_text("time,V(a,b),I(L1)", np.round(np.linspace(0, 4e-5, len(TIME)), 7), V, I), "time stands still"),
    ],
    ids=["binary", "text", "miscounted", "ac", "runs", "rounded time"],
)
def test_an_export_that_is_not_one_whole_run_is_refused(tmp_path, content, message):
    (tmp_path / "in.raw").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "in.raw", **WINDING, **BY_NODES)
