"""Farthest points: from one centre, and from each other."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points, Rows
from corefit.engine.kernels.compiler import helper, kernel
from corefit.engine.kernels.simplex import greatest


@kernel
def farthest_first(points: Matrix, count: int) -> tuple[Rows, Floats]:
    """Pick up to `count` distinct points, each the farthest from those before (Gonzalez 1985).

    Returns their rows, from row 0, and how far each was; the first is infinitely far. Ties go
    to the lowest row.
    """
    n, d = points.shape
    axes = np.empty((d, n))  # an axis to a row, so that the loops vectorize in any dimension
    for i in range(n):
        for axis in range(d):
            axes[axis, i] = points[i, axis]
    gaps, squares = np.full(n, np.inf), np.empty(n)
    rows, spacings = np.empty(min(count, n), np.int64), np.empty(min(count, n))
    row = 0
    for pick in range(len(rows)):
        if gaps[row] == 0:
            return rows[:pick], spacings[:pick]
        rows[pick], spacings[pick] = row, np.sqrt(gaps[row])
        for axis in range(d):
            at, carried = axes[axis, row], axis > 0
            for i in range(n):
                squares[i] = (axes[axis, i] - at) ** 2 + (squares[i] if carried else 0.0)
        for i in range(n):
            gaps[i] = squares[i] if squares[i] < gaps[i] else gaps[i]
        row = greatest(gaps, n)
    return rows, spacings


@kernel
def farthest_from(
    points: Points, weights: Floats, center: Floats, stretch: int
) -> tuple[Rows, Floats]:
    """Return the farthest row of each `stretch` rows, and its squared distance.

    The square is −1 where no row has positive weight.
    """
    n, d = points.shape
    count = -(-n // stretch)
    rows, found, squares = np.empty(count, np.int64), np.empty(count), np.empty(stretch)
    for piece in range(count):
        start = piece * stretch
        flat = points[start : start + stretch].reshape(-1)
        own = weights[start : start + stretch]
        if d == 2:  # inlined with a constant d, the loop over the points vectorizes
            _squares_from(flat, own, center, 2, squares)
        elif d == 3:
            _squares_from(flat, own, center, 3, squares)
        else:
            _squares_from(flat, own, center, d, squares)
        row = greatest(squares, len(own))
        rows[piece], found[piece] = start + row, squares[row]
    return rows, found


@helper
def _squares_from(flat: Floats, weights: Floats, center: Floats, d: int, squares: Floats) -> None:
    for i in range(len(weights)):
        square = 0.0
        for axis in range(d):
            square += (flat[np.uint64(i * d + axis)] - center[axis]) ** 2
        squares[i] = square if weights[i] > 0 else -1.0
