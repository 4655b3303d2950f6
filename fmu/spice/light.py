"""The light form of a rate-dependent material: few terms, each passive, and none that curves in the rate of B.

    H = curve(B) + stops + lags + viscosity·dB/dt

It is a sum of `PARTS` with weights that are not negative.

    curve  Its slope is linear between `KNEES`, which are shares of the saturation.
    stop   z follows B up to ±r, or if it is warped B·|B|. It adds z, and loses r for each unit of B that it slips.
    lag    m is the low-passed dB/dt. It adds m and loses m², or adds dB/dt − m and loses the square of that.

The viscosity is a constant plus the exponential of a few tanh units. Their `FEATURES` come from B and from:

    speed  the low-passed |dB/dt|
    run    the distance that B has come in one direction. A move the other way wipes it out.
    swing  the length of the last run in one direction

All are in units of the model's nominal B and typical period.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hystfmu.fmu.spice.waveforms import Waveforms
from hystfmu.fmu.symbolic.symbols import Language, Symbol
from hystfmu.fmu.symbolic.terms import evaluate
from hystfmu.spec import CellSpec

KNEES = (0.0, 0.15, 0.38, 0.55, 0.68, 0.78, 0.86, 0.92, 0.96, 0.985, 1.0, 1.02)
PLAIN = {f"z{k}": r for k, r in enumerate(np.geomspace(0.004, 0.75, 13).round(4).tolist(), 1)}
WARPED = {f"w{k}": r for k, r in enumerate(np.geomspace(0.001, 0.25, 7).round(4).tolist(), 1)}
STOPS = PLAIN | WARPED
LAGS = {f"m{k}": time for k, time in enumerate((0.002, 0.008, 0.04, 0.2), 1)}
SPEEDS = {f"a{k}": time for k, time in enumerate((0.002, 0.03, 0.25), 1)}
RUNS, SWINGS = {"up": 1.0, "down": -1.0}, {"rise": "up", "fall": "down"}
WIPE = 3.0

Product = tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """A term of H as a product of `Factors`, and the product that a stop or a lag dissipates."""

    kind: str
    field: Product
    loss: Product = ()


def _either(f: "Factors", if_rising: str, if_falling: str) -> Symbol:
    return 0.5 * (f[if_rising] + f[if_falling] + f["heading"] * (f[if_rising] - f[if_falling]))


_RULES: dict[str, Callable[["Factors"], Symbol]] = {
    "size": lambda f: abs(f["B"]),
    "cube": lambda f: f["B"] * f["B"] * f["size"],
    "warp": lambda f: f["B"] * f["size"],
    "warp_rate": lambda f: 2 * f["size"] * f["rate"],
    "unwarp": lambda f: 0.5 / (abs(f["B"]) + 0.002),
    "rising": lambda f: f["rate"].ramp(),
    # From a lag, so that no feature jumps with the rate.
    "heading": lambda f: f["m1"] / (abs(f["m1"]) + 0.01),
    "onward": lambda f: f["heading"] * f["B"],
    "run": lambda f: _either(f, "up", "down"),
    "swing": lambda f: _either(f, "fall", "rise"),
}
_RULES_FOR_ANY: dict[str, Callable[["Factors", str], Symbol]] = {
    "lead": lambda f, name: f["rate"] - f[name],
    "log": lambda f, name: (abs(f[name]) + 0.02).log(),
}
FEATURES = ("onward", "size", "run", "swing", "log_run", "log_swing", *(f"log_{name}" for name in SPEEDS))
STATES = (*STOPS, *LAGS, *SPEEDS, *RUNS, *SWINGS)


class Factors(dict[str, Symbol]):
    """B, its rate and the states by name, and on demand what follows from them. `keep` sees each of those once."""

    def __init__(self, signals: Mapping[str, Symbol], keep: Callable[[str, Symbol], Symbol] = lambda _, x: x) -> None:
        super().__init__(signals)
        self._keep = keep

    def __missing__(self, key: str) -> Symbol:
        rule, _, name = key.partition("_")
        self[key] = self._keep(key, _RULES[key](self) if key in _RULES else _RULES_FOR_ANY[rule](self, name))
        return self[key]


def _parts() -> Iterator[Part]:
    for z in STOPS:
        yield Part("stop", (z,), ("unwarp", f"slip_{z}") if z in WARPED else (f"slip_{z}",))
    for z in WARPED:
        yield from (Part("stop", (power, z), ("unwarp", power, f"slip_{z}")) for power in ("size", "cube"))
    for name in (*LAGS, *(f"lead_{m}" for m in LAGS)):
        yield Part("lag", (name,), (name, name))
    yield Part("viscosity", ("rate",))
    yield Part("viscosity", ("rate", "viscosity"))


PARTS = tuple(_parts())
_FACTORS = {key for part in PARTS for key in part.field}


# What `.ac` adds, with weights of either sign. The lag m0 is so long that it follows B itself.
SMALL_SIGNAL_LAGS = LAGS | {"m0": 5000.0}
CORRECTIONS = tuple((*("size",) * power, name) for power in range(3) for name in (*SMALL_SIGNAL_LAGS, "rate"))


def small_signal_response(names: Product, B: np.ndarray, f: np.ndarray) -> np.ndarray:
    """dH/dB of a lag, of the constant viscosity or of a correction, about B. Other parts give 0."""
    s = 2j * np.pi * f
    known = {"size": np.abs(B), "rate": s} | {name: s / (1 + s * time) for name, time in SMALL_SIGNAL_LAGS.items()}
    known |= {f"lead_{name}": s - known[name] for name in LAGS}
    return np.prod([known.get(name, 0 * s) for name in names], axis=0)


def hinges(slopes: Any) -> list[Any]:
    """The curve is slopes[0]·x + Σ hinge·(x − knee)² over the knees that x = |B|/saturation is past."""
    bends = [
        (high - low) / (2 * width)
        for low, high, width in zip(slopes, slopes[1:], np.diff(KNEES).tolist(), strict=False)
    ]
    return [after - before for before, after in zip([0.0, *bends], [*bends, 0.0], strict=True)]


def curve_fields(x: np.ndarray) -> np.ndarray:
    """H for a slope of 1 at each knee in turn, where x is B over the saturation."""
    slopes = np.eye(len(KNEES))
    past = (np.abs(x)[..., None] - KNEES).clip(0) ** 2
    return np.moveaxis(x[..., None] * slopes[0] + np.sign(x)[..., None] * (past @ np.array(hinges(slopes))), -1, 0)


def factor_values(signals: Mapping[str, np.ndarray], names: Iterable[str]) -> dict[str, np.ndarray]:
    language = Language({}, 17)
    factors = Factors({key: language.symbol(key) for key in signals})
    terms: dict[str, Any] = {key: factors[key].scalar for key in names}
    numbers = evaluate(terms.values(), {language.algebra.variable(key): each for key, each in signals.items()})
    return {key: numbers[term] for key, term in terms.items()}


def part_fields(signals: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each part's H. The last, which has the network's viscosity, takes that for 1."""
    values = factor_values({**signals, "viscosity": np.ones_like(signals["B"])}, _FACTORS)
    return np.array([np.prod([values[key] for key in part.field], 0) for part in PARTS])


