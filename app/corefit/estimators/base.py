"""Input validation, seeds and the stream of `partial_fit`, for every estimator."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from corefit.client import local
from corefit.client.stream import Stream
from corefit.client.types import FitResult

Array = NDArray[Any]
Solver = Callable[..., FitResult]  # `corefit.fit` or `Stream.fit`, with the problem bound

# The default coreset size of `partial_fit`.
_MIN_STREAM_SIZE = 2000
_STREAM_SIZE_PER_CLUSTER = 40
_SEED_LIMIT = 1 << 31


def to_dense(points: Any) -> Any:
    return points.toarray() if issparse(points) else points


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`result_` is the whole result, and `bounds_` and `coreset_` are its fields of those names."""

    _accepts_sparse: ClassVar[bool] = True
    effort: str
    coreset: dict[str, Any] | None
    max_gap: float | None
    time_limit: float | None
    random_state: Any

    def _build_problem(self, points: Any, weights: Array | None) -> dict[str, Any]:
        """Validate the parameters against the first batch, and return corefit's problem."""
        raise NotImplementedError

    def _fit_points(self, solve: Solver, points: Any, weights: Array | None) -> None:
        """Set the fitted attributes for `fit`."""
        raise NotImplementedError

    def _fit_batch(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> None:
        """Set the fitted attributes for `partial_fit`. The stream already contains `points`."""
        raise NotImplementedError

    def _check_streaming_parameters(self) -> None:
        """Raise ValueError for a parameter that `partial_fit` cannot apply."""

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X, discarding any earlier fit and stream."""
        self._delete_attributes(*(name for name in vars(self) if name.endswith("_")))
        points, weights = self._validate_input(X, sample_weight, reset=True)
        self._fitted_problem = self._build_problem(points, weights)
        options = self._get_solver_options()
        options.update(weights=weights, coreset=self.coreset)
        solve = partial(local.fit, self._attach_names(points), **options)
        self._fit_points(solve, points, weights)
        return self

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch to a stream, and fit that. After `fit`, it starts from that fit's coreset."""
        self._check_streaming_parameters()
        previous = getattr(self, "result_", None)
        if previous is not None and previous.coreset is None:
            raise ValueError(
                'partial_fit continues from coreset_, but fit ran with coreset={"method": "none"}; '
                "fit with a coreset, or call partial_fit on a clone"
            )
        points, weights = self._validate_input(X, sample_weight, reset=previous is None)
        points = to_dense(points)
        if previous is None:
            self._fitted_problem = self._build_problem(points, weights)
        if previous is None or not hasattr(self, "stream_"):
            self.stream_ = self._create_stream(previous)
        self.stream_.add(self._attach_names(points), weights)
        solve = partial(self.stream_.fit, **self._get_solver_options())
        self._fit_batch(solve, points, weights, previous)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        return tags

    def _delete_attributes(self, *names: str) -> None:
        for name in vars(self).keys() & names:
            delattr(self, name)

    def _create_stream(self, previous: FitResult | None) -> Stream:
        size = max(_MIN_STREAM_SIZE, _STREAM_SIZE_PER_CLUSTER * self._fitted_problem["k"])
        options: dict[str, Any] = {
            "problem": self._fitted_problem,
            "coreset": self.coreset or {"size": size},
        }
        stream = Stream(**options, seed=self._draw_seeds(1)[0])
        if previous is not None:
            points = self._attach_names(to_dense(previous.coreset.points))
            stream.add(points, previous.coreset.weights)
        return stream

    def _set_result(self, result: FitResult) -> None:
        vars(result).clear()  # in a notebook it would keep a reference to the input
        self.result_ = result
        self.bounds_ = result.bounds
        self.coreset_ = result.coreset

    def _get_solver_options(self) -> dict[str, Any]:
        return {
            "problem": self._fitted_problem,
            "effort": self.effort,
            "max_gap": self.max_gap,
            "time_limit": self.time_limit,
        }

    def _draw_seeds(self, count: int) -> list[int]:
        """An integer `random_state` is the first seed, so one run equals `corefit.fit(seed=…)`."""
        seeds = check_random_state(self.random_state).randint(_SEED_LIMIT, size=count).tolist()
        if isinstance(self.random_state, Integral):
            seeds[0] = int(self.random_state)
        return list(seeds)

    def _validate_input(
        self, X: ArrayLike, weights: ArrayLike | None, reset: bool
    ) -> tuple[Any, Array | None]:
        points = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=self._accepts_sparse and "csr",
            dtype=[np.float64, np.float32],
        )
        if weights is None:
            return points, None
        return points, _check_sample_weight(weights, points, dtype=np.float64)

    def _validate_new_points(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        return self._validate_input(X, None, reset=False)[0]

    def _attach_names(self, points: Any) -> Any:
        """Restore any column names that corefit needs and that validation dropped."""
        return points
