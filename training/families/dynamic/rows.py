"""Periodic rows, reduced to what a training step needs, and the cell's loss and field on them.

Each row keeps a few interleaved sets of instants. A step draws one set, so over time the network meets the whole path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import resample_poly
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.spec import ROOM_DEGC
from hystfmu.training.data import Periods
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import Coefficients
from hystfmu.training.families.dynamic.histories import Instants, moving_field, steady_history, steady_stops

SETS, POINTS = 4, 16
MOST_SAMPLES = 256
BLOCK = 2048
# The largest of POINTS samples of a sine falls short of its peak by this factor, in the mean.
SAMPLED_PEAK = 1 - (np.pi / POINTS) ** 2 / 6


class SampledRows(NamedTuple):
    """What was not measured is NaN.

    Attributes:
        instants, branch, H: (rows, SETS, POINTS, ...), with the waveform centred on zero. `branch` is 1 from the
            bottom of the period to its top, and −1 on the way back.
        minor_stops, minor_friction: what minor loops add to the stops and to their friction in a single loop,
            as found at the offset with which the row starts.
        path, time: the weights of those instants in an integral over |dB|, and in a mean over time.
        damping: as `DynamicCell.damping`, for a period.
        mean, centre: the mean of the centred waveform, and the offset that the row has, in T. Where `H_dc` is known,
            the offset follows the cell through the training.
    """

    instants: Tensor
    branch: Tensor
    minor_stops: Tensor
    H: Tensor
    path: Tensor
    time: Tensor
    minor_friction: Tensor
    damping: Tensor
    amplitude: Tensor
    mean: Tensor
    centre: Tensor
    T: Tensor
    H_dc: Tensor
    H_peak: Tensor
    energy: Tensor

    @classmethod
    def join(cls, parts: Sequence["SampledRows"]) -> "SampledRows":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def drawn(self, rows: Tensor, sets: Tensor) -> "SampledRows":
        """These rows, each with one of its sets of instants."""
        sampled = (each.flatten(0, 1).index_select(0, rows * SETS + sets) for each in self[:6])
        return SampledRows(*sampled, *(each.index_select(0, rows) for each in self[6:]))


class SteadyLoop(NamedTuple):
    """A single loop that was reached from rest. Each entry is (2, rows, ...): for its top, and for its bottom."""

    tips: Tensor
    pulled: Tensor
    stops_at_tips: Tensor

    @classmethod
    def of(cls, cell: DynamicCell, centre: Tensor, amplitude: Tensor) -> "SteadyLoop":
        tips = centre + torch.stack([amplitude, -amplitude])
        pulled = cell.static.pull(tips, tips)
        middle, half = pulled.mean(0), torch.minimum((pulled[0] - pulled[1]) / 2, cell.static.r)
        # A stop that the swing does not move is left where the first rise to the bias took it.
        slack = cell.static.r - half
        return cls(tips, pulled, middle.clamp(-slack, slack) + torch.stack([half, -half]))

    def stops(self, cell: DynamicCell, B: Tensor, branch: Tensor) -> Tensor:
        from_top, from_bottom = (self.stops_at_tips - self.pulled)[:, :, None]
        z = cell.static.pull(B, B) + torch.where(branch > 0, from_bottom, from_top)
        return z.clamp(-cell.static.r, cell.static.r)

    def friction(self, cell: DynamicCell) -> Tensor:
        slip = (self.pulled[0] - self.pulled[1] - 2 * cell.static.r).clamp(min=0.0)
        return cell.static.friction(self.tips, torch.stack([slip, -slip])).sum(0)


def _thin(waves: Array) -> Array:
    if waves.shape[1] <= MOST_SAMPLES:
        return waves
    return resample_poly(waves, MOST_SAMPLES, waves.shape[1], axis=1, padtype="wrap")


def rows_of(cell: DynamicCell, table: Periods, rng: torch.Generator) -> SampledRows:
    blocks = np.array_split(np.arange(len(table)), -(-len(table) // BLOCK))
    return SampledRows.join([_reduced(cell, table.rows(block), rng) for block in blocks])


def _reduced(cell: DynamicCell, table: Periods, rng: torch.Generator) -> SampledRows:
    def column(values: Array | None) -> Tensor:
        return torch.tensor(np.full(len(table), np.nan) if values is None else values).to(cell.static.r)[:, None]

    wave = column(_thin(table.B)).mT
    top, bottom = wave.amax(1), wave.amin(1)
    amplitude, middle = (top - bottom) / 2, (top + bottom) / 2
    B, dt = wave - middle[:, None], 1 / (column(table.f)[:, None] * wave.shape[1])
    moves, centre = steady_history(cell, B, dt), middle + column(table.B_dc).nan_to_num()
    placed, distance = B + centre[:, None], moves.dB.abs()
    z = steady_stops(cell, placed)
    z_before, loop = z.roll(1, 1), SteadyLoop.of(cell, centre, amplitude)
    friction = cell.static.friction(placed, z_before + cell.static.pull(placed, moves.dB) - z).sum(1)

    # The loss wants instants that are even along the path. A mean or a peak of H wants them even in time.
    needs_mean = table.H is not None or table.H_dc.any()
    by_time = 1.0 if table.H_peak is not None else 0.25 if needs_mean else 0.01
    density = (1 - by_time) * distance / distance.sum(1, keepdim=True) + by_time / B.shape[1]
    jitter = torch.rand(len(B), 1, generator=rng).to(B)
    places, covered = (torch.arange(SETS * POINTS).to(B) + jitter) / (SETS * POINTS), density.cumsum(1)
    step = torch.searchsorted(covered[..., 0].contiguous(), places).clamp(max=B.shape[1] - 1)[..., None]
    chosen, density, covered = moves.moves(step), *(x.take_along_dim(step, 1) for x in (density, covered))
    share = (1 - (covered - places[..., None]) / density).clamp(0.0, 1.0)
    B_at, lowest, highest = chosen.B + share * chosen.dB + centre[:, None], B.argmin(1, True), B.argmax(1, True)
    stops = cell.static.slide(z_before.take_along_dim(step, 1), cell.static.pull(B_at, share * chosen.dB))
    branch = torch.where((step - 1 - lowest) % B.shape[1] < (highest - lowest) % B.shape[1], 1.0, -1.0)
    H = torch.full_like(B, np.nan) if table.H is None else column(_thin(table.H)).mT
    H = H.roll(1, 1).take_along_dim(step, 1).lerp(H.take_along_dim(step, 1), share)

    def in_sets(x: Tensor) -> Tensor:
        return x.unflatten(1, (POINTS, SETS)).transpose(1, 2).contiguous()

    # Each set is scaled to be exact for a field that grows as the root of the rate.
    time, sampled = in_sets(1 / density), in_sets(chosen.dB.abs())
    path = time * sampled
    path *= distance.pow(1.5).sum(1)[..., None, None] / (path * sampled.sqrt()).sum(2, keepdim=True).clamp(min=1e-30)
    H_dc = np.where((table.H_dc == 0) | (table.B_dc is not None), np.nan, table.H_dc)
    return SampledRows(
        instants=in_sets(chosen.instants(cell, share).packed()),
        branch=in_sets(branch),
        minor_stops=in_sets(stops - loop.stops(cell, B_at, branch)),
        H=in_sets(H),
        path=path,
        time=time / time.sum(2, keepdim=True),
        minor_friction=(friction - loop.friction(cell)).clamp(min=0.0),
        damping=cell.damping(moves.dB / dt, moves.lagged, dt).sum(1),
        amplitude=amplitude,
        mean=B.mean(1),
        centre=centre,
        T=column(table.T_degC).nan_to_num(ROOM_DEGC),
        H_dc=column(H_dc),
        H_peak=column(table.H_peak),
        energy=column(table.P / table.f),
    )


class RowResponses(NamedTuple):
    """The cell on drawn rows. Energies are per cycle. The last three are for the first rows only.

    Attributes:
        unevenness: the relative variance along the path of g over the root of the rate.
        H, H_peak: at the instants, and half of its swing.
        centre: the offsets at which the mean of H is `H_dc`.
    """

    static: Tensor
    viscous: Tensor
    unevenness: Tensor
    H: Tensor
    H_peak: Tensor
    centre: Tensor


def answers(cell: DynamicCell, table: Tensor, rows: SampledRows, with_field: int = 0) -> RowResponses:
    """The losses of all rows, and the field of the first `with_field`. `table` is the cell's."""
    values = cell.table.weights(rows.T) @ table
    c = Coefficients.of(values)
    instants = Instants.unpacked(rows.instants).shifted(rows.centre[:, None])
    g = cell.viscous_field(instants.recall, rows.T[:, None], c._replace(gain=c.gain[:, None]))
    plain = (instants.recall.rate + 1e-3 * cell.rate_unit).sqrt()
    energy, of_plain = ((each * rows.path).sum(1) for each in (g, plain))
    unevenness = ((g / energy[:, None]).square() / plain * rows.path).sum(1) * of_plain - 1
    viscous = energy + cell.linear_loss(rows.damping, c)
    H, H_peak, centre = rows.H[:0], rows.H_peak[:0], rows.centre[:0]
    if with_field:
        first, each_instant = SampledRows(*(x[:with_field] for x in rows)), Coefficients.of(values[:with_field, None])
        # With no loss to hold it, the network would meet a peak of H by fattening the loop.
        own = torch.where(first.energy[:, None].isnan() & first.H.isnan(), g[:with_field].detach(), g[:with_field])
        moving = moving_field(cell, Instants.unpacked(first.instants), own, each_instant)
        H, H_peak, centre = _field(cell, first, moving, each_instant)
    loop = SteadyLoop.of(cell, torch.cat([centre, rows.centre[with_field:]]), rows.amplitude)
    static = (c.k * (loop.friction(cell) + rows.minor_friction)).sum(-1, keepdim=True)
    return RowResponses(static, viscous, unevenness, H, H_peak, centre)


