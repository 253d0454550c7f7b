"""Lloyd's steps a block of points at a time, each block judged by centres that leave it out.

A point pulls its centre toward itself, and in high dimension that is enough to keep it in the wrong
cluster. Leaving it out frees it, as in Hartigan's method, and the centres move after every block.
So a few sweeps reach a lower cost than dozens of plain steps. For powers up to 2.
"""

from collections.abc import Sequence

import numpy as np

from corefit.engine.arrays import Matrix, Rows
from corefit.engine.core.fit import Shape
from corefit.engine.kernels.nearest import IRLS_WEIGHT, TOTALS
from corefit.engine.kernels.sweeps import exchange_sums, means_without
from corefit.engine.kernels.tally import COST, COUNT
from corefit.engine.rounding import EPS, TINY
from corefit.engine.shapes.centers.summary import Summary

_BLOCKS = 8
_INERTIA = 4  # points that hold a centre at its start, so that its first few cannot lead it astray
_FULL_FREEDOM = 30  # points; with as much freedom, a smaller cluster would lose them all


class Sweeps:
    """Each block's sums, as of its last visit. Points are dealt to the blocks at random."""

    def __init__(
        self, summary: Summary, centers: Shape, power: float, rng: np.random.Generator
    ) -> None:
        self.summary, self.power = summary, power
        self.labels, self.squares = np.zeros(len(summary), np.int32), np.zeros(len(summary))
        dealt = rng.integers(_BLOCKS, size=len(summary), dtype=np.int8)
        self._blocks = [np.flatnonzero(dealt == block) for block in range(_BLOCKS)]
        self._pieces = [summary[block] for block in self._blocks]
        self._anchors = centers.copy()  # sums are about these, which keeps their digits
        self._totals = np.zeros((_BLOCKS, len(centers), TOTALS))
        self._sums, self._sum = np.zeros((_BLOCKS, *centers.shape)), np.zeros(centers.shape)
        self._visits = 0

    @property
    def totals(self) -> Matrix:
        return np.asarray(self._totals.sum(axis=0))

    @property
    def cost(self) -> float:
        """About the summary's cost: a little more, since the centres have moved on."""
        return float(self._totals[..., COST].sum())

    def centers(self, block: int = 0, freedom: float = 0.0) -> Shape:
        """Return the means. A freedom of 1 leaves a block out, and more pushes away from it."""
        totals = self.totals
        own, whole, counts = (
            self._totals[block, :, IRLS_WEIGHT],
            totals[:, IRLS_WEIGHT],
            totals[:, COUNT],
        )
        left_out = np.minimum(
            freedom * np.minimum(counts / _FULL_FREEDOM, 1), whole / (2 * own + EPS * whole + TINY)
        )
        weights = whole - left_out * own
        if self._visits < _BLOCKS:
            weights *= 1 + _INERTIA / np.maximum(counts, 1)
        inverses = np.divide(1, weights, np.zeros(len(weights)), where=weights > 0)
        return means_without(self._anchors, self._sum, self._sums[block], left_out, inverses)

    def sweep(self, freedom: float) -> None:
        for index, block in enumerate(self._blocks):
            centers = self.centers(index, freedom)
            found = self._pieces[index].assigned(centers, self.power)
            self.labels[block], self.squares[block], totals, sums = found
            exchange_sums(
                sums, totals[:, IRLS_WEIGHT], centers, self._anchors, self._sums[index], self._sum
            )
            self._totals[index] = totals
            self._visits += 1

    def replace(self, parts: Rows, centers: Shape) -> None:
        """Put new centres in the place of some, and share their points among them."""
        is_replaced = np.isin(np.arange(len(self._anchors)), parts)
        for index, block in enumerate(self._blocks):
            own = block[is_replaced[self.labels[block]]]
            labels, self.squares[own], totals, sums = self.summary[own].assigned(
                centers, self.power
            )
            self.labels[own], self._totals[index, parts], self._sums[index, parts] = (
                parts[labels],
                totals,
                sums[:, : centers.shape[1]],
            )
        self._anchors[parts], self._sum[parts] = centers, self._sums[:, parts].sum(axis=0)


def swept(
    summary: Summary,
    centers: Shape,
    power: float,
    freedoms: Sequence[float],
    rng: np.random.Generator,
) -> Shape:
    """Sweep once with each freedom. The first has no earlier sums to leave out."""
    sweeps = Sweeps(summary, centers, power, rng)
    for freedom in freedoms:
        sweeps.sweep(freedom)
    return sweeps.centers()
