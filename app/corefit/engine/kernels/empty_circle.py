"""The largest circle with no point inside and its centre in a convex region."""

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Rows
from corefit.engine.kernels.compiler import kernel, subroutine
from corefit.engine.kernels.simplex import greatest

_MOST_SITES = 1024  # a round part needs a few dozen
_MOST_CORNERS = 64  # of one Voronoi cell


@kernel
def emptiest_center(axes: Matrix, walls: Matrix) -> tuple[Floats, Rows]:
    """Find the centre that is farthest from the columns of `axes`, and the rows that prove it.

    The region is the square from -1 to 1, less the side of each wall (a normal, then a point)
    that its normal points to. The best corner of the Voronoi cells of a few sites is at least as
    good as any centre, so its nearest point becomes a site, until it is one already. No rows
    come back if the points have too many holes of nearly one size.
    """
    n = axes.shape[1]
    cells = np.empty((_MOST_SITES + 2, _MOST_CORNERS, 2))
    corners, sites = np.zeros(_MOST_SITES + 1, np.int64), np.zeros(_MOST_SITES + 1, np.int64)
    nearness, center, region = np.empty(n), np.empty(2), _MOST_SITES
    for corner in range(4):
        cells[region, corner, 0] = 1.0 if corner < 2 else -1.0
        cells[region, corner, 1] = 1.0 if 0 < corner < 3 else -1.0
    corners[region] = 4
    for wall in walls:
        if not _clip(cells, corners, region, wall[0], wall[1], wall[2], wall[3]):
            return center, sites[:0]

    for new in range(_MOST_SITES):
        x, y = axes[0, sites[new]], axes[1, sites[new]]
        corners[new] = corners[region]
        _copy(cells, region, new, corners[region])
        for old in range(new):
            a, b = axes[0, sites[old]], axes[1, sites[old]]
            fits = _clip(cells, corners, old, x - a, y - b, (x + a) / 2, (y + b) / 2)
            if not (fits and _clip(cells, corners, new, a - x, b - y, (x + a) / 2, (y + b) / 2)):
                return center, sites[:0]
        widest = -1.0
        for site in range(new + 1):
            a, b = axes[0, sites[site]], axes[1, sites[site]]
            for corner in range(corners[site]):
                square = (cells[site, corner, 0] - a) ** 2 + (cells[site, corner, 1] - b) ** 2
                if square > widest:
                    widest = square
                    center[0], center[1] = cells[site, corner, 0], cells[site, corner, 1]
        x, y = center[0], center[1]
        for i in range(n):
            inside = widest - (axes[0, i] - x) ** 2 - (axes[1, i] - y) ** 2
            nearness[i] = inside if inside > 0 else 0.0
        sites[new + 1] = greatest(nearness, n)
        if nearness[sites[new + 1]] <= 1e-14 * np.sqrt(widest):
            return center, sites[: new + 1]
    return center, sites[:0]


@subroutine
def _clip(cells: Cube, corners: Rows, cell: int, nx: float, ny: float, x: float, y: float) -> bool:
    """Cut off the part of a cell beyond the line through (x, y). False if it runs out of room."""
    spare, count, kept = len(cells) - 1, corners[cell], 0
    for corner in range(count):
        if kept + 2 > _MOST_CORNERS:
            return False
        before = corner - 1 if corner else count - 1
        px, py = cells[cell, before, 0], cells[cell, before, 1]
        qx, qy = cells[cell, corner, 0], cells[cell, corner, 1]
        was, now = (px - x) * nx + (py - y) * ny, (qx - x) * nx + (qy - y) * ny
        if (was > 0) != (now > 0):
            cells[spare, kept, 0] = px + was / (was - now) * (qx - px)
            cells[spare, kept, 1] = py + was / (was - now) * (qy - py)
            kept += 1
        if not now > 0:
            cells[spare, kept, 0], cells[spare, kept, 1] = qx, qy
            kept += 1
    corners[cell] = kept
    _copy(cells, spare, cell, kept)
    return True


@subroutine
def _copy(cells: Cube, source: int, target: int, count: int) -> None:
    for corner in range(count):
        cells[target, corner, 0] = cells[source, corner, 0]
        cells[target, corner, 1] = cells[source, corner, 1]
