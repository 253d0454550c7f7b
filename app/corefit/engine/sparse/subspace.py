"""One flat under power 2 for sparse points: distances, and a coreset with its error.

Write Δ for the coreset's scatter matrix less the input's. A j-flat through the mean has a cost
that is off by at most |trace Δ| + √j · ‖Δ‖, in the Frobenius norm. Divided by a lower bound on
every flat's cost, that proves a relative error. Where the bound is too small, it is measured.
"""

import math
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.sampling import draws
from corefit.engine.core.source import Sample
from corefit.engine.coresets.audit import MARGIN
from corefit.engine.coresets.coreset import Error
from corefit.engine.coresets.sizing import Construction
from corefit.engine.rounding import TINY
from corefit.engine.sparse.points import LEAST_EXPANDED, SparsePoints
from corefit.engine.sparse.spectrum import Scatter

_BLOCK_VALUES = 1 << 20
_AUDIT_STEPS = 4  # of subspace iteration on Δ
_MAX_PROVED_ERROR = 1.0  # a larger one says nothing, so the error is measured


def project(
    points: SparsePoints,
    origin: Floats,
    basis: Matrix,
    coordinates: Matrix | None,
    per_variance: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return the squared distances from a flat and any leverages, and write any coordinates."""
    across, shift = np.ascontiguousarray(basis.T), basis @ origin
    squares, leverages, origin_square = (
        np.empty(points.n),
        np.zeros(points.n),
        float(origin @ origin),
    )

    def step(rows: slice) -> None:
        own, sizes = points.matrix[rows], points.squares[rows] + origin_square
        along = own @ across - shift
        found = sizes - 2 * (own @ origin) - np.vecdot(along, along)
        near = np.flatnonzero(found < LEAST_EXPANDED * sizes)
        for some in np.array_split(near, 1 + len(near) * points.d // _BLOCK_VALUES):
            offsets = own[some].toarray() - origin - along[some] @ basis
            found[some] = np.vecdot(offsets, offsets)
        squares[rows] = found
        if per_variance is not None:
            leverages[rows] = np.square(along) @ per_variance
        if coordinates is not None:
            coordinates[rows] = along

    points.each(step, points.pieces(max(_BLOCK_VALUES // max(len(basis), 1), 256)))
    return squares, leverages


@dataclass
class SubspaceCoresets(Construction):
    """Draws by cost and by leverage (Xiao's Algorithm 4).

    `basis` (j, d) and `squared_distances` are the fit's. No j-flat costs less than `lower_bound`.
    """

    scatter: Scatter
    basis: Matrix
    squared_distances: Floats
    importance: Floats
    lower_bound: float
    is_perfect: bool
    rng: np.random.Generator
    decay: float = 0.5

    def build(self, size: int) -> Sample:
        points = self.scatter.points
        rows, factors = draws(self.importance, size / self.importance.sum(), self.rng)
        rows, weights = rows[:size], (points.weights[rows] * factors)[:size]
        return Sample(np.empty((len(rows), 0)), weights * (points.weight / weights.sum()), rows)

    def error_of(self, coreset: Sample, is_probe: bool = False) -> Error:
        points = self.scatter.points
        excess = np.bincount(coreset.rows, coreset.weights, points.n) - points.weights
        can_prove = points.gram_excess <= 1 and self.lower_bound > 0
        if can_prove and (error := self._prove_error(excess)) <= _MAX_PROVED_ERROR:
            return Error(error, is_proved=True)
        measured = self._measure_error_within(excess)
        if not self.is_perfect:
            measured += self._measure_error_across(excess)
        return Error(MARGIN * measured + 1e-12, is_proved=False)

    def _prove_error(self, excess: Floats) -> float:
        """Bound the relative error of every j-flat. `excess` is coreset less input weight."""
        points = self.scatter.points
        origin = self.scatter.origin
        j = len(self.basis)
        # About the origin, Δ is Σ excess · p·pᵀ less terms in these two sums.
        excess_weight = float(excess.sum())
        excess_sum = excess @ points.matrix
        origin_norm = math.hypot(*origin)
        trace = excess @ points.squares - 2 * (excess_sum @ origin) + excess_weight * origin_norm**2
        magnitude = np.abs(excess) @ (points.squares + origin_norm**2)
        rounding = 8 * math.sqrt(j + 1) * points.rounding * magnitude
        shifts = 2 * origin_norm * float(np.linalg.norm(excess_sum))
        shifts += abs(excess_weight) * origin_norm**2
        frobenius_norm = points.gram_norm(excess) + shifts
        error = (abs(trace) + math.sqrt(j) * frobenius_norm + rounding) / (self.lower_bound + TINY)
        if self.scatter.is_centred:  # a flat h from the mean costs weight · h² more
            drift = float(np.linalg.norm(excess_sum - excess_weight * origin))
            drift += 4 * points.rounding * math.sqrt(points.weight * points.total)
            error += drift / math.sqrt(points.weight * self.lower_bound + TINY)
            error += abs(excess_weight) / points.weight + points.rounding
        return float(error)

    def _measure_error_within(self, excess: Floats) -> float:
        """Return the largest relative error of a squared affine function of the fit's axes.

        A flat that turns away from the fit pays a sum of such squares.
        """
        points = self.scatter.points
        across = np.ascontiguousarray(self.basis.T)
        width = len(self.basis) + 1
        moments = np.zeros((2, width, width))
        for rows in points.pieces(max(_BLOCK_VALUES // width, 256)):
            lifted = np.empty((rows.stop - rows.start, width))
            lifted[:, 0] = 1 if self.scatter.is_centred else 0
            lifted[:, 1:] = points.matrix[rows] @ across - self.scatter.origin @ across
            moments += [lifted.T * weights[rows] @ lifted for weights in (points.weights, excess)]
        norms = np.sqrt(moments[0].diagonal())
        # An axis along which only rounding spreads the points would give a ratio of noise.
        is_used = norms > 1e-10 * math.sqrt(points.weight) * points.finest_scale
        is_used[0] = self.scatter.is_centred
        whole, change = moments[:, is_used][:, :, is_used] / np.outer(
            norms[is_used], norms[is_used]
        )
        values, vectors = np.linalg.eigh(whole)
        whitening = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
        return float(np.abs(np.linalg.eigvalsh(whitening.T @ change @ whitening)).max(initial=0))

    def _measure_error_across(self, excess: Floats) -> float:
        """Return the relative error of the fit's residuals, with Δ's j largest axes among them."""
        points = self.scatter.points
        origin = self.scatter.origin
        j = len(self.basis)
        excess_sum = excess @ points.matrix - excess.sum() * origin

        def remove_basis(block: Matrix) -> Matrix:
            return np.asarray(block - self.basis.T @ (self.basis @ block))

        def multiply_by_delta(block: Matrix) -> Matrix:
            image = points.gram_times(excess, block) - np.outer(
                excess @ points.matrix, origin @ block
            )
            return remove_basis(image - np.outer(origin, excess_sum @ block))

        block = remove_basis(self.rng.standard_normal((points.d, min(j + 8, points.d))))
        for _ in range(_AUDIT_STEPS):
            block = remove_basis(np.linalg.qr(multiply_by_delta(block))[0])
        magnitudes = np.sort(np.abs(np.linalg.eigvalsh(block.T @ multiply_by_delta(block))))[::-1]
        # Rounding in Δ aside, no axes can hold more than the residuals of the reweighted rows.
        turned = min(magnitudes[:j].sum(), np.abs(excess) @ self.squared_distances)
        cost = points.weights @ self.squared_distances
        drift = float(np.linalg.norm(excess_sum - excess_sum @ self.basis.T @ self.basis))
        drift = min(drift, float(np.abs(excess) @ np.sqrt(self.squared_distances)))
        shifted = drift * math.sqrt(cost / points.weight) if self.scatter.is_centred else 0.0
        return float((abs(excess @ self.squared_distances) + turned + shifted) / (cost + TINY))
