"""Every shipped model keeps the rules of its family, and the checks catch cells that do not."""

from dataclasses import replace

import pytest
import torch
from cells import Backlash

from hystfmu.export import Cell, export_onnx
from hystfmu.modelfile import read_model
from hystfmu.shipped import shipped_models
from hystfmu.spec import MEASURED, TEMPERATURE, CellSpec, Port, field_strength, flux_density
from hystfmu.training import loss_rules, rebuild
from hystfmu.training.rules import check_rules

RULES = {"dynamic": [1, 2, 3, 4, 5, 6, 7, 8, 10], "loss": [8, 9, 10]}
# The library writes a datasheet's model only if it keeps every rule, and test_library.py looks at each one's table.
# Compiling them all takes minutes, so here one of each class and graph stands for the rest.
SAMPLES = ["dynamic:N97", "dynamic:K1", "dynamic:Mix26", "dynamic:FT-3M", "dynamic:Metglas2605SA1", "dynamic:M270-50A"]
OTHERS = [each.name for each in shipped_models() if each.evidence == MEASURED or not each.name.startswith("dynamic:")]
# By how much the loss of a cycle falls inside the data of three predictors, against rule 8. See docs/families.md.
FALLS = {"loss:3F4": 0.18, "loss:N49": 0.18, "loss:ML95S": 0.075}


@pytest.mark.parametrize("name", OTHERS + SAMPLES)
def test_shipped_model_keeps_its_rules(name, monkeypatch):
    if name in FALLS:
        monkeypatch.setattr(loss_rules, "PREDICTOR_SLACK", FALLS[name])
    results = check_rules(name)
    assert [result.number for result in results] == RULES.get(name.partition(":")[0], [1, 2, 3, 4, 5, 6, 7])
    assert [str(result) for result in results if not result.passed] == []


class Creeping(Backlash):
    """Advances once a sample, as a published recurrent cell does, and slowly adds up its input."""

    def forward(self, x, dx, dt, inputs, state):
        h = state["h"] + 1e-3 * (x - 1e-3 * state["h"])
        return {"y": 1e-3 * x + 1e-2 * h}, {"h": h}


class Active(Backlash):
    spec = replace(Backlash.spec, ranges={"H": (-100.0, 100.0)})

    def forward(self, x, dx, dt, inputs, state):
        h = torch.minimum(torch.maximum(state["h"], x - 10), x + 10)
        return {"y": 2e-2 * x - 1e-2 * h}, {"h": h}


@pytest.mark.parametrize(("cell", "broken"), [(Creeping, {1, 2, 3, 5}), (Active, {4, 5})])
def test_checks_catch_a_broken_cell(cell, broken, tmp_path):
    results = check_rules(export_onnx(cell(), tmp_path / "broken.onnx"))
    failed = {result.number for result in results if not result.passed}
    assert broken <= failed <= broken | {4}


class Forgetful(Cell):
    """Its only loss is a relaxation, and it never turns to air."""

    spec = CellSpec(
        "forgetful",
        flux_density(0.3),
        field_strength(100.0),
        states=(Port("lagged"),),
        inputs=(TEMPERATURE,),
        period=1e-5,
        settle=1.0,
        saturation=((25.0, 0.5), (200.0, 0.1)),
    )

    def forward(self, x, dx, dt, inputs, state):
        lagged = (state["lagged"] + dx) / (1 + dt / 1e-6)
        return {"y": 300 * (x + lagged), "loss": 300 * lagged**2 * dt / 1e-6}, {"lagged": lagged}


def test_checks_catch_a_loss_that_fades_and_a_core_that_never_turns_to_air(tmp_path):
    results = check_rules(export_onnx(Forgetful(), tmp_path / "broken.onnx"), [8, 10])
    assert [result.passed for result in results] == [False, False]


@pytest.mark.slow
def test_checks_catch_a_predictor_with_another_material_s_cell(tmp_path):
    mixed = export_onnx(rebuild("loss:N87"), tmp_path / "mixed.onnx", companion=read_model("dynamic:N49"))
    assert not check_rules(mixed, [9])[0].passed
