"""Measurements in SI units, as the readers give them and the families take them."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MAKERS_LAW, MAKERS_POINTS, MEASURED, MU0, Port

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Curve:
    """Samples in measured order. In a magnetic curve x is H in A/m, and y is B in T (never polarisation).

    Attributes:
        kind: a "loop" is one settled closed cycle. A "commutation" curve joins the tips of symmetric loops.
            A "sequence" is any other record. Its history is unknown unless it starts near the origin.
        t: the time base in s, where the file has one.
        is_test: the file marks this curve for reported figures only.
        scored: in a curve that is partly held out, the samples that no fit has seen.
        incremental: a commutation curve whose slope is the incremental permeability under each bias.
    """

    x: Array
    y: Array
    kind: Literal["loop", "commutation", "sequence"]
    magnetic: bool = True
    t: Array | None = None
    T_degC: float | None = None
    x_label: str = "H"
    y_label: str = "B"
    x_unit: str = "A/m"
    y_unit: str = "T"
    is_test: bool = False
    source: str = ""
    scored: Mask | None = None
    incremental: bool = False

    @property
    def starts_at_origin(self) -> bool:
        """Whether its first sample is near enough to zero to count as the demagnetised state."""
        return bool(abs(self.x[0]) < 0.01 * np.ptp(self.x) and abs(self.y[0]) < 0.01 * np.ptp(self.y))

    def incremental_permeability(self) -> Array:
        """At each sample of a curve that is `incremental`."""
        return np.asarray(np.gradient(self.y, self.x, edge_order=2) / MU0)

    def samples(self, which: Mask) -> "Curve":
        return replace(self, x=self.x[which], y=self.y[which], t=None if self.t is None else self.t[which])


@dataclass(frozen=True)
class Periods:
    """Steady-state rows: each has one period of B, sampled uniformly without the end point, and its loss.

    Attributes:
        B: (rows, samples) in T, less its mean. `H_dc` carries the bias.
        f, T_degC, H_dc, P: (rows,) in Hz, °C, A/m and W/m³. T_degC is NaN where the file does not say.
            P is NaN in a row that gives only `H_peak`.
        is_test: the rows that are kept for reported figures only.
        H: (rows, samples) in A/m, bias included, where it was measured.
        H_peak: (rows,) in A/m, where a table gives only that.
        ideal: B was drawn from a table's amplitude and shape, not recorded.
        B_dc: (rows,) in T, where a table gives the bias as the mean of B. `H_dc` is then 0 unless it is given too.
        from_law: the rows are samples of a maker's loss law.
    """

    B: Array
    f: Array
    T_degC: Array
    H_dc: Array
    P: Array
    is_test: Mask
    H: Array | None = None
    H_peak: Array | None = None
    ideal: bool = False
    source: str = ""
    B_dc: Array | None = None
    from_law: bool = False

    def __len__(self) -> int:
        return len(self.P)

    @property
    def amplitudes(self) -> Array:
        """Half of each row's swing of B."""
        return np.ptp(self.B, axis=1) / 2

    def are_sines(self) -> Mask:
        """Which rows have under 3% of higher harmonics."""
        harmonics = np.abs(np.fft.rfft(self.B))
        return np.asarray(np.linalg.norm(harmonics[:, 2:], axis=1) < 0.03 * harmonics[:, 1])

    def rows(self, which: Mask | NDArray[np.intp]) -> "Periods":
        if which.dtype == bool and which.all():  # a large table has no room for copies
            return self
        arrays: dict[str, Any] = {
            name: each[which] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class Datasheet:
    """A maker's figures, each as {temperature in °C: value}. `H_sat` is the field at which `B_sat` is quoted.

    Attributes:
        T_curie: the Curie point in °C.
        mu_complex, loss_factor: µ′ − jµ″, and tan δ/µ. Both are for small signals at room temperature, by
            frequency in Hz.
    """

    material: str = ""
    mu_initial: dict[float, float] = field(default_factory=dict)
    B_sat: dict[float, float] = field(default_factory=dict)
    H_sat: dict[float, float] = field(default_factory=dict)
    B_remanent: dict[float, float] = field(default_factory=dict)
    H_coercive: dict[float, float] = field(default_factory=dict)
    source: str = ""
    T_curie: float | None = None
    mu_complex: dict[float, complex] = field(default_factory=dict)
    loss_factor: dict[float, float] = field(default_factory=dict)

    def completed_by(self, other: "Datasheet") -> "Datasheet":
        """With the figures of `other` where this one has none."""
        return replace(self, **{name: value for name, value in vars(other).items() if not getattr(self, name)})


@dataclass(frozen=True)
class Measurements:
    """All that is known of one material. `notes` say what the readers assumed, for the model's card.

    Attributes:
        material_class: a key of `classes.CLASSES`, where a file or an option states it.
        thickness, resistivity: of a sheet or a tape, in m and Ω·m.
    """

    curves: tuple[Curve, ...] = ()
    periods: tuple[Periods, ...] = ()
    datasheet: Datasheet | None = None
    notes: tuple[str, ...] = ()
    material_class: str | None = None
    thickness: float | None = None
    resistivity: float | None = None

    def __bool__(self) -> bool:
        return bool(self.curves or self.periods or self.datasheet)

    def __add__(self, other: "Measurements") -> "Measurements":
        datasheet = other.datasheet or self.datasheet
        if self.datasheet and other.datasheet:
            datasheet = other.datasheet.completed_by(self.datasheet)
        return Measurements(
            self.curves + other.curves,
            self.periods + other.periods,
            datasheet,
            self.notes + other.notes,
            self.material_class or other.material_class,
            self.thickness or other.thickness,
            self.resistivity or other.resistivity,
        )

    @property
    def evidence(self) -> str:
        """The best kind that there is. A loop beside a datasheet or a table of losses is taken for the maker's."""
        recorded = any(not rows.ideal or rows.H_peak is not None for rows in self.periods)
        recorded |= any(curve.t is not None for curve in self.curves)
        loops = any(curve.kind != "commutation" for curve in self.curves)
        if recorded or (loops and not (self.periods or self.datasheet)):
            return MEASURED
        return MAKERS_LAW if self.periods and all(rows.from_law for rows in self.periods) else MAKERS_POINTS

    def describe(self) -> str:
        """What there is, and from which files."""
        kinds = Counter(curve.kind.replace("commutation", "commutation curve") for curve in self.curves)
        kinds["loss row"] = sum(int(np.isfinite(each.P).sum()) for each in self.periods)
        kinds["peak field"] = sum(int(np.isnan(each.P).sum()) for each in self.periods)
        kinds["datasheet"] = int(self.datasheet is not None)
        counts = [plural(count, kind) for kind, count in kinds.items() if count]
        sources = [each.source for each in self.curves] + [each.source for each in self.periods]
        sources += [self.datasheet.source] if self.datasheet else []
        files = list(dict.fromkeys(re.sub(r"(, .*)?$", "", short_name(source)) for source in sources if source))
        shown = ", ".join(files[:6]) + (f" and {len(files) - 6} more files" if len(files) > 6 else "")
        return ", ".join(counts) + (f" ({shown})" if files else "")

    def split(self) -> tuple["Measurements", "Measurements"]:
        """The training part and the part marked `is_test`."""

        def part(is_test: bool) -> Measurements:
            periods = (each.rows(each.is_test == is_test) for each in self.periods)
            curves = tuple(curve for curve in self.curves if curve.is_test == is_test)
            sheet = None if is_test else self.datasheet
            return replace(self, curves=curves, periods=tuple(filter(len, periods)), datasheet=sheet)

        return part(False), part(True)


def loop_area(x: Array, y: Array) -> Array:
    """∮x dy along the last axis, closed from the last sample to the first."""
    return np.sum((x + np.roll(x, -1, axis=-1)) * (np.roll(y, -1, axis=-1) - y), axis=-1) / 2


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"


def short_name(source: str) -> str:
    """A source without its folders, which a model or a report should not give away."""
    path, mark, part = source.partition(", sheet ")
    return PurePath(path).name + mark + part


def check_unit(source: str, unit: str, port: Port) -> None:
    """Other quantities than the magnetic ones keep their files' units, so those must agree with the model's."""
    if unit and port.unit and unit.casefold() != port.unit.casefold():
        raise InputError(f"{source} has {port.name} in {unit}, and the model in {port.unit}. Convert the column")
