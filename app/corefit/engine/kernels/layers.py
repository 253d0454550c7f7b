"""Many farthest-first layers at once, for peeling."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import kernel
from corefit.engine.kernels.nearest import square_between


@kernel
def layers_of(
    points: Matrix, groups: int, size: int, anchors: Matrix
) -> tuple[Rows, Floats, Matrix]:
    """Cut the rows into `groups` runs, and pick `size` farthest-first points from each.

    Returns the rows, layer after layer; each layer's least distance between two of its points;
    and each anchor's distance to each layer. Every run needs `size` distinct points.
    """
    n = len(points)
    rows, spacings = np.empty(groups * size, np.int64), np.empty(groups)
    gaps, to_layer = np.full(n, np.inf), np.full((len(anchors), groups), np.inf)
    for group in range(groups):
        start, stop = n * group // groups, n * (group + 1) // groups
        row = start
        for pick in range(size):
            rows[group * size + pick], spacings[group] = row, np.sqrt(gaps[row])
            picked, gaps[row] = row, -1.0
            for anchor in range(len(anchors)):
                distance = np.sqrt(square_between(anchors, anchor, points, picked))
                to_layer[anchor, group] = min(to_layer[anchor, group], distance)
            for i in range(start, stop):
                gaps[i] = min(gaps[i], square_between(points, i, points, picked))
                if gaps[i] > gaps[row]:
                    row = i
    return rows, spacings, to_layer
