"""The catalogue of core shapes. `shapes_update.py` writes its table, `shapes.csv`, from PyOpenMagnetics."""

import csv
import difflib
import math
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from numbers import Real
from pathlib import Path

from hystfmu.circuit.fringing import Poles
from hystfmu.errors import InputError

TABLE = Path(__file__).with_name("shapes.csv")
LARGEST_STACK = 100
SUGGESTIONS = 6


@dataclass(frozen=True)
class Shape:
    """A set of two halves, or a ring, in SI units. The post is the wound leg; the return is all other legs together."""

    name: str
    aliases: tuple[str, ...]
    family: str
    area: float  # effective, as is the length (IEC 60205)
    length: float
    leg: float  # the post's length, which is the window's height; a ring's mean diameter
    post_area: float
    post_perimeter: float
    return_area: float  # 0 for a ring
    return_perimeter: float
    flush_depth: float  # the legs' depth, if they touch their neighbours' in a stack; otherwise 0

    def stacked(self, count: int) -> "Shape":
        """`count` cores side by side, under one winding."""
        check_stack(count)

        def perimeter(single: float, area: float) -> float:
            touching = 2 * area / self.flush_depth if self.flush_depth else 0.0
            return count * single - (count - 1) * touching

        return replace(
            self,
            area=count * self.area,
            post_area=count * self.post_area,
            post_perimeter=perimeter(self.post_perimeter, self.post_area),
            return_area=count * self.return_area,
            return_perimeter=perimeter(self.return_perimeter, self.return_area),
            flush_depth=count * self.flush_depth,
        )

    def poles(self, spacer: bool = False) -> tuple[Poles, ...]:
        """Where the flux crosses air: in the post alone if that is ground, and in the return too with a spacer."""
        if spacer and not self.return_area:
            raise InputError(f"{self.name} is a ring, which has no halves for a spacer to part: give its cut as gap")
        legs = [(self.post_area, self.post_perimeter)]
        if spacer:
            legs.append((self.return_area, self.return_perimeter))
        side = math.sqrt(self.area)
        return tuple(Poles(face / self.area, perimeter / side, self.leg / side) for face, perimeter in legs)


def check_stack(count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Real) or count not in range(1, LARGEST_STACK + 1):
        raise InputError(f"stack counts cores: give a whole number from 1 to {LARGEST_STACK}, not {count!r:.60}")


def find_shape(name: str, stack: int = 1) -> Shape:
    """The shape with this name or alias, or else the only one whose name goes on from it: ETD34 is ETD 34/17/11."""
    if not isinstance(name, str) or len(name) > 100:
        raise InputError(f"shape must be a name such as 'ETD 34/17/11', not {name!r:.100}")
    key, shapes = _key(name), list_shapes()
    found = (
        [shape for shape in shapes if _key(shape.name) == key]
        or [shape for shape in shapes if key in map(_key, shape.aliases)]
        or [shape for shape in shapes if _key(shape.name).startswith(key + "/")]
        or [shape for shape in shapes if _key(shape.name).replace("/", "") == key]
        or [shape for shape in shapes if any(_key(alias).startswith(key + "/") for alias in shape.aliases)]
    )
    if len({replace(shape, name="", aliases=()) for shape in found}) == 1:
        return found[0].stacked(stack)
    if found:
        raise InputError(f"the shape {name!r} is ambiguous: choose from {_names(found)}")
    nearest = _nearest(key)
    hint = f" The nearest are {_names(nearest)}." if nearest else ""
    raise InputError(f"unknown shape {name!r}.{hint} `hystfmu list --shapes` shows all; or give area and length")


def list_shapes(word: str = "") -> list[Shape]:
    """The shapes of the family `word`, or else those with `word` in a name."""
    key = _key(word)
    family = [shape for shape in _catalogue() if key in (_key(shape.family), *map(_key, shape.family.split()))]
    return family or [shape for shape in _catalogue() if any(key in _key(n) for n in (shape.name, *shape.aliases))]


@cache
def _catalogue() -> tuple[Shape, ...]:
    with TABLE.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(line for line in file if not line.startswith("#"))
    return tuple(
        Shape(name, tuple(filter(None, aliases.split("|"))), family, *map(float, numbers))
        for name, aliases, family, *numbers in rows
    )


@lru_cache(maxsize=8192)
def _key(name: str) -> str:
    """Makers write R 10×6×4 or TX10/6/4 for the ring T 10/6/4, EE for E, ETD-39 for ETD 39, and 4,0 for 4."""
    key = re.sub(r"\s", "", name).casefold().replace(",", ".")
    key = re.sub(r"(?<=\d)[x×*-](?=\d)", "/", key).replace("-", "")
    key = re.sub(r"(?<=\d)\.0+(?!\d)", "", key)
    return re.sub(r"^ee(?=\d)", "e", re.sub(r"^(r|tx|tn|tc)(?=\d)", "t", key))


def _nearest(key: str) -> list[Shape]:
    """The closest sizes if the letters name a series, and otherwise the closest spellings."""
    series, size = _series_and_size(key)
    sizes = {shape: _series_and_size(_key(shape.name)) for shape in _catalogue()}
    if size and (same := [shape for shape in sizes if sizes[shape][0] == series]):
        return sorted(same, key=lambda shape: math.dist(size, (sizes[shape][1] + size)[: len(size)]))[:SUGGESTIONS]
    names = {_key(name): shape for shape in _catalogue() for name in (*shape.aliases, shape.name)}
    return list(dict.fromkeys(names[each] for each in difflib.get_close_matches(key, names, SUGGESTIONS)))


def _series_and_size(key: str) -> tuple[str, list[float]]:
    return re.split(r"\d", key)[0], [float(number) for number in re.findall(r"\d+(?:\.\d+)?", key)]


def _names(shapes: list[Shape]) -> str:
    more = f" and {len(shapes) - 2 * SUGGESTIONS} more" if len(shapes) > 2 * SUGGESTIONS else ""
    return ", ".join(shape.name for shape in shapes[: 2 * SUGGESTIONS]) + more
