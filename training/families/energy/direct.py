"""Identification of every χᵢ, ωᵢ and anhysteretic curve."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from hystfmu.spec import MU0
from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.evidence import FieldPath, StaticEvidence
from hystfmu.training.families.energy.least_squares import LeastSquares
from hystfmu.training.families.energy.paths import symmetric_loop
from hystfmu.training.families.energy.prior import inner_loops
from hystfmu.training.families.energy.residuals import (
    MOST_GAIN,
    ErrorTerm,
    GainErrors,
    LossErrors,
    PathErrors,
    RoughnessErrors,
    SaturationError,
)
from hystfmu.training.family import FitOptions

# A spread is what a term may be off by. The term weighs as the paths' own RMS error over its spread.
LOSS_SPREAD = 0.05  # a measured loss
TABLE_SPREAD, TABLE_ROWS = 0.03, 10  # the same among so many, whose errors average out
SATURATION_SPREAD, SATURATION_MARGIN = 0.1, 1.25  # a saturation above this many times the data's peak
CLASS_SPREAD = 0.003  # a saturation outside the bounds of the material's class
TAIL_SPREAD = 0.003  # B on the way from the data's tip to saturation
PRIOR_SPREAD, PRIOR_SPREAD_WITH_DATA = 0.02, 0.15  # B on the prior's loops, without and with measured inner loops
PRIOR_LOSS_SPREAD = 0.1  # the loss of those loops
SLOPE_SPREAD = 0.035  # dB/dH, from its mean nearby
ROUGH_SPREAD, FINE_SPREAD = 30.0, 100.0  # a parameter's logarithm, from its start
# Fröhlich's line for a grain-oriented steel, with 1.84 T at 800 A/m and 1.93 T at 2500 A/m: 1/(J_s − J) in 1/T at no
# field, and its slope. No steel nears saturation sooner.
STEEPEST_TAIL = (2.25, 0.005)
STAGES = 3
# An RMS error at which a fit has gone wrong, unless the data are as noisy.
POOR = 0.02
# The peaks of the prior's loops as shares of the major loop's: those matched in B, and those matched in their loss.
LOOPS, LOSS_LOOPS = np.linspace(0.06, 0.96, 16), np.geomspace(0.003, 0.6, 15)


@dataclass(frozen=True)
class Identified:
    """A fitted cell, and the history that it takes for the paths that had none.

    The errors are RMS shares of the peak, on the data and on the prior's inner loops.
    """

    cell: EnergyCell
    history: str
    error: float
    prior_error: float

    @property
    def misfit(self) -> float:
        """The prior is held to a fifth of the data's standard."""
        return max(self.error, 0.2 * self.prior_error)


