"""From measurements to a checked model file."""

import glob
import hashlib
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from hystfmu.engines.base import check_device
from hystfmu.errors import EngineError, InputError
from hystfmu.files import StrPath, check_writable, replacing
from hystfmu.modelfile import ModelFile, read_model, write_card
from hystfmu.spec import Card
from hystfmu.training.classes import class_key
from hystfmu.training.classification import check_class_is_known, classify
from hystfmu.training.data import Measurements
from hystfmu.training.evaluation import compare
from hystfmu.training.holdout import SHARE, Holdout, hold_out
from hystfmu.training.misses import datasheet_figures, guessed_loss
from hystfmu.training.readers import read
from hystfmu.training.registry import find_family, rebuild
from hystfmu.training.rules import RuleResult, check_rules
from hystfmu.training.settings import check_settings

if TYPE_CHECKING:
    from hystfmu.training.family import Family, FitOptions

Progress = Callable[[str, float, float], None]

# A trial fit only gives a figure, which errs on the safe side for the effort that it saves.
TRIAL_EFFORT = 0.5
# Enough of the fitted rows to tell their error.
SAMPLED_ROWS = 500


@dataclass(frozen=True)
class FitResult:
    """The model file, its card with the errors, and the simulator rules that its family promises.

    Attributes:
        misses: a sentence for each kind of datasheet figure that the model misses by more than 10%.
        guesses: a sentence if no data stand behind the model's loss.
    """

    path: Path
    card: Card
    rules: list[RuleResult]
    misses: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def fit(
    family: str,
    *data: StrPath | Measurements,
    output: StrPath,
    start: StrPath | None = None,
    seed: int = 0,
    device: str = "cpu",
    effort: float = 1.0,
    holdout: float = SHARE,
    progress: Progress | None = None,
    settings: Mapping[str, Any] | None = None,
    **data_options: Any,
) -> FitResult:
    """Train a model, measure it through the runtime, and only then write it to `output`.

    The same call after an interruption resumes from a checkpoint beside `output`.

    Args:
        data: files, MagNet folders or `Measurements`, all of one material.
        start: a shipped model or a model file of the same family, to continue from.
        effort: scales the number of iterations.
        holdout: the share of the data to measure the model on, unless the data marks its own test rows.
        progress: called with the stage, the share of it that is done, and the training error or NaN.
        settings: the family's own choices.
        data_options: the fields of `DataOptions`, such as `x`, `y`, `unit` and `density`.
    """
    target = check_writable(output)
    if target.suffix.lower() != ".onnx":
        raise InputError(f"the model file {target} must end in .onnx")
    if not (0 < effort < math.inf and 0 <= holdout <= 0.5 and isinstance(seed, int) and 0 <= seed < 2**32):
        raise InputError("effort must be positive, holdout from 0 to 0.5, and seed a whole number from 0 to 2³² − 1")
    measurements = read(*data, **data_options)
    if not measurements:
        raise InputError("there is nothing to fit: name a data file, or give datasheet values such as --B-sat")
    start_file = read_model(start) if start else None
    kind, class_notes = classify(measurements, start_file.card.material_class if start_file else "")
    measurements = replace(measurements, material_class=class_key(kind.name) if kind.name else None)
    if not start:
        check_class_is_known(measurements)
    parts = hold_out(measurements, holdout, seed)
    if not parts.train:
        raise InputError("all of the data is marked is_test: add rows to train on")
    chosen_family = find_family(family)
    options = _options(family, chosen_family, start_file, device, dict(settings or {}))
    options = replace(options, seed=seed, effort=effort, progress=progress or options.progress)

    start_digest = start_file and start_file.digest
    checkpoint = _checkpoint_stem(target, family, measurements, start_digest, seed, effort, holdout, settings)
    with replacing(target) as scratch:
        trained = measurements if parts.trial else parts.train
        notes = _train(chosen_family, trained, replace(options, checkpoint=Path(f"{checkpoint}.checkpoint")), scratch)
        errors = _held_out_errors(
            chosen_family, parts, replace(options, checkpoint=Path(f"{checkpoint}.trial.checkpoint")), scratch
        )
        if not errors and (trained.curves or trained.periods):
            notes += ("No data was held out, so the errors say how well the model fits and not how well it predicts.",)
        # A curve of the permeability under bias is no path of B and H. It counts among the datasheet's figures.
        paths = replace(trained, curves=tuple(curve for curve in trained.curves if not curve.incremental))
        errors |= compare(scratch, paths, most_rows=SAMPLED_ROWS).errors("the fitted data")
        figures = datasheet_figures(scratch, measurements.split()[0])
        errors |= {each.label: each.worst for each in figures}
        misses = tuple(str(each) for each in figures if each.missed)
        guesses = () if start else guessed_loss(scratch, measurements)

        options.progress("simulator rules", 0.0, math.nan)
        rules = check_rules(scratch, chosen_family.rules)
        notes += tuple(f"Simulator {rule}." for rule in rules if not rule.passed)
        notes += (f"The fit started from {Path(start).name}.",) if start else ()
        card = Card(
            material=_material_name(data_options.get("material"), measurements) or target.stem,
            data=measurements.describe(),
            credit=start_file.card.credit if start_file else "",
            errors=errors,
            notes=[*misses, *guesses, *class_notes, *measurements.notes, *notes],
            material_class=kind.name,
            evidence=measurements.evidence,
        )
        write_card(scratch, card)
    for finished in target.parent.glob(f".{glob.escape(target.name)}.*.checkpoint"):
        finished.unlink()
    return FitResult(target, card, rules, misses, guesses)


