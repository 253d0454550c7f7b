"""The sums behind a Levenberg–Marquardt step, for any surface.

An expansion has a column for each point: its row of the Jacobian, and last its deviation r.
The cost is Σ w · (r² + smoothing²)^(power / 2). Weights are positive.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import kernel, subroutine
from corefit.engine.kernels.tally import raised
from corefit.engine.rounding import TINY

BLOCK = 256  # points that are laid side by side, so that every loop vectorizes


@kernel
def normal_sums(
    expansion: Matrix, weights: Floats, power: float, smoothing: float
) -> tuple[Matrix, Matrix]:
    """Sum the products of the expansion's rows, with two weightings.

    The first matrix weighs a point by the cost's slope over r, and the second by its curvature
    where that is positive, both divided by the power. The second's last entry is the cost itself.
    """
    rows, n = expansion.shape
    block, scratch, cost = np.empty((rows, BLOCK)), np.empty((3, BLOCK)), 0.0
    first, second = np.zeros((rows, rows)), np.zeros((rows, rows))
    for start in range(0, n, BLOCK):
        count = min(BLOCK, n - start)
        for row in range(rows):
            values = expansion[row, start:]
            for i in range(count):
                block[row, i] = values[i]
        cost += add_block(block, weights[start:], count, power, smoothing, scratch, first, second)
    complete(first, second, power, cost)
    return first, second


@subroutine
def add_block(
    block: Matrix,
    weights: Floats,
    count: int,
    power: float,
    smoothing: float,
    scratch: Matrix,
    first: Matrix,
    second: Matrix,
) -> float:
    """Add to the lower triangles and return the cost. `scratch` keeps the two weightings."""
    cost = reweigh(block[-1], weights, count, power, smoothing, scratch[0], scratch[1])
    add_products(block, scratch[0], count, scratch[2], first)
    if power != 2:
        add_products(block, scratch[1], count, scratch[2], second)
    return cost


@subroutine
def complete(first: Matrix, second: Matrix, power: float, cost: float) -> None:
    """Mirror the lower triangles. At power 2 the two weightings are one."""
    for a in range(len(first)):
        for b in range(a + 1):
            first[b, a] = first[a, b]
            second[b, a] = second[a, b] = first[a, b] if power == 2 else second[a, b]
    second[-1, -1] = cost


@subroutine
def reweigh(
    deviations: Floats,
    weights: Floats,
    count: int,
    power: float,
    smoothing: float,
    firsts: Floats,
    seconds: Floats,
) -> float:
    """Fill the weights that `normal_sums` describes, and return the block's cost."""
    floor, cost = smoothing * smoothing, 0.0
    if power == 2:
        for i in range(count):
            firsts[i] = weights[i]
            cost += weights[i] * (deviations[i] ** 2 + floor)
        return cost
    if power == 1:
        for i in range(count):
            square = deviations[i] ** 2 + floor
            firsts[i] = weights[i] / np.sqrt(square) if square > 0 else 0.0
    else:
        for i in range(count):
            square = deviations[i] ** 2 + floor
            firsts[i] = weights[i] * raised(np.sqrt(square), power) / square if square > 0 else 0.0
    for i in range(count):
        square = deviations[i] ** 2 + floor
        bend = power - 1 - (power - 2) * floor / (square + TINY)
        seconds[i] = firsts[i] * bend if bend > 0 else 0.0
        cost += firsts[i] * square
    return cost


@subroutine
def add_products(terms: Matrix, weights: Floats, count: int, spare: Floats, sums: Matrix) -> None:
    for a in range(len(terms)):
        for i in range(count):
            spare[i] = weights[i] * terms[a, i]
        for b in range(a + 1):
            total = 0.0
            for i in range(count):
                total += spare[i] * terms[b, i]
            sums[a, b] += total
