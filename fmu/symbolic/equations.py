"""A magnetic cell as scalar equations, from its model's graph. The Modelica and SPICE writers spell them out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.core import Core
from hystfmu.errors import ModelError
from hystfmu.fmu.symbolic.terms import Algebra, Scalar, Term, needed
from hystfmu.fmu.symbolic.unroll import unroll
from hystfmu.program.cell import CellGraph, memory_name
from hystfmu.program.coverage import out_of_range
from hystfmu.spec import TEMPERATURE, CellSpec, Port

# How much of its distance from the cell's response B makes up within one probe.
PULL = 0.25
# The memory trails by this share of the nominal B.
TRAIL = 2e-4
# The most that a memory trails, over its nominal value. It keeps a Newton iteration that is lost from overflowing.
FARTHEST = 1e6

# From the variables, the cell's inputs and its memory by name: the law, p_loss and the rates of the memory.
Form = Callable[[CellGraph, Values], list[Value]]


@dataclass(frozen=True)
class Memory:
    """One element of the cell's memory. `moved` is its value after the move of `Equations.moved`."""

    port: Port
    element: int
    value: Term
    rate: Scalar
    moved: Scalar


@dataclass(frozen=True)
class Equations:
    """x is the cell's drive and y its response: H and B in a rate-independent cell, B and H in any other.

    Attributes:
        variables: x, dx, y, T_degC and rate. The form says whose rate that is, and what `law` gives.
        moved: y after a slow move by dx to x.
    """

    spec: CellSpec
    variables: dict[str, Term]
    memory: list[Memory]
    law: Scalar
    p_loss: Scalar
    out_of_range: Scalar
    moved: Scalar


def by_drive_rate(cell: CellGraph, given: Values) -> list[Value]:
    """`rate` is dx/dt. The law gives H for a rate-dependent cell, and dB/dt for any other.

    With B as a state beside H, either can lead, and no tool has to differentiate the cell. Their integrals would
    drift apart, so B runs slower while it is ahead of the cell's response, and faster while it is behind.
    """
    rates = cell.rates(given["x"], given["rate"], given, given)
    law = rates.y
    if tangent := rates.tangent:
        ahead = PULL * (given["y"] - tangent.y) / tangent.dx
        law = given["rate"] * (law.builder.op("Sqrt", tangent.slope * tangent.slope + ahead * ahead) - ahead)
    return [law, rates.p_loss, *rates.memory.values()]


def by_flux_rate(cell: CellGraph, given: Values) -> list[Value]:
    """`rate` is dB/dt, and the law gives y.

    A rate-independent cell's memory trails after where a step to x would leave it. That needs no slope, whose steps
    would stall a Newton iteration that has no damping.
    """
    spec = cell.spec
    if spec.rate_dependent:
        return by_drive_rate(cell, given)
    still = given["x"].builder.full(0)
    point = cell.evaluate(given["x"], still, still, given, given)
    per_second = abs(given["rate"]) / (TRAIL * spec.response.nominal)
    bounds = {memory_name(port): FARTHEST * port.nominal for port in spec.states}
    lags = ((point[key] - given[key]).at_least(-bound).at_most(bound) for key, bound in bounds.items())
    return [point["cell_y"], per_second * point["loss"], *(per_second * lag for lag in lags)]


def _slow_move(cell: CellGraph, given: Values) -> list[Value]:
    spec, g = cell.spec, given["x"].builder
    point = cell.advance(given["x"], given["dx"], g.full(spec.settle or spec.period), given, cell.origin(g) | given)
    return [point["cell_y"], *(point[memory_name(port)] for port in spec.states)]


def _beyond(cell: CellGraph, given: Values) -> list[Value]:
    spec = cell.spec
    values = given | {spec.drive.name: given["x"], spec.response.name: given["y"], "rate": abs(given["rate"])}
    return [out_of_range(given["x"].builder, spec, values)]


def core_equations(core: Core, form: Form) -> Equations:
    """Inputs and parameters of the cell, other than the temperature, are fixed at the values that `core` has."""
    cell, algebra = CellGraph(core.model), Algebra()
    spec = cell.spec
    variables = {name: algebra.variable(name) for name in ("x", "dx", "y", TEMPERATURE.name, "rate")}
    elements = [(port, k) for port in spec.states for k in range(port.width)]
    stored = {(port, k): algebra.variable(f"{memory_name(port)}[{k}]") for port, k in elements}
    inputs: dict[str, list[Scalar]] = {name: [term] for name, term in variables.items()}
    inputs |= {memory_name(port): [stored[port, k] for k in range(port.width)] for port in spec.states}
    for port in spec.inputs + spec.parameters:
        if port.name != TEMPERATURE.name:
            if port.name in inputs:
                raise ModelError(f"the model's variable {port.name} has a name that the equations need: rename it")
            inputs[port.name] = np.atleast_1d(core.parameters[port.name]).tolist()

    def unrolled(results: Form) -> list[Scalar]:
        g = Builder()
        given = {name: g.input(name, len(values)) for name, values in inputs.items()}
        return unroll(g.finish(out=g.concat(results(cell, given))).graph, algebra, inputs)

    (law, p_loss, *rates), (moved, *after), (beyond,) = map(unrolled, (form, _slow_move, _beyond))
    memory = [Memory(*key, stored[key], *own) for key, *own in zip(elements, rates, after, strict=True)]
    return Equations(spec, variables, _effective(memory, [law, p_loss, moved]), law, p_loss, beyond, moved)


def _effective(memory: list[Memory], results: list[Scalar]) -> list[Memory]:
    """The elements on which the results depend. Padding is not among them."""
    kept: list[Memory] = []
    while True:
        read = set(needed([*results, *(each.rate for each in kept), *(each.moved for each in kept)]))
        found = [each for each in memory if each.value in read]
        if len(found) == len(kept):
            return kept
        kept = found
