"""From a table to the engine's source, and to the result's account of the input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corefit.disk import large_zeros
from corefit.engine.arrays import Rows
from corefit.engine.core.source import Chunk, Extent, Source
from corefit.engine.pipeline import RowValues
from corefit.errors import InvalidInput
from corefit.formats.columns import Selection, select
from corefit.formats.defaults import Purpose
from corefit.formats.gaps import complete_rows, describe_dropped_rows
from corefit.formats.shards.cache import Cache, Keeper
from corefit.formats.shards.stacked import LEAST_SPREAD_VALUES, Stacked
from corefit.formats.table import Table
from corefit.schemas.base import ColumnOptions, Input, Missing, Notice
from corefit.schemas.shapes import Problem
from corefit.tasks.context import Context


@dataclass(frozen=True)
class Opened:
    """The points to work on. If any rows were dropped, `rows` are the input rows that are left.

    `masked_rows` of the source count as dropped too. They are still in it, with the weight 0.
    """

    source: Source
    described: Input
    warnings: list[Notice]
    rows: Rows | None = None
    masked_rows: Rows | None = None

    def for_every_row(self, found: RowValues) -> RowValues:
        """Give each dropped row the label −1, and NaN for its other values."""
        if self.masked_rows is not None:
            mask_row_values(found, self.masked_rows)
        if self.rows is None:
            return found
        n, spread = self.described.n + self.described.dropped_rows, RowValues()
        for name, values in found.items():
            spread[name] = large_zeros((n, *values.shape[1:]), values.dtype, self.source.scratch)
            spread[name].fill(_get_dropped_value(name))
            spread[name][self.rows] = values
        return spread


def mask_row_values(row_values: RowValues, rows: Rows) -> None:
    """Mark `rows` as dropped, in place."""
    for name, values in row_values.items():
        values[rows] = _get_dropped_value(name)


def _get_dropped_value(name: str) -> float:
    return -1 if name == "labels" else np.nan


def selection_for(table: Table, options: ColumnOptions, problem: Problem) -> Selection:
    """Choose the columns. Round shapes, and lines and planes, go by x, y and z."""
    purpose: Purpose = "surface"
    if problem.shape in ("centers", "flats"):
        purpose = "flat" if problem.shape == "flats" and problem.j in (1, 2) else "features"
    return select(table, options, purpose)


def recorded_selection(table: Table, input: Input, options: ColumnOptions) -> Selection:
    """Choose the columns that a finished job used, whatever the defaults are today."""
    columns = options.columns or input.positions
    if columns is None:
        unused = {*input.ignored_columns, input.weight_column}
        names = [field.name or str(at) for at, field in enumerate(table.fields)]
        columns = [at for at, name in enumerate(names) if name not in unused]
        if input.columns and len(set(input.columns) & set(names)) == input.d:
            columns = list(map(names.index, input.columns))
    weight = options.weight_column
    found = select(
        table, ColumnOptions(columns=list(columns), weight_column=weight, missing="drop")
    )
    return found if options.missing == "drop" else replace(found, blank_rows=())


def keeper_for(context: Context, folder: Path, is_durable: bool = False) -> Keeper:
    """Keep shards on the context's cluster, or else in a folder."""
    if context.dask:
        from corefit.tasks.cluster.cluster import Cluster

        return Cluster(context.dask, context.scratch)
    folder.mkdir(exist_ok=True)
    return Cache(folder, context.threads, is_durable)


def open_source(
    table: Table, selection: Selection, missing: Missing | None, context: Context
) -> Opened:
    """Read the chosen columns in place, here or on the context's cluster."""
    kept, columns, rows = table, selection.slots, None
    weight = selection.weight_slot
    if selection.has_gaps:
        kept, rows = complete_rows(table, selection, context.scratch)
        columns, weight = list(range(len(columns))), None
    n = len(kept.values)
    make: Callable[..., Source] = Source
    if selection.blank_rows:
        rows = selection.input_rows(np.arange(n) if rows is None else rows)
    if context.dask and (
        isinstance(kept.values, Stacked) or n * len(columns) >= LEAST_SPREAD_VALUES
    ):
        from corefit.tasks.cluster.source import ClusterSource, spread  # Dask is an extra

        kept, make = spread(kept, context.dask, context.scratch), ClusterSource
    weights, extent = kept.weights if weight is None else kept.values[:, weight], None
    if weights is None:
        extent = Extent(kept.low[columns], kept.high[columns], n, float(n))
    values = kept.values
    if isinstance(values, Stacked):  # so that a pass builds only the chosen columns
        values = values[:, columns]
        columns = list(range(len(columns)))
    source = make(
        values,
        weights,
        columns=columns,
        extent=extent,
        threads=context.threads,
        scratch=context.scratch,
    )
    if selection.has_gaps and weights is not None and not any(source.map(_has_weight)):
        raise InvalidInput("every weight is 0", "bad_weights")
    described = input_of(table, selection, missing, source.n, source.extent.weight)
    notes = [*selection.notes, *describe_dropped_rows(table, selection, n)]
    warnings = [Notice(code=note.code, detail=note.detail) for note in notes]
    return Opened(source, described, warnings, rows)


def _has_weight(chunk: Chunk) -> bool:
    return bool(chunk.weights.any())


def input_of(
    table: Table, selection: Selection, missing: Missing | None, n: int, total_weight: float
) -> Input:
    """Say what was read, where `n` rows were used."""
    is_as_it_stood = selection.positions == list(range(len(table.fields)))
    return Input(
        n=n,
        d=len(selection.slots),
        total_weight=total_weight,
        columns=selection.names,
        ignored_columns=selection.ignored,
        weight_column=selection.weight_name,
        positions=None if selection.names or is_as_it_stood else selection.positions,
        unit=selection.units[0] if len(set(selection.units)) == 1 else None,
        missing=missing or "refuse",
        dropped_rows=len(table.values) + len(selection.blank_rows) - n,
        flagged_points=table.flagged,
    )
