"""Points that stand for the others under a max objective: extremes, and one per grid cell."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points, Rows
from corefit.engine.kernels.compiler import kernel, ordered_kernel
from corefit.engine.rounding import EPS, FORMULA

_TILE = 512  # points, which stay in the fastest cache


@kernel
def extreme_rows(points: Points, weights: Floats, origin: Floats, axes: Matrix) -> Rows:
    """Return the first row of positive weight that reaches farthest along each direction, or −1.

    `axes` holds a unit direction in each column.
    """
    d, count = axes.shape
    rows, best, along = np.full(count, -1), np.full(count, -np.inf), np.empty(count)
    inside = -1.0  # the squared radius of a ball that no direction's extreme lies in
    for i in range(len(points)):
        square = 0.0
        for axis in range(d):
            square += (points[i, axis] - origin[axis]) ** 2
        if square < inside or weights[i] == 0:
            continue
        for axis in range(d):
            offset, carried = points[i, axis] - origin[axis], axis > 0
            for j in range(count):
                along[j] = offset * axes[axis, j] + (along[j] if carried else 0.0)
        gains = 0
        for j in range(count):
            gains += along[j] > best[j]
        if gains:
            least = np.inf
            for j in range(count):
                if along[j] > best[j]:
                    best[j], rows[j] = along[j], i
                least = min(least, best[j])
            inside = least * least * (1 - FORMULA * EPS) if least > 0 else -1.0
    return rows


@kernel
def largest_products(points: Matrix, normals: Matrix) -> Floats:
    """Return each point's largest dot product with any of the normals, in up to 5 dimensions."""
    n, d = points.shape
    largest, tile, normal = np.empty(n), np.zeros((6, _TILE)), np.zeros(5)
    for start in range(0, n, _TILE):
        count = min(_TILE, n - start)
        for i in range(count):
            for axis in range(d):
                tile[axis, i] = points[start + i, axis]
            tile[5, i] = -np.inf
        for j in range(len(normals)):
            for axis in range(d):
                normal[axis] = normals[j, axis]
            a, b, c, e, f = normal[0], normal[1], normal[2], normal[3], normal[4]
            for i in range(_TILE):
                product = a * tile[0, i] + b * tile[1, i] + c * tile[2, i]
                if d > 3:
                    product += e * tile[3, i] + f * tile[4, i]
                tile[5, i] = product if product > tile[5, i] else tile[5, i]
        for i in range(count):
            largest[start + i] = tile[5, i]
    return largest


@ordered_kernel
def cell_rows(points: Points, weights: Floats, corner: Floats, side: float, most: int) -> Rows:
    """Return the first row of positive weight in each grid cell, stopping at `most` + 1 rows."""
    n, d = points.shape
    most = min(most, n)
    bits = 1
    while 1 << bits < 2 * most + 2:
        bits += 1
    table, cells = np.full(1 << bits, -1, np.int32), np.empty((most + 1, d), np.int64)
    rows, found, per_side = np.empty(most + 1, np.int64), 0, 1 / side
    for i in range(n):
        if weights[i] == 0:
            continue
        key = 0
        for axis in range(d):
            cells[found, axis] = np.int64((points[i, axis] - corner[axis]) * per_side)
            key = (key + cells[found, axis]) * -7046029254386353131  # 2^64 / the golden ratio
        slot = (key >> (64 - bits)) & (len(table) - 1)
        while table[slot] >= 0:
            differences = 0
            for axis in range(d):
                differences += cells[table[slot], axis] != cells[found, axis]
            if not differences:
                break
            slot = (slot + 1) & (len(table) - 1)
        else:
            table[slot], rows[found] = found, i
            found += 1
            if found > most:
                break
    return rows[:found]
