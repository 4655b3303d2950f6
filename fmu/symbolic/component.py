"""What Modelica packages and SPICE subcircuits share: which models and options they take, and how they are written."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from hystfmu.circuit.parts import PARAMETERS
from hystfmu.core import Core
from hystfmu.errors import InputError, ModelError
from hystfmu.files import StrPath, replacing
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.program.cell import CellGraph
from hystfmu.program.parameters import count_windings
from hystfmu.spec import MU0

LEAKAGE = 1e-6


def wound_core(model: StrPath | ModelFile, parameters: Mapping[str, Any]) -> Core:
    """The core in the runtime, which checks the parameters and finds the start state."""
    file, parameters = read_model(model), dict(parameters)
    spec = file.spec
    if spec.samples:
        reason = "it predicts the mean loss of a whole period, and no current"
    elif not spec.magnetic:
        reason = "it does not relate B and H"
    elif spec.probe is None:
        reason = "it advances in discrete ticks, which are no differential equation"
    elif spec.drive.size or not spec.monotone or spec.rate_dependent != (spec.drive.name == "B"):
        reason = "it is neither a rate-independent curve of B over H nor a rate-dependent one of H over B"
    elif not CellGraph(file).has_loss:
        reason = "it does not give its loss"
    else:
        reason = ""
    if reason:
        raise ModelError(
            f"{file.name} ({spec.family}) cannot be a Modelica or SPICE component: {reason}. "
            "Export it as an FMU, or take a magnetic energy or dynamic model"
        )
    if (drive := parameters.pop("drive", None)) not in (None, "v", "i"):
        raise InputError(f"a component with pins takes a voltage or a current alike, not the drive {drive!r}")
    if parameters.pop("dimensions", 1) != 1:
        raise InputError("a wound core has one dimension: leave dimensions out, or export an FMU")
    geometry = ("turns",) if "shape" in parameters else ("turns", "area", "length")
    defaults = {name: PARAMETERS[name].port.start for name in geometry} | (
        {"leakage": LEAKAGE} if count_windings(parameters) > 1 else {}
    )
    return Core(file, "v", "onnxruntime", "cpu", None, 1, 1, defaults | parameters)  # no compiling for one state


def component_name(target: Path) -> str:
    """Both languages find a component by its file's name, so a name that they cannot take is not changed."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", target.stem):
        raise InputError(
            f"{target.stem!r} cannot name a component: name the file with a letter, then letters, digits and _ only"
        )
    return target.stem


def _inert(text: object) -> str:
    """Text that cannot leave a one-line comment in either language."""
    plain = str(text).encode("ascii", "backslashreplace").decode()
    return re.sub(r"[^ -~]+|[\\{}]", " ", plain)[:1000]


def write_component(template: str, target: Path, core: Core, **context: Any) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    model = core.model
    about = {"Model": f"{model.spec.family}, {model.digest[:12]}", "Material": model.card.material}
    about |= {"Data": model.card.data, "Credit": model.card.credit}
    notes = [_inert(f"{key}: {value}") for key, value in about.items() if value]
    text = environment.get_template(template).render(notes=notes, spec=model.spec, mu0=MU0, **context)
    with replacing(target) as scratch:
        scratch.write_text(text, "ascii")
    return target
