"""Reads the record that `hystfmu loss` is given: its time, and B or a winding's voltage and currents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.training.readers.table import Column, Table
from hystfmu.training.readers.units import is_plain_name

_SIGNALS = ("B", "v", "i")


@dataclass(frozen=True)
class Waveform:
    """`T_degC` is the file's column of temperatures, if it has one. `other_currents` were not chosen."""

    t: Array
    B: Array | None
    v: Array | None
    currents: list[Array]
    T_degC: Array | None
    other_currents: tuple[str, ...]


def read_waveform(table: Table, B_name: str | None, current_names: Sequence[str], windings: int) -> Waveform:
    """The table's options name the voltage and the first current, or with `x` whatever its heading says it is."""
    table.check_chosen()
    found = _chosen(table, B_name, current_names) or _all_signals(table, windings)
    if "B" in found:
        found = {"B": found["B"]}
    for quantity in ("v", "i") if "B" not in found else ():
        plain = [each for each in table.columns if each.quantity == quantity and is_plain_name(each.name)]
        found |= {quantity: plain} if len(plain) == 1 and quantity not in found else {}
    return Waveform(
        table.record_times(),
        table.flux_density(found["B"][0]) if "B" in found else None,
        table.si(found["v"][0], "V") if "v" in found else None,
        [table.si(column, "A") for column in found.get("i", ())],
        table.temperatures() if table.find("T_degC") else None,
        tuple(each.name for each in table.columns if each.quantity == "i" and each not in found.get("i", ())),
    )


def _chosen(table: Table, B_name: str | None, current_names: Sequence[str]) -> dict[str, list[Column]]:
    options = table.options
    names: dict[str, Sequence[str | int | None]] = {"B": [B_name], "v": [options.v], "i": current_names}
    found = {
        quantity: [table.chosen(quantity, name) for name in each if name is not None]
        for quantity, each in names.items()
    }
    if options.x is not None:
        column = table.chosen("x", options.x)
        if column.quantity not in _SIGNALS:
            raise InputError(f"{table.source}: cannot tell what {column.name} is. Choose it with --B, --v or --i")
        found[str(column.quantity)].insert(0, column)
    if found["B"] and (found["v"] or found["i"]):
        raise InputError("B is the flux itself: give either it, or the winding's --v and --i")
    return {quantity: columns for quantity, columns in found.items() if columns}


def _all_signals(table: Table, windings: int) -> dict[str, list[Column]]:
    found = {quantity: [each for each in table.columns if each.quantity == quantity] for quantity in _SIGNALS}
    numbered = [each for number in range(windings) if (each := table.named(f"i{number + 1}"))]
    if len(found["B"]) == 1:
        return {"B": found["B"]}
    if windings > 1 and len(numbered) == windings:
        return {"i": numbered} | ({"v": [first]} if (first := table.named("v1")) else {})
    if not any(found.values()) or np.max([len(each) for each in found.values()]) > 1:
        raise InputError(
            f"{table.source}: cannot tell which columns are the core's ({table.headings}). Choose its flux density "
            "with --B, or the winding's voltage with --v, its current with --i, or both"
        )
    return {quantity: columns for quantity, columns in found.items() if columns}
