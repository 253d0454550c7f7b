"""k centers for sparse points, up to power 2.

Hartigan's method finds the diffuse clusters of high dimension. It seeds from a uniform sample and
minimizes squares, so it misses rare groups and the optima of lower powers. The dense solver finds
those, on a random projection of an importance sample. The cheaper result is kept.
"""

from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.sampling import draws
from corefit.engine.core.source import Source
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.rounding import TINY
from corefit.engine.shapes.centers.local_search import fit_sums
from corefit.engine.shapes.centers.spherical import is_unit_length
from corefit.engine.sparse.assignment import compute_means, correct_means, nearest
from corefit.engine.sparse.hartigan import MAX_SWEEPS, Partition, search_partition, shuffle_rows
from corefit.engine.sparse.points import SparsePoints

_SWAP_COUNT = 4
_TOLERANCE = 5e-4  # of the cost, that a step must gain
_QUICK_TOLERANCE = 1e-2
_MAX_REWEIGHTINGS = 30
# Floors under a squared distance, relative to the mean one, which limit a point's IRLS weight.
_SWEEP_FLOOR = 1e-4
_MEAN_FLOOR = 1e-32
_MIN_FLOAT32_COST = 1e-3  # of Σ weight · |p|²; float32 cannot resolve a smaller cost
_MIN_SAMPLE_SIZE = 4096
_SAMPLE_SIZE_PER_CENTER = 50
_EXACT_COLUMNS = 64  # the projection keeps this many columns, and mixes the rest into as many
_MAX_PROJECTIONS = 8  # each finds the rare groups of one more scale
_MIN_CANDIDATE_SAVING = 0.004  # of the cost, on the points that a candidate serves better
_MIN_PROJECTION_GAIN = 0.05  # of the cost, for another projection to follow


@dataclass(frozen=True)
class Clustering:
    """`centers` has shape (d, k). `labels` and `squared_distances` have one value per point."""

    centers: Matrix
    labels: Labels
    squared_distances: Floats
    cost: float

    @staticmethod
    def from_centers(points: SparsePoints, centers: Matrix, power: float) -> "Clustering":
        labels, squared_distances = nearest(points, centers)
        cost = float(points.weights @ squared_distances ** (power / 2))
        return Clustering(centers, labels, squared_distances, cost)

    def compute_importance(self, weights: Floats, power: float) -> Floats:
        """Return each point's share of the cost, plus its share of an even draw by cluster."""
        cluster_weights = np.bincount(self.labels, weights)
        by_cost = weights * self.squared_distances ** (power / 2) / (self.cost + TINY)
        by_cluster = weights / (cluster_weights[self.labels] + TINY)
        return np.asarray(by_cost + by_cluster / np.count_nonzero(cluster_weights))


def fit_centers(
    points: SparsePoints,
    k: int,
    power: float,
    is_spherical: bool,
    is_quick: bool,
    rng: np.random.Generator,
) -> Matrix:
    """Return centers of shape (d, k). With `is_spherical` they have length 1."""
    order = rng.permutation(points.n)  # runs of a table that is sorted by topic make poor clusters
    points = points.taken(order, points.weights[order])
    tolerance = _QUICK_TOLERANCE if is_quick else _TOLERANCE
    labels = search_partition(
        points, k, is_spherical, tolerance, 0 if is_quick else _SWAP_COUNT, rng
    )
    search = _CenterSearch(points, k, power, is_spherical, tolerance, rng)
    centers = search.compute_centers(points, labels, points.weights, False)
    if is_quick and power == 2:
        return centers
    best = Clustering.from_centers(points, centers, power)
    if power != 2 or search.needs_float64(best):
        best = search.descend(best)
    for _ in range(0 if is_quick else _MAX_PROJECTIONS):
        if best.cost == 0:
            break
        previous_cost = best.cost
        candidate = search.solve_projection(best)
        savings = best.squared_distances ** (power / 2) - candidate.squared_distances ** (power / 2)
        if points.weights @ np.maximum(savings, 0) > _MIN_CANDIDATE_SAVING * best.cost:
            candidate = search.descend(candidate)
        best = min(best, candidate, key=_get_cost)
        if best.cost > (1 - _MIN_PROJECTION_GAIN) * previous_cost:
            break
    return best.centers


