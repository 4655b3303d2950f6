"""The slave inside a pythonfmu FMU. It behaves as the C core does in co-simulation, on a Python engine."""

import ctypes
import json
import math
import zlib
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from pythonfmu import Fmi2Slave
from pythonfmu.enums import Fmi2Status

from hystfmu.circuit.reading import read_table
from hystfmu.engines.base import Wiring
from hystfmu.engines.choice import open_engine
from hystfmu.errors import HystfmuError, InputError, ModelError
from hystfmu.fmu.fmi.interface import Interface, Kind
from hystfmu.fmu.fmi.python_files import FIRST_PARTIAL, MODEL, SETTINGS
from hystfmu.modelfile import read_model


def keep_alive(*objects: object) -> None:
    """Add a reference to each, for one that pythonfmu's binary will release twice."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


class Slave(Fmi2Slave):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = json.loads(Path(self.resources, SETTINGS).read_text(encoding="utf-8"))
        folder, network = Path(self.resources), settings["network"]
        wiring = Wiring(
            read_table("network", network, folder) if network else read_model(folder / MODEL), **settings["wiring"]
        )
        self._engine = open_engine(wiring, settings["engine"], settings["device"])
        interface = Interface("", "", self._engine.layout, 2, None, "it runs in Python")
        if interface.fingerprint != settings["fingerprint"]:
            raise ModelError("another version of hystfmu wrote this FMU: export it again with the installed one")
        self._variables, self._fingerprint = interface.variables, interface.fingerprint
        self._engine.u[:] = settings["u_start"]
        self._dt = self._engine.layout["dt"].offset
        self._running, self._stale = False, True

    def exit_initialization_mode(self) -> None:
        self._refresh()
        self._running = True

    def do_step(self, current_time: float, step_size: float) -> bool:
        if not self._running:
            self._refuse("cannot do a step before initialisation")
        self._engine.u[self._dt] = step_size
        self._advance("step")
        return True

    def get_real(self, vrs: list[int]) -> list[float]:
        if vrs and 0 <= vrs[-1] - FIRST_PARTIAL < len(self._variables) ** 2:
            return [*self.get_real(vrs[:-1]), self._partial(*divmod(vrs[-1] - FIRST_PARTIAL, len(self._variables)))]
        variables = self._look_up(vrs)
        if self._stale and any(variable.kind is Kind.OUTPUT for variable in variables):
            self._refresh()
        u, s = self._engine.u, self._engine.read()[0]
        return [float((s if variable.kind is Kind.OUTPUT else u)[variable.column]) for variable in variables]

    def set_real(self, vrs: list[int], values: list[float]) -> None:
        variables = self._look_up(vrs)
        for variable, value in zip(variables, values, strict=True):
            if variable.kind is Kind.OUTPUT:
                self._refuse(f"cannot set {variable.name}: it is not an input or a parameter")
            if variable.kind is Kind.PARAMETER and self._running:
                self._refuse(f"cannot set {variable.name} after initialisation")
            if not math.isfinite(value):
                self._refuse(f"{variable.name} must be finite, not {value}")
        for variable, value in zip(variables, values, strict=True):
            self._engine.u[variable.column] = value
        self._stale = not self._running

    def _refuse_other_types(self, vrs: list[int], values: object = None) -> list[Any]:
        return self._refuse("this FMU has no variables of this type: all are 64-bit reals") if vrs else []

    get_integer = get_boolean = get_string = set_integer = set_boolean = set_string = _refuse_other_types

    def _get_fmu_state(self) -> bytes:
        u = self._engine.u.copy()
        u[self._dt] = 0
        body = self._header() + np.concatenate([[self._running], u, self._engine.read()[0]]).tobytes()
        return body + _checksum(body)

    def _set_fmu_state(self, state: bytes) -> None:
        body, width = state[:-4], len(self._engine.u)
        if state[-4:] != _checksum(body) or len(body) != 8 * (2 + width + self._engine.layout.s_width):
            self._refuse("the serialised state is damaged")
        if not body.startswith(self._header()):
            self._refuse("the state belongs to another FMU")
        values = np.frombuffer(body, offset=8)
        self._running, self._stale = bool(values[0]), not values[0]
        self._engine.u[:] = values[1 : 1 + width]
        self._engine.write(values[None, 1 + width :].copy())

    _fmu_state_to_bytes = _fmu_state_from_bytes = staticmethod(lambda state: state)

    def _partial(self, of: int, by: int) -> float:
        """The last step's `slope` for the response by the drive. No other output reacts before the next step."""
        layout, (unknown, known) = self._engine.layout, self._look_up([of, by])
        if known.kind is not Kind.INPUT:
            self._refuse(f"cannot differentiate by {known.name}: it is not an input")
        if (unknown.slot.name, known.slot.name) != (layout.response, layout.drive):
            return 0.0
        self._refresh()
        slope = self._engine.read()[0, layout["slope"].columns].reshape(unknown.slot.port.width, -1)
        return float(slope[unknown.element or 0, known.element or 0])

    def _header(self) -> bytes:
        return self._fingerprint.to_bytes(8, "little")

    def _look_up(self, references: list[int]) -> list[Any]:
        for reference in references:
            if not 0 <= reference < len(self._variables):
                self._refuse(f"no variable has the value reference {reference}")
        return [self._variables[reference] for reference in references]

    def _refresh(self) -> None:
        if self._stale:
            self._advance("start")
            self._stale = False

    def _advance(self, graph: str) -> None:
        try:
            fault = self._engine.advance(graph, 1, [], [], commit=True)
        except HystfmuError as error:
            self._refuse(str(error))
        if fault:
            self._refuse(self._engine.layout.faults[fault.code - 1])

    def _refuse(self, message: str) -> NoReturn:
        """An exception is the only way to a failing status: a refused step would read as a wish to stop quietly."""
        self.log(message, Fmi2Status.error)
        # pythonfmu releases these on an exception, and again when the instance is freed.
        keep_alive(self, type(self), self.log_queue)
        raise InputError(message)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
