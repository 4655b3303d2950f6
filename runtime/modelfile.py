"""The model file: one ONNX model that describes itself. docs/model-file.md gives the format."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hystfmu.errors import ModelError
from hystfmu.files import StrPath, replacing
from hystfmu.shipped import PART, locate, model_bytes
from hystfmu.shipped import list_models as list_models
from hystfmu.spec import Card, CellSpec
from hystfmu.wire import fields, joined

if TYPE_CHECKING:  # onnx is slow to import, and a cached model loads without it.
    import onnx

FORMAT_VERSION = 2
MAX_BYTES = 256 * 2**20
MAX_STATE_VALUES = 2**16
DOMAIN = "hystfmu"
COMPANION = "companion"

# The file ends with one more metadata entry, in protobuf's encoding, which holds the SHA-256 of all before it.
_SEAL = b"\x72\x4a\x0a\x06sha256\x12\x40"
_SEAL_BYTES = len(_SEAL) + 64
# Field numbers in onnx.proto: of a model, a metadata entry, a training info, a graph and a tensor.
_METADATA, _TRAINING_INFO = 14, 20
_KEY, _VALUE = 1, 2
_ALGORITHM = 2
_NAME, _INITIALIZER = 2, 5
_RAW_DATA = 9


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model file's bytes, whose checksum holds. The rest is parsed when it is first asked for."""

    name: str
    data: bytes

    @property
    def checksum(self) -> str:
        return self.data[-64:].decode("ascii")

    @cached_property
    def proto(self) -> "onnx.ModelProto":
        import onnx

        try:
            proto = onnx.load_model_from_string(self.data)
        except Exception as error:
            raise ModelError(f"{self.name} is damaged: {error}") from error
        if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in _tensors(proto)):
            raise ModelError(f"{self.name} refers to data in other files, which a model file must not")
        return proto

    @cached_property
    def _about(self) -> dict[str, Any]:
        try:
            entries = {joined(each, _KEY): joined(each, _VALUE) for each in fields(self.data, _METADATA)}
            about = json.loads(entries[DOMAIN.encode()])
            if about["format"] > FORMAT_VERSION:
                raise ModelError(
                    f"{self.name} has format {about['format']}, and this hystfmu reads up to {FORMAT_VERSION}: upgrade"
                )
            specs = {int(dimensions): CellSpec.from_json(spec) for dimensions, spec in about["specs"].items()}
            if any(sum(port.width for port in spec.states) > MAX_STATE_VALUES for spec in specs.values()):
                raise ModelError(f"{self.name} has more than {MAX_STATE_VALUES} state values")
            kept = {key: about[key] for key in ("format", "config", "digest")}
            return kept | {"specs": specs, "card": Card(**about["card"])}
        except ModelError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{self.name} is damaged: its description is unreadable ({error!r})") from error

    @property
    def format(self) -> int:
        return int(self._about["format"])

    @property
    def specs(self) -> dict[int, CellSpec]:
        """The main graph's spec under 1, and each vector variant's under its number of dimensions."""
        return self._about["specs"]

    @property
    def spec(self) -> CellSpec:
        return self.specs[1]

    @property
    def card(self) -> Card:
        return self._about["card"]

    @property
    def config(self) -> dict[str, Any]:
        return self._about["config"]

    @property
    def digest(self) -> str:
        """Identifies the model's maths. A new card leaves it as it is."""
        return str(self._about["digest"])

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The trainable weights by name."""
        from onnx.numpy_helper import to_array

        infos = [info for info in self.proto.training_info if info.algorithm.name != COMPANION]
        return {each.name: to_array(each) for info in infos for each in info.algorithm.initializer}

    @cached_property
    def companion(self) -> "ModelFile | None":
        """The step cell that answers for a period predictor beyond its own data."""
        try:
            for graph in (joined(info, _ALGORITHM) for info in fields(self.data, _TRAINING_INFO)):
                if joined(graph, _NAME) == COMPANION.encode():
                    data = b"".join(joined(tensor, _RAW_DATA) for tensor in fields(graph, _INITIALIZER))
                    break
            else:
                return None
        except ValueError as error:
            raise ModelError(f"{self.name} is damaged: {error}") from error
        return _opened(f"the cell in {self.name}", data)


def read_model(model: StrPath | ModelFile) -> ModelFile:
    """Open a shipped model by its name, or a model file by its path."""
    if isinstance(model, ModelFile):
        return model
    path = locate(model)
    if path.stat().st_size > MAX_BYTES:
        raise ModelError(f"{model} is larger than the {MAX_BYTES >> 20} MB that a model file may have")
    data = model_bytes(path)
    if path.suffix.lower() not in (".onnx", PART) and _SEAL not in data[-_SEAL_BYTES:]:
        raise ModelError(f"{model} is not a model file. Give a shipped model's name, such as dynamic:N87, or an .onnx")
    return _opened(str(model), data)


def _opened(name: str, data: bytes) -> ModelFile:
    if _seal_of(memoryview(data)[:-_SEAL_BYTES]) != data[-_SEAL_BYTES:]:
        raise ModelError(
            f"{name} is damaged, or hystfmu did not write it: its checksum is missing or wrong. "
            "Copy it again, or write it with `hystfmu fit` or `hystfmu.export.export_onnx`"
        )
    return ModelFile(name, data)


def _seal_of(body: bytes | memoryview) -> bytes:
    return _SEAL + hashlib.sha256(body).hexdigest().encode("ascii")


def seal(body: bytes) -> bytes:
    return body + _seal_of(body)


def pack(
    proto: "onnx.ModelProto", specs: dict[int, CellSpec], card: Card, config: dict[str, Any], digest: str
) -> bytes:
    """The bytes of a model file. Replaces the metadata of `proto`."""
    about = {
        "format": FORMAT_VERSION,
        "digest": digest,
        "specs": {dimensions: asdict(spec) for dimensions, spec in specs.items()},
        "card": asdict(card),
        "config": config,
    }
    del proto.metadata_props[:]
    proto.metadata_props.add(key=DOMAIN, value=json.dumps(about, default=lambda number: number.item()))
    return seal(proto.SerializeToString())


def write_card(path: StrPath, card: Card) -> None:
    """Replace the card of a model file."""
    model = read_model(path)
    with replacing(path) as scratch:
        scratch.write_bytes(pack(model.proto, model.specs, card, model.config, model.digest))


def _tensors(proto: "onnx.ModelProto") -> Iterator["onnx.TensorProto"]:
    def in_graph(graph: "onnx.GraphProto") -> Iterator["onnx.TensorProto"]:
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
        yield from in_nodes(graph.node)

    def in_nodes(nodes: Iterable["onnx.NodeProto"]) -> Iterator["onnx.TensorProto"]:
        for attribute in (attribute for node in nodes for attribute in node.attribute):
            yield from (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            if attribute.HasField("g"):
                yield from in_graph(attribute.g)

    for graph in (proto.graph, *(info.algorithm for info in proto.training_info)):
        yield from in_graph(graph)
    for function in proto.functions:
        yield from in_nodes(function.node)
