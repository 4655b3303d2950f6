"""A Gaussian process that fills the space between few rows, so that a network can be trained on many.

Its prior is that a new material differs from a model much as the known materials differ from each other.
"""

from copy import deepcopy

import torch
from torch import Tensor

from hystfmu.training.families.loss import features as columns
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.rows import SummarisedRows
from hystfmu.training.families.loss.shapes import STANDARD_WAVES, reshaped, summarise_shapes

LABELLED_ROWS, ANYWHERE = 16_000, 4_000
# The kernels see f, B, T and these columns of the shape.
_SHAPE = [3, 4, 6, 11, 16, 20, 24]
# Where the search starts, and its prior: amplitudes in log P, and lengths in standard deviations of the inputs.
_AMPLITUDES = {"known": 1.0, "bent": 0.4, "any": 0.05, "no shape": 0.13, "no temperature": 0.13, "noise": 0.02}
_LENGTH, _ENDLESS, _LEAST_NOISE = 2.0, 5.0, 0.005
_TUNING_ROWS, _TUNING_STEPS = 300, 60


class GaussianProcess:
    """With `own` the model is expected to be right as it is; otherwise the mean of the known materials is."""

    def __init__(self, model: LossModel, rows: SummarisedRows, own: bool, effort: float) -> None:
        self.model, self.own = deepcopy(model).requires_grad_(False), own
        summary = rows.summary.clone()
        if len(model.library):
            # From a ferrite's records alone it would read the loss from their droop, so every other row is drawn with
            # straight lines. Without the ferrites' networks, that doubles the error on the records.
            summary[1::2] = rows.ideal[1::2]
        self.x, self.known, mean = self._describe(summary)
        y = rows.log_loss - mean
        self.amplitudes = self.x.new_tensor(list(_AMPLITUDES.values())).log()
        self.lengths = self.x.new_full((4, self.x.shape[1]), _LENGTH)
        self.lengths[2, 3 : 4 + len(_SHAPE)] = self.lengths[3, columns.TEMPERATURE] = _ENDLESS
        self._tune(y, round(_TUNING_STEPS * min(effort, 1)))
        self.weights = torch.linalg.solve(self._covariance(slice(None)), y)

    def __call__(self, summary: Tensor) -> Tensor:
        blocks = (self._describe(block) for block in summary.split(2000))
        return torch.cat(
            [mean + self._kernel(x, known, slice(None)) @ self.weights for x, known, mean in blocks]
        ).float()

    def labelled_rows(self, rows: SummarisedRows, seed: int) -> SummarisedRows:
        """Rows like the given ones at conditions near theirs, and standard waveforms all over the model's ranges."""
        random, model = torch.Generator().manual_seed(seed), self.model
        picks = torch.randint(len(rows), (2, LABELLED_ROWS), generator=random)
        # Half of the waveforms stay near their own conditions, and half go near another row's.
        picks[1, ::2] = picks[0, ::2]
        near, place = rows[picks[0]], rows.summary[picks[1]]
        low, high = model.low[:3], model.high[:3]
        jitter = torch.randn(LABELLED_ROWS, 3, generator=random).to(low) * model.scale[:3] * 0.35
        near = near.moved((place[:, :3] + jitter).clamp(low, high) - near.summary[:, :3])

        anywhere = place[:ANYWHERE].clone()
        anywhere[:, :3] = low + torch.rand(ANYWHERE, 3, generator=random).to(low) * (high - low)
        standard = summarise_shapes(STANDARD_WAVES).to(low)
        anywhere = reshaped(anywhere, standard[torch.randint(len(standard), (ANYWHERE,), generator=random)])
        summary, resampled, ideal = (torch.cat([each, anywhere]) for each in (near.summary, near.resampled, near.ideal))
        return SummarisedRows(summary, resampled, ideal, self(summary), rows.material.new_zeros(len(summary)))

    def _describe(self, summary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The kernels' inputs, how each known material departs from the mean of all, and the expected log P."""
        model, h = self.model, self.model.bias(summary)
        known = model.as_known(summary)
        mean = model.log_loss(summary) if self.own else known.mean(1)
        x = model.inputs(summary, h)
        f, peak, rate = (x[:, each] * model.scale[each] for each in (columns.FREQUENCY, columns.PEAK, 4))
        odd = summary[:, columns.POLARITY]
        # The loss itself, the voltage and the fastest edge each mark where a mechanism sets in.
        extras = [odd * model.polarity, odd * h, x[:, -1], (mean - model.level) / 2, f + peak + rate / 2, f + rate]
        x = torch.cat([x[:, :3], 2 * x[:, _SHAPE], torch.stack(extras, 1)], 1)
        return x.double(), (known - known.mean(1, keepdim=True)).double() / max(known.shape[1], 1) ** 0.5, mean.double()

    def _kernel(self, x: Tensor, known: Tensor, which: slice) -> Tensor:
        scale = self.lengths.exp()[:, None]
        distance = 5**0.5 * (torch.cdist(x / scale, self.x[which] / scale).square() + 1e-12).sqrt()
        matern = (1 + distance + distance.square() / 3) * torch.exp(-distance)
        variance = torch.exp(2 * self.amplitudes)
        alike = known @ self.known[which].T * (variance[0] + variance[1] * matern[0])
        return 0.1 + alike + (variance[2:5, None, None] * matern[1:]).sum(0)

    def _covariance(self, which: slice) -> Tensor:
        kernel = self._kernel(self.x[which], self.known[which], which)
        return kernel + torch.eye(len(kernel)).to(kernel) * (torch.exp(2 * self.amplitudes[-1]) + _LEAST_NOISE**2)

    def _tune(self, y: Tensor, steps: int) -> None:
        """The most probable amplitudes and lengths."""
        some, tuned = slice(None, None, -(-len(y) // _TUNING_ROWS)), [self.amplitudes, self.lengths]
        start = torch.nn.utils.parameters_to_vector(tuned)
        optimiser = torch.optim.Adam([each.requires_grad_() for each in tuned], 0.15)
        for _ in range(steps):
            optimiser.zero_grad()
            root = torch.linalg.cholesky(self._covariance(some))
            misfit = y[some] @ torch.cholesky_solve(y[some, None], root)[:, 0] / 2 + root.diag().log().sum()
            (misfit + (torch.nn.utils.parameters_to_vector(tuned) - start).square().sum() / 3).backward()
            optimiser.step()
        for each in tuned:
            each.requires_grad_(False)
