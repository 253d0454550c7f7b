"""Weighted sparse points, without their empty columns and at an ordinary scale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, hstack

from corefit.engine.arrays import Floats, Labels, Matrix, Points, Rows
from corefit.engine.kernels.sparse import gram_square, gram_times
from corefit.engine.rounding import LONG_SUM, gamma, round_up
from corefit.engine.threads import in_parallel

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# |p|² − 2p·c + |c|² has the digits that a cost needs, down to this share of its terms.
LEAST_EXPANDED = 1e-4
_UNDERFLOW = 1e-140  # of a norm: more than its squares can lose by underflow
_PIECES = 4  # of a pass; fixed, so that the thread count cannot change a sum
_MEDIAN_ROWS = 63  # odd, so that a median is no average
_GRAM_WORK, _GRAM_WORK_PER_ENTRY = 3e8, 100  # products, that the Gram matrix's norm may take


@dataclass(frozen=True)
class SparsePoints:
    """`squares` are the rows' squared lengths."""

    matrix: Any
    weights: Floats
    squares: Floats
    threads: int

    @staticmethod
    def of(matrix: Any, weights: Floats, threads: int) -> "SparsePoints":
        return SparsePoints(matrix, weights, squares_of(matrix), threads)

    @property
    def n(self) -> int:
        return len(self.weights)

    @property
    def d(self) -> int:
        return int(self.matrix.shape[1])

    @cached_property
    def arrays(self) -> tuple[Rows, Labels, Floats]:
        """As the kernels take them."""
        return _arrays(self.matrix)

    @cached_property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def mean(self) -> Floats:
        """Each column is summed pairwise, since a running sum loses digits on repeated rows."""
        starts, rows, values = self._by_columns
        is_filled, sums = np.diff(starts) > 0, np.zeros(self.d)
        sums[is_filled] = np.add.reduceat(values * self.weights[rows], starts[:-1][is_filled])
        return sums / self.weight

    @cached_property
    def total(self) -> float:
        """Σ weight · |p|²."""
        return float(self.weights @ self.squares)

    @cached_property
    def finest_scale(self) -> float:
        """The least of the columns' largest magnitudes, or 0 without entries.

        A distance that is rounding beside this is rounding in every column.
        """
        magnitudes = np.zeros(self.d)
        np.maximum.at(magnitudes, self.matrix.indices, np.abs(self.matrix.data))
        return float(magnitudes[magnitudes > 0].min()) if magnitudes.any() else 0.0

    @property
    def rounding(self) -> float:
        """The share of `total` that rounding can move a sum over these rows and columns by."""
        return gamma(4 * (self.n + self.d) + LONG_SUM)

    def each(self, step: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        return in_parallel(step, items, self.threads)

    def pieces(self, most: int) -> list[slice]:
        """Cut the rows into runs of at most so many."""
        size = min(-(-self.n // _PIECES), most)
        return [slice(start, min(start + size, self.n)) for start in range(0, self.n, size)]

    def taken(self, rows: Rows, weights: Floats) -> "SparsePoints":
        return SparsePoints(self.matrix[rows], weights, self.squares[rows], self.threads)

    def within(self, columns: Rows) -> "SparsePoints":
        """Keep `columns`, and add a last one with the norm of each row's other entries.

        That changes no distance from a shape whose values are all in `columns`.
        """
        is_omitted = np.ones(self.d)
        is_omitted[columns] = 0
        omitted_norms = np.sqrt(self.matrix.power(2) @ is_omitted)
        matrix = hstack([self.matrix[:, columns], csr_array(omitted_norms[:, None])], "csr")
        return replace(self, matrix=matrix)

    def gram_times(self, weights: Floats, dense: Points) -> Points:
        """Return Σ weight · p·pᵀ times a block, half of its columns on each thread."""
        halves = np.array_split(dense, min(2, dense.shape[1]), axis=1)
        return np.hstack(self.each(lambda half: gram_times(*self.arrays, weights, half), halves))

    @property
    def gram_excess(self) -> float:
        """The work of `gram_norm`, which long rows make large, over what it may take."""
        lengths = np.diff(self.matrix.indptr).astype(float)
        return float(lengths @ lengths / (_GRAM_WORK + _GRAM_WORK_PER_ENTRY * self.matrix.nnz))

    def gram_norm(self, weights: Floats) -> float:
        """Return at least the Frobenius norm of Σ weight · p·pᵀ, for weights of either sign."""
        shares = [np.arange(first, self.d, _PIECES) for first in range(_PIECES)]
        arrays = *self.arrays, weights, *self._by_columns
        square = sum(self.each(lambda own: gram_square(*arrays, own), shares))
        entries = gamma(self.n + 4) * float(np.abs(weights) @ self.squares) + _UNDERFLOW
        return (
            round_up(
                math.sqrt(square),
                self.gram_excess * (_GRAM_WORK + _GRAM_WORK_PER_ENTRY * self.matrix.nnz) + 16,
            )
            + entries
        )

    @cached_property
    def _by_columns(self) -> tuple[Rows, Labels, Floats]:
        return _arrays(self.matrix.tocsc())


def squares_of(matrix: Any) -> Floats:
    squared = csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return np.asarray(squared @ np.ones(matrix.shape[1]))


def _arrays(matrix: Any) -> tuple[Rows, Labels, Floats]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


@dataclass(frozen=True)
class Frame:
    """The points are (value − shift) · scale in some columns, and their weights are scaled."""

    d: int
    columns: Rows
    shifts: Floats
    scale: float
    weight_scale: float

    @staticmethod
    def of(matrix: Any, weights: Floats, may_shift: bool, keeps_all: bool) -> "Frame":
        """A column that is over half full, such as a year, is shifted to keep its digits."""
        n, d = matrix.shape
        counts = np.bincount(matrix.indices, minlength=d)
        shifts = np.zeros(d)
        if may_shift and len(full_columns := np.flatnonzero(2 * counts > n)):
            shifts[full_columns] = _estimate_medians(matrix, weights, full_columns)
            entry_shifts = shifts[matrix.indices]
            loses_digits = (matrix.data - entry_shifts) + entry_shifts != matrix.data
            shifts[matrix.indices[loses_digits]] = 0
        columns = np.arange(d) if keeps_all else np.flatnonzero(counts)
        largest = float(np.abs(_shift_columns(matrix, shifts).data).max(initial=0))
        scale, weight_scale = (
            2.0 ** -np.clip(math.frexp(own)[1], -1000, 1000) for own in (largest, weights.max())
        )
        return Frame(
            d, columns, shifts, 1.0 if 2**-8 < scale < 2**8 else float(scale), float(weight_scale)
        )

    def points(self, matrix: Any, weights: Floats, threads: int) -> SparsePoints:
        places = np.zeros(self.d, np.int32)
        places[self.columns] = np.arange(len(self.columns))
        matrix = _shift_columns(matrix, self.shifts)
        values = matrix.data * self.scale
        inside = csr_array(
            (values, places[matrix.indices], matrix.indptr), (len(weights), len(self.columns))
        )
        return SparsePoints.of(inside, weights * self.weight_scale, threads)

    def round_centers(self, centers: Matrix) -> None:
        """Round `centers` (d, k) in place to the values that `restored` can return."""
        shifts = self.shifts[self.columns]
        rows = np.flatnonzero(shifts)
        offsets = shifts[rows, None]
        centers[rows] = ((centers[rows] / self.scale + offsets) - offsets) * self.scale

    def widened(self, rows: Matrix) -> Matrix:
        """Put the empty columns back."""
        if len(self.columns) == self.d:
            return rows
        wide = np.zeros((len(rows), self.d))
        wide[:, self.columns] = rows
        return wide

    def restored(self, places: Matrix) -> Matrix:
        wide = self.widened(places)
        return wide / self.scale + self.shifts if self.scale != 1 or self.shifts.any() else wide

    def cost(self, scaled: float, power: float) -> float:
        with np.errstate(over="ignore"):
            return float(scaled / self.weight_scale * np.float64(self.scale) ** -power)


def _estimate_medians(matrix: Any, weights: Floats, columns: Rows) -> Floats:
    """Return the weighted median of each of `columns`, over a few rows."""
    cumulative_weights = np.cumsum(weights)
    levels = (np.arange(_MEDIAN_ROWS) + 0.5) / _MEDIAN_ROWS * cumulative_weights[-1]
    rows = np.searchsorted(cumulative_weights, levels)
    return np.asarray(np.median(matrix[rows][:, columns].toarray(), axis=0))


def _shift_columns(matrix: Any, shifts: Floats) -> Any:
    """Subtract `shifts` from every row, which fills the empty cells of the shifted columns."""
    if not shifts.any():
        return matrix
    return matrix - csr_array(shifts[None])[np.zeros(matrix.shape[0], np.int64)]
