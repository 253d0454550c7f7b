"""Search for the shape that most points agree on, as RANSAC does (Fischler and Bolles 1981).

A family proposes single parts through a few points. Each is refitted to the points within a reach
that shrinks to the cutoff. Several parts are chosen one by one, and the least useful is replaced.
"""

import math
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from corefit.engine.arrays import Floats, Points
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.sampling import draws, positive_points
from corefit.engine.core.source import Sample, Source
from corefit.errors import InvalidInput

if TYPE_CHECKING:
    from corefit.engine.shapes.cutoff.family import Cut

_FEW, _SOME = 384, 1024  # points, that parts are proposed from and that they are refitted to
_FIRST_SHARE = 0.15  # of the points, which the first reach takes in
_SHRINK, _MOST_SHRINKS = 0.5, 30
_SETTLING_STEPS, _MOST_STEPS = 3, 50
_TOLERANCE = 1e-5  # of the cost, that a step must gain
_SAME = 0.02  # of what a part saves; two that differ by less are one minimum
_MOST_TRIES = 40  # for one part, where the best has not come up again
_MIN_EFFECTIVE_SHARE = 0.1  # Kish's effective sample size over the real one
_MOST_HELD_VALUES = 1 << 22  # more are not copied out of the source


def searched(
    family: "Cut", sample: Sample, start: Shape | None, patience: int, rng: np.random.Generator
) -> Shape:
    """Search until the best has come up `patience` more times or, for many parts, swaps fail."""
    inside, k = Source(sample.points, sample.weights), family.parts
    if k == 1:
        reaches = np.full(len(sample), family.cutoff)
        shape = _best_part(family, sample, reaches, patience, rng)
        weights = sample.weights / sample.weights.max()
        if weights.sum() ** 2 / (weights @ weights) > _MIN_EFFECTIVE_SHARE * len(sample):
            return shape
        # Many shapes pass through a few heavy points, and only the others tell them apart.
        unweighted = _best_part(
            family, sample.weighted(np.ones(len(sample))), reaches, patience, rng
        )
        fits = [descended(family, inside, start, True) for start in (shape, unweighted)]
        return fits[0].or_better(fits[1]).shape
    best = descended(
        family, inside, family.inner.rough(sample, rng) if start is None else start, True
    )
    # The first try drops every part, unless they are points, whose plain fit is a good start.
    failures, count = 0, k if start is None and not family.is_points else 1 + k // 4
    for _ in range(4 * k + 4 * patience):
        if failures > patience + 1 or best.cost == 0:
            break
        kept = best.shape[
            np.argsort(
                -family.compute_removal_costs(sample, best.shape)
                * rng.lognormal(0, 0.2 * failures, k)
            )[: k - count]
        ]
        trial = descended(family, inside, _regrown(family, sample, kept, rng), True)
        failures = 0 if trial.cost < best.cost * (1 - 1e-3) else failures + 1
        best, count = best.or_better(trial), max(count // 2, 1) if failures or count == k else count
    return best.shape


def descended(family: "Cut", source: Source, shape: Shape, is_brief: bool) -> Fit:
    """Refit to the points within the cutoff, until that gains next to nothing."""
    best, tolerance = family.measure(source, shape), _TOLERANCE * (100 if is_brief else 1)
    for _ in range(2 * _SETTLING_STEPS if is_brief else _MOST_STEPS):
        if not best.part_counts.any():
            break
        shape = family.inner.descend(_inliers(family, source, best.shape), best.shape, is_brief)
        before, best = best.cost, best.or_better(family.measure(source, shape))
        if best.cost >= before * (1 - tolerance):
            break
    return best


def refitted(family: "Cut", source: Source, shape: Shape, rng: np.random.Generator) -> Fit:
    """Search the points within the cutoff afresh, as if there were no others."""
    with suppress(InvalidInput):  # they may be too few
        if family.measure(source, shape).part_counts.any():
            shape = family.inner.solve(_inliers(family, source, shape), rng).shape
    return descended(family, source, shape, False)


def _inliers(family: "Cut", source: Source, shape: Shape) -> Source:
    view = source.reweighted(partial(_within, family, shape))
    return source.over(positive_points(view)) if source.n * source.d <= _MOST_HELD_VALUES else view


def _within(family: "Cut", shape: Shape, points: Points, weights: Floats) -> Floats:
    return np.where(family.inner.nearest(points, shape)[1] <= family.cutoff, weights, 0.0)


def _regrown(family: "Cut", sample: Sample, kept: Shape, rng: np.random.Generator) -> Shape:
    reaches = (
        family.nearest(sample.points, kept)[1] if len(kept) else np.full(len(sample), family.cutoff)
    )
    while len(kept) < family.parts:
        part = _best_part(family, sample, reaches, 0, rng)
        kept, reaches = (
            np.concatenate([kept, part]),
            np.minimum(reaches, family.nearest(sample.points, part)[1]),
        )
    return kept


def _best_part(
    family: "Cut", sample: Sample, reaches: Floats, patience: int, rng: np.random.Generator
) -> Shape:
    """Return the one part that saves the most, where each point now costs its reach^power."""
    single, power = family.inner.with_parts(1), family.objective.power
    needs = sample.weights * (reaches / (reaches.max() or 1)) ** power
    needs = needs if needs.any() else sample.weights

    def drawn(size: int) -> tuple[Sample, Floats]:
        rows, factors = (
            draws(needs, size / needs.sum(), rng)
            if len(sample) > size
            else (np.arange(len(sample)), 1.0)
        )
        return sample[rows].weighted(sample.weights[rows] * factors), reaches[rows]

    def cost(part: Shape) -> float:
        return float(
            sample.weights @ np.minimum(single.nearest(sample.points, part)[1], reaches) ** power
        )

    whole, best, least, repeats = float(sample.weights @ reaches**power), None, math.inf, 0
    for _ in range(1 + _MOST_TRIES * patience // 3):
        some = drawn(_SOME)
        proposed = single.proposals(*drawn(_FEW), rng)
        # A wide reach rights a tilted part, but would also draw a small one toward a larger.
        parts = [_shrunk(single, *some, part, not single.is_points) for part in proposed]
        parts += [] if single.is_points else [_shrunk(single, *some, proposed[0], False)]
        found, part = min(((cost(part), part) for part in parts), key=lambda pair: pair[0])
        if abs(found - least) <= _SAME * (whole - found):
            repeats += 1
        elif found < least:
            repeats = 0
        best, least = (part, found) if found < least or best is None else (best, least)
        # No other part can be near as many points as one that is near most of them.
        if repeats >= patience or least < whole / 2:
            break
    assert best is not None
    return best


def _shrunk(single: Family, sample: Sample, reaches: Floats, part: Shape, is_wide: bool) -> Shape:
    """Refit a part to the points within a reach that shrinks to their own."""
    distances = single.nearest(sample.points, part)[1]
    wide, settling = float(np.quantile(distances, _FIRST_SHARE)) * 2 * is_wide, _SETTLING_STEPS
    for _ in range(_MOST_SHRINKS):
        near = sample[distances <= np.maximum(reaches, wide)]
        if not len(near) or not settling:
            break
        part = single.descend(Source(near.points, near.weights), part, is_brief=True)
        distances = single.nearest(sample.points, part)[1]
        settling, wide = settling - (wide <= reaches.max()), wide * _SHRINK
    return part
