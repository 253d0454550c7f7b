"""The natural clusters behind a fit, which may split a large one and merge small ones.

They are only a plan for a bound, so nothing here needs to be exact but `apart`.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Fit
from corefit.engine.core.linalg import squares_at_least
from corefit.engine.core.source import Chunk, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import assign_points, nearest_centers
from corefit.engine.kernels.tally import COST, WEIGHT
from corefit.engine.rounding import SMALL_SQUARE, TINY

_FEW_CLUSTERS, _GLANCE = 256, 32  # of more, so many are looked at first
_SAME_CLOUD = 1.2  # squared radii between two centres that share one cloud of points
_MOST_CLUSTERS = 2000  # the distances between them fill a square matrix


@dataclass(frozen=True)
class Clusters:
    """`k` and `power` are the problem's; there may be more or fewer centres here."""

    centers: Matrix
    weights: Floats
    squares: Floats  # the typical squared distance to the centre
    k: int
    power: float
    trim: float  # the ratio of `limits` to `squares`

    @staticmethod
    def of(fit: Fit, power: float, ratio: float) -> "Clusters | None":
        """Return them if most of the cost is in clusters `ratio` of their radii from any other."""
        (k, d), used = fit.shape.shape, fit.part_weights > 0
        if not 1 < k <= _MOST_CLUSTERS:
            return None
        weights = fit.part_weights[used]
        squares = (fit.part_costs[used] / weights) ** (2 / power)
        if k > _FEW_CLUSTERS and _are_crowded(fit.shape[used], weights * squares, squares, ratio):
            return None
        found = Clusters(fit.shape[used], weights, squares, k, power, 2 + 24 / d).merged()
        costs = found.weights * found.squares
        clear = costs[found.clearances >= ratio**2 * found.squares].sum()
        return found if 2 * len(costs) > k and clear > 0.8 * costs.sum() else None

    def merged(self) -> "Clusters":
        """Join centres that share one cloud of points."""
        is_close = self.apart**2 <= _SAME_CLOUD * np.minimum(self.squares, self.squares[:, None])
        leaders = is_close.argmax(axis=1)
        for _ in range(len(leaders).bit_length()):
            leaders = leaders[leaders]
        labels = np.unique(leaders, return_inverse=True)[1]
        weights = np.bincount(labels, self.weights).astype(float)
        shares = self.weights / weights[labels]
        centers = np.zeros((len(weights), self.centers.shape[1]))
        np.add.at(centers, labels, self.centers * shares[:, None])
        squares = self.squares + np.square(self.centers - centers[labels]).sum(axis=1)
        squares = np.bincount(labels, shares * squares).astype(float)
        return Clusters(centers, weights, squares, self.k, self.power, self.trim)

    def with_strays(self, source: Source) -> "Clusters":
        """Give centres to the small, far groups of points that the fit left without one."""
        limit = self.limits.max()
        strays = np.vstack(source.map(partial(_strays, self.centers, limit, self.k)))
        if not len(strays):
            return self
        rows, spacings = farthest_first(strays, self.k)
        centers = np.vstack([self.centers, strays[rows[spacings > np.sqrt(2 * limit)]]])
        for _ in range(3):
            parts = zip(*source.map(partial(_residual_sums, centers)), strict=True)
            totals, residual_sums = (np.sum(part, axis=0) for part in parts)
            used = totals[:, WEIGHT] > 0
            weights = totals[used, WEIGHT]
            centers = centers[used] + residual_sums[used, : source.d] / weights[:, None]
        squares = totals[used, COST] / weights
        return Clusters(centers, weights, squares, self.k, self.power, self.trim).merged()

    @cached_property
    def limits(self) -> Floats:
        """The squared distance beyond which points are left out, which is always sound.

        A light cluster that is far wider than the rest is really several, and is left out whole.
        """
        order = np.argsort(self.squares)
        wide = order[np.searchsorted(np.cumsum(self.weights[order]), 0.9 * self.weights.sum())]
        return np.asarray(self.trim * np.minimum(self.squares, self.squares[wide]) + TINY)

    @cached_property
    def apart(self) -> Matrix:
        """At most the distances between the centres."""
        return np.asarray(np.sqrt(squares_at_least(self.centers)))

    @cached_property
    def clearances(self) -> Floats:
        """The squared distance from each centre to the next."""
        return np.asarray((self.apart + np.diag(np.full(len(self.apart), np.inf))).min(axis=1) ** 2)

    def most_bonuses(self, allowance: float) -> Floats:
        """Limit the bonuses, for powers below 2, so that each is worth alike after reweighting."""
        if self.power >= 2:
            return np.full(len(self.weights), np.inf)
        bonuses = allowance * self.squares / self.centers.shape[1] + SMALL_SQUARE
        worth = (self.weights * bonuses * (self.squares + bonuses) ** (self.power / 2 - 1)).max()
        for _ in range(12):
            wanted = worth * (self.squares + bonuses) ** (1 - self.power / 2) / self.weights
            bonuses = np.minimum(wanted, self.clearances / 2) + SMALL_SQUARE
        return np.asarray(bonuses)


def _are_crowded(centers: Matrix, costs: Floats, squares: Floats, ratio: float) -> bool:
    """Whether most of the costliest clusters have many others near, but not in their own cloud."""
    chosen = np.argsort(-costs)[:_GLANCE]
    offsets = centers - centers[chosen[0]]
    norms = np.vecdot(offsets, offsets)
    apart, own = (
        norms + norms[chosen, None] - 2 * offsets[chosen] @ offsets.T,
        squares[chosen, None],
    )
    near = ((apart > _SAME_CLOUD * own) & (apart < ratio**2 * own)).sum(axis=1)
    return bool(np.median(near) > _GLANCE)


def _strays(centers: Matrix, limit: float, count: int, chunk: Chunk) -> Matrix:
    squares = nearest_centers(chunk.points, centers)[1]
    far = chunk.take(np.flatnonzero((squares > limit) & (chunk.weights > 0))).points
    return far[farthest_first(far, count)[0]] if len(far) else far


def _residual_sums(centers: Matrix, chunk: Chunk) -> tuple[Matrix, Matrix]:
    return assign_points(chunk.points, chunk.weights, centers, 2.0)[2:]
