"""Score a tile of points against every centre in float32.

A score is |c|²/2 − c·p, about an origin among the centres, so the nearest centre has the lowest.
"""

from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Floats32, Matrix, Matrix32, Points
from corefit.engine.kernels.compiler import helper, subroutine
from corefit.engine.kernels.lanes import (
    NARROW,
    WIDE,
    if_less,
    load,
    load_some,
    minus,
    narrow,
    prefetch,
    store,
    times_plus,
    total,
    turn,
    wide,
)

# Two scores, each off by 1.5 · 4, and a third to spare for the rounding of `size`.
_SCORE_ROUNDINGS = 16


@subroutine
def aligned(size: int, dtype: Any) -> Any:
    """Allocate zeros from a cache line's edge, which halves the cost of the widest loads."""
    space = np.zeros(size + 16, dtype)
    skipped = (64 - np.int64(space.ctypes.data) % 64) // space.itemsize
    return space[skipped : skipped + size]


@subroutine
def laid_out(centers: Matrix, width: int) -> tuple[Matrix, Floats, Matrix32, Floats32]:
    """Return the centres padded with zeros, the origin, and each score's −c and |c|²/2."""
    k, d = centers.shape
    padded, origin = aligned(k * width, np.float64).reshape(k, width), aligned(width, np.float64)
    # Nearly the median of the centres, so that a far centre costs the others no digits.
    for axis in range(d):
        origin[axis] = _median(
            _median_from(centers, 0, axis),
            _median_from(centers, k // 3, axis),
            _median_from(centers, 2 * k // 3, axis),
        )
    count = -(-k // 4) * 4
    factors, halves = np.zeros((count, d), np.float32), np.full(count, np.inf, np.float32)
    for center in range(k):
        square = 0.0
        for axis in range(d):
            padded[center, axis] = centers[center, axis]
            factors[center, axis] = origin[axis] - centers[center, axis]
            square += (origin[axis] - centers[center, axis]) ** 2
        halves[center] = square / 2
    return padded, origin, factors, halves


@helper
def _median_from(centers: Matrix, first: int, axis: int) -> float:
    step = len(centers) // 9
    return _median(
        centers[first, axis], centers[first + step, axis], centers[first + 2 * step, axis]
    )


@helper
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@helper
def square_to(points: Points, i: int, padded: Matrix, label: int, width: int) -> float:
    """Return the squared distance from a point to a centre whose row is padded with zeros."""
    d = points.shape[1]
    squares = wide(0.0)
    for axis in range(0, width, WIDE):
        prefetch(points, (i + NARROW) * d + axis)  # the next tile
        offset = minus(
            load_some(points, i * d + axis, d - axis), load(padded, label * width + axis)
        )
        squares = times_plus(offset, offset, squares)
    square: float = total(squares)
    return square


@helper
def fill_tile(
    points: Points,
    start: int,
    count: int,
    origin: Floats,
    staging: Floats32,
    tile: Floats32,
    width: int,
) -> None:
    """Lay NARROW points side by side, an axis to a row, about the origin."""
    d = points.shape[1]
    for first in range(0, count, WIDE):
        for row in range(WIDE):
            at = (start + min(first + row, count - 1)) * d
            for axis in range(0, width, WIDE):
                offset = minus(load_some(points, at + axis, d - axis), load(origin, axis))
                store(staging, row * width + axis, offset)
        for axis in range(0, width, WIDE):
            turn(staging, axis, width, tile, axis * NARROW + first)


@helper
def screen(
    tile: Floats32, d: int, factors: Matrix32, halves: Floats32, found: Floats32, margins: Floats32
) -> bool:
    """Find each lane's lowest score, and its margin over the next, four centres at a time.

    A margin that rounding could explain is written as 0. Returns whether there is one.
    """
    best, second, label = narrow(np.inf), narrow(np.inf), narrow(0.0)
    for j in range(0, len(halves), 4):
        a, b = narrow(halves[j]), narrow(halves[j + 1])
        c, e = narrow(halves[j + 2]), narrow(halves[j + 3])
        for axis in range(d):
            values = load(tile, axis * NARROW)
            a = times_plus(values, narrow(factors[j, axis]), a)
            b = times_plus(values, narrow(factors[j + 1, axis]), b)
            c = times_plus(values, narrow(factors[j + 2, axis]), c)
            e = times_plus(values, narrow(factors[j + 3, axis]), e)
        best, second, label = ranked(a, j, best, second, label)
        best, second, label = ranked(b, j + 1, best, second, label)
        best, second, label = ranked(c, j + 2, best, second, label)
        best, second, label = ranked(e, j + 3, best, second, label)
    store(found, 0, label)
    # A score is off by at most (d + 4) · 2^-24 · 1.5 R², where R bounds the norms of the point p,
    # the chosen centre and the true one. With R = |p| + distance, R² ≤ 4 · (|p|² + score).
    size = best
    for axis in range(d):
        values = load(tile, axis * NARROW)
        size = times_plus(values, values, size)
    error = times_plus(size, narrow(_SCORE_ROUNDINGS * (d + 4) * 2.0**-24), narrow(1e-30))
    zero, margin = narrow(0.0), minus(second, best)
    margin = if_less(error, margin, margin, zero)
    # The size is never below 0, so outside these limits a term has overflowed float32.
    margin = if_less(size, narrow(1e36), if_less(narrow(-1e36), size, margin, zero), zero)
    store(margins, 0, margin)
    return bool(total(if_less(zero, margin, zero, narrow(1.0))) > 0)


@helper
def ranked(score: Any, center: int, best: Any, second: Any, label: Any) -> tuple[Any, Any, Any]:
    loser = if_less(score, best, best, score)
    return (
        if_less(score, best, score, best),
        if_less(loser, second, loser, second),
        if_less(score, best, narrow(center), label),
    )
