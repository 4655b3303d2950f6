"""From what users give `load` or an exporter, to a program's wiring and the values of its parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hystfmu.circuit.checks import check_gap, check_metres, check_values, known_names
from hystfmu.circuit.fringing import ROUND_POST
from hystfmu.circuit.network import Network
from hystfmu.circuit.parts import CATALOGUE_OPTIONS, PARAMETERS, SETTINGS, WOUND_CORE
from hystfmu.circuit.reading import Declaration, is_network, read_network
from hystfmu.circuit.shapes import check_stack, find_shape
from hystfmu.circuit.wound import ROUND_LEGS, poles_values
from hystfmu.engines.base import Wiring
from hystfmu.errors import InputError
from hystfmu.gap_solving import solve_gap
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.program.parameters import count_windings, numbers, per_core, positive_count
from hystfmu.spec import Port

Source = Declaration | ModelFile

# The parameters that `check_sizes` weighs against each other.
GEOMETRY = PARAMETERS.keys() - {"turns", "B_start"}
GAP_OPTIONS = ("gap", "spacer", "AL", "inductance")
_WOUND_OPTIONS = (*WOUND_CORE, *CATALOGUE_OPTIONS, "B_start", *SETTINGS)


@dataclass(frozen=True)
class Component:
    """What to compile, and the values to set in it.

    `parameters` has only slots' names: a shape, a stack and an AL have become an area, a length and a gap.
    """

    wiring: Wiring
    parameters: dict[str, Any]


def read_source(source: Source) -> ModelFile | Network:
    if isinstance(source, Mapping | Network) or (not isinstance(source, ModelFile) and is_network(source)):
        return read_network(source)
    return read_model(source)


def portable(source: ModelFile | Network) -> ModelFile | Network:
    """The same without what its models have parsed, which need not travel to another process."""
    if isinstance(source, ModelFile):
        return replace(source)
    return replace(source, limbs=tuple(replace(k, material=k.material and replace(k.material)) for k in source.limbs))


def resolve(
    source: Source, drive: Any, dimensions: int, batch: int | None, engine: str | None, options: Mapping[str, Any]
) -> Component:
    """The component that the arguments of `load` mean. `engine` runs the material if a gap is to be solved."""
    read, dimensions = read_source(source), positive_count("dimensions", dimensions)
    if isinstance(read, Network):
        if dimensions != 1:
            raise InputError("a network's limbs have one dimension: leave dimensions out")
        return _network(read if drive is None else read.driven_by(drive), batch, options)
    if not isinstance(drive, str | None):
        raise InputError(f"a model has one drive, not {drive!r:.60}: declare a network to give each winding its own")
    for name in ("turns", "shape") if drive in (None, "H", "B") else ():
        if name in options and read.spec.relates_H_and_B and name not in _own_parameters(read):
            raise InputError(f"{name} is for a wound core: choose the drive v or i, to impose a voltage or a current")
    # Reading the spec imports onnx, so it is left to the program's own checks unless a gap is to be solved.
    solves_gap = bool(options.keys() & {"AL", "inductance"})
    if drive not in ("v", "i") or dimensions > 1 or (solves_gap and not read.spec.relates_H_and_B):
        return Component(Wiring(read, drive, dimensions), dict(options))
    return _wound_core(read, drive, batch, engine, dict(options))


def check_sizes(source: ModelFile | Network, parameters: Mapping[str, Any], batch: int | None) -> None:
    """The checks that take several parameters at once, which must all be given."""
    if isinstance(source, Network):
        rows = {name: per_core(port, parameters[name], batch) for name, port in source.ports.items()}
        check_values(source.with_values({name: value[0] for name, value in rows.items()}))
        check_metres("", rows["area"], rows["length"])
    elif "area" in parameters:
        area, length, gap = (per_core(Port(name), parameters[name], batch) for name in ("area", "length", "gap"))
        check_metres("", area, length)
        check_gap("gap", gap, length, "the whole core")
        height = np.asarray(parameters["poles"])[..., 2:3]
        if (height != ROUND_POST[0].height).all():  # else the leg's length is only a guess
            check_gap("gap", gap, height * np.sqrt(abs(area)), "the post")


def gap_option_among(options: Mapping[str, Any], spelt: Callable[[str], str] = str) -> str:
    """The one option that sets the gap, or nothing. An error has the options' names `spelt` as the user gave them."""
    given = [name for name in GAP_OPTIONS if name in options]
    if len(given) > 1:
        raise InputError(f"{' and '.join(map(spelt, given))} each set the gap: give only one of them")
    return given[0] if given else ""


