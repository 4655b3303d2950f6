"""What a model file predicts for measurements, through the runtime that users run."""

from dataclasses import dataclass, field, replace

import numpy as np

from hystfmu.core import Core, load
from hystfmu.errors import InputError
from hystfmu.files import StrPath
from hystfmu.floats import Array
from hystfmu.loss import material as loss
from hystfmu.loss.steady import Settled, settle
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.spec import TEMPERATURE, CellSpec
from hystfmu.training.data import Curve, Measurements, Periods, check_unit, loop_area, plural

AnyModel = StrPath | ModelFile

# The share of a magnetic record of unknown history that sets the model's memory, and is not scored.
PRIMED = 0.1
_LAPS = 3


def predict_curve(model: AnyModel, curve: Curve) -> Curve:
    """The curve with the model's response in place of the measured one. Its `scored` leaves out what the model saw.

    The model runs under its natural drive. A loop is repeated until it has settled. A magnetic sequence that does
    not start at the origin primes the model with its first tenth, and any other record starts from rest.
    """
    core = load(model, warn=False)
    spec, count = core.model.spec, len(curve.x)
    if spec.magnetic != curve.magnetic:
        kinds = {True: "of H and B", False: "of other quantities than H and B"}
        raise InputError(f"{curve.source} is a record {kinds[curve.magnetic]}, and the model is {kinds[spec.magnetic]}")
    if not spec.magnetic:
        for unit, port in ((curve.x_unit, spec.drive), (curve.y_unit, spec.response)):
            check_unit(curve.source, unit, port)
    if curve.T_degC is not None and TEMPERATURE.name in core.parameters:
        core.T_degC = curve.T_degC
    drive, response = (curve.y, curve.x.copy()) if core.drive == "B" else (curve.x, curve.y.copy())
    scored = np.ones(count, bool) if curve.scored is None else curve.scored.copy()
    slow = spec.slow_step
    dt = np.full(count, slow) if curve.t is None else np.diff(curve.t, prepend=2 * curve.t[0] - curve.t[1])

    first = 0
    if curve.kind == "sequence" and spec.magnetic and spec.monotone and not curve.starts_at_origin:
        first = max(round(PRIMED * count), 2)
        core.prime(B=curve.y[:first], H=curve.x[:first], dt=dt[:first])
    else:
        core.step(drive[0], slow)
    for _ in range(_LAPS if curve.kind == "loop" else 1):
        response[first:] = _response(core, drive[first:], dt[first:])
    scored[:first] = False
    return replace(curve, x=response, scored=scored) if core.drive == "B" else replace(curve, y=response, scored=scored)


def predict_loss(model: AnyModel, rows: Periods) -> Array:
    """Each row's loss in W/m³. A cell is stepped from rest to its steady state, about the B that gives the bias."""
    return _predict_rows(read_model(model), rows)[0]


def _predict_rows(file: ModelFile, rows: Periods) -> tuple[Array, Array | None]:
    """Each row's loss, and half of its swing of H if the model has H."""
    if not file.spec.magnetic:
        raise InputError(f"{rows.source} holds core losses, and the model is of other quantities than H and B")
    if file.spec.is_predictor:
        bias = np.where((rows.H_dc == 0) & (rows.B_dc is not None), np.nan, rows.H_dc)
        periods = loss.EvenPeriods(rows.B + _given_offsets(rows)[:, None], rows.f, _temperatures(rows), bias)
        return loss.LossQuery(loss.LossMaterial.of(file)).of_even(periods), None
    settled = steady_state(file, rows)
    return settled.loss, settled.H_peak


def _given_offsets(rows: Periods) -> Array:
    """The mean of B in the rows that give their bias in that way alone."""
    return np.zeros(len(rows)) if rows.B_dc is None else np.where(rows.H_dc == 0, rows.B_dc, 0.0)


def _temperatures(rows: Periods) -> Array:
    return np.nan_to_num(rows.T_degC, nan=TEMPERATURE.start)


def _response(core: Core, drive: Array, dt: Array) -> Array:
    return core.run(drive, dt, outputs=[core.layout.response]).values[core.layout.response]


