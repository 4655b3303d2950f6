"""Write a torch model as one self-describing ONNX file."""

import hashlib
import logging
import warnings
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib.metadata import version
from pathlib import Path

import onnx
import onnx.inliner
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from hystfmu.compiler.builder import IR_VERSION, OPSET, subgraphs
from hystfmu.engines.c.cache import cached_library
from hystfmu.errors import ModelError
from hystfmu.export.cell import Cell, Model, Predictor
from hystfmu.export.factories import TracedFactories
from hystfmu.export.fingerprint import fingerprint, named_tensors
from hystfmu.export.parity import STEPS, check_parity
from hystfmu.export.precision import Constants, ExactFloats
from hystfmu.export.simplify import simplified
from hystfmu.export.stepping import start_inputs
from hystfmu.files import StrPath, check_writable, replacing
from hystfmu.modelfile import COMPANION, DOMAIN, MAX_BYTES, ModelFile, pack
from hystfmu.spec import Card

# A graph that has passed the long check is tried with new tensors over this many steps.
STEPS_OF_KNOWN_GRAPH = 60
# The batch that a model is traced with. The graph must hold for any other.
TRACED_BATCH = 7


def export_onnx(
    model: Model, path: StrPath, card: Card | None = None, variants: bool = True, companion: ModelFile | None = None
) -> Path:
    """Export a `Cell` or a `Predictor`. The file is written only if onnxruntime repeats what torch computes.

    Without `variants`, a cell's vector forms are left out, which is quicker. A predictor's file can hold a
    `companion`: a rate-dependent cell of the same material, which answers where the predictor does not trust itself.
    """
    if not isinstance(model, Cell | Predictor):
        raise ModelError(
            f"a {type(model).__name__} cannot be exported: derive it from hystfmu.export.Cell or Predictor"
        )
    target = check_writable(path)
    model = deepcopy(model).cpu().eval()
    proto, specs = _checked_graph(model), {1: model.spec}
    for dimensions, variant in (model.variants() if variants and isinstance(model, Cell) else {}).items():
        proto.functions.append(_function(f"cell_{dimensions}d", _checked_graph(variant.eval()).graph))
        specs[dimensions] = variant.spec
    if proto.functions:
        proto.opset_import.add(domain=DOMAIN, version=1)
    digest = hashlib.sha256(proto.SerializeToString()).hexdigest()
    weights = [numpy_helper.from_array(value.numpy(), name) for name, value in model.state_dict().items()]
    proto.training_info.add(algorithm=helper.make_graph([], "weights", [], [], weights))
    if companion:
        whole = helper.make_tensor("file", onnx.TensorProto.UINT8, [len(companion.data)], companion.data, raw=True)
        proto.training_info.add(algorithm=helper.make_graph([], COMPANION, [], [], [whole]))
        digest = hashlib.sha256((digest + companion.digest).encode()).hexdigest()
    data = pack(proto, specs, card or Card(), model.config, digest)
    if len(data) > MAX_BYTES:
        raise ModelError(f"the model takes {len(data) >> 20} MB, and a model file may have {MAX_BYTES >> 20}")
    with replacing(target) as scratch:
        scratch.write_bytes(data)
    return target


