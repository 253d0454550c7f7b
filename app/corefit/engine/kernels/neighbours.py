"""Each point's multiplier in the bound of `shapes/centers/bounds/neighbours.py`."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix32
from corefit.engine.kernels.compiler import kernel
from corefit.engine.rounding import EPS, TINY

_UNDERFLOW = 1e-30  # more than float32 can lose of a squared distance to underflow
_TOLERANCE = 0.003  # of μ, and so about the share of the bound that stopping early loses
_MOST_STEPS = 30  # about four are usual


@kernel
def neighbour_multipliers(
    gram: Matrix32, weights: Floats, error: float, power: float, mu: float
) -> tuple[Floats, Floats]:
    """Return each point's λ, with Σ w · max(0, λ − distance^power / 2) ≤ μ, and that sum's slope.

    The sum is convex in λ and 0 at 0, so Newton's method finds its root, and scaling λ by μ over
    the sum makes up for what is left. A squared distance from `gram` may be off by `error` times
    the two squared norms. The power is 1 or 2, and weights are positive.
    """
    n = len(weights)
    norms, costs = np.diag(gram).astype(np.float64) * (1 - error) - _UNDERFLOW, np.empty(n)
    multipliers, slopes, level = np.empty(n), np.empty(n), mu / weights.sum()
    for i in range(n):
        for j in range(n):
            costs[j] = max(norms[i] + norms[j] - 2 * np.float64(gram[i, j]), 0.0)
        if power == 1:
            for j in range(n):
                costs[j] = np.sqrt(costs[j]) * (1 - EPS)
        total = slope = 0.0
        for step in range(_MOST_STEPS):  # from the last point's level
            level = max(level + (mu - total) / slope, TINY) if step else level
            total = slope = 0.0
            for j in range(n):
                excess = level - costs[j] / 2
                total += weights[j] * excess if excess > 0 else 0.0
                slope += weights[j] if excess > 0 else 0.0
            if abs(total - mu) <= _TOLERANCE * mu:
                break
        # The sum has n terms of one sign.
        multipliers[i], slopes[i] = level * min(mu / total, 1.0) * (1 - (n + 8) * EPS), slope
    return multipliers, slopes
