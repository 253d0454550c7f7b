"""The flats with the least largest distance to a few points, from a nearby start.

Measured across the current flat, distances overestimate the true ones and are convex in its
change. Minimizing the largest of them therefore never does harm, and its dual gives the
multipliers of the points that prove a bound.
"""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Shape
from corefit.engine.kernels.flats import nearest_flat
from corefit.engine.rounding import TINY
from corefit.engine.shapes.flats.irls import orthonormal

_MOST_ROUNDS = 8  # of moving the flats and dealing out the points again
_MOST_NEWTON_STEPS = 40  # each cuts the barrier about tenfold


def narrowest(points: Matrix, shape: Shape, through_origin: bool) -> tuple[Shape, Floats]:
    """Improve each flat on its nearest points. Also return those points' multipliers."""
    shape, multipliers = shape.copy(), np.ones(len(points))
    labels, distances = nearest_flat(points, shape)
    for _ in range(_MOST_ROUNDS):
        largest = distances.max()
        for part in np.unique(labels):
            own = labels == part
            if distances[own].max() > 0.5 * largest:  # the others cannot matter yet
                flat, multipliers[own] = _step(points[own], shape[part], through_origin)
                if nearest_flat(points[own], flat[None])[1].max() < distances[own].max():
                    shape[part] = flat
        labels, distances = nearest_flat(points, shape)
        if distances.max() >= largest * (1 - (1e-10 if len(shape) == 1 else 1e-4)):
            break
    return shape, multipliers


def _step(points: Matrix, flat: Matrix, through_origin: bool) -> tuple[Matrix, Floats]:
    first, offsets = 1 if through_origin else 0, points - flat[0]
    along = offsets @ flat[1:].T
    across = offsets - along @ flat[1:]
    scale = np.linalg.norm(across, axis=1).max()
    design = np.column_stack([np.ones(len(points)), along])[:, first:]
    levers = np.abs(design).max(axis=0) + TINY  # so that a long flat does not drown its offset
    left, values, right = np.linalg.svd(design / levers, full_matrices=False)
    rank = values > 1e-13 * values.max(initial=0.0)
    multipliers, change = _minimax_regression(left[:, rank], across / (scale + TINY))
    moved = flat.copy()
    moved[first:] += scale * (right[rank].T / values[rank] / levers[:, None]) @ change
    if not through_origin:
        moved[0] += along.mean(axis=0) @ moved[1:]
    return orthonormal(moved), multipliers


def _minimax_regression(design: Matrix, targets: Matrix) -> tuple[Floats, Matrix]:
    """Minimize the longest row of targets − design · change, by a primal-dual barrier method.

    The dual maximizes the least weighted sum of squares over multipliers, one for each row, so
    the work does not grow with the number of columns in `targets`.
    """
    count = len(design)
    multipliers, slacks, level = np.full(count, 1 / count), np.ones(count), 2.0
    best, best_change, most, best_multipliers = np.inf, np.zeros((0, 0)), -1.0, multipliers
    ridge = 1e-18 * np.eye(design.shape[1])
    for _ in range(_MOST_NEWTON_STEPS):
        try:
            fitter = np.linalg.solve(design.T * multipliers @ design + ridge, design.T)
            change = fitter * multipliers @ targets
            residuals = targets - design @ change
            squares = np.einsum("ij,ij->i", residuals, residuals)
            if squares.max() < best:
                best, best_change = squares.max(), change
            if multipliers @ squares > most:
                most, best_multipliers = multipliers @ squares, multipliers
            if best - most <= 1e-12 * best + 1e-28:
                break
            aim = 0.1 * (multipliers @ slacks) / count
            curvature = 2 * (design @ fitter) * (residuals @ residuals.T) + np.diag(
                slacks / multipliers
            )
            sides = np.column_stack([squares - level + aim / multipliers, np.ones(count)])
            ascent, unit = np.linalg.solve(curvature, sides).T
        except np.linalg.LinAlgError:  # the multipliers have collapsed, so this is the optimum
            break
        rise = ascent.sum() / unit.sum()
        moves = ascent - rise * unit
        slack_moves = (aim - slacks * moves) / multipliers - slacks
        length = 1 / max(
            1.0, -1.02 * min((moves / multipliers).min(), (slack_moves / slacks).min())
        )
        multipliers, slacks = multipliers + length * moves, slacks + length * slack_moves
        level += length * rise
    return best_multipliers, best_change
