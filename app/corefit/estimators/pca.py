"""The estimator for principal components, which are the basis of one least-squares flat."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from corefit.client.stream import Stream
from corefit.client.types import FitResult
from corefit.estimators.base import Array, Estimator, Solver

_EPSILON = float(np.finfo(np.float64).eps)


class PCA(Estimator):
    """Principal components. With `through_origin` nothing is centred, as in TruncatedSVD.

    `n_components` is a count, a fraction of the variance, or None for all.
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        through_origin: bool = False,
        effort: str = "normal",
        coreset: dict[str, Any] | None = None,
        max_gap: float | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.through_origin = through_origin
        self.effort = effort
        self.coreset = coreset
        self.max_gap = max_gap
        self.time_limit = time_limit
        self.random_state = random_state

    def transform(self, X: ArrayLike) -> Array:
        """Return each point's coordinates along the components."""
        return np.asarray(self._project(self._validate_new_points(X)) / self._compute_scales())

    def inverse_transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return np.asarray(check_array(X) * self._compute_scales() @ self.components_ + self.mean_)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return each point's log-likelihood under probabilistic PCA (Tipping and Bishop, 1999).

        The model is a Gaussian about `mean_`, with `noise_variance_` in each direction that is
        orthogonal to the components. A singular model gives −inf.
        """
        points = self._validate_new_points(X)
        variances = np.maximum(self.singular_values_**2 / self._divisor, self.noise_variance_)
        noise_dimension = self.n_features_in_ - self.n_components_
        if not variances.all() or (noise_dimension and not self.noise_variance_):
            return np.full(points.shape[0], -np.inf)
        coordinates = self._project(points)
        deviances = coordinates**2 @ (1 / variances) + np.log(2 * np.pi * variances).sum()
        if noise_dimension:
            deviances += self._compute_squared_residuals(points, coordinates) / self.noise_variance_
            deviances += noise_dimension * np.log(2 * np.pi * self.noise_variance_)
        return np.asarray(-deviances / 2)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean of `score_samples`."""
        check_is_fitted(self)
        weights = self._validate_input(X, sample_weight, reset=False)[1]
        return float(np.average(self.score_samples(X), weights=weights))

    def _project(self, points: Any) -> Array:
        axes = self.components_.T
        if issparse(points):
            return np.asarray(points @ axes - self.mean_ @ axes)
        return np.asarray((points - self.mean_) @ axes)

    def _compute_squared_residuals(self, points: Any, coordinates: Array) -> Any:
        if not issparse(points):
            return row_norms(points - self.mean_ - coordinates @ self.components_, squared=True)
        squares = row_norms(points.astype(np.float64), squared=True)
        squares += self.mean_ @ self.mean_ - 2 * (points @ self.mean_)
        return np.maximum(squares - row_norms(coordinates, squared=True), 0)

    def _compute_scales(self) -> Any:
        if not self.whiten:
            return 1.0
        scales = np.sqrt(self.explained_variance_)
        return np.maximum(scales, _EPSILON * (scales.max() or 1))

    def _is_fraction(self) -> bool:
        return isinstance(self.n_components, Real) and 0 < self.n_components < 1

    def _check_streaming_parameters(self) -> None:
        if self.through_origin and (self.whiten or self._is_fraction()):
            raise ValueError(
                "partial_fit with through_origin=True has no explained_variance_, which "
                f"whiten={self.whiten} with n_components={self.n_components} needs; use fit"
            )

    def _build_problem(self, points: Any, weights: Array | None) -> dict[str, Any]:
        sample_count = _count_samples(points, weights)
        feature_count = points.shape[1]
        limit = min(sample_count, feature_count)
        count = limit if self.n_components is None or self._is_fraction() else self.n_components
        if not (isinstance(count, Integral) and 1 <= int(count) <= limit):
            raise ValueError(
                "n_components must be None, a fraction between 0 and 1, or an integer from 1 to "
                f"min(n_samples={sample_count}, n_features={feature_count}); got "
                f"{self.n_components!r}"
            )
        self._axis_count = int(count)
        spanned_dimension = sample_count if self.through_origin else sample_count - 1
        dimension = min(self._axis_count, feature_count - 1, spanned_dimension)
        return {"k": 1, "j": dimension, "through_origin": self.through_origin}

    def _create_stream(self, previous: FitResult | None) -> Stream:
        count = self.n_components
        dimension = self._fitted_problem["j"]
        if isinstance(count, Integral) and dimension < min(int(count), self.n_features_in_ - 1):
            raise ValueError(f"the first batch needs more samples than n_components={count}")
        return super()._create_stream(previous)

    def _fit_points(self, solve: Solver, points: Any, weights: Array | None) -> None:
        self.n_samples_ = _count_samples(points, weights)
        self._set_result(solve(seed=self._draw_seeds(1)[0]))
        self._set_components(points, weights)

    def _fit_batch(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> None:
        previous_count = 0 if previous is None else self.n_samples_
        self.n_samples_ = previous_count + _count_samples(points, weights)
        self._set_result(solve())
        self._set_components(None, None)

    def _set_components(self, points: Any, weights: Array | None) -> None:
        """Derive the attributes from `result_`. `points` is None for a stream."""
        result = self.result_
        (flat,) = result.shape.flats
        total_weight = result.input.total_weight
        axes = flat.basis.reshape(-1, result.input.d)
        squares = total_weight * np.array(() if result.variances is None else result.variances)
        residual_squares = result.bounds.upper
        max_count = min(self.n_samples_, result.input.d)
        if len(axes) < self._axis_count and len(axes) + 1 == max_count:
            # A flat has a lower dimension than its points, so it lacks the last component.
            axes = np.vstack([axes, _find_orthogonal_axis(axes)])
            squares = np.append(squares, residual_squares)
            residual_squares = 0.0
        # Bessel's correction. One sample has the weight 1, or the mean weight if that is less.
        self._divisor = total_weight - min(1, total_weight / self.n_samples_) or total_weight
        count = len(axes)
        if self.through_origin and points is None:  # a stream through the origin has no mean
            self._delete_attributes("explained_variance_", "explained_variance_ratio_")
        else:
            if self.through_origin:  # TruncatedSVD's definition
                variances = _compute_variances(points @ axes.T, weights)
                total_variance = _compute_variances(points, weights).sum()
            else:
                variances = squares / self._divisor
                total_variance = variances.sum() + residual_squares / self._divisor
            ratios = variances / (total_variance or 1)
            if self._is_fraction():
                count = min(int(np.sum(np.cumsum(ratios) <= self.n_components)) + 1, count)
            self.explained_variance_ = variances[:count]
            self.explained_variance_ratio_ = ratios[:count]
        self.mean_ = flat.point
        self.components_ = axes[:count]
        self.singular_values_ = np.sqrt(squares[:count])
        self.n_components_ = count
        self._n_features_out = count
        discarded_count = max_count - count
        discarded_variance = (residual_squares + squares[count:].sum()) / self._divisor
        self.noise_variance_ = discarded_variance / discarded_count if discarded_count else 0.0


def _count_samples(points: Any, weights: Array | None) -> int:
    """Count the rows of nonzero weight."""
    return int(points.shape[0] if weights is None else np.count_nonzero(weights))


def _find_orthogonal_axis(axes: Array) -> Array:
    """Return a unit vector orthogonal to the orthonormal rows, with its largest entry positive."""
    index = np.square(axes).sum(axis=0).argmin()
    axis = -axes[:, index] @ axes
    axis[index] += 1
    return np.asarray(axis / np.linalg.norm(axis))


def _compute_variances(points: Any, weights: Array | None) -> Array:
    """Return the weighted population variance of each column."""
    if issparse(points):
        return np.asarray(mean_variance_axis(points.astype(np.float64), 0, weights)[1])
    weights = np.ones(len(points)) if weights is None else weights
    offsets = points - np.average(points, axis=0, weights=weights)
    return np.asarray(np.einsum("i,ij,ij->j", weights, offsets, offsets) / weights.sum())
