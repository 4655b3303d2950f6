"""All that a fit learns from, sorted by how it is used."""

from dataclasses import dataclass, field, replace

import numpy as np

from hystfmu.spec import TEMPERATURE
from hystfmu.training.classes import UNKNOWN, MaterialClass
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods, loop_area
from hystfmu.training.families.dynamic.rows import MOST_SAMPLES

# Rows of one table beyond these add time and memory, and no accuracy.
MOST_ROWS = 12_000


@dataclass(frozen=True)
class Evidence:
    """Unless it says otherwise, all is of the core that is to be modelled.

    Attributes:
        tables: periodic rows, with the timed loops among them.
        labelled: rows whose losses are a model's. They fill the space between the measured ones, and set no range.
        others: what was measured on other cores of the material. Their losses teach only trends.
        kin: the maker's losses of other materials, which fill the gaps in its table of this one.
        kind: the material's class.
    """

    tables: tuple[Periods, ...]
    slow_curves: tuple[Curve, ...]
    sequences: tuple[Curve, ...]
    datasheet: Datasheet
    labelled: tuple[Periods, ...] = ()
    others: Measurements = field(default_factory=Measurements)
    kin: tuple[Periods, ...] = ()
    kind: MaterialClass = UNKNOWN

    @classmethod
    def of(cls, data: Measurements, seed: int = 0, kind: MaterialClass = UNKNOWN) -> "Evidence":
        rng, sources = np.random.default_rng(seed), {table.source for table in data.periods if table.H is not None}
        tables = [table.rows(rng.permutation(len(table))[:MOST_ROWS]) for table in data.periods if len(table)]
        timed = [curve for curve in data.curves if curve.kind == "loop" and curve.t is not None]
        # A scope trace comes both as a row and as a curve.
        tables += [_as_row(curve) for curve in timed if not (curve.source and curve.source in sources)]
        slow = [
            curve
            for curve in data.curves
            if curve.kind == "commutation" or (curve.kind, curve.t is None) == ("loop", True)
        ]
        sequences = [curve for curve in data.curves if curve.kind == "sequence"]
        return cls(tuple(tables), tuple(slow), tuple(sequences), data.datasheet or Datasheet(), kind=kind)

    def with_usual_warming(self) -> "Evidence":
        """With copies of the hottest unbiased rows at higher temperatures, where the class's loss has a trend."""
        T, factors = np.array(self.kind.loss_by_temperature).T
        copies = []
        for table in self.tables:
            own = np.nan_to_num(table.T_degC, nan=TEMPERATURE.start)
            hottest = np.nan_to_num(self.temperatures, nan=TEMPERATURE.start).max()
            rows = table.rows(np.flatnonzero((own > hottest - 5) & (table.H_dc == 0) & np.isfinite(table.P))[:200])
            for hotter, factor in zip(T, factors / np.interp(hottest, T, factors), strict=True):
                if len(rows) and len(T) > 1 and hotter > hottest + 5:
                    copies.append(replace(rows, T_degC=0 * rows.f + hotter, P=factor * rows.P, H=None, H_peak=None))
        return replace(self, labelled=(*self.labelled, *copies))

    @property
    def measures_H(self) -> bool:
        in_tables = any(table.H is not None or table.H_peak is not None for table in self.tables)
        return in_tables or bool(self.slow_curves or self.sequences)

    @property
    def temperatures(self) -> np.ndarray:
        """Of the core's own measurements. NaN where they give none."""
        of_curves = [curve.T_degC for curve in self.slow_curves + self.sequences]
        return np.concatenate([np.array(of_curves, dtype=float), *(table.T_degC for table in self.tables)])


def _as_row(loop: Curve) -> Periods:
    assert loop.t is not None
    period = np.ptp(loop.t) + np.median(np.diff(loop.t))
    even = loop.t[0] + period * np.arange(MOST_SAMPLES) / MOST_SAMPLES
    B, H = (np.interp(even, loop.t, each, period=period)[None] for each in (loop.y, loop.x))
    area, T = loop_area(H, B), np.array([np.nan if loop.T_degC is None else loop.T_degC])
    row = Periods(B - B.mean(), np.array([1 / period]), T, np.zeros(1), area / period, np.zeros(1, bool), H)
    return replace(row, P=np.where(area > 0, row.P, np.nan), B_dc=B.mean(axis=1), source=loop.source)
