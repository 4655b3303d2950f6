"""What kind of curve some points are, and whole loops from those that are digitised in parts or have drifted."""

from dataclasses import replace
from typing import Literal

import numpy as np

from hystfmu.floats import Array
from hystfmu.loss.reversals import large_turns
from hystfmu.training.data import Curve, loop_area

Kind = Literal["loop", "commutation", "sequence"]

# A loop has drifted if its ends differ by a share of its height between these, in each cycle.
LEAST_DRIFT, MOST_DRIFT = 0.005, 0.25
PUT_TOGETHER = "A loop was put together from its parts, with any missing half drawn by symmetry."


def as_whole_loop(H: Array, B: Array) -> tuple[Array, Array] | None:
    """The loop, if these points are its upper half or its two branches. A missing half follows by symmetry."""
    loop = _mirrored(H, B) or _joined_branches(H, B)
    return loop if loop and loop_area(*loop) > 0 else None


def as_commutation(H: Array, B: Array) -> tuple[Array, Array] | None:
    """The points in rising order, if they are a maker's first quadrant, which seldom starts at the origin."""
    H, B = (H[::-1], B[::-1]) if H[-1] < H[0] else (H, B)
    rise = H[0] >= 0 and B[0] >= 0 and (np.diff([H, B]) >= 0).all()
    # A loop's falling branch has its remanence at H = 0.
    starts_low = H[0] < 0.25 * H[-1] and (B[0] == 0 or H[0] > 0)
    return (H, B) if rise and starts_low else None


def joined(curves: tuple[Curve, ...]) -> tuple[Curve, ...]:
    """With a loop for each two neighbours that are its branches, and for each whole branch that stands alone."""
    found, waiting = [], list(curves)
    while waiting:
        curve = waiting.pop(0)
        branch = _branch(curve)
        other = _branch(waiting[0]) if waiting and waiting[0].T_degC == curve.T_degC else None
        loop = None
        if branch is not None and other is not None and _coercivity(branch) * _coercivity(other) < 0:
            loop = as_whole_loop(*np.hstack([branch, other]))
            waiting = waiting[1:] if loop else waiting
        elif branch is not None and _is_whole_branch(branch):
            loop = as_whole_loop(*np.hstack([branch, -branch[:, ::-1]]))
        found.append(replace(curve, x=loop[0], y=loop[1], kind="loop") if loop else curve)
    return tuple(found)


def _branch(curve: Curve) -> Array | None:
    """H and B in rising order, if an untimed curve is one sweep that starts at or below B = 0."""
    if not curve.magnetic or curve.t is not None or curve.kind == "loop":
        return None
    points = np.stack([curve.x, curve.y])[:, :: 1 if curve.x[-1] > curve.x[0] else -1]
    is_sweep = np.diff(points[0]).min() > -0.01 * np.ptp(curve.x)
    return points if is_sweep and points[1, 0] < 0.05 * points[1, -1] else None


def _coercivity(branch: Array) -> float:
    return float(np.interp(0.0, np.maximum.accumulate(branch[1]), branch[0]))


def _is_whole_branch(branch: Array) -> bool:
    """From one tip of a symmetric loop to the other, and clear of the origin."""
    is_symmetric = (np.abs(branch[:, 0] + branch[:, -1]) < 0.02 * np.ptp(branch, axis=1)).all()
    return bool(is_symmetric and abs(np.interp(0.0, *branch)) > 0.02 * branch[1, -1])


def _mirrored(H: Array, B: Array) -> tuple[Array, Array] | None:
    """From one coercivity over the tip to the other."""
    at_coercivities = (
        max(abs(B[0]), abs(B[-1]), -B.min()) < 0.25 * B.max() and abs(H[0] + H[-1]) < 0.6 * abs(H[[0, -1]]).max()
    )
    if not (at_coercivities and np.abs(np.diff(B)).sum() < 2.2 * B.max()):
        return None
    H, B = (H, B) if H[0] > 0 else (H[::-1], B[::-1])
    first = 1 if max(abs(B[0]), abs(B[-1])) < 0.05 * B.max() else 0
    return np.append(H, -H[first:]), np.append(B, -B[first:])


