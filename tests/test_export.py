"""From torch to the model file, and from there to each engine."""

import json
import subprocess
import sys
from dataclasses import replace

import cells
import numpy as np
import onnx
import pytest
import torch
from fmu_tools import FERRITE, STEEL, assert_close, built, wander

import hystfmu
from hystfmu import EngineError, InputError, ModelError
from hystfmu.export import export_onnx, rollout, writer
from hystfmu.export.stepping import start_inputs, whole_move
from hystfmu.modelfile import DOMAIN, read_model, seal, write_card
from hystfmu.spec import Card, Port
from hystfmu.training import rebuild


@torch.no_grad()
def rollout_in_pieces(cell, x, dt, pieces):
    """What `rollout` gives, many times faster. The pieces of each history run side by side, and then again from the
    state in which the one before has ended, until those states stay as they are."""
    histories, rows = len(x), len(x) * pieces
    dx = np.diff(x, prepend=0)
    x, dx, dt = (torch.tensor(each).reshape(rows, -1).T for each in (x, dx, dt))
    inputs, first = start_inputs(cell.spec, rows), cell.zero_state(rows)
    for _ in range(2):
        first = whole_move(cell, 0 * x[0], 0 * x[0], 0 * dt[0] + cell.spec.slow_step, inputs, first)[1]
    starts = first
    for _ in range(pieces):
        state, history = starts, []
        for move in zip(x, dx, dt, strict=True):
            outputs, state = whole_move(cell, *move, inputs, state)
            history.append(outputs)
        before, starts = starts, {name: value.roll(1, 0) for name, value in state.items()}
        for name, value in starts.items():
            value[::pieces] = first[name][::pieces]
        if all(torch.equal(starts[name], before[name]) for name in starts):
            break
    return {name: torch.stack([each[name] for each in history], 1).reshape(histories, -1) for name in ("y", "loss")}


# Two cells are slow in onnxruntime, and have the steps in ten histories. The ferrite never forgets its first piece.
@pytest.mark.slow
@pytest.mark.parametrize(("name", "parts", "pieces"), [(STEEL, 1, 100), ("hystrnn:NO20", 10, 10), (FERRITE, 10, 1)])
def test_torch_and_both_engines_agree_over_100000_irregular_steps(name, parts, pieces):
    spec = read_model(name).spec
    x, dt = (each.reshape(parts, -1) for each in wander(100_000, 0.4 * spec.drive.nominal, spec.period))
    expected = rollout_in_pieces(rebuild(name), x, dt, pieces)
    for engine in ("native", "onnxruntime"):
        trace = hystfmu.load(name, engine=engine, batch=parts).run(x, dt, outputs=[spec.response.name, "w_loss"])
        assert_close(trace.values[spec.response.name], expected["y"].numpy(), 1e-4)
        assert_close(trace.w_loss, expected["loss"].cumsum(1).numpy(), 1e-4)


def test_users_gru_reaches_both_engines_and_an_fmu(exported):
    x, dt = wander(2000, 1.0)
    expected = rollout(cells.Gru(), x[None], dt)["y"][0].numpy()
    for engine in ("native", "onnxruntime"):
        assert_close(hystfmu.load(exported("Gru"), engine=engine).run(x, dt).y, expected, 1e-4)
    with built(exported("Gru")).start() as fmu:
        assert_close(fmu.replay("x", x, dt, "y")[0], expected, 1e-4)


def test_cell_without_a_loss_is_booked_by_its_loops(exported):
    trace = hystfmu.load(exported("Backlash")).run(np.tile(np.r_[-100:100, 100:-100:-1], 3), 1e-4)
    area = 2 * 10 * 1e-2 * 2 * (100 - 10)
    assert trace.w_loss[-1] - trace.w_loss[-401] == pytest.approx(area)
    assert trace.w_in[-1] - trace.w_in[-401] == pytest.approx(area)


