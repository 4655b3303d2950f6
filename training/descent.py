"""The gradient descent of every family. It can be interrupted, and resumes with the same result.

A descent is a named stage of some rounds. After each round the stage's progress goes into the checkpoint, which holds
{stage: {"job", "rounds", "tensors", "optimisers"}} for all the stages of one fit.
"""

import hashlib
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hystfmu.errors import InputError
from hystfmu.files import replacing
from hystfmu.training.family import FitOptions
from hystfmu.training.soap import MEMORY, MOMENTUM, Soap

# SOAP's eigenvectors cost more than they gain on a matrix wider than this.
WIDEST = 128

# From the number of a step and the number of steps, the share of the full learning rate.
Schedule = Callable[[int, int], float]


def linear_decay(warm_up: int) -> Schedule:
    """Rises over `warm_up` steps, and falls in a straight line to zero at the end."""
    return lambda step, steps: min((step + 1) / warm_up, 1 - step / steps)


def cosine_decay(warm_share: float, first: float) -> Schedule:
    """Rises from `first` over a share of the steps, and falls along a cosine."""

    def share(step: int, steps: int) -> float:
        done = step / steps
        return min(1, first + (1 - first) * done / warm_share) * (1 + math.cos(math.pi * done)) / 2

    return share


@dataclass(frozen=True)
class Group:
    """Parameters with one learning rate. SOAP moves their narrow matrices unless `soap` is off, and Adam the rest.

    Attributes:
        betas: Adam's.
        clip: the largest norm of the group's gradient.
    """

    parameters: Iterable[Tensor]
    rate: float
    soap: bool = True
    betas: tuple[float, float] = (MOMENTUM, MEMORY)
    clip: float | None = None


class _Optimiser:
    def __init__(self, group: Group) -> None:
        self.group, self.parameters = group, [each for each in group.parameters if each.requires_grad]
        narrow = [group.soap and each.ndim <= 2 and max(each.shape, default=1) <= WIDEST for each in self.parameters]
        self.soap = Soap(each for each, fits in zip(self.parameters, narrow, strict=True) if fits)
        wide = [each for each, fits in zip(self.parameters, narrow, strict=True) if not fits]
        self.adam = torch.optim.Adam(wide, betas=group.betas, fused=True) if wide else None

    def step(self, share: float) -> None:
        if self.group.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.group.clip)
        self.soap.step([each.grad for each in self.soap.parameters], share * self.group.rate)
        if self.adam:
            self.adam.param_groups[0]["lr"] = share * self.group.rate
            self.adam.step()

    def state(self) -> dict[str, Any]:
        return {"soap": self.soap.state, "adam": self.adam.state_dict() if self.adam else None}

    def restore(self, state: dict[str, Any]) -> None:
        self.soap.state = state["soap"]
        if self.adam:
            self.adam.load_state_dict(state["adam"])


@contextmanager
def one_thread() -> Iterator[None]:
    """For fits of many small operations, where threads only wait for each other, and on a busy machine for long."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _job(tensors: Sequence[Tensor], *facts: object) -> str:
    """Tells a descent from any other that starts elsewhere or goes another way."""
    digest = hashlib.sha256(repr(facts).encode())
    for tensor in tensors:
        digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def _read_checkpoint(path: Path | None, device: str) -> dict[str, Any]:
    """A checkpoint only saves time, so one that cannot be read counts as none."""
    try:
        stages = torch.load(path, map_location=device, weights_only=True) if path else {}
    except (EOFError, IndexError, KeyError, OSError, RuntimeError, pickle.UnpicklingError):
        return {}
    return stages if isinstance(stages, dict) else {}


def descend(
    stage: str,
    groups: Sequence[Group],
    cost: Callable[[int], Tensor],
    steps: int,
    options: FitOptions,
    *,
    schedule: Schedule,
    error: Callable[[], float],
    rounds: int = 10,
    before_round: Callable[[int], None] | None = None,
    after_step: Callable[[], None] | None = None,
    carried: Sequence[Tensor] = (),
    job: object = None,
) -> None:
    """Minimise `cost(step)` over the groups' parameters, in so many `steps`. The caller scales those by the effort.

    Args:
        stage: its name in the checkpoint and in the progress.
        error: the training error to report after each round.
        before_round: gets the round's number. Seed random draws from it or from the step, or a resumed fit will differ.
        carried: all other tensors that change from round to round. They must change in place.
        job: any further facts, with a stable `repr`, that a checkpoint must share to be resumed.
    """
    optimisers = [_Optimiser(group) for group in groups]
    parameters = [each for optimiser in optimisers for each in optimiser.parameters]
    tensors, rounds = [*parameters, *carried], max(1, min(rounds, steps))
    identity = _job(tensors, steps, rounds, options.seed, [group.rate for group in groups], job)
    stages, done = _read_checkpoint(options.checkpoint, options.device), 0
    if (saved := stages.get(stage)) and saved["job"] == identity:
        done = saved["rounds"]
        for tensor, value in zip(tensors, saved["tensors"], strict=True):
            tensor.detach().copy_(value)
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.restore(state)

    spans = list(pairwise(steps * number // rounds for number in range(rounds + 1)))
    for number in range(done, rounds):
        if before_round:
            before_round(number)
        for step in range(*spans[number]):
            cost(step).backward(inputs=parameters)
            for optimiser in optimisers:
                optimiser.step(schedule(step, steps))
            for each in parameters:
                each.grad = None
            if after_step:
                after_step()
        if not all(each.isfinite().all() for each in parameters):
            raise InputError(f"the fit diverged in its stage {stage!r}: check the data's units, or try another seed")
        if options.checkpoint:
            values, states = [each.detach() for each in tensors], [each.state() for each in optimisers]
            stages[stage] = {"job": identity, "rounds": number + 1, "tensors": values, "optimisers": states}
            with replacing(options.checkpoint) as scratch:
                torch.save(stages, scratch)
        options.progress(stage, (number + 1) / rounds, error())
