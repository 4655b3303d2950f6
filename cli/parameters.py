"""The options that choose a drive and set a core's parameters, for `run`, `loss` and `export`."""

import argparse
from collections.abc import Collection, Iterable
from typing import Any

from hystfmu.circuit.parts import CATALOGUE_OPTIONS, PARAMETERS, SETTINGS
from hystfmu.errors import InputError
from hystfmu.spec import Port

_ONE_CORE = ("turns", "area", "length", "gap", "fringing", "resistance")
# The arguments of `load` and of the exporters, which `--set` must not reach.
_ARGUMENTS = ("model", "path", "drive", "dimensions", "engine", "device", "batch", "threads", "warn")
_EXPORT_ARGUMENTS = ("fmi", "platform", "python_engine", "single")


def _add(group: Any, name: str, about: str, metavar: str = "X", **traits: Any) -> None:
    flags = dict.fromkeys((f"--{name.replace('_', '-')}", f"--{name}"))
    group.add_argument(*flags, help=about[0].lower() + about[1:], metavar=metavar, **traits)


def _add_parameters(group: Any, ports: Iterable[Port], several: Collection[str]) -> None:
    for name, (kind, about) in CATALOGUE_OPTIONS.items():
        _add(group, name, about, type=kind, metavar="NAME" if kind is str else "X")
    for port in ports:
        about = port.description + ("" if port.unit == "1" else f", in {port.unit}")
        _add(group, port.name, about, type=float, nargs="+" if port.name in several else None)


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that were given. A list of one number becomes that number."""
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    return {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in given.items()}


def add_core_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("core", "Give turns for each current, and the first winding's resistance.")
    _add_parameters(group, (PARAMETERS[name].port for name in _ONE_CORE), several=["turns"])


def core_options(args: argparse.Namespace) -> dict[str, Any]:
    return _given(args, (*CATALOGUE_OPTIONS, *_ONE_CORE))


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "drive and parameters",
        "A parameter takes one number, or one for each winding, limb or gap. Several turns make a transformer.",
    )
    group.add_argument("--drive", choices=("H", "B", "v", "i", "x", "y"), help="the input; by default the natural one")
    group.add_argument("--dimensions", type=int, choices=(1, 2, 3), help="2 or 3 for the vector energy model")
    ports = [parameter.port for parameter in PARAMETERS.values()] + list(SETTINGS.values())
    _add_parameters(group, ports, several=PARAMETERS)
    group.add_argument("--set", action="append", default=[], metavar="NAME=X", help="any other parameter or input")


def model_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `load` and `build_fmu`: those that were given."""
    options = _given(args, ("drive", "dimensions", *CATALOGUE_OPTIONS, *PARAMETERS, *SETTINGS))
    for setting in args.set:
        name, _, value = setting.partition("=")
        if name in _ARGUMENTS + _EXPORT_ARGUMENTS:
            raise InputError(f"--set takes a parameter of the model, and {name} is not one")
        try:
            options[name] = float(value)
        except ValueError:
            raise InputError(f"--set takes NAME=NUMBER, with a decimal point, not {setting!r}") from None
    return options
