"""What training minimises: the error in log P, and what keeps a model physical where nothing was measured."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hystfmu.training.descent import Group, descend, linear_decay
from hystfmu.training.families.loss.guidance import Guidance
from hystfmu.training.families.loss.model import MARGIN, LossModel
from hystfmu.training.families.loss.rows import SummarisedRows
from hystfmu.training.families.loss.shapes import drawn_twice, reshaped, summarise_shapes, unusual_shapes
from hystfmu.training.family import FitOptions
from hystfmu.training.readers.losses import ideal_flux

BATCH, RESAMPLED, IDEAL, PROBES, LABELLED_ROWS = 512, 96, 128, 48, 128
ROUNDS, WARM_UP = 10, 100
# Errors above this share count by their size, not its square, so that faulty rows pull little.
ROBUST = 0.02
# The local exponents of f and of B that a core can have.
LOWEST_EXPONENTS, HIGHEST_EXPONENTS = (1.0, 1.6), (3.2, 4.0)
# A material's rows are drawn by their count to this power, without bias and with it. Small sets must not be drowned,
# but a network that meets a few hundred rows too often learns them by heart.
BALANCE, BIASED_BALANCE = -0.1, -0.5
SHAPES = 4096
# The weights of the terms beside the error.
STEADY, DRAWN, SLOPES, UNUSUAL, TREND = 100.0, 0.1, 0.02, 0.3, 0.01
LABELLED, LABELLED_BIASED, SLOW_LOSS = 0.02, 0.07, 0.5
# Networks that many materials share have rows enough to weigh the redrawn ones more, and the prior on shapes less.
DRAWN_SHARED, UNUSUAL_SHARED = 0.5, 0.05
# A label is itself only about this right. Wider gaps weigh ever more up to the second, since users meet the worst.
LABEL_SLACK, WIDEST_GAP = 0.05, 0.25
# The step in ln f over which the loss of a cycle must not fall.
FASTER = 0.4


class PredictorObjective:
    """Scores the model on a random batch. With `biased`, the effect of bias is part of the prediction.

    `steady` weighs the change under resampling. The labels of the `guidance` take the place of the prior on unusual
    shapes, and `slow_loss` weighs its bounds, for all materials or for each.
    """

    def __init__(
        self,
        model: LossModel,
        rows: SummarisedRows,
        biased: bool = False,
        steady: float = STEADY,
        guidance: Guidance | None = None,
        slow_loss: float | Sequence[float] = SLOW_LOSS,
    ) -> None:
        self.model, self.rows, self.biased, self.steady, self.error = model, rows, biased, steady, 0.0
        self.guidance, self.labelled = guidance, guidance.labelled if guidance else None
        self.slow_loss = rows.summary.new_tensor(slow_loss).expand(len(model.traits))
        counts = torch.bincount(rows.material)[rows.material].double()
        self.chances = (counts ** (BIASED_BALANCE if biased else BALANCE)).cumsum(0).cpu()
        unusual = unusual_shapes(SHAPES, 0)
        # Only the trend should tell an unmeasured shape from a triangle of the same peak and path.
        plain = summarise_shapes(ideal_flux(*np.array([[1.0], [0.5], [0.5]]))).repeat(SHAPES, 1)
        plain[:, :2] = unusual[:, :2]
        self.shapes = torch.stack([*drawn_twice(SHAPES, 0), unusual, plain]).to(rows.summary)

    def __call__(self, random: torch.Generator) -> Tensor:
        model, is_shared = self.model, len(self.model.traits) > 1
        draws = torch.rand(BATCH, generator=random, dtype=torch.float64) * self.chances[-1]
        batch = self.rows[torch.searchsorted(self.chances, draws)]
        probes, moved, steps = self._probes(batch.summary[:PROBES], random)
        chosen = self.shapes[:, torch.randint(SHAPES, (PROBES,), generator=random)]
        parts = [batch.summary, batch.resampled[:RESAMPLED], batch.ideal[:IDEAL], probes, moved]
        parts += [reshaped(batch.summary, shapes) for shapes in chosen[: 2 if self.labelled else 4]]
        material = [batch.material[: len(part)] for part in parts]
        if self.labelled:
            labelled = _some(self.labelled, random)
            parts, material = [*parts, labelled.summary], [*material, labelled.material]
        sizes, summary = [len(each) for each in parts], torch.cat(parts)
        materials = torch.cat(material)

        trend = model.trend(summary, materials)
        network = model.correction(summary, materials)
        if self.biased:
            network = network + model.bias_effect(summary, materials)
        measured, resampled, ideal, here, there, fine, coarse, *last = (trend + network).split(sizes)
        if self.labelled:
            weight = LABELLED_BIASED if self.biased else LABELLED
            gap = ((last[0] - labelled.log_loss).abs() - LABEL_SLACK).relu()
            unmeasured = weight * (gap + gap.clamp(max=WIDEST_GAP).square() / LABEL_SLACK).mean()
        else:
            *_, of_unusual, of_plain = network.split(sizes)
            unmeasured = (UNUSUAL_SHARED if is_shared else UNUSUAL) * (of_unusual - of_plain.detach()).square().mean()

        error = misfit(measured, batch.log_loss)
        self.error += 0.02 * (error.item() - self.error) if self.error else error.item()
        # The worst change under resampling is what counts, so large ones weigh more than their square.
        change = torch.cat([resampled - measured[:RESAMPLED], coarse - fine])
        steady = (change.square() * (1 + (change.detach() / 0.002).square().clamp(max=9))).mean()
        exponent, axis = (there - here) / steps.sum(1), steps.argmax(1)
        low, high = summary.new_tensor(LOWEST_EXPONENTS)[axis], summary.new_tensor(HIGHEST_EXPONENTS)[axis]
        return (
            error
            + self.steady * steady
            + (DRAWN_SHARED if is_shared else DRAWN) * misfit(ideal, batch.log_loss[:IDEAL])
            + SLOPES * (exponent - exponent.clamp(low, high).detach()).abs().mean()
            + unmeasured
            + TREND * (trend[:BATCH] - batch.log_loss).square().mean()
            + self._slow_loss_lost(random)
        )

    def _slow_loss_lost(self, random: torch.Generator) -> Tensor | float:
        """How far the loss lies past the floors and ceilings, and how far that of a labelled cycle falls if faster."""
        if not (self.guidance and all(self.guidance)):
            return 0.0
        free, floors, ceilings = (_some(rows, random) for rows in self.guidance)
        every = SummarisedRows.join([free, free.moved(free.summary.new_tensor([[FASTER]])), floors, ceilings])
        at_free, at_faster, at_floors, at_ceilings = self.model.without_bias(every.summary, every.material).chunk(4)
        excess = torch.cat([floors.log_loss - at_floors, at_ceilings - ceilings.log_loss, at_free + FASTER - at_faster])
        material = torch.cat([floors.material, ceilings.material, free.material])
        return (self.slow_loss[material] * excess.relu()).sum() / LABELLED_ROWS

    def minimise(
        self,
        stage: str,
        parameters: Sequence[Tensor],
        steps: int,
        rate: float,
        options: FitOptions,
        prior: Callable[[], Tensor | float] = lambda: 0.0,
    ) -> None:
        """Over `parameters` alone, in `steps` times the effort."""
        random, steps = torch.Generator(), max(ROUNDS, round(steps * options.effort))
        self.model.requires_grad_(False)
        for each in parameters:
            each.requires_grad_(True)

        def reseed(number: int) -> None:
            random.manual_seed(options.seed * ROUNDS + number)

        descend(
            stage,
            [Group(parameters, rate)],
            lambda step: self(random) + prior(),
            steps,
            options,
            schedule=linear_decay(min(WARM_UP, steps // ROUNDS)),
            error=lambda: self.error,
            rounds=ROUNDS,
            before_round=reseed,
            job=(len(self.rows), self.rows.log_loss.sum().item()),
        )
        self.model.requires_grad_(True)

    def _probes(self, summary: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Points anywhere in and round the ranges, the same a step further in f or in B, and those steps."""
        low, high = self.model.low[:3], self.model.high[:3]
        shares = torch.rand(len(summary), 3, generator=random).to(summary) * (1 + 4 * MARGIN) - 2 * MARGIN
        probes = torch.cat([low + shares * (high - low), summary[:, 3:]], 1)
        steps = 0.1 * torch.eye(2).to(summary).repeat(len(summary) // 2, 1)
        return probes, probes + torch.nn.functional.pad(steps, (0, probes.shape[1] - 2)), steps


def _some(rows: SummarisedRows, random: torch.Generator) -> SummarisedRows:
    return rows[torch.randint(len(rows), (LABELLED_ROWS,), generator=random)]


def misfit(predicted: Tensor, measured: Tensor) -> Tensor:
    return torch.nn.functional.smooth_l1_loss(predicted, measured, beta=ROBUST)
