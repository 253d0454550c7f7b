"""Lower bounds for one flat under powers other than 2, and under max. See docs/bounds.md.

Each takes any flat as a hint. A poor hint makes the bound weak, never false.
"""

import math
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import NO_BOUND, Bound
from corefit.engine.core.linalg import spectral_norm
from corefit.engine.core.scatter import for_matrices, principal_axes
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.core.transfer import at_higher_power
from corefit.engine.kernels.flats import nearest_flat
from corefit.engine.rounding import LONG_SUM, gamma, round_down

_BLOCK = 2048  # points, whose products stay in the cache


def distance_limit(source: Source, through_origin: bool) -> float:
    """Bound every point's distance to an optimal flat, which must meet the points' hull."""
    extent = source.extent
    corner = math.hypot(*np.maximum(np.abs(extent.low), np.abs(extent.high)))
    return corner if through_origin else extent.diagonal


def high_power_bound(source: Source, flat: Matrix, power: float, through_origin: bool) -> Bound:
    """Bound a power above 2 by Hölder's inequality, from a reweighted sum of squares."""
    j, shape = len(flat) - 1, flat[None].copy()
    scale = max(source.map(partial(_farthest, shape=shape)))
    if scale == 0:
        return NO_BOUND
    cost = math.fsum(source.map(partial(_scaled_cost, shape=shape, scale=scale, power=power)))
    weighting = partial(_scaled_terms, shape=shape, scale=scale, power=power - 2)
    squares = principal_axes(source, j, through_origin, weighting).least / scale**2
    value = cost * (scale * math.sqrt(round_down(squares / cost, LONG_SUM))) ** power
    if squares < 0.98 * cost:  # the hint is not what its own weights favour; try equal ones
        even = principal_axes(source, j, through_origin)
        value = max(value, at_higher_power(even.least, even.weight, 2, power))
    return Bound(round_down(value, LONG_SUM), "reweighted_spectrum")


def low_power_bound(
    source: Source, sample: Sample, flat: Matrix, power: float, floor: float, through_origin: bool
) -> Bound:
    """Bound a power below 2 by a dual solution: one vector s for each point, summing to 0.

    For a flat with projector Q on its normals, Σ w·sᵀQx is at most cost^(1/power) times the dual
    norm of s, and at least the sum of the d − j least eigenvalues of Σ w·x·sᵀ. The vectors are
    the hint's residual directions, balanced exactly, plus a multiple of the position along the
    hint, which makes tilting it costly. `floor` smooths residuals near 0.
    """
    farthest = distance_limit(source, through_origin)
    if power < 1:
        linear = low_power_bound(source, sample, flat, 1.0, floor, through_origin)
        return Bound(linear.value * farthest ** (power - 1), "dual") if linear.value else NO_BOUND
    d, j, basis, first = source.d, len(flat) - 1, flat[1:], 1 if through_origin else 0
    along = (sample.points - flat[0]) @ basis.T
    squares, axes = np.linalg.eigh(along.T * sample.weights @ along / sample.weights.sum())
    whitening = axes.T / np.sqrt(np.maximum(squares, floor**2) / max(j, 1))[:, None] / max(j, 1)
    step = partial(
        _dual_sums, flat=flat, whitening=whitening, power=power, floor=floor, first=first
    )
    sums, norms = zip(*for_matrices(source).map(step), strict=True)
    across_norm, along_norm = (_dual_norm(part, 1.0, power) for part in np.array(norms).T)
    products, levers = np.hsplit(sum(sums), [d])
    frame = np.block([[np.ones((1, 1)), np.zeros((1, d))], [np.zeros((j, 1)), basis]])[first:]
    inverse = np.linalg.pinv(frame @ levers)
    balance, tilt_term = inverse @ frame @ products, inverse @ frame[:, 1:]
    balance -= balance @ basis.T @ basis
    products = products - levers @ balance
    across_norm += spectral_norm(balance) * along_norm
    along_norm *= spectral_norm(tilt_term)
    # An optimal flat passes within `span` of the hint's point, and so does every point.
    span = farthest + (0 if through_origin else math.dist(flat[0], source.extent.middle))
    best, top = 0.0, np.linalg.eigvalsh(products[1:] + products[1:].T)[-1] / 2
    for tilt_penalty in top * np.array([1.0, 1.02, 1.2, 1.6, 0.8, 0.5, 0.25]):
        matrix = products + tilt_penalty * levers @ tilt_term
        value = np.linalg.eigvalsh(matrix[1:] + matrix[1:].T)[: d - j].sum() / 2
        value -= 0 if through_origin else span * np.linalg.norm(matrix[0])
        if value > 0:
            best = max(best, value / math.hypot(across_norm, tilt_penalty * along_norm))
    additions = min(source.n, _BLOCK) + source.n // _BLOCK + 8 * d
    # Each entry of the matrix sums terms of at most span · weight · |s|, and Hölder bounds those.
    best -= gamma(2 * additions) * math.sqrt(d) * span * source.extent.weight ** (1 / power)
    return Bound(round_down(max(best, 0.0), 4 * LONG_SUM) ** power, "dual")


