"""Frames around an axis, and moment matrices that are safe to invert."""

import math
from typing import Any

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.rounding import TINY, gamma, round_up

_MOST_MAGNIFIED = 0.01  # beyond it, first-order accounts of rounding no longer hold


def frame_around(axis: Floats) -> Matrix:
    """Complete a direction to three orthonormal rows, of which it is the last."""
    return np.array(_frame_entries(*(axis / math.hypot(*axis)).tolist())).reshape(3, 3)


def frames_around(axes: Matrix) -> Cube:
    """Complete each of a stack of directions to a frame."""
    units = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return np.stack(_frame_entries(*units.T), axis=1).reshape(-1, 3, 3)


def _frame_entries(x: Any, y: Any, z: Any) -> list[Any]:
    """Reflect the coordinate axes so that the third, or its opposite, lands on (x, y, z)."""
    sign = np.copysign(1.0, z + 0.0)  # adding 0 turns −0 into 0
    bend = -1 / (sign + z)
    mixed = x * y * bend
    first = [1 + sign * x * x * bend, sign * mixed, -sign * x]
    return [*first, mixed, sign + y * y * bend, -y, x, y, z]


def with_one_sign(directions: Matrix) -> Matrix:
    """A direction's sign is free. Making its largest entry positive gives one answer."""
    largest = np.take_along_axis(directions, np.abs(directions).argmax(-1, keepdims=True), -1)
    return np.asarray(directions * np.sign(largest) + 0.0)


def understated(moments: Matrix, error: float) -> Matrix:
    """Return a matrix whose quadratic form is below that of the moments before rounding.

    Entry (a, b) is off by at most `error` · √(entry aa · entry bb). By Cauchy's inequality, the
    form is then off by at most the number of rows times `error` times its diagonal's form.
    """
    return moments - np.diag(error * len(moments) * moments.diagonal())


def proved_whitening(moments: Matrix, error: float) -> tuple[Matrix, float] | None:
    """Return W such that the true quadratic form at Wᵀu is at least |u|², or None if singular.

    Also returns how far W can magnify the rounding of other sums over the same points.
    """
    scales = np.sqrt(moments.diagonal())
    if not (0 < scales.min() <= scales.max() < np.inf):
        return None
    values, vectors = np.linalg.eigh(understated(moments / scales / scales[:, None], error))
    magnified = 4 * error * len(moments) / max(float(values[0]), TINY)
    if magnified > _MOST_MAGNIFIED:
        return None
    return np.ascontiguousarray(vectors.T / np.sqrt(values)[:, None] / scales), magnified


def spectral_norm(matrix: Matrix) -> float:
    """Bound the most that a matrix stretches a vector. LAPACK's error is a few ulps of that."""
    return round_up(np.linalg.svd(matrix, compute_uv=False).max(initial=0.0))


def squares_at_least(points: Matrix) -> Matrix:
    """Return a lower bound on the squared distance between each two points, by a matrix product.

    |a|², |b|² and 2·a·b are sums of d terms, so together they are off by γ(2d) · (|a|² + |b|²).
    """
    offsets = points - points[0]
    norms = np.einsum("ij,ij->i", offsets, offsets) * (1 - gamma(2 * points.shape[1] + 16))
    return np.asarray(np.maximum(norms[:, None] + norms - 2 * (offsets @ offsets.T), 0))
