"""A cell in single precision, for processors that have no other. Fluxes, time and totals around it stay double."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from hystfmu.circuit.network import Network
from hystfmu.core import load
from hystfmu.errors import InputError, ModelError
from hystfmu.fmu.float_types import Body, all_nodes, retype
from hystfmu.modelfile import ModelFile, pack
from hystfmu.program.cell import SINGLE_PRECISION

# Single precision may move the response by this share of its range, and the loss by this share of itself.
RESPONSE_TOLERANCE, LOSS_TOLERANCE = 1e-3, 1e-2
STEPS_OF_A_PERIOD = (200, 3200, 50_000)
# As shares of the drive's typical peak: the amplitudes and the biases of the loops that are tried.
LOOPS = ((1.0, 0.0), (0.1, 0.0), (0.05, 0.05), (0.03, 0.0))


def in_single_precision(source: ModelFile | Network, dimensions: int) -> ModelFile | Network:
    """The same model or network, or an error if its rules would not survive."""
    if isinstance(source, ModelFile):
        return _checked(source, dimensions)
    models = {model.checksum: model for model in source.materials.values()}
    singles = {checksum: _checked(model, 1) for checksum, model in models.items()}
    limbs = (replace(limb, material=limb.material and singles[limb.material.checksum]) for limb in source.limbs)
    return replace(source, limbs=tuple(limbs))


def _checked(model: ModelFile, dimensions: int) -> ModelFile:
    if model.spec.is_predictor:
        raise ModelError(f"{model.name} is a period predictor, whose networks are in single precision already")
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    del proto.training_info[:]
    for body in (proto.graph, *proto.functions):
        _narrow_cell(body)
    config = model.config | {SINGLE_PRECISION: True}
    single = ModelFile(model.name, pack(proto, model.specs, model.card, config, model.digest))
    if fault := _broken_rule(model, single, dimensions):
        raise ModelError(f"{model.name} needs double precision: in single, {fault}")
    return single


def _narrow_cell(body: Body) -> None:
    """Its inputs and outputs stay double."""
    inputs, outputs = ([getattr(each, "name", each) for each in ports] for ports in (body.input, body.output))
    inner = {name: f"single.{name}" for name in (*inputs, *outputs)}
    for node in all_nodes(body):
        node.input[:], node.output[:] = ([inner.get(name, name) for name in row] for row in (node.input, node.output))
    retype(body, TensorProto.DOUBLE, TensorProto.FLOAT)
    nodes = [helper.make_node("Cast", [name], [inner[name]], to=TensorProto.FLOAT) for name in inputs]
    nodes += [NodeProto.FromString(node.SerializeToString()) for node in body.node]
    nodes += [helper.make_node("Cast", [inner[name]], [name], to=TensorProto.DOUBLE) for name in outputs]
    del body.node[:]
    body.node.extend(nodes)


def _broken_rule(model: ModelFile, single: ModelFile, dimensions: int) -> str:
    """What single precision spoils, if anything: two periods of each loop at each step, and then a rest."""
    spec = model.specs[dimensions]
    amplitude, bias = spec.drive.nominal * np.array(LOOPS).T[..., None]
    cores = [load(each, batch=len(LOOPS), dimensions=dimensions, warn=False) for each in (model, single)]
    for steps in STEPS_OF_A_PERIOD:
        x = bias + amplitude * np.sin(2 * np.pi * np.minimum(np.arange(1, 2 * steps + 201), 2 * steps) / steps)
        x = x[..., None] * np.linspace(1, 0.5, spec.drive.size) if spec.drive.size else x
        outputs = [spec.response.name, *(["w_loss"] if spec.magnetic else [])]
        for core in cores:
            core.reset()
        try:
            double, found = (core.run(x, spec.period / steps, outputs=outputs).values for core in cores)
        except InputError as error:
            return str(error)
        for name, tolerance in zip(outputs, (RESPONSE_TOLERANCE, LOSS_TOLERANCE), strict=False):
            expected, miss = (each.reshape(len(LOOPS), -1) for each in (double[name], found[name] - double[name]))
            share = (np.abs(miss).max(axis=1) / np.ptp(expected, axis=1).clip(min=1e-300)).max()
            if share > tolerance:
                return f"{name} is off by {share:.1%} of its range at {steps} steps a period"
    return ""
