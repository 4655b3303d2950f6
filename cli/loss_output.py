"""The results of `hystfmu loss`: as text, JSON, a table over time and a picture."""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hystfmu.errors import InputError, RunawayError
from hystfmu.files import check_writable, replacing
from hystfmu.loss.flux import SteadyFlux
from hystfmu.loss.rating import Rating

_SUFFIXES = {"output": (".csv",), "plot": (".png", ".svg", ".pdf")}
# A period of more cycles than this is modulated, and its ripple is given apart from its swing.
_FEW_CYCLES = 2.5


@dataclass(frozen=True)
class Outcome:
    """A material's rating, or why it has none. `volume` is in m³."""

    name: str
    volume: float | None
    rating: Rating | None = None
    failure: InputError | None = None

    @cached_property
    def figures(self) -> dict[str, Any]:
        rating = self.rating
        if rating is None:
            return {"model": self.name, "error": str(self.failure), "runaway": isinstance(self.failure, RunawayError)}
        steinmetz, (amplitude, f) = rating.steinmetz(), rating.cycle
        peak, p_igse = float(np.abs(rating.B).max()), steinmetz.loss(rating.t, rating.B)
        saturation = rating.B_saturation if rating.B_saturation < math.inf else None
        return {
            "model": self.name,
            "T_degC": rating.T_degC,
            "P_loss": self.volume and self.volume * rating.p_loss,
            "p_loss": rating.p_loss,
            "P_igse": self.volume and self.volume * p_igse,
            "p_igse": p_igse,
            "steinmetz": steinmetz._asdict(),
            "B_swing": float(np.ptp(rating.B)),
            "B_dc": rating.B_dc,
            "B_peak": peak,
            "B_saturation": saturation,
            "margin": saturation and 1 - peak / saturation,
            "B_ripple": 2 * amplitude,
            "f_ripple": f,
            "volume": self.volume,
        }


def check_targets(args: argparse.Namespace) -> None:
    for option, suffixes in _SUFFIXES.items():
        if (name := getattr(args, option)) is not None:
            target = check_writable(name)
            if target.suffix.lower() not in suffixes or target.resolve() == Path(args.input).resolve():
                raise InputError(f"--{option} {target} must end in {' or '.join(suffixes)}, and must not be the input")


def print_outcomes(
    outcomes: list[Outcome], flux: SteadyFlux, notes: list[str], is_ranking: bool, as_json: bool
) -> None:
    stretch, best = flux.stretch, outcomes[0]
    own = best.rating if best.rating and not is_ranking else None
    for warning in flux.warnings + (own.warnings if own else []):
        print(f"hystfmu: warning: {warning}", file=sys.stderr)
    if as_json:
        shared = {"f": 1 / stretch.period, "start": stretch.start, "end": stretch.end, "periods": stretch.periods}
        results = [each.figures | shared | _remarks(each.rating, notes, flux.warnings) for each in outcomes]
        print(json.dumps(results if is_ranking else results[0], indent=2))
        return
    if is_ranking:
        print(*_ranking(outcomes), sep="\n")
    elif own:
        print(*_summary(best.figures, stretch.period), sep="\n")
    periods = f"{stretch.periods} periods" if stretch.periods > 1 else "1 period"
    start, end = (_scaled(each, "s", 5) for each in (stretch.start, stretch.end))
    print(f"Taken over {periods} of {_scaled(1 / stretch.period, 'Hz')}, from {start} to {end}.")
    for note in (best.rating.notes if best.rating else []) + notes:
        print(note)


def _remarks(rating: Rating | None, notes: list[str], warnings: list[str]) -> dict[str, list[str]]:
    own_notes, own_warnings = (rating.notes, rating.warnings) if rating else ([], [])
    return {"notes": own_notes + notes, "warnings": warnings + own_warnings}


def _scaled(value: float, unit: str, digits: int = 4) -> str:
    power = int(np.clip(math.floor(math.log10(abs(value) * 1.00001 or 1) / 3), -3, 2))
    return f"{value / 1000**power:.{digits}g} {('n', 'µ', 'm', '', 'k', 'M')[power + 3]}{unit}"


def _power(watts: float | None, density: float) -> str:
    return ("" if watts is None else f"{watts:.4g} W, ") + f"{density / 1e3:.4g} kW/m³"


def _summary(figures: dict[str, Any], period: float) -> list[str]:
    def in_mT(name: str) -> str:
        return f"{1e3 * figures[name]:z.1f} mT"

    lines = {
        "Core loss": _power(figures["P_loss"], figures["p_loss"]),
        "By iGSE": _power(figures["P_igse"], figures["p_igse"]),
        "Swing of B": f"{in_mT('B_swing')} peak to peak",
        "Bias of B": in_mT("B_dc"),
        "Peak of B": in_mT("B_peak"),
    }
    if figures["f_ripple"] * period > _FEW_CYCLES:
        lines["Swing of B"] += f", with a ripple of about {in_mT('B_ripple')}"
    if figures["margin"] is not None:
        lines["Peak of B"] += f", which is {figures['margin']:.0%} below the saturation of {in_mT('B_saturation')}"
    return [f"{figures['model']} at {figures['T_degC']:.4g} °C", *(f"  {k:<12}{text}" for k, text in lines.items())]


def _ranking(outcomes: list[Outcome]) -> list[str]:
    width = max(len(each.name) for each in outcomes)
    lines = [
        f"{'Model':<{width}}{'W':>11}{'kW/m³':>11}{'iGSE':>11}{'°C':>6}{'Swing mT':>10}{'Bias mT':>9}{'Margin':>8}"
    ]
    for each in outcomes:
        figures, name = each.figures, f"{each.name:<{width}}"
        if each.rating is None:
            lines.append(f"{name}  {figures['error'].partition('. ')[0]}")
            continue
        watts = "" if figures["P_loss"] is None else f"{figures['P_loss']:.4g}"
        margin = "" if figures["margin"] is None else f"{figures['margin']:.0%}"
        lines.append(
            f"{name}{watts:>11}{figures['p_loss'] / 1e3:>11.4g}{figures['p_igse'] / 1e3:>11.4g}"
            f"{figures['T_degC']:>6.0f}{figures['B_swing'] * 1e3:>10.1f}{figures['B_dc'] * 1e3:>z9.1f}{margin:>8}"
            + ("  beyond its data" if each.rating.warnings else "")
        )
    return lines


def save(outcome: Outcome, table: str | None, picture: str | None) -> None:
    rating = outcome.rating
    if not (table or picture):
        return
    if rating is None or rating.H is None or rating.w_loss is None:
        raise InputError(f"{outcome.name} gives only the mean loss. For H and the loss over time, use a dynamic model")
    power = np.diff(rating.w_loss) / np.diff(rating.t)
    columns = {"t [s]": rating.t, "B [T]": rating.B, "H [A/m]": rating.H, "p_loss [W/m3]": np.r_[power[-1], power]}
    if picture:
        from hystfmu.cli.loss_plot import draw

        with replacing(picture) as scratch:
            title = f"{outcome.name} at {rating.T_degC:.4g} °C: {_power(outcome.figures['P_loss'], rating.p_loss)}"
            draw(title, rating.t, rating.B, rating.H, rating.w_loss, rating.cycle[1]).savefig(scratch, dpi=120)
    if table:
        with replacing(table) as scratch:
            pl.DataFrame(columns).write_csv(scratch)
