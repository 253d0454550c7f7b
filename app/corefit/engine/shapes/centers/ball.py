"""The smallest enclosing ball, or 1-center, exact in any dimension.

It minimizes max |point − centre| by constraint generation, and solves the witnesses by an
active-set method on the dual. Repeated, collinear and cospherical points are all fine; one point
gives radius 0.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Rows
from corefit.engine.core.fit import Bound, Fit, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.ball import ball_support
from corefit.engine.kernels.farthest import farthest_from
from corefit.engine.optimize.constraint_generation import generate_constraints, last
from corefit.engine.rounding import round_down

_FEW_POINTS = 4096  # solved whole, with no scan
_STRETCH_VALUES = 256  # coordinates that share one candidate
_SAME_RADIUS = 1e-13  # far within the precision that is promised for a cost


@dataclass(frozen=True)
class Ball:
    """`radius` reaches every point, and no ball below `lower` holds the rows in `support`."""

    center: Floats
    radius: float
    support: Rows
    lower: float


def smallest_ball(points: Matrix) -> Ball:
    """Enclose points in memory.

    Proved: for any shares that add up to 1, a ball around the points has radius² at least
    Σ share · |point − centre|², which is least at their weighted mean.
    """
    local = points - points[0]
    support, shares = ball_support(local)
    shares = shares / shares.sum()
    mean = shares @ local[support]
    variance = shares @ np.square(local[support] - mean).sum(axis=1)
    lower = round_down(np.sqrt(variance), points.shape[1] + len(support) + 8)  # its two sums
    center = points[0] + mean
    _, (square,) = farthest_from(points, np.ones(len(points)), center, len(points))
    return Ball(center, float(np.sqrt(square)), support[shares > 0], lower)


def enclose(source: Source, rng: np.random.Generator) -> Fit:
    """Enclose a source, typically in one pass or two.

    A scan lists the points beyond some distance from a trial centre. If that distance plus the
    move to their own ball's centre is within its radius, no other point can be outside it.
    """
    witnesses = spread_sample(source, _FEW_POINTS if source.n <= _FEW_POINTS else 512, rng)
    scanned, rest = witnesses.points.mean(axis=0), -np.inf
    if len(witnesses) < source.extent.count:
        listed, rest = _outermost(source, scanned)
        witnesses = Sample.join([listed, witnesses]).distinct()

    def solve(witnesses: Sample, _: Ball | None) -> tuple[Ball, Bound]:
        ball = smallest_ball(witnesses.points)
        return ball, Bound(ball.lower, "witness", np.sort(witnesses.rows[ball.support]))

    def scan(ball: Ball) -> tuple[Fit, Sample]:
        nonlocal scanned, rest
        listed, radius = witnesses[:0], ball.radius
        if rest + math.dist(scanned, ball.center) > radius * (1 + _SAME_RADIUS):
            scanned, (listed, rest) = ball.center, _outermost(source, ball.center)
            radius = float(np.linalg.norm(listed.points - scanned, axis=1).max())
        return Fit.of_one_part(ball.center[None], radius, source.extent), listed

    return last(generate_constraints(witnesses, solve, scan))


def ball_fit(source: Source, shape: Shape) -> Fit:
    """Cost one centre."""
    step = partial(_farthest, center=shape[0], stretch=_STRETCH_VALUES)
    radius = math.sqrt(max(squares.max() for _, squares in source.map(step)))
    return Fit.of_one_part(shape, radius, source.extent)


def _outermost(source: Source, center: Floats) -> tuple[Sample, float]:
    """Return the farthest point and others, and a distance that none of the rest exceeds."""
    stretch = max(_STRETCH_VALUES // source.d, 1)
    count = max((96 + 24 * min(source.d, 64)) // source.chunk_count, 4)
    step = partial(_outermost_of, center=center, stretch=stretch, count=count)
    listed, squares = zip(*source.map(step), strict=True)
    return Sample.join(listed), math.sqrt(max(*squares, 0))


def _outermost_of(chunk: Chunk, center: Floats, stretch: int, count: int) -> tuple[Sample, float]:
    rows, squares = _farthest(chunk, center, stretch)
    cut = max(len(rows) - count - 1, 0)
    order = np.argpartition(squares, cut)[cut:]
    # Any other point beyond the least of these shares a stretch with one of them.
    near = (order[:, None] * stretch + np.arange(stretch)).ravel()
    some = chunk.take(np.sort(near[near < len(chunk.points)]))
    with np.errstate(over="ignore"):  # weightless points can be anywhere
        offsets = some.points - center
        own = np.where(some.weights > 0, np.einsum("ij,ij->i", offsets, offsets), -1)
    least = float(squares[order[0]])
    is_listed = own > least
    is_listed[own.argmax()] = own.max() >= 0
    return some[is_listed], least


def _farthest(chunk: Chunk, center: Floats, stretch: int) -> tuple[Rows, Floats]:
    return farthest_from(chunk.points, chunk.weights, center, stretch)


def recentred(points: Matrix, centers: Shape, labels: Labels, parts: Labels) -> Shape:
    """Move the centres of some parts to the middles of their points' smallest balls."""
    centers = centers.copy()
    for part in np.unique(parts):
        centers[part] = smallest_ball(points[labels == part]).center
    return centers
