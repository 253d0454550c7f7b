"""From a source to flats with their cost and bound, by the best route for the objective."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.sampling import positive_points, spread_sample
from corefit.engine.core.scatter import MOST_DIMENSIONS, least_squares_bound, principal_axes
from corefit.engine.core.source import Sample, Source
from corefit.engine.core.transfer import after_moving
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.optimize.constraint_generation import generate_constraints, last, scan_farthest
from corefit.engine.rounding import EPS, gamma
from corefit.engine.shapes.flats.bounds.duality import (
    climbed_witness_bound,
    distance_limit,
    high_power_bound,
    low_power_bound,
    witness_bound,
)
from corefit.engine.shapes.flats.bounds.lagrangian import hyperplane_bounds
from corefit.engine.shapes.flats.minimax import narrowest
from corefit.engine.shapes.flats.sampler import Sampler
from corefit.engine.shapes.flats.search import reduced, search
from corefit.engine.shapes.flats.slab import thinnest_slab

_FEW_VALUES = 50_000  # up to here, passes are cheap enough to converge fully
QUICK_BOUND_WORK = 2e7  # points times boxes, in a default call
_MOST_PASSES = 100  # a safeguard: about ten are usual
_MAX_SAMPLE = 32  # outermost points for each row of a shape
_MOST_SEARCHES = 4  # under max, each with the witnesses of the last
_MOST_MISS = 1.02  # a cost within this factor of its bound or its sample is good enough


class Solver(Sampler):
    """Takes what the search of a sample found to all the points, and bounds it."""

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        fit = self.fit(source, rng)
        return fit.bounded(NO_BOUND, *self.lagrangian_bounds(source, fit, QUICK_BOUND_WORK, rng))

    def lagrangian_bounds(
        self, source: Source, fit: Fit, work: float, rng: np.random.Generator
    ) -> Iterator[Bound]:
        """Yield bounds for several lines or planes, where one flat that holds them says little."""
        share = source.d // (self.j + 1) / (source.d - self.j)  # of the cost, in the projections
        if self.k > 1 and fit.lower.value < fit.cost * share * 0.999:
            objective = self.family.objective
            values = hyperplane_bounds(source, fit.shape, objective, self.through_origin, work, rng)
            yield from (Bound(value, "prices") for value in values)

    def fit(self, source: Source, rng: np.random.Generator) -> Fit:
        """Fit, with the bounds that come from one flat."""
        objective = self.family.objective
        if source.d > max(64, source.extent.count + self.j + 1):
            return self._in_span(source, rng)
        if objective.is_max:
            return self._narrowest(source, rng)
        if self.k == 1 and objective.power == 2 and source.d <= MOST_DIMENSIONS:
            return self._principal(source)
        sample, shape = self._confirmed(source, self._rich_sample(source, rng), rng)
        if source.n * source.d <= _FEW_VALUES:
            equations = self.irls.run(source, shape, 200, 1e-10)
        else:
            start, tolerance = (
                self.irls.equations(sample, shape, 1.0),
                1e-7 if self.k == 1 else 1e-5,
            )
            equations = self.irls.polish(source, start, _MOST_PASSES, tolerance / self.effort**4)
        fit = self.family.fit_from(equations.shape, [equations.totals])
        return fit.bounded(self._sum_bound(source, sample, fit, rng))

    def _principal(self, source: Source) -> Fit:
        scatter = principal_axes(source, self.j, self.through_origin)
        shape, cost = scatter.flat(self.j)[None], scatter.cost(self.j)
        # Storing the mean in float64 moves it, which the scatter's own cost does not see.
        moved = scatter.weight * EPS**2 * (scatter.center @ scatter.center)
        if scatter.is_exact(self.j) and moved < 1e-10 * cost:
            totals = np.array([[cost], [source.extent.weight], [source.extent.count]])
            fit = self.family.fit_from(shape, [totals])
        else:
            fit = self.family.measure(source, shape)
        fit = replace(fit, variances=scatter.spreads[: self.j] ** 2 / scatter.weight)
        return fit.bounded(Bound(scatter.least, "spectrum"))

    def _sum_bound(
        self, source: Source, sample: Sample, fit: Fit, rng: np.random.Generator
    ) -> Bound:
        """Bound the cost by that of the best single flat that could hold all k."""
        irls, j = self.irls, self.holding
        if fit.cost == 0 or j >= source.d:
            return NO_BOUND
        if irls.power == 2:
            return Bound(least_squares_bound(source, j, self.through_origin), "spectrum")
        if source.d > MOST_DIMENSIONS:
            return NO_BOUND
        shape = fit.shape
        if self.k > 1:
            reduction = reduced(sample, j + 8, irls, rng)
            inside = search(reduction.sample, j, 1, replace(irls, free=reduction.free), 0, rng)
            shape = irls.run(source, reduction.lifted(inside.shape), 3, 1e-3).shape
        if irls.power > 2:
            return high_power_bound(source, shape[0], irls.power, self.through_origin)
        irls = replace(irls, power=max(irls.power, 1.0))
        equations = irls.equations(sample, shape, 1.0)
        floor = max(irls.floor(equations, 3e-3), float(column_resolution(source).min()))
        if len(sample) == source.extent.count and self.k == 1:
            for _ in range(60):  # settles the multipliers of the few points on the flat
                equations = irls.equations(sample, shape, floor)
                shape = irls.moved(equations, irls.step(equations))
        power = self.family.objective.power
        return low_power_bound(source, sample, shape[0], power, floor, self.through_origin)

    def _narrowest(self, source: Source, rng: np.random.Generator) -> Fit:
        if self.k == 1 and self.j == source.d - 1 and source.d in (2, 3):
            sample = spread_sample(source, 4096, rng)
            shape, bound = thinnest_slab(source, sample, self.through_origin)
            return self.family.measure(source, shape).bounded(bound)
        sample = self._rich_sample(source, rng)
        sample = sample.weighted(np.ones(len(sample)))
        fit: Fit | None = None
        # The largest distance is among the outermost points, and few others.
        outermost = sample[farthest_first(sample.points, _MAX_SAMPLE * self.k * (self.j + 1))[0]]
        few = Sample.join([outermost, sample[:: len(sample) // len(outermost)]]).distinct()
        if self.k == 1:  # one descent is often proved to be near the best
            fit, witnesses = self._narrowed(source, sample, self._best_on(source, sample, rng), rng)
        for _ in range(_MOST_SEARCHES):
            if fit is not None:  # the search should see the points that matter
                if fit.cost <= _MOST_MISS * fit.lower.value:
                    break
                few = Sample.join([few, witnesses.weighted(np.ones(len(witnesses)))]).distinct()
            start = self._best_on(source, few, rng, is_sharpened=True)
            found, witnesses = self._narrowed(source, few, start, rng)
            fit = found if fit is None else fit.or_better(found)
            if found.cost <= _MOST_MISS * self.family.nearest(few.points, start)[1].max():
                break
        assert fit is not None
        if self.holding < source.d and fit.lower.value < fit.cost * (1 - 1e-6):
            fit = fit.bounded(climbed_witness_bound(witnesses, self.holding, self.through_origin))
        return fit

    def _narrowed(
        self, source: Source, sample: Sample, start: Shape, rng: np.random.Generator
    ) -> tuple[Fit, Sample]:
        """Descend on the largest distance of all the points. Also return the witnesses."""
        scan = partial(scan_farthest, source, self.family, 2 * self.j + 6)
        first, farthest = scan(start)
        # Some ordinary points keep each flat from swinging away to suit the far ones.
        labels = self.family.nearest(sample.points, start)[0]
        anchors = [rng.permutation(np.flatnonzero(labels == part)) for part in range(self.k)]
        rows = sample.rows[np.concatenate([own[: 4 * self.j + 4] for own in anchors])]
        seen = [source.take(np.union1d(rows, farthest.rows))]

        def solve(witnesses: Sample, shape: Shape | None) -> tuple[Shape, Bound]:
            seen[0] = witnesses
            shape = start if shape is None else shape
            shape, multipliers = narrowest(witnesses.points, shape, self.through_origin)
            if self.k > 1:
                return shape, NO_BOUND
            return shape, witness_bound(witnesses, multipliers, self.j, self.through_origin)

        resolution = float(column_resolution(source).min())
        return last(generate_constraints(seen[0], solve, scan, resolution)).or_better(first), seen[
            0
        ]

    def _in_span(self, source: Source, rng: np.random.Generator) -> Fit:
        """With fewer points than dimensions, solve within their span, which loses nothing."""
        sample, objective = positive_points(source), self.family.objective
        origin = np.zeros(source.d) if self.through_origin else sample.points[0]
        padded = np.vstack([sample.points - origin, np.zeros((self.j + 1, source.d))])
        axes, triangle = np.linalg.qr(padded.T)
        inside = np.ascontiguousarray(triangle.T[: len(sample)])
        fit = self.fit(source.over(replace(sample, points=inside)), rng)
        shape = fit.shape @ axes.T
        shape[:, 0] += origin
        # The factoring moved each point by at most this.
        moved = gamma(source.d + 16) * distance_limit(source, self.through_origin)
        weight, power = 1.0 if objective.is_max else source.extent.weight, objective.power
        value = after_moving(fit.lower.value, weight * moved**power, power)
        witness = None if fit.lower.witness is None else sample.rows[fit.lower.witness]
        return self.family.measure(source, shape).bounded(Bound(value, fit.lower.method, witness))
