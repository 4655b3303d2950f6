"""From measurements to a fitted cell."""

from dataclasses import replace

import numpy as np
import torch

from hystfmu.errors import InputError, ModelError
from hystfmu.training.classes import MNZN, NON_ORIENTED, MaterialClass
from hystfmu.training.classification import classify
from hystfmu.training.data import Datasheet, Measurements
from hystfmu.training.descent import Group, descend, linear_decay, one_thread
from hystfmu.training.families.dynamic import survey
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.evidence import MOST_ROWS, Evidence
from hystfmu.training.families.dynamic.objective import CellObjective
from hystfmu.training.families.dynamic.separated.cell import SeparatedCell
from hystfmu.training.families.dynamic.separated.fitting import figures_of, fit_separated
from hystfmu.training.families.dynamic.separated.notes import separated_notes
from hystfmu.training.families.dynamic.separated.prior import classical_eddy
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.readers.mas import is_mas
from hystfmu.training.registry import rebuild
from hystfmu.training.saturation import without_impossible_tails

TEMPLATES = {MNZN.name: "dynamic:N87", NON_ORIENTED.name: "dynamic:NO20"}
LEARNING_RATE, WARM_UP = 0.05, 100
# The step probes are screened anew before each round.
STEPS_A_ROUND = 150
# Many rows can outweigh a datasheet's remanence and coercivity. After a far miss, a short stage weighs them more.
FAR_MISS, INSISTENCE = 0.3, 3.0
# They can likewise outweigh the slow loss, or a template's trend with the bias. Past these misses in ln P, a
# last stage has these weights.
SLOW_MISS, DEEPEST_DIP = 0.2, 0.15
FOR_SLOW_LOSS, AGAINST_DIPS = {"slow": 0.36}, {"dips": 0.05, "long steps": 0.1}


def _check(data: Measurements) -> None:
    for curve in data.curves:
        if not curve.magnetic:
            raise InputError(f"{curve.source}: dynamic needs H and B. For other quantities use elm or phylstm")
        if len(curve.y) < 4 or not (np.ptp(curve.x) > 0 and np.ptp(curve.y) > 0):
            raise InputError(f"{curve.source}: a curve needs at least 4 points, in which H and B both change")
    for rows in data.periods:
        lacks_loss = np.isnan(rows.P) & (rows.H_peak is not None)
        if not (((rows.P > 0) | lacks_loss) & (rows.f > 0) & (np.ptp(rows.B, axis=1) > 0)).all():
            raise InputError(f"{rows.source}: every row needs a positive loss, frequency and swing of B")


def notes_on(data: Evidence, origin: str) -> tuple[str, ...]:
    """What rests on a datasheet, and what on `origin`, the model that the fit started from."""
    sheet, notes = data.datasheet, []
    losses = [table.rows(np.isfinite(table.P)) for table in data.tables + data.others.periods]
    if data.measures_H:
        if sheet.mu_initial:
            notes.append("Beyond the temperatures of the measured H, permeability follows the datasheet.")
    elif sheet.mu_initial and data.kind == MNZN:
        notes.append("Permeability rests on the datasheet, and its rise with the amplitude on other MnZn ferrites.")
    elif sheet.mu_initial:
        notes.append("Permeability rests on the datasheet, and its rise with the amplitude on the losses.")
    else:
        notes.append(f"Permeability is unmeasured: it comes from {origin}. Add a datasheet or measured H.")
    if sheet.mu_complex:
        notes.append("Small signals follow the datasheet's complex permeability, as far as the losses allow.")
    if sheet.B_sat:
        notes.append("Saturation rests on the datasheet.")
    elif survey.saturation(data):
        notes.append("Saturation is extrapolated from the highest measured field.")
    else:
        notes.append("Saturation is unmeasured, and a guess. Add a datasheet value or a loop that saturates.")
    if not data.slow_curves:
        hint = "the datasheet and " if sheet.B_remanent or sheet.H_coercive else ""
        notes.append(f"Quasi-static loops are unmeasured: remanence and coercivity rest on {hint}the faster data.")
    if not any(table.H_dc.any() or (table.B_dc is not None and table.B_dc.any()) for table in losses):
        notes.append(f"Loss under DC bias is unmeasured: its trend comes from {origin}.")
    T = np.nan_to_num(np.concatenate([data.temperatures, *(table.T_degC for table in losses)]), nan=25.0)
    if np.ptp(T) < 5:
        notes.append(f"Loss was measured at {T[0]:g} °C alone: its temperature dependence is unmeasured.")
    return tuple(notes)


def _is_datasheet(data: Measurements, kind: MaterialClass) -> bool:
    """Whether all is as a maker prints it. Only of MnZn ferrites does a network know other waveforms than sines."""
    if any(curve.t is not None or curve.kind == "sequence" for curve in data.curves):
        return False
    for rows in data.periods:
        biased = rows.H_dc.any() or (rows.B_dc is not None and rows.B_dc.any())
        if biased or rows.H_peak is not None or not rows.ideal or (kind == MNZN and not rows.are_sines().all()):
            return False
    return True


