"""Xiao's Algorithm 2: independent draws with replacement, each weighted S / (m · s(p))."""

from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Rows
from corefit.engine.core.sampling import new_seed
from corefit.engine.core.source import Chunk, Column, Sample, Source


def draw_independently(
    source: Source, bounds: Column | None, size: int, rng: np.random.Generator
) -> Sample:
    """Draw by the sensitivity `bounds`, or by weight without them. Repeats become one point."""
    masses = np.array(source.map(partial(_mass, bounds)))
    counts = rng.multinomial(size, masses / masses.sum())
    step = partial(_draw_chunk, bounds, counts, masses.sum() / size, new_seed(rng))
    return Sample.join(source.map(step))


def _importance(bounds: Column | None, chunk: Chunk) -> Floats:
    return chunk.weights if bounds is None else bounds.of(chunk)


def _mass(bounds: Column | None, chunk: Chunk) -> float:
    return float(_importance(bounds, chunk).sum())


def _draw_chunk(
    bounds: Column | None, counts: Rows, unit: float, seed: int, chunk: Chunk
) -> Sample:
    importance, count = _importance(bounds, chunk), counts[chunk.index]
    if not count:
        return chunk.take(np.empty(0, np.int64))
    drawn = chunk.rng(seed).choice(len(importance), count, p=importance / importance.sum())
    rows, repeats = np.unique(drawn, return_counts=True)
    sample = chunk.take(rows)
    return sample.weighted(sample.weights / importance[rows] * unit * repeats)
