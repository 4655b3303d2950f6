"""A period predictor, on whole periods."""

import ctypes
from typing import Any

import numpy as np

from hystfmu.engines.choice import choose_engine, usable_threads
from hystfmu.errors import InputError, ModelError
from hystfmu.files import StrPath
from hystfmu.modelfile import ModelFile, read_model


class Predictor:
    """Maps B, (rows, samples) in T with no mean, to the loss, (rows,) in W/m³. It checks shapes, not values."""

    def __init__(self, model: StrPath | ModelFile, engine: str | None = None, device: str = "cpu") -> None:
        self.model, self._session = read_model(model), None
        if choose_engine(engine, device) == "native":
            from hystfmu.engines.c.cache import compiled, glue

            graphs, (self.samples, self._inputs) = compiled((self.model.checksum, "predictor"), self._build)
            self._graph = graphs["predict"]
            address, count = ctypes.c_void_p, ctypes.c_int64
            self._map = ctypes.CFUNCTYPE(None, address, count, address, count, address, count, address)(
                ("hyst_map", glue())
            )
        else:
            from hystfmu.engines.onnxruntime.sessions import open_session

            models, (self.samples, self._inputs) = self._build()
            self._session = open_session(models["predict"].SerializeToString(), device, usable_threads())

    def _build(self) -> tuple[dict[str, Any], Any]:
        from hystfmu.program.cell import CellGraph
        from hystfmu.program.period import predictor_graph

        spec = self.model.spec
        if not spec.samples:
            raise ModelError(f"{self.model.name} is of the family {spec.family}, and not a loss predictor")
        inputs = {port.name: port.start for port in spec.inputs + spec.parameters}
        return {"predict": predictor_graph(CellGraph(self.model))}, (spec.samples, inputs)

    def __call__(self, B: Any, f: Any, T_degC: Any, H_dc: Any = 0.0) -> np.ndarray:
        B = np.ascontiguousarray(B, np.float64)
        if B.shape[1:] != (self.samples,):
            raise InputError(f"B must have the shape (rows, {self.samples}), not {B.shape}")
        given, u = {"f": f, "T_degC": T_degC, "H_dc": H_dc}, np.empty((len(B), len(self._inputs)))
        for column, (name, start) in enumerate(self._inputs.items()):
            u[:, column] = given.get(name, start)
        if self._session:
            return self._session.run(None, {"u": u, "s": B})[0][:, 0]
        P = np.empty(len(B))
        self._map(self._graph, len(B), u.ctypes.data, u.shape[1], B.ctypes.data, self.samples, P.ctypes.data)
        return P
