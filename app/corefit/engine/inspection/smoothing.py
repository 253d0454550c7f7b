"""The Gaussian filter by wavelength, for points scattered along a line or over a surface.

It keeps 2^−(cut-off / λ)² of a wave of length λ (ISO 16610-21 and -61). At each place it fits a
plane under the Gaussian weights, which is the plain filter among even points, and keeps slopes at
an edge or a hole. Scan lines that lie far apart are each filtered along their own length.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.inspection.waves import LEAST_POINTS_PER_UNDULATION
from corefit.engine.kernels.gaussian import local_planes

_SIGMA = math.sqrt(math.log(2) / 2) / math.pi  # of the weights, in cut-offs
_REACH = 4.0  # in sigmas; the weights beyond add up to under 0.04%
_CELLS_PER_CUTOFF = {1: 64, 2: 16}  # averaging in cells changes the wave at the cut-off by under 2%
_MOST_CELLS_ACROSS = 2.0**30


def low_pass(places: Matrix, values: Floats, cutoff: float) -> tuple[Floats, bool]:
    """Return the filtered values, and whether most points have enough neighbours to show a wave."""
    n, d = places.shape
    spots = np.zeros((n, 2))
    spots[:, 2 - d :] = (places - places.min(axis=0)) / (_SIGMA * cutoff)
    side = max(1 / (_SIGMA * _CELLS_PER_CUTOFF[d]), spots.max() / _MOST_CELLS_ACROSS)
    grid, reach = (spots / side).astype(np.int64), math.ceil(_REACH / side)
    row_length = int(grid[:, 1].max()) + 2 * reach + 1  # so no neighbourhood runs into the next row
    keys, cells, counts = np.unique(
        grid[:, 0] * row_length + grid[:, 1], return_inverse=True, return_counts=True
    )
    centres = np.column_stack([np.bincount(cells, axis) / counts for axis in spots.T])
    means = np.bincount(cells, values) / counts
    levels, slopes, crowds = local_planes(
        centres, means, counts.astype(np.float64), keys, row_length, reach
    )
    smooth = levels[cells] + np.einsum("ij,ij->i", slopes[cells], spots - centres[cells])
    needed = LEAST_POINTS_PER_UNDULATION * _SIGMA * math.sqrt(2 * math.pi)  # as on an even line
    return smooth, bool(np.median(crowds) >= needed)
