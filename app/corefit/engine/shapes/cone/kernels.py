"""Distances to a cone and their Jacobian.

In a point's own half plane, with ρ across the axis and z along it, the cone is the ray
ρ · cos − z · sin = distance that starts on the axis. The deviation is the left side less the right,
except behind the apex, where it is the distance to the apex.
"""

import math

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import helper, kernel, ordered_kernel
from corefit.engine.kernels.residuals import ZERO, Sum, normalized, plus_product, two_sum
from corefit.engine.rounding import TINY


@kernel
def cone_expansion(
    points: Matrix, center: Floats, frame: Matrix, sine: float, cosine: float, distance: float
) -> Matrix:
    """Return a column for each point: the Jacobian for the parameters of `ConePose`, then r."""
    out, flat, apex = np.empty((7, len(points))), points.ravel(), -distance / sine
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz), (cx, cy, cz) = frame[0], frame[1], frame[2], center
    for i in range(len(points)):
        a, b, c = flat[3 * i] - cx, flat[3 * i + 1] - cy, flat[3 * i + 2] - cz
        x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
        rho = math.sqrt(x * x + y * y)
        # The unit normal is (outward, −back) in (ρ, z), and `turn` is the lever for the angle.
        outward, back, deviation = cosine, sine, rho * cosine - z * sine - distance
        turn, growth = -rho * sine - z * cosine, -1.0
        if rho * sine + (z - apex) * cosine < 0:
            deviation = math.sqrt(rho * rho + (z - apex) ** 2)
            outward, back = rho / deviation, (apex - z) / deviation
            turn, growth = -back * apex * cosine / sine, -back / sine
        ux, uy, lever = x / (rho + TINY), y / (rho + TINY), outward * z + back * rho
        out[0, i], out[1, i], out[2, i], out[3, i] = (
            -outward * ux,
            -outward * uy,
            -lever * ux,
            -lever * uy,
        )
        out[4, i], out[5, i], out[6, i] = turn, growth, deviation
    return out


@ordered_kernel
def cone_equation(points: Matrix, apex: Floats, axis: Floats, factor: Floats) -> Floats:
    """Return factor · |v|² − (v · axis)² for v = point − apex, in three words of precision.

    `factor` is given in three words too. The result is rounded away from 0.
    """
    values = np.empty(len(points))
    for i in range(len(points)):
        square = height = ZERO
        for column in range(3):
            high, low = two_sum(points[i, column], -apex[column])
            height = plus_product(plus_product(height, high, axis[column]), low, axis[column])
            square = plus_product(plus_product(square, high, high), 2 * high, low)
            square = plus_product(square, low, low)
        square, height = normalized(square), normalized(height)
        value = _plus_times(ZERO, square, (factor[0], factor[1], factor[2], 0.0))
        value = normalized(_plus_times(value, height, (-height[0], -height[1], -height[2], 0.0)))
        lost = value[3] + square[3] + 2 * abs(height[0]) * height[3]
        values[i] = value[0] + math.copysign(lost, value[0])
    return values


@helper
def _plus_times(own: Sum, first: Sum, second: Sum) -> Sum:
    for a in first[:3]:
        for b in second[:3]:
            own = plus_product(own, a, b)
    return own
