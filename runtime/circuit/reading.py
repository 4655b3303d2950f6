"""Read a network from a TOML file or a dict. docs/networks.md gives the format."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from hystfmu.circuit.checks import (
    MAX_BRANCHES,
    MAX_LIMBS,
    MAX_NETWORK_WINDINGS,
    check_count,
    check_network,
    known_names,
)
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import SETTINGS, Gap, Leakage, Limb, Part, Winding
from hystfmu.errors import HystfmuError, InputError
from hystfmu.files import StrPath
from hystfmu.modelfile import ModelFile, read_model

MAX_FILE_BYTES = 2**20
LONGEST_NAME = 60
PARTS: dict[str, type] = {"limb": Limb, "gap": Gap, "leakage": Leakage, "winding": Winding}

Declaration = StrPath | Mapping[str, Any] | Network


def is_network(source: object) -> bool:
    """Whether `load` takes this for a network, not for a material."""
    is_toml = isinstance(source, str | os.PathLike) and str(source).lower().endswith(".toml")
    return is_toml or isinstance(source, Mapping | Network)


def read_network(source: Declaration) -> Network:
    """A checked network. A file's materials are sought beside it first."""
    if isinstance(source, Network):
        return check_network(source)
    if isinstance(source, Mapping):
        return read_table("network", source, Path())
    path = Path(source)
    try:
        return read_table(path.stem, _read_toml(path), path.parent)
    except HystfmuError as error:
        raise type(error)(f"{path}: {error}") from error


def as_table(network: Network, material_name: Callable[[ModelFile], str]) -> dict[str, Any]:
    """The inverse of `read_table`."""

    def entry(part: Part) -> dict[str, Any]:
        keys = {key: value for key, value in vars(part).items() if key not in ("poles", "material")}
        if isinstance(part, Limb) and part.material:
            del keys["permeability"]
            keys["material"] = material_name(part.material)
        return keys

    return {kind: list(map(entry, getattr(network, f"{kind}s"))) for kind in PARTS} | dict(network.settings)


def _read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # here, since it would slow every `load`

    if not path.is_file():
        raise InputError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"a network's file may have {MAX_FILE_BYTES >> 20} MB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, RecursionError, ValueError) as error:
        raise InputError(f"cannot read it as TOML in UTF-8: {error}") from error


def read_table(name: str, table: Mapping[str, Any], folder: Path) -> Network:
    """Materials are sought in `folder` first."""
    _check_keys("the network", table, [*PARTS, *SETTINGS])
    rows = {kind: table.get(kind, []) for kind in PARTS}
    for kind, entries in rows.items():
        if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
            raise InputError(f"{kind} must be a list of tables: head each with [[{kind}]], in double brackets")
    check_count("limbs", len(rows["limb"]), MAX_LIMBS)
    check_count("windings", len(rows["winding"]), MAX_NETWORK_WINDINGS)
    check_count("limbs, gaps and leakage paths", sum(map(len, rows.values())) - len(rows["winding"]), MAX_BRANCHES)
    limbs, gaps, leakages, windings = (
        tuple(_part(kind, number, entry, folder) for number, entry in enumerate(rows[kind], 1)) for kind in PARTS
    )
    settings = {key: _number(key, table[key]) for key in SETTINGS if key in table}
    return check_network(Network(name, limbs, gaps, leakages, windings, settings))


def _part(kind: str, number: int, entry: Mapping[str, Any], folder: Path) -> Any:
    entry = {"name": f"{kind}{number}", **entry}
    where = f"{kind} {_name(f'{kind} {number}: name', entry['name'])!r}"
    keys = {each.name: each.default is MISSING for each in fields(PARTS[kind]) if each.name != "poles"}
    _check_keys(where, entry, keys)
    if lacking := [key for key, required in keys.items() if required and key not in entry]:
        raise InputError(f"{where} lacks {' and '.join(lacking)}")
    if kind == "limb" and ("material" in entry) == ("permeability" in entry):
        raise InputError(f'{where} needs either a material, such as "energy:NO20", or a relative permeability')
    return PARTS[kind](**{key: _value(f"{where}: {key}", key, value, folder) for key, value in entry.items()})


def _value(where: str, key: str, value: Any, folder: Path) -> Any:
    if key in ("name", "limb", "drive"):
        return _name(where, value)
    if key == "nodes":
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise InputError(f'{where} must be two names, such as ["low", "high"], not {value!r:.60}')
        return tuple(_name(where, node) for node in value)
    if key == "material":
        return _material(where, value, folder)
    if key == "moving":
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{where} must be true or false, not {value!r:.60}")
        return bool(value)
    return _number(where, int(value) if key == "fringing" and isinstance(value, bool) else value)


def _name(where: str, value: Any) -> str:
    text = str(value) if isinstance(value, str | Integral) else ""
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise InputError(f"{where} must be one line of 1 to {LONGEST_NAME} characters, not {value!r:.70}")
    return text


def _number(where: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{where} must be a plain number in SI units, not {value!r:.60}")
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{where} is too large") from None


def _material(where: str, value: Any, folder: Path) -> ModelFile:
    if isinstance(value, ModelFile):
        return value
    if not isinstance(value, str | os.PathLike):
        raise InputError(f'{where} must be a name such as "energy:NO20", or a model file, not {value!r:.60}')
    try:
        return read_model(folder / value if (folder / value).is_file() else value)
    except HystfmuError as error:
        raise type(error)(f"{where}: {error}") from error
    except OSError as error:
        raise InputError(f"{where}: cannot read it ({error.strerror})") from error


def _check_keys(where: str, table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key!r:.70}. {known_names(str(key), known)}")
