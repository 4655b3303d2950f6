"""Users' values as an engine's feeds, and its outputs as users see them.

`steps` is None for the single step of `step` and `peek`, whose values have no axis of steps.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from hystfmu.engines.base import Bindings, Engine
from hystfmu.engines.dlpack import as_float64, on_host
from hystfmu.errors import InputError
from hystfmu.program.layout import Slot
from hystfmu.program.parameters import numbers

MAX_TRACE_BYTES = 16 * 2**30


def value_at(feed: Any, core: int, step: int) -> Any:
    """What a feed gives one core in one step."""
    if isinstance(feed, float):
        return feed
    return on_host(feed[min(core, feed.shape[0] - 1), min(step, feed.shape[1] - 1)]).squeeze()


def resembles_times(dt: np.ndarray) -> bool:
    """Whether the lengths of many steps rise evenly from about zero, as the times of their samples would."""
    if dt.ndim != 1 or len(dt) < 16 or not 0 <= 8 * dt[0] < dt[-1] < np.inf:
        return False
    return bool(np.allclose(np.diff(dt), dt[1] - dt[0], rtol=1e-3, atol=0) and dt[0] < 1.01 * (dt[1] - dt[0]))


class ArrayAdapter:
    """Converts the values of one core or batch.

    `library` is torch or CuPy where the results are to be its arrays, on the engine's device.
    """

    def __init__(self, engine: Engine, batch: int | None, device: str) -> None:
        self._engine, self._device, self.batch_shape = engine, device, (batch,) if batch else ()
        self._shapes = {slot.name: engine.layout.shape(slot) for slot in engine.layout.u + engine.layout.s}
        self._most_values = MAX_TRACE_BYTES // (8 * engine.cores)
        self._safe_steps = self._most_values // (2 * engine.layout.s_width)

    def feed(self, slot: Slot, value: Any, steps: int | None = None) -> Any:
        if isinstance(value, float) and not self._shapes[slot.name]:
            return value
        array = numbers(slot.name, value)
        if not array.ndim:
            return np.full((1, 1, slot.port.width), array)
        if slot.port.size == 1 and array.shape[-1] != 1:
            array = array[..., None]
        return self._with_three_axes(slot, array, steps)

    def borrowed(self, slot: Slot, value: Any, steps: int | None) -> Any:
        """A torch or CuPy array with a value for each core, as a feed."""
        if tuple(value.shape) != (shape := self._leading(steps) + self._shapes[slot.name]):
            raise InputError(f"{slot.name} must have the shape {shape}, not {tuple(value.shape)}")
        array = as_float64(slot.name, value, self._device)
        return self._engine.borrow(array.reshape(self._engine.cores, 1 if steps is None else steps, slot.port.width))

    def waveform(self, slot: Slot, values: Any, library: Any) -> tuple[int, Any]:
        """The number of steps in the drive of a `run`, and its feed."""
        values, rank = values if library else numbers(slot.name, values), len(self._shapes[slot.name])
        if rank and slot.port.size == 1 and (values.ndim == 1 or values.shape[-1:] not in ((), (1,))):
            values = values[..., None]
        if rank and (values.ndim < 2 or values.shape[-1] != slot.port.size):
            raise InputError(
                f"run takes {slot.name} in the shape (steps, {slot.port.size}), with a row for each step, "
                f"not {tuple(values.shape)}"
            )
        if not values.ndim:
            raise InputError(f"run takes a value of {slot.name} for each step; use step for a single one")
        steps = values.shape[-1 - rank]
        if library and self.batch_shape and values.ndim == rank + 1:
            values = library.broadcast_to(values, self.batch_shape + tuple(values.shape))
        return steps, (self.borrowed if library else self._with_three_axes)(slot, values, steps)

    def last_value(self, slot: Slot, feed: Any) -> Any:
        """What a feed ends on, as it would be assigned."""
        if isinstance(feed, float):
            return feed
        return feed[:, -1].reshape((self.batch_shape if len(feed) > 1 else ()) + slot.port.shape)

    def outputs(self, slots: Collection[Slot], steps: int | None, library: Any) -> Bindings:
        """An empty array for each slot, for the engine to fill."""
        if steps and steps > self._safe_steps and steps * sum(slot.port.width for slot in slots) > self._most_values:
            raise InputError(f"a trace may take {MAX_TRACE_BYTES >> 30} GB: run in parts, or name fewer outputs")
        if library:
            return [(s, self._engine.empty(1 if steps is None else steps, s.port.width, library)) for s in slots]
        leading, shapes = self._leading(steps), self._shapes
        return [(slot, np.empty(leading + shapes[slot.name])) for slot in slots]

    def results(self, outputs: Bindings, steps: int | None, library: Any) -> list[Any]:
        """The filled `outputs` as users get them."""
        if library:
            leading = self._leading(steps)
            outputs = [
                (slot, library.from_dlpack(output).reshape(leading + self._shapes[slot.name]))
                for slot, output in outputs
            ]
            return [output != 0 if slot.boolean else output for slot, output in outputs]
        if steps is None and not self.batch_shape:
            return [output if output.ndim else output.item() for _, output in outputs]
        return [output.astype(bool) if slot.boolean else output for slot, output in outputs]

    def bare(self, result: Any) -> Any:
        """A result without its axes of one element, if it has no others."""
        if np.size(result) != self._engine.cores:
            return result
        return np.reshape(result, self.batch_shape) if self.batch_shape else np.asarray(result).item()

    def shaped(self, slot: Slot, rows: np.ndarray) -> Any:
        """(cores, width) as users see it."""
        if shape := self.batch_shape + self._shapes[slot.name]:
            return rows.reshape(shape) != 0 if slot.boolean else rows.reshape(shape)
        return rows.item() != 0 if slot.boolean else rows.item()

    def _leading(self, steps: int | None) -> tuple[int, ...]:
        return self.batch_shape if steps is None else (*self.batch_shape, steps)

    def _with_three_axes(self, slot: Slot, array: np.ndarray, steps: int | None) -> np.ndarray:
        """The array may lack leading axes."""
        own = self._shapes[slot.name]
        shape = self._leading(steps) + own
        if array.shape != shape[len(shape) - array.ndim :]:
            raise InputError(f"{slot.name} must have the shape {shape}, not {array.shape}")
        cores = self._engine.cores if array.ndim == len(shape) else 1
        return array.reshape(cores, 1 if steps is None or array.ndim == len(own) else steps, own[0] if own else 1)
