"""An L∞ coreset for k-center: a subset that has a point within r of every input point.

Any shape's cost on it is then at most r too small. That cost is at least L, a lower bound on
the subset's own optimum, and the true cost is at least the fit's lower bound. So the error is
at most the lesser of r / (r + L) and r / lower.
"""

import math
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import MOST_POINTS, Coreset, Error, Target
from corefit.engine.coresets.maxima import covering_radius
from corefit.engine.kernels.extremes import cell_rows
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.kernels.worst import worst_rows
from corefit.engine.rounding import gamma, round_down
from corefit.engine.shapes.centers.bounds.packing import separated_points

_MOST_GREEDY_WORK = 1 << 28  # coordinates compared; beyond it a grid is used
_JUST_UNDER = 1 - 1e-9  # so that the error, once rounded, is still within epsilon


def net_coreset(
    source: Source, family: Family, fit: Fit, target: Target, rng: np.random.Generator
) -> Coreset | None:
    """Keep a point from each cell of a grid, or for a small size, farthest-first points.

    Returns None if the grid for an epsilon has too many cells.
    """
    lower, k = fit.lower.value, family.parts
    if target.epsilon is not None:
        radius = target.epsilon * lower * _JUST_UNDER or source.extent.coarsest_resolution
        found = _grid(source, radius, MOST_POINTS)
        if found is None or (lower == 0 and len(found) > k):
            return None
        return _coreset(found, radius if lower else covering_radius(source, found), family, lower)
    assert target.size is not None
    if 4 * target.size**2 * source.d <= _MOST_GREEDY_WORK:
        found = _greedy(source, target.size, rng)
        return _coreset(found, covering_radius(source, found), family, lower)
    radius = max(
        fit.cost * (k / target.size) ** (1 / source.d) / 2, source.extent.coarsest_resolution
    )
    while (found := _grid(source, radius, target.size)) is None:
        radius *= 1.2
    return _coreset(found, radius, family, lower)


def net_error(net: Sample, radius: float, family: Family, lower: float) -> Error:
    """Bound the error of points that cover the input within `radius`."""
    if radius == 0:
        return Error(0.0, is_proved=True)
    own_lower = separated_points(net, family.parts + 1)[1] / 2
    return Error(float(radius / max(radius + own_lower, lower)), is_proved=True)


def _coreset(sample: Sample, radius: float, family: Family, lower: float) -> Coreset:
    return Coreset(sample.in_order(), net_error(sample, radius, family, lower))


def _grid(source: Source, diameter: float, most: int) -> Sample | None:
    """Return one point from each cell, or None if there are more than `most` cells."""
    extent = source.extent
    # Rounding can move a point across a cell's wall by a few ulps of the box's size.
    side = round_down(diameter) / math.sqrt(source.d) - gamma(4) * extent.diagonal
    if side <= 1e-17 * extent.diagonal or side == 0:
        return None
    step = partial(_cells, extent.low, side, most)
    if len(step(source.chunk(0))) > most:  # most failures show in the first chunk
        return None
    found = Sample.join(source.map(step))
    found = found[step(Chunk(0, 0, found.points, found.weights)).rows]
    return found if len(found) <= most else None


def _cells(corner: Floats, side: float, most: int, chunk: Chunk) -> Sample:
    return chunk.take(cell_rows(chunk.points, chunk.weights, corner, side, most))


def _greedy(source: Source, size: int, rng: np.random.Generator) -> Sample:
    count = min(_MOST_GREEDY_WORK // (size * source.d), 16 * size + 4096)
    candidates = spread_sample(source, count, rng)
    for _ in range(0 if len(candidates) == source.extent.count else 2):
        net = candidates[farthest_first(candidates.points, size)[0]]
        candidates = Sample.join([net, *source.map(partial(_uncovered, net.points))])
    return source.take(candidates.rows[farthest_first(candidates.points, size)[0]])


def _uncovered(net: Matrix, chunk: Chunk) -> Sample:
    labels, squares = nearest_centers(chunk.points, net)
    return chunk.take(worst_rows(labels, squares, chunk.weights, len(net), 1))
