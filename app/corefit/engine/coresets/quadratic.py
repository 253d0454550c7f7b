"""Coresets with proved errors, for one flat or one centre under power 2."""

import math
from functools import cached_property

from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Sample
from corefit.engine.coresets.coreset import Error, Total
from corefit.engine.coresets.moments import Moments, ThickMoments, exact_coreset, exact_size
from corefit.engine.coresets.sensitivity import approximation_factor
from corefit.engine.coresets.sizing import meet
from corefit.engine.coresets.sums import FEW_POINTS, Sums

# The largest exact coresets that are built, since their time grows as the cube of their size:
_MAX_EXACT_FOR_SIZE = 300  # where `size` allows it
_MAX_EXACT_FOR_HYPERPLANE = 500  # for a hyperplane, whose sampled coreset is the largest
_MAX_EXACT_FOR_EPSILON = 1100  # where sampling cannot meet an `epsilon` that the caller gave
# Above these, an audit is quicker than comparing moments that must be turned.
_MOST_DIMENSIONS, _MOST_CENTER_DIMENSIONS = 256, 16
_THICK_DIMENSIONS = range(24, 1025)  # fewer are cheap to turn, and more are slow to compare
_LEAST_THICK_ERROR = 0.003  # a smaller one is below what unturned moments resolve
_SPREAD_POINTS, _SPREAD_VALUES = 1 << 14, 1 << 21  # the most in a sample that is taken with no pass
_MOST_CAPPED_MISS = 3.0  # times epsilon, before a pass looks for rare points


class QuadraticSums(Sums):
    """The input's moments settle every shape's cost. A shape is a point and then any basis rows."""

    _spread: tuple[Sample, Sums] | None = None

    def build(self, size: int) -> Sample:
        if self._spread is None:
            return super().build(size)
        sample, inside = self._spread
        return inside.build(size).within(sample)

    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        if self._thick:
            error = self._thick.error(coreset, self._j)
            if self._spread or _LEAST_THICK_ERROR < error < math.inf:
                return Error(error, is_proved=True)
        if self._moments is not None:
            return Error(self._moments.error(coreset, self._j), is_proved=True)
        return super().error_of(coreset, is_probe)

    @property
    def _j(self) -> int:
        return self.fit.shape.size // self.source.d - 1

    @cached_property
    def _moments(self) -> Moments | None:
        if self.source.d > (_MOST_DIMENSIONS if self._j else _MOST_CENTER_DIMENSIONS):
            return None
        return Moments.of(self.source, self.family.through_origin)

    @cached_property
    def _thick(self) -> ThickMoments | None:
        if not self._j or self.source.d not in _THICK_DIMENSIONS:
            return None
        return ThickMoments.of(self.source, self.family.through_origin, self.fit.lower.value)

    def _search(self) -> tuple[Sample, Error] | None:
        """Prefer a coreset with the input's own moments, if it is small and meets the target."""
        target = self.target
        size = exact_size(self.source.d, self.family.through_origin)
        if target.size is not None:
            max_size = min(target.size, _MAX_EXACT_FOR_SIZE)
        else:
            max_size = _MAX_EXACT_FOR_HYPERPLANE if self._j == self.source.d - 1 else FEW_POINTS
        if size <= max_size and (result := self._build_exact()):
            return result
        result = self._without_a_pass() if target.is_capped and self._thick else None
        result = result or super()._search()
        if target.epsilon is None or (result and result[1].value <= target.epsilon):
            return result
        fallback_size = _MAX_EXACT_FOR_SIZE if target.is_capped else _MAX_EXACT_FOR_EPSILON
        if max_size < size <= min(fallback_size, self.source.extent.count // 2):
            return self._build_exact() or result
        return result

    def _build_exact(self) -> tuple[Sample, Error] | None:
        if self.target.method != "auto" or not self._moments:
            return None
        coreset = exact_coreset(self.source, self._moments, self.rng)
        if not len(coreset):
            return None
        error = self.error_of(coreset)
        return (coreset, error) if error.value <= (self.target.epsilon or 1e-3) else None

    def _without_a_pass(self) -> tuple[Sample, Error] | None:
        """Choose from an even sample. The proof is for all the points, so it shows any loss."""
        source, size = self.source, min(_SPREAD_POINTS, _SPREAD_VALUES // self.source.d)
        if self.target.method != "auto" or source.extent.count < 4 * size:
            return None
        sample = spread_sample(source, size, self.rng)
        inside = source.over(sample)
        fit = self.family.measure(inside, self.fit.shape)
        self._spread = sample, Sums(inside, self.family, fit, self.target, self.rng)
        first = self._spread[1].first_size()
        found, self._spread = meet(self, self.target, first, source.extent.count, size // 3), None
        return (
            found
            if found and found[1].value <= _MOST_CAPPED_MISS * (self.target.epsilon or 0)
            else None
        )

    def _total(self) -> Total | None:
        """Needs no pass, since leverages add up to the rank."""
        if self.target.method != "auto" or self._pools:
            return super()._total()
        factor, is_proved = approximation_factor(self.fit)
        rank = max(self._j if self.family.through_origin else self._j + 1, 1)
        total = 2 * factor + 4 * (1 + factor) * rank if self.fit.cost else rank
        return Total(min(total, float(self.source.extent.count)), is_proved)
