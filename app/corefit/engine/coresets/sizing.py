"""Turn an epsilon into a size by measuring, since the theory's constants are unknown."""

from abc import ABC, abstractmethod
from dataclasses import replace

from corefit.engine.core.source import Sample
from corefit.engine.coresets.coreset import MOST_POINTS, Error, Target

_MOST_TRIES = 12  # before the largest size is tried
_SPARE_MARGIN = 1.5  # see `_cautious`
_SMALL_ERROR_MARGIN = 4
_SMALL_ERROR_SHARE = 0.05  # of epsilon


class Construction(ABC):
    """A way to make coresets of any size, and to tell their error."""

    decay: float  # the error falls about as size^-decay
    aim = 0.85  # of epsilon, so that most first tries pass

    @abstractmethod
    def build(self, size: int) -> Sample:
        """Make a fresh coreset of at most `size` points."""

    @abstractmethod
    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        """Tell the error of the coreset built last. A probe may be a quicker guess."""


def meet(
    construction: Construction, target: Target, first_size: int, count: int, most: int = MOST_POINTS
) -> tuple[Sample, Error] | None:
    """Return a coreset for the target, or None if it takes about all of the `count` points.

    A probe picks the size, and the error comes from a fresh audit. If a coreset of `most`
    points misses epsilon, it is returned with the error that it has.
    """
    if target.epsilon is None:
        assert target.size is not None
        if target.size >= count:
            return None
        coreset = construction.build(target.size)
        return coreset, construction.error_of(coreset, target.is_quick)
    size, tries = (first_size, 0) if first_size < most else (most, 1)
    while size < 0.7 * count:
        coreset = construction.build(size)
        error = construction.error_of(coreset, is_probe=tries == 0)
        if tries == 0 and -0.35 < error.value / target.epsilon - construction.aim < 0.05:
            error, tries = construction.error_of(coreset), 1
        if tries and (error.value <= target.epsilon or size == most):
            return coreset, _cautious(error, target.epsilon)
        growth = min(error.value / (construction.aim * target.epsilon), 1e6) ** (
            1 / construction.decay
        )
        # One audit is noisy, so a small miss moves the size less than it seems to call for.
        growth = growth * 0.85 if growth > 1.3 else growth
        # A small probe's error often falls faster than `decay` says, and overshooting is dear.
        growth = min(max(growth, 1.1 + 0.1 * tries), 16) if tries else min(max(growth, 0.4), 5)
        tries += 1
        size = most if tries > _MOST_TRIES else min(int(size * growth) + 1, most)
    return None


def _cautious(error: Error, epsilon: float) -> Error:
    """Widen a measured error's margin where epsilon leaves room, which costs no points."""
    most = 0.99 * epsilon  # so that a caller's own rounding still finds it within epsilon
    if error.is_proved or error.value >= most:
        return error
    # So small an error comes from a few boundaries between parts, which a search easily misses.
    widened_if_small = min(_SMALL_ERROR_MARGIN * error.value, _SMALL_ERROR_SHARE * epsilon)
    return replace(error, value=min(max(_SPARE_MARGIN * error.value, widened_if_small), most))
