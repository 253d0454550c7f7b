"""Take a data frame of pandas, polars or Arrow, and read it as its own file would be read."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from corefit.errors import InvalidInput
from corefit.formats.cells import series_of
from corefit.formats.column_metadata import get_column_roles, has_wide_decimal
from corefit.formats.columnar import WEIGHTS, scan_table
from corefit.formats.ending import LAST_ROWS, SUMMARY_LABEL
from corefit.formats.names import unit_named
from corefit.formats.reading import Reading
from corefit.formats.table import Table, checked_weights, quoted
from corefit.schemas.base import FileOptions


def frame_of(points: Any, weights: ArrayLike | None) -> pl.DataFrame:
    """Convert a frame, a series, a record array, a dict of columns or a list of records."""
    columns = _columns(points)
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise InvalidInput(f"{count} columns are named {quoted(name)}; rename all but one")
    lengths = {len(column): column.name for column in columns}
    if len(lengths) > 1:
        found = " and ".join(f"{quoted(name)} has {n}" for n, name in list(lengths.items())[:2])
        raise InvalidInput(f"the columns differ in length: {found} values", "ragged_rows")
    if not any(lengths):
        raise InvalidInput("there are no points", "no_points")
    if weights is not None:
        columns.append(pl.Series(WEIGHTS, checked_weights(weights, len(columns[0]))))
    return pl.DataFrame({column.name: column for column in columns})


def frame_table(
    frame: pl.DataFrame, options: FileOptions, labelled: Collection[str] | None = None
) -> Table:
    reading = Reading(options, labelled=labelled)
    reading.allow_options("a data frame", "decimal", "skip_footer")
    return scan_table(reading, frame, {})


def write_frame(frame: pl.DataFrame, file: BinaryIO) -> str:
    """Write it as Parquet, and return a name for the file."""
    frame.write_parquet(file, compression="lz4", statistics=False)
    return "points.parquet"


def _columns(points: Any) -> list[pl.Series]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(points, pandas.Series):
        return [_from_pandas(points, str(points.name or "vector"))]
    if pandas and isinstance(points, pandas.DataFrame):
        columns = [_from_pandas(column, _heading(name)) for name, column in points.items()]
        return columns + _summary_index(points.index)
    if isinstance(points, np.ndarray):
        points = {name: points[name] for name in points.dtype.names or ()}
    elif isinstance(points, list | tuple):
        names = dict.fromkeys(name for record in points for name in record)
        points = {name: [record.get(name) for record in points] for name in names}
    if isinstance(points, Mapping):
        return [_from_values(values, str(name)) for name, values in points.items()]
    if isinstance(points, pl.LazyFrame):
        points = points.collect()
    if isinstance(points, pl.Series):
        is_table = isinstance(points.dtype, pl.Struct)
        points = points.struct.unnest() if is_table else points.to_frame(points.name or "vector")
    if not isinstance(points, pl.DataFrame):
        return _convert_arrow(points)
    return [
        series_of(column.to_list(), column.name) if column.dtype == pl.Object else column
        for column in points
    ]


def _convert_arrow(points: Any) -> list[pl.Series]:
    """Import an object with the Arrow interface, without the index if it came from pandas."""
    import nanoarrow

    array = nanoarrow.Array(points)
    if array.schema.type != nanoarrow.Type.STRUCT:
        return [_import_arrow_column(array, array.schema.name or "vector")]
    roles = get_column_roles(array.schema)
    columns = []
    for child in array.iter_children():
        name = child.schema.name
        if roles.get(name) != "index":
            column = _import_arrow_column(child, name)
            is_code = roles.get(name) == "category" and column.dtype.is_numeric()
            columns.append(column.cast(pl.String).cast(pl.Categorical) if is_code else column)
    return columns


def _import_arrow_column(array: Any, name: str) -> pl.Series:
    import nanoarrow

    try:
        if has_wide_decimal(pl.Schema(nanoarrow.struct({name: array.schema}))[name]):
            return series_of(array.to_pylist(), name)
        return pl.Series(array).alias(name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InvalidInput(
            f"the column {quoted(name)} has the Arrow type {array.schema.type.name.lower()}, which "
            "is not read; leave it out of the table",
            "bad_cell",
        ) from error


def _heading(name: Any) -> str:
    """Join the levels of a heading: ("X", "inch") is "X [inch]"."""
    levels = [str(level) for level in (name if isinstance(name, tuple) else [name])]
    first, *rest = [own for own in levels if own and not own.startswith("Unnamed: ")] or levels[:1]
    return " ".join([first, *(f"[{own}]" if unit_named(own) else own for own in rest)])


def _from_pandas(column: Any, name: str) -> pl.Series:
    """By way of NumPy, since the Arrow interface of pandas needs pyarrow."""
    if column.dtype == "category":
        categories = pl.Series(name, list(map(str, column.cat.categories)), pl.Categorical)
        codes = pl.Series(column.cat.codes.to_numpy())
        return categories.gather(codes.set(codes < 0, None))
    if column.dtype.kind in "iuf":
        dtype = np.float32 if column.dtype == np.float32 else np.float64
        return pl.Series(name, column.to_numpy(dtype, na_value=np.nan), nan_to_null=True)
    if column.dtype.kind in "mM":
        return pl.repeat("a time", len(column), eager=True).alias(name)
    cells = np.where(column.isna().to_numpy(), np.array(None), column.to_numpy(object))
    return series_of(cells.tolist(), name)


def _from_values(values: Any, name: str) -> pl.Series:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InvalidInput(f"the column {quoted(name)} must be a list of values")
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.ndim in (1, 2):
        return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
    return series_of(values.tolist() if hasattr(values, "tolist") else list(values), name)


def _summary_index(index: Any) -> list[pl.Series]:
    """An index is no column, but after `frame.loc["Total"] = …` only it shows the odd row."""
    labels = pl.Series([str(label) for label in index[-LAST_ROWS:]], dtype=pl.String)
    if not labels.str.contains(SUMMARY_LABEL).any():
        return []
    return [pl.Series("__index_level_0__", [str(label) for label in index])]
