"""Read E57 scans: their valid points, placed by their poses. E57 is always in metres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from corefit.formats.clouds.cloud import POINT_BYTES, Cloud, library
from corefit.formats.reading import Reading, parsing, pick_scans
from corefit.formats.table import Table

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]


def read_e57(reading: Reading) -> Table:
    reading.allow_options("an E57 file", "point_set")
    pye57, cloud = library("pye57", "E57"), Cloud(reading, "are flagged as invalid")
    with parsing("E57", reading), pye57.E57(str(reading.path)) as file:
        headers = [file.get_header(at) for at in range(file.scan_count)]
        names = [
            str(header["name"].value()) if "name" in header.scan_fields else str(at)
            for at, header in enumerate(headers)
        ]
        chosen = [headers[at] for at in pick_scans(names, reading.options.point_set, "scans")]
        stated = sum(header.point_count for header in chosen)
        reading.limits.check_in_memory(POINT_BYTES * stated, "E57")
        for header in chosen:
            if header.point_count:
                points, is_invalid = _points(file, header)
                cloud.add(_placed(points, header.node), is_invalid)
    return cloud.finish(stated, ["m"])


def _points(file: Any, header: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    is_cartesian = set(_CARTESIAN) <= set(header.point_fields)
    names = _CARTESIAN if is_cartesian else _SPHERICAL
    state = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    wanted = [*names, state] if state in header.point_fields else names
    data, buffers = file.make_buffers(wanted, header.point_count)
    reader = header.points.reader(buffers)
    count = reader.read()
    reader.close()
    columns = [data[name][:count] for name in names]
    if not is_cartesian:
        distance, azimuth, elevation = columns
        level = distance * np.cos(elevation)
        columns = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
    return np.column_stack(columns), data[state][:count] != 0 if state in data else None


def _placed(points: NDArray[Any], scan: Any) -> NDArray[Any]:
    """A pose's numbers may be stored in any order, so they are read by name."""
    if scan.isDefined("pose/rotation"):
        quaternion = [scan["pose"]["rotation"][name].value() for name in "xyzw"]
        if any(quaternion):  # some writers leave it all zero
            points = points @ Rotation.from_quat(quaternion).as_matrix().T
    if scan.isDefined("pose/translation"):
        points = points + [scan["pose"]["translation"][name].value() for name in "xyz"]
    return points
