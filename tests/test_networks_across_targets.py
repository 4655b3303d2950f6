"""The example networks give the same answer in Python, OpenModelica and ngspice."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
from conftest import ROOT
from simulators import Bench

import hystfmu

F, STOP, STEPS = 50.0, 0.03, 12_000
PHASES = [0.0, -2 * np.pi / 3, 2 * np.pi / 3]


@dataclass(frozen=True)
class Case:
    """Each winding's drive is `mean + peak·sin(2πFt + angle)`, or else 0 V."""

    netlist: str
    drives: list
    limbs: int
    gap: tuple | None = None
    parameters: dict = field(default_factory=dict)


CASES = {
    "three_limbs": Case(
        "core a 0 b 0 c 0\n"
        + "".join(f"Sine {node} 0 200 {F} {angle}\n" for node, angle in zip("abc", PHASES, strict=True)),
        [(0, 200, angle) for angle in PHASES],
        limbs=3,
        parameters={"B_start": [0.25, -0.1, -0.15]},
    ),
    "relay": Case(f"core a 0\nSine a 0 -12 {F} {np.pi / 2} 12", [(12, -12, np.pi / 2)], limbs=2, gap=(6e-4, 4e-4, 40)),
    "current_transformer": Case(
        f"core a 0 b 0\nCurrent a 0 400 {F}\nSine b 0 0 {F}", [(0, 400, 0), (0, 0, 0)], limbs=1
    ),
}


@cache
def in_python(name):
    case, dt = CASES[name], STOP / STEPS
    core = hystfmu.load(ROOT / "examples" / "networks" / f"{name}.toml", warn=False, **case.parameters)
    end = dt * np.arange(1, STEPS + 1)
    times = [end - dt / 2 if winding.drive == "v" else end for winding in core.network.windings]
    drives = [
        mean + peak * np.sin(2 * np.pi * F * t + angle)
        for (mean, peak, angle), t in zip(case.drives, times, strict=True)
    ]
    inputs = {}
    if case.gap:
        inputs["gap"] = (case.gap[0] + case.gap[1] * np.cos(2 * np.pi * case.gap[2] * end))[:, None]
    return core.run(np.transpose(drives), dt, **inputs)


@pytest.mark.parametrize("simulator", ["modelica", "spice"])
@pytest.mark.parametrize("name", CASES)
def test_each_course_is_within_one_percent_of_its_peak(name, simulator):
    case, trace = CASES[name], in_python(name)
    bench = Bench(
        ROOT / "examples" / "networks" / f"{name}.toml", case.netlist, case.limbs, case.gap, **case.parameters
    )
    result = bench.modelica(STOP, 1000, {}) if simulator == "modelica" else bench.spice(STOP, 1200, {}, start="uic")
    for key in ("i", "B", "H", "w_loss", *(["force"] if case.gap else [])):
        expected = np.transpose([np.interp(result.t, trace.t, column) for column in getattr(trace, key).T])
        errors = (np.abs(getattr(result, key) - expected) / np.abs(expected).max(0))[result.t > trace.t[0]]
        print(f"{name} in {simulator}: {key} within {errors.max():.2%}")
        assert errors.max() < (5e-4 if simulator == "modelica" else 0.01)
