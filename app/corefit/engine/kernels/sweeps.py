"""The bookkeeping of `shapes/centers/sweeps.py`, in one reading of each array."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Out
from corefit.engine.kernels.compiler import kernel


@kernel
def means_without(
    anchors: Matrix, whole: Matrix, own: Matrix, shares: Floats, inverses: Floats
) -> Matrix:
    """Return anchor + (whole − share · own) · inverse, for each centre."""
    means = np.empty(anchors.shape)
    for center in range(len(means)):
        share, inverse = shares[center], inverses[center]
        for axis in range(anchors.shape[1]):
            rest = whole[center, axis] - share * own[center, axis]
            means[center, axis] = anchors[center, axis] + rest * inverse
    return means


@kernel
def exchange_sums(
    sums: Matrix,
    weights: Floats,
    centers: Matrix,
    anchors: Matrix,
    own: Out[Matrix],
    whole: Out[Matrix],
) -> None:
    """Take sums about the centres to be about the anchors, and put them in the place of `own`."""
    for center in range(len(own)):
        weight = weights[center]
        for axis in range(own.shape[1]):
            new = sums[center, axis] + weight * (centers[center, axis] - anchors[center, axis])
            whole[center, axis] += new - own[center, axis]
            own[center, axis] = new
