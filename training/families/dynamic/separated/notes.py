"""What a separated cell's card says of the things that its datasheet left open."""

import numpy as np

from hystfmu.spec import ROOM_DEGC
from hystfmu.training.classes import MaterialClass
from hystfmu.training.data import Datasheet, Measurements
from hystfmu.training.families.dynamic.separated.observations import temperatures_of
from hystfmu.training.families.dynamic.separated.prior import classical_eddy


def separated_notes(data: Measurements, kind: MaterialClass, has_start: bool = False) -> tuple[str, ...]:
    sheet = data.datasheet or Datasheet()
    origin = "the starting model" if has_start else "a guess" if not kind.name else "what is usual in its class"
    T = np.concatenate([temperatures_of(rows) for rows in data.periods] or [np.array([ROOM_DEGC])])
    notes = ["The loss is separated into hysteresis and powers of the rate. No waveform was measured at speed."]
    if classical_eddy(data, kind):
        notes.append(
            f"The eddy loss starts from the classical one of a thickness of {1e3 * (data.thickness or 0):g} mm."
        )
    if not data.periods:
        notes.append(f"No loss at large amplitudes was given: it rests on the other figures, and on {origin}.")
    if not (sheet.mu_initial or sheet.mu_complex or data.curves):
        notes.append(f"The permeability was not given: it rests on the other figures, and on {origin}.")
    if not sheet.B_sat:
        notes.append(
            f"The saturation was not given: it rests on {'the curves and on ' if data.curves else ''}{origin}."
        )
    if np.ptp(T) < 5:
        has_loop = any(curve.kind == "loop" for curve in data.curves)
        trend = "is taken as constant up to 110 °C" if len(kind.loss_by_temperature) == 1 else f"follows {origin}"
        known = f"The loss is known at {T[0]:g} °C alone. Over temperature it"
        notes.append(f"{known if data.periods or has_loop else 'Over temperature the loss'} {trend}.")
    trend = f"follows {origin}" if kind.bias_gain or kind.warped or has_start else "is taken as that without"
    notes.append(f"The loss under DC bias is unmeasured, and {trend}.")
    if not (sheet.T_curie or has_start):
        notes.append(f"The Curie point was not given, and is {origin}.")
    return tuple(notes)
