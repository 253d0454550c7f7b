"""Streams as pure functions of their stored state."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from corefit.engine.arrays import Rows
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.coreset import Target
from corefit.engine.coresets.maxima import not_streamable
from corefit.engine.streaming.sketch import Numbered, Sketch
from corefit.engine.streaming.stream import points_to_gather, sketch_type
from corefit.engine.threads import single_threaded_blas
from corefit.errors import InvalidInput
from corefit.formats.columns import Selection, select
from corefit.formats.table import Table
from corefit.schemas.base import ColumnOptions, Input, Notice
from corefit.schemas.evaluations import EvaluationResult, EvaluationSpec
from corefit.schemas.fits import FitResult, FitSpec
from corefit.schemas.shapes import metric_of, with_metric
from corefit.schemas.streams import StreamSpec
from corefit.tasks.context import Context, Outcome
from corefit.tasks.empty_rows import drop_empty_rows
from corefit.tasks.evaluate import summary_evaluation
from corefit.tasks.matching import check_same_units
from corefit.tasks.merge import check_summary_options, settled, unsuitable
from corefit.tasks.results import fit_result, request_of
from corefit.tasks.sources import open_source, selection_for
from corefit.tasks.spaces import Space, default_metric
from corefit.tasks.stream_state import Arrays, Header, arrays_of, header_of, packed

_MOST_WAITING = 32  # batches; each is a file of the service's


@dataclass(frozen=True)
class StreamState:
    """The bytes to store, in the state's place or after it, and the points seen and kept."""

    data: bytes
    n: int
    held: int
    is_appended: bool = False

    def after(self, state: bytes) -> "StreamState":
        """Return the whole state, given the one before."""
        return StreamState(state + self.data, self.n, self.held) if self.is_appended else self


def create_stream(spec: StreamSpec) -> StreamState:
    """Raises InvalidInput if the stream's target is out of reach in any dimension."""
    problem = spec.problem
    if problem.shape == "flats" and problem.k > 1 and problem.j > 1 and spec.coreset.epsilon:
        raise not_streamable("several planes have no small coreset for an epsilon; give a size")
    sketch_type(Space.of(problem, problem.least_dimension, None).family(), _target(spec))
    return StreamState(packed(Header(), {}), 0, 0)


@single_threaded_blas()
def add_batch(
    spec: StreamSpec,
    state: bytes,
    table: Table,
    context: Context,
    options: ColumnOptions,
    earlier: Callable[[], bytes] = bytes,
) -> StreamState:
    """Return the state after a batch. Named columns are matched to the first batch's.

    `state` may be only what was appended last, if `earlier` reads the rest.
    """
    stream = header_of(state)
    selection = _selection(spec, stream, table, options)
    check_same_units(stream.names, stream.unit, selection.units, "the stream")
    opened = open_source(table, selection, options.missing, context)
    batch, is_first = opened.source, stream.extent is None
    if stream.extent is None:
        stream.names, stream.metric = (
            selection.names,
            metric_of(spec.problem) or default_metric(selection.names),
        )
    elif batch.d != (d := _space(spec, stream).d):
        raise InvalidInput(
            f"the batch has {batch.d} coordinates, but the stream has {d}", "column_mismatch"
        )
    space = _space(spec, stream, batch.d)
    opened = drop_empty_rows(space.problem, opened)
    described = opened.described
    batch = space.source(opened.source, opened.rows)
    stream.extent = batch.extent.joined(stream.extent)
    stream.extent.check_range()  # one wild batch must not spoil every later fit
    first, rng = stream.n + stream.dropped_rows, np.random.default_rng([spec.seed, stream.n])

    def stream_rows(rows: Rows) -> Rows:
        return first + (rows if opened.rows is None else opened.rows[rows])

    stream.n += described.n
    stream.unit = stream.unit or described.unit
    stream.dropped_rows += described.dropped_rows
    stream.flagged_points += described.flagged_points
    stream.warnings = {own.code: own.detail for own in opened.warnings} | stream.warnings
    gathered, more = points_to_gather(space.family()), []
    if not is_first and batch.n < gathered:
        more = [_arrays(batch, stream_rows)]
        stream.waiting.append(batch.extent.count)
        stream.held += batch.extent.count
        if sum(stream.waiting) < gathered and len(stream.waiting) < _MOST_WAITING:
            return StreamState(packed(stream, more[0]), stream.n, stream.held, is_appended=True)
    sketch = _sketch(spec, stream, [*arrays_of(earlier() + state), *more], context)
    if not more:
        sketch.add(batch, stream_rows, rng)
    stream.waiting, stream.held = [], len(sketch.held)
    return StreamState(packed(stream, vars(sketch.held) | sketch.notes), stream.n, stream.held)


