"""The shipped materials that rest on their makers' data, against those data and against closed forms."""

import zlib
from collections import Counter

import numpy as np
import pytest
from conftest import missing

import hystfmu
from hystfmu import ModelError, core_loss
from hystfmu.cli import main
from hystfmu.modelfile import read_model
from hystfmu.shipped import LIBRARY, SHARED, locate, models_in, shipped_models
from hystfmu.spec import MAKERS_LAW, MAKERS_POINTS, MEASURED, MU0
from hystfmu.training.classes import CLASSES, class_key
from hystfmu.training.families.dynamic import FAMILY
from hystfmu.training.families.dynamic.separated.cell import SeparatedCell
from hystfmu.training.families.dynamic.separated.terms import SLOPES, Terms, columns_at, fitted_columns
from hystfmu.training.family import FitOptions
from hystfmu.training.library import figures, makers
from hystfmu.training.library.sharing import share
from hystfmu.training.readers import read
from hystfmu.training.registry import rebuild

SINE = np.sin(2 * np.pi * np.arange(128) / 128)
OERSTED = 79.577
DYNAMIC = [each for each in shipped_models() if each.name.startswith("dynamic:")]


@pytest.fixture(scope="module")
def cells():
    """Compiling a hundred models takes minutes. test_separated.py shows that `Terms` gives what the cell does."""
    files = {each.name: read_model(each.name) for each in DYNAMIC}
    return {name: rebuild(file) for name, file in files.items() if "temperatures" in file.config}


def energy(cell: SeparatedCell, B, f, T_degC):
    B, f, T = np.broadcast_arrays(*(np.ravel(each) for each in np.broadcast_arrays(B, f, T_degC)))
    return np.vecdot(Terms(cell).loss(B[:, None] * SINE[::2], f), columns_at(cell, T))


def test_the_library_has_what_designers_look_for():
    counts = Counter(each.material_class for each in DYNAMIC)
    assert counts["powder"] >= 50
    assert counts["non-oriented steel"] + counts["grain-oriented steel"] >= 10
    assert min(counts[name] for name in ("nanocrystalline tape", "amorphous tape", "NiZn ferrite")) >= 4
    steels = [name.partition(":")[2] for name in hystfmu.list_models() if name.startswith("energy:")]
    for name in ("N97", "3C97", "PC95", "Kool Mµ 60", "high flux 125", "MPP_60", "Mix-26", "M19_29Ga", *steels):
        assert locate(f"dynamic:{name}").is_file()
    assert sum(len(zlib.compress(path.read_bytes(), 1)) for path in LIBRARY.glob("*/*.*")) < 15e6


def test_the_loss_models_network_is_shipped_once():
    layer = read_model("loss:N87").weights["network.layers.1"].tobytes()
    assert sum(path.read_bytes().count(layer) for path in LIBRARY.glob("*/*.*")) == 1


def test_parts_join_to_the_files_that_were_written(tmp_path):
    files = {name: read_model(f"loss:{name}").data for name in ("N87", "N49", "77")}
    for names in (("N87", "N49"), ("N49", "77")):
        for name in names:
            (tmp_path / f"{name}.onnx").write_bytes(files[name])
        share(tmp_path)
    assert {name: read_model(path).data for name, path in models_in(tmp_path).items()} == files
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 0.5 * sum(map(len, files.values()))
    (tmp_path / SHARED).write_bytes(b"other networks")
    with pytest.raises(ModelError, match="is damaged"):
        read_model(tmp_path / "N87.part")


def test_list_searches_and_says_what_each_card_says(capsys):
    assert main(["list", "kool mµ 6"]) == 0
    assert capsys.readouterr().out.split(None, 2) == ["dynamic:KoolMu60", "powder", f"{MAKERS_LAW}\n"]
    assert main(["list", "nanocrystalline"]) == 0
    assert "dynamic:FT-3M" in capsys.readouterr().out
    for name, material_class, evidence in shipped_models():
        card = read_model(name).card
        assert (card.material, card.material_class, card.evidence) == (name.partition(":")[2], material_class, evidence)
        assert card.data and card.credit and card.errors and card.notes
    assert read_model("dynamic:N97").card.evidence == MAKERS_POINTS
    assert read_model("energy:NO20").card.evidence == MEASURED


