"""The pricing problem: the most that any one centre saves, under given multipliers.

It maximizes S(c) of `lagrangian.py` by branch and bound over boxes of centres. An optimal centre
lies in the hull of the points, so one box around that covers them all.
"""

from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Stop
from corefit.engine.core.source import Source
from corefit.engine.kernels.center_pricing import block_boxes, split_boxes
from corefit.engine.optimize.branch_and_bound import Frontier
from corefit.engine.rounding import FORMULA, LONG_SUM, TINY, gamma
from corefit.engine.shapes.centers.bounds.cells import Cells

_WORK_PER_THREAD = 100_000  # cells weighed; less is not worth handing over
_MOST_BOXES = 400_000  # open at once, which limits memory


class PricingProblem:
    """`ceiling` is always a true bound on the saving; `found` lists centres, each with its saving.

    A point's multiplier is its cell's plus, for power 2, its squared distance from the cell's
    mean. That makes a centre's saving linear in the point, and adds the cells' scatter to the sum.
    """

    def __init__(self, cells: Cells, multipliers: Floats, power: float, reached: float) -> None:
        radii, spreads = cells.radii, cells.spreads
        roots = np.sqrt(multipliers + radii**2) if power == 2 else multipliers ** (1 / power)
        reaches, ratios = (radii + roots) * (1 + gamma(FORMULA)), spreads / (radii + TINY)
        slopes = ratios / (1 + ratios), ratios / (1 + ratios**2)
        rows = cells.weights, multipliers, spreads, radii, reaches, ratios, *slopes, cells.means
        self._table, self._blocks = np.vstack(rows), block_boxes(cells.means, reaches)
        # An optimal centre lies in the hull of the points.
        low, high = (cells.means - radii).min(axis=1), (cells.means + radii).max(axis=1)
        whole = np.concatenate([low, high, [np.inf]])[None]
        self._frontier = Frontier(whole, -whole[:, -1], _MOST_BOXES)
        self._power, self._work_per_box = power, 10.0 * len(cells)
        scatter = cells.scatters.sum() if power == 2 else 0.0
        self.multiplier_sum = float(cells.weights @ multipliers + scatter)
        # Every term of a box's bound is within a small multiple of one of these.
        self._rounding = gamma(LONG_SUM * max(power, 1)) * float(cells.weights @ reaches**power)
        self.reached, self.work = reached, 0
        self.found: list[Matrix] = []

    @property
    def ceiling(self) -> float:
        return max(-self._frontier.bound, 0.0) + self._rounding

    def narrow(self, source: Source, slack: float, work: float) -> Stop | None:
        """Spend about `work` on the boxes that may beat the best saving by more than `slack`."""
        frontier, limit = self._frontier, self.work + work
        while self.work < limit:
            level = self.reached + max(slack, self._rounding)
            frontier.prune(-level)
            if frontier.stop:
                break
            if (highest := -frontier.bounds.min()) < np.inf:  # the weakest boxes go first
                level = max(level, self.reached + 0.35 * (highest - self.reached))
            affordable = int((limit - self.work) / self._work_per_box) + 1
            frontier.branch(partial(self._split, source, level), affordable, -level)
        return frontier.stop

    def _split(
        self, source: Source, enough: float, chosen: Matrix, _: Floats
    ) -> tuple[Matrix, Floats]:
        count = int(min(len(chosen) * self._work_per_box / _WORK_PER_THREAD + 1, len(chosen), 8))
        batches = [chosen[start::count] for start in range(count)]
        step = partial(split_boxes, self._table, self._blocks, power=self._power, enough=enough)
        pieces, centers, works = zip(*source.each(step, batches), strict=True)
        self.found.extend(centers)
        self.reached = max(self.reached, *(found[:, -1].max() for found in centers))
        self.work += sum(works) + 10_000 + 4 * len(self._frontier.bounds)
        self._work_per_box = sum(works) / len(chosen)
        boxes = np.vstack(pieces)
        return boxes, -boxes[:, -1]
