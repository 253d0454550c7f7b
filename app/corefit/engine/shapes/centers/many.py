"""Hundreds of centres and more, where a swap that takes ten passes over all of them is too dear.

They are grown by splitting clusters, and settled by sweeps. Swaps are searched for among a few
centres at a time: those that are missed least, and those that are most in need of help.
"""

import math
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.fit import Shape
from corefit.engine.core.sampling import draws, new_seed
from corefit.engine.kernels.center_search import lloyd_step
from corefit.engine.kernels.nearest import UTILITY
from corefit.engine.kernels.sampling import seeding_rates
from corefit.engine.kernels.tally import COST, COUNT, WEIGHT
from corefit.engine.rounding import TINY
from corefit.engine.shapes.centers.summary import Summary
from corefit.engine.shapes.centers.swaps import LEAST_PATIENCE, local_search
from corefit.engine.shapes.centers.sweeps import Sweeps

_STEPS_PER_DOUBLING = 2
_SPLIT = 0.1  # of the way from a centre to a point
_STRAY = 9.0  # times its cluster's mean square; a point so far out gets the new centre itself
_GROUP, _WEAK, _HEIRS = 64, 12, 2  # centres searched together, the weak ones, and each one's heirs
_GROUP_POINTS = 3000
_TOLERANCE = 1e-3  # of a group's cost, for its descents
_LEAST_GAIN, _GOOD_GAIN = 1e-3, 1e-2  # of it, to keep its swaps, and to go on to more groups
_GREAT_GAIN = 0.1
_CENTERS_PER_SEARCH = 8  # which limits the searches in all
_MOST_APART = 0.2  # of the centres, whose loss would double their points' cost
_FREEDOMS = (3.0, 3.0, 2.0, 1.0, 0.0)  # of each sweep after the first


