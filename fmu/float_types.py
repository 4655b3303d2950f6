"""Moving a graph between single and double precision."""

from collections.abc import Iterator

import numpy as np
from onnx import FunctionProto, GraphProto, NodeProto, helper, numpy_helper

from hystfmu.compiler.builder import subgraphs

Body = GraphProto | FunctionProto


def all_nodes(body: Body) -> Iterator[NodeProto]:
    """Those inside its loops and branches too."""
    for node in body.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def retype(body: Body, old: int, new: int) -> None:
    """Give the ONNX type `new` to each constant and cast of the type `old`. A finite constant stays finite."""
    nodes, dtype = list(all_nodes(body)), helper.tensor_dtype_to_np_dtype(new)
    attributes = [attribute for node in nodes for attribute in node.attribute]
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == old:
            attribute.i = new

    graphs = [body, *(inner for node in nodes for inner in subgraphs(node))]
    tensors = [tensor for graph in graphs if isinstance(graph, GraphProto) for tensor in graph.initializer]
    tensors += [attribute.t for attribute in attributes if attribute.HasField("t")]
    for tensor in tensors:
        if tensor.data_type == old:
            values, largest = numpy_helper.to_array(tensor).astype(float), np.finfo(dtype).max
            fitting = np.where(np.isfinite(values), values.clip(-largest, largest), values)
            tensor.CopyFrom(numpy_helper.from_array(fitting.astype(dtype), tensor.name))
