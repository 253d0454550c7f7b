"""Read the corners of STL and OBJ meshes."""

import re
import struct
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.arrays import array_table
from corefit.formats.clouds.cloud import checked_ending
from corefit.formats.frames import FrameCollector
from corefit.formats.names import AXES
from corefit.formats.reading import Reading, parsing
from corefit.formats.table import Table
from corefit.formats.text import text_blocks
from corefit.formats.units import units_in_text, with_units

_OBJECT_BYTES = 4  # in memory, for each byte of a file
_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_MOST_COMMENTS = 100


def read_stl(reading: Reading) -> Table:
    """Each corner counts once, however many triangles meet there."""
    reading.allow_options("an STL file")
    reading.limits.check_in_memory(_OBJECT_BYTES * reading.path.stat().st_size, "STL")
    data = reading.path.read_bytes()
    with parsing("STL", reading):
        # A binary file may begin with "solid" too, but its count of triangles has a zero byte.
        is_text = b"\x00" not in data[:_HEADER_BYTES] and b"solid" in data[:_HEADER_BYTES].lower()
        corners = _text_corners(data.lower()) if is_text else _binary_corners(data)
    distinct = pl.DataFrame(corners, orient="row").unique(keep="first", maintain_order=True)
    table = array_table(reading, distinct.to_numpy(order="c"), AXES)
    title = data[:80].partition(b"\n")[0].decode("cp1252", "replace")
    return with_units(table, units_in_text([title]))


def _text_corners(text: bytes) -> NDArray[Any]:
    last_line = text.rstrip(b"\x1a\x00\r\n\t ")[-1000:].splitlines()[-1]
    if not re.match(rb"\s*end\s*solid", last_line):
        raise _cut_short("its last solid has no endsolid")
    lines = re.findall(rb"[\r\n][ \t]*vertex[ \t]([^\r\n]*)", text)
    if not lines or len(lines) % 3:
        raise _cut_short(f"it has {len(lines)} vertices, which make no whole triangles")
    return np.loadtxt(lines, usecols=range(3), comments=None, ndmin=2, encoding="latin-1")


def _binary_corners(data: bytes) -> NDArray[Any]:
    if len(data) < _HEADER_BYTES:
        raise _cut_short("it ends inside its header")
    (stated,) = struct.unpack_from("<I", data, _HEADER_BYTES - 4)
    if (found := (len(data) - _HEADER_BYTES) // _TRIANGLE.itemsize) != stated:
        raise _cut_short(f"it states {stated} triangles, but holds {found}")
    triangles = np.frombuffer(data, _TRIANGLE, stated, _HEADER_BYTES)
    return triangles["corners"].reshape(-1, 3).astype(np.float64)


def _cut_short(sign: str) -> InvalidInput:
    return InvalidInput(f"the STL file is cut short or damaged: {sign}", "bad_file")


def read_obj(reading: Reading) -> Table:
    """Take the `v` lines as they stand. Mesh libraries drop and repeat vertices to suit faces."""
    reading.allow_options("an OBJ file", "encoding")
    collector, first, comments = FrameCollector(reading, AXES, range(3)), 1, list[str]()
    collector.decimal, ends_in_vertex = ".", False
    for block in text_blocks(reading.path, reading.options.encoding):
        lines = pl.Series([block.decode(errors="replace")]).str.split("\n").explode()
        if first == 1:
            comments.extend(lines.filter(lines.str.starts_with("#")).head(_MOST_COMMENTS))
        is_vertex = lines.str.contains(r"^\s*v\s")
        spaced = lines.filter(is_vertex).str.strip_chars().str.replace_all(r"\s\s+|[^\S ]", " ")
        words = spaced.str.split_exact(" ", 3).struct.unnest()[:, 1:].fill_null("")
        collector.add(words, first + is_vertex.arg_true().to_numpy().astype(int))
        first, ends_in_vertex = first + len(lines) - 1, is_vertex[-1]
    table = with_units(collector.finish(), units_in_text(comments))
    return checked_ending(table, reading, 4) if ends_in_vertex else table
