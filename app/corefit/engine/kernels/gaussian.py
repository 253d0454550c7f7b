"""Local linear regression under Gaussian weights, on the occupied cells of a grid."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import kernel

RIDGE = 1e-3  # keeps the slope across a scan line at 0


@kernel
def local_planes(
    centres: Matrix, values: Floats, counts: Floats, keys: Rows, row_length: int, reach: int
) -> tuple[Floats, Matrix, Floats]:
    """Fit a plane around each cell. Returns its level, its two slopes, and the sum of exp(−d²/2).

    `centres` are in sigmas. A cell has the key row · `row_length` + column, in rising order, and
    weighs its count times exp(−d²/2). Cells over `reach` rows or columns away are left out.
    """
    n = len(keys)
    levels, slopes, crowds = np.empty(n), np.empty((n, 2)), np.empty(n)
    rows = min(reach, keys[-1] // row_length)
    firsts = np.zeros(2 * rows + 1, np.int64)  # where the neighbours start in each nearby row
    for cell in range(n):
        crowd = mass = u = v = uu = uv = vv = h = uh = vh = 0.0
        for band in range(2 * rows + 1):
            middle = keys[cell] + (band - rows) * row_length
            while firsts[band] < n and keys[firsts[band]] < middle - reach:
                firsts[band] += 1
            other = firsts[band]
            while other < n and keys[other] <= middle + reach:
                du, dv = centres[other, 0] - centres[cell, 0], centres[other, 1] - centres[cell, 1]
                nearness = np.exp(-0.5 * (du * du + dv * dv))
                weight, height = nearness * counts[other], values[other]
                crowd, mass, h = crowd + nearness, mass + weight, h + weight * height
                u, uu, uh = u + weight * du, uu + weight * du * du, uh + weight * du * height
                v, vv, vh = v + weight * dv, vv + weight * dv * dv, vh + weight * dv * height
                uv += weight * du * dv
                other += 1
        u, v, h = u / mass, v / mass, h / mass
        uu, vv, uv = uu / mass - u * u + RIDGE, vv / mass - v * v + RIDGE, uv / mass - u * v
        uh, vh = uh / mass - u * h, vh / mass - v * h
        determinant = uu * vv - uv * uv
        slopes[cell, 0] = (vv * uh - uv * vh) / determinant
        slopes[cell, 1] = (uu * vh - uv * uh) / determinant
        levels[cell], crowds[cell] = h - slopes[cell, 0] * u - slopes[cell, 1] * v, crowd
    return levels, slopes, crowds