def slide(stops: Any, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The stops, a row for each, after a move of B."""
    pulls = [after - before] * len(PLAIN) + [after * abs(after) - before * abs(before)] * len(WARPED)
    reaches = np.array([*STOPS.values()])[:, None]
    return (stops + np.array(pulls)).clip(-reaches, reaches)


def parts_at_rest(B: np.ndarray, stops: np.ndarray) -> np.ndarray:
    still = dict.fromkeys(("rate", *STATES), np.zeros_like(B))
    return part_fields(still | {"B": B} | dict(zip(STOPS, stops, strict=True)))


def settled_signals(spec: CellSpec, waveforms: Waveforms) -> dict[str, np.ndarray]:
    """B, its rate and the states in the settled period, each as (waveforms, steps of `waveforms.halved()`)."""
    lead_in, period = waveforms.lead_in(spec.settle), waveforms.halved()
    B = np.hstack([lead_in.B, period.B]).T / spec.drive.nominal
    dt = np.hstack([lead_in.dt, period.dt]).T / spec.period
    times, ways = (np.array([*each.values()])[:, None] for each in (LAGS | SPEEDS, RUNS))
    stops, lags, runs, swings = (np.zeros((len(each), len(waveforms))) for each in (STOPS, times, ways, ways))
    history = []
    for end, move, duration in zip(B, np.diff(B, axis=0, prepend=0), dt, strict=True):
        rate = move / duration
        stops = slide(stops, end - move, end)
        lags = lags - np.expm1(-duration / times) * (np.array([rate] * len(LAGS) + [abs(rate)] * len(SPEEDS)) - lags)
        runs = (runs + np.minimum(ways * move, WIPE * ways * move)).clip(0)
        swings = np.maximum(swings - WIPE * (ways * move).clip(0), runs)
        history.append(np.vstack([end, rate, stops, lags, runs, swings]))
    return dict(zip(("B", "rate", *STATES), np.stack(history[-period.B.shape[1] :], -1), strict=True))
