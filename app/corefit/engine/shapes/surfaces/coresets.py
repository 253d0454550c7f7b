"""Coresets and their audit for any surface, from nothing but its Jacobian."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.leverage import whitening
from corefit.engine.optimize.levenberg_marquardt import NormalEquations
from corefit.engine.optimize.pose import Pose
from corefit.engine.rounding import TINY

if TYPE_CHECKING:
    from corefit.engine.shapes.surfaces.family import Surface


class SurfaceConstructions(Constructions):
    """To first order, a nearby shape's deviation is linear in the expansion."""

    family: "Surface"

    def adversary(self, coreset: Sample) -> Adversary:
        return _PoseAdversary(self.family, coreset)

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        pose = self.family.pose_of(shape, shape[: self.family.d], 1.0)
        expansion = pose.expansion(points.astype(np.float64, copy=False))
        return np.column_stack([np.ones(len(points)), expansion.T])

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        pose = self.family.pose_of(shape, points.mean(axis=0), 1.0)
        jacobian, deviations = pose.linearized(points)
        centred = (jacobian - jacobian[:, :1]).T  # a constant row becomes exactly 0
        centred -= centred.mean(axis=0)
        places = centred @ whitening(centred.T @ centred)[0]
        return np.hstack([of_unit_spread(places), drawn_in(deviations[:, None], np.ptp(points))])


def of_unit_spread(values: Matrix) -> Matrix:
    return values / (math.sqrt(np.square(values).sum() / len(values)) + TINY)


def drawn_in(offsets: Matrix, size: float) -> Matrix:
    """Bring offsets from a surface to about ±0.5, and their long tails in."""
    typical = np.median(np.abs(offsets).sum(axis=1)) + 1e-12 * size + TINY
    return np.asarray(0.5 * np.arcsinh(offsets / typical))


def shake_lengths(typical: float, points: Matrix, count: int, rng: np.random.Generator) -> Floats:
    """Draw lengths from a typical deviation up to the points' size, most of them short."""
    size = max(float(np.ptp(points, axis=0).max()), typical, TINY)
    powers = rng.uniform(-0.1, 1, count) ** 3
    return np.asarray(typical * (size / (typical or size)) ** powers * rng.uniform(0.2, 2, count))


@dataclass(frozen=True)
class _PoseAdversary(Adversary):
    """Gradients and steps are in the parameters of poses beside the coreset."""

    family: "Surface"

    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        power = self.family.objective.power
        each = [NormalEquations.of(sample, pose, power) for pose in self._poses(shapes)]
        return np.array([own.cost for own in each]), power * np.array(
            [own.gradient for own in each]
        )

    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        typical = float(np.median(self.family.nearest(sample.points, shape)[1]))
        lengths = shake_lengths(typical or 1e-9 * self._place[1], sample.points, count, rng)
        scales = self.step_scales(shape[None], lengths)
        shapes = self.moved(np.tile(shape, (count, 1)), scales * rng.normal(size=scales.shape))
        shapes[0] = shape
        return shapes

    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        poses = self.family.random_starts(self.coreset, self._poses(shape[None])[0], count, rng)
        return np.array([self.family.shape_of(pose) for pose in poses])

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        scales = np.array([pose.step_scales() for pose in self._poses(shapes)])
        return np.asarray(lengths[:, None] * scales / math.sqrt(scales.shape[1]))

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        moves = zip(self._poses(shapes), steps, strict=True)
        return np.array([self.family.shape_of(pose.moved(step)) for pose, step in moves])

    @cached_property
    def _place(self) -> tuple[Floats, float]:
        points = self.coreset.points
        return points.mean(axis=0), math.hypot(*np.ptp(points, axis=0)) / 2 or 1.0

    def _poses(self, shapes: Shape) -> list[Pose]:
        return [self.family.pose_of(shape, *self._place) for shape in shapes]
