"""From the options of `hystfmu loss` to the rating of each material."""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hystfmu.cli.data_options import data_options
from hystfmu.cli.loss_output import Outcome, check_targets, print_outcomes, save
from hystfmu.cli.parameters import core_options
from hystfmu.cli.waveform import Waveform, read_waveform
from hystfmu.component import gap_option_among, resolve
from hystfmu.engines.choice import usable_threads
from hystfmu.errors import InputError, RunawayError
from hystfmu.loss import is_bare
from hystfmu.loss.flux import Recording, SteadyFlux, WoundCore
from hystfmu.loss.heat import steady_temperature
from hystfmu.loss.material import LossMaterial
from hystfmu.loss.rating import Rating, rating_of
from hystfmu.loss.sampling import between, mean
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.shipped import name_key, shipped_models
from hystfmu.spec import TEMPERATURE
from hystfmu.training.data_options import DataOptions, flag
from hystfmu.training.readers import read_record
from hystfmu.training.readers.table import check_option_keys

_POSITIVE = ("R_thermal", "turns", "area", "length", "inductance", "AL")


class _Job(NamedTuple):
    """What all materials share. `T_degC` is the core's, or with a thermal resistance the air's. `volume` is in m³."""

    flux: SteadyFlux
    T_degC: float
    volume: float | None
    notes: list[str]


def run_job(args: argparse.Namespace) -> None:
    _check_numbers(args)
    check_targets(args)
    if not Path(args.input).exists():
        raise InputError(f"{args.input}: there is no such file. Name the materials first, and then the file")
    names = [each for word in args.materials for name in word.split(",") if name for each in _named(name.strip())]
    models = list(map(read_model, dict.fromkeys(names)))
    is_ranking = len(models) > 1 or any(_of_class(word) for word in args.materials)
    job = _read_job(args, models[0])

    def outcome_of(model: ModelFile) -> Outcome:
        """One material's failure does not end a ranking, and a runaway is a result."""
        try:
            return Outcome(model.name, job.volume, _rating(model, job, args.R_thermal))
        except InputError as error:
            if is_ranking or isinstance(error, RunawayError):
                return Outcome(model.name, job.volume, failure=error)
            raise

    with ThreadPoolExecutor(min(usable_threads(), 8)) as pool:
        outcomes = list(pool.map(outcome_of, models)) if is_ranking else [outcome_of(models[0])]
    outcomes.sort(key=lambda each: each.rating.p_loss if each.rating else math.inf)
    best = outcomes[0]
    if best.rating:
        save(best, args.output, args.plot)
    print_outcomes(outcomes, job.flux, job.notes, is_ranking, args.json)
    if best.failure:
        raise InputError("none of the materials can carry this flux") if is_ranking else best.failure


def _read_job(args: argparse.Namespace, model: ModelFile) -> _Job:
    options, currents = core_options(args), args.i or []
    turns = np.atleast_1d(options.pop("turns", []))
    reading = DataOptions(v=args.v, i=currents[0] if currents else None, **data_options(args))
    table = read_record(Path(args.input), reading)
    waveform = read_waveform(table, args.B, currents, len(turns))
    check_option_keys([table])
    record = _record(waveform, turns, reading.sense_turns, options.pop("resistance", 0.0))
    winding = _winding(model, record, turns, options)
    if args.R_thermal and not winding:
        raise InputError("--R-thermal needs the core's volume. Give its --shape, or --area and --length")
    try:
        flux = SteadyFlux(record, winding, reading.f, args.between, args.B_dc)
    except InputError as error:
        is_of_stretch = "period" in str(error) and "--" not in str(error) and not args.between
        hint = ". The options --f and --between choose the stretch" if is_of_stretch else ""
        raise InputError(f"{table.source}: {error}{hint}") from error
    if len(turns) > 1 and record.v is None and flux.stretch.advised_step:
        flux.warnings.append("The sum of the currents rings with the windings' leakage. Add the first winding's --v")
    notes = [*flux.notes, *_current_notes(record, winding)]
    T_degC = _temperature(args, waveform, flux, notes)
    return _Job(flux, T_degC, winding.area * winding.length if winding else None, [*notes, *table.notes()])


def _rating(model: ModelFile, job: _Job, R_thermal: float | None) -> Rating:
    rating_at, volume = cache(partial(rating_of, LossMaterial.of(model), job.flux)), job.volume
    if not (R_thermal and volume):
        return rating_at(job.T_degC)
    return rating_at(steady_temperature(lambda T_degC: volume * rating_at(T_degC).p_loss, job.T_degC, R_thermal))


