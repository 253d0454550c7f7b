"""Drawing rows in proportion to their importance."""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Rows
from corefit.engine.kernels.compiler import kernel, ordered_kernel
from corefit.engine.kernels.tally import raised
from corefit.engine.rounding import LEAST_COST

_BY_COST = 0.5  # the share of `seeding_rates` that follows cost


@ordered_kernel
def draw_rows(importance: Floats, rate: float, uniforms: Floats) -> tuple[Rows, Floats]:
    """Draw each row `rate` · importance times on average, and return the factors that unbias them.

    A row expected once or more is kept outright, with factor 1. The others are laid end to end,
    and the j-th unit of length is hit once, at j + uniforms[j]. There must be enough uniforms.
    """
    rows, factors = np.empty(len(uniforms), np.int64), np.empty(len(uniforms))
    kept, unit, reached, target = 0, 0, 0.0, uniforms[0]
    for i in range(len(importance)):
        expected = rate * importance[i]
        if expected >= 1:
            rows[kept], factors[kept] = i, 1.0
            kept += 1
            continue
        reached += expected
        if reached > target:
            hits = 0
            while reached > target:
                hits += 1
                unit += 1
                target = unit + uniforms[unit]
            rows[kept], factors[kept] = i, hits / expected
            kept += 1
    return rows[:kept], factors[:kept]


@kernel
def shares(
    labels: Labels,
    distances: Floats,
    weights: Floats,
    power: float,
    per_cost: Floats,
    per_weight: Floats,
) -> Floats:
    """Return weight · (per_cost · distance^power + per_weight), with the rates of each part."""
    values = np.empty(len(labels))
    for i in range(len(labels)):
        part = labels[i]
        rate = per_cost[part] * raised(distances[i], power) + per_weight[part]
        values[i] = weights[i] * rate if weights[i] > 0 else 0.0
    return values


@kernel
def seeding_rates(
    labels: Labels, squares: Floats, weights: Floats, parts: int, power: float, size: float
) -> Floats:
    """Return expected draws that add up to `size`: by cost, by weight, and evenly by cluster.

    Cost finds the groups that have no centre, and the even share keeps a small group that has
    one. A cost is capped where its point is sure to be drawn. Otherwise one far outlier could hold
    nearly all the cost, and leave no draws for a small group that is less far.
    """
    rates, masses, cost = np.empty(len(squares)), np.zeros(parts), 0.0
    for i in range(len(rates)):
        rates[i] = squares[i] if weights[i] > 0 else 0.0
    for i in range(len(rates)):
        masses[np.uint32(labels[i])] += weights[i]
    if power != 2:
        for i in range(len(rates)):
            rates[i] = np.sqrt(rates[i]) if power == 1 else raised(rates[i], power / 2)
    cap = np.inf
    while True:
        cost = rest = 0.0
        for i in range(len(rates)):
            own = weights[i] * rates[i]
            cost += min(own, cap)
            rest += own if own < cap else 0.0
        # The cap falls until the other points hold a fair share, unless they have no cost at all.
        if not 0 < 4 * cost / size < cap / 2 or (rest == 0 and cap < np.inf):
            break
        cap = 4 * cost / size
    per_cost = _BY_COST * size / cost if cost > LEAST_COST else 0.0
    left, weight, used = size - per_cost * cost, masses.sum(), np.count_nonzero(masses)
    per_weight = np.zeros(parts)
    for part in range(parts):
        if masses[part] > 0:
            per_weight[part] = left / 2 / weight + left / 2 / used / masses[part]
    for i in range(len(rates)):
        by_weight = weights[i] * per_weight[np.uint32(labels[i])]
        rates[i] = min(weights[i] * rates[i], cap) * per_cost + by_weight
    return rates
