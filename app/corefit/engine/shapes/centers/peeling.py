"""Proved sensitivities for k centres, by the peeling of `coresets/peeling.py`."""

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.layers import layers_of
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.rounding import TINY, gamma


def peel_centers(
    points: Matrix, weights: Floats, k: int, power: float, rng: np.random.Generator
) -> Floats:
    """Return proved bounds for k centres. The weights must be positive.

    Of k + 1 points at least r apart, the one farthest from the centres is at some D ≥ r / 2.
    A point at distance s from the layer is then within s + D ≤ (1 + 2s / r) · D of the centres,
    so 1 − δ = 1 / (1 + 2s / r), which is 1/3 for the points that the layer covers.
    """
    order = np.lexsort(points.T)
    is_new = np.r_[True, (points[order[1:]] != points[order[:-1]]).any(axis=1)]
    spot = np.empty(len(points), np.int64)
    spot[order] = np.cumsum(is_new) - 1
    distinct, masses = points[order[is_new]], np.bincount(spot, weights).astype(np.float64)
    # A layer counts as its lightest point, so heavy points are peeled apart from light ones.
    classes = np.frexp(masses / masses.min())[1] - 1
    others = np.zeros(len(distinct))
    for weight_class in np.unique(classes)[::-1]:
        rows = rng.permutation(np.flatnonzero(classes == weight_class))
        lighter = np.flatnonzero(classes < weight_class)
        _peel_class(distinct, masses, rows, lighter, k + 1, power, others)
    shares = masses / (masses + others)
    bounds: Floats = shares[spot] * weights / masses[spot]
    return bounds


def _peel_class(
    points: Matrix,
    weights: Floats,
    rows: np.ndarray,
    lighter: np.ndarray,
    size: int,
    power: float,
    others: Floats,
) -> None:
    """Add to `others` what each layer of `rows` is worth to the points that outlast it."""
    peeled = 0
    while (groups := min(max(peeled, 1), len(rows) // size)) > 0:
        left = points[rows]
        glance = left[: 64 * size]
        anchors = glance[farthest_first(glance, 4 * size)[0]]
        taken, spacings, to_layer = layers_of(left, groups, size, anchors)
        masses = weights[rows[taken]].reshape(groups, size).min(axis=1)
        masses[spacings == 0] = 0  # too close for their squared distance to show
        rows = np.delete(rows, taken)
        peeled += groups
        if not masses.any():
            continue
        # Bound s through the nearest anchor, and average over the layers by Jensen's inequality.
        pulls = 2 * masses / masses.sum() / np.maximum(spacings, TINY)
        helped = np.concatenate([rows, lighter])
        labels, squares = nearest_centers(points[helped], anchors)
        stretch = 1 + np.sqrt(squares) * pulls.sum() + (to_layer @ pulls)[labels]
        if groups == 1:
            stretch[: len(rows)] = np.minimum(stretch[: len(rows)], 3)
        rounding = 1 + gamma(points.shape[1] + groups + 16)  # distances, then a sum over layers
        others[helped] += masses.sum() * (stretch * rounding) ** -power
