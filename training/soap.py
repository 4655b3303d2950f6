"""Adam in the eigenbasis of the gradient's row and column covariances.

It follows Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam" (2024).
On a small network it needs far fewer steps than Adam, and a step costs about the same.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.99
REFRESH = 20


class Soap:
    """`state` holds only tensors, so a checkpoint can keep it."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        self.state = [self._fresh(torch.atleast_2d(each.detach())) for each in self.parameters]

    @staticmethod
    def _fresh(matrix: Tensor) -> dict[str, Tensor]:
        left, right = (torch.eye(size).to(matrix) for size in matrix.shape)
        moments = {"mean": torch.zeros_like(matrix), "square": torch.zeros_like(matrix)}
        return moments | {
            "left": left,
            "right": right,
            "rows": 0 * left,
            "columns": 0 * right,
            "count": torch.tensor(0),
        }

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor | None], rate: float) -> None:
        for parameter, gradient, state in zip(self.parameters, gradients, self.state, strict=True):
            if gradient is None:
                continue
            count = int(state["count"].add_(1))
            g = torch.atleast_2d(gradient)
            state["rows"].addmm_(g, g.T, beta=MEMORY)
            state["columns"].addmm_(g.T, g, beta=MEMORY)
            if count % REFRESH == 1:
                self._turn(state)
            left, right = state["left"], state["right"]
            state["square"].lerp_((left.T @ g @ right).square(), 1 - MEMORY)
            turned = left.T @ state["mean"].lerp_(g, 1 - MOMENTUM) @ right
            move = left @ (turned / (state["square"].sqrt() + 1e-9)) @ right.T
            parameter.sub_(move.view_as(parameter), alpha=rate * (1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count))

    @staticmethod
    def _turn(state: dict[str, Tensor]) -> None:
        left, right = (
            torch.linalg.eigh(state[key].double().nan_to_num()).eigenvectors.to(state[key])
            for key in ("rows", "columns")
        )
        # The variances move to the new basis as if they were uncorrelated in the old one.
        state["square"] = (left.T @ state["left"]).square() @ state["square"] @ (state["right"].T @ right).square()
        state["left"], state["right"] = left, right