def _checkpoint_stem(target: Path, *job: object) -> Path:
    """Hidden beside the target, under a name that only the same job finds again."""
    digest = hashlib.sha256()
    # Pickling straight into the digest makes no copy of the data.
    pickle.dump((version("hystfmu"), *job), SimpleNamespace(write=digest.update), protocol=5)
    return target.with_name(f".{target.name}.{digest.hexdigest()[:16]}")


def _material_name(given: str | Sequence[str] | None, data: Measurements) -> str:
    """The option may have a name for each file."""
    name = given if isinstance(given, str | None) else given[0]
    return name or (data.datasheet.material if data.datasheet else "")


def _options(
    name: str, family: "Family", start: ModelFile | None, device: str, settings: dict[str, Any]
) -> "FitOptions":
    import torch

    from hystfmu.training.family import FitOptions

    check_settings(name, family.settings, settings)
    check_device(device)
    if device == "cuda" and not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU or driver" if torch.version.cuda else "was built without it"
        raise EngineError(f"CUDA was asked for, but torch {torch.__version__} {cause}: fit with --device cpu")
    if start and (other := start.spec.family) != name:
        raise InputError(f"{start.name} is a model of the family {other}, so a fit of {name} cannot start from it")
    return FitOptions(device=device, start=None if start is None else rebuild(start), settings=settings)


def _train(
    family: "Family", data: Measurements, options: "FitOptions", path: Path, variants: bool = True
) -> tuple[str, ...]:
    """Write the fitted model to `path`, and return its notes."""
    from hystfmu.export import export_onnx

    # A family may change the model that it starts from.
    fitted = family.fit(data, replace(options, start=deepcopy(options.start)))
    options.progress("export", 0.0, math.nan)
    companion = read_model(export_onnx(fitted.companion, path)) if fitted.companion else None
    export_onnx(fitted.model, path, variants=variants, companion=companion)
    options.progress("errors", 0.0, math.nan)
    return tuple(fitted.notes)


def _held_out_errors(family: "Family", parts: Holdout, options: "FitOptions", model: Path) -> dict[str, float]:
    if not parts.trial:
        return compare(model, parts.test).errors(parts.label)

    def progress(stage: str, done: float, error: float) -> None:
        options.progress(f"trial fit: {stage}", done, error)

    # What is left for a trial may be too little to identify a model.
    with TemporaryDirectory() as folder, suppress(InputError):
        trial = Path(folder, "trial.onnx")
        quicker = replace(options, effort=TRIAL_EFFORT * options.effort, progress=progress)
        _train(family, parts.train, quicker, trial, variants=False)
        return compare(trial, parts.test).errors(parts.label)
    return {}
