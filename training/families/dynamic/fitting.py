"""From measurements to a fitted cell."""

import numpy as np

from hystfmu.errors import InputError, ModelError
from hystfmu.export.cell import Model
from hystfmu.training.data import Measurements
from hystfmu.training.families.dynamic import survey
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.descent import descend
from hystfmu.training.families.dynamic.objective import Objective
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.registry import rebuild

# Data that reach this frequency in Hz start from a ferrite, and slower ones from a steel.
FERRITE_FREQUENCY = 10e3


def _check(data: Measurements) -> None:
    for curve in data.curves:
        if not curve.magnetic:
            raise InputError(f"{curve.source}: dynamic needs H and B. For other quantities use elm or phylstm")
        if len(curve.y) < 4 or not (np.ptp(curve.x) > 0 and np.ptp(curve.y) > 0):
            raise InputError(f"{curve.source}: a curve needs at least 4 points, in which H and B both change")
    for rows in data.periods:
        if not ((rows.P > 0) & (rows.f > 0) & (np.ptp(rows.B, axis=1) > 0)).all():
            raise InputError(f"{rows.source}: every row needs a positive loss, frequency and swing of B")
    if survey.top_frequency(data) is None:
        raise InputError(
            "nothing here tells how the core depends on rate: add loss points, a loss table, or B and H with a time "
            "base. For quasi-static loops or a datasheet without losses, fit the family energy"
        )


def notes_on(data: Measurements, origin: str) -> tuple[str, ...]:
    """What rests on a datasheet, and what on `origin`, the model that the fit started from."""
    sheet = data.datasheet
    measured_H = bool(data.curves) or any(rows.H is not None or rows.H_peak is not None for rows in data.periods)
    notes = []
    if sheet and sheet.mu_initial:
        notes.append(f"Permeability rests on the datasheet{' and on measured H' if measured_H else ''}.")
    elif not measured_H:
        notes.append(f"Permeability is unmeasured: it comes from {origin}. Add a datasheet or measured H.")
    if sheet and sheet.B_sat:
        notes.append("Saturation rests on the datasheet.")
    elif survey.saturation(data):
        notes.append("Saturation is extrapolated from the highest measured field.")
    else:
        notes.append("Saturation is unmeasured, and a guess. Add a datasheet value or a loop that saturates.")
    if not any(curve.t is None for curve in data.curves):
        hint = "the datasheet and " if sheet and (sheet.B_remanent or sheet.H_coercive) else ""
        notes.append(f"Quasi-static loops are unmeasured: remanence and coercivity rest on {hint}the faster data.")
    if not any(rows.H_dc.any() for rows in data.periods):
        notes.append(f"Loss under DC bias is unmeasured: its trend comes from {origin}.")
    return tuple(notes)


def fit(data: Measurements, options: FitOptions) -> Fitted:
    _check(data)
    template, origin = options.start, "the starting model"
    if template is None:
        origin = "dynamic:N87" if (survey.top_frequency(data) or 0.0) >= FERRITE_FREQUENCY else "dynamic:NO20"
        template = rebuild(origin)
    return fit_from(template, origin, data, options)


def fit_from(template: Model, origin: str, data: Measurements, options: FitOptions) -> Fitted:
    """Train a copy of `template`, which the notes call `origin`."""
    if not isinstance(template, DynamicCell):
        raise ModelError(f"a dynamic fit cannot start from a model of the family {template.spec.family}")
    cell = survey.starting_cell(data, template).to(options.device)
    objective = Objective(cell, data, options.seed)
    # Another kind of material, such as a powder core from a ferrite, has further to go.
    alike = 1 / 4 < cell.stiffness / template.stiffness < 4
    steps = min((1000 if alike else 3000) + objective.evidence, 4000)
    descend([objective], round(options.effort * steps), options)
    cell.ranges = survey.covered_ranges(objective)
    notes = notes_on(data, origin)
    if not cell.temperatures[2]:
        notes += (f"Loss was measured at {cell.temperatures[0]:g} °C alone: its temperature dependence is unmeasured.",)
    return Fitted(cell.cpu().requires_grad_(), notes)
