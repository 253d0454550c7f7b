"""The family of k flats of dimension j.

A shape has the layout (k, j + 1, d): each flat's point, then its orthonormal basis. Points that
span fewer than j dimensions get one of the many flats that hold them, at cost 0.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.core.exact import with_lengths
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Bound, Fit, Objective, Shape
from corefit.engine.core.leeways import outside_flat, outside_plane
from corefit.engine.core.linalg import with_one_sign
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.kernels.flats import flat_squares, nearest_flat
from corefit.engine.kernels.residuals import across_flat
from corefit.engine.rounding import ULPS, gamma
from corefit.engine.shapes.cutoff.groups import flat_misses, group_bounds
from corefit.engine.shapes.flats.bounds.lagrangian import hyperplane_bounds
from corefit.engine.shapes.flats.coresets import FlatConstructions
from corefit.engine.shapes.flats.irls import (
    Irls,
    orthonormal,
)
from corefit.engine.shapes.flats.seeding import candidates
from corefit.engine.shapes.flats.solver import QUICK_BOUND_WORK, Solver
from corefit.errors import InvalidInput

_MOST_FRUITLESS_SEARCHES = 12  # in a row, before improving stops


class Flats(Family):
    def __init__(
        self, d: int, objective: Objective, j: int, k: int = 1, through_origin: bool = False
    ) -> None:
        if not 0 <= j < d:
            raise InvalidInput(f"j must be below the number of columns, {d}; it is {j}")
        super().__init__(d, objective, k)
        self.j, self.through_origin = j, through_origin

    @property
    def k(self) -> int:
        return self.parts

    def nearest(self, points: Points, shape: Shape) -> tuple[Labels, Floats]:
        return nearest_flat(points, np.ascontiguousarray(shape))

    def distance_error(self, extent: Extent, shape: Shape) -> float:
        # Each of the j coordinates in the flat is a sum of d products, and so is a basis's error.
        farthest = max(extent.farthest_from(flat[0]) for flat in shape)
        return gamma(self.d + self.j + 2) * math.sqrt(self.j) * farthest

    def residuals(self, points: Matrix, shape: Shape) -> tuple[Labels, Matrix]:
        labels, least = np.zeros(len(points), np.int32), np.full(len(points), np.inf)
        residuals = np.empty_like(points)
        for part, flat in enumerate(shape):
            offsets, distances = across_flat(points, flat, 0.0)
            closer = distances < least
            labels[closer], least[closer] = part, distances[closer]
            residuals[closer] = with_lengths(offsets[closer], distances[closer])
        return labels, residuals

    def beyond_leeways(
        self, shape: Shape, labels: Labels, residuals: Matrix, leeways: Matrix
    ) -> Floats:
        if self.j == self.d - 1:
            return outside_plane(residuals, leeways)
        left = np.empty(len(labels))
        for part in np.unique(labels):
            own = labels == part
            left[own] = outside_flat(residuals[own], leeways[own], shape[part, 1:])
        return left

    def solve(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._solver(source).solve(source, rng)

    def solve_quickly(self, source: Source, rng: np.random.Generator) -> Fit:
        return self._solver(source).fit(source, rng)

    def check(self, source: Source, rng: np.random.Generator) -> None:
        self._solver(source)

    def _solver(self, source: Source) -> Solver:
        needed = self.j if self.through_origin else self.j + 1
        if source.extent.count < needed:
            raise InvalidInput(
                f"a flat of dimension {self.j} needs at least {needed} points of positive weight; "
                f"there are {source.extent.count}",
                "too_few_points",
            )
        return Solver(self, self.j, self.through_origin)

    def descend(self, source: Source, shape: Shape, is_brief: bool = False) -> Shape:
        steps, tolerance = (10, 0.01) if is_brief else (200, 1e-7)
        irls = Irls(self.objective.power, self.through_origin)
        return irls.run(source, shape, steps, tolerance).shape

    def improve(self, source: Source, fit: Fit, rng: np.random.Generator) -> Iterator[Fit]:
        solver = Solver(self, self.j, self.through_origin, effort=2)
        fruitless, bounded_cost = 0, np.inf
        while fruitless < _MOST_FRUITLESS_SEARCHES and fit.lower.value < fit.cost * (1 - 1e-9):
            other, gap = solver.solve(source, rng), fit.cost - fit.lower.value
            fit = fit.or_better(other)
            yield fit
            if fit.cost < 0.98 * bounded_cost:
                bounded_cost = fit.cost
                for bound in solver.lagrangian_bounds(source, fit, np.inf, rng):
                    yield (fit := fit.bounded(bound))
            fruitless = fruitless + 1 if fit.cost - fit.lower.value > gap * (1 - 1e-4) else 0

    def rough(self, sample: Sample, rng: np.random.Generator) -> Shape:
        return Solver(self, self.j, self.through_origin).searched(sample, 2 * (self.k - 1), rng)

    def proposals(self, few: Sample, reaches: Floats, rng: np.random.Generator) -> list[Shape]:
        """Rank flats through neighbourhoods and through random tuples by what they would save."""
        flats = candidates(few, few.weights, self.j, Irls(2.0, self.through_origin), rng)
        squares = np.minimum(flat_squares(few.points, flats), reaches**2)
        return list(
            flats[np.argsort(squares ** (self.objective.power / 2) @ few.weights)[:2], None]
        )

    def cut_bounds(
        self, source: Source, fit: Fit, cutoff: float, is_patient: bool, rng: np.random.Generator
    ) -> Iterator[Bound]:
        power, holding = self.objective.power, Solver(self, self.j, self.through_origin).holding
        if holding < self.d:
            size = holding + (1 if self.through_origin else 2)
            misses = partial(flat_misses, holding, self.through_origin)
            yield from group_bounds(source, size, misses, power, cutoff, is_patient, rng)
        work = np.inf if is_patient else QUICK_BOUND_WORK
        for value in hyperplane_bounds(
            source, fit.shape, self.objective, self.through_origin, work, rng, cutoff
        ):
            yield Bound(value, "prices")

    def ordered(self, shape: Shape) -> tuple[Shape, Rows]:
        signed = np.concatenate([shape[:, :1], with_one_sign(shape[:, 1:])], axis=1)
        return signed, np.arange(self.k)

    @property
    def coresets(self) -> Constructions:
        return FlatConstructions(self)

    def rescaled(self, shape: Shape, factor: float) -> Shape:
        scaled = shape.copy()
        scaled[..., 0, :] *= factor
        return scaled

    def to_fields(self, shape: Shape) -> dict[str, Any]:
        flats = zip(shape[:, 0].tolist(), with_one_sign(shape[:, 1:]).tolist(), strict=True)
        return {
            "type": "flats",
            "flats": [{"point": point, "basis": basis} for point, basis in flats],
        }

    def from_fields(self, fields: Mapping[str, Any]) -> Shape:
        if len(fields["flats"]) != self.k:
            raise InvalidInput(f"the shape has {len(fields['flats'])} flats, but k is {self.k}")
        return np.array([self._read_flat(i, flat) for i, flat in enumerate(fields["flats"])])

    def _read_flat(self, index: int, fields: Mapping[str, Any]) -> Matrix:
        rows = [fields["point"], *fields["basis"]]
        if len(rows) != self.j + 1 or any(len(row) != self.d for row in rows):
            raise InvalidInput(
                f"flat {index} needs a point and {self.j} basis rows, each of {self.d} numbers"
            )
        flat = np.array(rows, np.float64)
        if not np.isfinite(flat).all():
            raise InvalidInput(f"flat {index} has a number that is not finite")
        basis = flat[1:]
        # A fit's own basis keeps its bits, so that it costs exactly what the fit said.
        if (
            np.abs(basis).max(initial=0) > 2
            or np.abs(basis @ basis.T - np.eye(self.j)).max(initial=0) > ULPS
        ):
            basis /= np.abs(basis).max(axis=1, keepdims=True) + 1e-320
            if np.linalg.matrix_rank(basis) < self.j:
                raise InvalidInput(f"the basis rows of flat {index} are not independent")
            flat = orthonormal(flat)
        if self.through_origin:
            off = flat[0] - flat[1:] @ flat[0] @ flat[1:]
            if np.abs(off).max() > 1e-9 * np.abs(flat[0]).max():
                raise InvalidInput(f"flat {index} does not pass through the origin")
            flat[0] = 0
        return flat
