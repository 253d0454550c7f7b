"""A round shape as the solvers see it: a centre, a radius and, in 3-D, a frame."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Rows
from corefit.engine.core.linalg import frame_around
from corefit.engine.core.passes import Extremes, stretch_for
from corefit.engine.core.source import Chunk, Source
from corefit.engine.kernels.round import (
    round_deviations,
    round_expansion,
    round_extremes,
    round_normal_sums,
)
from corefit.engine.optimize.pose import FARTHEST, Pose
from corefit.engine.rounding import EPS


@dataclass(frozen=True, kw_only=True)
class RoundPose(Pose):
    """`frame` has orthonormal rows, and the last is the axis. Outside 3-D it is empty.

    The parameters begin with the centre's, across any axis, and end with the radius.
    """

    kind: ClassVar[int]  # of `kernels.round_blocks`
    center: Floats
    radius: float
    frame: Matrix

    @abstractmethod
    def _placed(self, shift: Floats, step: Floats) -> tuple[Floats, Matrix]:
        """Return the centre and the frame after a step that shifts the centre across the axis."""

    @property
    def across(self) -> int:
        """The number of directions in which a point's distance from the centre is measured."""
        return self.parameters.count("center")

    @property
    def is_fixed(self) -> bool:
        return "radius" in self.held

    @property
    def resolution(self) -> float:
        return EPS * (math.hypot(*self.center) + self.radius + self.size)

    @cached_property
    def offset(self) -> Floats:
        """The centre as seen from the anchor, in the frame."""
        return self.frame @ (self.center - self.anchor)

    @cached_property
    def distance(self) -> float:
        return math.hypot(*self.offset[: self.across])

    @property
    def is_distant(self) -> bool:
        """Whether the points are on a short arc, where steps change curvature and not radius."""
        if self.held or math.dist(self.center.tolist(), self.anchor.tolist()) <= 2 * self.size:
            return False  # as usual, and known without the frame
        return self.distance > 2 * self.size

    @property
    def lean(self) -> Floats:
        """The direction from a distant centre to the points, or else 0."""
        return self.offset * (-1 / self.distance) if self.is_distant else np.zeros(len(self.center))

    @cached_property
    def packed(self) -> Floats:
        head = self.kind, len(self.parameters), self.radius
        return np.concatenate([head, self.center, self.lean, self.frame.ravel()])

    def packed_like(self, centers: Matrix, radii: Floats, frames: Cube | None) -> Matrix:
        """Pack many shapes of this kind, a row for each and with no lean."""
        count, d = centers.shape
        heads = np.tile([self.kind, len(self.parameters)], (count, 1))
        turns = np.tile(self.frame.ravel(), (count, 1)) if frames is None else frames.reshape(-1, 9)
        return np.column_stack([heads, radii, centers, np.zeros((count, d)), turns])

    def deviations(self, points: Matrix) -> Floats:
        return round_deviations(points, self.packed)

    def scan(self, source: Source) -> Extremes:
        parts = source.map(partial(_scan_chunk, self.packed, stretch_for(source)))
        return Extremes(*map(np.concatenate, zip(*parts, strict=True)))

    def expansion(self, points: Matrix) -> Matrix:
        return round_expansion(points, self.packed)

    def normal_sums(
        self, points: Matrix, weights: Floats, power: float, smoothing: float
    ) -> tuple[Matrix, Matrix]:
        return round_normal_sums(points, weights, self.packed, power, smoothing)

    def step_scales(self) -> Floats:
        scales = super().step_scales()
        if self.is_distant:
            scales[: self.across] = (self.distance / self.size) ** 2
        return scales

    def stepped(self, step: Floats) -> Self:
        """On a short arc a step is straight in curvature, and so can pass a flat."""
        shift, radius = step[: self.across], self.radius + float(step[-1])
        if self.is_distant:
            offset = self.offset[: self.across]
            outward = offset / self.distance
            along = float(outward @ shift)
            curvature = (1 - along / self.distance) / self.distance
            distance = math.copysign(1 / max(abs(curvature), 1 / (FARTHEST * self.size)), curvature)
            heading = offset + (shift - along * outward)
            shift = heading * (distance / math.hypot(*heading)) - offset
            radius += distance - self.distance
        center, frame = self._placed(shift, step)
        return replace(self, center=center, radius=abs(radius), frame=frame)

    def scaled(self, factor: float) -> Self:
        center, anchor = self.center * factor, self.anchor * factor
        return replace(
            self, center=center, radius=self.radius * factor, anchor=anchor, size=self.size * factor
        )

    def at(self, center: Floats, radius: float, axis: Floats | None = None) -> Self:
        """Return another shape of this kind beside the same points."""
        frame = self.frame if axis is None else frame_around(axis)
        radius = self.radius if self.is_fixed else float(radius)
        return replace(self, center=self._level(center, frame), radius=radius, frame=frame)

    def _level(self, center: Floats, frame: Matrix) -> Floats:
        """Choose the centre's place along the axis, where that is no parameter."""
        return center

    def _tilted(self, step: Floats) -> Matrix:
        """Return the frame after a step whose third and fourth parameters tilt the axis."""
        return frame_around(self.frame[2] + step[2:4] @ self.frame[:2])


def _scan_chunk(pose: Floats, stretch: int, chunk: Chunk) -> tuple[Rows, Floats]:
    points = chunk.points.astype(np.float64, copy=False)
    rows, deviations = round_extremes(points, chunk.weights, pose, stretch)
    return chunk.start + rows, deviations
