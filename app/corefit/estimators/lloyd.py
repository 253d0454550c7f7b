"""Lloyd's iterations with scikit-learn's stopping rule, which defines `max_iter`, `tol`, `n_iter_`.

An iteration moves each centre to the weighted mean of its cluster. An empty cluster first takes
the point that is farthest from its centre. The run ends when the labels repeat, or when the squared
shifts sum to at most `tol` times the mean variance of the features.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse
from sklearn.utils import gen_batches
from sklearn.utils.sparsefuncs import mean_variance_axis

from corefit.client import local
from corefit.client.types import EvaluationResult
from corefit.estimators.base import Array, to_dense

_BATCH_VALUE_COUNT = 1 << 18


@dataclass(frozen=True)
class LloydRun:
    """`evaluation` has the cost, labels and sizes of `centers`."""

    centers: Array
    evaluation: EvaluationResult
    iteration_count: int


def run_lloyd(
    points: Any, weights: Array | None, centers: Array, max_iter: int, tol: float
) -> LloydRun:
    """Iterate from `centers` at least once. `points` is an array or a CSR matrix."""
    max_shift = tol * _compute_mean_variance(points) if max_iter > 1 else 0.0
    evaluation = _assign_points(points, weights, centers)
    previous_labels = None
    iteration_count = 0
    while iteration_count < max_iter:
        iteration_count += 1
        if previous_labels is not None and np.array_equal(evaluation.labels, previous_labels):
            break
        means = _compute_means(points, weights, centers, evaluation)
        shift = np.square(means - centers).sum()
        centers = means
        previous_labels = evaluation.labels
        evaluation = _assign_points(points, weights, centers)
        if shift <= max_shift:
            break
    return LloydRun(centers, evaluation, iteration_count)


def _compute_mean_variance(points: Any) -> float:
    variances = mean_variance_axis(points, axis=0)[1] if issparse(points) else points.var(axis=0)
    return float(variances.mean())


def _assign_points(points: Any, weights: Array | None, centers: Array) -> EvaluationResult:
    options: dict[str, Any] = {
        "problem": {"shape": "centers", "k": len(centers)},
        "shape": {"type": "centers", "centers": centers},
    }
    return local.evaluate(points, weights=weights, include=["labels", "distances"], **options)


def _compute_means(
    points: Any, weights: Array | None, centers: Array, evaluation: EvaluationResult
) -> Array:
    sample_count, feature_count = points.shape
    weights = np.ones(sample_count) if weights is None else weights
    labels = evaluation.labels.copy()
    means = centers.copy()
    empty_clusters = np.flatnonzero(np.bincount(labels, weights, len(centers)) == 0)
    if len(empty_clusters):
        distances = np.where(weights > 0, evaluation.distances, 0)
        farthest_rows = np.argsort(-distances, kind="stable")[: len(empty_clusters)]
        farthest_rows = farthest_rows[distances[farthest_rows] > 0]
        labels[farthest_rows] = empty_clusters[: len(farthest_rows)]
        means[labels[farthest_rows]] = to_dense(points[farthest_rows])
    totals = np.bincount(labels, weights, len(centers))
    fractions = weights / np.where(totals > 0, totals, 1)[labels]
    membership = csc_array(
        (fractions, labels, np.arange(sample_count + 1)), (len(centers), sample_count)
    )
    if issparse(points):
        return np.where(totals[:, None] > 0, (membership @ points).toarray(), means)
    shifts = np.zeros_like(means)  # summing offsets from the centres avoids cancellation
    for rows in gen_batches(sample_count, max(_BATCH_VALUE_COUNT // feature_count, len(centers))):
        shifts += membership[:, rows] @ (points[rows] - means[labels[rows]])
    return np.asarray(means + shifts)
