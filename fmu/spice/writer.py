"""A wound core as a SPICE subcircuit: behavioural sources and capacitors, in syntax that ngspice and LTspice share."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from hystfmu.files import StrPath, check_writable
from hystfmu.fmu.spice.netlist import Netlist
from hystfmu.fmu.symbolic.component import component_name, wound_core, write_component
from hystfmu.modelfile import ModelFile


def write_spice(model: StrPath | ModelFile, path: StrPath, **parameters: Any) -> Path:
    """Write a subcircuit that has the file's name. A sequence of `turns` makes it a transformer.

    `B_start` is fixed here. The geometry, the windings and `T_degC` are the defaults of its parameters.
    """
    target = check_writable(path)
    name, core = component_name(target), wound_core(model, parameters)
    values = core.parameters
    by_winding = [key for key in ("turns", "resistance", "leakage") if key in values]
    rows = zip(*(np.atleast_1d(values[key]).tolist() for key in by_winding), strict=True)
    windings = [dict(zip(by_winding, row, strict=True)) for row in rows]
    netlist = Netlist(core)
    return write_component(
        "spice/core.lib.jinja", target, core, name=name, values=values, windings=windings, net=netlist, fold=_fold
    )


def _fold(line: str) -> str:
    return "\n+ ".join(textwrap.wrap(line, 110, break_long_words=False, break_on_hyphens=False))
