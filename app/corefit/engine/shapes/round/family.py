"""What round shapes share. A shape is [centre, radius] or [centre, axis, radius]."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix
from corefit.engine.core.exact import with_lengths
from corefit.engine.core.fit import Bound, Fit, Objective, Shape
from corefit.engine.core.leeways import outside_box, outside_plane
from corefit.engine.core.linalg import frame_around, with_one_sign
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.residuals import across_flat
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.cutoff.groups import flat_misses, group_bounds, round_misses
from corefit.engine.shapes.round import starts
from corefit.engine.shapes.round.bounds.proof import Proof
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.surfaces import search
from corefit.engine.shapes.surfaces.family import COUNTING_POWER, Effort, Surface
from corefit.engine.shapes.surfaces.search import LOW_DIMENSION, Found
from corefit.errors import InvalidInput

_ROUGH = 0.04  # deviations above this share of the points' least spread may hide a better shape
_SMALL, _MOST_SUBSETS = 256, 2048  # smaller samples get more subsets, up to this many


class Round(Surface):
    """The points at one distance from a centre or an axis. `radius` holds that distance fixed."""

    pose_type: ClassVar[type[RoundPose]]
    proof_type: ClassVar[type[Proof]] = Proof
    center_field: ClassVar[str] = "center"
    subsets, runners = 128, 15  # shapes through random points, and the best ones that race

    def __init__(self, d: int, objective: Objective, radius: float | None = None) -> None:
        super().__init__(d, objective)
        self.radius, self.span, self.least_points = radius, d, d + 1

    def pose_of(self, shape: Shape, anchor: Floats, size: float) -> RoundPose:
        return self.pose_type(
            center=shape[: self.d],
            radius=float(shape[-1]),
            frame=self.frame_of(shape),
            anchor=anchor,
            size=size,
            held=() if self.radius is None else ("radius",),
        )

    def frame_of(self, shape: Shape) -> Matrix:
        return np.eye(3 if self.d == 3 else 0)

    def shape_of(self, pose: Pose) -> Shape:
        assert isinstance(pose, RoundPose)
        return np.append(pose.center, pose.radius)

    # Starts

    def starts(self, sample: Sample, size: float) -> list[Pose]:
        return [*starts.algebraic_starts(sample, self.blank_pose(sample, size))]

    @abstractmethod
    def blank_pose(self, sample: Sample, size: float) -> RoundPose:
        """Place a pose at the points' mean."""

    def subset_frames(
        self, points: Matrix, subsets: Cube, blank: RoundPose, rng: np.random.Generator
    ) -> Cube | None:
        """Give each subset an axis along which its points are seen as a circle, if it needs one."""
        return None

    def subset_shapes(
        self, points: Matrix, blank: RoundPose, count: int, rng: np.random.Generator
    ) -> tuple[Matrix, Floats, Cube | None]:
        """Return the centres, radii and any frames of shapes through a few random points each."""
        points = points - blank.anchor
        subsets = starts.random_subsets(points, count, blank.across + 1, rng)
        frames = self.subset_frames(points, subsets, blank, rng)
        return *starts.through_subsets(subsets, frames, blank), frames

    def rival_starts(
        self, few: Sample, pose: Pose, power: float, rng: np.random.Generator
    ) -> list[Pose]:
        assert isinstance(pose, RoundPose)
        count = min(self.subsets * max(_SMALL // len(few), 1), _MOST_SUBSETS)
        shapes = self.subset_shapes(few.points, pose, count, rng)
        return [*starts.cheapest(few, pose, shapes, power, self.runners)]

    def consensus_starts(self, few: Sample, pose: Pose, rng: np.random.Generator) -> list[Pose]:
        assert isinstance(pose, RoundPose)
        shapes = self.subset_shapes(few.points, pose, 4 * self.subsets, rng)
        return [*starts.cheapest(few, pose, shapes, COUNTING_POWER, self.runners)]

    def cut_bounds(
        self, source: Source, fit: Fit, cutoff: float, is_patient: bool, rng: np.random.Generator
    ) -> Iterator[Bound]:
        """A circle in space lies in a plane. A cylinder's equation has all six quadratic terms."""
        size, misses = self.d + 2, partial(round_misses, False)
        if self.name == "cylinder":
            size, misses = 10, partial(round_misses, True)
        elif self.name == "circle" and self.d == 3:
            size, misses = 4, partial(flat_misses, 2, False)
        return group_bounds(source, size, misses, self.objective.power, cutoff, is_patient, rng)

    def may_have_rivals(self, sample: Sample, pose: Pose, typical: float = 0.0) -> bool:
        if self.d > LOW_DIMENSION:
            return False
        mean_square = float(sample.weights @ pose.deviations(sample.points) ** 2)
        mean_square = max(mean_square / sample.weights.sum(), typical**2, pose.resolution**2)
        few = search.few_of(sample)
        local = few.points - pose.anchor
        spreads = np.linalg.eigvalsh((local.T * few.weights) @ local) / few.weights.sum()
        return bool(mean_square > _ROUGH**2 * spreads[-self.span])

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        size = math.hypot(*np.ptp(sample.points, axis=0)) / 2
        if size == 0 or len(sample) <= self.d:
            return self.shape_of(self.blank_pose(sample[:1], 1.0).at(sample.points[0], size))
        return super().rough(sample, rng)

    # Costs and bounds

    def prove(self, source: Source, found: Found, effort: Effort | None = None) -> Iterator[Found]:
        return self.proof_type(source, self.objective).steps(found, effort)

    def measure(self, source: Source, shape: Shape) -> Fit:
        cost = search.cost_of(source, self.pose_in(source, shape), self.objective)
        return Fit.of_one_part(shape, cost, source.extent)

    def _fit(self, source: Source, found: Found) -> Fit:
        """A round pose holds its shape's very numbers, so its cost stands."""
        fit = Fit.of_one_part(self.shape_of(found.pose), found.cost, source.extent)
        return replace(fit, lower=found.lower, stop=found.stop)

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        core = shape[:-1].reshape(-1, self.d)  # the centre, then any axis
        offsets, deviations = across_flat(points, core, float(shape[-1]))
        if len(core) > 1:  # from the axis, any direction across it leads to the shape
            offsets[~offsets.any(axis=1)] = self.frame_of(shape)[0]
        return np.zeros(len(points), np.int32), with_lengths(offsets, deviations)

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        """Over a move that is tiny beside its radius, a surface is as good as a plane."""
        is_flat = leeways.max(axis=1) < 1e-9 * shape[-1]
        return np.where(is_flat, outside_plane(residuals, leeways), outside_box(residuals, leeways))

    # Conversion

    def rescaled(self, shape: Shape, factor: float) -> Shape:
        scaled = shape * factor
        scaled[self.d : -1] = shape[self.d : -1]
        return scaled

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        center, radius = shape[: self.d].tolist(), float(shape[-1])
        return {"type": self.name, self.center_field: center, "radius": radius}

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        center = self.point_from(fields, self.center_field)
        return np.array([*center, *self._axis_from(fields), fields["radius"]], np.float64)

    def _axis_from(self, fields: Mapping[str, Any]) -> Floats:
        if fields.get("normal") is not None:
            problem = f'"normal" does not apply in {self.d} dimensions'
            raise InvalidInput(f"the {self.name}'s {problem}", "shape_mismatch")
        return np.empty(0)


class Axial(Round):
    """A round shape with an axis, in 3-D."""

    axis_field: ClassVar[str]

    def frame_of(self, shape: Shape) -> Matrix:
        return frame_around(shape[3:6])

    def shape_of(self, pose: Pose) -> Shape:
        assert isinstance(pose, RoundPose)
        return np.concatenate([pose.center, with_one_sign(pose.frame[2]), [pose.radius]])

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        return super().to_fields(shape) | {self.axis_field: shape[3:6].tolist()}

    def _axis_from(self, fields: Mapping[str, Any]) -> Floats:
        return self.direction_from(fields, self.axis_field)
