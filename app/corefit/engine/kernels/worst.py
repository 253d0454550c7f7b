"""The farthest points of a chunk."""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine

_MAGNITUDE = (1 << 63) - 1  # the bits of a float, apart from its sign


@kernel
def worst_rows(
    labels: Labels, distances: Floats, weights: Floats, parts: int, stretches: int
) -> Rows:
    """Return each part's farthest row of positive weight in each stretch of consecutive rows.

    Ties go to the lowest row.
    """
    n = len(labels)
    rows = np.empty(parts * stretches, np.int64)
    worst, where = np.empty(parts), np.empty(parts, np.int64)
    found = 0
    for stretch in range(stretches):
        worst.fill(-1.0)
        for i in range(n * stretch // stretches, n * (stretch + 1) // stretches):
            if distances[i] > worst[labels[i]] and weights[i] > 0:
                worst[labels[i]], where[labels[i]] = distances[i], i
        for part in range(parts):
            if worst[part] >= 0:
                rows[found] = where[part]
                found += 1
    return rows[:found]


@kernel
def stretch_extremes(values: Floats, weights: Floats, stretch: int) -> tuple[Rows, float]:
    """Return the rows of the highest and lowest value in each `stretch` rows, and Σ value².

    A row of weight 0 is never returned, and ties go to the lowest row.
    """
    rows, found, squares = np.empty(2 * (len(values) // stretch + 1), np.int64), 0, 0.0
    for first in range(0, len(values), stretch):
        count, own = extremes_of(values[first : first + stretch], weights[first:], rows[found:])
        rows[found : found + count] += first
        found, squares = found + count, squares + own
    return rows[:found], squares


@subroutine
def extremes_of(values: Floats, weights: Floats, rows: Rows) -> tuple[int, float]:
    """Write one stretch's highest and lowest row. Returns how many those are, and Σ value²."""
    n, bits, squares = len(values), values.view(np.int64), 0.0
    high = low = _ordered(bits[0])
    highest = lowest = n
    for i in range(n):
        high, low = max(high, _ordered(bits[i])), min(low, _ordered(bits[i]))
        squares += values[i] * values[i]
    for i in range(n):
        highest = min(highest, i if _ordered(bits[i]) == high else n)
        lowest = min(lowest, i if _ordered(bits[i]) == low else n)
    if weights[highest] == 0 or weights[lowest] == 0:  # rare enough for a plain loop
        highest = lowest = n
        for i in range(n):
            if weights[i] > 0:
                highest = i if highest == n or values[i] > values[highest] else highest
                lowest = i if lowest == n or values[i] < values[lowest] else lowest
    rows[0], rows[1] = highest, lowest
    return 0 if highest == n else 1 if highest == lowest else 2, squares


@helper
def _ordered(bits: int) -> int:
    """Map a float's bits to an integer of the same order. Only integers' extremes vectorize."""
    return -(bits & _MAGNITUDE) if bits < 0 else bits
