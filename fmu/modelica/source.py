"""The C that travels inside a package, as the text of one `Include` annotation."""

import re
from collections.abc import Sequence

from hystfmu.engines.c.emit import emit_c
from hystfmu.engines.c.toolchain import INCLUDE
from hystfmu.fmu.modelica.functions import Function

# The functions that a solver calls all the time. OpenModelica compiles without optimisation, which suits the others.
HOT = ("field", "energy", "stiffness", "power", "speed_rate", "coast")
_GCC_ONLY = "#if defined(__GNUC__) && !defined(__clang__)\n{}\n#endif"
_OPTIMISE = _GCC_ONLY.format(
    "#include <math.h>\n"
    "extern double sqrt(double) __attribute__((const)); /* or its errno keeps loops from being vectorised */\n"
    "#pragma GCC push_options\n"
    '#pragma GCC optimize("O3", "no-math-errno", "no-trapping-math")'
)
_AS_BEFORE = _GCC_ONLY.format("#pragma GCC pop_options")
# GCC for Windows misaligns wide vectors, so there it gets narrow ones.
_SETTINGS = "#define HYST_STATIC\n#ifdef _WIN32\n#define HYST_LEVEL 0\n#endif"


def prototype(prefix: str, function: Function) -> str:
    arguments = [f"const double *{key}" if size else f"double {key}" for key, size in function.arguments.items()]
    arguments += [f"double *{key}" for key in function.results]
    return f"static void {prefix}_{function.name}({', '.join(arguments)})"


def c_source(prefix: str, functions: Sequence[Function]) -> str:
    """All its names begin with `prefix`, since a tool puts the C of all packages into one file."""
    hot = [each for each in functions if each.name in HOT]
    cold = [each for each in functions if each.name not in HOT]
    parts = [
        _OPTIMISE,
        _SETTINGS,
        _with_headers(_functions_in_c(f"{prefix}_hot", prefix, hot)),
        _AS_BEFORE,
        re.sub("#include .*", "", _functions_in_c(f"{prefix}_cold", prefix, cold)),
    ]
    return "\n".join([f"#ifndef {prefix}_INCLUDED", f"#define {prefix}_INCLUDED", *parts, "#endif"])


def _functions_in_c(table_prefix: str, prefix: str, functions: Sequence[Function]) -> str:
    code = emit_c({f"{prefix}_{each.name}": each.graph for each in functions})
    tables = set(re.findall(r"static const \w+ (\w+)\[", code))
    code = re.sub(r"\w+", lambda word: f"{table_prefix}_{word[0]}" if word[0] in tables else word[0], code)
    # Only what each step needs pays for being compiled for each width of vectors.
    code = re.sub(r"HYST_DISPATCHED(?!\(\w+_(field|energy)\))", "HYST_PLAIN", code)
    return "\n".join([code, *(_caller(prefix, each) for each in functions)])


def _with_headers(code: str) -> str:
    return re.sub(r'#include "(.*)"', lambda line: _with_headers((INCLUDE / line[1]).read_text("utf-8")), code)


def _caller(prefix: str, function: Function) -> str:
    """The function that Modelica calls. It packs the graph's row `u`, and unpacks its row `out`."""
    packing, u_width = [], 0
    for key, size in function.arguments.items():
        packing.append(f"memcpy(u + {u_width}, {key if size else '&' + key}, {size or 1} * sizeof(double));")
        u_width += size or 1
    unpacking, out_width = [], 0
    for key, size in function.results.items():
        unpacking.append(f"memcpy({key}, out + {out_width}, {size or 1} * sizeof(double));")
        out_width += size or 1
    call = f"hyst_select_{prefix}_{function.name}()(u, 0, out);"
    body = "\n  ".join([f"double u[{u_width}], out[{out_width}];", *packing, call, *unpacking])
    return f"{prototype(prefix, function)} {{\n  {body}\n}}"
