"""All of a `dynamic` cell but its viscous field, read from the cell by probing it:

    H = curve(B) + Σ weight·stop + Σ weight·lag + viscosity·dB/dt

    curve  Its slope is linear between the knees, which are shares of the flux density at which the core has become air.
    stop   z follows B up to ±reach, or if it is warped the square of how far |B| is past a dead zone.
           It adds how far z is past ±slack.
    lag    m is the low-passed dB/dt.

B is in units of its nominal value, and time in typical periods. Each weight has a value for each temperature.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, starmap
from typing import Any

import numpy as np

from hystfmu.engines.onnxruntime.sessions import open_session
from hystfmu.modelfile import ModelFile
from hystfmu.spec import TEMPERATURE, CellSpec

# Past the Curie point, in K.
TAIL = (10.0, 40.0)
# Between two measured temperatures that are further apart than this, in K, another is fitted.
WIDEST_GAP = 16.0
# Each knee costs a simulator time. They are left out while the slope of the curve stays within this share.
SLOPE_ERROR = 0.015
# So does each stop. Those with less than this share of all stops' stiffness and coercivity are left out.
NEGLIGIBLE = 1e-3
# Neighbours whose reaches are closer than this ratio are merged, unless that changes a loss by more than this share.
# The loss is that of a sine at the last share of the typical frequency.
CLOSE_REACHES, MERGING_ERROR, SLOW_SINE = 1.4, 0.12, 0.3
SLIGHT_SLACK = 0.01
# The light form follows cycles of up to this many times its typical frequency, which it raises no further than this.
MOST_CYCLES, SHORTEST_PERIOD = 20.0, 1e-5


@dataclass(frozen=True)
class Stop:
    """Its z is `shares` times the cell's state."""

    shares: np.ndarray
    reach: float
    slack: float
    warped: bool
    weights: np.ndarray


@dataclass(frozen=True)
class Lag:
    time: float
    weights: np.ndarray


@dataclass(frozen=True)
class Backbone:
    """`slopes` is (temperatures, knees), in A/m for the whole way to `air`. `speed_lengths` are the ℓ of `light.py`."""

    temperatures: np.ndarray
    air: np.ndarray
    knees: np.ndarray
    slopes: np.ndarray
    dead_zone: float
    stops: tuple[Stop, ...]
    lags: tuple[Lag, ...]
    viscosity: np.ndarray
    speed_lengths: tuple[float, ...]

    @property
    def hinges(self) -> np.ndarray:
        """The curve is slopes[0]·x + Σ hinge·(x − knee)² over the knees that x = |B|/air is past."""
        return np.diff(np.diff(self.slopes) / (2 * np.diff(self.knees)), prepend=0, append=0)

    def curve(self, B: np.ndarray, k: int) -> np.ndarray:
        """At the k-th temperature."""
        x = B / self.air[k]
        return self.slopes[k, 0] * x + np.sign(x) * ((np.abs(x)[..., None] - self.knees).clip(0) ** 2 @ self.hinges[k])

    def warp(self, B: Any) -> Any:
        return np.sign(B) * (np.abs(B) - self.dead_zone).clip(0) ** 2


def has_backbone(spec: CellSpec) -> bool:
    """The cell of the first file format had none of this form."""
    return spec.family == "dynamic" and "travel" in spec.path_states


def light_spec(spec: CellSpec) -> CellSpec:
    """With a typical period that is short enough for the fastest of the data."""
    fastest = spec.ranges.get("f", (0.0, 1 / spec.period))[1]
    return replace(spec, period=min(spec.period, max(MOST_CYCLES / fastest, SHORTEST_PERIOD)))


def measured_temperatures(spec: CellSpec, temperatures: np.ndarray, T_export: float) -> list[int]:
    """The places of those inside the data. The one that is nearest to the export's comes first."""
    coldest, hottest = spec.ranges.get(TEMPERATURE.name, (T_export, T_export))
    nearest = int(np.abs(temperatures - np.clip(T_export, coldest, hottest)).argmin())
    return [nearest, *(k for k, T in enumerate(temperatures) if coldest <= T <= hottest and k != nearest)]


