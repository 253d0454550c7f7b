"""Labels, costs and stable cluster indices, for centres and flats alike."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from corefit.client import local
from corefit.client.types import EvaluationResult, FitResult
from corefit.estimators.base import Array, Estimator, Solver, to_dense


class Clustering(Estimator):
    """`labels_` and `inertia_` describe the input of the last `fit` or `partial_fit`."""

    n_clusters: int

    def predict(self, X: ArrayLike) -> Array:
        """Return the index of each point's nearest cluster, or −1 beyond the cutoff."""
        points = self._validate_new_points(X)
        return self._evaluate(self.result_, points, None, "labels").labels

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the cost of the fitted shape on X, negated so that more is better."""
        check_is_fitted(self)
        points, weights = self._validate_input(X, sample_weight, reset=False)
        return -self._evaluate(self.result_, points, weights).cost

    def _fit_points(self, solve: Solver, points: Any, weights: Array | None) -> None:
        self._set_result(self._solve_points(solve, points, weights))
        self.labels_ = self.result_.labels
        self.inertia_ = self.bounds_.upper

    def _fit_batch(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> None:
        result = self._solve_stream(solve, points, weights, previous)
        if previous is not None:
            self._match_cluster_indices(result, previous)
        self._set_result(result)
        evaluation = self._evaluate(result, points, weights, "labels")
        self.labels_ = evaluation.labels
        self.inertia_ = evaluation.cost

    def _solve_points(self, solve: Solver, points: Any, weights: Array | None) -> FitResult:
        return solve(seed=self._draw_seeds(1)[0], include=["labels"])

    def _solve_stream(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> FitResult:
        return solve()

    def _set_result(self, result: FitResult) -> None:
        super()._set_result(result)
        self._n_features_out = self._fitted_problem["k"]

    def _match_cluster_indices(self, result: FitResult, previous: FitResult) -> None:
        """Permute `result` in place so that the most weight of earlier points keeps its label."""
        points = to_dense(previous.coreset.points)
        old_labels = self._evaluate(previous, points, None, "labels").labels
        new_labels = self._evaluate(result, points, None, "labels").labels
        cluster_count = self._fitted_problem["k"]
        overlap = np.zeros((cluster_count + 1, cluster_count + 1))  # index −1 is for outliers
        np.add.at(overlap, (old_labels, new_labels), previous.coreset.weights)
        order = linear_sum_assignment(overlap[:-1, :-1], maximize=True)[1]
        if result.shape["type"] == "centers":
            result.shape["centers"] = result.shape.centers[order]
        else:
            result.shape["flats"] = [result.shape.flats[index] for index in order]
        if result.sizes is not None:
            result["sizes"] = np.asarray(result.sizes)[order]

    def _evaluate(
        self, result: FitResult, points: Any, weights: Array | None, *include: Any
    ) -> EvaluationResult:
        return local.evaluate(
            self._attach_names(points), fit=result, weights=weights, include=include
        )

    def _check_cluster_count(self, sample_count: int) -> None:
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        if sample_count < self.n_clusters:
            raise ValueError(f"n_samples={sample_count} should be >= n_clusters={self.n_clusters}")
