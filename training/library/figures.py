"""How a model file does on the public measurements, through the runtime. Cards, tests and benchmarks share these."""

import numpy as np

from hystfmu.core import load
from hystfmu.files import StrPath
from hystfmu.floats import Array
from hystfmu.loss.periods import resample
from hystfmu.modelfile import read_model
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.evaluation import predict_loss, steady_state
from hystfmu.training.library.ferrites import TRANSIENT_DT
from hystfmu.training.misses import datasheet_figures

PRIMED_ON = (100, 500, 900)
STEEL_LOSS_FROM_T = 0.29
# A row counts as a sine if its fundamental holds this share of the energy of dB/dt.
SINE_SHARE = 0.99
PERIODS = 16


def p95(predicted: Array | np.float64, reference: Array | np.float64 | float) -> float:
    return float(np.quantile(np.abs(predicted / reference - 1), 0.95))


def loss_error(model: StrPath, rows: Periods) -> float:
    """The p95 over the rows that have a loss, or NaN if none has."""
    rows = rows.rows(np.isfinite(rows.P))
    return p95(predict_loss(model, rows), rows.P) if len(rows) else np.nan


def peak_field_error(model: StrPath, rows: Periods) -> float:
    assert rows.H_peak is not None
    return p95(steady_state(read_model(model), rows).H_peak, rows.H_peak)


def sine_field_error(model: StrPath, path: StrPath) -> float:
    """The mean of RMS(error)/RMS(H) over the test rows that are sines, with the model's H band-limited as theirs is."""
    with np.load(path) as file:
        B, H, f, T, is_test = (file[name] for name in ("B", "H", "f", "T_degC", "is_test"))
    power = np.abs(np.fft.rfft(B) * np.arange(B.shape[1] // 2 + 1)) ** 2
    keep = is_test & (power[:, 1] > SINE_SHARE * power.sum(axis=1))
    fine = resample(B[keep].astype(float), 240)
    drive = np.tile(fine, PERIODS)
    core = load(model, warn=False, batch=len(fine), T_degC=T[keep])
    core.step(fine[:, -1], core.model.spec.settle)
    dt = np.broadcast_to(1 / (240 * f[keep, None]), drive.shape)
    modelled = resample(core.run(drive, dt, outputs=["H"]).H[:, -240:], B.shape[1])
    return float(np.mean(np.linalg.norm(modelled - H[keep], axis=1) / np.linalg.norm(H[keep], axis=1)))


def trend_misses(model: StrPath, rows: Periods, along: str, start: tuple[float, ...], end: float) -> Array:
    """The model's ratio of two losses over the measured ratio, for rows that differ in `along` alone.

    One of them lies at `end`, and the other at one of `start`. If the rows mark any for test, one of the two is such.
    """
    B_dc = 0 * rows.f if rows.B_dc is None else rows.B_dc
    columns = {"f": rows.f, "T_degC": rows.T_degC, "B": np.ptp(rows.B, axis=1), "B_dc": B_dc}
    moving, fixed = columns.pop(along), np.column_stack(list(columns.values()))
    paired = np.isclose(fixed[:, None], fixed[None]).all(-1) & (moving == end)[:, None] & np.isin(moving, start)[None]
    if rows.is_test.any():
        paired &= rows.is_test[:, None] | rows.is_test[None]
    level, (at_end, at_start) = predict_loss(model, rows) / rows.P, paired.nonzero()
    return np.asarray(level[at_end] / level[at_start])


def hot_rise_misses(model: StrPath, maker: Periods) -> Array:
    return trend_misses(model, maker, "T_degC", (90.0, 100.0), maker.T_degC.max())


def slow_fall_misses(model: StrPath, slow: Periods) -> Array:
    return trend_misses(model, slow, "f", (90e3,), 10e3)


def level_against(model: StrPath, maker: Periods) -> float:
    """The median ratio of the model's loss to another source's."""
    return float(np.median(predict_loss(model, maker) / maker.P))


def datasheet_errors(model: StrPath, sheet: Datasheet) -> dict[str, float]:
    """The worst relative misses of the quasi-static curves, over the datasheet's temperatures."""
    return {check.name: check.worst for check in datasheet_figures(model, Measurements(datasheet=sheet))}


def transient_error(model: StrPath, windows: tuple[Curve, ...], known: int) -> float:
    """The mean over the windows of RMS(error)/RMS(H), after priming on their first `known` samples."""
    B, H = np.array([each.y for each in windows]), np.array([each.x for each in windows])
    core = load(model, batch=len(windows), warn=False, T_degC=[each.T_degC for each in windows])
    core.prime(B=B[:, :known], H=H[:, :known], dt=TRANSIENT_DT)
    misses = core.run(B[:, known:], TRANSIENT_DT).H - H[:, known:]
    return float(np.mean(np.linalg.norm(misses, axis=1) / np.linalg.norm(H[:, known:], axis=1)))


def steel_error(model: StrPath, data: Measurements) -> float:
    tables = [rows.rows(rows.B.max(axis=1) > STEEL_LOSS_FROM_T) for rows in data.periods]
    return p95(np.concatenate([predict_loss(model, rows) for rows in tables]), np.concatenate([r.P for r in tables]))
