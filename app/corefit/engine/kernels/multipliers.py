"""Multipliers for cells that let no candidate centre save much. Nothing here needs to be exact.

It solves the linear program of opening k candidates fractionally, and its dual, by primal-dual
steps (Chambolle and Pock 2011). Multipliers and costs are relative to each cell's first multiplier.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Floats32, Matrix, Out, Rows
from corefit.engine.kernels.center_pricing import BLOCK
from corefit.engine.kernels.compiler import kernel, subroutine
from corefit.engine.kernels.lanes import (
    NARROW,
    if_less,
    load,
    minus,
    narrow,
    store,
    times_plus,
    total,
)
from corefit.engine.rounding import TINY

_MOST_PACE = 0.15  # of a multiplier in one step
_OPENING_RATE = 0.5  # of the fastest at which the steps are stable


@kernel
def two_nearest(means: Matrix, centers: Matrix) -> tuple[Rows, Matrix]:
    """Return each column's nearest centre (also a column), and its two least squared distances."""
    d, m = means.shape
    labels, least, squares = np.zeros(m, np.int64), np.full((2, m), np.inf), np.empty(m)
    for center in range(centers.shape[1]):
        for i in range(m):
            squares[i] = 0.0
        for axis in range(d):
            for i in range(m):
                squares[i] += (means[axis, i] - centers[axis, center]) ** 2
        for i in range(m):
            labels[i] = center if squares[i] < least[0, i] else labels[i]
            least[1, i] = min(least[1, i], max(least[0, i], squares[i]))
            least[0, i] = min(least[0, i], squares[i])
    return labels, least


@kernel
def pair_up(blocks: Matrix, candidates: Matrix) -> tuple[Rows, Rows]:
    """List the candidates (columns) within reach of each block, padded to whole vectors with −1.

    Returns where each block's list starts, and the lists.
    """
    d, count = candidates.shape
    starts, gaps = np.zeros(blocks.shape[1] + 1, np.int64), np.empty(count)
    listed, at = np.empty(blocks.shape[1] * (count + NARROW), np.int64), 0
    for block in range(blocks.shape[1]):
        for j in range(count):
            gaps[j] = -(blocks[2 * d, block] ** 2)
        for axis in range(d):
            low, high = blocks[axis, block], blocks[d + axis, block]
            for j in range(count):
                gaps[j] += max(candidates[axis, j] - high, low - candidates[axis, j], 0.0) ** 2
        for j in range(count):
            listed[at] = j
            at += gaps[j] <= 0
        while at % NARROW:
            listed[at] = -1
            at += 1
        starts[block + 1] = at
    return starts, listed[:at]


@kernel
def pair_costs(
    means: Matrix, multipliers: Floats, candidates: Matrix, starts: Rows, listed: Rows, power: float
) -> Floats32:
    """Return each cell's relative cost at each of its block's candidates, cell by cell."""
    d, m = means.shape
    costs = np.empty(BLOCK * len(listed), np.float32)
    own = np.empty((d, candidates.shape[1] + NARROW))
    squares = np.empty(own.shape[1])
    for block in range(len(starts) - 1):
        chosen = listed[starts[block] : starts[block + 1]]
        size = len(chosen)
        for axis in range(d):
            for j in range(size):
                own[axis, j] = candidates[axis, chosen[j]] if chosen[j] >= 0 else 1e30
        for i in range(block * BLOCK, min(block * BLOCK + BLOCK, m)):
            row = costs[BLOCK * starts[block] + i % BLOCK * size :]
            for j in range(size):
                squares[j] = 0.0
            for axis in range(d):
                value = means[axis, i]
                for j in range(size):
                    squares[j] += (own[axis, j] - value) ** 2
            if power == 1:
                for j in range(size):
                    squares[j] = math.sqrt(squares[j])
            elif power != 2:
                for j in range(size):
                    squares[j] = squares[j] ** (power / 2)
            factor = 1 / multipliers[i]
            for j in range(size):
                row[j] = min(squares[j] * factor, 1e6)
    return costs


