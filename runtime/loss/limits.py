"""What no core can do is an error, and what no data stand behind is worth a warning."""

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.reversals import typical_cycle
from hystfmu.modelfile import ModelFile
from hystfmu.spec import CYCLE_MARGIN, TEMPERATURE


class Limits:
    def __init__(self, model: ModelFile, cell: ModelFile | None) -> None:
        self.name, self.spec = model.card.material or model.name, model.spec
        # A model of format 1 knows neither its saturation nor its Curie point.
        table = cell.spec.saturation if cell and cell.spec.saturation else ((np.inf, np.inf),)
        self.temperatures, self.saturations = np.array(table).T
        # Before there was a range of B_peak, a predictor's range of B held the amplitudes.
        self.amplitude = "B" if self.spec.is_predictor and "B_peak" not in self.spec.ranges else "B_peak"

    def check_temperature(self, T_degC: Array) -> None:
        if T_degC.max() > self.temperatures[-1]:
            raise InputError(
                f"at {T_degC.max():g} °C {self.name} is past its Curie point of {self.temperatures[-1]:g} °C, and "
                "is no core any more. T_degC is in °C, not in kelvin"
            )

    def saturation(self, T_degC: Array) -> Array:
        return np.interp(T_degC, self.temperatures, self.saturations)

    def check_saturation(self, B_peak: Array, T_degC: Array) -> None:
        saturation = self.saturation(T_degC)
        if (saturates := B_peak > saturation).any():
            row = saturates.argmax()
            raise InputError(
                f"{self.name} saturates: B reaches {B_peak[row]:.3g} T, bias included, and the core carries "
                f"{saturation[row]:.3g} T at {T_degC[row]:g} °C. Lower B, and give it in T"
            )

    def of_periods(self, B: Array, durations: Array, T_degC: Array) -> list[str]:
        """Refuse closed periods, (rows, samples), that saturate, and give a message for each range that they leave."""
        peak = np.abs(B).max(axis=1)
        self.check_saturation(peak, T_degC)
        amplitude, f = np.array(list(map(typical_cycle, B, durations))).T
        moves = amplitude > 0
        if not moves.any():
            return []
        return self.outside(amplitude[moves], f[moves], T_degC[moves], B_dc=(peak - amplitude)[moves])

    def outside(self, amplitude: Array, f: Array, T_degC: Array, **biases: Array) -> list[str]:
        """A message for each range that these periods leave. `biases` are H_dc and B_dc, without their sign."""
        found = []
        for name, values in ({self.amplitude: amplitude, "f": f, TEMPERATURE.name: T_degC} | biases).items():
            low, high = self.spec.ranges.get(name, (-np.inf, np.inf))
            margin = 1e-6 if name == TEMPERATURE.name else CYCLE_MARGIN
            if values.max() > high + margin * abs(high) or (
                name not in biases and values.min() < low - margin * abs(low)
            ):
                of_cycles = f". The cycles of B reach a bias of {values.max():.3g} T" if name == "B_dc" else ""
                found.append(self.spec.outside_message(name) + of_cycles)
        return found