def read_backbone(model: ModelFile, T_export: float) -> Backbone:
    known = [T for T, _ in model.spec.saturation] or [T_export]
    temperatures = np.unique([T_export, *known, *(known[-1] + each for each in TAIL)])
    probe = _CellProbe(model, _with_middles(model.spec, temperatures, T_export))
    air = _air(probe)
    knees, slopes = _knees(probe, air, probe.temperatures <= known[-1])
    dead_zone, all_stops = _stops(probe)
    lags, viscosity = _lags(probe), _least_viscosity(probe)
    stops = tuple(_in_pairs(all_stops, viscosity, measured_temperatures(model.spec, probe.temperatures, T_export)))
    return Backbone(probe.temperatures, air, knees, slopes, dead_zone, stops, lags, viscosity, _speed_lengths(probe))


def _with_middles(spec: CellSpec, temperatures: np.ndarray, T_export: float) -> np.ndarray:
    """A measured ferrite's viscosity changes its shape with the temperature, so its weights interpolate badly."""
    if "speeds" not in {port.name for port in spec.states}:
        return temperatures
    measured = np.sort(temperatures[measured_temperatures(spec, temperatures, T_export)])
    middles = (measured[1:] + measured[:-1]) / 2
    return np.union1d(temperatures, middles[np.diff(measured) > WIDEST_GAP])


class _CellProbe:
    """Single steps of the bare cell, from a state that is given in the cell's own units and otherwise zero."""

    def __init__(self, model: ModelFile, temperatures: np.ndarray) -> None:
        self.temperatures, self.spec = temperatures, light_spec(model.spec)
        self.states = {port.name: port for port in model.spec.states}
        self._session = open_session(model.proto.SerializeToString())

    def step(self, output: str, B: Any = 0.0, dB: Any = 0.0, dt: float = 1e9, **state: np.ndarray) -> np.ndarray:
        """The output as (temperatures, cases, width). B is one for each case, or each temperature and case."""
        spec, unit = self.spec, self.spec.drive.nominal
        scalars = {"x": B * unit, "dx": dB * unit, "dt": dt * spec.period, TEMPERATURE.name: self.temperatures[:, None]}
        shape = np.broadcast_shapes(*map(np.shape, scalars.values()), *(each.shape[:1] for each in state.values()))
        feeds = {name: np.broadcast_to(value, shape).ravel() for name, value in scalars.items()}
        for name, port in self.states.items():
            feeds[f"state.{name}"] = np.broadcast_to(state.get(name, 0.0), (*shape, port.width)).reshape(
                -1, *port.shape
            )
        return self._session.run([output], feeds)[0].reshape(*shape, -1)

    def field(self, B: Any = 0.0, dB: Any = 0.0, dt: float = 1e9, **state: np.ndarray) -> np.ndarray:
        return self.step("y", B, dB, dt, **state)[..., 0]

    def slope(self, B: np.ndarray) -> np.ndarray:
        return (self.field(B + 1e-8) - self.field(B)) / 1e-8


def _air(probe: _CellProbe) -> np.ndarray:
    low, high = np.full((2, len(probe.temperatures), 1), [[[1e-2]], [[1e3]]])
    steepest = probe.slope(high)
    for _ in range(24):
        middle = np.sqrt(low * high)
        steep = probe.slope(middle) > 0.9999 * steepest
        low, high = np.where(steep, low, middle), np.where(steep, middle, high)
    return high[:, 0]


