"""Choose the sketch for a family, or say why no mergeable coreset will do."""

from corefit.engine.core.family import Family
from corefit.engine.coresets.coreset import Target
from corefit.engine.coresets.maxima import not_streamable
from corefit.engine.coresets.sums import LARGE_SHAPE
from corefit.engine.streaming.sketch import Sketch
from corefit.engine.streaming.tree import Tree

_GATHERED_POINTS, _GATHERED_VALUES = 100_000, 1 << 23  # at most 64 MB


def sketch_type(family: Family, target: Target) -> type[Sketch]:
    """Raises InvalidInput if the target cannot be kept however long the stream runs."""
    if not family.objective.is_max:
        return Tree
    if target.method != "auto":
        raise not_streamable('a uniform sample loses the farthest points; use the method "auto"')
    return family.coresets.maxima().sketch(target) or Tree


def points_to_gather(family: Family) -> int:
    """Say how many points small batches should wait for, to be reduced together.

    A large shape's audit is dear, and each level of its tree adds much to the error.
    """
    if family.objective.is_max or family.parts * family.d < LARGE_SHAPE:
        return 0
    return min(_GATHERED_POINTS, _GATHERED_VALUES // family.d)
