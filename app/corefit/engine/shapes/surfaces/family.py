"""What a surface must supply to be fitted under every objective, with coresets and streams."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points
from corefit.engine.core.exact import with_lengths
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Objective, Shape
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.optimize.constraint_generation import last
from corefit.engine.optimize.levenberg_marquardt import PASSES, ROUGH, levenberg_marquardt
from corefit.engine.optimize.pose import Pose
from corefit.engine.rounding import gamma
from corefit.engine.shapes.surfaces import multistart, search
from corefit.engine.shapes.surfaces.coresets import SurfaceConstructions
from corefit.engine.shapes.surfaces.search import Found
from corefit.errors import InvalidInput

ZONE_GAP = 2e-10  # a minimum zone is proved to the precision of a cost
_SEARCHES, _LOW_POWER_SEARCHES = 2, 50  # that may fail in a row, while a fit is being improved
COUNTING_POWER, _PROPOSALS = 0.1, 6  # see `proposals`
_RANDOM_STARTS = 24  # in each race


@dataclass(frozen=True)
class Effort:
    """Stop proving at this gap, or after this much branch and bound, in points times boxes."""

    gap: float
    work: float


class Surface(Family):
    """One surface or curve. A shape begins with a point of its own, such as a centre.

    A subclass gives its poses and its starts. The other methods have defaults that work.
    """

    name: ClassVar[str]
    least_points: int  # fewer are refused
    span: int  # points in a flat of fewer dimensions are refused

    @abstractmethod
    def pose_of(self, shape: Shape, anchor: Floats, size: float) -> Pose:
        """Describe a shape for points of about `size` around `anchor`."""

    @abstractmethod
    def shape_of(self, pose: Pose) -> Shape:
        """Return the one shape that stands for a pose."""

    @abstractmethod
    def starts(self, sample: Sample, size: float) -> list[Pose]:
        """Guess one or more poses from the points alone, however few or degenerate they are."""

    def random_starts(
        self, sample: Sample, pose: Pose, count: int, rng: np.random.Generator
    ) -> list[Pose]:
        """Make `count` varied poses, each from a few of the points."""
        subsets = rng.integers(len(sample), size=(count, 2 * len(pose.parameters)))
        return [self.starts(sample[rows], pose.size)[0] for rows in subsets]

    def rival_starts(
        self, few: Sample, pose: Pose, power: float, rng: np.random.Generator
    ) -> list[Pose]:
        """Return a few dozen poses that may lead to a better minimum than `pose`."""
        return self.random_starts(few, pose, _RANDOM_STARTS, rng)

    def may_have_rivals(self, sample: Sample, pose: Pose, typical: float = 0.0) -> bool:
        """Whether a distant shape might fit as well. `typical` is all the points' deviation."""
        return True

    def prove(self, source: Source, found: Found, effort: Effort | None = None) -> Iterator[Found]:
        """Yield at least one fit with a lower bound. Its cost and its bound never get worse."""
        yield found

    # Distances

    def deviations(self, points: Points, shape: Shape) -> Floats:
        pose = self.pose_of(shape, shape[: self.d], 1.0)
        return pose.deviations(points.astype(np.float64, copy=False))

    def nearest(self, points: Points, shape: Shape) -> tuple[Labels, Floats]:
        deviations = self.deviations(points, shape)
        return np.zeros(len(points), np.int32), np.abs(deviations, out=deviations)

    def distance_error(self, extent: Extent, shape: Shape) -> float:
        # Turning an offset to the axis takes 5 roundings, and a short formula on it 11 more.
        return gamma(16) * extent.farthest_from(shape[: self.d])

    def exact_deviations(self, points: Matrix, shape: Shape) -> Floats:
        """Override this to keep a cost's digits where the deviations are below 1e-6 of the size."""
        return self.deviations(points, shape)

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        """The normals are central differences, since only an offset's length must be exact."""
        length = 1e-6 * np.abs(points - shape[: self.d]).max(axis=1, keepdims=True)
        normals = [
            self.deviations(points + length * axis, shape)
            - self.deviations(points - length * axis, shape)
            for axis in np.eye(self.d)
        ]
        offsets = with_lengths(np.column_stack(normals), self.exact_deviations(points, shape))
        return np.zeros(len(points), np.int32), offsets

    # Fitting

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._fit(source, last(self.prove(source, self.find(source, rng))))

    def find(self, source: Source, rng: np.random.Generator) -> Found:
        """Return the best local minimum that the starts reach."""
        sample = self.spanning_sample(source, rng)
        pose = multistart.best_pose(self, sample, source.extent.diagonal / 2, rng)
        return self._confirmed(source, search.finished(source, sample, pose, self.objective), rng)

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        pose, options = self.pose_in(source, shape), ROUGH if is_brief else PASSES
        if pose.size == 0:  # one point, which any shape can pass through
            return shape
        return self.shape_of(levenberg_marquardt(source, pose, self.objective.power, options).pose)

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        sample, pose = self.spanning_sample(source, rng), self.pose_in(source, fit.shape)
        # From power 1 up there are few minima, and branch and bound comes across any better one.
        fruitless, patience = 0, _SEARCHES if self.objective.power >= 1 else _LOW_POWER_SEARCHES
        while fruitless < patience and self.may_have_rivals(sample, pose):
            found = self._fit(source, self.find(source, rng))
            fruitless = 0 if found.cost < 0.999 * fit.cost else fruitless + 1
            fit = fit.or_better(found)
            pose = self.pose_in(source, fit.shape)
            yield fit
        effort = Effort(ZONE_GAP if self.objective.is_max else 1e-7, np.inf)
        for proved in self.prove(
            source, search.polished(source, sample, pose, self.objective), effort
        ):
            fit = fit.or_better(self._fit(source, proved))
            yield fit

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        size = math.hypot(*np.ptp(sample.points, axis=0)) / 2 or 1.0
        pose = multistart.best_pose(self, sample, size, rng)
        return self.shape_of(search.best_descent(sample, [pose], self.objective))

    def check(self, source: Source, rng: np.random.Generator) -> None:
        self.spanning_sample(source, rng)

    def proposals(self, few: Sample, reaches: Floats, rng: np.random.Generator) -> list[Shape]:
        """A low power counts the points that a shape comes near, at every scale."""
        size = math.hypot(*np.ptp(few.points, axis=0)) / 2
        if size == 0 or len(few) < self.least_points:
            return [self.rough(few, rng)]
        pose = self.starts(few, size)[0]
        poses = [pose, *self.consensus_starts(few, pose, rng)]
        poses.sort(key=lambda pose: search.cost_on(few, pose, Objective(COUNTING_POWER)))
        return [self.shape_of(pose) for pose in poses[:_PROPOSALS]]

    def consensus_starts(self, few: Sample, pose: Pose, rng: np.random.Generator) -> list[Pose]:
        """Return poses of which some may be near a surface that only part of the points lie on."""
        return self.rival_starts(few, pose, COUNTING_POWER, rng)

    @property
    def coresets(self) -> Constructions:
        return SurfaceConstructions(self)

    def pose_in(self, source: Source, shape: Shape) -> Pose:
        return self.pose_of(shape, source.extent.middle, source.extent.diagonal / 2)

    def spanning_sample(self, source: Source, rng: np.random.Generator) -> Sample:
        """Raises InvalidInput if the points are too few or too flat to define a shape."""
        if (count := source.extent.count) < self.least_points:
            raise InvalidInput(
                f"a {self.name} needs at least {self.least_points} points of positive weight, "
                f"and got {count}",
                "too_few_points",
            )
        return search.spanning_sample(source, self.span, self.name, rng)

    def point_from(self, fields: Mapping[str, Any], name: str) -> Floats:
        """Read a field of a caller's shape."""
        if len(fields[name]) != self.d:
            problem = f'"{name}" must have {self.d} coordinates, like the points'
            raise InvalidInput(f"the {self.name}'s {problem}", "shape_mismatch")
        return np.array(fields[name], np.float64)

    def direction_from(self, fields: Mapping[str, Any], name: str) -> Floats:
        """Read a direction. A fit's own keeps its bits, so that it costs what the fit said."""
        if (given := fields.get(name)) is None or len(given) != self.d or not any(given):
            problem = f'"{name}" must have {self.d} coordinates that are not all 0'
            raise InvalidInput(f"the {self.name}'s {problem}", "shape_mismatch")
        length = math.hypot(*given)
        return np.array(given, np.float64) / (1.0 if abs(length - 1) <= gamma(2) else length)

    def _confirmed(self, source: Source, found: Found, rng: np.random.Generator) -> Found:
        return multistart.confirmed(self, source, found, rng)

    def _fit(self, source: Source, found: Found) -> Fit:
        """Cost the shape itself, since it may round differently from its pose."""
        fit = self.measure(source, self.shape_of(found.pose))
        return replace(fit, lower=found.lower, stop=found.stop)
