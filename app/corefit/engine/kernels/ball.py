"""The smallest enclosing ball, by an active-set method on its dual."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Rows
from corefit.engine.kernels.compiler import helper, kernel


@kernel
def ball_support(points: Matrix) -> tuple[Rows, Floats]:
    """Return affinely independent rows, and the positive shares that mix them into the centre.

    The shares maximize the variance Σ share · |point − mix|², whose maximum is the squared
    radius. Each round admits the farthest point and moves toward the support's circumcentre,
    dropping any point whose share reaches 0 on the way. The points must lie about the origin.
    """
    n, d = points.shape
    most = min(n, d + 1) + 1
    support, shares, target = np.zeros(most, np.int64), np.zeros(most), np.zeros(most)
    # Row i of `basis` and of `edges` is the Gram-Schmidt step for support[i] − support[0].
    basis, edges = np.zeros((most, d)), np.zeros((most, most))
    center = np.empty(d)
    size, factored, shares[0], variance = 1, 1, 1.0, -1.0
    for _ in range(100 + 50 * most):
        center.fill(0.0)
        for i in range(size):
            for axis in range(d):
                center[axis] += shares[i] * points[support[i], axis]
        previous, variance, farthest, widest = variance, 0.0, 0, -1.0
        for i in range(size):
            variance += shares[i] * _square_to(points, support[i], center)
        for i in range(n):
            square = _square_to(points, i, center)
            if square > widest:
                farthest, widest = i, square
        if widest <= variance * (1 + 1e-14) or variance < previous * (1 - 1e-13):
            break
        support[size], shares[size] = farthest, 0.0
        size += 1
        while True:
            is_dependent = False
            for i in range(max(factored, 1), size):
                is_dependent = _orthogonalize(points, support, i, basis, edges) or i > d
            factored = size
            _aim(edges, shares, size, is_dependent, target)
            length, blocking = np.inf if is_dependent else 1.0, -1
            for i in range(size):
                if target[i] < 0 and shares[i] < -target[i] * length:
                    length, blocking = shares[i] / -target[i], i
            for i in range(size):
                shares[i] = max(shares[i] + length * target[i], 0.0)
            if blocking < 0:
                break
            size -= 1
            for i in range(blocking, size):
                support[i], shares[i] = support[i + 1], shares[i + 1]
            factored = blocking
    return support[:size], shares[:size]


@helper
def _square_to(points: Matrix, i: int, center: Floats) -> float:
    square = 0.0
    for axis in range(len(center)):
        square += (points[i, axis] - center[axis]) ** 2
    return square


@helper
def _orthogonalize(points: Matrix, support: Rows, i: int, basis: Matrix, edges: Matrix) -> bool:
    """Add edge i to the factorization, and say whether it lies in the span of those before."""
    d = points.shape[1]
    length = 0.0
    for axis in range(d):
        basis[i, axis] = points[support[i], axis] - points[support[0], axis]
        length += basis[i, axis] ** 2
    for sweep in range(2):  # the second sweep removes the first one's rounding
        for j in range(1, i):
            along = 0.0
            for axis in range(d):
                along += basis[i, axis] * basis[j, axis]
            for axis in range(d):
                basis[i, axis] -= along * basis[j, axis]
            edges[i, j] = along + (edges[i, j] if sweep else 0.0)
    left = 0.0
    for axis in range(d):
        left += basis[i, axis] ** 2
    edges[i, 0], edges[i, i] = length, np.sqrt(left)
    for axis in range(d):
        basis[i, axis] /= edges[i, i]
    return left <= 1e-22 * length


@helper
def _aim(edges: Matrix, shares: Floats, size: int, is_dependent: bool, target: Floats) -> None:
    """Write the change of shares that reaches the circumcentre.

    If the last point is dependent, write the change that raises its share and keeps the mix.
    """
    solved = size - 1 if is_dependent else size
    for i in range(1, solved):
        if is_dependent:
            target[i] = -edges[size - 1, i]
        else:
            value = edges[i, 0] / 2
            for j in range(1, i):
                value -= edges[i, j] * target[j]
            target[i] = value / edges[i, i]
    for i in range(solved - 1, 0, -1):
        for j in range(i + 1, solved):
            target[i] -= edges[j, i] * target[j]
        target[i] /= edges[i, i]
    target[0] = 0.0
    for i in range(1, size):
        if i == solved:
            target[i] = 1.0
        elif not is_dependent:
            target[i] -= shares[i]
        target[0] -= target[i]
