"""What an energy model is fitted to: paths of H and B, and losses per cycle."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from hystfmu.floats import Array
from hystfmu.spec import MU0

LEVELS = 7
HARD_COERCIVITY = 1000.0
HISTORIES = ("repeated", "demagnetised", "cycled")


@dataclass(frozen=True)
class FieldPath:
    """Samples in the order of their measurement.

    Attributes:
        history: what came before, from the demagnetised state: nothing ("demagnetised"), the path itself ("repeated")
            or the whole range of the drive ("cycled"). None if that is unknown.
        weight: of its RMS error, as a share of the largest response.
        unknown_zero: the share of its mean error that is put down to an unknown zero of the response.
    """

    x: Array
    y: Array
    history: str | None
    weight: float = 1.0
    unknown_zero: float = 0.0

    def thinned(self, most: int) -> "FieldPath":
        """The last sample and the extremes of each block, which are what the particles remember of it."""
        if len(self.x) <= most:
            return self
        blocks = np.array_split(np.arange(len(self.x)), most // 2)
        keep = np.unique([0, *(b[i] for b in blocks for i in (self.x[b].argmin(), self.x[b].argmax(), -1))])
        return replace(self, x=self.x[keep], y=self.y[keep])


@dataclass
class StaticEvidence:
    """All that a fit matches.

    Attributes:
        losses: rows of (peak B, loss per cycle in J/m³) of symmetric loops.
        has_inner_loops: whether anything is known of loops inside the widest one.
        units: of x and y, if they are not H and B.
        saturation: the lowest and the highest saturation polarisation that the material can have.
    """

    paths: list[FieldPath] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_inner_loops: bool = False
    units: tuple[str, str] | None = None
    saturation: tuple[float, float] = (0.0, math.inf)

    @property
    def magnetic(self) -> bool:
        return self.units is None

    def span(self, axis: str) -> tuple[float, float]:
        """The range of "x" or "y". A magnetic model is odd, so it knows the mirror image too."""
        values = np.concatenate([getattr(path, axis) for path in self.paths])
        low, high = float(values.min()), float(values.max())
        return (-max(-low, high), max(-low, high)) if self.magnetic else (low, high)

    def amplitude(self, axis: str) -> float:
        low, high = self.span(axis)
        return (high - low) / 2

    def response_scale(self) -> float:
        """The amplitude of the response. A magnet's leaves out µ0·H, which can be the larger part of its B."""
        if not self.is_hard:
            return self.amplitude("y")
        return max(float(np.abs(path.y - MU0 * path.x).max()) for path in self.paths)

    def coercivity(self) -> float:
        """A rough half width of the widest loop."""
        widths = [half_width(path.x, path.y) for path in self.paths] + [W / (6 * B) for B, W in self.losses]
        return max(*widths, 1e-5 * self.amplitude("x"))

    def steepest(self) -> float:
        """The greatest slope of any path over a tenth of its range."""
        steps = ((np.ptp(path.y) / 10, np.diff(_branches(path.x, path.y)[0])) for path in self.paths)
        return max((float(dy / max(dx.min(), 1e-30)) for dy, dx in steps if len(dx) == LEVELS - 1), default=0.0)

    def field_offset(self) -> float:
        """The field on which the widest loop is centred, where that is certain and moves B by over 1% RMS."""
        widest = max(self.paths, key=lambda path: np.ptp(path.y))
        rising, falling = _branches(widest.x, widest.y)
        if not self.magnetic or widest.unknown_zero or len(rising) < LEVELS:
            return 0.0
        offsets = (rising + falling[::-1]) / 2
        offset = float(np.median(offsets))
        if not 3 * offsets.std() < abs(offset) < 0.2 * half_width(widest.x, widest.y):
            return 0.0
        # Neighbouring levels lie a fifth of the peak apart.
        shifts = 0.2 * offset / np.maximum(np.diff(rising), abs(offset))
        return offset if np.sqrt(np.mean(shifts**2)) > 0.01 else 0.0

    def switching_fields(self) -> Array:
        """The drives at which the widest loop rises through the middle tenths of its range, if it has them all."""
        widest = max(self.paths, key=lambda path: np.ptp(path.y))
        rising, falling = _branches(widest.x, widest.y)
        return (rising - falling[::-1]) / 2 if len(rising) == LEVELS else np.zeros(0)

    @property
    def is_hard(self) -> bool:
        """Whether it is a magnet, whose inner loops follow none of the laws of soft materials."""
        return self.magnetic and self.coercivity() > HARD_COERCIVITY

    def effective(self, centre: float, alpha: float) -> "StaticEvidence":
        """The same against the field that the particles see, H − centre + α·J."""

        def shear(path: FieldPath) -> FieldPath:
            shift = alpha * (path.y - MU0 * path.x) - centre
            return replace(path, x=path.x + shift, y=path.y + MU0 * shift if self.magnetic else path.y)

        return replace(self, paths=list(map(shear, self.paths)))

    def thinned(self, samples: int) -> "StaticEvidence":
        """The same with about so many samples in all."""
        return replace(self, paths=[path.thinned(max(samples // len(self.paths), 40)) for path in self.paths])

    def with_history(self, history: str) -> "StaticEvidence":
        """The same with a history for the paths that have none."""
        return replace(self, paths=[replace(path, history=path.history or history) for path in self.paths])

    def lead_in(self, path: FieldPath) -> Array:
        """The drive that leads from the demagnetised state to a path."""
        if path.history == "cycled":
            low, high = self.span("x")
            return np.array([low, high] if path.x[0] < (low + high) / 2 else [high, low])
        return np.zeros(1) if path.history == "demagnetised" else path.x


def _branches(x: Array, y: Array) -> Array:
    """The drives at which the response rises, and falls, through the middle tenths of its range."""
    drives = []
    for level in np.linspace(y.min(), y.max(), 11)[2 : 2 + LEVELS]:
        crossings = np.flatnonzero(np.diff(y > level))
        step = np.diff(y)[crossings]
        at = x[crossings] + (level - y[crossings]) / step * np.diff(x)[crossings]
        if len(at) > 1:
            drives.append((at[step > 0].mean(), at[step < 0].mean()))
    return np.reshape(drives, (-1, 2)).T


def half_width(x: Array, y: Array) -> float:
    rising, falling = _branches(x, y)
    return float(np.median(rising - falling)) / 2 if len(rising) else 0.0


def centred(y: Array) -> bool:
    return bool(abs(y.max() + y.min()) < 0.1 * np.ptp(y))
