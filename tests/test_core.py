"""`load`, `step`, `peek`, `run`, state and batches."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from fmu_tools import FERRITE, STEEL, assert_close, wander
from hypothesis import given, settings
from hypothesis import strategies as st

import hystfmu
from hystfmu import InputError, ModelError, State

ENGINES = ("native", "onnxruntime")
COIL = {"turns": 100, "area": 1e-3, "length": 0.3}


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


def test_step_peek_and_run_agree(engine):
    H, dt = wander(300, 500.0)
    core = hystfmu.load(STEEL, engine=engine)
    trace = core.run(H, dt)
    core.reset()
    for k in range(300):
        trial, slope = core.peek(H[k], dt[k])
        assert core.step(H[k], dt=dt[k]) == trial == trace.B[k]
        assert (core.H, core.slope, core.w_loss) == (H[k], slope, trace.w_loss[k])
    np.testing.assert_allclose(trace.t, np.cumsum(dt))


@pytest.mark.parametrize("number", [3, np.float32(3), np.int64(3), np.array(3.0), torch.tensor(3.0)])
def test_any_real_number_is_a_drive(number):
    assert hystfmu.load(STEEL).step(number, 1e-3) == hystfmu.load(STEEL).step(3.0, 1e-3)


@pytest.mark.parametrize(
    ("value", "dt", "message"),
    [
        (np.nan, 1e-3, "H must be finite"),
        (np.inf, 1e-3, "H must be finite"),
        (1.0, -1e-9, "dt must be finite and not negative"),
        (1.0, np.nan, "dt must be finite"),
        (1.0, np.inf, "dt must be finite"),
        (1e308, 1e-3, "finite result"),
        ("1", 1e-3, "real number"),
        (None, 1e-3, "real number"),
        (1j, 1e-3, "real number"),
        ([1.0, 2.0], 1e-3, "shape"),
    ],
)
def test_bad_step_names_its_cause_and_changes_nothing(engine, value, dt, message):
    core = hystfmu.load(STEEL, engine=engine)
    core.step(80.0, 1e-3)
    before = core.state
    for call in (core.step, core.peek):
        with pytest.raises(InputError, match=message):
            call(value, dt)
    assert core.state == before


def test_bad_run_names_the_step_and_changes_nothing(engine):
    core = hystfmu.load(STEEL, engine=engine)
    before = core.state
    with pytest.raises(InputError, match=r"H must be finite \(step 2,"):
        core.run([10.0, 200.0, np.nan, 5.0], 1e-3, T_degC=80.0)
    assert core.state == before
    assert core.T_degC == 25


@pytest.mark.parametrize("culprit", [0, 7000, 19_999])
def test_fault_in_one_core_leaves_the_whole_batch(culprit):
    cores = hystfmu.load(STEEL, batch=20_000, threads=3)
    H = np.linspace(-300, 300, 20_000)
    np.testing.assert_array_equal(
        cores.step(H, 1e-3)[[0, -1]], [hystfmu.load(STEEL).step(h, 1e-3) for h in (-300, 300)]
    )
    before, H = cores.state, -H
    H[culprit] = np.nan
    with pytest.raises(InputError, match=f"core {culprit},"):
        cores.step(H, 1e-3)
    assert cores.state == before


def test_batch_with_its_own_parameters_equals_single_cores(engine):
    v, dt = wander(60, 30.0)
    gaps, starts, drives = np.array([0, 1e-4, 0]), np.array([0.2, 0, -0.1]), np.outer([1, 0.5, -1], v)
    cores = hystfmu.load("hystrnn:NO20", "v", engine=engine, batch=3, gap=gaps, B_start=starts, resistance=2, **COIL)
    trace = cores.run(drives, dt)
    for k in range(3):
        alone = hystfmu.load("hystrnn:NO20", "v", gap=gaps[k], B_start=starts[k], resistance=2, **COIL).run(
            drives[k], dt
        )
        assert_close(trace.i[k], alone.i, 1e-5)
    np.testing.assert_array_equal(cores.gap, gaps)


def test_torch_arrays_pass_through(engine):
    H = torch.linspace(-200, 200, 10, dtype=torch.float64)
    cores = hystfmu.load(STEEL, engine=engine, batch=5)
    B = cores.step(H[::2], 1e-3)
    assert isinstance(B, torch.Tensor)
    np.testing.assert_allclose(B, hystfmu.load(STEEL, batch=5).step(H[::2].numpy(), 1e-3), rtol=1e-12)
    cores.step(-H[::2], 1e-3)
    assert not np.allclose(B, cores.B), "a result must not be overwritten by the next step"
    with pytest.raises(InputError, match="gradient"):
        cores.step(H[:5].clone().requires_grad_(), 1e-3)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(-3000, 3000), min_size=1, max_size=20), st.sampled_from([STEEL, "hystrnn:NO20"]))
def test_inverse_gives_the_field_back_after_any_history(fields, name):
    B = hystfmu.load(name, "H").run(fields, 1e-3).B
    np.testing.assert_allclose(hystfmu.load(name, "B").run(B, 1e-3).H, fields, atol=1e-4)


def test_state_moves_between_engines_files_and_copies(tmp_path):
    H, dt = wander(200, 500.0)
    core = hystfmu.load(STEEL, t_avg=0.01)
    core.run(H, dt)
    core.state.save(tmp_path / "saved")
    other = hystfmu.load(STEEL, engine="onnxruntime", t_avg=0.01)
    other.state = State.load(tmp_path / "saved")
    clones = [copy.copy(core), pickle.loads(pickle.dumps(core))]
    expected = core.run(H, dt)
    assert_close(other.run(H, dt).p_loss_avg, expected.p_loss_avg, 1e-9)
    for clone in clones:
        np.testing.assert_array_equal(clone.run(H, dt).p_loss_avg, expected.p_loss_avg)


def test_foreign_or_damaged_state_is_refused(tmp_path):
    core = hystfmu.load(STEEL)
    core.step(100.0, 1e-3)
    before, poisoned = core.state, core.state
    poisoned.values["memory_h"][0, 3] = np.nan
    for state, message in [
        (hystfmu.load("hystrnn:NO20").state, "another model"),
        (hystfmu.load(STEEL, "B").state, "drive B"),
        (hystfmu.load(STEEL, batch=2).state, r"has \(2, 1\)"),
        (poisoned, "not finite"),
        ([0.0], "takes a State"),
    ]:
        with pytest.raises(InputError, match=message):
            core.state = state
    assert core.state == before
    before.save(tmp_path / "s")
    (tmp_path / "s").write_bytes((tmp_path / "s").read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        State.load(tmp_path / "s")


def test_adopt_carries_memory_to_a_winding():
    field = hystfmu.load(STEEL)
    field.run([900.0, -60.0], 1e-3)
    coil = hystfmu.load(STEEL, "i", **COIL)
    coil.adopt(field.state)
    assert (coil.B, coil.i, coil.w_loss) == (field.B, pytest.approx(-60 * 0.3 / 100), 0)
    coil.step(20 * 0.3 / 100, 1e-3)
    np.testing.assert_allclose(coil.B, field.step(20.0, 1e-3), rtol=1e-9)


def test_rate_dependent_model_takes_no_jump(engine):
    core = hystfmu.load(FERRITE, engine=engine)
    H = core.step(0.05, 1e-6)
    assert core.step(0.05, 0.0) == H
    with pytest.raises(InputError, match="cannot change while dt is 0"):
        core.step(0.06, 0.0)


def test_inputs_may_change_along_a_run():
    B, T = 0.1 * np.sin(np.arange(1, 101) / 10), np.linspace(25, 90, 100)
    core = hystfmu.load(FERRITE)
    trace, stepped = core.run(B, 1e-7, T_degC=T), hystfmu.load(FERRITE)
    for k in range(100):
        stepped.T_degC = T[k]
        assert stepped.step(B[k], 1e-7) == trace.H[k]
    assert core.T_degC == 90


def test_mean_loss_is_a_low_pass_of_the_loss():
    trace = hystfmu.load(STEEL, t_avg=0.5).run(np.tile(300 * np.sin(np.arange(1, 201) * np.pi / 100), 100), 1e-4)
    mean = (trace.w_loss[-1] - trace.w_loss[-201]) * 50
    np.testing.assert_allclose(trace.p_loss_avg[[4999, -1]], mean * (1 - np.exp([-1, -4])), rtol=0.02)
    np.testing.assert_allclose(trace.p_loss.sum() * 1e-4, trace.w_loss[-1])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": "energy:NO21"}, ModelError, "unknown model.*energy:NO20"),
        ({"model": "missing.onnx"}, ModelError, "neither a model file"),
        ({"drive": "y"}, ModelError, "takes the drive H or B or v or i"),
        ({"engine": "fast"}, InputError, "engine must be"),
        ({"device": "tpu"}, InputError, "device must be"),
        ({"batch": 0}, InputError, "batch must be"),
        ({"batch": 10**10}, InputError, "at most"),
        ({"gap": 1e-3}, InputError, "no parameter 'gap'"),
        ({"drive": "v", "turns": 10}, InputError, "missing: area, length"),
        ({"drive": "v", **COIL, "gap": -1e-3}, InputError, "gap must be finite and not negative"),
        ({"T_degC": -300}, InputError, "at least -273.15"),
        ({"B_start": 1.5}, InputError, "more than the remanence"),
    ],
)
def test_bad_load_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        hystfmu.load(**{"model": STEEL} | arguments)


def test_misspelt_parameter_is_not_silently_kept():
    core = hystfmu.load(STEEL)
    with pytest.raises(InputError, match="no parameter 'T_degc'"):
        core.T_degc = 60
    with pytest.raises(InputError, match="no parameter 'B'"):
        core.B = 1.0


@pytest.mark.parametrize("shape", [(2, 50), (50,)])
def test_a_transformer_says_which_axis_holds_its_windings(shape):
    transformer = hystfmu.load(STEEL, "v", **COIL | {"turns": [100, 20]}, leakage=1e-5)
    with pytest.raises(InputError, match=r"shape \(steps, 2\), with a row for each step"):
        transformer.run(np.ones(shape), 1e-4)


def test_times_in_place_of_steps_get_a_warning():
    core, t = hystfmu.load(STEEL), np.linspace(0, 0.02, 201)
    for times in (t[:-1], t[1:]):
        with pytest.warns(UserWarning, match=r"give np.diff\(t\)"):
            core.run(np.ones(200), times)
    with warnings.catch_warnings(action="error"):
        for steps in (np.diff(t), np.geomspace(1e-9, 1, 200), np.linspace(1e-4, 1e-3, 200)):
            assert list(core.run(np.ones(200), steps, outputs="w_loss").values) == ["w_loss"]


def test_trace_as_table_and_plot():
    H, dt = wander(50, 300.0)
    trace = hystfmu.load(STEEL, batch=2).run(np.outer([1, 2], H), dt)
    table = trace.to_pandas()
    np.testing.assert_array_equal(table[table.core == 1][["t", "H", "B"]].T, [np.cumsum(dt), 2 * H, trace.B[1]])
    loop = trace.plot().axes[0]
    assert loop.get_xlabel() == "H [A/m]"
    np.testing.assert_array_equal(loop.lines[1].get_ydata(), trace.B[1])


def test_vectors_and_matrices_become_numbered_columns():
    trace = hystfmu.load(STEEL, dimensions=2).run([[30.0, 10.0], [50.0, -40.0]], 1e-3)
    table = trace.to_pandas()
    np.testing.assert_array_equal(table[["B1", "B2"]], trace.B)
    np.testing.assert_array_equal(table.slope2, trace.slope[:, 0, 1])


def test_twin_keeps_what_its_drive_can_use():
    transformer = hystfmu.load(STEEL, "v", **COIL | {"turns": [100, 20]}, leakage=1e-5, B_start=0.2)
    pair = transformer.twin("i", batch=2)
    np.testing.assert_array_equal(pair.turns, [[100, 20]] * 2)
    np.testing.assert_allclose([transformer.twin("H").B, *pair.B], 0.2, rtol=1e-5)