def steady_state(file: ModelFile, rows: Periods) -> Settled:
    """A cell on each row, from rest to its steady state about the B that gives the row's bias."""
    dt, bias = 1 / (rows.f * rows.B.shape[1])[:, None], np.where(rows.H_dc == 0, np.nan, rows.H_dc)
    settled = settle(file, rows.B + _given_offsets(rows)[:, None], dt, _temperatures(rows), bias)
    return settled._replace(offset=settled.offset + _given_offsets(rows))


@dataclass(frozen=True)
class Comparison:
    """Measurements beside a model's predictions, as pairs of (measured, modelled)."""

    spec: CellSpec
    curves: list[tuple[Curve, Curve]]
    losses: list[tuple[Periods, Array]]
    peak_fields: list[tuple[Periods, Array]] = field(default_factory=list)

    def curve_errors(self) -> Array:
        """Of the response at each scored sample, as a share of its largest measured magnitude."""
        if not self.curves:
            return np.zeros(0)
        axis = "x" if self.spec.response.name == "H" else "y"
        peak = max(np.abs(getattr(measured, axis)).max() for measured, _ in self.curves)
        return np.concatenate([(getattr(b, axis) - getattr(a, axis))[b.scored] for a, b in self.curves]) / peak

    def loss_errors(self) -> Array:
        return np.concatenate([np.zeros(0), *(modelled / rows.P - 1 for rows, modelled in self.losses)])

    def peak_field_errors(self) -> Array:
        return np.concatenate([np.zeros(0), *(H / np.asarray(rows.H_peak) - 1 for rows, H in self.peak_fields)])

    def errors(self, of: str) -> dict[str, float]:
        """Figures for a card. `of` says which data these are."""
        figures = {}
        if len(misses := self.curve_errors()):
            figures[f"RMS error of {self.spec.response.name} over its peak, on {of}"] = np.sqrt(np.mean(misses**2))
        loops = [
            (loop_area(a.x, a.y), loop_area(b.x, b.y)) for a, b in self.curves if a.kind == "loop" and a.scored is None
        ]
        if areas := [abs(modelled / measured - 1) for measured, modelled in loops if measured > 0]:
            figures[f"{'Largest error' if areas[1:] else 'Error'} of the loop area, on {of}"] = max(areas)
        for what, tables, signed in (
            ("the loss error", self.losses, self.loss_errors()),
            ("the error of the peak H", self.peak_fields, self.peak_field_errors()),
        ):
            if len(signed):
                rows = plural(len(signed), "row")
                if not self.spec.knows_frequency:
                    rows += f" near {min(each.f.min() for each, _ in tables):.4g} Hz"
                figures[f"95th percentile of {what}, on {of} ({rows})"] = np.quantile(np.abs(signed), 0.95)
        return {label: float(value) for label, value in figures.items()}


def compare(model: AnyModel, data: Measurements, most_rows: int | None = None) -> Comparison:
    """Predict all that the model can, or an even sample of `most_rows` of the loss rows.

    A period predictor has no curves and no H. A rate-independent model has only the losses at the lowest frequency.
    """
    file = read_model(model)
    spec, tables = file.spec, data.periods
    if spec.is_predictor:
        tables = tuple(filter(len, (rows.rows(np.isfinite(rows.P)) for rows in tables)))
    if tables and not spec.knows_frequency:
        slowest = min(rows.f.min() for rows in tables)
        tables = tuple(filter(len, (rows.rows(rows.f < 1.5 * slowest) for rows in tables)))
    if most_rows and (total := sum(map(len, tables))) > most_rows:
        rng = np.random.default_rng(0)
        tables = tuple(rows.rows(rng.permutation(len(rows))[: -(-len(rows) * most_rows // total)]) for rows in tables)
    curves = [] if spec.is_predictor else [(curve, predict_curve(file, curve)) for curve in data.curves]
    losses, peak_fields = [], []
    for rows in tables:
        (P, H_peak), measured = _predict_rows(file, rows), np.isfinite(rows.P)
        if measured.any():
            losses.append((rows.rows(measured), P[measured]))
        if H_peak is not None and rows.H_peak is not None:
            peak_fields.append((rows, H_peak))
    return Comparison(spec, curves, losses, peak_fields)