def _check_numbers(args: argparse.Namespace) -> None:
    for name in (*_POSITIVE, "B_dc", "T_degC", "T_ambient", "between", "resistance"):
        low = 0.0 if name in _POSITIVE else -273.15 if name.startswith("T") else -math.inf
        if (value := getattr(args, name)) is not None and not np.all((low < np.array(value)) & np.isfinite(value)):
            raise InputError(f"{flag(name)} must be finite" + (f" and above {low:g}" if low > -math.inf else ""))
    if args.R_thermal is None and args.T_ambient is not None:
        raise InputError("--T-ambient needs --R-thermal. For a known core temperature, give --T-degC")
    if args.R_thermal is not None and args.T_degC is not None:
        raise InputError("--R-thermal solves the core's temperature: give the air's with --T-ambient, not --T-degC")
    if args.between and args.data_f:
        raise InputError("--between and --f each set the stretch: give only one of them")


def _of_class(word: str) -> list[str]:
    """The shipped materials whose class has these words, such as ferrite or NiZn ferrite."""
    key = name_key(word).removesuffix("s")
    if not (is_bare(word) and key.isalpha() and len(key) > 2):
        return []
    cells = [each for each in shipped_models() if each.name.startswith("dynamic:")]
    words = {each.name: [each.material_class, *each.material_class.split()] for each in cells}
    return [
        name for name, known in words.items() if key == "all" or key in (name_key(w).removesuffix("s") for w in known)
    ]


def _named(word: str) -> list[str]:
    return _of_class(word) or [f"dynamic:{word}" if is_bare(word) else word]


def _record(waveform: Waveform, turns: np.ndarray, sense_turns: float | None, resistance: float) -> Recording:
    """With all referred to the first winding."""
    t, v, currents = waveform.t, waveform.v, waveform.currents
    if waveform.B is not None:
        return Recording(t, waveform.B)
    if not len(turns):
        raise InputError("a voltage or a current needs the winding's --turns, and --shape or --area and --length")
    if len(turns) != max(len(currents), 1):
        raise InputError(f"--turns has {len(turns)} numbers, for {len(currents)} currents. Give one for each --i")
    if resistance:
        if v is None or not currents:
            raise InputError("--resistance takes its drop out of the voltage, and so needs both --v and --i")
        v = v - resistance * currents[0]
    if v is not None and sense_turns:
        v = v * (turns[0] / sense_turns)
    i = np.dot(turns / turns[0], currents) if currents else None
    return Recording(t, None, v, i, waveform.other_currents)


def _winding(model: ModelFile, record: Recording, turns: np.ndarray, options: dict[str, Any]) -> WoundCore | None:
    if not options.keys() & {"shape", "area", "length"} and record.B is not None:
        return None
    if "shape" not in options and not options.keys() >= {"area", "length"}:
        raise InputError("the core needs a --shape, such as ETD34, or its --area in m² and its --length in m")
    gap_option = gap_option_among(options, flag)
    first = float(turns[0]) if len(turns) else 1.0
    inductance = options.pop("inductance", None) or options.pop("AL", 0.0) * first**2
    sizes = resolve(model, "i", 1, None, None, options | {"turns": first}).parameters
    gapped_core = options if gap_option and not inductance else {}
    return WoundCore(first, float(sizes["area"]), float(sizes["length"]), inductance or None, gapped_core)


def _current_notes(record: Recording, winding: WoundCore | None) -> list[str]:
    if record.i is None or record.v is not None or winding is None or winding.gapped_core:
        return []
    if winding.inductance:
        return ["The flux is L·i, as in a linear inductor."]
    return ["The current drives a core with no gap. For another, give --gap or --inductance."]


def _temperature(args: argparse.Namespace, waveform: Waveform, flux: SteadyFlux, notes: list[str]) -> float:
    """Of the core, or with a thermal resistance of the air."""
    given, column = args.T_ambient if args.R_thermal else args.T_degC, waveform.T_degC
    if given is None and column is not None and not args.R_thermal:
        notes.append("The temperature is the mean of the file's column over the stretch.")
        return mean(*between(waveform.t, column, flux.stretch.start, flux.stretch.end))
    if column is not None:
        notes.append("The file's column of temperatures was not used.")
    if given is None:
        what, option = ("air", "--T-ambient") if args.R_thermal else ("core", "--T-degC")
        notes.append(f"The {what} was taken to be at {TEMPERATURE.start:g} °C. For another temperature, give {option}.")
    return TEMPERATURE.start if given is None else float(given)