@single_threaded_blas()
def run_stream_fit(
    spec: FitSpec, stream: StreamSpec, state: bytes, context: Context
) -> Outcome[FitResult]:
    """Fit what the stream holds. The bounds are for every point that was sent."""
    start = time.perf_counter()
    sketch, extent, space, described, warnings = _opened(spec, stream, state, context)
    answer = sketch.fit(
        space.family(), extent, request_of(spec, space, described), context.threads, context.report
    )
    source, error = Source(sketch.held.points, sketch.held.weights), sketch.summary().error
    if metric_of(stream.problem) is not None:  # the names did not choose it
        spec = spec.model_copy(update={"problem": space.problem})
    result = fit_result(spec, space, source, described, answer, error=error, rows=sketch.held.rows)
    if sketch.keeps_promise(spec.coreset.epsilon, answer):
        result.warnings = [own for own in result.warnings if own.code != "epsilon_not_reached"]
    result.warnings[:0] = warnings
    result.timings["total"] = time.perf_counter() - start
    return Outcome(result)


@single_threaded_blas()
def run_stream_evaluation(
    spec: EvaluationSpec, stream: StreamSpec, state: bytes, context: Context
) -> Outcome[EvaluationResult]:
    """Cost a shape on what the stream holds."""
    sketch, _, space, described, _ = _opened(spec, stream, state, context)
    if spec.fit_columns and spec.fit_columns.standardization:
        raise InvalidInput("a stream does not keep standardized costs", "incompatible_coresets")
    held = replace(sketch.held, points=space.backward(sketch.held.points))
    return summary_evaluation(
        spec.model_copy(update={"problem": space.problem}),
        held,
        described,
        context,
        sketch.summary().error,
    )


def _opened(
    spec: FitSpec | EvaluationSpec, stream: StreamSpec, state: bytes, context: Context
) -> tuple[Sketch, Extent, Space, Input, list[Notice]]:
    check_summary_options(spec)
    loaded = header_of(state)
    made_for = with_metric(stream.problem, loaded.metric)
    if cause := unsuitable(made_for, problem := settled(spec.problem, made_for)):
        raise InvalidInput(f"the stream {cause}", "incompatible_coresets")
    if (extent := loaded.extent) is None:
        raise InvalidInput("the stream has no points yet", "no_points")
    sketch = _sketch(stream, loaded, arrays_of(state), context)
    space = replace(_space(stream, loaded), problem=problem)
    described = Input(
        n=loaded.n,
        d=space.d,
        total_weight=extent.weight,
        columns=loaded.names,
        unit=loaded.unit,
        missing="drop" if loaded.dropped_rows else "refuse",
        dropped_rows=loaded.dropped_rows,
        flagged_points=loaded.flagged_points,
    )
    warnings = [Notice(code=code, detail=detail) for code, detail in loaded.warnings.items()]
    return sketch, extent, space, described, warnings


def _selection(spec: StreamSpec, stream: Header, table: Table, options: ColumnOptions) -> Selection:
    if stream.names is None or table.names is None:
        return selection_for(table, options, spec.problem)
    wanted = select(
        table, options.model_copy(update={"columns": stream.names, "ignore_columns": None})
    )
    if options.columns is not None:
        given = selection_for(table, options, spec.problem)
        if sorted(given.positions) != sorted(wanted.positions):
            raise InvalidInput(
                f"the batch has the columns {given.names}, but the stream has {stream.names}",
                "column_mismatch",
            )
    return wanted


def _target(spec: StreamSpec) -> Target:
    options = spec.coreset
    assert options.method != "none"
    return Target(options.method, options.epsilon, options.size)


def _arrays(batch: Source, numbered: Numbered) -> Arrays:
    """Copy the rows of positive weight, in the type that they came in."""
    everything = batch.in_blocks(batch.n).chunk(0)
    rows = np.flatnonzero(everything.weights)
    points = everything.points if len(rows) == batch.n else everything.points[rows]
    return {"points": points, "weights": everything.weights[rows], "rows": numbered(rows)}


def _space(spec: StreamSpec, stream: Header, d: int | None = None) -> Space:
    """`d` counts a batch's columns. The stream's own points may have one more."""
    if d is None:
        assert stream.extent is not None
        d = len(stream.extent.low) - (stream.metric == "great_circle")
    return Space.of(with_metric(spec.problem, stream.metric), d, stream.names)


def _sketch(spec: StreamSpec, stream: Header, arrays: list[Arrays], context: Context) -> Sketch:
    """Load the sketch, and give it the waiting batches as one."""
    assert stream.extent is not None
    family, target = _space(spec, stream).family(), _target(spec)
    notes, *waiting = arrays
    held = Sample(np.empty((0, family.d)), np.empty(0), np.empty(0, np.int64))
    if notes:
        held = Sample(*(notes.pop(name) for name in vars(held)))
    sketch = sketch_type(family, target)(family, target, held, notes)
    if waiting:
        points, weights, rows = (
            np.concatenate([own[name] for own in waiting]) for name in vars(held)
        )
        rng = np.random.default_rng([spec.seed, rows[0], 1])
        sketch.add(Source(points, weights, threads=context.threads), rows.take, rng)
    return sketch
