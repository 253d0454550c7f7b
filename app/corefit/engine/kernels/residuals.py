"""Residuals in three words of precision, for points whose distance float64 would lose.

A sum is held as three floats, and what each addition rounds off passes to the next word (Ogita,
Rump and Oishi 2005, "Accurate sum and dot product"). Only the last word rounds, so about 48
digits survive cancellation. A fourth number bounds what even that has lost.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import helper, ordered_kernel
from corefit.engine.kernels.lanes import product_error
from corefit.engine.rounding import EPS

_MOST_PROJECTIONS = 4  # each leaves about 1e-16 of what lay along the flat

Sum = tuple[float, float, float, float]
ZERO = (0.0, 0.0, 0.0, 0.0)


@ordered_kernel
def across_flat(points: Matrix, flat: Matrix, radius: float) -> tuple[Matrix, Floats]:
    """Return each point's offset from a flat, and that offset's length less `radius`.

    The flat is a point followed by nearly orthonormal rows, if any. Where the three words round
    too, the second result is moved away from 0 by that much.
    """
    n, d = points.shape
    offsets, deviations = np.empty((n, d)), np.empty(n)
    words, along = np.empty((4, d)), np.empty(len(flat))
    # A radius is compared with the length, which leftovers along the flat change by their square.
    negligible = 1e-28 if radius else 1e-14
    for i in range(n):
        offset = offsets[i]
        for axis in range(d):
            offset[axis], rest = two_sum(points[i, axis], -flat[0, axis])
            _write(words, axis, (offset[axis], rest, 0.0, 0.0))
        for _ in range(_MOST_PROJECTIONS):
            leftover = 0.0
            for row in range(1, len(flat)):
                along[row] = dot(offset, flat[row])
                leftover += along[row] ** 2
            if leftover <= negligible * dot(offset, offset):
                break
            for row in range(1, len(flat)):
                for axis in range(d):
                    moved = plus_product(_read(words, axis), -along[row], flat[row, axis])
                    _write(words, axis, moved)
            for axis in range(d):
                _write(words, axis, normalized(_read(words, axis)))
                offset[axis] = words[0, axis]
        length, lost = math.sqrt(dot(offset, offset)), math.sqrt(dot(words[3], words[3]))
        deviation = length
        if radius:
            excess = normalized(_square_less(words, radius))
            deviation, lost = excess[0] / (length + radius), lost + excess[3] / (length + radius)
        deviations[i] = deviation + math.copysign(lost, deviation)
    return offsets, deviations


@ordered_kernel
def heights_along(points: Matrix, origin: Floats, axis: Floats) -> Floats:
    """Return (point − origin) · axis, rounded away from 0 in the same way."""
    heights = np.empty(len(points))
    for i in range(len(points)):
        height = ZERO
        for column in range(len(axis)):
            for word in two_sum(points[i, column], -origin[column]):
                height = plus_product(height, word, axis[column])
        value, _, _, lost = normalized(height)
        heights[i] = value + math.copysign(lost, value)
    return heights


@helper
def _square_less(words: Matrix, radius: float) -> Sum:
    """Return |offset|² − radius²."""
    excess = plus_product(ZERO, -radius, radius)
    for axis in range(words.shape[1]):
        for first in range(3):
            for second in range(3):
                excess = plus_product(excess, words[first, axis], words[second, axis])
    return excess


@helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return a + b, and exactly what its rounding lost (Knuth)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


@helper
def _plus(own: Sum, term: float) -> Sum:
    high, rest = two_sum(own[0], term)
    middle, rest = two_sum(own[1], rest)
    low, rest = two_sum(own[2], rest)
    return high, middle, low, own[3] + abs(rest) * (1 + 4 * EPS)


@helper
def plus_product(own: Sum, a: float, b: float) -> Sum:
    return _plus(_plus(own, a * b), product_error(a, b))


@helper
def normalized(own: Sum) -> Sum:
    """Move the value into the first word, which cancellation may have emptied. Nothing is lost."""
    high, middle, low, lost = own
    for _ in range(2):
        middle, low = two_sum(middle, low)
        high, middle = two_sum(high, middle)
    return high, middle, low, lost


@helper
def _read(words: Matrix, axis: int) -> Sum:
    return words[0, axis], words[1, axis], words[2, axis], words[3, axis]


@helper
def _write(words: Matrix, axis: int, own: Sum) -> None:
    words[0, axis], words[1, axis], words[2, axis], words[3, axis] = own


@helper
def dot(first: Floats, second: Floats) -> float:
    product = 0.0
    for axis in range(len(first)):
        product += first[axis] * second[axis]
    return product
