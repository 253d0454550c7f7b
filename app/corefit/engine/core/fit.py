"""What is minimized, and what a solver hands back."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.source import Extent

# A shape is one float64 array, in a layout that its family documents.
Shape = NDArray[np.float64]


@dataclass(frozen=True)
class Objective:
    """Σ weight · distance^power, or the largest distance among points of positive weight."""

    power: float = 2.0
    is_max: bool = False


SQUARES, MAX = Objective(), Objective(power=1.0, is_max=True)


class Stop(Enum):
    """Why a solver ended."""

    CONVERGED = auto()
    STALLED = auto()  # no step helps, although the solver's own test is not met
    OUT_OF_WORK = auto()  # more steps would still have helped


@dataclass(frozen=True)
class Bound:
    """No shape of the family costs less than `value` on all the points, rounding allowed for.

    For a max objective, `witness` may list input rows whose own optimum is at least `value`.
    """

    value: float
    method: str
    witness: Rows | None = None


NO_BOUND = Bound(0.0, "trivial")


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A cost on all the points, the best bound known, and why the search for it ended."""

    cost: float
    lower: Bound = NO_BOUND
    stop: Stop = Stop.CONVERGED

    def bounded(self, *bounds: Bound) -> Self:
        """Keep the best of the bounds, this solution's own included."""
        return replace(self, lower=max(*bounds, self.lower, key=lambda bound: bound.value))

    def or_better(self, other: Self) -> Self:
        """Keep the cheaper solution, this one of equals, with the better bound."""
        return other.bounded(self.lower) if other.cost < self.cost else self.bounded(other.lower)


@dataclass(frozen=True)
class Fit(Solution):
    """A shape, and for each of its parts the cost, weight and count of the nearest points."""

    shape: Shape
    part_costs: Floats
    part_weights: Floats
    part_counts: Rows  # of points with positive weight, within any cutoff
    variances: Floats | None = None  # along one flat's axes, where its fit came by them
    offset_sums: Matrix | None = None  # each centre's Σ weight · (point − centre), likewise

    @staticmethod
    def of_one_part(shape: Shape, cost: float, extent: Extent) -> "Fit":
        tally = np.array([cost]), np.array([extent.weight]), np.array([extent.count])
        return Fit(shape, *tally, cost=cost)
