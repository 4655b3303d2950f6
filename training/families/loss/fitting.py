"""Fit one material: adapt the ferrites' shared networks where they describe it, or else start from nothing."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.export import export_onnx
from hystfmu.export.cell import Model
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.spec import MU0, TEMPERATURE
from hystfmu.training.classes import MNZN
from hystfmu.training.classification import classify
from hystfmu.training.data import Datasheet, Measurements, Periods
from hystfmu.training.families.dynamic import fitting as dynamic
from hystfmu.training.families.dynamic.separated.cell import SeparatedCell
from hystfmu.training.families.dynamic.separated.fitting import as_fitted
from hystfmu.training.families.loss import features as columns
from hystfmu.training.families.loss.gaussian_process import GaussianProcess
from hystfmu.training.families.loss.guidance import Guidance, GuideRows
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.objective import SLOW_LOSS, PredictorObjective
from hystfmu.training.families.loss.pretraining import (
    TREND_RATE,
    TREND_STEPS,
    bias_scale,
    extend_bias_reach,
    raw_inputs,
    untrained,
)
from hystfmu.training.families.loss.rows import SummarisedRows, few_temperatures, gather, ranges_of
from hystfmu.training.families.loss.warming import warming
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.figures import interpolated
from hystfmu.training.registry import rebuild
from hystfmu.training.settings import Setting

# Every shipped ferrite holds the same networks, and the traits of all.
SHARED = "loss:N87"
TYPICAL_PERMEABILITY, LEAST_PERMEABILITY = 2300.0, 400.0
# Rows whose RMS misfit in log P to the nearest shipped ferrite exceeds this are of another kind of material.
UNLIKE = 1.0
# Ferrites work above this frequency in Hz, and saturate below this flux density in T.
LEAST_FREQUENCY, MOST_FLUX = 5e3, 0.55
# Up to this many rows a Gaussian process stands between them and the network.
FEW = 1000
# From as few rows as a datasheet has, most of what it gives is a guess, which must yield to the cell's bounds.
SPARSE, SLOW_LOSS_OF_SPARSE = 60, 4.0
STEPS, RATE = 2000, 0.006
GUIDING_LOOPS = 1000
PRIOR = Setting(
    "prior",
    "ferrite adapts the shipped ferrites' networks, none starts afresh, and auto judges by the class",
    "auto",
    choices=("auto", "ferrite", "none"),
)


def fit(data: Measurements, options: FitOptions) -> Fitted:
    sets, prior, cell = _loss_rows(data), PRIOR.read(options.settings), _companion(data, options)
    if isinstance(cell, SeparatedCell):
        sets = [as_fitted(cell, each) if each.from_law else each for each in sets]
    rows = gather([sets], options.seed).to(options.device)
    start, measured = options.start, ranges_of(sets)
    domain = dict(measured)
    for name, (low, high) in start.domain.items() if isinstance(start, LossModel) else ():
        domain[name] = (min(low, domain[name][0]), max(high, domain[name][1]))
    file = _exported(cell)
    guidance = Guidance.of([GuideRows.of(file, domain, GUIDING_LOOPS, with_bias=False)]).to(options.device)
    if start is None and prior != "none":
        shared = rebuild(SHARED)
        assert isinstance(shared, LossModel)
        nearest, is_like = as_new_ferrite(shared, rows, _permeability(data, sets))
        is_like &= classify(data)[0] == MNZN
        start = nearest if is_like or prior == "ferrite" else None
    if start is None:
        model = _from_nothing(rows, options, guidance)
        notes = ["Fitted without the ferrites' prior. Other waveforms than those given follow from loss separation."]
    else:
        assert isinstance(start, LossModel)
        model = adapt(start, rows, options, options.start is not None, guidance)
        origin = "the given model" if options.start else "the shipped ferrites (the setting prior=none avoids this)"
        notes = [f"Adapted from {origin}. What the rows do not cover rests on that."]
    model.domain, own = measured, few_temperatures(sets)
    model.temperatures = sorted({*own, *(model.temperatures if options.start else ())}) if own else []
    notes += _gaps(sets, model)
    model.domain = domain
    model.warming = warming(model.cpu(), file)
    model.rest_on(cell.spec)
    notes.append("Beyond these rows, and for minor loops, a dynamic cell that was fitted to the same data answers.")
    return Fitted(model.compact(), tuple(notes), cell)


def _companion(data: Measurements, options: FitOptions) -> Model:
    earlier = options.start.companion if isinstance(options.start, LossModel) else None
    return dynamic.fit(data, replace(options, start=rebuild(earlier) if earlier else None, settings={})).model


def _exported(cell: Model) -> ModelFile:
    with TemporaryDirectory() as folder:
        return read_model(export_onnx(cell, Path(folder) / "cell.onnx"))


def as_new_ferrite(shared: LossModel, rows: SummarisedRows, permeability: float) -> tuple[LossModel, bool]:
    """The shared networks with the traits of the known ferrite nearest to `rows`, and whether they are a ferrite's."""
    model = shared.only(0, {}).to(rows.summary.device).requires_grad_(False)
    model.bias_traits.zero_()
    model.bias_reach.zero_()
    model.polarity.zero_()
    model.H_scale.fill_(bias_scale(permeability))
    some = rows[torch.linspace(0, len(rows) - 1, min(len(rows), 2000)).long()]
    misfit, nearest = (model.as_known(some.summary) - some.log_loss[:, None]).square().mean(0).sqrt().min(0)
    model.traits[0] = model.library[nearest]
    f, peak = rows.summary[:, columns.FREQUENCY].median().exp(), rows.summary[:, columns.PEAK].max().exp()
    return model, bool(
        f > LEAST_FREQUENCY and peak < MOST_FLUX and permeability > LEAST_PERMEABILITY and misfit < UNLIKE
    )


