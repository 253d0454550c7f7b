"""The sets of points that one ball can cover, and a search for k of them that cover all."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import kernel, subroutine
from corefit.engine.rounding import EPS

_MOST_DEPTH = 400  # halvings of a box, over all its sides
# Of a squared distance near 1. Coordinates may be a million radii large, and round by an ulp.
WIDENING = (1 << 22) * EPS


@kernel
def covering_centers(points: Matrix, tolerance: float, most: int, work: int) -> tuple[Matrix, int]:
    """List centres so that the points in any unit ball are all within 1 + tolerance of one.

    A box of centres is done with once the points that it can reach lie in one listed set. Also
    returns the work left, which is negative if `work` or the room for `most` centres ran out.
    """
    m, d = points.shape
    centers, members = np.empty((most, d)), np.empty((most, m), np.bool_)
    holders = np.zeros((most // 64 + 1, m), np.int64)  # bits: the listed sets that hold a point
    boxes, lists = np.empty((_MOST_DEPTH, 2, d)), np.empty((_MOST_DEPTH + 1, m), np.int64)
    sizes, depths = np.empty(_MOST_DEPTH + 1, np.int64), np.zeros(_MOST_DEPTH, np.int64)
    for axis in range(d):
        boxes[0, 0, axis], boxes[0, 1, axis] = -np.inf, np.inf
    for i in range(m):
        lists[0, i] = i
    sizes[0], count, top, widest_square = m, 0, 0, (1 + tolerance) ** 2
    while top >= 0 and work >= 0:
        depth, low, high = depths[top], boxes[top, 0], boxes[top, 1]
        size = _reached(points, lists[depth, : sizes[depth]], low, high, lists[depth + 1])
        sizes[depth + 1], near = size, lists[depth + 1, :size]
        work -= 3 * d * sizes[depth] + count // 16 + 20
        if size == 0 or _is_held(holders, count, near, -1):
            top -= 1
            continue
        if count == most or depth + 2 == _MOST_DEPTH:
            return centers[:0], -1
        widest, center = 0, centers[count]
        for axis in range(d):
            center[axis] = (low[axis] + high[axis]) / 2
            if high[axis] - low[axis] > high[widest] - low[widest]:
                widest = axis
        is_covered = True
        for i in near:
            is_covered = is_covered and _square(points, i, center) <= widest_square
        if is_covered:
            for i in range(m):
                members[count, i] = _square(points, i, center) <= widest_square
                holders[count // 64, i] |= np.int64(members[count, i]) << (count % 64)
            count, top, work = count + 1, top - 1, work - m * d
            continue
        first_moment = 0.0
        for i in near:
            first_moment += points[i, widest] - center[widest]
        for axis in range(d):
            boxes[top + 1, 0, axis], boxes[top + 1, 1, axis] = low[axis], high[axis]
        # The fuller half goes first, as its sets hold the other's.
        side = 0 if first_moment > 0 else 1
        boxes[top + 1, side, widest] = boxes[top, 1 - side, widest] = center[widest]
        depths[top] = depths[top + 1] = depth + 1
        top += 1
    kept = 0
    for index in range(count):  # keep the sets that no other holds
        size = 0
        for i in range(m):
            lists[0, size] = i
            size += members[index, i]
        if not _is_held(holders, count, lists[0, :size], index):
            for axis in range(d):
                centers[kept, axis] = centers[index, axis]
            kept += 1
    return centers[:kept], work


@subroutine
def _square(points: Matrix, i: int, center: Floats) -> float:
    square = 0.0
    for axis in range(len(center)):
        square += (points[i, axis] - center[axis]) ** 2
    return square


@subroutine
def _reached(points: Matrix, rows: Rows, low: Floats, high: Floats, near: Rows) -> int:
    """List the rows within 1 of a box. Shrink it to theirs, where smallest balls have centres."""
    size = 0
    for i in rows:
        square = 0.0
        for axis in range(len(low)):
            value = points[np.uint64(i), axis]
            square += max(low[axis] - value, value - high[axis], 0.0) ** 2
        near[np.uint64(size)] = i
        size += square <= 1 + WIDENING
    for axis in range(len(low)):
        least, most = np.inf, -np.inf
        for i in near[:size]:
            least, most = (
                min(least, points[np.uint64(i), axis]),
                max(most, points[np.uint64(i), axis]),
            )
        low[axis], high[axis] = max(low[axis], least), min(high[axis], most)
        if low[axis] > high[axis]:
            return 0
    return size


@subroutine
def _is_held(holders: np.ndarray, count: int, rows: Rows, skipped: int) -> bool:
    """Whether a listed set other than `skipped` holds all the rows. The newest are likeliest."""
    for word in range((count - 1) // 64, -1, -1):
        common = ~(np.int64(skipped // 64 == word) << (skipped % 64))
        for i in rows:
            common &= holders[np.uint64(word), np.uint64(i)]
            if common == 0:
                break
        if common != 0:
            return True
    return False


@kernel
def search_cover(members: Matrix, chosen: Rows, steps: int, seed: int) -> tuple[Rows, bool]:
    """Swap sets until they cover every point, and say if they do. `members` is points × sets.

    Each step covers one uncovered point, and makes those that stay uncovered count for more.
    """
    m, count = members.shape
    chosen, counts, urges = chosen.copy(), np.zeros(m), np.ones(m)
    scores, left_at, newest = np.empty(count), np.full(count, -9), -1
    for j in chosen:
        for i in range(m):
            counts[i] += members[i, j]
    for step in range(steps + 1):
        target, missing = -1, 0
        for i in range(m):
            if counts[i] == 0:
                urges[i] += 1
                missing += 1
                seed = (seed * 48271 + 1) % 2147483647
                target = i if seed % missing == 0 else target
        if target < 0:
            return chosen, True
        slot, least = 0, np.inf
        for place in range(len(chosen)):
            loss = 0.0
            for i in range(m):
                if counts[i] == 1:
                    loss += urges[i] * members[i, chosen[place]]
            if loss < least and place != newest:
                slot, least = place, loss
        left_at[chosen[slot]] = step
        for j in range(count):
            scores[j] = -left_at[j] / (steps + 9) if left_at[j] < step - 1 else -1e8
        for i in range(m):
            counts[i] -= members[i, chosen[slot]]
            if counts[i] == 0:
                urge = 1e9 if i == target else urges[i]
                for j in range(count):
                    scores[j] += urge * members[i, j]
        best = 0
        for j in range(count):
            best = j if scores[j] > scores[best] else best
        chosen[slot], newest = best, slot
        for i in range(m):
            counts[i] += members[i, best]
    return chosen, False
