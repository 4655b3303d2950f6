"""Wound cores as designers give them, and their impedance for small signals."""

import pickle

import numpy as np
import pytest
from fmu_tools import FERRITE, STEEL, built

import hystfmu
from hystfmu import HystfmuError, InputError
from hystfmu.spec import MU0

ETD = {"shape": "ETD 34/17/11", "turns": 20}
PLAIN = {"turns": 20, "area": 1e-4, "length": 0.08}


def inductance(coil, f=1e4):
    return np.imag(coil.impedance(f)) / (2 * np.pi * f)


def AL(model=FERRITE, **options):
    return inductance(hystfmu.load(model, "v", **options)) / 20**2


@pytest.mark.parametrize(("gap", "zhang"), [(0.5e-3, 259e-9), (1e-3, 151e-9), (2e-3, 89e-9)])
def test_an_etd_34_has_the_al_of_zhangs_formula(gap, zhang):
    assert AL(**ETD, gap=gap) == pytest.approx(zhang, rel=0.03)
    by_size = {"turns": 20, "area": 97.3e-6, "length": 80e-3, "gap": gap}
    assert AL(**by_size) == pytest.approx(zhang, rel=0.07)  # its window is a guess
    assert AL(**by_size, fringing=0) < 0.9 * zhang


@pytest.mark.parametrize("geometry", [ETD, PLAIN])
def test_without_fringing_a_spacer_is_two_gaps_and_a_stack_several_cores(geometry):
    assert AL(**geometry, spacer=2e-4, fringing=0) == pytest.approx(AL(**geometry, gap=4e-4, fringing=0))
    assert AL(**geometry, stack=3, gap=4e-4, fringing=0) == pytest.approx(3 * AL(**geometry, gap=4e-4, fringing=0))
    assert AL(**geometry, gap=1e-3) > AL(**geometry, spacer=1e-3) > AL(**geometry, spacer=1e-3, fringing=0)


@pytest.mark.parametrize("geometry", [ETD, PLAIN | {"fringing": 0, "T_degC": 90}])
def test_the_gap_is_solved_from_an_inductance_or_an_al(geometry):
    coil = hystfmu.load(FERRITE, "v", **geometry, inductance=60e-6)
    assert inductance(coil) == pytest.approx(60e-6, rel=1e-6)
    assert hystfmu.load(FERRITE, "i", **geometry, AL=150e-9).gap == pytest.approx(coil.gap)
    assert 10 * 1e-6 / coil.step(10.0, 1e-6) == pytest.approx(60e-6, rel=0.01)
    assert inductance(coil.twin(shape="PQ 32/30", AL=4e-7)) == pytest.approx(160e-6, rel=1e-6)
    batch = hystfmu.load(FERRITE, "v", batch=2, **geometry | {"turns": [20, 30]}, inductance=60e-6)
    assert inductance(batch) == pytest.approx([60e-6, 60e-6], rel=1e-6)


@pytest.mark.parametrize("geometry", [ETD, PLAIN])
@pytest.mark.parametrize(
    ("first", "changes", "same"),
    [
        ({"gap": 1e-3}, {"spacer": 5e-4}, {"spacer": 5e-4}),
        ({"spacer": 1e-3, "stack": 2}, {"spacer": 5e-4}, {"spacer": 5e-4, "stack": 2}),
        ({"spacer": 1e-3}, {"gap": 5e-4}, {"gap": 5e-4}),
        ({"spacer": 1e-3, "stack": 2}, {"stack": 3}, {"spacer": 1e-3, "stack": 3}),
        ({"spacer": 1e-3, "stack": 2}, {"shape": "E 42/21/15"}, {"spacer": 1e-3, "stack": 2, "shape": "E 42/21/15"}),
    ],
    ids=str,
)
def test_twins_of_twins_and_of_pickles_remember_the_shape_the_stack_and_the_spacer(geometry, first, changes, same):
    core = pickle.loads(pickle.dumps(hystfmu.load(STEEL, "v", **geometry, **first).twin(resistance=1.0)))
    expected = hystfmu.load(STEEL, "v", **{"turns": 20} if "shape" in same else geometry, resistance=1.0, **same)
    for name, value in core.twin(**changes).parameters.items():
        assert value == pytest.approx(getattr(expected, name)), name


def test_a_twin_does_not_guess_the_legs_beside_poles_that_were_given():
    with pytest.raises(InputError, match="give poles or a shape"):
        hystfmu.load(STEEL, "v", **PLAIN, poles=[1.0, 4.0, 2.0]).twin(spacer=1e-4)


def test_a_sweep_over_spacers_keeps_the_shape():
    [run] = hystfmu.sweep(STEEL, {"step": ([1.0], 1e-3)}, {"spacer": [5e-4]}, drive="v", **ETD)
    assert run.result.i[0] == pytest.approx(hystfmu.load(STEEL, "v", **ETD, spacer=5e-4).step(1.0, 1e-3))


