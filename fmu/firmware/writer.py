"""A model or a network as one C99 file and its header, with no heap, no stdio and no variable of its own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hystfmu.circuit.network import Network
from hystfmu.compiler.ir import Buffer, Loop
from hystfmu.compiler.lower import lower
from hystfmu.compiler.memory import BufferPool, Style
from hystfmu.component import Source, resolve
from hystfmu.engines.c.toolchain import INCLUDE
from hystfmu.engines.c.writer import CWriter, indented, string_literal, tables
from hystfmu.errors import InputError
from hystfmu.files import StrPath, check_writable, replacing
from hystfmu.fmu.firmware.precision import in_single_precision
from hystfmu.fmu.symbolic.templates import component_name, notes, render
from hystfmu.program import newton
from hystfmu.program.compose import compose
from hystfmu.program.layout import SPARED_TRIALS, Layout, Slot
from hystfmu.program.subdivision import MAX_TRIALS
from hystfmu.spec import OUTSIDE

STYLE = Style(unrolled=3, least_piece=4, vector_bytes=1)
# Enough for any search of a single core, and for a move through all ticks of `hystrnn`.
MAX_TURNS = 64

# Keywords of C and C++, and macros of common headers, which cannot name a field.
_RESERVED = frozenset(
    """alignas alignof and asm auto bool break case catch char class compl complex const constexpr continue default
    delete do double else enum errno explicit export extern false float for friend goto I if INFINITY inline int linux
    long mutable namespace NAN new not NULL nullptr operator or private protected public register requires restrict
    return short signed sizeof static struct switch template this throw true try typedef typeid typename typeof union
    unix unsigned using virtual void volatile while xor""".split()  # noqa: SIM905
)
_STANDARD_HEADERS = ("math", "stdint", "string", "float", "stddef", "limits", "features")


def write_c(
    model: Source, path: StrPath, drive: str | Sequence[str] | None = None, single: bool = False, **parameters: Any
) -> Path:
    """Write NAME.c, and NAME.h beside it. All names in them begin with NAME.

    Args:
        model, drive: as in `hystfmu.load`.
        single: compute the material in single precision. That is an error for a model whose rules it would break.
        parameters: start values, and the other options of `hystfmu.load` such as `dimensions`.
    """
    target = check_writable(path)
    header, name = check_writable(target.with_suffix(".h")), _identifier(target)
    component = resolve(model, drive, parameters.pop("dimensions", 1), None, None, parameters)
    wiring, source = component.wiring, component.wiring.source
    source = in_single_precision(source, wiring.dimensions) if single else source
    program = compose(source, wiring.drive, wiring.dimensions, component.parameters, ("start", "step"))

    memory, bodies, constants = BufferPool(STYLE), {}, set[Buffer]()
    writers = {"start": CWriter(f"{name}_"), "step": _BoundedWriter(f"{name}_")}
    for graph, writer in writers.items():
        bodies[graph] = "\n".join(indented(writer.function(lower(program.graphs[graph].graph, memory)), 1))
        constants |= writer.constants
    models = source.materials.values() if isinstance(source, Network) else [source]
    is_mesh = isinstance(source, Network) and not source.is_ring
    fields = _interface(program.layout) | {
        "name": name,
        "header": header.name,
        "about": _comment(f"{Path(source.name).name}, driven by {program.layout.drive}"),
        "credits": [_comment(line) for line in dict.fromkeys(line for each in models for line in notes(each))],
        "single": single,
        "max_turns": newton.MAX_ITERATIONS if is_mesh else MAX_TURNS,
        "has_turns": "MAX_TURNS" in bodies["step"],
        "max_trials": MAX_TRIALS if "MAX_TRIALS" in bodies["step"] else None,
        "spared_trials": program.layout[SPARED_TRIALS].offset,
        "functions": (INCLUDE / "hyst_functions.h").read_text(encoding="utf-8"),
        "tables": list(tables(constants, "static const", f"{name}_")),
        "bodies": bodies,
    }
    with replacing(target) as new_source, replacing(header) as new_header:
        new_source.write_text(render("firmware/core.c.jinja", **fields), encoding="ascii", errors="replace")
        new_header.write_text(render("firmware/core.h.jinja", **fields), encoding="ascii", errors="replace")
    return target


class _BoundedWriter(CWriter):
    def limit(self, loop: Loop) -> str:
        own = super().limit(loop)
        most = self.table_prefix.upper() + ("MAX_TRIALS" if own == str(MAX_TRIALS) else "MAX_TURNS")
        return f"({own} < {most} ? {own} : {most})"


def _identifier(target: Path) -> str:
    if target.suffix.lower() != ".c":
        raise InputError(f"the name of a C file must end in .c, and {target.name} does not")
    if target.stem.lower() in _STANDARD_HEADERS:
        raise InputError(f"{target.stem}.h would hide the standard header of that name: choose another")
    return component_name(target)


def _comment(text: str) -> str:
    """Text that cannot end a comment, or open another."""
    return re.sub(r"[^ -~]|[*\\?]", " ", text.replace("µ", "u").replace("−", "-"))


def _field(slot: Slot) -> dict[str, Any]:
    port, starts = slot.port, ", ".join(repr(float(each)) for each in slot.start)
    # A reserved word that ends in _ gets one more too, so that no two fields can meet.
    name = slot.name + "_" if slot.name.rstrip("_") in _RESERVED else slot.name
    return {
        "name": name,
        "declared": f"{name}[{port.size}]" if port.size else name,
        "about": _comment(port.description + ("" if port.unit in ("", "1") else f", in {port.unit}")),
        "offset": slot.offset,
        "size": port.size,
        "start": f"{{{starts}}}" if port.size else starts,
    }


def _interface(layout: Layout) -> dict[str, Any]:
    settings = {slot.name: _field(slot) for slot in layout.u if slot.role in ("input", "parameter")}
    return {
        "layout": layout,
        "drive": _field(layout[layout.drive]),
        "settings": list(settings.values()),
        "outputs": [_field(slot) for slot in layout.s if slot.role == "output"],
        "starts_at_remanence": layout.drive == "B" and "B_start" in settings,
        # Leaving the data is never a fault here.
        "messages": [string_literal("" if OUTSIDE in message else message) for message in layout.faults],
    }
