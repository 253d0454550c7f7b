"""A family whose distance is a rising function of another's, which is still a metric."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.exact import with_lengths
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.sensitivity import Projection


class Remeasured(Family):
    """The shapes are those of `inner`."""

    def __init__(self, inner: Family) -> None:
        super().__init__(inner.d, inner.objective, inner.parts)
        self.inner, self.through_origin, self.is_points = (
            inner,
            inner.through_origin,
            inner.is_points,
        )

    @abstractmethod
    def bent(self, distances: Floats) -> Floats:
        """Return this family's distances, for the inner one's."""

    @abstractmethod
    def pulls(self, distances: Floats) -> Floats:
        """Return the slope of a point's cost here, over that of its cost in the inner family."""

    def lengths(self, chords: Floats) -> Floats:
        return self.bent(self.inner.lengths(chords))

    def nearest(self, points: Points, shape: Shape) -> tuple[Labels, Floats]:
        labels, distances = self.inner.nearest(points, shape)
        return labels, self.bent(distances)

    def distance_error(self, extent: Extent, shape: Shape) -> float:
        return self.inner.distance_error(extent, shape)

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        labels, offsets = self.inner.residuals(points, shape)
        return labels, with_lengths(offsets, self.bent(np.hypot.reduce(offsets, axis=1, initial=0)))

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        return self.inner.beyond_leeways(shape, labels, residuals, leeways)

    def proposals(self, few: Sample, reaches: Floats, rng: np.random.Generator) -> list[Shape]:
        return self.inner.proposals(few, reaches, rng)

    @property
    def coresets(self) -> Constructions:
        return RemeasuredConstructions(self)

    def with_parts(self, count: int) -> Self:
        other = super().with_parts(count)
        other.inner = self.inner.with_parts(count)
        return other

    def at_scale(self, factor: float) -> Self:
        other = copy(self)
        other.inner, other.cutoff = self.inner.at_scale(factor), self.cutoff * factor
        return other

    def ordered(self, shape: Shape) -> tuple[Shape, Rows]:
        return self.inner.ordered(shape)

    def rescaled(self, shape: Shape, factor: float) -> Shape:
        return self.inner.rescaled(shape, factor)

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        return self.inner.to_fields(shape)

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        return self.inner.from_fields(fields)


class RemeasuredConstructions(Constructions):
    family: Remeasured

    def projection(self, source: Source, fit: Fit, rng: np.random.Generator) -> Projection:
        """The proof for centres needs only the triangle inequality. That for a flat needs more."""
        if not self.family.is_points:
            return super().projection(source, fit, rng)
        return Projection(self.family, fit, self._inner.projection(source, fit, rng).leverage)

    def adversary(self, coreset: Sample) -> Adversary:
        return RemeasuredAdversary(self.family, coreset, self._inner.adversary(coreset))

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        return self._inner.lift(points, shape, labels)

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        return self._inner.features(points, shape, labels)

    @property
    def _inner(self) -> Constructions:
        return self.family.inner.coresets


@dataclass(frozen=True)
class RemeasuredAdversary(Adversary):
    family: Remeasured
    inner: Adversary

    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        family, costs, gradients = self.family, [], []
        for shape in shapes:
            distances = family.inner.nearest(sample.points, shape)[1]
            costs.append(sample.weights @ family.bent(distances) ** family.objective.power)
            pulled = sample.weighted(sample.weights * family.pulls(distances))
            gradients.append(self.inner.costs_and_gradients(pulled, shape[None])[1][0])
        return np.array(costs), np.array(gradients)

    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        return self.inner.trial_shapes(sample, shape, count, rng)

    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        return self.inner.distant_shapes(shape, count, rng)

    def build_greedy_shapes(
        self, reference: Sample, shape: Shape, rng: np.random.Generator
    ) -> list[Shape]:
        return self.inner.build_greedy_shapes(reference, shape, rng)

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        return self.inner.step_scales(shapes, lengths)

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        return self.inner.moved(shapes, steps)
