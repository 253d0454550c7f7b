"""Read NumPy's .npy and .npz files through memory maps. Nothing is ever unpickled."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from corefit.disk import mapped
from corefit.errors import InvalidInput
from corefit.formats.builder import BLOCK_VALUES, TableBuilder
from corefit.formats.reading import Reading, parsing, pick
from corefit.formats.table import Table, as_rows, checked_weights

_MOST_BYTES_COPIED = 4 << 20


def read_npy(reading: Reading) -> Table:
    reading.allow_options("a .npy file")
    return array_table(reading, _mapped(reading.path, reading))


def read_npz(reading: Reading) -> Table:
    """Take `points` (or X) with any `weights`, the only matrix, or arrays as named columns."""
    reading.allow_options("a .npz file", "point_set")
    with parsing(".npz", reading), ZipFile(reading.path) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        reading.limits.check_columns(len(members))
        reading.limits.check_bytes(sum(each.file_size for each in members.values()))
        names = list(members)
        if {"format", "shape", "data"} <= members.keys():
            from corefit.formats.sparse import read_scipy

            return read_scipy(reading)

        def load(name: str) -> NDArray[Any]:
            with archive.open(members[name]) as packed:
                target = reading.scratch / f"{names.index(name)}.npy"
                return _mapped(reading.limits.unpack(packed, target), reading)

        choice = reading.options.point_set
        if choice is None and "points" in members:
            choice = "points"
        if choice is None and len(names) > 1:
            arrays = {name: load(name) for name in names}
            matrices = [name for name, array in arrays.items() if array.ndim > 1]
            if not matrices and len({array.shape for array in arrays.values()}) == 1:
                return columns_table(reading, names, list(arrays.values()))
            choice = matrices[0] if len(matrices) == 1 else None
            points = arrays[names[pick(names, choice, "point_set", "arrays")]]
        else:
            points = load(names[pick(names, choice, "point_set", "arrays")])
        weights = load("weights") if "weights" in members and choice != "weights" else None
        headings = load("columns") if "columns" in members else np.empty(0)
        is_named = headings.dtype.kind == "U" and headings.shape == points.shape[1:]
    table = array_table(reading, points, list(map(str, headings)) if is_named else None)
    if weights is None:
        return table
    return replace(table, weights=np.array(checked_weights(weights, len(table.values))))


def array_table(
    reading: Reading,
    array: NDArray[Any],
    names: Sequence[str] | None = None,
) -> Table:
    """Copy an array in blocks. Its columns are all meant as data, even one that counts."""
    if fields := array.dtype.names:
        return columns_table(reading, fields, [array[name] for name in fields])
    if array.dtype.kind not in "biuf":
        raise InvalidInput(f"the array holds {array.dtype.name}, not real numbers", "bad_cell")
    rows = as_rows(array)
    width = rows.shape[1]
    reading.limits.check_columns(width)
    builder = TableBuilder(reading, names or [None] * width, range(width), may_be_numbered=False)
    step = max(1, BLOCK_VALUES // width) if reading.folder else len(rows)  # one block needs no copy
    for start in range(0, len(rows), step):
        builder.add(rows[start : start + step])
    return builder.finish()


def columns_table(reading: Reading, names: Sequence[str], columns: Sequence[NDArray[Any]]) -> Table:
    """Copy named arrays of one length, as columns."""
    from corefit.formats.dataframes import frame_of  # a plain matrix does not wait for polars
    from corefit.formats.frames import FrameCollector

    if any(column.ndim not in (1, 2) for column in columns):
        raise InvalidInput("each named column must hold one value or one vector for each row")
    collector, n = FrameCollector(reading, names), len(columns[0])
    step = max(1, BLOCK_VALUES // max(sum(column[:1].size for column in columns), 1))
    for start in range(0, n, step):
        block = {at: column[start : start + step] for at, column in enumerate(columns)}
        collector.add(frame_of(block, None), range(start, min(start + step, n)))
    return collector.finish()


def _mapped(path: Path, reading: Reading) -> NDArray[Any]:
    with parsing("an array of numbers", reading):
        array = mapped(path)
    # A copy lets go of the file, which Windows could not delete or replace while it is mapped.
    return array.copy() if array.nbytes <= _MOST_BYTES_COPIED else array
