"""The bounding box of a chunk."""

import numpy as np

from corefit.engine.arrays import Floats, Points
from corefit.engine.kernels.compiler import kernel


@kernel
def bounding_box(points: Points) -> tuple[Floats, Floats]:
    """Return each column's least and greatest value. Needs at least one row."""
    n, d = points.shape
    # Several rows side by side make one long row, which vectorizes even when d is 2.
    width = d * min(n, max(1, 256 // d))
    flat = points.reshape(n * d)
    low, high = np.empty(width), np.empty(width)
    for lane in range(width):
        low[lane] = high[lane] = flat[lane]
    for start in range(width, n * d, width):
        row = flat[start : start + width]
        for lane in range(len(row)):
            value = np.float64(row[lane])
            low[lane] = value if value < low[lane] else low[lane]
            high[lane] = value if value > high[lane] else high[lane]
    for lane in range(d, width):
        low[lane % d] = min(low[lane % d], low[lane])
        high[lane % d] = max(high[lane % d], high[lane])
    return low[:d], high[:d]
