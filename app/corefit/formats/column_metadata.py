"""What an Arrow schema says about its columns: which are an index, and which are categorical.

polars does not expose a schema's metadata, so nanoarrow reads it.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from corefit.formats.table import Aside

_MAX_DECIMAL_PRECISION = 38  # that polars can read
_FILE_MAGIC = b"ARROW1\0\0"


@dataclass
class _PandasColumn:
    field_name: str | None = None
    pandas_type: str | None = None


@dataclass
class _PandasMetadata:
    index_columns: list[str | dict[str, Any]]  # a RangeIndex is described, and has no column
    columns: list[_PandasColumn]


def parse_pandas_metadata(text: str | bytes | None) -> dict[str, Aside]:
    """Return the role of each column that is no coordinate, from the value of the key "pandas"."""
    if not text:
        return {}
    metadata = msgspec.json.decode(text, type=_PandasMetadata)
    roles: dict[str, Aside] = {
        column.field_name: "category"
        for column in metadata.columns
        if column.field_name and column.pandas_type == "categorical"
    }
    for name in metadata.index_columns:
        if isinstance(name, str):
            roles[name] = "index"
    return roles


def get_column_roles(schema: Any) -> dict[str, Aside]:
    """Return the role of each column of a nanoarrow schema that is no coordinate."""
    from nanoarrow import Type

    roles: dict[str, Aside] = {
        field.name: "category" for field in schema.fields if field.type == Type.DICTIONARY
    }
    return roles | parse_pandas_metadata(dict(schema.metadata or {}).get(b"pandas"))


def read_ipc_schema(path: Path) -> Any:
    """Return the nanoarrow schema of an Arrow file or stream, or None if nanoarrow rejects it.

    It rejects the files that polars writes, which hold no metadata of pandas.
    """
    from nanoarrow import ArrayStream

    with path.open("rb") as file:
        if file.read(len(_FILE_MAGIC)) != _FILE_MAGIC:
            file.seek(0)
        with suppress(RuntimeError), ArrayStream.from_readable(file) as stream:
            return stream.schema
    return None


def has_wide_decimal(dtype: Any) -> bool:
    """Whether a polars type holds a decimal256, on which polars panics."""
    if isinstance(dtype, pl.Struct):
        return any(has_wide_decimal(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return has_wide_decimal(dtype.inner)
    return isinstance(dtype, pl.Decimal) and dtype.precision > _MAX_DECIMAL_PRECISION
