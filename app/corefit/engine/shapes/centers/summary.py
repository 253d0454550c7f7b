"""Rows drawn by their importance to some centres. Their points stay in the source until needed."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Rows
from corefit.engine.core.fit import Shape
from corefit.engine.core.sampling import draws, new_seed, spread_rows, spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.core.work import pass_work
from corefit.engine.kernels.nearest import assign_points, nearest_centers
from corefit.engine.kernels.sampling import seeding_rates
from corefit.engine.shapes.centers.lloyd import for_centers

_LEAST_THREAD_WORK = 2e5
_LEAST_PER_CHUNK = 64  # draws
_PIECE_VALUES, _PIECE_PER_CENTER = 1 << 20, 8  # a piece that is fetched at once has the larger


@dataclass(frozen=True)
class Summary:
    source: Source
    rows: Rows
    weights: Floats

    @staticmethod
    def of(
        source: Source, centers: Shape, power: float, size: int, rng: np.random.Generator
    ) -> "Summary":
        """Draw in a single pass, with each chunk standing for itself. A small input stays whole."""
        view = for_centers(source, len(centers))
        share = max(size / view.chunk_count, _LEAST_PER_CHUNK)
        step = partial(_draw, centers=centers, power=power, size=share, seed=new_seed(rng))
        rows, weights = zip(
            *view.map(_every_row if source.extent.count <= size else step), strict=True
        )
        return Summary(source, np.concatenate(rows), np.concatenate(weights))

    @staticmethod
    def by_weight(source: Source, size: int, rng: np.random.Generator) -> "Summary":
        """Draw as `spread_sample` does, which takes no pass unless there are weights."""
        if source.is_weighted or source.n <= size:
            sample = spread_sample(source, size, rng)
            return Summary(source, sample.rows, sample.weights)
        rows, widths = spread_rows(source.n, size, rng)
        return Summary(source, rows, widths.astype(float))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Rows | slice) -> "Summary":
        return replace(self, rows=self.rows[chosen], weights=self.weights[chosen])

    @property
    def is_whole(self) -> bool:
        return len(self) == self.source.extent.count

    def shuffled(self, rng: np.random.Generator) -> "Summary":
        return self[rng.permutation(len(self))]

    def sample(self) -> Sample:
        return self.source.take(self.rows).weighted(self.weights)

    def assigned(self, centers: Shape, power: float) -> tuple[Labels, Floats, Matrix, Matrix]:
        """Run `assign_points` on the source's threads, a piece at a time."""
        size = max(_PIECE_VALUES // self.source.d, _PIECE_PER_CENTER * len(centers))
        is_worth_threads = pass_work(len(self), len(centers), self.source.d) > _LEAST_THREAD_WORK
        count = 2 * max(round(len(self) / (2 * size)), 1) if is_worth_threads else 1

        def assign(index: int) -> tuple[Labels, Floats, Matrix, Matrix]:
            piece = self[index * len(self) // count : (index + 1) * len(self) // count]
            return assign_points(self.source.points_at(piece.rows), piece.weights, centers, power)

        labels, squares, totals, sums = zip(*self.source.each(assign, range(count)), strict=True)
        for more in sums[1:]:
            np.add(sums[0], more, out=sums[0])
        return (
            np.concatenate(labels),
            np.concatenate(squares),
            np.sum(totals, axis=0),
            sums[0],
        )


def _every_row(chunk: Chunk) -> tuple[Rows, Floats]:
    rows = np.flatnonzero(chunk.weights)
    return chunk.start + rows, chunk.weights[rows]


def _draw(
    chunk: Chunk, centers: Shape, power: float, size: float, seed: int
) -> tuple[Rows, Floats]:
    labels, squares = nearest_centers(chunk.points, centers)
    rates = seeding_rates(labels, squares, chunk.weights, len(centers), power, size)
    rows, factors = draws(rates, 1.0, chunk.rng(seed))
    return chunk.start + rows, chunk.weights[rows] * factors
