"""An L∞ coreset for one flat, circle or sphere: points whose convex hull nearly holds the rest.

Suppose that every point lies in the hull grown by a factor 1 + η about an inner point, so it is
(1 + η)·x − η·o for some x and o in the hull, and let D be a shape's cost on the coreset.

- Distance to a flat is the norm of an affine function, so it is at most (1 + 2η)·D.
- Squared distance to a centre is affine in (p, |p|²), so take the hull there. If the coreset's
  distances span [n, f], every squared distance is within η·(f² − n²) of [n², f²]. That moves a
  distance by at most (f − n)·(η + √(η² + η)), and f − n ≤ 2D.

This is an ε-kernel (Agarwal, Har-Peled and Varadarajan 2004) whose η is found on all the points.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.magnitudes import MOST_ORDINARY, Ordinary, column_resolution, glance_at
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import Coreset, Error, Target
from corefit.engine.coresets.maxima import Maxima, not_streamable
from corefit.engine.kernels.extremes import largest_products
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.rounding import TINY, ULPS

_MOST_DIMENSIONS = 5  # above it, hulls have too many facets
_MOST_FACETS = 20_000  # each costs a product with every point
_FIRST_CANDIDATES = 4096  # the sample that the hull first grows on
_MOST_LISTED = 50_000  # points outside the hull, from one scan
_MOST_SCANS = 20  # a safeguard: one or two are usual
_SCANS_FOR_A_SIZE = 2  # more hardly lower the error
_LEAST_THICKNESS = 1e6  # times the rounding of the box
_JOGGLE = 1e-8  # Qhull moves points by about 1e-10 of their size, and by more only to retry


@dataclass(frozen=True)
class _Lift:
    """Each column is scaled by itself, which changes no hull and keeps the digits of all."""

    origin: Floats
    spans: Floats
    stretches: Floats | None  # for a round shape, the spans as shares of the diagonal
    resolution: Floats  # of each lifted coordinate

    @staticmethod
    def of(source: Source, is_round: bool) -> "_Lift":
        extent, resolution = source.extent, column_resolution(source)
        spans = np.maximum(extent.high - extent.low, resolution) + TINY
        stretches = spans / math.hypot(*spans) if is_round else None
        resolution = resolution / spans
        if stretches is not None or source.d == 1:
            of_square = 0.0 if stretches is None else resolution @ stretches**2
            resolution = np.append(resolution, of_square)
        return _Lift(extent.middle, spans, stretches, np.maximum(resolution, ULPS))

    def __call__(self, points: Points) -> Matrix:
        """Add the squared length, or a zero, since hulls need at least two dimensions."""
        local: Matrix = (points - self.origin) / self.spans
        if self.stretches is not None:
            return np.column_stack([local, np.square(local) @ self.stretches**2])
        return local if local.shape[1] > 1 else np.column_stack([local, np.zeros(len(local))])


class _Hull:
    """The hull of some points, made round first, and thickened by what rounding hides."""

    def __init__(self, lift: _Lift, points: Matrix) -> None:
        from scipy.spatial import ConvexHull

        lifted, thickening = lift(points), np.diag(lift.resolution)
        self.lift, self.inner = lift, lifted.mean(axis=0)
        local = np.vstack([lifted - self.inner, thickening, -thickening])
        axes = np.linalg.svd(local, full_matrices=False)[2]
        self.frame = axes.T / np.sqrt(np.square(local @ axes.T).mean(axis=0))
        hull = ConvexHull(local @ self.frame, qhull_options="QJ")
        self.corners = np.sort(hull.vertices[hull.vertices < len(points)])
        self.facets = hull.equations[:, :-1] / -hull.equations[:, -1:]

    def growths(self, points: Points) -> Floats:
        """Return the η that would reach each point."""
        return largest_products(self._framed(points), self.facets) * (1 + _JOGGLE) - 1

    def worst_per_facet(self, points: Points) -> Rows:
        """Of points listed worst first, return the first that lies farthest beyond each facet."""
        # Among vectors of equal length, the nearest one has the largest dot product.
        squares = np.square(self.facets).sum(axis=1)
        level = np.column_stack([self.facets, np.sqrt(squares.max() - squares)])
        padded = np.column_stack([self._framed(points), np.zeros(len(points))])
        facets = nearest_centers(padded, level)[0]
        return np.sort(np.unique(facets, return_index=True)[1])

    def _framed(self, points: Points) -> Matrix:
        framed: Matrix = (self.lift(points) - self.inner) @ self.frame
        return framed


@dataclass(frozen=True)
class Hulls(Maxima):
    """For one flat, or for one sphere if `is_round`."""

    is_round: bool

    @staticmethod
    def if_possible(family: Family, is_round: bool = False) -> Maxima:
        lifted = family.d + 1 if is_round else family.d
        return Hulls(family, is_round) if lifted <= _MOST_DIMENSIONS else Maxima(family)

    def for_every_shape(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset | None:
        if not self._can_reach(target.epsilon):
            return None
        return _hull_coreset(source, self.is_round, fit, target, rng)

    def error_of(self, source: Source, fit: Fit, subset: Sample) -> Error:
        return _error_of(source, self.is_round, subset)

    def ordinary(self, source: Source) -> Ordinary | None:
        """A hull rounds to the size of its box, which far rows enlarge before they are extreme."""
        if ordinary := Ordinary.of(source):
            return ordinary
        nearer = Ordinary.of(source, MOST_ORDINARY)
        return nearer if nearer and self._is_lost_in_rounding(source) else None

    def sketch(self, target: Target) -> None:
        if not self._can_reach(target.epsilon and target.epsilon / 20):  # a high level's share
            d = self.family.d
            raise not_streamable(
                f"an epsilon would keep too many points in {d} dimensions; give a size"
            )

    def _can_reach(self, epsilon: float | None) -> bool:
        """A sphere's centre may lie among the points, which must then be epsilon / 2 apart."""
        d = self.family.d
        return not self.is_round or epsilon is None or d == 2 or (2 / epsilon) ** (d - 1) <= 100

    def _is_lost_in_rounding(self, source: Source) -> bool:
        """Whether most points are flat to within rounding, at the scale of the whole box."""
        lifted = _Lift.of(source, self.is_round)(glance_at(source).points)
        lifted = lifted if self.is_round else lifted[:, : source.d]
        thinnest = np.linalg.svd(lifted - np.median(lifted, axis=0), compute_uv=False)[-1]
        return bool(thinnest < _LEAST_THICKNESS * ULPS * math.sqrt(len(lifted)))


