"""Directions to try as the axis of a surface of revolution."""

import math
from functools import cache

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix, Rows
from corefit.engine.core.linalg import frames_around
from corefit.engine.core.source import Sample
from corefit.engine.shapes.surfaces.search import mean_of

_AXES, _FINE_AXES = 64, 512  # about 18° and 6° apart


def usual_axes(sample: Sample) -> Matrix:
    return np.vstack([telling_axes(sample), even_axes(_AXES)])


def telling_axes(sample: Sample) -> Matrix:
    """Return the principal axes of the points and of their best quadric.

    A long or a very short surface fits only near its true axis, which a grid would miss.
    """
    shares, local = sample.weights / sample.weights.sum(), sample.points - mean_of(sample)
    local, (rows, columns) = local / (np.abs(local).max() or 1.0), np.triu_indices(3)
    terms = np.hstack([local, local[:, rows] * local[:, columns]])
    terms -= shares @ terms
    moments = (terms.T * shares) @ terms
    linear = np.linalg.pinv(moments[:3, :3], hermitian=True) @ moments[:3, 3:]
    quadric = np.zeros((3, 3))
    quadric[rows, columns] = np.linalg.eigh(moments[3:, 3:] - moments[3:, :3] @ linear)[1][:, 0]
    return np.linalg.eigh([moments[:3, :3], quadric + quadric.T])[1].mT.reshape(-1, 3)


def fine_axes(sample: Sample, rng: np.random.Generator) -> Matrix:
    """Return a fine grid, turned at random. `valleys` takes a cost for each of its axes."""
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return np.asarray(even_axes(_FINE_AXES) @ turn @ _crowding(sample.points))


def valleys(count: int, costs: Floats) -> Rows:
    """Pick up to `count` of the fine axes that beat their neighbours.

    A helix's true axis lies in a narrow dip, and the best axes of all in a wide false one.
    """
    found = np.flatnonzero(costs <= costs[_fine_neighbours()].min(axis=1))
    return found[np.argsort(costs[found])[:count]]


def frames_or_random(axes: Matrix, points: Matrix, rng: np.random.Generator) -> Cube:
    """Complete axes to frames. Where one is 0, draw it at random."""
    is_free = ~axes.any(axis=1)
    axes[is_free] = rng.normal(size=(is_free.sum(), 3)) @ _crowding(points)
    return frames_around(axes / np.abs(axes).max(axis=1, keepdims=True))


@cache
def even_axes(count: int) -> Matrix:
    """A golden spiral over half of the sphere."""
    heights = (np.arange(count) + 0.5) / count
    angles, radii = np.arange(count) * math.pi * (3 - math.sqrt(5)), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


def _crowding(points: Matrix) -> Matrix:
    """Return a map that crowds directions along a cloud, where a slight turn gives a new view."""
    _, spreads, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray(axes.T * np.maximum(spreads / (spreads[0] or 1), 0.03) @ axes)


@cache
def _fine_neighbours() -> np.ndarray:
    """For each axis of the fine grid, itself and the five nearest."""
    axes = even_axes(_FINE_AXES)
    return np.argsort(-np.abs(axes @ axes.T), axis=1)[:, :6]
