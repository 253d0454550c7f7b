"""The Lagrangian bound for k lines or k planes.

A flat F saves S(F) = Σ w · max(0, λ − distance^power) under multipliers λ ≥ 0 on the points, and

    optimum ≥ Σ w · λ − k · max over all F of S(F).

Projected on j + 1 axes, a j-flat lies in a hyperplane, which has few enough parameters to bound
that maximum by branch and bound. The bounds from orthogonal sets of axes combine.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points
from corefit.engine.core.fit import Objective, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.core.transfer import after_moving, at_higher_power
from corefit.engine.kernels.hyperplane_pricing import (
    CONSTANT,
    LINEAR,
    QUADRATIC,
    SAVING,
    chord_sums,
)
from corefit.engine.optimize.branch_and_bound import Frontier, bisected, sides_of
from corefit.engine.rounding import LONG_SUM, SMALL_LENGTH, SMALL_SQUARE, TINY, gamma, round_down
from corefit.engine.shapes.centers.bounds.cells import Frame
from corefit.engine.shapes.flats.bounds.duality import distance_limit

_LEAST_BOXES = {2: 900, 3: 4000}  # about the fewest that prove anything, for lines and planes
_MOST_BOXES = 60_000  # for one set of multipliers
_WORK_PER_PASS = 4e8  # points times boxes, between two looks at the clock
_SAVINGS = (1.3, 2.2, 0.8, 4.0, 0.45)  # to give each flat, over the cost of the costliest


def hyperplane_bounds(
    source: Source,
    shape: Shape,
    objective: Objective,
    through_origin: bool,
    work: float,
    rng: np.random.Generator,
    cutoff: float = math.inf,
) -> Iterator[float]:
    """Yield a bound after each pass, for flats of dimension 1 or 2.

    It yields nothing unless `work`, counted in points times boxes, is enough to prove something.
    """
    width, d = shape.shape[1], source.d
    count = d // width if cutoff == math.inf else 1  # capped costs along several axes do not add
    boxes = work / (source.n + 500) / count
    if width not in _LEAST_BOXES or boxes < _LEAST_BOXES[width] or source.extent.diagonal == 0:
        return
    power = 2.0 if objective.is_max else min(objective.power, 2.0)
    span, weight = distance_limit(source, through_origin), source.extent.weight
    origin = np.zeros(d) if through_origin else source.extent.middle
    axes = np.linalg.qr(rng.standard_normal((d, d)))[0] / span
    sample, values = spread_sample(source, 8192, rng), np.zeros(count)
    for saving in _SAVINGS[: int(min(boxes / _MOST_BOXES + 1, len(_SAVINGS)))]:
        for block in range(count):
            frame = Frame(origin, axes[block * width : block * width + width], 1 / span)
            multipliers = _Multipliers.of(
                sample,
                frame,
                shape,
                power,
                saving,
                round_down(min(cutoff / span, 4) ** power) if cutoff < math.inf else math.inf,
            )
            for value in _search(source, multipliers, through_origin, min(boxes, _MOST_BOXES)):
                values[block] = max(values[block], value)
                total = round_down(_combined(values, power), LONG_SUM)
                # The projection and the residuals round each point by at most this.
                total = after_moving(total, weight * gamma(8 * (d + 8) * count) ** power, power)
                total *= span**power
                if objective.is_max:
                    yield math.sqrt(total / weight)
                else:
                    yield at_higher_power(total, weight, power, objective.power)


def _combined(values: Floats, power: float) -> float:
    """Join bounds from orthogonal axes. Relative to the largest, no low power overflows."""
    largest = float(values.max())
    return largest * float(np.sum((values / (largest or 1)) ** (2 / power)) ** (power / 2))


@dataclass(frozen=True)
class _Multipliers:
    """A point's cost plus its flat's bonus, but no more than its cost at the next flat."""

    frame: Frame
    normals: Matrix
    offsets: Floats
    bonuses: Floats
    power: float
    cap: float  # the cost at a cutoff, which no multiplier may exceed

    @staticmethod
    def of(
        sample: Sample, frame: Frame, shape: Shape, power: float, saving: float, cap: float
    ) -> "_Multipliers":
        k = len(shape)
        normals = np.linalg.svd(shape[:, 1:] @ frame.axes.T)[2][:, -1]
        offsets, bonuses = np.einsum("ij,ij->i", normals, frame.rows(shape[:, 0])), np.zeros(k)
        multipliers = _Multipliers(frame, normals, offsets, bonuses, power, cap)
        labels, first, second = multipliers.costs(frame.columns(sample.points))
        wanted = saving * np.bincount(labels, sample.weights * first).max()
        bonuses += wanted / (np.bincount(labels, sample.weights, k) + SMALL_LENGTH)
        for _ in range(4):  # make up for what the caps take
            saved = sample.weights * np.minimum(bonuses[labels], second - first)
            bonuses *= wanted / np.maximum(np.bincount(labels, saved, k), wanted / 1.5 + TINY)
        return multipliers

    def costs(self, columns: Matrix) -> tuple[np.ndarray, Floats, Floats]:
        """Return each point's nearest flat, its cost there and its cost at the next."""
        labels, first = np.zeros(columns.shape[1], np.int64), np.full(columns.shape[1], np.inf)
        second = first
        for part, (normal, offset) in enumerate(zip(self.normals, self.offsets, strict=True)):
            distances = np.abs(normal @ columns - offset)
            labels[distances < first] = part
            first, second = (
                np.minimum(first, distances),
                np.minimum(second, np.maximum(first, distances)),
            )
        return (
            labels,
            np.minimum(first**self.power, self.cap),
            np.minimum(second**self.power, self.cap),
        )

    def on(self, points: Points) -> tuple[Matrix, Floats]:
        columns = self.frame.columns(points)
        labels, first, second = self.costs(columns)
        return columns, np.minimum(first + self.bonuses[labels], second)


