"""A lower bound for one centre and a power of 1 or more, where the cost f is convex.

At the fitted centre c with a subgradient g, f(c*) ≥ f(c) − |g| · |c* − c|. By Minkowski's
inequality the best centre c* lies within 2 · (f(c) / weight)^(1/power) of c. For power 2 the
optimum is known exactly: f(c) − |g|² / (4 · weight).
"""

import math

from corefit.engine.arrays import Floats
from corefit.engine.core.fit import Bound
from corefit.engine.rounding import gamma


def convex_bound(
    cost: float, weight: float, residual_sum: Floats, held: float, power: float, terms: int
) -> Bound:
    """Bound the optimum from the cost at c and from Σ w · |p − c|^(power − 2) · (p − c).

    `held` is the weight lying exactly on c, and `terms` the most additions behind any sum.
    """
    rounding = gamma(terms + len(residual_sum) * power + 16)  # a distance, its power, and the sum
    typical = (cost / weight) ** (1 / power)
    # By Hölder's inequality, those terms add up to at most weight · typical^(power − 1).
    subgradient = math.hypot(*residual_sum) + rounding * weight * typical ** (power - 1)
    if power == 2:
        gain = subgradient * (subgradient / weight)
    else:
        if power == 1:  # points under the centre cancel up to their weight of it
            subgradient = max(subgradient - held * (1 - rounding), 0.0)
        gain = 2 * typical * power * subgradient
    return Bound(max(cost * (1 - rounding) - gain * (1 + 2 * rounding), 0.0), "convexity")
