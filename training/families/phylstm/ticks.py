"""Records on the cell's clock, cut into windows that train side by side."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.training.families.phylstm.cell import SETTLE_TICKS
from hystfmu.training.generators import play
from hystfmu.training.records import DriveRecord, reversals

WINDOW = 96
MAX_RECORD_TICKS = 1_000_000


@dataclass(frozen=True)
class Windows:
    """Each tensor is (windows, WINDOW). `follows` marks the windows that continue the one before them."""

    x: Tensor
    move: Tensor
    travel: Tensor
    y: Tensor
    scored: Tensor
    follows: Tensor


def cut_into_windows(records: list[DriveRecord], tick: float, noise: float, device: str) -> Windows:
    """Each record starts as the runtime starts it: with a straight move from zero to its first drive."""
    length = sum(_path(record)[-1] if record.t is None else np.ptp(record.t) for record in records) / tick
    if length > MAX_RECORD_TICKS:
        raise InputError(
            f"the data spans {length:,.0f} ticks, and phylstm takes {MAX_RECORD_TICKS:,}: "
            "shorten it, or set a longer tick"
        )
    tables, follows = [], []
    for record in records:
        x, y, scored = (_along_path if record.t is None else _in_time)(record, tick)
        lead = max(1, round(abs(x[0]) / tick)) if record.t is None else SETTLE_TICKS
        ends = (lead - 1, -(lead - 1 + len(x)) % WINDOW)
        x = np.pad(np.append(x[0] * np.arange(1, lead) / lead, x), (0, ends[1]), "edge")
        moves = np.diff([x, play(x, [noise])[:, 0]], prepend=0)
        table = np.stack([x, *moves, np.pad(y, ends, "edge"), np.pad(scored, ends)])
        tables.append(table.reshape(len(table), -1, WINDOW))
        follows.append(np.arange(len(x) // WINDOW) > 0)
    drive, move, travel, response, mask = torch.tensor(np.concatenate(tables, axis=1), device=device)
    return Windows(drive, move, travel, response, mask > 0, torch.tensor(np.concatenate(follows), device=device))


def _in_time(record: DriveRecord, tick: float) -> tuple[Array, Array, Array]:
    assert record.t is not None
    t = record.t[0] + tick * np.arange(int(np.ptp(record.t) / tick + 1e-6) + 1)
    x, y, scored = (np.interp(t, record.t, column) for column in (record.x, record.y, record.scored))
    return x, y, np.floor(scored)


def _along_path(record: DriveRecord, tick: float) -> tuple[Array, Array, Array]:
    """About one sample a tick, and the reversals. Between samples that lie further apart, the ticks are not scored."""
    path = _path(record)
    kept = np.union1d(np.unique(np.floor(path / tick), return_index=True)[1], reversals(record.x, 10 * tick))
    at = np.append(0, np.maximum(1, np.round(np.diff(path[kept]) / tick)).cumsum()).astype(int)
    ticks = np.arange(at[-1] + 1)
    scored = np.zeros(len(ticks))
    scored[at] = record.scored[kept]
    return np.interp(ticks, at, record.x[kept]), np.interp(ticks, at, record.y[kept]), scored


def _path(record: DriveRecord) -> Array:
    return np.abs(np.diff(record.x, prepend=record.x[0])).cumsum()
