"""Rows that one family labels for the other, so that both give one answer for a material."""

from dataclasses import replace

import numpy as np
import torch

from hystfmu.training.data import Periods
from hystfmu.training.families.loss.guidance import single_loops
from hystfmu.training.families.loss.model import LossModel

BETWEEN_ROWS, LOOPS = 10_000, 4000


@torch.no_grad()
def between_rows(predictor: LossModel, rows: Periods) -> Periods:
    """New mixes of the rows' shapes and conditions, with the predictor's losses."""
    rng = np.random.default_rng(0)
    rows = rows.rows(np.argsort(rows.f))
    own = rng.integers(len(rows), size=BETWEEN_ROWS)
    # The edges of a shape depend on the frequency, so it comes from a row nearby.
    shapes = rows.B[(own + rng.normal(0, 0.05 * len(rows), BETWEEN_ROWS)).astype(int).clip(0, len(rows) - 1)]
    swing, f = (
        (each[own] * rng.lognormal(0, 0.1, BETWEEN_ROWS)).clip(each.min(), each.max())
        for each in (np.ptp(rows.B, axis=1), rows.f)
    )
    B, T = shapes * (swing / np.ptp(shapes, axis=1))[:, None], rng.permutation(rows.T_degC[own])
    T[::4] = rng.uniform(T.min(), T.max(), len(T[::4]))
    inputs = {"f": torch.tensor(f), "T_degC": torch.tensor(T), "H_dc": torch.zeros(BETWEEN_ROWS)}
    # The measurements differ between B and −B, and the cell is odd.
    P = (predictor(torch.tensor(B), inputs) * predictor(torch.tensor(-B), inputs)).sqrt().numpy()
    labelled = replace(rows.rows(own), B=B, f=f, T_degC=T, P=P)
    fastest = [np.abs(np.diff(each.B)).max(axis=1) * each.f for each in (labelled, rows)]
    return labelled.rows(fastest[0] <= fastest[1].max())


@torch.no_grad()
def with_losses(predictor: LossModel, sines: Periods) -> Periods:
    """The rows of peak H, where those that lack a loss have the predictor's, as far as it trusts itself."""
    inputs = {"f": torch.tensor(sines.f), "T_degC": torch.tensor(sines.T_degC), "H_dc": torch.tensor(sines.H_dc)}
    found = predictor.outputs(torch.tensor(sines.B), inputs)
    labels = np.where(found["trust"].numpy() > 0.5, found["p_loss_avg"].numpy(), np.nan)
    return replace(sines, P=np.where(np.isnan(sines.P), labels, sines.P))


@torch.no_grad()
def between_biases(predictor: LossModel, sines: Periods) -> Periods:
    """Any loops at the conditions of the biased `sines`, under any lesser bias, as the predictor labels them."""
    rng = np.random.default_rng(0)
    rows = sines.rows(rng.choice(np.flatnonzero(np.isfinite(sines.P)), LOOPS))
    B = single_loops(rng, LOOPS) * np.ptp(rows.B, axis=1)[:, None] / 2
    H_dc = rows.H_dc * rng.uniform(-1, 1, LOOPS)
    inputs = {"f": torch.tensor(rows.f), "T_degC": torch.tensor(rows.T_degC)}
    both = [predictor(torch.tensor(side * B), inputs | {"H_dc": torch.tensor(side * H_dc)}) for side in (1, -1)]
    P = (both[0] * both[1]).sqrt().numpy()
    labelled = Periods(B, rows.f, rows.T_degC, H_dc, P, rows.is_test, ideal=True)
    return labelled.rows(predictor.domain["p_loss_avg"][1] >= P)
