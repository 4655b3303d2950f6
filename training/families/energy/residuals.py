"""The errors that a fit minimises.

Each takes either one set of particles or a copy for each of its rows. With copies, a single backward pass of
automatic differentiation yields the whole Jacobian.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hystfmu.training.families.energy.evidence import StaticEvidence
from hystfmu.training.families.energy.particles import POWERS, Particles, slips
from hystfmu.training.families.energy.paths import clamp_in_turn, peak_field, symmetric_loop, turning_points
from hystfmu.training.play import play_step

# The limit on α·dJ/dH. At 1 the mean field would make the slope infinite.
MOST_GAIN = 0.96
# dB/dH should hardly bend while B moves by this share of its peak to either side.
SMOOTH_MOVE = 0.02
# A particle's slope is highest at h = 0, or about so many of its narrowest knees to either side.
PEAK_PLACES = (-0.7, 0.0, 0.7)


class ErrorTerm(ABC):
    """Rows of weighted errors."""

    rows: int

    @abstractmethod
    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        """The errors of these particles, beside a term of this slope."""

    def mix(self, columns: Tensor) -> Tensor:
        """A linear map across the rows, for the errors and their Jacobian alike."""
        return columns


class PathErrors(ErrorTerm):
    """The errors of the response along paths. Their sum of squares is the mean square error over `scale`²."""

    def __init__(self, evidence: StaticEvidence, scale: float) -> None:
        paths = evidence.paths
        turns: list[float] = []
        starts, last_turn = [], []
        for path in paths:
            drive = np.concatenate([[0.0], evidence.lead_in(path), path.x])
            indices = turning_points(drive)
            starts.append(len(turns))
            last_turn.append(len(turns) + np.searchsorted(indices, np.arange(len(drive) - len(path.x), len(drive))) - 1)
            turns.extend(drive[indices])
        self.turns = torch.tensor(turns, dtype=torch.float64)[:, None]
        # A particle without friction at zero field is demagnetised, so all paths make one chain.
        self.friction = torch.ones_like(self.turns).index_fill(0, torch.tensor(starts), 0.0)
        self.last_turn = torch.tensor(np.concatenate(last_turn))
        self.x = torch.tensor(np.concatenate([path.x for path in paths]), dtype=torch.float64)
        self.y = torch.tensor(np.concatenate([path.y for path in paths]), dtype=torch.float64)
        self.rows = len(self.x)

        lengths = torch.tensor([len(path.x) for path in paths])
        weights, unknown_zero = torch.tensor(
            [(path.weight, path.unknown_zero) for path in paths], dtype=torch.float64
        ).T
        self.path = torch.repeat_interleave(lengths)
        self.weight = (weights / (scale * (lengths * len(paths)).double().sqrt()))[self.path]
        self.amplified = self.weight
        self.unknown_zero = (unknown_zero / lengths)[:, None]

    def fields(self, chi: Tensor) -> Tensor:
        """The reversible fields (..., rows, particles) for pinning fields (..., 1, particles)."""
        return play_step(self._remembered(chi), self.x[:, None], chi)

    def _remembered(self, chi: Tensor) -> Tensor:
        reach = self.friction * chi
        return clamp_in_turn(self.turns - reach, self.turns + reach)[..., self.last_turn, :]

    def response(self, particles: Particles, linear: Tensor) -> Tensor:
        chi = particles.chi
        shared = chi.detach().reshape(-1, chi.shape[-1])[0]
        h = self._remembered(shared)
        if chi.requires_grad:
            # A particle rests at an old reversal of the field plus or minus χ, or still at zero.
            nudge = 1e-6 * shared + 1e-12 * self.turns.abs().max()
            side = ((self._remembered(shared + nudge) - h) / nudge).round()
            h = h + side * (chi - shared)
        return linear * self.x + particles.polarisation(play_step(h, self.x[:, None], chi)).sum(-1)

    def amplify(self, particles: Particles, alpha: float) -> None:
        """Weigh each error as the mean field's feedback will enlarge it."""
        h = self.fields(particles.chi)
        slope = (particles.permeabilities(h.abs())[1] * slips(self.x[:, None] - h, particles.chi)).sum(-1)
        self.amplified = self.weight / (1 - (alpha * slope).clamp(max=MOST_GAIN))

    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        return self.amplified * (self.response(particles, linear) - self.y)

    def mix(self, columns: Tensor) -> Tensor:
        if not self.unknown_zero.any():
            return columns
        sums = columns.new_zeros(len(self.unknown_zero), columns.shape[1]).index_add(0, self.path, columns)
        return columns - (self.unknown_zero * sums)[self.path]


