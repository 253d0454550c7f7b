"""Lower bounds for k centres and sums: which ones to try, and for how long."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Objective
from corefit.engine.core.sampling import positive_points, spread_sample
from corefit.engine.core.scatter import MOST_DIMENSIONS, principal_axes
from corefit.engine.core.source import Source
from corefit.engine.core.transfer import at_higher_power
from corefit.engine.rounding import LEAST_COST, round_down
from corefit.engine.shapes.centers.bounds.cells import Frame
from corefit.engine.shapes.centers.bounds.clusters import Clusters
from corefit.engine.shapes.centers.bounds.lagrangian import (
    quick_cell_count,
    quick_lagrangian,
    tighter_lagrangian,
)
from corefit.engine.shapes.centers.bounds.neighbours import WORK_PER_PAIR, neighbour_bound
from corefit.engine.shapes.centers.bounds.packing import distinct_points
from corefit.engine.shapes.centers.bounds.partitions import MOST_POINTS, best_partition
from corefit.engine.shapes.centers.bounds.semidefinite import (
    quick_semidefinite,
    tighter_semidefinite,
)
from corefit.engine.shapes.centers.bounds.separated_clusters import (
    quick_separated,
    tighter_separated,
)

_FEW_AXES = 4  # the Lagrangian bound wins up to here
_MOST_AXES = 10  # and past here their boxes are too many
# In the units of `neighbours.py`: about 50 ms, a fit's own work, and a few seconds.
_FREE_WORK, _FIT_PASSES, _PATIENT_WORK = 5e9, 3.1, 2e11
_NEIGHBOURS_REACH = 0.7  # of the cost, which that bound seldom passes
_LEAST_LAGRANGIAN_POWER = 0.01  # below it, a multiplier^(1 / power) overflows


def quick_bound(source: Source, fit: Fit, objective: Objective, rng: np.random.Generator) -> Bound:
    """Spend a fixed amount of work, about a fifth of a fit's. Above 0 whenever the optimum is."""
    if fit.cost < LEAST_COST:
        return NO_BOUND
    power, k, d = objective.power, len(fit.shape), source.d
    if power == 2 and source.extent.count <= MOST_POINTS:
        return best_partition(positive_points(source), k)
    found = [NO_BOUND]

    def is_weak() -> bool:
        return max(bound.value for bound in found) < fit.cost / 2

    if d > _FEW_AXES and (clusters := Clusters.of(fit, power, 2.7)):
        found.append(Bound(quick_separated(source, clusters), "separated_clusters"))
    # So short a search settles the boxes of a plane, and of more axes only for few cells.
    axes = _FEW_AXES if source.extent.count <= quick_cell_count(k) and k <= 12 else 2
    if is_weak() and (frame := _frame(source, fit, power, axes, 0.8, rng)) is not None:
        found.append(Bound(quick_lagrangian(source, frame, fit, power, rng), "prices"))
    if is_weak() and d > _FEW_AXES:
        found.append(Bound(quick_semidefinite(source, fit, power, rng), "pairwise"))
    if is_weak() and 2 * k <= d <= 64 + 2 * k:
        found.append(_spectrum(source, k, power))
    best = max(found, key=lambda bound: bound.value)
    return best if best.value > 0 else _separation(source, fit, power, rng)


def thorough_bound(
    source: Source, fit: Fit, objective: Objective, rng: np.random.Generator
) -> Bound:
    """Where the quick bound is weak in high dimension, spend about as much as a fit again."""
    if source.d <= _FEW_AXES or fit.lower.value >= fit.cost / 2 or fit.cost < LEAST_COST:
        return NO_BOUND
    work = _FREE_WORK + _FIT_PASSES * source.extent.count * len(fit.shape) * (
        source.d + WORK_PER_PAIR
    )
    return Bound(neighbour_bound(source, fit, objective.power, work, rng), "pairwise")


