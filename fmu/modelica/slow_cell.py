"""A cheaper cell for slow moves. A ferrite's viscous field takes most of its time, and has no part in them."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper, shape_inference

from hystfmu.fmu.symbolic.component import Filling, demagnetised_core
from hystfmu.modelfile import ModelFile

# As shares of the nominal B: a minor loop inside a major one, and then saturation.
TRIAL_PATH = (0.02, -0.02, 0.2, 0.5, 1.0, 0.5, 0.0, -0.5, -0.3, -1.0, 0.0, 1.5, 0.0)
TOLERANCE = 1e-3


def slow_model(filling: Filling) -> ModelFile:
    """The model without what it computes in float32, if that changes neither H nor the loss of a slow move.

    In the shipped cells that is the viscous field alone. A user's cell may compute anything in float32.
    """
    spec, cheaper = filling.model.spec, _without_float32(filling.model)
    if cheaper is None:
        return filling.model
    path = spec.drive.nominal * np.array(TRIAL_PATH)
    whole, found = (
        demagnetised_core(each).run(path, spec.slow_step, outputs=["H", "w_loss"])
        for each in (filling, replace(filling, model=cheaper))
    )
    same_field = np.allclose(found.H, whole.H, rtol=TOLERANCE, atol=TOLERANCE * np.abs(whole.H).min())
    same_loss = np.allclose(found.w_loss, whole.w_loss, rtol=0, atol=TOLERANCE * whole.w_loss[-1])
    return cheaper if same_field and same_loss else filling.model


def _without_float32(model: ModelFile) -> ModelFile | None:
    """Zeros stand in for each float32 result that is cast to float64. None if there is no such result."""
    proto = shape_inference.infer_shapes(model.proto)
    narrow = {each.name for each in proto.graph.value_info if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    graph = proto.graph
    nodes: list[NodeProto] = []
    for node in graph.node:
        if node.op_type == "Cast" and node.input[0] in narrow and node.attribute[-1].i == TensorProto.DOUBLE:
            shape, zero = f"{node.output[0]}.shape", numpy_helper.from_array(np.zeros(1))
            nodes.append(helper.make_node("Shape", node.input, [shape]))
            nodes.append(helper.make_node("ConstantOfShape", [shape], node.output, value=zero))
        else:
            nodes.append(node)
    if len(nodes) == len(graph.node):
        return None
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return ModelFile(model.name, proto.SerializeToString())
