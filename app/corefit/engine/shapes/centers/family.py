"""The family of k centres. A shape is an array of k rows.

With fewer than k distinct points the cost is 0 and some centres repeat.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Bound, Fit, Objective, Shape
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import center_distances, nearest_centers
from corefit.engine.shapes.centers import ball, k_center, lloyd, local_search, one_center, swaps
from corefit.engine.shapes.centers.bounds import maxima, sums
from corefit.engine.shapes.centers.coresets import CenterConstructions
from corefit.errors import InvalidInput

_MATERIAL_GAIN = 1e-3  # a smaller one is not worth restarting the bound for
_BOUND_STEPS_PER_SEARCH = 4
_IDLE_SEARCHES = 200
_PROPOSED = 48  # points


def leaning(d: int) -> Floats:
    """The direction that centres are sorted along: near the first axis, and level with no grid."""
    return (1 + np.pi * np.arange(d)) ** -1.5


class Centers(Family):
    """Distance is to the nearest of k points."""

    def __init__(self, d: int, objective: Objective, k: int) -> None:
        super().__init__(d, objective, k)
        self.is_points = True

    def nearest(self, points: Points, shape: Shape) -> tuple[Labels, Floats]:
        return center_distances(points, shape)

    def distance_error(self, extent: Extent, shape: Shape) -> float:
        return 0.0

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        labels = nearest_centers(points, shape)[0]
        return labels, points - shape[labels]

    def measure(self, source: Source, shape: Shape) -> Fit:
        if not self.objective.is_max:
            return lloyd.measure(source, shape, self.objective.power).fit
        return ball.ball_fit(source, shape) if self.parts == 1 else super().measure(source, shape)

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        k, objective = self.parts, self.objective
        if objective.is_max:
            if k == 1:
                return ball.enclose(source, rng)
            fit = k_center.fit_cover(source, self, rng)
            return fit.bounded(maxima.quick_bound(source, fit, rng))
        if k == 1 and objective.power >= 1:
            fit = one_center.fit_center(source, objective.power, rng)
            if fit.lower.value > fit.cost / 2:
                return fit
        else:
            fit = local_search.fit_sums(source, k, objective.power, rng).fit
        return fit.bounded(sums.quick_bound(source, fit, objective, rng))

    def bound(self, source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
        if self.objective.is_max or self.parts == 1:
            return super().bound(source, fit, rng)
        return sums.quick_bound(source, fit, self.objective, rng)

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        if self.parts == 1:
            return self.solve(source, rng)
        if self.objective.is_max:
            return k_center.quick_cover(source, self, rng)
        return local_search.quick_sums(source, self.parts, self.objective.power, rng).fit

    def thoroughly_bounded(self, source: Source, fit: Fit, rng: np.random.Generator) -> Fit:
        if self.objective.is_max:
            return fit
        return fit.bounded(sums.thorough_bound(source, fit, self.objective, rng))

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        tolerance, passes = (0.01, 6) if is_brief else (1e-6, 300)
        return lloyd.polish(source, shape, self.objective.power, tolerance, passes).fit.shape

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        if self.parts == 1 and self.objective.power >= 1:
            if not self.objective.is_max:
                yield from one_center.converging(source, fit, self.objective.power)
            return
        search_rng, bound_rng = rng.spawn(2)
        if self.objective.is_max:
            searches = k_center.covers(source, self, fit, search_rng)
        else:
            searches = local_search.better_sums(source, fit, self.objective.power, search_rng)
        bounds, bounded_cost, idle, steps = None, np.inf, 0, 0
        while idle < _IDLE_SEARCHES:
            fit = fit.or_better(next(searches))
            yield fit
            if bounds is None or fit.cost < bounded_cost * (1 - _MATERIAL_GAIN):
                bounds, bounded_cost, steps = self._tightening(source, fit, bound_rng), fit.cost, 0
            idle += 1
            # The longer the centres stand, the more of the time goes to the bound.
            steps += _BOUND_STEPS_PER_SEARCH
            for _, (bound, centers) in zip(range(steps), bounds, strict=False):
                found = fit if centers is None else self.measure(source, centers)
                fit = fit.or_better(found).bounded(bound)
                bounded_cost, idle = min(bounded_cost, fit.cost), 0
                yield fit

    def _tightening(
        self, source: Source, fit: Fit, rng: np.random.Generator
    ) -> Iterator[tuple[Bound, Shape | None]]:
        if self.objective.is_max:
            return maxima.tightening(source, fit, k_center.scanner(source, self), rng)
        return ((bound, None) for bound in sums.tightening(source, fit, self.objective, rng))

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        if self.objective.is_max:
            return k_center.greedy_centers(sample.points, self.parts)
        return swaps.rough_centers(sample, self.parts, self.objective.power, rng)

    def parts_on(self, points: Matrix, apart: float) -> Shape | None:
        rows, spacings = farthest_first(points, self.parts)
        return np.asarray(points[rows[spacings > apart]])

    def proposals(self, few: Sample, reaches: Floats, rng: np.random.Generator) -> list[Shape]:
        """Rank some of the points, and some means of a few, by what they would save."""
        from scipy.spatial.distance import cdist

        size, power = min(len(few), _PROPOSED), self.objective.power
        means = swaps.rough_centers(few, _PROPOSED // 8, power, rng)
        places = np.vstack([few.points[rng.permutation(len(few))[:size]], means])
        costs = np.minimum(cdist(places, few.points, "sqeuclidean"), reaches**2) ** (power / 2)
        return list(places[np.argsort(costs @ few.weights)[:3], None])

    def cut_bounds(
        self, source: Source, fit: Fit, cutoff: float, is_patient: bool, rng: np.random.Generator
    ) -> Iterator[Bound]:
        return sums.cut_bounds(source, fit, self.objective.power, cutoff, is_patient, rng)

    def ordered(self, shape: Shape) -> tuple[Shape, Rows]:
        order = np.argsort((shape - shape.min(axis=0)) @ leaning(self.d), kind="stable")
        return shape[order], order

    @property
    def coresets(self) -> Constructions:
        return CenterConstructions(self)

    def rescaled(self, shape: Shape, factor: float) -> Shape:
        return shape * factor

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        return {"type": "centers", "centers": shape.tolist()}

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        centers = fields["centers"]
        if len(centers) != self.parts or any(len(center) != self.d for center in centers):
            raise InvalidInput(
                f"the points have {self.d} coordinates and k is {self.parts}, but the shape has "
                f"{len(centers)} centres of {max(map(len, centers))}",
                "shape_mismatch",
            )
        return np.array(centers, dtype=np.float64)