def test_inverse_takes_the_nearest_solution_or_refuses(tmp_path):
    core = hystfmu.load(export_onnx(cells.Function(lambda x: torch.sin(3 * x - 0.3)), tmp_path / "m.onnx"), "y")
    assert core.step(0.5, 1.0) == pytest.approx((np.arcsin(0.5) + 0.3) / 3)
    assert core.step(-0.9, 1.0) == pytest.approx((np.arcsin(-0.9) + 0.3) / 3)
    before = core.state
    with pytest.raises(InputError, match="cannot reach this value of y"):
        core.step(1.1, 1.0)
    assert core.state == before


def test_operator_that_the_native_engine_lacks_is_named(tmp_path):
    def middle(x):
        return torch.stack([x, -x, x * x], -1).float().sort(-1).values[:, 1]

    path = export_onnx(cells.Function(middle), tmp_path / "m.onnx")
    with pytest.raises(EngineError, match=r"lacks the operator TopK.*onnxruntime engine"):
        hystfmu.load(path)
    assert hystfmu.load(path, engine="onnxruntime").step(0.5, 1.0) == 0.25


def test_python_floats_keep_all_their_digits(tmp_path):
    def function(x):
        y = (1 + 1e-9) * x + 1e-11 + (0.1 - x) / 0.7 + 0.3 / (2 + x * x) + x.clamp(-0.1, 0.9) + x.clamp(min=0.3)
        return y + torch.where(x > 0.1, 0.1, x) + torch.full_like(x, 0.1) + (x * 1e-200) * 1e200

    x = torch.tensor([-1.0, 0.1 + 1e-12, 0.5, 1.0], dtype=torch.float64)
    core = hystfmu.load(export_onnx(cells.Function(function), tmp_path / "m.onnx"))
    np.testing.assert_allclose(core.run(x, 1.0).y, function(x), rtol=1e-14)


class Scaled(cells.Function):
    def __init__(self, function, weight):
        super().__init__(function)
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float64), persistent=False)

    def forward(self, x, *others):
        return super().forward(self.weight * x, *others)


def test_a_trace_serves_other_numbers_but_no_other_computation(tmp_path, monkeypatch):
    monkeypatch.setenv("HYSTFMU_CACHE", str(tmp_path))
    traces, trace = [], writer._traced
    monkeypatch.setattr(writer, "_traced", lambda flat: traces.append(flat) or trace(flat))
    x = torch.tensor([-30.0, -0.2, 0.5, 30.0], dtype=torch.float64)
    # The bounds lie beyond the drive of the export's own check.
    for count, weight, function in [
        (1, 2.0, lambda x: (0.1 * x).clamp(max=5.0) - x.new_tensor([0.3])),
        (1, 3.0, lambda x: (0.7 * x).clamp(max=6.0) - x.new_tensor([0.9])),
        (2, 3.0, lambda x: x.new_tensor([0.9]) - (0.7 * x).clamp(max=6.0)),
    ]:
        core = hystfmu.load(export_onnx(Scaled(function, weight), tmp_path / "m.onnx"), engine="onnxruntime")
        np.testing.assert_allclose(core.run(x, 1.0).y, function(weight * x), rtol=1e-14)
        assert len(traces) == count


