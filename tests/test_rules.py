"""Every shipped cell keeps the seven simulator rules, and the checks catch cells that do not."""

from dataclasses import replace

import pytest
import torch
from cells import Backlash

import hystfmu
from hystfmu.export import export_onnx
from hystfmu.training.rules import check_rules

CELLS = [name for name in hystfmu.list_models() if not name.startswith("loss:")]


@pytest.mark.parametrize("name", CELLS)
def test_shipped_model_keeps_every_rule(name):
    results = check_rules(name)
    assert [result.number for result in results] == [1, 2, 3, 4, 5, 6, 7]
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
