"""What an FMU says about itself, and the options that build it."""

import dataclasses
import os
import sys
import zipfile
from pathlib import Path

import fmpy
import pytest
from fmpy.validation import validate_fmu
from fmu_tools import FERRITE, STEEL, Fmu, built, run

from hystfmu import InputError, ModelError
from hystfmu.fmu import build_fmu
from hystfmu.fmu.fmi.units import base_unit, per_second
from hystfmu.modelfile import pack, read_model

KINDS = [
    (STEEL, {}),
    (STEEL, {"fmi": 3}),
    (STEEL, {"drive": "B"}),
    (STEEL, {"drive": "v"}),
    (STEEL, {"drive": "i"}),
    (STEEL, {"drive": "v", "turns": (100, 20), "leakage": 1e-6}),
    (STEEL, {"drive": "v", "turns": (100, 20), "leakage": 1e-6, "fmi": 3}),
    (STEEL, {"dimensions": 2}),
    (STEEL, {"dimensions": 2, "fmi": 3, "batch": 3}),
    (STEEL, {"engine": "onnxruntime"}),
    (STEEL, {"engine": "python"}),
    (FERRITE, {"drive": "v"}),
    ("hystrnn:NO20", {}),
    ("loss:N87", {}),
]


def hystfmu_command(*arguments):
    return run(Path(sys.executable).with_name("hystfmu"), *arguments)


@pytest.mark.parametrize(("model", "options"), KINDS, ids=str)
def test_fmpy_finds_nothing_and_each_variable_is_described(model, options):
    fmu = built(model, **options)
    assert validate_fmu(str(fmu.path)) == []
    units = {unit.name: unit.baseUnit for unit in fmu.description.unitDefinitions}
    assert None not in units.values()
    for name, variable in fmu.variables.items():
        assert variable.description
        assert name == "time" or float(variable.nominal) > 0
        assert (variable.start is not None) == (variable.causality in ("input", "parameter"))
        assert variable.unit in units or name.startswith(("out_of_range", "slope"))


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_second_checker_finds_nothing(fmi):
    fmutool = Path(sys.executable).with_name("fmutool")
    report = run("sh", "-c", '"$0" -input "$1" -check 2>&1', fmutool, built(fmi=fmi).path)
    assert "compliant" in report
    assert "ERROR" not in report
    assert "WARNING" not in report


def test_only_models_with_rates_offer_model_exchange():
    assert built().description.modelExchange.providesDirectionalDerivative
    assert built("hystrnn:NO20").description.modelExchange
    ticking = built("loss:N87").description
    assert ticking.modelExchange is None
    assert [unknown.dependencies for unknown in ticking.outputs] == [[]] * len(ticking.outputs)


def test_fmi_3_counts_parameters_and_time_among_the_dependencies():
    current = next(each for each in built(drive="v", fmi=3).description.outputs if each.variable.name == "i")
    knowns = {variable.name for variable in current.dependencies}
    assert {"time", "turns", "gap", "linked_flux"} <= knowns
    assert not {"v", "t_avg"} & knowns


@pytest.mark.parametrize(("engine", "needs"), [("native", ""), ("onnxruntime", "glibc 2.28"), ("python", "glibc 2.32")])
def test_licences_and_outside_needs_lie_where_the_standard_says(engine, needs):
    folder = built(engine=engine).folder / "documentation"
    licence = (folder / "licenses" / "license.txt").read_text(encoding="utf-8")
    assert read_model(STEEL).card.credit in licence
    assert licence.count("Permission is hereby granted") == (2 if engine == "python" else 1)
    listed = folder / "externalDependencies.txt"
    assert needs in listed.read_text() if needs else not listed.exists()


def test_units_have_their_si_exponents():
    assert base_unit("W/m3") == base_unit(per_second("J/m3")) == {"kg": 1, "m": -1, "s": -3}
    assert base_unit(per_second(per_second("A/m"))) == {"A": 1, "m": -1, "s": -2}
    assert base_unit("T.m/A") == base_unit("H/m")
    assert base_unit("furlong") is None


def test_text_from_a_model_file_stays_text(tmp_path):
    hostile = '"</a>]]> */ %s%n \\ ??/ \x00\n& µ'
    model = read_model(STEEL)
    response = dataclasses.replace(model.spec.response, description=hostile, unit=hostile)
    specs = {1: dataclasses.replace(model.spec, family=hostile, response=response, probe=None)}
    card = dataclasses.replace(model.card, material=hostile)
    (tmp_path / "odd.onnx").write_bytes(pack(model.proto, specs, card, model.config, model.digest))
    fmu = Fmu.unpack(build_fmu(tmp_path / "odd.onnx", tmp_path / "7 café;.fmu"))
    assert validate_fmu(str(fmu.path)) == []
    assert fmu.description.modelName == "core_7_cafe"
    assert fmu.variables["B"].description == "'</a>]]> */ %s%n / ??/   & µ"
    fmu.description.modelExchange, log = fmu.description.coSimulation, []
    with pytest.raises(Exception, match="instantiate"):
        fmu.instance(exchange=True, log=log)
    assert hostile.partition("\0")[0] in log[0][1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fmi": 1}, "fmi must be 2 or 3"),
        ({"engine": "torch"}, "engine must be"),
        ({"device": "cuda"}, "choose the onnxruntime engine"),
        ({"platform": "amiga"}, "x86_64-windows"),
        ({"engine": "onnxruntime", "platform": "all"}, "only platform"),
        ({"engine": "python", "fmi": 3}, "FMI 2"),
        ({"engine": "python", "platform": "all"}, "no binary for aarch64-linux"),
        ({"batch": 4}, "FMI 3"),
        ({"batch": 10**9, "fmi": 3}, "1,000,000"),
        ({"batch": 10**6, "fmi": 3, "t_avg": 1 / 3}, "fewer digits"),
        ({"batch": 0, "fmi": 3}, "at least 1"),
        ({"drive": "Q"}, "drive"),
        ({"drive": "v", "turns": -1, "area": 1e-4, "length": 0.1}, "turns"),
        ({"drive": "v"}, "missing: turns, area, length"),
        ({"truns": 3}, "truns"),
    ],
    ids=str,
)
def test_bad_options_are_refused_and_leave_the_old_file(tmp_path, options, words):
    target = tmp_path / "core.fmu"
    target.write_text("old")
    with pytest.raises((InputError, ModelError), match=words):
        build_fmu(STEEL, target, **options)
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_the_command_exports_with_parameters(tmp_path):
    target = tmp_path / "coil.fmu"
    hystfmu_command("export", STEEL, "-o", target, "--drive", "v", "--fmi", "3", "--turns", "42", "--shape", "ETD34")
    description = fmpy.read_model_description(target)
    starts = {variable.name: variable.start for variable in description.modelVariables}
    assert (description.fmiVersion, starts["turns"]) == ("3.0", "42")
    assert "sources/buildDescription.xml" in zipfile.ZipFile(target).namelist()


def test_building_needs_neither_torch_nor_a_system_compiler(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from hystfmu.fmu import build_fmu; build_fmu(*sys.argv[1:])"
    run(sys.executable, "-c", script, STEEL, tmp_path / "core.fmu", env=os.environ | {"PATH": ""})
    assert validate_fmu(str(tmp_path / "core.fmu")) == []