@kernel
def ascend_multipliers(
    costs: Floats32,
    starts: Rows,
    listed: Rows,
    masses: Floats,
    bands: Floats,
    openings: Out[Floats],
    k: int,
    steps: int,
    most: float,
) -> tuple[Floats, Floats]:
    """Move multipliers from 1 to at most `most`, and the candidates' openings, which add up to k.

    `masses` is each cell's weight times its starting multiplier, and its hinge is rounded within
    ± its band. Returns the mean multiplier over the later steps, and the candidates' savings at it.
    """
    m, count = len(masses), len(openings)
    multipliers, mean, paces, still = np.ones(m), np.zeros(m), np.empty(m), np.zeros(m)
    savings, rates, ahead = np.empty(count + 1), np.empty(count + 1), np.zeros(count + 1)
    for i in range(m):
        paces[i] = min(bands[i], _MOST_PACE)
        mean[i] = masses[i] * paces[i] / bands[i]
    # A candidate may move as fast as the multipliers that it touches can answer.
    _sweep(costs, starts, listed, mean, bands, still, ahead, multipliers, most, rates, True)
    for j in range(count):
        ahead[j] = openings[j]
    for i in range(m):
        mean[i] = 0.0
    for step in range(steps):
        _sweep(
            costs, starts, listed, masses, bands, paces, ahead, multipliers, most, savings, False
        )
        _reopen(openings, savings, rates, k, ahead)
        if 2 * step + 1 >= steps:
            for i in range(m):
                mean[i] += multipliers[i] / (steps - steps // 2)
    _sweep(costs, starts, listed, masses, bands, still, ahead, mean, most, savings, False)
    return mean, savings[:count]


@subroutine
def _sweep(
    costs: Floats32,
    starts: Rows,
    listed: Rows,
    masses: Floats,
    bands: Floats,
    paces: Floats,
    openings: Floats,
    multipliers: Out[Floats],
    most: float,
    savings: Out[Floats],
    is_count: bool,
) -> None:
    """Raise each multiplier whose cell is served less than once, and add up the new savings.

    With `is_count`, add up mass · band over the cells that each candidate touches instead.
    """
    own, sums = (
        np.empty(len(openings) + NARROW, np.float32),
        np.empty(len(openings) + NARROW, np.float32),
    )
    zero, one = narrow(0.0), narrow(1.0)
    for j in range(len(savings)):
        savings[j] = 0.0
    for block in range(len(starts) - 1):
        chosen = listed[starts[block] : starts[block + 1]]
        size = len(chosen)
        for j in range(size):
            own[j], sums[j] = openings[chosen[j]], 0.0
        for i in range(block * BLOCK, min(block * BLOCK + BLOCK, len(masses))):
            row, steep = BLOCK * starts[block] + i % BLOCK * size, 0.5 / bands[i]
            slope, offset, covered = narrow(-steep), narrow(0.5 + steep * multipliers[i]), zero
            for j in range(0, size, NARROW):
                depth = times_plus(slope, load(costs, row + j), offset)
                depth = if_less(depth, zero, zero, depth)
                covered = times_plus(if_less(depth, one, depth, one), load(own, j), covered)
            multipliers[i] = min(
                max(multipliers[i] + paces[i] * max(1 - total(covered), -2.0), 0.3), most
            )
            offset, mass = narrow(0.5 + steep * multipliers[i]), narrow(masses[i] * bands[i])
            for j in range(0, size, NARROW):
                depth = times_plus(slope, load(costs, row + j), offset)
                depth = if_less(depth, zero, zero, depth)
                inside = if_less(depth, one, depth, one)
                saving = times_plus(inside, minus(depth, minus(inside, depth)), zero)
                if is_count:
                    saving = if_less(load(costs, row + j), narrow(1.2 + bands[i]), one, zero)
                store(sums, j, times_plus(mass, saving, load(sums, j)))
        for j in range(size):
            savings[chosen[j]] += sums[j]


@subroutine
def _reopen(
    openings: Out[Floats], savings: Floats, loads: Floats, k: int, ahead: Out[Floats]
) -> None:
    """Move openings toward the candidates that save most, and write where they are heading."""
    level, used = -np.inf, 0
    for j in range(len(openings)):
        used += openings[j] > 0
    spare = k / (2 * used + 16 * k)  # lets an unused candidate start, yet adds little in all
    for j in range(len(openings)):
        ahead[j] = _OPENING_RATE * (openings[j] + spare) / (loads[j] + 1e-4)
    for _ in range(12):  # Newton's method for the level at which the openings add up to k
        weight, amount = TINY, -float(k)
        for j in range(len(openings)):
            is_open = openings[j] + ahead[j] * (savings[j] - level) > 0
            weight += ahead[j] if is_open else 0.0
            amount += openings[j] + ahead[j] * savings[j] if is_open else 0.0
        if amount / weight <= level:
            break
        level = amount / weight
    for j in range(len(openings)):
        opening = max(openings[j] + ahead[j] * (savings[j] - level), 0.0)
        openings[j], ahead[j] = opening, 2 * opening - openings[j]
