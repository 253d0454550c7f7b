"""Chunked access to weighted points: the engine's only way to read its input."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from corefit.disk import large_zeros
from corefit.engine.arrays import Floats, Matrix, Points, Rows
from corefit.engine.kernels.extent import bounding_box
from corefit.engine.rounding import ULPS
from corefit.engine.threads import in_parallel
from corefit.errors import InvalidInput

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_View = Callable[[Points, Floats], tuple[Points, Floats]]

_MOST_COORDINATE = 1e150  # its square is still a float
_MOST_WEIGHT_RATIO = 1e200  # once scaled, the lightest weight times a cost does not underflow
_CHUNK_VALUES = 1 << 20  # 8 MB
_MOST_CHUNK_ROWS = 1 << 17  # a step's per-point arrays stay in the cache
_LEAST_CHUNK_VALUES = 1 << 15  # fewer are not worth a thread


@dataclass(frozen=True)
class Chunk:
    """Consecutive input rows, never empty. Weights may be 0, and are ones if none were given."""

    index: int
    start: int
    points: Points
    weights: Floats

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.points))

    def rng(self, seed: int) -> np.random.Generator:
        """Random numbers that do not depend on which thread or machine runs the chunk."""
        return np.random.default_rng([seed, self.index])

    def take(self, offsets: Rows) -> "Sample":
        """Copy some rows, counted from the chunk's start."""
        points = self.points.take(offsets, axis=0).astype(np.float64, copy=False)
        return Sample(points, self.weights[offsets], self.start + offsets)

    def positive(self) -> "Sample":
        """Copy the rows of positive weight."""
        return self.take(np.flatnonzero(self.weights))


@dataclass(frozen=True)
class Sample:
    """A few weighted points in memory, and the input rows that they came from."""

    points: Matrix
    weights: Floats
    rows: Rows

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> "Sample":
        return Sample(self.points[chosen], self.weights[chosen], self.rows[chosen])

    def weighted(self, weights: Floats) -> "Sample":
        return Sample(self.points, weights, self.rows)

    def distinct(self) -> "Sample":
        """Keep the first of each row, in their order."""
        return self[np.sort(np.unique(self.rows, return_index=True)[1])]

    def in_order(self) -> "Sample":
        """Sort by input row."""
        return self[np.argsort(self.rows)]

    def within(self, parent: "Sample") -> "Sample":
        """Turn rows of `parent` into the input rows that they came from."""
        return Sample(self.points, self.weights, parent.rows[self.rows])

    @staticmethod
    def join(samples: Sequence["Sample"]) -> "Sample":
        return Sample(
            np.concatenate([sample.points for sample in samples]),
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.rows for sample in samples]),
        )


@dataclass(frozen=True)
class Extent:
    """The box around the points of positive weight, their count, total and least weight."""

    low: Floats
    high: Floats
    count: int
    weight: float
    lightest: float = 1.0

    @property
    def middle(self) -> Floats:
        return self.low / 2 + self.high / 2

    @property
    def diagonal(self) -> float:
        return math.hypot(*(self.high - self.low))

    @property
    def coarsest_resolution(self) -> float:
        """A few ulps of the largest coordinate. Most points may be resolved far more finely."""
        return ULPS * math.hypot(*np.maximum(np.abs(self.low), np.abs(self.high)))

    def farthest_from(self, point: Floats) -> float:
        """Return the distance from a point to the farthest corner."""
        return math.hypot(*np.maximum(self.high - point, point - self.low))

    def joined(self, other: "Extent | None") -> "Extent":
        """Return the extent of both sets of points."""
        if other is None:
            return self
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        count, weight = self.count + other.count, self.weight + other.weight
        return Extent(low, high, count, weight, min(self.lightest, other.lightest))

    def check_range(self) -> None:
        """Raise InvalidInput if squared distances or weights would leave the range of floats."""
        if max(-self.low.min(), self.high.max()) > _MOST_COORDINATE or self.weight == math.inf:
            raise InvalidInput(
                f"coordinates must be within ±{_MOST_COORDINATE:g}, and the total weight finite",
                "out_of_range",
            )
        if self.lightest < self.weight / _MOST_WEIGHT_RATIO:
            raise InvalidInput(
                f"the weight {self.lightest:g} is too small beside a total of {self.weight:g}; "
                "make it 0 to leave its point out",
                "out_of_range",
            )


@dataclass(eq=False)
class Column:
    """Per-point state that one pass fills and later ones read, each step in its chunk's rows."""

    values: NDArray[Any]
    start: int = 0  # the row of the first value, since a cluster's worker has only some
    is_filled: bool = False

    def of(self, chunk: Chunk) -> NDArray[Any]:
        return self.values[chunk.start - self.start :][: len(chunk.points)]


