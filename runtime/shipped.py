"""The shipped models by name. Nothing here imports NumPy or ONNX, so that listing them is quick.

The `loss` models share their networks, so each is stored as a *part*: its file without the tensors that stand in the
folder's `SHARED`. A part starts with a line of JSON, which lists for each such tensor how many of the part's own bytes
come first, and its start and size in `SHARED`. Joined, they are the model file as it was written, checksum and all.
"""

import difflib
import json
import re
from pathlib import Path
from typing import NamedTuple

from hystfmu import models
from hystfmu.errors import ModelError
from hystfmu.files import StrPath

LIBRARY = Path(models.__file__).parent
PART, SHARED = ".part", "shared.bin"
SUGGESTIONS = 5
_CARD, _CONFIG = b'"card": ', b', "config": '


class Shipped(NamedTuple):
    """A model's name, and its card's fields of the same names."""

    name: str
    material_class: str
    evidence: str


def name_key(name: str) -> str:
    """Letter case, spaces, hyphens and µ or u do not count in a material's name."""
    return re.sub(r"[\s_-]", "", name).casefold().replace("μ", "u").replace("ƒ", "f")


def models_in(folder: Path) -> dict[str, Path]:
    """By material. A whole file goes before a part of the same name."""
    paths = list(folder.iterdir())
    return {path.stem: path for suffix in (PART, ".onnx") for path in paths if path.suffix == suffix}


def _files() -> dict[str, Path]:
    folders = (each for each in LIBRARY.iterdir() if each.is_dir())
    return {f"{folder.name}:{material}": path for folder in folders for material, path in models_in(folder).items()}


def model_bytes(path: Path) -> bytes:
    """Those of a whole file, or of a part that is joined with what it shares."""
    if path.suffix != PART or not path.with_name(SHARED).is_file():
        return path.read_bytes()
    shared = memoryview(path.with_name(SHARED).read_bytes())
    pieces: list[bytes | memoryview] = []
    with path.open("rb") as part:
        try:
            for own, start, size in json.loads(part.readline()):
                pieces += [part.read(own), shared[start : start + size]]
        except (TypeError, ValueError) as error:
            raise ModelError(f"{path} is damaged: install hystfmu again") from error
        return b"".join([*pieces, part.read()])


def list_models() -> list[str]:
    """The names of the shipped models, as `family:material`."""
    return sorted(_files())


def shipped_models() -> list[Shipped]:
    return [_described(name, path) for name, path in sorted(_files().items())]


def _described(name: str, path: Path) -> Shipped:
    """The card stands in the file as plain JSON, ahead of the config."""
    data = path.read_bytes()
    start = data.index(_CARD) + len(_CARD)
    card = json.loads(data[start : data.index(_CONFIG, start)])
    return Shipped(name, card.get("material_class", ""), card.get("evidence", ""))


def nearest_names(name: str, names: list[str]) -> list[str]:
    """Those that hold `name`, and then those that are spelt most like it."""
    by_key, key = {name_key(each): each for each in names}, name_key(name)
    holding = sorted((each for each in by_key if key and key in each), key=len)
    alike = difflib.get_close_matches(key, by_key, SUGGESTIONS, cutoff=0.3)
    return [by_key[each] for each in dict.fromkeys(holding + alike)][:SUGGESTIONS]


def locate(model: StrPath) -> Path:
    """The file or the part of a shipped model, or else the path itself."""
    text = str(model)
    if Path(text).is_file():
        return Path(text)
    family, colon, material = text.partition(":")
    if name_key(family).isalpha() and (folder := LIBRARY / name_key(family)).is_dir():
        if material.isalnum() and (exact := folder / f"{material}.onnx").is_file():
            return exact
        for name, path in models_in(folder).items():
            if name_key(name) == name_key(material):
                return path
    if text.lower().endswith(".onnx"):
        raise ModelError(f"{text} is neither a model file nor a shipped model's name, such as energy:NO20")
    near = ", ".join(_nearest_models(family if colon else "", material if colon else text))
    if not colon:
        raise ModelError(f"{text} is neither a model file nor a shipped model's name, such as {near or 'energy:NO20'}")
    hint = f"the nearest shipped ones are {near}. " if near else ""
    raise ModelError(f"unknown model {text!r}; {hint}`hystfmu list WORD` searches them all")


def _nearest_models(family: str, material: str) -> list[str]:
    """Of each near material the model of this family, or else of every family that has it.

    A material of just that name is the only near one.
    """
    names, found = list_models(), []
    nearest = nearest_names(material, sorted({name.partition(":")[2] for name in names}))
    for near in [each for each in nearest if name_key(each) == name_key(material)] or nearest:
        own = f"{name_key(family)}:{near}"
        found += [own] if own in names else [name for name in names if name.endswith(f":{near}")]
    return found[:SUGGESTIONS]