def _search(
    source: Source, multipliers: _Multipliers, through_origin: bool, most: float
) -> Iterator[float]:
    """Yield the multipliers' sum less k times a bound on any hyperplane's saving, ever tighter."""
    width, k = len(multipliers.frame.axes), len(multipliers.normals)
    # Some axis is the steepest, so slopes are within ±1. The points are within 1 of the origin.
    halves = np.array([1.0, width - 2, 0 if through_origin else 1.75])
    levers = np.array([0.15, 0.15, 1.0])  # what a change of 1 in each does at a typical point
    whole = np.array([[chart, 0, 0, 0, *halves, *(halves * levers)] for chart in range(width)])
    total = reached = 0.0

    def bounded(boxes: Matrix) -> tuple[Matrix, Floats]:
        nonlocal total, reached, most
        totals, parts = zip(*source.map(partial(_chunk_sums, multipliers, boxes)), strict=True)
        total, sums = math.fsum(totals), np.sum(parts, axis=0)
        reached, most = max(reached, sums[:, SAVING].max()), most - len(boxes)
        return boxes, -_highest(sums, sides_of(boxes)[1])

    frontier = Frontier(*bounded(bisected(whole, 2 * width)))
    batch = int(np.clip(_WORK_PER_PASS / source.n / 4, 16, 2000))
    while True:
        highest = max(-frontier.bound, 0.0)
        # A chord's ends cancel to no less than 1e-6, and a box sums a few times each multiplier.
        yield max(total - k * (highest + gamma(64 * LONG_SUM) * total), 0.0)
        frontier.prune(-reached - 2e-3 * (total / k - reached))
        if frontier.stop or most <= 0 or total <= k * reached:
            return
        level = reached + (highest - reached) / 4  # the weakest boxes go first
        frontier.branch(lambda boxes, _: bounded(bisected(boxes, 2)), batch, -min(level, total))


def _highest(sums: Matrix, halves: Matrix) -> Floats:
    """Bound each concave quadratic in its box, by its tangent near the maximum."""
    linear, curvatures, at = sums[:, LINEAR], sums[:, QUADRATIC], np.zeros_like(halves)
    for axis in (2, 0, 1) * 5:
        slopes = linear[:, axis] - np.einsum("ij,ij->i", curvatures[:, axis], at)
        moved = at[:, axis] + slopes / (curvatures[:, axis, axis] + SMALL_SQUARE)
        at[:, axis] = np.clip(moved, -halves[:, axis], halves[:, axis])
    bends = np.einsum("ijk,ik->ij", curvatures, at)
    highest = sums[:, CONSTANT] + (at * bends + 2 * np.abs(linear - bends) * halves).sum(axis=1)
    return np.asarray(np.nan_to_num(highest, nan=np.inf))


def _chunk_sums(multipliers: _Multipliers, boxes: Matrix, chunk: Chunk) -> tuple[float, Matrix]:
    kept = slice(None) if chunk.weights.all() else chunk.weights > 0
    (columns, own), weights = multipliers.on(chunk.points[kept]), chunk.weights[kept]
    return float(weights @ own), chord_sums(columns, weights, own, boxes, multipliers.power)
