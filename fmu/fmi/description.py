"""modelDescription.xml and buildDescription.xml."""

from collections.abc import Iterable
from importlib.metadata import version
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hystfmu.errors import InputError
from hystfmu.fmu.fmi.interface import Interface, Kind, Variable
from hystfmu.fmu.fmi.sources import MAIN_SOURCE
from hystfmu.fmu.fmi.units import base_unit

_STEPS_PER_PERIOD = 200
_MAX_ATTRIBUTE_BYTES = 9_500_000  # libxml2 stops at ten million


def model_description(interface: Interface, engine: str) -> bytes:
    root = _element(
        None,
        "fmiModelDescription",
        fmiVersion=f"{interface.fmi}.0",
        modelName=interface.name,
        **{"guid" if interface.fmi == 2 else "instantiationToken": interface.token},
        description=interface.description,
        generationTool=f"hystfmu {version('hystfmu')}",
        variableNamingConvention="structured",
        numberOfEventIndicators=0 if interface.fmi == 2 else None,
    )
    _add_modes(root, interface, engine)
    _add_units(root, interface)
    categories = SubElement(root, "LogCategories")
    _element(categories, "Category", name="logStatusError", description="Errors")
    if interface.fmi == 3:
        _element(categories, "Category", name="logStatusDiscard", description="Refused values and steps")
    period = interface.layout.period
    _element(
        root, "DefaultExperiment", startTime=0, stopTime=2 * period, tolerance=1e-6, stepSize=period / _STEPS_PER_PERIOD
    )
    variables = SubElement(root, "ModelVariables")
    state_of = dict(zip(interface.references(Kind.RATE), interface.references(Kind.STATE), strict=True))
    for reference in range(len(interface.variables)):
        _add_variable(variables, interface, reference, state_of.get(reference))
    _add_structure(SubElement(root, "ModelStructure"), interface)
    return _document(root)


def build_description(interface: Interface) -> bytes:
    root = _element(None, "fmiBuildDescription", fmiVersion="3.0")
    configuration = _element(root, "BuildConfiguration", modelIdentifier=interface.name)
    _element(_element(configuration, "SourceFileSet", language="C99"), "SourceFile", name=MAIN_SOURCE)
    return _document(root)


def _add_modes(root: Element, interface: Interface, engine: str) -> None:
    two = interface.fmi == 2
    state = "FMUstate" if two else "FMUState"
    shared: dict[str, object] = {
        "modelIdentifier": interface.name,
        "canNotUseMemoryManagementFunctions": two or None,
        f"canGetAndSet{state}": True,
        f"canSerialize{state}": True,
        "providesDirectionalDerivative" + ("" if two else "s"): True,
    }
    modes: dict[str, dict[str, object]] = {}
    if interface.exchange:
        modes["ModelExchange"] = {"needsCompletedIntegratorStep": None if two else True}
    modes["CoSimulation"] = {"canHandleVariableCommunicationStepSize": True}
    for tag, attributes in modes.items():
        mode = _element(root, tag, **shared, **attributes)
        if two and engine == "native":
            _element(SubElement(mode, "SourceFiles"), "File", name=MAIN_SOURCE)


def _add_units(root: Element, interface: Interface) -> None:
    units = {_plain(variable.slot.port.unit) for variable in interface.variables} - {""}
    if units:
        definitions = SubElement(root, "UnitDefinitions")
        for unit in sorted(units):
            definition = _element(definitions, "Unit", name=unit)
            if (exponents := base_unit(unit)) is not None:
                _element(definition, "BaseUnit", **exponents)


def _add_variable(parent: Element, interface: Interface, reference: int, state: int | None) -> None:
    variable = interface.variables[reference]
    port = variable.slot.port
    settable = variable.kind in (Kind.PARAMETER, Kind.INPUT)
    role = {
        "name": variable.name,
        "valueReference": reference,
        "description": port.description,
        "causality": variable.causality,
        "variability": "fixed" if variable.kind is Kind.PARAMETER else "continuous",
        "initial": None if settable or variable.kind is Kind.TIME else "calculated",
    }
    value = {
        "unit": port.unit,
        "nominal": None if variable.kind is Kind.TIME else port.nominal,
        "min": port.minimum if settable else None,
        "max": port.maximum if settable else None,
        "start": _start(variable, interface.batch) if settable else None,
        "derivative": None if state is None else _pointers(interface, [state]),
    }
    if interface.fmi == 2:
        _element(_element(parent, "ScalarVariable", **role), "Real", **value)
        return
    element = _element(parent, "Float64", **role, **value)
    batch = (interface.batch,) if interface.batch and variable.kind is not Kind.TIME else ()
    for length in batch + port.shape:
        _element(element, "Dimension", start=length)


def _start(variable: Variable, batch: int | None) -> str:
    one_core = " ".join(repr(float(value)).removesuffix(".0") for value in variable.start)
    most = _MAX_ATTRIBUTE_BYTES // (len(one_core) + 1)
    if batch and batch > most:
        raise InputError(f"importers cannot read {variable.name}={one_core} for over {most:,} cores: give fewer digits")
    return " ".join([one_core] * (batch or 1))


def _add_structure(structure: Element, interface: Interface) -> None:
    outputs = [k for k, variable in enumerate(interface.variables) if variable.causality == "output"]
    groups = [
        ("Outputs", "Output", outputs),
        ("Derivatives", "ContinuousStateDerivative", interface.references(Kind.RATE)),
        ("InitialUnknowns", "InitialUnknown", interface.references(Kind.OUTPUT, Kind.STATE, Kind.RATE)),
    ]
    for fmi2_tag, fmi3_tag, references in groups:
        parent = SubElement(structure, fmi2_tag) if interface.fmi == 2 and references else structure
        for reference in references:
            pointer = _pointers(interface, [reference])
            if interface.fmi == 2:
                unknown = _element(parent, "Unknown", index=pointer)
            else:
                unknown = _element(parent, fmi3_tag, valueReference=pointer)
            # Without the attribute, an initial value may depend on every input and parameter.
            if fmi3_tag != "InitialUnknown":
                knowns = interface.dependencies(interface.variables[reference])
                unknown.set("dependencies", _pointers(interface, knowns))


def _pointers(interface: Interface, references: Iterable[int]) -> str:
    """FMI 2 points to a variable by its place in the list, from 1, and FMI 3 by its value reference."""
    return " ".join(str(reference + (interface.fmi == 2)) for reference in references)


def _plain(text: str) -> str:
    """XML cannot hold control characters, and importers paste descriptions and units into quoted Modelica strings."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text.replace('"', "'").replace("\\", "/")


def _element(parent: Element | None, tag: str, /, **attributes: object) -> Element:
    """Attributes that are None or empty are left out."""
    texts = {
        key: str(value).lower() if isinstance(value, bool) else _plain(str(value))
        for key, value in attributes.items()
        if value not in (None, "")
    }
    return Element(tag, texts) if parent is None else SubElement(parent, tag, texts)


def _document(root: Element) -> bytes:
    indent(root)
    return tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"
