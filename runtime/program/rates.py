"""The `rates` graph for Model Exchange: the whole memory is continuous state, which the host's solver owns.

Trial evaluations and rejected steps therefore cannot touch it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from onnx import ModelProto

from hystfmu.compiler.builder import Builder, Value, Values
from hystfmu.program.cell import memory_name
from hystfmu.program.coverage import out_of_range
from hystfmu.program.drives import Direct, Drive
from hystfmu.program.moves import TOLERANCE
from hystfmu.program.slots import Slots
from hystfmu.program.solver import Trial, find_root
from hystfmu.program.winding import Coil, Winding
from hystfmu.spec import Port

# psi/(turns·area) is in tesla, so one nominal value fits a bead and a power transformer.
LINKED = "linked_flux"
TRACKED = "tracked_drive"


def why_not(drive: Drive) -> str:
    """Why this model and drive have no differential equation, or nothing if they have one."""
    if drive.spec.probe is None:
        return f"the family {drive.spec.family} advances in discrete ticks, which have no rates"
    if drive.spec.drive.size:
        return "a vector model has no rates"
    if isinstance(drive, Winding) and drive.size and drive.name == "i":
        return "a transformer has rates only under the drive v"
    return ""


def _needs_derivative(drive: Drive) -> bool:
    """A rate-dependent cell finds its own rate from its response. Otherwise the drive's rate must be given."""
    return drive.name == drive.x if drive.spec.rate_dependent else drive.name != "v"


def declare(drive: Drive, slots: Slots) -> None:
    spec = drive.spec
    states = [*map(memory_name, spec.states), *(("w_loss", "w_in", "p_loss_avg") if spec.magnetic else ())]
    if _needs_derivative(drive):
        port = slots.u[drive.name].port
        unit = "A/(m.s)" if port.unit == "A/m" else f"{port.unit or 1}/s"
        about = f"Time derivative of {port.name}, for Model Exchange. At 0 it is estimated, with the lag t_track"
        slots.add("derivative", Port(f"der_{port.name}", unit, about, 6 * port.nominal / spec.period))
        lag = 1e-3 * spec.period
        about = f"Time in which Model Exchange makes up for a missing or wrong der_{port.name}"
        slots.add("parameter", Port("t_track", "s", about, lag, lag, minimum=1e-18))
        slots.add("memory", replace(port, name=TRACKED, description=f"The integral of der_{port.name}, as corrected"))
        states.append(TRACKED)
    elif drive.name == "v":
        assert isinstance(drive, Winding)
        slots.add("memory", replace(slots.s["B"].port, name=LINKED, description="psi/(turns·area)", size=drive.size))
        states += [LINKED, *["cell_x"] * bool(spec.rate_dependent and drive.size)]
    else:
        states.append("cell_x")
    for name in states:
        slots.change(name, continuous=True)


def first_states(drive: Drive, u: Values, record: Values) -> Values:
    """The start values of the slots that only Model Exchange uses."""
    linked = {LINKED: record["psi"] / (u["turns"] * u["area"])} if drive.name == "v" else {}
    return linked | {TRACKED: u[drive.name]}


@dataclass
class _Instant:
    """One evaluation. Each method solves one kind of circuit for the cell's drive `x` and its rate."""

    g: Builder
    drive: Drive
    u: Values
    s: Values

    def __post_init__(self) -> None:
        self.cell, self.spec = self.drive.cell, self.drive.spec
        self.derivatives: Values = {}
        self.solved = self.g.full(1) > 0

    def _root(self, attempt: Callable[[Value], Trial], scale: float, size: Value) -> Value:
        root = find_root(attempt, self.g.full(0), {}, scale=scale, tolerance=0.01 * TOLERANCE * size, exact_slope=False)
        self.solved = root.found
        return root.z

    def tracked_rate(self) -> Value:
        """The given derivative, corrected so that its integral follows the drive. A host may leave it at zero."""
        name = self.drive.name
        rate = self.u[f"der_{name}"] + (self.u[name] - self.s[TRACKED]) / self.u["t_track"]
        self.derivatives[TRACKED] = rate
        return rate

    def position(self, weights: Values, total: Value) -> Value:
        """Where a rate-independent cell has a·x + b·y = total."""
        a, b = weights[self.drive.x], weights[self.drive.y]
        x_size, y_size = self.spec.drive.nominal, self.spec.response.nominal

        def attempt(x: Value) -> Trial:
            residual = a * x + b * self.cell.response(x, self.u, self.s) - total
            return Trial(residual, a + b * (20 * y_size / x_size), {})

        return self._root(attempt, x_size, a * x_size + b * y_size + abs(total))

    def speed(self, x: Value, a: Value, b: Value, total: Value) -> Value:
        """The rate at which a rate-dependent cell has a·rate + b·y = total."""
        rate_size, y_size = 6 * self.spec.drive.nominal / self.spec.period, self.spec.response.nominal

        def attempt(rate: Value) -> Trial:
            residual = a * rate + b * self.cell.rates(x, rate, self.u, self.s).y - total
            return Trial(residual, a + b * (0.01 * y_size / rate_size), {})

        return self._root(attempt, rate_size, a * rate_size + b * y_size + abs(total))


