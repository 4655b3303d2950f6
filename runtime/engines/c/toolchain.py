"""Compile C with the compiler in the `ziglang` package, so that users need none of their own."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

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
    command = [sys.executable, "-P", "-m", "ziglang", "cc", *(["-target", target] if target else ["-mcpu=baseline"])]
    command += [*FLAGS, *_SHARED, "-I", str(INCLUDE), *flags, *(str(Path(each).resolve()) for each in sources)]
    done = subprocess.run(
        [*command, "-o", str(Path(output).resolve())], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise EngineError(f"the C compiler failed:\n{done.stderr[-3000:]}")
