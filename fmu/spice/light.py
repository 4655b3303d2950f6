"""The light form of a `dynamic` material:  H = backbone + viscosity·quick.

The backbone is the cell's own. The viscosity stands in for the cell's viscous field. It is positive, so the core stays
passive. It reads the rate of B only through lags, so a short step is linear. Its features come from B and these states:

    quick  dB/dt through a very short lag
    run    the distance that B has come in one direction. A move the other way wipes it out.
    swing  the length of the last run in one direction
    speed  v, for each of the cell's lengths ℓ:  dv/dt = (Ḃ² − v²)/ℓ, where Ḃ counts only while B moves in one direction

The last three are the cell's own memories, and each comes in a pair, for the two `WAYS`. All are in units of the
nominal B and the period of `light_spec`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hystfmu.fmu.spice.backbone import Backbone
from hystfmu.fmu.spice.sheet import within
from hystfmu.fmu.spice.waveforms import Waveforms
from hystfmu.fmu.symbolic.symbols import Language, Symbol
from hystfmu.fmu.symbolic.terms import evaluate
from hystfmu.spec import CellSpec

QUICK = 0.001
WAYS = {"up": 1.0, "down": -1.0}
WIPE = 3.0
# A speed counts from a swing of half its length over this, and in full from three times that swing.
SETTLING = 4.0
# The logarithms level off below these.
LEAST_TRAVEL, LEAST_RATE, LEAST_SPEED = 0.04, 0.05, 0.02
FARTHEST_CENTRE = 1.0


def features(
    B: Symbol,
    states: Mapping[str, Symbol],
    lengths: tuple[float, ...],
    named: Callable[[str, Symbol], Symbol],
    either: Callable[[str, Symbol, Symbol], Symbol],
) -> list[Symbol]:
    """As seen in the direction of the move.

    Args:
        named: is handed each result that SPICE should work out only once.
        either: gives the first of two states while `quick` is positive, and else the second.
    """

    def of_the_other_way(name: str) -> Symbol:
        return either(name, states[f"{name}_down"], states[f"{name}_up"])

    def logarithm(name: str, value: Symbol, least: float) -> Symbol:
        return named(f"log_{name}", (abs(value) + least).safe_log())

    run, swing = either("run", states["run_up"], states["run_down"]), of_the_other_way("swing")
    centre = named("free_centre", either("onward", B, named("minus_B", -B)) - run + 0.5 * swing)
    speeds = [of_the_other_way(f"speed{k}") for k in range(len(lengths))]
    # A speed whose length is many swings takes as many periods to settle, so the next shorter one stands in.
    if len(speeds) > 1:
        onset = 0.5 * lengths[-1] / SETTLING
        share = named("settled", (swing.at_least(onset).at_most(3 * onset) - onset) / (2 * onset))
        speeds[-1] = named("settled_speed", speeds[-2] + share * (speeds[-1] - speeds[-2]))
    return [
        named("centre", within(centre, FARTHEST_CENTRE)),
        logarithm("run", run, LEAST_TRAVEL),
        logarithm("swing", swing, LEAST_TRAVEL),
        logarithm("rate", states["quick"], LEAST_RATE),
        *(logarithm(f"speed{k}", speed, LEAST_SPEED) for k, speed in enumerate(speeds)),
    ]


@dataclass(frozen=True)
class Signals:
    """All that the light form knows of some waveforms. Each ends in the axes (waveforms, instants)."""

    B: np.ndarray
    rate: np.ndarray
    quick: np.ndarray
    stops: np.ndarray
    lags: np.ndarray
    features: np.ndarray

    def at(self, instants: np.ndarray) -> "Signals":
        """Some instants of each waveform."""
        rows = np.arange(len(instants))[:, None]
        return Signals(*(each[..., rows, instants] for each in vars(self).values()))

    def backbone_field(self, backbone: Backbone, k: int) -> np.ndarray:
        """At the k-th temperature."""
        H = backbone.curve(self.B, k) + backbone.viscosity[k] * self.rate
        for parts, signals in ((backbone.stops, self.stops), (backbone.lags, self.lags)):
            H += np.tensordot([part.weights[k] for part in parts], signals, 1)
        return H


def settled_signals(spec: CellSpec, backbone: Backbone, waveforms: Waveforms) -> Signals:
    """In the settled period, at the steps of `waveforms.halved()`."""
    lead_in, period = waveforms.lead_in(spec.settle), waveforms.halved()
    B = np.hstack([lead_in.B, period.B]).T / spec.drive.nominal
    dt = np.hstack([lead_in.dt, period.dt]).T / spec.period
    moves, warped_moves = (np.diff(each, axis=0, prepend=0) for each in (B, backbone.warp(B)))

    def column(values: Any) -> np.ndarray:
        return np.array([*values]).reshape(-1, 1)

    reaches, slacks, warped = map(column, zip(*((z.reach, z.slack, z.warped) for z in backbone.stops), strict=True))
    times, ways = column([*(lag.time for lag in backbone.lags), QUICK]), column(WAYS.values())
    lengths = column(backbone.speed_lengths)[:, None]
    stops, lags, runs, swings = (np.zeros((len(each), len(waveforms))) for each in (reaches, times, ways, ways))
    speeds, history = np.zeros((len(lengths), *runs.shape)), []
    for k, (move, warped_move, duration) in enumerate(zip(moves, warped_moves, dt, strict=True)):
        rate, onward = move / duration, (ways * move).clip(0)
        stops = (stops + np.where(warped, warped_move, move)).clip(-reaches, reaches)
        lags = lags - np.expm1(-duration / times) * (rate - lags)
        runs = (runs + onward - WIPE * onward[::-1]).clip(0)
        swings = np.maximum(swings - WIPE * onward, runs)
        covered = (onward / lengths).clip(1e-9)
        settling = np.tanh(covered) / covered * duration / lengths
        speeds = (speeds + (onward / duration) ** 2 * settling) / (1 + speeds * settling)
        if k >= lead_in.B.shape[1]:
            history.append(np.vstack([B[k], rate, stops - stops.clip(-slacks, slacks), lags, runs, swings, *speeds]))
    (level, rate), stops, lags, states = np.split(np.stack(history, -1), np.cumsum([2, len(stops), len(backbone.lags)]))
    return Signals(level, rate, states[0], stops, lags, _evaluated_features(level, states, backbone.speed_lengths))


def _evaluated_features(B: np.ndarray, states: np.ndarray, lengths: tuple[float, ...]) -> np.ndarray:
    pairs = ["run", "swing", *(f"speed{k}" for k in range(len(lengths)))]
    values = dict(zip(["B", "quick", *(f"{name}_{way}" for name in pairs for way in WAYS)], [B, *states], strict=True))
    language = Language({}, 17)
    symbols = {name: language.symbol(name) for name in values}
    rising = symbols["quick"].exceeds(0.0)
    found = features(symbols["B"], symbols, lengths, lambda _, x: x, lambda _, a, b: rising * a + (1 - rising) * b)
    terms: list[Any] = [each.scalar for each in found]
    numbers = evaluate(terms, {language.algebra.variable(name): each for name, each in values.items()})
    return np.array([numbers[term] for term in terms])
