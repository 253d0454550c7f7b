"""Branch and bound over every centre, distant ones included, for powers from 1 and for max.

`kernels/round_boxes.py` has the charts and the bound in one box, from which the radius drops out.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.passes import passed
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.round_boxes import EFFECTS, LOWER, MIDDLE_COST, NEAR, bound_boxes
from corefit.engine.optimize.branch_and_bound import Frontier, bisected, sides_of
from corefit.engine.optimize.pose import FARTHEST
from corefit.engine.rounding import EPS, LONG_SUM, gamma
from corefit.engine.shapes.round.pose import RoundPose

_ROUND_WORK = 1 << 21  # points times boxes, in a round of a long search
_BOX_WORK = 100  # what a box costs by itself, in points
_MOST_SIDES = 1 << 22  # of all the open boxes
_FEW_GROUPS = 1024  # so few points are not worth grouping
MOST_POINTS = 1 << 20  # in memory at once


@dataclass(frozen=True)
class Groups:
    """Points that each stand for a group with that mean, weight and variance."""

    points: Matrix
    weights: Floats
    variances: Floats
    displacement: float = 0.0  # how far rounding may have moved the means

    @staticmethod
    def single(sample: Sample) -> "Groups":
        return Groups(sample.points, sample.weights, np.zeros(len(sample)))

    @cached_property
    def spread(self) -> float:
        return math.sqrt(np.average(self.variances, weights=self.weights))


def ever_finer(source: Source) -> Iterator[Groups]:
    """Yield the points grouped on ever finer grids, for as long as that saves much."""
    extent, cell = source.extent, source.extent.diagonal / 16
    while extent.count > _FEW_GROUPS and source.d <= 3 and cell > extent.diagonal / 2**20:
        parts = passed(source, _cell_sums, extent.low, cell)
        keys, sums = _merged(*map(np.concatenate, zip(*parts, strict=True)))
        if len(keys) > min(extent.count / 2, MOST_POINTS):
            return
        weights, means = sums[:, 0].copy(), sums[:, 2:] / sums[:, :1]
        # Offsets are within a cell, and the sums of their three squares cancel.
        variances = sums[:, 1] / weights - np.square(means).sum(axis=1)
        variances += gamma(12 * LONG_SUM) * cell**2
        corners = keys[:, None] >> 21 * np.arange(source.d) & (1 << 21) - 1
        points = np.clip(extent.low + (corners * cell + means), extent.low, extent.high)
        yield Groups(
            points, weights, variances, extent.coarsest_resolution + gamma(4 * LONG_SUM) * cell
        )
        cell /= 2


class Boxes:
    """Boxes that cover all shapes, each with a lower bound on its shapes' mean deviation.

    The points may change from round to round, as long as they never cost more than the input.
    """

    angles: ClassVar[tuple[float, ...]] = ()  # half the range of each that turns an axis

    def __init__(self, source: Source, pose: RoundPose, power: float, typical: float) -> None:
        self.source, self.pose, self.power = source, pose, power
        self.origin, self.scale = (
            source.extent.middle,
            pose.size + source.extent.coarsest_resolution,
        )
        self.work = 0
        self.has_outgrown = False  # whether the boxes now need finer groups more than splitting
        self._groups: Groups | None = None
        self._due = 0  # boxes to bound before the weakest ones show what these groups can do
        m = pose.across
        if pose.is_fixed:  # some point is within `typical` of a rival, so its centre is near
            sides = np.full((1, m), 1.01 + 1.01 * (pose.radius + typical) / self.scale)
        else:
            sides = np.vstack([np.full(m, 2.0), 1 - np.eye(m) / 2])
        halves = np.hstack([sides, np.tile(self.angles, (len(sides), 1))])
        boxes = np.column_stack([NEAR + np.arange(len(sides)), 0 * halves, halves, halves])
        self.frontier = Frontier(
            boxes, np.zeros(len(boxes)) - np.inf, _MOST_SIDES / halves.shape[1]
        )

    def refine(self, groups: Groups, enough: float) -> tuple[RoundPose, float]:
        """Split the weakest boxes, and close those whose bound is `enough`.

        Returns the best shape at a new box's middle, and the mean deviation of the groups from it.
        """
        size, frontier = len(groups.points) + _BOX_WORK, self.frontier
        most = max(min(_ROUND_WORK, max(self.work // 4, 128 * size)) // (4 * size), 1)
        if groups is not self._groups:
            self._groups, self._due = groups, 4 * len(frontier.bounds)
        frontier.branch(partial(self._split, groups), most)
        frontier.prune(enough, sides_of(frontier.boxes)[1].max(axis=1) <= EPS)
        return self._best

    def _split(self, groups: Groups, boxes: Matrix, bounds: Floats) -> tuple[Matrix, Floats]:
        boxes = bisected(boxes, 2)
        (middles, halves, effects), charts = sides_of(boxes), boxes[:, 0].astype(np.int64)
        found = self._bound(groups, charts, middles, halves)
        effects[:] = found[:, EFFECTS]
        self.work += (len(groups.points) + _BOX_WORK) * len(boxes)
        self._due -= len(boxes)
        is_small = effects.sum(axis=1).mean() * self.scale < groups.spread / 4
        self.has_outgrown = is_small and self._due <= 0
        best = found[:, MIDDLE_COST].argmin()
        pose = self._pose_at(charts[best], middles[best], groups)
        self._best = pose, float(found[best, MIDDLE_COST] * self.scale)
        return boxes, np.fmax(
            np.tile(bounds, 4), found[:, LOWER] * self.scale - groups.displacement
        )

    def _bound(self, groups: Groups, charts: Rows, middles: Matrix, halves: Matrix) -> Matrix:
        seen = np.ascontiguousarray(self._view @ ((groups.points - self.origin) / self.scale).T)
        shares, variances = groups.weights / groups.weights.sum(), groups.variances / self.scale**2
        radius = self.pose.radius / self.scale if self.pose.is_fixed else -1.0
        bound = partial(bound_boxes, seen, shares, variances, self.power, radius)
        step = max(_ROUND_WORK // 64 // (len(shares) + _BOX_WORK), len(charts) // 4, 1)
        pieces = [slice(start, start + step) for start in range(0, len(charts), step)]
        return np.vstack(
            self.source.each(lambda rows: bound(charts[rows], middles[rows], halves[rows]), pieces)
        )

    @property
    def _view(self) -> Matrix:
        """The directions of the boxes' coordinates, as rows."""
        return self.pose.frame[: self.pose.across] if self.source.d == 3 else np.eye(self.source.d)

    def _placed(self, center: Floats, angles: Floats) -> tuple[Floats, Floats | None]:
        """Turn a centre in a box's coordinates into the input's, with any axis."""
        return center @ self._view, None

    def _pose_at(self, chart: int, middle: Floats, groups: Groups) -> RoundPose:
        center, angles = middle[: self.pose.across].copy(), middle[self.pose.across :]
        if chart != NEAR:
            curvature, center[chart] = center[chart], 1.0
            center /= math.copysign(max(abs(curvature), 1 / FARTHEST), curvature)
        center, axis = self._placed(center, angles)
        pose = self.pose.at(self.origin + center * self.scale, 0.0, axis)
        radii = pose.deviations(groups.points) + pose.radius
        if self.power == np.inf:
            return pose.at(pose.center, (radii.min() + radii.max()) / 2)
        return pose.at(pose.center, np.average(radii, weights=groups.weights))


def _cell_sums(points: Matrix, weights: Floats, low: Floats, cell: float) -> tuple[Rows, Matrix]:
    """For each occupied cell, sum 1, the squared offset from its corner, and the offset."""
    corners = ((points - low) / cell).astype(np.int64)
    offsets = points - low - corners * cell
    terms = np.column_stack([np.ones(len(points)), np.square(offsets).sum(axis=1), offsets])
    return _merged(corners @ (1 << 21 * np.arange(len(low))), terms * weights[:, None])


def _merged(keys: Rows, terms: Matrix) -> tuple[Rows, Matrix]:
    keys, places = np.unique(keys, return_inverse=True)
    return keys, np.column_stack([np.bincount(places, column) for column in terms.T])
