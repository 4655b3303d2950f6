"""A model under a drive, with its memory: what `hystfmu.load` returns."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hystfmu.arrays import ArrayAdapter, resembles_times, value_at
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import WOUND_CORE
from hystfmu.circuit_view import CircuitView
from hystfmu.component import GEOMETRY, Source, check_sizes, portable, resolve
from hystfmu.core_form import CoreForm
from hystfmu.engines.base import Bindings, Engine, Fault
from hystfmu.engines.choice import choose_engine, open_engine, usable_threads
from hystfmu.engines.dlpack import device_of, library_of
from hystfmu.errors import InputError, ModelError, OutOfRangeWarning
from hystfmu.migration import is_of_earlier_release, migrated
from hystfmu.modelfile import ModelFile
from hystfmu.priming import primed_state
from hystfmu.program.layout import STOP_OUTSIDE, Layout, Slot
from hystfmu.program.parameters import numbers, per_core, positive_count, settable
from hystfmu.spec import OUTSIDE
from hystfmu.state import State, saved_slots
from hystfmu.trace import Trace


def load(
    model: Source,
    drive: str | Sequence[str] | None = None,
    *,
    engine: str | None = None,
    device: str = "cpu",
    batch: int | None = None,
    dimensions: int = 1,
    threads: int | None = None,
    warn: bool = True,
    **parameters: Any,
) -> "Core":
    """Open a shipped model (`"energy:NO20"`), a model file, or a network as a TOML file or a dict, ready to step.

    Args:
        drive: the quantity that `step` takes: H, B, v or i, or x or y. By default the model's natural one.
            A network's windings have their own, in place of which this gives v or i to all, or to each.
        engine: "native" (the default) or "onnxruntime".
        device: "cpu" or "cuda".
        batch: the number of independent cores. Every value then has them on its first axis.
        dimensions: 2 or 3 for a vector model.
        threads: the most that a batch may use. By default all that the process has.
        warn: whether to give an `OutOfRangeWarning` the first time that a step leaves the model's data.
        parameters: such as `turns`, `area`, `length`, `T_degC` and `B_start`, or `shape`, `stack`, `spacer`, `AL`
            and `inductance`.
    """
    return Core(model, drive, engine, device, batch, dimensions, threads, parameters, warn)


class Core:
    """Every output, input and parameter is an attribute. A call that raises leaves the core as it was.

    Calls from several threads take turns.
    """

    source: ModelFile | Network
    layout: Layout
    drive: str
    engine: str
    device: str
    batch: int | None
    _engine: Engine
    _arrays: ArrayAdapter
    _outputs: dict[str, Slot]
    _traced: dict[str, Slot]
    _by_core: dict[str, np.ndarray]
    _options: dict[str, Any]
    _form: CoreForm

    def __init__(
        self,
        source: Source,
        drive: str | Sequence[str] | None,
        engine: str | None,
        device: str,
        batch: int | None,
        dimensions: int,
        threads: int | None,
        parameters: dict[str, Any],
        warn: bool = True,
    ) -> None:
        engine = choose_engine(engine, device)
        batch = None if batch is None else positive_count("batch", batch)
        threads = usable_threads() if threads is None else positive_count("threads", threads)
        component = resolve(source, drive, dimensions, batch, engine, parameters)
        running = open_engine(component.wiring, engine, device, batch or 1, threads)
        layout = running.layout
        running.u[layout[STOP_OUTSIDE].offset] = bool(warn)
        applied = f"{layout.drive}_applied"
        outputs = {layout.drive: layout[applied]} | {slot.name: slot for slot in layout.s if slot.role == "output"}
        options = {"engine": engine, "device": device, "batch": batch, "dimensions": dimensions, "threads": threads}
        # Assignment sets parameters, so the core's own attributes go straight into its dict.
        vars(self).update(
            source=component.wiring.source,
            layout=layout,
            drive=layout.drive,
            engine=engine,
            device=device,
            batch=batch,
            _engine=running,
            _arrays=ArrayAdapter(running, batch, device),
            _outputs=outputs,
            _traced={name: slot for name, slot in outputs.items() if name != applied},
            _by_core={},
            _options=options | {"warn": warn},
            _form=CoreForm().changed(parameters),
        )
        for name, value in component.parameters.items():
            self._set(name, value)
        self.reset()
        if batch is None:
            vars(self).update(step=running.shortcut(self.step, True), peek=running.shortcut(self.peek, False))

    @property
    def model(self) -> ModelFile:
        if isinstance(self.source, Network):
            raise ModelError(f"{self.source.name} is a network, and this needs a single material")
        return self.source

    @property
    def network(self) -> Network:
        """The magnetic circuit with its present values. A wound core's is one limb and one gap."""
        if self._by_core:
            raise InputError("the cores of this batch differ, so they are not one network")
        return self._view().network()

    def step(self, value: Any, dt: Any) -> Any:
        """Move the drive to `value` over `dt` seconds, and return the response."""
        return self._move(value, dt, (self.layout.response,), commit=True)[0]

    def peek(self, value: Any, dt: Any) -> tuple[Any, Any]:
        """The response that `step` would give, and its derivative by the drive. Nothing changes."""
        response, slope = self._move(value, dt, (self.layout.response, "slope"), commit=False)
        return response, slope

    def run(self, values: Any, dt: Any, *, outputs: Iterable[str] | None = None, **inputs: Any) -> Trace:
        """Step through `values`, of shape ([cores,] steps[, size]). A batch may share one row of them.

        `dt` and `inputs`, such as `T_degC`, are numbers or have a value for each step; the inputs keep their last
        values. `outputs` names those that the trace is to keep, by default all.
        """
        layout, arrays, slots = self.layout, self._arrays, self._traced
        library = library_of(values) if self.device == "cuda" and device_of(values) == "cuda" else None
        steps, drive = arrays.waveform(layout[self.drive], values, library)
        if outputs is not None:
            try:
                slots = {name: self._outputs[name] for name in ([outputs] if isinstance(outputs, str) else outputs)}
            except KeyError as error:
                raise InputError(f"there is no output {error}; there are {', '.join(self._outputs)}") from None
        if not isinstance(dt, float) and resembles_times(dt := numbers("dt", dt).copy()):
            warnings.warn("dt rises as a time does, but it is the length of each step: give np.diff(t)", stacklevel=2)
        feeds = [(layout["dt"], arrays.feed(layout["dt"], dt, steps)), (layout[self.drive], drive)]
        for name, value in inputs.items():
            slot = settable(layout, name, roles=("input",))
            feeds.append((slot, arrays.feed(slot, value, steps)))
        traced = arrays.outputs(slots.values(), steps, library)
        if steps:
            self._advance("step", steps, feeds, traced, commit=True)
            for slot, feed in feeds[2:]:
                self._set(slot.name, arrays.last_value(slot, feed))
        results = dict(zip(slots, arrays.results(traced, steps, library), strict=True))
        return Trace(slots, results, dt, (*arrays.batch_shape, steps), (self.drive, layout.response))

    def reset(self, first: Any = None) -> None:
        """Go back to the start: demagnetised, or at the remanence `B_start`, with the losses at zero.

        With `first`, the drive is then taken slowly to that value, and the losses count from there.
        """
        drive = self.layout[self.drive]
        if first is None:
            first = self.B_start if self.drive == "B" and "B_start" in self.parameters else 0.0
        elif self.drive == "y":  # the start graph leaves an inverse at x = 0, since y = 0 may be out of its reach
            fresh = self.twin()
            fresh.step(first, self.model.spec.settle)
            self.state = fresh.state
            return
        feeds = [(drive, self._arrays.feed(drive, first)), (self.layout["dt"], 0.0)]
        self._advance("start", 1, feeds, [], commit=True)

    @property
    def state(self) -> State:
        """A copy of the memory and the outputs. Assign it to go back."""
        return State.of(self.layout, self._engine.read())

    @state.setter
    def state(self, state: State) -> None:
        if not isinstance(state, State):
            raise InputError(f"state takes a State, such as core.state gives, not a {type(state).__name__}")
        if state.drive != self.drive:
            raise InputError(f"this state is of the drive {state.drive}, not {self.drive}: use adopt to carry it over")
        if is_of_earlier_release(state, self):
            state = migrated(state, self)
        with self._engine.lock:
            self._engine.write(state.records(self.layout, self._engine.cores, saved_slots(self.layout)))

    def adopt(self, state: State) -> None:
        """Take over the material's memory from a core of the same model under any drive. The losses start at zero."""
        if not any(name.startswith(("cell_x", "psi")) for name in state.values):
            raise ModelError("a period predictor has no memory to carry over")
        if is_of_earlier_release(state, self):
            state = migrated(state, self)
        memory = [slot for slot in self.layout.s if slot.name.startswith(("cell_", "memory_"))]
        if isinstance(self.source, Network):  # its memory alone does not tell how the windings share the current
            currents = state.values.get("i_applied", state.values.get("i"))
            if currents is not None:
                state = replace(state, values=state.values | {"i": currents, "i_applied": currents})
            memory += [self._outputs[name] for name in ("H", "B", "i", "force") if name in self._outputs]
        with self._engine.lock:
            self._engine.write(state.records(self.layout, self._engine.cores, memory))
            self._advance("adopt", 1, [(self.layout["dt"], 0.0)], [], commit=True)

    def prime(self, B: Any, H: Any, dt: Any) -> None:
        """Set the memory from a measured stretch of B and H, so that the core stands at its end."""
        if isinstance(self.source, Network):
            raise ModelError(
                f"{self.source.name} is a network, whose limbs cannot be primed one by one: give each limb its "
                "remanence with B_start, or run it through the measured drives of its windings"
            )
        self.state = primed_state(self, B, H, dt)

    def impedance(self, f: Any) -> Any:
        """The complex impedance in ohm for a small sine about the present state, at `f` in Hz. Nothing changes.

        Its shape is ([cores,] *f.shape). Several windings add two axes, for dv/di with the others open.
        """
        return self._view().impedance(f)

    def complex_permeability(self, f: Any) -> Any:
        """µ′ − jµ″ of the material alone, relative to µ0, as `impedance` sees it. A network adds an axis of limbs."""
        return self._view().complex_permeability(f)

    @property
    def parameters(self) -> dict[str, Any]:
        """The inputs and parameters, by name."""
        return {slot.name: getattr(self, slot.name) for slot in self._settable}

    def twin(self, drive: str | Sequence[str] | None = None, **changes: Any) -> "Core":
        """A new core of the same model, options and parameters, but for `changes`. It starts afresh.

        Under H or B it has none of a winding's parameters.
        """
        parameters = self.parameters
        if "poles" in parameters and drive in (None, "v", "i"):
            twin = load(
                self.source, drive or self.drive, **self._options | self._form.twin_options(parameters, changes)
            )
            vars(twin).update(_form=self._form.changed(changes))
            return twin
        if "poles" in parameters:
            parameters = {name: value for name, value in parameters.items() if name not in (*WOUND_CORE, "poles")}
        return load(self.source, drive or self._own_drive, **self._options | parameters | changes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._outputs:
            slot = self._outputs[name]
            return self._arrays.shaped(slot, self._engine.read(slot.columns).copy())
        try:
            slot = settable(self.layout, name)
        except InputError as error:
            raise AttributeError(f"{error}; its outputs are {', '.join(self._outputs)}") from None
        if name in self._by_core or slot.port.size:
            return self._arrays.shaped(slot, self._rows(name))
        return float(self._engine.u[slot.offset])

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "state":
            object.__setattr__(self, name, value)
            return
        if name in GEOMETRY and settable(self.layout, name).role == "parameter":
            check_sizes(self.source, self.parameters | {name: value}, self.batch)
        self._set(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._outputs, *self.parameters]

    def __repr__(self) -> str:
        return f"<Core {self.source.name}: {self.drive} -> {self.layout.response}, {self.engine} on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._options | self.parameters
        return _restore, (portable(self.source), self._own_drive, options, self.state, self._form)

    @property
    def _settable(self) -> list[Slot]:
        return [slot for slot in self.layout.u if slot.role in ("input", "parameter")]

    @property
    def _own_drive(self) -> str | None:
        """As `load` takes it."""
        return None if isinstance(self.source, Network) else self.drive

    def _view(self) -> CircuitView:
        rows = {slot.name: self._rows(slot.name) for slot in self._settable}
        return CircuitView(self.source, self.drive, self.engine, self.batch, rows, self.state)

    def _rows(self, name: str) -> np.ndarray:
        """A parameter or an input as (cores, width). It is read-only: assign to change it."""
        slot = self.layout[name]
        value = self._by_core.get(name, self._engine.u[slot.columns])
        return np.broadcast_to(value.copy(), (self._engine.cores, slot.port.width))

    def _set(self, name: str, value: Any) -> None:
        slot = settable(self.layout, name)
        low, high = slot.port.bounds
        if not (isinstance(value, float) and low <= value <= high):  # a controller may set one at every step
            rows = per_core(slot.port, value, self.batch)
            if not slot.port.admits(rows):
                raise InputError(slot.port.requirement)
            if len(rows) > 1:
                self._by_core[name] = rows.copy()
                return
            value = rows[0]
        self._by_core.pop(name, None)
        self._engine.u[slot.columns] = value

    def _move(self, value: Any, dt: Any, names: tuple[str, ...], commit: bool) -> list[Any]:
        layout, arrays = self.layout, self._arrays
        drive, library = layout[self.drive], library_of(value) if self.batch else None
        if drive.port.size > 1 and np.isscalar(value):
            raise InputError(f"{self.drive} must have {drive.port.size} components, not be one number")
        feed = arrays.borrowed(drive, value, None) if library else arrays.feed(drive, value)
        feeds = [(layout["dt"], arrays.feed(layout["dt"], dt)), (drive, feed)]
        outputs = arrays.outputs([layout[name] for name in names], None, library)
        self._advance("step", 1, feeds, outputs, commit, depth=4)
        results = arrays.results(outputs, None, library)
        is_bare = drive.port.size == 1 and not library and np.ndim(value) <= len(arrays.batch_shape)
        if is_bare:  # a lone winding's value, given without its axis
            return [arrays.bare(result) for result in results]
        return results

    def _advance(
        self, graph: str, steps: int, feeds: Bindings, outputs: Bindings, commit: bool, depth: int = 3
    ) -> None:
        """Run a graph, and turn its fault into a warning or an error. `depth` counts the frames to the user's line."""
        all_feeds = feeds
        if self._by_core:
            fed = {slot.name for slot, _ in feeds}
            all_feeds = feeds + [(self.layout[k], rows[:, None]) for k, rows in self._by_core.items() if k not in fed]
        engine = self._engine
        with engine.lock:
            try:
                engine.is_busy.value = True
                fault = engine.advance(graph, steps, all_feeds, outputs, commit)
                if fault and OUTSIDE in self.layout.faults[fault.code - 1]:
                    if commit:  # a trial step is no reason to warn
                        message = f"{self.source.name}: {self.layout.faults[fault.code - 1]}"
                        warnings.warn(message, OutOfRangeWarning, stacklevel=depth)
                    fault = self._advance_outside(graph, steps, all_feeds, outputs, commit)
            finally:
                engine.is_busy.value = False
        if fault:
            raise InputError(self._message(fault, steps, feeds if graph == "step" else []))

    def _advance_outside(
        self, graph: str, steps: int, feeds: Bindings, outputs: Bindings, commit: bool
    ) -> Fault | None:
        """Run a graph without stopping where the data end. Once that is committed, the core never stops there again."""
        switch = self.layout[STOP_OUTSIDE].offset
        self._engine.u[switch] = 0
        try:
            return self._engine.advance(graph, steps, feeds, outputs, commit)
        finally:
            self._engine.u[switch] = not commit

    def _message(self, fault: Fault, steps: int, feeds: Bindings) -> str:
        places = [f"core {fault.core}"] if self.batch else []
        if steps > 1:
            places.append(f"step {fault.step}")
        places += [f"{slot.name} = {value_at(feed, fault.core, fault.step)}" for slot, feed in feeds]
        return self.layout.faults[fault.code - 1] + (f" ({', '.join(places)})" if places else "")


def _restore(
    model: Source, drive: str | None, options: dict[str, Any], state: State, form: CoreForm | None = None
) -> Core:
    core = load(model, drive, **options)
    vars(core).update(_form=form or core._form)  # pickles of the first release have none
    core.state = state
    return core
