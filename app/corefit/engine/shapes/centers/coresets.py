"""The coresets of k centres. A point projects on its centre, so sensitivities are proved."""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.coreset import Coreset, Error, Target
from corefit.engine.coresets.hull import Hulls
from corefit.engine.coresets.leverage import Leverage
from corefit.engine.coresets.maxima import Maxima, covering_radius, not_streamable
from corefit.engine.coresets.quadratic import QuadraticSums
from corefit.engine.coresets.sensitivity import Projection
from corefit.engine.coresets.sums import Sums
from corefit.engine.shapes.centers import lloyd
from corefit.engine.shapes.centers.adversary import CenterAdversary
from corefit.engine.shapes.centers.directions import grid_error, grid_extremes, grid_steps
from corefit.engine.shapes.centers.net import net_coreset, net_error
from corefit.engine.shapes.centers.peeling import peel_centers
from corefit.engine.shapes.centers.sketches.extremes import Extremes, ball_steps
from corefit.engine.shapes.centers.sketches.guesses import Guesses, ladder
from corefit.engine.streaming.sketch import Sketch

_MOST_DIRECTIONS = 1024  # beyond it, a hull is quicker than a θ-grid
_MOST_HULL_DIMENSIONS = 4  # above it, a ball's hull keeps too many points
_MOST_GUESSED_CENTERS = 2_000_000  # over all the guesses of a stream


class CenterConstructions(Constructions):
    def sums(self, source: Source, fit: Fit, target: Target, rng: np.random.Generator) -> Sums:
        is_quadratic = self.family.parts == 1 and self.family.objective.power == 2
        return (QuadraticSums if is_quadratic else Sums)(source, self.family, fit, target, rng)

    def maxima(self) -> Maxima:
        return _Ball(self.family) if self.family.parts == 1 else Cover(self.family)

    def projection(self, source: Source, fit: Fit, rng: np.random.Generator) -> Projection:
        weights = fit.part_weights
        per_weight = np.divide(1, weights, np.zeros(len(weights)), where=weights > 0)
        leverage = _ByWeight(
            self.family, fit.shape, np.ones((len(weights), 1, 1)), per_weight, True
        )
        return _CenterProjection(self.family, fit, leverage)

    def adversary(self, coreset: Sample) -> Adversary:
        return CenterAdversary(self.family, coreset)

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        return np.ones((len(points), 1))

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        offsets = shape.take(labels, axis=0)
        return np.subtract(points, offsets, out=offsets)

    def feature_sums(self, source: Source, fit: Fit) -> Matrix | None:
        known = fit if fit.offset_sums is not None else lloyd.measure(source, fit.shape, 2.0).fit
        return known.offset_sums


class _ByWeight(Leverage):
    """A part's points project on one spot, and share its cost by weight."""

    def rates(self, points: Matrix, labels: Labels) -> Floats:
        return self.factors.take(labels)


class _CenterProjection(Projection):
    @property
    def is_peeling_proved(self) -> bool:
        return True

    def bounds(self, sample: Sample, by_peeling: bool, rng: np.random.Generator) -> Floats:
        if not by_peeling:
            return super().bounds(sample, by_peeling, rng)
        k, power = self.family.parts, self.family.objective.power
        return peel_centers(sample.points, sample.weights, k, power, rng)


class Cover(Maxima):
    def for_every_shape(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset | None:
        return net_coreset(source, self.family, fit, target, rng)

    def error_of(self, source: Source, fit: Fit, subset: Sample) -> Error:
        radius = covering_radius(source, subset)
        return net_error(subset, radius, self.family, fit.lower.value)

    def sketch(self, target: Target) -> type[Sketch]:
        k, size = self.family.parts, target.size
        found = ladder(k, target)
        if found is None and size:
            raise not_streamable(f"a size of {size} is too small for {k} centres; give {5 * k + 1}")
        if found is None or k * found[1] > _MOST_GUESSED_CENTERS:
            raise not_streamable(
                f"this epsilon would hold over {_MOST_GUESSED_CENTERS:,} centres; give a larger one"
            )
        return Guesses


class _Ball(Cover):
    """One centre is a flat of dimension 0, so it has hulls too."""

    def for_every_shape(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset | None:
        if steps := grid_steps(source.d, target, _MOST_DIRECTIONS):
            return Coreset(grid_extremes(source, steps), grid_error(source.d, steps))
        if source.d > _MOST_HULL_DIMENSIONS:
            return None
        return Hulls.if_possible(self.family).for_every_shape(source, fit, target, rng)

    def error_of(self, source: Source, fit: Fit, subset: Sample) -> Error:
        if source.d > _MOST_HULL_DIMENSIONS:
            return super().error_of(source, fit, subset)
        return Hulls.if_possible(self.family).error_of(source, fit, subset)

    def sketch(self, target: Target) -> type[Sketch]:
        if ball_steps(self.family.d, target):
            return Extremes
        if target.epsilon is not None:
            raise not_streamable(
                f"a grid of directions for an epsilon of {target.epsilon:g} is too large in "
                f"{self.family.d} dimensions; give a larger epsilon, or a size, which proves about "
                "a factor of 2"
            )
        return super().sketch(target)
