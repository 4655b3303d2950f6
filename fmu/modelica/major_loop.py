"""A rough major loop, from which the search for a rate-independent H starts."""

import numpy as np

from hystfmu.compiler.builder import Value
from hystfmu.fmu.symbolic.component import Filling, slowly_through

# The loop is a polygon of so many corners. They crowd towards zero field, the more so the larger the second number is.
CORNERS, CROWDING = 33, 6.0


def rising_field(filling: Filling, B: Value) -> Value:
    """H on the rising branch. Its last side goes on past the data."""
    g = B.builder
    fields = filling.model.spec.drive.nominal * np.sinh(np.linspace(-CROWDING, CROWDING, CORNERS)) / np.sinh(CROWDING)
    levels = np.array(slowly_through(filling, fields))
    # How much of each side lies below B.
    passed = (B - g.constant(levels[:-1])) * g.constant(1 / np.diff(levels).clip(1e-9))
    most = np.append(np.ones(CORNERS - 2), 1e6)
    return fields[0] + (passed.at_least(0.0).at_most(g.constant(most)) * g.constant(np.diff(fields))).sum()
