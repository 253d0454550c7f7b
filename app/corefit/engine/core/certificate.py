"""The last check of every answer: its exact cost, a bound that does not exceed it, and the gap."""

import warnings
from dataclasses import dataclass, replace

from corefit.engine.core.exact import PRECISION, exactly, lies_on, rounding_share
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Fit
from corefit.engine.core.source import Source
from corefit.engine.rounding import LONG_SUM, gamma
from corefit.errors import BoundDisproved

_ROUNDING_GAP = gamma(
    LONG_SUM
)  # what the bounds themselves set aside for the rounding of long sums


@dataclass(frozen=True)
class Certificate:
    """`disproved` names the method of a bound that exceeded the cost, and so was dropped."""

    fit: Fit
    gap: float
    disproved: str | None = None


def certify(source: Source, family: Family, fit: Fit) -> Certificate:
    """Make a fit's cost exact, and check its bound."""
    return reconciled(source, family, exactly(source, family, fit))


def reconciled(source: Source, family: Family, fit: Fit) -> Certificate:
    """Check the bound of a fit whose cost is exact, or is an upper bound from a summary."""
    lower = fit.lower
    if is_disproved(lower.value, fit.cost, lower.method):
        fit = replace(fit, lower=NO_BOUND)
        return Certificate(fit, gap_of(source, family, fit), lower.method)
    fit = replace(fit, lower=replace(lower, value=min(lower.value, fit.cost)))
    return Certificate(fit, gap_of(source, family, fit))


def is_disproved(lower: float, upper: float, method: str, rounding: float = 0.0) -> bool:
    """Whether a bound exceeds a real shape's cost by more than that cost's own error.

    That can only be a fault in the bound, so it also warns, which the tests make an error.
    """
    if lower <= upper * (1 + PRECISION) + rounding:
        return False
    detail = f"the bound {lower:.12g} from {method} exceeds a shape's cost of {upper:.12g}"
    warnings.warn(detail, BoundDisproved, stacklevel=2)
    return True


def gap_of(source: Source, family: Family, fit: Fit) -> float:
    """Return (upper − lower) / upper, or 0 where the points' own rounding explains it."""
    upper, lower = fit.cost, fit.lower.value
    if upper - lower <= _ROUNDING_GAP * upper:
        return 0.0
    gap = (upper - lower) / upper
    if not _may_be_rounding(source, family, upper, lower):
        return gap
    return 0.0 if gap <= rounding_share(source, family, fit.shape) + _ROUNDING_GAP else gap


def is_perfect(source: Source, family: Family, fit: Fit) -> bool:
    """Whether every point lies on the shape, as far as its own rounding can tell."""
    return _may_be_rounding(source, family, fit.cost, 0.0) and lies_on(source, family, fit.shape)


def _may_be_rounding(source: Source, family: Family, upper: float, lower: float) -> bool:
    """Whether moving every point by the coarsest resolution could close the gap. Takes no pass.

    From power 1 up this is Minkowski's inequality, and below it the triangle inequality.
    """
    objective, extent = family.objective, source.extent
    weight, root = 1.0 if objective.is_max else extent.weight, max(objective.power, 1)
    high, low = ((value / weight) ** (1 / root) for value in (upper, lower))
    return bool(high - low <= 2 * extent.coarsest_resolution ** (objective.power / root))
