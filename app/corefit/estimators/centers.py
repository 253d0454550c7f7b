"""The estimators for k centres."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.metrics.pairwise import euclidean_distances, haversine_distances
from sklearn.preprocessing import normalize
from sklearn.utils import check_array, check_scalar

from corefit.client.types import FitResult
from corefit.estimators.base import Array, Solver, to_dense
from corefit.estimators.clustering import Clustering
from corefit.estimators.lloyd import run_lloyd
from corefit.tasks.problems import EARTH_RADIUS
from corefit.tasks.spaces import latitude_among

Init = str | ArrayLike | Callable[..., ArrayLike]

# scikit-learn's defaults.
_RANDOM_RUN_COUNT = 10
_DEFAULT_MAX_ITER = 300
_DEFAULT_TOL = 1e-4


class _Centers(ClusterMixin, Clustering):  # type: ignore[misc]
    """`init="k-means++"` is corefit's search. Any other `init` gives the centres to start from."""

    _objective: ClassVar[dict[str, Any]]

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        cutoff: float | None = None,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        effort: str = "normal",
        coreset: dict[str, Any] | None = None,
        max_gap: float | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.cutoff = cutoff
        self.init = init
        self.n_init = n_init
        self.effort = effort
        self.coreset = coreset
        self.max_gap = max_gap
        self.time_limit = time_limit
        self.random_state = random_state

    def transform(self, X: ArrayLike) -> Array:
        """Return each point's distance from each centre."""
        points = self._validate_new_points(X)
        centers = self.cluster_centers_
        if self.metric == "great_circle":
            step = -1 if self._is_longitude_first() else 1
            angles = haversine_distances(
                np.radians(points[:, ::step]), np.radians(centers[:, ::step])
            )
            return np.asarray(EARTH_RADIUS * angles)
        if self.metric == "cosine":
            return np.asarray(euclidean_distances(normalize(points), centers))
        if issparse(points):
            return np.asarray(euclidean_distances(points, centers))
        # A common offset would cause cancellation.
        return np.asarray(euclidean_distances(points - centers[0], centers - centers[0]))

    def _build_problem(self, points: Any, weights: Array | None) -> dict[str, Any]:
        self._check_cluster_count(points.shape[0])
        if isinstance(self.init, str) and self.init not in ("k-means++", "random"):
            raise ValueError(
                f'init must be "k-means++", "random", a callable or an array; got {self.init!r}'
            )
        if self.n_init != "auto":
            check_scalar(self.n_init, "n_init", Integral, min_val=1)
        problem = {"k": self.n_clusters, "metric": self.metric, "cutoff": self.cutoff}
        return problem | self._objective

    def _solve_points(self, solve: Solver, points: Any, weights: Array | None) -> FitResult:
        results = (
            solve(seed=seed, init=self._create_start(points, weights, seed), include=["labels"])
            for seed in self._draw_seeds(self._count_runs())
        )
        return min(results, key=_get_cost)

    def _solve_stream(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> FitResult:
        """With a start, later batches continue from the current centres, as in MiniBatchKMeans."""
        if previous is not None and not self._uses_search():
            return solve(init=previous)
        results = []
        for seed in self._draw_seeds(self._count_runs()):
            start = self._create_start(points, weights, seed)
            result = solve(seed=seed, init=start)
            if start is not None:
                shape = result.shape | {"centers": start}
                self._match_cluster_indices(result, FitResult(result, shape=shape))
            results.append(result)
        return min(results, key=_get_cost)

    def _set_result(self, result: FitResult) -> None:
        super()._set_result(result)
        self.cluster_centers_ = result.shape.centers

    def _uses_search(self) -> bool:
        return isinstance(self.init, str) and self.init == "k-means++"

    def _count_runs(self) -> int:
        is_array = not (isinstance(self.init, str) or callable(self.init))
        if self.n_init == "auto":
            return 1 if is_array or self._uses_search() else _RANDOM_RUN_COUNT
        if is_array and self.n_init != 1:
            message = f"init is an array, so one run is performed instead of n_init={self.n_init}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return 1
        return int(self.n_init)

    def _create_start(self, points: Any, weights: Array | None, seed: int) -> Array | None:
        """Return the initial centres of one run, or None for corefit's search."""
        if self._uses_search():
            return None
        random_state = np.random.RandomState(seed)
        centers: Any = self.init
        names = list(getattr(self, "feature_names_in_", ()))
        if isinstance(centers, str):
            weights = np.ones(points.shape[0]) if weights is None else weights
            rows = random_state.choice(
                len(weights), self.n_clusters, replace=False, p=weights / weights.sum()
            )
            centers = points[rows]
        elif callable(centers):
            centers = centers(points, self.n_clusters, random_state=random_state)
        elif names and set(getattr(centers, "columns", ())) == set(names):
            centers = centers[names]
        start: Array = check_array(to_dense(centers), dtype=np.float64, input_name="init")
        if start.shape != (expected_shape := (self.n_clusters, points.shape[1])):
            raise ValueError(
                f"init has the shape {start.shape}, but (n_clusters, n_features) is "
                f"{expected_shape}"
            )
        return start

    def _is_longitude_first(self) -> bool:
        names = list(getattr(self, "feature_names_in_", ()))
        return self.metric == "great_circle" and latitude_among(names) == 1

    def _attach_names(self, points: Any) -> Any:
        if not self._is_longitude_first():
            return points
        return np.rec.fromarrays(points.T, [("lon", float), ("lat", float)])


class KMeans(_Centers):
    """Centres with the least sum of squared distances.

    A Euclidean `fit` without a `cutoff` ends with Lloyd's iterations, which `n_iter_` counts.
    `max_iter` and `tol` default to scikit-learn's values, except that one iteration follows
    corefit's search if neither is given.
    """

    _objective: ClassVar[dict[str, Any]] = {"power": 2}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        cutoff: float | None = None,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        effort: str = "normal",
        coreset: dict[str, Any] | None = None,
        max_gap: float | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_clusters,
            metric=metric,
            cutoff=cutoff,
            init=init,
            n_init=n_init,
            effort=effort,
            coreset=coreset,
            max_gap=max_gap,
            time_limit=time_limit,
            random_state=random_state,
        )
        self.max_iter = max_iter
        self.tol = tol

    def _check_streaming_parameters(self) -> None:
        self._reject_stopping_rule("partial_fit")

    def _fit_batch(
        self, solve: Solver, points: Array, weights: Array | None, previous: FitResult | None
    ) -> None:
        super()._fit_batch(solve, points, weights, previous)
        self._delete_attributes("n_iter_")

    def _solve_points(self, solve: Solver, points: Any, weights: Array | None) -> FitResult:
        if self.metric != "euclidean" or self.cutoff is not None:
            self._reject_stopping_rule(f"metric={self.metric!r} with cutoff={self.cutoff}")
            return super()._solve_points(solve, points, weights)
        max_iter, tol = self._get_stopping_rule()
        runs = []
        for seed in self._draw_seeds(self._count_runs()):
            start = self._create_start(points, weights, seed)
            result = None
            if start is None or self.max_gap is not None or self.time_limit is not None:
                result = solve(seed=seed, init=start)
                start = result.shape.centers
            runs.append((run_lloyd(points, weights, start, max_iter, tol), result, seed))
            runs = [min(runs, key=lambda run: run[0].evaluation.cost)]
        run, result, seed = runs[0]
        if result is None:
            result = solve(seed=seed)  # its lower bound and its coreset hold for any centres
        upper = run.evaluation.cost
        lower = min(result.bounds.lower, upper)
        result.shape["centers"] = run.centers
        result.bounds.update(
            lower=lower, upper=upper, gap=(upper - lower) / upper if upper else 0.0
        )
        result.update(labels=run.evaluation.labels, sizes=run.evaluation.sizes)
        self.n_iter_ = run.iteration_count
        return result

    def _get_stopping_rule(self) -> tuple[int, float]:
        """Return the effective `max_iter` and `tol`."""
        if self.max_iter is None and self.tol is None and self._uses_search():
            return 1, 0.0
        max_iter = _DEFAULT_MAX_ITER if self.max_iter is None else self.max_iter
        tol = _DEFAULT_TOL if self.tol is None else self.tol
        check_scalar(max_iter, "max_iter", Integral, min_val=1)
        check_scalar(tol, "tol", Real, min_val=0)
        return max_iter, tol

    def _reject_stopping_rule(self, context: str) -> None:
        if self.max_iter is not None or self.tol is not None:
            raise ValueError(
                f"max_iter={self.max_iter} and tol={self.tol} control Lloyd's iterations, which "
                f"{context} does not run; set both to None, and use effort or time_limit"
            )


class KMedians(_Centers):
    """Centres with the least sum of distances."""

    _objective: ClassVar[dict[str, Any]] = {"power": 1}


class KCenter(_Centers):
    """Centres with the least largest distance."""

    _objective: ClassVar[dict[str, Any]] = {"objective": "max"}
    _accepts_sparse = False


def _get_cost(result: FitResult) -> float:
    return result.bounds.upper
