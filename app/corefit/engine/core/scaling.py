"""Bring any input to a scale at which nothing overflows. Powers of two lose no bits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corefit.engine.core.certificate import is_perfect
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.source import Sample, Source
from corefit.engine.rounding import LEAST_COST, TINY, ULPS, round_down
from corefit.errors import InvalidInput

_MOST_POWER = 100  # above it, distances a thousand times apart overflow


@dataclass(frozen=True)
class Scaling:
    """Lengths are multiplied by 2^`lengths`, and weights by 2^`weights`."""

    given: Family
    lengths: int
    weights: int

    @cached_property
    def family(self) -> Family:
        """The family for the scaled points."""
        return self.given.at_scale(2.0**self.lengths)

    @staticmethod
    def of(source: Source, family: Family) -> "Scaling":
        """Leave ordinary input as it is, since scaling costs a copy of each chunk."""
        extent, power = source.extent, family.objective.power
        if power > _MOST_POWER:
            raise InvalidInput(f'a power above {_MOST_POWER} overflows; use the objective "max"')
        extent.check_range()
        # No distance that matters is far beyond this one, and none below rounding matters.
        least_size = extent.coarsest_resolution / (ULPS if family.through_origin else 1)
        size = math.frexp(max(extent.diagonal, least_size))[1]
        lengths = 0 if abs(size) < min(20, 160 / power) else min(-size, 1000)
        mean = math.frexp(extent.weight / extent.count)[1]
        return Scaling(family, lengths, 0 if abs(mean) < 40 else min(-mean, 1000))

    def source(self, source: Source) -> Source:
        if not (self.lengths or self.weights):
            return source
        return source.scaled(2.0**self.lengths, 2.0**self.weights)

    def checked(self, source: Source, fit: Fit) -> Fit:
        """Raise InvalidInput if a fit on the scaled source has lost its cost to underflow."""
        if fit.cost < LEAST_COST and not is_perfect(source, self.family, fit):
            raise InvalidInput(
                f"to the power {self.family.objective.power:g}, the distances to the shape vanish "
                'beside the size of the input; use a lower power, or the objective "max"',
                "out_of_range",
            )
        return fit

    def restore_sample(self, original: Source, sample: Sample) -> Sample:
        if not (self.lengths or self.weights):
            return sample
        return original.take(sample.rows).weighted(np.ldexp(sample.weights, -self.weights))

    def restore_fit(self, fit: Fit) -> Fit:
        """Raises InvalidInput if the cost is beyond float64."""
        objective = self.family.objective
        exponent = -self.lengths * objective.power - (0 if objective.is_max else self.weights)
        whole, fraction = math.floor(exponent), 2.0 ** (exponent % 1)
        with np.errstate(over="ignore"):
            costs = np.ldexp(np.r_[fit.cost, fit.lower.value, fit.part_costs] * fraction, whole)
        if not np.isfinite(costs).all():
            raise InvalidInput(
                "the cost is too large for a 64-bit float; scale the points or weights down",
                "out_of_range",
            )
        # A fractional power of two rounds, and so do numbers near the smallest float.
        lower = costs[1] if fraction == 1 else round_down(costs[1])
        return replace(
            fit,
            shape=self.family.rescaled(fit.shape, 2.0**-self.lengths),
            cost=float(costs[0]),
            part_costs=costs[2:],
            part_weights=np.ldexp(fit.part_weights, -self.weights),
            variances=None if fit.variances is None else np.ldexp(fit.variances, -2 * self.lengths),
            offset_sums=None,
            lower=replace(fit.lower, value=float(lower) if lower > TINY else 0.0),
        )
