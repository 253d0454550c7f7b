"""Read Parquet, Arrow and data frames, a batch at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import polars as pl

from corefit.errors import InvalidInput
from corefit.formats.builder import BLOCK_VALUES
from corefit.formats.column_metadata import (
    get_column_roles,
    has_wide_decimal,
    parse_pandas_metadata,
    read_ipc_schema,
)
from corefit.formats.frames import FrameCollector
from corefit.formats.nested import Flattener
from corefit.formats.reading import Reading, parsing
from corefit.formats.table import Aside, Table, checked_weights

WEIGHTS = "corefit:weights"  # the column in which a frame's weights travel
_HEAD_ROWS = 16

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


def read_parquet(reading: Reading) -> Table:
    reading.allow_options("a Parquet file", "decimal", "skip_footer")
    with parsing("Parquet", reading):
        scan = pl.scan_parquet(reading.path, glob=False, hive_partitioning=False)
        roles = parse_pandas_metadata(pl.read_parquet_metadata(reading.path).get("pandas"))
        return scan_table(reading, scan, roles)


def read_arrow(reading: Reading) -> Table:
    """Feather's second version is the same format."""
    reading.allow_options("an Arrow file", "decimal", "skip_footer")
    with parsing("Arrow", reading):
        schema = read_ipc_schema(reading.path)
        scan = pl.scan_ipc(reading.path, glob=False, hive_partitioning=False)
        return scan_table(reading, scan, get_column_roles(schema) if schema else {})


def read_arrow_stream(reading: Reading) -> Table:
    reading.allow_options("an Arrow stream", "decimal", "skip_footer")
    reading.limits.check_in_memory(reading.path.stat().st_size, "an Arrow stream")
    with parsing("an Arrow stream", reading):
        if (schema := read_ipc_schema(reading.path)) is None:
            return scan_table(reading, pl.read_ipc_stream(reading.path), {})
        dtypes = pl.Schema(schema)
        readable = [name for name, dtype in dtypes.items() if not has_wide_decimal(dtype)]
        frame, roles = _replace_wide_decimals(
            pl.read_ipc_stream(reading.path, columns=readable), dtypes
        )
        return scan_table(reading, frame, get_column_roles(schema) | roles)


def _replace_wide_decimals(source: _Frame, dtypes: pl.Schema) -> tuple[_Frame, dict[str, Aside]]:
    """Put text in place of each column that polars cannot read, and return those columns' roles."""
    roles: dict[str, Aside] = {
        name: "wide_decimal" for name, dtype in dtypes.items() if has_wide_decimal(dtype)
    }
    if not roles:
        return source, roles
    placeholders = {name: pl.lit("decimal256") for name in roles}
    return source.with_columns(**placeholders).select(pl.selectors.by_name(dtypes)), roles


def scan_table(
    reading: Reading, source: pl.LazyFrame | pl.DataFrame, roles: Mapping[str, Aside]
) -> Table:
    """`roles` has, by name, what the input's metadata says of its columns."""
    if isinstance(source, pl.LazyFrame):
        source, replaced = _replace_wide_decimals(source, source.collect_schema())
        roles = {**roles, **replaced}
    n = (
        len(source)
        if isinstance(source, pl.DataFrame)
        else source.select(pl.len()).collect().item()
    )
    if skipped := reading.options.skip_footer:
        n = max(n - skipped, 0)
        source = source.head(n)
    weights = None
    if WEIGHTS in source.collect_schema():
        weights = checked_weights(source.lazy().select(WEIGHTS).collect().to_series(), n)
        source = source.drop(WEIGHTS)
    names = source.collect_schema().names()
    roles_by_position = {at: roles[name] for at, name in enumerate(names) if name in roles}
    collector = FrameCollector(reading, names, roles=roles_by_position)
    start = 0
    for batch in [source] if isinstance(source, pl.DataFrame) else _batches(reading, source, n):
        collector.add(batch, range(start, start + batch.height))
        start += batch.height
    if start != n:  # after a panic in one of its threads, polars ends the batches without an error
        raise InvalidInput(f"only {start:,} of the file's {n:,} rows can be read", "bad_file")
    return replace(collector.finish(), weights=weights)


def _batches(reading: Reading, scan: pl.LazyFrame, n: int) -> Iterable[pl.DataFrame]:
    """Size the batches by the width of the first rows, with their vectors spread out."""
    schema = scan.collect_schema()
    width = len(schema)
    if n and not all(dtype.is_numeric() for dtype in schema.dtypes()):
        head, flattener = (
            scan.head(_HEAD_ROWS).collect(),
            Flattener(list(schema), reading.limits),
        )
        width = flattener.flat(head, range(head.height)).width
    reading.limits.check_bytes(8 * n * width)
    return scan.collect_batches(chunk_size=max(1, BLOCK_VALUES // max(width, 1)))
