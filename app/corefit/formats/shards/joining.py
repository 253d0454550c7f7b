"""Read shards, and describe them as one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from corefit.engine.progress import Report, unwatched
from corefit.errors import InvalidInput
from corefit.formats.numbers import is_mostly_text
from corefit.formats.shards.cache import Keeper
from corefit.formats.shards.listing import Shard
from corefit.formats.shards.outlines import (
    Outline,
    check_alike,
    check_headings,
    outline_of,
    with_the_same_vectors,
)
from corefit.formats.shards.partitions import add_partition_columns
from corefit.formats.shards.stacked import ABSENT, LEAST_SPREAD_VALUES, Piece, with_rows
from corefit.formats.table import Field, Note, Table, column_label

_READING_SHARE = 0.02  # of a job's progress, which is where the engine's own begins


def read_shards(shards: Sequence[Shard], keeper: Keeper, report: Report = unwatched) -> Table:
    """Return the shards' rows in order. Those of a large, dense table stay with the keeper."""
    outlines, origins, headings = [], [], {}
    report(0.0, "read", None)
    for at, outline in enumerate(keeper.each([(shard, outline_of) for shard in shards])):
        report(_READING_SHARE * at / len(shards), "read", None)
        if isinstance(outline, str):
            headings[shards[at].name] = outline
        else:
            outlines.append(replace(outline, name=shards[at].name))
            origins.append(shards[at])
    if not outlines:
        raise InvalidInput("every shard is empty", "no_points")
    outlines = with_the_same_vectors(outlines)
    check_alike(outlines)
    check_headings(headings, outlines[0])
    if outlines[0].table.sparse is not None:
        return replace(_sparse_table(outlines), shards=_starts(outlines))
    table, slots = _dense_table(outlines)
    pieces = [
        Piece(origin, outline.n, own)
        for origin, outline, own in zip(origins, outlines, slots, strict=True)
    ]
    table, pieces = add_partition_columns(table, pieces)
    table = with_rows(table, keeper, pieces, outlines[0].is_weighted)
    if table.shape[0] * table.shape[1] >= LEAST_SPREAD_VALUES:
        return table
    weights = None if table.weights is None else np.array(table.weights)
    return replace(table, values=np.array(table.values), weights=weights)


def _sparse_table(outlines: list[Outline]) -> Table:
    """A libsvm shard that never uses index 0 was read as counting from 1."""
    from scipy.sparse import csr_array, vstack

    tables = [outline.table for outline in outlines]
    first_index = min(table.first_index or 0 for table in tables)
    shifts = [(table.first_index or 0) - first_index for table in tables]
    width = max(table.shape[1] + shift for table, shift in zip(tables, shifts, strict=True))
    blocks = [
        csr_array((own.data, own.indices + shift, own.indptr), (own.shape[0], width))
        for own, shift in zip((table.sparse for table in tables), shifts, strict=True)
    ]
    weights: Any = [table.weights for table in tables]
    return replace(
        tables[0],
        sparse=vstack(blocks, format="csr"),
        weights=np.concatenate(weights) if outlines[0].is_weighted else None,
        first_index=None if tables[0].first_index is None else first_index,
        path=None,
    )


def _dense_table(outlines: list[Outline]) -> tuple[Table, list[tuple[int, ...]]]:
    """Describe the whole with its columns in order of appearance. Also return each one's slots."""
    first = outlines[0].table
    fields, slots, lows, highs = list[Field](), list[list[int]](), [], []
    for at, own in enumerate(_align_fields(outlines)):
        field = _joined_field(outlines, own, at, len(slots))
        if field.slot is not None:
            slots.append(
                [ABSENT if each is None or each.slot is None else each.slot for each in own]
            )
            ranges = [
                (outline.n, outline.table.low[slot], outline.table.high[slot])
                for outline, slot in zip(outlines, slots[-1], strict=True)
                if slot != ABSENT
            ]
            ns, low, high = np.array(ranges).T
            is_counted = any(each and each.counts for each in own)
            field = replace(field, counts=_counts_rows(ns, low, high, is_counted))
            lows.append(np.fmin.reduce(low))
            highs.append(np.fmax.reduce(high))
        fields.append(field)
    by_shard = list(zip(*slots, strict=True))
    starts = _starts(outlines)
    dtype = reduce(np.promote_types, (outline.table.values.dtype for outline in outlines))
    table = replace(
        first,
        values=np.empty((0, len(slots)), dtype),
        fields=tuple(fields),
        low=np.array(lows),
        high=np.array(highs),
        notes=_notes(outlines, by_shard),
        flagged=sum(outline.table.flagged for outline in outlines),
        blank_rows=tuple(
            start + row
            for (_, start), outline in zip(starts, outlines, strict=True)
            for row in _blank_rows(outline, is_last=outline is outlines[-1])
        ),
        shards=starts,
    )
    if not slots:
        raise InvalidInput("no column holds numbers in most of the shards", "no_columns")
    return table, by_shard