class Stored(Protocol):
    """What a source needs of an array, so that its rows may also lie in many files."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...

    def take(self, rows: Rows, /, axis: int) -> NDArray[Any]: ...


class Source:
    """Finite points in an array or in shards, read in chunks that depend only on n and d.

    `columns` picks the coordinates from a wider table, one chunk at a time. `extent` saves a
    pass where the caller already knows it.
    """

    def __init__(
        self,
        points: Stored,
        weights: Stored | None = None,
        *,
        columns: Sequence[int] | None = None,
        extent: Extent | None = None,
        threads: int = 1,
        scratch: Path | None = None,
        chunk_rows: int | None = None,
    ) -> None:
        self.n = points.shape[0]
        self.d: int = points.shape[1] if columns is None else len(columns)
        self.threads = threads
        self.is_weighted = weights is not None
        self.chunk_rows = chunk_rows or _chunk_rows(self.n, self.d)
        self._points, self._weights = points, weights
        whole = columns is None or list(columns) == list(range(points.shape[1]))
        self._columns = None if whole else np.array(columns)
        self.scratch = scratch
        self._views: tuple[_View, ...] = ()
        if extent is not None:
            self.extent = extent

    @property
    def chunk_count(self) -> int:
        return -(-self.n // self.chunk_rows)

    def chunk(self, index: int) -> Chunk:
        start = index * self.chunk_rows
        return Chunk(index, start, *self._read(slice(start, start + self.chunk_rows)))

    def map(self, step: Callable[[Chunk], _Result]) -> list[_Result]:
        """Run `step` on every chunk, and return the results in chunk order.

        A step may travel to a cluster and be run twice, so make it a `partial` of a module-level
        function or a method, return a small summary, and write only to a `Column`.
        """
        return self.each(lambda index: step(self.chunk(index)), range(self.chunk_count))

    def each(self, step: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Run independent pieces of in-memory work, such as restarts, on this source's threads."""
        return in_parallel(step, items, self.threads)

    def take(self, rows: Rows) -> Sample:
        """Fetch rows with their own weights."""
        points, weights = self._read(rows)
        return Sample(points.astype(np.float64, copy=False), weights, rows)

    def points_at(self, rows: Rows) -> Points:
        """Fetch rows as they are stored, which for float32 takes half the memory of a sample."""
        return self._read(rows)[0]

    def whole(self) -> Sample:
        """Fetch every point of positive weight. Only for inputs known to be small."""
        everything = self.take(np.arange(self.n))
        return everything[everything.weights > 0] if self.is_weighted else everything

    def over(self, sample: Sample) -> "Source":
        """Make a source of a sample, on the same threads. Its rows count from 0 again."""
        return Source(sample.points, sample.weights, threads=self.threads)

    def column(self, dtype: DTypeLike, *width: int) -> Column:
        """Make zeroed per-point state."""
        return Column(large_zeros((self.n, *width), dtype, self.scratch))

    def in_blocks(self, rows: int) -> Self:
        """View the points in larger chunks, for steps that gain from seeing many at once."""
        view = copy(self)
        view.chunk_rows = _even_chunks(self.n, -(-self.n // rows))
        return view

    def scaled(self, scale: float, weight_scale: float) -> Self:
        """View the points and weights multiplied by powers of two, which loses no bits."""
        view = self._viewed(partial(_scaled, scale, weight_scale))
        own = self.extent
        weights = own.weight * weight_scale, own.lightest * weight_scale
        view.extent = Extent(own.low * scale, own.high * scale, own.count, *weights)
        return view

    def reweighted(self, reweigh: Callable[[Points, Floats], Floats]) -> Self:
        """View the points with new weights, found from them and their own."""
        view = self._viewed(partial(_reweighted, reweigh))
        view.is_weighted = True
        return view

    def transformed(self, transform: Callable[[Points], Points], d: int) -> Self:
        """View each point in `d` other coordinates."""
        view = self._viewed(partial(_transformed, transform))
        view.d = d
        return view

    def _viewed(self, step: _View) -> Self:
        view = copy(self)
        view._views = (*self._views, step)
        vars(view).pop("extent", None)
        return view

    @cached_property
    def extent(self) -> Extent:
        """Needs at least one point of positive weight."""
        return reduce(Extent.joined, filter(None, self.map(_chunk_extent)))

    def _read(self, rows: slice | Rows) -> tuple[Points, Floats]:
        points = self._points[rows] if isinstance(rows, slice) else self._points.take(rows, axis=0)
        if self._columns is not None:
            points = points.take(self._columns, axis=1)
        if self._weights is None:
            weights = _ones(len(points))
        else:
            weights = np.ascontiguousarray(self._weights[rows], dtype=np.float64)
        for view in self._views:
            points, weights = view(points, weights)
        return np.ascontiguousarray(points), weights


def _scaled(
    scale: float, weight_scale: float, points: Points, weights: Floats
) -> tuple[Points, Floats]:
    points = points if scale == 1 else np.multiply(points, scale, dtype=np.float64)
    return points, weights if weight_scale == 1 else weights * weight_scale


def _reweighted(
    reweigh: Callable[[Points, Floats], Floats], points: Points, weights: Floats
) -> tuple[Points, Floats]:
    return points, reweigh(points, weights)


def _transformed(
    transform: Callable[[Points], Points], points: Points, weights: Floats
) -> tuple[Points, Floats]:
    return transform(points), weights


def _chunk_rows(n: int, d: int) -> int:
    """Aim for eight or more equal chunks, each worth a thread's start and small beside memory."""
    most = min(max(_CHUNK_VALUES // d, 1024), _MOST_CHUNK_ROWS)
    least = min(max(_LEAST_CHUNK_VALUES // d, 1024), most)
    return _even_chunks(n, max(-(-n // most), min(8, n // least), 1))


def _even_chunks(n: int, count: int) -> int:
    """Return the rows in each of about `count` chunks, so that two threads get as many each."""
    return max(-(-n // (count + count % 2 if count > 1 else 1)), 1)


def _chunk_extent(chunk: Chunk) -> Extent | None:
    positive = chunk.weights > 0
    points = chunk.points if positive.all() else chunk.points[positive]
    if not len(points):
        return None
    with np.errstate(over="ignore"):
        weight, lightest = chunk.weights.sum(), chunk.weights.min(where=positive, initial=np.inf)
    return Extent(*bounding_box(points), len(points), float(weight), float(lightest))


def _ones(count: int) -> Floats:
    return _shared_ones()[:count] if count <= _MOST_CHUNK_ROWS else np.ones(count)


@lru_cache(maxsize=1)
def _shared_ones() -> Floats:
    ones = np.ones(_MOST_CHUNK_ROWS)
    ones.flags.writeable = False
    return ones
