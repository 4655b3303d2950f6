"""Python's floats in a model, as tensors. torch's exporter would round each to float32, and fix it in the trace."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_ARITHMETIC = {"add", "sub", "mul", "div", "truediv", "true_divide", "lt", "le", "gt", "ge", "eq", "ne"}
_BOUNDING = {"clamp", "clip", "clamp_min", "clamp_max"}
_SWAPPED: dict[str, Callable[..., Any]] = {
    "radd": torch.add,
    "rmul": torch.mul,
    "rsub": torch.sub,
    "rdiv": torch.div,
    "rtruediv": torch.div,
}


def _fits_float32(number: float) -> bool:
    with np.errstate(over="ignore"):
        return float(np.float32(number)) == number


class Constants(torch.nn.Module):
    """The Python numbers that a model computes with, as buffers. So a trace holds for other values of them too."""

    def __init__(self) -> None:
        super().__init__()
        self.is_collecting = True
        self._names: dict[tuple[str, torch.dtype], str] = {}

    def tensor(self, numbers: Any, dtype: torch.dtype) -> torch.Tensor:
        key = (repr(numbers), dtype)
        if self.is_collecting and key not in self._names:
            self._names[key] = f"number{len(self._names)}"
            self.register_buffer(self._names[key], torch.tensor(numbers, dtype=dtype))
        return getattr(self, self._names[key]) if key in self._names else torch.tensor(numbers, dtype=dtype)


class ExactFloats(TorchFunctionMode):
    """Turns a float into one of the `constants` where it meets a tensor, unless float32 holds it exactly."""

    def __init__(self, constants: Constants) -> None:
        super().__init__()
        self.constants = constants

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").strip("_")
        if name == "new_tensor" and len(args) == 2 and isinstance(args[1], list | tuple) and not kwargs:
            return self.constants.tensor(args[1], args[0].dtype).clone()
        given = [*args, *kwargs.values()]
        dtypes = {each.dtype for each in given if isinstance(each, torch.Tensor)}
        dtype = next((each for each in (torch.float64, torch.float32) if each in dtypes), None)
        floats = [each for each in given if isinstance(each, float)]
        # A bound may be a round number and yet differ from fit to fit, as a temperature does.
        is_fitted_bound = name in _BOUNDING and not set(floats) <= {0.0, 1.0}
        if dtype is None or (all(map(_fits_float32, floats)) and not is_fitted_bound):
            return func(*args, **kwargs)

        def exact(value: Any) -> Any:
            return self.constants.tensor(value, dtype) if isinstance(value, float | int) else value

        if name in _SWAPPED:
            return _SWAPPED[name](exact(args[1]), args[0])
        if name in _ARITHMETIC | _BOUNDING | {"where"}:
            return func(*map(exact, args), **{key: v if key == "alpha" else exact(v) for key, v in kwargs.items()})
        if name == "full_like" and len(args) == 2 and not kwargs:
            return torch.zeros_like(args[0]) + exact(args[1])
        return func(*args, **kwargs)