class LossErrors(ErrorTerm):
    """The relative errors of the loss per cycle at given peaks of B."""

    def __init__(self, losses: Sequence[tuple[float, float]], weight: float) -> None:
        self.B, self.W = torch.tensor(losses, dtype=torch.float64).T
        self.rows = len(losses)
        self.weight = weight / self.rows**0.5

    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        H = peak_field(particles, linear, self.B)
        with torch.no_grad():
            h = H[:, None] - particles.chi
            slope = linear + (particles.permeabilities(h.abs())[1] * (h > 0)).sum(-1)
        # One Newton step carries the derivative of the peak field.
        H = H + (self.B - symmetric_loop(particles, linear, H)[0]) / slope
        return self.weight * ((symmetric_loop(particles, linear, H)[1] / self.W + 0.01) / 1.01).log()


class SaturationError(ErrorTerm):
    """How far the saturation polarisation lies outside its bounds."""

    rows = 1

    def __init__(self, low: float, high: float, weight: float) -> None:
        self.low, self.high, self.weight = low, high, weight

    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        saturation = particles.omega.sum(-1)
        return self.weight * (saturation / saturation.clamp(self.low, self.high)).log().reshape(1)


class GainErrors(ErrorTerm):
    """How far the mean field's gain α·dJ/dH exceeds its limit. No path is steeper than the major loop."""

    def __init__(self, H: Tensor, alpha: float) -> None:
        self.H, self.alpha, self.rows = H[:, None], alpha, len(H)

    def gain(self, particles: Particles) -> Tensor:
        return self.alpha * particles.permeabilities((self.H - particles.chi).abs())[1].sum(-1)

    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        return 0.1 * (self.gain(particles) - MOST_GAIN).relu()


class RoughnessErrors(ErrorTerm):
    """How far dB/dH on the major loop departs from its mean nearby, wherever a particle could add a spike to it.

    Errors of B hardly see such a spike, but under a current it is a spike of the voltage.

    Args:
        particles, H: the present ones, and fields along their major loop. They give its steepest slope.
    """

    def __init__(self, particles: Particles, H: Tensor, B_peak: float, weight: float) -> None:
        count = len(particles.chi)
        self.rows = count * len(PEAK_PLACES)
        self.own = torch.eye(count, dtype=H.dtype, device=H.device).repeat(len(PEAK_PLACES), 1)
        self.places = H.new_tensor(PEAK_PLACES).repeat_interleave(count)
        self.B_move, self.weight = SMOOTH_MOVE * B_peak, weight / self.rows**0.5
        J = self._rising_branch(particles, H).detach().cpu().numpy()
        levels = np.linspace(J[0], J[-1], 21)
        self.steepest = float((np.diff(levels) / np.diff(np.interp(levels, J, H.cpu().numpy()))).max())

    @staticmethod
    def _rising_branch(particles: Particles, H: Tensor) -> Tensor:
        return particles.polarisation(H[:, None] - particles.chi).sum(-1)

    def __call__(self, particles: Particles, linear: Tensor) -> Tensor:
        knees = torch.stack([(self.own * c).sum(-1) ** (-1 / k) for c, k in zip(particles.c, POWERS, strict=True)])
        H = (self.own * particles.chi).sum(-1) + self.places * knees.amin(0)
        slope = linear + particles.permeabilities((H[:, None] - particles.chi).abs())[1].sum(-1)
        # The window widens where the loop is flatter, but a spike must not narrow it.
        reach = self.B_move / (self.steepest * slope.clamp(max=self.steepest)).sqrt()
        rise = self._rising_branch(particles, H + reach) - self._rising_branch(particles, H - reach)
        return self.weight * (slope / (linear + rise / (2 * reach))).log()
