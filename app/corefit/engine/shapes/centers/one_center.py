"""One centre for a power of 1 or more: the mean, the geometric median and their relatives."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Source
from corefit.engine.kernels.nearest import HELD
from corefit.engine.shapes.centers.bounds.convexity import convex_bound
from corefit.engine.shapes.centers.lloyd import Pass, polish
from corefit.engine.shapes.centers.swaps import local_search

_SAMPLE_VALUES = 1 << 15  # a sample that stays in the cache
_GOOD_GAP = 1e-3  # at which a default call stops


def fit_center(source: Source, power: float, rng: np.random.Generator) -> Fit:
    """Return the centre with a bound: exact for power 2, and otherwise usually within 0.1%."""
    sample = spread_sample(source, max(_SAMPLE_VALUES // source.d, 256), rng)
    points, weights = sample.points, sample.weights
    mean = points[:1] + np.average(points - points[0], axis=0, weights=weights)
    center, cost = local_search(sample, mean, 1, power, 0.0)
    # Weiszfeld's steps only creep toward a median that lies on an input point.
    closest = points[[np.square(points - center).sum(axis=1).argmin()]]
    snapped, snapped_cost = local_search(sample, closest, 1, power, 0.0)
    center = snapped if snapped_cost <= cost else center
    fit = _bounded(source, polish(source, center, power, 0.0, 1), power)
    return [fit, *islice(converging(source, fit, power, _GOOD_GAP), 4)][-1]


def converging(source: Source, fit: Fit, power: float, gap: float = 0.0) -> Iterator[Fit]:
    """Yield better fits until the bound is within `gap` or the steps gain nothing."""
    while fit.lower.value < fit.cost * (1 - gap):
        moved = _bounded(source, polish(source, fit.shape, power, 0.0, 3), power)
        if moved.cost >= fit.cost and moved.lower.value <= fit.lower.value:
            return
        fit = moved.bounded(fit.lower)
        yield fit


def _bounded(source: Source, found: Pass, power: float) -> Fit:
    fit, residual_sum, held = found.fit, found.residual_sums[0, : source.d], found.totals[0, HELD]
    terms = source.chunk_rows + source.chunk_count
    return fit.bounded(
        convex_bound(fit.cost, fit.part_weights[0], residual_sum, held, power, terms)
    )
