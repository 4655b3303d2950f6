"""Files of named arrays: those of NumPy, MATLAB and HDF5, and a Modelica tool's result."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hystfmu.errors import InputError
from hystfmu.training.data_options import DataOptions
from hystfmu.training.readers import limits, units
from hystfmu.training.readers.table import Column, Table

NamedArray = tuple[str, NDArray[Any], str]  # name, values, unit
Arrays = Iterator[NamedArray]


def array_table(path: Path, arrays: list[NamedArray], options: DataOptions) -> Table:
    columns = [
        Column.headed(name, np.atleast_1d(values.squeeze()), unit) for name, values, unit in arrays if values.size
    ]
    if not columns:
        raise InputError(f"{path} holds no arrays. Save the measurements again")
    columns = _with_waveforms_in_rows(_with_lone_matrix_split(columns))
    known = [column for column in columns if column.quantity or column.is_headless] or columns
    matrices = [column for column in known if column.is_matrix]
    count = max(len(column.cells) for column in matrices or known)
    limits.check(path, count, limits.ROWS, "rows")
    return Table(str(path), columns, np.arange(1, count + 1), options)


def _with_lone_matrix_split(columns: list[Column]) -> list[Column]:
    """A matrix with nothing but single values beside it is a table, unless its name is that of a quantity."""
    scalars = [column for column in columns if column.cells.shape == (1,)]
    others = [column for column in columns if column not in scalars]
    if len(others) != 1 or len(others[0].cells.shape) != 2 or (scalars and others[0].quantity):
        return columns
    matrix = np.asarray(others[0].cells)
    by_column = matrix.T if matrix.shape[0] >= matrix.shape[1] else matrix
    return [*(Column(f"column {number}", "", cells) for number, cells in enumerate(by_column, 1)), *scalars]


def _with_waveforms_in_rows(columns: list[Column]) -> list[Column]:
    """There are as many waveforms as losses or frequencies. MATLAB's users put each into a column."""
    counts = {len(each.cells) for each in columns if each.quantity in ("f", "P") and not each.is_matrix}
    has_one_loss = any(each.quantity == "P" and each.cells.shape == (1,) for each in columns)

    def in_rows(cells: NDArray[Any]) -> NDArray[Any]:
        if cells.ndim == 1:
            return cells[None] if has_one_loss and counts == {1} and len(cells) > 1 else cells
        return cells.T if cells.shape[-1] in counts and len(cells) not in counts else cells

    return [
        replace(each, cells=in_rows(np.asarray(each.cells))) if each.quantity in ("B", "H") else each
        for each in columns
    ]


def _fields(name: str, values: NDArray[Any], unit: str = "") -> Arrays:
    """The array, or each field of its records."""
    if values.dtype.names:
        yield from ((field, values[field], "") for field in values.dtype.names)
    else:
        yield name, values, unit


def _npz(path: Path) -> Arrays:
    limits.check_archive(path, limits.BYTES)
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files:
            yield from _fields(name, archive[name])


def _hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path) as file:
        found: list[Any] = []
        file.visititems(lambda _, item: found.append(item) if isinstance(item, h5py.Dataset) else None)
        limits.check(path, sum(each.nbytes for each in found), limits.BYTES, "unpacked bytes")
        for dataset in found:
            values, facts = np.asarray(dataset[()]), {key.lower(): value for key, value in dataset.attrs.items()}
            if "matlab_class" in facts:  # which stores by columns
                values = values.T
            if facts.keys() & {"scale_factor", "add_offset"}:  # packed, as in netCDF
                values = values * facts.get("scale_factor", 1.0) + facts.get("add_offset", 0.0)
            unit = np.ravel(facts.get("units", facts.get("unit", "")))[0]
            yield from _fields(
                dataset.name.rsplit("/")[-1], values, unit.decode() if isinstance(unit, bytes) else str(unit)
            )
        stored = {units.quantity_in(dataset.name.rsplit("/")[-1]) for dataset in found}
        for name, value in file.attrs.items():
            is_number = np.size(value) == 1 and np.asarray(value).dtype.kind in "iuf"
            if is_number and units.quantity_in(name) in {"f", "T_degC", "H_dc", "dt"} - stored:
                yield name, np.asarray(value), ""


def _mat(path: Path) -> Arrays:
    import h5py
    from scipy.io import loadmat, whosmat

    def arrays(fields: dict[str, Any]) -> Arrays:
        for name, value in fields.items():
            if isinstance(value, dict):
                yield from arrays(value)
            elif not name.startswith("__"):
                yield name, np.asarray(value), ""

    if h5py.is_hdf5(path):  # version 7.3
        yield from _hdf5(path)
        return
    limits.check(path, sum(8 * int(np.prod(shape)) for _, shape, _ in whosmat(path)), limits.BYTES, "unpacked bytes")
    if {"name", "dataInfo", "data_2"} <= {name for name, _, _ in whosmat(path)}:
        yield from _modelica_result(loadmat(path, chars_as_strings=False))
    else:
        yield from arrays(loadmat(path, simplify_cells=True))


def _modelica_result(file: dict[str, Any]) -> Arrays:
    """`dataInfo` gives each name its matrix and its row there, which is negative for a variable of opposite sign."""
    transposed = "".join(file["Aclass"][3]).startswith("binTrans")
    names, places, data = (file[key].T if transposed else file[key] for key in ("name", "dataInfo", "data_2"))
    for letters, (matrix, column, *_) in zip(names, places, strict=True):
        if matrix != 1:  # the first holds the parameters
            values = data[:, abs(int(column)) - 1]
            yield "".join(letters).strip("\0 "), values if column > 0 else -values, ""


ARRAY_FILES: dict[str, Callable[[Path], Arrays]] = {".npz": _npz, ".mat": _mat, ".h5": _hdf5, ".hdf5": _hdf5}