@torch.no_grad()
def spread_particles(cell: EnergyCell, evidence: StaticEvidence) -> None:
    """A first guess: a tenth of the particles reversible, and the rest spread about the coercivity."""
    H_c, H_peak, B_peak = cell.coercivity, evidence.amplitude("x"), evidence.response_scale()
    reversible = max(1, cell.count // 10)
    place = np.linspace(0, 1, cell.count - reversible)
    if not evidence.magnetic:
        # Masing's square-root law, as in the prior for steels, beside a linear term that does most of the work.
        chi = H_peak * 0.9 * 0.005 ** (1 - place)
        knee, reach = np.full_like(chi, cell.x_peak), np.geomspace(2, 0.5, reversible)[::-1] * cell.x_peak
        omega = chi**-0.5
        omega *= min(4 * H_c * cell.x_peak / (omega * chi).sum() / H_peak, 4 / omega.sum()) * B_peak
        cell.linear.fill_(0.5 * B_peak / H_peak)
    else:
        top = min(20 * H_c, 0.7 * H_peak)
        middle = min(0.7 * H_c, top / 3)
        chi = middle * np.exp(np.sinh(np.interp(place, [0, 1], [-2, np.arcsinh(2 * np.log(top / middle))])) / 2)
        omega = 1 / (1 + (chi / (2 * H_c)) ** 2)
        omega *= 0.8 * B_peak / omega.sum()
        knee = chi + H_c + cell.alpha * B_peak / 2
        reach = np.geomspace(H_peak, H_c, reversible, endpoint=False)[::-1]
    chi, omega = np.append(np.zeros(reversible), chi), np.append(np.full(reversible, 0.3 * B_peak / reversible), omega)
    cell.assign(*map(torch.tensor, (chi, omega, np.outer([2, 2, 3, 4], np.append(reach, knee)))))


@torch.no_grad()
def _as_switches(cell: EnergyCell, evidence: StaticEvidence) -> EnergyCell:
    """A first guess for a square loop: sharp particles that switch where the loop rises."""
    cell, fields, reversible = deepcopy(cell), evidence.switching_fields(), max(1, cell.count // 10)
    H_c, H_peak, B_peak = cell.coercivity, evidence.amplitude("x"), evidence.response_scale()
    chi = np.interp(np.linspace(0, 1, cell.count - reversible), np.linspace(0, 1, len(fields)), fields).clip(
        min=0.1 * H_c
    )
    knee = np.append(np.geomspace(0.3 * H_c, H_peak, reversible), np.abs(chi - H_c) + np.ptp(chi) / 4 + 0.02 * H_c)
    omega = np.append(np.full(reversible, 0.1 * B_peak / reversible), np.full(len(chi), 0.8 * B_peak / len(chi)))
    cell.assign(*map(torch.tensor, (np.append(np.zeros(reversible), chi), omega, np.outer([6, 3, 2, 2], knee))))
    return cell


def _prior(problem: LeastSquares, H_peak: float) -> StaticEvidence:
    """The inner loops that belong to the present major loop, which is free of the data's noise and asymmetry."""
    H = problem.cell.sweep(H_peak, 801)
    B = PathErrors(StaticEvidence([FieldPath(H, H, "repeated")]), 1.0).response(*problem.model(problem.theta))
    loops, smaller = (inner_loops(H, B.numpy(), problem.cell.alpha, MOST_GAIN, sizes) for sizes in (LOOPS, LOSS_LOOPS))
    return StaticEvidence(loops, [(each.y[-1], 2 * float(np.trapezoid(each.x, each.y))) for each in smaller])


def _tail(problem: LeastSquares, H_peak: float, J_s: float) -> StaticEvidence:
    """The way from the data's tip to a known saturation, by Fröhlich's law: 1/(J_s − J) is linear in H."""
    particles, linear = problem.model(problem.theta)
    near_tip, beyond = H_peak * np.array([0.7, 1.0]), H_peak * np.geomspace(1.3, 100, 12)
    J = symmetric_loop(particles, linear, torch.tensor(near_tip))[0].numpy() - MU0 * near_tip
    before, at_tip = 1 / np.maximum(J_s - J, 1e-3)
    offset, slope = STEEPEST_TAIL
    steepest = max(offset, at_tip - slope * H_peak) + slope * beyond
    line = np.minimum(at_tip + (at_tip - before) / np.ptp(near_tip) * (beyond - H_peak), steepest)
    return StaticEvidence([FieldPath(beyond, J_s - 1 / line + MU0 * beyond, "demagnetised")])


class _Identification:
    """The stages of one fit, for one history of the paths."""

    def __init__(self, cell: EnergyCell, evidence: StaticEvidence, history: str, effort: float) -> None:
        evidence = evidence.with_history(history)
        self.cell, self.evidence, self.history, self.effort = deepcopy(cell), evidence, history, effort
        self.H_peak, self.B_peak = evidence.amplitude("x"), evidence.response_scale()
        self.problem, self.paths = LeastSquares(self.cell), PathErrors(evidence, self.B_peak)
        self.error = self.prior_error = 0.0
        self.smooths = evidence.magnetic and not evidence.is_hard  # a magnet's loop has corners

    def _solve(self, noise: float, spread: float, iterations: int, *prior: ErrorTerm) -> None:
        terms: list[ErrorTerm] = [self.paths, *prior]
        if self.evidence.magnetic:
            low, high = self.evidence.saturation
            terms.append(SaturationError(0.0, max(low, SATURATION_MARGIN * self.B_peak), noise / SATURATION_SPREAD))
            terms.append(SaturationError(low, high, noise / CLASS_SPREAD))
        if self.smooths:
            particles, H = self.problem.model(self.problem.theta)[0], torch.tensor(self.cell.sweep(self.H_peak, 2001))
            terms.append(RoughnessErrors(particles, H, self.B_peak, max(noise, self.error) / SLOPE_SPREAD))
        if self.evidence.losses:
            loss_spread = TABLE_SPREAD if len(self.evidence.losses) >= TABLE_ROWS else LOSS_SPREAD
            terms.append(LossErrors(self.evidence.losses, noise / loss_spread))
        if self.cell.alpha:
            terms.append(GainErrors(torch.tensor(self.cell.sweep(self.H_peak, 300)), self.cell.alpha))
            for paths in (term for term in terms if isinstance(term, PathErrors)):
                paths.amplify(self.problem.model(self.problem.theta)[0], self.cell.alpha)
        self.problem.solve(terms, noise / spread, math.ceil(iterations * self.effort))
        self.error = self.problem.error(self.paths)

    def roughly(self) -> "_Identification":
        # Smoothing dB/dH moves many particles at once, which takes more iterations.
        first, second = (30, 60) if self.smooths else (12, 25)
        self._solve(0.02, ROUGH_SPREAD, first)
        self._solve(min(self.error, 0.005), ROUGH_SPREAD, second)
        return self

    def refine(self, first_guess: bool) -> None:
        """A model that the fit starts from has small loops of its own, which a `first_guess` has not."""
        if not self.evidence.magnetic:
            # With no prior loops, only the first guess fills the gaps in a short record.
            self._solve(min(self.error, 0.005), self.paths.rows**0.5 / 3, 40)
            return
        noise = min(max(self.error, 0.002), 0.004)
        if self.evidence.is_hard:
            self._solve(noise, FINE_SPREAD, 40)
            return
        weight = noise / (
            PRIOR_SPREAD_WITH_DATA if self.evidence.has_inner_loops else max(PRIOR_SPREAD, self.prior_error)
        )
        inner = _prior(self.problem, self.H_peak)
        prior = PathErrors(inner, self.B_peak / weight)
        terms: list[ErrorTerm] = [prior]
        if first_guess and not self.evidence.has_inner_loops:
            # Errors of B hardly see the small loops, whose loss could then be off several times over.
            terms.append(LossErrors(inner.losses, noise / PRIOR_LOSS_SPREAD))
        if J_s := self.evidence.saturation[0]:
            terms.append(PathErrors(_tail(self.problem, self.H_peak, J_s), self.B_peak * TAIL_SPREAD / noise))
        self._solve(noise, FINE_SPREAD, 40, *terms)
        self.prior_error = 0.0 if self.evidence.has_inner_loops else self.problem.error(prior) / weight

    def result(self) -> Identified:
        self.problem.store()
        self.cell.limit_saturation(*self.evidence.saturation)
        if self.cell.alpha:
            # The limit on the gain was soft and sampled. This one makes sure that the slope stays finite.
            H = torch.tensor(self.cell.sweep(10 * self.H_peak, 20001))
            gain = GainErrors(H, self.cell.alpha).gain(self.cell.particles).detach().max()
            self.cell.alpha *= min(1.0, 0.985 / float(gain))
        return Identified(self.cell, self.history, self.error, self.prior_error)


def identify(cell: EnergyCell, evidence: StaticEvidence, histories: Sequence[str], options: FitOptions) -> Identified:
    """Move the particles from where they are to the evidence, under the history that explains it best."""
    stage = "particles, with a mean field" if cell.alpha else "particles"
    fits = (_Identification(cell, evidence, history, options.effort).roughly() for history in histories)
    fit = min(fits, key=lambda each: each.error)
    if (fit.error > POOR or evidence.is_hard) and evidence.magnetic and len(evidence.switching_fields()):
        square = _Identification(_as_switches(cell, evidence), evidence, fit.history, options.effort).roughly()
        fit = min(fit, square, key=lambda each: each.error)
    for done in range(STAGES):
        options.progress(stage, (done + 1) / (STAGES + 1), fit.error)
        fit.refine(first_guess=options.start is None)
    options.progress(stage, 1.0, fit.error)
    return fit.result()
