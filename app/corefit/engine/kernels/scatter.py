"""Second moments about an origin."""

import math
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Out, Points
from corefit.engine.kernels.compiler import helper, kernel
from corefit.engine.kernels.lanes import WIDE, load, load_some, minus, store, times_plus, wide
from corefit.engine.kernels.screen import aligned

TILE = 256  # points, turned side by side
ROWS = 32  # points, whose products are summed in registers


@kernel
def turned_moments(points: Points, weights: Floats, origin: Floats, axes: Matrix) -> Matrix:
    """Return Σ weight · y·yᵀ for y = (1, axes · (point − origin)). For a few dimensions."""
    n, d = points.shape
    sums = np.zeros((d + 1, d + 1))
    tile, turned = np.empty((d, TILE)), np.empty((d + 1, TILE))
    for start in range(0, n, TILE):
        block, masses = points[start : start + TILE], weights[start : start + TILE]
        count = len(block)
        for lane in range(count):
            turned[0, lane] = math.sqrt(masses[lane])
        for axis in range(d):
            shift = origin[axis]
            for lane in range(count):
                tile[axis, lane] = (block[lane, axis] - shift) * turned[0, lane]
        for row in range(d):
            factor = axes[row, 0]
            for lane in range(count):
                turned[row + 1, lane] = factor * tile[0, lane]
            for axis in range(1, d):
                factor = axes[row, axis]
                for lane in range(count):
                    turned[row + 1, lane] += factor * tile[axis, lane]
        for row in range(d + 1):
            for column in range(row + 1):
                total = 0.0
                for lane in range(count):
                    total += turned[row, lane] * turned[column, lane]
                sums[row, column] += total
                sums[column, row] = sums[row, column]
    return sums


@kernel
def plain_moments(points: Points, weights: Floats, origin: Floats) -> Matrix:
    """Return Σ weight · y·yᵀ for y = (1, point − origin). Up to 128 dimensions it beats BLAS."""
    n, d = points.shape
    width = -(-d // WIDE) * WIDE
    tile, squares = aligned(ROWS * width, np.float64), aligned(width * width, np.float64)
    shift, first_moment = aligned(width, np.float64), aligned(width, np.float64)
    for axis in range(d):
        shift[axis] = origin[axis]
    sums, zero = np.zeros((d + 1, d + 1)), wide(0.0)
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        for row in range(count):
            weight = weights[np.uint64(start + row)]
            root = wide(math.sqrt(weight))
            sums[0, 0] += weight
            for axis in range(0, width, WIDE):  # the tile holds WIDE axes of every row in turn
                offset = minus(
                    load_some(points, (start + row) * d + axis, d - axis), load(shift, axis)
                )
                offset = times_plus(offset, root, zero)
                store(tile, axis * ROWS + row * WIDE, offset)
                store(first_moment, axis, times_plus(offset, root, load(first_moment, axis)))
        for first in range(0, width, WIDE):
            for second in range(0, first + 1, WIDE):
                _add_block(
                    tile, first * ROWS, second * ROWS, count, squares, first * width + second, width
                )
    for row in range(d):
        sums[0, row + 1] = sums[row + 1, 0] = first_moment[row]
        for column in range(row + 1):
            sums[row + 1, column + 1] = sums[column + 1, row + 1] = squares[row * width + column]
    return sums


@kernel
def lift_rows(points: Points, weights: Floats, origin: Floats, lifted: Out[Matrix]) -> None:
    """Write √weight · (1, point − origin), whose matrix product gives the same sums."""
    for i in range(len(points)):
        point, row, root = points[i], lifted[i, 1:], math.sqrt(weights[i])
        lifted[i, 0] = root
        for axis in range(len(point)):
            row[axis] = (point[axis] - origin[axis]) * root


@helper
def _add_block(
    tile: Floats, left: int, right: int, count: int, squares: Out[Floats], at: int, width: int
) -> None:
    """Add the products of two runs of WIDE axes, keeping all their sums in registers."""
    a = b = c = d = e = f = g = h = wide(0.0)
    for row in range(count):
        values, i = load(tile, right + row * WIDE), left + row * WIDE
        a, b = _plus(tile, i, values, a), _plus(tile, i + 1, values, b)
        c, d = _plus(tile, i + 2, values, c), _plus(tile, i + 3, values, d)
        e, f = _plus(tile, i + 4, values, e), _plus(tile, i + 5, values, f)
        g, h = _plus(tile, i + 6, values, g), _plus(tile, i + 7, values, h)
    for sums in (a, b, c, d, e, f, g, h):
        store(squares, at, times_plus(sums, wide(1.0), load(squares, at)))
        at += width


@helper
def _plus(tile: Floats, i: int, values: Any, sums: Any) -> Any:
    return times_plus(wide(tile[np.uint64(i)]), values, sums)
