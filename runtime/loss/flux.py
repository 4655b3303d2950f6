"""The steady flux of a core, from a record of B or of a winding's voltage and current."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hystfmu.core import load
from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.arcs import arc_areas, lists_corners
from hystfmu.loss.corners import excerpt
from hystfmu.loss.currents import ALL_CURRENTS, SLOW_CYCLES, CurrentFit, anchored, check_for_jumps
from hystfmu.loss.edges import swing_in_doubt, voltage_integral
from hystfmu.loss.noise import denoised
from hystfmu.loss.reversals import typical_sweep
from hystfmu.loss.sampling import between, check_digits, closed, distinct, integral, is_even, mean, regridded
from hystfmu.loss.steady import last_lap
from hystfmu.loss.stretch import Stretch, steady_stretch
from hystfmu.modelfile import ModelFile

# Inductances that differ by more than this factor are not the same.
SAME_INDUCTANCE = 1.15
# With no gap, a current that takes B to this share of the saturation was meant for another core.
SATURATED = 0.9
# A swing that is in doubt by more than this share is worth a warning.
DOUBTFUL_SWING = 0.02


@dataclass(frozen=True)
class WoundCore:
    """`inductance` is that of a linear inductor. `gapped_core` has the options of `load`, if a gap is known."""

    turns: float
    area: float
    length: float
    inductance: float | None = None
    gapped_core: dict[str, Any] = field(default_factory=dict)

    def linkage(self, B: float) -> float:
        return B * self.turns * self.area


class Recording(NamedTuple):
    """B, or else v, i or both. `i` is the magnetising current of the winding that `v` is across."""

    t: Array
    B: Array | None = None
    v: Array | None = None
    i: Array | None = None


class SteadyFlux:
    """B over the steady stretch of a record. `notes` say what was assumed, and `warnings` what may mislead.

    Args:
        f: the frequency with which all repeats, if it is known.
        span: the times of the stretch, if it is not to be searched for.
        B_dc: the mean of B, if the record is not to tell it.
    """

    def __init__(
        self,
        record: Recording,
        winding: WoundCore | None = None,
        f: float | None = None,
        span: tuple[float, float] | None = None,
        B_dc: float | None = None,
    ) -> None:
        self.winding, self.B_dc = winding, B_dc
        self.notes: list[str] = []
        self._fit: CurrentFit | None = None
        B, v, i = record.B, record.v, record.i
        if v is not None and winding:
            B = voltage_integral(record.t, v, i) / winding.linkage(1.0)
        # Without B or a voltage, the current stands in for the flux until a material is known.
        t, shape = self._checked(record, next(each for each in (B, i) if each is not None))
        if span:
            self.stretch = _spanned(t, *span)
        elif B is not None and i is not None and (steady := anchored(record.t, B, i)) is not None:
            self.stretch = steady_stretch(t, distinct(record.t, steady)[1], f)
        else:
            self.stretch = steady_stretch(t, shape, f, drifts=v is not None)
        self.warnings = self.stretch.warnings()
        window = self.stretch.start, self.stretch.end
        part = excerpt(t, shape, *window)
        self._B = None if B is None else part
        self._i = part if B is None else None
        if B is not None and i is not None:
            # Beside a voltage, a winding's current may jump at an instant that is written twice.
            self._i = between(record.t, i, *window) if len(t) < len(record.t) else excerpt(t, i, *window)
        if v is not None:
            self._follow_voltage(*between(record.t, v, *window), may_hide_edges=i is None and is_even(record.t))
            self._settle_drift_and_bias(t, shape, keeps_drift=span is not None)

    def of(self, cell: ModelFile | None, T_degC: float) -> tuple[Array, Array, list[str]]:
        """The times and B of a closed period in a core of this material, and notes on it."""
        notes: list[str] = []
        if self._B is None:
            t, B = self._of_current(cell, T_degC)
        elif self._fit:
            of_current = self._of_current(cell, T_degC)
            notes = self._compared_inductances(self._fit, of_current)
            t, B = self._B[0], self._fit.joined(self._B, of_current)
        else:
            t, B = self._B
        t, B = regridded(*closed(t, B))
        return t, B if self.B_dc is None else B + self.B_dc - mean(t, B), notes

    def _checked(self, record: Recording, values: Array) -> tuple[Array, Array]:
        """B or the current at distinct times, and without an instrument's noise."""
        t, once = distinct(record.t, values)
        if len(t) < 3:
            raise InputError("the record has fewer than 3 distinct times. Give a whole period")
        if not np.ptp(once if record.v is None else record.v):
            raise InputError("the waveform never changes. Choose the columns with --B, --v or --i")
        if record.v is not None:  # its integral neither jumps nor is noisy
            return t, once
        smooth = denoised(t, once)
        if smooth is not once:
            self.notes.append(f"Noise of {np.std(once - smooth) / np.ptp(smooth):.1%} of the swing was filtered out.")
        if record.B is None:
            check_for_jumps(t, smooth)
        check_digits(record.t, values)
        return t, smooth

    def _follow_voltage(self, t: Array, v: Array, may_hide_edges: bool) -> None:
        """Add the arcs of the voltage to B, which is so far the integral of straight lines between its samples."""
        assert self._B and self.winding
        if may_hide_edges and (doubt := swing_in_doubt(t, v)) > DOUBTFUL_SWING:
            self.warnings.append(
                f"The voltage switches between its samples, which leaves the swing of B in doubt by {doubt:.0%}. "
                "Add --i, which shows when it does, or sample it more often"
            )
        t, v = distinct(t, v)
        if not lists_corners(integral(t, v - mean(t, v))):
            times, B = self._B
            self._B = times, B + np.interp(times, t, arc_areas(t, v)) / self.winding.linkage(1.0)

    def _settle_drift_and_bias(self, t: Array, whole_B: Array, keeps_drift: bool) -> None:
        """Take out the drift that a resistance or a probe's offset gives, and find what sets the bias."""
        assert self._B and self.winding
        times, B = self._B
        drift = 0.0 if keeps_drift and not self._i else _drift(t, whole_B, self.stretch)
        self._B = times, B - drift * (times - t[0])
        if abs(drift) * self.stretch.period > 0.02 * np.abs(np.diff(self._B[1])).sum():
            volts = self.winding.linkage(drift)
            self.notes.append(f"The voltage has a mean of {volts:.3g} V, which no core carries. It was taken out.")
        if self.B_dc is not None:
            return
        if self._i:
            self._fit = self._fitted(self._B, self._i)
            self.B_dc = None if self._fit else 0.0
        elif self._starts_from_rest(t, whole_B, drift):
            self.notes.append("The bias is the voltage's integral from time 0, where the core was taken to be at rest.")
        else:
            self.B_dc = 0.0
            self.warnings.append("A voltage does not tell the bias, so none was assumed. Add --i, or give --B-dc")

    def _fitted(self, flux: tuple[Array, Array], current: tuple[Array, Array]) -> CurrentFit | None:
        """None if the current sets no bias."""
        assert self.winding
        knows_core = bool(self.winding.inductance or self.winding.gapped_core)
        fit = CurrentFit(flux, current, self.stretch.periods, knows_core)
        if not fit.sets_bias:
            self.notes.append("The current has no mean, so no bias was assumed.")
        elif fit.is_pulsed:
            self.notes.append("While the current flows, no other winding was taken to carry any, as in a flyback.")
        elif not knows_core:
            inductance = self.winding.linkage(abs(fit.B_per_ampere))
            self.notes.append(f"The bias is L·i, with the record's own inductance of {inductance:.4g} H.")
        return fit if fit.sets_bias else None

    def _starts_from_rest(self, t: Array, whole_B: Array, drift: float) -> bool:
        """Whether the bias has built up since time 0, and so clearly that no drift hides it."""
        assert self._B
        period, level = self.stretch.period, mean(*self._B)
        if abs(t[0]) > period or t[0] + period >= self.stretch.start:
            return False
        first = mean(*between(t, whole_B, t[0], t[0] + period)) - drift * period / 2
        return bool(abs(level - first) > 0.1 * np.ptp(self._B[1]) and abs(drift) * np.ptp(t) < 0.15 * abs(level))

    def _of_current(self, cell: ModelFile | None, T_degC: float) -> tuple[Array, Array]:
        assert self._i and self.winding
        (t, i), winding = self._i, self.winding
        if winding.inductance:
            return t, winding.inductance * i / winding.linkage(1.0)
        if self._fit and not winding.gapped_core:
            return t, abs(self._fit.B_per_ampere) * i
        if cell is None:
            raise InputError("this model knows nothing of H, so a current does not tell its flux. Give --inductance")
        t, i = regridded(*closed(*distinct(t, i)))
        geometry = winding.gapped_core or {"area": winding.area, "length": winding.length}
        core = load(cell, "i", batch=1, warn=False, turns=winding.turns, T_degC=T_degC, **geometry)
        B = last_lap(core, i[None, 1:], np.diff(t)[None], ["B"])[0].B[0]
        saturation = np.interp(T_degC, *np.array(cell.spec.saturation or ((0, np.inf),)).T)
        if not winding.gapped_core and np.abs(B).max() > SATURATED * saturation:
            raise InputError(
                f"with no gap, {np.abs(i).max():.3g} A saturate {cell.card.material or cell.name}. "
                "Give the core's --gap or --inductance"
            )
        return between(t, np.r_[B[-1], B], self.stretch.start, self.stretch.end)

    def _compared_inductances(self, fit: CurrentFit, of_current: tuple[Array, Array]) -> list[str]:
        assert self.winding
        shown, own = (self.winding.linkage(abs(each)) for each in (fit.B_per_ampere, fit.compare(*of_current)[1]))
        if shown / SAME_INDUCTANCE < own < shown * SAME_INDUCTANCE:
            return []
        differ = f"the record shows {shown:.3g} H, and this core has {own:.3g} H"
        if fit.is_pulsed:
            raise InputError(f"{differ}, so the current is not all magnetising current. {ALL_CURRENTS}")
        return [f"The swing is the voltage's and the bias the current's, although {differ}."]


def _spanned(t: Array, start: float, end: float) -> Stretch:
    slack = 1e-3 * (end - start)
    if not t[0] - slack <= start < end <= t[-1] + slack:
        raise InputError(f"{start:g} to {end:g} s is no stretch of the record, which runs from {t[0]:g} to {t[-1]:g} s")
    return Stretch(max(start, t[0]), min(end, t[-1]))


def _drift(t: Array, B: Array, stretch: Stretch) -> float:
    """In T/s. The ends of a period of many cycles may lie at different places in their cycles, so means are better."""
    start, end = stretch.start, stretch.end
    last = between(t, B, start, end)[1]
    overlap = min(start - t[0], 0.1 * stretch.period)
    if overlap <= 0 or typical_sweep(last)[1] < SLOW_CYCLES * stretch.periods:
        return float((last[-1] - last[0]) / (end - start))
    now, earlier = (mean(*between(t, B, each - overlap, each)) for each in (end, start))
    return (now - earlier) / (end - start)
