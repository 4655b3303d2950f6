"""The particles along a whole path of the field, with no loop over its samples."""

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.particles import Particles
from hystfmu.training.play import play_step


def turning_points(H: Array) -> np.ndarray:
    """The indices of the ends and reversals of a path. Between them it is monotone."""
    moves = np.flatnonzero(np.diff(H))
    reversals = moves[1:][np.diff(np.sign(np.diff(H)[moves])) != 0]
    return np.unique([0, *reversals, len(H) - 1])


def clamp_in_turn(low: Tensor, high: Tensor) -> Tensor:
    """Zero, clamped by each row of bounds (..., steps, particles) in turn.

    Two clamps make one clamp, so a prefix scan needs only log₂(steps) passes.
    """
    bounds = torch.stack([low, high])
    span = 1
    while span < bounds.shape[-2]:
        joined = bounds[..., :-span, :].clamp(*bounds[..., span:, :])
        bounds = torch.cat([bounds[..., :span, :], joined], -2)
        span *= 2
    return torch.zeros_like(low).clamp(*bounds)


def trajectory(H: Tensor, chi: Tensor) -> Tensor:
    """The reversible fields (..., steps, particles) along H (..., steps), from the demagnetised state."""
    return clamp_in_turn(H[..., None] - chi, H[..., None] + chi)


@torch.no_grad()
def respond(cell: EnergyCell, H: Tensor) -> Tensor:
    """The cell's response along H (..., steps), from the demagnetised state."""
    paths = torch.nn.functional.pad(H.reshape(-1, H.shape[-1]), (1, 0))
    if cell.alpha:
        B = _between_reversals(cell, paths)
    else:
        J = cell.particles.polarisation(trajectory(cell.bounded(paths), cell.chi))
        B = cell.linear * paths + cell.offset + J.sum(-1)
    return B[:, 1:].reshape(H.shape)


def _between_reversals(cell: EnergyCell, paths: Tensor) -> Tensor:
    """A mean field is implicit, so only the samples between two reversals are independent."""
    ends = np.unique(np.concatenate([turning_points(path) for path in paths.numpy()])) + 1
    h, pieces = cell.zero_state(len(paths))["h"], []
    for piece in paths.tensor_split(ends[:-1].tolist(), 1):
        x = piece.flatten()
        outputs, state = cell(x, x, x, {}, {"h": h.repeat_interleave(piece.shape[1], 0)})
        h = state["h"].unflatten(0, piece.shape)[:, -1]
        pieces.append(outputs["y"].view_as(piece))
    return torch.cat(pieces, 1)


def symmetric_loop(particles: Particles, linear: Tensor, H_peak: Tensor) -> tuple[Tensor, Tensor]:
    """The peak B and the loss per cycle of the loops between ±H_peak."""
    J = particles.polarisation(play_step(torch.zeros(()), H_peak[..., None], particles.chi))
    return linear * H_peak + J.sum(-1), 4 * (particles.chi * J).sum(-1)


@torch.no_grad()
def peak_field(particles: Particles, linear: Tensor, B_peak: Tensor) -> Tensor:
    """The amplitudes of the field whose loops reach B_peak."""
    high = (B_peak / linear).log()
    low = high - 30
    for _ in range(22):
        middle = (low + high) / 2
        short = symmetric_loop(particles, linear, middle.exp())[0] < B_peak
        low, high = torch.where(short, middle, low), torch.where(short, high, middle)
    return high.exp()
