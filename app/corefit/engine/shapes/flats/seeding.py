"""Candidate flats through groups of points, and the choice of k of them to descend from."""

from dataclasses import replace

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Sample
from corefit.engine.kernels.flat_search import exchanged, flats_through
from corefit.engine.kernels.flats import flat_squares
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.rounding import TINY
from corefit.engine.shapes.centers.swaps import rough_centers
from corefit.engine.shapes.flats.irls import Irls

_NEIGHBOURHOODS, _TUPLES = 8, 40  # candidates of each kind, for each flat that is placed
_TUPLE_WORK = 50_000  # tuples times points
_MOST_TUPLE_DIMENSION = 4  # above it, hardly any tuple lies on one flat
_MEANS_PER_ROW = 8  # of a shape
_MOST_EXCHANGED = 12  # flats; the work grows as their square
_MOST_KICKED = 256  # points; on more, a kick costs as much as a descent
_KICKS_PER_FLAT = 6  # see `_best_choice`


def seeds(
    sample: Sample, j: int, k: int, irls: Irls, is_thorough: bool, rng: np.random.Generator
) -> list[Shape]:
    """Return k flats chosen on the sample and, if thorough, k chosen on its small clusters."""
    views = [sample]
    if is_thorough and j <= _MOST_TUPLE_DIMENSION:
        views.append(_condensed(sample, _MEANS_PER_ROW * k * (j + 1), rng))
    return [_seed(view, j, k, irls, rng) for view in views]


def candidates(
    sample: Sample, needs: Floats, j: int, irls: Irls, rng: np.random.Generator
) -> Shape:
    """Fit flats to groups of points drawn by `needs`: neighbourhoods, and scattered tuples.

    Where the points lie in clumps, or are few, no neighbourhood shows a flat's direction.
    """
    chances = np.cumsum(needs if 0 < needs.sum() < np.inf else sample.weights)
    # Groups come from a pool drawn by need, so a small flat is not drowned by a large one.
    draws = rng.random(max(400, 16 * (j + 1))) * chances[-1]
    rows = np.unique(np.minimum(np.searchsorted(chances, draws), len(sample) - 1))
    pool, least = sample.points[rows, : irls.free], max(j if irls.through_origin else j + 1, 1)
    neighbourhoods = [
        np.argsort(_gaps(pool, pool[row], irls.through_origin))[: int((least + 1) * 8**spread)]
        for row, spread in zip(
            rng.integers(len(pool), size=_NEIGHBOURHOODS), rng.random(_NEIGHBOURHOODS), strict=True
        )
    ]
    count = min(_TUPLE_WORK // len(sample) + 1, _TUPLES * (j * j + 1))
    # A tuple has just enough points to fix a flat, or up to two more.
    sizes = least + (3 * rng.random(count if j <= _MOST_TUPLE_DIMENSION else 3) ** 2).astype(int)
    members = np.concatenate([*neighbourhoods, rng.integers(len(pool), size=sizes.sum())])
    ends = np.cumsum(np.concatenate([list(map(len, neighbourhoods)), sizes]))
    flats = np.zeros((len(ends), j + 1, sample.points.shape[1]))
    flats[..., : irls.free] = flats_through(pool, members, ends, j, irls.through_origin)
    return flats


def costs_on(sample: Sample, flats: Shape, power: float) -> Matrix:
    """Return each point's cost on each flat, a row for each flat."""
    costs = flat_squares(sample.points, flats)
    costs **= power / 2
    costs *= sample.weights
    return costs


def _gaps(pool: Matrix, seed: Floats, through_origin: bool) -> Floats:
    """Order points by their distance from a seed or, for subspaces, by their angle to it."""
    if through_origin:
        return np.asarray(-np.square(pool @ seed) / (np.einsum("ij,ij->i", pool, pool) + TINY))
    offsets = pool - seed
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))


def _seed(sample: Sample, j: int, k: int, irls: Irls, rng: np.random.Generator) -> Shape:
    """Choose flats greedily, then exchange each for any candidate seen that does better."""
    # A low power rewards a flat that fits some points well over one that fits all of them badly.
    power = min(irls.power, (0.5, 1.0, 2.0)[rng.integers(3)])
    seen: list[Shape] = []
    offers, chosen = [], np.zeros(k, np.int64)
    costs = needs = np.full(len(sample), np.inf)
    for slot in range(k):
        flats = candidates(sample, needs, j, irls, rng)
        offers.append(costs_on(sample, flats, power))
        best = int(np.minimum(offers[-1], costs).sum(axis=1).argmin())
        chosen[slot] = sum(map(len, seen)) + best
        seen.append(flats)
        costs = np.minimum(offers[-1][best], costs)
        needs = sample.weights * (costs / sample.weights) ** (irls.power / power)
    if k <= _MOST_EXCHANGED:
        kicks = _KICKS_PER_FLAT * k if len(sample) <= _MOST_KICKED else 0
        chosen = _best_choice(np.vstack(offers), sample.weights, chosen, kicks, rng)
    return np.concatenate(seen)[chosen]


def _condensed(sample: Sample, count: int, rng: np.random.Generator) -> Sample:
    """Replace the points by the means of small clusters. Clumps become points with little noise."""
    if len(sample) <= count:
        return sample
    scaled = sample
    if rng.random() < 0.5:  # in case one column's units dwarf the others
        scaled = replace(sample, points=sample.points / (sample.points.std(axis=0) + TINY))
    labels = nearest_centers(scaled.points, rough_centers(scaled, count, 2.0, rng))[0]
    members = (labels == np.unique(labels)[:, None]) * sample.weights
    weights = members.sum(axis=1)
    return Sample(members / weights[:, None] @ sample.points, weights, np.arange(len(weights)))


def _best_choice(
    offers: Matrix, weights: Floats, chosen: Rows, kicks: int, rng: np.random.Generator
) -> Rows:
    """Exchange, then `kicks` times force in a flat that passes near many points and exchange again.

    Two flats that each join halves of two true ones can only be replaced together.
    """
    best, least = exchanged(offers, chosen)
    if not kicks:
        return best
    # The logarithm counts the points that a flat comes near, down to the present distances.
    near = np.median(offers[best].min(axis=0) / weights) + TINY
    by_merit = np.argsort(np.log(offers / weights + near).sum(axis=1))
    for forced in by_merit[(len(offers) * rng.random(kicks) ** 3).astype(int)]:
        start = rng.permutation(best)
        start[-1] = forced  # the last slot to be exchanged
        trial, cost = exchanged(offers, start)
        if cost < least:
            best, least = trial, cost
    return best
