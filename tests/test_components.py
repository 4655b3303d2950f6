"""The three example components, in Python and as FMUs of every kind."""

import sys
from functools import cache
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu
from fmu_tools import Fmu, assert_close, new_folder, run
from network_tools import EXAMPLES

import hystfmu
from hystfmu.fmu import build_fmu

DT = 1e-4
ANGLE = 2 * np.pi * (np.arange(4000) + 0.5) / 200
PHASES = 280 * np.sin(ANGLE[:, None] - 2 * np.pi * np.arange(3) / 3)
STROKE = np.interp(np.arange(1, 2001), [0, 1000, 1400], [1e-3, 1e-3, 1e-4])

# The drive, the other inputs, and the parameters.
CASES = {
    "three_limbs": (PHASES[:400], {}, {"B_start": [0.2, -0.1, -0.1]}),
    "relay": (np.full((2000, 1), 12.0), {"gap": STROKE[:, None]}, {}),
    "current_transformer": (np.column_stack([200 * np.sin(ANGLE[:400] + np.pi / 200), np.zeros(400)]), {}, {}),
}


def load(name, **options):
    return hystfmu.load(EXAMPLES / f"{name}.toml", warn=False, **options)


@cache
def in_python(name):
    drive, inputs, parameters = CASES[name]
    return load(name, **parameters).run(drive, DT, **inputs)


def test_the_middle_limb_takes_the_least_magnetising_current():
    trace = load("three_limbs").run(PHASES * np.minimum(ANGLE / (20 * np.pi), 1)[:, None], DT)
    a, b, c = np.sqrt(np.mean(trace.i[-200:] ** 2, axis=0))
    assert b < 0.7 * min(a, c)
    assert a == pytest.approx(c, rel=0.05)
    assert np.ptp(trace.B[-200:], axis=0) == pytest.approx([2 * 280 / (100 * np.pi * 700 * 1e-3)] * 3, rel=0.001)


def test_remanence_adds_to_the_inrush_or_takes_from_it():
    cores = [load("three_limbs", B_start=np.array([1, -0.5, -0.5]) * B) for B in (0.2, 0.0, -0.2)]
    assert pytest.approx([0.2, -0.1, -0.1], abs=1e-6) == cores[0].B
    assert not cores[0].i.any()
    aided, virgin, opposed = (core.run(PHASES[:200], DT).i[:, 0].max() for core in cores)
    assert aided > 1.1 * virgin > 1.1**2 * opposed > 10.0


@pytest.mark.parametrize("fringing", [0, 1])
def test_a_relays_work_closes_its_energy_balance(fringing):
    """Over a closed cycle of pulling in and dropping out, no stored energy is left to estimate."""
    steps = np.arange(1, 12_001)
    v = 12.0 * (steps <= 6000)
    gap = np.interp(steps, [0, 2000, 4000, 8000, 10_000], [1e-3, 1e-3, 1e-4, 1e-4, 1e-3])
    relay = load("relay", fringing=fringing)
    relay.run(v, 2e-5, gap=gap)
    i, force = relay.i, relay.force
    trace = relay.run(v, 2e-5, gap=gap)

    def means(first, rest):
        return np.convolve(np.append(first, rest), [0.5, 0.5], "valid")

    work = -means(force, trace.force) @ np.diff(gap, prepend=1e-3)
    supplied = 2e-5 * (v @ means(i, trace.i) - trace.P_copper.sum() - trace.P_loss.sum())
    assert work > 1e-3
    assert work == pytest.approx(supplied, rel=1e-5)


def test_a_current_transformer_keeps_its_ratio_until_the_burden_saturates_it():
    drive = CASES["current_transformer"][0]
    trace = in_python("current_transformer")
    shorted = load("current_transformer", resistance=[0, 0.01]).run(drive, DT)
    assert_close(-200 * shorted.i[:, 1], drive[:, 0], 0.005)
    assert 0.9 < np.std(200 * trace.i[200:, 1]) / np.std(drive[200:, 0]) < 1
    assert trace.i @ [1, 200] == pytest.approx(0.15 * trace.H[:, 0], abs=1e-9)
    overloaded = load("current_transformer", resistance=[0, 100.0]).run(drive, DT)
    assert np.std(200 * overloaded.i[200:, 1]) < 0.5 * np.std(drive[200:, 0])


