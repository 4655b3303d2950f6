"""Rules 8 to 10, which speak of the loss of whole periods. They hold for `dynamic` and `loss` models alike."""

from collections.abc import Callable

import numpy as np

from hystfmu.core import load
from hystfmu.floats import Array
from hystfmu.loss.material import EvenPeriods, LossMaterial, LossQuery
from hystfmu.modelfile import ModelFile
from hystfmu.spec import MU0, TEMPERATURE
from hystfmu.training.data import loop_area
from hystfmu.training.readers.losses import SINE, ideal_flux
from hystfmu.training.saturation import COBALT_IRON

# By how much a loss may fall where it must not. A cell is held to its rounding, and a predictor to its own accuracy.
CELL_SLACK, PREDICTOR_SLACK = 2e-3, 0.03
AGREEMENT = 0.15


class LossBench:
    """A model, and periods that suit it."""

    def __init__(self, model: ModelFile) -> None:
        self.material = LossMaterial.of(model)
        self.spec = (self.material.cell or model).spec
        self.slack = PREDICTOR_SLACK if self.material.predictor else CELL_SLACK
        self.cold, self.hot = self.spec.ranges.get(TEMPERATURE.name, (TEMPERATURE.start,) * 2)
        self.peak = min(self.spec.drive.nominal, 0.7 * self.saturation(self.hot))
        self.shapes = ideal_flux(np.ones(3), np.array([SINE, 0.25, 0.25]), np.array([SINE, 0.75, 0.25]))

    def saturation(self, T_degC: float) -> float:
        return float(self.material.limits.saturation(np.array(T_degC)))

    def energy(self, B: Array, f: Array | float, T_degC: Array | float, cell_alone: bool = False) -> Array:
        """Lost in a cycle. B is (..., samples), and the rest broadcast with its leading axes."""
        _, f, T = np.broadcast_arrays(B[..., 0], f, T_degC)
        waves = np.broadcast_to(B, (*f.shape, B.shape[-1])).reshape(f.size, -1)
        query = LossQuery(self.material._replace(predictor=None) if cell_alone else self.material)
        loss = query.of_even(EvenPeriods(waves, f.flatten(), T.flatten(), np.full(f.size, np.nan)))
        return np.asarray(loss.reshape(f.shape) / f)


def _largest_fall(energies: Array) -> float:
    """Along the last axis, against the highest value so far."""
    return float(np.max(1 - energies / np.maximum.accumulate(energies, axis=-1)))


def _slow_loss_stays(bench: LossBench) -> tuple[bool, str]:
    B = bench.peak * np.array([0.15, 0.6])[:, None, None, None] * bench.shapes[:, None]
    f = np.geomspace(1e-7, 100, 28) / bench.spec.period
    energies = np.array([bench.energy(B, f, T) for T in {bench.cold, bench.hot}])
    fall, cell = _largest_fall(energies), bench.material.cell
    detail = f"as the frequency rises, the loss of a cycle falls by at most {fall:.2%}"
    if cell is None:
        return fall <= bench.slack, detail
    sine = 0.6 * bench.peak * np.sin(np.linspace(0, 2 * np.pi, 1000, endpoint=False))
    slow = load(cell, "B", warn=False, T_degC=bench.cold).run(np.tile(sine, 2), cell.spec.settle)
    area = float(loop_area(slow.H[1000:], slow.B[1000:]))
    miss = abs(bench.energy(sine, f[0], bench.cold).item() / area - 1) if area > 0 else np.inf
    return fall <= bench.slack and miss <= 0.01, f"{detail}, and it starts within {miss:.2%} of the slow loop's area"


def _one_answer(bench: LossBench) -> tuple[bool, str]:
    draws = np.random.default_rng(0).random((5, 200))
    amplitude = bench.peak * 25 ** -draws[0]
    f = 0.05 * 300 ** draws[1] / bench.spec.period
    T_degC = bench.cold + draws[2] * (bench.hot - bench.cold)
    bias = (bench.peak - amplitude) * (2 * draws[3] - 1).clip(min=0)
    duty = 0.05 + 0.9 * draws[4]
    B = ideal_flux(amplitude, duty, 1 - duty) + bias[:, None]
    gap = np.quantile(np.abs(bench.energy(B, f, T_degC) / bench.energy(B, f, T_degC, cell_alone=True) - 1), 0.95)
    return gap <= AGREEMENT, f"the predictor and its cell agree within {gap:.1%} in 95% of random periods"


def _physics_leads(bench: LossBench) -> tuple[bool, str]:
    cell, f = bench.material.cell, np.array([0.1, 1, 10])[:, None, None] / bench.spec.period
    if cell is None or not cell.spec.saturation:
        return False, "it knows neither its saturation nor its Curie point"
    amplitudes = np.geomspace(1e-3, 0.98, 25) * bench.saturation(bench.cold)
    by_amplitude = _largest_fall(bench.energy(amplitudes[:, None] * bench.shapes[:, None], f, bench.cold))
    curie = cell.spec.saturation[-1][0]
    small, warmer = 0.5 * bench.saturation(curie), np.linspace(max(bench.hot, min(115.0, curie)), curie, 12)
    by_heat = _largest_fall(bench.energy(small * bench.shapes[:, None], f, warmer))
    air = 1000 / load(cell, "B", warn=False, T_degC=curie + 100).step(1000 * MU0, cell.spec.settle)
    highest = max(J_s for _, J_s in cell.spec.saturation)
    holds = max(by_amplitude, by_heat) <= bench.slack and abs(air - 1) <= 0.01 and highest <= COBALT_IRON
    return holds, (
        f"the loss falls by at most {by_amplitude:.2%} with the amplitude and {by_heat:.2%} towards the Curie point, "
        f"past which µ is {air:.3g}; it saturates by {highest:.2f} T"
    )


LOSS_RULES: dict[int, tuple[str, Callable[[LossBench], tuple[bool, str]]]] = {
    8: ("keeps its slow loss", _slow_loss_stays),
    9: ("gives one answer", _one_answer),
    10: ("follows physics beyond its data", _physics_leads),
}


def loss_rules_of(model: ModelFile) -> tuple[int, ...]:
    """The rules that a model of this kind has the quantities for."""
    if model.spec.is_predictor:
        return (8, 9, 10) if model.companion else (8,)
    return (8, 10) if model.spec.saturation else ()
