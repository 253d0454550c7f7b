"""The chosen columns without the rows that have a missing value."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefit.disk import large_zeros
from corefit.engine.arrays import Rows
from corefit.errors import InvalidInput
from corefit.formats.builder import BLOCK_VALUES
from corefit.formats.columns import Selection
from corefit.formats.names import vector_named
from corefit.formats.shards.stacked import ABSENT, Piece, Stacked
from corefit.formats.table import Note, Table, box, column_label, narrowed

_MOST_NARROWED_BYTES = 256 << 20
_MAX_UNREPORTED_FRACTION = 0.25
_MAX_NAMED_COLUMNS = 5
_SAMPLE_ROWS = 1000


def complete_rows(
    table: Table, selection: Selection, scratch: Path | None = None
) -> tuple[Table, Rows]:
    """Return a table of just the coordinates, with any weights, and the rows that it keeps."""
    source, slots, weight = table.values, selection.slots, selection.weight_slot
    used = slots if weight is None else [*slots, weight]
    weights = table.weights if weight is None else source[:, weight]
    if isinstance(source, Stacked):
        return _in_place(replace(table, weights=weights), source, slots, used, scratch)
    step = max(1, BLOCK_VALUES // source.shape[1])
    starts = range(0, len(source), step)
    blocks = (np.isnan(source[start : start + step, used]).any(axis=1) for start in starts)
    rows = np.flatnonzero(~np.concatenate(list(blocks)))
    _check_any(len(rows))
    values = large_zeros((len(rows), len(slots)), source.dtype, scratch)
    for start in range(0, len(rows), step):
        values[start : start + step] = source[rows[start : start + step, None], slots]
    values = narrowed(values) if values.nbytes <= _MOST_NARROWED_BYTES else values
    kept = None if weights is None else np.asarray(weights[rows], np.float64)
    low, high = box(values)
    return replace(table, values=values, low=low, high=high, weights=kept, path=None), rows


def _in_place(
    table: Table, source: Stacked, slots: list[int], used: list[int], scratch: Path | None
) -> tuple[Table, Rows]:
    """Shards are not copied. Each passes over its own incomplete rows, where it is kept."""
    pieces = {
        at: replace(chosen, needed=needed.slots)
        for at, (chosen, needed) in enumerate(
            zip(source[:, slots].pieces, source[:, used].pieces, strict=True)
        )
        if ABSENT not in needed.slots
    }
    rows, n = large_zeros((len(source),), np.int64, scratch), 0
    counts, corners, is_narrow = {}, [], True
    visits = [(piece.origin, partial(_survey, piece)) for piece in pieces.values()]
    for at, (bits, boxes, narrows) in zip(pieces, source.keeper.each(visits), strict=True):
        if len(own := np.flatnonzero(np.unpackbits(bits))):
            rows[n : n + len(own)] = source.starts[at] + own
            n, counts[at], is_narrow = n + len(own), len(own), is_narrow and narrows
            corners += boxes
    _check_any(n)

    def complete(whole: Stacked, dtype: Any) -> Stacked:
        kept = [replace(whole.pieces[at], n=counts[at], needed=pieces[at].needed) for at in counts]
        return Stacked(whole.keeper, kept, dtype, is_flat=len(whole.shape) == 1)

    is_narrow &= n * len(slots) * source.dtype.itemsize <= _MOST_NARROWED_BYTES
    values = complete(source[:, slots], np.float32 if is_narrow else source.dtype)
    weights = complete(table.weights, np.float64) if isinstance(table.weights, Stacked) else None
    low, high = box(np.array(corners))
    return replace(table, values=values, low=low, high=high, weights=weights), rows[:n]


def _survey(piece: Piece, entry: Path) -> tuple[NDArray[np.uint8], list[Any], bool]:
    """Mark a shard's complete rows, bound them by corners, and tell if float32 holds them."""
    rows, corners, is_narrow = piece.complete_rows(entry), list[Any](), True
    step = max(1, BLOCK_VALUES // len(piece.slots))
    for start in range(0, len(rows), step):
        block = narrowed(piece.read(slice(start, start + step), entry))
        corners += box(block)
        is_narrow &= block.dtype == np.float32
    marks = np.zeros(piece.n, np.bool_)
    marks[rows] = True
    return np.packbits(marks), corners, is_narrow


def describe_dropped_rows(table: Table, selection: Selection, kept_count: int) -> list[Note]:
    """Name the columns at fault, if a large fraction of the rows has a missing value."""
    row_count = len(table.values)
    if row_count - kept_count <= _MAX_UNREPORTED_FRACTION * row_count:
        return []
    rows = np.arange(row_count)
    if row_count > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(row_count, _SAMPLE_ROWS, replace=False))
    fractions = np.isnan(table.values[rows]).mean(axis=0)
    used_slots = {*selection.slots, selection.weight_slot} - {None}
    by_column: dict[str, float] = {}
    for at, field in enumerate(table.fields):
        if field.slot in used_slots and fractions[field.slot]:
            label = column_label(at, vector_named(field.name) or field.name)
            by_column[label] = max(by_column.get(label, 0), fractions[field.slot])
    worst = sorted(by_column, key=by_column.__getitem__, reverse=True)[:_MAX_NAMED_COLUMNS]
    causes = ", ".join(f"{label} (about {by_column[label]:.0%} missing)" for label in worst)
    detail = (
        f'`missing: "drop"` kept {kept_count:,} of {row_count:,} rows, mostly because of {causes}; '
        "to keep more rows, leave out such columns with `ignore_columns`"
    )
    return [Note("dropped_rows", detail)]


def _check_any(count: int) -> None:
    if not count:
        raise InvalidInput("every row has a missing value in a used column", "no_points")
