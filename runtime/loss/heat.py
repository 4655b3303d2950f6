"""The steady temperature of a core that its own loss heats."""

from collections.abc import Callable
from functools import cache

from hystfmu.errors import InputError, RunawayError

# In K: a core is warmed in steps between the first two, and its steady temperature is found within the third.
MOST_WARMING, LEAST_WARMING, TOLERANCE = 10.0, 0.1, 0.02
MOST_TRIALS = 20


def steady_temperature(watts_at: Callable[[float], float], T_ambient: float, R_thermal: float) -> float:
    """The first temperature above the ambient at which the core sheds what it loses. A hotter balance is unstable."""

    @cache
    def excess(T_degC: float) -> float:
        """How much hotter the loss at this temperature would make the core."""
        return T_ambient + R_thermal * watts_at(T_degC) - T_degC

    cool = hot = T_ambient
    step = MOST_WARMING
    while excess(hot) > TOLERANCE:
        hotter = hot + min(step, 2 * excess(hot) + 1)
        try:
            excess(hotter)
        except InputError as error:  # the core saturates there, or is past its Curie point
            step /= 4
            if step < LEAST_WARMING:
                raise RunawayError(
                    f"thermal runaway: up to {hot:.0f} °C the core makes more heat than it sheds, and then "
                    f"{str(error).partition('. ')[0]}"
                ) from error
        else:
            cool, hot = hot, hotter
    found = hot
    for _ in range(MOST_TRIALS):
        if abs(excess(found)) <= TOLERANCE:
            break
        found = cool + (hot - cool) * excess(cool) / (excess(cool) - excess(hot))
        cool, hot = (found, hot) if excess(found) > 0 else (cool, found)
    return found
