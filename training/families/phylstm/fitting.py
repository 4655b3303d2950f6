"""The line by least squares, then Adam on the five terms."""

import copy
import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.training.data import Measurements
from hystfmu.training.descent import Group, cosine_decay, descend
from hystfmu.training.families.phylstm.cell import PhyLSTMCell
from hystfmu.training.families.phylstm.network import STRIDE, RestingLstm
from hystfmu.training.families.phylstm.physics import PhysicsTerms
from hystfmu.training.families.phylstm.ticks import Windows, cut_into_windows
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.records import DriveRecord, SignalInfo, drive_records
from hystfmu.training.settings import Setting

UNITS = Setting("units", "the size of the LSTM", 32, kind=int, limits=(4, 256))
TICK: Setting[float | None] = Setting(
    "tick", "the internal clock's interval in s, or in x without time, if not from the data", None, limits=(1e-15, 1e15)
)
PHYSICS = Setting("physics", "the first weight of the four terms beside the response's error", 0.01, limits=(0, 100))
NOISE = Setting(
    "noise", "the share of its range by which the drive may waver and keep the memory", 1e-3, limits=(0, 0.1)
)
SETTINGS = (UNITS, TICK, PHYSICS, NOISE)
ITERATIONS = 2000
BATCH = 24
_TICKS_A_PERIOD = 100
SCHEDULE = cosine_decay(warm_share=0.018, first=0.1)


def fit(data: Measurements, options: FitOptions) -> Fitted:
    records, signals = drive_records(data, "phylstm")
    weight = PHYSICS.read(options.settings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        cell = _first_cell(records, signals, options)
        windows = cut_into_windows(records, cell.tick, cell.noise, options.device)
        physics = PhysicsTerms(cell, windows).to(options.device)
    network = cell.network.to(options.device, torch.float32)
    error_scale = float(cell.sigma) / np.ptp(signals["ranges"][1])
    _train(network, physics, windows, weight, error_scale, options)
    network.to("cpu", torch.float64)
    clock = f"{cell.tick:.3g} s" if cell.timed else "the drive's path: the data has no time, so rates have no effect"
    return Fitted(
        cell,
        (
            f"The internal clock ticks by {clock}.",
            "Not monotone, passive or saturating by construction. Beyond the data it follows its linear part.",
        ),
    )


def _first_cell(records: list[DriveRecord], signals: SignalInfo, options: FitOptions) -> PhyLSTMCell:
    intervals = [np.diff(record.t) for record in records if record.t is not None]
    timed = bool(intervals)
    if isinstance(start := options.start, PhyLSTMCell):
        if start.timed != timed or start.signals["units"] != signals["units"]:
            raise InputError("the data differs from that of the starting model in its units or in having a time column")
        if fixed := {"units", "tick", "noise"} & options.settings.keys():
            raise InputError(f"the starting model fixes {' and '.join(sorted(fixed))}: leave it out of the settings")
        return copy.deepcopy(start)
    span = float(np.ptp(signals["ranges"][0]))
    if timed:
        # A whole number of samples, so that the ticks need no interpolation.
        interval = float(np.median(np.concatenate(intervals)))
        tick = interval * max(1, round(signals["period"] / _TICKS_A_PERIOD / interval))
    else:
        tick = STRIDE * span
    tick, noise = TICK.read(options.settings) or tick, NOISE.read(options.settings) * span
    cell = PhyLSTMCell(signals, UNITS.read(options.settings), tick, timed, noise)
    x, y = np.concatenate([np.stack([record.x, record.y])[:, record.scored] for record in records], axis=1)
    k, m = np.polyfit(x, y, 1)
    cell.k, cell.m, cell.sigma = torch.tensor([k, m, max(np.std(y - k * x - m), 1e-9 * np.std(y))])
    return cell


def _train(
    network: RestingLstm,
    physics: PhysicsTerms,
    windows: Windows,
    weight: float,
    error_scale: float,
    options: FitOptions,
) -> None:
    """Each window starts from the state in which the one before it last ended."""
    features = network.features(windows.x, windows.move, windows.travel).float()
    ends = features.new_zeros(2, len(features), network.units)
    iterations, last_error = max(1, round(ITERATIONS * options.effort)), features.new_zeros(())

    def cost(iteration: int) -> Tensor:
        rows = batch_rows(len(features), options.seed, iteration).to(options.device)
        h, c = ends[:, None, rows - 1] * windows.follows[rows, None]
        hidden, last = network.lstm(features[rows], (h, c))
        ends[:, rows] = torch.cat(last).detach()
        terms = physics(network.head(hidden), rows)
        error = terms.pop("B")
        last_error.copy_(error.detach())
        # The other terms guide the early steps, and then give way to the data.
        return error + weight * (1 - iteration / iterations) ** 2 * sum(terms.values())

    descend(
        "network",
        [adam_group([*network.parameters(), *physics.parameters()])],
        cost,
        iterations,
        options,
        schedule=SCHEDULE,
        error=lambda: error_scale * math.sqrt(last_error.item()),
        after_step=network.pin,
        carried=[ends],
    )


def batch_rows(windows: int, seed: int, iteration: int) -> Tensor:
    return torch.tensor(np.random.default_rng([seed, iteration]).choice(windows, min(windows, BATCH), replace=False))


def adam_group(parameters: Iterable[Tensor]) -> Group:
    return Group(parameters, 0.02, soap=False, betas=(0.9, 0.98), clip=1.0)
