"""Every public data set goes through `fit` and `report`, with only the options that its files leave open."""

import math

import pytest

from hystfmu.cli import main
from hystfmu.modelfile import read_model
from hystfmu.training import fitting
from hystfmu.training.families.energy import EnergyCell

WINDING = "--turns 10 --area 32.6e-6 --length 54.15e-3"
# Family, files and options. Sets of one material share a fit.
SETS = [
    ("loss", "ferrite_loss/N30.npz ferrite_bias/N30.npz", ""),
    ("dynamic", "ferrite_bh24/79.npz", ""),
    ("dynamic", "ferrite_transient/3C90.npz", "--dt 62.5e-9"),
    ("energy", "ferrite_datasheet.csv", "--material N87"),
    ("dynamic", "magnet_folder/N87 scope/*.csv", f"{WINDING} --T-degC 25"),
    ("loss", "magnet_folder/CH467160", "--unit f=kHz --unit P=kW/m3"),
    ("energy", "steel_no20/stack1_*.xlsx", "--density 7600"),
    ("hystrnn", "steel_envelopes/M400_50A.csv", ""),
    ("energy", "steel_makers/*.csv", "--material M235-35A"),
    ("energy", "ferrite_makers/*.csv ferrite_peak_field/3C94.csv", "--material 3C94"),
    ("loss", "ferrite_slow/*.csv", "--unit f=Hz"),
    ("loss", "nanocrystalline.csv", "--area 72e-6 --length 0.12566 --where each_of_two_gaps_m=0"),
    ("energy", "loops/M130-27S_*.csv", ""),
    ("energy", "no27_preisach/exp1/major.csv", ""),
    ("phylstm", "quadrupole/*.csv", "--x I --y GL"),
    ("elm", "actuators/piezo_1Hz.csv", "--t 2 --x 4 --y 3"),
    ("elm", "actuators/damper_2Hz_0.5in.csv", "--x displacement --y force"),
    ("elm", "actuators/timber_connection.csv", "--x 2 --y 1"),
]

# Makers' AL values of gapped cores, against which the fringing is checked.
NOT_MEASUREMENTS = ["gapped_cores.csv"]


def arguments(data, files, options):
    return [*(str(path) for pattern in files.split() for path in sorted(data.glob(pattern))), *options.split()]


def test_the_table_leaves_out_no_set(data):
    listed = {pattern.split("/")[0] for _, files, _ in SETS for pattern in files.split()}
    assert listed == {path.name for path in data.iterdir()} - {"README.md", "licenses", *NOT_MEASUREMENTS}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "files", "options"), SETS, ids=[files for _, files, _ in SETS])
def test_a_set_goes_through_fit_and_report(data, tmp_path, monkeypatch, family, files, options):
    monkeypatch.setattr(EnergyCell, "variants", lambda cell: {})  # slow to export, and tested on their own
    monkeypatch.setattr(fitting, "check_rules", lambda *_: [])  # the report measures them all again
    model, page, given = str(tmp_path / "m.onnx"), tmp_path / "m.html", arguments(data, files, options)
    # A record that saturates takes the template far from its own scales, where rule 1 needs some training.
    effort = "0.1" if "transient" in files else "0.01"
    assert main(["fit", family, *given, "-o", model, "--effort", effort]) == 0
    assert main(["report", model, *given, "-o", str(page)]) == 0

    card, html = read_model(model).card, page.read_text(encoding="utf-8")
    assert all(map(math.isfinite, card.errors.values()))
    assert any("fitted data" not in label for label in card.errors) or "datasheet" in files
    assert "<img" in html
    # Only these families keep the rules whatever their weights, and so also after next to no training.
    assert ">fails<" not in html or family not in ("energy", "dynamic")


@pytest.mark.parametrize("family", ["energy", "hystrnn", "dynamic", "loss", "elm", "phylstm"])
def test_a_commutation_curve_alone_is_refused_with_what_to_add(data, tmp_path, capsys, family):
    curve = data / "steel_no20/stack1_dc_commutation.xlsx"
    assert main(["fit", family, str(curve), "-o", str(tmp_path / "m.onnx")]) == 1
    assert "add " in capsys.readouterr().err.lower()
    assert not list(tmp_path.iterdir())