def _hull_coreset(
    source: Source, is_round: bool, fit: Fit, target: Target, rng: np.random.Generator
) -> Coreset:
    """Grow the hull on a sample, scan for points outside it, and repeat.

    The result misses an epsilon only where the hull would have too many facets.
    """
    lift = _Lift.of(source, is_round)
    allowed = _growth_for(target.epsilon, is_round) if target.epsilon else 1e-7
    rows = spread_sample(source, _FIRST_CANDIDATES, rng).rows
    # The fit's witnesses show how far the points really reach, which a sample understates.
    candidates = source.take(
        rows if fit.lower.witness is None else np.union1d(rows, fit.lower.witness)
    )
    kept, hull = _grow(lift, candidates[:1], candidates, allowed, target.size or source.n)
    if target.size is None and source.n > _MOST_LISTED * 20:  # so that one scan lists all the rest
        more = source.take(spread_sample(source, min(source.n // 64, 1 << 20), rng).rows)
        kept, hull = _grow(lift, kept, more, allowed, source.n)
    for _ in range(_MOST_SCANS if target.size is None else _SCANS_FOR_A_SIZE):
        if target.size is not None and len(candidates) >= source.extent.count:
            break  # a scan could add no candidate
        unlisted, outside = _scan(source, hull, allowed)
        if target.size is None:
            # The hull only grows, so what was found about the unlisted points still holds.
            kept, hull = _grow(lift, kept, outside, allowed, source.n)
            growth = max(unlisted, hull.growths(outside.points).max(initial=0))
            if growth <= allowed or len(hull.facets) > _MOST_FACETS:
                return Coreset(kept.in_order(), _error(growth, is_round))
        else:
            # Start afresh, since the new points make others needless.
            candidates = Sample.join(
                [outside, kept, candidates[: 4 * _FIRST_CANDIDATES]]
            ).distinct()
            kept, hull = _grow(lift, candidates[:1], candidates, allowed, target.size)
    return Coreset(kept.in_order(), _error_of(source, is_round, kept))


def _error_of(source: Source, is_round: bool, subset: Sample) -> Error:
    """Prove the error of any subset, in one pass."""
    hull = _Hull(_Lift.of(source, is_round), subset.points)
    return _error(_scan(source, hull, np.inf)[0], is_round)


def _grow(
    lift: _Lift, kept: Sample, candidates: Sample, allowed: float, size: int
) -> tuple[Sample, _Hull]:
    """Add the points farthest outside, at most one for each facet at a time.

    It aims a little below what is allowed, since growth is measured from a point that moves.
    """
    while True:
        hull = _Hull(lift, kept.points)
        corners = kept[hull.corners] if len(hull.corners) else kept
        growths = hull.growths(candidates.points)
        order = np.argsort(-growths, kind="stable")[: np.count_nonzero(growths > 0.8 * allowed)]
        order = order[~np.isin(candidates.rows[order], kept.rows)]
        room = min(size - len(kept), 1 + len(kept) // 2)
        if not len(order) or not room or len(hull.facets) > _MOST_FACETS:
            return kept, hull
        firsts = hull.worst_per_facet(candidates.points[order])[:room]
        added = candidates[order[firsts]]
        kept, candidates = Sample.join([corners, added]), candidates[np.delete(order, firsts)]


def _scan(source: Source, hull: _Hull, allowed: float) -> tuple[float, Sample]:
    """List points that need more than the allowed growth, and find the most that others need."""
    most = max(_MOST_LISTED // source.chunk_count, 64)
    growths, outside = zip(*source.map(partial(_scan_chunk, hull, allowed, most)), strict=True)
    return max(growths), Sample.join(outside)


def _scan_chunk(hull: _Hull, allowed: float, most: int, chunk: Chunk) -> tuple[float, Sample]:
    rows = np.flatnonzero(chunk.weights)
    points = chunk.points if len(rows) == len(chunk.points) else chunk.points[rows]
    growths = hull.growths(points)
    listed = np.flatnonzero(growths > allowed)
    if len(listed) > most:
        order = listed[np.argsort(-growths[listed], kind="stable")]
        listed = np.union1d(order[:most], order[hull.worst_per_facet(points[order])])
    growths[listed] = 0
    return float(growths.max(initial=0)), chunk.take(rows[listed])


def _error(growth: float, is_round: bool) -> Error:
    excess = 2 * (growth + math.sqrt(growth * (1 + growth)) if is_round else growth)
    # Growth also magnifies the hull's thickening, so beyond tenfold nothing is claimed.
    return Error(1 - 1 / (1 + excess) if excess <= 9 else 1.0, is_proved=True)


def _growth_for(epsilon: float, is_round: bool) -> float:
    half = epsilon / (1 - epsilon) / 2 * (1 - 1e-9)
    return half**2 / (1 + 2 * half) if is_round else half
