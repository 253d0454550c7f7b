"""Distances and costs that are right to a relative 1e-9, and how much of a cost is rounding.

`Family.nearest` subtracts lengths as large as the input or the radius, so it loses the digits of
a distance far below those. Only such points are measured again, with `Family.residuals`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.source import Chunk, Source
from corefit.engine.rounding import ULPS

PRECISION = 1e-9  # relative, of every cost in an answer


def least_trusted(source: Source, family: Family, shape: Shape) -> float:
    """Return the distance from which `nearest` gives a point's cost to half of PRECISION."""
    error = family.distance_error(source.extent, shape)
    return error * max(family.objective.power, 1) / (PRECISION / 2)


def exact_nearest(
    family: Family, shape: Shape, trusted: float, points: Points
) -> tuple[Labels, Floats]:
    """Like `Family.nearest`, with the distances below `trusted` measured again."""
    labels, distances = family.nearest(points, shape)
    if len(rows := np.flatnonzero(distances < trusted)):
        labels[rows], residuals = family.residuals(points[rows].astype(np.float64), shape)
        distances[rows] = _lengths(residuals)
    return labels, distances


def exactly(source: Source, family: Family, fit: Fit) -> Fit:
    """Cost a fit again if rounding could have changed its cost. The bound is kept as it is."""
    objective, trusted = family.objective, least_trusted(source, family, fit.shape)
    # From power 1 up, Minkowski's inequality limits the error of the whole to that of a typical
    # distance. Below it, the few points that lie on the shape can hold most of the error.
    if not trusted or (objective.power >= 1 and typical_distance(source, family, fit) >= trusted):
        return fit
    tallies = source.map(partial(_exact_tally, family, fit.shape, trusted))
    return replace(family.fit_from(fit.shape, tallies), lower=fit.lower, stop=fit.stop)


def typical_distance(source: Source, family: Family, fit: Fit) -> float:
    """Return the distance at which all the points would cost as much as they do. Powers from 1."""
    if family.objective.is_max:
        return fit.cost
    return float((fit.cost / source.extent.weight) ** (1 / family.objective.power))


def rounding_share(source: Source, family: Family, shape: Shape) -> float:
    """Return the share of a shape's cost that goes if each point moves by its own rounding.

    A coordinate may move by a few ulps of itself or of its column's ordinary values. So a coarse
    column excuses only the distances along it, and an extreme row only its own. Takes a pass.
    """
    step = partial(_tallies_without_rounding, family, shape, column_resolution(source))
    whole, left = (
        family.fit_from(shape, list(tallies)).cost
        for tallies in zip(*source.map(step), strict=True)
    )
    return 1 - left / whole if whole else 1.0


def lies_on(source: Source, family: Family, shape: Shape) -> bool:
    """Whether every point reaches the shape within its own rounding. Takes a pass."""
    return all(source.map(partial(_lies_on, family, shape, column_resolution(source))))


def with_lengths(vectors: Matrix, lengths: Floats) -> Matrix:
    """Scale each vector to a signed length. One that is 0 is taken along the first axis."""
    vectors[~vectors.any(axis=1), 0] = 1
    vectors /= np.abs(vectors).max(axis=1, keepdims=True)  # so that no square underflows
    return np.asarray(vectors * (lengths / _lengths(vectors))[:, None])


def _exact_tally(family: Family, shape: Shape, trusted: float, chunk: Chunk) -> Matrix:
    labels, distances = exact_nearest(family, shape, trusted, chunk.points)
    return family.tally(labels, distances, chunk.weights)


def _tallies_without_rounding(
    family: Family, shape: Shape, resolution: Floats, chunk: Chunk
) -> tuple[Matrix, Matrix]:
    sample = chunk.positive()
    labels, distances, left = _less_rounding(family, shape, resolution, sample.points)
    cost = partial(family.tally, labels, weights=sample.weights)
    return cost(distances), cost(left)


def _lies_on(family: Family, shape: Shape, resolution: Floats, chunk: Chunk) -> bool:
    return not _less_rounding(family, shape, resolution, chunk.positive().points)[2].any()


def _less_rounding(
    family: Family, shape: Shape, resolution: Floats, points: Matrix
) -> tuple[Labels, Floats, Floats]:
    """Return each point's part and distance, and that distance less what rounding explains."""
    labels, residuals = family.residuals(points, shape)
    leeways = np.maximum(ULPS * np.abs(points), resolution)
    return labels, _lengths(residuals), family.beyond_leeways(shape, labels, residuals, leeways)


def _lengths(vectors: Matrix) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
