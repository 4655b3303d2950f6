"""The shipped loss models: one pair of networks for all ferrites, written once for each with its dynamic cell."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hystfmu.export import export_onnx
from hystfmu.modelfile import read_model, write_card
from hystfmu.training.data import Periods
from hystfmu.training.evaluation import predict_loss
from hystfmu.training.families.loss import pretraining
from hystfmu.training.families.loss.fitting import permeability_at_room
from hystfmu.training.families.loss.guidance import Guidance, GuideRows
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.rows import few_temperatures, gather, ranges_of
from hystfmu.training.families.loss.shapes import idealised
from hystfmu.training.families.loss.warming import warming
from hystfmu.training.family import FitOptions
from hystfmu.training.library import figures, labels
from hystfmu.training.library.dynamic import loss_errors, maker_note
from hystfmu.training.library.ferrites import Ferrite

# Their rings lose more in a slower cycle, as at a mechanical resonance.
RESONANT = ("3F4", "N49")


def _training_rows(ferrite: Ferrite) -> list[Periods]:
    tables = (each.rows(np.isfinite(each.P)) for each in ferrite.part(is_test=False).own.periods)
    return [table for table in tables if len(table)]


def train_networks(materials: Sequence[Ferrite], options: FitOptions) -> LossModel:
    rows = gather([_training_rows(each) for each in materials], seed=0)
    return pretraining.pretrain(rows, [permeability_at_room(each.datasheet) for each in materials], options)


def predictor(shared: LossModel, index: int, ferrite: Ferrite) -> LossModel:
    """The ferrite's own networks, which answer over its training rows."""
    model = shared.only(index, ranges_of(_training_rows(ferrite)))
    model.temperatures = few_temperatures(_training_rows(ferrite))
    return model


def guide_rows(ferrite: Ferrite, cell_path: Path) -> GuideRows:
    return GuideRows.of(read_model(cell_path), ranges_of(_training_rows(ferrite)), labels.LOOPS, with_bias=True)


def aligned(
    shared: LossModel, materials: Sequence[Ferrite], guides: Sequence[GuideRows], options: FitOptions
) -> LossModel:
    rows = gather([_training_rows(each) for each in materials], seed=0)
    pretraining.align(shared, rows, Guidance.of(guides), [each.name in RESONANT for each in materials], options)
    return shared


def write(shared: LossModel, index: int, ferrite: Ferrite, cell_path: Path, path: Path) -> None:
    model, file = predictor(shared, index, ferrite).compact(), read_model(cell_path)
    model.warming = warming(model, file)
    model.rest_on(file.spec)
    export_onnx(model, path, companion=file)
    plain, errors = ferrite.part(is_test=True).plain, loss_errors(path, ferrite)
    ideal = replace(plain, B=idealised(plain.B))
    errors["p95 of the loss, test rows redrawn as ideal waveforms"] = figures.loss_error(path, ideal)
    polarity = figures.p95(predict_loss(path, replace(plain, B=-plain.B)), predict_loss(path, plain))
    notes = [
        "Measured on one ring core with sines, triangles and trapezoids of 10 to 90% duty. Beyond those rows "
        f"dynamic:{ferrite.name} answers, of which this file holds a copy.",
        "That cell model-labelled its trend beyond the measured temperatures, and its loss where no row is near.",
        "Like the measurements, the network gives B and -B different losses without bias if B rises and falls at "
        f"different rates: the p95 of the difference is {polarity:.1%}.",
        maker_note(path, ferrite),
    ]
    if not model.domain["H_dc"][1]:
        notes.append("The loss of this ring under bias is unmeasured: the dynamic cell gives it.")
    write_card(path, replace(file.card, errors=errors, notes=notes))
