"""A wound core or a network as SPICE subcircuits, in syntax that ngspice and LTspice share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hystfmu.circuit.equations import Circuit, linkage, voltage
from hystfmu.circuit.wound import wound_values
from hystfmu.component import Source, gap_option_among
from hystfmu.errors import InputError
from hystfmu.files import StrPath, check_writable
from hystfmu.fmu.spice.backbone import has_backbone
from hystfmu.fmu.spice.fit_cache import cached_fit
from hystfmu.fmu.spice.laws import Law, full_law
from hystfmu.fmu.spice.light_law import light_law
from hystfmu.fmu.spice.sheet import Sheet
from hystfmu.fmu.spice.wiring import LEAKAGE_SCALE, add_winding, current_rate, winding_numbers, wire
from hystfmu.fmu.symbolic.component import SymbolicComponent, read_component
from hystfmu.fmu.symbolic.templates import component_name, render, write_text

BY_WINDING = ("turns", "resistance", "leakage")
POLARISATION_LAG = 1e-9
# `t_leakage` puts the resistance leakage/t_leakage across each leakage. That changes the circuit, so it starts at 0.
LOSSLESS_LEAKAGE = {"t_leakage": 0.0}
# What 1 V stands for inside a winding on its own, in Wb and Wb/s.
FLUX_UNIT, FLUX_RATE_UNIT = 1e-4, 1.0


@dataclass(frozen=True)
class Subcircuit:
    """A parameter that is None has no default, so each instance must set it."""

    name: str
    pins: list[str]
    parameters: Mapping[str, float | None]
    loops: int
    sheet: Sheet


def write_spice(model: Source, path: StrPath, **parameters: Any) -> Path:
    """Write a subcircuit that has the file's name. `model` is a material or a network.

    A sequence of `turns` makes a transformer. `B_start` is fixed here; the geometry, the windings and `T_degC` are the
    defaults of its parameters. Turns, sizes or a transformer's leakage that are left out must be set on each instance.
    """
    target = check_writable(path)
    name, component = component_name(target), read_component(model, parameters)
    network = component.network
    missing = _missing(parameters) if component.wound else {"area", "length"}
    laws = _laws(name, component)
    by_material: dict[str, Law] = {}
    for k, filling in component.fillings.items():
        by_material.setdefault(filling.material, laws[k])
    text = render(
        "spice/core.lib.jinja",
        name=name,
        network=network,
        wound=component.wound,
        main=_wound(name, component, laws, missing) if component.wound else _network(name, component, laws),
        limbs=[
            _limb(f"{name}_limb{k if k > 1 else ''}", component, law, missing)
            for k, law in enumerate(by_material.values(), 1)
        ],
        winding=_winding(f"{name}_winding"),
        laws=list({law.name: law for law in laws.values()}.values()),
    )
    return write_text(target, text)


def _missing(parameters: Mapping[str, Any]) -> set[str]:
    """What `load` would ask for. `read_component` has put stand-ins there."""
    needed = {"turns"} if "shape" in parameters else {"turns", "area", "length"}
    missing = needed - parameters.keys()
    if missing and (option := gap_option_among(parameters)) not in ("", "gap"):
        raise InputError(f"the gap cannot be found from {option} without {' and '.join(sorted(missing))}")
    return missing | ({"leakage"} - parameters.keys())


def _laws(name: str, component: SymbolicComponent) -> dict[int, Law]:
    """Limbs of one material share a law if they start alike."""
    shared: dict[object, Law] = {}
    laws = {}
    for k, filling in component.fillings.items():
        key = (filling.material, filling.start["cell_x"].item(), filling.start["cell_y"].item())
        if key not in shared:
            law_name = f"{name}_law{len(shared) + 1}"
            light = has_backbone(filling.model.spec)
            shared[key] = light_law(law_name, filling, cached_fit(filling)) if light else full_law(law_name, filling)
        laws[k] = shared[key]
    return laws


def _settings(component: SymbolicComponent) -> dict[str, float]:
    return {"T_degC": component.network.settings["T_degC"], "t_lag": POLARISATION_LAG}


def _ring_defaults(component: SymbolicComponent, missing: set[str]) -> dict[str, float | None]:
    return {key: None if key in missing else value for key, value in component.ring_values.items()}


def _pins(numbers: list[str]) -> list[str]:
    return [pin + number for number in numbers for pin in "pn"]


def _wound(name: str, component: SymbolicComponent, laws: dict[int, Law], missing: set[str]) -> Subcircuit:
    network, sheet, ring = component.network, Sheet(), _ring_defaults(component, missing)
    numbers = winding_numbers(network, wound=True)
    keys = BY_WINDING if len(numbers) > 1 else BY_WINDING[:2]
    defaults = {
        key + number: None if key in missing else network.values[key][k]
        for k, number in enumerate(numbers)
        for key in keys
    }
    symbols: dict[str, Any] = {key: [sheet.parameter(key + number) for number in numbers] for key in keys}
    symbols |= {key: [sheet.parameter(key)] for key in ring}
    wire(sheet, Circuit(network, wound_values(symbols)), laws, [symbols["area"][0] * laws[0].B.start], wound=True)
    lag = LOSSLESS_LEAKAGE if "leakage" in keys else {}
    return Subcircuit(name, _pins(numbers), defaults | ring | _settings(component) | lag, 1, sheet)


def _network(name: str, component: SymbolicComponent, laws: dict[int, Law]) -> Subcircuit:
    network, sheet = component.network, Sheet()
    names = {
        key: [f"{key}{k + 1}" for k in range(len(each))] for key, each in network.values.items() if key != "B_start"
    }
    gaps = names.pop("gap", [])
    defaults = {each: value for key in names for each, value in zip(names[key], network.values[key], strict=True)}
    symbols = {key: list(map(sheet.parameter, each)) for key, each in names.items()}
    symbols |= {"gap": [sheet.voltage(gap).at_least(0.0) for gap in gaps]}
    wire(sheet, Circuit(network, symbols), laws, component.loop_fluxes, wound=False)
    pins = _pins(winding_numbers(network, wound=False))
    pins += [f"{pin}{k + 1}" for k in range(len(gaps)) for pin in ("gap", "force")]
    return Subcircuit(name, pins, defaults | _settings(component) | LOSSLESS_LEAKAGE, len(network.loops), sheet)


def _limb(name: str, component: SymbolicComponent, law: Law, missing: set[str]) -> Subcircuit:
    sheet = Sheet()
    ring, first = component.ring(law.model, sheet.parameter), sheet.parameter("area") * law.B.start
    sheet.current("p", "n", wire(sheet, ring, {0: law}, [first], wound=True, mmf=sheet.voltage("p", "n"))[0])
    return Subcircuit(name, ["p", "n"], _ring_defaults(component, missing) | _settings(component), 1, sheet)


def _winding(name: str) -> Subcircuit:
    sheet = Sheet()
    (turns, resistance, leakage), i = map(sheet.parameter, BY_WINDING), sheet.voltage("i")
    flux = sheet.parameter("flux_start") + FLUX_UNIT * sheet.voltage("flux1")
    flux_rate = FLUX_RATE_UNIT * sheet.voltage("rate1")
    psi_rate = linkage(turns, flux_rate, leakage, current_rate(sheet, "", turns * (LEAKAGE_SCALE * FLUX_UNIT)))
    add_winding(sheet, "", i, voltage(resistance, i, psi_rate))
    sheet.current("0", "flux1", flux_rate / FLUX_UNIT)
    sheet.current("rate1", "0", sheet.voltage("mp", "mn") - turns * i)
    sheet.current("mn", "mp", flux)
    defaults = {"turns": None, "resistance": 0.0, "leakage": 0.0, "flux_start": 0.0} | LOSSLESS_LEAKAGE
    return Subcircuit(name, ["p", "n", "mp", "mn"], defaults, 1, sheet)
