"""Evidence on how the loss changes from one row to another, and none on its level.

Another core of the same material loses more or less than the measured one, but follows the same trends. Where no core
was measured, the trends of the model that the fit starts from are the best guess.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hystfmu.floats import Array
from hystfmu.spec import ROOM_DEGC
from hystfmu.training.data import Mask, Periods
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import KNOTS
from hystfmu.training.families.dynamic.heat import SmoothTrend
from hystfmu.training.families.dynamic.rows import SampledRows, energies, rows_of

BORROWED_PAIRS, HOT_PAIRS = 256, 768
# How often the pairs are drawn that differ in f, the amplitude, a cold temperature and the bias.
CHANCES = np.array([8.0, 1.0, 1.0, 1.0])


class Trends(NamedTuple):
    """Pairs of rows, (pairs, 2), with the logarithm of the ratio of their losses and their chance to be drawn."""

    rows: SampledRows
    pairs: Tensor
    log_ratio: Tensor
    chance: Tensor


def conditions(table: Periods) -> Array:
    """(rows, 4): f, the amplitude, the temperature, and the bias in whichever form the table has it."""
    bias = table.H_dc if table.B_dc is None else table.B_dc
    return np.column_stack([table.f, table.amplitudes, np.nan_to_num(table.T_degC, nan=ROOM_DEGC), bias])


def of_other_core(cell: DynamicCell, table: Periods, own: Sequence[Periods], rng: torch.Generator) -> Trends | None:
    """The pairs that differ in one condition alone, and that lead beyond the `own` rows in it."""
    at, known = conditions(table), np.concatenate([conditions(each) for each in own])
    beyond = (at < 0.98 * known.min(0)) | (at > 1.02 * known.max(0))
    beyond[:, 3] = (at[:, 3] != 0) & (not any(each.H_dc[np.isfinite(each.P)].any() for each in own))
    differs = ~np.isclose(at[:, None], at[None], rtol=1e-3)
    # From the middle of the own rows, the two cores would only be told to agree where they do not.
    is_cold = ~_is_hot(at[:, 2], known[:, 2])
    usable = differs & (differs.sum(-1, keepdims=True) == 1) & beyond[:, None]
    usable[..., 2] &= is_cold[None] & is_cold[:, None]
    usable[..., 1] &= beyond[:, None, 1]
    too_fast, fast = at[:, 0] > known[:, 0].max(), at[:, 0] > 0.7 * known[:, 0].max()
    usable[..., 0] &= ~too_fast[:, None] | fast[None]
    first, second, condition = usable.nonzero()
    if not len(first):
        return None
    rows = rows_of(cell, table, rng)
    pairs = torch.tensor(np.column_stack([first, second]), device=rows.T.device)
    log_ratio = -rows.energy[:, 0].log()[pairs].diff()[:, 0]
    return Trends(rows, pairs, log_ratio, torch.tensor(CHANCES[condition] / np.bincount(condition)[condition]))


def _is_hot(T: Array, own: Array) -> Mask:
    """Whether a temperature lies near the top of the `own` ones, or above it."""
    return np.asarray(own.max() - 0.2 * np.ptp(own) <= T)


def hot_rise(
    cell: DynamicCell, table: Periods, kin: Sequence[Periods], own: Periods, rng: torch.Generator
) -> Trends | None:
    """Pairs of temperatures from the hottest `own` one to the other core's, with that core's smoothed ratios."""
    at, hottest = conditions(table), conditions(own)[:, 2].max()
    if at[:, 2].max() <= 1.02 * hottest or at[:, 3].any():
        return None
    known = np.unique([*KNOTS, *at[:, 2]])
    temperatures = np.append(hottest, known[(known > hottest) & (known <= at[:, 2].max())])
    draws, trend = np.random.default_rng(rng.initial_seed()), SmoothTrend(table, kin)
    on_curves, of_own = (each.rows(draws.integers(len(each), size=HOT_PAIRS)) for each in (table, own))
    # Some leave their curve, towards lower amplitudes, where the core cannot saturate.
    faster, smaller = np.exp(draws.uniform((-0.5, -0.5), (0.5, 0.0), (HOT_PAIRS, 2)).T)
    beside_curves = replace(on_curves, f=on_curves.f * faster, B=on_curves.B * smaller[:, None])
    starts, hotter = (on_curves, beside_curves, of_own), draws.integers(1, len(temperatures), HOT_PAIRS)
    ends = [replace(start, T_degC=temperatures[each]) for each in (hotter, draws.integers(hotter)) for start in starts]
    rows = SampledRows.join([rows_of(cell, each, rng) for each in ends])
    at_hotter, at_colder = np.split(np.concatenate([trend(_as_sines(each)) for each in ends]), 2)
    return Trends(rows, _halves(rows), rows.T.new_tensor(at_hotter - at_colder), torch.ones(len(at_hotter)))


def _as_sines(rows: Periods) -> Periods:
    """Makers measure sines. Another waveform is taken to warm as does the sine of the same eddy-current loss."""
    steps = (rows.B - np.roll(rows.B, 1, axis=1)) * (rows.B.shape[1] / (2 * np.pi * rows.amplitudes[:, None]))
    return replace(rows, f=rows.f * 2 * np.mean(steps**2, axis=1))


def _halves(rows: SampledRows) -> Tensor:
    """Each row of the first half, paired with its place in the second."""
    return torch.arange(len(rows.T), device=rows.T.device).view(2, -1).T


def borrowed(template: DynamicCell, own: Periods, spans: Array, rng: torch.Generator) -> Trends:
    """Some of the `own` rows, each beside itself in one condition beyond `spans`, with the template's ratios.

    `spans` is (2, 4), the lowest and highest of all measured `conditions`.
    """
    draws = torch.rand(3, BORROWED_PAIRS, generator=rng).numpy().astype(float)
    kinds = ["slower", "slower", "faster", "smaller"]
    if spans[0, 2] > template.thermal.T_cold:
        kinds.append("colder")
    _, _, hottest, most_bias = spans[1]
    if hottest < template.thermal.T_hot:
        kinds.append("hotter")
    if most_bias == 0:
        kinds += ["biased"] * 3
    kind, far = np.array(kinds)[np.arange(BORROWED_PAIRS) % len(kinds)], draws[1]
    start = own.rows((draws[0] * len(own)).astype(int).clip(max=len(own) - 1))
    f, amplitude, T, _ = conditions(start).T
    f = np.select([kind == "slower", kind == "faster"], [spans[0, 0], spans[1, 0]], f)
    scale = np.where(kind == "smaller", spans[0, 1] / amplitude, np.where(kind == "faster", (start.f / f) ** 0.7, 1.0))
    T = np.select([kind == "colder", kind == "hotter"], [spans[0, 2], spans[1, 2]], T)
    zero = np.zeros(len(f))
    start = replace(start, B=start.B * scale[:, None], f=f, T_degC=T, H_dc=zero, B_dc=zero, H=None, H_peak=None)
    room = (
        0.75 * template.table.at(torch.tensor(T).to(template.static.r)[:, None]).J_s[:, 0].cpu().numpy()
    ) - amplitude
    end = replace(
        start,
        B=start.B * np.where(kind == "smaller", 0.2**far, 1.0)[:, None],
        f=f * np.select([kind == "slower", kind == "faster"], [0.002**far, 4**far], 1.0),
        T_degC=T
        + far
        * np.select([kind == "colder", kind == "hotter"], [template.thermal.T_cold - T, template.thermal.T_hot - T], 0),
        B_dc=np.where(kind == "biased", far * room.clip(min=0) * np.sign(draws[2] - 0.5), 0.0),
    )
    rows = SampledRows.join([rows_of(template, each, rng) for each in (end, start)])
    log_ratio = -torch.add(*energies(template, rows)).view(2, -1).log().diff(dim=0)[0]
    return Trends(rows, _halves(rows), log_ratio, torch.ones(BORROWED_PAIRS))
