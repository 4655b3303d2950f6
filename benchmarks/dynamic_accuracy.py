"""The accuracy of the shipped dynamic models, each stepped from rest to its steady state through the runtime.

python benchmarks/dynamic_accuracy.py DATA
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from timing import print_table

import hystfmu
from hystfmu.loss.periods import resample
from hystfmu.modelfile import read_model
from hystfmu.predictor import CompiledPredictor
from hystfmu.training.data import Periods
from hystfmu.training.library import figures
from hystfmu.training.library.energy import steels
from hystfmu.training.library.ferrites import Ferrite, ferrites
from hystfmu.training.readers import read
from hystfmu.training.readers.losses import ideal_flux

RANDOM_PERIODS = 1000
COLUMNS = ["loss", "its floor", "with bias", "its floor", "biased sines", "its floor"]
COLUMNS += ["peak H", "H on sines", "remanence", "coercivity", "against `loss`"]


def floor(name: str, rows: Periods) -> float:
    """The p95 that the rules leave to any cell: that of the `loss` networks, once they are odd and keep rule 8."""
    predictor = CompiledPredictor(f"loss:{name}")
    B = resample(rows.B, predictor.samples)

    def log_energy(factor: float) -> np.ndarray:
        f = (factor * rows.f).clip(rows.f.min(), rows.f.max())
        return np.mean([np.log(predictor(side * B, f, rows.T_degC, side * rows.H_dc).loss / f) for side in (1, -1)], 0)

    slower, faster = (np.array([log_energy(each) for each in np.geomspace(1, far, 11)]) for far in (0.1, 10))
    return figures.p95(rows.f * np.exp((slower.max(axis=0) + faster.min(axis=0)) / 2), rows.P)


def disagreement(name: str) -> float:
    """The p95 between both families on triangles of 5 kHz to 1.5 MHz, 0 to 120 °C and 5 to 95% duty, half biased."""
    speed, size, scaled_temperature, duty, bias = np.random.default_rng(0).random((5, RANDOM_PERIODS))
    room = 0.8 * np.interp(120 * scaled_temperature, *np.array(read_model(f"dynamic:{name}").spec.saturation).T)
    amplitude, duty = room * 30**-size, 0.05 + 0.9 * duty
    B = ideal_flux(amplitude, duty, 1 - duty) + ((room - amplitude) * (2 * bias - 1).clip(min=0))[:, None]
    losses = (
        hystfmu.core_loss(f"{family}:{name}", B, 5e3 * 300**speed, 120 * scaled_temperature)
        for family in ("loss", "dynamic")
    )
    return figures.p95(*losses)


def ferrite_figures(data: Path, ferrite: Ferrite) -> list[float]:
    model, test, waves = (
        f"dynamic:{ferrite.name}",
        ferrite.part(is_test=True),
        data / f"ferrite_bh24/{ferrite.name}.npz",
    )
    sheet = figures.datasheet_errors(model, ferrite.datasheet)
    losses = []
    for table in (test.plain, test.biased, test.peak_field):
        rows = table and table.rows(np.isfinite(table.P))
        losses += [figures.loss_error(model, rows), floor(ferrite.name, rows)] if rows else [np.nan] * 2
    return [
        *losses,
        figures.peak_field_error(model, test.peak_field) if test.peak_field else np.nan,
        figures.sine_field_error(model, waves) if waves.exists() else np.nan,
        *(sheet.get(quantity, np.nan) for quantity in ("remanence", "coercivity")),
        disagreement(ferrite.name),
    ]


def other_figures(data: Path, materials: dict[str, Ferrite]) -> dict[str, float]:
    windows, slow = materials["3C90"].part(is_test=True).transients, materials["N87"].slow_biased
    rises = [figures.hot_rise_misses(f"dynamic:{name}", each.maker) for name, each in materials.items() if each.maker]
    as_tabulated = read(data / "ferrite_peak_field/N87.csv").split()[1].periods[0]
    found = {
        f"3C90 transients, primed on {known} samples": figures.transient_error("dynamic:3C90", windows, known)
        for known in figures.PRIMED_ON
    }
    return found | {
        "rise of the loss to the maker's top temperature": figures.p95(np.concatenate(rises), 1.0),
        "fall of N87's loss a cycle from 90 to 10 kHz": figures.p95(figures.slow_fall_misses("dynamic:N87", slow), 1.0),
        "N87's peak H, with its biased rows taken for amplitudes": figures.peak_field_error(
            "dynamic:N87", as_tabulated
        ),
        "NO20, the second stack's loss from 0.3 T": figures.steel_error("dynamic:NO20", steels(data)["NO20"].test),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    warnings.simplefilter("ignore", hystfmu.OutOfRangeWarning)
    materials = ferrites(data)
    table = {name: ferrite_figures(data, each) for name, each in materials.items()}
    table["mean"] = np.nanmean(list(table.values()), axis=0)
    rows = [[name, *("" if np.isnan(x) else f"{x:.1%}" for x in row)] for name, row in table.items()]
    print_table(["ferrite", *COLUMNS], rows)
    print_table(["figure", ""], [[label, f"{x:.1%}"] for label, x in other_figures(data, materials).items()])


if __name__ == "__main__":
    main()
