"""Hartigan's method for k-means on sparse points, with swaps.

It moves one point at a time and pays only for that point's entries. In high dimension it also
reaches much lower costs than Lloyd's, where each point holds itself in its cluster.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.kernels.sparse import hartigan_sweep
from corefit.engine.rounding import TINY
from corefit.engine.sparse.assignment import sums_by
from corefit.engine.sparse.points import SparsePoints

MAX_SWEEPS = 50
_CHAINS = 2  # fixed, so that the thread count cannot change the result
_SEEDING_PER_CENTER = 20  # points
_TRIALS = 4  # greedy k-means++'s candidates


@dataclass
class Partition:
    """The state of Hartigan's method. A row with the label −1 has no cluster yet.

    `sums` has shape (d, k). `tallies` has three rows: each cluster's weight, its row count, and
    the squared norm of its sum.
    """

    points: SparsePoints
    weights: Floats
    is_spherical: bool
    labels: Labels
    sums: Points
    tallies: Matrix

    @staticmethod
    def from_labels(
        points: SparsePoints,
        weights: Floats,
        labels: Labels,
        k: int,
        is_spherical: bool,
        dtype: DTypeLike = np.float32,
    ) -> "Partition":
        is_assigned = (labels >= 0) & (weights > 0)
        indices = np.maximum(labels, 0)
        if is_assigned.any():
            sums = sums_by(points, indices, weights * is_assigned, k)
        else:
            sums = np.zeros((points.d, k), np.float32)
        tallies = [
            np.bincount(indices, weights * is_assigned, k),
            np.bincount(labels[is_assigned], minlength=k),
            np.einsum("ij,ij->j", sums, sums),
        ]
        sums = sums.astype(dtype, copy=False)
        return Partition(
            points, weights, is_spherical, labels.copy(), sums, np.array(tallies, float)
        )

    @property
    def cost(self) -> float:
        """The sum of squares, with an error that is relative to `points.total`."""
        masses, _, norms = self.tallies
        explained = 2 * np.sqrt(norms) - masses if self.is_spherical else norms / (masses + TINY)
        return self.points.total - float(explained.sum())

    def sweep_rows(self, rows: Rows) -> float:
        """Move each of `rows` to its best cluster, and return the decrease in cost."""
        state = self.labels, self.sums, self.tallies
        return hartigan_sweep(*self.points.arrays, self.weights, rows, self.is_spherical, *state)

    def estimate_savings(self) -> Floats:
        """Return what each cluster saves, compared with a center at the mean of all points."""
        masses, _, norms = self.tallies
        mean = self.points.mean
        return np.asarray(norms / (masses + TINY) - 2 * (mean @ self.sums) + masses * (mean @ mean))


def search_partition(
    points: SparsePoints,
    k: int,
    is_spherical: bool,
    tolerance: float,
    swap_count: int,
    rng: np.random.Generator,
) -> Labels:
    """Return the labels of the best of several chains, computed in float32.

    Each of a chain's `swap_count` swaps dissolves the clusters that save the least, and seeds
    them again. Sweeps stop once one gains less than `tolerance` of the cost.
    """

    def converge(labels: Labels, chain_rng: np.random.Generator) -> tuple[float, Labels, Floats]:
        """Seed the empty clusters and sweep. Returns the cost, labels and each cluster's saving."""
        order = shuffle_rows(points.weights, chain_rng)
        partition = Partition.from_labels(points, points.weights, labels, k, is_spherical)
        seeds = _choose_seeds(points, partition.sums, partition.tallies[0], order, chain_rng)
        partition.sweep_rows(seeds)
        partition.sweep_rows(order)
        for _ in range(MAX_SWEEPS):
            gain = partition.sweep_rows(order)
            if gain <= tolerance * max(partition.cost, 1e-4 * points.total):
                break
        return partition.cost, np.maximum(partition.labels, 0), partition.estimate_savings()

    def run_chain(chain_rng: np.random.Generator) -> tuple[float, Labels]:
        cost, labels, savings = converge(np.full(points.n, -1, np.int32), chain_rng)
        for swap in range(swap_count):
            ranking = np.argsort(savings * chain_rng.lognormal(0, 0.3, k))
            is_dissolved = np.isin(labels, ranking[: 1 + k // (5 + 2 * swap)])
            trial = converge(np.where(is_dissolved, np.int32(-1), labels), chain_rng)
            if trial[0] < cost:
                cost, labels, savings = trial
        return cost, labels

    return min(points.each(run_chain, rng.spawn(_CHAINS)), key=lambda result: result[0])[1]


def shuffle_rows(weights: Floats, rng: np.random.Generator) -> Rows:
    """Return the rows of positive weight in short runs, which are quicker to read."""
    run = 1 + min(len(weights) // 10_000, 31)
    rows = (run * rng.permutation(-(-len(weights) // run))[:, None] + np.arange(run)).ravel()
    rows = rows[rows < len(weights)]
    return np.asarray(rows[weights[rows] > 0])


def _choose_seeds(
    points: SparsePoints, sums: Points, masses: Floats, order: Rows, rng: np.random.Generator
) -> Rows:
    """Choose a row for each empty cluster, by greedy k-means++ on some of the rows."""
    rows = order[:: max(len(order) // max(_SEEDING_PER_CENTER * len(masses), 1000), 1)]
    some, weights, lengths = points.matrix[rows], points.weights[rows], points.squares[rows]
    across, squares, seeds = some.T.tocsr(), np.full(len(rows), np.inf), list[int]()
    if (used := masses > 0).any():
        norms = np.einsum("ij,ij->j", sums, sums)[used] / masses[used] ** 2
        squares = np.maximum(
            lengths + (norms - 2 * (some @ sums)[:, used] / masses[used]).min(axis=1), 0
        )
    while (
        len(seeds) < np.sum(~used)
        and (costs := weights * squares if seeds or used.any() else weights).any()
    ):
        trials = np.searchsorted(np.cumsum(costs)[:-1], rng.random(_TRIALS) * costs.sum(), "right")
        sizes = lengths[trials, None] + lengths
        found = sizes - 2 * (some[trials] @ across).toarray()
        found = np.minimum(np.where(found > 1e-12 * sizes, found, 0), squares)
        best = int((found @ weights).argmin())
        seeds.append(rows[trials[best]])
        squares = found[best]
    return np.array(seeds, np.int64)
