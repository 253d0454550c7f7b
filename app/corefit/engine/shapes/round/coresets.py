"""The coresets of round shapes, whose squared distances are linear in (point, |point|²)."""

import numpy as np

from corefit.engine.arrays import Labels, Matrix, Points
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.hull import Hulls
from corefit.engine.coresets.maxima import Maxima
from corefit.engine.rounding import TINY
from corefit.engine.shapes.round.adversary import AxialAdversary, RoundAdversary
from corefit.engine.shapes.round.family import Round
from corefit.engine.shapes.surfaces.coresets import drawn_in, of_unit_spread


class RoundConstructions(Constructions):
    """For a shape with an axis."""

    family: Round

    def adversary(self, coreset: Sample) -> Adversary:
        return AxialAdversary(self.family, coreset)

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        """Return 1, the coordinates and the deviation, which stands for their squared length."""
        (local, across), radius = self._local(points, shape), shape[-1] or 1.0
        deviations = np.linalg.norm(local[:, :across], axis=1) - shape[-1]
        squares = deviations * (1 + deviations / radius / 2)
        return np.column_stack([np.ones(len(local)), local / radius, squares])

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        directions, offsets, size = self._polar(points, shape)
        return np.hstack([directions, drawn_in(offsets, size)])

    def _polar(self, points: Matrix, shape: Shape) -> tuple[Matrix, Matrix, float]:
        """Return the directions from the centre, the deviations and any heights, and the size."""
        local, across = self._local(points, shape)
        radii = np.linalg.norm(local[:, :across], axis=1, keepdims=True)
        directions = local[:, :across] / (radii + TINY)
        offsets = np.hstack([radii - shape[-1], local[:, across:]])
        return of_unit_spread(directions - directions.mean(axis=0)), offsets, float(radii.max())

    def _local(self, points: Points, shape: Shape) -> tuple[Matrix, int]:
        """Return coordinates about the centre, and how many of them lie across the axis."""
        return (points - shape[:3]) @ self.family.frame_of(shape).T, 2


class SphereConstructions(RoundConstructions):
    def adversary(self, coreset: Sample) -> Adversary:
        return RoundAdversary(self.family, coreset)

    def maxima(self) -> Maxima:
        return Hulls.if_possible(self.family, is_round=True)

    def _local(self, points: Points, shape: Shape) -> tuple[Matrix, int]:
        return points - shape[:-1], self.family.d
