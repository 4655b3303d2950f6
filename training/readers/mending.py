"""Loops as they are digitised or drift in an integrator, made into closed ones."""

import numpy as np

from hystfmu.training.data import Array, loop_area

# A loop whose ends differ by a share of its height between these has drifted.
LEAST_DRIFT, MOST_DRIFT = 0.005, 0.15


def as_whole_loop(H: Array, B: Array) -> tuple[Array, Array] | None:
    """The loop, if these points are its upper half or its two branches. A missing half follows by symmetry."""
    loop = _mirrored(H, B) or _joined_branches(H, B)
    return loop if loop and loop_area(*loop) > 0 else None


def _mirrored(H: Array, B: Array) -> tuple[Array, Array] | None:
    """From one coercivity over the tip to the other."""
    at_coercivities = max(abs(B[0]), abs(B[-1]), -B.min()) < 0.05 * B.max() and abs(H[0] + H[-1]) < 0.5 * abs(H[0])
    if not (at_coercivities and np.abs(np.diff(B)).sum() < 2.2 * B.max()):
        return None
    H, B = (H, B) if H[0] > 0 else (H[::-1], B[::-1])
    return np.append(H, -H[1:]), np.append(B, -B[1:])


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
    if abs(B.min()) < 0.1 * np.ptp(B):
        return _mirrored(*np.hstack([rising, falling[:, ::-1]]))
    H, B = np.hstack([falling[:, ::-1], rising])
    return H, B


def without_drift(H: Array, B: Array, t: Array | None) -> Array | None:
    """B of one cycle of H that should end where it began, less a steady drift and centred, if it has drifted."""
    gap = B[-1] - B[0]
    once_round = abs(H[-1] - H[0]) <= 1e-3 * np.ptp(H) and np.abs(np.diff(H)).sum() < 2.1 * np.ptp(H)
    symmetric = abs(H.max() + H.min()) < 0.1 * np.ptp(H)
    from_rest = abs(H[0]) < 0.05 * np.ptp(H) and abs(B[0]) < 0.02 * np.ptp(B)
    if not (once_round and symmetric and LEAST_DRIFT < abs(gap) / np.ptp(B) < MOST_DRIFT) or from_rest:
        return None
    # Where the branch is steep, the ends may differ for the small difference of their H alone.
    for end in (slice(2), slice(-2, None)):
        if abs(np.diff(B[end])[0] * (H[-1] - H[0])) > 0.3 * abs(gap * np.diff(H[end])[0]):
            return None
    closed = B - gap * (np.linspace(0, 1, len(B)) if t is None else (t - t[0]) / np.ptp(t))
    return closed - (closed.max() + closed.min()) / 2
