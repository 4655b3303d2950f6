"""Write shapes.csv anew: `pip install PyOpenMagnetics`, then run this file. Nothing else needs that package."""

import csv
import math
import re
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

# Left out: drums, whose flux closes through air, and sets with a plate, whose windows the source gives twice too high.
FAMILIES = {
    **{key: key.upper() for key in "c e ec eer efd ep epc epx eq er etd lp p pm pq rm u ur".split()},  # noqa: SIM905
    "planarE": "planar E",
    "planarEL": "planar EL",
    "planarER": "planar ER",
    "t": "ring",
}
FLUSH = {"c", "e", "planarE", "t", "u"}
BORED = {"p", "pm", "rm"}  # their dimension H is a hole through the post
COLUMNS = "name,aliases,family,area,length,leg,post_area,post_perimeter,return_area,return_perimeter,flush_depth"


def nominal(dimension: dict[str, Any] | None) -> float:
    if dimension is None:
        return 0.0
    bounds = [dimension[key] for key in ("minimum", "maximum") if dimension[key] is not None]
    return dimension["nominal"] or sum(bounds) / max(len(bounds), 1)


def perimeter(leg: dict[str, Any]) -> float:
    width, depth = leg["width"], leg["depth"]
    if leg["shape"] in ("round", "oblong"):
        return math.pi * min(width, depth) + 2 * abs(depth - width)
    return 2 * (width + depth)


def row(shape: dict[str, Any], source: Any) -> list[str]:
    family = shape["family"]
    kind = "toroidal" if family == "t" else "two-piece set"
    core = {"type": kind, "shape": shape, "material": "N87", "gapping": [], "numberStacks": 1}
    geometry = source.calculate_core_data({"functionalDescription": core}, False)["processedDescription"]
    post, *others = geometry["columns"]
    bore = nominal(shape["dimensions"].get("H")) if family in BORED else 0.0
    numbers = [
        geometry["effectiveParameters"]["effectiveArea"],
        geometry["effectiveParameters"]["effectiveLength"],
        post["height"] / (math.pi if family == "t" else 1),
        post["area"] - math.pi / 4 * bore**2,
        perimeter(post),
        sum(leg["area"] for leg in others),
        sum(perimeter(leg) for leg in others),
        post["depth"] if family in FLUSH else 0,
    ]
    return [shape["name"], "|".join(shape["aliases"] or []), FAMILIES[family], *(f"{each:.4g}" for each in numbers)]


def by_size(row: list[str]) -> tuple[str, list[float], str]:
    return row[2], [float(number) for number in re.findall(r"\d+(?:\.\d+)?", row[0])], row[0]


def main() -> None:
    source = import_module("PyOpenMagnetics")
    shapes = map(source.find_core_shape_by_name, set(source.get_core_shape_names(True)))
    rows = {shape["name"]: row(shape, source) for shape in shapes if shape["family"] in FAMILIES}
    with Path(__file__).with_name("shapes.csv").open("w", encoding="utf-8", newline="") as file:
        version = metadata.version("PyOpenMagnetics")
        file.write(f"# From the shapes of PyOpenMagnetics {version}; MIT, © 2025 OpenMagnetics. SI units.\n{COLUMNS}\n")
        csv.writer(file, lineterminator="\n").writerows(sorted(rows.values(), key=by_size))


if __name__ == "__main__":
    main()
