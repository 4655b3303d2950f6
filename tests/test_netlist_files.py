"""Writing SPICE and Modelica files: refusals, the card's text, and the command."""

import re
import shutil

import pytest
from fmu_tools import FERRITE, STEEL

import hystfmu
from hystfmu import InputError, ModelError
from hystfmu.cli import main
from hystfmu.fmu.modelica import write_modelica
from hystfmu.fmu.spice import write_spice
from hystfmu.modelfile import write_card
from hystfmu.shipped import locate
from hystfmu.spec import Card

WRITERS = pytest.mark.parametrize(("write", "suffix"), [(write_spice, ".lib"), (write_modelica, ".mo")])


@WRITERS
@pytest.mark.parametrize(
    ("model", "stem", "parameters", "error", "message"),
    [
        ("loss:N87", "Core", {}, ModelError, "whole period"),
        (STEEL, "my-core", {}, InputError, "cannot name a component"),
        (STEEL, "Core", {"drive": "H"}, InputError, "not the drive 'H'"),
        (STEEL, "Core", {"dimensions": 2}, InputError, "one dimension"),
        (STEEL, "Core", {"area": -1}, InputError, "area must be"),
        (STEEL, "Core", {"turns": "1 .end"}, InputError, "real number"),
        (STEEL, "Core", {"B_start": 1.9}, InputError, "more than the remanence"),
        (STEEL, "Core", {"colour": 1}, InputError, "no parameter 'colour'"),
    ],
)
def test_refusals_name_the_cause_and_keep_the_old_file(
    tmp_path, write, suffix, model, stem, parameters, error, message
):
    path = tmp_path / f"{stem}{suffix}"
    path.write_text("old")
    with pytest.raises(error, match=message):
        write(model, path, **parameters)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@WRITERS
def test_a_cards_text_stays_in_comments(tmp_path, write, suffix):
    model = shutil.copy(locate(STEEL), tmp_path / "model.onnx")
    text = 'µ" */ {x}\n.ends MARK\r\nend MARK;\u2028+ MARK \\'
    write_card(model, Card(material=text, data=text, credit=text))
    lines = [line.strip() for line in write(model, tmp_path / f"Core{suffix}").read_text("ascii").splitlines()]
    marked = [line for line in lines if "MARK" in line]
    assert len(marked) == 3 and all(re.fullmatch(r"(\*|//) (Material|Data|Credit): [^\\{}]*", each) for each in marked)


def test_the_command_writes_every_shipped_energy_model_and_a_dynamic_one(tmp_path):
    models = [[name] for name in hystfmu.list_models() if name.startswith("energy:")] + [[FERRITE]]
    for model in models:
        main(["export", *model, "-o", str(tmp_path / "core.lib"), "--drive", "v", "--turns", "20", "5"])
        text = (tmp_path / "core.lib").read_text()
        assert ".subckt core p1 n1 p2 n2" in text and "turns2=5.0" in text
        assert not re.search(r"\b(nan|inf)\b", text)
        assert ("light form" in text) == (model == [FERRITE])
