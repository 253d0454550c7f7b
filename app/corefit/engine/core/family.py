"""What a kind of shape must supply. Sampling, audits and streams are written over this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.fit import Bound, Fit, Objective, Shape
from corefit.engine.core.leeways import outside_box
from corefit.engine.core.source import Chunk, Extent, Sample, Source
from corefit.engine.kernels.tally import COST, tally

if TYPE_CHECKING:
    from corefit.engine.coresets.constructions import Constructions


class Family(ABC):
    """A set of shapes in `d` dimensions, each made of `parts` parts, with an objective.

    The pipeline scales the input first, so a family may assume that the diagonal of its box is
    0 or between 2^-20 and 2^20, and the mean weight between 2^-40 and 2^40. The offset from
    the origin can be anything. Effort is counted, never timed, and `rng` is the only randomness.
    """

    def __init__(self, d: int, objective: Objective, parts: int = 1) -> None:
        self.d = d
        self.objective = objective
        self.parts = parts
        self.cutoff = math.inf  # a farther point costs no more, and belongs to no part
        self.is_points = False  # whether each part is a point
        self.through_origin = False  # whether every shape must pass through it

    # Distances

    @abstractmethod
    def nearest(self, points: Points, shape: Shape) -> tuple[Labels, Floats]:
        """Return each point's nearest part, the first of equals, and its plain distance."""

    @abstractmethod
    def distance_error(self, extent: Extent, shape: Shape) -> float:
        """Bound the error of `nearest` within a box, beyond a few ulps of the distance itself."""

    @abstractmethod
    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        """Return each point's nearest part, and its offset from the nearest place on that.

        An offset's length is right to 12 digits however small it is, or else too large.
        """

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        """Return distances that the points can reach when each coordinate moves by its leeway."""
        return outside_box(residuals, leeways)

    def measure(self, source: Source, shape: Shape) -> Fit:
        """Cost a shape on all the points, in one pass."""
        return self.fit_from(shape, source.map(partial(self._measure_chunk, shape=shape)))

    def fit_from(self, shape: Shape, tallies: list[Matrix]) -> Fit:
        """Combine the chunks' tallies: rows of cost, weight and count, a column for each part."""
        costs, weights, counts = np.sum(tallies, axis=0)
        if self.objective.is_max:
            costs = np.max([tally[COST] for tally in tallies], axis=0)
        cost = costs.max() if self.objective.is_max else costs.sum()
        return Fit(shape, costs, weights, counts.astype(np.int64), cost=float(cost))

    def _measure_chunk(self, chunk: Chunk, shape: Shape) -> Matrix:
        return self.tally(*self.nearest(chunk.points, shape), chunk.weights)

    def tally(self, labels: Labels, distances: Floats, weights: Floats) -> Matrix:
        power, is_max = self.objective.power, self.objective.is_max
        return tally(labels, distances, weights, self.parts, power, is_max)

    def compute_removal_costs(self, sample: Sample, shape: Shape) -> Floats:
        """Return what a sum over `sample` would rise by without each of several parts."""
        labels, distances = self.nearest(sample.points, shape)
        power = self.objective.power
        costs = np.zeros(len(shape))
        for part in np.unique(labels):
            rows = labels == part
            others = self.nearest(sample.points[rows], np.delete(shape, part, axis=0))[1]
            costs[part] = sample.weights[rows] @ (others**power - distances[rows] ** power)
        return costs

    def lengths(self, chords: Floats) -> Floats:
        """Return this family's distances, for straight ones."""
        return chords

    @property
    def uncut(self) -> "Family":
        """The same family without any cutoff."""
        return self

    # Fitting

    @abstractmethod
    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        """Return a good shape with its exact cost and a lower bound, in few passes.

        Raises InvalidInput where the points define no shape, such as a circle on a line.
        """

    def check(self, source: Source, rng: np.random.Generator) -> None:
        """Raise InvalidInput where `solve` would."""
        return None

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        """Like `solve`, with a search no better than sampling gives, and a bound that is free."""
        return self.solve(source, rng)

    def bound(self, source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
        """Return the bound that `solve` would give, for a fit that was found some other way."""
        return self.solve(source, rng).lower

    def thoroughly_bounded(self, source: Source, fit: Fit, rng: np.random.Generator) -> Fit:
        """Add any bound that is too slow for the fastest call, but small beside a coreset."""
        return fit

    @abstractmethod
    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        """Return the local minimum of a sum that a shape leads to or, if brief, a shape near it."""

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        """Yield fits whose cost and bound never get worse, each after a short stretch of work.

        The caller stops at its gap or its time limit. Ending says that more work would not help.
        """
        return iter(())

    @abstractmethod
    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        """Return a quick shape to measure importance against. Takes any non-empty sample."""

    def parts_on(self, points: Matrix, apart: float) -> Shape | None:
        """Return a part on each group of some far points, if parts are points."""
        return None

    # With a cutoff

    @abstractmethod
    def proposals(self, few: Sample, reaches: Floats, rng: np.random.Generator) -> list[Shape]:
        """Return shapes of one part, the likeliest first, that may reach many of the points."""

    def cut_bounds(
        self, source: Source, fit: Fit, cutoff: float, is_patient: bool, rng: np.random.Generator
    ) -> Iterator[Bound]:
        """Yield bounds on Σ weight · min(distance, cutoff)^power, given a fit of that."""
        return iter(())

    @property
    @abstractmethod
    def coresets(self) -> "Constructions":
        """How its coresets are built, and their errors proved or measured."""

    # Conversion

    def with_parts(self, count: int) -> Self:
        other = copy(self)
        other.parts = count
        return other

    def at_scale(self, factor: float) -> Self:
        """Return the family for points multiplied by `factor`, if it holds a length of its own."""
        return self

    def ordered(self, shape: Shape) -> tuple[Shape, Rows]:
        """Return a shape in a form that does not depend on the seed, and where its parts were."""
        return shape, np.arange(self.parts)

    @abstractmethod
    def rescaled(self, shape: Shape, factor: float) -> Shape:
        """Return the shape for points multiplied by `factor`."""

    @abstractmethod
    def to_fields(self, shape: Shape) -> dict[str, Any]:
        """Return the shape's public fields, `type` included, as plain lists and numbers."""

    @abstractmethod
    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        """Read a caller's shape. Raises InvalidInput if it is not one of this family."""
