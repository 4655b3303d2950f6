"""The variables of a network's program."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from hystfmu.circuit.equations import Circuit
from hystfmu.circuit.linear import LinearCircuit
from hystfmu.circuit.network import Network, vector_of
from hystfmu.circuit.parts import LEAST_LEAKAGE, PARAMETERS, WOUND_CORE, Part
from hystfmu.circuit.wound import poles_port, poles_values
from hystfmu.program.material import ProgramMaterial, declare_loss_settings, loss_ports
from hystfmu.program.slots import Slots
from hystfmu.spec import MU0, Port, field_strength, flux_density

LAST_GAP = "last_gap"


def declare_network(
    slots: Slots, network: Network, materials: Sequence[ProgramMaterial], drive: str, wound: bool
) -> None:
    """`drive` is v or i if all windings have the same, and else "drive"."""

    def by_part(port: Port, parts: Sequence[Part]) -> Port:
        return replace(port, size=len(parts) if len(parts) > 1 else 0) if wound else vector_of(port, parts)

    H, B = _field_ports(network, materials)
    period, windings = network.period, network.windings
    psi, current = _typical_winding(network, H.nominal, B.nominal)
    v = by_part(Port("v", "V", "Voltage across the winding", 6 * psi / period), windings)
    i = by_part(Port("i", "A", "Current into the winding", current), windings)
    if drive == "drive":
        drives = ", ".join(f"{winding.drive} of {winding.name}" for winding in windings)
        response = Port("response", "", "The other one of each winding's v and i", size=len(windings))
        slots.add_drive(Port("drive", "", f"In V or A: {drives}", size=len(windings)), response, 1.0)
        slots.add("output", v, i)
    else:
        given, response = (v, i) if drive == "v" else (i, v)
        slots.add_drive(given, response, response.nominal / given.nominal)

    power = 0.1 * psi * current / period
    takes_B = wound and materials[0].cell.spec.drive.name == "B"
    slots.add(
        "output",
        *(by_part(port, network.limbs) for port in ((B, H) if takes_B else (H, B))),
        by_part(Port("psi", "Wb", "Flux linkage", psi), windings),
        Port("P_loss", "W", "Core loss", power),
        Port("P_copper", "W", "Loss in the resistance of the windings", power),
        *(by_part(port, network.limbs) for port in loss_ports(0.05 * H.nominal * B.nominal, period)),
    )
    if network.moving_gaps:
        pull = B.nominal**2 * max(gap.area for gap in network.moving_gaps) / (2 * MU0)
        slots.add("output", vector_of(Port("force", "N", "Pull that closes the gap", pull), network.moving_gaps))
        slots.add("memory", Port(LAST_GAP, "m", "Each moving gap after the last step", size=len(network.moving_gaps)))
    if not network.is_ring:
        slots.add("output", Port("iterations", description="Evaluations of the limbs in the last step"))

    for name, port in _parameter_ports(network, wound).items():
        slots.add("input" if name == "gap" and not wound else "parameter", port)
    if wound:
        poles = network.gaps[0].poles
        slots.add("parameter", poles_port(poles), starts=poles_values(poles))
    for material in materials:
        material.declare_settings(slots)
    declare_loss_settings(slots, period)
    for material in materials:
        material.declare_memory(slots)
    if network.fixed_gaps:
        width = sum(slots.u[name].port.width for name in gap_geometry(wound))
        slots.add("scratch", Port("gap_reluctance", size=len(network.fixed_gaps)), Port("gap_geometry", size=width))


def gap_geometry(wound: bool) -> tuple[str, ...]:
    """The parameters that decide the reluctances of the fixed gaps."""
    return ("area", "gap", "fringing", "poles") if wound else ("fixed_gap", "gap_area", "fringing")


def _parameter_ports(network: Network, wound: bool) -> dict[str, Port]:
    ports, values, windings = network.ports, network.values, len(network.windings)
    if wound:
        values["gap"] = values["fixed_gap"]
        sizes = {name: windings for name in WOUND_CORE if PARAMETERS[name].group == "windings" and windings > 1}
        names = [name for name in (*WOUND_CORE, "B_start") if name != "leakage" or windings > 1]
        ports = {name: replace(PARAMETERS[name].port, size=sizes.get(name, 0)) for name in names}
    if windings > 1 and (wound or (network.is_ring and network.windings[0].drive == "v")):
        ports["leakage"] = replace(ports["leakage"], minimum=LEAST_LEAKAGE, start=ports["leakage"].nominal)
    return {name: replace(port, nominal=abs(fmean(values[name])) or port.nominal) for name, port in ports.items()}


def _field_ports(network: Network, materials: Sequence[ProgramMaterial]) -> tuple[Port, Port]:
    """H and B, with the largest peaks of the materials' data for nominal values."""
    ports = [port for material in materials for port in (material.cell.spec.drive, material.cell.spec.response)]
    B = max((port.nominal for port in ports if port.name == "B"), default=1.0)
    H = max((port.nominal for port in ports if port.name == "H"), default=B / (MU0 * network.limbs[0].permeability))
    return field_strength(H), flux_density(B)


def _typical_winding(network: Network, H: float, B: float) -> tuple[float, float]:
    """The flux linkage and the current of a winding that takes its limb to the nominal B."""
    circuit = Circuit(network)
    inductances = LinearCircuit(circuit, dict.fromkeys(network.materials, H / B)).inductances()
    linkages = [w.turns * network.limbs[k].area * B for w, k in zip(network.windings, network.wound_limbs, strict=True)]
    return fmean(linkages), fmean(psi / inductances[w][w] for w, psi in enumerate(linkages))
