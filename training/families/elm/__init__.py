"""Deteriorating stop operators and a least-squares support vector machine, for any hysteresis.

It follows Farrokh et al., "An Extreme Learning Machine for the Simulation of Different Hysteretic Behaviors" (2022).
A deteriorating stop is (x − p)·max(0, 1 − S/(r·β)), where p is the play operator of threshold r and S is the path
that p has travelled. The features z are x, such stops and, if the data have time, filtered rates of x:

    y = Σ αₖ·exp(−‖(z − zₖ)/σ‖²) + w·z + b

The fit starts from intact stops, and keeps each change that lowers the error by 10%. It differs from the paper thus:

- The folds are blocks of consecutive samples, since shuffled folds leak between neighbours.
- The error is enlarged by the machine's uncertainty on the drive played backwards, which favours fading memory.
- The support set is bounded, so time grows linearly with the samples.
- The answer is a weighted mean of three machines, which are smoothed where they depend on the step.
"""

from hystfmu.training.families.elm.cell import ElmCell
from hystfmu.training.families.elm.fitting import SETTINGS, fit
from hystfmu.training.family import Family
from hystfmu.training.rules import RULES_OF_ANY_CELL

FAMILY = Family(
    summary="Stop operators and a kernel machine: any hysteresis, also pinched, asymmetric or degrading",
    model=ElmCell,
    fit=fit,
    settings=SETTINGS,
    rules=RULES_OF_ANY_CELL,
)
