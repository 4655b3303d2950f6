"""A core's saved state. Values go by name, so that a state outlives changes to the layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hystfmu.errors import InputError
from hystfmu.files import StrPath, replacing
from hystfmu.program.layout import Layout, Slot

FORMAT_VERSION = 1


def saved_slots(layout: Layout) -> list[Slot]:
    return [slot for slot in layout.s if slot.role in ("output", "memory")]


@dataclass(frozen=True, eq=False)
class State:
    """The outputs and the memory of one core or of a batch, each as (cores, width). Parameters are not in it."""

    digest: str
    drive: str
    values: dict[str, np.ndarray]

    @classmethod
    def of(cls, layout: Layout, records: np.ndarray) -> "State":
        return cls(
            layout.digest, layout.drive, {slot.name: records[:, slot.columns].copy() for slot in saved_slots(layout)}
        )

    def records(self, layout: Layout, cores: int, slots: list[Slot]) -> np.ndarray:
        """These slots' values as records. One core's state may fill a whole batch."""
        if self.digest != layout.digest:
            raise InputError("this state belongs to another model")
        records = np.zeros((cores, layout.s_width))
        for slot in slots:
            # Earlier releases followed no cycles, trends or gaps. That memory starts at zero.
            if slot.name in self.values or not slot.name.startswith(("cycle_", "trend_", "last_gap")):
                records[:, slot.columns] = self.checked(slot.name, cores, slot.port.width)
        return records

    def checked(self, name: str, cores: int, width: int) -> np.ndarray:
        """A value that fits so many cores, as one row for all or a row for each."""
        value = self.values.get(name)
        if value is None or value.shape not in ((1, width), (cores, width)):
            found = "lacks it" if value is None else f"has {value.shape}"
            raise InputError(f"this core needs {name} as {(cores, width)}, and the state {found}")
        if not np.isfinite(value).all():
            raise InputError(f"the state is damaged: {name} is not finite")
        return value

    def __getitem__(self, cores: Any) -> "State":
        """The state of some cores of a batch."""
        return State(
            self.digest, self.drive, {name: np.atleast_2d(value[cores]) for name, value in self.values.items()}
        )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, State)
            and (self.digest, self.drive, self.values.keys()) == (other.digest, other.drive, other.values.keys())
            and all(np.array_equal(value, other.values[name]) for name, value in self.values.items())
        )

    def save(self, path: StrPath) -> None:
        """Write the state as a NumPy archive, whatever the path's suffix."""
        arrays: dict[str, Any] = {".format": FORMAT_VERSION, ".digest": self.digest, ".drive": self.drive} | self.values
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: StrPath) -> "State":
        import zipfile  # here, since it would slow every `hystfmu.load`

        try:
            with np.load(path, allow_pickle=False) as archive:
                version = int(archive[".format"])
                values = {name: archive[name].astype(np.float64) for name in archive if not name.startswith(".")}
                state = cls(str(archive[".digest"]), str(archive[".drive"]), values)
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged, or is not a saved state: {error}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, and this hystfmu reads up to {FORMAT_VERSION}: upgrade")
        return state
