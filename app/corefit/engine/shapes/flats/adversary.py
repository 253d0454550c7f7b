"""How an audit varies k flats."""

from dataclasses import replace

import numpy as np

from corefit.engine.arrays import Floats
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import Adversary
from corefit.engine.kernels.tally import COST
from corefit.engine.rounding import TINY
from corefit.engine.shapes.flats.irls import (
    Irls,
    expanded_residual_sums,
    normal_equations_on,
    orthonormal,
)
from corefit.engine.shapes.flats.seeding import candidates

_MANY_DIMENSIONS = 48  # from here, matrix products beat the kernel


class FlatAdversary(Adversary):
    def costs_and_gradients(self, sample: Sample, shapes: Shape) -> tuple[Floats, Shape]:
        power, shapes = self.family.objective.power, np.ascontiguousarray(shapes)
        found = (
            expanded_residual_sums(sample, shapes, power)
            if self.family.d >= _MANY_DIMENSIONS
            else None
        )
        if found is None:
            each = [
                normal_equations_on(sample.points, sample.weights, shape, power) for shape in shapes
            ]
            totals, sums, _ = map(np.array, zip(*each, strict=True))
            found = totals[:, COST].sum(axis=1), sums
        costs, residual_sums = found
        if self.family.through_origin:
            residual_sums[:, :, 0] = 0
        return costs, -power * residual_sums

    def trial_shapes(
        self, sample: Sample, shape: Shape, count: int, rng: np.random.Generator
    ) -> Shape:
        k, j = len(shape), shape.shape[1] - 1
        distances = self.family.nearest(sample.points, shape)[1]
        typical = np.average(distances, weights=sample.weights) + 1e-9 * np.ptp(sample.points)
        widest = max(float(np.linalg.norm(np.ptp(sample.points, axis=0))), typical)
        lengths = typical * (0.3 * (widest / (0.3 * typical + TINY)) ** rng.random(count) ** 2)
        shapes = np.repeat(shape[None], count, axis=0)
        shakes = rng.standard_normal(shapes.shape) / np.sqrt(self.family.d * (j + 1))
        shakes[1::3] *= 0.0 if k > 1 else 1.0
        shapes += shakes * replace(self, coreset=sample).step_scales(shapes, lengths)
        # Every third shape gives up one flat, and every third is all new.
        irls, even = Irls(2.0, self.family.through_origin), np.ones(len(sample))
        others = candidates(sample, even, j, irls, rng)
        for trial in shapes[1::3] if k > 1 else ():
            trial[rng.integers(k)] = others[rng.integers(len(others))]
        for trial in shapes[2::3]:
            trial[:] = others[rng.choice(len(others), k, replace=k > len(others))]
        return orthonormal(shapes)

    def distant_shapes(self, shape: Shape, count: int, rng: np.random.Generator) -> Shape:
        k, j = len(shape), shape.shape[1] - 1
        some = self.coreset[rng.permutation(len(self.coreset))[:400]]
        others = candidates(some, np.ones(len(some)), j, Irls(2.0, self.family.through_origin), rng)
        shapes = others[rng.integers(len(others), size=(count, k))]
        is_kept = rng.random((count, k)) < rng.random((count, 1)) * (1 - 1 / k)
        shapes = np.where(is_kept[..., None, None], shape, shapes)
        if k == 1 or j == 0:
            return shapes
        # In every other shape, two flats share one's points, parted along one point's residual.
        labels, residuals = self.family.residuals(some.points[:count], shape)
        row = 1 if self.family.through_origin else 0  # a subspace can only turn
        lever = np.linalg.norm(some.points, axis=1).mean() + TINY if row else 1.0
        for own, host, residual in zip(shapes[1::2], labels, residuals, strict=False):
            pair = [host, (host + rng.integers(1, k)) % k]
            own[:], own[pair] = shape, shape[host]
            own[pair, row] += np.outer([0.3, -0.3], residual / lever)
        return orthonormal(shapes)

    def step_scales(self, shapes: Shape, lengths: Floats) -> Shape:
        some = self.coreset[:: max(len(self.coreset) // 256, 1)]
        grams = np.array(
            [
                normal_equations_on(some.points, some.weights, shape, 2.0)[2]
                for shape in shapes.copy()
            ]
        )
        squares = np.diagonal(grams, axis1=2, axis2=3)
        levers = np.sqrt(squares / (squares[..., :1] + TINY))
        # A basis row never turns by more than a radian, however short its lever.
        step_scales = lengths[:, None, None] / (np.maximum(levers, lengths[:, None, None]) + TINY)
        step_scales[..., 0] = 0.0 if self.family.through_origin else lengths[:, None]
        return np.asarray(step_scales[..., None])

    def moved(self, shapes: Shape, steps: Shape) -> Shape:
        return orthonormal(shapes + steps)