def test_an_fmu_has_the_same_catalogue_core():
    coil = hystfmu.load(STEEL, "v", **ETD, spacer=3e-4)
    with built(drive="v", **ETD, spacer=3e-4).start() as fmu:
        assert fmu.replay("v", [1.0], 1e-3, "i")[0] == pytest.approx([coil.step(1.0, 1e-3)], rel=1e-9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (ETD | {"shape": "ETD 35"}, "unknown shape 'ETD 35'.*nearest are ETD 34"),
        (ETD | {"area": 1e-4}, "the shape sets area"),
        (ETD | {"gap": 0.03}, "longer than its leg: that of ETD 34"),
        (ETD | {"spacer": 0.5}, "spacer = 0.5 m.*0.5 mm is 0.0005"),
        (ETD | {"gap": 1e-3, "AL": 1e-7}, "gap and AL each set the gap"),
        (ETD | {"AL": 250}, "AL = 250 H is out of this core's reach.*Give it in H"),
        (ETD | {"inductance": 1e-9}, "inductance = 1e-09 H is out of this core's reach"),
        (ETD | {"AL": -1}, "AL must be finite and at least"),
        (PLAIN | {"stack": 1.5}, "stack counts cores"),
        (PLAIN | {"fringing": 2}, "fringing must be.*at most 1"),
        (PLAIN | {"gap": 0.45, "length": 0.045}, "gap = 0.45 m is longer than its leg.*SI units"),
        (PLAIN | {"area": 121}, "area = 121.*SI units: 121 mm² is 0.000121"),
        (PLAIN | {"area": 1.21}, "area = 1.21.*SI units"),
        (PLAIN | {"length": 45}, "length = 45.*SI units: 45 mm is 0.045"),
        (PLAIN | {"gap": [1e-3, 0.45], "batch": 2}, "gap = 0.45 m"),
        (PLAIN | {"turns": [10, 20], "batch": 3}, "For inductors give.*For transformers give leakage"),
        (ETD | {"drive": None}, "turns is for a wound core: choose the drive v or i"),
        ({"shape": "ETD34", "turn": 20}, "no parameter 'turn'. Did you mean turns"),
        (ETD | {"Al": 1e-7}, "no parameter 'Al'. Did you mean AL"),
    ],
    ids=str,
)
def test_an_error_names_the_cause_and_the_cure(options, words):
    with pytest.raises(InputError, match=words):
        hystfmu.load(FERRITE, **{"drive": "v"} | options)


def test_a_size_in_millimetres_is_refused_later_too():
    coil = hystfmu.load(FERRITE, "v", **ETD, gap=1e-3)
    for name, value in ("gap", 0.03), ("area", 97.0), ("length", 80.0):
        with pytest.raises(InputError, match="SI units"):
            setattr(coil, name, value)
    assert coil.gap == 1e-3


@pytest.mark.parametrize("batch", [2, 3])
def test_with_a_leakage_several_turns_are_a_transformer_in_any_batch(batch):
    cores = hystfmu.load(STEEL, "v", batch=batch, **PLAIN | {"turns": [10, 20]}, leakage=1e-6)
    assert cores.turns.tolist() == [[10, 20]] * batch


@pytest.mark.parametrize(("f", "bias"), [(1e4, 0.0), (2e6, 0.0), (2e5, 0.4)])
def test_the_impedance_is_what_a_small_sine_of_current_meets(f, bias):
    coil = hystfmu.load(FERRITE, "i", **PLAIN, gap=1e-5, resistance=0.3, warn=False)
    coil.reset(bias)
    before, Z = coil.state, coil.impedance(f)
    assert coil.state == before
    peak, steps = 1e-4 * 20 * 1e-4 * 2 * np.pi * f / abs(Z), 400
    angle = 2 * np.pi * np.arange(1, steps * 3000 + 1) / steps
    v = coil.run(bias + peak * np.sin(angle), 1 / (f * steps)).v
    measured = 2j * np.mean((v * np.exp(-1j * (angle - np.pi / steps)))[-steps:]) / peak
    assert pytest.approx(measured, rel=0.01) == Z


def test_inductance_falls_with_the_current_to_that_of_air():
    currents = np.array([0.0, 0.5, 3.0, 30.0, 1e6])
    coils = hystfmu.load(STEEL, "i", batch=5, **PLAIN, warn=False)
    coils.reset(currents)
    L = inductance(coils, np.array([50.0, 500.0]))
    assert L.shape == (5, 2)
    assert (np.diff(L[1:, 0]) < 0).all()
    assert L[-1] == pytest.approx(MU0 * 20**2 * 1e-4 / 0.08, rel=1e-5)
    assert coils.impedance(0).tolist() == [0] * 5


def test_a_ferrites_permeability_is_lossy_and_sets_the_impedance():
    f = np.geomspace(1e4, 1e7, 4)
    mu = hystfmu.load(FERRITE, T_degC=60).complex_permeability(f)
    assert (mu.imag < 0).all()
    assert mu[-1].real < 0.5 * mu[0].real
    Z = hystfmu.load(FERRITE, "v", **PLAIN, T_degC=60).impedance(f)
    np.testing.assert_allclose(Z, 2j * np.pi * f * MU0 * mu * 20**2 * 1e-4 / 0.08, rtol=1e-9)


@pytest.mark.parametrize(
    ("core", "f", "words"),
    [
        ({"drive": "v", **PLAIN}, -1.0, "f must lie between"),
        ({"drive": "v", **PLAIN}, np.nan, "f must lie between"),
        ({"drive": "v", **PLAIN}, np.ones(10**6), "100,000 frequencies"),
        ({}, 50.0, "no winding"),
    ],
)
def test_an_impedance_that_cannot_be_is_refused(core, f, words):
    with pytest.raises(HystfmuError, match=words):
        hystfmu.load(STEEL, **core).impedance(f)


def test_a_sweep_runs_over_materials_and_shapes():
    models, shapes, v = [STEEL, "energy:M400-50A"], ["ETD34", "E 42/21/15"], np.full(10, 0.5)
    runs = hystfmu.sweep(models, {"pulse": (v, 1e-4)}, {"shape": shapes}, drive="v", turns=20)
    assert [run.parameters for run in runs] == [
        {"model": model, "shape": shape} for model in models for shape in shapes
    ]
    for run in runs:
        assert run.result.i[-1] == hystfmu.load(drive="v", turns=20, **run.parameters).run(v, 1e-4).i[-1]
    assert len({run.result.i[-1] for run in runs}) == 4
