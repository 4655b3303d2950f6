"""Compiled models, kept between runs. Entries appear whole or not at all, so processes may fill it together."""

import ctypes
import hashlib
import json
import os
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from hystfmu.engines.c.toolchain import FLAGS, HEADERS, INCLUDE, compile_library
from hystfmu.errors import EngineError
from hystfmu.files import replacing

if TYPE_CHECKING:
    from onnx import ModelProto

_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_PACKAGE = Path(__file__).parents[2]


def cache_folder() -> Path:
    folder = Path(os.environ.get("HYSTFMU_CACHE") or user_cache_path("hystfmu")).resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise EngineError(
            f"cannot make the cache {folder} ({error.strerror}): set HYSTFMU_CACHE to a folder"
        ) from error
    return folder


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((*parts, sysconfig.get_platform())).encode()).hexdigest()[:32]


@cache
def _generator_stamp() -> str:
    """Changes with any of the code that decides what a model compiles to."""
    patterns = ("spec.py", "circuit/*.py", "program/*.py", "compiler/*.py", "engines/c/*.py", "engines/c/include/*.h")
    return _digest(*(path.read_bytes() for pattern in patterns for path in sorted(_PACKAGE.glob(pattern))))


def _library(source: str) -> Path:
    library = cache_folder() / (_digest(source, FLAGS, *((INCLUDE / name).read_bytes() for name in HEADERS)) + _SUFFIX)
    if not library.exists():
        with tempfile.TemporaryDirectory() as folder, replacing(library) as scratch:
            path = Path(folder, "model.c")
            path.write_text(source, encoding="utf-8")
            compile_library([path], path.with_suffix(_SUFFIX))
            scratch.write_bytes(path.with_suffix(_SUFFIX).read_bytes())
    return library


@cache
def glue() -> ctypes.CDLL:
    return ctypes.CDLL(str(_library((INCLUDE / "glue.c").read_text(encoding="utf-8"))))


def compiled(key: object, build: Callable[[], tuple[dict[str, "ModelProto"], Any]]) -> tuple[dict[str, int], Any]:
    """The addresses of the C functions for the graphs that `build` gives, and the JSON data that it gives with them.

    `build` is called only if `key` is new, so a hit imports no ONNX.
    """
    level = glue().hyst_level()
    entry = cache_folder() / f"{_digest(key, level, _generator_stamp())}.json"
    known = json.loads(entry.read_bytes()) if entry.exists() else None
    if known is None or not entry.with_name(known["library"]).exists():
        from hystfmu.engines.c.emit import emit_c

        graphs, about = build()
        exported = "__declspec(dllexport)" if sys.platform == "win32" else '__attribute__((visibility("default")))'
        source = f"#define HYST_LEVEL {level}\n#define HYST_SELECTOR {exported}\n{emit_c(graphs)}"
        known = {"library": _library(source).name, "graphs": list(graphs), "about": about}
        with replacing(entry) as scratch:
            scratch.write_text(json.dumps(known), encoding="utf-8")
    library = ctypes.CDLL(str(entry.with_name(known["library"])))
    selector = ctypes.CFUNCTYPE(ctypes.c_void_p)
    return {name: selector((f"hyst_select_{name}", library))() for name in known["graphs"]}, known["about"]
