"""A Modelica model that lets OpenModelica put an imported FMU into a circuit without an algebraic loop.

Its importer reads all outputs in one call after setting the inputs, whatever dependencies are declared. A winding
under a voltage has a current that follows from the states alone, so this model reads that before the inputs.
"""

from hystfmu.fmu.fmi.interface import Interface

_MODEL = """\
model {name}_circuit "{name}_me_FMU, with an output that closes no algebraic loop"
  extends {name}_me_FMU;
  Modelica.Blocks.Interfaces.RealOutput current{size} "The same as i. Use it where v depends on the current";
protected
  Real flowStates = fmi2Functions.fmi2SetContinuousStates(fmi2me, fmi_x, flowParamsStart
    + (if initial() then time else fmi2Functions.fmi2SetTime(fmi2me, time, flowInitialized)));
  Real currents[{count}] = fmi2Functions.fmi2GetReal(fmi2me, {{{references}}}, flowStates);
equation
  current = currents{element};
end {name}_circuit;
"""


def circuit_model(interface: Interface) -> dict[str, bytes]:
    """The file, if OpenModelica can import this FMU and its currents read no input but the temperature."""
    layout = interface.layout
    if interface.fmi != 2 or not interface.exchange or layout.drive != "v":
        return {}
    if any(slot.role == "input" and slot.name == "gap" for slot in layout.u):
        return {}
    references = [k for k, variable in enumerate(interface.variables) if variable.slot.name == "i"]
    text = _MODEL.format(
        name=interface.name,
        count=len(references),
        references=", ".join(f"{k}.0" for k in references),
        size=f"[{len(references)}]" if layout["i"].port.size else "",
        element="" if layout["i"].port.size else "[1]",
    )
    return {f"documentation/{interface.name}_circuit.mo": text.encode()}
