"""Compile C with the compiler in the `ziglang` package, so that users need none of their own."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from hystfmu.engines.folders import cache_folder, is_writable, private_folder
from hystfmu.errors import EngineError
from hystfmu.files import StrPath

INCLUDE = Path(__file__).parent / "include"
HEADERS = ("hyst_vector.h", "hyst_functions.h")

# Generated code has one operation a statement, so contraction happens only where it asks. Nothing here may let the
# compiler assume that values are finite.
FLAGS = ("-O2", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=on", "-fno-stack-protector")
_SHARED = ("-shared", "-fPIC", "-fvisibility=hidden", "-s")


def compile_library(
    sources: Iterable[StrPath], output: StrPath, target: str | None = None, flags: Iterable[str] = ()
) -> None:
    """Build a shared library for a zig target triple, or for this machine's system, at its baseline CPU."""
    import subprocess  # here, since a `load` that finds its library in the cache needs none

    command = [sys.executable, "-P", "-m", "ziglang", "cc", *(["-target", target] if target else ["-mcpu=baseline"])]
    command += [*FLAGS, *_SHARED, "-I", str(INCLUDE), *flags, *(str(Path(each).resolve()) for each in sources)]
    command += ["-o", str(Path(output).resolve())]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, env=_environment())
    if done.returncode:
        raise EngineError(f"the C compiler failed:\n{done.stderr[-3000:]}")


def _environment() -> dict[str, str]:
    """zig stops if it cannot write its cache. Where its usual place is read-only, it gets one of ours."""
    environment = dict(os.environ)
    if sys.platform == "win32":
        homes = {"ZIG_GLOBAL_CACHE_DIR": "", "LOCALAPPDATA": "zig"}
    else:
        homes = {"ZIG_GLOBAL_CACHE_DIR": "", "XDG_CACHE_HOME": "zig", "HOME": ".cache/zig"}
    usual = [Path(environment[name], inner) for name, inner in homes.items() if environment.get(name)][:1]
    writable = (each for each in (*usual, cache_folder() / "zig") if each.is_absolute() and is_writable(each))
    folder = str(next(writable, None) or private_folder() / "zig")
    return environment | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
