"""Store the networks that a folder's models share only once: `python -m hystfmu.training.library.sharing models/loss`.

`hystfmu.shipped` describes the parts, and joins them again.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hystfmu.modelfile import ModelFile, read_model
from hystfmu.shipped import PART, SHARED, models_in

# A smaller tensor is not worth a cut.
LEAST_BYTES = 1000


def _large_tensors(model: ModelFile) -> set[bytes]:
    graphs = (model.proto.graph, *(info.algorithm for info in model.proto.training_info))
    return {tensor.raw_data for graph in graphs for tensor in graph.initializer if len(tensor.raw_data) >= LEAST_BYTES}


def _part(data: bytes, tensors: Sequence[bytes]) -> bytes:
    """The file without these tensors, after a line that says where they go."""
    places, start = [], 0
    for tensor in tensors:
        at = data.find(tensor)
        while at >= 0:
            places.append((at, start, len(tensor)))
            at = data.find(tensor, at + len(tensor))
        start += len(tensor)
    pieces, own, done = [], b"", 0
    for at, start, size in sorted(places):
        if at >= done:
            own += data[done:at]
            pieces.append((at - done, start, size))
            done = at + size
    return json.dumps(pieces).encode("ascii") + b"\n" + own + data[done:]


def share(folder: Path) -> None:
    """Replace the folder's models, be they whole files or parts already, by parts and one file of what they share."""
    models = {name: read_model(path) for name, path in models_in(folder).items()}
    counts = Counter(tensor for model in models.values() for tensor in _large_tensors(model))
    tensors = sorted(tensor for tensor, count in counts.items() if count > 1)
    # Whole files go before parts, so with these in place an interruption loses nothing.
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.data)
    (folder / SHARED).write_bytes(b"".join(tensors))
    for name, model in models.items():
        (folder / f"{name}{PART}").write_bytes(_part(model.data, tensors))
        (folder / f"{name}.onnx").unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    share(parser.parse_args().folder)
