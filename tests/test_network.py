"""Networks against closed forms and the laws that every circuit keeps."""

import pickle
import tomllib

import numpy as np
import pytest
from fmu_tools import FERRITE, STEEL, assert_close, wander
from network_tools import EXAMPLES, drive_sizes, node_imbalance, random_network, random_steps, with_whole_steps
from scipy.linalg import expm

import hystfmu
from hystfmu import InputError
from hystfmu.spec import MU0

ENGINES = ["native", "onnxruntime"]
THREE = EXAMPLES / "three_limbs.toml"
TURNS, RESISTANCE, LEAKAGE = np.array([100.0, 40.0]), np.array([3.0, 1.0]), np.array([2e-4, 1e-5])


def integrated_magnetic(drives, outer=None):
    """An E core with a winding on each outer leg, and an ideal gap in the middle one."""
    outer = outer or {"permeability": 2000}
    limbs = [
        {"name": "left", "nodes": [0, 1], "area": 1e-4, "length": 0.10, **outer},
        {"name": "right", "nodes": [1, 0], "area": 2e-4, "length": 0.12, **outer},
        {"name": "post", "nodes": [1, 2], "area": 3e-4, "length": 0.04, "permeability": 500},
    ]
    windings = [
        {"limb": limb, "turns": N, "resistance": R, "leakage": L, "drive": drive}
        for limb, N, R, L, drive in zip(("left", "right"), TURNS, RESISTANCE, LEAKAGE, drives, strict=True)
    ]
    gap = {"nodes": [2, 0], "area": 3e-4, "length": 5e-4, "fringing": 0}
    return {"limb": limbs, "gap": [gap], "leakage": [{"nodes": [0, 1], "permeance": 5e-8}], "winding": windings}


def textbook_inductances():
    left, right = MU0 * 2000 * 1e-4 / 0.10, MU0 * 2000 * 2e-4 / 0.12
    middle = 5e-8 + MU0 * 3e-4 / (0.04 / 500 + 5e-4)
    permeances = np.array([[left * (right + middle), left * right], [left * right, right * (left + middle)]])
    return np.outer(TURNS, TURNS) * permeances / (left + right + middle) + np.diag(LEAKAGE)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("of_cells", [False, True])
def test_a_linear_network_has_the_textbook_inductances_and_transient(exported, engine, of_cells):
    L, v = textbook_inductances(), np.array([2.0, -0.5])
    core = hystfmu.load(
        integrated_magnetic("vv", {"material": exported("Linear")} if of_cells else None), engine=engine
    )
    expected = (np.eye(2) - expm(-np.linalg.solve(L, np.diag(RESISTANCE)) * 2e-3)) @ (v / RESISTANCE)
    np.testing.assert_allclose(core.run(np.tile(v, (100, 1)), 2e-5).i[-1], expected, rtol=1e-6)
    np.testing.assert_allclose(core.psi, L @ core.i, rtol=1e-6)
    np.testing.assert_allclose(core.impedance(1e3), np.diag(RESISTANCE) + 2e3j * np.pi * L, rtol=1e-6)
    np.testing.assert_allclose(core.step(v, 1e3), v / RESISTANCE, rtol=1e-5)


def test_each_winding_has_its_own_drive():
    L, dt = textbook_inductances(), 1e-4
    by_current = hystfmu.load(integrated_magnetic("ii"))
    v, slope = by_current.peek([0.2, -0.1], dt)
    np.testing.assert_allclose(slope, L / dt + np.diag(RESISTANCE) / 2, rtol=1e-9)
    np.testing.assert_allclose(v, slope @ [0.2, -0.1], rtol=1e-9)

    mixed = hystfmu.load(integrated_magnetic("iv"), resistance=0)
    v_first, i_second = mixed.step([0.2, 0.0], dt)
    assert i_second == pytest.approx(-0.2 * L[0, 1] / L[1, 1], rel=1e-9)
    assert v_first == pytest.approx(0.2 * np.linalg.det(L) / L[1, 1] / dt, rel=1e-9)
    assert (mixed.v.tolist(), mixed.i.tolist()) == ([v_first, 0.0], [0.2, i_second])


MIXES = [[STEEL, "energy:M130-27S"], [FERRITE], [STEEL, FERRITE], ["hystrnn:NO20", STEEL]]


@pytest.fixture(scope="module", params=[0, 4, 6, 9, 15, 20])
def random_case(request):
    seed = request.param
    table = random_network(seed, MIXES[seed % 4], nodes=2 + seed % 3, extra=1 + seed % 5)
    return seed, table, hystfmu.load(table, warn=False)


