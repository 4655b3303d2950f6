"""From measurements to a fitted cell: which identification, and whether the material needs a mean field."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hystfmu.errors import InputError
from hystfmu.training.data import Measurements
from hystfmu.training.descent import one_thread
from hystfmu.training.families.energy import direct, neural
from hystfmu.training.families.energy.cell import PARTICLES, EnergyCell
from hystfmu.training.families.energy.densities import DENSITIES, DensitySearch
from hystfmu.training.families.energy.evidence import HISTORIES, StaticEvidence
from hystfmu.training.families.energy.gathering import gather_evidence
from hystfmu.training.families.energy.particles import POWERS
from hystfmu.training.families.energy.paths import respond
from hystfmu.training.families.energy.swarm import refine, swarm
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.settings import Setting

# A mean field makes the step implicit and several times dearer, so a fit this close goes without.
GOOD_ENOUGH = 0.005
MEAN_FIELD_GAIN = 0.94
NEEDS_MEAN_FIELD = "The loops need a mean field, so there is no vector form: for that, fit with mean_field=false."
# RMS errors over the peak at which a fit has failed. A trial at less effort than this is not judged.
DENSITY_FAILS, PARTICLES_FAIL, JUDGED_EFFORT = 0.05, 0.15, 0.25

METHOD = Setting(
    "method",
    "particles fits every χ, ω and curve, and the others a density",
    "particles",
    choices=("particles", "swarm", "neural", "neural-bfgs"),
)
COUNT = Setting("particles", "how many pseudo-particles", PARTICLES, kind=int, limits=(4, 128))
MEAN_FIELD: Setting[str | bool] = Setting(
    "mean_field", "auto adds one where the fit needs it. Such a model has no vector form", "auto", ("auto", True, False)
)
CENTRE: Setting[str | bool] = Setting(
    "centre", "auto keeps a field offset of the loops where it matters", "auto", ("auto", False)
)
HISTORY = Setting("history", "what came before a record that starts off the origin", "auto", ("auto", *HISTORIES))
DENSITY = Setting("density", "of the pinning field, for the methods that use one", "gumbel", tuple(DENSITIES))
ANHYSTERETIC: Setting[Sequence[float] | None] = Setting(
    "anhysteretic",
    "[J_s,a1,a2,a4,a8] in T and A/m, where a density's shared curve is known and need not be fitted",
    None,
    limits=(1e-30, 1e30),
    count=1 + len(POWERS),
)
SETTINGS = (METHOD, COUNT, MEAN_FIELD, CENTRE, HISTORY, DENSITY, ANHYSTERETIC)


def _histories(evidence: StaticEvidence, settings: Mapping[str, Any]) -> Sequence[str]:
    history = HISTORY.read(settings)
    if history != "auto":
        return [history]
    return HISTORIES if any(path.history is None for path in evidence.paths) else HISTORIES[:1]


def _new_cell(evidence: StaticEvidence, count: int, centre: float = 0.0, alpha: float = 0.0) -> EnergyCell:
    ranges = evidence.span("x"), evidence.span("y")
    return EnergyCell(count, evidence.coercivity(), *ranges, evidence.units, centre, alpha)


def _mean_field(evidence: StaticEvidence) -> float:
    """The α that takes the steepness out of the loops, up to a few coercivities at the peak."""
    most = 3 * evidence.coercivity() / evidence.amplitude("y")
    return min(most, MEAN_FIELD_GAIN / (1 - MEAN_FIELD_GAIN) / max(evidence.steepest(), 1e-30))


def _every_particle(evidence: StaticEvidence, options: FitOptions) -> direct.Identified:
    settings, start = options.settings, options.start
    if not (start is None or (isinstance(start, EnergyCell) and start.magnetic == evidence.magnetic)):
        raise InputError("the model to start from must be an energy model of the same quantities as the data")
    centre = evidence.field_offset() if CENTRE.read(settings) else 0.0
    mean_field, histories = MEAN_FIELD.read(settings), _histories(evidence, settings)

    def fitted(alpha: float) -> direct.Identified:
        cell = _new_cell(evidence, start.count if start else COUNT.read(settings), centre, alpha)
        effective = evidence.effective(centre, alpha)
        if start:
            cell.load_state_dict(start.state_dict())
        else:
            direct.spread_particles(cell, effective)
        return direct.identify(cell, effective, histories, options)

    if not evidence.magnetic:
        return fitted(0.0)
    if mean_field != "auto":
        return fitted(_mean_field(evidence) if mean_field else 0.0)
    if start:
        return fitted(start.alpha)
    explicit = fitted(0.0)
    if explicit.misfit <= GOOD_ENOUGH:
        return explicit
    implicit = fitted(_mean_field(evidence))
    return implicit if implicit.misfit < 0.7 * explicit.misfit else explicit


def _check_misfit(error: float, most: float, cure: str) -> None:
    if not error <= most:
        raise InputError(f"the fit failed: its RMS error of B is {error:.0%} of the peak. Check the data, or {cure}")


def by_particles(evidence: StaticEvidence, options: FitOptions) -> Fitted:
    result = _every_particle(evidence, options)
    if evidence.magnetic and options.effort >= JUDGED_EFFORT:
        _check_misfit(result.error, PARTICLES_FAIL, "fit the family dynamic if they depend on the rate")
    cell, notes = result.cell, list(evidence.notes)
    if not cell.magnetic:
        evidence = evidence.with_history(result.history)
        drives = (torch.tensor(np.append(evidence.lead_in(path), path.x)) for path in evidence.paths)
        misses = [
            (path.y - respond(cell, x).numpy()[-len(path.y) :]).mean()
            for path, x in zip(evidence.paths, drives, strict=True)
        ]
        cell.offset.data += np.mean(misses)
    elif not evidence.has_inner_loops:
        law = "rest on the major loop alone" if evidence.is_hard else "are model-labelled, by Steinmetz's law"
        notes.append(f"Inner loops are unmeasured. They {law}.")
    if cell.alpha:
        notes.append(NEEDS_MEAN_FIELD)
    if cell.centre:
        notes.append(
            f"The loops are centred on H = {cell.centre:.3g} A/m, and so is the scalar model. "
            "If that is the instrument's offset, fit with centre=false."
        )
    return Fitted(cell, tuple(notes))


def density_cell(
    evidence: StaticEvidence, search: DensitySearch, point: torch.Tensor, count: int = PARTICLES
) -> EnergyCell:
    """The model at a point of a search, with any number of particles."""
    cell = _new_cell(evidence, count + 1)
    cell.assign(*search.knees(point, search.place(point, count)))
    cell.limit_saturation(0.0, evidence.saturation[1])
    return cell


def _by_density(evidence: StaticEvidence, options: FitOptions, method: str) -> Fitted:
    settings = options.settings
    if not evidence.magnetic or options.start:
        raise InputError(f"method={method} fits B against H, and from no other model: use method=particles")
    name, count = DENSITY.read(settings), COUNT.read(settings)
    samples = evidence.with_history(_histories(evidence, settings)[0]).thinned(neural.INPUTS)
    search, notes = DensitySearch(samples, name, ANHYSTERETIC.read(settings)), []
    if method == "swarm":
        point = swarm(search, options)
    else:
        networks, error, nearest = neural.train_identifier(search, options)
        point = networks.identify(search.paths.y)
        notes.append(f"On unseen models the networks err by {error:.2%} of each parameter's range.")
        if search.known is None:
            # Many curves and densities give the same response, and networks answer with their mean, which does not.
            point = min((refine(search, each, options) for each in (point, *nearest)), key=search.misfit)
            notes.append("The anhysteretic curve is not given, so BFGS refined the networks' answer.")
        elif method == "neural-bfgs":
            point = refine(search, point, options)
    _check_misfit(search.misfit(point), DENSITY_FAILS, "use method=particles")
    found = ", ".join(f"({location:.6g}, {scale:.6g})" for location, scale in search.parameters(point).view(-1, 2))
    notes.append(f"The pinning fields have the {name} density with (location, scale) = {found} A/m.")
    return Fitted(density_cell(evidence, search, point, count), tuple(notes))


@one_thread()
def fit(data: Measurements, options: FitOptions) -> Fitted:
    method, evidence = METHOD.read(options.settings), gather_evidence(data)
    return by_particles(evidence, options) if method == "particles" else _by_density(evidence, options, method)
