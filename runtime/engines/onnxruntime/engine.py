"""The onnxruntime engine. The records stay on the device between steps: only feeds and taps cross to it."""

from contextlib import suppress
from typing import Any

import numpy as np
from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, subgraphs
from hystfmu.engines.base import Engine, Fault, Lanes, Wiring
from hystfmu.engines.onnxruntime.sessions import onnxruntime, open_session
from hystfmu.errors import EngineError
from hystfmu.program.layout import Layout, Slot

OrtValue = onnxruntime.OrtValue

# Enough steps to see a CUDA graph captured and replayed on each buffer.
CHECKED_STEPS, CHECKED_CORES = 8, 8


def _wired(graph: ModelProto, layout: Layout, fed: list[Slot], tapped: list[Slot]) -> ModelProto:
    """A program's graph with inputs for the fed slots, and outputs for the tapped ones and the worst fault."""
    g = Builder()
    s, shared = g.input("s", layout.s_width), g.input("shared", layout.u_width, rows=1)
    given = {slot.name: g.input(f"feed.{slot.name}", slot.port.width) for slot in fed}
    u = g.concat([given.get(slot.name) or shared[slot.columns] + g.full(0) for slot in layout.u])
    out = Value(g, g.inline(graph.graph.node, graph.graph.initializer, {"u": u, "s": s})["out"], layout.s_width)
    taps = {f"tap.{slot.name}": out[slot.columns] for slot in tapped}
    return g.finish(worst=g.op("ReduceMax", out[0:1]), out=out, **taps)


class _Plan:
    """A session with buffers at fixed addresses, which is what lets CUDA replay a captured graph."""

    def __init__(self, model: ModelProto, device: str, threads: int, buffers: dict[str, Any]) -> None:
        self.buffers = buffers
        self._session: Any = None
        self._bindings: dict[tuple[int, int], tuple[Any, Any]] = {}
        if device == "cuda" and not any(map(subgraphs, model.graph.node)):
            with suppress(EngineError):  # capture is refused if any node has no CUDA kernel
                self._session = open_session(model.SerializeToString(), device, threads, capture=True)
        self._session = self._session or open_session(model.SerializeToString(), device, threads)

    def _bind(self, values: dict[str, Any], graph_id: int) -> tuple[Any, Any]:
        binding, options = self._session.io_binding(), onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(graph_id))
        for name, value in values.items():
            is_input = name in ("s", "shared") or name.startswith("feed.")
            (binding.bind_ortvalue_input if is_input else binding.bind_ortvalue_output)(name, value)
        return binding, options

    def run(self, before: Any, after: Any, borrowed: dict[str, Any]) -> None:
        """`borrowed` holds the caller's own arrays. They move from call to call, so such a run is not captured."""
        values, key = self.buffers | borrowed | {"s": before, "out": after}, (id(before), id(after))
        if not borrowed and key not in self._bindings:
            self._bindings[key] = self._bind(values, len(self._bindings) + 1)
        binding, options = self._bind(values, -1) if borrowed else self._bindings[key]
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding, options)
        binding.synchronize_outputs()


class OrtEngine(Engine):
    def __init__(self, wiring: Wiring, cores: int, threads: int, device: str) -> None:
        self._graphs, layout = wiring.build()
        super().__init__(layout, cores)
        self._device, self._threads = device, threads if cores > 1 else 1
        if device != "cpu":  # say why, if the device is not there, before anything is put on it
            open_session(self._graphs["step"].SerializeToString(), device)
        self._plans: dict[object, _Plan] = {}
        self._records = self.empty((cores, layout.s_width))
        self.write(np.zeros(layout.s_width))
        self._spares: list[Any] = []
        self._checks_left = CHECKED_STEPS * (device != "cpu")
        self._on_cpu = OrtEngine(wiring, min(cores, CHECKED_CORES), 1, "cpu") if self._checks_left else None

    def empty(self, shape: tuple[int, ...]) -> Any:
        return OrtValue.ortvalue_from_shape_and_type(shape, np.float64, self._device)

    def read(self) -> np.ndarray:
        return self._records.numpy()

    def write(self, records: np.ndarray) -> None:
        self._records.update_inplace(np.ascontiguousarray(np.broadcast_to(records, (self.cores, self.layout.s_width))))

    def _plan(self, graph: str, fed: list[Slot], tapped: list[Slot]) -> _Plan:
        slots = {f"feed.{slot.name}": slot for slot in fed} | {f"tap.{slot.name}": slot for slot in tapped}
        key = (graph, *slots)
        if key not in self._plans:
            buffers = {name: self.empty((self.cores, slot.port.width)) for name, slot in slots.items()}
            buffers |= {"shared": self.empty((1, len(self.u))), "worst": self.empty((1, 1))}
            model = _wired(self._graphs[graph], self.layout, fed, list({slot.name: slot for slot in tapped}.values()))
            self._plans[key] = _Plan(model, self._device, self._threads, buffers)
        return self._plans[key]

    def advance(self, graph: str, steps: int, feeds: Lanes, taps: Lanes, commit: bool) -> Fault | None:
        plan = self._plan(graph, [slot for slot, _ in feeds], [slot for slot, _ in taps])
        inward, outward = [(f"feed.{s.name}", a) for s, a in feeds], [(f"tap.{s.name}", a) for s, a in taps]
        self._spares += [self.empty((self.cores, self.layout.s_width)) for _ in range(len(self._spares), min(steps, 2))]
        plan.buffers["shared"].update_inplace(self.u[None])
        now = self._records
        for step in range(steps):
            borrowed = {
                k: OrtValue.from_dlpack(a[:, step]) for k, a in inward + outward if not isinstance(a, np.ndarray)
            }
            for name, array in inward:
                if name not in borrowed:
                    plan.buffers[name].update_inplace(np.ascontiguousarray(array[:, step]))
            before, now = now, self._spares[step % 2]
            plan.run(before, now, borrowed)
            if plan.buffers["worst"].numpy().item():
                codes = now.numpy()[:, 0]
                core = int(np.flatnonzero(codes)[0])
                return Fault(int(codes[core]), core, step)
            for name, array in outward:
                if name not in borrowed:
                    array[:, step] = plan.buffers[name].numpy()
            if graph == "step" and self._checks_left:
                fed = [(slot, (plan.buffers | borrowed)[f"feed.{slot.name}"].numpy()) for slot, _ in feeds]
                self._check(fed, before.numpy(), now.numpy())
        if commit and steps:
            self._records, self._spares[(steps - 1) % 2] = now, self._records
        return None

    def _check(self, fed: Lanes, before: np.ndarray, after: np.ndarray) -> None:
        """Repeat a device's step on the CPU, for a few cores."""
        cpu, response = self._on_cpu, self.layout[self.layout.response]
        assert cpu is not None
        few = slice(cpu.cores)
        cpu.u[:] = self.u
        cpu.write(before[few])
        fault = cpu.advance("step", 1, [(slot, rows[few, None]) for slot, rows in fed], [], commit=True)
        expected = cpu.read()[:, response.columns]
        error = np.abs(after[few, response.columns] - expected).max()
        if fault or not error <= 1e-4 * max(response.port.nominal, np.abs(expected).max()):
            raise EngineError(f"{self._device} and the CPU differ by {error:.3g} in {response.name}: use device='cpu'")
        self._checks_left -= 1