def fit(data: Measurements, options: FitOptions) -> Fitted:
    _check(data)
    curves, of_tails = without_impossible_tails(data.curves)
    data, start = replace(data, curves=tuple(curves), periods=tuple(filter(len, data.periods))), options.start
    if start is not None and not isinstance(start, DynamicCell | SeparatedCell):
        raise ModelError(f"a dynamic fit cannot start from a model of the family {start.spec.family}")
    kind, sheet = classify(data)[0], data.datasheet or Datasheet()
    timed = any(curve.t is not None and curve.kind != "commutation" for curve in data.curves)
    by_thickness = classical_eddy(data, kind) and (sheet.H_coercive or any(c.kind == "loop" for c in data.curves))
    # Some of the catalogue's materials have no figure of loss at all. Their class stands in, and the card says so.
    by_class = kind.name and is_mas(sheet.source)
    if not (data.periods or timed or sheet.mu_complex or sheet.loss_factor or by_thickness or by_class):
        raise InputError(
            "nothing here tells how the core depends on rate: add loss points, a loss table or law, a complex "
            "permeability, B and H with a time base, or a sheet's --thickness and --class beside its loop. For "
            "quasi-static loops or a datasheet without losses, fit the family energy"
        )
    rng = np.random.default_rng(options.seed)
    some = (
        rows.rows(rng.permutation(len(rows))[:MOST_ROWS]) if len(rows) > MOST_ROWS else rows for rows in data.periods
    )
    thinned = replace(data, periods=tuple(some))
    if _is_datasheet(thinned, kind) and not isinstance(start, DynamicCell):
        fitted = Fitted(fit_separated(thinned, kind, start), separated_notes(data, kind, start is not None))
    else:
        fitted = _fit_network(data, kind, options)
    return replace(fitted, notes=fitted.notes + ((of_tails,) if of_tails else ()))


def _fit_network(data: Measurements, kind: MaterialClass, options: FitOptions) -> Fitted:
    template, origin = options.start, "the starting model"
    if isinstance(template, SeparatedCell):
        # It has no network to hand on. Its static figures stand in for those that are not given.
        data, template = Measurements(datasheet=figures_of(template)) + data, None
    evidence = Evidence.of(data, options.seed, kind)
    if survey.top_frequency(evidence) is None:
        raise InputError("a record without a time base needs loss points, a loss table or a timed record beside it")
    if template is None:
        # No trend is borrowed from a material of another class.
        shipped = TEMPLATES.get(kind.name)
        template, origin = (rebuild(shipped), shipped) if shipped else (None, "a neutral start")
    assert template is None or isinstance(template, DynamicCell)
    if template is None:
        evidence = evidence.with_usual_warming()
    rows = sum(map(len, evidence.tables)) + 10 * len(evidence.sequences)
    steps = min((800 if template else 2000) + rows, 3000)
    cell = train(evidence, template, round(options.effort * steps), options)
    notes = notes_on(evidence, origin)
    if evidence.labelled:
        notes += ("Above the measured temperatures, the loss follows the trend of its class.",)
    if evidence.datasheet.loss_factor:
        notes += ("Beside measured waveforms, the loss factor is not fitted.",)
    if not evidence.datasheet.T_curie:
        notes += (f"The Curie point was not given, and is taken as {cell.thermal.T_curie:g} °C.",)
    return Fitted(cell, notes)


@one_thread()
def train(evidence: Evidence, template: DynamicCell | None, steps: int, options: FitOptions) -> DynamicCell:
    """A new cell, which starts from the template's weights if there is one."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        cell = survey.starting_cell(evidence, template).float().to(options.device)
    objective = CellObjective(cell, evidence, options.seed, borrow=template is not None)

    def before_round(number: int) -> None:
        objective.rng.manual_seed(options.seed + number + 1)
        objective.probes.screen(cell, objective.rng)

    def stage(name: str, steps: int, rate: float) -> None:
        descend(
            name,
            [Group(objective.parameters(), rate)],
            objective,
            steps,
            options,
            schedule=linear_decay(WARM_UP),
            error=lambda: objective.error,
            rounds=max(4, steps // STEPS_A_ROUND),
            before_round=before_round,
            carried=[objective.bank.rows.centre] if objective.bank else [],
            job=objective(0).item(),
        )

    stage("loss and field", steps, LEARNING_RATE)
    if objective.major_loop_miss() > FAR_MISS:
        objective.weights["major loop"] *= INSISTENCE
        before_round(0)
        stage("major loop", steps // 8, LEARNING_RATE / 5)
    heavier = FOR_SLOW_LOSS if template and objective.slow_loss_miss() > SLOW_MISS else {}
    heavier = heavier | (AGAINST_DIPS if template and objective.deepest_dip() > DEEPEST_DIP else {})
    if heavier:
        objective.weights |= heavier
        before_round(0)
        stage("trends", steps // 5, LEARNING_RATE / 3)
    return survey.with_ranges(cell, survey.covered_ranges(objective, evidence))
