"""Spheres in two or more dimensions, and so circles in the plane.

A point's deviation is |point − centre| − radius. Points in a flat of fewer dimensions define no
sphere, and are refused.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Objective, Shape
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.round_blocks import SPHERE
from corefit.engine.rounding import gamma
from corefit.engine.shapes.round.coresets import SphereConstructions
from corefit.engine.shapes.round.family import Round
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.surfaces.search import Found, mean_of
from corefit.errors import InvalidInput


@dataclass(frozen=True, kw_only=True)
class SpherePose(RoundPose):
    kind = SPHERE

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("center",) * len(self.center) + ("radius",)

    @cached_property
    def offset(self) -> Floats:
        return self.center - self.anchor

    def _placed(self, shift: Floats, step: Floats) -> tuple[Floats, Matrix]:
        return self.center + shift, self.frame


class Sphere(Round):
    name, pose_type, runners = "sphere", SpherePose, 6

    def __init__(self, d: int, objective: Objective, radius: float | None = None) -> None:
        if d < 2:
            raise InvalidInput(f"a sphere needs 2 or more columns, and got {d}", "wrong_dimension")
        super().__init__(d, objective, radius)

    def blank_pose(self, sample: Sample, size: float) -> RoundPose:
        mean = mean_of(sample)
        return self.pose_of(np.append(mean, self.radius or 0.0), mean, size)

    def distance_error(self, extent: Extent, shape: Shape) -> float:
        # A root halves the d + 2 roundings of a sum of squares, and one more subtracts the radius.
        return gamma(self.d / 4 + 1) * extent.farthest_from(shape[: self.d])

    @property
    def coresets(self) -> Constructions:
        return SphereConstructions(self)

    def _confirmed(self, source: Source, found: Found, rng: np.random.Generator) -> Found:
        is_exhaustive = self.objective.is_max and self.d == 2  # the proof will visit every zone
        return found if is_exhaustive else super()._confirmed(source, found, rng)
