"""Weighted samples whose cost is an unbiased estimate of the input's, for every shape.

Importance sampling draws a point with a probability that follows its importance, and divides its
weight by that probability (Horvitz and Thompson 1952). An input that is no larger than the wanted
sample comes back whole.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.nearest import center_distances
from corefit.engine.kernels.sampling import draw_rows, shares
from corefit.engine.rounding import LEAST_COST

Nearest = Callable[[Points], tuple[Labels, Floats]]  # each point's part and distance


class Importance:
    """Each point's share of a `cost` and, given their weights, of an even draw from the parts.

    Each kind of share adds up to 1 over the input, and `total` counts the kinds.
    """

    def __init__(
        self, nearest: Nearest, power: float, cost: float, part_weights: Floats | None = None
    ) -> None:
        self.nearest, self.power = nearest, power
        weights = np.zeros(1) if part_weights is None else part_weights
        used = weights > 0
        self.per_weight = np.divide(1 / max(used.sum(), 1), weights, 0 * weights, where=used)
        self.per_cost = np.full(len(used), 1 / cost if cost > LEAST_COST else 0.0)
        self.total = np.count_nonzero([self.per_cost.any(), used.any()])

    @staticmethod
    def of_fit(family: Family, fit: Fit) -> "Importance":
        """Half by cost, which finds what the fit misses, and half evenly from its parts."""
        cost = float(fit.part_costs @ fit.part_weights) if family.objective.is_max else fit.cost
        nearest = partial(family.nearest, shape=fit.shape)
        return Importance(nearest, family.objective.power, cost, fit.part_weights)

    @staticmethod
    def of_spread(sample: Sample, weight: float) -> "Importance":
        """Half by weight, and half by squared distance from the mean, which keeps far groups."""
        mean: Matrix = np.average(sample.points, axis=0, weights=sample.weights)[None]
        squares = float(sample.weights @ np.square(sample.points - mean).sum(axis=1))
        return Importance(partial(center_distances, centers=mean), 2, squares, np.array([weight]))

    def __call__(self, chunk: Chunk) -> Floats:
        labels, distances = self.nearest(chunk.points)
        return shares(labels, distances, chunk.weights, self.power, self.per_cost, self.per_weight)


def importance_sample(
    source: Source, importances: Sequence[Importance], size: int, rng: np.random.Generator
) -> Sample:
    """Draw about `size` points by the sum of the importances, in one pass."""
    if source.extent.count <= size:
        return positive_points(source)
    rate = size / sum(importance.total for importance in importances)
    return Sample.join(source.map(partial(_draw_chunk, importances, rate, new_seed(rng))))


def spread_sample(source: Source, size: int, rng: np.random.Generator) -> Sample:
    """Draw about `size` points by weight, spread over the row order, so sorted input is fine.

    Without weights it costs no pass. A few far points are likely to be missed;
    `importance_sample` is the one that keeps them.
    """
    if source.extent.count <= size:
        return positive_points(source)
    while source.is_weighted:  # each chunk draws by itself, so a small sample can come out empty
        step = partial(_draw_chunk, [_weights], size / source.extent.weight, new_seed(rng))
        if len(sample := Sample.join(source.map(step))):
            return sample
    rows, widths = spread_rows(source.n, size, rng)
    sample = source.take(rows)
    return sample.weighted(sample.weights * widths)


def spread_rows(n: int, size: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Draw a row from each of `size` stretches, and return the stretches' lengths too."""
    edges = np.arange(size + 1) * n // size
    widths = np.diff(edges)
    return edges[:-1] + (rng.random(size) * widths).astype(np.int64), widths


def draws(importance: Floats, rate: float, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """Draw each row `rate` · importance times on average, with the factor for its weight."""
    most = min(rate * float(importance.sum()), len(importance))
    return draw_rows(importance, rate, rng.random(int(most) + 3))


def draw_from(chunk: Chunk, importance: Floats, rate: float, rng: np.random.Generator) -> Sample:
    """Fetch the points of `draws`. One of weight 0 must have importance 0."""
    rows, factors = draws(importance, rate, rng)
    sample = chunk.take(rows)
    return sample.weighted(sample.weights * factors)


def positive_points(source: Source) -> Sample:
    """Fetch the points of positive weight, which must be few, from an input of any size."""
    if source.chunk_count == 1 or not source.is_weighted:
        return source.whole()
    return Sample.join(source.map(Chunk.positive))


def new_seed(rng: np.random.Generator) -> int:
    """Draw a seed for `Chunk.rng` or for one of several restarts."""
    return int(rng.integers(1 << 62))


def _weights(chunk: Chunk) -> Floats:
    return chunk.weights


def _draw_chunk(
    importances: Sequence[Callable[[Chunk], Floats]], rate: float, seed: int, chunk: Chunk
) -> Sample:
    first, *others = (importance(chunk) for importance in importances)
    return draw_from(chunk, sum(others, first), rate, chunk.rng(seed))
