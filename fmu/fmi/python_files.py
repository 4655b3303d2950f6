"""What a pythonfmu FMU holds: pythonfmu's own binary, a script that names the slave class, and the model."""

import json
from pathlib import Path

import pythonfmu

from hystfmu.circuit.network import Network
from hystfmu.circuit.reading import as_table
from hystfmu.engines.base import Wiring
from hystfmu.errors import InputError
from hystfmu.fmu.fmi.interface import Interface
from hystfmu.fmu.fmi.platforms import HOST, PLATFORMS

MODEL, SETTINGS = "model.onnx", "settings.json"
# From this value reference on, the slave gives the derivative of each variable by each, row by row.
FIRST_PARTIAL = 2**30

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


def resources(interface: Interface, wiring: Wiring, engine: str, device: str) -> dict[str, bytes]:
    source = wiring.source
    if isinstance(source, Network):
        names = {model.checksum: f"model_{k + 1}.onnx" for k, model in source.materials.items()}
        models = {names[model.checksum]: model.data for model in source.materials.values()}
        network = as_table(source, lambda model: names[model.checksum])
    else:
        models, network = {MODEL: source.data}, None
    settings = {
        "fingerprint": interface.fingerprint,
        "network": network,
        "wiring": {name: value for name, value in vars(wiring).items() if name != "source"},
        "engine": engine,
        "device": device,
        "u_start": interface.layout.u_start,
    }
    files = models | {
        "slavemodule.txt": _MODULE.encode(),
        f"{_MODULE}.py": _SCRIPT,
        SETTINGS: json.dumps(settings, indent=2).encode(),
    }
    return {f"resources/{name}": content for name, content in files.items()}
