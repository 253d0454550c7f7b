"""A family whose cost is Σ weight · min(distance, cutoff)^power."""

import math
from collections.abc import Iterator

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.sampling import Importance, importance_sample, spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.tally import COUNT
from corefit.engine.shapes.cutoff import consensus
from corefit.engine.shapes.cutoff.adversary import CutoffConstructions
from corefit.engine.shapes.remeasured import Remeasured

_SAMPLE, _SAMPLE_PER_PART = 4096, 100  # points
_PATIENCE, _QUICK_PATIENCE = 3, 1  # searches in a row that find nothing better
_CLEAN_SHARE = 0.9  # of the points, within the cutoff
_RARE_COST_RATIO = 10  # an outlier's cost over the mean one
_IDLE_SEARCHES = 30  # the same while a fit is being improved


class Cut(Remeasured):
    def __init__(self, inner: Family, cutoff: float) -> None:
        super().__init__(inner)
        self.cutoff = cutoff

    @property
    def uncut(self) -> Family:
        return self.inner

    def bent(self, distances: Floats) -> Floats:
        """A stray is one ulp beyond the cutoff, which tells it from a point that is just within."""
        return np.minimum(distances, math.nextafter(self.cutoff, math.inf))

    def pulls(self, distances: Floats) -> Floats:
        return (distances <= self.cutoff).astype(np.float64)

    def tally(self, labels: Labels, distances: Floats, weights: Floats) -> Matrix:
        totals = super().tally(labels, distances, weights)
        within = weights * (distances <= self.cutoff)
        totals[COUNT] = super().tally(labels, distances, within)[COUNT]
        return totals

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        """No rounding excuses a stray, whose offset has been shortened."""
        lengths = np.linalg.norm(residuals, axis=1)
        left = super().beyond_leeways(shape, labels, residuals, leeways)
        return np.where(lengths < self.cutoff * (1 - 1e-12), left, lengths)

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        fit = self._searched(source, None, _PATIENCE, rng)
        if self.parts > 1 and self._may_miss_rare_groups(source, fit):
            fit = fit.or_better(self._searched(source, fit, _QUICK_PATIENCE, rng))
        # The inner search is the better one among points that all count.
        if self.parts > 1 or fit.part_counts.sum() > _CLEAN_SHARE * source.extent.count:
            fit = fit.or_better(consensus.refitted(self, source, fit.shape, rng))
        return fit

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._searched(source, None, _QUICK_PATIENCE, rng)

    def bound(self, source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
        return fit.bounded(
            NO_BOUND, *self.inner.cut_bounds(source, fit, self.cutoff, False, rng)
        ).lower

    def thoroughly_bounded(self, source: Source, fit: Fit, rng: np.random.Generator) -> Fit:
        return fit.bounded(self.bound(source, fit, rng))

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        return consensus.descended(self, source, shape, is_brief).shape

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        search_rng, bound_rng = rng.spawn(2)
        bounds: Iterator[Bound] = iter(())
        bounded_cost, idle = math.inf, 0
        while idle < _IDLE_SEARCHES:
            yield (fit := fit.or_better(self._searched(source, fit, 1, search_rng)))
            idle += 1
            if fit.cost < 0.98 * bounded_cost:
                bounds = self.inner.cut_bounds(source, fit, self.cutoff, True, bound_rng)
                bounded_cost, idle = fit.cost, 0
            for _, bound in zip(
                range(8 if idle < _IDLE_SEARCHES else 1 << 30), bounds, strict=False
            ):
                yield (fit := fit.bounded(bound))

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        return consensus.searched(self, sample, None, _QUICK_PATIENCE, rng)

    @property
    def coresets(self) -> Constructions:
        return CutoffConstructions(self)

    @property
    def _sample_size(self) -> int:
        return max(_SAMPLE, _SAMPLE_PER_PART * self.parts)

    def _may_miss_rare_groups(self, source: Source, fit: Fit) -> bool:
        """Whether one outlier costs so much that a group too small to be sampled would matter."""
        if source.extent.count <= self._sample_size:
            return False
        distance = (_RARE_COST_RATIO * fit.cost / source.extent.weight) ** (
            1 / self.objective.power
        )
        return bool(self.cutoff > distance)

    def _searched(
        self, source: Source, start: Fit | None, patience: int, rng: np.random.Generator
    ) -> Fit:
        """Search a sample, which is drawn by weight or else by its importance to `start`."""
        self.inner.check(source, rng)
        if start is None:
            sample = spread_sample(source, self._sample_size, rng)
        else:
            importance = Importance.of_fit(self, start)
            sample = importance_sample(source, [importance], self._sample_size, rng)
        shape = consensus.searched(self, sample, start.shape if start else None, patience, rng)
        return consensus.descended(self, source, shape, False)
