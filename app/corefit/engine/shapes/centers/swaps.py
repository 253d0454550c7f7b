"""Seed centres on a sample in memory, and swap them until that stops paying."""

import numpy as np

from corefit.engine.arrays import Floats
from corefit.engine.core.fit import Shape
from corefit.engine.core.sampling import new_seed
from corefit.engine.core.source import Sample, Source
from corefit.engine.core.work import pass_work
from corefit.engine.interruption import checkpoint, stop_flag
from corefit.engine.kernels.center_search import search_centers

LEAST_PATIENCE = 3  # failed swaps in a row, however dear they are
_CHAINS = 2  # fixed, so that the thread count cannot change the result


def rough_centers(sample: Sample, k: int, power: float, rng: np.random.Generator) -> Shape:
    """Seed k centres by cost, and take a few of Lloyd's steps."""
    return swapped_centers(sample, k, power, 0, 0.03, rng)


def swapped_centers(
    sample: Sample, k: int, power: float, patience: int, tolerance: float, rng: np.random.Generator
) -> Shape:
    """Run one chain of swaps from fresh seeds."""
    return local_search(
        sample, _first_center(sample, rng), k, power, tolerance, patience, new_seed(rng)
    )[0]


def local_search(
    sample: Sample,
    start: Shape,
    k: int,
    power: float,
    tolerance: float,
    patience: int = 0,
    seed: int = 0,
) -> tuple[Shape, float]:
    """Run `search_centers`, which may take long, so that it ends if the work is abandoned."""
    found = search_centers(
        sample.points, sample.weights, start, k, power, patience, tolerance, seed, stop_flag()
    )
    checkpoint()
    return found


def search(
    source: Source,
    sample: Sample,
    k: int,
    power: float,
    patience: int,
    tolerance: float,
    rng: np.random.Generator,
    start: Shape | None = None,
) -> Shape:
    """Run independent chains of centre swaps on the source's threads, and keep the best."""

    def chain(own: tuple[Shape, int]) -> tuple[Shape, float]:
        return local_search(sample, own[0], k, power, tolerance, patience, own[1])

    starts = [
        (_first_center(sample, rng) if start is None else start, new_seed(rng))
        for _ in range(_CHAINS)
    ]
    return min(source.each(chain, starts), key=lambda found: found[1])[0]


def patience_for(sample: Sample, k: int, power: float, work: float) -> int:
    """How many failed swaps in a row `work` pays for, at about ten passes each."""
    affordable = work / (20 * pass_work(len(sample), k, sample.points.shape[1]))
    is_convex = k == 1 and power >= 1
    return 0 if is_convex else int(np.clip(affordable, LEAST_PATIENCE, 6 * k))


def _first_center(sample: Sample, rng: np.random.Generator) -> Shape:
    reached: Floats = np.cumsum(sample.weights)
    row = min(int(np.searchsorted(reached, rng.random() * reached[-1])), len(sample) - 1)
    return sample.points[row : row + 1]
