"""Read Leica's PTX: scans, each a grid of points under a header that places it, in metres."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.clouds.cloud import CUT_HEADER, Cloud, text_points
from corefit.formats.reading import Reading, parsing, pick_scans
from corefit.formats.table import Table

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]


@dataclass(frozen=True)
class _Scan:
    """`matrix` multiplies rows from the right, so its last row is the shift."""

    offset: int
    count: int
    matrix: NDArray[np.float64]


def read_ptx(reading: Reading) -> Table:
    reading.allow_options("a PTX file", "point_set")
    cloud = Cloud(reading, "are 0 0 0, where the beam did not return")
    with parsing("PTX", reading), reading.path.open("rb") as file:
        scans = _scans(file)
        names = list(map(str, range(len(scans))))
        chosen = [scans[at] for at in pick_scans(names, reading.options.point_set, "scans")]
        for scan in chosen:
            file.seek(scan.offset)
            for points in text_points(file, scan.count, range(3)):
                cloud.add(points @ scan.matrix[:3, :3] + scan.matrix[3, :3], ~points.any(axis=1))
    return cloud.finish(sum(scan.count for scan in chosen), ["m"])


def _scans(file: BinaryIO) -> list[_Scan]:
    scans: list[_Scan] = []
    lines = filter(bytes.strip, file)
    while header := [line.split() for line in islice(lines, len(_HEADER_WIDTHS))]:
        if list(map(len, header)) != _HEADER_WIDTHS:
            raise InvalidInput(
                f"scan {len(scans)} of the PTX file does not begin with its grid's size, its "
                f"position, its axes and its matrix; {CUT_HEADER}",
                "bad_file",
            )
        count = int(header[0][0]) * int(header[1][0])
        scans.append(_Scan(file.tell(), count, np.array(header[6:], np.float64)))
        deque(islice(lines, count), 0)
    return scans
