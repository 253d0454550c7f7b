"""k centres on a sphere about the origin, for points on it. Distance is the chord.

Free centres cost no more, so their bounds hold here, and their coresets serve.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix
from corefit.engine.core.exact import with_lengths
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Objective, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.coreset import Target
from corefit.engine.coresets.maxima import Maxima, not_streamable
from corefit.engine.kernels.center_search import lloyd_step
from corefit.engine.optimize.constraint_generation import generate_constraints, last
from corefit.engine.rounding import LONG_SUM, ULPS, gamma, round_down
from corefit.engine.shapes.centers import k_center, lloyd
from corefit.engine.shapes.centers.coresets import CenterConstructions, Cover
from corefit.engine.shapes.centers.family import Centers

_TOLERANCE, _MOST_PASSES = 1e-4, 100  # of the cost, that a pass must gain
_UNEVEN_SHARE = 0.8  # of the cost, over √k
_WIDE_CHORD = 0.3  # of the radius; under max, a narrower cap is nearly flat
_MAX_SCANS = 5
_EVEN_STARTS = 3
_EVEN_POINTS_PER_CENTER = 100


def is_unit_length(norms: Floats) -> Flags:
    """Whether each of `norms` is 1, to within the rounding of a vector that was normalized."""
    return np.asarray(np.abs(norms - 1) <= ULPS)


class Spherical(Centers):
    def __init__(self, d: int, objective: Objective, k: int, radius: float = 1.0) -> None:
        super().__init__(d, objective, k)
        self.radius = radius

    @property
    def free(self) -> Centers:
        return Centers(self.d, self.objective, self.parts)

    def projected(self, centers: Matrix) -> Shape:
        """Scale centers to the radius. One that is on the sphere already keeps every bit."""
        with np.errstate(over="ignore"):
            norms = np.sqrt(np.vecdot(centers, centers))
        scaled = with_lengths(centers.copy(), np.full(len(centers), self.radius))
        return np.where(is_unit_length(norms / self.radius)[:, None], centers, scaled)

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        free = self.free.solve(source, rng)
        fit = self._landed(source, free, _MOST_PASSES)
        if self.objective.is_max and self.parts == 1 and free.cost >= (1 - 1e-9) * self.radius:
            from corefit.engine.shapes.centers.caps import fit_large_cap  # it imports much of SciPy

            # No hemisphere holds the points, so the free center is the origin.
            fit = fit.or_better(fit_large_cap(source, self, self.radius, rng))
        elif self._has_diffuse_cluster(fit):
            for _ in range(_EVEN_STARTS):
                start = self._draw_even_start(source, rng)
                fit = fit.or_better(self._descended(source, start, _MOST_PASSES))
        return fit

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        if self.objective.is_max and self.parts == 1:
            return self.solve(source, rng)
        return self._landed(source, self.free.solve_quickly(source, rng), 1)

    def bound(self, source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
        return self._raised(source, self.free.bound(source, fit, rng))

    def thoroughly_bounded(self, source: Source, fit: Fit, rng: np.random.Generator) -> Fit:
        found = self.free.thoroughly_bounded(source, fit, rng).lower
        return fit if found is fit.lower else fit.bounded(self._raised(source, found))

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        return self._descended(source, shape, 3 if is_brief else _MOST_PASSES).shape

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        """Improve free centres, and bring each better set of them down to the sphere."""
        landed = partial(self._landed, source, passes=_MOST_PASSES)
        return improve_through(self.free, source, fit, rng, landed, partial(self._raised, source))

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        return self.projected(super().rough(sample, rng))

    @property
    def coresets(self) -> Constructions:
        return _Constructions(self)

    def at_scale(self, factor: float) -> Self:
        return type(self)(self.d, self.objective, self.parts, self.radius * factor)

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        return self.projected(super().from_fields(fields))

    def _has_diffuse_cluster(self, fit: Fit) -> bool:
        """Whether one cluster has much of the cost, and points nearly orthogonal to its center.

        A free center near the origin serves such points cheaply. On the sphere they are better
        shared evenly, which no descent from the free centers finds.
        """
        if self.objective.is_max or self.parts == 1:
            return False
        costliest = fit.part_costs.argmax()
        cost = fit.part_costs[costliest]
        is_diffuse = cost > fit.part_weights[costliest] * self.radius**self.objective.power
        return bool(is_diffuse and cost > _UNEVEN_SHARE / math.sqrt(self.parts) * fit.cost)

    def _draw_even_start(self, source: Source, rng: np.random.Generator) -> Shape:
        """Return the directions of the parts of a random partition of a sample."""
        sample = spread_sample(source, _EVEN_POINTS_PER_CENTER * self.parts, rng)
        sums = np.zeros((self.parts, self.d))
        labels = rng.permutation(len(sample)) % self.parts
        np.add.at(sums, labels, sample.points * sample.weights[:, None])
        return self.projected(sums)

    def _landed(self, source: Source, free: Fit, passes: int) -> Fit:
        if self.objective.is_max:
            fit = self.measure(source, self.projected(free.shape))
            if self.parts > 1 and passes > 1 and fit.cost > _WIDE_CHORD * self.radius:
                fit = fit.or_better(self._recenter_caps(source, fit.shape))
        else:
            fit = self._descended(source, free.shape, passes)
        return fit.bounded(self._raised(source, free.lower))

    def _recenter_caps(self, source: Source, centers: Shape) -> Fit:
        """Reassign the farthest points and recenter each cap on its own, until that stops paying.

        Free centers of wide caps lie at different depths, so projecting them moves the boundaries.
        """
        scan = k_center.scanner(source, self)

        def solve_witnesses(witnesses: Sample, last_centers: Shape | None) -> tuple[Shape, Bound]:
            start = centers if last_centers is None else last_centers
            return k_center.shrink_cover(witnesses.points, start, self.projected), NO_BOUND

        return last(generate_constraints(scan(centers)[1], solve_witnesses, scan, 0, _MAX_SCANS))

    def _descended(self, source: Source, centers: Shape, passes: int) -> Fit:
        step = partial(lloyd.measure, source, power=self.objective.power)
        return descend_on_sphere(self, step, centers, passes)

    def _raised(self, source: Source, bound: Bound) -> Bound:
        if self.objective.is_max or self.objective.power != 2:
            return bound
        value = on_unit_sphere(bound.value / self.radius**2, source.extent.weight, self.d)
        return replace(bound, value=max(bound.value, round_down(value * self.radius**2)))


class _Constructions(CenterConstructions):
    def adversary(self, coreset: Sample) -> Adversary:
        assert isinstance(self.family, Spherical)
        return self.family.free.coresets.adversary(coreset)

    def maxima(self) -> Maxima:
        return _Net(self.family)


class _Net(Cover):
    def sketch(self, target: Target) -> NoReturn:
        raise not_streamable(
            'the largest distance on a sphere has no sketch; use the objective "sum"'
        )


def improve_through(
    relaxed: Family,
    source: Source,
    fit: Fit,
    rng: np.random.Generator,
    carried: Callable[[Fit], Fit],
    raised: Callable[[Bound], Bound],
) -> Iterator[Fit]:
    """Improve a relaxed problem, and carry each new shape and bound of it back."""
    seen = fit.shape
    for found in relaxed.improve(source, relaxed.measure(source, seen), rng):
        if found.shape is not seen:
            fit, seen = fit.or_better(carried(found)), found.shape
        yield (fit := fit.bounded(raised(found.lower)))


def descend_on_sphere(
    family: Spherical, measure: Callable[[Shape], lloyd.Pass], centers: Shape, passes: int
) -> Fit:
    """Take Lloyd's steps, each followed by one back to the sphere, while they gain."""
    best, power = measure(family.projected(centers)), family.objective.power
    for _ in range(passes):
        moves = lloyd_step(best.totals, best.residual_sums, family.d, power)[0]
        moved, before = measure(family.projected(best.fit.shape + moves)), best.fit.cost
        best = moved if moved.fit.cost < before else best
        if best.fit.cost >= before * (1 - _TOLERANCE):
            break
    return best.fit


def on_unit_sphere(free: float, weight: float, terms: int) -> float:
    """Bound the sum of squares to unit centres, from that to free ones, for unit points.

    A cluster whose mean has length r costs W·(1 − r²) with a free centre, and 2W·(1 − r) with a
    unit one. By Jensen's inequality the mean r is at most √(1 − free / weight). A point's length,
    a sum of so many `terms`, is 1 only to within rounding.
    """
    share = max(round_down(free / weight, LONG_SUM) - gamma(4 * terms + 16), 0.0)
    value = 2 * share / (1 + math.sqrt(max(1 - share, 0.0))) - gamma(8 * terms + 32)
    return round_down(max(value, 0.0) * weight, LONG_SUM)
