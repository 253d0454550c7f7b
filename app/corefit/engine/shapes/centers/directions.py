"""The θ-grid: an L∞ coreset for one centre in low dimension (McGregor 2012).

If every direction is within θ of one in the grid, the extreme points along the grid's
directions reach at least cos θ of the way to the farthest point from any centre. Extremes of
extremes are the extremes of the whole, so merging adds no error.
"""

import math
from functools import lru_cache, partial
from itertools import product

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import Error, Target
from corefit.engine.kernels.extremes import extreme_rows
from corefit.engine.rounding import gamma


def grid_steps(d: int, target: Target, most: int) -> int | None:
    """Return the steps along a cube's face for the target, or None beyond `most` directions.

    Directions pass through the centres of the faces' cells. A cell's half diagonal is
    √(d − 1) / steps, at a distance of at least 1, so that bounds sin θ.
    """
    if d == 1:
        return 1 if (target.size or 2) >= 2 else None
    if target.epsilon is not None:
        sine = math.sqrt(target.epsilon * (2 - target.epsilon)) * (1 - 1e-6)
        steps = math.ceil(math.sqrt(d - 1) / sine)
        return steps if 2 * d * steps ** (d - 1) <= most else None
    assert target.size is not None
    steps = int((min(target.size, most) / (2 * d)) ** (1 / (d - 1)))
    return steps if steps**2 > d - 1 else None


def grid_error(d: int, steps: int) -> Error:
    """Return 1 − cos θ, with room for the rounding of the dot products."""
    return Error(1 - math.sqrt(1 - (d - 1) / steps**2) + gamma(64 * d), is_proved=True)


def grid_extremes(source: Source, steps: int) -> Sample:
    """Return the extreme points along the grid's directions, in one pass."""
    step = partial(_extremes, source.extent.middle, _grid(source.d, steps))
    found = Sample.join(source.map(step))
    return found[step(Chunk(0, 0, found.points, found.weights)).rows]


@lru_cache(maxsize=16)
def _grid(d: int, steps: int) -> Matrix:
    face = np.array(list(product((2 * np.arange(steps) + 1) / steps - 1, repeat=d - 1)))
    faces = np.vstack([np.insert(face, axis, side, 1) for axis in range(d) for side in (-1, 1)])
    return np.ascontiguousarray(faces.T / np.linalg.norm(faces, axis=1))


def _extremes(origin: Floats, axes: Matrix, chunk: Chunk) -> Sample:
    rows = np.unique(extreme_rows(chunk.points, chunk.weights, origin, axes))
    return chunk.take(rows[rows >= 0])
