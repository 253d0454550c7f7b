"""Passes that read the same whether the points are a sample in memory or a whole source."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.worst import stretch_extremes

_Result = TypeVar("_Result")

Data = Sample | Source
Deviations = Callable[[Matrix], Floats]

_STRETCHES = 256  # of rows; their extremes are seldom neighbours on a trace
_LEAST_STRETCH = 128  # rows; shorter ones do not fill the vectorized loops


def passed(data: Data, step: Callable[..., _Result], *arguments: Any) -> list[_Result]:
    """Call `step(points, weights, *arguments)` on the points of positive weight, in pieces."""
    if isinstance(data, Sample):
        return [step(data.points, data.weights, *arguments)]
    return data.map(partial(_pass_chunk, step, arguments, data.extent.count < data.n))


def weight_of(data: Data) -> float:
    return float(data.weights.sum()) if isinstance(data, Sample) else data.extent.weight


def additions(data: Data, block: int) -> int:
    """Count the additions in a row, where a pass sums points by blocks, and blocks by chunks."""
    n, chunks = (len(data), 1) if isinstance(data, Sample) else (data.chunk_rows, data.chunk_count)
    return min(n, block) + n // block + chunks


@dataclass(frozen=True)
class Extremes:
    """The highest and lowest points of positive weight, in each of many stretches of rows."""

    rows: Rows
    deviations: Floats


def scan_deviations(source: Source, deviations: Deviations) -> tuple[Extremes, float]:
    """Measure every point in one pass. Also returns Σ deviation² over all rows."""
    parts = source.map(partial(_scan_chunk, deviations, stretch_for(source)))
    rows, found, squares = zip(*parts, strict=True)
    return Extremes(np.concatenate(rows), np.concatenate(found)), sum(squares)


def stretch_for(source: Source) -> int:
    return max(-(-source.n // _STRETCHES), _LEAST_STRETCH)


def _scan_chunk(deviations: Deviations, stretch: int, chunk: Chunk) -> tuple[Rows, Floats, float]:
    found = deviations(chunk.points.astype(np.float64, copy=False))
    rows, squares = stretch_extremes(found, chunk.weights, stretch)
    return chunk.start + rows, found[rows], squares


def _pass_chunk(
    step: Callable[..., _Result], arguments: tuple[Any, ...], has_zeros: bool, chunk: Chunk
) -> _Result:
    points, weights = chunk.points, chunk.weights
    if has_zeros:
        points, weights = points[weights > 0], weights[weights > 0]
    return step(points.astype(np.float64, copy=False), weights, *arguments)