def adapt(
    start: LossModel, rows: SummarisedRows, options: FitOptions, own: bool = False, guidance: Guidance | None = None
) -> LossModel:
    """Train all weights on the rows. `own` says that `start` is of this material already."""
    model = deepcopy(start).to(rows.summary.device)
    x, polarity = raw_inputs(model, rows), rows.summary[:, columns.POLARITY]
    model.low, model.high = torch.minimum(model.low, x.amin(0)), torch.maximum(model.high, x.amax(0))
    if min((polarity > 0.5).sum(), (polarity < -0.5).sum()) >= 20:
        model.polarity.fill_(1.0)
    biased = bool(rows.summary[:, columns.BIAS].any())
    weights = [*model.network.parameters(), model.traits, model.separation, model.level]
    weights += model.bias_network.parameters() if biased else []
    steps = round(STEPS * np.clip(len(rows) / FEW, 1, 9) ** 0.5)
    guidance = guidance and guidance.beyond(rows)
    slow_loss = SLOW_LOSS_OF_SPARSE if len(rows) <= SPARSE else SLOW_LOSS
    if len(rows) <= FEW:
        rows = GaussianProcess(model, rows, own, options.effort).labelled_rows(rows, options.seed)
    extend_bias_reach(model, rows)
    objective = PredictorObjective(model, rows, biased, guidance=guidance, slow_loss=slow_loss)
    objective.minimise("network", weights, steps, RATE, options)
    return model


def _from_nothing(rows: SummarisedRows, options: FitOptions, guidance: Guidance) -> LossModel:
    H_scale = rows.summary[:, columns.BIAS].abs().max().item() or 1.0
    model = untrained(rows, [H_scale], options.seed, widths=(32, 16))
    model.polarity.zero_()
    model.traits.data.zero_()

    def prior() -> Tensor:
        """What the rows leave open stays at equal shares of the three terms, and at the usual exponents."""
        return 0.003 / len(rows) * (model.separation.square().sum() + model.bias_trend.square().sum())

    objective = PredictorObjective(model, rows, biased=bool(rows.summary[:, columns.BIAS].any()))
    trend = [model.separation, model.level]
    if objective.biased:
        trend.append(model.bias_trend)
    objective.minimise("separation", trend, TREND_STEPS, TREND_RATE, options, prior)
    return adapt(model, rows, options, own=True, guidance=guidance)


def _loss_rows(data: Measurements) -> list[Periods]:
    """The networks know a bias as H_dc only. Rows that give it as the mean of B are left to the companion."""
    sets = [each.rows(~np.isnan(each.P) | (each.H_peak is None)) for each in data.periods]
    sets = [each if each.B_dc is None else each.rows((each.B_dc == 0) | (each.H_dc != 0)) for each in sets]
    sets = [each for each in sets if len(each)]
    if not sets:
        raise InputError(
            "a loss model needs losses at known frequencies, and the data has none. Add a table with the columns f, "
            "B_peak and P, recorded periods of B with their loss, or a few loss points from the datasheet"
        )
    for each in sets:
        positive = np.stack([each.f, each.P, np.ptp(each.B, axis=1)])
        if not (np.isfinite(positive).all() and (positive > 0).all() and np.isfinite(each.H_dc).all()):
            raise InputError(f"{each.source or 'the data'}: each row needs a finite, positive f, P and swing of B")
    return sets


def _permeability(data: Measurements, sets: list[Periods]) -> float:
    """The relative permeability, from the datasheet or else from the amplitudes of B and H."""
    if data.datasheet and data.datasheet.mu_initial:
        return permeability_at_room(data.datasheet)
    swings = [(np.ptp(each.B, axis=1), np.ptp(each.H, axis=1)) for each in sets if each.H is not None]
    swings += [(np.ptp(each.B, axis=1), 2 * each.H_peak) for each in sets if each.H_peak is not None]
    return float(np.median(np.concatenate([B / (MU0 * H) for B, H in swings]))) if swings else TYPICAL_PERMEABILITY


def permeability_at_room(datasheet: Datasheet) -> float:
    return interpolated(datasheet.mu_initial, TEMPERATURE.start)


def _gaps(sets: list[Periods], model: LossModel) -> list[str]:
    """What the rows leave open."""
    notes = []
    if any(np.isnan(each.T_degC).any() for each in sets):
        notes.append(f"Rows without a temperature were taken to be at {TEMPERATURE.start:g} °C.")
    if np.ptp(model.domain["T_degC"]) < 5:
        notes.append("The rows have one temperature: the loss at others is assumed.")
    if np.ptp(np.log(model.domain["f"])) < 0.1:
        notes.append("The rows have one frequency: the loss at others is assumed.")
    if np.ptp(np.log(model.domain["B"])) < 0.1:
        notes.append("The rows have one amplitude: the loss at others is assumed.")
    if not model.domain["H_dc"][1]:
        notes.append("No row gives H_dc: the loss under bias is the dynamic cell's.")
    return notes
