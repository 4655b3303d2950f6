"""Fits from what makers print: the class, each kind of figure, and what is said of a miss."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from conftest import missing
from test_dynamic_fit import loss_of, table
from test_library import energy as cycle_energy

import hystfmu
from hystfmu import InputError, core_loss
from hystfmu.cli import main
from hystfmu.modelfile import read_model
from hystfmu.spec import MAKERS_LAW, MAKERS_POINTS, MU0
from hystfmu.training import fit, read, rebuild
from hystfmu.training.classification import classify
from hystfmu.training.data import Curve, Datasheet, Measurements
from hystfmu.training.families.dynamic import FAMILY
from hystfmu.training.families.dynamic.separated.fitting import figures_of
from hystfmu.training.family import FitOptions
from hystfmu.training.misses import datasheet_figures

SINE = np.sin(2 * np.pi * np.arange(128) / 128)
OERSTED = 79.577
POINT = [(1e5, 0.1, 1e5)]


def energy(data, B, f, T_degC=25.0, **options):
    """Of a cycle, by a cell that is fitted and not exported."""
    return cycle_energy(FAMILY.fit(data, FitOptions(**options)).model, B, f, T_degC)


def mas_powder(**changes):
    bias = {"method": "magnetics", "magneticFieldDcBiasFactor": {"a": 0.01, "b": 4e-10, "c": 1.9}}
    return {
        "name": "Dust 75",
        "material": "powder",
        "curieTemperature": 520,
        "permeability": {"initial": {"value": 75, "modifiers": {"default": bias}}},
        "saturation": [{"magneticFluxDensity": 1.1, "magneticField": 7957, "temperature": 25}],
        "volumetricLosses": {"default": [{"method": "magnetics", "a": 3.0, "b": 2.1, "c": 1.45}]},
    } | changes


def steinmetz(level, alpha, beta, warming=(1.0,)):
    """Rows that lose `level` in kW/m³ at 100 kHz and 0.1 T, times each of `warming` at 25 and 100 °C."""
    grid = [
        (f, B, T, factor)
        for f in (5e4, 2e5)
        for B in (0.05, 0.2)
        for T, factor in zip((25, 100), warming, strict=False)
    ]
    return {"loss_points": [(f, B, 1e3 * level * x * (f / 1e5) ** alpha * (B / 0.1) ** beta, T) for f, B, T, x in grid]}


def steel_loop(H_peak):
    H = H_peak * np.cos(np.linspace(0, 2 * np.pi, 400, endpoint=False))
    return Measurements((Curve(H, hystfmu.load("energy:M270-50A").run(np.tile(H, 2), 1e-3).B[400:], "loop"),))


def steel_curve(B_800):
    return Measurements((Curve(np.array([0, 40, 100, 800, 1e4]), np.array([0, 0.5, 1, B_800, 1.95]), "commutation"),))


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        ("MnZn ferrite", None, {"mu_initial": 2200, "B_sat": 0.49, "loss_points": POINT}),
        ("NiZn ferrite", None, {"mu_initial": 125, "B_sat": 0.35}),
        ("powder", None, {"mu_initial": 60, "B_sat": 1.0, "loss_points": POINT}),
        ("powder", None, {"mu_initial": 26, "bias_law": "0.01,5e-7,1.8"}),
        ("nanocrystalline tape", None, {"mu_initial": 30000, "B_sat": 1.2}),
        ("amorphous tape", None, {"B_sat": 1.56, "H_coercive": 3}),
        ("non-oriented steel", steel_curve(1.45), {}),
        ("grain-oriented steel", steel_curve(1.82), {}),
        ("powder", None, {"mu_initial": 2200, "B_sat": 0.49, "material_class": "Powder"}),
        ("MnZn ferrite", None, steinmetz(140, 1.4, 2.5)),
        ("MnZn ferrite", None, steinmetz(120, 1.7, 2.0, warming=(1.0, 1.5))),
        # The losses alone of two powders, and of a tape.
        ("", None, steinmetz(380, 1.3, 2.26)),
        ("", None, steinmetz(550, 1.5, 2.0, warming=(1.0, 1.3))),
        ("", None, steinmetz(70, 1.8, 2.0, warming=(1.0, 0.6))),
        # Those of the powders that lose least: NPX 60, NPX 26 and Kool Mµ Ultra.
        ("", None, steinmetz(200, 1.12, 2.0)),
        ("", None, steinmetz(246, 1.14, 2.14)),
        ("", None, steinmetz(205, 1.38, 1.6)),
        # A ferrite, a powder and a tape can all lose this much; and a magnet is none of them.
        ("", None, {"loss_points": POINT}),
        ("", steel_curve(1.45), {"H_coercive": 500}),
        ("", None, {"B_sat": 1.3, "B_remanent": 1.2, "H_coercive": 5e4}),
    ],
)
def test_the_class_comes_from_the_option_or_from_clear_evidence(name, source, options):
    kind, (note,) = classify(read(*filter(None, [source]), **options))
    assert kind.name == name
    assert f"The class is {name}" in note if name else "--class" in note


@pytest.mark.filterwarnings("ignore::hystfmu.OutOfRangeWarning")
@pytest.mark.parametrize("material", ["MS60", "KoolMuHf26", "MPP125", "FT-3M", "1K107"])
def test_three_losses_of_a_powder_or_a_tape_never_pass_for_a_ferrites(material):
    random = np.random.default_rng(0)
    f, peak = np.exp(random.uniform(np.log([1e4, 0.01]), np.log([5e5, 0.3]), (300, 2))).T
    P = core_loss(material, peak[:, None] * SINE, f, 25) * random.normal(1, 0.03, len(f))
    for points in np.column_stack([f, peak, P]).reshape(-1, 3, 3):
        assert not classify(read(loss_points=points.tolist()))[0].name


@pytest.mark.parametrize("family", ["dynamic", "loss"])
def test_a_few_losses_of_no_clear_class_are_an_error_that_asks_for_it(family, tmp_path):
    with pytest.raises(InputError, match="Give --class"):
        fit(family, output=tmp_path / "m.onnx", loss_points=[(2e4, 0.1, 3e4), (2e4, 0.11, 3.7e4), (2.2e4, 0.1, 3.3e4)])


@pytest.mark.parametrize(("H_peak", "name"), [(150, ""), (1500, "non-oriented steel")])
def test_a_steels_loop_is_too_wide_for_a_tape(H_peak, name):
    assert classify(steel_loop(H_peak))[0].name == name


def test_a_powder_from_its_printed_laws_borrows_nothing_from_a_ferrite(tmp_path, capsys):
    path = str(tmp_path / "dust.onnx")
    laws = "--loss-law magnetics:44.3,1.988,1.541 --bias-law 0.01,2.142e-6,1.855 --mu-initial 60 --B-sat 1"
    assert main(["fit", "dynamic", "-o", path, *laws.split()]) == 0
    printed, card = capsys.readouterr().out, read_model(path).card
    assert "The class is powder" in printed and "MISSED" not in printed and "FAILS" not in printed
    assert (card.material_class, card.evidence) == ("powder", MAKERS_LAW)
    P = core_loss(path, 0.05 * SINE, 65e3, [25, 100, 25], H_dc=[0, 0, 100 * OERSTED])
    np.testing.assert_allclose(P, 71.4e3, rtol=0.02)


def test_a_table_against_bias_and_a_few_losses_are_enough_for_a_powder(tmp_path):
    oersted = np.array([1, 10, 20, 40, 70, 100, 150, 200, 300])
    rows = "".join(f"{H},{100 / (1 + (H / 95) ** 1.85):.1f}\n" for H in oersted)
    (tmp_path / "bias.csv").write_text("DC bias (Oe),% permeability\n" + rows)
    points = [(f, B, 1.05 * f**1.54 * B**2) for f in (2e4, 1e5) for B in (0.03, 0.1)]
    result = fit("dynamic", tmp_path / "bias.csv", output=tmp_path / "m.onnx", mu_initial=60, loss_points=points)
    assert not result.misses and (result.card.material_class, result.card.evidence) == ("powder", MAKERS_POINTS)
    assert result.card.errors["Largest miss of the datasheet's permeability under bias"] < 0.01
    P = core_loss(result.path, 0.05 * SINE, 65e3, [100, 25], H_dc=[0, 100 * OERSTED])
    np.testing.assert_allclose(P, 1.05 * 65e3**1.54 * 0.05**2, rtol=0.035)


def test_micrometals_coefficients_are_taken_in_their_printed_units():
    rows = read(loss_law="micrometals:1e9,1.1e8,1.9e6,1.9e-13", material_class="powder").periods[0]
    gauss = 1e4 * rows.B.max(axis=1)
    mW_per_cm3 = rows.f / (1e9 / gauss**3 + 1.1e8 / gauss**2.3 + 1.9e6 / gauss**1.65) + 1.9e-13 * (gauss * rows.f) ** 2
    np.testing.assert_allclose(rows.P, 1e3 * mW_per_cm3)


def test_a_nanocrystalline_core_loses_less_when_it_is_hot():
    data = read(mu_initial=30000, B_sat=1.2, loss_points=[(1e4, 0.2, 6e3), (1e5, 0.2, 3e5)])
    cold, hot = energy(data, 0.2, 1e4, [25, 100])
    assert (cold, hot / cold) == pytest.approx((0.6, 0.6), rel=0.012)


@pytest.mark.slow
def test_so_does_one_that_is_fitted_to_recorded_waveforms():
    f, peak = np.array([5e3, 1e4, 2e4, 2e4]), np.array([0.4, 0.2, 0.2, 0.1])
    rows = table(peak[:, None] * SINE, f, 0.03 * f**1.7 * peak**2, 25.0)
    data = Measurements(periods=(rows,)) + read(mu_initial=30000, B_sat=1.2)
    cell = FAMILY.fit(data, FitOptions(effort=0.15)).model
    np.testing.assert_allclose(loss_of(cell, replace(rows, T_degC=0 * f + 100))[0] / rows.P, 0.6, rtol=0.01)


def test_a_square_loop_keeps_its_remanence_and_coercivity(tmp_path):
    figures = {"B_sat": 0.58, "H_sat": 80, "B_remanent": 0.52, "H_coercive": 1.2}
    result = fit("dynamic", output=tmp_path / "m.onnx", loss_points=[(1e5, 0.4, 1e6)], **figures)
    assert not result.misses and all(rule.passed for rule in result.rules)
    H = np.r_[80, np.linspace(0, -3, 301)]
    B = hystfmu.load(result.path, "H").run(H, 100.0).B
    assert (B[0], B[1], np.interp(0, -B, -H)) == pytest.approx((0.58, 0.52, 1.2), rel=0.004)


def test_a_miss_is_printed_before_all_else(tmp_path, capsys):
    # No core loses less in a faster cycle.
    points = "--loss 1e5,0.1,5e5 --loss 4e5,0.1,6e5 --class powder --mu-initial 60"
    assert main(["fit", "dynamic", "-o", str(tmp_path / "m.onnx"), *points.split()]) == 0
    first = capsys.readouterr().out.splitlines()[0]
    assert re.fullmatch(r"MISSED: the loss at .* Hz, 0.1 T and 25 °C is .* against .* W/m³, off by \d+%\..*", first)
    assert read_model(tmp_path / "m.onnx").card.notes[0] == first


def test_a_model_without_temperature_answers_only_for_the_figures_nearest_the_rooms():
    sheet = Datasheet(B_sat={25.0: 2.0, 400.0: 1.7})
    (slow,), (heated,) = (datasheet_figures(m, Measurements(datasheet=sheet)) for m in ("energy:NO20", "dynamic:NO20"))
    assert (slow.where, heated.where) == (["at 25 °C"], ["at 25 °C", "at 400 °C"]) and not slow.missed


@pytest.mark.slow
def test_a_complex_permeability_gives_the_impedance(tmp_path):
    def mu(f):
        return 1 + 500 / (1 + 1j * f / 6e6) + 300 / (1 + 1j * f / 1.5e6)

    rows = "".join(f"{f / 1e6},{mu(f).real},{-mu(f).imag}\n" for f in np.geomspace(1e5, 1e8, 13))
    (tmp_path / "mu.csv").write_text("Frequency (MHz),µ',µ''\n" + rows, encoding="utf-8")
    result = fit("dynamic", tmp_path / "mu.csv", output=tmp_path / "m.onnx", B_sat=0.3)
    assert not result.misses and result.card.material_class == "NiZn ferrite"
    f = np.geomspace(1.3e5, 8e7, 7)
    Z = hystfmu.load(result.path, "i", turns=1, area=1e-4, length=0.1).impedance(f)
    np.testing.assert_allclose(Z / (2j * np.pi * f * MU0 * 1e-3), mu(f), rtol=0.025)


def test_a_loop_and_a_thickness_give_a_steel_its_eddy_loss():
    B = 1.5 * np.cos(np.linspace(0, 2 * np.pi, 200, endpoint=False))
    loop = Measurements((Curve(hystfmu.load("energy:NO20", "B").run(np.tile(B, 2), 1e-3).H[200:], B, "loop"),))
    thin, thick = (energy(read(loop, thickness=d, material_class="non-oriented"), 1, 400) for d in (2e-4, 5e-4))
    assert thick - thin == pytest.approx(np.pi**2 * (5e-4**2 - 2e-4**2) * 400 / (6 * 0.48e-6), rel=0.002)


def test_a_steels_table_of_no_known_class_is_met_too():
    points = [
        (f, B, 140 * f * B**1.8 + 0.45 * (f * B) ** 2 + 5 * (f * B) ** 1.5)
        for f in (50, 400, 2000)
        for B in (0.3, 1, 1.6)
    ]
    f, B, P = np.array(points).T
    np.testing.assert_allclose(f * energy(read(loss_points=points), B, f), P, rtol=0.015)


def test_a_fit_goes_on_from_a_shipped_datasheet_model():
    start, before = rebuild("dynamic:N97"), core_loss("N97", 0.1 * SINE, [1e5, 3e5], [100, 40])
    data = read(loss_points=[(1e5, 0.1, 1.3 * before[0], 100)], material_class="mnzn")
    after = energy(data, 0.1, [1e5, 3e5], [100, 40], start=start) * [1e5, 3e5]
    assert after[0] == pytest.approx(1.3 * before[0], rel=0.004) and 1.1 < after[1] / before[1] < 1.4
    cell = FAMILY.fit(data, FitOptions(start=start)).model
    assert figures_of(cell).mu_initial[25] == pytest.approx(figures_of(start).mu_initial[25], rel=0.05)


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        lambda one: {"core": {"functionalDescription": {"material": one}}},
        lambda one: one | {"material": "Powder"},
    ],
)
def test_a_mas_file_is_read_alone_or_inside_a_component(tmp_path, wrap):
    (tmp_path / "m.json").write_text(json.dumps(wrap(mas_powder())))
    data = read(tmp_path / "m.json", H_coercive=20)
    (rows,), (curve,), sheet = data.periods, data.curves, data.datasheet
    assert (data.material_class, sheet.material, sheet.T_curie, sheet.H_coercive) == (
        "powder",
        "Dust 75",
        520,
        {25: 20},
    )
    np.testing.assert_allclose(rows.P, 3 * rows.B.max(axis=1) ** 2.1 * rows.f**1.45)
    np.testing.assert_allclose(curve.incremental_permeability(), 0.75 / (0.01 + 4e-10 * curve.x**1.9), rtol=0.005)


def test_a_mas_material_without_losses_fits_and_says_that_no_data_stand_behind_its_loss(tmp_path, capsys):
    (tmp_path / "m.json").write_text(json.dumps(mas_powder(volumetricLosses={})))
    path = str(tmp_path / "m.onnx")
    assert main(["fit", "dynamic", str(tmp_path / "m.json"), "-o", path]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("GUESSED: no loss") and "FAILS" not in printed and "loss is known" not in printed
    assert read_model(path).card.notes[0] == printed.splitlines()[0]
    with pytest.warns(UserWarning, match="B_peak"):
        core_loss(path, 0.05 * SINE, 200, 25)
    assert hystfmu.load(path, "B", warn=False).run(np.tile(0.05 * SINE, 3), 1 / 25600).out_of_range[-1] == 1


def test_figures_of_a_mas_material_that_contradict_each_other_are_named(tmp_path):
    def notes(**changes):
        (tmp_path / "m.json").write_text(json.dumps(mas_powder(**changes)))
        return " ".join(read(tmp_path / "m.json").notes)

    def two_ranges(jump):
        lower = {"minimumFrequency": 1e4, "maximumFrequency": 1e5, "k": 3.0, "alpha": 1.5, "beta": 2.0}
        upper = lower | {"minimumFrequency": 1e5, "maximumFrequency": 1e6, "k": 3e-2 * jump, "alpha": 1.9}
        return {"default": [{"method": "steinmetz", "ranges": [lower, upper]}]}

    assert "meet at 1e+05 Hz, they differ by a factor of 2.5 " in notes(volumetricLosses=two_ranges(0.4))
    assert "contradict" not in notes(volumetricLosses=two_ranges(1.1))
    assert "listed saturation is 0.5 T" in notes(saturation=[{"magneticFluxDensity": 0.5, "magneticField": 7957}])
    assert "listed saturation" not in notes()


@pytest.mark.slow
def test_a_predictor_does_not_follow_a_law_where_it_jumps(tmp_path):
    lower = {"minimumFrequency": 2.5e4, "maximumFrequency": 1.5e5, "k": 3.0, "alpha": 1.5, "beta": 2.0}
    upper = lower | {"minimumFrequency": 1.5e5, "maximumFrequency": 1e6, "k": 1.2}
    law = {"default": [{"method": "steinmetz", "ranges": [lower, upper]}]}
    (tmp_path / "m.json").write_text(json.dumps(mas_powder(volumetricLosses=law)))
    result = fit("loss", tmp_path / "m.json", output=tmp_path / "m.onnx", effort=0.3)
    assert any(miss.startswith("MISSED: the loss") for miss in result.misses)
    assert [str(rule) for rule in result.rules if not rule.passed] == []


def test_one_command_fits_a_material_of_the_catalogue(tmp_path, capsys):
    try:
        import PyOpenMagnetics
    except ImportError:
        missing("PyOpenMagnetics is not installed")
    path = str(tmp_path / "m.onnx")
    assert main(["fit", "dynamic", "openmagnetics:npf60", "-o", path]) == 0
    mu = PyOpenMagnetics.get_material_permeability("NPF 60", 25, 1e4, 1e3)
    core = hystfmu.load(path, "H")
    assert (core.step(1e4, 1.0) - core.step(1e4 - 1, 1.0)) / MU0 == pytest.approx(mu, rel=0.005)
    assert main(["fit", "dynamic", "openmagnetics:NPF 61", "-o", path]) == 1
    assert "NPF 60" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ('{"material": "N87"}', "holds no MAS core material"),
        (json.dumps([mas_powder(), mas_powder(name="Other")]), "Choose one with --material"),
        (json.dumps(mas_powder(saturation=[{"magneticFluxDensity": 1100, "magneticField": 1}])), "saturation in T"),
        (json.dumps(mas_powder(permeability={"initial": "high"})), "no sound MAS"),
        (json.dumps(mas_powder(curieTemperature=float("nan"))), "no sound MAS"),
    ],
)
def test_a_faulty_mas_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"material_class": "ferrite"}, "--class is one of mnzn"),
        ({"thickness": 0.35}, "Give it in m"),
        ({"loss_law": "steinmetz:1,2", "B_sat": 1}, "steinmetz:k,alpha,beta"),
        ({"loss_law": "steinmetz:1.5,2.6,0.5", "B_sat": 1}, "Check the order"),
        ({"loss_law": "steinmetz:3,1.5,2.6"}, "--B-sat or --class"),
        ({"loss_law": "steinmetz:3,1.5,2.6", "B_sat": 0.5, "law_band": "5e5,1e5"}, "two rising frequencies"),
        ({"bias_law": "0.01,2e-6,1.8"}, "--mu-initial"),
        ({"bias_law": "1,2e-6,1.8", "mu_initial": 60}, "not about 100 percent"),
    ],
)
def test_a_faulty_option_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        read(**options)
