"""Cylinders, which have no ends. A shape is [point on the axis, axis, radius].

A point's deviation is its distance from the axis, less the radius. Coplanar points do not fix an
axis, and are refused.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.fit import SQUARES, Objective, Shape
from corefit.engine.core.linalg import frames_around
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.round_blocks import CYLINDER
from corefit.engine.optimize.levenberg_marquardt import QUICK, levenberg_marquardt
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.round import starts
from corefit.engine.shapes.round.adversary import AxialAdversary
from corefit.engine.shapes.round.bounds.axes import AxisSublevelSet, CylinderProof
from corefit.engine.shapes.round.coresets import RoundConstructions
from corefit.engine.shapes.round.family import Axial
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.surfaces import axes, search
from corefit.engine.shapes.surfaces.coresets import drawn_in, of_unit_spread
from corefit.errors import InvalidInput

_VALLEYS = 10  # of the algebraic cost over the axes, which race


@dataclass(frozen=True, kw_only=True)
class CylinderPose(RoundPose):
    """Its centre is level with its anchor."""

    kind = CYLINDER
    parameters = ("center", "center", "axis", "axis", "radius")

    def _placed(self, shift: Floats, step: Floats) -> tuple[Floats, Matrix]:
        """Turn about the anchor, so that a distant axis keeps its distance."""
        frame, arm = self._tilted(step), (self.offset[:2] + shift) @ self.frame[:2]
        level = arm - (arm @ frame[2]) * frame[2]
        return self.anchor + level * (math.hypot(*arm) / (math.hypot(*level) or 1)), frame

    def _level(self, center: Floats, frame: Matrix) -> Floats:
        return np.asarray(center - ((center - self.anchor) @ frame[2]) * frame[2])


class Cylinder(Axial):
    """With a `nominal` axis, only the minimum nearest to it is sought."""

    name, center_field, axis_field = "cylinder", "point", "axis"
    pose_type, proof_type, subsets = CylinderPose, CylinderProof, 768

    def __init__(
        self,
        d: int,
        objective: Objective,
        radius: float | None = None,
        nominal: Floats | None = None,
    ) -> None:
        if d != 3:
            raise InvalidInput(f"a cylinder needs 3 columns, and got {d}", "wrong_dimension")
        super().__init__(d, objective, radius)
        self.nominal, self.least_points = nominal, 5

    def pose_of(self, shape: Shape, anchor: Floats, size: float) -> RoundPose:
        along = (shape[:3] - anchor) @ shape[3:6]
        return super().pose_of(shape, anchor + along * shape[3:6], size)

    def blank_pose(self, sample: Sample, size: float) -> RoundPose:
        mean = search.mean_of(sample)
        return self.pose_of(np.array([*mean, 0, 0, 1, self.radius or 0.0]), mean, size)

    def starts(self, sample: Sample, size: float) -> list[Pose]:
        """Take the best of many axes, and descend from it, since none of them is exact."""
        few, blank = search.few_of(sample), self.blank_pose(sample, size)
        tried = axes.usual_axes(few) if self.nominal is None else self.nominal[None]
        poses = _along(few, blank, tried, lambda costs: costs.argmin(0, keepdims=True))
        return [search.best_descent(few, poses, self.objective)]

    def subset_frames(
        self, points: Matrix, subsets: Cube, blank: RoundPose, rng: np.random.Generator
    ) -> Cube:
        """A short cylinder's axis is normal to three points, and a long one's joins two."""
        tried = starts.normals_of(subsets)
        tried[1::4] = subsets[1::4, 0] - points[rng.integers(len(points), size=len(tried[1::4]))]
        tried[2::2] = 0
        return axes.frames_or_random(tried, points, rng)

    def rival_starts(
        self, few: Sample, pose: Pose, power: float, rng: np.random.Generator
    ) -> list[Pose]:
        """Along a helix the cost has a long curved valley, which least squares follows fastest."""
        assert isinstance(pose, RoundPose)
        poses = super().rival_starts(few, pose, power, rng)
        others = _along(few, pose, axes.telling_axes(few), lambda costs: np.arange(len(costs)))
        others += _along(few, pose, axes.fine_axes(few, rng), partial(axes.valleys, _VALLEYS))
        return poses + [levenberg_marquardt(few, own, 2.0, QUICK).pose for own in others]

    _cleared: tuple[Sample, float] | None = (
        None  # a sample, and an RMS below which it has no rivals
    )

    def may_have_rivals(self, sample: Sample, pose: Pose, typical: float = 0.0) -> bool:
        """A close fit may have them too, if its moments leave room for one, as a helix's do."""
        if self.nominal is not None:
            return False
        if super().may_have_rivals(sample, pose, typical):
            return True
        assert isinstance(pose, RoundPose)
        few = search.few_of(sample)
        rms = math.sqrt(search.cost_on(few, pose, SQUARES) / few.weights.sum())
        if self._cleared and self._cleared[0] is sample and rms <= self._cleared[1]:
            return False  # it is among the shapes that were found to be near each other
        region = AxisSublevelSet.around(few, pose, 2.0, rms).locate_axes(2048)[0]
        if is_alone := region.tilt < 0.1 and region.shift < 0.1 * pose.radius:
            self._cleared = sample, rms
        return not is_alone

    @property
    def coresets(self) -> Constructions:
        return _Constructions(self)


def _along(
    sample: Sample, blank: RoundPose, tried: Matrix, choose: Callable[[Floats], Rows]
) -> list[Pose]:
    """Fit a circle to the view along each axis, and make poses of those chosen by their costs."""
    local, frames = sample.points - blank.anchor, frames_around(tried)
    shares = sample.weights / sample.weights.sum()
    centers, radii, costs = starts.taubin(local @ frames[:, :2].mT, shares, blank.size)
    return [
        pose
        for row in choose(costs)
        for pose in starts.sized(blank, centers[row] @ frames[row, :2], radii[row], frames[row, 2])
    ]


class _Constructions(RoundConstructions):
    def adversary(self, coreset: Sample) -> Adversary:
        return _Adversary(self.family, coreset)

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        """Other axes see other squares, so add the products of the coordinates."""
        lifts, (rows, columns) = super().lift(points, shape, labels), np.triu_indices(3)
        return np.hstack([lifts, lifts[:, 1 + rows[1:]] * lifts[:, 1 + columns[1:]]])

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        """The height along the axis is a place, where a circle's is an offset."""
        directions, offsets, size = self._polar(points, shape)
        heights = 0.7 * of_unit_spread(offsets[:, 1:] - offsets[:, 1].mean())
        places = of_unit_spread(np.hstack([directions, heights]))
        return np.hstack([places, drawn_in(offsets[:, :1], size)])


class _Adversary(AxialAdversary):
    def _levers(self, arms: Cube, shapes: Shape) -> Cube:
        return arms @ shapes[:, 3:6, None]