def _joined_branches(H: Array, B: Array) -> tuple[Array, Array] | None:
    """Two branches that are listed one after the other in the same direction."""
    steps = np.diff(H) * np.sign(np.median(np.diff(H)))
    jump = int(steps.argmin())
    if steps[jump] > -0.8 * np.ptp(H) or np.delete(steps, jump).min() < -0.01 * np.ptp(H) or not 2 < jump < len(H) - 4:
        return None
    branches = [
        np.stack([h, b])[:, np.argsort(h, kind="stable")]
        for h, b in zip(*(np.split(each, [jump + 1]) for each in (H, B)), strict=True)
    ]
    if any(np.ptp(branch[1]) < 0.8 * np.ptp(B) for branch in branches):
        return None
    middle = (B.max() + B.min()) / 2
    falling, rising = sorted(branches, key=lambda branch: np.interp(middle, branch[1], branch[0]))
    if abs(B.min()) < 0.25 * np.ptp(B):
        return _mirrored(*np.hstack([rising, falling[:, ::-1]]))
    H, B = np.hstack([falling[:, ::-1], rising])
    return H, B


def without_drift(H: Array, B: Array, t: Array | None) -> Array | None:
    """B over whole cycles of H, less a steady drift and centred, if it has drifted."""
    if abs(_one_step_on(H) - H[0]) < 0.3 * abs(H[-1] - H[0]):  # the last cycle lacks its end point
        if abs(_one_step_on(B) - B[0]) < 2 * np.abs(np.diff(B[-7:], 3)).max():
            return None
        times = None if t is None else np.append(t, _one_step_on(t))
        whole = without_drift(np.append(H, H[0]), np.append(B, _one_step_on(B)), times)
        return None if whole is None else whole[:-1]
    gap, turns = B[-1] - B[0], large_turns(H, 0.1 * np.ptp(H))
    tips, cycles = turns[1:-1], max(round(np.abs(np.diff(H[turns])).sum() / (2 * np.ptp(H))), 1)
    returns = abs(H[-1] - H[0]) <= max(1e-3 * np.ptp(H), 1.5 * _end_step(H))
    has_full_swings = (np.abs(H[tips]) > 0.48 * np.ptp(H)).all()
    symmetric = abs(H.max() + H.min()) < 0.1 * np.ptp(H)
    from_rest = abs(H[0]) < 0.05 * np.ptp(H) and abs(B[0]) < 0.02 * np.ptp(B)
    has_drifted = LEAST_DRIFT < abs(gap) / np.ptp(B) < MOST_DRIFT * cycles
    if not (returns and has_full_swings and symmetric and has_drifted) or from_rest:
        return None
    # Where the branch is steep, the ends may differ for the small difference of their H alone.
    for end in (slice(2), slice(-2, None)):
        if abs(np.diff(B[end])[0] * (H[-1] - H[0])) > 0.3 * abs(gap * np.diff(H[end])[0]):
            return None
    closed = B - gap * (np.linspace(0, 1, len(B)) if t is None else (t - t[0]) / np.ptp(t))
    # A core that is still settling moves its tips less and less, and not steadily.
    if any(len(side) > 1 and np.ptp(closed[side]) > 0.2 * abs(gap) for side in (tips[::2], tips[1::2])):
        return None
    return closed - (closed.max() + closed.min()) / 2


def kind_of(H: Array, B: Array) -> Kind:
    from_origin = abs(H[0]) < 0.05 * np.ptp(H) and abs(B[0]) < 0.1 * np.ptp(B)
    if from_origin and (np.diff(H) >= 0).all():
        return "commutation"
    closed = all(abs(each[-1] - each[0]) <= max(0.03 * np.ptp(each), 1.5 * _end_step(each)) for each in (H, B))
    # The outer thirds of the range are visited once each, however noisy the record.
    thirds = np.trunc(1.5 * (2 * (B - B.min()) / np.ptp(B) - 1) * 1.99).clip(-1, 1)
    visits = thirds[thirds != 0]
    once_round = np.count_nonzero(visits != np.roll(visits, 1)) == 2 and _has_no_inner_loop(B)
    # A narrow loop that begins and ends at its coercivity is near the origin too.
    at_coercivity = abs(H[-1] - H[0]) < 0.5 * abs(H[0]) and abs(B[-1]) < 0.005 * np.ptp(B)
    virgin = from_origin and abs(B[0]) < 0.005 * np.ptp(B) and not at_coercivity
    return "loop" if closed and once_round and not virgin else "sequence"


def _one_step_on(values: Array) -> float:
    """Along the parabola through the last three."""
    return 3 * values[-1] - 3 * values[-2] + values[-3]


def _end_step(values: Array) -> float:
    return max(abs(values[1] - values[0]), abs(values[-1] - values[-2]))


def _has_no_inner_loop(B: Array) -> bool:
    cycle = np.roll(B, -B.argmax())
    down, up = np.split(cycle, [cycle.argmin()])
    retreat = max((down - np.minimum.accumulate(down)).max(), (np.maximum.accumulate(up) - up).max())
    return bool(retreat < 0.1 * np.ptp(B))
