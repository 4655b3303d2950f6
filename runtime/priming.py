"""Find the memory that a measured stretch of B and H implies, for any magnetic family.

What came before the stretch is taken to be a decaying oscillation whose centre drifts to the first sample. Any
memory of nested loops can be written that way. The drift is fitted to the measured response, by Gauss-Newton steps.
One wide excursion, as leaves a remanence, is tried as a past too.
A model's errors pile up over a long stretch, so the memory is corrected in the same way before its last part.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from hystfmu.errors import InputError, ModelError
from hystfmu.program.parameters import numbers
from hystfmu.state import State

if TYPE_CHECKING:
    from hystfmu.core import Core

# The drift has one unknown for each band of amplitudes: from -1 to 1, where it is as fast as the decay.
BANDS, TURNS = 12, 72
CANDIDATES = 2 * BANDS + 2
NUDGES = (1.0, 0.7, 0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.02)
# A model's errors are smooth, so a stretch is worth only about this many independent samples.
EVIDENCE = 6.0
# Samples past these do not help to find the drift, and are only replayed.
MOST_FITTED = 4096
# The last part is this fraction of the stretch, and at least so many samples.
TAIL, SHORTEST_TAIL = 3, 80
# The amplitude of each turn, as a share of the drive's peak.
AMPLITUDES = np.append(np.geomspace(1, 1e-3, TURNS), 0.0)
# How far each band may stray from the usual drift. A wrong guess for a wide loop would stay longest.
SPREAD = np.minimum(1.0, (AMPLITUDES[: -1 : TURNS // BANDS] / 0.05) ** -0.8)
# The peaks of the single excursions, as shares of the drive's peak, and the cost that each must make up for.
EXCURSIONS = np.outer([1, -1], np.geomspace(0.15, 1.6, CANDIDATES // 2)).ravel()
EXCURSION_COST = 12.0


def usual_drift(first: np.ndarray) -> np.ndarray:
    """(cores, TURNS) for the first samples (cores, 1), as shares of the peak: wide loops tend to be about zero."""
    reach = np.abs(first) + 0.3
    return first / reach * np.exp(-AMPLITUDES[:-1] / reach)


def primed_state(core: "Core", B: Any, H: Any, dt: Any) -> State:
    """The state of `core` at the end of the stretch. `dt` is a number, or the time that leads to each sample."""
    spec = core.model.spec
    if not spec.relates_H_and_B:
        raise ModelError(f"{core.model.name} has no memory of H and B to prime: run it through the record instead")
    if core.layout["cell_x"].port.size:
        raise ModelError("a vector model cannot be primed: run it through the measured stretch instead")
    stretch = _checked(core, B=B, H=H, dt=dt)
    x, y, dt = stretch[spec.drive.name], stretch[spec.response.name], stretch["dt"]
    amplitude = spec.drive.nominal * AMPLITUDES
    replay, copies, last = _copies(core, 1), _copies(core, CANDIDATES), x.shape[1] - 1
    tail = max(SHORTEST_TAIL, last // TAIL)
    expected = usual_drift(x[:, :1] / spec.drive.nominal)
    for first, end in pairwise([0, last - tail, last] if last > 1.5 * tail else [0, last]):
        fitted, replayed = slice(first, first + MOST_FITTED), slice(first + 1, end + 1)
        turns, slow = _likeliest_past(
            copies, replay.state, expected, amplitude, x[:, fitted], y[:, fitted], dt[:, fitted]
        )
        replay.run(turns, slow, outputs=[])
        replay.run(x[:, replayed], dt[:, replayed], outputs=[])
        expected = _drift_after(np.hstack([turns, x[:, replayed]]), amplitude)
    primed = core.twin()
    primed.adopt(replay.state)
    return primed.state


def _checked(core: "Core", **given: Any) -> dict[str, np.ndarray]:
    """Each as (cores, samples)."""
    arrays = {name: numbers(name, value) for name, value in given.items()}
    shape = arrays["B"].shape
    if shape != arrays["H"].shape or not shape or shape[-1] < 2 or shape[:-1] not in ((), (core.batch,)):
        raise InputError(
            f"prime needs B and H of one shape, ([cores,] samples), with at least 2 samples, not {shape} and "
            f"{arrays['H'].shape}"
        )
    if arrays["dt"].shape not in ((), shape[-1:], (core.batch, shape[-1])):
        raise InputError(f"dt must be a number or have a value for each of the {shape[-1]} samples")
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite throughout the stretch")
    if (arrays["dt"] < 0).any():
        raise InputError("dt must not be negative")
    return {name: np.broadcast_to(array, (core.batch or 1, shape[-1])) for name, array in arrays.items()}


def _copies(core: "Core", count: int) -> "Core":
    """Each core `count` times in a row, under the model's natural drive."""
    spec = core.model.spec
    own = {}
    for port in spec.inputs + spec.parameters:
        value = np.broadcast_to(getattr(core, port.name), (core.batch or 1, *port.shape))
        own[port.name] = value.repeat(count, axis=0)
    bare = core.twin(spec.drive.name, warn=False)
    plain = {name: np.ravel(value)[0] for name, value in bare.parameters.items() if name not in own}
    return bare.twin(bare.drive, batch=(core.batch or 1) * count, **plain | own)