@dataclass(frozen=True)
class _CenterSearch:
    points: SparsePoints
    k: int
    power: float
    is_spherical: bool
    tolerance: float
    rng: np.random.Generator

    def needs_float64(self, clustering: Clustering) -> bool:
        """Whether the clusters are so far from the origin, or so tight, that float32 blurs them."""
        weights = self._compute_irls_weights(
            self.points.weights, clustering.squared_distances, _SWEEP_FLOOR
        )
        cost = weights @ clustering.squared_distances
        return bool(cost < _MIN_FLOAT32_COST * (weights @ self.points.squares))

    def descend(self, best: Clustering) -> Clustering:
        """Return a local minimum that costs no more than `best`."""
        points = self.points
        for _ in range(1 if self.power == 2 else _MAX_REWEIGHTINGS):
            needs_float64 = self.needs_float64(best)
            labels = self._sweep_labels(best, np.float64 if needs_float64 else np.float32)
            weights = self._compute_irls_weights(
                points.weights, best.squared_distances, _MEAN_FLOOR
            )
            centers = self.compute_centers(points, labels, weights, needs_float64)
            previous_cost = best.cost
            best = min(best, Clustering.from_centers(points, centers, self.power), key=_get_cost)
            if best.cost >= (1 - self.tolerance) * previous_cost:
                break
        return best

    def solve_projection(self, clustering: Clustering) -> Clustering:
        """Run the dense solver on a projection of rows drawn by their importance."""
        points = self.points
        size = max(_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CENTER * self.k)
        sample = points
        if points.n > size:
            importance = clustering.compute_importance(points.weights, self.power)
            rows, factors = draws(importance, size / importance.sum(), self.rng)
            sample = points.taken(rows, points.weights[rows] * factors)
        projected = _project_rows(sample, self.rng)
        source = Source(projected, sample.weights, threads=points.threads)
        shape = fit_sums(source, self.k, self.power, self.rng).fit.shape
        labels, squared_distances = nearest_centers(projected, shape)
        weights = self._compute_irls_weights(sample.weights, squared_distances, _MEAN_FLOOR)
        centers = self.compute_centers(sample, labels, weights, True)
        return Clustering.from_centers(points, centers, self.power)

    def compute_centers(
        self, points: SparsePoints, labels: Labels, weights: Floats, is_exact: bool
    ) -> Matrix:
        """Return the clusters' means. One without a mean or a direction takes the heaviest row."""
        cluster_weights = np.bincount(labels, weights, self.k)
        if self.power < 1:  # a center must lie exactly on a row that outweighs its cluster
            weights = np.where(weights > 1e-16 * cluster_weights[labels], weights, 0.0)
        centers = compute_means(points, labels, weights, self.k)
        if is_exact or self.power < 1:
            correct_means(points, labels, weights, centers)
        is_undefined = cluster_weights == 0
        if self.is_spherical:
            norms = np.sqrt(np.einsum("ij,ij->j", centers, centers))
            is_undefined = norms == 0
            centers /= np.where(is_undefined | is_unit_length(norms), 1, norms)
        centers[:, is_undefined] = points.matrix[[int(weights.argmax())]].toarray().T
        return centers

    def _sweep_labels(self, clustering: Clustering, dtype: type[np.floating]) -> Labels:
        """Run Hartigan's sweeps: to convergence under power 2, and otherwise one."""
        weights = self._compute_irls_weights(
            self.points.weights, clustering.squared_distances, _SWEEP_FLOOR
        )
        partition = Partition.from_labels(
            self.points, weights, clustering.labels, self.k, self.is_spherical, dtype
        )
        order = shuffle_rows(weights, self.rng)
        cost = clustering.cost
        for _ in range(MAX_SWEEPS if self.power == 2 else 1):
            gain = partition.sweep_rows(order)
            cost -= gain
            if gain <= self.tolerance * max(cost, 0):
                break
        return partition.labels

    def _compute_irls_weights(
        self, weights: Floats, squared_distances: Floats, relative_floor: float
    ) -> Floats:
        """Return weights whose sum of squares touches the cost from above (Weiszfeld's step)."""
        if self.power == 2:
            return weights
        mean_cost = np.average(squared_distances ** (self.power / 2), weights=weights)
        typical = mean_cost ** (2 / self.power) + TINY
        ratios = np.maximum(squared_distances / typical, relative_floor)
        return np.asarray(weights * ratios ** (self.power / 2 - 1))


def _project_rows(points: SparsePoints, rng: np.random.Generator) -> Matrix:
    """Return dense rows: the largest columns unchanged, and a random projection of the others."""
    magnitudes = points.weights @ points.matrix.power(2)
    columns = np.argsort(-magnitudes)[: max(np.count_nonzero(magnitudes), 1)]
    if len(columns) <= 2 * _EXACT_COLUMNS:
        return np.ascontiguousarray(points.matrix[:, columns].toarray())
    exact, mixed = np.split(columns, [_EXACT_COLUMNS])
    signs = rng.choice([-1.0, 1.0], (len(mixed), _EXACT_COLUMNS)) / np.sqrt(_EXACT_COLUMNS)
    return np.ascontiguousarray(
        np.hstack([points.matrix[:, exact].toarray(), points.matrix[:, mixed] @ signs])
    )


def _get_cost(clustering: Clustering) -> float:
    return clustering.cost
