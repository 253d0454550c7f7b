"""Fit the surface that most points lie on, with nearly half of them stray."""

import math
from contextlib import suppress

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix
from corefit.engine.inspection.geometry import Geometry, Zone
from corefit.errors import InvalidInput

MEDIAN_TO_SIGMA = 1.4826  # for normal noise

_DEEP = 0.01  # of the feature's size: farther off than any form error
_SAMPLE = 2000
_LEAST_GOOD_SHARE, _MISS_CHANCE = 0.55, 0.001
_FINALISTS, _REFITS = 3, 10


def robust_zone(geometry: Geometry, points: Matrix) -> Zone:
    """Fit the better half of the points.

    Least-median starts from a few points each, then the concentration steps of Rousseeuw and
    Van Driessen's least trimmed squares.
    """
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[:_SAMPLE]]
    size = min(geometry.unknowns + 1, len(sample))
    half = max((len(sample) + size) // 2, size)

    def spread(zone: Zone) -> float:
        return float(np.partition(np.abs(zone.deviations_of(sample)), half - 1)[half - 1])

    starts = [geometry.estimate(sample)]
    for _ in range(math.ceil(math.log(_MISS_CHANCE) / math.log1p(-(_LEAST_GOOD_SHARE**size)))):
        with suppress(InvalidInput):  # a few points may well define no shape
            starts.append(geometry.estimate(sample[rng.choice(len(sample), size, False)]))
    finalists = sorted(starts, key=spread)[:_FINALISTS]
    for at in range(len(finalists)):
        with suppress(InvalidInput):
            for _ in range(_REFITS // 2):
                nearest = np.argsort(np.abs(finalists[at].deviations_of(sample)))[:half]
                finalists[at] = geometry.estimate(sample[nearest])
    return min(finalists, key=spread)


def sturdy_zone(geometry: Geometry, points: Matrix) -> Zone:
    """Fit all the points, unless some lie so deep that they would pull the fit away."""
    zone = geometry.estimate(points)
    return robust_zone(geometry, points) if _has_deep_points(geometry, zone, points) else zone


def far_points(
    geometry: Geometry, points: Matrix, sigma: float, least_scale: float
) -> tuple[Zone, Flags]:
    """Mark the points beyond `sigma` robust deviations from a fit to the rest, if any is deep."""
    zone, is_far = sturdy_zone(geometry, points), np.zeros(len(points), np.bool_)
    if not _has_deep_points(geometry, zone, points):
        return zone, is_far
    for _ in range(_REFITS):
        distances: Floats = np.abs(zone.deviations_of(points))
        before = is_far
        is_far = distances > sigma * max(_scale(distances, geometry.unknowns), least_scale)
        if np.array_equal(before, is_far):
            break
        zone = geometry.least_squares(points[~is_far])
    return zone, is_far


def is_deep(deviations: Floats, size: float) -> Flags:
    return np.abs(deviations) > _DEEP * size


def _has_deep_points(geometry: Geometry, zone: Zone, points: Matrix) -> bool:
    return bool(is_deep(zone.deviations_of(points), geometry.size(zone, points)).any())


def _scale(distances: Floats, unknowns: int) -> float:
    """The median distance as a standard deviation, passing over those that any fit makes 0."""
    middle = min((len(distances) + unknowns) // 2, len(distances) - 1)
    return MEDIAN_TO_SIGMA * float(np.partition(distances, middle)[middle])
