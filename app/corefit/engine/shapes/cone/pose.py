"""A cone as the solvers see it, in the parameters of Shakarji (1998).

They place it by a point of the axis among the points, and that point's distance from the surface.
Unlike the apex, both stay near the points as the cone comes close to a cylinder.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.linalg import frame_around
from corefit.engine.optimize.pose import FARTHEST, Pose
from corefit.engine.rounding import EPS
from corefit.engine.shapes.cone.kernels import cone_expansion


@dataclass(frozen=True, kw_only=True)
class ConePose(Pose):
    """`center` lies on the axis, `distance` inside the surface. The axis is `frame[2]`."""

    parameters = ("center", "center", "axis", "axis", "angle", "distance")
    center: Floats
    frame: Matrix
    angle: float  # between the axis and the surface, above 0 and up to a right angle
    distance: float

    @staticmethod
    def of(
        center: Floats, axis: Floats, angle: float, distance: float, anchor: Floats, size: float
    ) -> "ConePose":
        """Take any angle and any point of the axis, and bring them into range."""
        angle = math.remainder(angle, math.tau)
        if abs(angle) > math.pi / 2:  # through a plane, to a cone that opens the other way
            angle, distance = angle - math.copysign(math.pi, angle), -distance
        frame, angle = frame_around(axis if angle >= 0 else -axis), abs(angle)
        along = float((anchor - center) @ frame[2])
        center, distance = center + along * frame[2], distance + along * math.sin(angle)
        # A cylinder has no apex, so the least angle puts one far away.
        angle = max(angle, min(max(abs(distance) / size, 1 / FARTHEST) / FARTHEST, 1.0))
        return ConePose(
            center=center, frame=frame, angle=angle, distance=distance, anchor=anchor, size=size
        )

    @property
    def apex(self) -> Floats:
        apex: Floats = self.center - self.distance / math.sin(self.angle) * self.frame[2]
        return apex

    @property
    def resolution(self) -> float:
        return EPS * (math.hypot(*self.center) + abs(self.distance) + self.size)

    def expansion(self, points: Matrix) -> Matrix:
        sine, cosine = math.sin(self.angle), math.cos(self.angle)
        return cone_expansion(points, self.center, self.frame, sine, cosine, self.distance)

    def stepped(self, step: Floats) -> "ConePose":
        center, axis = (
            self.center + step[:2] @ self.frame[:2],
            self.frame[2] + step[2:4] @ self.frame[:2],
        )
        angle, distance = self.angle + float(step[4]), self.distance + float(step[5])
        return replace(
            self.of(center, axis, angle, distance, self.anchor, self.size), held=self.held
        )

    def scaled(self, factor: float) -> Self:
        center, anchor, size = self.center * factor, self.anchor * factor, self.size * factor
        return replace(
            self, center=center, anchor=anchor, size=size, distance=self.distance * factor
        )
