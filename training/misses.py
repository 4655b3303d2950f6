"""How far a model file is from each datasheet figure that its fit was given, measured through the runtime."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from hystfmu.core import load
from hystfmu.floats import Array
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.spec import MEASURED, MU0, ROOM_DEGC, TEMPERATURE
from hystfmu.training.data import Curve, Datasheet, Measurements
from hystfmu.training.evaluation import AnyModel, predict_loss
from hystfmu.training.figures import interpolated, ordered_permeabilities

ALLOWED = 0.1
# The permeability under bias counts down to this share of its start.
LEAST_SHARE = 0.2
# A small signal, as a share of the model's nominal drive.
_SMALL = 1e-6


@dataclass(frozen=True)
class FigureCheck:
    """One kind of figure: what was given, what the model has, and a few words on where each holds."""

    name: str
    given: np.ndarray
    found: np.ndarray
    where: list[str]
    unit: str = ""

    @property
    def errors(self) -> Array:
        return np.asarray(np.abs(self.found / self.given - 1))

    @property
    def worst(self) -> float:
        return float(self.errors.max())

    @property
    def missed(self) -> bool:
        return not self.worst <= ALLOWED

    @property
    def label(self) -> str:
        return f"{'Largest miss' if len(self.given) > 1 else 'Miss'} of the datasheet's {self.name}"

    def __str__(self) -> str:
        at, count = int(self.errors.argmax()), int((self.errors > ALLOWED).sum())
        values = f"{self.found[at]:.4g} against {self.given[at]:.4g} {self.unit}".strip()
        others = f" {count} of its {len(self.given)} values are off by more than {ALLOWED:.0%}." if count > 1 else ""
        return f"MISSED: the {self.name} {self.where[at]} is {values}, off by {self.worst:.0%}.{others}"


class _SlowCore:
    """A model that is moved slowly under its own drive, and gives H and B."""

    def __init__(self, model: ModelFile) -> None:
        self.core, self.spec = load(model, warn=False), model.spec
        self.has_temperature = any(port.name == TEMPERATURE.name for port in self.spec.inputs)
        far = 1e9 if self.core.drive == "H" else 100.0
        self.rising_drive = (
            np.union1d(np.geomspace(_SMALL, 1, 1500), np.linspace(0, 3, 1500)[1:]) * self.spec.drive.nominal
        )
        self.rising_drive = np.append(self.rising_drive, np.geomspace(self.rising_drive[-1], far, 200)[1:])

    def along(self, T: float, drive: Array) -> Array:
        """H and B along this drive, from rest."""
        if self.has_temperature:
            self.core.T_degC = T
        self.core.reset()
        trace = self.core.run(drive, self.spec.slow_step, outputs=[self.core.layout.response])
        response = trace.values[self.core.layout.response]
        return np.array([response, drive] if self.core.drive == "B" else [drive, response])

    def drive_for(self, T: float, H: Array | float) -> Array:
        """The drive that reaches H on the initial curve."""
        return np.asarray(np.interp(H, self.along(T, self.rising_drive)[0], self.rising_drive))

    def permeabilities(self, T: float, H: Array) -> Array:
        """On a small way back from each of these fields, which rise."""
        tips = self.drive_for(T, H)
        moves = np.diff(self.along(T, np.column_stack([tips, tips - self.rising_drive[0]]).ravel()))[:, ::2]
        return np.asarray(moves[1] / (MU0 * moves[0]))

    def major_loop(self, T: float, H_sat: float | None) -> tuple[float, float, float]:
        """Saturation, remanence and coercivity. Without a field, the saturation is the polarisation."""
        H, B = self.along(T, self.rising_drive)
        J = B - MU0 * H
        tip = np.interp(H_sat, H, self.rising_drive) if H_sat else self.rising_drive[np.argmax(0.995 * J[-1] < J)]
        down = tip * np.geomspace(1, 1e-8, 3000)
        H, B = self.along(T, np.concatenate([np.union1d(down, tip * np.linspace(0, 1, 1000))[::-1], -down[::-1]]))
        return B[0] - (0 if H_sat else MU0 * H[0]), float(np.interp(0, -H, B)), float(np.interp(0, -B, -H))


def _at_temperatures(core: _SlowCore, sheet: Datasheet) -> Iterator[FigureCheck]:
    """A model that knows no temperature answers for the figures nearest to the room's."""

    @cache
    def loop_at(T: float) -> tuple[float, float, float]:
        return core.major_loop(T, interpolated(sheet.H_sat, T) if sheet.H_sat else None)

    kinds: list[tuple[str, str, dict[float, float], Callable[[float], float]]] = [
        ("initial permeability", "", ordered_permeabilities(sheet), lambda T: core.permeabilities(T, np.zeros(1))[0]),
        ("saturation", "T", sheet.B_sat, lambda T: loop_at(T)[0]),
        ("remanence", "T", sheet.B_remanent, lambda T: loop_at(T)[1]),
        ("coercivity", "A/m", sheet.H_coercive, lambda T: loop_at(T)[2]),
    ]
    for name, unit, values, measure in kinds:
        temperatures = [T for T, value in values.items() if value > 0]
        if not core.has_temperature:
            temperatures = sorted(temperatures, key=lambda T: abs(T - ROOM_DEGC))[:1]
        if temperatures:
            given, found = np.array([(values[T], measure(T)) for T in temperatures]).T
            yield FigureCheck(name, given, found, [f"at {T:g} °C" for T in temperatures], unit)


