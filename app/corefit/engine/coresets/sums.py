"""Coresets for sums, by each method."""

import math
from functools import cached_property

import numpy as np

from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import positive_points
from corefit.engine.core.source import Sample, Source
from corefit.engine.core.work import point_work
from corefit.engine.coresets.audit import BRIEF, Comparison, Effort, audit, rounding_floor
from corefit.engine.coresets.coreset import EXACT, MOST_POINTS, Coreset, Error, Target, Total
from corefit.engine.coresets.independent import draw_independently
from corefit.engine.coresets.sensitivity import Projection, Sensitivities, sensitivities_of
from corefit.engine.coresets.sizing import Construction, meet
from corefit.engine.coresets.stratified import Pool, draw_pools, stratified

FEW_POINTS = 200  # an input this small is its own coreset for any epsilon
_POOL_RATIOS = (24, 128)  # the least and most of a pool's size over its coreset's
_POOL_NOISE = 60  # a pool of m points has a squared error of up to about a quarter of this / m
_MOST_CAPPED_POOL = 1 << 17  # points
_MOST_POOL_VALUES = 1 << 23  # 64 MB
_REFERENCE_RATIO = 6  # the audit's reference over the coreset, in size
# What a capped coreset's audit may take: a fixed amount of `pass_work`, and so many passes.
_CAPPED_WORK, _CAPPED_PASSES = 2e7, 3
_BRIEF_AUDIT = 250  # passes over the coreset that it is worth, with its reference
# A brief audit that finds less than either may have missed a local error, so a full one follows.
_DIFFUSE_ERROR, _LARGE_ERROR = 1.5, 0.15  # the first is times √(parts / points)
LARGE_SHAPE = 256  # numbers; a smaller shape needs no cap
_CAPPED_PER_PART = 8  # points; with fewer, a coreset says next to nothing


class Sums(Construction):
    """Coresets and sensitivities around one fit. Each piece is computed when first needed."""

    def __init__(
        self, source: Source, family: Family, fit: Fit, target: Target, rng: np.random.Generator
    ) -> None:
        self.source, self.family, self.fit, self.target = source, family, fit, target
        # Apart, so that asking for the sensitivities does not change the coreset.
        self.rng, self._projection_rng, self._sensitivity_rng = rng.spawn(3)
        self.decay = 0.5 + (0.6 / max(source.d, 2) if target.method == "auto" else 0.0)
        self.aim = 0.7 if target.is_capped else 0.85
        self._thrift = 2 if target.is_quick else 1
        self._pools: list[Pool] = []
        self._pools_serve = self._pool_size = self._size = 0
        self._cap: int | None = None
        self._references: dict[int, Sample] = {}

    def coreset(self) -> Coreset:
        """Build a coreset for the target, and tell its error."""
        target, count = self.target, self.source.extent.count
        found = None
        if count > (target.size or FEW_POINTS):
            found = self._search()
        return Coreset(*(found or (positive_points(self.source), EXACT)), self._total())

    @cached_property
    def sensitivities(self) -> Sensitivities:
        by_peeling = self.target.method == "peeling"
        return sensitivities_of(self.source, self._projection, by_peeling, self._sensitivity_rng)

    def build(self, size: int) -> Sample:
        self._size, self._references = size, {}
        if self.target.method == "auto":
            return stratified(self.source, self._pools_for(size)[0], size, self.rng)
        bounds = None if self.target.method == "uniform" else self.sensitivities.bounds
        return draw_independently(self.source, bounds, size, self.rng)

    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        if self._size == self._cap:
            diffuse = _DIFFUSE_ERROR * math.sqrt(self.family.parts / len(coreset))
            if (brief := self._audit(coreset, BRIEF, 2)) >= min(diffuse, _LARGE_ERROR):
                return Error(brief, is_proved=False)
        effort = Effort.probe if is_probe else Effort.full
        return Error(
            self._audit(
                coreset, effort(self._reference_size(self._thrift), self.fit.shape), self._thrift
            ),
            is_proved=False,
        )

    def _audit(self, coreset: Sample, effort: Effort, thrift: int) -> float:
        source, size = self.source, self._reference_size(thrift)
        if size not in self._references:
            pool = self._pools_for(self._size, size)[1]
            self._references[size] = stratified(source, pool, size, self.rng)
        adversary = self.family.coresets.adversary(coreset)
        comparison = Comparison(adversary, self._references[size], self._floor)
        return audit(source, comparison, self.fit.shape, effort, self.rng)

    def _reference_size(self, thrift: int) -> int:
        return min(max(_REFERENCE_RATIO * self._size // thrift, 1024), self.source.extent.count)

    @cached_property
    def _floor(self) -> float:
        return rounding_floor(self.source, self.family, self.fit)

    @cached_property
    def _projection(self) -> Projection:
        return self.family.coresets.projection(self.source, self.fit, self._projection_rng)

    def _search(self) -> tuple[Sample, Error] | None:
        first, most = self.first_size(), MOST_POINTS
        if self.target.is_capped and self.fit.shape.size >= LARGE_SHAPE:
            work = point_work(self.source.d, self.fit.shape.size)
            points = _CAPPED_WORK / work + _CAPPED_PASSES * self.source.extent.count
            least = _CAPPED_PER_PART * self.family.parts
            most = self._cap = min(max(int(points / _BRIEF_AUDIT), least), MOST_POINTS)
            if 3 * first > 2 * most or most < self.fit.shape.size:  # no probe would find less
                first = most
        return meet(self, self.target, first, self.source.extent.count, most)

    def first_size(self) -> int:
        """Guess the size for an epsilon, from what typical inputs turn out to need."""
        parts, width = self.family.parts, self._projection.leverage.width
        freedom = parts * width * min(self.source.d, 32) ** (1 / 3)
        size = min((20 + 26 * freedom) * 0.1 / (self.target.epsilon or 0.1), MOST_POINTS)
        return max(int(size), 2 * parts, 16)

    def _total(self) -> Total | None:
        if self.target.method != "auto":
            return None if self.target.method == "uniform" else self.sensitivities.total
        return self._pools_for(1)[0].sensitivity

    def _pools_for(self, size: int, reference_size: int = 0) -> list[Pool]:
        """Return a pool to build from and one to audit against, drawn anew if too small."""
        if size > self._pools_serve or reference_size > self._pool_size:
            source, epsilon = self.source, self.target.epsilon
            # With many points for each parameter, strata do so well that the pool's noise shows.
            ratio = np.clip(size / (4 * self.fit.shape.size), *_POOL_RATIOS) / self._thrift
            wanted = min(ratio * size, _MOST_CAPPED_POOL if self.target.is_capped else np.inf)
            if epsilon:  # the search may go on, and a larger pool is cheaper than another pass
                wanted = max(wanted, _POOL_NOISE / epsilon**2, min(source.n / 32, 32_768))
            wanted = max(min(wanted, _MOST_POOL_VALUES / source.d), _REFERENCE_RATIO * size, 8192)
            sizes = [int(wanted)] * 2
            if size == self._cap and size < self.fit.shape.size:  # strata then do next to nothing
                sizes = [max(2 * size, 4096), max(self._reference_size(2), reference_size)]
            self._pools, self._pool_size = (
                draw_pools(source, self._projection, sizes, size, self.rng),
                sizes[1],
            )
            self._pools_serve = max(int(2 * wanted / ratio), size)
        return self._pools
