"""The most that one centre in a box can save on cells with multipliers.

A centre saves max(0, multiplier − distance^power) on each point. A cell's saving is at most a
convex function of the squared distance q from the centre to the cell's mean, so over a box it is at
most a chord in q. The chords add up to a concave quadratic, whose maximum in the box is explicit.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Out
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.rounding import EPS, SMALL_SQUARE, TINY

# The rows of a table of cells, before their coordinates. No centre saves from beyond REACH of
# the mean. RATIO is spread / radius; the two slopes are ratio / (1 + ratio) and / (1 + ratio²).
WEIGHT, MULTIPLIER, SPREAD, RADIUS, REACH, RATIO, NEAR_SLOPE, FAR_SLOPE, COORDINATES = range(9)
BLOCK = 32  # neighbouring cells, which a distant box skips together
SPLITS = 3  # of a box in one call, which share one list of near cells
_LOW, _HIGH, _DEVIATION, _LEAST_COST, _MOST_COST, _SLOPE, _SQUARE = range(7)


@kernel
def block_boxes(means: Matrix, reaches: Floats) -> Matrix:
    """Return the low corner, the high corner and the largest reach of each BLOCK of cells."""
    d, m = means.shape
    boxes = np.zeros((2 * d + 1, -(-m // BLOCK)))
    for i in range(m):
        block, is_first = i // BLOCK, i % BLOCK == 0
        for axis in range(d):
            value = means[axis, i]
            boxes[axis, block] = value if is_first else min(value, boxes[axis, block])
            boxes[d + axis, block] = value if is_first else max(value, boxes[d + axis, block])
        boxes[2 * d, block] = max(boxes[2 * d, block], reaches[i])
    return boxes


@kernel
def split_boxes(
    table: Matrix, blocks: Matrix, boxes: Matrix, power: float, enough: float
) -> tuple[Matrix, Matrix, int]:
    """Halve each box up to SPLITS times, or until its bound is at most `enough`.

    A box is a row of its low corner, high corner and bound. Returns the pieces; for each box a
    promising centre followed by its saving; and the count of cells weighed.
    """
    d, m = len(table) - COORDINATES, table.shape[1]
    pieces, centers = np.empty((len(boxes) << SPLITS, 2 * d + 1)), np.zeros((len(boxes), d + 1))
    near, space, gaps = np.empty((len(table), m)), np.empty((7, m)), np.empty(blocks.shape[1])
    stack, depths = np.empty((SPLITS + 2, 2 * d + 1)), np.empty(SPLITS + 2, np.int64)
    middle, peak, spot = np.empty(d), np.empty(d), np.empty(2 * d)
    filled = work = 0
    for index in range(len(boxes)):
        for column in range(2 * d + 1):
            stack[0, column] = boxes[index, column]
        for axis in range(d):
            middle[axis] = (stack[0, axis] + stack[0, d + axis]) / 2
        count = _gather(table, blocks, stack[0], middle, gaps, near, space)
        top, depths[0], best = 0, 0, -1.0
        while top >= 0:
            box = stack[top]
            if depths[top] > 0:
                box[2 * d] = min(box[2 * d], _bound(near, count, box, middle, power, space, peak))
                work += count + 40
            if depths[top] == SPLITS or (depths[top] > 0 and box[2 * d] <= enough):
                for column in range(2 * d + 1):
                    pieces[filled, column] = box[column]
                if box[2 * d] > best:
                    best = box[2 * d]
                    for axis in range(d):
                        centers[index, axis] = spot[axis] = spot[d + axis] = peak[axis]
                filled, top = filled + 1, top - 1
                continue
            widest = 0
            for axis in range(d):
                if box[d + axis] - box[axis] > box[d + widest] - box[widest]:
                    widest = axis
            for column in range(2 * d + 1):
                stack[top + 1, column] = box[column]
            stack[top + 1, widest] = box[d + widest] = (box[widest] + box[d + widest]) / 2
            depths[top] = depths[top + 1] = depths[top] + 1
            top += 1
        centers[index, d] = _bound(near, count, spot, middle, power, space, peak)
        work += 4 * count + len(gaps)
    return pieces[:filled], centers, work


@subroutine
def _gather(
    table: Matrix,
    blocks: Matrix,
    box: Floats,
    middle: Floats,
    gaps: Out[Floats],
    near: Out[Matrix],
    space: Out[Matrix],
) -> int:
    """Copy the cells that reach a box, with coordinates about its middle, and count them."""
    d, m = len(middle), table.shape[1]
    for block in range(len(gaps)):
        gaps[block] = -(blocks[2 * d, block] ** 2)
    for axis in range(d):
        low, high = box[axis], box[d + axis]
        for block in range(len(gaps)):
            gaps[block] += max(blocks[axis, block] - high, low - blocks[d + axis, block], 0.0) ** 2
    chosen, count, squares = space[_SLOPE].view(np.uint64), 0, space[_LOW]
    for block in range(len(gaps)):
        if gaps[block] <= 0:
            start, size = np.uint64(block * BLOCK), np.uint64(min(BLOCK, m - block * BLOCK))
            for lane in range(size):
                squares[lane] = -(table[REACH, start + lane] ** 2)
            for axis in range(d):
                low, high = box[axis], box[d + axis]
                for lane in range(size):
                    value = table[COORDINATES + axis, start + lane]
                    squares[lane] += max(value - high, low - value, 0.0) ** 2
            for lane in range(size):
                chosen[count] = start + lane
                count += squares[lane] <= 0
    for row in range(len(table)):
        shift = middle[row - COORDINATES] if row >= COORDINATES else 0.0
        for i in range(count):
            near[row, i] = table[row, chosen[i]] - shift
    return count


@subroutine
def _bound(
    near: Matrix,
    count: int,
    box: Floats,
    middle: Floats,
    power: float,
    space: Out[Matrix],
    peak: Out[Floats],
) -> float:
    """Bound the saving in a box, and write where the bound peaks."""
    d = len(middle)
    lows, highs, squares, slopes = space[_LOW], space[_HIGH], space[_SQUARE], space[_SLOPE]
    for i in range(count):
        lows[i] = highs[i] = squares[i] = 0.0
    for axis in range(d):
        low, high = _side(box, middle, axis)
        values = near[COORDINATES + axis]
        for i in range(count):
            before, after = low - values[i], values[i] - high
            lows[i] += max(before, after, 0.0) ** 2
            highs[i] += min(before, after) ** 2 * (1 + 1e-6)  # keeps the chords well conditioned
            squares[i] += values[i] ** 2
    _costs(near, count, power, space)
    deviations, least, most = space[_DEVIATION], space[_LEAST_COST], space[_MOST_COST]
    for i in range(count):
        least[i] = _saving(near, i, near[MULTIPLIER, i] - least[i], deviations[i])
    for i in range(count):
        most[i] = _saving(near, i, near[MULTIPLIER, i] - most[i], deviations[i])
    weights, reaches, total, curvature = near[WEIGHT], near[REACH], 0.0, 0.0
    for i in range(count):
        weight = weights[i] if lows[i] <= reaches[i] ** 2 else 0.0
        slopes[i] = weight * max(least[i] - most[i], 0.0) / (highs[i] - lows[i] + SMALL_SQUARE)
        total += weight * max(least[i], most[i]) + slopes[i] * (lows[i] - squares[i])
        curvature += slopes[i]
    for axis in range(d):
        linear, values = 0.0, near[COORDINATES + axis]
        for i in range(count):
            linear += slopes[i] * values[i]
        low, high = _side(box, middle, axis)
        at = min(max(linear / (curvature + TINY), low), high)
        total += at * (2 * linear - at * curvature)
        peak[axis] = middle[axis] + at
    return total


@helper
def _side(box: Floats, middle: Floats, axis: int) -> tuple[float, float]:
    """Return a box's ends about `middle`, widened by what moving the cells there rounds."""
    low, high = box[axis] - middle[axis], box[len(middle) + axis] - middle[axis]
    return low - 64 * EPS * (high - low), high + 64 * EPS * (high - low)


