"""The particles that a HystRNN starts from: those of an energy model, brought down to a smaller number.

In a small loop only the few softest particles slip, and the loss hangs on exactly where each one starts to. No fit
finds them again. So they are copied, and neither trained nor steered: small loops are then the energy model's own.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.evidence import FieldPath, StaticEvidence
from hystfmu.training.families.energy.least_squares import LeastSquares
from hystfmu.training.families.energy.paths import peak_field, respond, symmetric_loop
from hystfmu.training.families.energy.residuals import LossErrors, PathErrors, RoughnessErrors, SaturationError

# Particles are soft if they slip in a loop of this share of the peak. So many of them are copied at most.
SMALL_LOOP, MOST_SOFT = 0.03, 8
# Pinning fields within this factor count as one.
SAME_CHI = 1.03
# The peaks of the loops that the other particles are fitted to, as shares of the widest loop's.
LOOPS = np.linspace(0.1, 1, 10)
# An error of B of 1% of the peak weighs as 10% of the loss, 1% of the saturation, or a roughness of dB/dH of 10%.
LOSS_WEIGHT, SATURATION_WEIGHT, ROUGHNESS_WEIGHT = 0.1, 1.0, 0.1
HOLD, ITERATIONS = 1e-3, 60


@dataclass(frozen=True)
class StartingBank:
    """An explicit energy model, whose first `soft` particles must stay as they are.

    Attributes:
        least_chi: the lowest pinning field that another particle may have, or it would slip in the small loops.
    """

    cell: EnergyCell
    soft: int = 0
    least_chi: float = 0.0


def _merge_with_next(particles: list[Tensor], first: int) -> None:
    """Each particle is a vector of its χ, ω and a."""
    pair = torch.stack(particles[first : first + 2], 1)
    mean = (pair.log() @ (pair[1] / pair[1].sum())).exp()
    mean[1] = pair[1].sum()
    particles[first : first + 2] = [mean]


def _distinct(teacher: EnergyCell, fewest: int) -> list[Tensor]:
    """Its particles, with those of one χ merged. A square loop has many, which would take all the soft places."""
    particles = list(torch.vstack([teacher.chi, teacher.omega, teacher.a]).detach().T[: teacher.count])
    first = 0
    while first + 1 < len(particles) and len(particles) > fewest:
        if particles[first + 1][0] < SAME_CHI * particles[first][0]:
            _merge_with_next(particles, first)
        else:
            first += 1
    return particles


def _merged(particles: list[Tensor], soft: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """χ, ω and a of `count` particles. Light neighbours in χ are merged first, and soft particles never."""
    particles = list(particles)

    def price(first: int) -> float:
        (chi, omega), (next_chi, next_omega) = particles[first][:2], particles[first + 1][:2]
        return float(omega * next_omega / (omega + next_omega) * (next_chi / chi).log())

    while len(particles) > count:
        _merge_with_next(particles, min(range(soft, len(particles) - 1), key=price))
    values = torch.stack(particles, 1)
    return values[0], values[1], values[2:]


@torch.no_grad()
def _symmetric_loops(teacher: EnergyCell) -> StaticEvidence:
    """The teacher's rising branches and its way into saturation against H − centre, and the losses of its loops."""
    particles, linear = teacher.particles, teacher.linear
    B = teacher.y_peak * torch.tensor(np.append(np.geomspace(SMALL_LOOP, 0.5, 20), np.linspace(0.55, 1, 10)))
    W = symmetric_loop(particles, linear, peak_field(particles, linear, B))[1]
    losses = [(peak, loss) for peak, loss in zip(B.tolist(), W.tolist(), strict=True) if loss > 0]

    def path(H: np.ndarray, history: str) -> FieldPath:
        before = H if history == "repeated" else H[:0]
        drive = torch.tensor(np.append(before, H)) + teacher.centre
        return FieldPath(H, respond(teacher, drive).numpy()[len(before) :], history)

    paths = [path(np.geomspace(1, 30, 12) * teacher.x_peak, "demagnetised")]
    peaks = teacher.y_peak * torch.tensor(LOOPS)
    for H_peak in (peak_field(particles, linear, peaks) - teacher.alpha * peaks).tolist():
        paths.append(path(teacher.sweep(H_peak, 61), "repeated"))
    return StaticEvidence(paths, losses)


def reduced_bank(teacher: EnergyCell, count: int, effort: float) -> StartingBank:
    """A magnetic model of `count` particles and no mean field, with the teacher's soft particles and its loops."""
    small = peak_field(teacher.particles, teacher.linear, torch.tensor(SMALL_LOOP * teacher.y_peak))
    particles = _distinct(teacher, count)
    slipping = sum(bool(chi < small) for chi, *_ in particles)
    soft = min(slipping, MOST_SOFT)
    least_chi = particles[soft][0].item()
    cell = EnergyCell(count, teacher.coercivity, teacher.x_range, teacher.y_range, centre=teacher.centre)
    cell.assign(*_merged(particles, soft, count))

    loops, saturation = _symmetric_loops(teacher), teacher.omega.sum().item()
    problem, H = LeastSquares(cell, held=soft), torch.tensor(teacher.sweep(teacher.x_peak, 2001))
    terms = [
        PathErrors(loops, teacher.y_peak),
        LossErrors(loops.losses, LOSS_WEIGHT),
        SaturationError(saturation, saturation, SATURATION_WEIGHT),
        RoughnessErrors(problem.model(problem.theta)[0], H, teacher.y_peak, ROUGHNESS_WEIGHT),
    ]
    problem.solve(terms, HOLD, math.ceil(ITERATIONS * effort))
    cell.assign(*problem.knees())
    cell.chi.data[soft:count].clamp_(min=least_chi)
    # The next particle stands for the soft ones that were not copied, so it must stay as it is too.
    return StartingBank(cell, soft + (slipping > soft), least_chi)
