"""The LSTM that maps the drive to the nonlinear part, wired so that it comes to rest with the drive.

Its weights are those of a plain `torch.nn.LSTM`, some of them pinned:

- Path units add log|Δx| to their input gate and take it from their forget gate. Their memory then moves in proportion
  to the drive's path, as a Bouc–Wen variable does, and stands still when the drive does. That path is the `travel` of
  a play operator on the drive, so noise does not wear the memory away.
- Time units have a constant forget gate, and hear only the drive and the path units. They are stable first-order lags.
  Without a time base they keep nothing, and give the static curve.
"""

import torch
from torch import Tensor

# The drive's usual move in one tick, as a share of its range.
STRIDE = 1 / 48
# Moves below this share of a stride have no direction.
_STILL = 1e-12
# The forget gates of time units end here: a time constant of 20 ticks.
_SLOWEST = 3.0
_SHUT = -80.0
LEVEL, RATE, DIRECTION, ACTIVITY = range(4)
INPUT, FORGET, CANDIDATE, OUTPUT = range(4)


class RestingLstm(torch.nn.Module):
    """`head` maps the LSTM's output to n, its change in one tick, and the hysteretic variable r."""

    def __init__(self, units: int, low: float, high: float, timed: bool) -> None:
        super().__init__()
        self.units, self.middle, self.span, self.timed = units, (low + high) / 2, high - low, timed
        self.lstm = torch.nn.LSTM(4, units, batch_first=True)
        self.head = torch.nn.Linear(units, 3)
        self.path, self.time = slice(units // 2), slice(units // 2, None)
        with torch.no_grad():
            W, _, b = self._gates()
            W[..., LEVEL].uniform_(-1, 1)
            W[CANDIDATE, self.path, DIRECTION].uniform_(-1, 1)
            # Memories of 2 to 50 strides, and lags from none to the slowest.
            b[FORGET, self.path] = torch.linspace(0.5, 4, units // 2)
            b[FORGET, self.time] = torch.linspace(-3, _SLOWEST - 1, units - units // 2)
            b[INPUT] = -b[FORGET]
            self.lstm.get_parameter("bias_hh_l0").zero_().requires_grad_(False)
        self.pin()

    @torch.no_grad()
    def pin(self) -> None:
        """Restore the wiring, after a step of the optimiser."""
        W, U, b = self._gates()
        W[..., ACTIVITY] = 0
        W[INPUT, self.path, ACTIVITY], W[FORGET, self.path, ACTIVITY] = 1, -1
        # These jump where the drive stops, so only gates that the activity shuts may see the direction.
        W[:, self.time, DIRECTION] = W[OUTPUT, :, DIRECTION] = 0
        W[:, self.path, RATE] = U[:, :, self.time] = U[OUTPUT] = 0
        W[FORGET, self.time] = U[FORGET, self.time] = 0
        b[FORGET, self.time].clamp_(max=_SLOWEST)
        if not self.timed:
            W[..., RATE] = U[:, self.time] = 0
            b[FORGET, self.time] = _SHUT

    def features(self, x: Tensor, move: Tensor, travel: Tensor) -> Tensor:
        rate, strides = move / (STRIDE * self.span), travel / (STRIDE * self.span)
        direction = strides / (strides.abs() + _STILL)
        # At rest the activity is _STILL², which leaves a float64 memory as it is.
        activity = (strides.abs() + _STILL**2).log()
        return torch.stack([(x - self.middle) * (3 / self.span), rate, direction, activity], dim=-1)

    def step(self, x: Tensor, move: Tensor, travel: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """One tick, as the fused kernel of `self.lstm` makes it."""
        W, U, b = self._weights()
        i, f, g, o = (self.features(x, move, travel) @ W.T + h @ U.T + b).chunk(4, dim=1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c

    def _weights(self) -> list[Tensor]:
        """The input weights, the recurrent weights and the bias."""
        return [getattr(self.lstm, name) for name in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0")]

    def _gates(self) -> tuple[Tensor, Tensor, Tensor]:
        """Views of those, by gate and unit."""
        W, U, b = self._weights()
        return W.view(4, self.units, 4), U.view(4, self.units, self.units), b.view(4, self.units)
