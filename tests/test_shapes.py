"""The catalogue of shapes, and fringing against finite elements and makers' data."""

import csv
import math

import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad

import hystfmu
from hystfmu.circuit.fringing import ROUND_POST, Poles, gap_for, ideal_length, ideal_length_slope
from hystfmu.circuit.shapes import find_shape, list_shapes
from hystfmu.cli import main
from hystfmu.errors import InputError
from hystfmu.spec import MU0


def inductance_factor(name, gap, permeability):
    shape = find_shape(name)
    return MU0 * shape.area / (shape.length / permeability + ideal_length(gap, shape.area, shape.poles()))


def finite_element_permeance(radius, window, height, gap):
    """A round post of ideal iron in a closed pot, under one layer of winding on a bobbin. The unknown is r·A_φ."""
    inner, outer, top = radius + 1.2e-3, radius + 2.2e-3, height / 2 - 1.5e-3

    def graded(corner, far, cells):
        return corner + (far - corner) * np.linspace(0, 1, cells) ** 2.5

    r = np.r_[graded(radius, 0, 10), graded(radius, radius + window, 16), inner, outer]
    z = np.r_[graded(gap / 2, 0, 6), graded(gap / 2, height / 2, 16), top]
    mesh = skfem.MeshQuad.init_tensor(np.unique(r.round(9)), np.unique(z.round(9)))
    air = mesh.remove_elements(mesh.elements_satisfying(lambda x: (x[0] < radius) & (x[1] > gap / 2)))
    basis = skfem.Basis(air, skfem.ElementQuad2())
    stiffness = skfem.BilinearForm(lambda u, v, w: dot(grad(u), grad(v)) / w.x[0]).assemble(basis)
    in_winding = skfem.LinearForm(lambda v, w: v * ((w.x[0] > inner) & (w.x[0] < outer) & (w.x[1] < top)))
    current = in_winding.assemble(basis) / ((outer - inner) * 2 * top)
    flux = skfem.solve(*skfem.condense(stiffness, current, D=basis.get_dofs(lambda x: x[0] < 1e-12)))
    return MU0 * 4 * math.pi * current @ flux


@pytest.mark.parametrize("gap", [0.1e-3, 0.3e-3, 1e-3, 2e-3, 3e-3])
@pytest.mark.parametrize(("radius", "window", "height"), [(5.4e-3, 7.75e-3, 24.2e-3), (7.2e-3, 8.8e-3, 20e-3)])
def test_a_round_post_is_within_four_percent_of_finite_elements(radius, window, height, gap):
    area = math.pi * radius**2
    poles = [Poles(1.0, ROUND_POST[0].perimeter, height / math.sqrt(area))]
    expected = finite_element_permeance(radius, window, height, gap)
    assert MU0 * area / ideal_length(gap, area, poles) == pytest.approx(expected, rel=0.04)
    if height > 2 * math.sqrt(area):
        assert MU0 * area / ideal_length(gap, area) == pytest.approx(expected, rel=0.025)


def test_stock_cores_are_within_eight_percent_in_the_mean(data):
    datasheet_permeability = {"N87": 2200, "N48": 2300, "N41": 2800, "N27": 2000, "3F3": 2000}
    with (data / "gapped_cores.csv").open() as file:
        errors = [
            inductance_factor(row["shape"], float(row["gap"]), datasheet_permeability[row["material"]])
            / float(row["AL"])
            - 1
            for row in csv.DictReader(file)
        ]
    assert len(errors) > 10
    assert np.abs(errors).mean() < 0.08


@pytest.mark.parametrize(("gap", "nanohenries"), [(0.5e-3, 259), (1e-3, 151), (2e-3, 89)])
def test_etd_34(gap, nanohenries):
    assert inductance_factor("ETD34", gap, 2200) == pytest.approx(nanohenries * 1e-9, rel=0.015)


