"""The estimator for k flats."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from corefit.client.types import FitResult
from corefit.estimators.base import Array
from corefit.estimators.clustering import Clustering


class ProjectiveClustering(Clustering):
    """`n_clusters` flats, each of `n_components` dimensions, with `points_` and `components_`."""

    _accepts_sparse = False

    def __init__(
        self,
        n_clusters: int = 2,
        n_components: int = 1,
        *,
        power: float = 2.0,
        through_origin: bool = False,
        cutoff: float | None = None,
        effort: str = "normal",
        coreset: dict[str, Any] | None = None,
        max_gap: float | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.power = power
        self.through_origin = through_origin
        self.cutoff = cutoff
        self.effort = effort
        self.coreset = coreset
        self.max_gap = max_gap
        self.time_limit = time_limit
        self.random_state = random_state

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """This is no `ClusterMixin`, which promises to find round clusters."""
        return np.asarray(self.fit(X, y, sample_weight).labels_)

    def transform(self, X: ArrayLike) -> Array:
        """Return each point's distance from each flat."""
        points = self._validate_new_points(X)
        distances = []
        for point, basis in zip(self.points_, self.components_, strict=True):
            offsets = points - point
            distances.append(np.linalg.norm(offsets - offsets @ basis.T @ basis, axis=1))
        return np.column_stack(distances)

    def _build_problem(self, points: Any, weights: Array | None) -> dict[str, Any]:
        sample_count, feature_count = points.shape
        self._check_cluster_count(sample_count)
        check_scalar(self.n_components, "n_components", Integral, min_val=0)
        if self.n_components >= min(sample_count, feature_count):
            raise ValueError(
                f"n_components={self.n_components} must be below n_samples={sample_count} and "
                f"n_features={feature_count}"
            )
        return {
            "k": self.n_clusters,
            "j": self.n_components,
            "power": self.power,
            "through_origin": self.through_origin,
            "cutoff": self.cutoff,
        }

    def _set_result(self, result: FitResult) -> None:
        super()._set_result(result)
        flats = result.shape.flats
        self.points_ = np.array([flat.point for flat in flats])
        self.components_ = np.reshape(
            [flat.basis for flat in flats], (len(flats), self._fitted_problem["j"], result.input.d)
        )
