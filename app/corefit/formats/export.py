"""Coresets, per-row values and records as CSV and .npz."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corefit.formats.table import Table

_BLOCK_VALUES = 1 << 20
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@])')


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    """Write records so that a spreadsheet shows text as text, never as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue().encode(errors="replace")


def coreset_csv(
    points: ArrayLike, weights: ArrayLike, indices: ArrayLike | None, names: Sequence[str] | None
) -> bytes:
    """One line for each point: its input row where known, its coordinates and its weight.

    Sparse points get a line for each entry instead, with its column and its value.
    """
    if hasattr(points, "tocoo"):
        entries, names = points.tocoo(), ["column", "value"]
        lines = [
            np.asarray(indices)[entries.row],
            entries.col,
            entries.data,
            np.asarray(weights)[entries.row],
        ]
        return csv_lines([["index", *names, "weight"]]) + _number_lines(lines)
    matrix = np.asarray(points, np.float64)
    header = list(names or (f"x{axis}" for axis in range(matrix.shape[1])))
    columns = [*matrix.T, np.asarray(weights, np.float64)]
    header.append(_unused("weight", header))
    if indices is not None:
        header.insert(0, _unused("index", header))
        columns.insert(0, np.asarray(indices, np.int64))
    return csv_lines([header]) + _number_lines(columns)


def coreset_npz(
    points: ArrayLike, weights: ArrayLike, indices: ArrayLike | None, names: Sequence[str] | None
) -> bytes:
    """The arrays `points` and `weights`, and `indices` and `columns` where known.

    Sparse points are written as SciPy saves them, and their input rows are then named `rows`.
    """
    is_sparse = hasattr(points, "tocoo")
    arrays = _sparse_arrays(points) if is_sparse else {"points": np.asarray(points, np.float64)}
    arrays["weights"] = np.asarray(weights, np.float64)
    if indices is not None:
        arrays["rows" if is_sparse else "indices"] = np.asarray(indices, np.int64)
    if names is not None:
        arrays["columns"] = np.asarray(names, np.str_)
    file = io.BytesIO()
    write_npz(arrays, file)
    return file.getvalue()


def rows_csv(rows: Mapping[str, NDArray[Any]]) -> Iterator[bytes]:
    """Yield, a block at a time, one line for each input row: its index and its values."""
    rows = dict(rows)
    for at, column in enumerate(rows.pop("coordinates", np.empty((0, 0))).T):
        rows[f"coordinate_{at}"] = column
    yield csv_lines([["index", *rows]])
    n = len(next(iter(rows.values())))
    step = _BLOCK_VALUES // (len(rows) + 1)
    for start in range(0, n, step):
        index = np.arange(start, min(start + step, n))
        yield _number_lines([index, *(values[start : start + step] for values in rows.values())])


def write_npz(arrays: Mapping[str, ArrayLike], file: BinaryIO) -> None:
    """Write arrays, which may be memory maps, without holding them in memory."""
    np.savez(file, allow_pickle=False, **arrays)


def _sparse_arrays(matrix: Any) -> dict[str, NDArray[Any]]:
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    return parts | {"format": np.array(b"csr"), "shape": np.array(matrix.shape)}


def _number_lines(columns: Sequence[NDArray[Any]]) -> bytes:
    import polars as pl

    frame = pl.DataFrame({str(at): np.asarray(column) for at, column in enumerate(columns)})
    file = io.BytesIO()
    frame.fill_nan(None).write_csv(file, include_header=False, line_terminator="\r\n")
    return file.getvalue()


def _inert(cell: object) -> object:
    """Disarm a formula at the start of a cell, or where another locale would start one."""
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name = f"coreset_{name}"
    return name


def write_table(table: Table, file: BinaryIO) -> str:
    """Write an array's table as .npy, or as .npz with its weights. Returns a name for the file."""
    if table.sparse is not None:
        weights = {} if table.weights is None else {"weights": table.weights}
        write_npz(_sparse_arrays(table.sparse) | weights, file)
        return "points.npz"
    if table.weights is None:
        np.save(file, table.values, allow_pickle=False)
        return "points.npy"
    write_npz({"points": table.values, "weights": table.weights}, file)
    return "points.npz"
