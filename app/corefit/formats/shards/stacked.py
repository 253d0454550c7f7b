"""The rows of many shards as one read-only array, which reads only what is asked of it."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from corefit.disk import mapped, sync_file, write_array
from corefit.engine.arrays import Rows
from corefit.errors import Conflict
from corefit.formats.builder import BLOCK_VALUES
from corefit.formats.shards.cache import Keeper, Origin
from corefit.formats.store import VALUES, WEIGHTS
from corefit.formats.table import Table, narrowed

LEAST_SPREAD_VALUES = 3_000_000  # below it, a pass in memory is quicker than a round trip
ABSENT = -1  # the slot of a column whose cells in this shard are all missing


@dataclass(frozen=True)
class Piece:
    """`n` rows of one shard. `slots` are where its own table has the joined table's columns.

    The slot ABSENT − 1 − i is a column whose every row has the value `constants[i]`.
    Rows that miss a value in one of the slots `needed` are passed over.
    """

    origin: Origin
    n: int
    slots: tuple[int, ...]
    file: str = VALUES
    needed: tuple[int, ...] = ()
    constants: tuple[float, ...] = ()

    def append_constant(self, value: float) -> "Piece":
        slot = ABSENT - 1 - len(self.constants)
        return replace(self, slots=(*self.slots, slot), constants=(*self.constants, value))

    def get_selected_constants(self) -> list[float]:
        if not self.constants:
            return []
        return [self.constants[ABSENT - 1 - slot] for slot in self.slots if slot < ABSENT]

    def read(self, rows: slice | Rows, entry: Path) -> NDArray[Any]:
        values = mapped(entry / self.file)  # a lasting map would count against Dask's memory limit
        values = values.reshape(len(values), -1)
        if self.needed:
            rows = self.complete_rows(entry)[rows]
        elif len(values) != self.n:  # fetched again from a server that tells no versions
            raise Conflict("a shard has changed since it was listed", "dataset_changed")
        block = values[rows] if isinstance(rows, slice) else values.take(rows, axis=0)
        if self.slots == tuple(range(values.shape[1])):
            return block
        slots = np.array(self.slots)
        block = block.take(np.maximum(slots, 0), axis=1)
        if (is_constant := slots < 0).any():
            constants = narrowed(np.array([np.nan, *self.constants])[ABSENT - slots[is_constant]])
            block = block.astype(np.promote_types(block.dtype, constants.dtype), copy=False)
            block[:, is_constant] = constants
        return np.asarray(block)

    def complete_rows(self, entry: Path) -> Rows:
        """Return the rows that have every needed value, which are kept beside the table."""
        path = entry / f"{hashlib.sha256(repr(self.needed).encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            values = mapped(entry / VALUES)
            blocks = np.array_split(values, -(-values.size // BLOCK_VALUES))
            stored_slots = [slot for slot in self.needed if slot >= 0]
            has_gap = [np.isnan(block[:, stored_slots]).any(axis=1) for block in blocks]
            with tempfile.NamedTemporaryFile(dir=entry, delete=False) as file:
                write_array(file, np.flatnonzero(~np.concatenate(has_gap)))
                sync_file(file)
            Path(file.name).replace(path)
        return mapped(path)


class Stacked:
    """Takes NumPy's indexing by rows. Choosing columns alone reads nothing.

    `dtype` is wider than `stored_dtype` only if a selected constant needs that.
    """

    def __init__(
        self, keeper: Keeper, pieces: Sequence[Piece], dtype: DTypeLike, is_flat: bool = False
    ) -> None:
        self.keeper = keeper
        self.pieces = pieces
        self.stored_dtype = np.dtype(dtype)
        constants = [value for piece in pieces for value in piece.get_selected_constants()]
        self.dtype = np.promote_types(dtype, narrowed(np.array(constants)).dtype)
        self.starts: Rows = np.cumsum([0, *(piece.n for piece in pieces)])
        n = int(self.starts[-1])
        self.shape = (n,) if is_flat else (n, len(pieces[0].slots))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            rows, columns = key
            narrower = self._columns(columns)
            return narrower if isinstance(rows, slice) and rows == slice(None) else narrower[rows]
        if not isinstance(key, slice):
            return self.take(key)
        start, stop, step = key.indices(len(self))
        if step != 1:
            return self.take(np.arange(start, stop, step))
        return self._read(list(self.spans(start, stop)))

    def take(self, rows: Rows, axis: int = 0) -> NDArray[Any]:
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        cuts = np.searchsorted(ordered, self.starts)
        found = self._read(
            [
                (self.pieces[at], ordered[cuts[at] : cuts[at + 1]] - self.starts[at])
                for at in np.flatnonzero(np.diff(cuts)).tolist()
            ]
        )
        in_place = np.empty_like(found)
        in_place[order] = found
        return in_place

    def spans(self, start: int, stop: int) -> Iterator[tuple[Piece, slice]]:
        """Yield the pieces that hold some consecutive rows, each with its own share of them."""
        at = int(np.searchsorted(self.starts, start, "right")) - 1
        while at < len(self.pieces) and (first := int(self.starts[at])) < stop:
            yield self.pieces[at], slice(max(start - first, 0), stop - first)
            at += 1

    def _read(self, parts: Sequence[tuple[Piece, slice | Rows]]) -> NDArray[Any]:
        visits = [(piece.origin, partial(piece.read, rows)) for piece, rows in parts]
        blocks = self.keeper.briefly(visits) or [np.empty(0)]
        found = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return found.astype(self.dtype, copy=False).reshape(len(found), *self.shape[1:])

    def _columns(self, columns: int | Sequence[int]) -> "Stacked":
        chosen = [columns] if isinstance(columns, int) else columns
        pieces = [
            replace(piece, slots=tuple(piece.slots[at] for at in chosen)) for piece in self.pieces
        ]
        return Stacked(self.keeper, pieces, self.stored_dtype, isinstance(columns, int))


def with_rows(table: Table, keeper: Keeper, pieces: Sequence[Piece], is_weighted: bool) -> Table:
    """Give a table's description the rows that a keeper holds."""
    weights = [replace(piece, slots=(0,), file=WEIGHTS) for piece in pieces]
    return replace(
        table,
        values=Stacked(keeper, pieces, table.values.dtype),
        weights=Stacked(keeper, weights, np.float64, is_flat=True) if is_weighted else None,
        path=None,
    )
