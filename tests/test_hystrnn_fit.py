"""Fitting HystRNN to synthetic curves."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from hystfmu.errors import InputError
from hystfmu.export import rollout
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Measurements
from hystfmu.training.families.hystrnn import FAMILY, HystRNN
from hystfmu.training.family import FitOptions
from hystfmu.training.generators import play, preisach

CYCLE = np.cos(np.linspace(0, 2 * np.pi, 80, endpoint=False))


def widening_loop(peak):
    """The pinning fields grow with the amplitude, which constant ones cannot follow."""
    H = peak * CYCLE
    B = preisach(np.tile(H, 2), coercivity=3 * np.sqrt(peak), interaction=40, saturation=1.4)[len(H) :]
    return Curve(H, B + MU0 * H, "loop")


STEEL = Measurements(tuple(map(widening_loop, (60, 120, 300))))


def error(cell, curves):
    """The RMS error on the second pass of closed curves."""
    y = rollout(cell, np.stack([np.tile(curve.x, 2) for curve in curves]), 1e-3)["y"].detach().numpy()
    return np.sqrt(np.mean((y[:, y.shape[1] // 2 :] - [curve.y for curve in curves]) ** 2))


@pytest.fixture(scope="module")
def steel():
    return FAMILY.fit(STEEL, FitOptions(effort=0.15)).model


def test_the_network_follows_what_constant_pinning_fields_cannot(steel):
    constant = FAMILY.fit(STEEL, FitOptions(effort=0.15, settings={"network": False})).model
    assert not constant.Q.weight.any()
    # So short a fit ends at 0.6 to 0.8, by its rounding.
    assert error(steel, STEEL.curves) < 0.85 * error(constant, STEEL.curves)


def test_a_fit_continues_from_a_model(steel):
    fresh, continued = (FAMILY.fit(STEEL, FitOptions(effort=0.01, start=s)).model for s in (None, deepcopy(steel)))
    assert error(continued, STEEL.curves) < error(fresh, STEEL.curves)


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path):
    def interrupt(stage, done, error):
        if stage == "oscillator":
            raise KeyboardInterrupt

    checkpoint, rounds = tmp_path / "checkpoint", []
    with pytest.raises(KeyboardInterrupt):
        FAMILY.fit(STEEL, FitOptions(effort=0.04, checkpoint=checkpoint, progress=interrupt))
    options = FitOptions(effort=0.04, checkpoint=checkpoint, progress=lambda stage, *_: rounds.append(stage))
    resumed, whole = FAMILY.fit(STEEL, options).model, FAMILY.fit(STEEL, FitOptions(effort=0.04)).model
    assert rounds.count("oscillator") == 2
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_other_quantities_keep_their_units_and_offset():
    def magnet(low):
        x = low + (150 - low) * (1 + CYCLE) / 2
        y = 2 + 0.03 * x + 0.0005 * play(np.tile(x, 2), [5, 15, 30])[len(x) :].sum(1)
        return Curve(x, y, "loop", magnetic=False, x_unit="A", y_unit="T")

    cell = FAMILY.fit(Measurements((magnet(0), magnet(100))), FitOptions(effort=0.1)).model
    assert (cell.spec.drive.name, cell.spec.drive.unit, cell.spec.response.unit) == ("x", "A", "T")
    # The loop is 0.05 wide.
    assert error(cell, [magnet(50)]) < 0.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FitOptions(effort=0.01, settings={"network": "maybe"}), "network must be true or false"),
        (FitOptions(effort=0.01, settings={"history": "long"}), "history must be auto"),
        (FitOptions(effort=0.01, start=HystRNN(units=("A", "T"))), "same quantities"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        FAMILY.fit(STEEL, options)