def witness_bound(witnesses: Sample, multipliers: Floats, j: int, through_origin: bool) -> Bound:
    """Bound the largest distance by the least mean square under multipliers of the witnesses."""
    used = multipliers > 1e-9 * multipliers.max()
    points, multipliers = witnesses.points[used], multipliers[used] / multipliers[used].sum()
    spreads = np.linalg.svd(_rooted(points, multipliers, through_origin), compute_uv=False)
    offsets = points - (0 if through_origin else points[0])
    size = math.sqrt(multipliers @ np.square(offsets).sum(axis=1))
    # Singular values are off by ulps of the whole matrix, and the multipliers' sum by one each.
    value = float(np.linalg.norm(spreads[j:])) - gamma(8 + len(spreads)) * size
    value = round_down(value, 4 * len(points))
    return (
        Bound(value, "weighted_witnesses", np.sort(witnesses.rows[used])) if value > 0 else NO_BOUND
    )


def climbed_witness_bound(witnesses: Sample, j: int, through_origin: bool) -> Bound:
    """Choose the multipliers by multiplicative ascent, for when no optimal ones are known."""
    offsets = witnesses.points - (0 if through_origin else witnesses.points[0])
    points = np.linalg.qr(offsets.T)[1].T  # the same points, in no more dimensions than rows
    multipliers = np.full(len(points), 1 / len(points))
    best, best_multipliers = 0.0, multipliers
    for step in range(max(8, min(150, 2 * 10**8 // (points.size * points.shape[1])))):
        centred = points - (0 if through_origin else multipliers @ points)
        normals = np.linalg.eigh(centred.T * multipliers @ centred)[1][:, ::-1][:, j:]
        squares = np.square(centred @ normals).sum(axis=1)
        if not (mean := multipliers @ squares) > 0:
            break
        if mean > best:
            best, best_multipliers = mean, multipliers
        multipliers = multipliers * np.exp((squares / squares.max() - 1) * 3 / math.sqrt(step + 1))
        multipliers /= multipliers.sum()
    return witness_bound(witnesses, best_multipliers, j, through_origin)


def _rooted(points: Matrix, multipliers: Floats, through_origin: bool) -> Matrix:
    if not through_origin:
        points = points - points[0]
        for _ in range(2):  # the second removes the first mean's rounding
            points = points - multipliers @ points
    return np.asarray(points * np.sqrt(multipliers)[:, None])


def _distances(chunk: Chunk, shape: np.ndarray) -> Floats:
    return np.where(chunk.weights > 0, nearest_flat(chunk.points, shape)[1], 0.0)


def _farthest(chunk: Chunk, shape: np.ndarray) -> float:
    return float(_distances(chunk, shape).max())


def _scaled_terms(chunk: Chunk, shape: np.ndarray, scale: float, power: float) -> Floats:
    return chunk.weights * (_distances(chunk, shape) / scale) ** power


def _scaled_cost(chunk: Chunk, shape: np.ndarray, scale: float, power: float) -> float:
    return float(_scaled_terms(chunk, shape, scale, power).sum())


def _dual_sums(
    chunk: Chunk, flat: Matrix, whitening: Matrix, power: float, floor: float, first: int
) -> tuple[Matrix, list[float]]:
    """Return Σ w·(1, x)·(s, e)ᵀ and the dual norms of s and e: the products across and along."""
    basis, d = flat[1:], flat.shape[1]
    sums, norms = np.zeros((d + 1, d + len(flat) - first)), [(0.0, 0.0)]
    for start in range(0, len(chunk.points), _BLOCK):
        points, weights = (
            chunk.points[start : start + _BLOCK],
            chunk.weights[start : start + _BLOCK],
        )
        if not weights.all():
            points, weights = points[weights > 0], weights[weights > 0]
        offsets = np.subtract(points.T, flat[0][:, None], order="C")
        along = basis @ offsets
        across = offsets - basis.T @ along
        across -= basis.T @ (basis @ across)
        levers = np.vstack([np.ones(len(weights)), whitening @ along])[first:]
        found = []
        for vectors, least in ((across, floor), (levers, 1e-9)):
            lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
            factors = np.maximum(lengths, least) ** (power - 2)
            vectors *= factors
            found.append(_dual_norm(lengths * factors, weights, power))
        sums += np.vstack([weights, offsets * weights]) @ np.vstack([across, levers]).T
        norms.append((found[0], found[1]))
    return sums, [_dual_norm(part, 1.0, power) for part in np.array(norms).T]


def _dual_norm(lengths: Floats, weights: Floats | float, power: float) -> float:
    largest = float(lengths.max(initial=0.0))
    if power == 1 or largest == 0:
        return largest
    dual = power / (power - 1)
    return largest * float(np.sum(weights * (lengths / largest) ** dual) ** (1 / dual))
