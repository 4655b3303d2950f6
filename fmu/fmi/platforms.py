"""The platforms that an FMU can be built for, and where their binaries lie in it."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import fmpy

from hystfmu.errors import InputError


class Platform(NamedTuple):
    target: str
    fmi2_folder: str
    suffix: str


PLATFORMS = {
    "x86_64-linux": Platform("x86_64-linux-gnu.2.17", "linux64", ".so"),
    "aarch64-linux": Platform("aarch64-linux-gnu.2.17", "linux64", ".so"),
    "x86_64-windows": Platform("x86_64-windows-gnu", "win64", ".dll"),
    "x86_64-darwin": Platform("x86_64-macos.10.15", "darwin64", ".dylib"),
    "aarch64-darwin": Platform("aarch64-macos.11.0", "darwin64", ".dylib"),
}
HOST: str = fmpy.platform_tuple

_ALIASES = {
    "all": tuple(PLATFORMS),
    "linux64": ("x86_64-linux",),
    "win64": ("x86_64-windows",),
    "darwin64": ("x86_64-darwin", "aarch64-darwin"),
}
_MACH_PAGE_BITS = 14


def choose_platforms(platform: str | Sequence[str] | None) -> list[str]:
    """From a name, names separated by commas, or a list. None is this machine."""
    names = (platform or HOST).split(",") if isinstance(platform, str | None) else platform
    chosen = {each for name in names for each in _ALIASES.get(name.strip(), (name.strip(),))}
    if not chosen or chosen - set(PLATFORMS):
        raise InputError(f"unknown platform {platform or HOST!r}: choose from {', '.join([*PLATFORMS, *_ALIASES])}")
    return [name for name in PLATFORMS if name in chosen]


def place_binaries(libraries: Mapping[str, bytes], name: str, fmi: int) -> dict[str, bytes]:
    """Archive paths for the libraries, given by platform.

    FMI 2's folders mean x86, so an Arm library goes by its FMI 3 name. Importers on Arm also look in FMI 2's folder:
    there it joins the x86 library of macOS as one universal binary, or stands alone if it is for this machine.
    """
    files: dict[str, bytes] = {}
    for platform, library in libraries.items():
        _, fmi2_folder, suffix = PLATFORMS[platform]
        own, shared = (f"binaries/{folder}/{name}{suffix}" for folder in (platform, fmi2_folder))
        is_x86 = platform.startswith("x86_64")
        if fmi == 3 or not is_x86:
            files[own] = library
        if fmi == 2 and shared in files and suffix == ".dylib":
            files[shared] = _universal([files[shared], library])
        elif fmi == 2 and shared not in files and (is_x86 or platform == HOST):
            files[shared] = library
    return files


def _universal(libraries: Sequence[bytes]) -> bytes:
    """Mach-O's container: a table of processors and offsets, then each library on a page boundary."""
    page = 1 << _MACH_PAGE_BITS
    table, body = struct.pack(">II", 0xCAFEBABE, len(libraries)), b""
    for library in libraries:
        body += bytes(-len(body) % page)
        processor = struct.unpack_from("<II", library, 4)
        table += struct.pack(">IIIII", *processor, page + len(body), len(library), _MACH_PAGE_BITS)
        body += library
    return table.ljust(page, b"\0") + body
