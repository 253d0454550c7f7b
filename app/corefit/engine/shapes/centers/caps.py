"""The smallest cap that holds points of a sphere which no hemisphere holds.

Its center is opposite that of the largest empty cap, and an empty cap is cut off by a facet of the
points' convex hull (Brown 1979). So the facet nearest to the origin gives the optimum. A hull is
too large above four dimensions, where the result is a local minimum. Points in a hyperplane
through the origin give that hyperplane's normal.
"""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import ConvexHull
from scipy.special import logsumexp, softmax

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.optimize.constraint_generation import generate_constraints, last, scan_farthest

_MAX_HULL_DIMENSION = 4
_SAMPLE_SIZE_3D = 20_000  # points; on a full sphere they leave gaps of under 3°
_SAMPLE_SIZE = 4096  # in more dimensions
_MAX_SCANS = 12
_POINTS_PER_SCAN = 256
_SHARPNESSES = (10.0, 100.0, 1000.0)  # of the smooth maximum; each starts from the last's minimum
_START_AXES = 4


def fit_large_cap(source: Source, family: Family, radius: float, rng: np.random.Generator) -> Fit:
    """Return one center on the sphere of `radius`, by constraint generation. It has no bound."""

    def solve_witnesses(witnesses: Sample, _: Shape | None) -> tuple[Shape, Bound]:
        direction = _find_empty_direction(witnesses.points / radius)
        return -radius * direction[None] / np.linalg.norm(direction), NO_BOUND

    sample = spread_sample(source, _SAMPLE_SIZE_3D if source.d <= 3 else _SAMPLE_SIZE, rng)
    scan = partial(scan_farthest, source, family, _POINTS_PER_SCAN)
    return last(generate_constraints(sample, solve_witnesses, scan, rounds=_MAX_SCANS))


def _find_empty_direction(points: Matrix) -> Floats:
    """Return a direction that minimizes the largest projection of the unit `points` on it."""
    count, d = points.shape
    values, axes = np.linalg.eigh(points.T @ points)
    if count <= d or d == 1 or values[0] <= 1e-14 * values[-1]:
        return np.asarray(axes[:, 0])
    if d <= _MAX_HULL_DIMENSION:
        facets = ConvexHull(points, qhull_options="QJ").equations  # normals, then −distances
        return np.asarray(facets[facets[:, -1].argmax(), :-1])
    thinnest_axes = axes.T[:_START_AXES]
    minima = [_descend_direction(points, start) for start in (*thinnest_axes, *-thinnest_axes)]
    return min(minima, key=lambda direction: float((points @ direction).max()))


def _descend_direction(points: Matrix, direction: Floats) -> Floats:
    def compute_objective(vector: Floats, sharpness: float) -> tuple[float, Floats]:
        norm = np.linalg.norm(vector)
        scores = points @ vector * (sharpness / norm)
        gradient = softmax(scores) @ points
        tangent = gradient - vector * (gradient @ vector) / norm**2
        return float(logsumexp(scores)) / sharpness, tangent / norm

    for sharpness in _SHARPNESSES:
        options = {"maxiter": 30}
        direction = minimize(
            compute_objective, direction, (sharpness,), "L-BFGS-B", True, options=options
        ).x
        direction /= np.linalg.norm(direction)
    return direction
