"""A wound core as a Modelica package, with an inductor and a transformer. It needs no library."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from hystfmu.errors import InputError
from hystfmu.files import StrPath, check_writable
from hystfmu.fmu.symbolic.component import LEAKAGE, component_name, wound_core, write_component
from hystfmu.fmu.symbolic.equations import by_drive_rate, core_equations
from hystfmu.fmu.symbolic.terms import Scalar, Speller, Term, count_uses, needed
from hystfmu.modelfile import ModelFile

FORMS = {
    "Square": "({0}^2)",
    "Power": "(({0})^({1}))",
    "Less": "(if {0} < {1} then 1.0 else 0.0)",
    "LessOrEqual": "(if {0} <= {1} then 1.0 else 0.0)",
    "Where": "(if {0} > 0.5 then {1} else {2})",
}
# A compiler's recursion is limited, and an expression is as deep as a sum is long.
LONGEST_EXPRESSION = 2000
RESERVED = """
    algorithm and annotation block break class connect connector constant constrainedby der discrete each else elseif
    elsewhen encapsulated end enumeration equation expandable extends external false final flow for function if import
    impure in initial inner input loop model not operator or outer output package parameter partial protected public
    pure record redeclare replaceable return stream then true type when while within
    time Boolean Integer Real String StateSelect Modelica
"""


def write_modelica(model: StrPath | ModelFile, path: StrPath, **parameters: Any) -> Path:
    """Write a package that has the file's name. The given parameters become the defaults of its components."""
    target = check_writable(path)
    name = component_name(target)
    if name in RESERVED.split():
        raise InputError(f"{name!r} is a reserved word in Modelica, so it cannot name a package: rename the file")
    core = wound_core(model, parameters)
    equations = core_equations(core, by_drive_rate)
    names = {term: key for key, term in equations.variables.items()}
    names |= {each.value: f"memory[{k}]" for k, each in enumerate(equations.memory, 1)}
    rates = {f"rates[{k}]": each.rate for k, each in enumerate(equations.memory, 1)}
    moved = {f"moved[{k}]": each.moved for k, each in enumerate(equations.memory, 1)}
    bodies = {
        "law": _body({"result": equations.law}, names),
        "changes": _body({"p_loss": equations.p_loss, "out_of_range": equations.out_of_range} | rates, names),
        "move": _body({"y": equations.moved} | moved, names),
    }
    values = core.parameters
    count = max(2, np.size(values["turns"]))
    windings = {
        key: np.broadcast_to(values.get(key, LEAKAGE), count).tolist() for key in ("turns", "resistance", "leakage")
    }
    return write_component(
        "modelica/package.mo.jinja",
        target,
        core,
        name=name,
        values=values,
        given=set(parameters),
        windings=windings,
        ports={slot.name: slot.port for slot in core.layout.u + core.layout.s},
        nominals=[float(f"{each.port.nominal:.3g}") for each in equations.memory],
        bodies=bodies,
    )


def _body(results: dict[str, Scalar], names: dict[Term, str]) -> str:
    """The local variables and the algorithm of a function. No event arises inside one."""
    roots, speller = list(results.values()), Speller(FORMS, 17, names)
    uses, steps = count_uses(roots), dict[str, str]()
    for term in (term for term in needed(roots) if term.args):
        speller.compose(term)
        if uses[term] > 1 or len(speller.text(term)) > LONGEST_EXPRESSION:
            steps[local := f"t{len(steps) + 1}"] = speller.text(term)
            speller.name(term, local)
    declared = ["protected", *_wrapped(f"Real {', '.join(steps)};")] if steps else []
    steps |= {result: speller.text(root) for result, root in results.items()}
    statements = [line for target, value in steps.items() for line in _wrapped(f"{target} := {value};")]
    return "\n".join([*declared, "algorithm", *statements])


def _wrapped(statement: str) -> list[str]:
    return textwrap.wrap(
        statement, 110, initial_indent="  ", subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
