"""Train the shared networks on many materials at once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hystfmu.spec import MU0
from hystfmu.training.families.loss import features as columns
from hystfmu.training.families.loss.guidance import Guidance
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.neighbours import with_neighbours
from hystfmu.training.families.loss.objective import SLOW_LOSS, STEADY, PredictorObjective
from hystfmu.training.families.loss.rows import SummarisedRows
from hystfmu.training.family import FitOptions

TEACHERS, TEACHER_STEPS, STEPS, BIAS_STEPS, RATE = 4, 18_000, 14_000, 10_000, 0.012
ALIGNING_STEPS, ALIGNING_RATE, BIASED_ALIGNING_STEPS = 40_000, 0.005, 7_000
INSISTING_STEPS, INSISTENCE = 5000, 8
# Model-labelled rows for each material. A set of fewer rows than the second figure needs them to the end.
NEIGHBOURS, SMALL_SET = 8000, 2000
# A ferrite's bias counts as 1 where its initial permeability would turn it into this flux density.
BIAS_FLUX = 0.1
# Ferrites of a higher permeability than this are no more sensitive to bias.
MOST_PERMEABILITY = 2000.0
TREND_STEPS, TREND_RATE = 300, 0.03


def bias_scale(mu_initial: float) -> float:
    return BIAS_FLUX / (MU0 * min(mu_initial, MOST_PERMEABILITY))


def untrained(
    rows: SummarisedRows, H_scale: Sequence[float], seed: int, widths: tuple[int, int] = (96, 80)
) -> LossModel:
    """A model whose inputs are scaled and bounded to suit `rows`."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = LossModel(*widths, materials=len(H_scale)).to(rows.summary.device)
    model.H_scale.copy_(torch.tensor(H_scale))
    x = raw_inputs(model, rows)
    # Shapes count half, so that the network starts from f, B and T. The floor is for what never varies.
    scale = x.std(0, correction=0)
    scale[columns.SHAPE] *= 2
    floor = torch.full_like(scale, 0.3 if len(H_scale) == 1 else 1e-3)
    floor[columns.TEMPERATURE] = 10.0
    model.centre, model.scale = x.mean(0), torch.maximum(scale, floor)
    model.low, model.high = x.amin(0), x.amax(0)
    model.level.data.fill_(rows.log_loss.mean())
    return model


def raw_inputs(model: LossModel, rows: SummarisedRows) -> Tensor:
    """The networks' inputs before scaling, for the rows as measured and as drawn."""
    summary = torch.cat([rows.summary, rows.ideal])
    return torch.cat([summary[:, : columns.INPUTS], model.bias(summary, rows.material.repeat(2)).abs()[:, None]], 1)


def extend_bias_reach(model: LossModel, rows: SummarisedRows) -> None:
    model.bias_reach.scatter_reduce_(0, rows.material, model.bias(rows.summary, rows.material).abs(), "amax")


def pretrain(rows: SummarisedRows, mu_initial: Sequence[float], options: FitOptions) -> LossModel:
    """First without bias. Then the effect of bias, which leaves all that as it is.

    Where rows are few, each network guesses in its own way. So several are trained, and one learns their mean.
    """
    (plain, biased), teachers = _by_bias(rows), []
    for number in range(TEACHERS):
        own = replace(options, seed=options.seed + number)
        teachers.append(model := untrained(rows, [bias_scale(each) for each in mu_initial], own.seed))
        objective = PredictorObjective(model, plain, steady=STEADY / 3)
        objective.minimise(f"teacher {number + 1}", _without_bias(model), TEACHER_STEPS, RATE, own)
    objective = PredictorObjective(model, with_neighbours(plain, teachers, NEIGHBOURS, options.seed))
    objective.minimise("loss", _without_bias(model), STEPS, RATE / 2, options)
    if len(biased):
        trend = PredictorObjective(model, biased, biased=True)
        trend.minimise("bias trend", [model.bias_trend], TREND_STEPS, TREND_RATE, options)
        extend_bias_reach(model, rows)
        # These rows are drawn with sharp corners, which resampling changes more than it does a record.
        objective = PredictorObjective(model, biased, biased=True, steady=6 * STEADY)
        objective.minimise("bias", _under_bias(model), BIAS_STEPS, RATE, options)
    return model


def align(
    model: LossModel, rows: SummarisedRows, guidance: Guidance, resonant: Sequence[bool], options: FitOptions
) -> None:
    """Train both networks on, and bring them to the cells' labels wherever the measured rows leave them free.

    A last stage insists on rule 8, but for the `resonant` materials, whose measurements break it.
    """
    plain, biased = _by_bias(rows)
    is_small = torch.bincount(plain.material)[plain.material] < SMALL_SET
    filled = with_neighbours(plain[is_small], [model], NEIGHBOURS // 2, options.seed + 1)
    held = SummarisedRows.join([plain[~is_small], filled])
    objective = PredictorObjective(model, held, guidance=guidance.beyond(plain))
    objective.minimise("alignment", _without_bias(model), ALIGNING_STEPS, ALIGNING_RATE, options)
    objective = PredictorObjective(model, biased, True, 6 * STEADY, guidance.under_bias())
    objective.minimise("alignment under bias", _under_bias(model), BIASED_ALIGNING_STEPS, ALIGNING_RATE, options)
    weights = [SLOW_LOSS * (1 if each else INSISTENCE) for each in resonant]
    objective = PredictorObjective(model, held, guidance=guidance.beyond(plain), slow_loss=weights)
    objective.minimise("slow loss", _without_bias(model), INSISTING_STEPS, ALIGNING_RATE / 5, options)


def _by_bias(rows: SummarisedRows) -> tuple[SummarisedRows, SummarisedRows]:
    """The rows without a bias, and those with one."""
    is_biased = rows.summary[:, columns.BIAS] != 0
    return rows[~is_biased], rows[is_biased]


def _without_bias(model: LossModel) -> list[Tensor]:
    return [*model.network.parameters(), model.traits, model.separation]


def _under_bias(model: LossModel) -> list[Tensor]:
    return [*model.bias_network.parameters(), model.bias_traits]
