"""Draw a finished job from its result, and its drawing or its kept input."""

import numpy as np

from corefit.engine.arrays import Matrix, Rows
from corefit.engine.threads import single_threaded_blas
from corefit.errors import NotFound
from corefit.formats.table import Table
from corefit.plots.drawing import Drawing
from corefit.plots.fit import Shown, fit_picture, seen_as
from corefit.plots.inspection import inspection_picture
from corefit.schemas.fits import FitResult, FitSpec
from corefit.schemas.inspections import InspectionResult, InspectionSpec
from corefit.schemas.shapes import with_metric
from corefit.tasks.inspect_drawing import redrawn
from corefit.tasks.results import coreset_points
from corefit.tasks.sources import recorded_selection
from corefit.tasks.spaces import Space

_MOST_POINTS, _MOST_VALUES = 8000, 2_000_000
_MOST_SPARSE = 3000  # rows
_GROWTH = 8  # of a draw that found too few complete rows of positive weight


def fit_svg(spec: FitSpec, result: FitResult, table: Table | None) -> bytes:
    """Draw a sample of the input, or the coreset where the input is gone."""
    problem = with_metric(result.problem or spec.problem, None)
    if table is not None and table.sparse is not None:
        rows = np.random.default_rng(0).permutation(table.sparse.shape[0])[:_MOST_SPARSE]
        points = table.sparse[rows]
    elif table is not None:
        points = _sample(spec, result, table)
    elif result.coreset:
        points = coreset_points(result.coreset)
    else:
        raise NotFound("this job kept neither its input nor a coreset, so it has no picture")
    n, count = result.input.n, points.shape[0]
    what = "points" if count == n else f"{count:,} of the points"
    with single_threaded_blas():
        if not isinstance(points, np.ndarray):
            from corefit.tasks.sparse import in_few_columns

            points, result, labels, distances = in_few_columns(points[:_MOST_SPARSE], result)
            return fit_picture(problem, result, Shown(points, labels, distances, what)).encode()
        space = Space.of(
            problem, result.input.d, result.input.columns, result.input.standardization
        )
        family, inside = space.family().uncut, space.forward(points)
        own = space.shape_from(family, result.shape.model_dump())
        labels, distances = family.nearest(inside, own)
        labels[distances > (problem.cutoff or np.inf)] = -1
        if space.metric == "great_circle":  # as a map has them
            across = [1 - space.latitude, space.latitude]
            names = result.input.columns or ["latitude", "longitude"]
            points, result = (
                points[:, across],
                seen_as(result, lambda rows: rows[:, across], [names[at] for at in across]),
            )
        elif not space.is_plain:
            points, result = inside, seen_as(result, space.forward, result.input.columns)
        return fit_picture(problem, result, Shown(points, labels, distances, what)).encode()


def inspection_svg(
    spec: InspectionSpec,
    result: InspectionResult,
    drawing: bytes | None,
    table: Table | None,
    lists_checks: bool,
) -> str:
    """Draw what the record kept. Only a record without a `drawing` needs its `table`."""
    with single_threaded_blas():
        seen = (
            Drawing.decoded(drawing) if drawing else redrawn(spec, result, table) if table else None
        )
        return inspection_picture(spec, result, seen, lists_checks)


def _sample(spec: FitSpec, result: FitResult, table: Table) -> Matrix:
    """Draw rows of positive weight from all over the table, and add any witnesses."""
    selection = recorded_selection(table, result.input, spec)
    weights, at = table.weights, selection.weight_slot
    weights = weights if at is None else table.values[:, at]
    n = len(table.values)
    size = max(min(_MOST_POINTS, _MOST_VALUES // result.input.d), 100)

    def shown(rows: Rows) -> Rows:
        rows = rows if weights is None else rows[weights[rows] > 0]
        if selection.has_gaps:
            rows = rows[~np.isnan(table.values[rows][:, selection.slots]).any(axis=1)]
        return rows

    rows, drawn = np.empty(0, np.int64), 0
    while 2 * len(rows) < size and drawn < n:
        drawn = min(max(drawn * _GROWTH, size), n)
        tried = np.sort(np.random.default_rng(0).choice(n, drawn, replace=False))
        rows = np.concatenate(list(map(shown, np.array_split(tried, -(-drawn // (8 * size))))))
    rows = rows[:: -(-len(rows) // size)]
    witness = np.array(result.bounds.witness or (), np.int64)
    if selection.blank_rows:
        witness = np.searchsorted(selection.input_rows(np.arange(n)), witness)
    rows = np.union1d(rows, witness[witness < n]).astype(int)
    return np.ascontiguousarray(table.values[rows][:, selection.slots], np.float64)
