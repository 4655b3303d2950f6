"""The shipped dynamic models. N87 has the widest data, so the other ferrites start from it and borrow its trends."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hystfmu.export import export_onnx
from hystfmu.modelfile import write_card
from hystfmu.spec import MEASURED, Card
from hystfmu.training.classes import MNZN
from hystfmu.training.families.dynamic import DynamicCell
from hystfmu.training.families.dynamic.evidence import Evidence
from hystfmu.training.families.dynamic.fitting import notes_on, train
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.family import FitOptions
from hystfmu.training.library import figures, labels
from hystfmu.training.library.energy import Steel
from hystfmu.training.library.ferrites import Ferrite
from hystfmu.training.readers.mas import catalogue_spectrum

TEMPLATE = "N87"
TEMPLATE_STEPS, FERRITE_STEPS, STEEL_STEPS = 5000, 7000, 4000


def _evidence(ferrite: Ferrite) -> Evidence:
    training = ferrite.part(is_test=False)
    sheet = replace(ferrite.datasheet, mu_complex=catalogue_spectrum(ferrite.name))
    return replace(Evidence.of(training.own, kind=MNZN), datasheet=sheet, others=training.others, kin=ferrite.kin)


def train_template(ferrite: Ferrite, options: FitOptions) -> DynamicCell:
    return train(_evidence(ferrite), None, round(options.effort * TEMPLATE_STEPS), options)


def train_ferrite(ferrite: Ferrite, template: DynamicCell, predictor: LossModel, options: FitOptions) -> DynamicCell:
    rows = ferrite.part(is_test=False)
    labelled = [labels.between_rows(predictor, rows.plain)]
    # Sines at two or three biases alone would leave the cell free on all other waveforms and biases.
    if rows.peak_field and np.isfinite(rows.peak_field.P).any():
        labelled.append(labels.between_biases(predictor, rows.peak_field))
    if rows.peak_field:
        # With its loss held, the viscous field may help to meet a peak of H.
        ferrite = replace(rows, peak_field=labels.with_losses(predictor, rows.peak_field))
    evidence = replace(_evidence(ferrite), labelled=tuple(labelled))
    return train(evidence, template, round(options.effort * FERRITE_STEPS), options)


def maker_note(model: Path, ferrite: Ferrite) -> str:
    if ferrite.maker is None:
        return "No table of the maker's losses was at hand to compare this ring's with."
    level = figures.level_against(model, ferrite.maker)
    return f"Its loss is {level:.2f} times the maker's, in the median of that table, which taught it trends only."


def loss_errors(model: Path, ferrite: Ferrite) -> dict[str, float]:
    test = ferrite.part(is_test=True)
    tables = {"test rows": test.plain, "test rows with bias": test.biased, "test sines with bias": test.peak_field}
    errors = {f"p95 of the loss, {name}": figures.loss_error(model, rows) for name, rows in tables.items() if rows}
    return {label: error for label, error in errors.items() if np.isfinite(error)}


def write_ferrite(cell: DynamicCell, ferrite: Ferrite, path: Path) -> None:
    export_onnx(cell, path)
    training, test, errors = ferrite.part(is_test=False), ferrite.part(is_test=True), loss_errors(path, ferrite)
    if test.peak_field:
        errors["p95 of the peak H, test sines"] = figures.peak_field_error(path, test.peak_field)
    for known in figures.PRIMED_ON if test.transients else ():
        label = f"RMS error of H, test transients primed on {known} samples"
        errors[label] = figures.transient_error(path, test.transients, known)
    for name, miss in figures.datasheet_errors(path, ferrite.datasheet).items():
        errors[f"worst miss of the datasheet's {name}"] = miss
    origin = f"dynamic:{TEMPLATE}"
    notes = [
        *notes_on(_evidence(ferrite), origin),
        "Measured on one ring core. Eddy currents make the loss of larger cores higher.",
        maker_note(path, ferrite),
        f"Between the measured losses it also learnt from ones that are model-labelled, by loss:{ferrite.name}.",
    ]
    if ferrite.kin:
        notes.append("In the gaps of the maker's table, its hot trend is model-labelled, from other ferrites.")
    if ferrite.name != TEMPLATE:
        notes.append(f"Where it is slower, faster or colder than its data, its trends are model-labelled, by {origin}.")
    data = (training.own + training.others).describe()
    write_card(path, Card(ferrite.name, data, ferrite.credit, errors, notes, "MnZn ferrite", MEASURED))


def build_steel(steel: Steel, path: Path, options: FitOptions) -> None:
    evidence = Evidence.of(steel.train)
    export_onnx(train(evidence, None, round(options.effort * STEEL_STEPS), options), path)
    errors = {"p95 of the second stack's loss from 0.3 T": figures.steel_error(path, steel.test)}
    notes = [*notes_on(evidence, "the shape of the static loop"), *steel.notes, "Only sines were measured."]
    write_card(path, Card(path.stem, steel.data, steel.credit, errors, notes, "non-oriented steel", MEASURED))
