"""The two steps of Lloyd's method on sparse points: nearest centers, and cluster means.

Centers are a dense matrix of shape (d, k), with one column per center.
"""

import numpy as np
from scipy.sparse import csr_array

from corefit.engine.arrays import Floats, Labels, Matrix, Rows
from corefit.engine.kernels.sparse import nearest_columns
from corefit.engine.sparse.points import LEAST_EXPANDED, SparsePoints, squares_of

_BLOCK_VALUES = 1 << 21


def nearest(points: SparsePoints, centers: Matrix) -> tuple[Labels, Floats]:
    """Return each point's nearest centre and squared distance. `centers` has a column for each."""
    starts, columns, values = points.arrays
    lengths = np.einsum("ij,ij->j", centers, centers)

    def step(rows: slice) -> tuple[Labels, Floats]:
        return nearest_columns(
            starts[rows.start : rows.stop + 1], columns, values, centers, lengths
        )

    labels, squares = map(
        np.concatenate, zip(*points.each(step, points.pieces(points.n)), strict=True)
    )
    squares += points.squares
    near = np.flatnonzero(squares < LEAST_EXPANDED * (points.squares + lengths[labels]))
    if len(near):
        _measure_again(points, centers, lengths, near, labels, squares)
    return labels, np.maximum(squares, 0, out=squares)


def _measure_again(
    points: SparsePoints,
    centers: Matrix,
    lengths: Floats,
    near: Rows,
    labels: Labels,
    squares: Floats,
) -> None:
    """Subtract before squaring, from every centre that a point may be nearest to."""
    packed = csr_array(centers.T)
    width = max(int(np.diff(packed.indptr)[np.unique(labels[near])].max()), len(lengths))
    for some in np.array_split(near, 1 + len(near) * width // _BLOCK_VALUES):
        sizes = points.squares[some, None] + lengths
        scores = sizes - 2 * (points.matrix[some] @ centers)
        rows, parts = np.nonzero(scores <= scores.min(axis=1, keepdims=True) + 1e-12 * sizes)
        scores.fill(np.inf)
        scores[rows, parts] = squares_of(points.matrix[some[rows]] - packed[parts])
        labels[some], squares[some] = scores.argmin(axis=1), scores.min(axis=1)


def sums_by(points: SparsePoints, labels: Labels, weights: Floats, k: int) -> Matrix:
    """Return Σ weight · p for each label, in a column."""
    members = csr_array((weights, labels, np.arange(points.n + 1)), (points.n, k))
    return np.asarray((members.T.tocsr() @ points.matrix).T.toarray(order="C"))


def compute_means(points: SparsePoints, labels: Labels, weights: Floats, k: int) -> Matrix:
    """Return each cluster's weighted mean. That of an empty cluster is the origin."""
    means = sums_by(points, labels, weights, k)
    cluster_weights = np.bincount(labels, weights, k)
    means /= np.where(cluster_weights > 0, cluster_weights, 1)
    return means


def correct_means(points: SparsePoints, labels: Labels, weights: Floats, means: Matrix) -> None:
    """Add each cluster's mean residual to `means`, in place.

    The mean of equal values is then that value exactly, which a sum and a division do not give.
    """
    matrix = points.matrix
    entry_counts = np.diff(matrix.indptr)
    entry_labels = np.repeat(labels, entry_counts)
    entry_weights = np.repeat(weights, entry_counts)
    cells = np.ravel_multi_index((matrix.indices, entry_labels), means.shape)
    residuals = matrix.data - means.take(cells)
    residual_sums = np.bincount(cells, entry_weights * residuals, means.size).reshape(means.shape)
    stored_weights = np.bincount(cells, entry_weights, means.size).reshape(means.shape)
    # Both sums run in row order, so they are equal where every row of a cluster has an entry.
    cluster_weights = np.bincount(labels, weights, means.shape[1])
    residual_sums = residual_sums - (cluster_weights - stored_weights) * means
    means += residual_sums / np.where(cluster_weights > 0, cluster_weights, 1)
