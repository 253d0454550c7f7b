"""Circles in the plane or in space. Collinear points are refused.

In space, a point's distance is to the curve, √((ρ − radius)² + height²), and has no sign. The
search and the bound begin with the section: the circle that is seen along the plane's normal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix
from corefit.engine.core.fit import Objective, Shape
from corefit.engine.core.leeways import outside_box
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.residuals import heights_along
from corefit.engine.kernels.round_blocks import RING, SECTION
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.round import starts
from corefit.engine.shapes.round.bounds.space import Plane
from corefit.engine.shapes.round.coresets import RoundConstructions
from corefit.engine.shapes.round.family import Axial, Round
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.round.sphere import Sphere
from corefit.engine.shapes.surfaces import axes, multistart, search
from corefit.engine.shapes.surfaces.family import Effort
from corefit.engine.shapes.surfaces.search import Found
from corefit.errors import InvalidInput

_LOOSE = Effort(1e-3, 5e6)  # off a plane, the way into space loses more than that gap


def circles(d: int, objective: Objective, radius: float | None = None) -> Round:
    if d not in (2, 3):
        raise InvalidInput(f"a circle needs 2 or 3 columns, and got {d}", "wrong_dimension")
    return Circle(d, objective, radius) if d == 2 else Ring(objective, radius)


class Circle(Sphere):
    name = "circle"


@dataclass(frozen=True, kw_only=True)
class SectionPose(RoundPose):
    """Its plane stays as it is, and heights above that do not count."""

    kind = SECTION
    parameters = ("center", "center", "radius")

    def _placed(self, shift: Floats, step: Floats) -> tuple[Floats, Matrix]:
        return self.center + shift @ self.frame[:2], self.frame

    def _level(self, center: Floats, frame: Matrix) -> Floats:
        return np.asarray(center - ((center - self.center) @ frame[2]) * frame[2])


@dataclass(frozen=True, kw_only=True)
class RingPose(RoundPose):
    kind = RING
    parameters = ("center", "center", "axis", "axis", "height", "radius")
    scan = Pose.scan  # a ring's distances do not rise with ρ alone
    is_distant = False

    def _placed(self, shift: Floats, step: Floats) -> tuple[Floats, Matrix]:
        return self.center + shift @ self.frame[:2] + step[4] * self.frame[2], self._tilted(step)


class Section(Axial):
    """Circles that are seen along the normal of the points' least-squares plane."""

    name, axis_field = "circle", "normal"
    pose_type: ClassVar[type[RoundPose]] = SectionPose

    def __init__(self, objective: Objective, radius: float | None = None) -> None:
        super().__init__(3, objective, radius)
        self.span, self.least_points = 2, 3

    def blank_pose(self, sample: Sample, size: float) -> RoundPose:
        mean = search.mean_of(sample)
        # Heavy points must not push the others, which may alone fix the plane, below rounding.
        roots = np.sqrt(np.maximum(sample.weights / sample.weights.max(), 1e-6))
        normal = np.linalg.svd((sample.points - mean) * roots[:, None], len(sample) < 3)[2][-1]
        return self.pose_of(np.array([*mean, *normal, self.radius or 0.0]), mean, size)

    def subset_frames(
        self, points: Matrix, subsets: Cube, blank: RoundPose, rng: np.random.Generator
    ) -> Cube:
        return np.tile(blank.frame, (len(subsets), 1, 1))

    @property
    def coresets(self) -> Constructions:
        return RoundConstructions(self)


class Ring(Section):
    """Circles in space."""

    pose_type = RingPose

    def subset_frames(
        self, points: Matrix, subsets: Cube, blank: RoundPose, rng: np.random.Generator
    ) -> Cube:
        return axes.frames_or_random(starts.normals_of(subsets), points, rng)

    def find(self, source: Source, rng: np.random.Generator) -> Found:
        section = Section(self.objective, self.radius).find(source, rng)
        ring, sample = self._ring(source, section), section.sample
        if Plane(source, _as(SectionPose, section.pose), self.objective).is_flat:
            return ring
        pose = ring.pose
        if self.may_have_rivals(sample, pose):
            pose = multistart.escaped(self, sample, pose, rng)
        return self._confirmed(source, search.finished(source, sample, pose, self.objective), rng)

    def prove(self, source: Source, found: Found, effort: Effort | None = None) -> Iterator[Found]:
        first = search.polished(source, found.sample, _as(SectionPose, found.pose), self.objective)
        plane, seen = Plane(source, _as(SectionPose, first.pose), self.objective), first.pose
        if not plane.is_flat:
            plane.confine(found.cost)
            effort = effort or _LOOSE
        if self.objective.power < 1:
            yield found.bounded(plane.below_power_one(found.cost))
            return
        for section in super().prove(source, first, effort):
            if section.pose is not seen:
                seen, found = section.pose, found.or_better(self._ring(source, section))
            yield (found := found.bounded(plane.in_space(section.lower)))

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        labels, across = super().residuals(points, shape)
        return labels, across + heights_along(points, shape[:3], shape[3:6])[:, None] * shape[3:6]

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        return outside_box(residuals, leeways)

    def _ring(self, source: Source, section: Found) -> Found:
        pose = _as(RingPose, section.pose)
        return Found(pose, section.sample, cost=search.cost_of(source, pose, self.objective))


def _as(kind: type[RoundPose], pose: Pose) -> RoundPose:
    """View the same circle with other parameters."""
    return kind(**{field.name: getattr(pose, field.name) for field in fields(pose)})
