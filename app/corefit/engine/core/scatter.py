"""Principal axes, and the proved least sum of squared distances to one flat.

Squaring the points squares their conditioning, so thin data is turned onto its own axes before
the products are taken. Rounding then scales with each axis, and slivers keep their digits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.source import Chunk, Source
from corefit.engine.kernels.scatter import TILE, lift_rows, plain_moments, turned_moments
from corefit.engine.rounding import TINY, gamma, round_down

MOST_DIMENSIONS = 4096  # past it, a d × d matrix is too slow to fill and to factor
_FEW_DIMENSIONS = 8  # up to here, turning the points costs next to nothing
_SOME_DIMENSIONS = 128  # up to here, the kernel beats BLAS
_COLUMN_RUN = 1024  # columns that are bounded together, past MOST_DIMENSIONS
_BLOCK = 512  # points in one sum, which limits its rounding
_EXACT = 9e-10  # just within the precision that is promised for a cost
_MOST_OFF_CENTRE = 1e3  # squares about the guessed centre, over those about the mean

Weighting = Callable[[Chunk], Floats]

_unturned: WeakKeyDictionary[Source, tuple[Floats, Matrix]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Scatter:
    """The weighted mean (or the origin), the principal axes, and √(Σ weight · coordinate²)."""

    center: Floats
    axes: Matrix  # rows, the longest first
    spreads: Floats
    weight: float
    least: float  # no j-flat has a smaller sum of squared distances
    least_spread: float  # a spread below this may be rounding

    def cost(self, j: int) -> float:
        return float(self.spreads[j:] @ self.spreads[j:])

    def flat(self, j: int) -> Matrix:
        return np.vstack([self.center, self.axes[:j]])

    def is_exact(self, j: int) -> bool:
        """Whether `cost` and `least` agree to a relative 1e-9."""
        return self.least > self.cost(j) * (1 - _EXACT)


def principal_axes(
    source: Source, j: int, through_origin: bool, weighting: Weighting | None = None
) -> Scatter:
    """Find the axes accurately enough for the best j-flat's cost, usually in one pass.

    `weighting` replaces the points' weights. It must leave some weight.
    """
    center, axes = _first_frame(source, j, through_origin)
    for _ in range(4):
        moments = second_moments(source, center, axes, weighting)
        scatter = _decompose(moments, center, axes, j, through_origin, rounding(source))
        cost = scatter.cost(j)
        # About a centre far from the mean, as beside one huge weight, the rounding is not final.
        is_centred = np.trace(moments[1:, 1:]) <= _MOST_OFF_CENTRE * scatter.cost(0)
        if (
            is_centred
            and cost - scatter.least <= _EXACT * cost + 3 * scatter.least_spread * math.sqrt(cost)
        ):
            break
        center, axes = scatter.center, scatter.axes
    return scatter


def variances_of(source: Source, flat: Matrix) -> Floats:
    """Return the mean square of the points' coordinates along each of a flat's axes."""
    return np.asarray(
        np.sum(source.map(partial(_squares_along, flat, source.extent.weight)), axis=0)
    )


def _squares_along(flat: Matrix, weight: float, chunk: Chunk) -> Floats:
    sample = chunk.positive()
    return np.asarray(sample.weights / weight @ np.square((sample.points - flat[0]) @ flat[1:].T))


def least_squares_bound(source: Source, j: int, through_origin: bool) -> float:
    """Bound one flat's sum of squared distances in any dimension.

    Past MOST_DIMENSIONS it adds up the optima of separate runs of columns, which is nearly exact.
    """
    if source.d <= MOST_DIMENSIONS:
        return principal_axes(source, j, through_origin).least
    least, error = 0.0, rounding(source)
    for start in range(0, source.d - j, _COLUMN_RUN):
        columns = slice(start, start + _COLUMN_RUN)
        origin = np.zeros(source.d)[columns] if through_origin else source.extent.middle[columns]
        parts = for_matrices(source).map(partial(_column_moments, columns, origin))
        least += _decompose(np.sum(parts, axis=0), origin, None, j, through_origin, error).least
    return round_down(least, source.d)


def main_axes(offsets: Matrix, weights: Floats, count: int, rng: np.random.Generator) -> Matrix:
    """Return up to `count` orthonormal rows near the principal axes, in O(n·d·count) time."""
    span = np.eye(offsets.shape[1]) if offsets.shape[1] <= max(2 * count, 24) else None
    if span is None:
        span = rng.standard_normal((offsets.shape[1], count))
        for _ in range(3):
            span = np.linalg.qr(offsets.T @ (offsets @ span * weights[:, None]))[0]
    inside = offsets @ span
    return np.asarray((span @ np.linalg.eigh(inside.T * weights @ inside)[1]).T[::-1][:count])


def second_moments(
    source: Source, origin: Floats, axes: Matrix | None, weighting: Weighting | None = None
) -> Matrix:
    """Return Σ weight · y·yᵀ for y = (1, axes · (point − origin)), in one pass."""
    step = partial(_chunk_moments, origin=origin, axes=axes, weighting=weighting)
    moments = np.asarray(sum(for_matrices(source).map(step)))
    if axes is None and weighting is None:
        _unturned[source] = origin, moments
    return moments


def unturned_moments(source: Source, through_origin: bool) -> tuple[Floats, Matrix]:
    """Return an origin and the `second_moments` about it, with no pass if a fit has taken one."""
    if source not in _unturned or (through_origin and _unturned[source][0].any()):
        second_moments(source, _first_frame(source, 0, through_origin)[0], None)
    return _unturned[source]


def for_matrices(source: Source) -> Source:
    """View a source in chunks that are much larger than the d × d matrix that each returns."""
    return source.in_blocks(max(source.chunk_rows, min(32 * source.d, -(-source.n // 2))))


def rounding(source: Source) -> float:
    """Bound the error of an entry (a, b) of the scatter matrix, over √(entry aa · entry bb)."""
    view = for_matrices(source)
    run = _run(source.d)
    additions = min(run, source.n) + min(view.chunk_rows, source.n) // run + view.chunk_count
    return gamma(additions + 16) / 2  # γ has a factor 2 to spare, and this must be tight


def _run(d: int) -> int:
    """Return the points in one sum. Wide ones take more, to outweigh adding up the matrices."""
    return TILE if d <= _FEW_DIMENSIONS else _BLOCK if d <= _SOME_DIMENSIONS else 4 * _BLOCK


def _first_frame(source: Source, j: int, through_origin: bool) -> tuple[Floats, Matrix | None]:
    """Guess the centre from a few rows, and the axes if turning is cheap or will be needed."""
    count = min(source.n, max(256, 4 * source.d))
    sample = source.take(np.arange(count) * source.n // count)
    points = sample.points[sample.weights > 0] if sample.weights.any() else source.extent.low[None]
    center = np.zeros(source.d) if through_origin else points.mean(axis=0)
    if source.d > 256:  # factoring twice would cost more than a second pass
        return center, None
    offsets = points - center
    squares, axes = np.linalg.eigh(offsets.T @ offsets)
    rounding_error = (2 + math.sqrt(j)) * rounding(source) * squares.sum()
    is_thick = rounding_error < 0.7 * _EXACT * squares[: source.d - j].sum()
    return center, None if is_thick and source.d > _FEW_DIMENSIONS else axes.T[::-1].copy()


def _chunk_moments(
    chunk: Chunk, origin: Floats, axes: Matrix | None, weighting: Weighting | None
) -> Matrix:
    weights = chunk.weights if weighting is None else weighting(chunk)
    d = len(origin)
    if axes is not None and d <= _FEW_DIMENSIONS:
        return turned_moments(chunk.points, weights, origin, axes)
    points, sums = chunk.points, np.zeros((d + 1, d + 1))
    if not weights.all():  # a point of no weight may be far enough to overflow
        points, weights = points[weights > 0], weights[weights > 0]
    run = _run(d)
    lifted = np.empty((min(run, len(weights)), d + 1) if d > _SOME_DIMENSIONS else (0, 0))
    for start in range(0, len(weights), run):
        block, masses = points[start : start + run], weights[start : start + run]
        shift = origin
        if axes is not None:
            block, shift = (block - origin) @ axes.T, np.zeros(d)
        if d <= _SOME_DIMENSIONS:
            sums += plain_moments(block, masses, shift)
        else:
            own = lifted[: len(block)]
            lift_rows(block, masses, shift, own)
            sums += own.T @ own
    return sums


def _column_moments(columns: slice, origin: Floats, chunk: Chunk) -> Matrix:
    return _chunk_moments(replace(chunk, points=chunk.points[:, columns]), origin, None, None)


def _decompose(
    moments: Matrix, origin: Floats, axes: Matrix | None, j: int, through_origin: bool, error: float
) -> Scatter:
    d, weight = len(origin), float(moments[0, 0])
    diagonal = np.diag(moments)[1:]
    trace = float(diagonal.sum())
    shift = np.zeros(d) if through_origin else moments[0, 1:] / weight
    matrix = moments[1:, 1:] - weight * np.outer(shift, shift)
    error *= 1 + 3 * float(np.max(np.abs(shift) * np.sqrt(weight) / np.sqrt(diagonal + TINY)))
    # Turning a point sums d products for each of d axes, and LAPACK is as accurate as that.
    least_spread = gamma(d**1.5 + 2) * math.sqrt(trace)
    if axes is None:
        squares, vectors = np.linalg.eigh(matrix)
        squares, directions = np.maximum(squares[::-1], 0), vectors.T[::-1].copy()
        # The cost is the trace less j eigenvalues, and the error's Frobenius norm is bounded.
        rounding_error = (1 + math.sqrt(j)) * (error + gamma(2 * d)) * trace
        least = min(np.trace(matrix) - squares[:j].sum(), squares[j:].sum()) - rounding_error
        return Scatter(
            origin + shift, directions, np.sqrt(squares), weight, max(least, 0), least_spread
        )
    # With its diagonal scaled to 1, the matrix is known to within `rounding_error` in norm.
    scales = np.sqrt(diagonal + TINY)
    values, vectors = np.linalg.eigh(matrix / scales / scales[:, None])
    rounding_error = (error + gamma(4)) * d
    factor = vectors.T * scales
    _, spreads, directions = np.linalg.svd(np.sqrt(np.maximum(values, 0))[:, None] * factor)
    sure = np.linalg.svd(
        np.sqrt(np.maximum(values - rounding_error, 0))[:, None] * factor, compute_uv=False
    )
    deficit = np.maximum(rounding_error - values, 0) @ np.square(factor).sum(axis=1)
    root = round_down(math.sqrt(max(sure[j:] @ sure[j:] - deficit, 0)), 8 * d) - least_spread
    return Scatter(
        origin + shift @ axes, directions @ axes, spreads, weight, max(root, 0) ** 2, least_spread
    )
