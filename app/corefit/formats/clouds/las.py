"""Read LAS and LAZ: the points that are not withheld, and the unit of their coordinate system."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from corefit.errors import InvalidInput
from corefit.formats.builder import BLOCK_VALUES
from corefit.formats.clouds.cloud import POINT_BYTES, Cloud, library
from corefit.formats.reading import Reading, parsing
from corefit.formats.table import Table
from corefit.formats.units import unit_of

_MOST_LATE_RECORDS, _MOST_LATE_BYTES = 64, 16 << 20
_WKT_UNIT = re.compile(r'\b(LENGTH|ANGLE)?UNIT\s*\[\s*"([^"]*)"\s*,\s*([0-9.eE+-]+)')
_WKT_VERTICAL = re.compile(r"\bVERT(?:_CS|CS|CRS)\s*\[")
# GeoTIFF's keys, and EPSG's codes for units.
_GEOGRAPHIC, _PROJECTED, _LINEAR_UNIT, _VERTICAL_UNIT = 2048, 3072, 3076, 4099
_UNIT_CODES = {9001: "m", 9002: "ft", 9003: "ft", 1025: "mm", 1033: "cm"}


def read_las(reading: Reading) -> Table:
    reading.allow_options("a LAS file")
    laspy = library("laspy", "LAS")
    cloud = Cloud(reading, "are flagged as withheld", is_deliberate=True)
    # The parallel decoder trusts a file's chunk sizes, and aborts the process on a damaged one.
    options = {"laz_backend": laspy.LazBackend.Lazrs, "read_evlrs": False}
    with parsing("LAS", reading), laspy.open(reading.path, **options) as file:
        header = file.header
        reading.limits.check_bytes(POINT_BYTES * header.point_count)
        if header.are_points_compressed:
            _check_chunk_count(reading.path, header.offset_to_point_data)
        for points in file.chunk_iterator(8 * BLOCK_VALUES // header.point_format.size):
            cloud.add(
                np.column_stack([points.x, points.y, points.z]), np.array(points.withheld, bool)
            )
        late_bytes = reading.path.stat().st_size - header.start_of_first_evlr
        if 0 < header.number_of_evlrs <= _MOST_LATE_RECORDS and 0 < late_bytes <= _MOST_LATE_BYTES:
            file.read_evlrs()
        units = list(_units([*header.vlrs, *(header.evlrs or ())]))
    return cloud.finish(header.point_count, units)


def _units(records: Iterable[Any]) -> Iterator[str]:
    for record in records:
        if record.user_id != "LASF_Projection":
            continue
        # The last unit of a system is that of its axes. Earlier ones belong to its datum.
        for system in _WKT_VERTICAL.split(getattr(record, "string", "")):
            for kind, name, factor in _WKT_UNIT.findall(system)[-1:]:
                is_angle = kind == "ANGLE" or name.lower().startswith(("deg", "rad", "grad"))
                yield "deg" if is_angle else unit_of(float(factor))
        keys = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
        for key in (_LINEAR_UNIT, _VERTICAL_UNIT):
            if keys.get(key) in _UNIT_CODES:
                yield _UNIT_CODES[keys[key]]
        if _PROJECTED in keys:
            yield "m or ft"
        elif _GEOGRAPHIC in keys and _LINEAR_UNIT not in keys:
            yield "deg"


def _check_chunk_count(path: Path, points_at: int) -> None:
    """A LAZ decoder allocates whatever the chunk table's header says, or aborts the process."""
    with path.open("rb") as file:
        file.seek(points_at)
        (table_at,) = struct.unpack("<q", file.read(8))
        if table_at <= points_at:  # a writer that could not seek put the offset last
            file.seek(-8, os.SEEK_END)
            (table_at,) = struct.unpack("<q", file.read(8))
        file.seek(table_at)
        _, count = struct.unpack("<II", file.read(8))
    if count > path.stat().st_size:
        raise InvalidInput("the LAZ file's chunk table is damaged", "bad_file")
