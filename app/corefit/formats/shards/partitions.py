"""Hive partition columns, whose values are in directory names such as `year=2026`."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

import numpy as np

from corefit.engine.arrays import Floats
from corefit.formats.shards.stacked import ABSENT, Piece
from corefit.formats.table import Field, Table, column_label, quoted

_NULL_VALUES = ("__HIVE_DEFAULT_PARTITION__", "")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def add_partition_columns(table: Table, pieces: Sequence[Piece]) -> tuple[Table, list[Piece]]:
    """Append a column for each partition key that the files do not have as a column.

    `table` describes the joined shards, and `pieces` has one item for each of `table.shards`.
    """
    shard_names = [name for name, _ in table.shards]
    partitions = list(map(_parse_partitions, shard_names))
    stored_names = {field.name.casefold() for field in table.fields if field.name}
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        if key.casefold() in stored_names:
            continue
        texts = [partition.get(key, "") for partition in partitions]
        numbers = np.array(list(map(_parse_number, texts)))
        field = _describe_column(table, key, texts, numbers)
        table = replace(table, fields=(*table.fields, field))
        if field.slot is not None:
            table = replace(
                table,
                values=np.empty((0, field.slot + 1), table.values.dtype),
                low=np.append(table.low, np.nanmin(numbers)),
                high=np.append(table.high, np.nanmax(numbers)),
            )
            pieces = list(map(_append_constant, pieces, numbers.tolist()))
    return table, list(pieces)


def _parse_partitions(shard_name: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in PurePath(shard_name).parent.parts)
    return {unquote(key): unquote(value) for key, separator, value in pairs if key and separator}


def _parse_number(text: str) -> float:
    """Return NaN for a null, and infinity for any other text that is no finite number."""
    if text in _NULL_VALUES:
        return math.nan
    return float(text) if _NUMBER.fullmatch(text) else math.inf


def _describe_column(table: Table, key: str, texts: list[str], numbers: Floats) -> Field:
    label = column_label(len(table.fields), key)
    if np.isinf(numbers).any():
        index = int(np.isinf(numbers).argmax())
        fault = f"{table.shards[index][0]}: {label}: {quoted(texts[index])} is not a number"
        return Field(key, None, fault, bad=fault, aside="partition")
    is_null = np.isnan(numbers)
    if is_null.all():
        return Field(key, None, aside="partition", is_blank=True)
    field = Field(key, len(table.low), aside="partition")
    if is_null.any():
        name = table.shards[int(is_null.argmax())][0]
        return replace(field, fault=f"{name}: {label}: the partition value is missing")
    return field


def _append_constant(piece: Piece, value: float) -> Piece:
    if math.isnan(value):
        return replace(piece, slots=(*piece.slots, ABSENT))
    return piece.append_constant(value)