def _blank_rows(outline: Outline, is_last: bool) -> list[int]:
    table = outline.table
    return [*table.blank_rows, *[outline.n] * (0 if is_last else table.blank_rows_after)]


def _starts(outlines: list[Outline]) -> tuple[tuple[str, int], ...]:
    starts = accumulate((outline.n for outline in outlines), initial=0)
    return tuple(zip((outline.name for outline in outlines), starts, strict=False))


def _align_fields(outlines: list[Outline]) -> list[list[Field | None]]:
    """Return each column's field in every shard, or None where the shard lacks that column.

    Columns are matched by name, and those of one name, or of none, in order.
    """
    columns: dict[tuple[str | None, int], list[Field | None]] = {}
    for shard_index, outline in enumerate(outlines):
        occurrences = Counter[str | None]()
        for field in outline.table.fields:
            key = (field.name, occurrences[field.name])
            occurrences[field.name] += 1
            if key not in columns:
                columns[key] = [None] * len(outlines)
            columns[key][shard_index] = _mark_blank(outline.table, field)
    return list(columns.values())


def _mark_blank(table: Table, field: Field) -> Field:
    """Treat a column of NaN as blank: pandas gives that type to a text column with no values."""
    if field.slot is None or not np.isnan(table.low[field.slot]):
        return field
    return replace(field, slot=None, is_blank=True)


def _joined_field(
    outlines: list[Outline], shard_fields: Sequence[Field | None], at: int, slot: int
) -> Field:
    """A column holds numbers unless most of its rows hold text. A blank shard has no say.

    A column that some shard lacks is an error only where it is used.
    """
    pairs = [(each, field) for each, field in zip(outlines, shard_fields, strict=True) if field]
    own = [field for _, field in pairs]
    numeric = sum(outline.n for outline, field in pairs if field.slot is not None)
    filled = sum(outline.n for outline, field in pairs if not field.is_blank)
    is_numeric, label = not is_mostly_text(numeric, filled), column_label(at, own[0].name)
    faults, bads = [], []
    for outline, field in pairs:
        fault, bad = field.fault, field.bad
        if is_numeric and field.is_blank:
            fault, bad = f"row 0, {label}: the cell is empty", None
        elif is_numeric and field.slot is None:
            fault = bad = bad or f"{label} holds text, where other shards hold numbers"
        elif not is_numeric and (field.slot is not None or (field.is_blank and filled)):
            continue
        faults += [f"{outline.name}: {fault}"] if fault else []
        bads += [f"{outline.name}: {bad}"] if bad else []
    joined = Field(
        own[0].name,
        slot if is_numeric else None,
        next(iter(faults), None),
        bad=next(iter(bads), None),
        aside=next((field.aside for field in own if field.aside), None),
    )
    if len(pairs) == len(outlines) or not (is_numeric or faults):
        return joined
    fault = (
        f"{outlines[shard_fields.index(None)].name} has no {label}, but {pairs[0][0].name} has "
        "one; leave it out with `ignore_columns`, or give `columns`"
    )
    return replace(joined, fault=fault, bad=fault, fault_code="column_mismatch")


def _counts_rows(ns: Any, low: Any, high: Any, is_counted: bool) -> bool:
    """Row numbers start again in each shard or run on, so each spans at least its own rows."""
    spans = (high - low >= ns - 1) & (low == np.floor(low)) & (high == np.floor(high))
    return bool(is_counted and spans.all())


def _notes(outlines: list[Outline], slots: list[tuple[int, ...]]) -> tuple[Note, ...]:
    """Keep the first note of each kind, since a thousand shards may all have it."""
    found: dict[tuple[str, int | None, bool], Note] = {}
    for outline, own in zip(outlines, slots, strict=False):
        for note in outline.table.notes:
            if note.slot is None or note.slot in own:
                slot = None if note.slot is None else own.index(note.slot)
                named = replace(note, detail=f"{outline.name}: {note.detail}", slot=slot)
                found.setdefault((note.code, slot, note.is_doubt), named)
    return tuple(found.values())
