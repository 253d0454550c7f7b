"""Sensitivities by peeling (Xiao's Theorem 2 and Algorithm 3), in near-linear time.

A layer is a few points of which one is nearly as far from any shape as the points left behind.
Layers come off in batches that double, so there are O(log n) passes. With weights, a point gets
w / (w + Σ over other layers of their least weight · (1 − δ)^power).
"""

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Shape
from corefit.engine.coresets.leverage import by_part, whitening
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import nearest_centers

_SLOW_GROWTH_UNTIL = 64  # points peeled; the first layers matter most


def peel_lifts(
    family: Family, shape: Shape, points: Matrix, weights: Floats, labels: Labels
) -> Floats:
    """Estimate the sensitivities of points projected on their parts. Weights must be positive.

    A layer is as many points of highest leverage as the lift has coordinates. Several parts can
    also pass through everything but an isolated stretch, so each stretch counts by itself.
    """
    lifts = family.coresets.lift(points, shape, labels)
    shares = np.empty(len(points))
    for _, rows in by_part(labels, family.parts):
        own, masses = np.ascontiguousarray(lifts[rows]), weights[rows]
        peeled = _peel_part(own, masses)
        if family.parts > 1:
            anchors = own[farthest_first(own, 2 * min(family.parts, 8))[0]]
            cells = nearest_centers(own, anchors)[0]
            peeled = np.maximum(peeled, masses / np.bincount(cells, masses)[cells])
        shares[rows] = peeled
    return shares


def _peel_part(lifts: Matrix, weights: Floats) -> Floats:
    n, width = lifts.shape
    shares, rows, earlier = np.ones(n), np.arange(n), 0.0
    left = lifts.T.copy()
    is_affine = width > 0 and bool((left[0] == 1).all())
    while len(rows) > max(2 * width, n // 2) and width:
        if is_affine:  # what is left may be tiny beside what has gone
            left[1:] -= left[1:].mean(axis=1, keepdims=True)
        whitened = whitening(left @ left.T)[0].T @ left
        leverages = np.einsum("ij,ij->j", whitened, whitened)
        gone = n - len(rows)
        count = max(width, gone // 3 if gone < _SLOW_GROWTH_UNTIL else min(gone, len(rows) // 2))
        top = np.argpartition(leverages, -count)[-count:]
        masses = weights[rows[top]]
        shares[rows[top]] = np.maximum(masses / (masses + earlier), np.minimum(leverages[top], 1))
        lighter_half = np.sort(masses)[: max(count // 2, 1)]
        earlier += count / width * float(lighter_half.mean() if count > width else masses.min())
        stays = np.ones(len(rows), np.bool_)
        stays[top] = False
        rows, left = rows[stays], left.compress(stays, axis=1)
    shares[rows] = weights[rows] / (weights[rows] + earlier)
    return shares
