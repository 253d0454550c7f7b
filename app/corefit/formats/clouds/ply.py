"""Read a PLY file's vertices. Mesh libraries round its text to float32, and fail on its faces."""

import os
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from corefit.errors import InvalidInput
from corefit.formats.clouds.cloud import (
    CUT_HEADER,
    Cloud,
    axis_positions,
    binary_points,
    checked_ending,
    text_points,
)
from corefit.formats.reading import Reading, parsing
from corefit.formats.table import Table, quoted
from corefit.formats.units import units_in_text

_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
    **{"int": "i4", "uint": "u4", "float": "f4", "double": "f8"},
    **{"long": "i8", "ulong": "u8", "half": "f2", "bool": "u1"},
    **{f"int{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": f"f{size}" for size in (2, 4, 8)},
}
_MOST_HEADER_LINES = 10_000


@dataclass
class _Element:
    """A list property has two types: that of its length, and that of its items."""

    name: str
    count: int
    names: list[str] = field(default_factory=list)
    types: list[list[np.dtype[Any]]] = field(default_factory=list)


def read_ply(reading: Reading) -> Table:
    reading.allow_options("a PLY file")
    cloud = Cloud(reading)
    with parsing("PLY", reading), reading.path.open("rb") as file:
        order, elements, comments = _header(file)
        names = [element.name for element in elements]
        if "vertex" not in names:
            raise InvalidInput("the PLY file has no vertices", "no_points")
        for element in elements[: names.index("vertex")]:
            _skip(file, element, order)
        vertices = elements[names.index("vertex")]
        axes = axis_positions(vertices.names, "PLY")
        if any(len(types) > 1 for types in vertices.types[: None if order else max(axes)]):
            raise InvalidInput("a PLY vertex that holds a list is not read", "bad_file")
        if order:
            record = np.dtype([(str(at), types[0]) for at, types in enumerate(vertices.types)])
            blocks = binary_points(file, vertices.count, record, list(map(str, axes)))
        else:
            blocks = text_points(file, vertices.count, axes)
        for points in blocks:
            cloud.add(points)
        later = sum(element.count for element in elements[names.index("vertex") + 1 :])
        lines_left = later if order else sum(1 for _ in filter(bytes.strip, file))
    table = cloud.finish(vertices.count, units_in_text(comments))
    if lines_left != later:  # then faces may have been taken for vertices, or the other way round
        raise InvalidInput(
            f"the PLY header states {later} lines after the vertices, but there are {lines_left}",
            "bad_file",
        )
    ends_in_z = not order and not later and axes[2] == len(vertices.names) - 1
    return checked_ending(table, reading, len(vertices.names)) if ends_in_z else table


def _header(file: BinaryIO) -> tuple[str, list[_Element], list[str]]:
    """Return the byte order, which is empty for text, the elements and the comments."""
    order, elements, comments = "", list[_Element](), list[str]()
    for line in islice(file, 1, _MOST_HEADER_LINES):
        text = line.decode("cp1252", "replace").strip()
        match text.split():
            case ["end_header"]:
                return order, elements, comments
            case ["format", name, *_] if name in _ORDERS:
                order = _ORDERS[name]
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name.lower(), int(count)))
            case ["property", *types, name] if elements and _is_property_type(types):
                codes = [_C_TYPES[type_name] for type_name in types[-2:]]
                elements[-1].names.append(name)
                elements[-1].types.append([np.dtype(order + code) for code in codes])
            case ["format" | "element" | "property", *_]:
                raise InvalidInput(f"the PLY header has the faulty line {quoted(text)}", "bad_file")
            case _:
                comments.append(text)
    raise InvalidInput(f"the PLY header has no end_header; {CUT_HEADER}", "bad_file")


def _is_property_type(words: list[str]) -> bool:
    match words:
        case [scalar_type]:
            return scalar_type in _C_TYPES
        case ["list", length_type, item_type]:
            return _C_TYPES.get(length_type, "f")[0] != "f" and item_type in _C_TYPES
    return False


def _skip(file: BinaryIO, element: _Element, order: str) -> None:
    if not order:
        next(islice(filter(bytes.strip, file), element.count, element.count), None)
    elif all(len(types) == 1 for types in element.types):
        file.seek(element.count * sum(types[0].itemsize for types in element.types), os.SEEK_CUR)
    else:
        for _ in range(element.count):
            for first, *items in element.types:
                (value,) = np.frombuffer(file.read(first.itemsize), first, 1)
                file.seek(max(int(value), 0) * items[0].itemsize if items else 0, os.SEEK_CUR)
