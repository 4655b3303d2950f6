"""`demo`, `list` and `info`, and how the command reports errors."""

import re
import subprocess
import sys

import pytest
from fmpy.validation import validate_fmu
from matplotlib.image import imread

import hystfmu
from hystfmu.cli import main
from hystfmu.modelfile import read_model
from hystfmu.training.evaluation import Comparison
from hystfmu.training.report.plots import loss_picture

FERRITES = ["3C90", "3C92", "3C94", "3C95", "3E6", "3F4", "77", "78", "79", "ML95S", "N27", "N30", "N49", "N87", "T37"]
STEELS = ["NO20", "M130-27S", "M270-50A", "M330-50A", "M400-50A", "M400-50AP", "M800-65A"]


def test_demo_builds_runs_and_plots(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "new")]) == 0
    fmus = sorted((tmp_path / "new").glob("*.fmu"))
    assert [fmu.stem for fmu in fmus] == ["dynamic_N87", "energy_NO20", "hystrnn_NO20", "loss_N87"]
    assert [problem for fmu in fmus for problem in validate_fmu(str(fmu))] == []
    assert imread(tmp_path / "new" / "demo.png").std() > 0.05
    energy, hystrnn, *ferrite = map(float, re.findall(r"([\d.]+) kW/m3", capsys.readouterr().out))
    # The tester gives about 0.35 kJ/m³ a cycle at this field. At 0.1 T and 100 kHz the maker gives about 150 kW/m³
    # when cold, and less than half of that at 100 °C.
    assert [energy, hystrnn] == pytest.approx([16.5, 16.5], rel=0.15)
    cold, cold_by_period, hot, hot_by_period = ferrite
    assert 100 < cold < 200 and 0.35 * cold < hot < 0.6 * cold
    assert [cold, hot] == pytest.approx([cold_by_period, hot_by_period], rel=0.08)


def test_list_names_the_whole_library(capsys):
    assert main(["list"]) == 0
    materials = {"dynamic": [*FERRITES, "NO20"], "energy": STEELS, "hystrnn": STEELS, "loss": FERRITES}
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == hystfmu.list_models()
    assert set(names) >= {f"{family}:{m}" for family in materials for m in materials[family]}


@pytest.mark.parametrize("name", hystfmu.list_models()[::4])
def test_info_shows_a_complete_card(name, capsys):
    assert main(["info", name.lower()]) == 0
    printed = capsys.readouterr().out
    assert read_model(name).card.material == name.partition(":")[2]
    for title in ("Data", "Credit", "Valid ranges", "Errors", "Notes"):
        assert re.search(rf"^  {title} +\S", printed, re.MULTILINE), title
    exports = re.search(r"^  Exports +(.*)", printed, re.MULTILINE)[1].split(", ")
    assert exports.count("C") == 1
    assert not re.search(r" to \S+ $", printed, re.MULTILINE), "a range lacks its unit"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "energy:N87"], "unknown model 'energy:N87'.*dynamic:N87"),
        (["export", "energy:NO20", "-o", "x.fmu", "--set", "t_avg=0,1"], "decimal point"),
        (["export", "energy:NO20", "-o", "x.c", "--set", "single=1"], "single is not one"),
        (["report", "energy:NO20", "-o", "x.html", "after_an_option.csv"], "after_an_option.csv"),
        (["export", "energy:NO20", "-o", "nowhere/x.fmu"], "does not exist"),
    ],
)
def test_error_is_one_line_without_a_traceback(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    assert re.fullmatch(f"hystfmu: error: .*{message}.*\n", capsys.readouterr().err)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--inductance 400u", "--inductance: '400u' is not a plain number"),
        ("--turns 34,2,2", "'34,2,2' is not a plain number.*part several by spaces"),
        ("--shape ETD 39", "unrecognised arguments: 39. Put quotes"),
        ("--temperature 100", "unrecognised arguments: --temperature 100"),
    ],
)
def test_a_mistyped_option_gets_one_line_that_points_to_the_help(options, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"export energy:NO20 -o x.fmu {options}".split())
    assert re.fullmatch(f"hystfmu: error: .*{message}.* See `hystfmu export --help`\n", capsys.readouterr().err)


def test_a_negative_number_may_have_an_exponent(tmp_path):
    assert main(f"export energy:NO20 -o {tmp_path / 'core.c'} --B-start -5e-2".split()) == 0
    assert "-0.05" in (tmp_path / "core.c").read_text()


def test_the_bare_command_lists_what_it_can_do(capsys):
    with pytest.raises(SystemExit, match="0"):
        main([])
    assert "train a model" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["dynamic:N97", "loss:N87"], ids=["data from 0 Hz", "data past the hot saturation"])
def test_the_loss_map_of_a_report_stays_where_the_model_answers(name):
    model = read_model(name)
    assert len(loss_picture(model, Comparison(model.spec, [], [])).image) > 10_000


def test_fit_lists_the_settings_of_a_family(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help-settings", "energy"])
    assert "particles: how many pseudo-particles (a whole number from 4 to 128" in capsys.readouterr().out


def test_a_reader_that_stops_early_is_no_error():
    command = [sys.executable, "-m", "hystfmu.cli", "list", "--shapes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as listing:
        listing.stdout.close()
        assert listing.stderr.read() == b""
