"""`hystfmu run` gives what the runtime gives, from files of any length."""

import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import hystfmu
from hystfmu.cli import main

MODEL = "energy:NO20"
WINDING = {"turns": 100, "area": 1e-3, "length": 0.3}


@pytest.fixture
def run(tmp_path):
    def run(columns, *options, model=MODEL, **saving):
        pl.DataFrame(columns).write_csv(tmp_path / "in.csv", **saving)
        status = main(["run", model, str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv"), *options])
        return None if status else pl.read_csv(tmp_path / "out.csv")

    return run


def test_a_long_file_is_one_unbroken_run(run):
    t = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 150_000)) * 1e-4
    H = 800 * np.sin(314 * (t - t[0])) * np.cos(t)
    out = run({"Time (ms)": t * 1e3, "H (kA/m)": H / 1e3}, separator=";", decimal_comma=True)
    trace = hystfmu.load(MODEL, "H").run(H, np.diff(t, prepend=t[0]))
    np.testing.assert_allclose(out["t [s]"], t, rtol=1e-12)
    np.testing.assert_allclose(out["B [T]"], trace.B, atol=1e-9)
    np.testing.assert_allclose(out["p_loss_avg [W/m3]"], trace.p_loss_avg, rtol=1e-6, atol=1e-6)


def test_the_drive_follows_from_the_columns(run):
    v = 40 * np.cos(np.arange(400) * np.pi / 100)
    out = run({"Voltage [V]": v}, "--dt", "1e-4", "--means", *(f"--{name}={value}" for name, value in WINDING.items()))
    trace = hystfmu.load(MODEL, "v", **WINDING).run(v, np.r_[0, np.full(399, 1e-4)])
    np.testing.assert_allclose(out["i [A]"], trace.i, atol=1e-9)


def test_the_one_column_that_is_chosen_is_the_drive(run):
    columns = {"t": [0.0, 1e-3], "v(a)": [1.0, 1.0], "v(b)": [2.0, 2.0], "i(l1)": [0.0, 0.1], "i(l2)": [0.0, 0.2]}
    out = run(columns, "--v", "v(b)", *(f"--{name}={value}" for name, value in WINDING.items()))
    assert out["psi [Wb]"].to_list() == pytest.approx([0, 2e-3])


def test_a_record_starts_at_its_first_row_with_no_loss_and_needs_no_time(run):
    out = run({"B [mT]": [1000, 500, 1000], "note": ["a", "b", "c"]}, "--outputs", "H,w_loss")
    assert out.columns == ["B [T]", "H [A/m]", "w_loss [J/m3]"]
    assert out["H [A/m]"][0] == pytest.approx(hystfmu.load(MODEL, "B").step(1.0, 1.0))
    assert out["w_loss [J/m3]"][0] == pytest.approx(0, abs=1e-9) and out["w_loss [J/m3]"][2] > 1


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"H": [1, 2], "B": [0, 1]}, "", "cannot tell which column is the drive"),
        ({"H": [1, 2]}, "--drive B", "has no column B"),
        ({"i": [1, 2]}, "--turns 1 --area 1 --length 1", "has no time"),
        ({"t": [0, 1], "H": [1, 2]}, "--dt 1", "leave out --dt"),
        ({"t": [0, 2, 1], "H": [1, 2, 3]}, "", "in.csv, row 4: time runs backwards"),
        ({"t": [0, 1, 2], "H": [1, None, 3]}, "", "in.csv, row 3: H has a gap"),
        ({"t": [0, 1, 1], "i": [1, 2, 3]}, "--turns 1 --area 1 --length 1", "in.csv, row 4: the current cannot change"),
    ],
)
def test_a_failed_run_says_why_and_keeps_the_old_output(run, tmp_path, capsys, columns, options, message):
    (tmp_path / "out.csv").write_text("the old result")
    assert run(columns, *options.split()) is None
    assert message in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "the old result" and len(list(tmp_path.iterdir())) == 2


def test_run_and_report_need_no_torch(tmp_path):
    (tmp_path / "in.csv").write_text("H\n0\n100\n")
    script = (
        "import sys; sys.modules['torch'] = None; from hystfmu.cli import main;"
        f"sys.exit(main('run {MODEL} in.csv -o out.csv'.split()) or main('report {MODEL} -o out.html'.split()))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "Modelled loops" in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("model", [MODEL, "dynamic:N87"])
def test_record_may_start_with_current_in_any_winding(run, model):
    t = np.arange(20) * 1e-5
    options = ["--turns", "10", "3", "--leakage", "1e-6", "--area", "1e-4", "--length", "0.1", "--gap", "1e-5"]
    out = run({"t [s]": t, "i1 [A]": 0.3 + 1e3 * t, "i2 [A]": np.full(20, -0.1)}, *options, model=model)
    core = hystfmu.load(model, "i", turns=[10, 3], leakage=1e-6, area=1e-4, length=0.1, gap=1e-5)
    core.step([0.3, -0.1], 10.0)
    assert (out["B [T]"][0], out["v1 [V]"][0], out["w_loss [J/m3]"][0]) == (pytest.approx(core.B, rel=1e-4), 0, 0)


CHOKE = ["--turns", "20", "--area", "1e-4", "--length", "0.1", "--gap", "5e-4"]


def test_samples_of_a_voltage_are_joined_by_straight_lines(run):
    t, v = np.tile([0, 3, 3.001, 9.999], 3) + np.repeat([0, 10, 20], 4), np.tile([100, 90, -40.0, -41], 3)
    out = run({"t [us]": t, "v [V]": v}, *CHOKE, model="dynamic:N87")
    assert out["B [T]"][-1] == pytest.approx(np.trapezoid(v, t * 1e-6) / 20e-4)
    assert out["v [V]"].to_list() == v.tolist()


def test_a_steady_state_starts_at_its_current_and_the_summary_says_what_was_assumed(run, capsys):
    t = np.arange(401) * 1e-7
    columns = {"t [s]": t, "v [V]": 60 * np.cos(2e5 * np.pi * t), "i [A]": np.full(401, 4.0), "Tcore": np.full(401, 90)}
    out = run(columns, "--drive", "v", *CHOKE, model="dynamic:N87")
    assert out["i [A]"][0] == pytest.approx(4.0, rel=1e-5) and out["B [T]"].min() > 0.1
    said = capsys.readouterr().out
    assert "not used: Tcore" in said and "held at 25 °C" in said
    assert f"{out['w_loss [J/m3]'][-1] / t[-1] / 1e3:.4g} kW/m³" in said


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_a_terminated_run_leaves_no_file(tmp_path):
    (tmp_path / "in.csv").write_text("H\n" + "100\n-100\n" * 2_000_000)
    command = [sys.executable, "-m", "hystfmu.cli", "run", MODEL, "in.csv", "-o", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.005)
        process.terminate()
    assert process.returncode == 143 and [path.name for path in tmp_path.iterdir()] == ["in.csv"]
