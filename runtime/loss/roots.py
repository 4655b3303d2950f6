"""The one search for the zero of a function that is dear to call."""

from collections.abc import Callable

import numpy as np

from hystfmu.floats import Array

MOST_TRIALS = 40


def root(miss: Callable[[Array], Array], start: Array, stride: float, tolerance: Array | float) -> Array:
    """Where each element of a rising function is within `tolerance` of zero.

    The search goes in strides from `start` until the sign changes. Then it follows the chord, with the Illinois rule:
    the value at an end that stays is halved, so that both ends close in.
    """
    old = new = start
    at_old = at_new = miss(new)
    for _ in range(MOST_TRIALS):
        going, bracketed = np.abs(at_new) > tolerance, at_old * at_new < 0
        if not going.any():
            break
        chord = new - at_new * (new - old) / np.where(bracketed, at_new - at_old, 1.0)
        trial = np.where(going, np.where(bracketed, chord, new - stride * np.sign(at_new)), new)
        at_trial = miss(trial)
        keeps_old = bracketed & (at_trial * at_new > 0)
        old, at_old = np.where(keeps_old, [old, at_old / 2], [new, at_new])
        new, at_new = trial, at_trial
    return new
