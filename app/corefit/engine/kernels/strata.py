"""Stratified drawing: cut points into compact cells of equal importance, and draw one from each."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import helper, kernel

_CANDIDATES = 4
_CARRY = 0.8  # the share of the running error that passes on to the next cell
_CENTRING = 0.3  # more would favour the middle of each cell, and lose its spread
_GLANCE = 24  # points behind each estimate of a principal axis


@kernel
def draw_strata(features: Matrix, importance: Floats, uniforms: Floats) -> tuple[Rows, Floats]:
    """Draw at most one distinct row for each uniform, with the factor for its weight.

    A cell is cut at its mean along its principal axis, and its draws are shared between the
    halves by importance. A cell of equal points takes one draw. Of a few rows drawn from a
    cell, the one kept best cancels the error of the cells before it, which are its neighbours.
    """
    n, width = features.shape
    slots = min(len(uniforms), n)
    rows, factors, drawn = np.empty(slots, np.int64), np.empty(slots), 0
    order, spare, along = np.arange(n), np.empty(n, np.int64), np.empty(n)
    axis, glance, work = np.empty(width), np.empty((_GLANCE, width)), np.empty(width)
    carried = np.zeros(width)
    cells = [(0, n, slots)]
    while cells:
        start, stop, slots = cells.pop()
        mass, middle = 0.0, start
        if slots > 1:
            _principal_axis(features, order, start, stop, glance, work, axis)
            mean, first = 0.0, order[start]
            for at in range(start, stop):
                row, value = max(order[at], 0), 0.0
                for column in range(width):
                    value += (features[row, column] - features[first, column]) * axis[column]
                along[at] = value
                mean += importance[row] * value
                mass += importance[row]
            mean /= mass
            below, above = 0.0, 0
            for at in range(start, stop):  # a stable partition, without branches
                row, is_below = order[at], along[at] < mean
                order[middle] = spare[above] = row
                middle, above = middle + is_below, above + (not is_below)
                below += importance[row] * is_below
            for at in range(above):
                order[middle + at] = spare[at]
            if start < middle < stop:
                left = max(int(slots * below / mass + 0.5), 1, slots - above)
                left = min(left, slots - 1, middle - start)
                cells.append((start, middle, left))
                cells.append((middle, stop, slots - left))
                continue
        mass = 0.0
        work.fill(0.0)
        for at in range(start, stop):
            row = max(order[at], 0)
            mass += importance[row]
            along[at] = mass
            for column in range(width):
                work[column] += importance[row] * features[row, column]
        least = np.inf
        for candidate in range(_CANDIDATES):
            target, at = (uniforms[drawn] + candidate) / _CANDIDATES * mass, start
            while at < stop - 1 and along[at] <= target:
                at += 1
            score = 0.0
            for column in range(width):
                miss = mass * features[order[at], column] - work[column]
                score += miss * (2 * carried[column] + _CENTRING * miss)
            if score < least or candidate == 0:
                least, rows[drawn] = score, order[at]
        for column in range(width):
            miss = mass * features[rows[drawn], column] - work[column]
            carried[column] = _CARRY * (carried[column] + miss)
        factors[drawn] = mass / importance[rows[drawn]]
        drawn += 1
    return rows[:drawn], factors[:drawn]


@helper
def _principal_axis(
    features: Matrix, order: Rows, start: int, stop: int, glance: Matrix, work: Floats, axis: Floats
) -> None:
    """Estimate a cell's longest axis from a few of its points, by power iteration."""
    width, count = len(axis), min(_GLANCE, stop - start)
    work.fill(0.0)
    for i in range(count):
        row = order[start + i * (stop - start) // count]
        for column in range(width):
            glance[i, column] = features[row, column] - features[order[start], column]
            work[column] += glance[i, column] / count
    for column in range(width):
        axis[column] = 1 + 0.618 * column % 1  # kept if the points seen are all the same
        for i in range(count):
            glance[i, column] -= work[column]
    for _ in range(4):
        work.fill(0.0)
        for i in range(count):
            along = 0.0
            for column in range(width):
                along += glance[i, column] * axis[column]
            for column in range(width):
                work[column] += along * glance[i, column]
        largest = 0.0
        for column in range(width):
            largest = max(largest, abs(work[column]))
        if largest > 0:
            for column in range(width):
                axis[column] = work[column] / largest
