"""Fit every smaller k on one sample, with each answer's exact cost and a bound, to choose k by."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.certificate import certify
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import Importance, importance_sample, spread_sample
from corefit.engine.core.scaling import Scaling
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import Coreset

_SAMPLE, _SAMPLE_PER_PART = 4096, 100  # points
_ALL_BOUNDED, _BOUND_EVERY = 6, 3  # a bound takes a pass, and the next k's is nearly as good
_MAX_OVERFIT = 1.02  # the cost on all points over that on the sample, before passes refine it
_MOST_PAIRED = 1000  # points, whose distances from each other make a silhouette


@dataclass(frozen=True)
class Step:
    k: int
    upper: float
    lower: float
    silhouette: float | None


def sweep_of(
    source: Source,
    scaling: Scaling,
    fit: Fit,
    coreset: Coreset | None,
    rng: np.random.Generator,
    fit_rng: np.random.Generator,
) -> list[Step]:
    """Return a step for each k up to that of a scaled fit, in the input's own scale.

    Each k is solved with a copy of `fit_rng`, so without sampling it repeats a fit's search.
    """
    family = scaling.family
    smaller_fits = _fit_smaller_counts(source, family, fit, rng, fit_rng)
    paired = spread_sample(source, _MOST_PAIRED, rng)
    if coreset is not None and not family.objective.is_max:
        kept = source.take(coreset.sample.rows).weighted(coreset.sample.weights)
        paired = (
            kept
            if len(kept) <= _MOST_PAIRED
            else spread_sample(source.over(kept), _MOST_PAIRED, rng)
        )
    apart = _distances_within(family.uncut.with_parts(1), paired)

    steps = []
    for own in [*smaller_fits, fit]:
        restored, (labels, distances) = (
            scaling.restore_fit(own),
            family.uncut.nearest(paired.points, own.shape),
        )
        near = np.flatnonzero(distances <= family.cutoff)
        silhouette = silhouette_of(apart[np.ix_(near, near)], paired.weights[near], labels[near])
        if silhouette is not None:  # a point beyond the cutoff is in no cluster, and scores 0
            silhouette *= float(paired.weights[near].sum() / paired.weights.sum())
        steps.append(Step(len(own.shape), restored.cost, restored.lower.value, silhouette))
    return monotone(steps)


def _fit_smaller_counts(
    source: Source, family: Family, fit: Fit, rng: np.random.Generator, fit_rng: np.random.Generator
) -> list[Fit]:
    """Return a certified fit for each k below that of `fit`, from 1 up."""
    size = max(_SAMPLE, _SAMPLE_PER_PART * family.parts)
    # A sample says little of the largest distance.
    is_sampled = source.extent.count > size and not family.objective.is_max
    families = [family.with_parts(k) for k in range(1, family.parts)]
    rngs = rng.spawn(len(families))
    sample = importance_sample(source, [Importance.of_fit(family, fit)], size, rng)
    searched = source.over(sample) if is_sampled else source
    fits = source.each(lambda smaller: smaller.solve(searched, deepcopy(fit_rng)), families)
    if not family.objective.is_max:
        # The fit for k + 1 without a center is a second start, in another basin.
        larger = fit.shape
        for index, smaller in reversed(list(enumerate(families))):
            removal_costs = family.compute_removal_costs(sample, larger)
            start = np.delete(larger, removal_costs.argmin(), axis=0)
            shape = smaller.descend(searched, start, is_brief=True)
            fits[index] = fits[index].or_better(smaller.measure(searched, shape))
            larger = fits[index].shape

    def certify_on_source(index: int) -> Fit:
        smaller = families[index]
        result = fits[index]
        if is_sampled:
            result = smaller.measure(source, result.shape)
            if result.cost > _MAX_OVERFIT * fits[index].cost:
                refined = smaller.descend(source, result.shape, is_brief=True)
                result = result.or_better(smaller.measure(source, refined))
            if smaller.parts <= _ALL_BOUNDED or smaller.parts % _BOUND_EVERY == 0:
                result = result.bounded(smaller.bound(source, result, rngs[index]))
        return certify(source, smaller, result).fit

    return source.each(certify_on_source, range(len(families)))


def monotone(steps: list[Step]) -> list[Step]:
    """A bound for some k holds for fewer centres, and a shape with fewer is one for k too."""
    uppers = np.minimum.accumulate([step.upper for step in steps])
    uppers[-1] = steps[-1].upper  # that of the shape that is returned
    lowers = np.maximum.accumulate([step.lower for step in steps[::-1]])[::-1]
    bounds = zip(steps, uppers.tolist(), np.minimum(lowers, uppers).tolist(), strict=True)
    return [replace(step, upper=upper, lower=lower) for step, upper, lower in bounds]


def silhouette_of(apart: Matrix, weights: Floats, labels: Labels) -> float | None:
    """The weighted mean of Rousseeuw's (1987) silhouette, which one cluster does not have."""
    used, places = np.unique(labels, return_inverse=True)
    if len(used) < 2:
        return None
    rows, members = np.arange(len(places)), np.eye(len(used))[places] * weights[:, None]
    sums, masses = apart @ members, members.sum(axis=0)
    others = masses[places] - weights
    has_others = others > 1e-9 * weights
    within, means = sums[rows, places] / np.where(has_others, others, 1), sums / masses
    means[rows, places] = np.inf
    between = means.min(axis=1)
    largest = np.maximum(within, between)
    scores = np.divide(between - within, largest, 0 * within, where=has_others & (largest > 0))
    return float(weights @ scores / weights.sum())


def _distances_within(family: Family, sample: Sample) -> Matrix:
    from scipy.spatial.distance import cdist

    return family.lengths(cdist(sample.points, sample.points))
