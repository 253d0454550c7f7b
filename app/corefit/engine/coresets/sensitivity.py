"""Each point's sensitivity: the largest share of the cost that it can have, over all shapes.

Xiao's Algorithm 4 projects the points on a fit whose cost is within a factor c of the optimum.
Corollary 1 is wrong as printed for c > 1; its proof gives, with α = 2^(power − 1) or 1 below 1,

    σ(p) ≤ α · c · (p's share of the fit's cost) + α² · (1 + c) · σ′(p's projection).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Points
from corefit.engine.core.exact import PRECISION
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import new_seed
from corefit.engine.core.source import Chunk, Column, Sample, Source
from corefit.engine.coresets.coreset import Total
from corefit.engine.coresets.leverage import Leverage
from corefit.engine.coresets.peeling import peel_lifts
from corefit.engine.kernels.sampling import shares
from corefit.engine.rounding import TINY

_MOST_PROVED_FACTOR = 100.0  # beyond it, proved values are too large to tell points apart
_BLOCK_VALUES = 1 << 22  # peeled together: 32 MB


@dataclass(frozen=True)
class Projection:
    """The terms of Algorithm 4 for one fit."""

    family: Family
    fit: Fit
    leverage: Leverage
    needs_peeling: bool = False  # where leverage alone would miss important points

    @property
    def per_cost(self) -> float:
        """0 where the fit is perfect, and the points are their own projections."""
        return 1 / self.fit.cost if self.fit.cost > TINY else 0.0

    @property
    def is_proved(self) -> bool:
        return approximation_factor(self.fit)[1] and self.leverage.is_proved

    @property
    def is_peeling_proved(self) -> bool:
        return False

    def by_cost(self, points: Points, weights: Floats) -> tuple[Labels, Floats]:
        """Return the points' parts, and their shares of the fit's cost."""
        family, rates = self.family, np.full(self.family.parts, self.per_cost)
        labels, distances = family.nearest(points, self.fit.shape)
        return labels, shares(labels, distances, weights, family.objective.power, rates, 0 * rates)

    def terms(self, points: Points, weights: Floats) -> tuple[Labels, Floats, Floats]:
        """Return the points' parts, shares of the cost, and leverage bounds on σ′."""
        labels, by_cost = self.by_cost(points, weights)
        with np.errstate(over="ignore", invalid="ignore"):  # weightless points can be anywhere
            projected = np.fmin(self.leverage.rates(points, labels) * weights, weights > 0)
        return labels, by_cost, projected

    def combined(self, by_cost: Floats, projected: Floats) -> Floats:
        """Return the bounds on σ, before they are capped at 1."""
        if self.fit.cost == 0:
            return projected
        alpha = 2 ** min(max(self.family.objective.power - 1, 0), 200)
        factor = approximation_factor(self.fit)[0]
        return alpha * factor * by_cost + alpha**2 * (1 + factor) * projected

    def bounds(self, sample: Sample, by_peeling: bool, rng: np.random.Generator) -> Floats:
        """Bound the sensitivities of some of the points, by Algorithm 3 too if `by_peeling`."""
        points, weights = sample.points, sample.weights
        labels, by_cost, projected = self.terms(points, weights)
        if by_peeling or self.needs_peeling:
            peeled = peel_lifts(self.family, self.fit.shape, points, weights, labels)
            projected = np.maximum(projected, peeled)
        return self.combined(by_cost, projected)


@dataclass(frozen=True)
class Sensitivities:
    """Bounds for every point. They may exceed 1, which keeps their ratios for sampling."""

    bounds: Column
    total: Total


def approximation_factor(fit: Fit) -> tuple[float, bool]:
    """Take c from the fit's proved lower bound, or estimate it as 1 where that bound is weak."""
    is_proved = fit.cost <= fit.lower.value * _MOST_PROVED_FACTOR
    if not (is_proved and fit.cost):
        return 1.0, is_proved
    return fit.cost / fit.lower.value * (1 + PRECISION), True  # the cost is only that exact


def sensitivities_of(
    source: Source, projection: Projection, by_peeling: bool, rng: np.random.Generator
) -> Sensitivities:
    """Bound every point's sensitivity by Algorithm 4, or by Algorithm 3 if `by_peeling`.

    Peeling sees a large input in blocks: a point's sensitivity within a subset bounds its own.
    """
    bounds = source.column(np.float64)
    is_proved = projection.is_peeling_proved if by_peeling else projection.is_proved
    if by_peeling or projection.needs_peeling:
        source = source.in_blocks(max(_BLOCK_VALUES // source.d, source.chunk_rows))
    step = partial(_bound_chunk, projection, by_peeling, bounds, new_seed(rng))
    return Sensitivities(bounds, Total(sum(source.map(step)), is_proved))


def _bound_chunk(
    projection: Projection, by_peeling: bool, column: Column, seed: int, chunk: Chunk
) -> float:
    positive = np.flatnonzero(chunk.weights)
    if not len(positive):
        return 0.0
    bounds = projection.bounds(chunk.take(positive), by_peeling, chunk.rng(seed))
    column.of(chunk)[positive] = bounds
    return float(np.minimum(bounds, 1).sum())
