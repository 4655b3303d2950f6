"""The `.raw` file of a SPICE simulator's transient analysis, in text or binary. Several runs follow each other.

No library reads it here. spicelib reads all of the forms below, but is under the GPL. ltspice, spicelab, spyci and
sim-plugin-ltspice each refuse or misread most of them.
"""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError

_UNITS = {"time": "s", "voltage": "V", "current": "A", "device_current": "A", "subckt_current": "A"}


class _Plot(NamedTuple):
    """One analysis: the name and the kind of each variable, and its values."""

    variables: list[tuple[str, str]]
    columns: list[NDArray[Any]]


def is_raw(path: Path) -> bool:
    """Instruments use the suffix for plain tables too, and simulators write under any name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(8192).replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf")
    return head.startswith(b"Title:") and b"\nNo. Points:" in head


def raw_signals(path: Path) -> Iterator[tuple[str, NDArray[Any], str]]:
    """The name, the values and the unit of each signal. Binary values stay on the disk until they are used."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    runs = [plot for plot in _plots(path, data) if plot.variables[0][1] == "time"]
    if not runs:
        raise InputError(f"{path} holds no transient analysis. Simulate with .tran")
    if any(run.variables != runs[0].variables for run in runs):
        raise InputError(f"{path} holds transient analyses of different signals. Write each into a file of its own")
    for number, (name, kind) in enumerate(runs[0].variables):
        parts = [run.columns[number] for run in runs]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        # LTspice marks some points by the sign of their time.
        yield name, np.abs(values) if kind == "time" else values, _UNITS.get(kind, "")


def _plots(path: Path, data: mmap.mmap) -> Iterator[_Plot]:
    encoding = "utf-16-le" if 0 in data[:4] else "latin-1"
    title = "Title:".encode(encoding)
    binary, values, space, carriage, newline = (
        re.escape(each.encode(encoding)) for each in ("\nBinary:", "\nValues:", " ", "\r", "\n")
    )
    end_of_header = re.compile(b"(?:(%s)|%s)(?:%s|%s)*%s" % (binary, values, space, carriage, newline))
    start = data.find(title)
    while start >= 0 and (found := end_of_header.search(data, start)):
        header, body = data[start : found.start()].decode(encoding), found.end()
        names = header.rpartition("\nVariables:")[2]
        variables = [(name, kind.lower()) for name, kind in re.findall(r"(?m)^\s+\d+\s+(\S+)\s+(\S+)", names)]
        facts = dict(re.findall(r"(?m)^(\w[\w. ]*):(.*)$", header.lower()))
        points, flags = int(facts["no. points"]), facts.get("flags", "").split()
        if found[1]:
            columns, end = _binary_columns(path, data, body, title, len(variables), points, flags)
            start = data.find(title, end)
        else:
            start = data.find(title, body)
            text = data[body : start if start >= 0 else None].decode(encoding)
            columns = _text_columns(path, text, len(variables) * (2 if "complex" in flags else 1), points)
        yield _Plot(variables, columns)


def _text_columns(path: Path, text: str, count: int, points: int) -> list[NDArray[Any]]:
    """Each point begins with its index."""
    numbers = np.fromstring(text.replace(",", " "), sep=" ")
    if not 0 < points * (1 + count) == len(numbers):
        raise _miscounted(path, len(numbers) // (1 + count), points)
    return list(numbers.reshape(points, 1 + count).T[1:])


def _binary_columns(
    path: Path, data: mmap.mmap, body: int, title: bytes, count: int, points: int, flags: list[str]
) -> tuple[list[NDArray[Any]], int]:
    """The values, and where they end. Only their size tells whether all but the time are in single precision."""
    double, single = ["<f8"] * count, ["<f8"] + ["<f4"] * (count - 1)
    for kinds in [["<c16"] * count] if "complex" in flags else [double, single]:
        record = np.dtype([("", kind) for kind in kinds])
        end = body + points * record.itemsize
        following = data[end : end + 4 * len(title)].lstrip(b"\0\r\n \xff\xfe")
        if points and end <= len(data) and (following.startswith(title) or (not following and len(data) - end < 8)):
            if "fastaccess" in flags:  # one signal after the other
                records = np.frombuffer(data, np.dtype([("", kind, (points,)) for kind in kinds]), 1, body)[0]
            else:
                records = np.frombuffer(data, record, points, body)
            return [records[name] for name in record.names or ()], end
    raise _miscounted(path, (len(data) - body) // (8 * count), points)


def _miscounted(path: Path, found: int, points: int) -> InputError:
    return InputError(
        f"{path} is cut short or damaged: its header counts {points:,} points, and its size is that of {found:,}. "
        "Let the simulation finish, or copy the file again"
    )
