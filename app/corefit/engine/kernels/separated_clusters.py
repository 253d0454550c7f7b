"""Moments of clusters about their centres, and the most that one centre saves on them."""

import math

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix, Points
from corefit.engine.kernels.compiler import kernel
from corefit.engine.kernels.lanes import WIDE, load, load_some, minus, store, times_plus, wide

RINGS = 24  # more hardly tighten the bound


@kernel
def cluster_moments(
    points: Points,
    weights: Floats,
    labels: Labels,
    squares: Floats,
    centers: Matrix,
    limits: Floats,
    width: int,
) -> tuple[Matrix, Cube, Cube]:
    """Return each cluster's Σ w·x, diagonal blocks of Σ w·x·xᵀ, and rings, for x = point − centre.

    The centres are padded with zeros to a multiple of `width`, itself a multiple of WIDE. A point
    whose square reaches its cluster's limit is left out. The others fall in rings, of equal steps
    of the square, which hold their weight and their largest square.
    """
    n, d = points.shape
    k, padded = centers.shape
    first_moments, blocks, rings = (
        np.zeros((k, padded)),
        np.zeros((k, padded, width)),
        np.zeros((k, RINGS, 2)),
    )
    offsets = np.zeros(padded)
    for i in range(n):
        weight, label = weights[i], np.int64(np.uint32(labels[i]))
        if weight > 0 and squares[i] < limits[label]:
            ring = np.uint64(min(squares[i] / limits[label] * RINGS, RINGS - 1.0))
            rings[label, ring, 0] += weight
            rings[label, ring, 1] = max(rings[label, ring, 1], squares[i])
            for axis in range(0, d, WIDE):
                at = label * padded + axis
                offset = minus(load_some(points, i * d + axis, d - axis), load(centers, at))
                store(offsets, axis, offset)
                store(first_moments, at, times_plus(wide(weight), offset, load(first_moments, at)))
            for first in range(0, d, width):
                for column in range(first, min(first + width, d), WIDE):
                    weighted = times_plus(wide(weight), load(offsets, column), wide(0.0))
                    for row in range(column, min(first + width, d)):  # the lower triangle
                        at = (label * padded + row) * width + column - first
                        store(
                            blocks,
                            at,
                            times_plus(wide(offsets[np.uint64(row)]), weighted, load(blocks, at)),
                        )
    return first_moments, blocks, rings


@kernel
def best_cluster_saving(
    bonuses: Floats, moments: Matrix, rings: Cube, apart: Matrix, edges: Floats
) -> float:
    """Bound any centre's saving, when a point's multiplier is its square plus its cluster's bonus.

    The rows of `moments` bound each cluster's first, second and fourth moment along any direction
    from its centre; `rings` holds weights and radii. `edges` rise from 0 to where nothing is saved.
    """
    k, steps = len(bonuses), len(edges) - 1
    savings, tails, ends = np.zeros((k, steps)), np.zeros((k, steps + 1)), np.zeros(k, np.int64)
    for j in range(k):
        weight = 0.0
        for ring in range(RINGS):
            mass, radius = rings[j, ring, 0], rings[j, ring, 1]
            weight += mass
            for g in range(steps):
                at = min(max(radius, edges[g]), edges[g + 1])
                savings[j, g] += mass * max(bonuses[j] + at * (2 * radius - at), 0.0)
        for g in range(steps):
            mean = bonuses[j] - edges[g] ** 2 + 2 * edges[g + 1] * moments[0, j]
            spread = 4 * edges[g + 1] ** 2 * moments[1, j]
            root = max(math.sqrt(mean * mean + spread), abs(mean))  # even if the square underflows
            twice = mean + root if mean >= 0 else spread / (root - mean)
            savings[j, g] = min(savings[j, g], weight * twice / 2)
            deficit = edges[g] ** 2 - bonuses[j]
            if deficit > 0:  # max(0, t − τ) ≤ 27·t⁴ / 256·τ³
                tail = 27 / 16 * moments[2, j] * edges[g + 1] * (edges[g + 1] / deficit) ** 3
                savings[j, g] = min(savings[j, g], weight * tail)
        for g in range(steps - 1, -1, -1):
            tails[j, g] = max(tails[j, g + 1], savings[j, g])
            ends[j] += tails[j, g] > 0
    best = 0.0
    for j in range(k):  # the centre is nearest to j, so at least as far from every other
        for other in range(k):
            if other != j:
                far = 0
                for g in range(steps - 1, -1, -1):
                    while far < steps and edges[far + 1] <= apart[j, other] - edges[g + 1]:
                        far += 1
                    if far >= ends[other]:
                        break
                    savings[j, g] += tails[other, max(far, g)]
        for g in range(steps):
            best = max(best, savings[j, g])
    return best
