"""Classical hysteresis models that make synthetic data.

Each starts demagnetised at x = 0, moves in straight lines through the samples of `x`, and returns the response at each.

The parameters must keep these ranges:

    preisach              coercivity > 0, interaction > 0, spread ≥ 0, levels ≥ 1
    bouc_wen              alpha > 0, beta ≥ 0, beta + gamma > 0, n ≥ 1
    duhem                 a > 0, c ≥ 0, d ≥ 0
    prandtl_ishlinskii    lag ≥ 0
    magnet_cycles         cycles ≥ 1, dt > 0
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import odeint
from scipy.special import erf, ndtri

from hystfmu.errors import InputError
from hystfmu.floats import Array


def play(x: ArrayLike, thresholds: ArrayLike) -> Array:
    """Play operators, (samples, operators). `thresholds` is (operators,), or (samples, operators) if they vary."""
    drive, r = _series("x", x), np.atleast_1d(np.asarray(thresholds, dtype=float))
    if r.shape[:-1] not in ((), drive.shape) or not np.all(np.isfinite(r) & (r >= 0)):
        raise InputError("thresholds must be finite and not negative, in one row or in one row for each sample of x")
    outputs = drive[:, None] - r
    p = np.zeros(r.shape[-1])
    for low, high in zip(outputs, drive[:, None] + r, strict=True):
        p = np.minimum(np.maximum(p, low), high, out=low)
    return outputs


def preisach(
    x: ArrayLike,
    coercivity: float = 0.3,
    spread: float = 0.4,
    interaction: float = 0.3,
    saturation: float = 1.0,
    levels: int = 64,
) -> Array:
    """Preisach's model with log-normal half-widths and normal centres of its relays.

    Args:
        coercivity: the median half-width, in the unit of x.
        spread: the standard deviation of its logarithm.
        interaction: the standard deviation of the centres, in the unit of x.
        levels: the number of half-widths. The sum over centres is exact, so the response has no stairs.
    """
    _require(coercivity=coercivity > 0, spread=spread >= 0, interaction=interaction > 0, levels=levels >= 1)
    half_widths = coercivity * np.exp(spread * ndtri((np.arange(levels) + 0.5) / levels))
    # Of the relays with half-width r, those are up whose centre lies below the play operator of threshold r.
    return saturation * erf(play(x, half_widths) / (interaction * np.sqrt(2))).mean(axis=1)


def bouc_wen(x: ArrayLike, alpha: float = 1.0, beta: float = 0.5, gamma: float = 0.5, n: float = 1.0) -> Array:
    """ḃ = α·ẋ − β·|ẋ|·b·|b|ⁿ⁻¹ − γ·ẋ·|b|ⁿ. It is bounded by (α/(β + γ))^(1/n)."""
    _require(alpha=alpha > 0, beta=beta >= 0, gamma=beta + gamma > 0, n=n >= 1)
    bound = (alpha / (beta + gamma)) ** (1 / n)
    return _integrate(x, lambda h, b, sign: alpha - (beta * sign * np.sign(b) + gamma) * abs(b) ** n, bound)


def duhem(x: ArrayLike, a: float = 1.0, c: float = 3.0, d: float = 0.5) -> Array:
    """ḃ = a·|ẋ|·(c·x − b) + d·ẋ, the Coleman–Hodgdon form."""
    _require(a=a > 0, c=c >= 0, d=d >= 0)
    return _integrate(x, lambda h, b, sign: a * sign * (c * h - b) + d, (c + d) / a or 1.0)


def prandtl_ishlinskii(
    x: ArrayLike, thresholds: ArrayLike, weights: ArrayLike, t: ArrayLike | None = None, lag: float = 0.0
) -> Array:
    """Σ wᵢ·play[x], with the thresholds rᵢ + lag·|ẋ|. A `lag` in s makes it rate-dependent, and needs the times `t`."""
    drive, r, w = _series("x", x), _series("thresholds", thresholds), _series("weights", weights)
    _require(lag=lag >= 0)
    if len(r) != len(w):
        raise InputError(f"there are {len(r)} thresholds and {len(w)} weights: give one weight for each threshold")
    if lag:
        r = r + lag * np.abs(np.append(0, np.diff(drive) / _intervals(t, drive)))[:, None]
    return play(drive, r) @ w


def magnet(current: ArrayLike, t: ArrayLike) -> Array:
    """The field in T of an iron-dominated magnet of 1000 A and 1 T, at rest on its first current in A.

    Bouc–Wen hysteresis and eddy currents each take about 1% from the current that magnetises the iron, which
    saturates by 4% at full current. The eddy currents decay in 50 ms.
    """
    drive, decay_time, eddy_lag = _series("current", current), 0.05, 0.005
    intervals = _intervals(t, drive)
    rate = np.zeros_like(drive)
    for k, (slope, dt) in enumerate(zip(np.diff(drive) / intervals, intervals, strict=True)):
        rate[k + 1] = slope + (rate[k] - slope) * np.exp(-dt / decay_time)
    effective = (drive - bouc_wen(drive, alpha=0.08, beta=0.006, gamma=0.002) - eddy_lag * rate) / 1000
    return effective / (1 + 0.18 * effective**4) ** 0.25


def magnet_cycles(cycles: int, seed: int, dt: float = 0.01) -> tuple[Array, Array]:
    """The current in A and the time in s of random cycles for `magnet`: ramps of 1 to 4 kA/s between plateaus."""
    _require(cycles=cycles >= 1, dt=dt > 0)
    rng = np.random.default_rng(seed)
    top = rng.uniform(200, 1000, cycles)
    levels = np.append(0, np.column_stack([top, top * rng.uniform(0, 0.9, cycles) ** 2]))
    ramps = np.abs(np.diff(levels)) / rng.uniform(1000, 4000, 2 * cycles)
    corners = np.append(0, np.column_stack([rng.uniform(0.02, 0.4, 2 * cycles), ramps])).cumsum()
    t = np.arange(0, corners[-1], dt)
    return np.interp(t, corners, levels.repeat(2)[:-1]), t


def _integrate(x: ArrayLike, slope: Callable[[float, float, float], float], scale: float) -> Array:
    """Solve db/dx = slope(x, b, direction) over each monotone stretch. `scale` is a typical size of b."""
    path = np.append(0.0, _series("x", x))
    moves = np.append(True, np.diff(path) != 0)
    h = path[moves]
    direction = np.sign(np.diff(h))
    b = np.zeros_like(h)
    for first, last in pairwise(np.flatnonzero(np.diff(direction, prepend=0, append=0))):
        stretch, sign = h[first : last + 1], direction[first]
        # The solver refuses a first interval as small as rounding, unless it counts from zero.
        b[first : last + 1] = odeint(
            lambda b, way, start, sign: sign * slope(start + sign * way, b[0], sign),
            b[first],
            np.abs(stretch - stretch[0]),
            args=(stretch[0], sign),
            rtol=1e-10,
            atol=1e-12 * scale,
            mxstep=100_000,
        )[:, 0]
    return b[np.cumsum(moves)[1:] - 1]


def _series(name: str, values: ArrayLike | None) -> Array:
    series = np.asarray(values, dtype=float)
    if series.ndim != 1 or not series.size or not np.isfinite(series).all():
        raise InputError(f"{name} must be one row of finite numbers")
    return series


def _intervals(t: ArrayLike | None, drive: Array) -> Array:
    intervals = np.diff(_series("t", t))
    if len(intervals) != len(drive) - 1 or np.any(intervals <= 0):
        raise InputError(f"t must hold a rising time for each of the {len(drive)} samples")
    return intervals


def _require(**conditions: bool) -> None:
    if unmet := [name for name, holds in conditions.items() if not holds]:
        raise InputError(f"the model is not defined for this {' and '.join(unmet)}: help(generators) gives the ranges")
