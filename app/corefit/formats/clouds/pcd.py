"""Read the Point Cloud Library's PCD, from version .5 on."""

import operator
import os
import struct
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.clouds.cloud import (
    CUT_HEADER,
    Cloud,
    axis_positions,
    binary_points,
    checked_ending,
    library,
    text_points,
)
from corefit.formats.reading import Reading, parsing
from corefit.formats.table import Table, quoted
from corefit.formats.units import units_in_text

_MOST_HEADER_LINES = 1000
_MAX_RECORD_BYTES = 1 << 24
_SCALAR_TYPES = {"f2", "f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))}

_Header = dict[str, list[str]]


def read_pcd(reading: Reading) -> Table:
    """VIEWPOINT is where the sensor stood, and does not move the points."""
    reading.allow_options("a PCD file")
    cloud = Cloud(reading)
    with parsing("PCD", reading), reading.path.open("rb") as file:
        header, comments = _header(file)
        names = header.get("FIELDS") or header.get("COLUMNS", [])
        axes, stated = axis_positions(names, "PCD"), _point_count(header)
        kind = " ".join(header["DATA"]).lower()
        counts = _resolve_counts(file, header, kind, axes, len(names))
        starts = [0, *accumulate(counts)]
        if kind == "ascii":
            blocks = text_points(file, stated, [starts[at] for at in axes])
        elif kind in ("binary", "binary_compressed"):
            record = _record(header, counts, axes)
            read = binary_points if kind == "binary" else _compressed_points
            reading.limits.check_bytes(stated * record.itemsize)
            if kind == "binary_compressed":
                reading.limits.check_in_memory(stated * record.itemsize, "compressed PCD")
            blocks = read(file, stated, record, list(map(str, axes)))
        else:
            raise InvalidInput(f"the PCD file's DATA is {quoted(kind)}, unknown here", "bad_file")
        for points in blocks:
            cloud.add(points)
        if kind == "ascii":
            cloud.seen += sum(1 for _ in filter(bytes.strip, file))
    table = cloud.finish(stated, units_in_text(comments))
    ends_in_z = kind == "ascii" and starts[axes[2]] == starts[-1] - 1
    return checked_ending(table, reading, starts[-1]) if ends_in_z else table


def _header(file: BinaryIO) -> tuple[_Header, list[str]]:
    header, comments = {}, []
    for line in islice(file, _MOST_HEADER_LINES):
        text = line.decode("utf-8-sig", "replace").strip()
        if text.startswith("#"):
            comments.append(text)
        elif text:
            key, *values = text.split()
            header[key.upper()] = values
        if "DATA" in header:
            return header, comments
    raise InvalidInput(f"the PCD header has no DATA line; {CUT_HEADER}", "bad_file")


def _point_count(header: _Header) -> int:
    if "POINTS" in header:
        return _numbers(header, "POINTS", 1)[0]
    return _numbers(header, "WIDTH", 1)[0] * _numbers(header, "HEIGHT", 1, 1)[0]


def _numbers(header: _Header, key: str, count: int, default: int | None = None) -> list[int]:
    words = header.get(key) or [str(default)] * count
    if len(words) != count or not all(map(str.isdecimal, words)):
        wanted = "a whole number" + " for each field" * (count > 1)
        raise InvalidInput(f"the PCD header needs a {key} line with {wanted}", "bad_file")
    return list(map(int, words))


def _resolve_counts(
    file: BinaryIO, header: _Header, kind: str, axes: list[int], field_count: int
) -> list[int]:
    """Return the number of values in each field. `file` is left at the start of the data.

    A COUNT of 0 means no values for padding, but old converters wrote it for 1. The size of the
    data shows which is meant.
    """
    stated = _numbers(header, "COUNT", field_count, 1)
    at_least_one = [max(count, 1) for count in stated]
    literal = [max(count, 1) if index in axes else count for index, count in enumerate(stated)]
    if literal == at_least_one:
        return literal
    start = file.tell()
    if kind == "ascii":
        weights = [1] * field_count
        data_size = len(next(filter(bytes.strip, file), b"").split())
    else:
        weights = [size * _point_count(header) for size in _numbers(header, "SIZE", field_count, 4)]
        if kind == "binary":
            data_size = file.seek(0, os.SEEK_END) - start
        else:
            data_size = int.from_bytes(file.read(8)[4:], "little")
    file.seek(start)
    sizes = [sum(map(operator.mul, counts, weights)) for counts in (literal, at_least_one)]
    if data_size == sizes[1]:
        return at_least_one
    if data_size == sizes[0] or (kind == "binary" and sizes[0] < data_size < sizes[1]):
        return literal
    raise InvalidInput(
        "the PCD header has a COUNT of 0, and the size of the data fits neither 0 nor 1 values "
        "in that field; correct the COUNT line",
        "bad_file",
    )


def _record(header: _Header, counts: list[int], axes: list[int]) -> np.dtype[Any]:
    """Only the `axes` get a numeric type. Other fields are opaque bytes."""
    sizes = _numbers(header, "SIZE", len(counts), 4)
    kinds = [kind.lower() for kind in header.get("TYPE") or "F" * len(counts)]
    if len(kinds) != len(counts) or not set(kinds) <= {"f", "i", "u"}:
        raise InvalidInput("the PCD header's TYPE needs F, I or U for each field", "bad_file")
    field_bytes = list(map(operator.mul, sizes, counts))
    if sum(field_bytes) > _MAX_RECORD_BYTES:
        detail = f"the PCD header's SIZE and COUNT give over {_MAX_RECORD_BYTES:,} bytes a point"
        raise InvalidInput(detail, "bad_file")
    types = [f"V{size}" for size in field_bytes]
    for index in axes:
        scalar_type = f"{kinds[index]}{sizes[index]}"
        if counts[index] != 1 or scalar_type not in _SCALAR_TYPES:
            raise InvalidInput(
                f"the PCD header gives a coordinate the TYPE {kinds[index].upper()}, SIZE "
                f"{sizes[index]} and COUNT {counts[index]}, which is not one number",
                "bad_file",
            )
        types[index] = f"<{scalar_type}"
    return np.dtype([(str(at), own) for at, own in enumerate(types)])


def _compressed_points(
    file: BinaryIO, count: int, record: np.dtype[Any], names: list[str]
) -> Iterator[NDArray[Any]]:
    """Once unpacked, all the values of one field come before those of the next."""
    packed, size = struct.unpack("<II", file.read(8))
    data = file.read(packed)
    if len(data) < packed or size != count * record.itemsize:
        raise InvalidInput("the PCD file's packed points are cut short or damaged", "bad_file")
    unpacked = library("lzf", "compressed PCD").decompress(data, size)
    if unpacked is None or len(unpacked) != size:
        raise InvalidInput(f"the PCD file's points do not unpack to {size:,} bytes", "bad_file")
    assert record.fields is not None
    fields = (record.fields[name] for name in names)
    yield np.column_stack(
        [np.frombuffer(unpacked, own[0], count, own[1] * count) for own in fields]
    )
