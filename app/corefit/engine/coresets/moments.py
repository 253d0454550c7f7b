"""One flat under power 2, whose cost depends only on the points' moments up to the second.

A subset with the same moments is an exact coreset, and by Carathéodory's theorem one of at most
(d + 1)(d + 2) / 2 points exists. Comparing moments proves any other coreset's error. Directions
in which the points spread no more than their own columns' rounding are left out.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix, Points
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.sampling import positive_points, spread_sample
from corefit.engine.core.scatter import principal_axes, rounding, second_moments, unturned_moments
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import MOST_POINTS
from corefit.engine.rounding import LEAST_COST, gamma

_MOST_ROUNDS = 40  # a safeguard: one or two are usual
_MOST_ROUNDING_ERROR = 1e-3  # beyond it, an audit says more
_MOST_THICK_ERROR = 1e-4  # of rounding, for moments that are not turned
_MOST_THICK = 2.0  # the largest error that those are tested for


def exact_size(d: int, through_origin: bool) -> int:
    """Return the most points that `exact_coreset` keeps. Its time grows as the cube of this."""
    return d * (d + 1) // 2 + 1 if through_origin else (d + 1) * (d + 2) // 2


@dataclass(frozen=True)
class Moments:
    """The input's moments, in coordinates that make them nearly the identity matrix."""

    through_origin: bool
    origin: Floats
    axes: Matrix
    scales: Floats  # of 1 and of each axis; infinite where there is no spread
    matrix: Matrix
    rounding_error: float  # the rounding in `matrix`

    @staticmethod
    def of(source: Source, through_origin: bool) -> "Moments | None":
        """Measure them, usually in two passes. Returns None if rounding leaves them in doubt."""
        scatter, extent = principal_axes(source, source.d - 1, through_origin), source.extent
        center, axes = scatter.center, scatter.axes
        raw = second_moments(source, center, axes)
        scales = np.sqrt(np.diag(raw))
        # A turned coordinate is a sum of d products, each rounded to the size of its own column.
        spans, shares = np.maximum(extent.high - center, center - extent.low), np.abs(axes)
        turning = gamma(source.d + 2) * scales[0] * (shares @ spans)
        by_column = column_resolution(source)
        resolution = scales[0] * (shares @ by_column)
        scales[1:][scales[1:] <= np.clip(turning, resolution / 8, 4 * resolution)] = np.inf
        is_lost = np.isinf(scales[1:])
        spreads = np.sqrt(np.diag(raw)[1:][is_lost] / raw[0, 0])
        if not _is_rounding(axes[is_lost], spreads, by_column):
            return None
        matrix = raw / scales / scales[:, None]
        rounding_error = (source.d + 1) * 2 * rounding(source) + 4 * math.hypot(
            *(turning / scales[1:])
        )
        # An error in the entries grows in a ratio of costs as the least eigenvalue shrinks.
        used = _used(scales, through_origin)
        least = np.linalg.eigvalsh(matrix[np.ix_(used, used)]).min(initial=1.0)
        if rounding_error > _MOST_ROUNDING_ERROR * least:
            return None
        return Moments(through_origin, center, axes, scales, matrix, rounding_error / least)

    def whitened(self, points: Points) -> Matrix:
        turned = (points - self.origin) @ self.axes.T
        return np.asarray(np.column_stack([np.ones(len(points)), turned]) / self.scales)

    def error(self, coreset: Sample, j: int) -> float:
        """Prove the largest |cost(coreset) / cost(input) − 1| over all flats of dimension j."""
        from scipy.linalg import eigh

        lifted = self.whitened(coreset.points)
        excess = lifted.T * coreset.weights @ lifted - self.matrix
        used = _used(self.scales, self.through_origin)
        if not used.any():
            return 0.0
        block = np.ix_(used, used)
        rounding_error = self.rounding_error + gamma(len(lifted) * len(excess))  # its own sums
        ratios = eigh(excess[block], self.matrix[block], eigvals_only=True)
        high = float(np.abs(ratios).max()) * (1 + rounding_error) + rounding_error
        # That is the error of hyperplanes. A smaller flat's cost averages over d − j normals.
        if j == len(self.axes) - 1 or high <= 1e-6:
            return high
        scales = np.where(np.isfinite(self.scales), self.scales, 0.0)
        excess, whole = (own * scales * scales[:, None] for own in (excess, self.matrix))
        return _least_error(excess, whole, j, self.through_origin, rounding_error, high)


