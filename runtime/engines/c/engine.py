"""The native engine on the CPU: a program's graphs as compiled C."""

import ctypes
import struct
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hystfmu.engines.base import Bindings, BuildPredictor, Engine, Fault, Predict, Wiring
from hystfmu.engines.c.cache import cached_library
from hystfmu.engines.c.glue import advance_function, glue, move_function
from hystfmu.program.layout import Layout

if TYPE_CHECKING:
    from onnx import ModelProto

# A smaller batch is better spread over threads core by core.
FEWEST_CORES_SIDE_BY_SIDE = 64


def compiled(key: object, build: Callable[[], tuple[dict[str, "ModelProto"], Any]]) -> tuple[dict[str, int], Any]:
    """The addresses of the C functions for the graphs that `build` gives, and the JSON data that it gives with them."""

    def source() -> tuple[str, Any]:
        from hystfmu.engines.c.emit import emit_c

        graphs, about = build()
        return _for_this_cpu(emit_c(graphs)), (list(graphs), about)

    library, (names, about) = cached_library((key, glue().hyst_level()), source)
    return {name: _address(library, name) for name in names}, about


def native_predictor(key: object, build: BuildPredictor) -> tuple[Predict, Any]:
    def by_name() -> tuple[dict[str, "ModelProto"], Any]:
        graph, about = build()
        return {"predict": graph}, about

    graphs, about = compiled(key, by_name)
    on_rows = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p, ctypes.c_int64] * 4)(("hyst_map", glue()))

    def predict(u: np.ndarray, s: np.ndarray, outputs: int) -> np.ndarray:
        out = np.empty((len(s), outputs))
        on_rows(
            graphs["predict"], len(s), *(each for rows in (u, s, out) for each in (rows.ctypes.data, rows.shape[1]))
        )
        return out

    return predict, about


def _compiled_across_cores(key: object, step: Callable[[], "ModelProto"]) -> list[int] | None:
    """The addresses of the functions that step cores side by side, if that wins."""

    def source() -> tuple[str | None, None]:
        from hystfmu.engines.c.lanes import emit_across_cores

        text = emit_across_cores(step())
        return text and _for_this_cpu(text), None

    library = cached_library((key, "across", glue().hyst_level()), source)[0]
    return [_address(library, name) for name in ("across", "to_lanes", "from_lanes")] if library else None


def _for_this_cpu(source: str) -> str:
    exported = "__declspec(dllexport)" if sys.platform == "win32" else '__attribute__((visibility("default")))'
    return f"#define HYST_LEVEL {glue().hyst_level()}\n#define HYST_SELECTOR {exported}\n{source}"


def _address(library: Any, name: str) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_void_p)((f"hyst_select_{name}", library))())


class NativeEngine(Engine):
    """Each call computes the next records beside the present ones, and a commit makes them the present ones."""

    def __init__(self, wiring: Wiring, cores: int, threads: int) -> None:
        build = cache(wiring.build)
        self._graphs, layout = compiled(wiring.key, lambda: (build()[0], asdict(build()[1])))
        super().__init__(Layout.from_json(layout), cores)
        self._records, self._next = (np.zeros((cores, self.layout.s_width)) for _ in range(2))
        across = {}
        if cores >= FEWEST_CORES_SIDE_BY_SIDE:
            across["step"] = _compiled_across_cores(wiring.key, lambda: build()[0]["step"])
        sizes = (len(self.u), self.layout.s_width, cores, min(threads, cores))
        self._plans = {
            name: struct.pack("5P4q", graph, *(across.get(name) or (0, 0, 0)), self.u.ctypes.data, *sizes)
            for name, graph in self._graphs.items()
        }
        self._advance = advance_function()

    def read(self, columns: slice = slice(None)) -> np.ndarray:
        return self._records[:, columns]

    def write(self, records: np.ndarray) -> None:
        self._records[:] = records

    def advance(self, graph: str, steps: int, feeds: Bindings, outputs: Bindings, commit: bool) -> Fault | None:
        if fault := self._advance(self._plans[graph], self._records, self._next, steps, feeds, outputs):
            return Fault(*fault)
        if commit and self.cores == 1:  # the shortcuts hold the address of the record
            self._records[:] = self._next
        elif commit:
            self._records, self._next = self._next, self._records
        return None

    def shortcut(self, general: Callable[..., Any], commit: bool) -> Callable[..., Any]:
        layout, arrays = self.layout, (self.u, self._records, self._next)
        slots = [layout[name] for name in (layout.drive, layout.response, "slope")]
        places = [number for slot in slots for number in (slot.offset, slot.port.size)]
        addresses = [each.ctypes.data for each in arrays] + [ctypes.addressof(self.is_busy)]
        single = struct.pack("5P7q", self._graphs["step"], *addresses, layout.s_width, *places)
        copies = [self._next[0, slot.columns].reshape(layout.shape(slot)).copy for slot in slots[1:]]
        return move_function((single, general, *copies, arrays, self.is_busy), commit)