def grown(
    summary: Summary, centers: Shape, k: int, power: float, rng: np.random.Generator
) -> Shape:
    """Double the centres until there are k, on ever more of a summary in random order."""
    while len(centers) < k:
        count = math.ceil(k / 2 ** (math.ceil(math.log2(k / len(centers))) - 1))
        some = summary[: max(len(summary) * count // k, min(len(summary), 2048))]
        for _ in range(_STEPS_PER_DOUBLING):
            labels, squares, totals, sums = some.assigned(centers, power)
            centers = centers + lloyd_step(totals, sums, centers.shape[1], power)[0]
        # Drawing along the clusters in turn gives each its share of the new centres.
        order = np.argsort(labels, kind="stable")
        new, costs = count - len(centers), (some.weights * squares ** (power / 2))[order]
        reached = np.cumsum(_capped(costs, new))
        rows = order[
            np.searchsorted(reached[:-1], (np.arange(new) + rng.random(new)) * reached[-1] / new)
        ]
        hosts, points = labels[rows], some[rows].sample().points
        typical = (totals[hosts, COST] / totals[hosts, WEIGHT]) ** (2 / power)
        back = np.where(squares[rows] > _STRAY * typical, 0.0, 1 - _SPLIT)[:, None]
        centers = np.vstack([centers, points + back * (centers[hosts] - points)])
    return centers


def _capped(costs: Floats, count: int) -> Floats:
    """Lower the largest costs until no point would get more than one of so many draws."""
    ordered = np.sort(costs)
    largest, rest = ordered[::-1][:count], np.cumsum(ordered)[::-1][:count]
    shares = rest / (count - np.arange(len(rest)))
    cap = shares[np.argmax(largest <= shares)]
    return np.minimum(costs, cap or np.min(costs, where=costs > 0, initial=np.inf))


def quickly_settled(
    summary: Summary, centers: Shape, power: float, rng: np.random.Generator
) -> Shape:
    """Sweep once. Only where clusters stand apart does splitting leave many without a centre."""
    sweeps = Sweeps(summary, centers, power, rng)
    sweeps.sweep(0.0)
    totals = sweeps.totals
    if np.mean(totals[:, UTILITY] > totals[:, COST]) > _MOST_APART:
        _mend(sweeps, 1, rng)
    return sweeps.centers()


def settled(
    summary: Summary, centers: Shape, power: float, rng: np.random.Generator
) -> tuple[Shape, float, float]:
    """Sweep a summary, and swap within it. Also returns the last and first sweep's costs."""
    sweeps = Sweeps(summary, centers, power, rng)
    sweeps.sweep(0.0)
    first, searches = sweeps.cost, len(centers) // _CENTERS_PER_SEARCH
    for freedom in _FREEDOMS:
        searches = _mend(sweeps, searches, rng)
        sweeps.sweep(freedom)
    return sweeps.centers(), sweeps.cost, first


def _mend(sweeps: Sweeps, searches: int, rng: np.random.Generator) -> int:
    """Search ever more groups while that pays. Returns the searches left, or 0 if none paid.

    A search that gains much is not counted, since a cluster without a centre can cost anything.
    """
    count, has_paid = 2, False
    for _ in range(len(sweeps.totals)):
        if not count or searches <= 0:
            break
        centers = sweeps.centers()
        groups = _groups(centers, sweeps.totals, count, rng)
        jobs = list(zip(groups, rng.spawn(len(groups)), strict=True))
        found = sweeps.summary.source.each(partial(_searched, sweeps, centers), jobs)
        for group, (searched, gain) in zip(groups, found, strict=True):
            if gain > _LEAST_GAIN:
                sweeps.replace(group, searched)
        gains = np.array([gain for _, gain in found])
        count = 2 * int(np.sum(gains > _GOOD_GAIN))
        searches -= 0 if gains.max() > _GREAT_GAIN else len(groups)
        has_paid |= count > 0
    return searches if has_paid else 0


def _groups(centers: Shape, totals: Matrix, count: int, rng: np.random.Generator) -> list[Rows]:
    """Deal out the least useful centres with their neighbours, and then the costliest."""
    count = min(count, len(centers) // _GROUP)
    costs, weights = totals[:, COST], totals[:, WEIGHT]
    usual = np.median((costs / (weights + TINY))[totals[:, COUNT] > 0])
    # A large cluster gains from a split, and so does one that is wider than the others.
    need = np.maximum(costs - usual * weights, 0) + costs / centers.shape[1]
    needy = np.argsort(-need * rng.lognormal(0, 0.3, len(costs)))
    weak = np.argsort(totals[:, UTILITY])
    is_free, groups = np.ones(len(centers), np.bool_), []
    for _ in range(count):
        spare = weak[is_free[weak]][:_WEAK]
        heirs = _nearest_others(centers, spare).ravel()
        wanted = np.concatenate([spare, heirs, needy])
        wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        groups.append(wanted[is_free[wanted]][:_GROUP])
        is_free[groups[-1]] = False
    return groups


def _nearest_others(centers: Shape, chosen: Rows) -> Rows:
    offsets = centers - centers[chosen[0]]
    scores: Matrix = np.vecdot(offsets, offsets) - 2 * offsets[chosen] @ offsets.T
    scores[np.arange(len(chosen)), chosen] = np.inf
    return np.argpartition(scores, _HEIRS, axis=1)[:, :_HEIRS]


def _searched(
    sweeps: Sweeps, centers: Shape, job: tuple[Rows, np.random.Generator]
) -> tuple[Shape, float]:
    """Return a group's centres after swaps, and the share of its cost that those alone save."""
    group, rng = job
    members = np.flatnonzero(np.isin(sweeps.labels, group))
    own, power = sweeps.summary[members], sweeps.power
    if not len(own):
        return centers[group], 0.0
    rates: Floats = seeding_rates(
        sweeps.labels[members],
        sweeps.squares[members],
        own.weights,
        len(centers),
        power,
        _GROUP_POINTS,
    )
    rows, factors = draws(rates if len(own) > _GROUP_POINTS else np.ones(len(own)), 1.0, rng)
    sample = own[rows].sample().weighted(own.weights[rows] * factors)
    start, before = local_search(sample, centers[group], len(group), power, _TOLERANCE)
    found, after = local_search(
        sample, start, len(group), power, _TOLERANCE, LEAST_PATIENCE, new_seed(rng)
    )
    return found, 1 - after / before if before else 0.0