def _network(network: Network, batch: int | None, options: Mapping[str, Any]) -> Component:
    parameters = network.values | dict(network.settings) | dict(options)
    check_sizes(network, parameters, batch)
    # The least leakage of a batch decides which solver can serve all of its cores.
    rows = {name: per_core(port, parameters[name], batch) for name, port in network.ports.items()}
    values = {name: value[0] for name, value in rows.items()} | {"leakage": rows["leakage"].min(axis=0)}
    return Component(Wiring(replace(network.with_values(values), settings={})), parameters)


def _wound_core(
    model: ModelFile, drive: str, batch: int | None, engine: str | None, options: dict[str, Any]
) -> Component:
    options = {name: value for name, value in options.items() if value is not None or name not in CATALOGUE_OPTIONS}
    for name in options:
        if name not in (*_WOUND_OPTIONS, "poles") and name not in _own_parameters(model):
            known = dict.fromkeys([*_WOUND_OPTIONS, *_own_parameters(model)])
            raise InputError(f"a wound core has no parameter {name!r}. {known_names(name, known)}")
    gap_option = gap_option_among(options)
    windings = count_windings(options, batch)
    parameters = {"gap": 0.0} | _with_geometry(options)
    needed = ["turns", "area", "length", *(["leakage"] if windings > 1 else [])]
    if lacking := [name for name in needed if name not in parameters]:
        _refuse_drive_first(model, drive)
        raise InputError(
            f"the drive {drive} needs {', '.join(needed)} in SI units, or a shape in place of area and length; "
            f"missing: {', '.join(lacking)}"
        )
    poles = numbers("poles", parameters["poles"])
    if poles.shape[-1:] not in ((3,), (6,)):
        raise InputError("poles takes three numbers for each of one or two legs; a shape or a spacer sets it")
    check_sizes(model, parameters, batch)
    if gap_option in ("AL", "inductance"):
        target = parameters.pop(gap_option)
        parameters["gap"] = solve_gap(model, gap_option, target, windings, batch, engine, parameters)
    return Component(Wiring(model, drive, windings=windings, legs=poles.shape[-1] // 3), parameters)


def _own_parameters(model: ModelFile) -> list[str]:
    return [port.name for port in model.spec.inputs + model.spec.parameters]


def _refuse_drive_first(model: ModelFile, drive: str) -> None:
    """No geometry would help a model that takes no winding."""
    from hystfmu.program.compose import check_drive

    check_drive(model, drive, 1)


def _with_geometry(options: dict[str, Any]) -> dict[str, Any]:
    """The options with an area, a length, a gap and its poles in place of a shape, a stack and a spacer."""
    name, stack, has_spacer = options.pop("shape", None), options.pop("stack", 1), "spacer" in options
    if has_spacer:
        options["gap"] = numbers("spacer", options.pop("spacer"))
    if name is None:
        check_stack(stack)
        if stack != 1 and "area" in options:
            options["area"] = stack * numbers("area", options["area"])
        return {"poles": poles_values(ROUND_LEGS if has_spacer else ROUND_POST)} | options
    if twice := [key for key in ("area", "length", "poles") if key in options]:
        raise InputError(f"the shape sets {twice[0]}: give one or the other")
    shape = find_shape(name, stack)
    gap = numbers("gap", options.get("gap", 0.0))
    check_gap("spacer" if has_spacer else "gap", gap, shape.leg, f"that of {shape.name}")
    return options | {"area": shape.area, "length": shape.length, "poles": poles_values(shape.poles(has_spacer))}
