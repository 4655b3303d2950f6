"""The training loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hystfmu.files import replacing
from hystfmu.training.families.loss.objective import Objective
from hystfmu.training.family import FitOptions
from hystfmu.training.soap import Soap

ROUNDS = 10
WARM_UP = 100
# SOAP's eigenvectors cost more than they gain on a matrix wider than this.
WIDEST = 128


def descend(
    stage: str,
    objective: Objective,
    parameters: Sequence[Tensor],
    steps: int,
    rate: float,
    options: FitOptions,
    prior: Callable[[], Tensor | float] = lambda: 0.0,
) -> None:
    """Minimise the objective plus `prior` over `parameters`. A checkpoint keeps every stage under its name."""
    model, length = objective.model, max(1, round(steps * options.effort / ROUNDS))
    narrow = [each for each in parameters if max(each.shape) <= WIDEST]
    wide = [each for each in parameters if max(each.shape) > WIDEST]
    soap, adam = Soap(narrow), torch.optim.Adam([{"params": wide}], betas=(0.95, 0.99), fused=True)
    kept = (
        torch.load(options.checkpoint, weights_only=True) if options.checkpoint and options.checkpoint.exists() else {}
    )
    done = 0
    if stage in kept:
        done, weights, soap.state, moments = kept[stage]
        model.load_state_dict(weights)
        adam.load_state_dict(moments)

    model.requires_grad_(False)
    for each in parameters:
        each.requires_grad_(True)
    for number in range(done, ROUNDS):
        random = torch.Generator().manual_seed(options.seed * ROUNDS + number)
        for step in range(number * length, (number + 1) * length):
            model.zero_grad()
            (objective(random) + prior()).backward()
            now = adam.param_groups[0]["lr"] = rate * min(
                (step + 1) / min(WARM_UP, length), 1 - step / (ROUNDS * length)
            )
            soap.step([each.grad for each in narrow], now)
            adam.step()
        if options.checkpoint:
            kept[stage] = (number + 1, model.state_dict(), soap.state, adam.state_dict())
            with replacing(options.checkpoint) as scratch:
                torch.save(kept, scratch)
        options.progress(stage, (number + 1) / ROUNDS, objective.error)
    model.requires_grad_(True)
