"""The coresets of k flats. Those of one flat have proved sensitivities, and hulls under max."""

import numpy as np

from corefit.engine.arrays import Labels, Matrix, Points
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.audit import Adversary
from corefit.engine.coresets.constructions import Constructions
from corefit.engine.coresets.coreset import Target
from corefit.engine.coresets.hull import Hulls
from corefit.engine.coresets.leverage import leverage_of
from corefit.engine.coresets.maxima import Maxima
from corefit.engine.coresets.quadratic import QuadraticSums
from corefit.engine.coresets.sensitivity import Projection
from corefit.engine.coresets.sums import Sums
from corefit.engine.rounding import TINY
from corefit.engine.shapes.flats.adversary import FlatAdversary


class FlatConstructions(Constructions):
    def sums(self, source: Source, fit: Fit, target: Target, rng: np.random.Generator) -> Sums:
        is_quadratic = self.family.parts == 1 and self.family.objective.power == 2
        return (QuadraticSums if is_quadratic else Sums)(source, self.family, fit, target, rng)

    def maxima(self) -> Maxima:
        return Hulls.if_possible(self.family) if self.family.parts == 1 else super().maxima()

    def projection(self, source: Source, fit: Fit, rng: np.random.Generator) -> Projection:
        if self.family.parts > 1:
            return super().projection(source, fit, rng)
        return Projection(self.family, fit, leverage_of(source, self.family, fit))

    def adversary(self, coreset: Sample) -> Adversary:
        return FlatAdversary(self.family, coreset)

    def lift(self, points: Points, shape: Shape, labels: Labels) -> Matrix:
        along = _split(points, shape, labels)[0]
        if self.family.through_origin and along.shape[1]:
            return along
        return np.column_stack([np.ones(len(along)), along])

    def features(self, points: Matrix, shape: Shape, labels: Labels) -> Matrix:
        along, offsets = _split(points, shape, labels)
        for part in np.unique(labels):
            own = labels == part if len(shape) > 1 else slice(None)
            offsets[own] -= along[own] @ shape[part, 1:]
            along[own] /= np.abs(along[own]).mean(axis=0) + TINY
        # Near the fit, a small residual matters as much as a long way along the flat.
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + TINY
        heights = np.arcsinh(distances / distances.mean())
        return np.column_stack([along, offsets * (1.5 * heights / distances)[:, None], heights])


def _split(points: Points, shape: Shape, labels: Labels) -> tuple[Matrix, Matrix]:
    """Return each point's coordinates within its flat, and its offset from the flat's point."""
    if len(shape) == 1:
        offsets = points - shape[0, 0]
        return offsets @ shape[0, 1:].T, offsets
    offsets, along = points - shape[labels, 0], np.empty((len(points), shape.shape[1] - 1))
    for part, flat in enumerate(shape):
        own = labels == part
        along[own] = offsets[own] @ flat[1:].T
    return along, offsets