def tightening(
    source: Source, fit: Fit, objective: Objective, rng: np.random.Generator
) -> Iterator[Bound]:
    """Yield the best bound so far after each short stretch of work, until nothing would help."""
    if fit.cost < LEAST_COST:
        return
    power, best = objective.power, NO_BOUND
    searches: list[Iterator[Bound]] = []
    if source.d > _FEW_AXES:
        if clusters := Clusters.of(fit, power, 1.3):
            searches.append(_named(tighter_separated(source, clusters, rng), "separated_clusters"))
        if fit.lower.value < fit.cost * _NEIGHBOURS_REACH:
            neighbours = partial(neighbour_bound, source, fit, power, _PATIENT_WORK)
            searches.append(_named(map(neighbours, rng.spawn(1)), "pairwise"))
        searches.append(map(partial(_spectrum, source, len(fit.shape)), [power]))
        searches.append(_named(tighter_semidefinite(source, fit, power, rng), "pairwise"))
    axes = _MOST_AXES if len(fit.shape) <= 64 else _FEW_AXES
    if (frame := _frame(source, fit, power, axes, 0.1, rng)) is not None:
        searches.append(_named(tighter_lagrangian(source, frame, fit, power, rng), "prices"))
    while searches:
        search = searches.pop(0)
        if (bound := next(search, None)) is not None:
            searches.append(search)
            best = max(best, bound, key=lambda bound: bound.value)
            yield best


def cut_bounds(
    source: Source,
    fit: Fit,
    power: float,
    cutoff: float,
    is_patient: bool,
    rng: np.random.Generator,
) -> Iterator[Bound]:
    """A stray costs cutoff^power, so both proofs hold with multipliers capped at that."""
    if fit.cost < LEAST_COST:
        return
    if source.d > _FEW_AXES:
        work = _PATIENT_WORK if is_patient else _FREE_WORK
        yield Bound(neighbour_bound(source, fit, power, work, rng, cutoff), "pairwise")
    axes = _FEW_AXES if is_patient else 2
    if (frame := _frame(source, fit, power, axes, 0.8, rng)) is not None:
        yield Bound(quick_lagrangian(source, frame, fit, power, rng, cutoff), "prices")
        if is_patient:
            yield from _named(tighter_lagrangian(source, frame, fit, power, rng, cutoff), "prices")


def _named(values: Iterator[float], method: str) -> Iterator[Bound]:
    return (Bound(value, method) for value in values)


def _frame(
    source: Source, fit: Fit, power: float, most: int, loss: float, rng: np.random.Generator
) -> Frame | None:
    """Return up to `most` axes, unless projecting on them loses over `loss` of the cost."""
    if power < _LEAST_LAGRANGIAN_POWER:
        return None
    radius = max((fit.cost / source.extent.weight) ** (1 / power), 1e-16 * source.extent.diagonal)
    sample = spread_sample(source, 256, rng)
    frame, remainders = Frame.along(sample, most, 1 / radius, rng)
    if source.d <= _FEW_AXES:
        return frame
    if remainders[-1] > loss:
        return None
    # An axis that holds almost nothing is not worth splitting boxes along.
    return frame.first(int((remainders > remainders[-1] + 0.003).sum()) + 1)


def _spectrum(source: Source, k: int, power: float) -> Bound:
    """Any k centres lie in a flat of dimension k − 1."""
    if power < 2 or not k <= source.d <= min(MOST_DIMENSIONS // 4, 4 * source.n):
        return NO_BOUND
    scatter = principal_axes(source, k - 1, False)
    return Bound(at_higher_power(scatter.least, scatter.weight, 2, power), "spectrum")


def _separation(source: Source, fit: Fit, power: float, rng: np.random.Generator) -> Bound:
    """Of k + 1 points, two share a centre, and their distances from it add up to their own.

    They cost least with the centre midway, or below power 1 on one of them.
    """
    apart, distance = distinct_points(source, len(fit.shape) + 1, rng)
    if distance == 0:
        return NO_BOUND
    cost = min(2 * (distance / 2) ** power, distance**power)
    return Bound(round_down(apart.weights.min() * cost), "separation")
