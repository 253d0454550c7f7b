"""Calibrate a sample's weights to known sums, by raking (Deville and Särndal 1992).

Each weight is multiplied by exp(exponents · its point's values), which keeps it positive.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.compiler import helper, kernel
from corefit.engine.rounding import LEAST_COST

_STEPS = 6  # two or three are usual


@kernel
def calibrated(weights: Floats, costs: Floats, features: Matrix, targets: Floats) -> Floats:
    """Return weights with the target total, and with nearly the target cost and feature sums.

    `targets` lists those sums in that order. The exponents come from Newton's method, with a ridge
    that holds it back where there are too few points to match so many sums.
    """
    count, width = features.shape
    size = 2 + (width if 3 * count > 4 * width else 0)
    shares, values, total = np.empty(count), np.ones((size, count)), 0.0
    for i in range(count):
        total += weights[i]
    cost_square = feature_square = 0.0
    for i in range(count):
        shares[i] = weights[i] / total
        values[1, i] = costs[i] - targets[1] / targets[0]
        cost_square += shares[i] * values[1, i] ** 2
        for j in range(2, size):
            values[j, i] = features[i, j - 2] - targets[j] / targets[0]
            feature_square += shares[i] * values[j, i] ** 2 / width
    ridges, exponents, step = np.zeros(size), np.zeros(size), np.empty(size)
    for j in range(1, size):
        square = cost_square if j == 1 else feature_square
        ridges[j] = ((1 if j == 1 else width / 2) / count) ** 2 + 1e-9
        for i in range(count):
            values[j, i] *= 1 / np.sqrt(square) if square > LEAST_COST else 0.0
    curvature, changes = np.empty((size, size)), np.empty(count)
    for _ in range(_STEPS if count > 2 else 0):
        for j in range(size):
            for other in range(j + 1):
                product = 0.0
                for i in range(count):
                    product += shares[i] * values[j, i] * values[other, i]
                curvature[j, other] = product
            step[j] = (1.0 if j == 0 else 0.0) - curvature[j, 0] - ridges[j] * exponents[j]
            curvature[j, j] += ridges[j]
        _solve(curvature, step)
        largest = 0.0
        for i in range(count):
            changes[i] = 0.0
            for j in range(size):
                changes[i] += values[j, i] * step[j]
            largest = max(largest, abs(changes[i]))
        damping = 1 / max(1.0, 2 * largest)
        for i in range(count):
            shares[i] *= np.exp(damping * changes[i])
        for j in range(size):
            exponents[j] += damping * step[j]
        if largest < 0.02:
            break
    total = 0.0
    for i in range(count):
        total += shares[i]
    for i in range(count):
        shares[i] *= targets[0] / total
    return shares


@helper
def _solve(lower: Matrix, vector: Floats) -> None:
    """Solve a positive definite system in place, by Cholesky's method on its lower triangle."""
    for j in range(len(vector)):
        for other in range(j + 1):
            rest = lower[j, other]
            for i in range(other):
                rest -= lower[j, i] * lower[other, i]
            lower[j, other] = rest / lower[other, other] if other < j else np.sqrt(max(rest, 1e-12))
        for i in range(j):
            vector[j] -= lower[j, i] * vector[i]
        vector[j] /= lower[j, j]
    for j in range(len(vector) - 1, -1, -1):
        for i in range(j + 1, len(vector)):
            vector[j] -= lower[i, j] * vector[i]
        vector[j] /= lower[j, j]
