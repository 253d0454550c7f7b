"""Read points from JSON: rows, records, columns, or one value on each line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import msgspec
import polars as pl

from corefit.errors import InvalidInput
from corefit.formats.arrays import array_table
from corefit.formats.cells import series_of
from corefit.formats.frames import FrameCollector
from corefit.formats.geojson import convert_geojson
from corefit.formats.names import AXES, split_heading
from corefit.formats.numbers import is_number_like
from corefit.formats.reading import Reading, parsing, pick
from corefit.formats.remarks import as_remarks
from corefit.formats.table import NoRows, Table, as_rows, checked_weights, quoted
from corefit.formats.text import utf8_pieces
from corefit.formats.units import length_unit, names_a_unit, with_units

_OBJECT_BYTES = 8  # in memory, for each byte of JSON
_MOST_SETTINGS = 100
_EITHER_WAY = "the JSON's keys may stand for rows or for columns; save it as a list of rows"


def read_json(reading: Reading) -> Table:
    reading.allow_options("a JSON file", "point_set", "encoding", "decimal", "skip_footer")
    reading.limits.check_in_memory(_OBJECT_BYTES * reading.path.stat().st_size, "JSON")
    text = b"".join(utf8_pieces(reading.path, reading.options.encoding))
    with parsing("JSON", reading):
        document = _decoded(text)
    if reading.options.point_set is None and (records := convert_geojson(document)):
        return _list_table(reading, records)
    if isinstance(document, dict) and _is_one_record(document, reading.suffix):
        document = [document]
    if not isinstance(document, dict):
        return _list_table(reading, document)
    stated = (f"{name}: {own}" for name, own in document.items() if isinstance(own, str | int))
    table = replace(_object_table(reading, document), remarks=as_remarks(stated))
    return with_units(table, _units(document))


def _is_one_record(document: dict[str, Any], suffix: str) -> bool:
    """JSON Lines of one line, unless its lists hold rows."""
    lists = [value for value in document.values() if isinstance(value, list)]
    if suffix in ("jsonl", "ndjson"):
        return not any(isinstance(own[0], list | dict) for own in lists if own)
    kinds = set(map(type, document.values()))
    return not kinds & {list, dict} and bool(kinds & {int, float})


def _units(document: dict[str, Any], depth: int = 0) -> Iterator[str]:
    """Find "units": "inch" at the top, or in an object of settings there."""
    for name, value in document.items():
        if isinstance(value, dict) and names_a_unit(name):
            value = value.get("length") or value.get("linear") or value.get("x")
        if isinstance(value, str) and names_a_unit(name) and (unit := length_unit(value)):
            yield unit
        elif isinstance(value, dict) and not depth and len(value) < _MOST_SETTINGS:
            yield from _units(value, 1)


def _object_table(reading: Reading, document: dict[str, Any]) -> Table:
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _rows_table(reading, document["data"], [str(name) for name in document["columns"]])
    choice = reading.options.point_set
    lists = [name for name, value in document.items() if isinstance(value, list) and value]
    nested = [name for name in lists if isinstance(document[name][0], list | dict)]
    if choice is None and not nested and "points" not in lists:
        return _columns_table(reading, document)
    if choice is None and ("points" in lists or len(nested) == 1):
        choice = "points" if "points" in lists else nested[0]
    table = _list_table(reading, document[lists[pick(lists, choice, "point_set", "lists")]])
    if document.get("weights") is None:
        return table
    return replace(table, weights=checked_weights(document["weights"], len(table.values)))


def _decoded(text: bytes) -> Any:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    # The slower parser takes NaN, so that it is reported as a cell, and it names lines.
    document = _decode_leniently(text)
    msgspec.json.encode(document)  # raises on an unpaired surrogate, which that parser accepts too
    return document


def _decode_leniently(text: bytes) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or len(lines := text.strip().splitlines()) < 2:
            raise
    listed = b"[%b]" % b",\n".join(line for line in lines if line.strip())
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(listed)
    return json.loads(listed)


def _list_table(reading: Reading, items: Any) -> Table:
    if items == []:
        raise NoRows("the JSON holds no list of points")
    if not isinstance(items, list):
        raise InvalidInput("the JSON holds no list of points", "no_points")
    if isinstance(items[0], dict):
        _check_kind(items, dict, "a record")
        names = list(dict.fromkeys(name for record in items for name in record))
        reading.limits.check_columns(len(names))
        reading.limits.check_in_memory(8 * len(names) * len(items), "JSON")
        return _table(reading, names, [[record.get(name) for record in items] for name in names])
    rows = items if isinstance(items[0], list) else [[item] for item in items]
    top = rows[0]
    _check_kind(rows, list, "a list")
    if len(rows) > 1 and top and _is_header(top, rows[1]):
        return _rows_table(reading, rows[1:], top)
    if not reading.options.skip_footer:
        with suppress(msgspec.ValidationError):  # there may be labels, quoted numbers or gaps
            return array_table(reading, as_rows(msgspec.convert(rows, list[list[float]])))
    return _rows_table(reading, rows, [None] * len(top))


def _is_header(first_row: list[Any], second_row: list[Any]) -> bool:
    """A header holds only strings. One such as "2024" counts only above an unquoted number."""
    return all(type(cell) is str for cell in first_row) and all(
        not is_number_like(cell) or type(below) in (int, float)
        for cell, below in zip_longest(first_row, second_row[: len(first_row)])
    )


def _rows_table(reading: Reading, rows: list[Any], names: list[Any]) -> Table:
    _check_kind(rows, list, "a list")
    for number, row in enumerate(rows):
        if len(row) != len(names):
            raise InvalidInput(
                f"row {number} has {len(row)} values, but the table has {len(names)}", "ragged_rows"
            )
    return _table(reading, names, list(zip(*rows, strict=True)))


def _columns_table(reading: Reading, document: dict[str, Any]) -> Table:
    """Columns are lists, or as pandas writes them, maps from a row's label to its value."""
    columns = {name: value for name, value in document.items() if isinstance(value, list)}
    if not columns:
        maps = {name: value for name, value in document.items() if isinstance(value, dict)}
        labels = list(dict.fromkeys(label for value in maps.values() for label in value))
        if maps and not all(map(str.isdigit, labels)) and _are_rows(maps, labels):
            return _list_table(reading, list(maps.values()))
        if all(map(str.isdigit, maps)) and len(maps) > len(labels):
            raise InvalidInput(_EITHER_WAY, "ambiguous_file")
        reading.limits.check_in_memory(8 * len(labels) * len(maps), "JSON")
        columns = {name: [value.get(label) for label in labels] for name, value in maps.items()}
    elif len(columns) > 3 and len(columns) > max(map(len, columns.values())):
        raise InvalidInput(_EITHER_WAY, "ambiguous_file")
    lengths = {len(cells): name for name, cells in columns.items()}
    if len(lengths) > 1:
        listed = " and ".join(f"{quoted(name)} has {n}" for n, name in list(lengths.items())[:2])
        raise InvalidInput(f"the columns differ in length: {listed} values", "ragged_rows")
    return _table(reading, list(columns), list(columns.values()))


def _are_rows(maps: dict[str, Any], labels: list[str]) -> bool:
    """Whether each map is a record, as in {"P1": {"x": 1, "y": 2}}, and not a column."""
    if any(split_heading(name)[0] in AXES for name in maps):
        return False
    has_axes = any(split_heading(label)[0] in AXES for label in labels)
    return has_axes or all(map(str.isdigit, maps)) or len(maps) > len(labels)


def _table(reading: Reading, names: list[Any], columns: list[Any]) -> Table:
    if not columns:
        raise InvalidInput("the JSON holds no list of points", "no_points")
    collector = FrameCollector(reading, names)
    frame = pl.DataFrame([series_of(cells, str(at)) for at, cells in enumerate(columns)])
    frame = frame.head(max(frame.height - (reading.options.skip_footer or 0), 0))
    collector.add(frame, range(frame.height))
    return collector.finish()


def _check_kind(items: list[Any], kind: type, what: str) -> None:
    for number, item in enumerate(items):
        if not isinstance(item, kind):
            raise InvalidInput(f"row {number} is not {what}, as the others are", "ragged_rows")
