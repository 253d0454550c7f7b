"""A coreset for k centers of sparse points, and its audit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corefit.engine.arrays import Floats, Labels, Rows
from corefit.engine.core.fit import Objective, Shape
from corefit.engine.core.sampling import draws
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import BRIEF, Comparison, climb, stated_error
from corefit.engine.coresets.coreset import Error
from corefit.engine.coresets.sizing import Construction
from corefit.engine.rounding import LEAST_COST, TINY, ULPS
from corefit.engine.shapes.centers import Centers
from corefit.engine.sparse.adversary import CenterGroups, EqualRadiusAdversary, SparseAdversary
from corefit.engine.sparse.assignment import compute_means
from corefit.engine.sparse.centers import Clustering
from corefit.engine.sparse.hartigan import Partition, shuffle_rows
from corefit.engine.sparse.points import SparsePoints

_REFERENCE_RATIO = 6  # the audit's reference over the coreset, in size
_MOVED_CENTER_COUNTS = (0, 1, 1, 3, 10)  # that each start of the free ascent puts on rows
_REFIT_SWEEPS = 4
_START_RADII = (0.4, 0.9)  # in spreads, for the ascent at equal radii
_EQUAL_RADIUS_EFFORT = replace(BRIEF, rounds=[(1, 8)], allowance=1.0)


@dataclass
class CenterCoresets(Construction):
    """Draws by cost and evenly from the clusters, a cluster at a time (Xiao's Algorithm 4)."""

    points: SparsePoints
    clustering: Clustering
    power: float
    rng: np.random.Generator
    decay: float = 0.5

    def build(self, size: int) -> Sample:
        labels = self.clustering.labels
        k = self.clustering.centers.shape[1]
        order = np.lexsort((self.rng.random(len(labels)), labels))
        picks, factors = draws(self._importance[order], size / self._importance.sum(), self.rng)
        rows = order[picks[:size]]
        weights = self.points.weights[rows] * factors[:size]
        cluster_weights = np.bincount(labels, self.points.weights, k)
        weights *= (cluster_weights / (np.bincount(labels[rows], weights, k) + TINY))[labels[rows]]
        weights *= self.points.weight / weights.sum()
        return Sample(np.empty((len(rows), 0)), weights, rows).in_order()

    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        """Run both ascents of `adversary.py` in both directions, and confirm on all the points."""
        reference = self.build(_REFERENCE_RATIO * len(coreset))
        columns = self._choose_columns(coreset)
        points = self.points.within(columns)
        coreset_points = points.taken(coreset.rows, coreset.weights)
        reference_points = points.taken(reference.rows, reference.weights)
        fitted = np.pad(self.clustering.centers[columns].T, [(0, 0), (0, 1)])
        groups = CenterGroups.from_clustering(self.clustering, fitted, points.weights)
        family = Centers(points.d, Objective(self.power), len(fitted))
        free = SparseAdversary(family, coreset_points)  # type: ignore[arg-type]
        equal_radius = EqualRadiusAdversary(family, coreset_points, groups)  # type: ignore[arg-type]
        excess_weights = np.bincount(coreset.rows, coreset.weights, points.n)
        excess_weights -= np.bincount(reference.rows, reference.weights, points.n)

        def compute_log_ratio(shape: Shape, others: SparsePoints) -> float:
            coreset_cost = free.compute_cost(coreset_points, shape) + self._floor
            return float(np.log(coreset_cost / (free.compute_cost(others, shape) + self._floor)))

        def search(job: tuple[int, np.random.Generator]) -> float:
            sign, rng = job
            # Centers on overweighted rows lower the ratio, and on underweighted rows raise it.
            rows = np.flatnonzero(sign * excess_weights < 0)
            rows = rows if len(rows) else coreset.rows
            targets = points.taken(rows, np.abs(excess_weights[rows]) + TINY)
            fit_labels = self.clustering.labels[rows]
            refitted = _refit_centers(targets, fit_labels, fitted, groups, False, rng)
            # The fit's clusters may be very uneven, and even ones overfit more.
            even_labels = groups.shuffle_labels(fit_labels, rng)
            balanced = _refit_centers(targets, even_labels, fitted, groups, True, rng)
            moved = [_move_centers(fitted, targets, count, rng) for count in _MOVED_CENTER_COUNTS]
            stretched = [
                groups.set_radius(shape, radius)
                for shape in (refitted, balanced)
                for radius in _START_RADII
            ]
            errors = []
            for adversary, starts, effort in (
                (free, [*moved, refitted], BRIEF),
                (equal_radius, stretched, _EQUAL_RADIUS_EFFORT),
            ):
                start = max(starts, key=lambda x: sign * compute_log_ratio(x, reference_points))
                comparison = Comparison(adversary, reference_points, self._floor)  # type: ignore[arg-type]
                worst = climb(comparison, start[None], sign, effort.rounds)[0][0]
                errors.append(stated_error(compute_log_ratio(worst, points), effort))
            return max(errors)

        jobs = list(zip((1, -1), self.rng.spawn(2), strict=True))
        return Error(max(*points.each(search, jobs), 1e-12), is_proved=False)

    @cached_property
    def _importance(self) -> Floats:
        return self.clustering.compute_importance(self.points.weights, self.power)

    @cached_property
    def _floor(self) -> float:
        """The cost below which two costs count as equal, since both are rounding."""
        resolution = 16 * ULPS * self.points.finest_scale
        return max(float(self.points.weight * resolution**self.power), LEAST_COST)

    def _choose_columns(self, coreset: Sample) -> Rows:
        """A small coreset errs most in its own columns, and a large one in those that it lacks."""
        if 2 * len(coreset) > self.points.n:
            return np.arange(self.points.d)
        return np.union1d(self.points.matrix[coreset.rows].indices, [0])


def _refit_centers(
    targets: SparsePoints,
    labels: Labels,
    fitted: Shape,
    groups: CenterGroups,
    is_spherical: bool,
    rng: np.random.Generator,
) -> Shape:
    """Run Hartigan's method on `targets` from `labels`, keeping each row within its group."""
    k = len(fitted)
    weights = targets.weights
    partition = Partition.from_labels(targets, weights, labels, k, is_spherical, np.float64)
    for _ in range(_REFIT_SWEEPS):
        partition.sweep_rows(shuffle_rows(weights, rng))
    has_stayed = groups.indices[partition.labels] == groups.indices[labels]
    labels = np.where(has_stayed, partition.labels, labels)
    means = compute_means(targets, labels, weights, k).T
    means[:, -1] = 0
    # A cluster that the coreset holds exactly has no targets, and keeps its center.
    return np.where(np.bincount(labels, minlength=k)[:, None] > 0, means, fitted)


def _move_centers(
    shape: Shape, targets: SparsePoints, count: int, rng: np.random.Generator
) -> Shape:
    """Return a copy of `shape` with up to `count` random centers on random rows of `targets`."""
    moved = shape.copy()
    rows = targets.matrix[rng.integers(targets.n, size=count)]
    moved[rng.integers(len(shape), size=count), :-1] = rows[:, :-1].toarray()
    return moved
