"""A bound for k centres in any dimension, from each point's nearest neighbours in a small group.

For a power up to 2, a cluster of weight W costs at least Σᵢ wᵢ · (Σⱼ wⱼ · cᵢⱼ) / W, where
cᵢⱼ = distance^power / 2. Fix any μ > 0, and give each point a λᵢ with

    Σⱼ wⱼ · max(0, λᵢ − cᵢⱼ) ≤ μ.

Summed over its own cluster alone, that gives (Σⱼ wⱼ · cᵢⱼ) / W ≥ λᵢ − μ / W. The wᵢ / W of all the
points add up to at most k, so the optimum is at least Σ wᵢ · λᵢ − μ · k.

It needs no eigenvalues, unlike `semidefinite.py`, so it can cover a large input. It is weak in low
dimension, where a few points for each centre cost far less than many do.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix32
from corefit.engine.core.fit import Fit
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.neighbours import neighbour_multipliers
from corefit.engine.rounding import LEAST_COST, round_down, round_up
from corefit.engine.shapes.centers.bounds.groups import Groups

_POINTS_PER_CENTER = 3, 6  # least and most; m for each centre lose about 1 / m of the cost
_LEAST_GROUP, _MOST_GROUP = 192, 4096  # points, about; their products take up to 100 MiB
_WORK_PER_POINT, WORK_PER_PAIR = (
    10_000,
    60,
)  # beside one for each dimension; a unit takes about 10 ps
_MU_RANGE, _BISECTIONS = (1e-3, 2.0), 7  # of the fit's cost for one centre and one group


def neighbour_bound(
    source: Source,
    fit: Fit,
    power: float,
    work: float,
    rng: np.random.Generator,
    cutoff: float = math.inf,
) -> float:
    """Return 0 below power 1, and where `work` pays for no groups that are large enough."""
    k, n, (least, most) = len(fit.shape), source.extent.count, _POINTS_PER_CENTER
    affordable = (work / n - _WORK_PER_POINT) / (source.d + WORK_PER_PAIR)
    size = int(min(max(most * k, _LEAST_GROUP), _MOST_GROUP, n, affordable))
    if power < 1 or size < max(2 * k, min(least * k, _MOST_GROUP, n), min(_LEAST_GROUP // 2, n)):
        return 0.0
    count, lower_power, weight = -(-n // size), 2.0 if power >= 2 else 1.0, source.extent.weight
    groups = Groups(source, count, rng)

    def group(index: int) -> _Group:
        return _Group(groups.union(count, index)[: size + size // 4], k, lower_power, cutoff)

    typical = (fit.cost / weight) ** (lower_power / power) * weight / (count * k)
    if typical < LEAST_COST:  # the margins below are relative, and underflow is not
        return 0.0
    mu = group(0).best_mu(typical)  # the groups are alike, so one chooses for all
    values = source.each(lambda index: group(index).proved(mu), range(count))
    return groups.total(np.array(values), lower_power, power)


class _Group:
    def __init__(self, sample: Sample, k: int, power: float, cutoff: float) -> None:
        self._cap = round_down(cutoff**power)
        self._weights, self._k, self._power = sample.weights, k, power
        local, some = np.empty(sample.points.shape, np.float32), sample.points[::8]
        np.subtract(sample.points, some.sum(axis=0) / (len(some) or 1), out=local)
        self._gram: Matrix32 = local @ local.T
        # In float32, |a|², |b|² and 2·a·b are together off by 2d half ulps of |a|² + |b|², and
        # rounding the points adds 4. Twice that covers the higher orders and the float64 steps.
        self._error = (sample.points.shape[1] + 16) * 2.0**-22

    def best_mu(self, typical: float) -> float:
        """The bound is concave in μ, and its derivative is Σ wᵢ / (point i's slope) − k."""
        low, high = (math.log(end) for end in _MU_RANGE)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            _, slopes = self._multipliers(typical * math.exp(middle))
            is_rising = (self._weights / slopes).sum() > self._k
            low, high = (middle, high) if is_rising else (low, middle)
        return typical * math.exp((low + high) / 2)

    def proved(self, mu: float) -> float:
        total = float(self._weights @ self._multipliers(mu)[0])
        value = round_down(total, len(self._weights) + 2) - round_up(mu * self._k, 1)
        return value if 0 < value < np.inf else 0.0

    def _multipliers(self, mu: float) -> tuple[Floats, Floats]:
        found, slopes = neighbour_multipliers(
            self._gram, self._weights, self._error, self._power, mu
        )
        return np.minimum(found, self._cap), np.where(found < self._cap, slopes, np.inf)
