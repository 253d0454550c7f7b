"""The least maximum of affine functions on a box: a small dense linear program.

The dual simplex method keeps k + 1 constraints in its basis, and each pivot brings in the most
violated one. For a Chebyshev fit that is Stiefel's exchange algorithm.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.rounding import EPS, TINY

_LEAST_PIVOT = 1e-10  # of the largest; a smaller one would spoil the inverse


@kernel
def linear_minimax(
    gradients: Matrix, offsets: Floats, bounds: Floats
) -> tuple[Floats, Rows, Floats]:
    """Minimize max_i(offsets[i] + step · gradients[:, i]) over |step[j]| ≤ bounds[j].

    Returns the step, the rows that hold the peak up, and their multipliers, which add up to 1.
    """
    return dual_simplex(gradients, offsets, bounds)


@subroutine
def dual_simplex(gradients: Matrix, offsets: Floats, bounds: Floats) -> tuple[Floats, Rows, Floats]:
    """Do `linear_minimax` from another kernel.

    The multipliers are feasible throughout, so they give a bound even if the pivots run out.
    """
    k, count = gradients.shape
    # The unknowns are the step, in units that bring the gradients to at most 1, and the peak.
    units, at = np.empty(k), np.zeros(k + 1)
    inverse, sides = np.zeros((k + 1, k + 1)), np.empty(k + 1)
    basis = np.empty(k + 1, np.int64)  # a row, or -1 for a wall of the box
    entering, rates, values = np.empty(k + 1), np.empty(k + 1), np.empty(count)

    for j in range(k):
        for i in range(count):
            values[i] = abs(gradients[j, i])
        units[j] = max(values[greatest(values, count)], TINY)
    row = _most_violated(gradients, offsets, units, at, offsets[0], values)
    basis[k], sides[k], inverse[k, k] = row, offsets[row], 1.0
    for j in range(k):
        basis[j], sides[j] = -1, -bounds[j] * units[j]
        inverse[j, j] = 1.0 if gradients[j, row] >= 0 else -1.0
        inverse[k, j] = abs(gradients[j, row]) / units[j]

    for _ in range(60 + 30 * k):
        size = 0.0
        for j in range(k + 1):
            at[j] = entering[j] = 0.0
            for slot in range(k + 1):
                at[j] += inverse[j, slot] * sides[slot]
            size += abs(at[j])
        row = _most_violated(gradients, offsets, units, at, float(at[k]), values)
        worst, wall = values[row], -1
        for j in range(k):
            if abs(at[j]) - bounds[j] * units[j] > worst:
                worst, wall = abs(at[j]) - bounds[j] * units[j], j
        if not worst > 64 * EPS * size:
            break
        if wall >= 0:
            entering[wall] = -1.0 if at[wall] > 0 else 1.0
        else:
            entering[k] = 1.0
            for j in range(k):
                entering[j] = -gradients[j, row] / units[j]
        leaving = _pivot(inverse, entering, rates)
        if leaving < 0:
            break
        basis[leaving] = -1 if wall >= 0 else row
        sides[leaving] = -bounds[wall] * units[wall] if wall >= 0 else offsets[row]

    step, multipliers = np.empty(k), np.empty(k + 1)
    for j in range(k):
        step[j] = min(max(at[j] / units[j], -bounds[j]), bounds[j])
    held, total = 0, 0.0
    for slot in range(k + 1):
        if basis[slot] >= 0:
            basis[held], multipliers[held] = basis[slot], max(inverse[k, slot], 0.0)
            total += multipliers[held]
            held += 1
    for slot in range(held):
        multipliers[slot] /= total
    return step, basis[:held], multipliers[:held]


@subroutine
def greatest(values: Floats, count: int) -> int:
    """Return the first position of the greatest of `count` values, where any is ≥ 0."""
    bits = values.view(np.int64)  # ordered as the values are, and their maximum vectorizes
    most, where = bits[0], count
    for i in range(count):
        most = max(most, bits[i])
    for i in range(count):
        where = min(where, i if bits[i] == most else count)
    return where


@helper
def _most_violated(
    gradients: Matrix, offsets: Floats, units: Floats, at: Floats, peak: float, values: Floats
) -> int:
    """Fill `values` with each function's excess over the peak, and return the worst row."""
    count = len(offsets)
    for i in range(count):
        values[i] = offsets[i] - peak
    for j in range(len(units)):
        step = at[j] / units[j]
        for i in range(count):
            values[i] += step * gradients[j, i]
    for i in range(count):
        values[i] = values[i] if values[i] > 0 else 0.0
    return greatest(values, count)


@helper
def _pivot(inverse: Matrix, entering: Floats, rates: Floats) -> int:
    """Swap a constraint into the basis, for the one whose multiplier first falls to 0."""
    size = len(entering)
    fastest = 0.0
    for slot in range(size):
        rates[slot] = 0.0
        for j in range(size):
            rates[slot] += entering[j] * inverse[j, slot]
        fastest = max(fastest, rates[slot])
    leaving, least = -1, np.inf
    for slot in range(size):
        if rates[slot] > _LEAST_PIVOT * fastest:
            # Among ties, the small addition picks the largest and so the most stable pivot.
            ratio = (max(inverse[size - 1, slot], 0.0) + 1e-15) / rates[slot]
            if ratio < least:
                leaving, least = slot, ratio
    if leaving >= 0:
        for j in range(size):
            moved = inverse[j, leaving] / rates[leaving]
            for slot in range(size):
                inverse[j, slot] -= rates[slot] * moved
            inverse[j, leaving] = moved
    return leaving
