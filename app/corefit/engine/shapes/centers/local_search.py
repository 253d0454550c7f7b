"""k centres for sums of any power: search on a small sample, polish on all the points.

It minimizes Σ w · distance^power. Seeds come from greedy k-means++, and a step is Lloyd's for
power 2, Weiszfeld's for power 1 and in general one of iteratively reweighted least squares.
The result is a local minimum. With at most k distinct points it costs 0.
"""

from collections.abc import Iterator

import numpy as np

from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.magnitudes import Ordinary
from corefit.engine.core.sampling import positive_points, spread_sample
from corefit.engine.core.source import Source
from corefit.engine.core.work import pass_work
from corefit.engine.shapes.centers import many
from corefit.engine.shapes.centers.lloyd import Pass, cost_on, polish
from corefit.engine.shapes.centers.summary import Summary
from corefit.engine.shapes.centers.swaps import (
    patience_for,
    rough_centers,
    search,
    swapped_centers,
)
from corefit.engine.shapes.centers.sweeps import swept

_SEARCH_TOLERANCE = 4e-4  # of the cost, and well below a sample's own noise
_POLISH_TOLERANCE = 4e-4  # of the cost; a smaller gain is not worth a pass
_PASSES_PER_YIELD = 8  # between two looks at the clock
_LEAST_SEARCH_WORK = 8e6  # as `pass_work` counts it
_MOST_SEARCH_WORK = 1e8  # beyond it, passes gain more than swaps do
_MANY, _LEAST_MANY_WORK = 128, 1e6  # centres, and a pass's work; from both, see `many.py`
_FIRST_CENTERS = 16  # that many are grown from
_QUICK_PER_CENTER, _QUICK_SWEEP = 64, 6e7  # a quick sweep's least points, and its usual work
_QUICK_PATIENCE, _QUICK_TOLERANCE = 1, 1e-3  # for a quick search
_QUICK_WORK = 4e6  # for the passes after the first
_QUICK_ROWS, _QUICK_PASSES = 20_000, 20  # so few rows get so many passes, whatever their work
_QUICK_FREEDOMS, _LEAST_SWEEP_WORK = (0, 3, 3, 2, 1), 4e5  # and sweeps, if a pass outweighs them
_MOST_UNUSED = 0.02  # of the centres
_MOST_SUMMARY = 200_000  # points
_MOST_SUMMARIES = 8  # each finds the rare groups of one more scale
_MOST_FALL = 4.0  # of the cost, from the centres that a summary was drawn by
_MOST_MISS = 1.05  # the input's cost over a summary's


