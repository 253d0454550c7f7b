"""A bound with a cutoff, from small groups of points that no one shape passes near.

Write a group's m points about the first as rows of X. A shape's deviations from them are about
X·b + N·θ, for a unit normal b and some θ, where N has the other terms of the shape's equation.
That is at least σ long, the least singular value of (X, s·N) for any s. So some point of each
group is about σ / √m away, and the groups' costs add up.
"""

from collections.abc import Callable, Iterator

import numpy as np

from corefit.engine.arrays import Cube, Floats
from corefit.engine.core.fit import Bound
from corefit.engine.core.source import Source
from corefit.engine.rounding import LEAST_COST, LONG_SUM, SMALL_LENGTH, gamma, round_down

# For each group of points, a distance that at least one of them has from any shape.
Misses = Callable[[Cube], Floats]

_BATCH_VALUES, _DEFAULT_BATCHES = 1 << 16, 12  # so that a default call takes about 50 ms
_WEIGHT_OF_TERMS = 30.0  # s, over the group's size


def group_bounds(
    source: Source,
    size: int,
    misses: Misses,
    power: float,
    cutoff: float,
    is_patient: bool,
    rng: np.random.Generator,
) -> Iterator[Bound]:
    """Each group has a point from each of `size` stretches of rows, since near rows are alike."""
    length, per_batch = source.n // size, max(_BATCH_VALUES // (size * max(source.d, size)), 1)
    count = length if is_patient else min(length, per_batch * _DEFAULT_BATCHES)
    turns = rng.integers(length + 1, size=size)

    def batch(first: int) -> float:
        places = np.arange(first, min(first + per_batch, count))[:, None] * length // count
        sample = source.take(((places + turns) % length + length * np.arange(size)).ravel())
        weights = sample.weights.reshape(-1, size).min(axis=1)
        groups = sample.points.reshape(len(weights), size, -1)[weights > 0]
        distances = np.minimum(misses(groups), cutoff) if len(groups) else np.empty(0)
        return float(weights[weights > 0] @ distances**power)

    value = round_down(sum(source.each(batch, range(0, count, per_batch))), LONG_SUM)
    if value > LEAST_COST:
        yield Bound(value, "groups")


def flat_misses(j: int, through_origin: bool, groups: Cube) -> Floats:
    """Distances from a j-flat are together at least as long as the (j + 1)th singular value."""
    if through_origin:
        return _singular(groups, j)
    local = groups - groups[:, :1]
    return _singular(local - local.mean(axis=1, keepdims=True), j)


def round_misses(is_cylinder: bool, groups: Cube) -> Floats:
    """For a sphere or a cylinder of radius r, take f = (distance from its middle² − r²) / 2r.

    Suppose that every point is within c of it. Then |f| ≤ |deviation|·(1 + c / 2r), and f has a
    slope of at least 1 − c / r at the first point. A group that is over t from every line has
    r ≥ t − c.
    """
    local = groups - groups[:, :1]
    sizes = np.abs(local).max(axis=(1, 2), keepdims=True) + SMALL_LENGTH
    unit = local / sizes
    rows, columns = np.triu_indices(groups.shape[2])
    squares = (
        unit[..., rows] * unit[..., columns]
        if is_cylinder
        else np.square(unit).sum(axis=2, keepdims=True)
    )
    others = _WEIGHT_OF_TERMS * np.concatenate([squares, np.ones_like(unit[..., :1])], axis=2)
    terms = np.concatenate([unit, others], axis=2)
    misses = _singular(terms, terms.shape[2] - 1) * sizes[:, 0, 0]
    thickness = flat_misses(1 if is_cylinder else 0, False, groups)
    # With c at most t / 4, r ≥ 3c, and the two factors lose under half.
    return np.asarray(np.minimum(misses / 2, thickness / 4))


def _singular(stack: Cube, index: int) -> Floats:
    """Return a singular value of each matrix over √(its rows), less what rounding could add."""
    values = np.linalg.svd(stack, compute_uv=False)
    error = gamma(16 * stack[0].size) * values[:, 0] + SMALL_LENGTH
    return np.asarray(np.maximum(values[:, index] - error, 0) / np.sqrt(stack.shape[1]))
