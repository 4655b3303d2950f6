"""Fold constants and drop repeated work, without changing any result.

onnxscript's optimiser is not used: it treats a factor near 1 or a term near 0, such as µ0, as absent.
"""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from hystfmu.compiler.builder import OPSET, prune, subgraphs


def evaluate(node: NodeProto, inputs: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """One node's outputs, by ONNX's reference implementation."""
    feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    with np.errstate(all="ignore"):
        return [np.asarray(each) for each in ReferenceEvaluator(node, opsets={"": OPSET}).run(None, feeds)]


def _piece(pick: NodeProto, split: NodeProto, constants: dict[str, np.ndarray], same: dict[str, str]) -> NodeProto:
    """One piece of torch's `split` as a Slice, which needs no sequence at run time."""
    index = constants.get(same.get(pick.input[1], pick.input[1]))
    sizes = constants.get(split.input[1]) if len(split.input) > 1 else None
    if index is None or sizes is None or index < 0:
        return helper.make_node(pick.op_type, pick.input, pick.output)
    edges = np.cumsum([0, *(sizes if sizes.ndim else [sizes] * (index.item() + 1))])[index.item() :]
    axis = next((each.i for each in split.attribute if each.name == "axis"), 0)
    bounds = {f"{pick.output[0]}.{k}": np.array([bound], np.int64) for k, bound in enumerate((*edges[:2], axis))}
    constants |= bounds
    return helper.make_node("Slice", [split.input[0], *bounds], pick.output)


def simplify(graph: GraphProto) -> None:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    outputs = [each.name for each in graph.output]
    may_rename = not any(map(subgraphs, graph.node))
    first: dict[object, Sequence[str]] = {}
    same: dict[str, str] = {}
    types = {each.name: each.type.tensor_type.elem_type for each in (*graph.input, *graph.value_info, *graph.output)}
    splits: dict[str, NodeProto] = {}
    kept = []
    for node in graph.node:
        if node.op_type == "SequenceAt" and node.input[0] in splits:
            node.CopyFrom(_piece(node, splits[node.input[0]], constants, same))
        if node.op_type == "CastLike" and types.get(node.input[1]):
            node.CopyFrom(helper.make_node("Cast", node.input[:1], node.output, to=types[node.input[1]]))
        node.input[:] = [same.get(name, name) for name in node.input]
        if node.op_type == "SplitToSequence":
            splits[node.output[0]] = node
            kept.append(node)
            continue
        is_output = any(name in outputs for name in node.output)
        key: object = (node.op_type, *node.input, *(each.SerializeToString() for each in node.attribute))
        folds = not is_output and not subgraphs(node) and all(name in constants for name in node.input if name)
        if folds:
            values = evaluate(node, [constants.get(name) for name in node.input])
            constants |= zip(node.output, values, strict=True)
            key = tuple((value.dtype.str, value.shape, value.tobytes()) for value in values)
        twin = node.input if node.op_type == "Identity" else first.get(key)
        if twin and may_rename and not is_output:
            same |= zip(node.output, twin, strict=True)
            continue
        first[key] = node.output
        if not folds:
            kept.append(node)
    kept, needed = prune(kept, outputs)
    del graph.node[:], graph.initializer[:]
    graph.node.extend(kept)
    graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items() if name in needed
    )
