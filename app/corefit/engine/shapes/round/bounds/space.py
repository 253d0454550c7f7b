"""Carry the bound of a section over to all circles in space.

The points are first fitted as seen along the normal of their plane, and that section's
bound carries over in two ways.

- Any circle lies on a sphere centred in the plane, and to points in the plane that sphere is a
  circle of the plane. So flattening the points costs the bound no more than their heights.
- A rival's plane is nearly that of the points, and distance² = height² + deviation² in it. A
  slight tilt hardly changes the deviations, and no plane has lower heights than the best one.
"""

import math
from dataclasses import replace

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Bound, Objective
from corefit.engine.core.linalg import understated
from corefit.engine.core.passes import passed
from corefit.engine.core.source import Source
from corefit.engine.core.transfer import from_squares
from corefit.engine.rounding import FORMULA, LONG_SUM, TINY, gamma, round_down, round_up
from corefit.engine.shapes.round.bounds.moments import LiftedMoments, SublevelSet, covariances
from corefit.engine.shapes.round.pose import RoundPose


class Plane:
    """The points' heights above a section's plane, and what they do to the section's bound."""

    def __init__(self, source: Source, pose: RoundPose, objective: Objective) -> None:
        self.source, self.pose = source, pose
        self.power = np.inf if objective.is_max else objective.power
        sums, highest = zip(*passed(source, _heights, pose, objective.power), strict=True)
        self.highest = float(max(highest))
        self.is_flat = self.highest <= source.extent.coarsest_resolution
        lost = TINY * (source.extent.weight + source.n)  # more than a high power can underflow
        self.height = self._mean(self.highest if objective.is_max else sum(sums) + lost)
        self.rounding = gamma(4) * pose.size  # of a height, which is a sum of three products
        self.tilt_loss, self.least_height = np.inf, 0.0

    def confine(self, cost: float) -> None:
        """Bound the tilt and the heights of the circles that cost at most `cost`."""
        lifted, diagonal = LiftedMoments.of(self.source, self.pose, True), 2 * self.pose.size
        moments = understated(lifted.matrix[:4, :4], lifted.rounding)
        (least, next_least, _), directions = np.linalg.eigh(covariances(moments))
        typical = (
            round_up(self._mean(cost), LONG_SUM / min(self.power, 1)) + 2 * lifted.displacement
        )
        widest, tilt = diagonal + typical, np.inf
        for _ in range(8):  # a smaller tilt gives lower heights, and so a smaller tilt
            square = typical**2 * (widest / typical) ** max(2 - self.power, 0)
            if not least < square < next_least:
                break
            own = math.asin(min(math.hypot(*directions[:2, 0]), 1))
            tilt = own + math.asin(math.sqrt((square - least) / (next_least - least)))
            tilt += gamma(FORMULA)
            widest = min(widest, 2 * self.highest + tilt * diagonal + typical)
        if tilt < 1:  # turn about the anchor, which may be off the plane
            height = self.height + abs(self.pose.offset[2])
            self.tilt_loss = tilt * height + tilt**2 * diagonal / 2 + lifted.displacement
        height = max(math.sqrt(max(least, 0)) - lifted.displacement, 0)
        self.least_height = from_squares(height, widest, self.power)

    def in_space(self, bound: Bound) -> Bound:
        """Turn a bound over the section's circles into one over all circles. Powers from 1."""
        section = self._mean(bound.value)
        flattened = 0.0 if self.pose.is_fixed else section - self.height - self.rounding
        # Minkowski's inequality adds the two parts in squares up to power 2, and in powers above.
        parts = np.array([max(section - self.tilt_loss, 0), self.least_height]) / self.pose.size
        tilted = round_down(float(np.linalg.norm(parts, max(self.power, 2))) * self.pose.size)
        if self.power < np.inf:
            return self._sum(max(flattened, tilted), bound.method)
        return replace(bound, value=flattened) if flattened >= tilted else Bound(tilted, "moments")

    def below_power_one(self, cost: float) -> Bound:
        """There a mean has no triangle inequality, so go by way of least squares."""
        rivals = SublevelSet.around(self.source, self.pose, 2.0, self.pose.size)
        views = [rivals, rivals.recentred(self.source)] if self.pose.is_distant else [rivals]
        least = max(max(view.locate()[1] for view in views) - self.highest - self.rounding, 0)
        widest = 2 * self.pose.size + self._mean(cost)
        return self._sum(max(from_squares(least, widest, self.power), self.least_height), "moments")

    def _mean(self, cost: float) -> float:
        if self.power == np.inf:
            return cost
        return math.pow(cost / self.source.extent.weight, 1 / self.power)

    def _sum(self, mean: float, method: str) -> Bound:
        return Bound(round_down(self.source.extent.weight * mean ** max(self.power, 1)), method)


def _heights(points: Matrix, weights: Floats, pose: RoundPose, power: float) -> tuple[float, float]:
    heights = np.abs((points - pose.anchor) @ pose.frame[2] - pose.offset[2])
    return float(weights @ heights**power), float(heights.max(initial=0))
