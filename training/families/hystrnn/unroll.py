"""The cell's response to many drives at once, for training.

The drive alone decides where the cell ticks. So the oscillator runs over all branches side by side, the particles
are followed from reversal to reversal, and the samples in between are evaluated together.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from hystfmu.floats import Array
from hystfmu.training.families.energy.particles import Particles
from hystfmu.training.families.energy.paths import clamp_in_turn, turning_points
from hystfmu.training.families.hystrnn.cell import LATTICE, OVERSHOOT, UNITS, HystRNN, next_shift
from hystfmu.training.play import play_step


def _ticks(H: Array, points: Array, overshoot: float) -> tuple[np.ndarray, np.ndarray]:
    """The anchors in the order of the ticks, from 0 on, and the number of ticks that lie before each sample."""
    lowest = np.searchsorted(points, H - overshoot, "left") - LATTICE
    highest = np.searchsorted(points, H + overshoot, "right") - LATTICE
    anchor, anchors = 0, []
    for low, high in zip((lowest - 1).tolist(), highest.tolist(), strict=True):
        anchor = min(max(anchor, low), high)
        anchors.append(anchor)
    steps = np.diff(anchors, prepend=0)
    return np.append(0, np.repeat(np.sign(steps), np.abs(steps))).cumsum(), np.abs(steps).cumsum()


class Unrolled:
    """Calling it gives the cell's polarisation at every sample of every drive, joined end to end.

    Each drive starts from the demagnetised state. Tables have the shape (drive, tick) or (drive, reversal).
    """

    def __init__(self, cell: HystRNN, drives: Sequence[Array]) -> None:
        self.cell = cell
        device = cell.bank.chi.device

        def table(rows: Sequence[np.ndarray]) -> Tensor:
            return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True).to(device)

        def joined(rows: Sequence[np.ndarray], width: int = 0) -> Tensor:
            """With a width, indices into each drive's row of a table become indices into the flattened table."""
            return torch.as_tensor(np.concatenate([row + width * n for n, row in enumerate(rows)]), device=device)

        points = cell.lattice(torch.arange(-LATTICE, LATTICE + 1, dtype=torch.float64)).numpy()
        fields = [cell.bank.bounded(torch.tensor(drive)).numpy() for drive in drives]
        anchors, counts = zip(*(_ticks(H, points, OVERSHOOT * cell.knee) for H in fields), strict=True)
        self.k, self.side = table(anchors).double(), table([np.diff(k, prepend=0) for k in anchors]).double()
        self.H_tick = cell.lattice(self.k)

        # A branch is a run of ticks in one direction. Row 0 of the oscillator's table holds its state of rest.
        real, number = self.side != 0, torch.arange(self.k.numel(), device=device).view_as(self.k)
        first = real & (self.side != self.side.roll(1, 1))
        starts, depth = number[first], number - (number * first).cummax(1).values
        levels = torch.arange(int((depth * real).max()) + 1, device=device)
        self.branches = (starts + levels[:, None]).clamp(max=self.k.numel() - 1)
        self.after_tick = real * (depth * len(starts) + first.flatten().cumsum(0).view_as(first))
        self.before_tick = ~first * self.after_tick.roll(1, 1)

        # Each sample lies a share `along` of the way from its anchor to the next lattice point on its side.
        self.H, self.tick = joined(fields), joined(counts, self.k.shape[1])
        k, H_anchor = self.k.flatten()[self.tick], self.H_tick.flatten()[self.tick]
        side = torch.where(H_anchor > self.H, -1.0, 1.0)
        self.gap = (cell.lattice(k + side) - H_anchor).abs()[:, None]
        self.along = (self.H - H_anchor).abs()[:, None] / self.gap
        self.before_sample = (side == self.side.flatten()[self.tick]) * self.after_tick.flatten()[self.tick]

        turns = [turning_points(H) for H in fields]
        offsets = np.cumsum([0, *map(len, fields)])
        self.turns = table([turn + offset for turn, offset in zip(turns, offsets, strict=False)])
        last_turn = [
            np.searchsorted(turn, np.arange(len(H)), "right") - 1 for turn, H in zip(turns, fields, strict=True)
        ]
        self.last_turn = joined(last_turn, self.turns.shape[1])

        # The reversal from which the drive comes to each tick. Counted from 1, since 0 is the demagnetised state.
        leading = [
            np.append(0, last + 1)[np.searchsorted(count, np.arange(len(k)))]
            for last, count, k in zip(last_turn, counts, anchors, strict=True)
        ]
        self.turn_before_tick = table(leading)[..., None]

    def _wanted_shifts(self, particles: Particles) -> Tensor:
        cell = self.cell
        with torch.no_grad():
            H_turn, chi = self.H[self.turns, None], particles.chi
            at_turns = pad(clamp_in_turn(H_turn - chi, H_turn + chi), (0, 0, 1, 0))
            twin = play_step(at_turns.take_along_dim(self.turn_before_tick, 1), self.H_tick[..., None], chi)
            inputs = cell.network_input(self.k, self.side, twin, particles).flatten(0, 1)[self.branches]
        y = z = inputs.new_zeros(inputs.shape[1], UNITS)
        positions = [inputs.new_zeros(1, UNITS)]
        for u in inputs:
            y, z = cell.oscillator(u, y, z)
            positions.append(y)
        return cell.wanted_shift(torch.cat(positions), particles.chi)

    def __call__(self, particles: Particles) -> Tensor:
        wanted = self._wanted_shifts(particles)
        shifts = [self.H.new_zeros(len(self.k), len(particles.chi))]
        for target, gap in zip(wanted[self.before_tick.T[1:]], self.H_tick.diff().abs().T[..., None], strict=True):
            shifts.append(next_shift(shifts[-1], target, gap))
        shift = torch.stack(shifts, 1).flatten(0, 1)[self.tick]
        chi = particles.chi + torch.lerp(shift, next_shift(shift, wanted[self.before_sample], self.gap), self.along)
        H_turn, chi_turn = self.H[self.turns, None], chi[self.turns]
        h = clamp_in_turn(H_turn - chi_turn, H_turn + chi_turn).flatten(0, 1)[self.last_turn]
        return particles.polarisation(play_step(h, self.H[:, None], chi)).sum(-1)
