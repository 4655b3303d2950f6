"""Estimate how well one step has resolved B in a material, from what the step has computed anyway.

A step moves B at one rate, and meets the circuit only at its end. Where B follows from H, because the drive is H or a
current or because a resistance takes much of the voltage, the true rate changes on the way. With the stiffness
k = dH/dB at the end of the step, and the move that the last rate would have made,

    miss = |ΔB − ΔH/k|                  how far the tangent passes from the start of the step
    surprise = |ΔB − expected|

In a material whose field is k₀·B + η·Ḃ, miss/expected is the share of k that η supplies, and the step leaves B off by
half of that share of the surprise. That error is greatest where B turns, while the loss suffers most where B is fast,
or where the curve bends. So the estimate also has the miss, times the share of the swing that the step covers.
"""

from hystfmu.compiler.builder import Value, Values
from hystfmu.program.material import ProgramMaterial
from hystfmu.program.newton import Tangent

# The error of B that one step may have, as a share of its recent swing.
TOLERANCE = 3e-4
# The weights of the estimate's two terms. They leave a sine of 200 steps whole, and its loss within about 1%.
TURNING, PASSING = 0.25, 0.4
# Swings under this share of the data's peak count as that share, since rounding would pass for an error.
LEAST_SWING = 0.003
# An expected move under this share of the surprise says nothing of the viscosity: the drive has jumped.
JUMP = 0.02
# The error of the mean of H along a parabola, over its miss.
MEAN_MISS = 1 / 6


def recent_swing(material: ProgramMaterial, record: Values) -> Value:
    """From the lowest B to the highest. A material that does not follow its cycles has the peak of its data."""
    point, peak = material.point(record), material.cell.spec.nominal_B
    if "cycle_high" not in point:
        return point["cell_x"].builder.full(peak)
    return (point["cycle_high"] - point["cycle_low"]).at_least(LEAST_SWING * peak)


class StepError:
    """Errors of B over their tolerance, in the step of `dt` between two records. `compliance` is as in `Stepped`.

    Attributes:
        swing: the one given, or this move if that is wider.
        likely: the estimate, which decides whether a step is cut.
        smooth: a larger one without k, which jumps wherever a stop slips. Pieces are sized by it.
    """

    def __init__(
        self, material: ProgramMaterial, before: Values, after: Values, dt: Value, compliance: Value, swing: Value
    ) -> None:
        start, end = (Tangent.at(material.cell, material.point(record)) for record in (before, after))
        move = end.B - start.B
        self.swing = swing.at_least(abs(move))
        miss, per_swing = abs(move - (end.H - start.H) / end.stiffness), 1 / self.swing
        per_tolerance = per_swing * (1 / TOLERANCE)
        if not material.keeps_trend:  # the path is exact, but not the mean current along it
            self.likely = self.smooth = compliance * MEAN_MISS * miss * per_tolerance
            return
        expected = material.last_rate_of_B(before) * dt
        surprise, size = abs(move - expected), abs(move) * per_swing
        doubt = (JUMP * surprise).above_zero()
        viscous_share = ((miss + doubt) / (abs(expected) + doubt)).at_most(1)
        self.likely = compliance * (TURNING * viscous_share * surprise + PASSING * miss * size) * per_tolerance
        self.smooth = (0.5 * surprise + abs(move) * size) * per_tolerance
