"""The most that one line in 2-D, or one plane in 3-D, can save on points with multipliers."""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import kernel
from corefit.engine.rounding import SMALL_SQUARE

_TILE = 512  # points, which stay in the fastest cache

# The columns of the sums: the quadratic's coefficients, and the saving at the box's middle.
CONSTANT, LINEAR, QUADRATIC, SAVING = 0, slice(1, 4), [[4, 5, 7], [5, 6, 8], [7, 8, 9]], 10


@kernel
def chord_sums(
    columns: Matrix, weights: Floats, multipliers: Floats, boxes: Matrix, power: float
) -> Matrix:
    """Bound the saving in each box of planes z = a·x + b·y + c by a quadratic in their residual t.

    A box lists which row of `columns` is z, then the middle and the half widths of (a, b, c).
    Each point's saving, max(0, multiplier − distance^power), is at most a chord in t² for a power
    up to 2. With s the chords' slopes and t taken at the middle, the sums are the bound there,
    Σ s·t·v and the lower triangle of Σ s·v·vᵀ for v = (x, y, 1), and about the middle's saving.
    """
    d, n = columns.shape
    sums, zeros = np.zeros((len(boxes), 11)), np.zeros(_TILE)
    residuals, lows, highs = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    most, least, middle = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, n, _TILE):
        masses, own = weights[start : start + _TILE], multipliers[start : start + _TILE]
        count = len(masses)
        for index in range(len(boxes)):
            axis = int(boxes[index, 0])
            zs, xs = columns[axis, start:], columns[(axis + 1) % d, start:]
            ys = columns[(axis + 2) % d, start:] if d == 3 else zeros
            a, b, c = boxes[index, 1], boxes[index, 2], boxes[index, 3]
            da, db, dc = boxes[index, 4], boxes[index, 5], boxes[index, 6]
            shrink = (1 + (abs(a) + da) ** 2 + (abs(b) + db) ** 2) ** (-power / 2)
            for i in range(count):
                residuals[i] = zs[i] - a * xs[i] - b * ys[i] - c
                sway = da * abs(xs[i]) + db * abs(ys[i]) + dc + 1e-6 * abs(residuals[i])
                lows[i], highs[i] = max(abs(residuals[i]) - sway, 0.0), abs(residuals[i]) + sway
            if power == 2:
                for i in range(count):
                    most[i], least[i], middle[i] = lows[i] ** 2, highs[i] ** 2, residuals[i] ** 2
            elif power == 1:
                for i in range(count):
                    most[i], least[i], middle[i] = lows[i], highs[i], abs(residuals[i])
            else:
                for i in range(count):
                    most[i], least[i] = math.pow(lows[i], power), math.pow(highs[i], power)
                    middle[i] = math.pow(abs(residuals[i]), power)
            value = tx = ty = t1 = xx = xy = yy = x1 = y1 = ones = saving = 0.0
            plain = (1 + a * a + b * b) ** (-power / 2)
            for i in range(count):
                top = masses[i] * max(own[i] - shrink * most[i], 0.0)
                drop = top - masses[i] * max(own[i] - shrink * least[i], 0.0)
                slope = drop / (highs[i] ** 2 - lows[i] ** 2 + SMALL_SQUARE)
                t, x, y = residuals[i], xs[i], ys[i]
                value += top + slope * (lows[i] ** 2 - t * t)
                tx, ty, t1 = tx + slope * t * x, ty + slope * t * y, t1 + slope * t
                xx, xy, yy = xx + slope * x * x, xy + slope * x * y, yy + slope * y * y
                x1, y1, ones = x1 + slope * x, y1 + slope * y, ones + slope
                saving += masses[i] * max(own[i] - plain * middle[i], 0.0)
            for column, total in enumerate((value, tx, ty, t1, xx, xy, yy, x1, y1, ones, saving)):
                sums[index, column] += total
    return sums