def test_random_networks_converge_and_keep_their_flux_under_random_steps(random_case):
    seed, table, core = random_case
    core.reset()
    trace = core.run(*random_steps(seed, table, 2000))
    lost_flux, lost_ampere_turns = node_imbalance(table, trace)
    assert max(lost_flux.max(), lost_ampere_turns.max()) < 1e-8
    assert trace.iterations.max() < 150
    assert trace.p_loss.min() >= 0


def test_each_limb_of_a_random_network_follows_its_own_material(random_case):
    seed, table, core = random_case
    drives, dt = random_steps(seed, table, 500)
    trace = with_whole_steps(core).run(drives, dt)
    for k, limb in enumerate(table["limb"]):
        alone = hystfmu.load(limb["material"], warn=False)
        given, expected = (getattr(trace, name)[:, k] for name in (alone.drive, alone.layout.response))
        assert_close(getattr(alone.run(given, dt), alone.layout.response), expected, 1e-4)


def test_random_networks_are_passive(random_case):
    """From rest, the windings have at no time given less energy than the cores have turned to heat."""
    seed, table, core = random_case
    core.reset()
    knots = np.random.default_rng(seed).normal(size=(len(table["winding"]), 40)) * (np.arange(40) > 0)
    drives = np.column_stack([np.interp(np.arange(1, 19_501) / 500, np.arange(40), row) for row in knots])
    trace = core.run(drives * drive_sizes(table, 3e-3, 200.0), 2e-6)
    psi, i = (np.vstack([0 * each[0], each]) for each in (trace.psi, trace.i))
    supplied = np.cumsum((np.diff(psi, axis=0) * (i[1:] + i[:-1]) / 2).sum(axis=1))
    heat = trace.w_loss @ (core.area * core.length)
    assert heat[-1] > 0
    assert (supplied - heat).min() > -1e-3 * supplied.max()


def ring(drive, gap=2e-4, **limb):
    return {
        "limb": [{"nodes": ["a", "b"], "material": STEEL, "area": 1e-3, "length": 0.3, **limb}],
        "gap": [{"nodes": ["a", "b"], "area": 1e-3, "length": gap}],
        "winding": [{"limb": "limb1", "turns": 200, "resistance": 2.0, "drive": drive}],
    }


@pytest.mark.parametrize(("drive", "peak"), [("v", 80.0), ("i", 3.0)])
def test_a_network_of_one_limb_is_the_inductor_and_so_is_that_limb_in_halves(drive, peak):
    values, dt = wander(600, peak)
    coil = hystfmu.load(STEEL, drive, turns=200, area=1e-3, length=0.3, gap=2e-4, resistance=2.0, B_start=0.02)
    expected, one = coil.run(values, dt), hystfmu.load(ring(drive, B_start=0.02))
    np.testing.assert_array_equal(one.run(values, dt).psi[:, 0], expected.psi)

    halves = ring(drive, nodes=["a", "c"], length=0.15, B_start=0.02)
    halves["limb"].append(halves["limb"][0] | {"nodes": ["b", "c"], "B_start": -0.02})
    trace = hystfmu.load(halves).run(values, dt)
    for name in ("v", "i", "psi", "H"):
        assert_close(getattr(trace, name)[:, 0], getattr(expected, name), 1e-4)
    assert_close(trace.P_loss, expected.P_loss, 1e-3)
    assert coil.network.values == one.network.values


def test_a_lone_winding_takes_a_number_or_a_list():
    by_number, by_list, batch = (hystfmu.load(ring("v"), batch=batch) for batch in (None, None, 2))
    current = by_number.step(50.0, 1e-3)
    assert isinstance(current, float)
    assert by_list.step([50.0], 1e-3).tolist() == [current]
    assert batch.step([50.0, 0.0], 1e-3).tolist() == [current, 0.0]
    assert batch.step([[0.0], [50.0]], 1e-3)[1].tolist() == [current]


def three_phases(steps=400, peak=280.0):
    return peak * np.cos(2 * np.pi * ((np.arange(steps)[:, None] + 0.5) / 200 - np.arange(3) / 3))


def test_engines_batches_and_single_steps_agree():
    v, turns = three_phases(60), [[700.0] * 3, [500.0, 600.0, 400.0]]
    expected = np.array([hystfmu.load(THREE, turns=each, warn=False).run(v, 1e-4).i for each in turns])
    for engine in ENGINES:
        assert_close(
            hystfmu.load(THREE, turns=turns, batch=2, engine=engine, warn=False).run(v, 1e-4).i, expected, 1e-7
        )
    core, kinds = hystfmu.load(THREE, warn=False), (list, tuple, np.array)
    np.testing.assert_array_equal([core.step(kinds[k % 3](row), 1e-4) for k, row in enumerate(v)], expected[0])


