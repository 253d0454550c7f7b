"""Nearest centres: screened in bytes or float32, confirmed and measured in float64."""

import math

import numpy as np

from corefit.engine.arrays import Flags, Floats, Labels, Matrix, Out, Points
from corefit.engine.kernels.byte_screen import in_bytes, measure_rivals, screen_bytes, suits_bytes
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.kernels.lanes import (
    NARROW,
    WIDE,
    load,
    load_some,
    minus,
    store,
    times_plus,
    wide,
)
from corefit.engine.kernels.screen import aligned, fill_tile, laid_out, screen, square_to
from corefit.engine.kernels.tally import COST, COUNT, WEIGHT, raised

# The columns of `assign`'s totals after those of a tally. It has a row for each centre.
IRLS_WEIGHT, HELD, UTILITY, TOTALS = range(3, 7)


def nearest_centers(points: Points, centers: Matrix) -> tuple[Labels, Floats]:
    """Return labels and squared distances alone, for which no weight is read."""
    return assign_points(points, np.empty(len(points)), centers, 0.0)[:2]


def center_distances(points: Points, centers: Matrix) -> tuple[Labels, Floats]:
    """Return labels and plain distances."""
    labels, squares = nearest_centers(points, centers)
    return labels, np.sqrt(squares, out=squares)


@kernel
def assign_points(
    points: Points, weights: Floats, centers: Matrix, power: float
) -> tuple[Labels, Floats, Matrix, Matrix]:
    """Return labels and squared distances, and `assign`'s two sums. Power 0 skips those."""
    labels, squares = np.empty(len(points), np.int32), np.empty(len(points))
    never = np.zeros(1, np.bool_)
    totals, residual_sums = assign(points, weights, centers, power, True, labels, squares, never)
    return labels, squares, totals, residual_sums


@subroutine
def assign(
    points: Points,
    weights: Floats,
    centers: Matrix,
    power: float,
    with_utility: bool,
    labels: Out[Labels],
    squares: Out[Floats],
    stop: Flags,
) -> tuple[Matrix, Matrix]:
    """Write each point's nearest centre, the first of equals, and its squared distance.

    With s = weight · distance^(power − 2), a centre's residual sum is Σ s · (point − centre),
    padded with zero columns, and its IRLS_WEIGHT is Σ s. HELD is the weight that lies exactly on
    it, and UTILITY is about what the cost would rise by without it. Once `stop` is set it returns
    early.
    """
    width = -(-points.shape[1] // WIDE) * WIDE
    if width == WIDE:  # a second inlined copy, in which every loop over the axes is one step
        return _assign(points, weights, centers, power, with_utility, labels, squares, stop, WIDE)
    return _assign(points, weights, centers, power, with_utility, labels, squares, stop, width)


@helper
def _assign(
    points: Points,
    weights: Floats,
    centers: Matrix,
    power: float,
    with_utility: bool,
    labels: Out[Labels],
    squares: Out[Floats],
    stop: Flags,
    width: int,
) -> tuple[Matrix, Matrix]:
    n, d = points.shape
    k, used = len(centers), len(centers) if power else 0
    padded, origin, factors, halves = laid_out(centers, width)
    uses_bytes = width > WIDE and suits_bytes(halves, k, d)
    as_bytes = in_bytes(factors, len(halves) if uses_bytes else 0)
    totals, residual_sums = (
        np.zeros((k, TOTALS)),
        aligned(used * width, np.float64).reshape(used, width),
    )
    staging, tile = aligned(WIDE * width, np.float32), aligned(width * NARROW, np.float32)
    found, margins = np.zeros(NARROW, np.float32), np.full(NARROW, np.inf, np.float32)
    for start in range(0, n, NARROW):
        if stop[0]:
            break
        count = min(NARROW, n - start)
        if k > 1:
            fill_tile(points, start, count, origin, staging, tile, width)
            uses_bytes = uses_bytes and screen_bytes(tile, d, as_bytes, halves, found, margins)
            if not uses_bytes and screen(tile, d, factors, halves, found, margins):
                for lane in range(count):
                    if margins[lane] == 0:
                        found[lane], margins[lane] = _nearest_exactly(points, start + lane, padded)
        for lane in range(count):
            i = max(start + lane, 0)  # tells the compiler that no index wraps around
            label = max(int(found[lane]), 0)
            labels[i], squares[i] = label, square_to(points, i, padded, label, width)
        if uses_bytes:
            uses_bytes = measure_rivals(
                points, start, count, padded, as_bytes, labels, squares, margins
            )
        for lane in range(count if power else 0):
            i = max(start + lane, 0)
            label, square, weight = max(int(labels[i]), 0), squares[i], weights[i]
            if weight == 0:
                continue
            cost = weight * raised_square(square, power)
            totals[label, COST] += cost
            totals[label, WEIGHT] += weight
            totals[label, COUNT] += 1
            if with_utility:
                second = square + 2 * margins[lane]
                totals[label, UTILITY] += weight * raised_square(second, power) - cost
            if power != 2:
                if square == 0:
                    totals[label, HELD] += weight
                    continue
                weight = cost / square
            totals[label, IRLS_WEIGHT] += weight
            for axis in range(0, width, WIDE):
                at = label * width + axis
                offset = minus(load_some(points, i * d + axis, d - axis), load(padded, at))
                store(residual_sums, at, times_plus(wide(weight), offset, load(residual_sums, at)))
    return totals, residual_sums


@helper
def raised_square(square: float, power: float) -> float:
    """Return distance^power from the squared distance."""
    if power == 2:
        return square
    return math.sqrt(square) if power == 1 else raised(square, power / 2)


@helper
def square_between(first: Matrix, i: int, second: Matrix, j: int) -> float:
    """Return the squared distance between a row of each array."""
    square = 0.0
    for axis in range(first.shape[1]):
        square += (first[i, axis] - second[j, axis]) ** 2
    return square


@helper
def _nearest_exactly(points: Points, i: int, padded: Matrix) -> tuple[int, float]:
    label, best, second = 0, np.inf, np.inf
    for center in range(len(padded)):
        square = square_to(points, i, padded, center, padded.shape[1])
        if square < best:
            label, best, second = center, square, best
        elif square < second:
            second = square
    return label, (second - best) / 2
