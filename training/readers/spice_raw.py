"""The `.raw` file of a SPICE simulator's transient analysis: ngspice's or LTspice's, in text or binary."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError

_UNITS = {"time": "s", "voltage": "V", "current": "A", "device_current": "A", "subckt_current": "A"}


def is_raw(path: Path) -> bool:
    """Instruments use the suffix for plain tables too."""
    if path.suffix.lower() != ".raw" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(12).replace(b"\0", b"").startswith(b"Title:")


def raw_signals(path: Path) -> Iterator[tuple[str, NDArray[Any], str]]:
    """The name, the values and the unit of each signal."""
    data = path.read_bytes()
    encoding = "utf-16-le" if data[1] == 0 else "latin-1"
    ends = [
        (data.find(word.encode(encoding)), word)
        for word in ("\nBinary:\n", "\nValues:\n", "\nBinary:\r\n", "\nValues:\r\n")
    ]
    end, word = min((each for each in ends if each[0] >= 0), default=(0, ""))
    header, body = data[:end].decode(encoding), data[end + len(word.encode(encoding)) :]
    facts = {key.lower(): value.strip().lower() for key, value in re.findall(r"(?m)^(\w[\w. ]*):(.*)$", header)}
    variables = re.findall(r"(?m)^\s+\d+\s+(\S+)\s+(\S+)", header.rpartition("\nVariables:")[2])
    flags = facts.get("flags", "").split()
    if not variables or variables[0][1] != "time" or "complex" in flags:
        raise InputError(f"{path} does not begin with a transient analysis. Write one into a file of its own")
    if "stepped" in flags or "fastaccess" in flags:
        raise InputError(f"{path} holds stepped runs, or is converted for fast access. Export one run as text")
    points = int(facts["no. points"])
    if "Values" in word:
        words = body.decode(encoding).partition("Title:")[0].split()
        columns = list(np.array(words, float).reshape(points, 1 + len(variables)).T[1:])
    else:
        # LTspice keeps all but the time in single precision, and marks points by the sign of their time.
        single = "ltspice" in facts.get("command", "") and "double" not in flags
        record = np.dtype([("t", "<f8"), ("signals", "<f4" if single else "<f8", (len(variables) - 1,))])
        records = np.frombuffer(body, record, points)
        columns = [np.abs(records["t"]), *records["signals"].T]
    for (name, kind), values in zip(variables, columns, strict=True):
        yield name, values, _UNITS.get(kind, "")
