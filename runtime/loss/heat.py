"""The steady temperature of a core that its own loss heats."""

from collections.abc import Callable
from functools import cache

import numpy as np

from hystfmu.errors import InputError, RunawayError
from hystfmu.loss.roots import root

# In K: a core is warmed in steps between the first two, and its steady temperature is found within the third.
MOST_WARMING, LEAST_WARMING, TOLERANCE = 10.0, 0.1, 0.02


def steady_temperature(watts_at: Callable[[float], float], T_ambient: float, R_thermal: float) -> float:
    """The first temperature above the ambient at which the core sheds what it loses. A hotter balance is unstable."""

    @cache
    def excess(T_degC: float) -> float:
        """How much hotter the loss at this temperature would make the core."""
        return T_ambient + R_thermal * watts_at(T_degC) - T_degC

    cool, longest_step = T_ambient, MOST_WARMING
    while excess(cool) > TOLERANCE:
        step = min(longest_step, 2 * excess(cool) + 1)
        try:
            is_past_balance = excess(cool + step) < 0
        except InputError as error:  # the core saturates there, or is past its Curie point
            longest_step /= 4
            if longest_step < LEAST_WARMING:
                raise RunawayError(
                    f"thermal runaway: up to {cool:.0f} °C the core makes more heat than it sheds, and then "
                    f"{str(error).partition('. ')[0]}"
                ) from error
            continue
        if is_past_balance:
            return float(root(lambda T: np.array(-excess(float(T))), np.array(cool), step, TOLERANCE))
        cool += step
    return cool
