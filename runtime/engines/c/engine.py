"""The native engine: a program's graphs as compiled C."""

import ctypes
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from hystfmu.engines.base import Engine, Fault, Lanes, Wiring
from hystfmu.engines.c.cache import compiled, glue
from hystfmu.program.layout import Layout

# Starting a thread costs about as much as this many steps.
STEPS_PER_THREAD = 4000
# Past this size, a batch keeps its promise of an unchanged state after a fault without a full second copy.
LARGE_BYTES = 128 * 2**20

_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_REAL_TYPES = (int, np.floating, np.integer)
_SEQUENCE_TYPES = (list, np.ndarray, tuple)


@cache
def _glue() -> Any:
    library = glue()
    library.hyst_run.argtypes = [ctypes.c_char_p, _INTEGER, _INTEGER, _POINTER, ctypes.c_int, _POINTER, _POINTER]
    names = ["PyTuple_GetItem", "PyTuple_Size", "PyBytes_AsString", "PyObject_IsInstance", "PyFloat_AsDouble"]
    names += ["PyFloat_FromDouble", "Py_BuildValue", "PyErr_Occurred", "PyObject_Vectorcall"]
    names += ["PySequence_Size", "PySequence_GetItem", "Py_DecRef", "PyErr_Clear"]
    table = [ctypes.cast(ctypes.pythonapi[name], _POINTER).value for name in names]
    table += [id(float), id(_REAL_TYPES), id(_SEQUENCE_TYPES), id(sys.intern("dt"))]
    library.hyst_bind_python(struct.pack(f"{len(table)}P", *table))
    return library


def _lanes(lanes: Lanes) -> np.ndarray:
    """glue.c's `lane` for each column."""
    arrays = [(slot, array if isinstance(array, np.ndarray) else np.from_dlpack(array)) for slot, array in lanes]
    rows = [
        (slot.offset + k, array.ctypes.data + k * array.strides[2], *array.strides[:2])
        for slot, array in arrays
        for k in range(slot.port.width)
    ]
    return np.array(rows, np.int64)


class NativeEngine(Engine):
    def __init__(self, wiring: Wiring, cores: int, threads: int) -> None:
        def build() -> tuple[dict[str, Any], Any]:
            graphs, layout = wiring.build()
            return graphs, asdict(layout)

        self._graphs, layout = compiled(wiring.key, build)
        super().__init__(Layout.from_json(layout), cores)
        self._threads = threads
        self._records = np.zeros((cores, self.layout.s_width))
        undoable = cores if self._records.nbytes < LARGE_BYTES else cores * 3 // 4
        self._undo = np.empty((undoable if cores > 1 else 0, self.layout.s_width))

    def read(self) -> np.ndarray:
        return self._records

    def write(self, records: np.ndarray) -> None:
        self._records[:] = records

    def advance(self, graph: str, steps: int, feeds: Lanes, taps: Lanes, commit: bool) -> Fault | None:
        fed, tapped = _lanes(feeds), _lanes(taps)
        pointers = (self._graphs[graph], fed.ctypes.data, tapped.ctypes.data, self._records.ctypes.data)
        job = struct.pack("4P5q", *pointers, len(fed), len(tapped), len(self.u), self.layout.s_width, steps)
        if not commit or self.cores == 1:
            return self._spread(job, steps, 0, self.cores, commit)
        # The cores that have no room in the undo log are tried first, so that they cannot fail later.
        undoable = len(self._undo)
        return (
            self._spread(job, steps, undoable, self.cores, commit=False)
            or self._spread(job, steps, 0, undoable, commit=True, undo=True)
            or self._spread(job, steps, undoable, self.cores, commit=True)
        )

    def _spread(self, job: bytes, steps: int, first: int, end: int, commit: bool, undo: bool = False) -> Fault | None:
        def run(span: tuple[int, int]) -> Fault | None:
            work, where = np.empty(len(self.u) + 2 * self.layout.s_width), (_INTEGER * 2)()
            work[: len(self.u)] = self.u
            code = _glue().hyst_run(
                job, *span, work.ctypes.data, commit, self._undo.ctypes.data if undo else None, where
            )
            return Fault(code, *where) if code else None

        if first == end:
            return None
        threads = max(1, min(self._threads, end - first, (end - first) * steps // STEPS_PER_THREAD))
        spans = list(pairwise(first + (end - first) * k // threads for k in range(threads + 1)))
        if threads == 1:
            faults = [run(spans[0])]
        else:
            with ThreadPoolExecutor(threads - 1) as pool:
                others = pool.map(run, spans[1:])
                faults = [run(spans[0]), *others]
        if undo and any(faults):
            for (low, high), fault in zip(spans, faults, strict=True):
                done = slice(low, fault.core if fault else high)
                self._records[done] = self._undo[done]
        return next(filter(None, faults), None)

    def shortcut(self, general: Callable[..., Any], commit: bool) -> Callable[..., Any]:
        layout = self.layout
        drive, response = layout[layout.drive], layout[layout.response]
        arrays = (self.u, self._records, np.empty(layout.s_width))
        sizes = (layout.s_width, drive.offset, drive.port.width, response.offset, layout["slope"].offset)
        single = struct.pack("4P5q", self._graphs["step"], *(each.ctypes.data for each in arrays), *sizes)

        def built_in(name: str, fallback: Callable[..., Any]) -> Callable[..., Any]:
            definition = ctypes.addressof(ctypes.c_char.in_dll(_glue(), name))
            new_function = ctypes.PYFUNCTYPE(ctypes.py_object, _POINTER, ctypes.py_object, _POINTER)
            own = (single, fallback, self._records[0, response.columns].copy, arrays)
            return new_function(("PyCFunction_NewEx", ctypes.pythonapi))(definition, own, None)

        if commit and drive.port.size and response.port.size:
            general = built_in("hyst_step_vector", general)
        if drive.port.width == response.port.width == 1:
            general = built_in("hyst_step" if commit else "hyst_peek", general)
        return general
