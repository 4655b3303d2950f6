"""All that is known of H, as points that each hold a state of the cell and the field measured in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Datasheet
from hystfmu.training.families.dynamic.cell import KNOTS, DynamicCell
from hystfmu.training.families.dynamic.histories import memory_history, moves, steady_memory, steady_stops, stop_history
from hystfmu.training.families.dynamic.rows import ROOM_TEMPERATURE, Block

# A long record is cut into windows, each with an unknown history of its own.
WINDOW, MOST_WINDOWS = 1000, 200
# The field at which B_sat holds where a datasheet names none, over the cell's stiffness times its saturation.
SATURATING = 7.0
# The weights of each kind of evidence, against 1 for the loss rows.
WEIGHTS = {"waves": 0.05, "sequences": 6.0, "curves": 0.05, "mu": 0.1, "saturation": 0.002, "major loop": 0.001}


class Points(NamedTuple):
    """Each entry is (points, ...).

    Attributes:
        low, high, shift, window: the stops are the unknown start of their `window`, plus `shift`, held between `low`
            and `high`. Those two are the stops' courses from −r and from +r, and are equal where the history is known.
        scale: what an error of H is measured against.
    """

    B: Tensor
    rate: Tensor
    memory: Tensor
    low: Tensor
    high: Tensor
    shift: Tensor
    window: Tensor
    T: Tensor
    H: Tensor
    scale: Tensor

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def rows(self, which: Tensor) -> "Points":
        return Points(*(each[which] for each in self))

    def errors(self, cell: DynamicCell, starts: Tensor) -> Tensor:
        z = (starts[self.window[:, 0]] + self.shift).clamp(self.low, self.high)
        H = cell.field(self.B, self.rate, z, self.memory, self.T, cell.coefficients(self.T))
        # Near saturation H can miss by orders of magnitude.
        return torch.asinh((H - self.H) / self.scale)


def _points(
    cell: DynamicCell, B: Tensor, z: Tensor, T: Tensor, H: Tensor, moving: tuple[Tensor, Tensor] | None = None
) -> Points:
    """Records (rows, samples, ...) of known history. Those that are not quasi-static give their rate and memory."""
    rate, memory = moving or (torch.zeros_like(B), cell.aim(torch.zeros_like(B)))
    scale = (H.square().median(1, keepdim=True).values + 0.25 * H.square()).sqrt()
    window = torch.zeros_like(B, dtype=torch.long)
    return Points(*(x.flatten(0, 1) for x in (B, rate, memory, z, z, 0 * z, window, T.expand_as(B), H, scale)))


def _stops_after(cell: DynamicCell, *turns: Tensor) -> Tensor:
    """The stops once B has gone from rest through `turns`."""
    z = u = torch.zeros_like(cell.r)
    for B in turns:
        z, u = cell.slide(z, cell.warp(B)[0] - u), cell.warp(B)[0]
    return z


def block_points(cell: DynamicCell, block: Block, rng: torch.Generator) -> Iterator[tuple[str, Points]]:
    if block.H is not None:
        moving = block.rate, steady_memory(cell, block.rate, block.dt)
        points = _points(cell, block.B, steady_stops(cell, block.B), block.T, block.H, moving)
        yield "waves", points.rows(torch.randperm(len(points.B), generator=rng)[:32_768])
    elif block.H_peak is not None:
        # Only in slow rows does H peak at the tip of the loop.
        slow = ((block.f <= 3 * block.f.min()) & (block.H_peak > 0) & (block.H_dc == 0)).flatten()
        tip = block.B[slow].amax(1, keepdim=True)
        yield "curves", _points(cell, tip, _stops_after(cell, tip), block.T[slow], block.H_peak[slow])


def _columns(cell: DynamicCell, curve: Curve, keep: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
    T = ROOM_TEMPERATURE if curve.T_degC is None else np.nan_to_num(curve.T_degC, nan=ROOM_TEMPERATURE)
    B, H, T = (torch.tensor(x).to(cell.r).reshape(1, -1, 1) for x in (curve.y[keep], curve.x[keep], T))
    return B, H, T


def _closed_points(cell: DynamicCell, curve: Curve) -> tuple[str, Points]:
    keep = slice(None, None, -(-len(curve.y) // WINDOW))
    B, H, T = _columns(cell, curve, keep)
    if curve.kind == "commutation":
        return "curves", _points(cell, B, _stops_after(cell, B), T, H)
    if curve.t is None:
        return "curves", _points(cell, B, steady_stops(cell, B), T, H)
    steps = np.diff(curve.t[keep])
    dt = torch.tensor(np.r_[np.median(steps), steps]).to(B).reshape(B.shape)
    rate = moves(B) / dt
    return "waves", _points(cell, B, steady_stops(cell, B), T, H, (rate, steady_memory(cell, rate, dt)))


def _windows(cell: DynamicCell, curve: Curve) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Stretches (1, samples, 1) of B, H, T and t. Samples much closer than the fastest memory hold only noise."""
    B, H, T = _columns(cell, curve)
    t = torch.tensor(cell.spec.settle * np.arange(len(curve.y)) if curve.t is None else curve.t).to(B).reshape(B.shape)
    group = max(1, min(int(cell.tau[0] / t.diff(dim=1).median()), B.shape[1] // 64))
    B, H, t = (x.unfold(1, group, group).mean(-1) for x in (B, H, t))
    pieces = -(-B.shape[1] // WINDOW)
    for B_piece, H_piece, t_piece in zip(*(x.tensor_split(pieces, 1) for x in (B, H, t)), strict=True):
        yield B_piece, H_piece, T, t_piece


def _window_points(cell: DynamicCell, number: int, B: Tensor, H: Tensor, T: Tensor, t: Tensor) -> Points:
    dt, u = t.diff(dim=1), cell.warp(B)[0]
    rate = B.diff(dim=1) / dt
    memory = memory_history(cell, cell.aim(rate).mean(1), rate, dt)
    low, high = stop_history(cell, torch.stack([-cell.r, cell.r]), u.diff(dim=1))
    points = _points(cell, B[:, 1:], low[None], T, H[:, 1:], (rate, memory))
    # Quiet stretches count for more, and the spikes at switching edges are no outliers.
    nearby = torch.nn.functional.avg_pool1d(points.H.T.square(), 101, 1, 50, count_include_pad=False).T
    scale = 2 * (nearby * H.square().mean()) ** 0.25 + 1e-6 * H.abs().max()
    return points._replace(high=high, shift=(u - u[:, :1])[0, 1:], window=points.window + number, scale=scale)


def curve_points(cell: DynamicCell, curves: Sequence[Curve]) -> Iterator[tuple[str, Points]]:
    yield from (_closed_points(cell, curve) for curve in curves if curve.kind != "sequence")
    windows = [window for curve in curves if curve.kind == "sequence" for window in _windows(cell, curve)]
    for number, window in enumerate(windows[:: max(1, -(-len(windows) // MOST_WINDOWS))]):
        yield "sequences", _window_points(cell, number, *window)


def usable_permeabilities(sheet: Datasheet) -> dict[float, float]:
    """The datasheet's permeabilities short of the Curie point, where they collapse."""
    return {
        T: mu
        for T, mu in sheet.mu_initial.items()
        if KNOTS[0] <= T <= KNOTS[-1] and all(mu > 0.3 * other for at, other in sheet.mu_initial.items() if at < T)
    }


def datasheet_points(cell: DynamicCell, sheet: Datasheet) -> Iterator[tuple[str, Points]]:
    def point(T: float, H: float, scale: float, *turns: float) -> Points:
        T_at, H_at, scale_at, *path = (cell.r.new_full((1, 1, 1), x) for x in (T, H, scale, *turns))
        return _points(cell, path[-1], _stops_after(cell, *path), T_at, H_at)._replace(scale=scale_at[0])

    def at(values: dict[float, float], T: float, default: float) -> float:
        return float(np.interp(T, sorted(values), [values[each] for each in sorted(values)])) if values else default

    small, H_unit = 1e-3 * cell.B_unit, cell.stiffness * cell.B_unit
    for T, mu in usable_permeabilities(sheet).items():
        yield "mu", point(T, small / (MU0 * mu), small / (MU0 * mu), small)
    for T, B_sat in sheet.B_sat.items():
        H_sat = at(sheet.H_sat, T, SATURATING * H_unit)
        yield "saturation", point(T, H_sat, H_sat, B_sat)
    for T, H_c in sheet.H_coercive.items():
        yield "major loop", point(T, -H_c, H_c, at(sheet.B_sat, T, cell.B_unit), 0.0)
    for T, B_r in sheet.B_remanent.items():
        yield "major loop", point(T, 0.0, at(sheet.H_coercive, T, 0.1 * H_unit), at(sheet.B_sat, T, cell.B_unit), B_r)
