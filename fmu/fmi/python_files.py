"""What a pythonfmu FMU holds: pythonfmu's own binary, a script that names the slave class, and the model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pythonfmu

from hystfmu.errors import InputError
from hystfmu.fmu.fmi.interface import Interface
from hystfmu.fmu.fmi.platforms import HOST, PLATFORMS
from hystfmu.modelfile import ModelFile
from hystfmu.program.parameters import count_windings

MODEL, SETTINGS = "model.onnx", "settings.json"

_BINARIES = Path(pythonfmu.__file__).parent / "resources" / "binaries"
_MODULE = "hystfmu_slave"
_SCRIPT = b'''"""pythonfmu runs this file once more for each instance, and takes the slave class that it defines."""

from hystfmu.fmu.fmi.python_slave import Slave, keep_alive

# pythonfmu 0.7 gives up a reference to this namespace that it never took, which would crash a later run.
keep_alive(globals())


class HystfmuCore(Slave):
    pass
'''


def library(platform: str) -> Path:
    """pythonfmu's own binary."""
    found = list((_BINARIES / PLATFORMS[platform].fmi2_folder).glob(f"*{PLATFORMS[platform].suffix}"))
    if not found or (platform != HOST and not platform.startswith("x86_64")):
        raise InputError(f"pythonfmu has no binary for {platform}: choose x86_64-linux or x86_64-windows")
    return found[0]


def resources(
    interface: Interface, model: ModelFile, engine: str, device: str, parameters: Mapping[str, Any]
) -> dict[str, bytes]:
    settings = {
        "fingerprint": interface.fingerprint,
        "wiring": {
            "drive": interface.layout.drive,
            "dimensions": int(parameters.get("dimensions", 1)),
            "windings": count_windings(parameters),
        },
        "engine": engine,
        "device": device,
        "u_start": interface.layout.u_start,
    }
    files = {
        "slavemodule.txt": _MODULE.encode(),
        f"{_MODULE}.py": _SCRIPT,
        MODEL: model.data,
        SETTINGS: json.dumps(settings, indent=2).encode(),
    }
    return {f"resources/{name}": content for name, content in files.items()}