def _knees(probe: _CellProbe, air: np.ndarray, magnetic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add knees where the slope is furthest from what the others make it, and drop those that have become needless."""
    x = np.linspace(0, 1, 401)
    slopes = air[:, None] * probe.slope(air[:, None] * np.r_[x[:-1], 2.0])

    def errors(kept: list[int]) -> np.ndarray:
        return np.max([np.abs(np.interp(x, x[kept], each[kept]) / each - 1) for each in slopes[magnetic]], axis=0)

    kept = [0, len(x) - 1]
    while (left := errors(kept)).max() > SLOPE_ERROR:
        kept = sorted([*kept, int(left.argmax())])
    for knee in kept[1:-1]:
        if errors(fewer := [each for each in kept if each != knee]).max() <= SLOPE_ERROR:
            kept = fewer
    if errors(kept)[: kept[1]].max() + np.abs(slopes[magnetic, kept[1]] / slopes[magnetic, 0] - 1).max() <= SLOPE_ERROR:
        slopes[:, kept[1]] = slopes[:, 0]  # straight up to the first knee
    return x[kept], slopes[:, kept]


def _stops(probe: _CellProbe) -> tuple[float, list[Stop]]:
    """The dead zone of the warped stops, and all stops that matter."""
    reaches = probe.step("next.stops", 1e3, 1e3)[0, 0]
    # A stop that starts far below its reach is not held, and so shows all of its pull.
    B, slack = np.array([1e-3, 4.0, 8.0]), np.full((1, len(reaches)), -1e4)
    near, far, farther = probe.step("next.stops", B, B, stops=slack)[0] - slack
    warped = farther > 3 * far
    root = (np.sqrt(farther) - np.sqrt(far)) / (B[2] - B[1])
    units = np.where(warped, root**2, near / B[0])
    dead_zone = float(np.mean((B[1] - np.sqrt(far) / root)[warped]))
    full, less = (probe.field(stops=np.diag(share * reaches)) for share in (1.0, 0.99))
    weights, reaches = (full - less) * (100 * units / reaches), reaches / units
    slacks = (reaches - full.sum(0) / weights.sum(0).clip(1e-300)).round(6)
    # A slight slack gives way to a softer stop that loses as much.
    slight = slacks < SLIGHT_SLACK
    weights, slacks = weights * (1 - slight * slacks / reaches), slacks * ~slight
    stiffness_and_coercivity = weights, weights * reaches
    matters = np.any([each > NEGLIGIBLE * each.sum(1, keepdims=True) for each in stiffness_and_coercivity], (0, 1))
    rows = zip(np.diag(1 / units), *(each.tolist() for each in (reaches, slacks, warped)), weights.T, strict=True)
    return dead_zone, list(compress(starmap(Stop, rows), matters))


def _in_pairs(stops: list[Stop], viscosity: np.ndarray, measured: list[int]) -> Iterator[Stop]:
    """Two plain ones of nearly one reach become one, if the loss of a slow sine hardly changes at any amplitude."""
    amplitudes = np.geomspace(stops[0].reach, 1.0, 200)

    def loss(some: list[Stop]) -> Any:
        """In a period, as (temperatures, amplitudes)."""
        return sum(np.outer(z.weights, 4 * z.reach * (amplitudes - z.reach).clip(0)) for z in some if not z.warped)

    allowed = MERGING_ERROR * (loss(stops) + np.outer(viscosity, 2 * np.pi**2 * SLOW_SINE * amplitudes**2))
    while stops:
        a, *stops = stops
        if stops and not (a.warped or stops[0].warped) and a.reach < stops[0].reach < CLOSE_REACHES * a.reach:
            merged = _merged(a, stops[0])
            if (np.abs(loss([merged]) - loss([a, stops[0]])) <= allowed)[measured].all():
                a, stops = merged, stops[1:]
        yield a


def _merged(a: Stop, b: Stop) -> Stop:
    """It is as stiff as both, and loses as much in a wide loop."""
    share = float(b.weights.sum() / (a.weights + b.weights).sum())
    shares, reach = a.shares + share * (b.shares - a.shares), a.reach + share * (b.reach - a.reach)
    return Stop(shares, reach, 0.0, False, a.weights + b.weights)


def _lags(probe: _CellProbe) -> tuple[Lag, ...]:
    if "lagged_rate" not in probe.states:
        return ()
    rate, dt = probe.spec.drive.nominal / probe.spec.period, 1e-7
    each_alone = rate * np.eye(probe.states["lagged_rate"].width)
    times = -dt / np.log(probe.step("next.lagged_rate", dt=dt, lagged_rate=each_alone)[0].diagonal() / rate)
    return tuple(map(Lag, times.tolist(), probe.field(dt=1e-15, lagged_rate=each_alone).T))


def _least_viscosity(probe: _CellProbe) -> np.ndarray:
    """Over all rates and swings, in moves so short that the lags have not begun to follow."""
    rates, swings = (each.ravel() for each in np.meshgrid(np.geomspace(1e-3, 1e12, 31), [0, 0.01, 0.1, 0.5, 2]))
    travel = np.outer(swings * probe.spec.drive.nominal, [0, 0, 1, 1])
    return (probe.field(dB=rates * 1e-15, dt=1e-15, travel=travel) / rates).min(1)


def _speed_lengths(probe: _CellProbe) -> tuple[float, ...]:
    """In a pause of one period, a speed of 1 falls to ℓ/(1 + ℓ)."""
    if "speeds" not in probe.states:
        return ()
    rate, width = probe.spec.drive.nominal / probe.spec.period, probe.states["speeds"].width
    left = probe.step("next.speeds", dt=1.0, speeds=np.full((1, width), rate))[0, 0, : width // 2] / rate
    return tuple((left / (1 - left)).tolist())
