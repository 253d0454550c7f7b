"""Iteratively reweighted least squares for flats, under Σ w · distance^power.

Each point gets the weight s = w · distance^(power − 2), and a step regresses each flat's residuals
on the coordinates within it (Lerman and Maunu 2018). That takes O(n·d·j) time, where a new
principal component analysis would take O(n·d²). A flat with no points stays where it is.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Points
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.flat_search import orthonormalize
from corefit.engine.kernels.flats import flat_normal_equations, nearest_flat
from corefit.engine.kernels.tally import COST, WEIGHT
from corefit.engine.rounding import SMALL_LENGTH, TINY, gamma

_BLOCK = 512  # points, whose products stay in the cache


@dataclass(frozen=True)
class NormalEquations:
    """A shape with what `flat_normal_equations` found: a step solves grams · x = residual_sums."""

    shape: Shape
    totals: Matrix
    residual_sums: Cube
    grams: Cube

    @property
    def cost(self) -> float:
        return float(self.totals[COST].sum())


@dataclass(frozen=True)
class Irls:
    """Flats use only the first `free` coordinates, if given; the others just add distance."""

    power: float
    through_origin: bool
    free: int | None = None

    def run(
        self, points: Sample | Source, shape: Shape, steps: int, tolerance: float
    ) -> NormalEquations:
        """Descend until a step gains less than `tolerance` of the cost. A step is one pass."""
        best = self.equations(points, shape, SMALL_LENGTH)
        if self.power < 2:  # only now is the scale of the residuals known
            best = self.equations(points, shape, self.floor(best))
        rate, streak, velocity = min(1.0, 2 / self.power), 0, np.zeros_like(shape)
        for _ in range(steps):
            velocity = rate * self.step(best) + max(streak - 1, 0) / (streak + 2) * velocity
            trial = self.equations(points, self.moved(best, velocity), self.floor(best))
            if trial.cost < best.cost:
                gain, best, streak = 1 - trial.cost / best.cost, trial, streak + 1
                if gain < tolerance:
                    break
            elif streak > 1:
                streak = 0
            elif self.power > 2 and rate > 0.05 / self.power:
                rate, streak = rate / 2, 0
            else:
                break
        return best

    def polish(
        self, source: Source, start: NormalEquations, steps: int, tolerance: float
    ) -> NormalEquations:
        """Descend on many points, whose cost is smooth enough for secant step lengths."""
        floor, rate = self.floor(start), min(1.0, 2 / self.power)
        best = self.equations(source, start.shape, floor)
        for _ in range(steps):
            step = self.step(best)
            slope = np.vdot(step, best.residual_sums)
            if self.power * rate * slope <= tolerance * best.cost:
                break
            trial = self.equations(source, self.moved(best, rate * step), floor)
            rate /= min(max(1 - np.vdot(step, trial.residual_sums) / slope, 0.1), 4.0)
            if trial.cost < best.cost:
                best, rate = trial, min(rate, 20.0)
            else:
                rate /= 2
        return best

    def equations(self, points: Sample | Source, shape: Shape, floor: float) -> NormalEquations:
        if isinstance(points, Sample):
            return NormalEquations(
                shape, *normal_equations_on(points.points, points.weights, shape, self.power, floor)
            )
        parts = points.map(partial(_chunk_equations, shape=shape, power=self.power, floor=floor))
        return NormalEquations(shape, *(np.sum(part, axis=0) for part in zip(*parts, strict=True)))

    def floor(self, equations: NormalEquations, share: float = 1e-5) -> float:
        """Return the distance under which a point's weight stops growing, so that none sticks."""
        return float(
            max(
                share * (equations.cost / equations.totals[WEIGHT].sum()) ** (1 / self.power),
                SMALL_LENGTH,
            )
        )

    def step(self, equations: NormalEquations) -> Shape:
        """Return the least-squares change of every point and basis row."""
        first = 1 if self.through_origin else 0  # the first row that may move
        grams = equations.grams[:, first:, first:]
        ridge = np.eye(grams.shape[1]) * (1e-12 * grams + TINY)
        change = np.zeros_like(equations.shape)
        residual_sums = equations.residual_sums[:, first:, : self.free]
        change[:, first:, : self.free] = np.linalg.solve(grams + ridge, residual_sums)
        return np.where(np.isfinite(change), change, 0.0)

    def moved(self, equations: NormalEquations, change: Shape) -> Shape:
        """Apply a change, and slide each flat's point to the middle of its own points."""
        shape = equations.shape + change
        if not self.through_origin:
            middles = equations.grams[:, :1, 1:] / (equations.grams[:, :1, :1] + TINY)
            shape[:, :1] += middles @ shape[:, 1:]
        return orthonormal(shape)


def normal_equations_on(
    points: Points, weights: Floats, shape: Shape, power: float, floor: float = SMALL_LENGTH
) -> tuple[Matrix, Cube, Cube]:
    """Run `flat_normal_equations` with each point on its nearest flat."""
    labels = nearest_flat(points, shape)[0] if len(shape) > 1 else np.zeros(len(points), np.int32)
    return flat_normal_equations(points, weights, labels, shape, power, floor)


def expanded_residual_sums(
    sample: Sample, shapes: Shape, power: float
) -> tuple[Floats, Shape] | None:
    """Return a stack of shapes' costs and residual sums by matrix products, for high dimension.

    Expanding the squares loses digits, so it returns None unless six are left.
    """
    count, k, rows, d = shapes.shape
    points, bases = shapes[:, :, :1], shapes[:, :, 1:]
    own = shapes @ points.mT  # each flat's |point|², then its point's coordinates in its basis
    costs, rounding_errors, residual_sums = np.zeros(count), np.zeros(count), np.zeros_like(shapes)
    for start in range(0, len(sample), _BLOCK):
        block = sample[start : start + _BLOCK]
        along = (shapes.reshape(-1, d) @ block.points.T).reshape(count, k, rows, -1) - own
        norms = np.einsum("ij,ij->i", block.points, block.points)
        squares = norms - 2 * along[:, :, 0] - own[:, :, 0] - np.square(along[:, :, 1:]).sum(axis=2)
        labels = squares.argmin(axis=1)
        rounding_error = (
            gamma(16) * (norms + np.take_along_axis(own[:, :, 0, 0], labels, axis=1)) + SMALL_LENGTH
        )
        squares = np.maximum(squares.min(axis=1), rounding_error)
        irls_weights = block.weights * squares ** (power / 2 - 1)
        costs, rounding_errors = (
            costs + (irls_weights * squares).sum(axis=1),
            rounding_errors + (irls_weights * rounding_error).sum(axis=1),
        )
        along[:, :, 0] = 1
        along *= np.where(labels[:, None] == np.arange(k)[:, None], irls_weights[:, None], 0)[
            :, :, None
        ]
        residual_sums += (along.reshape(-1, len(block)) @ block.points).reshape(shapes.shape)
        residual_sums -= along.sum(axis=3, keepdims=True) * points
    return (
        (costs, residual_sums - residual_sums @ bases.mT @ bases)
        if (rounding_errors < 1e-6 * costs).all()
        else None
    )


def orthonormal(shapes: Shape) -> Shape:
    """Make every basis orthonormal, keeping its rows' signs."""
    repaired = np.array(shapes, order="C")
    orthonormalize(repaired.reshape(-1, *shapes.shape[-2:]))
    return repaired


def _chunk_equations(
    chunk: Chunk, shape: Shape, power: float, floor: float
) -> tuple[Matrix, Cube, Cube]:
    return normal_equations_on(chunk.points, chunk.weights, shape, power, floor)
