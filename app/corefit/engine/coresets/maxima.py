"""L∞ coresets, for max objectives. Their points keep their own weights.

Every error here is proved. A search cannot measure one, because a single missing point spoils
only a needle of shapes.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.core.certificate import certify
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Fit
from corefit.engine.core.magnitudes import Ordinary
from corefit.engine.core.sampling import positive_points, spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import EXACT, MOST_POINTS, Coreset, Error, Target
from corefit.engine.coresets.sizing import Construction, meet
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.optimize.constraint_generation import scan_farthest
from corefit.engine.rounding import round_up
from corefit.errors import InvalidInput

if TYPE_CHECKING:
    from corefit.engine.streaming.sketch import Sketch

_FEW_POINTS = 32  # an input this small is its own coreset for any epsilon


@dataclass(frozen=True)
class Maxima:
    """What any family can do. A subclass knows a small coreset for every shape."""

    family: Family

    def coreset(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset:
        """Return a coreset for every shape where a small one exists, else one for the optimum."""
        count, epsilon = source.extent.count, target.epsilon or np.inf
        if count <= (target.size or _FEW_POINTS):
            return Coreset(positive_points(source), EXACT)
        if source.extent.diagonal == 0:
            return Coreset(source.take(spread_sample(source, 1, rng).rows[:1]), EXACT)
        if target.method == "uniform":
            found = meet(_Uniform(source, self, fit, rng), target, 256, count)
            return Coreset(*found) if found else Coreset(positive_points(source), EXACT)
        coreset = self.for_every_shape(source, fit, target, rng)
        if coreset is None or coreset.error.value > epsilon:
            coreset = _for_optimum(source, self.family, fit, target.size, rng)
        if coreset.error.value > epsilon and count <= MOST_POINTS:
            return Coreset(positive_points(source), EXACT)
        return replace(coreset, error=EXACT) if len(coreset.sample) == count else coreset

    def for_every_shape(
        self, source: Source, fit: Fit, target: Target, rng: np.random.Generator
    ) -> Coreset | None:
        return None

    def error_of(self, source: Source, fit: Fit, subset: Sample) -> Error:
        """Prove any subset's error: it understates a cost by no more than its covering radius."""
        radius = covering_radius(source, subset)
        return Error(radius and radius / max(radius, fit.lower.value), is_proved=True)

    def ordinary(self, source: Source) -> Ordinary | None:
        """Say which rows to summarize apart from the extreme ones, if rounding calls for it."""
        return None

    def sketch(self, target: Target) -> "type[Sketch] | None":
        """Choose what a stream keeps, or None for merge and reduce. Raises `not_streamable`."""
        raise not_streamable(
            f"in {self.family.d} dimensions, no small coreset is proved to keep the largest "
            'distance to every such shape; use the objective "sum", or fit a dataset'
        )


def not_streamable(cause: str) -> InvalidInput:
    return InvalidInput(f"this problem cannot be streamed: {cause}", "not_streamable")


def covering_radius(source: Source, net: Sample) -> float:
    """Return the farthest that any input point is from the net: a sum of d squares, and a root."""
    return round_up(math.sqrt(max(source.map(partial(_largest_square, net.points)))), source.d + 3)


def _largest_square(net: Matrix, chunk: Chunk) -> float:
    squares = nearest_centers(chunk.points, net)[1]
    return float(squares.max(where=chunk.weights > 0, initial=0))


def _for_optimum(
    source: Source, family: Family, fit: Fit, size: int | None, rng: np.random.Generator
) -> Coreset:
    """Keep the witnesses. Their optimum lies between a bound on it and the fit's cost."""
    witness = fit.lower.witness
    if witness is not None and 0 < len(witness) <= (size or len(witness)):
        sample, lower = source.take(np.unique(witness)), fit.lower
    else:
        far = scan_farthest(source, family, 32 * source.d, fit.shape)[1]
        own = [] if witness is None else [source.take(witness)]
        sample = Sample.join([*own, far]).distinct()[:size]
        sample = sample.in_order()
        try:
            lower = family.solve(source.over(sample), rng).lower
        except InvalidInput:  # too few points to define a shape, so some shape costs 0
            lower = NO_BOUND
    error = certify(source, family, replace(fit, lower=lower)).gap
    return Coreset(sample, Error(error, is_proved=True, is_for_every_shape=False))


@dataclass
class _Uniform(Construction):
    source: Source
    maxima: Maxima
    fit: Fit
    rng: np.random.Generator
    decay: float = 0.25

    def build(self, size: int) -> Sample:
        return self.source.take(spread_sample(self.source, size, self.rng).rows[:size])

    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        return self.maxima.error_of(self.source, self.fit, coreset)