def test_without_fringing_a_gap_is_its_length_and_a_spacer_twice_that():
    shape = find_shape("E 42/21/15")
    assert ideal_length(1e-3, shape.area, shape.poles(), fringing=0) == 1e-3
    assert ideal_length(1e-3, shape.area, shape.poles(spacer=True), fringing=0) == 2e-3
    assert ideal_length(0.0, shape.area, shape.poles()) == 0


@pytest.mark.parametrize("spacer", [False, True])
def test_the_slope_is_the_derivative_and_the_gap_can_be_solved(spacer):
    shape = find_shape("PQ 26/25")
    geometry = (shape.area, shape.poles(spacer), 0.7)
    gaps = np.geomspace(1e-7, shape.leg / 2, 30)
    difference = (ideal_length(gaps * 1.0001, *geometry) - ideal_length(gaps * 0.9999, *geometry)) / (2e-4 * gaps)
    np.testing.assert_allclose(ideal_length_slope(gaps, *geometry), difference, rtol=1e-6)
    assert gap_for(ideal_length(4e-4, *geometry), shape.leg, *geometry) == pytest.approx(4e-4, rel=1e-12)


def test_a_stack_of_e_cores_is_one_deeper_core():
    one, three = find_shape("E 32/16/11"), find_shape("E 32/16/11", stack=3)
    assert (three.area, three.length) == (3 * one.area, one.length)
    assert three.post_perimeter == pytest.approx(2 * (9.2e-3 + 3 * 10.65e-3))
    assert find_shape("ETD34", stack=2).post_perimeter == pytest.approx(2 * math.pi * 10.8e-3, rel=1e-4)


def test_a_ring_has_the_area_and_length_of_its_closed_form():
    ring, logarithm, curvature = find_shape("R 22.1×13.7×7.9"), math.log(22.1 / 13.7), 2 / 13.7e-3 - 2 / 22.1e-3
    assert ring.length == pytest.approx(2 * math.pi * logarithm / curvature, rel=3e-4)
    assert ring.area == pytest.approx(7.9e-3 * logarithm**2 / curvature, rel=3e-4)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("ETD34", "ETD 34/17/11"),
        (" etd 34/17/11", "ETD 34/17/11"),
        ("PQ2625", "PQ 26/25"),
        ("EE25/13/7", "E 25/13/7"),
        ("ETD-39", "ETD 39/20/13"),
        ("PQ32-20", "PQ 32/20"),
        ("R22,1x13,7x7,9", "T 22.1/13.7/7.9"),
    ],
)
def test_names(given, name):
    assert find_shape(given).name == name


def test_every_family_is_there_and_its_shapes_are_found_by_name():
    for family in ["E", "ETD", "EFD", "ER", "EP", "PQ", "RM", "P", "PM", "U", "planar", "ring"]:
        shapes = list_shapes(family)
        assert len(shapes) >= 5
        for shape in shapes[:: len(shapes) // 5]:
            assert family in shape.family
            assert find_shape(shape.name) == shape
    assert all(min(shape.area, shape.length, shape.leg, shape.post_area) > 0 for shape in list_shapes())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_shape("ETD 35"), "nearest are ETD 34/17/11, ETD 39"),
        (lambda: find_shape("EDT34"), "nearest are ETD 34/17/11"),
        (lambda: find_shape("E42"), "ambiguous.*E 42/21/15, E 42/21/20"),
        (lambda: find_shape(34), "must be a name"),
        (lambda: find_shape("ETD34", stack=1.5), "whole number"),
        (lambda: find_shape("T 22.1/13.7/7.9").poles(spacer=True), "ring"),
    ],
)
def test_errors_name_the_cure(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_command_lists_shapes_and_models_by_word(capsys):
    assert main(["list", "--shapes", "etd3"]) == 0
    assert [line[:12] for line in capsys.readouterr().out.splitlines()[1:]] == ["ETD 34/17/11", "ETD 39/20/13"]
    assert main(["list", "m130"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == [name for name in hystfmu.list_models() if name.endswith(":M130-27S")]
    assert main(["list", "--shapes", "no such"]) != 0
