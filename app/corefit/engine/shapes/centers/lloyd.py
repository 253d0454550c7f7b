"""Cost centres on all the points, and step toward a local minimum of Σ weight · distance^power.

A step is Lloyd's for power 2, Weiszfeld's for power 1 and in general one of iteratively
reweighted least squares.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.center_search import lloyd_step
from corefit.engine.kernels.nearest import assign_points
from corefit.engine.kernels.tally import COST, COUNT, WEIGHT

_MOST_PASSES = 300  # as many as Lloyd's method is usually given


@dataclass(frozen=True)
class Pass:
    """What one pass over all the points says about some centres."""

    fit: Fit
    totals: Matrix
    residual_sums: Matrix


def polish(
    source: Source,
    centers: Shape,
    power: float,
    tolerance: float,
    passes: int = _MOST_PASSES,
    is_settled: bool = False,
) -> Pass:
    """Take Lloyd's steps on all the points until they promise less than `tolerance` of the cost.

    The first is taken whatever it promises, unless the centres are already settled on these points.
    """
    best = measure(source, centers, power)
    taken = np.zeros_like(centers)
    for step in range(passes):
        moves, gain = lloyd_step(best.totals, best.residual_sums, source.d, power)
        if gain <= (tolerance if step or is_settled else 1e-15) * best.fit.cost:
            break
        if power <= 2:  # stretched as in the search kernel
            moves[np.einsum("ij,ij->i", moves, taken) > 0] *= 1.8
        taken = moves
        for share in (1.0, 0.25):  # above power 2 a whole step can overshoot
            moved = measure(source, best.fit.shape + share * moves, power)
            if moved.fit.cost <= best.fit.cost or power == 2:
                break
        if moved.fit.cost > best.fit.cost:
            break
        best = moved
    return best


def measure(source: Source, centers: Shape, power: float) -> Pass:
    """Cost centres on all the points."""
    step = partial(_sum_chunk, centers=centers, power=power)
    parts = for_centers(source, len(centers)).map(step)
    totals, residual_sums = (reduce(np.add, sums) for sums in zip(*parts, strict=True))
    costs, weights = totals[:, COST].copy(), totals[:, WEIGHT].copy()
    counts = totals[:, COUNT].astype(np.int64)
    offset_sums = residual_sums[:, : source.d] if power == 2 else None
    fit = Fit(centers, costs, weights, counts, cost=float(costs.sum()), offset_sums=offset_sums)
    return Pass(fit, totals, residual_sums)


def for_centers(source: Source, k: int) -> Source:
    """View a source in chunks that are much larger than the centres, which each must lay out."""
    return source.in_blocks(max(source.chunk_rows, min(64 * k, -(-source.n // 2))))


def cost_on(sample: Sample, centers: Shape, power: float) -> float:
    """Cost centres on a sample."""
    return float(assign_points(sample.points, sample.weights, centers, power)[2][:, COST].sum())


def _sum_chunk(chunk: Chunk, centers: Shape, power: float) -> tuple[Matrix, Matrix]:
    return assign_points(chunk.points, chunk.weights, centers, power)[2:]
