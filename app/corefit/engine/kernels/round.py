"""Passes over points for one round shape, whose pose is packed as `round_blocks` describes.

Weights are positive unless a kernel says otherwise.
"""

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Rows
from corefit.engine.kernels.compiler import helper, kernel
from corefit.engine.kernels.normal_equations import (
    BLOCK,
    add_block,
    add_products,
    complete,
    reweigh,
)
from corefit.engine.kernels.round_blocks import (
    KIND,
    PARAMETERS,
    RADIUS,
    RING,
    expand,
    locate,
    place,
    ring_jacobian,
)
from corefit.engine.kernels.worst import extremes_of
from corefit.engine.rounding import SMALL_SQUARE

BANDS = 28  # from 1e-7 of the unit up to 16 times it


@kernel
def round_deviations(points: Matrix, pose: Floats) -> Floats:
    """Return each point's distance from the shape, negative inside."""
    n, d = points.shape
    local, deviations = np.empty((d + 1, BLOCK)), np.empty(n)
    for start in range(0, n, BLOCK):
        place(points, start, pose, local, deviations[start:])
    return deviations


@kernel
def round_extremes(
    points: Matrix, weights: Floats, pose: Floats, stretch: int
) -> tuple[Rows, Floats]:
    """Return the rows of `stretch_extremes` and their deviations, for any kind but a ring.

    Deviations rise with ρ², so only the extremes need a square root.
    """
    n, d = points.shape
    local, squares = np.empty((d + 1, BLOCK)), np.empty(min(stretch, n))
    most, found = 2 * (n // stretch + 1), 0
    rows, deviations = np.empty(most, np.int64), np.empty(most)
    for first in range(0, n, stretch):
        some = points[first : first + stretch]
        for start in range(0, len(some), BLOCK):
            locate(some, start, pose, local, squares[start:])
        count, _ = extremes_of(squares[: len(some)], weights[first:], rows[found:])
        for at in range(found, found + count):
            rows[at], deviations[at] = first + rows[at], np.sqrt(squares[rows[at]]) - pose[RADIUS]
        found += count
    return rows[:found], deviations[:found]


@kernel
def round_expansion(points: Matrix, pose: Floats) -> Matrix:
    """Return a column for each point: its row of the Jacobian, then its deviation."""
    n, d = points.shape
    k = int(pose[PARAMETERS])
    local, block, out = np.empty((d + 1, BLOCK)), np.empty((k + 1, BLOCK)), np.empty((k + 1, n))
    for start in range(0, n, BLOCK):
        count = expand(points, start, pose, local, block)
        for j in range(k + 1):
            _copy(block[j], out[j, start:], count)
    return out


@kernel
def round_normal_sums(
    points: Matrix, weights: Floats, pose: Floats, power: float, smoothing: float
) -> tuple[Matrix, Matrix]:
    """Do `normal_sums` of `round_expansion` a block at a time, so that it stays in the cache."""
    (n, d), k, cost = points.shape, int(pose[PARAMETERS]), 0.0
    local, block, scratch = np.empty((d + 1, BLOCK)), np.empty((k + 1, BLOCK)), np.empty((3, BLOCK))
    first, second = np.zeros((k + 1, k + 1)), np.zeros((k + 1, k + 1))
    for start in range(0, n, BLOCK):
        count = expand(points, start, pose, local, block)
        cost += add_block(block, weights[start:], count, power, smoothing, scratch, first, second)
        if pose[KIND] == RING:  # the distance to a curve also bends at right angles to its gradient
            ring_jacobian(local, block, count, pose[RADIUS], True)
            add_products(block[:k], scratch[0], count, scratch[2], first)
            add_products(block[:k], scratch[0], count, scratch[2], second)
    complete(first, second, power, cost)
    return first, second


@kernel
def stack_gradients(
    points: Matrix, weights: Floats, poses: Matrix, power: float
) -> tuple[Floats, Matrix]:
    """Return each pose's cost, and a row for that cost's gradient."""
    (n, d), k = points.shape, int(poses[0, PARAMETERS])
    local, block = np.empty((d + 1, BLOCK)), np.empty((k + 1, BLOCK))
    firsts, seconds = np.empty(BLOCK), np.empty(BLOCK)
    costs, gradients = np.zeros(len(poses)), np.zeros((len(poses), k))
    for shape in range(len(poses)):
        for start in range(0, n, BLOCK):
            count = expand(points, start, poses[shape], local, block)
            costs[shape] += reweigh(block[k], weights[start:], count, power, 0.0, firsts, seconds)
            for i in range(count):
                firsts[i] *= power * block[k, i]
            for j in range(k):
                gradients[shape, j] += _dot(firsts, block[j], count)
    return costs, gradients


@kernel
def lifted_sums(
    points: Matrix, weights: Floats, pose: Floats, shift: Floats, with_products: bool
) -> tuple[Matrix, float, float, float, float]:
    """Sum the weighted products of the points' lifts, into the lower triangle.

    A lift is 1, the local coordinates plus `shift`, if asked for their products xx,
    xy, yy, xz, yz and zz, and last ρ² − radius², ρ being the distance from the centre or axis.
    Also returns the least and greatest ρ, the greatest |z|, and Σ w / ρ².
    """
    n, d = points.shape
    m, radius = len(shift), pose[RADIUS]
    k = m + (8 if with_products else 2)
    local, lifts = np.empty((d + 1, BLOCK)), np.ones((k, BLOCK))
    spare, sums, curvatures = np.empty(BLOCK), np.zeros((k, k)), 0.0
    nearest, farthest, highest = np.full(BLOCK, np.inf), np.zeros(BLOCK), np.zeros(BLOCK)
    for start in range(0, n, BLOCK):
        count, own = place(points, start, pose, local, spare), weights[start:]
        for j in range(m):
            offset = shift[j]
            for i in range(count):
                lifts[j + 1, i] = local[j, i] + offset
        if with_products:
            for a in range(3):
                for b in range(a + 1):
                    product = lifts[4 + a * (a + 1) // 2 + b]
                    for i in range(count):
                        product[i] = lifts[a + 1, i] * lifts[b + 1, i]
            for i in range(count):
                height = abs(local[2, i])
                highest[i] = height if height > highest[i] else highest[i]
        for i in range(count):
            rho = local[d, i]
            nearest[i] = rho if rho < nearest[i] else nearest[i]
            farthest[i] = rho if rho > farthest[i] else farthest[i]
        for i in range(count):
            rho = local[d, i]
            lifts[k - 1, i], spare[i] = (
                (rho - radius) * (rho + radius),
                1 / (rho * rho + SMALL_SQUARE),
            )
        curvatures += _dot(own, spare, count)
        add_products(lifts, own, count, spare, sums)
    return sums, nearest.min(), farthest.max(), highest.max(), curvatures


@kernel
def band_sums(
    points: Matrix, weights: Floats, pose: Floats, power: float, unit: float, whitening: Matrix
) -> tuple[Cube, Floats]:
    """Sum over bands of |deviation| that double, the last but five ending near `unit`.

    With the Jacobian times `whitening`, a band's lower triangle holds its weighted products,
    and its last row Σ w · sign · |deviation|^(power − 1) · Jacobian and the cost. Also returns
    each band's greatest squared length of those rows.
    """
    n, d = points.shape
    k, all_k = len(whitening), int(pose[PARAMETERS])
    local, block = np.empty((d + 1, BLOCK)), np.empty((all_k + 1, BLOCK))
    white, lengths = np.empty((k, BLOCK)), np.empty(BLOCK)
    firsts, seconds, sizes = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    bits = sizes.view(np.int64)
    sums, longest = np.zeros((BANDS, k + 1, k + 1)), np.zeros(BANDS)
    for start in range(0, n, BLOCK):
        count, own = expand(points, start, pose, local, block), weights[start:]
        reweigh(block[all_k], own, count, power, 0.0, firsts, seconds)
        for i in range(count):
            lengths[i], sizes[i] = 0.0, abs(block[all_k, i]) / unit
        for a in range(k):
            for b in range(k):
                factor, carried = whitening[a, b], b > 0
                for i in range(count):
                    white[a, i] = factor * block[b, i] + (white[a, i] if carried else 0.0)
            for i in range(count):
                lengths[i] += white[a, i] ** 2
        for i in range(count):
            band = np.uint64(min(max((bits[i] >> 52) - 1023 + BANDS - 5, 0), BANDS - 1))
            multiplier = firsts[i] * block[all_k, i]
            longest[band] = max(longest[band], lengths[i])
            sums[band, k, k] += multiplier * block[all_k, i]
            for a in range(k):
                sums[band, k, a] += multiplier * white[a, i]
                for b in range(a + 1):
                    sums[band, a, b] += own[i] * white[a, i] * white[b, i]
    return sums, longest


@helper
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@helper
def _copy(values: Floats, out: Floats, count: int) -> None:
    for i in range(count):
        out[i] = values[i]
