"""The shipped dynamic models that have no network, and the prior of their MnZn ferrites."""

import json
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from hystfmu.errors import ModelError
from hystfmu.export import export_onnx
from hystfmu.floats import Array
from hystfmu.modelfile import write_card
from hystfmu.shipped import LIBRARY
from hystfmu.spec import Card
from hystfmu.training.classes import CLASSES, MNZN
from hystfmu.training.data import Measurements
from hystfmu.training.evaluation import compare
from hystfmu.training.families.dynamic.separated.cell import SeparatedCell
from hystfmu.training.families.dynamic.separated.fitting import fit_separated
from hystfmu.training.families.dynamic.separated.notes import separated_notes
from hystfmu.training.families.dynamic.separated.prior import (
    FERRITE_PRIOR_FILE,
    RING_TEMPERATURES,
    FerritePrior,
    usual_losses,
)
from hystfmu.training.families.dynamic.separated.terms import POWERS, SIGMA, SLOPES, Terms, columns_at
from hystfmu.training.library import figures, makers
from hystfmu.training.library.ferrites import ferrite
from hystfmu.training.misses import datasheet_figures, guessed_loss
from hystfmu.training.rules import check_rules

# Rings teach how the shape of a period acts, and the makers' fullest tables how the loss goes on to small amplitudes.
# Six more measured ferrites are kept out, to judge the prior by.
MEASURED_TEACHERS = ("3C92", "77", "78", "79", "ML95S", "N27")
TABLED_TEACHERS = ("N41", "N51", "N72", "N88", "N92", "N95", "N96", "N97", "PC47")
# Few measured rows are sines. They tie the other shapes to what a maker prints, so they are drawn apart.
SHAPED_ROWS, SINE_ROWS = 300, 60
RING_ROUNDS = 3
# A teacher may depart further than other fits, but must be smoother: its humps would pass to all of them.
TEACHERS_SPREAD, TEACHERS_BEND = 1.0, 0.03
LEAST_DEPARTURE = 0.25


def _measured_teacher(data: Path, name: str) -> Measurements:
    ring, random = ferrite(data, name).part(is_test=False), np.random.default_rng(0)
    shaped, sines = (random.permutation(np.flatnonzero(ring.plain.are_sines() == each)) for each in (False, True))
    rows = ring.plain.rows(np.append(shaped[:SHAPED_ROWS], sines[:SINE_ROWS]))
    return Measurements(periods=(rows,), datasheet=ring.datasheet)


def _departure(cell: SeparatedCell) -> Array:
    """Of the lossy columns from those of the class, as logarithms about their mean."""
    logarithms = np.log(
        columns_at(cell, RING_TEMPERATURES)[:, SLOPES.stop :] / usual_losses(Terms(cell), MNZN)[SLOPES.stop :]
    )
    return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))


@torch.no_grad()
def learn_mnzn_prior(data: Path) -> FerritePrior:
    """The teachers are the ferrites that the prior is learnt from.

    Each round fits the teachers' training rows, and moves the prior's mean to the middle of those fits.

    The tables come in only for the last round, since they cannot tell which parts the loss is made of.
    """
    rings = [_measured_teacher(data, name) for name in MEASURED_TEACHERS]
    tables = [makers.makers_ferrite(data, name).data.split()[0] for name in TABLED_TEACHERS]
    departures = np.zeros((len(RING_TEMPERATURES), SIGMA))
    for teachers, middle in [(rings, np.median)] * RING_ROUNDS + [(rings + tables, np.mean)]:
        so_far = FerritePrior(departures, TEACHERS_SPREAD, TEACHERS_BEND)
        found = [_departure(fit_separated(each, MNZN, learnt=so_far)) for each in teachers]
        departures = np.pad(middle(found, axis=0), ((0, 0), (SLOPES.stop, 0)))
        # Other grades need powers of the rate that the teachers do without.
        departures[:, POWERS] += (LEAST_DEPARTURE - departures[:, POWERS].mean(axis=0)).clip(min=0)
    return FerritePrior(departures.round(3))


def write(material: makers.MakersMaterial, learnt: FerritePrior, path: Path) -> None:
    (train, test), kind = material.data.split(), CLASSES[str(material.data.material_class)]
    export_onnx(fit_separated(train, kind, learnt=learnt), path)
    if broken := [str(rule) for rule in check_rules(path) if not rule.passed]:
        path.unlink()
        raise ModelError(f"{material.name}: {'; '.join(broken)}")
    errors = {}
    if test and kind.resistivity:
        errors["p95 of the loss from 0.3 T, test rows"] = figures.steel_error(path, test)
    elif test:
        errors["p95 of the loss, test rows"] = figures.loss_error(path, test.periods[0])
    found = datasheet_figures(path, train)
    errors |= {each.label: each.worst for each in found}
    if not train.periods:
        errors |= compare(path, replace(train, curves=tuple(c for c in train.curves if c.source))).errors("its loops")
    misses = [str(each) for each in found if each.missed]
    notes = [*misses, *guessed_loss(path, train), *separated_notes(train, kind), *train.notes]
    description = material.description or train.describe()
    card = Card(
        material.name, description, material.credit, errors, [*notes, *material.notes], kind.name, train.evidence
    )
    write_card(path, card)


def build(data: Path, out: Path, executor: Executor, effort: float = 1.0) -> None:
    """These fits run until they have settled, whatever the effort."""
    learnt = learn_mnzn_prior(data)
    for folder in ("dynamic", FERRITE_PRIOR_FILE.parent.name):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / FERRITE_PRIOR_FILE.parent.name / FERRITE_PRIOR_FILE.name).write_text(
        json.dumps(learnt.departures.tolist()) + "\n", encoding="utf-8"
    )
    every = makers.materials(data, out if (out / "energy").is_dir() else LIBRARY)
    for job in [executor.submit(write, each, learnt, out / "dynamic" / f"{each.name}.onnx") for each in every]:
        job.result()
