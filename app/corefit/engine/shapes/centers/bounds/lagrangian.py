"""The Lagrangian bound for k centres in a few dimensions, by column generation.

Relax "each point has one centre" with a multiplier λᵢ ≥ 0 (Cornuéjols, Fisher and Nemhauser 1977).
A centre c then saves S(c) = Σ wᵢ · max(0, λᵢ − |pᵢ − c|^power), and for any multipliers

    optimum ≥ Σ wᵢ · λᵢ − k · max over all c of S(c).

The restricted master problem chooses multipliers against a few candidate centres, its columns.
The pricing problem (`pricing.py`) bounds the maximum over all of space, which is the proof, and
the centres that it comes across become new columns. Points share a multiplier by cells.
The bound is 0 where the savings exceed the sum, as they do with poor multipliers. With a cutoff,
it holds for multipliers up to cutoff^power, which is what a point far from every centre costs.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Fit
from corefit.engine.core.sampling import Importance, importance_sample, spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.core.transfer import after_moving, at_higher_power
from corefit.engine.kernels.center_pricing import block_boxes
from corefit.engine.kernels.multipliers import ascend_multipliers, pair_costs, pair_up, two_nearest
from corefit.engine.kernels.nearest import center_distances
from corefit.engine.rounding import LONG_SUM, SMALL_LENGTH, TINY, round_down
from corefit.engine.shapes.centers.bounds.cells import Cells, Frame, gather
from corefit.engine.shapes.centers.bounds.pricing import PricingProblem

_MOST_RISE = 1.4  # of a multiplier in one ascent, which limits the pairs to list
_NEARLY_TWO = 1.999
_MOST_CELLS = 1 << 17  # finer cells gain less than their passes cost
_MOST_PAIRS = 1 << 23  # of a cell and a candidate: 32 MB of costs
_MOST_IDLE_ROUNDS = 8  # that close under 2% of the gap
_WORK_PER_YIELD = 4e7  # cells weighed between two looks at the clock


def quick_cell_count(k: int) -> int:
    return 28 * k + 128


def quick_lagrangian(
    source: Source,
    frame: Frame,
    fit: Fit,
    power: float,
    rng: np.random.Generator,
    cutoff: float = math.inf,
) -> float:
    """Return a bound from coarse cells, one ascent and a short search."""
    k = len(fit.shape)
    count = quick_cell_count(k)
    sample = _rich_sample(
        source.over(spread_sample(source, 8 * count, rng)), fit, power, 3 * count, rng
    )
    cells = gather(source, frame, sample, count, frame.columns(fit.shape), 0.5)
    master = _MasterProblem(cells, frame, fit, power, min(12 * k, 2 * k + 1000) + 32, cutoff, rng)
    master.ascend(12, 0.3)
    search = master.search()
    search.narrow(source, 0.04 * master.cost / k, 8e3 * (k + 24))
    return master.proved(search)


def tighter_lagrangian(
    source: Source,
    frame: Frame,
    fit: Fit,
    power: float,
    rng: np.random.Generator,
    cutoff: float = math.inf,
) -> Iterator[float]:
    """Yield bounds from ever finer cells and better candidates, until they stop rising."""
    k = len(fit.shape)
    count = min(96 * k + 512, _MOST_CELLS)
    sample = _rich_sample(source, fit, power, 4 * _MOST_CELLS, rng)
    cut = partial(gather, source, frame, sample, centers=frame.columns(fit.shape), trim=2.0)
    master = _MasterProblem(cut(count), frame, fit, power, min(16 * k, 4 * k + 2000), cutoff, rng)
    best, gap, idle, work = 0.0, 0.3, 0, max(_WORK_PER_YIELD, 4e5 * k)
    while idle < _MOST_IDLE_ROUNDS and best < fit.cost * (1 - 1e-8):
        care = 0.7**idle
        for steps in (40, 100):  # the first lets multipliers that must rise far do so
            master.ascend(steps, max(care * gap / 2, 0.002))
            if master.pairs > _MOST_PAIRS / 2:
                yield best
        search, before = master.search(), best
        is_open = True
        while is_open and search.work < work:
            shortfall = master.cost - search.multiplier_sum + k * search.reached
            is_open = not search.narrow(source, 0.1 * care * shortfall / k, _WORK_PER_YIELD / 8)
            if not is_open or search.work % _WORK_PER_YIELD < _WORK_PER_YIELD / 8:
                yield (best := max(best, master.proved(search)))
        best = max(best, master.proved(search))
        gap = min(1 - (search.multiplier_sum - k * search.reached) / master.cost, 0.3)
        master.add_columns(np.vstack(search.found), min(20 * k, 3 * k + 1500) + 40)
        work *= 1.6 if is_open else 1.0
        idle = idle + 1 if best - before < 0.02 * (fit.cost - before) else 0
        has_room = master.pairs < _MOST_PAIRS * (2.5 if gap > 0.05 else 1)
        if len(master.cells) == count < _MOST_CELLS and has_room:
            count, idle = min(2 * count, _MOST_CELLS), 0
            master.move_to(cut(count))
    yield best


class _MasterProblem:
    """The linear relaxation of k-median over some cells and candidates, in a frame's units.

    `candidates` has a centre in each column, and `openings` says how far each is open: k in all.
    """

    def __init__(
        self,
        cells: Cells,
        frame: Frame,
        fit: Fit,
        power: float,
        count: int,
        cutoff: float,
        rng: np.random.Generator,
    ) -> None:
        self.frame, self.k, self.weight = frame, len(fit.shape), float(fit.part_weights.sum())
        # A power that could overflow is bounded through a lower one.
        span = 4 * float(np.linalg.norm(cells.means, axis=0).max() + cells.radii.max()) + 10
        self.wanted_power, self.power = power, min(power, 150 / math.log10(span))
        if cutoff < math.inf and self.power == 2:  # there, a point's multiplier exceeds its cell's
            self.power = _NEARLY_TWO
        low = min(power, 1.0)  # a higher root of the mean cost could underflow
        typical = frame.scale**low * (fit.cost / self.weight) ** (low / power)
        self.cost = self.weight * typical ** (self.power / low) + TINY
        centers = frame.columns(fit.shape)
        self.cells = cells
        self.cap = (
            round_down(min(cutoff * frame.scale, span) ** self.power)
            if cutoff < math.inf
            else math.inf
        )
        self.multipliers = np.minimum(self._first_multipliers(cells, centers), self.cap)
        masses = np.cumsum(cells.weights * self.multipliers)
        draws = (np.arange(count) + rng.random()) / count * masses[-1]
        picks = np.unique(np.searchsorted(masses[:-1], draws))
        self.candidates = np.hstack([centers, cells.means[:, picks]])
        self.openings = np.repeat([0.7, 0.3 * self.k / len(picks)], [self.k, len(picks)])
        self.savings = np.zeros(len(self.openings))
        self.pairs = 0

    @property
    def level(self) -> float:
        """The saving of the candidates in use, which is the same for all at an optimum."""
        return float(self.openings @ self.savings) / self.k

    def move_to(self, cells: Cells) -> None:
        """Carry the multipliers over to finer cells."""
        self.multipliers, self.cells = self.multipliers[self.cells.containing(cells.means)], cells

    def ascend(self, steps: int, least_band: float) -> None:
        """Take primal-dual steps. Hinges are rounded by the cells' spread, or `least_band`."""
        cells, power, multipliers = self.cells, self.power, self.multipliers
        radii = multipliers ** (1 / power) + SMALL_LENGTH
        bands = np.clip(2.45 * power * cells.spreads / radii, least_band, 4.0)
        reaches = radii * (_MOST_RISE + bands) ** (1 / power)
        starts, listed = pair_up(block_boxes(cells.means, reaches), self.candidates)
        costs = pair_costs(cells.means, multipliers, self.candidates, starts, listed, power)
        unit = cells.weights @ multipliers / self.k + TINY
        masses = cells.weights * multipliers / unit
        factors, savings = ascend_multipliers(
            costs, starts, listed, masses, bands, self.openings, self.k, steps, _MOST_RISE
        )
        self.multipliers, self.savings, self.pairs = (
            np.minimum(multipliers * factors, self.cap),
            savings * unit,
            len(costs),
        )

    def search(self) -> PricingProblem:
        return PricingProblem(self.cells, self.multipliers, self.power, self.level)

    def add_columns(self, found: Matrix, count: int) -> None:
        """Add up to `count` well-spread centres that save too much, and drop the idlest ones."""
        found = found[found[:, -1] > self.level * 0.97]
        found = found[np.argsort(-found[:, -1])]
        places = self.cells.containing(found[:, :-1].T) * (4 * count) // len(self.cells)
        best = np.sort(np.unique(places, return_index=True)[1])
        best = np.r_[best, np.setdiff1d(np.arange(len(found)), best)][:count]
        kept = np.lexsort((-self.savings, -self.openings))[: 5 * count - len(best)]
        self.candidates = np.hstack([self.candidates[:, kept], found[best, :-1].T])
        self.openings = np.r_[self.openings[kept], np.zeros(len(best))]
        self.savings = np.r_[self.savings[kept], found[best, -1]]

    def proved(self, search: PricingProblem) -> float:
        """Return the bound in the input's units, less what the cells' rounding could hide."""
        value, cells, power = (
            search.multiplier_sum - self.k * search.ceiling,
            self.cells,
            self.power,
        )
        if not 0 < value < np.inf:
            return 0.0
        value = after_moving(value, float(cells.weights @ cells.displacements**power), power)
        # The cells' weights are long sums, and the power multiplies the error of the frame's axes.
        value = round_down(value, LONG_SUM * max(power, 1)) / self.frame.scale**power
        return at_higher_power(value, self.weight, power, self.wanted_power)

    def _first_multipliers(self, cells: Cells, centers: Matrix) -> Floats:
        """Start between each cell's costs at its two nearest centres, so that all save alike."""
        labels, squares = two_nearest(cells.means, centers)
        first, second = (np.sqrt(squares) + cells.spreads) ** self.power
        weights = np.bincount(labels, cells.weights)[labels] + SMALL_LENGTH
        own = np.bincount(labels, cells.weights * first)[labels] / weights
        saving = self.cost / self.k * self.power / len(centers)
        return np.asarray(
            np.maximum(np.minimum((first + own) / 2 + saving / weights, second), 1e-30)
        )


def _rich_sample(
    source: Source, fit: Fit, power: float, size: int, rng: np.random.Generator
) -> Sample:
    """Draw by importance, so that cells are cut around outliers too."""
    size = min(size, max((1 << 22) // source.d, 4096))
    nearest = partial(center_distances, centers=fit.shape)
    importance = Importance(nearest, power, fit.cost, fit.part_weights)
    return importance_sample(source, [importance], size, rng)
