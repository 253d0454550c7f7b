"""The Lagrangian bound for well separated clusters in any dimension. See `lagrangian.py`.

A point's multiplier is its squared distance to its centre plus a bonus for its cluster. What
another centre saves on a cluster then depends on little but the distance between the two centres,
so the pricing problem has one unknown. Crowded clusters give 0.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix
from corefit.engine.core.source import Chunk, Source
from corefit.engine.core.transfer import at_higher_power
from corefit.engine.kernels.lanes import WIDE
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.kernels.separated_clusters import best_cluster_saving, cluster_moments
from corefit.engine.rounding import TINY, gamma
from corefit.engine.shapes.centers.bounds.clusters import Clusters

_MOST_VALUES = 1 << 22  # in one chunk's matrices
_MOST_QUARTIC_WORK = 4e10  # multiplications for the fourth moments, a few seconds


def quick_separated(source: Source, clusters: Clusters) -> float:
    """Return a bound from one pass, or 0 at once if the clusters are too crowded to be worth it."""
    costs, width = clusters.weights * clusters.squares, 2 * WIDE if source.d <= 32 else WIDE
    usual_savings = 1.3 * costs / min(width, source.d)
    saving = (
        1.5 * usual_savings.max()
        + 0.6 * usual_savings[clusters.clearances < 25 * clusters.squares].sum()
    )
    lost = (
        clusters.k * saving - np.minimum(0.3 * clusters.clearances * clusters.weights, saving).sum()
    )
    if lost > 0.7 * costs.sum() or clusters.k * saving > 1.8 * costs.sum():
        return 0.0
    moments = _Moments.of(source, clusters, width, 8.0)
    return max(moments.bound(saving, 0.3, 1.1) for saving in moments.savings(3, 1.5))


def tighter_separated(
    source: Source, clusters: Clusters, rng: np.random.Generator
) -> Iterator[float]:
    """Yield bounds from whole covariances, fourth moments and a search over the bonuses."""
    clusters = clusters.with_strays(source)
    k, d = clusters.centers.shape
    width = -(-min(d, 256, _MOST_VALUES // (k * d) + 1) // WIDE) * WIDE
    pairs = d * (d + 1) // 2
    has_quartics = k * pairs**2 <= _MOST_VALUES and source.n * pairs**2 <= _MOST_QUARTIC_WORK
    allowances = (4.0, 8.0, 2.0) if clusters.power < 2 else (np.inf,)
    for trim, allowance in product((clusters.trim, 3 * clusters.trim), allowances):
        moments = _Moments.of(source, replace(clusters, trim=trim), width, allowance)
        if has_quartics:
            moments = moments.with_quartics(source)
        yield _searched(moments, rng)


def _searched(moments: "_Moments", rng: np.random.Generator) -> float:
    """Try a grid of savings and caps, then vary the saving and the caps of small clusters."""
    k, clearances = len(moments.weights), moments.clusters.clearances
    ratio, tries = (1.015 if k <= 60 else 1.05), min(20 * k, 1_000_000 // k**2)
    grid = product(moments.savings(10 if k <= 200 else 3, 0.6), (0.12, 0.25, 0.4))
    best, saving, cap = max(
        (moments.bound(saving, cap, ratio), saving, cap) for saving, cap in grid
    )
    caps = np.full(k, cap)
    for _ in range(tries if best > 0 else 0):
        is_varied = (caps * clearances * moments.weights < 1.3 * saving) & (rng.random(k) < 0.4)
        stride = 10 ** rng.uniform(-2, -0.4)
        other_caps = np.minimum(
            caps * np.exp(np.where(is_varied, stride, 0) * rng.normal(size=k)), 1.0
        )
        change = math.exp(stride * rng.normal())
        other_saving = saving * change if rng.random() < 0.5 else saving
        if (value := moments.bound(other_saving, other_caps, ratio)) > best:
            best, saving, caps = value, other_saving, other_caps
    return best


@dataclass(frozen=True)
class _Moments:
    """Bounds on the moments of each cluster's points about their mean.

    Below power 2 they are about its planned centre, as the reweighting relies on that.
    """

    clusters: Clusters
    most_bonuses: Floats
    total_weight: float
    weights: Floats
    cost: float
    moves: Floats  # from the planned centres
    along: Matrix  # the first, second and fourth moments, along any direction
    rings: Cube
    error: float

    @staticmethod
    def of(source: Source, clusters: Clusters, width: int, allowance: float) -> "_Moments":
        k, most = len(clusters.centers), clusters.most_bonuses(allowance)
        blocks = source.in_blocks(max(source.chunk_rows, 8 * k * width))
        parts = zip(*blocks.map(partial(_sums, clusters, most, width)), strict=True)
        first_moments, products, rings = map(np.array, parts)
        # A cluster's sums go point by point and then chunk by chunk, after a few products.
        error = gamma(blocks.chunk_rows + blocks.chunk_count + 4 * source.d + 16)
        masses = rings[..., 0].sum(axis=0)
        weights = masses.sum(axis=1)
        per_weight = 1 / np.maximum(weights, TINY)
        means = first_moments.sum(axis=0) * per_weight[:, None]
        matrices = (products.sum(axis=0) * per_weight[:, None, None]).reshape(k, -1, width, width)
        rounding_error = 4 * error * np.einsum("ijkk->i", matrices)
        shifts = means if clusters.power >= 2 else np.zeros_like(means)
        matrices -= shifts.reshape(k, -1, width, 1) * shifts.reshape(k, -1, 1, width)
        moves = np.linalg.norm(shifts, axis=1) * (1 + error)
        radii = np.sqrt(rings[..., 1].max(axis=0)) * (1 + error) + moves[:, None]
        first = np.linalg.norm(means - shifts, axis=1) + np.sqrt(error * rounding_error)
        # The top eigenvalue of a covariance is at most the sum of its diagonal blocks'.
        second = np.maximum(_top_eigenvalues(matrices), 0).sum(axis=1) + width * rounding_error
        along = np.array([first, second, second * radii.max(axis=1) ** 2])
        cost = float(weights @ (np.einsum("ijkk->i", matrices) - rounding_error))
        rings, total = np.dstack([masses, radii]), source.extent.weight
        return _Moments(clusters, most, total, weights, cost, moves, along, rings, error)

    def with_quartics(self, source: Source) -> "_Moments":
        """Bound E t⁴ = Var t² + (E t²)², where t² is linear in x·xᵀ with a factor of norm 1."""
        blocks = source.in_blocks(max(source.chunk_rows, len(self.weights) * source.d**3 // 2))
        sums = sum(blocks.map(partial(_quartic_sums, self.clusters, self.most_bonuses)))
        means = np.asarray(sums / np.maximum(self.weights, TINY)[:, None, None])
        covariances = means[:, 1:, 1:] - means[:, :1, 1:] * means[:, 1:, :1]
        rounding_error = (
            4 * (gamma(blocks.chunk_rows) + self.error) * np.einsum("ijj->i", means[:, 1:, 1:])
        )
        # Those sums are about the planned centres, so Minkowski's inequality moves them.
        fourth = np.linalg.eigvalsh(covariances)[:, -1] + rounding_error
        fourth += (np.sqrt(self.along[1]) + self.moves) ** 4
        fourth = (fourth**0.25 + self.moves) ** 4
        return replace(self, along=np.vstack([self.along[:2], np.fmin(fourth, self.along[2])]))

    def savings(self, count: int, least: float) -> Floats:
        """List savings to aim at: from what the widest cluster gives to what all do together."""
        usual_savings = self.weights * self.along[1] + TINY
        return np.geomspace(least * usual_savings.max(), 1.1 * usual_savings.sum(), count)

    def bound(self, saving: float, cap: float | Floats, ratio: float) -> float:
        """Make every cluster's bonus worth `saving`, but no more than `cap` of its clearance.

        Distances from a centre are tried in steps of `ratio`.
        """
        clusters, radii = self.clusters, self.rings[..., 1].max(axis=1)
        most = np.minimum(cap * clusters.clearances, self.most_bonuses)
        bonuses = np.minimum(saving, most * self.weights) / np.maximum(self.weights, TINY)
        bonuses = np.minimum(bonuses, most)
        last = float((radii + np.sqrt(radii**2 + bonuses)).max()) * 1.001
        if not 0 < last < np.inf:
            return 0.0
        first = max(
            0.05 * math.sqrt(self.along[1] @ self.weights / self.weights.sum()), 1e-9 * last
        )
        edges = np.r_[0.0, first * ratio ** np.arange(math.ceil(math.log(last / first, ratio)) + 1)]
        apart = clusters.apart - self.moves - self.moves[:, None]
        saved = clusters.k * best_cluster_saving(bonuses, self.along, self.rings, apart, edges)
        multiplier_sum = self.cost + float(self.weights @ bonuses)
        value = multiplier_sum - saved - 4 * self.error * (clusters.k * multiplier_sum + saved)
        if not value > 0:
            return 0.0
        return at_higher_power(value, self.total_weight, min(clusters.power, 2), clusters.power)


def _assign(
    clusters: Clusters, most_bonuses: Floats, chunk: Chunk
) -> tuple[Floats, Labels, Floats]:
    """Below power 2, scale the weights so that squares up to the multiplier undercut the cost."""
    weights = chunk.weights
    labels, squares = nearest_centers(chunk.points, clusters.centers)
    if clusters.power < 2:
        weights = weights * (squares + most_bonuses[labels]) ** (clusters.power / 2 - 1)
    return weights, labels, squares


def _sums(
    clusters: Clusters, most_bonuses: Floats, width: int, chunk: Chunk
) -> tuple[Matrix, Cube, Cube]:
    k, d = clusters.centers.shape
    padded = np.zeros((k, -(-d // width) * width))
    padded[:, :d] = clusters.centers
    assigned = _assign(clusters, most_bonuses, chunk)
    return cluster_moments(chunk.points, *assigned, padded, clusters.limits, width)


def _quartic_sums(clusters: Clusters, most_bonuses: Floats, chunk: Chunk) -> Cube:
    """Return each cluster's Σ w·y·yᵀ, where y is 1 and then the distinct entries of x·xᵀ."""
    weights, labels, squares = _assign(clusters, most_bonuses, chunk)
    is_kept = (weights > 0) & (squares < clusters.limits[labels])
    rows, columns = np.tril_indices(chunk.points.shape[1])
    factors = np.where(rows == columns, 1, math.sqrt(2))[:, None]
    sums = np.zeros((len(clusters.centers), len(rows) + 1, len(rows) + 1))
    for label, center in enumerate(clusters.centers):
        own = np.flatnonzero((labels == label) & is_kept)
        for some in np.array_split(own, len(own) // 1024 + 1):
            offsets = np.ascontiguousarray((chunk.points[some] - center).T)
            lifted = np.vstack([np.ones(len(some)), offsets[rows] * offsets[columns] * factors])
            lifted *= np.sqrt(weights[some])
            sums[label] += lifted @ lifted.T
    return sums


def _top_eigenvalues(lower: np.ndarray) -> Matrix:
    """Bound the top eigenvalue of each matrix, given its lower triangle."""
    if lower.shape[-1] > WIDE or lower.size < 20_000:
        return np.asarray(np.linalg.eigvalsh(lower)[..., -1])
    full = np.tril(lower) + np.tril(lower, -1).mT
    scales = np.abs(full).max(axis=(-2, -1)) + TINY
    full /= scales[..., None, None]
    for _ in range(3):  # quicker for many small ones, and high by at most 8^(1/16)
        full = full @ full
    return np.asarray(scales * np.square(full).sum(axis=(-2, -1)) ** (1 / 16))
