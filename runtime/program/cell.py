"""A model file's cell, as calls inside a graph under construction."""

from collections.abc import Iterable

from onnx import FunctionProto, GraphProto, TensorProto, ValueInfoProto, checker, numpy_helper

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.errors import ModelError
from hystfmu.modelfile import ModelFile
from hystfmu.program.layout import memory_name

MAX_SUBSTEPS = 1_000_000
# This entry of a model's config marks a cell that was narrowed to float32 for firmware.
SINGLE_PRECISION = "single_precision"


def _names(values: Iterable[ValueInfoProto | str]) -> list[str]:
    return [each if isinstance(each, str) else each.name for each in values]


def _checked_body(model: ModelFile, dimensions: int) -> GraphProto | FunctionProto:
    """The graph for this number of dimensions, if it is sound and has the ports that its spec gives."""
    spec, proto = model.specs[dimensions], model.proto
    try:
        checker.check_model(proto)
    except checker.ValidationError as error:
        raise ModelError(f"{model.name} is damaged: {error}") from error
    bodies = {"cell_1d": proto.graph} | {function.name: function for function in proto.functions}
    body = bodies.get(f"cell_{dimensions}d", GraphProto())
    shapes = {"B": (spec.samples,)} if spec.is_predictor else {"x": spec.drive.shape, "dx": spec.drive.shape, "dt": ()}
    shapes |= {f"state.{port.name}": port.shape for port in spec.states}
    shapes |= {port.name: port.shape for port in spec.inputs + spec.parameters}
    results = {"p_loss_avg"} if spec.is_predictor else {"y", *(f"next.{port.name}" for port in spec.states)}
    fits = shapes.keys() >= set(_names(body.input)) and results <= set(_names(body.output))
    if fits and isinstance(body, GraphProto):
        axes = {each.name: each.type.tensor_type.shape.dim[1:] for each in body.input}
        fits = all(tuple(axis.dim_value for axis in axes[name]) == shapes[name] for name in axes)
    if not fits:
        raise ModelError(f"{model.name} is damaged: its graph lacks the ports that its description gives")
    return body


class CellGraph:
    """Calls return a *point*: `cell_x`, `cell_y`, `cell_slope`, the memory by `memory_name`, and `loss` if any."""

    def __init__(self, model: ModelFile, dimensions: int = 1) -> None:
        if dimensions not in model.specs:
            raise ModelError(f"{model.name} has dimensions={sorted(model.specs)} only, not {dimensions!r}")
        self.spec, self.file_format = model.specs[dimensions], model.format
        body = _checked_body(model, dimensions)
        self._nodes = list(body.node)
        self._constants = list(body.initializer) if isinstance(body, GraphProto) else []
        self._outputs = _names(body.output)
        # As initializers, the weights stand once in a graph however often the cell is called.
        for node in self._nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants.append(
                    numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t), node.output[0])
                )
        hoisted = {tensor.name for tensor in self._constants}
        self._nodes = [node for node in self._nodes if node.output[0] not in hoisted]
        self.has_loss, self.has_slope = "loss" in self._outputs, "slope" in self._outputs
        # Whether float32's rounding shows in the response. In `hystrnn` it does not: its network acts only at ticks.
        narrows = any(
            each.name == "to" and each.i == TensorProto.FLOAT for node in self._nodes for each in node.attribute
        )
        self.shows_rounding = (narrows and self.spec.rate_dependent) or SINGLE_PRECISION in model.config
        self.has_substeps = "share" in self._outputs
        self.companion: CellGraph | None = (
            CellGraph(model.companion) if self.spec.is_predictor and model.companion else None
        )

    def call(self, g: Builder, inputs: dict[str, tuple[Value, tuple[int, ...]]], widths: dict[str, int]) -> Values:
        """Inline the bare graph. Each input comes with the shape that one core of it has there."""
        names = g.inline(
            self._nodes, self._constants, {key: value.reshaped(*shape) for key, (value, shape) in inputs.items()}
        )
        return {key: Value(g, names[key]).reshaped(width) for key, width in widths.items() if key in self._outputs}

    def extras(self, u: Values) -> dict[str, tuple[Value, tuple[int, ...]]]:
        return {port.name: (u[port.name], port.shape) for port in self.spec.inputs + self.spec.parameters}

    def origin(self, g: Builder) -> Values:
        """The demagnetised point. Its response and slope are guesses until the cell has been evaluated."""
        x, y = self.spec.drive, self.spec.response
        point = {"cell_x": g.full(0, x.width), "cell_y": g.full(0, y.width)}
        point["cell_slope"] = g.full(y.nominal / x.nominal, x.width * y.width)
        return point | {memory_name(port): g.full(0, port.width) for port in self.spec.states}

    def evaluate(self, x: Value, dx: Value, dt: Value, u: Values, start: Values) -> Values:
        """One evaluation, which may make only a `share` of the move."""
        spec = self.spec
        inputs = {"x": (x, spec.drive.shape), "dx": (dx, spec.drive.shape), "dt": (dt, ())} | self.extras(u)
        inputs |= {f"state.{port.name}": (start[memory_name(port)], port.shape) for port in spec.states}
        widths = {"y": spec.response.width, "slope": spec.drive.width * spec.response.width, "loss": 1, "share": 1}
        out = self.call(x.builder, inputs, widths | {f"next.{port.name}": port.width for port in spec.states})
        point = {memory_name(port): out.pop(f"next.{port.name}") for port in spec.states}
        point |= {"cell_y": out.pop("y")} | ({"cell_slope": out.pop("slope")} if self.has_slope else {})
        return point | out

    def advance(self, x: Value, dx: Value, dt: Value, u: Values, start: Values) -> Values:
        """The point after the whole move from `start`, in as many evaluations as the cell asks for."""
        g = x.builder

        def substep(now: Values) -> tuple[Value, Values]:
            moved = self.evaluate(x, now["dx"], now["dt"], u, now)
            rest = 1 - moved.pop("share")
            moved |= {"dx": now["dx"] * rest, "dt": now["dt"] * rest}
            if self.has_loss:
                moved["loss"] = moved["loss"] + now["loss"]
            busy = now["busy"] > 0
            going = busy & (rest > 0) & (moved["dt"] + moved["dx"]).finite()
            return going, {key: busy.shield(value, now[key]) for key, value in moved.items()} | {"busy": going.number()}

        if self.has_substeps:
            answers = ["cell_y", "cell_slope"] if self.has_slope else ["cell_y"]
            kept = [*answers, *map(memory_name, self.spec.states)]
            carried = {key: start[key] for key in kept} | ({"loss": g.full(0)} if self.has_loss else {})
            end = g.loop(carried | {"dx": dx, "dt": dt, "busy": g.full(1)}, substep, MAX_SUBSTEPS)
            point = {key: end[key] for key in carried}
            point["cell_y"] = (end["busy"] > 0).choose(float("nan"), point["cell_y"])
        else:
            point = self.evaluate(x, dx, dt, u, start)
        if not self.has_slope:
            point["cell_slope"] = start["cell_slope"]
            if start["cell_slope"].width == 1:
                resolved = abs(dx) > 1e-9 * self.spec.drive.nominal
                point["cell_slope"] = resolved.choose((point["cell_y"] - start["cell_y"]) / dx, start["cell_slope"])
        return point | {"cell_x": x}
