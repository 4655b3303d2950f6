"""A wound core or a network as a Modelica package: one file, which needs no library."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hystfmu.circuit.equations import voltage
from hystfmu.circuit.parts import PARAMETERS
from hystfmu.component import Source
from hystfmu.errors import InputError
from hystfmu.files import StrPath, check_writable
from hystfmu.fmu.modelica.functions import MaterialLaw
from hystfmu.fmu.modelica.network import LANGUAGE, NetworkEquations
from hystfmu.fmu.modelica.scales import leakage_scales, material_scales
from hystfmu.fmu.modelica.source import c_source, prototype
from hystfmu.fmu.symbolic.component import TRANSFORMER_LEAKAGE, SymbolicComponent, read_component
from hystfmu.fmu.symbolic.templates import component_name, render, write_text

PORTS = {name: each.port for name, each in PARAMETERS.items()}
RESERVED = """
    algorithm and annotation block break class connect connector constant constrainedby der discrete each else elseif
    elsewhen encapsulated end enumeration equation expandable extends external false final flow for function if import
    impure in initial inner input loop model not operator or outer output package parameter partial protected public
    pure record redeclare replaceable return stream then true type when while within
    time Boolean Integer Real String StateSelect Modelica
"""


def write_modelica(model: Source, path: StrPath, **parameters: Any) -> Path:
    """Write a package that has the file's name. The given parameters become the defaults of its components.

    `model` is a material, which gives an `Inductor`, a `Transformer` and a `FluxTube`, or else a network.
    """
    target = check_writable(path)
    name = component_name(target)
    if name in RESERVED.split():
        raise InputError(f"{name!r} is a reserved word in Modelica, so it cannot name a package: rename the file")
    component = read_component(model, parameters)
    distinct = {filling.material: filling for filling in component.fillings.values()}
    laws = {f"Material{k if k > 1 else ''}": MaterialLaw(each) for k, each in enumerate(distinct.values(), 1)}
    given = _given_names(parameters) if component.wound else set()
    components = _wound(component, given) if component.wound else _network(component, laws)
    texts = {key: _material(key, law, component, given) for key, law in laws.items()}
    leakage = leakage_scales(component.network)
    text = render("modelica/package.mo.jinja", name=name, components=components, materials=texts, leakage=leakage)
    return write_text(target, text)


def _given_names(parameters: dict[str, Any]) -> set[str]:
    """Of the parameters that get a default. A shape gives the area and the length."""
    return {*parameters, "area", "length"} if "shape" in parameters else set(parameters)


def _material(name: str, law: MaterialLaw, component: SymbolicComponent, given: set[str]) -> str:
    functions = law.functions()
    prefix = "hyst_" + hashlib.sha256(b"".join(each.graph.SerializeToString() for each in functions)).hexdigest()[:10]
    includes = {each.name: prototype(prefix, each) + ";" for each in functions}
    # No simulation does without this function, so it carries the code of all.
    includes["commit"] = c_source(prefix, functions).replace("\\", "\\\\").replace('"', '\\"')

    symbol = LANGUAGE.symbol
    values = component.ring_values | {"B_start": component.network.limbs[0].B_start if component.wound else 0.0}
    ring = component.ring(law.filling.model, symbol)
    drops = [ring.drop(0, None, symbol("H")), symbol("reluctance") * (symbol("area") * symbol("B"))]
    return render(
        "modelica/material.mo.jinja",
        material_name=name,
        law=law,
        functions=functions,
        prefix=prefix,
        includes={key: text.encode("ascii", "replace").decode() for key, text in includes.items()},
        wound={"reluctance": ring.reluctance(1), "residual": ring.loop_residuals(drops, [symbol("mmf")])[0]},
        ports=PORTS,
        values=values,
        given=given,
        scales=material_scales(law),
        **component.network.settings,
    )


def _wound(component: SymbolicComponent, given: set[str]) -> str:
    symbol = LANGUAGE.symbol

    def winding(index: str, leaky: bool) -> dict[str, Any]:
        """The equations of the winding with this subscript."""
        turns, resistance, i = (symbol(key + index) for key in ("turns", "resistance", "i"))
        psi, psi_rate = (turns * (symbol("area") * symbol(each)) for each in ("B", "der(B)"))
        if leaky:
            psi, psi_rate = psi + symbol(f"leak{index}.psi"), psi_rate + symbol(f"leak{index}.v")
        return {"psi": psi, "v": voltage(resistance, i, psi_rate)}

    windings = {key: component.network.values[key] for key in ("turns", "resistance", "leakage")}
    if len(windings["turns"]) == 1:
        windings |= {"turns": windings["turns"] * 2, "leakage": (TRANSFORMER_LEAKAGE,)}
    return render(
        "modelica/wound.mo.jinja",
        inductor=winding("", leaky=False),
        transformer=winding("[k]", leaky=True),
        windings=windings,
        for_each_winding=_for_each_winding,
        ports=PORTS,
        given=given,
        leakage=leakage_scales(component.network),
    )


def _for_each_winding(values: Sequence[float]) -> str:
    """One value for all suits any number of windings."""
    return f"fill({values[0]}, windings)" if len(set(values)) == 1 else "{" + ", ".join(map(str, values)) + "}"


def _network(component: SymbolicComponent, laws: dict[str, MaterialLaw]) -> str:
    network, names = component.network, {law.filling.material: name for name, law in laws.items()}
    limbs = {
        k: {"material": names[each.material], "origin": laws[names[each.material]].anchor_at(each.start)}
        for k, each in component.fillings.items()
    }
    return render(
        "modelica/network.mo.jinja",
        network=network,
        limbs=limbs,
        equations=NetworkEquations(network),
        first_fluxes=component.loop_fluxes,
        leakage=leakage_scales(network),
        **network.settings,
    )
