"""All the points, gathered into small cells of known weight, mean, spread and radius."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points, Rows
from corefit.engine.core.scatter import main_axes
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.kernels.cells import add_to_leaves, find_leaves, grow_tree, project
from corefit.engine.kernels.multipliers import two_nearest
from corefit.engine.rounding import FORMULA, gamma

_BLOCK = 8192  # rows projected at once, which stay in the cache

Tree = tuple[Rows, Rows, Floats, Rows]


@dataclass(frozen=True)
class Frame:
    """Orthogonal axes of length `scale`. Projecting on them and unscaling grows no distance."""

    origin: Floats
    axes: Matrix
    scale: float

    @staticmethod
    def along(
        sample: Sample, most: int, scale: float, rng: np.random.Generator
    ) -> tuple["Frame", Floats]:
        """Follow a sample's main axes. Also return its mean square beyond the first 1, 2, … ."""
        shares = sample.weights / sample.weights.sum()
        origin = shares @ sample.points
        offsets = (sample.points - origin) * scale
        axes = main_axes(offsets, shares, most, rng)
        held = np.cumsum(shares @ np.square(offsets @ axes.T))
        return Frame(origin, axes * scale, scale), shares @ np.square(offsets).sum(axis=1) - held

    def first(self, count: int) -> "Frame":
        return Frame(self.origin, self.axes[:count], self.scale)

    def columns(self, points: Points) -> Matrix:
        return project(points, self.origin, self.axes)

    def rows(self, points: Points) -> Matrix:
        return self.columns(points).T.copy()


@dataclass(frozen=True)
class Cells:
    """Coordinates are the frame's, and `means` has a column for each cell."""

    tree: Tree
    means: Matrix
    weights: Floats
    scatters: Floats  # at most Σ weight · |point − mean|²
    spreads: Floats  # at least the standard deviation in any direction
    radii: Floats  # at least the distance from the mean to any point
    displacements: Floats  # all that is exact for points moved by at most this

    def __len__(self) -> int:
        return len(self.weights)

    def containing(self, columns: Matrix) -> Rows:
        return find_leaves(*self.tree, columns)


def gather(
    source: Source, frame: Frame, sample: Sample, most: int, centers: Matrix, trim: float
) -> Cells:
    """Cut up to `most` cells in a sample of the source, and fill them in one pass.

    An outlier that the sample missed would let its cell save more than any cluster, so a
    cell leaves out the points beyond `trim` times its own distance from the centres (columns).
    Leaving points out can only lower the optimum.
    """
    children, axes, cuts, numbers, anchors = grow_tree(
        frame.rows(sample.points), sample.weights, most
    )
    limits = trim**2 * (two_nearest(anchors.T, centers)[1][0] + 1)
    tree, d = (children, axes, cuts, numbers), len(frame.axes)
    blocks = source.in_blocks(max(source.chunk_rows, 16 * len(anchors)))
    parts = blocks.map(partial(_fill, frame, tree, anchors, limits))
    sums = np.ascontiguousarray(np.transpose(sum(parts)))
    farthest, weights = np.sqrt(np.max([part[:, 0] for part in parts], axis=0)), sums[1]
    # A cell's sums go point by point and then chunk by chunk, after a projection and a product.
    error = gamma(min(source.n, blocks.chunk_rows) + blocks.chunk_count + 4 * d + 16)
    sums = sums[2:] / np.where(weights > 0, weights, 1.0)
    shifts = sums[:d]
    rows, columns = np.tril_indices(d)
    covariances = sums[d:] - shifts[rows] * shifts[columns]
    variances = covariances[rows == columns]
    trace = variances.sum(axis=0)
    # A covariance is a difference of two moments, each off by `error` of the mean square.
    rounding_error = 4 * d * error * (trace + np.square(shifts).sum(axis=0))
    # The top eigenvalue is at most the mean plus √(d − 1) deviations (Wolkowicz and Styan 1980).
    deviations = np.square(variances - trace / d).sum(axis=0)
    deviations += 2 * np.square(covariances[rows != columns]).sum(axis=0)
    spreads = np.sqrt(np.maximum(trace / d + np.sqrt(deviations * (d - 1) / d) + rounding_error, 0))
    radii = np.maximum((farthest + np.linalg.norm(shifts, axis=0)) * (1 + gamma(FORMULA)), spreads)
    means = np.ascontiguousarray(anchors.T + shifts)
    lengths = np.linalg.norm(means, axis=0) + radii
    if d < source.d:  # the part that the projection drops also adds to its rounding
        lengths += source.extent.diagonal * frame.scale
    displacements = math.sqrt(d) * (error * farthest + gamma(source.d + 8) * lengths)
    return Cells(
        tree,
        means,
        weights,
        weights * np.maximum(trace - rounding_error, 0),
        spreads,
        radii,
        displacements,
    )


def _fill(frame: Frame, tree: Tree, anchors: Matrix, limits: Floats, chunk: Chunk) -> Matrix:
    d = len(frame.axes)
    sums = np.zeros((len(anchors), (d + 1) * (d + 2) // 2 + 1))
    for start in range(0, len(chunk.points), _BLOCK):
        columns = frame.columns(chunk.points[start : start + _BLOCK])
        weights = chunk.weights[start : start + _BLOCK]
        add_to_leaves(columns, weights, find_leaves(*tree, columns), anchors, limits, sums)
    return sums
