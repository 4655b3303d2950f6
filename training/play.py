"""The play operator in torch: the memory of the `energy`, `hystrnn`, `elm` and `phylstm` families."""

import torch
from torch import Tensor


def play_step(output: Tensor, drive: Tensor, threshold: Tensor | float) -> Tensor:
    """The output after a monotone move to `drive`. It moves only as far as keeps it within `threshold` of the drive."""
    return torch.minimum(torch.maximum(output, drive - threshold), drive + threshold)
