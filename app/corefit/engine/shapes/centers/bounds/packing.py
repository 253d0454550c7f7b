"""k + 1 input points that lie far apart, which no k centres can all be close to."""

from functools import partial

import numpy as np

from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.rounding import round_down

_UNDERFLOW = 1e-150  # the square of a shorter distance has lost digits


def separated_points(sample: Sample, count: int) -> tuple[Sample, float]:
    """Return `count` points and a distance that each pair exceeds, or fewer points and 0."""
    rows, spacings = farthest_first(sample.points, count)
    operations = sample.points.shape[1] + 8  # a sum of d squares, and a root
    distance = round_down(spacings[-1], operations) - _UNDERFLOW if len(rows) == count else 0.0
    return sample[rows], max(distance, 0.0)


def distinct_points(source: Source, count: int, rng: np.random.Generator) -> tuple[Sample, float]:
    """Like `separated_points` for a source, with their own weights. It seldom takes a pass."""
    apart, distance = separated_points(spread_sample(source, 256 + count, rng), count)
    if distance == 0:
        everywhere = Sample.join(source.map(partial(_distinct, count=count)))
        apart, distance = separated_points(everywhere, count)
    return source.take(apart.rows), distance


def _distinct(chunk: Chunk, count: int) -> Sample:
    positive = chunk.positive()
    return positive[farthest_first(positive.points, count)[0]]
