"""From measurements to a fitted HystRNN. An energy model of the same data gives its start and labels inner loops."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.training.data import Measurements
from hystfmu.training.descent import Group, descend, linear_decay, one_thread
from hystfmu.training.families.energy import EnergyCell
from hystfmu.training.families.energy.evidence import StaticEvidence
from hystfmu.training.families.energy.fitting import CENTRE, HISTORY, MEAN_FIELD, NEEDS_MEAN_FIELD, by_particles
from hystfmu.training.families.energy.gathering import gather_evidence
from hystfmu.training.families.energy.particles import Particles
from hystfmu.training.families.energy.residuals import RoughnessErrors
from hystfmu.training.families.hystrnn.bank import ROUGHNESS_WEIGHT, StartingBank, reduced_bank
from hystfmu.training.families.hystrnn.cell import PARTICLES, HystRNN
from hystfmu.training.families.hystrnn.curves import (
    BatchErrors,
    LoopLabeller,
    ReversalPenalty,
    TrainingCurve,
    measured_curves,
)
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.settings import Setting

ITERATIONS = 700
ROUND = 10  # Iterations on one batch.
NETWORK_RATE, BANK_RATE = 0.015, 0.05
MOST_MEASURED = 48  # Curves in a batch.
TEACHER_WEIGHT = 0.4  # Of its mean square error, against that of the data.
AREA_WEIGHT = 0.5  # An error of a loop's area counts as this share of it in B.
REVERSAL_WEIGHT = 50.0  # Of the mean square jump between reversals on either side of a lattice point.
HOLD = 0.05  # Keeps the bank near its start, where the data leaves it open.
KNEE = 2.0  # In coercivities.

NETWORK = Setting(
    "network", "false holds the pinning fields constant, to show what the network adds", True, (True, False)
)
SETTINGS = (
    CENTRE,
    HISTORY,
    replace(MEAN_FIELD, help="whether the energy model that teaches it has a mean field"),
    NETWORK,
)


def _energy_model(
    evidence: StaticEvidence, options: FitOptions, **settings: object
) -> tuple[EnergyCell, tuple[str, ...]]:
    settings = {name: value for name, value in options.settings.items() if name != NETWORK.name} | settings
    fitted = by_particles(
        evidence, FitOptions(effort=min(options.effort, 1), progress=options.progress, settings=settings)
    )
    assert isinstance(fitted.model, EnergyCell)
    return fitted.model, fitted.notes


def _first_guess(bank: EnergyCell, options: FitOptions) -> HystRNN:
    """A model that equals `bank`, or the one to start from with the ranges of `bank`."""
    start = options.start
    if not (start is None or (isinstance(start, HystRNN) and start.bank.magnetic == bank.magnetic)):
        raise InputError("the model to start from must be a hystrnn model of the same quantities as the data")
    # A drive that the hysteresis is narrow against would otherwise cross only a few lattice points.
    knee = max(KNEE * bank.coercivity, 0 if bank.magnetic else bank.x_peak / 2)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        cell = HystRNN(start.knee if start else knee, **bank.config)
    if start:
        cell.load_state_dict(start.state_dict())
    else:
        cell.bank.load_state_dict(bank.state_dict())
        for parameter in cell.Q.parameters():
            parameter.data.zero_()
    return cell


class _Training:
    """Descent on the network's weights and on θ, the logarithms of the factors on the bank's χ, ω and a."""

    def __init__(
        self,
        cell: HystRNN,
        bank: StartingBank,
        curves: list[TrainingCurve],
        labeller: LoopLabeller,
        steered: bool,
        saturation: tuple[float, float],
    ) -> None:
        self.cell, self.curves, self.labeller, self.saturation = cell, curves, labeller, saturation
        self.soft, self.least_chi = bank.soft, bank.least_chi
        self.start = torch.vstack([cell.bank.chi, cell.bank.omega, cell.bank.a]).detach()
        self.theta = torch.zeros_like(self.start[:, self.soft :], dtype=torch.float32, requires_grad=True)
        self.network = [*cell.oscillator.parameters(), *cell.Q.parameters()] if steered else []
        self.last_error = math.nan
        H = torch.tensor(cell.bank.sweep(cell.bank.x_peak, 2001), device=self.start.device)
        self.roughness = RoughnessErrors(cell.bank.particles, H, cell.bank.y_peak, ROUGHNESS_WEIGHT)

    def _knees(self) -> tuple[Tensor, Tensor, Tensor]:
        """χ, ω and a. The trained particles make up the saturation that the soft ones leave."""
        soft, trained = self.start[:, : self.soft], self.start[:, self.soft :] * self.theta.double().exp()
        of_soft, of_trained = soft[1].sum(), trained[1].sum()
        omega = trained[1] * ((of_soft + of_trained).clamp(*self.saturation) - of_soft) / of_trained
        values = torch.hstack([soft, torch.vstack([trained[0].clamp(min=self.least_chi), omega, trained[2:]])])
        return values[0], values[1], values[2:]

    def _unsteer_soft_particles(self) -> None:
        for weights in self.cell.Q.parameters():
            weights.data[: self.soft] = 0

    def batch(self, *seed: int) -> BatchErrors:
        rng = np.random.default_rng(seed)
        picks = rng.permutation(len(self.curves))[:MOST_MEASURED]
        data = [replace(self.curves[n], weight=self.curves[n].weight * len(self.curves) / len(picks)) for n in picks]
        return BatchErrors(self.cell, data + self.labeller.curves(rng, TEACHER_WEIGHT))

    def error(self, batch: BatchErrors) -> Tensor:
        """As a share of the peak."""
        squares, areas = batch(Particles.from_knees(*self._knees()), self.cell.bank.linear.detach())
        return (squares.sum() + TEACHER_WEIGHT * AREA_WEIGHT**2 * areas.square().mean() + 1e-18).sqrt()

    def _draw(self, seed: int, round_number: int) -> None:
        self.present = self.batch(seed, round_number)
        self.reversal_penalty = ReversalPenalty(self.cell, np.random.default_rng([seed, round_number, 1]))

    def _cost(self, iteration: int) -> Tensor:
        error = self.error(self.present)
        particles, bank = Particles.from_knees(*self._knees()), self.cell.bank
        penalty = REVERSAL_WEIGHT * self.reversal_penalty(particles).square().mean()
        if bank.magnetic:
            penalty = penalty + self.roughness(particles, bank.linear.detach()).square().sum()
        self.last_error = error.item()
        return (error**2 + penalty).log() / 2 + HOLD * self.theta.square().mean()

    def run(self, options: FitOptions) -> None:
        rounds = math.ceil(ITERATIONS * options.effort / ROUND)
        # A model that is already close would be shaken out of place by the full rates.
        bank_rate = min(BANK_RATE, 5 * self.error(self.batch(options.seed)).item())
        descend(
            "oscillator",
            [Group([self.theta], bank_rate), Group(self.network, min(NETWORK_RATE, 5 * bank_rate))],
            self._cost,
            rounds * ROUND,
            options,
            schedule=linear_decay(warm_up=20),
            error=lambda: self.last_error,
            rounds=rounds,
            before_round=lambda number: self._draw(options.seed, number),
            after_step=self._unsteer_soft_particles,
        )
        self.cell.bank.assign(*self._knees())


@one_thread()
def fit(data: Measurements, options: FitOptions) -> Fitted:
    steered = NETWORK.read(options.settings)
    evidence = gather_evidence(data)
    # Only a magnetic model can have a mean field, which is what makes the default fit the better teacher.
    if not evidence.magnetic:
        teacher, notes = _energy_model(evidence, options, particles=PARTICLES)
        bank = StartingBank(teacher)
    else:
        teacher, notes = _energy_model(evidence, options)
        evidence = replace(evidence, saturation=(teacher.omega.sum().item(),) * 2)
        bank = reduced_bank(teacher, PARTICLES, min(options.effort, 1))
        notes = tuple(note for note in notes if note != NEEDS_MEAN_FIELD)
    cell = _first_guess(bank.cell, options).to(options.device)
    if options.start:  # it has small loops of its own
        bank = StartingBank(cell.bank)
    curves = measured_curves(evidence, teacher, cell.knee, HISTORY.read(options.settings))
    _Training(cell, bank, curves, LoopLabeller(teacher), steered, evidence.saturation).run(options)
    taught = "Between the measured curves it learnt from model-labelled loops, drawn by an energy model"
    return Fitted(cell.cpu(), (*notes, f"{taught} of the same data."))
