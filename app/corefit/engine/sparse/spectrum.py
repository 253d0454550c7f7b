"""Principal axes of sparse points, and a proved bound on what any j of them can hold.

Ritz values only bound the scatter matrix's eigenvalues from below. But the squares of all the
eigenvalues add up to its squared Frobenius norm, so the first j cannot be much larger.
"""

import math
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix, Points
from corefit.engine.rounding import TINY
from corefit.engine.sparse.points import SparsePoints

_SPARE_AXES, _LANES = 0.2, 32  # iterated beside the j; the block is a multiple of the second
_MOST_STEPS = 100
_TOLERANCE, _QUICK_TOLERANCE = 4e-5, 2e-3  # of the cost, that a step must gain
_LEAST_IN_FLOAT32 = 1e-3  # of the trace; a smaller cost needs further steps in float64


@dataclass(frozen=True)
class Scatter:
    """Σ weight · (p − origin)(p − origin)ᵀ, about the mean or about 0."""

    points: SparsePoints
    is_centred: bool

    @property
    def origin(self) -> Floats:
        return self.points.mean if self.is_centred else np.zeros(self.points.d)

    @property
    def trace(self) -> float:
        return max(self.points.total - self.points.weight * float(self.origin @ self.origin), 0.0)

    def times(self, block: Points) -> Points:
        found = self.points.gram_times(self.points.weights, block)
        if self.is_centred:
            origin = self.origin.astype(block.dtype)
            found -= np.multiply.outer(origin, self.points.weight * (origin @ block))
        return found

    def axes(self, j: int, is_quick: bool, rng: np.random.Generator) -> tuple[Matrix, Floats]:
        """Return j orthonormal rows by subspace iteration, and more than j Ritz values."""
        points = self.points
        width = min(-(-math.ceil(j * (1 + _SPARE_AXES) + 4) // _LANES) * _LANES, points.d)
        # The axes of text lie close to its commonest words.
        spreads = points.weights @ points.matrix.power(2) - points.weight * self.origin**2
        block = rng.standard_normal((1024, width), np.float32)[rng.integers(1024, size=points.d)]
        block *= 0.1 / math.sqrt(points.d)
        block[np.argsort(-spreads)[:width], np.arange(width)] = 1
        block, held = self._orthonormal(block), -math.inf
        for _ in range(_MOST_STEPS if width < points.d else 0):
            image = self.times(block)
            values = np.linalg.eigvalsh(self._product(block, image))[::-1]
            before, held = held, float(values[:j].sum())
            # Shifting by half the least value damps all below it twice as fast.
            image -= np.float32(values[-1] / 2 - 1e-5 * values[0] - 1e-30) * block
            block = self._orthonormal(image)
            gain = (_QUICK_TOLERANCE if is_quick else _TOLERANCE) * (self.trace - held)
            if held - before <= max(gain, 1e-7 * held):
                break
        exact = self._orthonormal(block.astype(np.float64))
        if np.abs(self._product(exact, exact) - np.eye(width)).max() > 1e-13:
            exact = np.linalg.qr(exact)[0]
        held = -math.inf
        for step in range(_MOST_STEPS + 1):
            image = self.times(exact)
            values, turns = np.linalg.eigh(self._product(exact, image))
            before, held = held, float(values[-j:].sum()) if j else 0.0
            cost = self.trace - held
            is_settled = held - before <= max(_TOLERANCE * cost, 1e-15 * held)
            if cost > _LEAST_IN_FLOAT32 * self.trace or is_settled or step == _MOST_STEPS:
                break
            exact = np.linalg.qr(image)[0]
        return np.ascontiguousarray(self._turned(exact, turns[:, ::-1][:, :j]).T), np.maximum(
            values[::-1], 0
        )

    def least(self, j: int, ritz: Floats) -> float:
        """Bound the sum of squared distances to any j-flat. `ritz` may be empty."""
        points, error = self.points, self.points.rounding * self.points.total
        if (groups := math.ceil(points.gram_excess)) > 1:
            return self._least_by_groups(j + self.is_centred, groups)
        square = points.gram_norm(points.weights) ** 2 + 4 * error * points.total
        if self.is_centred:  # the Gram matrix less weight · mean · meanᵀ
            along = points.weights @ np.square(points.matrix @ self.origin)
            square += points.weight * (points.weight * (self.origin @ self.origin) ** 2 - 2 * along)
        floors = np.maximum(np.pad(ritz, (0, max(j - len(ritz), 0))) - error, 0)
        return max(
            self.trace
            - _most_held(max(square - floors[j:] @ floors[j:], 0), floors[:j])
            - 2 * error,
            0.0,
        )

    def _least_by_groups(self, j: int, groups: int) -> float:
        """For long rows. The optima of separate columns add up to at most the whole's."""
        least = 0.0
        for first in range(groups):
            own = SparsePoints.of(
                self.points.matrix[:, first::groups], self.points.weights, self.points.threads
            )
            held = math.sqrt(j) * own.gram_norm(own.weights)
            least += max(own.total * (1 - 2 * own.rounding) - held, 0.0)
        return least

    def _product(self, left: Points, right: Points) -> Matrix:
        halves = slice(len(left) // 2), slice(len(left) // 2, None)
        first, second = self.points.each(lambda own: left[own].T @ right[own], halves)
        return np.asarray(first, np.float64) + np.asarray(second, np.float64)

    def _turned(self, block: Points, turns: Matrix) -> Points:
        found, turns = (
            np.empty((len(block), turns.shape[1]), block.dtype),
            turns.astype(block.dtype),
        )
        halves = slice(len(block) // 2), slice(len(block) // 2, None)
        self.points.each(lambda own: np.matmul(block[own], turns, out=found[own]), halves)
        return found

    def _orthonormal(self, block: Points) -> Points:
        """Löwdin's way, which leaves nearly orthogonal columns nearly as they are."""
        gram = self._product(block, block)
        lengths = np.sqrt(np.diag(gram)) + 1e-30
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        return self._turned(
            block, vectors / np.sqrt(np.maximum(values, 1e-6)) @ vectors.T / lengths[:, None]
        )


def _most_held(square: float, floors: Floats) -> float:
    """Bound Σ λ, where each λ is at least its floor and Σ λ² is at most `square`.

    For any τ, λ − λ² / 2τ is largest at the greater of τ and the floor.
    """
    if not len(floors):
        return 0.0
    levels = np.append(floors[floors > 0], math.sqrt(square / len(floors)) + TINY)
    levels = np.geomspace(levels.min(), levels.max(), 256)[:, None]
    best = np.maximum(floors, levels)
    with np.errstate(over="ignore"):
        return float(
            np.min(
                best.sum(axis=1)
                + (square * (1 + 1e-12) - np.vecdot(best, best)) / (2 * levels[:, 0])
            )
        )
