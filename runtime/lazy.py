"""A package's names and modules, imported on first use, so that `hystfmu --help` waits for no NumPy or torch."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_attribute(package: str, name: str, homes: Mapping[str, str]) -> Any:
    """For a package's `__getattr__`: a name from its module in `homes`, or else the package's module of that name."""
    if name in homes:
        value = getattr(import_module(f"{package}.{homes[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
        return import_module(f"{package}.{name}")
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