def fit_sums(source: Source, k: int, power: float, rng: np.random.Generator) -> Pass:
    """Return good centres: converged on a small input, and within a few passes on a large one."""
    n, search_size = source.extent.count, _search_size(k, source.d)
    is_many = _is_many(source, k, power)
    if n <= 1.6 * search_size and not is_many:
        points = positive_points(source)
        work = _LEAST_SEARCH_WORK * (1 + min(k, 50) / 8)
        tolerance = 0.0 if pass_work(n, k, source.d) < work / 500 else _SEARCH_TOLERANCE / 3
        patience = patience_for(points, k, power, work)
        centers = search(source, points, k, power, patience, tolerance, rng)
        return polish(source, centers, power, tolerance / 100 or 1e-12)
    if is_many:
        few = _few(source, power, rng)
        drawn = Summary.of(source, few, power, search_size, rng).shuffled(rng)
        start = many.grown(drawn, few, k, power, rng)
    else:
        start = rough_centers(spread_sample(source, search_size // 2, rng), k, power, rng)
    best: Pass | None = None
    size = max(7 * search_size, min(n // 100, _MOST_SUMMARY))
    is_cheap = pass_work(n, k, source.d) < _LEAST_SEARCH_WORK / 50
    for _ in range(_MOST_SUMMARIES):
        summary = Summary.of(source, start, power, size, rng)
        if is_many:
            centers, estimate, before = many.settled(summary, start, power, rng)
        else:
            centers, estimate, before = _searched(summary, start, best is None, power, rng)
        tolerance = 1e-9 if is_cheap else _POLISH_TOLERANCE
        found = polish(source, centers, power, tolerance, is_settled=summary.is_whole)
        best = found if best is None or found.fit.cost < best.fit.cost else best
        # Draws follow the cost at the start. If most of that has gone, or if the summary missed
        # some, few draws fell where the cost now is.
        cost = found.fit.cost
        is_informed = before <= _MOST_FALL * cost and cost <= _MOST_MISS * estimate
        if cost == 0 or (is_informed and np.mean(found.fit.part_counts == 0) <= _MOST_UNUSED):
            break
        start = best.fit.shape
    assert best is not None
    return best


def quick_sums(source: Source, k: int, power: float, rng: np.random.Generator) -> Pass:
    """Search one small sample, and take more than one pass only where passes are cheap."""
    n, work = source.extent.count, pass_work(source.extent.count, k, source.d)
    if _is_many(source, k, power):
        size = np.clip(_QUICK_SWEEP * n / work, _QUICK_PER_CENTER * k, 3 * _QUICK_PER_CENTER * k)
        summary = Summary.by_weight(source, int(size), rng)
        some = summary.shuffled(rng)[: int(size) // 4]
        centers = many.grown(some, _few(source, power, rng), k, power, rng)
        centers = many.quickly_settled(summary, centers, power, rng)
    else:
        sample = spread_sample(source, _search_size(k, source.d) // 2, rng)
        centers = swapped_centers(sample, k, power, _QUICK_PATIENCE, _QUICK_TOLERANCE, rng)
    if n <= _QUICK_ROWS and work > _LEAST_SWEEP_WORK and power <= 2:
        centers = swept(Summary.by_weight(source, n, rng), centers, power, _QUICK_FREEDOMS, rng)
    passes = max(int(_QUICK_WORK / work), _QUICK_PASSES if n <= _QUICK_ROWS else 0)
    found = polish(source, centers, power, _POLISH_TOLERANCE, passes, is_settled=True)
    # Many unused centres mean that a few heavy or repeated points took the whole sample.
    is_starved = found.fit.cost > 0 and np.mean(found.fit.part_counts == 0) > _MOST_UNUSED
    return fit_sums(source, k, power, rng) if is_starved else found


def _is_many(source: Source, k: int, power: float) -> bool:
    """Sweeps keep running sums, in which a fill value would leave no digits of the others."""
    is_dear = pass_work(source.extent.count, k, source.d) > _LEAST_MANY_WORK
    return k >= _MANY and power <= 2 and is_dear and Ordinary.of(source) is None


def _few(source: Source, power: float, rng: np.random.Generator) -> Shape:
    return rough_centers(spread_sample(source, 512, rng), _FIRST_CENTERS, power, rng)


def _searched(
    summary: Summary, start: Shape, is_afresh: bool, power: float, rng: np.random.Generator
) -> tuple[Shape, float, float]:
    """Swap on a part of the summary. Returns centres, their cost on it, and about the start's."""
    source, k = summary.source, len(start)
    inside = source.over(summary.sample())
    small = Summary.of(inside, start, power, _search_size(k, source.d), rng).sample()
    work = min(pass_work(source.extent.count, k, source.d) / 2, _MOST_SEARCH_WORK)
    patience = patience_for(small, k, power, _LEAST_SEARCH_WORK / 3 + work)
    own = None if is_afresh else start
    centers = search(source, small, k, power, patience, _SEARCH_TOLERANCE, rng, own)
    estimate = polish(inside, centers, power, _POLISH_TOLERANCE / 3).fit
    return estimate.shape, estimate.cost, cost_on(small, start, power)


def better_sums(source: Source, fit: Fit, power: float, rng: np.random.Generator) -> Iterator[Fit]:
    """Keep searching from the best centres on fresh samples, and yield the best after each try."""
    k = len(fit.shape)
    fit = polish(source, fit.shape, power, 1e-7, 2 * _PASSES_PER_YIELD).fit
    while True:
        yield fit
        sample = Summary.of(source, fit.shape, power, 10 * _search_size(k, source.d), rng).sample()
        is_whole = len(sample) == source.extent.count
        patience = patience_for(sample, k, power, 8 * _LEAST_SEARCH_WORK)
        start = fit.shape if rng.random() < 0.7 else None
        tolerance = 0.0 if is_whole else _SEARCH_TOLERANCE / 10
        centers = search(source, sample, k, power, patience, tolerance, rng, start)
        if cost_on(sample, centers, power) < cost_on(sample, fit.shape, power) * (1 - 1e-9):
            found = polish(source, centers, power, 1e-6, _PASSES_PER_YIELD).fit
            fit = found if found.cost < fit.cost else fit


def _search_size(k: int, d: int) -> int:
    return max(min(max(160 * k, 2560), 4096, (1 << 19) // d), 512, 50 * k)
