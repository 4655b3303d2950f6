"""A linear part plus a physics-regularised LSTM, for magnets.

    y = k·x + m + σ·n

k and m come from least squares, and σ is the deviation of what they leave. An LSTM gives n, its derivative and a
hysteretic variable r. It runs on a clock of its own, which ticks along the drive's path if the data have no time.

Training minimises the five terms of Zhang, Liu and Sun, "Physics-Informed Multi-LSTM Networks for Metamodeling of
Nonlinear Structures" (2020). They are the mean squares of the error of B; the error of dB/dt; the derivative of the
predicted B less the predicted dB/dt; d²B/dt² + g − Γ·I, with g from a second LSTM; and dr/dt less a third LSTM. The
weight of the last four falls to zero during training. A record may span at most a million ticks.
"""

from hystfmu.training.families.phylstm.cell import PhyLSTMCell
from hystfmu.training.families.phylstm.fitting import SETTINGS, fit
from hystfmu.training.family import Family
from hystfmu.training.rules import RULES_OF_ANY_CELL

FAMILY = Family(
    summary="A line plus a physics-regularised LSTM: nearly linear magnets with hysteresis and eddy currents",
    model=PhyLSTMCell,
    fit=fit,
    settings=SETTINGS,
    rules=RULES_OF_ANY_CELL,
)
