"""One answer for a material: its predictor inside that one's data, and its step cell beyond.

Throughout, H_dc is NaN where the mean of B is the bias. Where H_dc is given, the mean of B is ignored.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError, ModelError
from hystfmu.floats import Array
from hystfmu.loss import periods
from hystfmu.loss.corners import excerpt, periods_with_corners
from hystfmu.loss.limits import Limits
from hystfmu.loss.noise import without_noise
from hystfmu.loss.sampling import closed, mean, regridded, squared_rate
from hystfmu.loss.stretch import MOST_PERIODS, Stretch
from hystfmu.modelfile import ModelFile
from hystfmu.predictor import CompiledPredictor, Prediction
from hystfmu.spec import LEAST_BIAS

# A predictor cannot judge a period whose mean square rate is this many times what its own samples show.
UNSEEN_RATE = 1.15
# A predictor without a companion refuses a period that has this share of its variance in higher harmonics.
UNSEEN_VARIANCE = 1e-3
# A period in uneven steps is drawn on this many samples for the predictor.
EVEN_SAMPLES = 2048


class LossMaterial(NamedTuple):
    """A `loss` model has a predictor, and from format 2 on a cell too. A `dynamic` model is a cell."""

    predictor: CompiledPredictor | None
    cell: ModelFile | None
    limits: Limits
    device: str = "cpu"

    @classmethod
    def of(cls, model: ModelFile, device: str = "cpu") -> "LossMaterial":
        spec = model.spec
        if not (spec.is_predictor or (spec.rate_dependent and spec.drive.name == "B")):
            raise ModelError(f"{model.name} is of the family {spec.family}, and not a loss predictor or a dynamic core")
        cell = model.companion if spec.is_predictor else model
        return cls(
            CompiledPredictor(model, device=device) if spec.is_predictor else None, cell, Limits(model, cell), device
        )


class EvenPeriods(NamedTuple):
    """B in equal steps, (rows, samples), and the conditions of each row."""

    B: Array
    f: Array
    T_degC: Array
    H_dc: Array

    def rows(self, which: NDArray[np.bool_]) -> "EvenPeriods":
        return EvenPeriods(*(each[which] for each in self))


class LossQuery:
    """The losses of one call. `warnings` collects what the caller should be told."""

    def __init__(self, material: LossMaterial) -> None:
        self.predictor, self.cell, self.limits, self.device = material
        self.warnings: list[str] = []

    def of_even(self, given: EvenPeriods) -> Array:
        repeated = periods.has_end_point(given.B)
        if repeated is None:
            return self._of_closed(given)
        loss = np.empty(len(given.B))
        for which, end in ((repeated, -1), (~repeated, None)):
            if which.any():
                loss[which] = self._of_closed(given.rows(which)._replace(B=given.B[which, :end]))
        return loss

    def of_stretch(self, t: Array, B: Array, stretch: Stretch, T_degC: Array, H_dc: Array) -> Array:
        """The mean loss of a record's stretch, under each of the conditions."""
        if self.predictor:
            edges = np.linspace(stretch.start, stretch.end, stretch.periods + 1)
            some = list(pairwise(edges))[:: 1 + stretch.periods // (2 * MOST_PERIODS)]
            drawn = [_drawn_evenly(*closed(*excerpt(t, B, *each))) for each in some]
            if self.cell is None or all(is_true for _, is_true in drawn):
                f = np.full(len(T_degC), 1 / stretch.period)
                rows = (np.broadcast_to(even, (len(f), EVEN_SAMPLES)) for even, _ in drawn)
                return np.mean([self._of_closed(EvenPeriods(each, f, T_degC, H_dc)) for each in rows], axis=0)
        t, B = regridded(*closed(*excerpt(t, B, stretch.start, stretch.end)))
        return self._stepped(B[1:] - np.where(np.isnan(H_dc), 0.0, mean(t, B))[:, None], np.diff(t), T_degC, H_dc)[0]

    def _of_closed(self, given: EvenPeriods) -> Array:
        """The predictor answers at once where it trusts itself and sees all there is."""
        if self.predictor is None:
            return self._of_cycles(given)
        B, f, T_degC, H_dc = given
        bias = np.where(np.isnan(H_dc), 0.0, H_dc)
        found = self.predictor(periods.resample(B, self.predictor.samples), f, T_degC, bias)
        plain = (found.trust >= 1) & ((np.abs(found.mean) <= LEAST_BIAS) | (bias == H_dc)) & ~self._rough(B, found)
        if self.cell is None:
            plain &= ~_turns_often(B)
        amplitude, loss = (found.top - found.bottom) / 2, found.loss
        if not plain.all():
            loss[~plain] = self._of_cycles(given.rows(~plain))
            amplitude, f, T_degC, bias = (each[plain] for each in (amplitude, f, T_degC, bias))
        if len(f):
            self.limits.check_saturation(amplitude, T_degC)
            self.warnings += self.limits.outside(amplitude, f, T_degC, H_dc=np.abs(bias))
        return loss

    def _rough(self, B: Array, found: Prediction) -> NDArray[np.bool_]:
        """Which periods have edges, ripple or noise that the predictor's samples do not show."""
        assert self.predictor
        samples, resolved = B.shape[1], self.predictor.samples
        if samples <= resolved:
            return np.zeros(len(B), bool)
        # The sum of the squared steps, without an array of them.
        steps = 2 * (np.vecdot(B, B) - np.vecdot(B[:, 1:], B[:, :-1]) - B[:, 0] * B[:, -1])
        return np.asarray(
            samples * steps > resolved**2 * (UNSEEN_RATE * found.mean_square_step + 1e-10 * found.mean_square)
        )

    def _of_cycles(self, given: EvenPeriods) -> Array:
        """A period of several equal cycles has the loss of one of them."""
        cycles = np.ones(len(given.B), int)
        for row in np.flatnonzero(_turns_often(given.B)):
            cycles[row] = periods.cycles_in(given.B[row])
        loss = np.empty(len(cycles))
        for count in np.unique(cycles):
            some = given.rows(cycles == count)
            if count == 1:
                loss[cycles == 1] = self._blended(some)
            else:
                one = np.array([periods.first_cycle(row, count) for row in some.B])
                loss[cycles == count] = self._of_closed(some._replace(B=one, f=count * some.f))
        return loss

    def _blended(self, given: EvenPeriods) -> Array:
        B, f, T_degC, H_dc = given
        means = B.mean(axis=1)
        by_mean = np.isnan(H_dc) & (np.abs(means) > LEAST_BIAS)
        B = B - np.where(np.isnan(H_dc), 0.0, means)[:, None]
        if self.predictor is None:
            B = np.array([without_noise(row, is_closed=True) for row in B])
            return self._stepped_evenly(EvenPeriods(B, f, T_degC, H_dc))[0]
        resampled = periods.resample(B, self.predictor.samples)
        found = self.predictor(resampled, f, T_degC, np.nan_to_num(H_dc))
        if self.cell is None:
            self._check_for_predictor_alone(B, resampled, by_mean)
            self.warnings += self.limits.outside(
                (found.top - found.bottom) / 2, f, T_degC, H_dc=np.abs(np.nan_to_num(H_dc))
            )
            return found.loss
        clean = np.array([without_noise(row, is_closed=True) for row in B])
        stepped, mean_H = self._stepped_evenly(EvenPeriods(clean, f, T_degC, H_dc))
        if by_mean.any() or not np.array_equal(clean, B):
            resampled = periods.resample(clean, self.predictor.samples)
            found = self.predictor(resampled, f, T_degC, np.where(by_mean, mean_H, np.nan_to_num(H_dc)))
        trust = np.where(self._rough(clean, found), 0.0, found.trust)
        return np.asarray(found.loss**trust * stepped ** (1 - trust))

    def _check_for_predictor_alone(self, B: Array, resampled: Array, by_mean: NDArray[np.bool_]) -> None:
        cure = "Renew the model with `hystfmu fit loss --start`"
        unseen = B.var(axis=1) - resampled.var(axis=1)
        if (unseen > UNSEEN_VARIANCE * B.var(axis=1) + 1e-12 * np.mean(B * B, axis=1)).any():
            raise InputError(
                f"B has ripple or noise above harmonic {resampled.shape[1] // 2 - 1} of f, which this model cannot "
                f"see. {cure}, or give a single switching period"
            )
        if by_mean.any():
            self.warnings.append(f"This model knows nothing of H, so it ignores the mean of B. {cure}, or give H_dc")

    def _stepped_evenly(self, given: EvenPeriods) -> tuple[Array, Array]:
        shares, B = periods_with_corners(given.B)
        return self._stepped(B, shares / given.f[:, None], given.T_degC, given.H_dc)

    def _stepped(self, B: Array, dt: Array, T_degC: Array, H_dc: Array) -> tuple[Array, Array]:
        """The cell's loss, and its mean of H."""
        from hystfmu.loss.steady import settle

        assert self.cell
        settled = settle(self.cell, B, dt, T_degC, np.where(H_dc == 0, np.nan, H_dc), self.device)
        durations = np.broadcast_to(dt, B.shape).sum(axis=1)
        self.warnings += self.limits.of_periods(B + settled.offset[:, None], durations, T_degC)
        return settled.loss, settled.mean_H


def _drawn_evenly(t: Array, B: Array) -> tuple[Array, bool]:
    """A closed period in equal steps, and whether those show all of its edges and its ringing."""
    period = t[-1] - t[0]
    even = np.interp(t[0] + period * np.arange(EVEN_SAMPLES) / EVEN_SAMPLES, t, B)
    shown = EVEN_SAMPLES * np.sum((even - np.roll(even, 1)) ** 2)
    return even, bool(period * squared_rate(t, B)[-1] <= 1.005 * shown)


def _count_turns(B: Array) -> NDArray[np.int64]:
    """The reversals in each period, where B steps one way and then, at once or after a pause, the other."""
    steps = np.roll(B, -1, axis=1) - B
    way = np.sign(steps) * (np.abs(steps) > 0.02 * np.abs(steps).mean(axis=1, keepdims=True))
    last_moving = np.maximum.accumulate(np.where(way != 0, np.arange(B.shape[1]), 0), axis=1)
    held = np.take_along_axis(way, last_moving, axis=1)
    changes = (held[:, 1:] * held[:, :-1] < 0).sum(axis=1)
    return np.asarray(changes + changes % 2)


def _turns_often(B: Array) -> NDArray[np.bool_]:
    return _count_turns(B) > 2
