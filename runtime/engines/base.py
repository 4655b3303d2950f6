"""What a `Core` asks of an engine: to run a program's graphs on records that the engine keeps."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hystfmu.circuit.network import Network
from hystfmu.errors import InputError
from hystfmu.modelfile import ModelFile
from hystfmu.program.layout import Layout, Slot

if TYPE_CHECKING:
    from onnx import ModelProto

MAX_RECORD_BYTES = 16 * 2**30

# Slots with their values. A feed is a float, or an array of (cores or 1, steps or 1, width) with any strides. An output
# is a contiguous NumPy array of any shape, with (cores, steps, width) elements. Either may instead come from
# `Engine.borrow` or `Engine.empty`.
Bindings = list[tuple[Slot, Any]]
# From contiguous rows of u and of s, and the number of outputs, to rows of those.
Predict = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
# Gives a predictor's graph, and JSON data that are kept with what it compiles to.
BuildPredictor = Callable[[], tuple["ModelProto", Any]]


def check_device(device: str) -> None:
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}")


@dataclass(frozen=True)
class Wiring:
    """All that decides a program's graphs. `windings` and the `legs` that its gap parts are a wound core's."""

    source: ModelFile | Network
    drive: str | None = None
    dimensions: int = 1
    windings: int = 1
    legs: int = 1

    @property
    def key(self) -> tuple[object, ...]:
        source = self.source.structure if isinstance(self.source, Network) else self.source.checksum
        return source, self.drive, self.dimensions, self.windings, self.legs

    def build(self) -> tuple[dict[str, "ModelProto"], Layout]:
        from hystfmu.program.compose import compose

        sizes = {"turns": [1.0] * self.windings, "poles": [1.0] * 3 * self.legs} if self.drive in ("v", "i") else {}
        program = compose(self.source, self.drive, self.dimensions, sizes, ("start", "step", "adopt"))
        return program.graphs, program.layout


@dataclass(frozen=True)
class Fault:
    """Which of the layout's `faults` arose, counted from 1, and where."""

    code: int
    core: int
    step: int


class Engine(ABC):
    """Keeps the records of some cores, and runs one program on them.

    `u` is the row that all cores share. Feeds override slots of it, by core and by step. A caller holds `lock`
    while it changes the records, and sets `is_busy` around `advance`: a shortcut takes no lock, and looks at that.
    """

    def __init__(self, layout: Layout, cores: int) -> None:
        if cores * layout.s_width * 8 > MAX_RECORD_BYTES:
            most = MAX_RECORD_BYTES // (layout.s_width * 8)
            raise InputError(f"a batch of this model holds at most {most} cores ({MAX_RECORD_BYTES >> 30} GB of state)")
        self.layout, self.cores = layout, cores
        self.u = np.array(layout.u_start)
        self.lock, self.is_busy = threading.RLock(), ctypes.c_bool()

    def borrow(self, array: Any) -> Any:
        """A float64 torch or CuPy array of (cores, steps, width) on the engine's device, as a feed."""
        return np.from_dlpack(array)

    def empty(self, steps: int, width: int, library: Any) -> Any:
        """An output of (cores, steps, width) on the engine's device, which `library` can take through DLPack."""
        return np.empty((self.cores, steps, width))

    @abstractmethod
    def read(self, columns: slice = slice(None)) -> np.ndarray:
        """The records, (cores, s_width), or some of their columns. The array may be the engine's own."""

    @abstractmethod
    def write(self, records: np.ndarray) -> None:
        """Replace the records."""

    @abstractmethod
    def advance(self, graph: str, steps: int, feeds: Bindings, outputs: Bindings, commit: bool) -> Fault | None:
        """Run a graph `steps` times over, and fill the outputs. The records change only with `commit` and no fault."""

    def shortcut(self, general: Callable[..., Any], commit: bool) -> Callable[..., Any]:
        """A faster form of `Core.step` or `Core.peek` for a single core, where the engine has one."""
        return general