def _rate_independent(now: _Instant) -> tuple[Value, Value]:
    """Every drive is a load line that moves at a known rate."""
    g, drive, u = now.g, now.drive, now.u
    if isinstance(drive, Direct):
        if drive.natural:
            return u[drive.name], now.tracked_rate()
        weights = drive.weights(g)
        x, total_rate = now.position(weights, u[drive.name]), now.tracked_rate()
    elif drive.name == "i":
        coil, weights = Coil.of(u), drive.unexcited(g, u)
        x, total_rate = now.position(weights, coil.N * u["i"]), coil.N * now.tracked_rate()
    else:
        assert isinstance(drive, Winding)
        coil, linked = Coil.of(u), now.s[LINKED]
        pull = coil.N * coil.N * coil.A / coil.L if drive.size else g.full(1)
        weights = {"H": coil.length, "B": coil.gap + pull.sum()} if drive.size else {"H": g.full(0), "B": pull}
        x = now.position(weights, (pull * linked).sum())
        total_rate = (pull * _linked_rate(now, {drive.x: x, drive.y: now.cell.response(x, u, now.s)})).sum()
    direction = (total_rate < 0).choose(-1, 1)
    tangent = now.cell.rates(x, direction, u, now.s).tangent
    assert tangent is not None
    return x, total_rate / (weights[drive.x] + weights[drive.y] * abs(tangent.slope))


def _rate_dependent(now: _Instant) -> tuple[Value, Value]:
    """The cell's drive is a state, and the circuit sets its rate."""
    g, drive, u = now.g, now.drive, now.u
    x, zero, one = now.s["cell_x"], g.full(0), g.full(1)
    if isinstance(drive, Direct):
        if drive.natural:
            return u[drive.name], now.tracked_rate()
        rate = now.speed(x, zero, one, u[drive.name])
    else:
        assert isinstance(drive, Winding)
        coil = Coil.of(u)
        if drive.name == "v" and not drive.size:
            x, drop = now.s[LINKED], coil.R / coil.N
            return x, now.speed(x, coil.N * coil.A, drop * coil.length, u["v"] - drop * coil.gap * x)
        i = u["i"] if drive.name == "i" else _current(now, {"B": x})
        rate = now.speed(x, zero, coil.length, (coil.N * i).sum() - coil.gap * x)
    now.derivatives["cell_x"] = rate
    return x, rate


def _current(now: _Instant, field: Values) -> Value:
    coil, linked = Coil.of(now.u), now.s[LINKED]
    return coil.N * coil.A * (linked - field["B"]) / coil.L if linked.width > 1 else coil.mmf(field) / coil.N


def _linked_rate(now: _Instant, field: Values) -> Value:
    coil = Coil.of(now.u)
    return (now.u["v"] - coil.R * _current(now, field)) / (coil.N * coil.A)


def rates_graph(drive: Drive, slots: Slots) -> ModelProto:
    """Also notes in the slots what each output and derivative depends on."""
    spec = drive.spec
    g, u, s = slots.open()
    now = _Instant(g, drive, u, s)
    x, x_rate = (_rate_dependent if spec.rate_dependent else _rate_independent)(now)
    rates = drive.cell.rates(x, x_rate, u, s)
    field = {drive.x: x, drive.y: rates.y}
    derivatives, outputs = now.derivatives | rates.memory, dict(field)
    outputs["out_of_range"] = out_of_range(g, spec, u | field | ({"rate": abs(x_rate)} if spec.rate_dependent else {}))
    if spec.magnetic:
        B_rate = x_rate if drive.x == "B" or not rates.tangent else x_rate * rates.tangent.slope
        outputs |= {"p_loss": rates.p_loss} | drive.loss_outputs(u, rates.p_loss)
        derivatives |= {"w_loss": rates.p_loss, "w_in": field["H"] * B_rate}
        derivatives["p_loss_avg"] = (rates.p_loss - s["p_loss_avg"]) / u["t_avg"]
        if isinstance(drive, Winding):
            coil = Coil.of(u)
            if drive.name == "v":
                i, derivatives[LINKED] = _current(now, field), _linked_rate(now, field)
                outputs |= {"i": i, "psi": coil.N * coil.A * s[LINKED]}
            else:
                i = u["i"]
                outputs |= {"v": coil.R * i + coil.N * coil.A * B_rate, "psi": coil.psi(field["B"], i)}
            outputs["P_copper"] = (coil.R * i * i).sum()
    outputs[f"{drive.name}_applied"] = u[drive.name]
    states = {name: s[name] for name, slot in slots.s.items() if slot.continuous}
    record = {name: g.full(0, slot.port.width) for name, slot in slots.s.items()} | outputs | states
    for name, slot in list(slots.s.items()):
        if slot.role == "output":
            slots.change(name, depends=g.sources(record[name], u | states))
        if slot.continuous:
            slots.change(name, rate_depends=g.sources(derivatives[name], u | states))
    faults = [
        *slots.unfit(u, "drive", "input", "derivative"),
        (~now.solved, f"the model cannot reach this value of {drive.name}"),
    ]
    return slots.close(g, record, faults, (derivatives[name] for name in states))
