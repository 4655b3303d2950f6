"""What a material makes of a steady flux: its loss, its loop and its margin to saturation."""

from dataclasses import dataclass

import numpy as np

from hystfmu.core import load
from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.flux import SteadyFlux
from hystfmu.loss.igse import Steinmetz
from hystfmu.loss.material import LossMaterial, LossQuery
from hystfmu.loss.reversals import typical_cycle
from hystfmu.loss.sampling import mean
from hystfmu.loss.steady import last_lap


@dataclass(frozen=True)
class Rating:
    """`t`, `B`, `H` and `w_loss` are of one closed period. A predictor without a cell has no `H` and no `w_loss`."""

    material: LossMaterial
    T_degC: float
    p_loss: float
    t: Array
    B: Array
    H: Array | None
    w_loss: Array | None
    notes: list[str]
    warnings: list[str]

    @property
    def B_dc(self) -> float:
        return mean(self.t, self.B)

    @property
    def B_saturation(self) -> float:
        return float(self.material.limits.saturation(np.array(self.T_degC)))

    @property
    def cycle(self) -> tuple[float, float]:
        """The amplitude and the frequency of the cycles that make up most of the period."""
        return typical_cycle(self.B, self.t[-1] - self.t[0])

    def steinmetz(self) -> Steinmetz:
        return Steinmetz.near(LossQuery(self.material), *self.cycle, self.T_degC)


def rating_of(material: LossMaterial, flux: SteadyFlux, T_degC: float) -> Rating:
    T, stretch = np.array([T_degC]), flux.stretch
    material.limits.check_temperature(T)
    t, B, notes = flux.of(material.cell, T_degC)
    if not np.ptp(B):
        raise InputError("the flux never changes in the stretch that was taken. Check --f or --between")
    warnings = material.limits.of_periods(B[None], t[-1:] - t[0], T)
    H = w_loss = None
    if material.cell:
        core = load(material.cell, "B", batch=1, warn=False, T_degC=T_degC)
        trace, energy = last_lap(core, B[None, 1:], np.diff(t)[None], ["H", "w_loss"])
        H, w_loss = np.r_[trace.H[0, -1], trace.H[0]], np.r_[0, trace.w_loss[0] - trace.w_loss[0, -1] + energy]
        # What closes the period after the stretch's end does not count.
        p_loss = np.interp(stretch.end, t, w_loss) / (stretch.end - stretch.start)
    if material.predictor:
        query = LossQuery(material)
        p_loss = query.of_stretch(t, B, stretch, T, np.array([np.nan]))[0]
        warnings = query.warnings
    return Rating(material, T_degC, float(p_loss), t, B, H, w_loss, notes, list(dict.fromkeys(warnings)))
