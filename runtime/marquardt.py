"""Levenberg and Marquardt's method, for the fits that form their own normal equations.

SciPy's solvers decompose the whole Jacobian, which takes ten times as long where the rows far outnumber the unknowns.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hystfmu.floats import Array

# The damping falls by the first factor after a step that lowers the cost, and rises by the second after any other.
EASING, STIFFENING = 3.0, 4.0
MOST_TRIALS = 20


class Iterate(NamedTuple):
    point: Array
    cost: float
    damping: float


def marquardt_iterates(
    start: Iterate,
    cost: Callable[[Array], float],
    normal_equations: Callable[[Array], tuple[Array, Array]],
    *,
    least_damping: float = 0.0,
    moved: Callable[[Array, Array], Array] = np.add,
) -> Iterator[Iterate]:
    """Points of ever lower cost, until no step lowers it. The caller stops when it has gained enough.

    Args:
        normal_equations: gives JᵀJ and the gradient Jᵀr at a point.
        moved: gives the point to try, from the present one and the proposed step.
    """
    point, lowest, damping = start
    while True:
        curvature, gradient = normal_equations(point)
        for _ in range(MOST_TRIALS):
            step = np.linalg.solve(curvature + damping * np.eye(len(point)), -gradient)
            trial = moved(point, np.asarray(step, float))
            if (reached := cost(trial)) < lowest:
                break
            damping *= STIFFENING
        else:
            return
        point, lowest, damping = trial, reached, max(damping / EASING, least_damping)
        yield Iterate(point, lowest, damping)