def _under_bias(core: _SlowCore, curve: Curve) -> FigureCheck:
    mu = curve.incremental_permeability()
    H, mu = curve.x[mu >= LEAST_SHARE * mu[0]], mu[mu >= LEAST_SHARE * mu[0]]
    found = core.permeabilities(ROOM_DEGC if curve.T_degC is None else curve.T_degC, H)
    return FigureCheck("permeability under bias", mu, found, [f"at {each:.4g} A/m" for each in H])


def _of_small_signals(model: ModelFile, sheet: Datasheet) -> Iterator[FigureCheck]:
    def permeability(f: list[float]) -> np.ndarray:
        ring = load(model, "i", warn=False, turns=1, area=1e-4, length=0.1)
        return np.asarray(ring.impedance(np.array(f)) / (2j * np.pi * np.array(f) * MU0 * 1e-4 / 0.1))

    if f := list(sheet.mu_complex)[:: -(-len(sheet.mu_complex) // 24) or 1]:
        given = np.array([sheet.mu_complex[each] for each in f])
        yield FigureCheck("complex permeability", given, permeability(f), [f"at {each:.4g} Hz" for each in f])
    if f := list(sheet.loss_factor):
        given = np.array(list(sheet.loss_factor.values()))
        yield FigureCheck("loss factor", given, (1 / permeability(f)).imag, [f"at {each:.4g} Hz" for each in f])


def _of_losses(model: ModelFile, data: Measurements) -> FigureCheck:
    columns = [
        [rows.P, predict_loss(model, rows), rows.f, rows.B.max(axis=1), np.nan_to_num(rows.T_degC, nan=ROOM_DEGC)]
        for rows in data.periods
    ]
    given, found, *conditions = np.concatenate(columns, axis=1)
    where = [f"at {f:.4g} Hz, {B:.3g} T and {T:g} °C" for f, B, T in zip(*conditions, strict=True)]
    return FigureCheck("loss", given, found, where, "W/m³")


def guessed_loss(model: AnyModel, data: Measurements) -> tuple[str, ...]:
    """A sentence, if the model gives a loss at speed and its data hold no loop or loss at a large amplitude."""
    if data.periods or any(curve.kind != "commutation" for curve in data.curves):
        return ()
    if not read_model(model).spec.knows_frequency:
        return ()
    return (
        "GUESSED: no loss at a large amplitude was given, so the model's may be several times too high or too low. "
        "One point from the datasheet, as --loss F,B,P, sets its level.",
    )


def datasheet_figures(model: AnyModel, data: Measurements) -> list[FigureCheck]:
    """All that a model of this kind has the quantities for. Losses count where they are a maker's."""
    file, sheet, found = read_model(model), data.datasheet or Datasheet(), []
    cell = file.companion if file.spec.is_predictor else file
    biases = [curve for curve in data.curves if curve.incremental]
    if cell and cell.spec.magnetic and cell.spec.monotone and (data.datasheet or biases):
        core = _SlowCore(cell)
        found += [*_at_temperatures(core, sheet), *(_under_bias(core, curve) for curve in biases)]
        found += _of_small_signals(cell, sheet) if cell.spec.rate_dependent else ()
    is_makers = data.evidence != MEASURED and 0 < sum(map(len, data.periods)) <= 2000
    if is_makers and file.spec.magnetic and file.spec.knows_frequency:
        found.append(_of_losses(file, data))
    return found
