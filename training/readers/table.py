"""Named columns from any kind of file. Only a column that is used is converted, and so checked."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.training.data_options import DataOptions, flag
from hystfmu.training.readers import conditions, numbers, units

FLUXES = ("B_peak", "J_peak", "B_pp", "B", "J")
_CONDITIONS = ("f", "T_degC", "H_dc")
_NAMED_BY_OPTION = ("t", "v", "i")
# A unit alone cannot tell H from a bias or a coercivity, nor B from a remanence.
_KNOWN_BY_UNIT = ("t", "v", "i", "f", "T_degC")
_BETWEEN_NODES = re.compile(r"(?i)v\(([^(),]+)(?:,|\)-v\()([^(),]+)\)")
_MOST_HEADINGS, _MOST_UNUSED = 24, 6
# An oscilloscope gives every channel in volts.
_AS_CURRENT = {"V": "A", "volt": "A", "volts": "A", "mV": "mA"}


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` are text from a row-based file, or a stored array that may hold a waveform per row.

    `number` is its place in the file, where columns before it have been dropped.
    """

    name: str
    unit: str
    cells: pl.Series | NDArray[Any]
    quantity: str | None = None
    scale: float = 1.0
    number: int | None = None

    @classmethod
    def headed(cls, header: str, cells: pl.Series | NDArray[Any], unit: str = "") -> "Column":
        # Where the unit is known, V(mv) is the voltage of a node.
        name, own_unit = (header, "") if unit and units.is_probe(header) else units.split_header(header)
        return cls(name, own_unit or unit, cells, units.quantity_of(name, own_unit or unit))

    @classmethod
    def of_condition(cls, quantity: str, values: Array) -> "Column":
        """From values in SI units and °C that headings or titles state."""
        return cls(quantity, units.dimension_of(quantity), values, quantity)

    @property
    def is_headless(self) -> bool:
        return self.name.startswith("column ")

    @property
    def is_matrix(self) -> bool:
        return len(self.cells.shape) > 1

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which cells of a column of text hold something."""
        return pl.Series(self.cells).str.contains(r"\S").fill_null(False).to_numpy()

    @property
    def key(self) -> str:
        """How an option can name this column."""
        known = self.quantity and self.quantity == units.quantity_of(self.name, self.unit)
        return str(self.quantity) if known else re.sub(r"\W+", "_", self.name)

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(eq=False)
class Table:
    """One table of a file.

    Attributes:
        rows: each row's number in the file.
        decimal: the decimal mark, or empty if the file's first rows leave it open.
        titles: the lines above the headings.
        assumed: the unit of each column that was used without one.
        used: the columns whose values were asked for.
        matched_keys: the keys of `options.unit`, `scale` and `where` that named a column here.
        resampled: the rows are no longer the file's own.
        remarks: what else the reading assumed.
    """

    source: str
    columns: list[Column]
    rows: NDArray[np.int64]
    options: DataOptions
    decimal: str = "."
    titles: tuple[str, ...] = ()
    assumed: dict[str, str] = field(default_factory=dict)
    used: set[Column] = field(default_factory=set)
    matched_keys: set[str] = field(default_factory=set)
    resampled: bool = False
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.columns = [self._with_options(number, column) for number, column in self._numbered()]
        for name in (self.options.x, self.options.v):
            self._add_voltage_between_nodes(str(name).replace(" ", ""))
        self._name_by_units()

    def __len__(self) -> int:
        return len(self.rows)

    def rebuilt(self, columns: list[Column], rows: NDArray[np.int64]) -> "Table":
        return replace(self, columns=columns, rows=rows, used=set(), remarks=list(self.remarks))

    def at_rows(self, column: Column, indices: NDArray[np.intp]) -> Column:
        """A column that has one value for all rows keeps it."""
        return replace(column, cells=column.cells[indices]) if len(column.cells) == len(self) else column

    def keep_rows(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> None:
        """Those that `keep` marks, or those that it lists, in its order."""
        indices = np.arange(len(self))[keep]
        self.replace_columns(self.at_rows(column, indices) for column in self.columns)
        self.rows = self.rows[keep]

    def replace_columns(self, successors: Iterable[Column]) -> None:
        """One for each column. It counts as used if that did."""
        new = dict(zip(self.columns, successors, strict=True))
        self.columns, self.used = list(new.values()), {new[column] for column in self.used if column in new}

    def _name_by_units(self) -> None:
        """The only column in a quantity's unit is that quantity, whatever its name."""
        for quantity in _KNOWN_BY_UNIT:
            alike = [k for k, column in enumerate(self.columns) if units.unit_of(quantity, column.unit)]
            taken = quantity in (column.quantity for column in self.columns)
            if len(alike) == 1 and not (taken or self.columns[alike[0]].quantity):
                self.columns[alike[0]] = replace(self.columns[alike[0]], quantity=quantity)
        densities = [k for k, column in enumerate(self.columns) if units.is_loss_density(column.unit)]
        if len(densities) == 1 and not {"P", "H", "t"} & {column.quantity for column in self.columns}:
            only = self.columns[densities[0]]
            self.columns[densities[0]] = only if conditions.in_heading(only.name) else replace(only, quantity="P")

    def _numbered(self) -> list[tuple[int | None, Column]]:
        """Each column's number from 1. A number that is a heading, as of a scope's channel, means that heading."""
        names = {column.name for column in self.columns}
        places = [column.number or k for k, column in enumerate(self.columns, 1)]
        return [(None if str(k) in names else k, column) for k, column in zip(places, self.columns, strict=True)]

    def _with_options(self, number: int | None, column: Column) -> Column:
        """The column with the role, unit and scale that the options give it."""
        roles = [role for role in ("x", "y", *_NAMED_BY_OPTION) if _means(getattr(self.options, role), number, column)]
        if {"v", "i"} <= set(roles):
            raise InputError(f"{self.source}: --v and --i both mean the column headed {column.name}")
        quantity = None if column.quantity in self._chosen() else column.quantity
        quantity = next((role for role in roles if role in _NAMED_BY_OPTION), quantity)

        def chosen_for_column(choices: Mapping[str, Any], otherwise: Any) -> Any:
            # Only letter case tells the time t from the temperature T.
            exact = (quantity, column.name, *roles)
            keys = [key for key in choices if key in exact or (key not in ("t", "T") and _means(key, number, column))]
            self.matched_keys.update(keys)
            return choices[keys[0]] if keys else otherwise

        unit, scale = chosen_for_column(self.options.unit, column.unit), chosen_for_column(self.options.scale, 1.0)
        if "i" in roles and (amperes := _AS_CURRENT.get(units.known_unit(unit, "V") or "")):
            unit = amperes
            if scale == 1:
                self.remarks.append(f"1 V on {column.name} was taken as 1 A. If the probe differs, give --scale i=X.")
        if quantity == column.quantity and quantity in ("t", "T_degC") and not roles:
            quantity = units.quantity_of(column.name, unit)
        return replace(column, quantity=quantity, unit=unit, scale=scale)

    def _add_voltage_between_nodes(self, name: str) -> None:
        """A simulator saves the voltage of each node. V(a,b) is V(a) − V(b), and node 0 is the ground."""
        nodes = _BETWEEN_NODES.fullmatch(name)
        if not nodes or self.named(name):
            return
        signs = {node: sign for node, sign in zip(nodes.groups(), (1, -1), strict=True) if node != "0"}
        found = {self.named(f"V({node})") or self.named(node): sign for node, sign in signs.items()}
        if found and None not in found:
            values = np.sum([sign * self.si(column, "V") for column, sign in found.items() if column], axis=0)
            self.columns.append(self._with_options(len(self.columns) + 1, Column(name, "V", values, "v")))

    def _chosen(self) -> list[str]:
        return [role for role in _NAMED_BY_OPTION if getattr(self.options, role) is not None]

    def check_chosen(self) -> None:
        for role in ("x", "y", *_NAMED_BY_OPTION):
            if (name := getattr(self.options, role)) is not None:
                self.chosen(role, name)

    def chosen(self, option: str, name: str | int) -> Column:
        if not (column := self.named(name)):
            raise InputError(f"{self.source}: --{option} {name} names no column. There are {self.headings}")
        return column

    def error(self, index: int | None, message: str) -> InputError:
        """An error about the row at `index`, or about all rows."""
        first, last = (self.rows[0], self.rows[-1]) if index is None else (self.rows[index],) * 2
        where = f"row {first}" if first == last else f"rows {first}–{last}"
        return InputError(f"{self.source}, {where}: {message}")

    def require(self, good: NDArray[np.bool_], message: str) -> None:
        if not good.all():
            raise self.error(int(np.argmin(good)), message)

    @property
    def headings(self) -> str:
        shown = [f"{column.number or k}: {column.heading}" for k, column in enumerate(self.columns[:_MOST_HEADINGS], 1)]
        return ", ".join(shown) + (", …" if len(self.columns) > len(shown) else "")

    def notes(self) -> tuple[str, ...]:
        """What was assumed or left out, so that no reading is silent."""
        unused = [column.name for column in self.columns if column not in self.used and not self.is_empty(column)]
        notes = list(self.remarks)
        for name in _CONDITIONS:
            if getattr(self.options, name) is not None and any(column.quantity == name for column in self.used):
                notes.append(f"The values of {name} that a file holds were taken, and not {flag(name)}.")
        if assumed := ", ".join(f"{name} in {unit}" for name, unit in self.assumed.items()):
            notes.append(f"Units were assumed: {assumed}.")
        if unused:
            more = f" and {len(unused) - _MOST_UNUSED} more" if len(unused) > _MOST_UNUSED else ""
            notes.append(f"Columns that were not used: {', '.join(unused[:_MOST_UNUSED])}{more}.")
        return tuple(notes)

    def named(self, name: str | int) -> Column | None:
        found = [column for number, column in self._numbered() if _means(name, number, column)]
        exact = [column for column in found if name in (column.name, column.heading)]
        return self._only(exact or found, str(name))

    def find(self, *quantities: str) -> Column | None:
        """The column of the first of these quantities that the table has. It may be there again in other units."""
        for quantity in quantities:
            if found := [column for column in self.columns if column.quantity == quantity]:
                return found[0] if len(found) == 1 or self._are_conversions(found) else self._only(found, quantity)
        return None

    def _are_conversions(self, columns: list[Column]) -> bool:
        """Whether columns of one name hold the same values, each in a unit of its own."""
        if len({units.plain(each.name) for each in columns}) > 1 or len({each.unit for each in columns}) < len(columns):
            return False
        first, *others = (self.si(column, allow_empty=True) for column in columns)
        rounding = 0.01 * np.nanmax(np.abs(first), initial=0.0)
        return all(np.allclose(first, each, atol=rounding, equal_nan=True) for each in others)

    def _only(self, found: list[Column], what: str) -> Column | None:
        if len(found) > 1:
            both = " and ".join(repr(column.heading) for column in found[:2])
            cure = f"Choose one with --{what}" if what in _NAMED_BY_OPTION else "Rename or remove one"
            raise InputError(f"{self.source}: the columns {both} could both be {what}. {cure}")
        return found[0] if found else None

    def is_empty(self, column: Column) -> bool:
        return isinstance(column.cells, pl.Series) and not column.filled.any()

    def _use(self, column: Column, waveforms: bool) -> None:
        if len(column.cells.shape) > 1 + waveforms:
            each = "waveform" if waveforms else "value"
            raise InputError(f"{self.source}: {column.name} has the shape {column.cells.shape}. Give a {each} to a row")
        if len(column.cells) not in (1, len(self)):
            problem = f"{column.name} has {len(column.cells)} rows, not {len(self)}"
            raise InputError(f"{self.source}: {problem}. Give each quantity one value for every row")
        self.used.add(column)

    def text(self, column: Column) -> NDArray[np.str_]:
        self._use(column, waveforms=False)
        cells = column.cells
        return np.char.strip(np.asarray(cells.fill_null("") if isinstance(cells, pl.Series) else cells).astype(str))

    def numbers(self, column: Column, allow_empty: bool = False, waveforms: bool = False) -> Array:
        """The values as written, one entry per row."""
        self._use(column, waveforms)
        if isinstance(column.cells, pl.Series):
            values = numbers.parse(column.cells, self.decimal or self._mark_of(column.cells)).to_numpy()
        elif column.cells.dtype.kind in "biuf":
            values = np.atleast_1d(column.cells).astype(float)
        else:
            raise InputError(f"{self.source}: {column.name} holds {column.cells.dtype}, not real numbers")
        bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if allow_empty and bad.any():
            bad &= self.text(column) != ""
        if bad.any():
            index = int(bad.argmax())
            cell = (column.cells[index] or "").strip()[:40] if isinstance(column.cells, pl.Series) else "NaN"
            problem = f"holds {cell!r}, which is no finite number" if cell else "has a gap"
            raise self.error(index, f"{column.name} {problem}. Fill in the value, or delete the row")
        values = values if column.scale == 1 else values * column.scale
        return values if len(values) == len(self) else np.repeat(values, len(self), axis=0)

    def _mark_of(self, cells: pl.Series) -> str:
        marked = cells.str.contains(r"^[-+−\d\s]*[.,]\d").arg_true()
        mark = numbers.decimal_mark(cells.gather(marked.head(1000)))
        if len(marked) and not mark:
            problem = f"the mark in {cells[marked[0]].strip()} may stand before decimals or between thousands"
            raise self.error(marked[0], f"{problem}. Give the decimal mark: --decimal . or --decimal ,")
        return mark or "."

    def si(self, column: Column, dimension: str = "", waveforms: bool = False, allow_empty: bool = False) -> Array:
        """The values in SI units and °C."""
        dimension = dimension or units.dimension_of(column.quantity or "")
        unit = units.known_unit(column.unit or dimension, dimension)
        if unit is None and units.node_of(column.name) and column.unit == "V":
            unit = self.assumed[column.name] = dimension  # SPICE carries any quantity as a node's voltage
        if unit is None:
            raise InputError(
                f"{self.source}: {column.name} cannot be in {column.unit!r}. "
                f"Give one of {units.units_of(dimension)} with --unit {column.key}=UNIT"
            )
        if not column.unit and dimension != "1":
            self.assumed[column.name] = dimension
        scale, offset = units.scale_and_offset(unit, dimension)
        if unit in units.PER_MASS:
            scale *= self._density(column)
        elif dimension == "W/m³" and unit in units.OF_THE_CORE:
            if not (self.options.area and self.options.length):
                raise InputError(f"{self.source}: {column.name} is a whole core's loss. Give its --area and --length")
            scale /= self.options.area * self.options.length
        return self.numbers(column, allow_empty, waveforms) * scale + offset

    def _density(self, per_kg: Column) -> float:
        column, density = self.find("density"), self.options.density
        if column is not None:
            values = self.si(column)
            self.require(values == values[0], "the density changes. Keep one material to a table")
            density = float(values[0])
        if density is None:
            raise InputError(f"{self.source}: {per_kg.name} is per kg. Give the density in kg/m³ with --density")
        if not 1000 < density < 20000:
            raise InputError(
                f"{'the ' if column else '--'}density {density:g} is implausible. Give it in kg/m³: 7650 for steel"
            )
        return density

    def implausible(self, column: Column, index: int | None, why: str, other_cure: str = "") -> InputError:
        return self.error(index, f"{why}. Give the unit of {column.name} with --unit {column.key}=UNIT{other_cure}")

    def flux_density(self, column: Column, waveforms: bool = False) -> Array:
        B = self.si(column, "T", waveforms)
        peaks = np.abs(B).reshape(len(B), -1).max(axis=1)
        if peaks.max() > 5:
            why = f"{column.name} reaches {peaks.max():.4g} T, which no core does"
            raise self.implausible(column, int(peaks.argmax()), why, ", or check whether two columns are swapped")
        return B

    def temperatures(self) -> Array:
        """In °C, and NaN if neither the file nor the options say."""
        column = self.find("T_degC")
        if column is None:
            return np.full(len(self), np.nan if self.options.T_degC is None else self.options.T_degC)
        T = self.si(column)
        if T.min() <= -273.15 or (T.min() > 220 and not column.unit):
            raise self.implausible(column, int(T.argmin()), f"a temperature of {T.min():g} °C is implausible")
        if column.heading == "T" and len(T) > 8 and not self.find("t") and (np.diff(T) > 0).all():
            raise self.implausible(column, None, "T rises like a time", ", or name it with --t T")
        return T

    def times(self, after: float = -np.inf, may_rest: bool = False, restarts: Sequence[int] = ()) -> Array | None:
        """The time column in s, which must rise from `after` on, but at the rows where it `restarts`."""
        column = self.find("t")
        if column is None:
            return None
        t = self.si(column)
        steps = np.diff(t, prepend=after)
        steps[list(restarts)] = np.inf
        self.require(steps >= 0, "time runs backwards. Sort the rows, or choose one of several runs with --where run=1")
        if not may_rest:
            self.require(steps > 0, "time stands still. Delete the repeated row, or save the time with more digits")
        return t

    def record_times(self) -> Array:
        """Of a record that must have times. An instant may come twice, as at a simulator's event."""
        t, dt = self.times(may_rest=True), self.options.dt
        if t is not None:
            if dt is not None:
                self.remarks.append("The file's own times were taken, and not --dt.")
            return t
        if dt is None:
            cure = "Name its column with --t, or give the step with --dt"
            raise InputError(f"{self.source} has no time ({self.headings}). {cure}")
        return np.arange(len(self), dtype=float) * dt


def check_option_keys(tables: list[Table]) -> None:
    """Refuse a unit, a scale or a choice of rows that went to no column of any table."""
    for table in tables[:1]:
        for option, choices in ((name, getattr(table.options, name)) for name in ("unit", "scale", "where")):
            for key in choices.keys() - set().union(*(each.matched_keys for each in tables)):
                raise InputError(f"--{option} {key}={choices[key]} names no column. There are {table.headings}")


def _means(name: str | int | None, number: int | None, column: Column) -> bool:
    if name is None:
        return False
    return str(name) == str(number) or any(units.same_name(str(name), each) for each in (column.name, column.heading))