@pytest.mark.parametrize(
    "value", [[1.0, 2.0], [1, 2, None], [1, 2, "3"], [1, 2, np.nan], np.ones((3, 1)), 1.0, [1, 2, 10**400]]
)
def test_a_bad_step_changes_nothing(value):
    core = hystfmu.load(THREE)
    core.step([1, 2, 3], 1e-4)
    before = core.state
    with pytest.raises(InputError, match=r"^v must"):
        core.step(value, 1e-4)
    assert core.state == before


@pytest.mark.parametrize("drives", ["vvv", "iii", "viv"])
def test_the_slope_is_the_derivative_of_the_step(drives):
    core = hystfmu.load(THREE, list(drives))
    drive = np.where(np.array(list(drives)) == "v", 200.0, 0.03) * [1.0, -0.4, -0.7]
    response, slope = core.peek(drive, 1e-3)
    nudges = np.diag(1e-5 * drive)
    differences = np.column_stack([core.peek(drive + nudge, 1e-3)[0] - response for nudge in nudges])
    np.testing.assert_allclose(slope @ nudges, differences, rtol=5e-3)


def test_a_state_replays_pickles_and_passes_to_other_drives(tmp_path):
    core, v = hystfmu.load(THREE, warn=False), three_phases(130)
    core.run(v, 1e-4)
    core.state.save(tmp_path / "three.state")
    copy, by_current = pickle.loads(pickle.dumps(core)), core.twin("i")
    by_current.adopt(core.state)
    np.testing.assert_array_equal([by_current.B, by_current.i, by_current.psi], [core.B, core.i, core.psi])
    expected = core.run(v, 1e-4)
    assert_close(by_current.run(expected.i, 1e-4).B, expected.B, 1e-6)
    core.state = hystfmu.State.load(tmp_path / "three.state")
    for each in (core, copy):
        np.testing.assert_array_equal(each.run(v, 1e-4).i, expected.i)
    with pytest.raises(InputError, match="another model"):
        hystfmu.load(ring("v")).state = core.state


def test_a_step_of_no_time_moves_no_flux_and_refuses_a_jump_of_the_current():
    core = hystfmu.load(EXAMPLES / "current_transformer.toml")
    core.step([50.0, 0.0], 1e-3)
    psi = core.psi
    core.step([50.0, 3.0], 0.0)
    np.testing.assert_allclose(core.psi, psi, rtol=1e-7)
    with pytest.raises(InputError, match="current cannot change while dt is 0"):
        core.step([51.0, 0.0], 0.0)


def test_a_material_file_is_sought_beside_the_network(exported, tmp_path):
    (tmp_path / "own.onnx").write_bytes(exported("Linear").read_bytes())
    text = (EXAMPLES / "current_transformer.toml").read_text().replace(STEEL, "own.onnx")
    (tmp_path / "own.toml").write_text(f"T_degC = 60\n{text}")
    core = hystfmu.load(tmp_path / "own.toml", mu_r_1=700)
    assert (core.T_degC, core.complex_permeability(50.0)) == (60, pytest.approx([700]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drive": "H"}, "takes the drive v or i"),
        ({"drive": ["v", "i"]}, "takes the drive v or i"),
        ({"dimensions": 2}, "one dimension"),
        ({"shape": "ETD34"}, "no parameter 'shape'"),
        ({"turns": [1, 2]}, r"turns must have the shape \(3,\)"),
        ({"area": 1000}, "limb 'A': area = 1000.*SI units"),
        ({"B_start": [0.3, 0.3, 0.3]}, "fluxes must nearly cancel"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        hystfmu.load(THREE, **options)


def test_a_change_that_leaves_no_solution_is_refused():
    table = tomllib.loads(THREE.read_text())
    core = hystfmu.load(table | {"leakage": []})
    with pytest.raises(InputError, match="give winding 'c' a resistance"):
        core.resistance = 0
    assert core.resistance.tolist() == [4.0] * 3
    relay = hystfmu.load(EXAMPLES / "relay.toml")
    with pytest.raises(InputError, match="gap 'stroke' is longer than its leg"):
        relay.run([1.0, 1.0], 1e-3, gap=[1e-3, 0.5])
