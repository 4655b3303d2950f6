"""The steady flux of a core, from a record of B or of a winding's voltage and current."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hystfmu.core import load
from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss import voltage
from hystfmu.loss.corners import excerpt
from hystfmu.loss.currents import ALL_CURRENTS, CurrentFit, check_for_jumps, held_by_current
from hystfmu.loss.limits import Limits
from hystfmu.loss.noise import denoised
from hystfmu.loss.sampling import Signal, between, check_digits, closed, distinct, is_even, mean, regridded
from hystfmu.loss.steady import last_lap
from hystfmu.loss.stretch import Stretch, steady_stretch
from hystfmu.modelfile import ModelFile

# Inductances that differ by more than this factor are not the same.
SAME_INDUCTANCE = 1.15
# With no gap, a current that takes B to this share of the saturation was meant for another core.
SATURATED = 0.9
# A swing that is in doubt by more than this share is worth a warning.
DOUBTFUL_SWING = 0.02
# A drift is worth a note if it makes this share of the path of B.
NOTABLE_DRIFT = 0.02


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
    """B, or else v, i or both. `i` is the magnetising current of the winding that `v` is across.

    `other_currents` names those that the file holds and that were not chosen.
    """

    t: Array
    B: Array | None = None
    v: Array | None = None
    i: Array | None = None
    other_currents: tuple[str, ...] = ()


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
            B = voltage.voltage_integral(record.t, v, i) / winding.linkage(1.0)
        # Without B or a voltage, the current stands in for the flux until a material is known.
        t, shape = self._checked(record, next(each for each in (B, i) if each is not None))
        self.stretch = _spanned(t, *span) if span else _searched(record, (t, shape), f)
        self.warnings = self.stretch.warnings()
        window = self.stretch.start, self.stretch.end
        part = excerpt(t, shape, *window)
        self._B = None if B is None else part
        self._i = part if B is None else None
        if B is not None and i is not None:
            # Beside a voltage, a winding's current may jump at an instant that is written twice.
            self._i = between(record.t, i, *window) if len(t) < len(record.t) else excerpt(t, i, *window)
        if v is not None and winding:
            self._B, drift = self._of_voltage(record, winding, (t, shape), part, keeps_drift=bool(span) and i is None)
            if B_dc is None and self._i:
                self._take_bias_from_current(winding, self._B, self._i)
            elif B_dc is None:
                self._take_bias_from_voltage(record, (t, shape), self._B, drift)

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

    def _checked(self, record: Recording, values: Array) -> Signal:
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

    def _of_voltage(
        self, record: Recording, winding: WoundCore, whole: Signal, part: Signal, keeps_drift: bool
    ) -> tuple[Signal, float]:
        """The stretch's B with the voltage's arcs, less the drift from a resistance or a probe. And that drift."""
        assert record.v is not None
        (t, B), v = part, between(record.t, record.v, self.stretch.start, self.stretch.end)
        if record.i is None and is_even(record.t) and (doubt := voltage.swing_in_doubt(*v)) > DOUBTFUL_SWING:
            self.warnings.append(
                f"The voltage switches between its samples, which leaves the swing of B in doubt by {doubt:.0%}. "
                "Add --i, which shows when it does, or sample it more often"
            )
        drift = 0.0 if keeps_drift else voltage.drift_of(*whole, self.stretch)
        B = B + voltage.missing_arcs(*v, t) / winding.linkage(1.0) - drift * (t - record.t[0])
        if abs(drift) * self.stretch.period > NOTABLE_DRIFT * np.abs(np.diff(B)).sum():
            volts = winding.linkage(drift)
            self.notes.append(f"The voltage has a mean of {volts:.3g} V, which no core carries. It was taken out.")
        return (t, B), drift

    def _take_bias_from_current(self, winding: WoundCore, flux: Signal, current: Signal) -> None:
        knows_core = bool(winding.inductance or winding.gapped_core)
        fit = CurrentFit(flux, current, self.stretch.periods, knows_core)
        if not fit.sets_bias:
            self.B_dc = 0.0
            self.notes.append("The current has no mean, so no bias was assumed.")
            return
        self._fit = fit
        if fit.is_pulsed:
            self.notes.append("While the current flows, no other winding was taken to carry any, as in a flyback.")
        elif not knows_core:
            inductance = winding.linkage(abs(fit.B_per_ampere))
            self.notes.append(f"The bias is L·i, with the record's own inductance of {inductance:.4g} H.")

    def _take_bias_from_voltage(self, record: Recording, whole: Signal, flux: Signal, drift: float) -> None:
        if voltage.starts_from_rest(whole, flux, self.stretch.period, drift):
            self.notes.append(
                "The bias is the voltage's integral from time 0, where the core was taken to be at rest. "
                "If a current flowed then, add --i."
            )
        elif voltage.is_symmetric(*flux) and not record.other_currents:
            self.B_dc = 0.0
            self.warnings.append(
                "The voltage is symmetric, as a transformer's is, so no bias was assumed. "
                "For a choke add --i, or give --B-dc"
            )
        else:
            at_hand = f" (the file has {', '.join(record.other_currents[:6])})" if record.other_currents else ""
            raise InputError(
                f"this voltage does not tell the bias, which changes the loss. Add the winding's current with --i"
                f"{at_hand}, or give the mean of B with --B-dc, which is 0 in a bridge's transformer"
            )

    def _of_current(self, cell: ModelFile | None, T_degC: float) -> Signal:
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
        saturation = Limits(cell, cell).saturation(np.array(T_degC))
        if not winding.gapped_core and np.abs(B).max() > SATURATED * saturation:
            raise InputError(
                f"with no gap, {np.abs(i).max():.3g} A saturate {cell.card.material or cell.name}. "
                "Give the core's --gap or --inductance"
            )
        return between(t, np.r_[B[-1], B], self.stretch.start, self.stretch.end)

    def _compared_inductances(self, fit: CurrentFit, of_current: Signal) -> list[str]:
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


def _searched(record: Recording, shape: Signal, f: float | None) -> Stretch:
    """The integral of a voltage drifts, unless a current holds it in place."""
    t, B = shape
    if record.v is None or record.i is None:
        return steady_stretch(t, B, f, drifts=record.v is not None)
    steady = held_by_current(t, B, distinct(record.t, record.i)[1])
    return steady_stretch(t, B, f, drifts=True) if steady is None else steady_stretch(t, steady, f)