@cache
def fmu_of(name, **options):
    return Fmu.unpack(build_fmu(EXAMPLES / f"{name}.toml", new_folder() / "net.fmu", **CASES[name][2], **options))


def signals_of(name, fmi):
    drive, inputs, _ = CASES[name]
    whole = {"drive" if name == "current_transformer" else "v": drive} | inputs
    if fmi == 3:
        return whole
    return {f"{key}[{k + 1}]": column for key, values in whole.items() for k, column in enumerate(values.T)}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"fmi": 2}) for name in CASES),
        ("relay", {"fmi": 3}),
        ("three_limbs", {"fmi": 3, "batch": 1}),
        ("current_transformer", {"fmi": 2, "engine": "onnxruntime"}),
        ("three_limbs", {"fmi": 2, "engine": "python", "python_engine": "native"}),
    ],
    ids=str,
)
def test_a_cosimulation_fmu_agrees_with_python(name, options):
    fmu, expected = fmu_of(name, **options), in_python(name)
    assert validate_fmu(str(fmu.path)) == []
    signals, keys = signals_of(name, fmu.fmi), [key for key in ("i", "B", "w_loss", "force") if key in expected.values]
    variables = {key: [each for each in fmu.variables if each.partition("[")[0] == key] for key in keys}
    rows = {key: [] for key in keys}
    with fmu.start() as core:
        for values in zip(*signals.values(), strict=True):
            for variable, value in zip(signals, values, strict=True):
                core[variable] = value
            core.step(DT)
            for key in keys:
                rows[key].append(np.ravel([core[variable] for variable in variables[key]]))
    for key in keys:
        assert_close(rows[key], expected.values[key], 1e-7)


def at_the_ends(middles):
    return np.convolve(np.pad(middles, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")


@pytest.mark.parametrize("name", CASES)
def test_model_exchange_agrees_with_python(name):
    signals, expected = signals_of(name, 2), in_python(name)
    # The runtime's voltage is that in the middle of a step, and any other input is reached at its end.
    rows = {
        key: at_the_ends(values) if key[0] == "v" else np.append(values[0] * (key[0] == "g"), values)
        for key, values in signals.items()
    }
    time = DT * np.arange(len(expected) + 1)
    table = np.rec.fromarrays([time, *rows.values(), 25 + 0 * time], names=["time", *rows, "T_degC"])
    options = {"stop_time": time[-1], "output_interval": DT, "record_events": False, "input": table}
    result = fmpy.simulate_fmu(fmu_of(name, fmi=2).path, fmi_type="ModelExchange", **options)
    last = expected.i.shape[1]
    assert_close(result[f"i[{last}]"][1:], expected.i[:, -1], 0.003)
    assert result["w_loss[1]"][-1] == pytest.approx(expected.w_loss[-1, 0], rel=5e-4)


def test_the_command_exports_and_runs_a_network(tmp_path):
    command, network = Path(sys.executable).with_name("hystfmu"), EXAMPLES / "three_limbs.toml"
    options = ["--turns", 500, 600, 700, "--permeance", 1e-6, "--T-degC", 80]
    run(command, "export", network, "-o", tmp_path / "three.fmu", *options)
    variables = Fmu.unpack(tmp_path / "three.fmu").variables
    assert [float(variables[name].start) for name in ("turns[2]", "permeance[1]", "T_degC")] == [600, 1e-6, 80]

    table = np.column_stack([DT * np.arange(20), PHASES[:20]])
    np.savetxt(tmp_path / "in.csv", table, delimiter=",", header="t,v1,v2,v3", comments="")
    options.append("--means")
    run(command, "run", network, tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--outputs", "psi", *options)
    expected = load("three_limbs", turns=[500, 600, 700], permeance=1e-6).run(PHASES[1:20], DT).psi
    assert_close(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=2)[:, -3:], expected, 1e-9)
