"""The training loop, which can be interrupted and resumed with the same result."""

import hashlib
from collections.abc import Sequence

import torch
from torch import nn

from hystfmu.files import replacing
from hystfmu.training.families.dynamic.objective import Objective
from hystfmu.training.family import FitOptions
from hystfmu.training.soap import Soap

# Before each round the biased rows find their offsets anew. After it the checkpoint is written.
ROUNDS = 10
LEARNING_RATE = 0.03
WARM_UP = 100


def descend(objectives: Sequence[Objective], steps: int, options: FitOptions, together: int = 1) -> None:
    """Minimise the sum of the objectives, which may share parameters. A step takes `together` of them in turn."""
    whole = nn.ModuleList(objectives)
    parameters = [each for each in whole.parameters() if each.requires_grad]
    optimiser = Soap(parameters)
    blocks = [block for objective in objectives for block in objective.blocks]
    length, done = max(1, steps // ROUNDS), 0
    # A checkpoint of other data or options would start from another value of the objective.
    job = hashlib.sha256(repr([steps, *(objective().item() for objective in objectives)]).encode()).hexdigest()
    if options.checkpoint and options.checkpoint.exists():
        saved = torch.load(options.checkpoint, weights_only=True)
        if saved.get("job") == job:
            whole.load_state_dict(saved["weights"])
            optimiser.state, done = saved["optimiser"], saved["done"]
            for block, offset in zip(blocks, saved["offsets"], strict=True):
                block.offset = offset

    for number in range(done, ROUNDS):
        for objective in objectives:
            objective.rng.manual_seed(options.seed + number + 1)
            objective.rebias()
        for step in range(number * length, (number + 1) * length):
            turn = [objectives[(step * together + i) % len(objectives)] for i in range(together)]
            total = torch.stack([objective() for objective in turn]).mean()
            rate = LEARNING_RATE * min((step + 1) / WARM_UP, 1 - step / (ROUNDS * length))
            optimiser.step(torch.autograd.grad(total, parameters, allow_unused=True), rate)
        if options.checkpoint:
            saved = {"job": job, "done": number + 1, "weights": whole.state_dict(), "optimiser": optimiser.state}
            with replacing(options.checkpoint) as scratch:
                torch.save(saved | {"offsets": [block.offset for block in blocks]}, scratch)
        options.progress("loss and field", (number + 1) / ROUNDS, objectives[0].error)