def test_an_unknown_name_suggests_the_nearest_few(capsys):
    with pytest.raises(ModelError, match=r"ones are dynamic:KoolMu60(, [\w:-]+){4}\. "):
        hystfmu.load("dynamic:Cool Mu 60")
    with pytest.raises(ModelError, match=r"such as dynamic:N97$"):
        hystfmu.load("n97")
    with pytest.raises(ModelError, match="is not a model file"):
        hystfmu.load(__file__)
    assert main(["list", "XFlux61"]) == 1
    assert "XFlux60" in capsys.readouterr().err


def test_every_table_keeps_the_rules_that_hold_by_its_signs_and_rule_10(cells):
    assert len(cells) >= 90
    for name, cell in cells.items():
        columns, top = fitted_columns(cell), Terms(cell).top(25.0)
        assert (columns[:, SLOPES] > 0).all() and (columns >= 0).all(), name
        kind = CLASSES[class_key(read_model(name).card.material_class)]
        assert max(J_s for _, J_s in cell.saturation) <= kind.most_saturation, name
        f, curie = np.array([0.1, 10])[:, None] / cell.period, cell.saturation[-1][0]
        by_amplitude = energy(cell, top * np.geomspace(1e-3, 0.98, 40), f, 25.0).reshape(2, -1)
        hot = np.linspace(max(cell.ranges["T_degC"][1], min(115, curie)), curie, 20)
        by_heat = energy(cell, 0.03 * top, f, hot).reshape(2, -1)
        assert (np.diff(by_amplitude) > 0).all() and (np.diff(by_heat) >= 0).all(), name


def test_no_loss_jumps_between_the_temperatures_of_its_table(cells):
    for name, cell in cells.items():
        cold, hot = cell.ranges["T_degC"]
        B = np.sqrt(np.prod(np.maximum(cell.ranges["B_peak"], 0.02)))
        logs = np.log(energy(cell, B, 2 / cell.period, np.arange(cold - 10, hot + 11, 5.0)))
        assert np.abs(np.diff(logs)).max() < 0.3 and np.abs(np.diff(logs, 2)).max() < 0.3, name


def test_a_ferrites_loss_has_no_hump_between_the_amplitudes_of_its_table(cells):
    """These tables have 0.05, 0.1 and 0.2 T. In between, a ferrite's loss is near a power law."""
    for name in ("N41", "N51", "N72", "N88", "N92", "N95", "N96", "N97", "PC47"):
        logs = np.log(energy(cells[f"dynamic:{name}"], np.geomspace(0.05, 0.2, 7), 1e5, [[25.0], [60.0]])).reshape(2, 7)
        between = np.array([np.interp(np.arange(7), [0, 3, 6], row[::3]) for row in logs])
        np.testing.assert_allclose(logs, between, atol=0.1, err_msg=name)


def test_a_bias_raises_a_mnzn_ferrites_permeability_only_a_little(cells):
    rises = []
    for name in (each.name for each in DYNAMIC if each.material_class == "MnZn ferrite" and each.name in cells):
        terms = Terms(cells[name])
        for T in (25.0, 60.0, 100.0):
            of_columns, rest = terms.stiffness(np.linspace(0, 0.8, 81) * terms.top(T), T)
            stiffness = of_columns @ columns_at(cells[name], T) + rest
            rises.append(stiffness[0] / stiffness.min())
    assert (np.percentile(rises, [50, 95, 100]) < [1.25, 1.6, 2.0]).all()


def test_kool_mu_loses_what_its_maker_says_under_bias_and_when_hot():
    # Magnetics' laws: 44.3·B^1.988·f^1.541 mW/cm³ with f in kHz, and 1/(0.01 + 2.142e-6·H^1.855) percent with H in Oe.
    P = core_loss("Kool Mu 60", 0.05 * SINE, 65e3, [25, 100, 25, 60], H_dc=np.array([0, 0, 100, 37]) * OERSTED)
    np.testing.assert_allclose(P, 44.3e3 * 0.05**1.988 * 65**1.541, rtol=0.02)
    coil = hystfmu.load("dynamic:Kool Mµ 60", drive="i", turns=100, area=1e-4, length=0.1)
    for oersted in (0, 33, 100, 190):
        coil.step(oersted * OERSTED * 1e-3, 1.0)
        mu = coil.impedance(1e4).imag / (2e4 * np.pi * MU0 * 10)
        assert mu == pytest.approx(0.6 / (0.01 + 2.142e-6 * oersted**1.855), rel=0.006)


