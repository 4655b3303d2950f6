"""From measurements to a fitted HystRNN. Energy models of the same data give its start and teach it inner loops."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.training.data import Measurements
from hystfmu.training.descent import Group, descend, linear_decay, one_thread
from hystfmu.training.families.energy import EnergyCell
from hystfmu.training.families.energy.evidence import Evidence
from hystfmu.training.families.energy.fitting import CENTRE, HISTORY, MEAN_FIELD, NEEDS_MEAN_FIELD, by_particles
from hystfmu.training.families.energy.gathering import gather
from hystfmu.training.families.energy.particles import Particles
from hystfmu.training.families.energy.paths import peak_field, symmetric_loop
from hystfmu.training.families.hystrnn.cell import PARTICLES, HystRNN
from hystfmu.training.families.hystrnn.lessons import SMALLEST_LOOP, Batch, Lesson, Straddles, Teacher, measured
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.settings import Setting

ITERATIONS = 700
ROUND = 10  # Iterations on one batch.
NETWORK_RATE, BANK_RATE = 0.015, 0.05
MOST_MEASURED = 48  # Lessons in a batch.
TEACHER_WEIGHT = 0.4  # Of its mean square error, against that of the data.
AREA_WEIGHT = 0.5  # An error of a loop's area counts as this share of it in B.
STRADDLE_WEIGHT = 50.0  # Of the mean square jump between reversals on either side of a lattice point.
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


def _energy_model(evidence: Evidence, options: FitOptions, **settings: object) -> tuple[EnergyCell, tuple[str, ...]]:
    settings = {name: value for name, value in options.settings.items() if name != NETWORK.name} | settings
    fitted = by_particles(
        evidence, FitOptions(effort=min(options.effort, 1), progress=options.progress, settings=settings)
    )
    assert isinstance(fitted.model, EnergyCell)
    return fitted.model, fitted.notes


@torch.no_grad()
def _with_losses_of(teacher: EnergyCell, evidence: Evidence) -> Evidence:
    """A particle that does not slip in a small loop has no gradient there, so the start must have those loops right."""
    B = teacher.y_peak * torch.tensor(np.geomspace(SMALLEST_LOOP, 0.7, 24))
    W = symmetric_loop(teacher.particles, teacher.linear, peak_field(teacher.particles, teacher.linear, B))[1]
    taught = [(b, w) for b, w in zip(B.tolist(), W.tolist(), strict=True) if w > 0]
    return replace(evidence, losses=evidence.losses + taught, inner=True)


def _first_guess(bank: EnergyCell, options: FitOptions) -> HystRNN:
    """A model that equals `bank`, or the one to start from with the ranges of `bank`."""
    start = options.start
    if not (start is None or (isinstance(start, HystRNN) and bool(start.bank.units) == bool(bank.units))):
        raise InputError("the model to start from must be a hystrnn model of the same quantities as the data")
    # A drive that the hysteresis is narrow against would otherwise cross only a few lattice points.
    knee = max(KNEE * bank.coercivity, bank.x_peak / 2 if bank.units else 0)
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
        self, cell: HystRNN, lessons: list[Lesson], teacher: Teacher, steered: bool, saturation: tuple[float, float]
    ) -> None:
        self.cell, self.lessons, self.teacher = cell, lessons, teacher
        self.start = torch.vstack([cell.bank.chi, cell.bank.omega, cell.bank.a]).detach()
        self.theta = torch.zeros_like(self.start, dtype=torch.float32, requires_grad=True)
        self.network = [*cell.oscillator.parameters(), *cell.Q.parameters()] if steered else []
        self.saturation = saturation
        self.last_error = math.nan

    def _knees(self) -> tuple[Tensor, Tensor, Tensor]:
        values = self.start * self.theta.double().exp()
        saturation = values[1].sum()
        return values[0], values[1] * (saturation.clamp(*self.saturation) / saturation), values[2:]

    def batch(self, *seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        picks = rng.permutation(len(self.lessons))[:MOST_MEASURED]
        data = [replace(self.lessons[n], weight=self.lessons[n].weight * len(self.lessons) / len(picks)) for n in picks]
        return Batch(self.cell, data + self.teacher.lessons(rng, TEACHER_WEIGHT))

    def error(self, batch: Batch) -> Tensor:
        """As a share of the peak."""
        squares, areas = batch(Particles.from_knees(*self._knees()), self.cell.bank.linear.detach())
        return (squares.sum() + TEACHER_WEIGHT * AREA_WEIGHT**2 * areas.square().mean() + 1e-18).sqrt()

    def _draw(self, seed: int, round_number: int) -> None:
        self.present = self.batch(seed, round_number)
        self.straddles = Straddles(self.cell, np.random.default_rng([seed, round_number, 1]))

    def _cost(self, iteration: int) -> Tensor:
        error = self.error(self.present)
        jumps = self.straddles(Particles.from_knees(*self._knees())).square().mean()
        self.last_error = error.item()
        return (error**2 + STRADDLE_WEIGHT * jumps).log() / 2 + HOLD * self.theta.square().mean()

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
        )
        self.cell.bank.assign(*self._knees())


@one_thread()
def fit(data: Measurements, options: FitOptions) -> Fitted:
    steered = NETWORK.read(options.settings)
    evidence = gather(data)
    # Only a magnetic model can have a mean field, which is what makes the default fit the better teacher.
    if evidence.units:
        teacher, notes = _energy_model(evidence, options, particles=PARTICLES)
        bank = teacher
    else:
        teacher, notes = _energy_model(evidence, options)
        evidence = replace(evidence, saturation=(teacher.omega.sum().item(),) * 2)
        bank = _energy_model(_with_losses_of(teacher, evidence), options, particles=PARTICLES, mean_field=False)[0]
        notes = tuple(note for note in notes if note != NEEDS_MEAN_FIELD)
    cell = _first_guess(bank, options).to(options.device)
    lessons = measured(evidence, teacher, cell.knee, HISTORY.read(options.settings))
    _Training(cell, lessons, Teacher(teacher), steered, evidence.saturation).run(options)
    taught = "Between the measured curves it learnt from model-labelled loops, drawn by an energy model"
    return Fitted(cell.cpu(), (*notes, f"{taught} of the same data."))