def _turning_points(drift: np.ndarray, last: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    """The oscillation (..., TURNS + 1) with the drifts (..., TURNS) that ends at `last`."""
    to_go = np.cumsum((drift * np.diff(amplitude))[..., ::-1], axis=-1)[..., ::-1]
    to_go = np.concatenate([to_go, np.zeros_like(to_go[..., :1])], axis=-1)
    return last[..., None] + to_go + amplitude * (-1) ** np.arange(len(amplitude))


def _drift_after(path: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    """The drifts that leave the same memory as `path`: their centres are the play operators of each amplitude."""
    centre = np.zeros((len(path), len(amplitude)))
    for x in path.T[..., None]:
        centre = centre.clip(x - amplitude, x + amplitude)
    return -np.diff(centre) / np.diff(amplitude)


def _likeliest_past(
    copies: "Core",
    start: State,
    expected: np.ndarray,
    amplitude: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    dt: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The drive and the steps, each (cores, TURNS + 1), that best lead from `start` to the first sample."""
    spec, (cores, samples) = copies.model.spec, x.shape
    start = start[np.arange(cores).repeat(CANDIDATES)]
    # Early samples count less: their rates have no known past, and the end is where the core must be right.
    weight = np.sqrt(np.arange(1, samples) / (samples * (samples - 1) / 2)) / spec.response.nominal
    x_all, dt_all = (each[:, 1:].repeat(CANDIDATES, axis=0) for each in (x, dt))
    # The last candidate has no oscillation. It goes straight to the first sample, if it is not there already.
    slow = np.full((cores, CANDIDATES, TURNS + 1), spec.slow_step)
    slow[:, -1, 1:] = 0.0
    slow[:, -1, 0] *= start.values["cell_x"][::CANDIDATES, 0] != x[:, 0]

    lowest, (best_turns, best_slow) = np.full(cores, np.inf), np.zeros((2, cores, TURNS + 1))

    def tried(turns: np.ndarray, slow: np.ndarray, surprise: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The misses after each of these pasts, and their variance. The likeliest past so far is kept."""
        copies.state = start
        copies.run(turns.reshape(-1, TURNS + 1), slow.reshape(-1, TURNS + 1), outputs=[])
        response = copies.run(x_all, dt_all, outputs=[spec.response.name]).values[spec.response.name]
        misses = (response.reshape(cores, CANDIDATES, -1) - y[:, None, 1:]) * weight
        variance = np.square(misses).sum(-1) + 1e-20
        cost = EVIDENCE * np.log(variance) + surprise
        for i, chosen in enumerate(cost.argmin(axis=1)):
            if cost[i, chosen] < lowest[i]:
                lowest[i], best_turns[i], best_slow[i] = cost[i, chosen], turns[i, chosen], slow[i, chosen]
        return misses, variance

    held, change = np.broadcast_to(x[:, :1, None], slow.shape), np.zeros((cores, BANDS))
    for nudge in NUDGES:
        changes = change[:, None] + nudge * SPREAD * np.vstack([np.zeros(BANDS), np.eye(BANDS), -np.eye(BANDS)])
        drifts = (expected[:, None] + changes.repeat(TURNS // BANDS, axis=-1)).clip(-1, 1)
        turns = np.concatenate([_turning_points(drifts, x[:, :1], amplitude), held[:, :1]], axis=1)
        misses, variance = tried(turns, slow, np.pad(np.square(changes / SPREAD).sum(-1), ((0, 0), (0, 1))))
        for i in range(cores):
            change[i] = _improved(change[i], nudge, misses[i, :-1] * np.sqrt(EVIDENCE / variance[i, 0]))

    # Out to a peak and back to the first sample: first on a coarse grid, then between the best peak's neighbours.
    turns, slow = held.copy(), np.broadcast_to(spec.slow_step * (np.arange(TURNS + 1) < 2), slow.shape)
    turns[..., 0] = spec.drive.nominal * EXCURSIONS
    best = EXCURSIONS[tried(turns, slow, EXCURSION_COST)[1].argmin(axis=1), None]
    turns[..., 0] = spec.drive.nominal * best * (EXCURSIONS[1] / EXCURSIONS[0]) ** np.linspace(-1, 1, CANDIDATES)
    tried(turns, slow, EXCURSION_COST)
    return best_turns, best_slow


def _improved(change: np.ndarray, nudge: float, misses: np.ndarray) -> np.ndarray:
    """A Gauss-Newton step, from the misses at `change` and with each band nudged up and then down."""
    above, below = np.split(misses[1:], 2)
    jacobian = (above - below).T / (2 * nudge * SPREAD)
    wanted = np.concatenate([jacobian @ change - misses[0], np.zeros(BANDS)])
    return np.linalg.lstsq(np.concatenate([jacobian, np.diag(1 / SPREAD)]), wanted)[0]
