"""The thinnest slab in 2-D and 3-D, exactly.

A set's width is the distance from the origin to the surface of its difference body {p − q}. The
hull of a few differences lies inside that body, so its nearest facet is a lower bound. Each pass
pushes the facets that are too near out to the extreme pair of points in their direction, until
the nearest facet cannot move. Through the origin, the pairs are p and −p.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import NO_BOUND, Bound, Shape
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.rounding import FORMULA, ULPS, gamma

_MOST_PASSES = 60  # a safeguard: a few are usual
_MOST_DIRECTIONS = 4096  # in one pass
_MOST_SMALL_WITNESS = 24  # rows; beyond it, all the extreme ones are returned
# Of a facet's distance, once the points are scaled to a unit ball. Qhull states a few ulps.
_PRECISION = gamma(FORMULA / 2)


@dataclass
class _Body:
    """Pairs of points, and the thinnest slab that was measured while finding them."""

    through_origin: bool
    highs: list[Sample] = field(default_factory=list)
    lows: list[Sample] = field(default_factory=list)
    width: float = np.inf
    normal: Floats = field(default_factory=lambda: np.zeros(0))
    middle: Floats = field(default_factory=lambda: np.zeros(0))

    def differences(self) -> Matrix:
        return Sample.join(self.highs).points - Sample.join(self.lows).points

    def push(self, source: Source, normals: Matrix) -> None:
        """Add the extreme pair in each direction, in one pass."""
        origin = np.zeros(source.d) if self.through_origin else source.extent.middle
        parts = source.map(partial(_extremes, origin=origin, normals=normals))
        found = [part for part in parts if part is not None]
        winners = np.argmax([heights for heights, _ in found], axis=0)
        count = len(normals)
        ends = Sample.join([ends for _, ends in found])[winners * 2 * count + np.arange(2 * count)]
        highs, lows = ends[:count], ends[count:]
        if self.through_origin:
            higher = np.einsum("ij,ij->i", highs.points + lows.points, normals) >= 0
            highs = ends[np.arange(count) + np.where(higher, 0, count)]
            lows = Sample(-highs.points, highs.weights, highs.rows)
        self.highs.append(highs)
        self.lows.append(lows)
        widths = np.abs(np.einsum("ij,ij->i", highs.points - lows.points, normals))
        if widths[best := widths.argmin()] < self.width:
            self.width, self.normal = widths[best], normals[best]
            self.middle = highs.points[best] / 2 + lows.points[best] / 2


def thinnest_slab(source: Source, sample: Sample, through_origin: bool) -> tuple[Shape, Bound]:
    """Return the middle of the thinnest slab, and a bound on half its width with a witness."""
    body = _Body(through_origin)
    if len(sample) < source.extent.count:  # most of the search needs no pass over the input
        _expand(source.over(sample), body)
        for ends in (body.highs, body.lows):
            ends[:] = [Sample(end.points, end.weights, sample.rows[end.rows]) for end in ends]
        body.width = np.inf
    least = _expand(source, body)
    basis = np.linalg.svd(body.normal[None])[2][1:]
    point = body.middle
    if not through_origin:
        point = point + (sample.points - point).mean(axis=0) @ basis.T @ basis
    bound = Bound(least / 2, "convex_hull", _witness(body, least)) if least > 0 else NO_BOUND
    return np.vstack([point, basis])[None], bound


def _expand(source: Source, body: _Body) -> float:
    """Grow the body until it proves its best slab, and return the proved width."""
    least, count = 0.0, 2 * source.d
    if not body.highs:
        body.push(source, np.eye(source.d))
    for passes in range(_MOST_PASSES):
        differences = body.differences()
        normals, distances, rounding_error = _facets(differences)
        least = distances[0] * (1 - _PRECISION) - rounding_error
        if distances[0] >= body.width * (1 - _PRECISION) - rounding_error:
            break
        if distances[0] == 0 and passes > source.d:  # flat to within rounding
            break
        body.push(source, normals[distances < body.width][:count])
        if passes >= 4:  # round data, with many directions nearly as thin
            count = min(2 * count, _MOST_DIRECTIONS)
    return float(least)


def _facets(differences: Matrix) -> tuple[Matrix, Floats, float]:
    """Return the symmetric hull's normals and distances, nearest first, and their rounding."""
    from scipy.spatial import ConvexHull

    _, spreads, axes = np.linalg.svd(differences, full_matrices=False)
    # Taking a difference and turning it to the axes moves it by a few ulps.
    rounding_error = ULPS * float(np.linalg.norm(differences, axis=1).max())
    if spreads[-1] <= 2 * rounding_error * np.sqrt(len(differences)):
        return axes[::-1].copy(), np.zeros(len(axes)), rounding_error
    rounded = differences @ axes.T / spreads  # a sliver's hull is as easy as a ball's
    planes = ConvexHull(np.vstack([rounded, -rounded]), qhull_options="Qt Q12").equations
    planes = planes[planes[:, -2] >= -1e-9]  # one of each opposite pair
    normals = planes[:, :-1] / spreads
    lengths = np.linalg.norm(normals, axis=1)
    order = np.argsort(-planes[:, -1] / lengths)
    return (
        (normals / lengths[:, None])[order] @ axes,
        (-planes[:, -1] / lengths)[order],
        rounding_error,
    )


def _witness(body: _Body, least: float) -> np.ndarray:
    """Return few rows that are as wide as the body: the slab's contacts, and more as needed."""
    ends = Sample.join(body.highs + body.lows)
    ends = ends[np.unique(ends.rows, return_index=True)[1]]
    if body.through_origin:
        ends = Sample.join([ends, Sample(-ends.points, ends.weights, ends.rows)])
    offsets = ends.points - body.middle
    d = len(body.normal)
    count = 2 * d if body.through_origin else d + 1
    chosen = np.argsort(-np.abs(offsets @ body.normal))[:count]
    while d < len(chosen) <= _MOST_SMALL_WITNESS:
        first, second = np.triu_indices(len(chosen), 1)
        normals, distances, rounding_error = _facets(
            ends.points[chosen[first]] - ends.points[chosen[second]]
        )
        if distances[0] * (1 - _PRECISION / 2) - rounding_error / 2 >= least:
            return np.unique(ends.rows[chosen])
        heights = offsets @ normals[0]
        more = np.union1d(chosen, [heights.argmin(), heights.argmax()])
        if len(more) == len(chosen):
            break
        chosen = more
    return np.unique(ends.rows)


def _extremes(chunk: Chunk, origin: Floats, normals: Matrix) -> tuple[Floats, Sample] | None:
    """Return the highest point along each normal and then along its opposite, and the heights."""
    kept = None if chunk.weights.all() else np.flatnonzero(chunk.weights)
    points = chunk.points if kept is None else chunk.points[kept]
    if not len(points):
        return None
    each = np.arange(len(normals))
    tops, rows = np.full(2 * len(each), -np.inf), np.zeros(2 * len(each), np.int64)
    size = min(max(65536 // len(each), 128), 8192)
    for start in range(0, len(points), size):
        heights = normals @ np.subtract(points[start : start + size].T, origin[:, None], order="C")
        high, low = heights.argmax(axis=1), heights.argmin(axis=1)
        found = np.concatenate([heights[each, high], -heights[each, low]])
        rows = np.where(found > tops, start + np.concatenate([high, low]), rows)
        tops = np.maximum(tops, found)
    return tops, chunk.take(rows if kept is None else kept[rows])
