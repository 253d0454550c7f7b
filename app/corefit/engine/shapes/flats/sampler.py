"""Choose a sample that shows small and far flats, and search it with restarts."""

from dataclasses import dataclass, replace

import numpy as np

from corefit.engine.core.family import Family
from corefit.engine.core.fit import Shape
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.sampling import Importance, importance_sample, spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.flats import nearest_flat
from corefit.engine.optimize.restarts import best_of_restarts
from corefit.engine.shapes.flats.irls import Irls
from corefit.engine.shapes.flats.search import reduced, search

_POWER_FOR_MAX = 4.0  # a sum that is smooth enough to search, and minds far points
_POWERS_FOR_MAX = (4.0, 8.0, 14.0)  # for restarts to choose from
_SHARPER_POWERS = (10.0, 22.0, 50.0)  # each starts from the minimum of the last
_MOST_RESTARTS = 24  # where the best minimum does not recur
# And the input's cost over a sample's that calls for another.
_MOST_SAMPLES, _MOST_SURPRISE = 4, 1.1


@dataclass(frozen=True)
class Sampler:
    """`family` measures shapes. `effort` adds to the search's patience and the polish."""

    family: Family
    j: int
    through_origin: bool
    effort: int = 1

    @property
    def k(self) -> int:
        return self.family.parts

    @property
    def holding(self) -> int:
        """The dimension of one flat that can hold any k of them."""
        return self.k * self.j if self.through_origin else self.k * (self.j + 1) - 1

    @property
    def irls(self) -> Irls:
        objective = self.family.objective
        return Irls(_POWER_FOR_MAX if objective.is_max else objective.power, self.through_origin)

    def searched(self, sample: Sample, patience: int, rng: np.random.Generator) -> Shape:
        """Search a sample once, in fewer dimensions if it has many, and refine in all."""
        reduction = reduced(sample, 2 * self.holding + 8, self.irls, rng)
        irls = replace(self.irls, free=reduction.free)
        found = search(reduction.sample, self.j, self.k, irls, patience, rng)
        return self.irls.run(sample, reduction.lifted(found.shape), 10 + 4 * patience, 1e-3).shape

    def _best_on(
        self, source: Source, sample: Sample, rng: np.random.Generator, is_sharpened: bool = False
    ) -> Shape:
        """Search a sample with restarts, unless there is one flat and few local minima."""
        reduction = reduced(sample, 2 * self.holding + 8, self.irls, rng)
        irls, objective = replace(self.irls, free=reduction.free), self.family.objective
        patience = self.effort * (4 if self.k == 1 else min(4 + self.k, 30))

        def restart(own: np.random.Generator) -> tuple[Shape, float]:
            # No one sum ranks the minima as the largest distance does, so the power varies.
            varied = replace(irls, power=own.choice(_POWERS_FOR_MAX)) if is_sharpened else irls
            found = search(reduction.sample, self.j, self.k, varied, patience, own)
            shape = reduction.lifted(found.shape)
            if is_sharpened:
                return _sharpened(sample, shape, self.through_origin)
            return shape, found.cost

        most = _MOST_RESTARTS if is_sharpened or self.k > 1 or objective.power < 1 else 1
        rounding = 64 * float(column_resolution(source).min())
        negligible = rounding**objective.power * (1 if objective.is_max else sample.weights.sum())
        shape = best_of_restarts(source, restart, most, negligible, rng)
        return shape if is_sharpened else self.irls.run(sample, shape, 200, 1e-6).shape

    def _confirmed(
        self, source: Source, sample: Sample, rng: np.random.Generator
    ) -> tuple[Sample, Shape]:
        """Search again on a wider sample while the best flats cost much more on all the points."""
        shape, best = self._best_on(source, sample, rng), None
        if self.k == 1 or len(sample) == source.extent.count:
            return sample, shape
        for left in reversed(range(_MOST_SAMPLES)):
            fit = self.family.measure(source, shape)
            best = fit if best is None else best.or_better(fit)
            if (
                not left
                or fit.cost <= _MOST_SURPRISE * self.irls.equations(sample, shape, 1.0).cost
            ):
                break
            more = importance_sample(source, [Importance.of_fit(self.family, fit)], 2000, rng)
            both = Sample.join([sample, more])
            sample = both.weighted(both.weights / 2)
            shape = self._best_on(source, sample, rng)
        assert best is not None
        return sample, best.shape

    def _rich_sample(self, source: Source, rng: np.random.Generator) -> Sample:
        """Find a rough fit, and sample by it so that small and far flats show."""
        size = max(2000, 60 * self.k * (self.j + 1))
        if self.family.objective.power > 2:  # a few points hold the cost, and take half the draws
            size *= 4
        sample = spread_sample(source, size, rng)
        if len(sample) == source.extent.count:
            return sample
        rough = self.family.measure(source, self.searched(sample, self.k - 1, rng))
        return importance_sample(source, [Importance.of_fit(self.family, rough)], size, rng)


def _sharpened(sample: Sample, shape: Shape, through_origin: bool) -> tuple[Shape, float]:
    """Go from a sum to the largest distance by rising powers, so that points can change flats."""
    scale = float(nearest_flat(sample.points, shape)[1].max()) or 1.0
    scaled, shape = replace(sample, points=sample.points / scale), shape.copy()
    shape[:, 0] /= scale  # high powers need distances near 1
    for power in _SHARPER_POWERS:
        shape = Irls(power, through_origin).run(scaled, shape, 30, 1e-2).shape
    shape[:, 0] *= scale
    distances = nearest_flat(sample.points, shape)[1]
    return shape, float(distances.max())
