"""A tree of boxes grown on a sample, and the moments of the points in each leaf."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Out, Points, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine

_TILE = 512  # points, which stay in the fastest cache


@kernel
def grow_tree(
    points: Matrix, weights: Floats, most: int
) -> tuple[Rows, Rows, Floats, Rows, Matrix]:
    """Split each leaf with over half the greatest scatter, and repeat, up to `most` leaves.

    Returns each node's first child, axis, cut and leaf number, and a point in each leaf. A point
    above the cut goes to the second child. A leaf is its own child, and leaves that are close in
    number are close in space.
    """
    n, d = points.shape
    children, axes, cuts = np.arange(2 * most), np.zeros(2 * most, np.int64), np.zeros(2 * most)
    starts, ends = np.zeros(2 * most, np.int64), np.full(2 * most, n)
    scores, spare, order = np.zeros(2 * most), np.empty(n, np.int64), np.arange(n)
    anchors = np.empty((2 * most, d))
    scores[0], axes[0], cuts[0] = _plan(points, weights, order, anchors[0])
    nodes, bar = 1, scores[0]
    while bar > 0 and nodes < 2 * most - 1:
        bar /= 2
        highest, node = 0.0, 0
        while node < nodes:
            if scores[node] > bar and nodes < 2 * most - 1:
                low, high = starts[node], 0
                for row in order[starts[node] : ends[node]]:
                    above = points[row, axes[node]] > cuts[node]
                    order[low], spare[high] = row, row
                    low, high = low + 1 - above, high + above
                for i in range(high):
                    order[low + i] = spare[i]
                children[node], scores[node] = nodes, 0.0
                starts[nodes], ends[nodes] = starts[node], low
                starts[nodes + 1], ends[nodes + 1] = low, ends[node]
                for child in range(nodes, nodes + 2):
                    own = order[starts[child] : ends[child]]
                    scores[child], axes[child], cuts[child] = _plan(
                        points, weights, own, anchors[child]
                    )
                nodes += 2
            highest = max(highest, scores[node])
            node += 1
        bar = highest
    numbers, leaves, count = np.zeros(nodes, np.int64), np.full(n, -1), 0
    for node in range(nodes):
        if children[node] == node:
            leaves[starts[node]], cuts[node] = node, np.inf
    inside = np.empty(((nodes + 1) // 2, d))
    for node in leaves:
        if node >= 0:
            numbers[node] = count
            for axis in range(d):
                inside[count, axis] = anchors[node, axis]
            count += 1
    return children, axes, cuts, numbers, inside


@subroutine
def _plan(
    points: Matrix, weights: Floats, rows: Rows, mean: Out[Floats]
) -> tuple[float, int, float]:
    """Return the scatter of some rows, and an axis and a cut that leave rows on both sides."""
    total, widest, best_axis, best_cut = 0.0, 0.0, 0, 0.0
    for axis in range(points.shape[1]):
        first = points[rows[0], axis]
        weight = first_moment = square = low = high = 0.0
        for row in rows:
            offset, mass = points[np.uint64(row), axis] - first, weights[np.uint64(row)]
            weight += mass
            first_moment += mass * offset
            square += mass * offset * offset
            low, high = min(low, offset), max(high, offset)
        mean[axis] = first + first_moment / weight
        cut = first + (0.9 * first_moment / weight + 0.05 * (low + high))
        margin = 1e-15 * (abs(first) + high - low)
        if low + margin < cut - first < high - margin:
            scatter = max(square - first_moment * first_moment / weight, 1e-15 * square)
            total += scatter
            if scatter > widest:
                widest, best_axis, best_cut = scatter, axis, cut
    return total, best_axis, best_cut


@kernel
def project(points: Points, origin: Floats, axes: Matrix) -> Matrix:
    """Return axes · (point − origin), with a column for each point."""
    n, d = points.shape
    out, tile = np.zeros((len(axes), n)), np.empty(_TILE)
    for start in range(0, n, len(tile)):
        block = points[start : start + len(tile)]
        for axis in range(d):
            shift = origin[axis]
            for lane in range(len(block)):
                tile[lane] = block[lane, axis] - shift
            for row in range(len(axes)):
                factor, sums = axes[row, axis], out[row, start : start + len(tile)]
                for lane in range(len(block)):
                    sums[lane] += factor * tile[lane]
    return out


@kernel
def find_leaves(children: Rows, axes: Rows, cuts: Floats, numbers: Rows, columns: Matrix) -> Rows:
    """Return the leaf of each column. A tile descends together, so that its loads overlap."""
    n = columns.shape[1]
    nodes = np.zeros(n, np.int64)
    for start in range(0, n, 16):
        moved = 1
        while moved:
            moved = 0
            for i in range(np.uint64(start), np.uint64(min(start + 16, n))):
                node = np.uint64(nodes[i])
                nodes[i] = children[node] + (columns[np.uint64(axes[node]), i] > cuts[node])
                moved |= nodes[i] - np.int64(node)
    for i in range(n):
        nodes[i] = numbers[np.uint64(nodes[i])]
    return nodes


@kernel
def add_to_leaves(
    columns: Matrix,
    weights: Floats,
    leaves: Rows,
    anchors: Matrix,
    limits: Floats,
    sums: Out[Matrix],
) -> None:
    """Add each column's offset x from its leaf's anchor to that leaf's row of `sums`.

    A column whose |x|² exceeds the leaf's limit is left out.
    A row holds the largest |x|², Σ w, Σ w·x, and the lower triangle of Σ w·x·xᵀ.
    """
    d = len(columns)
    if d == 2:  # an inlined copy, whose loops unroll
        _add(columns, weights, leaves, anchors, limits, sums, 2)
    else:
        _add(columns, weights, leaves, anchors, limits, sums, d)


@helper
def _add(
    columns: Matrix,
    weights: Floats,
    leaves: Rows,
    anchors: Matrix,
    limits: Floats,
    sums: Out[Matrix],
    d: int,
) -> None:
    offsets = np.empty(d)
    for i in range(len(weights)):
        leaf, square, at = np.uint64(leaves[i]), 0.0, 2 + d
        for axis in range(d):
            offsets[axis] = columns[axis, i] - anchors[leaf, axis]
            square += offsets[axis] * offsets[axis]
        if weights[i] > 0 and square <= limits[leaf]:
            sums[leaf, 0] = max(sums[leaf, 0], square)
            sums[leaf, 1] += weights[i]
            for axis in range(d):
                first_moment = weights[i] * offsets[axis]
                sums[leaf, 2 + axis] += first_moment
                for other in range(axis + 1):
                    sums[leaf, at] += first_moment * offsets[other]
                    at += 1
