"""A network's equations, printed as SPICE elements."""

from collections.abc import Mapping, Sequence
from typing import Any

from hystfmu.circuit.equations import Circuit, total
from hystfmu.circuit.network import Network
from hystfmu.fmu.spice.laws import Law
from hystfmu.fmu.spice.sheet import Sheet
from hystfmu.fmu.symbolic.symbols import Symbol

# A simulator holds the flux of coupled inductors to a share of their whole linkage. A leakage on its own would be held
# a hundred times as tightly, so it is judged against the linkage at this share of the data's peak B.
LEAKAGE_SCALE = 0.2


def wire(
    sheet: Sheet,
    circuit: Circuit,
    laws: Mapping[int, Law],
    first_fluxes: Sequence[Any],
    wound: bool,
    mmf: Symbol | None = None,
) -> list[Any]:
    """Add the loops, the limbs and the windings, or else apply `mmf` as one turn. Returns the branches' fluxes."""
    network, values = circuit.network, circuit.values
    numbers = [""] if wound else [str(k + 1) for k in range(len(network.limbs))]
    B_unit, rate_unit = _units(network, laws)
    sheet.flux_capacitance, loop_fluxes, loop_rates = B_unit / rate_unit, [], []
    for k, (loop, first) in enumerate(zip(network.loops, first_fluxes, strict=True), 1):
        area = values["area"][min(loop) if min(loop) < len(network.limbs) else 0]
        loop_fluxes.append(first + area * B_unit * sheet.voltage(f"flux{k}"))
        loop_rates.append(area * rate_unit * sheet.voltage(f"rate{k}"))
        sheet.current("0", f"flux{k}", sheet.voltage(f"rate{k}"))
    fluxes, rates = circuit.branch_fluxes(loop_fluxes), circuit.branch_fluxes(loop_rates)
    drops = [
        circuit.drop(k, flux, sheet.voltage(f"H{numbers[k]}") if k in laws else None) for k, flux in enumerate(fluxes)
    ]

    for k, number in enumerate(numbers):
        B = fluxes[k] / values["area"][k]
        sheet.signal(f"B{number}", B)
        if law := laws.get(k):
            inputs = (
                sheet.shared(f"swing_{number}", (B - law.B.start) / law.B.scale),
                sheet.shared(f"speed_{number}", rates[k] / values["area"][k] / law.rate.scale),
            )
            outputs = (each + number for each in ("H", "power_", "w_loss", "out_of_range"))
            pins = " ".join([*map(sheet.node_name, inputs), *outputs])
            sheet.lines.append(f"Xlaw{number} {pins} {law.name} T_degC={{T_degC}} t_lag={{t_lag}}")
        else:
            sheet.signal(f"H{number}", drops[k] / values["length"][k])
    powers = {k: law.p_loss.scale * sheet.voltage(f"power_{numbers[k]}") for k, law in laws.items()}
    sheet.signal("P_loss", total(values["area"][k] * values["length"][k] * power for k, power in powers.items()))
    if not wound:
        flags = total(sheet.voltage(f"out_of_range{numbers[k]}") for k in laws)
        sheet.signal("out_of_range", flags.at_most(1.0) if laws else 0.0)

    currents = [mmf] if mmf is not None else _windings(sheet, circuit, rates, wound, laws)
    for k, residual in enumerate(circuit.loop_residuals(drops, currents), 1):
        sheet.current(f"rate{k}", "0", residual / values["length"][0])
    for k, force in enumerate(circuit.forces(fluxes), 1):
        sheet.signal(f"pull{k}", force)
        sheet.lines.append(f"Eforce{k} force{k} 0 pull{k} 0 1")
    return fluxes


def winding_numbers(network: Network, wound: bool) -> list[str]:
    """What follows p, n, turns and so on in their names."""
    return [""] if wound and len(network.windings) == 1 else [str(k + 1) for k in range(len(network.windings))]


def _windings(
    sheet: Sheet, circuit: Circuit, flux_rates: Sequence[Any], wound: bool, laws: Mapping[int, Law]
) -> list[Symbol]:
    numbers = winding_numbers(circuit.network, wound)
    currents = [sheet.voltage(f"i{k}") for k in numbers]
    B = LEAKAGE_SCALE * min((law.model.spec.ranges.get("B", (0.0, 1.0))[1] for law in laws.values()), default=1.0)
    typical = circuit.linkages([B * area for area in circuit.values["area"]], [0.0] * len(numbers))
    current_rates = [current_rate(sheet, k, psi) for k, psi in zip(numbers, typical, strict=True)]
    psi_rates = circuit.linkages(flux_rates, current_rates)
    for k, i, v in zip(numbers, currents, circuit.voltages(currents, psi_rates), strict=True):
        add_winding(sheet, k, i, v)
    return currents


def current_rate(sheet: Sheet, number: str, typical_linkage: Symbol) -> Symbol:
    """di/dt, as the winding's leakage sees it."""
    return sheet.rate(f"i{number}", typical_linkage, sheet.parameter("t_leakage"))


def add_winding(sheet: Sheet, number: str, i: Symbol, v: Symbol) -> None:
    sheet.current(f"p{number}", f"n{number}", i)
    sheet.balance(f"i{number}", v - sheet.voltage(f"p{number}", f"n{number}"))


def _units(network: Network, laws: Mapping[int, Law]) -> tuple[float, float]:
    """The B and the rate that 1 V stands for in a loop."""
    B_unit = min((law.B.scale for law in laws.values()), default=1.0)
    rate_unit = max((law.rate.scale for law in laws.values()), default=1.0)
    return B_unit, rate_unit
