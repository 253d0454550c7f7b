"""A source whose passes run where its shards are. Only steps and their summaries travel."""

import hashlib
import io
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray

from corefit.engine.core.source import Chunk, Column, Source
from corefit.formats.shards.stacked import Piece, Stacked, with_rows
from corefit.formats.store import save_table
from corefit.formats.table import Table
from corefit.tasks.cluster.cluster import Cluster, Task
from corefit.tasks.cluster.worker import BRIEF

_Result = TypeVar("_Result")

_TASKS_PER_THREAD = 2  # in a pass, so that threads finish together
_MOST_COLUMN_BYTES = 8 << 20  # that travel with one task
_SLICE_BYTES, _LEAST_SLICES = 32 << 20, 16


class ClusterSource(Source):
    """Cuts the same chunks as any source, so its results have the same bits."""

    def __init__(self, points: Stacked, *arguments: Any, **options: Any) -> None:
        super().__init__(points, *arguments, **options)
        assert isinstance(points.keeper, Cluster)
        self._stacked, self._cluster = points, points.keeper

    def map(self, step: Callable[[Chunk], _Result]) -> list[_Result]:
        packed, columns = _packed(self, step)
        runs, spanning = self._runs(columns)

        def work(run: range) -> Callable[[], Any]:
            rows = self._rows(run)
            shares = [_share_of(column, rows) for column in columns]
            return partial(_run, packed, run, shares)

        tasks = [Task(self._origins(run), partial(work, run)) for run in runs]
        results: dict[int, _Result] = {}
        for at, (found, written) in self._cluster.run(tasks):
            results.update(zip(runs[at], found, strict=True))
            for column, values in zip(columns, written, strict=True):
                if values is not None:
                    column.values[self._rows(runs[at])] = values
        found = self.each(lambda index: step(self.chunk(index)), spanning)
        results.update(zip(spanning, found, strict=True))
        for column in columns:
            column.is_filled = True
        return [results[index] for index in range(self.chunk_count)]

    def _runs(self, columns: list[Column]) -> tuple[list[range], list[int]]:
        """Group the chunks that lie on one worker. Also return those that span two."""
        stacked, cluster = self._stacked, self._cluster
        owners = cluster.owners_of([piece.origin for piece in stacked.pieces])
        stretches = np.cumsum([0, *map(str.__ne__, owners, owners[1:])])
        edges = np.minimum(np.arange(self.chunk_count + 1) * self.chunk_rows, self.n)
        first, last = (
            stretches[np.searchsorted(stacked.starts, rows, "right") - 1]
            for rows in (edges[:-1], edges[1:] - 1)
        )
        longest = self.chunk_count / (_TASKS_PER_THREAD * max(sum(cluster.threads.values()), 1))
        if columns:
            chunk_bytes = sum(column.values[: self.chunk_rows].nbytes for column in columns)
            longest = min(longest, max(_MOST_COLUMN_BYTES / chunk_bytes, 1))
        runs = []
        for _, own in groupby(np.flatnonzero(first == last).tolist(), first.__getitem__):
            indices = list(own)
            for part in np.array_split(indices, math.ceil(len(indices) / max(longest, 1))):
                runs.append(range(part[0], part[-1] + 1))
        return runs, np.flatnonzero(first != last).tolist()

    def _rows(self, run: range) -> slice:
        return slice(run.start * self.chunk_rows, min(run.stop * self.chunk_rows, self.n))

    def _origins(self, run: range) -> list[Any]:
        rows = self._rows(run)
        return [piece.origin for piece, _ in self._stacked.spans(rows.start, rows.stop)]


def spread(table: Table, address: str, scratch: Path | None) -> Table:
    """Cut a table that only this machine has into shards, which workers are sent on demand."""
    if isinstance(table.values, Stacked):
        return table
    n, d = table.shape
    whole = BRIEF + uuid4().hex
    if table.path is not None:  # a stored table never changes, so later jobs may use its shards
        facts = str(table.path), table.path.stat().st_mtime_ns
        whole = hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
    step = max(min(_SLICE_BYTES // (d * table.values.dtype.itemsize), -(-n // _LEAST_SLICES)), 1)
    slots, pieces = tuple(range(d)), []
    for start in range(0, n, step):
        size = min(step, n - start)
        pieces.append(Piece(_Slice(f"{whole}-{start}", start, size, table), size, slots))
    return with_rows(table, Cluster(address, scratch), pieces, table.weights is not None)


@dataclass(frozen=True)
class _Slice:
    """Rows of a table, which stays behind when this travels."""

    key: str
    start: int
    size: int
    table: Table | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Slice, (self.key, self.start, self.size)

    def is_within_reach(self) -> bool:
        return self.table is not None

    def store(self, folder: Path, is_durable: bool) -> None:
        assert self.table is not None
        rows, table = slice(self.start, self.start + self.size), self.table
        weights = None if table.weights is None else table.weights[rows]
        save_table(
            replace(table, values=table.values[rows], weights=weights, labels={}),
            folder,
            is_durable,
        )


@dataclass(frozen=True)
class _Share:
    """A task's rows of a column. One that no pass has filled yet travels without its zeros."""

    start: int
    shape: tuple[int, ...]
    dtype: DTypeLike
    values: NDArray[Any] | None


def _share_of(column: Column, rows: slice) -> _Share:
    values = column.values[rows]
    return _Share(rows.start, values.shape, values.dtype, values if column.is_filled else None)


def _packed(source: Source, step: Callable[[Chunk], Any]) -> tuple[bytes, list[Column]]:
    """Pickle a pass without the columns that it names."""
    columns: list[Column] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, Column):
                return None
            columns.extend([] if value in columns else [value])
            return columns.index(value)

    file = io.BytesIO()
    Packer(file).dump((source, step))
    return file.getvalue(), columns


def _run(packed: bytes, run: range, shares: list[_Share]) -> tuple[list[Any], list[Any]]:
    """On a worker: return each chunk's result, and the rows of the columns that were filled."""
    columns = [
        Column(np.zeros(own.shape, own.dtype) if own.values is None else own.values, own.start)
        for own in shares
    ]

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, at: int) -> Column:
            return columns[at]

    source, step = Unpacker(io.BytesIO(packed)).load()
    results = [step(source.chunk(index)) for index in run]
    pairs = zip(columns, shares, strict=True)
    return results, [column.values if own.values is None else None for column, own in pairs]