class _Flat(torch.nn.Module):
    """A model with positional tensors in and out, as ONNX has them."""

    def __init__(self, model: Cell | Predictor) -> None:
        super().__init__()
        self.model, spec, batch = model, model.spec, TRACED_BATCH
        self.extras = start_inputs(spec, batch)
        self.states = [port.name for port in spec.states]
        if isinstance(model, Predictor):
            own = {"B": spec.drive.nominal * torch.linspace(-1, 1, spec.samples, dtype=torch.float64).repeat(batch, 1)}
        else:
            x = torch.full((batch, *spec.drive.shape), 0.01 * spec.drive.nominal, dtype=torch.float64)
            own = {"x": x, "dx": x.clone(), "dt": torch.full((batch,), spec.period / 200, dtype=torch.float64)}
            own |= {f"state.{name}": value for name, value in model.zero_state(batch).items()}
        if clash := own.keys() & self.extras.keys():
            raise ModelError(f"an input or parameter cannot be named {clash.pop()}")
        self.example = own | self.extras
        self.constants = Constants()
        with torch.no_grad(), ExactFloats(self.constants):
            self.output_names = self._checked_names(self.named(self.example))
        self.constants.is_collecting = False

    def named(self, feeds: dict[str, Tensor]) -> dict[str, Tensor]:
        extras = {name: feeds[name] for name in self.extras}
        if isinstance(self.model, Predictor):
            return {name: value.double() for name, value in self.model.outputs(feeds["B"], extras).items()}
        state = {name: feeds[f"state.{name}"] for name in self.states}
        outputs, following = self.model(feeds["x"], feeds["dx"], feeds["dt"], extras, state)
        if "y" not in outputs or outputs.keys() - {"y", "slope", "loss", "share"} or following.keys() != state.keys():
            raise ModelError(f"a cell returns y, may add slope, loss and share, and returns the states {self.states}")
        # Each output gets a node of its own, even one that only passes an input on.
        results = outputs | {f"next.{name}": following[name] for name in self.states}
        return {name: value.double().clone() for name, value in results.items()}

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with TracedFactories(), ExactFloats(self.constants):
            return tuple(self.named(dict(zip(self.example, tensors, strict=True))).values())

    def _checked_names(self, results: dict[str, Tensor]) -> list[str]:
        spec = self.model.spec
        widths = {"y": spec.response.width, "slope": spec.drive.width * spec.response.width}
        widths |= {f"next.{port.name}": port.width for port in spec.states}
        for name, value in results.items():
            if value.numel() != TRACED_BATCH * widths.get(name, 1):
                raise ModelError(
                    f"{name} has the shape {tuple(value.shape)} for a batch of {TRACED_BATCH}, against its spec"
                )
        return list(results)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals and of packages that no cell needs."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _traced(flat: _Flat) -> onnx.ModelProto:
    with torch.no_grad(), _quiet():
        try:
            program = torch.onnx.export(
                flat,
                tuple(flat.example.values()),
                input_names=list(flat.example),
                output_names=flat.output_names,
                dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in flat.example),),
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise ModelError(f"torch cannot export this model to ONNX: {error.__cause__ or error}") from error
    assert program is not None
    proto = program.model_proto
    return onnx.inliner.inline_local_functions(proto) if proto.functions else proto


def _checked_graph(model: Cell | Predictor) -> onnx.ModelProto:
    """Tracing takes seconds, so the cache keeps each trace that has passed the long check, for other weights."""
    flat = _Flat(model).eval()
    key = (fingerprint(flat, flat.example), flat.output_names, _exporter_stamp())
    tensors = named_tensors(flat)

    def first_trace() -> tuple[None, str]:
        trace = _traced(flat)
        check_parity(model, _finished(trace).SerializeToString(), STEPS)
        _set_tensors(trace, dict.fromkeys(tensors, torch.empty(0)))
        return None, b64encode(trace.SerializeToString()).decode()

    trace = onnx.load_model_from_string(b64decode(cached_library(key, first_trace)[1]))
    _set_tensors(trace, tensors)
    proto = _finished(trace)
    check_parity(model, proto.SerializeToString(), STEPS_OF_KNOWN_GRAPH)
    return proto


@cache
def _exporter_stamp() -> tuple[str, ...]:
    """Changes with any of the code that decides how a model is traced."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest(), torch.__version__, version("onnxscript")


def _set_tensors(trace: onnx.ModelProto, tensors: dict[str, Tensor]) -> None:
    for each in trace.graph.initializer:
        if each.name in tensors:
            each.CopyFrom(numpy_helper.from_array(tensors[each.name].detach().numpy(), each.name))


def _finished(trace: onnx.ModelProto) -> onnx.ModelProto:
    graph = simplified(trace).graph
    _strip(graph)
    for each in (*graph.input, *graph.output):
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION, producer_name="hystfmu"
    )


def _strip(graph: onnx.GraphProto) -> None:
    """Drop the exporter's notes: they hold stack traces, with the paths of the user's machine."""
    del graph.value_info[:]
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        each.ClearField("metadata_props")
        each.ClearField("doc_string")
    for node in graph.node:
        node.ClearField("name")
        for inner in subgraphs(node):
            _strip(inner)


def _function(name: str, graph: onnx.GraphProto) -> onnx.FunctionProto:
    constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    inputs, outputs = ([each.name for each in values] for values in (graph.input, graph.output))
    return helper.make_function(
        DOMAIN, name, inputs, outputs, [*constants, *graph.node], [helper.make_opsetid("", OPSET)]
    )
