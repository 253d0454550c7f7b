"""Global search for flats on a sample: seeds, descents, then swaps.

In high dimension it runs in a subspace that nearly holds the best flats, with each point's
distance from that subspace as one more coordinate (Xiao 2016, §4.3).
"""

from dataclasses import dataclass, replace

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Shape
from corefit.engine.core.scatter import main_axes
from corefit.engine.core.source import Sample
from corefit.engine.rounding import SMALL_LENGTH
from corefit.engine.shapes.flats.irls import Irls, NormalEquations, orthonormal
from corefit.engine.shapes.flats.seeding import candidates, costs_on, seeds


@dataclass(frozen=True)
class Reduction:
    """A sample in the coordinates of a subspace, followed by its distance from it if reduced."""

    sample: Sample
    origin: Floats
    axes: Matrix | None

    @property
    def free(self) -> int:
        return len(self.origin if self.axes is None else self.axes)

    def lifted(self, shape: Shape) -> Shape:
        lifted = shape.copy() if self.axes is None else shape[..., :-1] @ self.axes
        lifted[:, 0] += self.origin
        return lifted


def reduced(sample: Sample, dimension: int, irls: Irls, rng: np.random.Generator) -> Reduction:
    """Centre a sample and, where that halves its dimension, project it on its main subspace."""
    origin = np.average(sample.points, axis=0, weights=sample.weights)
    origin = np.zeros_like(origin) if irls.through_origin else origin
    points, axes = sample.points - origin, None
    if 2 * dimension <= len(origin):
        # Under a low power, a far point should not claim a direction by its squared length.
        lengths = np.linalg.norm(points, axis=1)
        floor = 0.1 * lengths.mean() + SMALL_LENGTH
        masses = sample.weights * (np.maximum(lengths, floor) / floor) ** min(irls.power - 2, 0)
        axes = main_axes(points, masses, dimension, rng)
        inside = points @ axes.T
        points = np.column_stack([inside, np.linalg.norm(points - inside @ axes, axis=1)])
    return Reduction(replace(sample, points=points), origin, axes)


def search(
    sample: Sample,
    j: int,
    k: int,
    irls: Irls,
    patience: int,
    rng: np.random.Generator,
) -> NormalEquations:
    """Seed k flats, then swap one at a time until `patience` swaps in a row fail."""
    if k == 1:
        starts = [_principal_flat(sample, j, irls)]
    else:
        starts = seeds(sample, j, k, irls, patience > 0, rng)
    best = min(
        (irls.run(sample, own, 20, 1e-4) for own in starts), key=lambda equations: equations.cost
    )
    failures = 0
    for _ in range(4 * patience):
        if failures == patience or best.cost == 0:
            break
        trial = irls.run(sample, _swapped(sample, best.shape, irls, failures, rng), 6, 2e-3)
        if trial.cost < 1.15 * best.cost:
            trial = irls.run(sample, trial.shape, 20, 1e-4)
        failures = 0 if trial.cost < best.cost * (1 - 1e-3) else failures + 1
        best = min(best, trial, key=lambda equations: equations.cost)
    return best


def _principal_flat(sample: Sample, j: int, irls: Irls) -> Shape:
    points, weights = sample.points[:, : irls.free], sample.weights
    shape = np.zeros((1, j + 1, sample.points.shape[1]))
    flat = shape[0, :, : irls.free]
    if not irls.through_origin:
        flat[0] = weights @ points / weights.sum()
    offsets = (points - flat[0]) * np.sqrt(weights)[:, None]
    if len(points) > points.shape[1]:
        axes = np.linalg.eigh(offsets.T @ offsets)[1].T[::-1][:j]
    else:
        axes = np.linalg.svd(offsets, full_matrices=False)[2][:j]
    flat[1 : len(axes) + 1] = axes
    return orthonormal(shape)


def _swapped(
    sample: Sample, shape: Shape, irls: Irls, failures: int, rng: np.random.Generator
) -> Shape:
    """Put the most promising of some local flats in the place of the one that is missed least."""
    k, j = len(shape), shape.shape[1] - 1
    costs = costs_on(sample, shape, irls.power)
    labels, columns = costs.argmin(axis=0), np.arange(len(sample))
    first = costs[labels, columns]
    costs[labels, columns] = np.inf
    second = costs.min(axis=0)
    if failures % 2:  # a flat that straddles two true ones is missed most, yet has to go
        removed = rng.integers(k)
        first = np.where(labels == removed, second, first)
        flats = candidates(sample, first, j, irls, rng)
        outcomes = np.minimum(costs_on(sample, flats, irls.power), first)
        chosen = np.sqrt(outcomes * sample.weights).sum(axis=1).argmin()
    else:
        flats = candidates(sample, first, j, irls, rng)
        offers = costs_on(sample, flats, irls.power)
        kept = np.minimum(offers, first)
        losses = (np.minimum(offers, second) - kept) @ np.eye(k)[labels]
        chosen, removed = np.divmod((kept.sum(axis=1)[:, None] + losses).argmin(), k)
    swapped = shape.copy()
    swapped[removed] = flats[chosen]
    return swapped
