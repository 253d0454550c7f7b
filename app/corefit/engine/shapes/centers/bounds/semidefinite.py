"""Bounds for k centres in any dimension, from distances between points. See docs/bounds.md.

For a power up to 2, a cluster of weight W costs at least Σ w·w'·distance^power / 2W over its
ordered pairs. Relaxing the partition gives a semidefinite program (Peng and Wei 2007), and any
matrix below the pair costs proves a bound through its eigenvalues. Large inputs are dealt into
groups.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Matrix32
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.linalg import squares_at_least
from corefit.engine.core.sampling import positive_points
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.rounding import SMALL_SQUARE, TINY, gamma
from corefit.engine.shapes.centers.bounds.groups import Groups

_MOST_ALONE = 2000  # an input this small is one group
_MOST_GROUP = 1400  # points; a group's eigenvalues cost the cube of this
_QUICK_WORK = 4e7  # what a default call may spend, as `_work` counts it
_WORK_PER_YIELD = 6e8  # in nanoseconds, roughly
_RELAXATION = 1.6  # over-relaxation, in the range that Boyd and others (2011) advise


def quick_semidefinite(source: Source, fit: Fit, power: float, rng: np.random.Generator) -> float:
    """Bound a small input from small groups and the program's starting point, or return 0."""
    size = 6 * len(fit.shape) + 32
    count = -(-source.extent.count // size)
    if count * _work(min(size, source.extent.count), source.d, len(fit.shape), 0) > _QUICK_WORK:
        return 0.0
    groups = Groups(source, count, rng)
    values = source.each(partial(_proved, groups, fit.shape, power, count, 0), range(count))
    return groups.total(np.array(values), min(power, 2), power)


def tighter_semidefinite(
    source: Source, fit: Fit, power: float, rng: np.random.Generator
) -> Iterator[float]:
    """Yield bounds from small groups, then from fewer and larger ones that join them."""
    n, k = source.extent.count, len(fit.shape)
    if n <= k or (n > _MOST_ALONE and 8 * k > _MOST_GROUP):
        return
    fewest = 1 if n <= _MOST_ALONE else -(-n // _MOST_GROUP)
    joined = max(n // fewest // (12 * k + 64), 1)
    groups = Groups(source, fewest * joined, rng)
    values = np.zeros(fewest * joined)
    sweeps = [(fewest * joined, 4)] if joined > 1 else []  # the groups, and the steps on each
    if fewest > 1:
        sweeps += [(fewest, 8), (fewest, 30)]
    for count, steps in sweeps:
        values = values.reshape(-1, count).sum(axis=0)
        batch = max(int(_WORK_PER_YIELD / _work(n // count, source.d, k, steps)), 2)
        for start in range(0, count, batch):
            chosen = range(start, min(start + batch, count))
            found = source.each(partial(_proved, groups, fit.shape, power, count, steps), chosen)
            values[chosen] = np.maximum(values[chosen], found)
            yield groups.total(values, min(power, 2), power)
    if fewest == 1:
        relaxation = Relaxation(positive_points(source), fit.shape, min(power, 2))
        for stretch in range(12):
            relaxation.advance(int(np.clip(_WORK_PER_YIELD / _work(n, 0, k, 1) * 12, 2, 40)))
            yield groups.total(np.array([relaxation.proved()]), min(power, 2), power)
            relaxation.raise_penalty(1.5 if stretch < 5 else 1.0)


def _work(size: int, d: int, k: int, steps: int) -> float:
    """Count a group's products, eigenvalues and steps, weighted by their measured nanoseconds."""
    return 1e5 + size**2 * (25 + d / 20 + size / 20 + steps * (7 + k / 8))


def _proved(
    groups: Groups, centers: Shape, power: float, count: int, steps: int, index: int
) -> float:
    group = groups.union(count, index)[:_MOST_ALONE]
    if len(group) <= len(centers):
        return 0.0
    relaxation = Relaxation(group, centers, min(power, 2))
    relaxation.advance(steps)
    return relaxation.proved()


class Relaxation:
    """The program for one group of more than k points, solved by Douglas-Rachford steps.

    The state's positive part is the relaxed partition. Its negative part, times the penalty,
    is what the proof takes off the pair costs.
    """

    def __init__(self, group: Sample, centers: Shape, power: float) -> None:
        self._k, roots, squares = (
            len(centers),
            np.sqrt(group.weights),
            squares_at_least(group.points),
        )
        self._costs = squares ** (power / 2) * roots * (roots[:, None] / 2)
        self._unit = roots / np.linalg.norm(roots)
        labels, own = nearest_centers(group.points, centers)
        members = (labels[:, None] == np.unique(labels)) * roots[:, None]
        members /= np.linalg.norm(members, axis=0)
        partition = members @ members.T
        self._penalty = 0.7 * float(np.vdot(partition, self._costs)) / self._k + SMALL_SQUARE
        # Start from the fit's partition, with the pairs that it separates brought about as near
        # as pairs within a cluster are.
        near = (own[:, None] + (own + own.mean())) ** (power / 2) * roots * (roots[:, None] / 2)
        excess = np.clip((near - self._costs) / self._penalty, -1e12, 0)
        self._state = np.where(partition > 0, partition, excess).astype(np.float32)
        others = np.sqrt(squares[:, : self._k + 8] / (squares.max() + TINY))
        self._basis = np.hstack([members, others])[:, : len(group) - 1].astype(np.float32)

    def advance(self, steps: int) -> None:
        unit, state = self._unit.astype(np.float32), self._state
        scaled = np.minimum(self._costs / self._penalty, 1e12).astype(np.float32)
        rank = self._basis.shape[1]
        for _ in range(steps):
            matrix = np.abs(state)
            matrix -= scaled
            values, vectors = _ritz_pairs(matrix, unit, self._basis)
            shares = _capped_shares(values, self._k - 1)
            used = np.count_nonzero(shares)
            rank = max(rank, min(used + 8, 4 * self._k + 8))
            self._basis = vectors[:, :rank]
            factor = np.column_stack([unit, vectors[:, :used] * np.sqrt(shares[:used])])
            factor = factor.astype(np.float32)
            np.maximum(state, 0, out=matrix)
            matrix *= _RELAXATION
            state -= matrix
            state += np.matmul(factor, _RELAXATION * factor.T, out=matrix)

    def raise_penalty(self, factor: float) -> None:
        """Let the proof's part move faster, which later steps need."""
        self._penalty *= factor
        self._state[self._state < 0] /= factor

    def squares(self, points: Matrix) -> Floats:
        """Estimate each point's squared distance to its centre under the relaxed partition."""
        mixes, offsets = np.maximum(self._state, 0) * self._unit, points - points[0]
        means = mixes @ offsets / (mixes.sum(axis=1, keepdims=True) + TINY)
        return np.asarray(np.square(offsets - means).sum(axis=1))

    def proved(self) -> float:
        """Return a lower bound on the group's optimum."""
        matrix = self._costs + self._penalty * np.fmin(self._state, 0).astype(np.float64)
        matrix = np.minimum(matrix, matrix.T)
        unit, size = self._unit, float(np.linalg.norm(matrix))
        product = matrix @ unit
        mean = float(unit @ product)
        # Project off the unit vector, and move its eigenvalue above all the others.
        product -= (mean + size) / 2 * unit
        matrix -= np.outer(product, unit) + np.outer(unit, product)
        value = mean + np.linalg.eigvalsh(matrix)[: self._k - 1].sum()
        # Each of k eigenvalues is off by ulps of the norm, from the projection and from LAPACK.
        value -= gamma(8 * self._k * (len(unit) + 8)) * (size + np.linalg.norm(self._costs))
        return float(value) if value > 0 else 0.0


def _ritz_pairs(matrix: Matrix32, unit: np.ndarray, basis: Matrix32) -> tuple[np.ndarray, Matrix32]:
    """Improve the leading eigenpairs orthogonal to `unit` by one Rayleigh-Ritz step."""
    from scipy.linalg import eigh, qr

    span = np.column_stack([unit, basis, matrix @ basis])
    span = qr(span, mode="economic", overwrite_a=True, check_finite=False)[0][:, 1:]
    values, vectors = eigh(span.T @ (matrix @ span), driver="evd", check_finite=False)
    return values[::-1].astype(np.float64), span @ vectors[:, ::-1]


def _capped_shares(values: np.ndarray, total: int) -> np.ndarray:
    """Shift the values so that, clipped to [0, 1], they add up to `total`."""
    knots = np.sort(np.concatenate([values, values - 1]))[::-1]
    sums = np.clip(values - knots[:, None], 0, 1).sum(axis=1)
    return np.asarray(np.clip(values - np.interp(total, sums, knots), 0, 1))
