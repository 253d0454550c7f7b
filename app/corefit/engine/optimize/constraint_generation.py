"""Constraint generation for the largest distance, also called the exchange method.

Few points hold such an optimum in place. So solve for a few witnesses, scan all the points for
those that the answer leaves out, add them, and repeat (Elzinga and Hearn 1972; Clarkson 1995).
A bound for the witnesses is a bound for all the points.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Bound, Fit, Shape, Solution, Stop
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.tally import tally
from corefit.engine.kernels.worst import worst_rows

_Trial = TypeVar("_Trial")
_Solution = TypeVar("_Solution", bound=Solution)

Scan = Callable[[Shape], tuple[Fit, Sample]]


def generate_constraints(
    witnesses: Sample,
    solve: Callable[[Sample, _Trial | None], tuple[_Trial, Bound]],
    scan: Callable[[_Trial], tuple[_Solution, Sample]],
    resolution: float = 0.0,
    rounds: int = 100,
) -> Iterator[_Solution]:
    """Yield the best solution and bound so far after each scan.

    `solve` takes the witnesses and its last trial, if any. Its bound must hold for the witnesses
    over all shapes, so a local solver gives NO_BOUND. `scan` costs a trial on all the points, and
    returns some that it leaves out, the farthest included. The loop has converged when there is no
    new one, or when the bound meets the cost within `resolution`.
    """
    best: _Solution | None = None
    trial = None
    for left in reversed(range(rounds)):
        trial, bound = solve(witnesses, trial)
        found, violators = scan(trial)
        best = (found if best is None else best.or_better(found)).bounded(bound)
        known = np.sort(witnesses.rows)  # several times quicker than np.isin
        new = violators[
            known.take(known.searchsorted(violators.rows), mode="clip") != violators.rows
        ]
        if not len(new) or best.cost - best.lower.value <= resolution:
            yield best
            return
        yield best if left else replace(best, stop=Stop.OUT_OF_WORK)
        witnesses = Sample.join([witnesses, new])


def last(solutions: Iterator[_Solution]) -> _Solution:
    """Run a search to its end."""
    *_, solution = solutions
    return solution


def scan_farthest(source: Source, family: Family, count: int, shape: Shape) -> tuple[Fit, Sample]:
    """Cost a shape in one pass, and return up to `count` far points for each of its parts.

    They come from different stretches of the input, so they are seldom neighbours on a trace.
    `partial(scan_farthest, source, family, count)` is a `Scan`.
    """
    stretches = -(-2 * count // source.chunk_count)
    step = partial(_scan_chunk, family=family, shape=shape, stretches=stretches)
    tallies, samples, labels, distances = zip(*source.map(step), strict=True)
    parts = np.concatenate(labels)
    order = np.lexsort((-np.concatenate(distances), parts))
    ranks = np.arange(len(order)) - np.searchsorted(parts[order], parts[order])
    return family.fit_from(shape, list(tallies)), Sample.join(samples)[order[ranks < count]]


def _scan_chunk(
    chunk: Chunk, family: Family, shape: Shape, stretches: int
) -> tuple[Matrix, Sample, Labels, Floats]:
    labels, distances = family.nearest(chunk.points, shape)
    rows = worst_rows(labels, distances, chunk.weights, family.parts, stretches)
    totals = tally(labels, distances, chunk.weights, family.parts, 1.0, True)
    return totals, chunk.take(rows), labels[rows], distances[rows]
