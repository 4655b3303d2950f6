"""A model wrapped for one drive: the flat interface that every engine and FMU shares.

Each graph maps two float64 rows, `u` and `s`, to one. `u` holds dt, the drive, the inputs and the parameters.
`s`, the record, holds a fault code, the outputs and the memory: the whole state of one core.

    start(u, s) -> s         the first record, for the parameters and the first drive; ignores dt and s
    step(u, s)  -> s         the record after moving to the drive in u over dt
    adopt(u, s) -> s         a first record around the cell's memory in s, which may come from another drive
    rates(u, s) -> s ++ ds   for Model Exchange: a trial step of dt from the accepted record s to the host's values
                             in its continuous slots, then the derivatives of those slots in the record's order

Column 0 of a result is 0, or the 1-based index of a message in `faults`. After a fault the rest is void, and
the caller keeps its old record.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from hystfmu.spec import TEMPERATURE, CellSpec, Port

Role = Literal["dt", "drive", "input", "derivative", "parameter", "switch", "fault", "output", "memory", "scratch"]

# While this switch is 1, leaving the data is a fault, whose message holds `spec.OUTSIDE`. See `coverage`.
STOP_OUTSIDE = "stop_outside"
# This switch takes so many trials from those that a step may spend on its pieces. See `subdivision`.
SPARED_TRIALS = "spared_trials"
# This slot is 1 after a step of Model Exchange that the FMU must not accept.
TOO_LONG = "too_long"


def limb_suffix(number: int) -> str:
    """What the slots of a network's limb end in."""
    return f"_{number + 1}"


def memory_name(port: Port) -> str:
    """The slot of a cell's state."""
    return f"memory_{port.name}"


def point_names(spec: CellSpec) -> tuple[str, ...]:
    """The slots that say where a cell stands."""
    return ("cell_x", "cell_y", "cell_slope", *map(memory_name, spec.states))


def setting_name(name: str, suffix: str) -> str:
    """The slot of a cell's variable. All limbs share one temperature."""
    return name if name == TEMPERATURE.name else name + suffix


@dataclass(frozen=True)
class Slot:
    """A variable's place in `u` or in `s`.

    Attributes:
        role: a "derivative" is an input that only `rates` reads, and a "switch" one that users never see.
            "fault", "output", "memory" and "scratch" are in `s`. A saved state does without the last.
        continuous: Model Exchange integrates this slot.
        boolean: the value is 0 or 1.
        starts: start values by element, where they differ from `port.start`.
        depends: the slots of `u` and the continuous slots that this output, or this state's derivative, reads.
    """

    port: Port
    role: Role
    offset: int
    continuous: bool = False
    boolean: bool = False
    starts: tuple[float, ...] = ()
    depends: tuple[str, ...] = ()

    @cached_property
    def name(self) -> str:
        return self.port.name

    @cached_property
    def columns(self) -> slice:
        return slice(self.offset, self.offset + self.port.width)

    @property
    def start(self) -> tuple[float, ...]:
        return self.starts or (self.port.start,) * self.port.width


@dataclass(frozen=True)
class Layout:
    """The slots of `u` and `s`. No two share a name.

    Attributes:
        digest: identifies the model file's contents.
        drive, response: slot names. The output `<drive>_applied` is the drive that the outputs belong to, and the
            output `slope` is d response/d drive over the last step (row-major for a vector).
        period: a typical period in s, for default experiments.
        no_rates: why there is no `rates` graph, or empty if there is one.
    """

    digest: str
    drive: str
    response: str
    u: tuple[Slot, ...]
    s: tuple[Slot, ...]
    faults: tuple[str, ...]
    period: float
    no_rates: str = ""
    rate_dependent: bool = False

    def __getitem__(self, name: str) -> Slot:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    @cached_property
    def _by_name(self) -> dict[str, Slot]:
        return {slot.name: slot for slot in self.u + self.s}

    def shape(self, slot: Slot) -> tuple[int, ...]:
        """That of one core's value, as users see it. The slope of vectors is a matrix."""
        side = self[self.drive].port.width
        return (slot.port.width // side, side) if slot.name == "slope" and slot.port.size else slot.port.shape

    @property
    def u_width(self) -> int:
        return self.u[-1].columns.stop

    @property
    def s_width(self) -> int:
        return self.s[-1].columns.stop

    @property
    def head_width(self) -> int:
        """The columns of the record up to its last output."""
        return max(slot.columns.stop for slot in self.s if slot.role == "output")

    @property
    def continuous(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.s if slot.continuous)

    @property
    def u_start(self) -> list[float]:
        return [value for slot in self.u for value in slot.start]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Layout":
        """The inverse of `dataclasses.asdict`."""

        def slot(each: dict[str, Any]) -> Slot:
            parsed: dict[str, Any] = {key: tuple(each[key]) for key in ("starts", "depends")}
            parsed["port"] = Port(**each["port"])
            return Slot(**each | parsed)

        parsed: dict[str, Any] = {key: tuple(map(slot, fields[key])) for key in ("u", "s")}
        parsed["faults"] = tuple(fields["faults"])
        return cls(**fields | parsed)
