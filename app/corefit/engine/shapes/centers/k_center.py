"""k-center: cover a thinned witness set well, scan for uncovered points, and repeat.

The search minimizes a high power of the distances, because under the maximum itself only the
worst cluster pulls and the others never make room for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.extremes import cell_rows
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.optimize.constraint_generation import Scan, generate_constraints, scan_farthest
from corefit.engine.shapes.centers.ball import recentred
from corefit.engine.shapes.centers.bounds.maxima import packing_bound
from corefit.engine.shapes.centers.swaps import local_search, search

_SEARCH_POWER = 12.0  # high enough to mind only far points, and still smooth
_FINISHING_POWERS = (24.0, 48.0)  # each starts from the minimum of the last
_FEW_VALUES = 1 << 16  # so small an input can afford a longer search
_SAMPLE = 4096  # points, before thinning
_WITNESSES_PER_CENTER, _LEAST_WITNESSES = 12, 128  # enough to outline each cluster
_NEARLY_UNCOVERED = 0.95  # of the radius; the next move would uncover such points
_CLEAR_LEAD = 0.93  # of farthest-first's radius, which varies by some percent with its start
_CROWD, _LOW_DIMENSION = 32, 6  # centres and columns; see `_is_crowded`
_CROWDED_MISS = 0.15  # the input's radius beyond the witnesses'
_OVERLAP = 1.7  # radii between neighbours; a cover of the plane by equal discs has √3
_SAMPLE_VALUES = 1 << 18  # limits the sample in high dimension
_SMALL_MISS = 0.005  # scans go on until the input's radius is within this of the witnesses'
_QUICK_MISS = 1.25  # the same for a quick fit, whose gap is then at most 0.6
_MOST_SETBACK = 1.5  # of the radius, when new witnesses are added
_CELLS_PER_RADIUS = 2  # for thinning
_MOST_REWEIGHTINGS = 8  # rounds of Lawson's method


def fit_cover(source: Source, family: Family, rng: np.random.Generator) -> Fit:
    """Return k centres that cover within twice their bound, as farthest-first does."""
    return next(covers(source, family, None, rng))


def quick_cover(source: Source, family: Family, rng: np.random.Generator) -> Fit:
    """Traverse a sample and the points that it leaves farthest, until they add little."""
    k, scan = family.parts, scanner(source, family)
    witnesses = spread_sample(source, max(min(_SAMPLE, _SAMPLE_VALUES // source.d), 12 * k), rng)
    while True:
        centers = greedy_centers(witnesses.points[::-1], k)  # as the bound traverses them
        fit, farthest = scan(centers)
        if fit.cost <= _QUICK_MISS * _radius(witnesses.points, centers):
            return fit.bounded(packing_bound(witnesses, k))
        witnesses = Sample.join([witnesses, farthest]).distinct()


def scanner(source: Source, family: Family) -> Scan:
    """Return a pass that costs centres and finds the farthest points of each."""
    return partial(scan_farthest, source, family, 16 + 512 // family.parts)


def covers(
    source: Source, family: Family, best: Fit | None, rng: np.random.Generator
) -> Iterator[Fit]:
    """Yield the best cover so far after each fresh search."""
    k = family.parts
    while True:
        sample = spread_sample(source, max(min(_SAMPLE, _SAMPLE_VALUES // source.d), 30 * k), rng)
        if len(sample) < source.extent.count:  # the outliers that it misses place the centres
            start = greedy_centers(sample.points, k) if best is None else best.shape
            farthest = scan_farthest(source, family, 48 + 512 // k, start)[1]
            sample = Sample.join([farthest, sample])
        solver = _Solver(source, family, rng)
        # Each scan adds points, so this ends, at worst with the input's own farthest-first cover.
        for found in generate_constraints(
            _thinned(sample, k), solver.solve, solver.scan, 0.0, source.n
        ):
            greedy_radius = 2 * found.lower.value
            if found.cost <= min(greedy_radius, (1 + _SMALL_MISS) * solver.radius):
                break
            is_good = found.cost <= min(
                _CLEAR_LEAD * greedy_radius, (1 + _CROWDED_MISS) * solver.radius
            )
            if best is None and is_good and _is_crowded(found.shape, solver.radius):
                break
        best = found if best is None else best.or_better(found)
        yield best


def greedy_centers(points: Matrix, k: int) -> Shape:
    """Return k farthest-first centres, which cover within twice the least radius."""
    rows, _ = farthest_first(points, k)
    return points[rows[np.minimum(np.arange(k), len(rows) - 1)]]


def _is_crowded(centers: Shape, radius: float) -> bool:
    """Whether many balls overlap, so that there are no natural clusters to miss.

    Covering one point then uncovers another, and each percent takes several more scans. In high
    dimension all balls overlap, and further scans gain much more.
    """
    if len(centers) < _CROWD or centers.shape[1] > _LOW_DIMENSION:
        return False
    some = centers[:: len(centers) // _CROWD]
    neighbours = [np.partition(np.linalg.norm(centers - own, axis=1), 1)[1] for own in some]
    return bool(np.quantile(neighbours, 0.9) < _OVERLAP * radius)


def _most_searches(centers: Shape, radius: float) -> int:
    """A search opens holes where there are no witnesses, so the last rounds only tighten."""
    return 2 if _is_crowded(centers, radius) else 6


def _thinned(sample: Sample, k: int) -> Sample:
    """Keep one point in each small cell, since a crowd says no more than one of its points."""
    points, most = sample.points, _WITNESSES_PER_CENTER * k + _LEAST_WITNESSES
    side = _radius(points, greedy_centers(points, k)) / (_CELLS_PER_RADIUS * points.shape[1] ** 0.5)
    if side > 1e-15 * np.ptp(points):
        sample = sample[cell_rows(points, sample.weights, points.min(axis=0), side, len(points))]
    if len(sample) > 2 * most:  # in high dimension, each point has a cell of its own
        sample = sample[farthest_first(sample.points, most)[0]]
    return sample.distinct()


@dataclass
class _Solver:
    """Covers the witnesses at least as well as farthest-first. `radius` is its latest cover's."""

    source: Source
    family: Family
    rng: np.random.Generator
    radius: float = np.inf
    searches: int = 0

    def scan(self, centers: Shape) -> tuple[Fit, Sample]:
        """Cost the centres, and return the farthest points that they hardly cover, if at all."""
        fit, farthest = scanner(self.source, self.family)(centers)
        squares = nearest_centers(farthest.points, centers)[1]
        return fit, farthest[squares >= (_NEARLY_UNCOVERED * self.radius) ** 2]

    def solve(self, witnesses: Sample, centers: Shape | None) -> tuple[Shape, Bound]:
        points, k = witnesses.points, self.family.parts
        # The bound and this cover come from one traversal, so they are a factor 2 apart.
        greedy = greedy_centers(points[::-1], k)
        if (radius := _radius(points, greedy)) == 0:
            self.radius = 0.0
            return greedy, NO_BOUND
        if centers is not None and _radius(points, centers) > _MOST_SETBACK * self.radius:
            centers = None  # the new witnesses are a whole new group, so search afresh
        self.searches = 0 if centers is None else self.searches + 1
        if centers is not None and self.searches >= _most_searches(centers, self.radius):
            best = shrink_cover(points, centers)
        else:
            best = self._searched(witnesses, greedy, centers, radius)
        if _radius(points, best) >= radius:
            best = shrink_cover(points, greedy)
        self.radius = _radius(points, best)
        return best, packing_bound(witnesses, k)

    def _searched(
        self, witnesses: Sample, greedy: Shape, centers: Shape | None, radius: float
    ) -> Shape:
        points, k = witnesses.points, self.family.parts
        best = greedy if centers is None else centers
        # High powers need distances near 1, and only the points' positions count.
        origin = np.median(points[:: len(points) // 16 + 1], axis=0)
        local = Sample((points - origin) / radius, np.ones(len(points)), witnesses.rows)
        smooth = (best - origin) / radius
        is_small = self.source.n * self.source.d <= _FEW_VALUES
        swaps = (3e7 if is_small else 4e6) / (300 * len(points) * (1 + k * self.source.d / 1000))
        for _ in range(int(np.clip(swaps / 10, 1, _MOST_REWEIGHTINGS))):
            if centers is None or swaps >= 10:
                patience = int(np.clip(swaps / _MOST_REWEIGHTINGS, 2, 3 * k))
                smooth = search(
                    self.source, local, k, _SEARCH_POWER, patience, 4e-3, self.rng, smooth
                )
            sharp = smooth
            for power in _FINISHING_POWERS:
                sharp = local_search(local, sharp, k, power, 3e-3)[0]
            best = min(
                best, shrink_cover(points, origin + radius * sharp), key=partial(_radius, points)
            )
            # A sum favours crowded places, so lend weight to the points that it leaves farthest.
            squares = nearest_centers(local.points, smooth)[1]
            local = local.weighted(local.weights * (0.3 + (squares / (squares.max() or 1)) ** 4))
        return best


def shrink_cover(
    points: Matrix, centers: Shape, project: Callable[[Shape], Shape] = np.asarray
) -> Shape:
    """Move the centres of the widest clusters to their smallest balls, while that helps.

    `project` brings each step's centres back to where they are allowed.
    """
    radius = np.inf
    for _ in range(20):
        labels, squares = nearest_centers(points, centers)
        if squares.max() > radius * (1 - 3e-3):
            break
        radius = squares.max()
        centers = project(recentred(points, centers, labels, labels[squares > 0.85 * radius]))
    return centers


def _radius(points: Matrix, centers: Shape) -> float:
    return float(np.sqrt(nearest_centers(points, centers)[1].max()))