@dataclass(frozen=True)
class ThickMoments:
    """Unturned moments, where no j-flat costs so little that their rounding matters.

    Write W for the weight and T for Σ w·|p − origin|², and scale the lift's 1 by √(T / W). The
    entries' errors then have a Frobenius norm of at most 2γT. A flat's cost is their product with a
    matrix of norm at most √d + W·h² / T, where h is its distance from the origin, and by
    Minkowski's inequality W·h² ≤ 2·cost + 2T. So its cost is off by 2γ·((√d + 2)·T + 2·cost).
    """

    through_origin: bool
    origin: Floats
    matrix: Matrix
    least: float  # no j-flat costs less
    rounding: float  # γ, for `matrix`

    @staticmethod
    def of(source: Source, through_origin: bool, least: float) -> "ThickMoments | None":
        if least < LEAST_COST:
            return None
        origin, matrix = unturned_moments(source, through_origin)
        found = ThickMoments(through_origin, origin, matrix, least, 2 * rounding(source))
        return (
            found if found._rounding_error(matrix, gamma(MOST_POINTS)) < _MOST_THICK_ERROR else None
        )

    def error(self, coreset: Sample, j: int) -> float:
        """Prove the largest |cost(coreset) / cost(input) − 1| over all flats of dimension j."""
        lifted = np.column_stack([np.ones(len(coreset)), coreset.points - self.origin])
        lifted *= np.sqrt(coreset.weights)[:, None]
        own = lifted.T @ lifted
        # The input's moments count once in the excess, and again in the multiple that is taken off.
        unit = gamma(len(lifted) + 16)
        rounding_error = self._rounding_error(own, unit) + (1 + _MOST_THICK) * self._rounding_error(
            self.matrix, self.rounding + gamma(16)
        )
        high = _least_error(
            own - self.matrix, self.matrix, j, self.through_origin, rounding_error, _MOST_THICK
        )
        return high if high < _MOST_THICK else math.inf

    def _rounding_error(self, matrix: Matrix, unit: float) -> float:
        """Bound the error of any cost from these moments, as a share of the input's cost."""
        whole = float(np.trace(self.matrix[1:, 1:]))
        size = max(np.trace(matrix[1:, 1:]) / whole, matrix[0, 0] / self.matrix[0, 0])
        return float(2 * unit * size * ((math.sqrt(len(matrix)) + 2) * whole / self.least + 2))


def _least_error(
    excess: Matrix, whole: Matrix, j: int, through_origin: bool, rounding_error: float, high: float
) -> float:
    """Bisect for the least error that can be proved. Returns `high` if none below it can."""
    low = high / 1000
    for _ in range(8):
        middle = math.sqrt(low * high)
        changes = (sign * excess - (middle - rounding_error) * whole for sign in (1, -1))
        holds = all(_never_positive(change, j, through_origin) for change in changes)
        low, high = (low, middle) if holds else (middle, high)
    return high


def _never_positive(change: Matrix, j: int, through_origin: bool) -> bool:
    """Whether these signed moments give every j-flat a cost of at most 0."""
    matrix = change[1:, 1:]
    if not through_origin:  # move the flat to where the cost is largest
        if change[0, 0] >= 0:
            return False
        matrix = matrix - np.outer(change[0, 1:], change[0, 1:]) / change[0, 0]
    values = np.linalg.eigvalsh(matrix)  # each off by 4d ulps of the largest, at most
    return bool(values[j:].sum() + gamma(4 * len(values) ** 2) * np.abs(values).max() <= 0)


def _is_rounding(axes: Matrix, spreads: Floats, resolution: Floats) -> bool:
    """Whether rounding explains the spread along all these axes at once.

    A coarse column can explain any one axis that leans on it, but not two.
    """
    from scipy.linalg import qr, solve_triangular

    if len(axes) < 2 or not spreads.any():
        return True
    order = np.argsort(-resolution)  # keeps the factoring stable beside rows of any size
    _, triangle, pivots = qr((axes * resolution).T[order], mode="economic", pivoting=True)
    if not triangle.diagonal().all():
        return False
    moves = solve_triangular(triangle, np.diag(spreads[pivots]), trans="T")
    return bool(np.abs(moves).max() <= 4 * math.sqrt(len(resolution)))


def _used(scales: Floats, through_origin: bool) -> Flags:
    """Mark the coordinates that a cost depends on: 1, unless through the origin, and the axes."""
    return np.append(not through_origin, np.isfinite(scales[1:]))


def exact_coreset(source: Source, moments: Moments, rng: np.random.Generator) -> Sample:
    """Return at most `exact_size` points with the input's moments; `Moments.error` confirms it.

    Non-negative least squares weights a sample. If that falls short, each
    further pass adds the points that point most nearly at what is missing.
    """
    from scipy.optimize import nnls

    size = exact_size(source.d, moments.through_origin)
    if source.extent.count <= size:
        return positive_points(source)
    rows, columns = np.triu_indices(source.d + 1)
    if moments.through_origin:  # the first moments do not matter
        rows, columns = (index[(rows > 0) | (columns == 0)] for index in (rows, columns))
    target = moments.matrix[rows, columns]
    pool = spread_sample(source, min(12 * size + 100, 4 * size + 600), rng)
    for _ in range(_MOST_ROUNDS):
        lifted = moments.whitened(pool.points)
        squares = np.einsum("ij,ij->i", lifted, lifted)
        products = (lifted[:, rows] * lifted[:, columns]).T / squares
        shares, shortfall = nnls(products, target, maxiter=30 * len(pool))
        coreset = pool.weighted(shares / squares)[shares > 0]
        if shortfall <= max(moments.rounding_error / 8, 1e-12):
            break
        missing = np.zeros_like(moments.matrix)
        missing[rows, columns] = target - products @ shares
        count = -(-2 * size // source.chunk_count)
        more = Sample.join(source.map(partial(_best, moments=moments, aim=missing, count=count)))
        more = more[~np.isin(more.rows, pool.rows)]
        if not len(more):
            break
        pool = Sample.join([pool, more])
    return coreset.in_order()


def _best(chunk: Chunk, moments: Moments, aim: Matrix, count: int) -> Sample:
    kept = np.flatnonzero(chunk.weights)
    lifted = moments.whitened(chunk.points[kept])
    scores = np.einsum("ij,ij->i", lifted @ aim, lifted) / np.einsum("ij,ij->i", lifted, lifted)
    return chunk.take(kept[np.argsort(-scores)[:count]])
