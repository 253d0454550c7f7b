"""How an audit varies round shapes. Whole stacks go through one kernel, which keeps it quick."""

import math
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.fit import Shape
from corefit.engine.core.linalg import frames_around
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.kernels.round import stack_gradients
from corefit.engine.rounding import TINY
from corefit.engine.shapes.round.family import Round
from corefit.engine.shapes.surfaces.coresets import shake_lengths


@dataclass(frozen=True)
class RoundAdversary(Adversary):
    family: Round

    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        return self._in_frames(sample, shapes, None)

    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        """Mix the shape shaken, shapes that touch it at a point, and shapes through two points."""
        d, points = self.family.d, sample.points
        typical = float(np.median(self.family.nearest(points, shape)[1])) or 1e-9 * shape[-1]
        shapes, lengths = np.tile(shape, (count, 1)), shake_lengths(typical, points, count, rng)
        shapes = self.moved(
            shapes, rng.normal(size=shapes.shape) * self.step_scales(shapes, lengths)
        )
        # Move the centre along a line through a point, as far as a flat or as near as the point.
        touched, others = points[rng.integers(len(points), size=(2, count))]
        stretches = rng.choice([-1, 1, 1, 1], count) * np.exp(rng.normal(0, 1.5, count))
        arms = (shapes[:, :d] - touched) * stretches[:, None]
        normals = rng.normal(size=(count, d)) * np.exp(np.abs(rng.normal(0, 3, (count, 1))))
        wild = (others - touched) / 2 + normals * np.linalg.norm(others - touched, axis=1)[:, None]
        arms[2::4] = wild[2::4]
        self._turn(shapes, arms, normals)
        is_moved = np.isin(np.arange(count) % 4, (1, 2))
        shapes[is_moved, :d] = (touched + arms)[is_moved]
        shapes[is_moved, -1] = np.linalg.norm(arms, axis=1)[is_moved]
        shapes[0] = shape
        return shapes

    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        some = self.coreset.points[rng.permutation(len(self.coreset))[:128]]
        extent = Source(some).extent
        if extent.diagonal == 0:
            return np.tile(shape, (count, 1))
        blank = self.family.pose_of(shape, extent.middle, extent.diagonal / 2)
        centers, radii, frames = self.family.subset_shapes(some, blank, count, rng)
        return np.column_stack([centers, *([] if frames is None else [frames[:, 2]]), radii])

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        return np.repeat(lengths[:, None] / math.sqrt(shapes.shape[1]), shapes.shape[1], axis=1)

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        shapes = shapes + steps
        shapes[:, -1] = np.abs(shapes[:, -1])
        return shapes

    def _turn(self, shapes: Shape, arms: Matrix, directions: Matrix) -> None:
        """Give some shapes a new axis, and keep their arms across it."""

    def _in_frames(
        self, sample: Sample, shapes: Shape, frames: Cube | None
    ) -> tuple[Floats, Matrix]:
        """Return the costs, and their gradients in the parameters of a pose."""
        d, power = self.family.d, self.family.objective.power
        like = self.family.pose_of(shapes[0], shapes[0, :d], 1.0)
        poses = like.packed_like(shapes[:, :d], shapes[:, -1], frames)
        return stack_gradients(sample.points, sample.weights, poses, power)


class AxialAdversary(RoundAdversary):
    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        frames = frames_around(shapes[:, 3:6])
        costs, gradients = self._in_frames(sample, shapes, frames)
        local = np.zeros((len(shapes), 2, 3))  # of the centre and of the axis
        local[:, :, :2] = gradients[:, :4].reshape(-1, 2, 2)
        local[:, 0, 2] = gradients[:, 4:-1].sum(axis=1)  # a circle's height; a cylinder has none
        return costs, np.hstack([(local @ frames).reshape(-1, 6), gradients[:, -1:]])

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        arms = self.coreset.points[:: max(len(self.coreset) // 64, 1)] - shapes[:, None, :3]
        lever = np.sqrt(np.square(self._levers(arms, shapes)).mean(axis=(1, 2)))
        scales = super().step_scales(shapes, lengths)
        scales[:, 3:6] /= np.maximum(lever, lengths)[:, None] + TINY
        return scales

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        shapes = super().moved(shapes, steps)
        shapes[:, 3:6] /= np.linalg.norm(shapes[:, 3:6], axis=1, keepdims=True)
        return shapes

    def _turn(self, shapes: Shape, arms: Matrix, directions: Matrix) -> None:
        axes, new = shapes[:, 3:6], np.roll(directions, 1, axis=0)[2::8]
        axes[2::8] = new / np.linalg.norm(new, axis=1, keepdims=True)
        arms -= axes * (arms * axes).sum(axis=1, keepdims=True)

    def _levers(self, arms: Cube, shapes: Shape) -> Cube:
        """Keep the parts of the arms that a tilt of the axis acts on."""
        return arms
