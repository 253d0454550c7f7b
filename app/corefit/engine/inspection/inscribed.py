"""The maximum inscribed circle: the largest empty circle whose centre is in the points' hull.

The best corner of the Voronoi cells of some witnesses is at least as good as any centre, so
constraint generation finds the global optimum. Scattered points that outline no one hole have none.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.fit import NO_BOUND, Bound, Solution
from corefit.engine.core.passes import scan_deviations
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.empty_circle import emptiest_center
from corefit.engine.kernels.simplex import linear_minimax
from corefit.engine.optimize.constraint_generation import generate_constraints, last
from corefit.engine.rounding import ULPS
from corefit.engine.shapes.round.pose import RoundPose

_MOST_WALLS = 48  # edges of the hull that the search runs into


@dataclass(frozen=True)
class Hole(Solution):
    """Its cost is minus its radius. `walls` are the normals of the hull's edges in its way."""

    center: Floats
    contacts: Rows
    walls: Matrix


class _ScatteredError(Exception):
    pass


def largest_hole(source: Source, witnesses: Sample, like: RoundPose) -> Hole | None:
    """`like` is any circle beside the points."""

    def scan(hole: Hole) -> tuple[Hole, Sample]:
        if len(witnesses) == source.n:
            return hole, witnesses[:0]
        found = like.at(hole.center, 0.0).scan(source)
        rows = [found.rows[found.deviations < -hole.cost - like.resolution]]
        for normal in hole.walls:  # the whole hull may reach farther than the witnesses'
            along, _ = scan_deviations(source, normal.__rmatmul__)
            rows.append(along.rows[along.deviations.argmax(0, keepdims=True)])
        nearest = replace(hole, cost=-float(found.deviations.min()))
        return nearest, source.take(np.unique(np.concatenate(rows)))

    try:
        return last(generate_constraints(witnesses, partial(_solve, source), scan, -np.inf))
    except _ScatteredError:
        return None


def _solve(source: Source, witnesses: Sample, _: Hole | None) -> tuple[Hole, Bound]:
    """Search a square, and cut it down to the hull's edges while the answer lies outside."""
    extent, points = source.extent, witnesses.points
    origin, scale = extent.middle, float((extent.high - extent.low).max()) / 2
    axes = np.array([(points[:, axis] - origin[axis]) / scale for axis in range(2)])
    mean, walls = axes.mean(axis=1), np.empty((0, 4))  # a normal and a point in each row
    while len(walls) < _MOST_WALLS:
        center, sites = emptiest_center(axes, walls)
        if not len(sites):
            break
        wall = _wall_before(axes[:, sites], mean, center)
        if wall is not None:  # the sites alone do not surround it
            wall = _wall_before(axes, mean, center)
        if wall is None:
            center = origin + center * scale
            radii = np.linalg.norm(points[sites] - center, axis=1)
            nearest, radius = np.argsort(radii, kind="stable")[:3], float(radii.min())
            nearest = nearest[radii[nearest] <= radius + 1e-12 * scale + extent.coarsest_resolution]
            return Hole(
                center, witnesses.rows[sites[nearest]], walls[:, :2], cost=-radius
            ), NO_BOUND
        walls = np.vstack([walls, wall])
    raise _ScatteredError


def _wall_before(axes: Matrix, inside: Floats, center: Floats) -> Floats | None:
    """Return the hull's edge that the ray from `inside` crosses before `center`, if it does."""
    length = math.hypot(*(center - inside))
    x, y = (center - inside) / length if length else (1.0, 0.0)
    frame = np.array([[x, y], [-y, x]])
    turned = frame @ (axes - center[:, None])
    (slope,), _, _ = linear_minimax(turned[1:], turned[0], np.array([1e12]))
    normal = np.array([1, slope]) / math.hypot(1, slope)
    heights = normal @ turned
    return None if heights.max() >= -ULPS else np.append(normal @ frame, axes[:, heights.argmax()])
