"""Distances to flats, and the normal equations of a reweighted least-squares step.

A flat is a point followed by j orthonormal rows. Residuals are formed, never expanded, so thin
slivers keep their digits. Points are laid side by side in a tile, so every loop vectorizes.
"""

import math

import numpy as np

from corefit.engine.arrays import Cube, Floats, Labels, Matrix, Out, Points
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.kernels.tally import COST, COUNT, WEIGHT


@helper
def tile_width(d: int) -> int:
    """Return how many points make a tile that stays in the fastest cache."""
    return 256 if d <= 8 else 128 if d <= 16 else 64


@subroutine
def _split(
    tile: Matrix, flat: Matrix, along: Out[Matrix], across: Out[Matrix], squares: Out[Floats]
) -> None:
    """Write each point's (1, coordinates in the flat), its residual and its squared distance."""
    d, width = tile.shape
    for lane in range(width):
        along[0, lane], squares[lane] = 1.0, 0.0
    for axis in range(d):
        shift = flat[0, axis]
        for lane in range(width):
            across[axis, lane] = tile[axis, lane] - shift
    for row in range(1, len(flat)):
        for lane in range(width):
            along[row, lane] = 0.0
        for axis in range(d):
            factor = flat[row, axis]
            for lane in range(width):
                along[row, lane] += factor * across[axis, lane]
    for axis in range(d):
        for row in range(1, len(flat)):
            factor = flat[row, axis]
            for lane in range(width):
                across[axis, lane] -= factor * along[row, lane]
        for lane in range(width):
            squares[lane] += across[axis, lane] * across[axis, lane]


@kernel
def nearest_flat(points: Points, flats: Cube) -> tuple[Labels, Floats]:
    """Return each point's nearest flat, the first of equals, and its distance."""
    n, d = points.shape
    width = tile_width(d)
    labels, distances = np.empty(n, np.int32), np.empty(n)
    tile, across = np.zeros((d, width)), np.empty((d, width))
    along, squares = np.empty((flats.shape[1], width)), np.empty(width)
    for start in range(0, n, width):
        block = points[start : start + width]
        found, least = labels[start : start + width], distances[start : start + width]
        _fill(block, tile)
        for part in range(len(flats)):
            _split(tile, flats[part], along, across, squares)
            for lane in range(len(block)):
                closer = part == 0 or squares[lane] < least[lane]
                found[lane] = part if closer else found[lane]
                least[lane] = squares[lane] if closer else least[lane]
        for lane in range(len(block)):
            least[lane] = math.sqrt(least[lane])
    return labels, distances


@kernel
def flat_squares(points: Matrix, flats: Cube) -> Matrix:
    """Return each point's squared distance from each flat, a row for each flat."""
    n, d = points.shape
    width = min(tile_width(d), n)
    tile, across = np.zeros((d, width)), np.empty((d, width))
    along, squares, found = (
        np.empty((flats.shape[1], width)),
        np.empty(width),
        np.empty((len(flats), n)),
    )
    for start in range(0, n, width):
        block = points[start : start + width]
        _fill(block, tile)
        for part in range(len(flats)):
            _split(tile, flats[part], along, across, squares)
            for lane in range(len(block)):
                found[part, start + lane] = squares[lane]
    return found


@helper
def _fill(block: Points, tile: Out[Matrix]) -> None:
    for axis in range(len(tile)):
        for lane in range(len(block)):
            tile[axis, lane] = block[lane, axis]


@kernel
def flat_normal_equations(
    points: Points, weights: Floats, labels: Labels, flats: Cube, power: float, floor: float
) -> tuple[Matrix, Cube, Cube]:
    """Return each flat's tally, Σ s·t·rᵀ and Σ s·t·tᵀ over the points labelled with it.

    Here t is (1, a point's coordinates in the flat), r is its residual, and its weight s is
    weight · max(distance, floor)^(power − 2). The cost's gradient is −power · Σ s·t·rᵀ.
    """
    n, d = points.shape
    k, rows, _ = flats.shape
    width = tile_width(d)
    totals, residual_sums, grams = (
        np.zeros((3, k)),
        np.zeros((k, rows, d)),
        np.zeros((k, rows, rows)),
    )
    tile, across = np.zeros((d, width)), np.empty((d, width))
    along, squares = np.empty((rows, width)), np.empty(width)
    chosen, masses, irls_weights = np.empty(width, np.uint64), np.empty(width), np.empty(width)
    for part in range(k):
        i = 0
        while i < n:
            count = 0
            while i < n and count < width:
                chosen[count] = i
                count += (labels[i] == part) & (weights[i] > 0)
                i += 1
            for lane in range(count):
                masses[lane] = weights[chosen[lane]]
            for axis in range(d):
                for lane in range(count):
                    tile[axis, lane] = points[chosen[lane], axis]
            _split(tile, flats[part], along, across, squares)
            totals[COUNT, part] += count
            cost, weight = _reweigh(squares, masses, count, power, floor, irls_weights)
            totals[COST, part] += cost
            totals[WEIGHT, part] += weight
            _add_products(irls_weights, along, across, count, residual_sums[part])
            _add_products(irls_weights, along, along, count, grams[part])
    return totals, residual_sums, grams


@subroutine
def _reweigh(
    squares: Floats,
    masses: Floats,
    count: int,
    power: float,
    floor: float,
    irls_weights: Out[Floats],
) -> tuple[float, float]:
    cost = weight = 0.0
    for lane in range(count):
        weight += masses[lane]
    if power == 2:
        for lane in range(count):
            cost += masses[lane] * squares[lane]
            irls_weights[lane] = masses[lane]
    elif power == 1:
        for lane in range(count):
            distance = math.sqrt(squares[lane])
            cost += masses[lane] * distance
            irls_weights[lane] = masses[lane] / max(distance, floor)
    else:
        for lane in range(count):
            term = masses[lane] * squares[lane] ** (power / 2)
            cost += term
            if squares[lane] > floor * floor:
                irls_weights[lane] = term / squares[lane]
            else:
                irls_weights[lane] = masses[lane] * floor ** (power - 2)
    return cost, weight


@subroutine
def _add_products(
    factors: Floats, left: Matrix, right: Matrix, count: int, sums: Out[Matrix]
) -> None:
    for row in range(len(left)):
        for column in range(len(right)):
            total = 0.0
            for lane in range(count):
                total += factors[lane] * left[row, lane] * right[column, lane]
            sums[row, column] += total
