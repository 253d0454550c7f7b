"""Passes over compressed sparse rows. A dense operand has a row for each of their columns."""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Out, Points, Rows
from corefit.engine.kernels.compiler import helper, kernel


@helper
def _row_times(
    starts: Rows, columns: Labels, values: Floats, i: int, dense: Points, out: Points
) -> None:
    for lane in range(len(out)):
        out[lane] = 0
    for at in range(starts[i], starts[i + 1]):
        row, value = dense[columns[at]], out.dtype.type(values[at])
        for lane in range(len(out)):
            out[lane] += value * row[lane]


@kernel
def gram_times(
    starts: Rows, columns: Labels, values: Floats, weights: Floats, dense: Points
) -> Points:
    """Return Σ weight · p · (pᵀ dense) over the rows p."""
    found, along = np.zeros(dense.shape, dense.dtype), np.empty(dense.shape[1], dense.dtype)
    for i in range(len(weights)):
        _row_times(starts, columns, values, i, dense, along)
        for at in range(starts[i], starts[i + 1]):
            row, value = found[columns[at]], along.dtype.type(weights[i] * values[at])
            for lane in range(len(along)):
                row[lane] += value * along[lane]
    return found


@kernel
def gram_square(
    starts: Rows,
    columns: Labels,
    values: Floats,
    weights: Floats,
    column_starts: Rows,
    rows: Labels,
    column_values: Floats,
    chosen: Rows,
) -> float:
    """Add up the squares of some columns of Σ weight · p·pᵀ, given the matrix by columns too."""
    d = len(column_starts) - 1
    sums, seen_by, touched, square = np.zeros(d), np.full(d, -1), np.empty(d, np.int32), 0.0
    for column in chosen:
        count = 0
        for entry in range(column_starts[column], column_starts[column + 1]):
            i = rows[entry]
            factor = weights[i] * column_values[entry]
            for at in range(starts[i], starts[i + 1]):
                other = columns[at]
                if seen_by[other] != column:
                    seen_by[other], sums[other], touched[count] = column, 0.0, other
                    count += 1
                sums[other] += factor * values[at]
        for other in touched[:count]:
            square += sums[other] ** 2
    return square


@kernel
def nearest_columns(
    starts: Rows, columns: Labels, values: Floats, centers: Matrix, squares: Floats
) -> tuple[Labels, Floats]:
    """Return each row's nearest column of `centers`, and |c|² − 2p·c for that one."""
    n = len(starts) - 1
    labels, scores, products = np.zeros(n, np.int32), np.full(n, np.inf), np.empty(len(squares))
    for i in range(n):
        _row_times(starts, columns, values, i, centers, products)
        best, least = 0, np.inf
        for center in range(len(squares)):
            score = squares[center] - 2 * products[center]
            if score < least:
                best, least = center, score
        labels[i], scores[i] = best, least
    return labels, scores


@kernel
def hartigan_sweep(
    starts: Rows,
    columns: Labels,
    values: Floats,
    weights: Floats,
    order: Rows,
    is_spherical: bool,
    labels: Out[Labels],
    sums: Out[Points],
    tallies: Out[Matrix],
) -> float:
    """Move each row in turn to the cluster whose sum of squares it raises least. Returns the gain.

    A row with the label −1 has no cluster yet. `sums` has a column for each cluster, and `tallies`
    has their weights, counts and squared lengths. A spherical cluster's centre has length 1.
    """
    k, gain = sums.shape[1], 0.0
    masses, counts, norms = tallies[0], tallies[1], tallies[2]
    products, rises = np.empty(k, sums.dtype), np.empty(k)
    for i in order:
        weight, old, square = weights[i], labels[i], 0.0
        if old >= 0 and counts[old] == 1:
            continue
        for at in range(starts[i], starts[i + 1]):
            square += values[at] ** 2
        _row_times(starts, columns, values, i, sums, products)
        if old >= 0:
            norms[old] = max(norms[old] + weight * (weight * square - 2 * products[old]), 0.0)
            products[old] -= weight * square
            masses[old], counts[old] = max(masses[old] - weight, 1e-9 * weight), counts[old] - 1
        if is_spherical:
            for center in range(k):
                more = weight * (weight * square + 2 * products[center])
                rises[center] = (
                    -2
                    * more
                    / (np.sqrt(max(norms[center] + more, 0.0)) + np.sqrt(norms[center]) + 1e-300)
                )
        else:
            for center in range(k):
                mass = masses[center]
                scaled = mass * (mass * square - 2 * products[center]) + norms[center]
                rises[center] = weight * scaled / (mass * (mass + weight) + 1e-300)
        new = max(old, 0)
        least = rises[new]
        for center in range(k):
            if rises[center] < least:
                new, least = center, rises[center]
        norms[new] = max(norms[new] + weight * (weight * square + 2 * products[new]), 0.0)
        masses[new], counts[new], labels[i] = masses[new] + weight, counts[new] + 1, new
        if new != old:
            gain += rises[old] - least if old >= 0 else np.inf
            for at in range(starts[i], starts[i + 1]):
                sums[columns[at], new] += weight * values[at]
                if old >= 0:
                    sums[columns[at], old] -= weight * values[at]
    return gain
