"""A block of points against one round shape, with an axis to a row so that loops vectorize.

A `pose` is packed as its kind, its number of parameters, the radius, the centre (d), the lean (d)
and, in 3-D, a frame (9) whose last row is the axis. The parameters move the centre, then tilt any
axis, then slide a ring along it, and last grow the radius. On a short arc, moving the centre also
changes the radius by the lean times that move, which keeps the Jacobian's digits.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import helper, subroutine
from corefit.engine.kernels.normal_equations import BLOCK
from corefit.engine.rounding import TINY

SPHERE = 0  # in any dimension, so also the circle in the plane
SECTION = 1  # a circle in 3-D points, seen along a fixed axis
CYLINDER = 2
RING = 3  # a curve in space, whose deviations have no sign

KIND, PARAMETERS, RADIUS, CENTER = range(4)  # places in a packed pose
FRAME = CENTER + 6


@helper
def locate(points: Matrix, start: int, pose: Floats, local: Matrix, squares: Floats) -> int:
    """Fill a block's local coordinates, and ρ² in `squares`."""
    n, d = points.shape
    count, kind, flat = min(BLOCK, n - start), pose[KIND], points.reshape(n * d)[start * d :]
    if d == 2:
        cx, cy = pose[CENTER], pose[CENTER + 1]
        for i in range(count):
            x, y = flat[2 * i] - cx, flat[2 * i + 1] - cy
            local[0, i], local[1, i], squares[i] = x, y, x * x + y * y
    elif d == 3:
        (cx, cy, cz), depth = pose[CENTER : CENTER + 3], 1.0 if kind == SPHERE else 0.0
        for i in range(count):
            local[0, i], local[1, i] = flat[3 * i] - cx, flat[3 * i + 1] - cy
            local[2, i] = flat[3 * i + 2] - cz
        (xx, xy, xz), (yx, yy, yz) = pose[FRAME : FRAME + 3], pose[FRAME + 3 : FRAME + 6]
        zx, zy, zz = pose[FRAME + 6 : FRAME + 9]
        for i in range(count):
            a, b, c = local[0, i], local[1, i], local[2, i]
            x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
            local[0, i], local[1, i], local[2, i] = x, y, z
            squares[i] = x * x + y * y + depth * z * z
    else:
        for i in range(count):
            square = 0.0
            for j in range(d):
                local[j, i] = points[start + i, j] - pose[CENTER + j]
                square += local[j, i] ** 2
            squares[i] = square
    return count


@subroutine
def place(points: Matrix, start: int, pose: Floats, local: Matrix, deviations: Floats) -> int:
    """Fill a block's local coordinates, then ρ as the last row, and its deviations."""
    rho, kind, radius = local[points.shape[1]], pose[KIND], pose[RADIUS]
    count = locate(points, start, pose, local, rho)
    for i in range(count):
        rho[i] = np.sqrt(rho[i])
        deviations[i] = rho[i] - radius
    if kind == RING:
        for i in range(count):
            deviations[i] = np.sqrt(deviations[i] ** 2 + local[2, i] ** 2)
    return count


@subroutine
def expand(points: Matrix, start: int, pose: Floats, local: Matrix, block: Matrix) -> int:
    """Place a block, and fill its Jacobian and, as the last row, its deviations."""
    d, k = points.shape[1], len(block) - 1
    count, inverse = place(points, start, pose, local, block[k]), block[k - 1]
    if pose[KIND] == RING:
        ring_jacobian(local, block, count, pose[RADIUS], False)
        return count
    for i in range(count):
        inverse[i] = 1 / (local[d, i] + TINY)
    for j in range(d if pose[KIND] == SPHERE else 2):
        lean = pose[CENTER + d + j]
        for i in range(count):
            block[j, i] = lean - local[j, i] * inverse[i]
        if pose[KIND] == CYLINDER:
            for i in range(count):
                block[2 + j, i] = -local[j, i] * inverse[i] * local[2, i]
    for i in range(count):
        inverse[i] = -1.0
    return count


@subroutine
def ring_jacobian(local: Matrix, block: Matrix, count: int, radius: float, turned: bool) -> None:
    """Fill the Jacobian of the offset from a ring, along that offset or at right angles to it."""
    for i in range(count):
        x, y, z, rho, distance = local[0, i], local[1, i], local[2, i], local[3, i], block[6, i]
        inward, down = ((radius - rho) / distance, -z / distance) if distance > 0 else (-1.0, 0.0)
        if turned:
            inward, down = -down, inward
        ux, uy = inward * (x / (rho + TINY)), inward * (y / (rho + TINY))
        block[0, i], block[1, i], block[4, i], block[5, i] = ux, uy, down, inward
        block[2, i], block[3, i] = z * ux - down * x, z * uy - down * y