def test_graph_that_differs_from_torch_is_not_written(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(ModelError, match="differs from torch"):
        export_onnx(cells.Function(lambda x: x if torch.compiler.is_exporting() else 1.01 * x), path)
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_file_is_plain_onnx_with_its_weights_and_no_paths(exported):
    path = exported("Gru")
    onnx.checker.check_model(path)
    np.testing.assert_array_equal(read_model(path).weights["gru.weight_hh"], cells.Gru().gru.weight_hh.detach())
    assert b".py" not in path.read_bytes()


def test_new_card_keeps_saved_states_valid(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(read_model(STEEL).data)
    write_card(path, Card(material="mine"))
    core = hystfmu.load(path)
    core.state = hystfmu.load(STEEL).state
    assert core.model.card.material == "mine"


@pytest.mark.parametrize(
    "damage",
    [lambda d: b"", lambda d: d[:-1], lambda d: d[:3000] + bytes([d[3000] ^ 1]) + d[3001:], lambda d: b"H,B\n"],
)
def test_damaged_file_is_refused(tmp_path, damage):
    (tmp_path / "m.onnx").write_bytes(damage(read_model(STEEL).data))
    with pytest.raises(ModelError, match=r"m\.onnx is damaged"):
        hystfmu.load(tmp_path / "m.onnx")


def set_external(proto, about):
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda proto, about: about.update(format=99), "upgrade"),
        (lambda proto, about: about.pop("specs"), "damaged"),
        (lambda proto, about: about["specs"]["1"]["states"][0].update(name="h; exit(1)"), "cannot name a variable"),
        (lambda proto, about: about["specs"]["1"]["states"][0].update(size=10**9), "state values"),
        (lambda proto, about: about["specs"]["1"]["states"][0].update(name="other"), "damaged"),
        (lambda proto, about: about["specs"]["1"]["states"][0].update(size=7), "damaged"),
        (lambda proto, about: proto.graph.node.pop(), "damaged"),
        (set_external, "other files"),
    ],
)
def test_sealed_but_unfit_file_is_refused(tmp_path, edit, message):
    proto = onnx.load_model_from_string(read_model(STEEL).data)
    about = json.loads(proto.metadata_props[0].value)
    edit(proto, about)
    onnx.helper.set_model_props(proto, {DOMAIN: json.dumps(about)})
    (tmp_path / "m.onnx").write_bytes(seal(proto.SerializeToString()))
    with pytest.raises(ModelError, match=message):
        hystfmu.load(tmp_path / "m.onnx")


def test_name_that_a_drive_needs_is_refused(tmp_path):
    class Clash(cells.Function):
        spec = replace(cells.Function.spec, parameters=(Port("slope"),))

    with pytest.raises(ModelError, match="slope has a name that this drive needs"):
        hystfmu.load(export_onnx(Clash(torch.abs), tmp_path / "m.onnx"))


def test_running_needs_no_torch_and_no_system_compiler(tmp_path):
    program = (
        "import sys; sys.modules['torch'] = None\nimport hystfmu\nprint(hystfmu.load('energy:NO20').step(100.0, 1e-3))"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        patch.setenv("HYSTFMU_CACHE", str(tmp_path / "cache"))
        both = [
            subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)
        ]
        printed = [each.communicate()[0] for each in both]
    assert [each.returncode for each in both] == [0, 0], "two processes must be able to fill the cache at once"
    assert list(map(float, printed)) == [hystfmu.load(STEEL).step(100.0, 1e-3)] * 2


class Constructing(cells.Backlash):
    def forward(self, x, dx, dt, inputs, state):
        outputs, following = super().forward(x, dx, dt, inputs, state)
        one = torch.ones_like(x) + torch.zeros(len(state), 1)[0] + torch.zeros((1,)) + torch.full_like(x, 0.1) - 0.1
        return {"y": outputs["y"] * one * torch.eye(2, dtype=torch.float64).sum() + torch.arange(1)}, following


def test_export_beside_a_profiler_that_holds_on_to_frames(tmp_path, monkeypatch):
    monkeypatch.setenv("HYSTFMU_CACHE", str(tmp_path))  # which holds no trace yet
    frames = []
    sys.setprofile(lambda frame, *_: frame.f_code.co_name == "proxy_call" and frames.append(frame))
    try:
        path = export_onnx(Constructing(), tmp_path / "profiled.onnx")
    finally:
        sys.setprofile(None)
    plain = rollout(cells.Backlash(), np.array([[30.0]]), np.ones(1))["y"].item()
    assert hystfmu.load(path, engine="onnxruntime").step(30.0, 1.0) == pytest.approx(2 * plain)