def test_the_powders_follow_their_laws_between_the_fitted_points(cells):
    try:
        import PyOpenMagnetics
    except ImportError:
        missing("PyOpenMagnetics is not installed")
    records, rng = {each["name"]: each for each in PyOpenMagnetics.get_core_materials()}, np.random.default_rng(0)
    for name in (f"{family} {grade}" for family, grades in makers.POWDERS.items() for grade in grades):
        cell, law = cells[f"dynamic:{locate(f'dynamic:{name}').stem}"], records[name]["volumetricLosses"]["default"][0]
        (a, b, c, d), f, B = (
            (law[key] for key in "abcd"),
            10 ** rng.uniform(3, 6, 60),
            10 ** rng.uniform(-2.4, -0.4, 60),
        )
        P = a * B**b * f**c if d is None else f / (a / B**3 + b / B**2.3 + c / B**1.65) + d * (B * f) ** 2
        assert np.abs(f * energy(cell, B, f, 25.0) / P - 1)[(P > 10) & (P < 5e6)].max() < 0.09, name

        initial = records[name]["permeability"]["initial"]
        a, b, c = (initial["modifiers"]["default"]["magneticFieldDcBiasFactor"][key] for key in "abc")
        share, terms = np.linspace(0.999, 0.2, 37), Terms(cell)
        row, B = columns_at(cell, 25.0), np.linspace(0, terms.top(25.0), 500)
        field, rest = terms.field(B, terms.stops_after(B), 25.0)
        stiffness, rest = terms.stiffness(np.interp(((0.01 / share - a) / b) ** (1 / c), field @ row + rest, B), 25.0)
        assert np.abs(MU0 * initial["value"] * share * (stiffness @ row + rest) - 1).max() < 0.025, name


def test_the_makers_test_rows(data, cells):
    def ratios(table, grade, least=0.0):
        rows = read(data / table, material=grade).split()[1].periods[0]
        rows, cell = rows.rows(rows.B.max(axis=1) > least), cells[f"dynamic:{grade.replace('_', '-')}"]
        return rows.f * energy(cell, rows.B.max(axis=1), rows.f, np.nan_to_num(rows.T_degC, nan=25)) / rows.P

    ferrites, steels = (makers.grades_in(data / f"{kind}_makers/loss.csv") for kind in ("ferrite", "steel"))
    assert all(locate(f"dynamic:{name}") for name in ferrites)
    of_ferrites = [ratios("ferrite_makers/loss.csv", name) for name in ferrites if f"dynamic:{name}" in cells]
    assert figures.p95(np.concatenate(of_ferrites), 1.0) < 0.15
    for name in steels:
        assert figures.p95(ratios("steel_makers/loss.csv", name, 0.29), 1.0) < 0.08, name


@pytest.mark.parametrize(("name", "bound"), [("3C94", 0.21), ("3C95", 0.5), ("N49", 0.49), ("N87", 0.22)])
def test_a_fit_to_a_makers_table_predicts_a_measured_ring_under_other_waveforms(data, name, bound):
    cell = FAMILY.fit(makers.makers_ferrite(data, name).data.split()[0], FitOptions()).model
    ring = read(data / f"ferrite_loss/{name}.npz").periods[0]
    ring = ring.rows(ring.is_test & ~ring.are_sines())
    ratios = ring.f * np.vecdot(Terms(cell).loss(ring.B, ring.f), columns_at(cell, ring.T_degC)) / ring.P
    assert figures.p95(ratios, np.median(ratios)) < bound


@pytest.mark.parametrize(("grade", "thickness"), [("M800-65A", 0.65e-3), ("M130-27S", 0.27e-3)])
def test_a_steel_known_by_its_loops_adds_eddy_and_excess_loss_to_the_energy_models(cells, grade, thickness):
    slow, fast = energy(cells[f"dynamic:{grade}"], 1.0, [1e-3, 400], 25.0)
    w_loss = hystfmu.load(f"energy:{grade}", "B").run(np.tile(SINE, 2), 1e-3).w_loss
    assert slow == pytest.approx(w_loss[-1] - w_loss[127], rel=0.025)
    classical = np.pi**2 * thickness**2 * 400 / (6 * 0.48e-6)
    assert 1.2 * classical < fast - slow < 2.5 * classical
