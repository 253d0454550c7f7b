"""The exact k-means optimum of a handful of points, by dynamic programming over their subsets.

On so few points the default Lagrangian bound leaves gaps of 30% and more.
"""

import numpy as np

from corefit.engine.core.fit import Bound
from corefit.engine.core.source import Sample
from corefit.engine.rounding import TINY, round_down

MOST_POINTS = 9  # the work grows as 3^points


def best_partition(sample: Sample, k: int) -> Bound:
    """A cluster costs Σ w·w′·|p − p′|² over its pairs, divided by its weight.

    No term is negative, so the d squares and under 64 further operations are all that rounds.
    """
    n, points, weights = len(sample), sample.points, sample.weights
    bits = 1 << np.arange(n)
    members = (np.arange(1 << n)[:, None] & bits > 0) * weights
    squares = np.square(points[:, None] - points).sum(axis=2)
    shares = members / np.maximum(members.sum(axis=1, keepdims=True), TINY)
    costs = (shares @ squares * members).sum(axis=1) / 2
    # Each point is in the new cluster, in the earlier ones, or in neither.
    places = np.arange(3**n)[:, None] // 3 ** np.arange(n) % 3
    new, earlier = (places == 1) @ bits, (places == 2) @ bits
    best = costs
    for _ in range(min(k, n) - 1):
        best, before = best.copy(), best
        np.minimum.at(best, new | earlier, costs[new] + before[earlier])
    return Bound(round_down(best[-1], points.shape[1] + 64), "partitions")
