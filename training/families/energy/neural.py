"""Identification of a density by networks that have seen many models' responses to the measured field."""

import math
from itertools import pairwise

import torch
from scipy.stats import qmc
from torch import Tensor

from hystfmu.training.descent import Group, cosine_decay, descend
from hystfmu.training.families.energy.densities import DensitySearch
from hystfmu.training.family import FitOptions

INPUTS, WIDTH, MODELS, TEST_SHARE = 500, 32, 10_000, 0.05
NEAREST = 4
BATCH, ROUNDS, LEARNING_RATE = 250, 40, 0.015
# Where the anhysteretic curve is unknown the networks only give BFGS a start, and that needs far fewer steps.
STEPS, STEPS_FOR_A_START = 40_000, 5000


class Identifier(torch.nn.Module):
    """One network [samples of B, 32, 32, 32, 1] for each parameter, all evaluated at once.

    The first layer is trained in the principal axes of the responses. Neighbouring samples are so alike that a
    gradient method hardly converges on the samples themselves.
    """

    def __init__(self, B: Tensor, parameters: int, generator: torch.Generator) -> None:
        super().__init__()
        self.mean = B.mean(0)
        variances, axes = torch.linalg.eigh((B - self.mean).T.cov())
        self.axes = (axes / (variances.relu() + 1e-5 * variances[-1]).sqrt())[:, -WIDTH:] / 2
        sizes = list(pairwise([self.axes.shape[1], WIDTH, WIDTH, WIDTH, 1]))
        self.weights = torch.nn.ParameterList(
            torch.randn(parameters, m, n, generator=generator) / m**0.5 for m, n in sizes
        )
        self.biases = torch.nn.ParameterList(torch.zeros(parameters, 1, n) for _, n in sizes)

    def project(self, B: Tensor) -> Tensor:
        return ((B - self.mean) @ self.axes).float()

    def forward(self, projected: Tensor) -> Tensor:
        z = projected.to(self.weights[0].device).expand(len(self.weights[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            z = torch.baddbmm(bias, torch.nn.functional.silu(z) if layer else z, weight)
        return 0.5 + z[..., 0].T

    @torch.no_grad()
    def identify(self, B: Tensor) -> Tensor:
        """The point of the search for one response."""
        return self(self.project(B[None]))[0].clamp(0, 1).double().cpu()


def train_identifier(search: DensitySearch, options: FitOptions) -> tuple[Identifier, float, Tensor]:
    """The networks, their RMS error on unseen models as a share of each range, and the models nearest to the data."""
    count = max(200, math.ceil(MODELS * min(1.0, options.effort)))
    points = torch.tensor(qmc.LatinHypercube(search.dimensions, seed=options.seed).random(count))
    nodes = torch.cat([search.place(some) for some in points.split(200)])
    B = torch.cat([search.response(*some) for some in zip(points.split(8), nodes.split(8), strict=True)])
    trained_on, generator = round(count * (1 - TEST_SHARE)), torch.Generator().manual_seed(options.seed)
    networks = Identifier(B[:trained_on], search.dimensions, generator).to(options.device)
    inputs, targets = networks.project(B).to(options.device), points.float().to(options.device)

    def cost(step: int) -> Tensor:
        rows = torch.randint(trained_on, (BATCH,), generator=generator)
        # A narrow density hardly shows its scale. An absolute error keeps such models from taking all the effort,
        # and the logarithm lets each network converge at its own pace.
        return ((networks(inputs[rows]) - targets[rows]).square() + 1e-8).sqrt().mean(0).log().mean()

    def reseed(round_number: int) -> None:
        generator.manual_seed(ROUNDS * (options.seed + 1) + round_number)

    def unseen_error() -> float:
        return (networks(inputs[trained_on:]) - targets[trained_on:]).square().mean().sqrt().item()

    steps = math.ceil(STEPS * options.effort) + 10
    descend(
        "networks",
        [Group(networks.parameters(), LEARNING_RATE, soap=False, betas=(0.9, 0.99))],
        cost,
        min(steps, STEPS_FOR_A_START) if search.known is None else steps,
        options,
        schedule=cosine_decay(warm_share=0.2, first=0.04),
        error=unseen_error,
        rounds=ROUNDS,
        before_round=reseed,
    )
    return networks, unseen_error(), points[(B - search.paths.y).norm(dim=1).argsort()[:NEAREST]]
