"""The exported C: on bare Cortex-M boards under qemu, and its interface on this machine."""

import importlib
import re
import subprocess
from dataclasses import replace

import cells
import numpy as np
import pytest
from conftest import ROOT, needs
from fmu_tools import FERRITE, STEEL, assert_close

import hystfmu
from hystfmu import InputError, ModelError
from hystfmu.cli import main
from hystfmu.export import export_onnx
from hystfmu.fmu.firmware import write_c
from hystfmu.spec import Card, Port

COIL = {"turns": 200, "area": 1e-3, "length": 0.3, "resistance": 1.0}
NETWORK = ROOT / "examples/networks/three_limbs.toml"


@pytest.fixture
def firmware(monkeypatch):
    needs("qemu-system-arm"), needs("arm-none-eabi-gcc")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("firmware")


@pytest.mark.parametrize(
    ("processor", "model", "drive", "options", "peak", "period", "tolerance"),
    [
        ("M7", STEEL, "H", {}, 500.0, 0.02, 1e-12),
        ("M7", "hystrnn:NO20", "H", {}, 500.0, 0.02, 1e-5),
        ("M7", FERRITE, "v", {"shape": "ETD34", "turns": 10, "T_degC": 70.0}, 25.0, 1e-5, 1e-5),
        ("M4", STEEL, "v", COIL, 40.0, 0.02, 1e-4),
    ],
)
@pytest.mark.slow
def test_it_runs_bare_metal_and_agrees_with_the_runtime(
    firmware, tmp_path, processor, model, drive, options, peak, period, tolerance
):
    x, dt = firmware.hard_wave(peak, period)
    write_c(model, tmp_path / "core.c", drive, single=processor == "M4", **options)
    found, core = firmware.on_board(tmp_path, processor, x, dt), hystfmu.load(model, drive, warn=False, **options)
    expected = core.run(x, dt)
    assert not found.statuses.any()
    for name in {core.layout.response, "w_loss", "w_in"}:
        assert_close(found.outputs[:, core.layout[name].offset - 1], expected.values[name], tolerance)
    if processor == "M7":
        assert 1000 < found.instructions.max() <= found.bound
    if (processor, model) == ("M7", STEEL):
        assert found.bound < 1.2 * found.instructions.max(), "with no search, the bound is tight"


def test_a_search_that_is_cut_short_fails_within_its_bound(firmware, tmp_path):
    write_c(STEEL, tmp_path / "core.c", "B")
    found = firmware.on_board(tmp_path, "M7", np.array([0.0, 1.6]), np.full(2, 1e-3), max_turns=3)
    assert found.statuses.astype(bool).tolist() == [False, True]
    assert 0.5 * found.bound < found.instructions[1] <= found.bound
    np.testing.assert_array_equal(found.outputs[1], found.outputs[0])


def test_fewer_trials_bound_the_time_of_a_long_step(firmware, tmp_path):
    write_c("dynamic:M270-50A", tmp_path / "core.c", "H")
    H, dt, core = np.array([150.0, -150.0]), np.full(2, 0.01), hystfmu.load("dynamic:M270-50A", "H", warn=False)
    whole, cut = (firmware.on_board(tmp_path, "M7", H, dt, max_trials=trials) for trials in (1, 40))
    assert not (whole.statuses.any() or cut.statuses.any())
    assert (
        whole.instructions.max() <= whole.bound and 10 * whole.instructions.max() < cut.instructions.max() <= cut.bound
    )
    expected, column = core.run(H, dt).w_loss[-1], core.layout["w_loss"].offset - 1
    assert abs(cut.outputs[-1, column] - expected) < abs(whole.outputs[-1, column] - expected)


def printed_by(folder, program, *compiler):
    (folder / "main.c").write_text(program)
    flags = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-fsanitize=address,undefined")
    subprocess.run([*compiler, *flags, "main.c", "-lm"], cwd=folder, check=True)
    return subprocess.run(["./a.out"], cwd=folder, capture_output=True, text=True, check=True).stdout.splitlines()


def test_the_interface_of_two_cores_in_one_file(tmp_path):
    assert main(["export", STEEL, "-o", str(tmp_path / "sheet.c"), "--drive", "B"]) == 0
    write_c(NETWORK, tmp_path / "three.c")
    network = hystfmu.load(NETWORK)
    v = np.linspace(100, -40, network.layout[network.drive].port.size)
    program = f"""
#include <stdio.h>
#include "sheet.c"
#include "three.c"
int main(void) {{
  sheet_core core, saved;
  sheet_outputs trial;
  three_core three;
  const double v[] = {{{", ".join(map(str, v))}}};
  int status = sheet_init(&core);
  core.settings.B_start = 0.3;
  status |= sheet_reset(&core) | sheet_step(&core, 0.5, 1e-3);
  saved = core;
  status |= sheet_peek(&core, -0.2, 1e-3, &trial) | three_init(&three) | three_step(&three, v, 1e-3);
  puts(sheet_message(sheet_step(&core, NAN, 1e-3)));
  printf("%d %d\\n", status, memcmp(&core, &saved, sizeof core));
  printf("%.17g %.17g %.17g %.17g\\n", core.outputs.H, trial.H, trial.slope, three.outputs.B[1]);
  return 0;
}}
"""
    message, flags, numbers = printed_by(tmp_path, program, needs("gcc"), "-std=c99")
    assert (message, flags) == ("B must be finite", "0 0")
    sheet = hystfmu.load(STEEL, "B", B_start=0.3)
    network.step(v, 1e-3)
    expected = [sheet.step(0.5, 1e-3), *sheet.peek(-0.2, 1e-3), network.B[1]]
    np.testing.assert_allclose(np.array(numbers.split(), float), expected, rtol=1e-6)
    assert not re.search(r"alloc|stdio|printf", (tmp_path / "three.c").read_text())


class Awkward(cells.Linear):
    """Its text would end a comment, and its parameter is a keyword. Its response is a small difference."""

    spec = replace(cells.Linear.spec, parameters=(Port("int", "*/ m", "*/ #error \\\n/* ??/", start=2.0),))

    def forward(self, x, dx, dt, inputs, state):
        return {"y": inputs["int"] * ((1e-3 * x + 1e4) - 1e4)}, {}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return export_onnx(
        Awkward(), tmp_path_factory.mktemp("cell") / "awkward.onnx", Card(material="*/ ferrite µ\n#error")
    )


def test_users_text_stays_text_and_the_file_is_also_cpp(awkward, tmp_path):
    write_c(awkward, tmp_path / "odd.c")
    program = """
#include <stdio.h>
#include "odd.c"
int main(void) {
  odd_core core;
  odd_init(&core), core.settings.int_ = 3, odd_step(&core, 100, 1);
  printf("%.6f\\n", core.outputs.B);
}
"""
    assert printed_by(tmp_path, program, needs("g++"), "-x", "c++") == ["0.300000"]


def test_single_precision_is_refused_where_it_breaks_a_rule(awkward, tmp_path):
    with pytest.raises(ModelError, match="needs double precision: in single, B is off by"):
        write_c(awkward, tmp_path / "odd.c", single=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("2core.c", {}, "cannot name"),
        ("math.c", {}, "standard header"),
        ("core.cpp", {}, "must end in .c"),
        ("core.c", {"drive": "v"}, "missing: turns"),
    ],
)
def test_bad_options_are_refused_and_write_nothing(tmp_path, name, options, words):
    with pytest.raises(InputError, match=words):
        write_c(STEEL, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
