"""Step a cell through periods of B until it has settled."""

from typing import NamedTuple

import numpy as np

from hystfmu.core import Core, load
from hystfmu.engines.choice import GPU_BLOCK
from hystfmu.floats import Array
from hystfmu.loss.roots import root
from hystfmu.modelfile import ModelFile
from hystfmu.program.rehearsal import MOST_LAPS, SETTLING_TRAVEL
from hystfmu.trace import Trace

SETTLED = 3e-4
# Whatever fades has done so within this many samples, so a longer period needs no lap to settle in.
SETTLING_SAMPLES = 20_000
# Rows go through in blocks of about this many samples.
_BLOCK = 2**19


class Settled(NamedTuple):
    """For each row: the loss in W/m³, what was added to B to meet its bias, and the mean and half swing of H."""

    loss: Array
    offset: Array
    mean_H: Array
    H_peak: Array


def settle(model: ModelFile, B: Array, dt: Array, T_degC: Array, H_dc: Array, device: str = "cpu") -> Settled:
    """Take a core from rest to its steady state in each row of B.

    Args:
        dt: the time that leads to each sample. It broadcasts with B.
        H_dc: the mean of H that an offset of B is to give. Where it is NaN, B stays as it is.
    """
    dt, rows = np.broadcast_to(dt, B.shape), 1 + (_BLOCK if device == "cpu" else GPU_BLOCK) // B.shape[1]
    blocks = (slice(first, first + rows) for first in range(0, len(B), rows))
    parts = [_settle(model, B[each], dt[each], T_degC[each], H_dc[each], device) for each in blocks]
    return Settled(*map(np.concatenate, zip(*parts, strict=True)))


def _settle(model: ModelFile, B: Array, dt: Array, T_degC: Array, H_dc: Array, device: str) -> Settled:
    core, period = load(model, "B", device=device, batch=len(B), warn=False, T_degC=T_degC), dt.sum(axis=1)

    def lap(offset: Array, most_laps: int) -> Settled:
        trace, energy = last_lap(core, B + offset[:, None], dt, ["H"], most_laps)
        mean_H = np.vecdot(trace.H + np.roll(trace.H, 1, axis=1), dt) / (2 * period)
        return Settled(energy / period, offset, mean_H, np.ptp(trace.H, axis=1) / 2)

    def miss(offset: Array) -> Array:
        return np.nan_to_num(lap(offset, 1).mean_H - H_dc)

    offset = np.zeros(len(B))
    if not np.isnan(H_dc).all():
        offset = root(miss, offset, 0.25 * model.spec.nominal_B, 1e-3 * np.abs(np.nan_to_num(H_dc)))
    return lap(offset, MOST_LAPS)


def last_lap(core: Core, x: Array, dt: Array, outputs: list[str], most_laps: int = MOST_LAPS) -> tuple[Trace, Array]:
    """Take a batch from rest through periods of its drive `x` until the energy lost in one repeats.

    Gives the last period's trace and that energy in J/m³.
    """
    slow = core.model.spec.slow_step
    top, bottom = x.max(axis=1), x.min(axis=1)
    # The far tip, the near one and the end of a lap leave the memory that endless laps would.
    core.reset()
    core.run(np.where(top + bottom >= 0, [top, bottom], [bottom, top]).T, slow, outputs=[])
    lead_in = np.column_stack([np.full(len(dt), slow), dt[:, -SETTLING_SAMPLES:][:, 1:]])
    core.run(x[:, -SETTLING_SAMPLES:], lead_in, outputs=[])
    energy = np.full(len(x), np.nan)
    path = np.abs(np.diff(x)).sum(axis=1)
    fewest_laps = SETTLING_TRAVEL * core.model.spec.drive.nominal / path[path > 0].min(initial=np.inf)
    for lap in range(1, 1 + (most_laps if x.shape[1] < SETTLING_SAMPLES else 1)):
        before, earlier = core.w_loss, energy
        trace = core.run(x, dt, outputs=outputs)
        energy = core.w_loss - before
        if lap >= fewest_laps and np.allclose(energy, earlier, rtol=SETTLED, atol=0):
            break
    return trace, energy
