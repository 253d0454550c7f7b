"""The family of cones. A shape is [apex, axis, half angle in degrees].

The axis points into the opening, and the half angle is above 0 and at most 90°. Coplanar points
do not fix an axis, and are refused. Points on a cylinder get an apex millions of sizes away.
"""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal, localcontext
from functools import partial
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import SQUARES, Objective, Shape
from corefit.engine.core.linalg import frame_around
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.residuals import across_flat, heights_along
from corefit.engine.optimize.levenberg_marquardt import QUICK, levenberg_marquardt
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.cone import bound
from corefit.engine.shapes.cone.kernels import cone_equation
from corefit.engine.shapes.cone.pose import ConePose
from corefit.engine.shapes.cone.starts import cones_along, flat_cones
from corefit.engine.shapes.surfaces import axes, search
from corefit.engine.shapes.surfaces.family import Effort, Surface
from corefit.engine.shapes.surfaces.search import Found
from corefit.errors import InvalidInput

# How many starts come from the usual axes, the fine ones, trial apexes and random subsets.
_STARTS, _VALLEYS, _FLAT, _RANDOM = 3, 10, 4, 12
_SHIFTED, _SHIFT = 128, 0.2  # shifted starts times points, and the shift as a share of the size
_SUBSET = 12  # points: a few more than fix a quadric
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")


class Cone(Surface):
    name, least_points, span = "cone", 6, 3

    def __init__(self, d: int, objective: Objective) -> None:
        if d != 3:
            raise InvalidInput(f"a cone needs 3 columns, and got {d}", "wrong_dimension")
        super().__init__(d, objective)

    def pose_of(self, shape: Shape, anchor: Floats, size: float) -> ConePose:
        axis, angle = shape[3:6], math.radians(shape[6])
        along = float((anchor - shape[:3]) @ axis)
        center, distance = shape[:3] + along * axis, along * math.sin(angle)
        return ConePose(
            center=center,
            frame=frame_around(axis),
            angle=angle,
            distance=distance,
            anchor=anchor,
            size=size,
        )

    def shape_of(self, pose: Pose) -> Shape:
        assert isinstance(pose, ConePose)
        return np.array([*pose.apex, *(pose.frame[2] + 0.0), math.degrees(pose.angle)])

    def starts(self, sample: Sample, size: float) -> list[Pose]:
        few = search.few_of(sample)
        return cones_along(few, axes.usual_axes(few), size, lambda costs: costs.argsort()[:_STARTS])

    def random_starts(
        self, sample: Sample, pose: Pose, count: int, rng: np.random.Generator
    ) -> list[Pose]:
        """Take three from each subset, along the best of its telling axes."""
        poses: list[Pose] = []
        while len(poses) < count:
            some = sample[rng.integers(len(sample), size=_SUBSET)]
            poses += cones_along(
                some, axes.telling_axes(some), pose.size, lambda costs: costs.argsort()[:3]
            )
        return poses[:count]

    def rival_starts(
        self, few: Sample, pose: Pose, power: float, rng: np.random.Generator
    ) -> list[Pose]:
        """On an arc the cost has long curved valleys, which least squares follows fastest."""
        poses = cones_along(few, axes.telling_axes(few), pose.size, np.argsort)
        poses += flat_cones(few, pose.size, max(_FLAT, 256 // len(few)))  # few points, many minima
        poses += cones_along(
            few, axes.fine_axes(few, rng), pose.size, partial(axes.valleys, _VALLEYS)
        )
        # Few points leave other minima close by, with the apex a little to one side.
        shifts = _SHIFT * pose.size * rng.normal(size=(_SHIFTED // len(few), 2))
        poses += [pose.stepped(np.append(shift, np.zeros(4))) for shift in shifts]
        poses = [levenberg_marquardt(few, own, 2.0, QUICK).pose for own in poses]
        return poses + self.random_starts(few, pose, _RANDOM, rng)

    def may_have_rivals(self, sample: Sample, pose: Pose, typical: float = 0.0) -> bool:
        assert isinstance(pose, ConePose)
        few = search.few_of(sample)
        rms = math.sqrt(search.cost_on(sample, pose, SQUARES) / sample.weights.sum())
        return not bound.confines_rivals(few, pose, max(rms, typical))

    def prove(self, source: Source, found: Found, effort: Effort | None = None) -> Iterator[Found]:
        yield found.bounded(bound.quadric_bound(source, found, self.objective))

    def exact_deviations(self, points: Matrix, shape: Shape) -> Floats:
        """In front of the apex, ρ·cos − z·sin is (ρ²·cos² − z²·sin²) / (ρ·cos + z·sin)."""
        apex, axis, angle = shape[:3], shape[3:6], math.radians(shape[6])
        sine, cosine = math.sin(angle), math.sin(math.radians(90 - shape[6]))
        rho, z = (
            across_flat(points, np.array([apex, axis]), 0.0)[1],
            heights_along(points, apex, axis),
        )
        deviations = np.where(
            rho * sine + z * cosine < 0, np.hypot(rho, z), rho * cosine - z * sine
        )
        values = cone_equation(points, apex, axis, _squared_cosine(shape[6], axis))
        np.divide(values, rho * cosine + z * sine, out=deviations, where=z * sine > 0)
        return deviations

    def rescaled(self, shape: Shape, factor: float) -> Shape:
        return np.append(shape[:3] * factor, shape[3:])

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        apex, axis, angle = shape[:3].tolist(), shape[3:6].tolist(), float(shape[6])
        return {"type": self.name, "apex": apex, "axis": axis, "half_angle_degrees": angle}

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        apex, axis = self.point_from(fields, "apex"), self.direction_from(fields, "axis")
        return np.array([*apex, *axis, fields["half_angle_degrees"]])


def _squared_cosine(degrees: float, axis: Floats) -> Floats:
    """Return cos² times |axis|², which is not quite 1, as three floats that add up to it."""
    with localcontext(prec=60):
        rest, words = (90 - Decimal(degrees)) * _PI / 180, []
        term = cosine = rest
        for order in range(2, 60, 2):  # the sine's series, which ends far below 1e-60
            term *= -rest * rest / (order * (order + 1))
            cosine += term
        left = cosine * cosine * sum(Decimal(entry) ** 2 for entry in axis)
        for _ in range(3):
            words.append(float(left))
            left -= Decimal(words[-1])
    return np.array(words)
