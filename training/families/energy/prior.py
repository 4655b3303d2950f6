"""Inner loops from a major loop alone.

A major loop leaves them open, so they are drawn by two laws that soft magnets keep. A branch leaves its reversal by
a power of the way that the domain walls have travelled since, wherever it started (Masing), and that power is
Steinmetz's exponent less one. So the rising branch of the loop between ±B̂ is

    H = H_an(B) + w(B)·g(B, B̂)        g = (z + ẑ)ⁿ − (2ẑ)ⁿ/2

The two branches of the major loop give the anhysteretic field H_an and the width w. z is the way that the walls have
travelled, and ẑ its value at B̂:

    dz/dB = 1/(1 + (H_an/(KNEE·H_c))²)

So z equals B at low fields and stops growing past the knee, where the domains turn and their walls no longer move.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import isotonic_regression

from hystfmu.floats import Array
from hystfmu.training.families.energy.evidence import FieldPath

# The exponents n, and the knee in coercivities, with the least error on concentric loops of two steels (M130-27S and
# NO20) and two MnZn ferrites. A metal far below its knee is nearer to Rayleigh's law, and so counts as a ferrite.
METAL_EXPONENT, FERRITE_EXPONENT, KNEE = 0.5, 1.5, 12.0
METAL_ABOVE_T = 0.6


def inner_loops(H: Array, B: Array, alpha: float, most_gain: float, sizes: Array) -> list[FieldPath]:
    """Rising branches of smaller symmetric loops, from the rising branch of a symmetric major loop.

    `sizes` are their peaks as shares of the major loop's.
    All fields are effective ones, H + α·B, and no branch gets a gain α·dB/dH above `most_gain`.
    """
    n = METAL_EXPONENT if B[-1] > METAL_ABOVE_T else FERRITE_EXPONENT
    grid = B[-1] * np.linspace(-1, 1, 401)
    rising = np.interp(grid, B, H)
    middle, H_c = (rising - rising[::-1]) / 2 - alpha * grid, max(rising[200], 1e-6 * H[-1])
    z = cumulative_trapezoid(1 / (1 + (middle / (KNEE * H_c)) ** 2), grid, initial=0)

    def g(b: Array) -> Array:
        way = np.interp(b, grid, z) - np.interp(b[0], grid, z)
        return way**n - way[-1] ** n / 2

    shape = g(grid)
    w = np.pad((rising + rising[::-1])[1:-1] / (shape + shape[::-1])[1:-1], 1, "edge")
    H_an = rising - w * shape

    loops = []
    for peak in B[-1] * sizes:
        b = peak * np.linspace(-1, 1, 41)
        h = np.interp(b, grid, H_an) + np.interp(b, grid, w) * g(b)
        least = alpha / most_gain * b
        h = isotonic_regression(np.clip(h, -np.interp(-b, B, H), np.interp(b, B, H)) - least).x + least
        loops.append(FieldPath(np.append(-h[-1], np.maximum(h[1:], -h[-1])), b, "repeated"))
    return loops