@helper
def _saving(near: Matrix, i: int, margin: float, deviation: float) -> float:
    """Bound the mean of max(0, margin + t), for t of mean 0 and at most this standard deviation.

    Also |t| ≤ deviation / ratio. These are chords of the least upper bound (Scarf 1958), so convex.
    """
    size = abs(margin)
    close = deviation / 2 - near[NEAR_SLOPE, i] * size
    return max(margin, 0.0) + max(
        close, near[FAR_SLOPE, i] * (deviation - near[RATIO, i] * size), 0.0
    )


@subroutine
def _costs(near: Matrix, count: int, power: float, space: Out[Matrix]) -> None:
    """Write, at the box's two extremes of q, a concave function of q below each mean's cost.

    A point's cost differs from it by a term linear in the point. Its deviation is written too.
    """
    lows, highs, spreads, reaches = space[_LOW], space[_HIGH], near[SPREAD], near[REACH]
    deviations, least, most = space[_DEVIATION], space[_LEAST_COST], space[_MOST_COST]
    if power == 2:
        for i in range(count):
            least[i], most[i] = lows[i], highs[i]
        for i in range(count):
            deviations[i] = 2 * min(math.sqrt(highs[i]), reaches[i]) * spreads[i]
    elif power == 1:
        for i in range(count):
            least[i], most[i] = math.sqrt(lows[i]), math.sqrt(highs[i])
        for i in range(count):
            deviations[i] = spreads[i]
    elif power < 1:
        for i in range(count):
            low, high = math.sqrt(lows[i]), math.sqrt(highs[i])
            start, end = max(low - near[RADIUS, i], 0.0), high + near[RADIUS, i]
            base = start**power
            slope = (end**power - base) / (end - start + SMALL_SQUARE)
            least[i], most[i] = base + slope * (low - start), base + slope * (high - start)
            deviations[i] = slope * spreads[i]
    else:
        for i in range(count):
            deviations[i] = power * min(math.sqrt(highs[i]), reaches[i]) ** (power - 1) * spreads[i]
            if power < 2:
                least[i], most[i] = lows[i] ** (power / 2), highs[i] ** (power / 2)
            else:  # a tangent
                at = min((lows[i] + highs[i]) / 2, (reaches[i] - near[RADIUS, i]) ** 2)
                slope = at ** (power / 2 - 1)
                least[i] = slope * (at + power / 2 * (lows[i] - at))
                most[i] = slope * (at + power / 2 * (highs[i] - at))
