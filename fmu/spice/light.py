"""The light form of a rate-dependent material: few terms, each passive, and none that curves in the rate of B.

    H = curve(B) + stops + lags + viscosity·dB/dt

It is a sum of `PARTS` with weights that are not negative.

    curve  Its slope is linear between `KNEES`, which are shares of the saturation.
    stop   z follows B up to ±r. With the stored energy ½·Bⁿ·z² it adds Bⁿ·z + ½·n·Bⁿ⁻¹·z², and loses Bⁿ·r as it slips.
    lag    m is the low-passed dB/dt. It adds m and loses m², or adds dB/dt − m and loses the square of that.
    speed  the low-passed |dB/dt|
    run    the distance that B has come in one direction. A move the other way wipes it out.

The viscosity is a sum of products of powers of B, a speed and a run. All are in units of the model's nominal B and
typical period.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from hystfmu.fmu.spice.waveforms import Waveforms
from hystfmu.fmu.symbolic.symbols import Language, Symbol
from hystfmu.fmu.symbolic.terms import evaluate
from hystfmu.spec import CellSpec

KNEES = (0.0, 0.15, 0.38, 0.55, 0.68, 0.78, 0.86, 0.92, 0.96, 0.985, 1.0, 1.02)
STOPS = {f"z{k}": r for k, r in enumerate(np.geomspace(0.007, 1.0, 12).round(4).tolist(), 1)}
LAGS = {f"m{k}": time for k, time in enumerate((0.0025, 0.008, 0.025, 0.08, 0.25), 1)}
SPEEDS = {f"a{k}": time for k, time in enumerate((0.003, 0.03, 0.3), 1)}
RUNS = {"up": 1.0, "down": -1.0}
WIPE = 3.0
# Past this B the terms keep their weights. There the curve is what counts.
FARTHEST = 1.5
# A stop with a shorter reach stores too little for the change of its spring with B to matter.
SHORT_REACH = 0.05

Product = tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """A term of H as a sum of products of `Factors`, and the product that a stop or a lag dissipates."""

    kind: str
    field: tuple[Product, ...]
    loss: Product = ()


def _along_run(shape: Callable[[Symbol], Symbol]) -> Callable[["Factors"], Symbol]:
    return lambda f: f["rising"] * shape(f["up"]) + (f["rate"] - f["rising"]) * shape(f["down"])


_RULES: dict[str, Callable[["Factors"], Symbol]] = {
    "b": lambda f: f["B"].at_least(-FARTHEST).at_most(FARTHEST),
    "b2": lambda f: f["b"] * f["b"],
    "two_b3": lambda f: 2 * f["b"] * f["b2"],
    "b4": lambda f: f["b2"] * f["b2"],
    "b8": lambda f: f["b4"] * f["b4"],
    "rising": lambda f: f["rate"].ramp(),
    "short_run": _along_run(lambda run: run / (abs(run) + 0.05)),
    "middle_run": _along_run(lambda run: run / (abs(run) + 0.4)),
    "run": _along_run(lambda run: run),
    "long_run": _along_run(lambda run: run * run),
}
_RULES_FOR_ANY: dict[str, Callable[["Factors", str], Symbol]] = {
    "square": lambda f, name: f[name] * f[name],
    "lead": lambda f, name: f["rate"] - f[name],
    "root": lambda f, name: (abs(f[name]) + 0.1).sqrt(),
    "slow": lambda f, name: 1 / (abs(f[name]) + 0.1).sqrt(),
}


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
    for z, reach in STOPS.items():
        yield Part("stop", ((z,),), (f"slip_{z}",))
        for spring, bend in (("b2", "b"), ("b4", "two_b3")):
            bent = [(bend, f"square_{z}")] if reach > SHORT_REACH else []
            yield Part("stiffening", ((spring, z), *bent), (spring, f"slip_{z}"))
    for name in (*LAGS, *(f"lead_{m}" for m in LAGS)):
        yield Part("lag", ((name,),), (name, name))
    speeds = [(), *((power + a,) for a in SPEEDS for power in ("slow_", "root_", ""))]
    flows = ("rate", "short_run", "middle_run", "run", "long_run")
    for flow, speed, bias in product(flows, speeds, ((), ("b2",), ("b4",), ("b8",))):
        yield Part("viscosity", ((flow, *speed, *bias),))


PARTS = tuple(_parts())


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


def part_fields(signals: Mapping[str, np.ndarray]) -> np.ndarray:
    language = Language({}, 17)
    factors = Factors({key: language.symbol(key) for key in signals})
    terms: dict[str, Any] = {key: factors[key].scalar for part in PARTS for each in part.field for key in each}
    numbers = evaluate(terms.values(), {language.algebra.variable(key): each for key, each in signals.items()})
    return np.array([sum(np.prod([numbers[terms[key]] for key in each], 0) for each in part.field) for part in PARTS])


def parts_at_rest(B: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """`stops` has a row for each."""
    still = dict.fromkeys(("rate", *LAGS, *SPEEDS, *RUNS), np.zeros_like(B))
    return part_fields(still | {"B": B} | dict(zip(STOPS, stops, strict=True)))


def settled_parts(spec: CellSpec, waveforms: Waveforms) -> np.ndarray:
    """Each part's H in the settled period, as (parts, waveforms, steps of `waveforms.halved()`)."""
    lead_in, period = waveforms.lead_in(spec.settle), waveforms.halved()
    B = np.hstack([lead_in.B, period.B]).T / spec.drive.nominal
    dt = np.hstack([lead_in.dt, period.dt]).T / spec.period
    reaches, times, ways = (np.array([*each.values()])[:, None] for each in (STOPS, LAGS | SPEEDS, RUNS))
    stops, lags, runs = (np.zeros((len(each), len(waveforms))) for each in (reaches, times, ways))
    history = []
    for end, move, duration in zip(B, np.diff(B, axis=0, prepend=0), dt, strict=True):
        rate = move / duration
        stops = (stops + move).clip(-reaches, reaches)
        lags = lags - np.expm1(-duration / times) * (np.array([rate] * len(LAGS) + [abs(rate)] * len(SPEEDS)) - lags)
        runs = (runs + np.minimum(ways * move, WIPE * ways * move)).clip(0)
        history.append(np.vstack([end, rate, stops, lags, runs]))
    last = np.stack(history[-period.B.shape[1] :], -1)
    return part_fields(dict(zip(("B", "rate", *STOPS, *LAGS, *SPEEDS, *RUNS), last, strict=True)))
