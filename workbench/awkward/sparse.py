"""Sparse inputs, with rivals and an adversary that never make them dense."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from workbench.awkward.flat_errors import compute_flat_error, compute_moments
from workbench.awkward.inputs import Case, draw_choice, draw_labels, draw_log_uniform
from workbench.awkward.metrics import Metric
from workbench.inputs import documents

_TRAITS = {"rare groups": 0.35, "offset": 0.2, "fill values": 0.1, "weights": 0.3, "sorted": 0.3}
_MAX_FLAT_COLUMNS = 200  # the reference for a flat decomposes a matrix of this order
_RADII = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)  # of the adversary's centers, over that of the points


def draw_sparse_case(seed, max_points):
    rng = np.random.default_rng([2029, seed])
    family = draw_choice({"centers": 0.75, "flat": 0.25}, rng)
    kind = draw_choice({"text": 0.35, "random": 0.15, "one-hot": 0.25, "groups": 0.25}, rng)
    traits = [kind, *(name for name, chance in _TRAITS.items() if rng.random() < chance)]
    n = min(int(draw_log_uniform(300, 12_000, rng)), max_points)
    k = int(draw_log_uniform(2, 41, rng))
    d = int(draw_log_uniform(600, 20_000, rng)) if family == "centers" else _MAX_FLAT_COLUMNS
    labels = draw_labels(n, k, traits, rng)
    matrix = _draw_rows(kind, labels, d, rng)
    extra = np.zeros((n, k + 2))
    if "rare groups" in traits:
        is_rare = np.bincount(labels)[labels] < 12
        extra[is_rare, labels[is_rare]] = draw_log_uniform(10, 1e4, rng)
    if "offset" in traits:  # such as a date, with a few missing
        extra[:, k] = np.round(draw_log_uniform(1e3, 1e9, rng)) + rng.integers(6, size=n)
        extra[rng.integers(n, size=rng.integers(3)), k] = 0
    if "fill values" in traits:
        markers = [-9999, 1e20, 9.97e36] if family == "centers" else [-9999]
        extra[rng.integers(n, size=rng.choice([1, 3])), k + 1] = rng.choice(markers)
    matrix = sparse.hstack([matrix, sparse.csr_array(extra), sparse.csr_array((n, 600))], "csr")
    order = np.argsort(labels, kind="stable") if "sorted" in traits else rng.permutation(n)
    matrix = sparse.csr_array(matrix[order])
    weights = draw_log_uniform(1e-2, 1e2, rng, n) if "weights" in traits else np.ones(n)
    options = {"size": int(draw_log_uniform(n / 30, n, rng))} if rng.random() < 0.5 else {}
    if family == "flat":
        shape = {"type": "flats", "flats": [{"basis": np.empty((k, 0))}]}
        options["through_origin"] = bool(rng.random() < 0.3)
        return Case(seed, family, 2.0, traits, "fit", matrix, weights, shape, options=options)
    metric = Metric(draw_choice({"euclidean": 0.65, "cosine": 0.35}, rng))
    points = _normalize_rows(matrix) if metric.name == "cosine" else matrix
    planted = {"type": "centers", "centers": _compute_means(points, weights, labels[order], k)}
    power = draw_choice({2.0: 0.6, 1.0: 0.3, 0.5: 0.1}, rng)
    return Case(seed, family, power, traits, "fit", points, weights, planted, metric, options)


@dataclass
class SparseCentersReference:
    case: Case

    def compute_cost(self, shape):
        return self._compute_cost(self.case.points, self.case.weights, shape["centers"])

    def find_rivals(self, rng):
        case = self.case
        planted = case.metric.project_rows(case.planted["centers"])
        starts = {
            "local": planted,
            "k-means++": _run_kmeans(case.points, case.weights, planted, rng),
        }
        rivals = {"planted": planted}
        for name, start in starts.items():
            rivals[name] = self._descend(case.points, case.weights, case.metric.project_rows(start))
        return {name: {"type": "centers", "centers": centers} for name, centers in rivals.items()}

    def find_worst_error(self, coreset, shapes, rng):
        """Try `shapes`, centers on overweighted rows, and refits to the over- or underweighted."""
        case = self.case
        rows = np.array(coreset["indices"])
        kept = case.points[rows], np.array(coreset["weights"])
        excess = np.bincount(rows, kept[1], len(case.weights)) - case.weights
        fitted = np.array(shapes[0]["centers"])
        labels, squares = _find_nearest(case.points, fitted)
        trials = [np.array(shape["centers"]) for shape in shapes]
        trials.append(self._descend(*kept, fitted))
        cluster_sizes = np.bincount(labels, minlength=len(fitted))
        for is_rare in (
            cluster_sizes < 0,
            cluster_sizes < 12,
        ):  # rare groups may keep their centers
            is_free = ~is_rare[labels]
            if not is_free.any():
                continue
            count = np.count_nonzero(~is_rare)
            ranked = np.argsort(-excess * squares ** (case.power / 2) * is_free)
            moved = [case.points[ranked[:count]].toarray()]
            for sign in (1, -1):
                moved += self._overfit(is_free, sign * excess, count, rng)
            trials += [np.vstack([fitted[is_rare], centers]) for centers in moved]
        costs = np.array(
            [
                [self._compute_cost(*each, centers) for each in (kept, (case.points, case.weights))]
                for centers in map(case.metric.project_rows, trials)
            ]
        )
        costs = costs[costs[:, 1] > 1e-9 * costs[:, 1].max()]
        return float(np.abs(costs[:, 0] / costs[:, 1] - 1).max(initial=0))

    def _overfit(self, is_free, excess, count, rng):
        """Return centers at equal distances from the mean, toward the rows of positive `excess`."""
        points = self.case.points
        weights = self.case.weights * is_free
        rows = np.flatnonzero(is_free & (excess > 0))
        if not len(rows):
            return []
        targets = points[rows]
        mean = weights @ points / weights.sum()
        spread = np.sqrt(weights @ _find_nearest(points, mean[None])[1] / weights.sum())
        labels = rng.integers(count, size=len(rows))
        for _ in range(8):
            offsets = _compute_means(targets, excess[rows], labels, count) - mean
            directions = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-100)
            labels = (targets @ directions.T - directions @ mean).argmax(axis=1)
        return [mean + radius * spread * directions for radius in _RADII]

    def _descend(self, points, weights, centers):
        """Take Lloyd's or Weiszfeld's steps, and return the best centers seen."""
        power = self.case.power
        best, lowest_cost = centers, np.inf
        for _ in range(12):
            labels, squares = _find_nearest(points, centers)
            cost = weights @ squares ** (power / 2)
            if cost >= lowest_cost * (1 - 1e-4):
                break
            best, lowest_cost = centers, cost
            factors = weights * (squares + 1e-30) ** (power / 2 - 1)
            means = _compute_means(points, factors, labels, len(centers))
            centers = self.case.metric.project_rows(means)
        return best

    def _compute_cost(self, points, weights, centers):
        squares = _find_nearest(points, np.asarray(centers))[1]
        return float(weights @ squares ** (self.case.power / 2))


@dataclass
class SparseFlatReference:
    """Works in the few columns that have entries."""

    case: Case

    def compute_cost(self, shape):
        (flat,) = shape["flats"]
        basis = np.array(flat["basis"])
        columns = np.union1d(self._columns, np.flatnonzero(basis.any(axis=0)))
        offsets = self.case.points[:, columns].toarray() - np.array(flat["point"])[columns]
        for _ in range(2):
            offsets -= offsets @ basis[:, columns].T @ basis[:, columns]
        return float(self.case.weights @ np.vecdot(offsets, offsets))

    def find_rivals(self, rng):
        case = self.case
        rooted = (self._dense - self._origin) * np.sqrt(case.weights)[:, None]
        axes = np.linalg.svd(rooted, full_matrices=False)[2][: case.problem["j"]]
        rows = np.zeros((1 + len(axes), case.points.shape[1]))
        rows[:, self._columns] = np.vstack([self._origin, axes])
        return {"planted": {"type": "flats", "flats": [{"point": rows[0], "basis": rows[1:]}]}}

    def find_worst_error(self, coreset, shapes, rng):
        points = self._dense - self._origin
        return compute_flat_error(
            compute_moments(points, self.case.weights),
            compute_moments(points[coreset["indices"]], np.array(coreset["weights"])),
            min(self.case.problem["j"], len(self._columns) - 1),
            self.case.options["through_origin"],
        )

    @cached_property
    def _columns(self):
        return np.unique(self.case.points.indices)

    @cached_property
    def _dense(self):
        return self.case.points[:, self._columns].toarray()

    @cached_property
    def _origin(self):
        if self.case.options["through_origin"]:
            return np.zeros(len(self._columns))
        mean = np.average(self._dense, axis=0, weights=self.case.weights)
        return mean + np.average(self._dense - mean, axis=0, weights=self.case.weights)


def _draw_rows(kind, labels, d, rng):
    n, k = len(labels), labels.max() + 1
    if kind == "text":
        return documents(n, d, k, int(draw_log_uniform(4, 60, rng)), int(rng.integers(1 << 30)))
    if kind == "groups":
        centers = (
            draw_log_uniform(1, 300, rng) * rng.normal(size=(k, 6)) * (rng.random((k, 6)) < 0.4)
        )
        points = (centers[labels] + rng.normal(size=(n, 6))) * (centers[labels] != 0)
        return sparse.hstack([sparse.csr_array(points), _draw_rows("random", labels, d, rng)])
    length = int(rng.integers(1, 4) if kind == "one-hot" else rng.integers(2, 12))
    columns = rng.integers(d, size=(n, length))
    if kind == "one-hot":
        levels = int(draw_log_uniform(5, d // length, rng))
        skew = rng.choice([1, 3])
        columns = (levels * (rng.random((n, length)) ** skew + np.arange(length))).astype(int)
    rows = np.repeat(np.arange(n), length)
    return sparse.csr_array((np.ones(n * length), (rows, columns.ravel())), (n, d))


def _normalize_rows(matrix):
    """Round as corefit does, since under a power below 1 an ulp from a center has a cost."""
    unit = matrix.copy()
    unit.data /= np.repeat(abs(matrix).max(axis=1).toarray(), np.diff(matrix.indptr))
    unit.data /= np.repeat(np.sqrt(unit.power(2) @ np.ones(unit.shape[1])), np.diff(matrix.indptr))
    return unit


def _compute_means(points, weights, labels, k):
    totals = np.bincount(labels, weights, k)
    shares = weights / (totals[labels] + 1e-300)
    members = sparse.csr_array((shares, (labels, np.arange(len(labels)))), (k, len(labels)))
    return (members @ points).toarray()


def _find_nearest(points, centers):
    """Return labels and squared distances. Rows whose expansion cancels are computed densely."""
    from scipy.spatial.distance import cdist

    sizes = points.power(2).sum(axis=1)[:, None] + np.vecdot(centers, centers)
    squares = sizes - 2 * (points @ centers.T)
    unsure = np.flatnonzero((squares < 1e-5 * sizes).any(axis=1))
    for rows in np.array_split(unsure, 1 + len(unsure) // 64) if len(unsure) else ():
        is_used = np.zeros(points.shape[1], bool)
        is_used[points[rows].indices] = True
        squares[rows] = cdist(
            points[rows][:, is_used].toarray(), centers[:, is_used], "sqeuclidean"
        )
        squares[rows] += np.einsum("ij,ij,j->i", centers, centers, ~is_used)
    return squares.argmin(axis=1), squares.min(axis=1)


def _run_kmeans(points, weights, like, rng):
    arrays = points.data, points.indices.astype(np.int32), points.indptr.astype(np.int32)
    model = KMeans(len(like), n_init=1, max_iter=20, random_state=int(rng.integers(1 << 30)))
    with warnings.catch_warnings(action="ignore"):  # it warns of repeated centers
        return model.fit(sparse.csr_array(arrays, points.shape), None, weights).cluster_centers_