def _field(cell: DynamicCell, rows: SampledRows, moving: Tensor, c: Coefficients) -> tuple[Tensor, Tensor, Tensor]:
    """One Newton step takes the offset to the row's bias, and passes the gradient of that condition on."""
    B = Instants.unpacked(rows.instants).B

    def static_field(centre: Tensor) -> Tensor:
        placed = B + centre[:, None]
        stops = SteadyLoop.of(cell, centre, rows.amplitude).stops(cell, placed, rows.branch)
        return cell.static.field(placed, stops + rows.minor_stops, c)

    nudge, H = 2e-3 * cell.B_unit, static_field(rows.centre) + moving
    with torch.no_grad():
        by_offset = (static_field(rows.centre + nudge) + moving - H) / nudge
        # What the few instants miss of the mean of B, they miss of the mean of H too.
        sampling = (rows.mean - (B * rows.time).sum(1)) * (H.amax(1) - H.amin(1)) / (2 * rows.amplitude)
    miss = torch.where(rows.H_dc.isnan(), 0.0, rows.H_dc.nan_to_num() - sampling - (H * rows.time).sum(1))
    shift = miss / (by_offset * rows.time).sum(1).clamp(min=0.02 * cell.stiffness)
    shift = shift.clamp(-0.15 * cell.B_unit, 0.15 * cell.B_unit)
    H = H + by_offset * shift[:, None]
    return H, (H.amax(1) - H.amin(1)) * (0.5 / SAMPLED_PEAK), rows.centre + shift


@torch.no_grad()
def settle_offsets(cell: DynamicCell, rows: SampledRows, turns: int = 8) -> None:
    """Move the offsets of the biased rows to where the present cell puts them."""
    for which in (~rows.H_dc[:, 0].isnan()).nonzero()[:, 0].split(512):
        for turn in range(turns if len(which) else 0):
            rows.centre[which] = answers(
                cell, cell.table(), rows.drawn(which, which * 0 + turn % SETS), len(which)
            ).centre


@torch.no_grad()
def energies(cell: DynamicCell, rows: SampledRows) -> tuple[Tensor, Tensor]:
    """The static and the viscous loss of a cycle in each row, from all of its instants."""
    parts = []
    for which in torch.arange(len(rows.T), device=rows.T.device).split(512):
        sets = [answers(cell, cell.table(), rows.drawn(which, which * 0 + each)) for each in range(SETS)]
        parts.append(torch.cat([sets[0].static, torch.stack([each.viscous for each in sets]).mean(0)], 1))
    static, viscous = torch.cat(parts).unbind(1)
    return static, viscous
