"""Cost a given shape on a table."""

import time

from corefit.engine import pipeline
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import Error
from corefit.engine.threads import single_threaded_blas
from corefit.errors import InvalidInput
from corefit.formats.columns import ColumnIndex
from corefit.formats.table import Table, column_label
from corefit.schemas.base import Input, Notice
from corefit.schemas.evaluations import EvaluationResult, EvaluationSpec
from corefit.tasks.context import Context, Outcome
from corefit.tasks.empty_rows import drop_empty_rows
from corefit.tasks.matching import match_columns, matched_order, select_matched_columns
from corefit.tasks.results import counts_of, inline
from corefit.tasks.sources import Opened, open_source
from corefit.tasks.spaces import Space


@single_threaded_blas()
def run_evaluation(
    spec: EvaluationSpec, table: Table, context: Context
) -> Outcome[EvaluationResult]:
    """Raises InvalidInput where the shape does not suit the problem or the points."""
    _check_shape_type(spec)
    if table.sparse is not None:
        from corefit.tasks.sparse import evaluate_sparse

        return evaluate_sparse(spec, table, context)
    options = match_columns(spec, table)
    if spec.include and options.weight_column is not None and table.weights is None:
        index = ColumnIndex(table).find_one(options.weight_column)
        field = table.fields[index]
        if not field.bad and (field.fault or not _has_nonzero_value(table, index)):
            return _evaluate_without_weights(spec, options, index, table, context)
    return _evaluate_columns(spec, options, table, context)


def _evaluate_columns(
    spec: EvaluationSpec, options: EvaluationSpec, table: Table, context: Context
) -> Outcome[EvaluationResult]:
    selection = select_matched_columns(spec, options, table)
    return _evaluation(spec, open_source(table, selection, options.missing, context), context, None)


def _evaluate_without_weights(
    spec: EvaluationSpec, options: EvaluationSpec, weight_index: int, table: Table, context: Context
) -> Outcome[EvaluationResult]:
    """Label every row although weights are missing or all 0. Such rows add nothing to the cost."""
    ignored = [*(options.ignore_columns or ()), weight_index]
    unweighted = options.model_copy(update={"weight_column": None, "ignore_columns": ignored})
    outcome = _evaluate_columns(spec, unweighted, table, context)
    result = outcome.result
    if _has_nonzero_value(table, weight_index):
        totals_spec = spec.model_copy(update={"include": []})
        weighted = options.model_copy(update={"missing": "drop"})
        totals = _evaluate_columns(totals_spec, weighted, table, context).result
        result.cost = totals.cost
        result.sizes = totals.sizes
        result.outliers = totals.outliers
        result.input.total_weight = totals.input.total_weight
    else:
        result.cost = 0.0
        result.sizes = [0 for _ in result.sizes or ()]
        result.outliers = result.outliers and 0
        result.input.total_weight = 0.0
    name = table.fields[weight_index].name
    result.input.weight_column = name or str(weight_index)
    result.input.ignored_columns.remove(result.input.weight_column)
    label = column_label(weight_index, name)
    detail = (
        f"the weights in {label} are partly missing or all 0. Every row is labelled, but `cost` "
        "and `sizes` count only the rows with a positive weight"
    )
    result.warnings.append(Notice(code="missing_weights", detail=detail))
    return outcome


def _has_nonzero_value(table: Table, index: int) -> bool:
    slot = table.fields[index].slot
    return slot is not None and bool(table.high[slot] > 0 or table.low[slot] < 0)


def summary_evaluation(
    spec: EvaluationSpec, held: Sample, described: Input, context: Context, error: Error
) -> Outcome[EvaluationResult]:
    """Cost the shape on a coreset in the input's own columns, whose error is `error`."""
    _check_shape_type(spec)
    order = matched_order(spec, described)
    source = Source(held.points, held.weights, columns=order, threads=context.threads)
    if order and described.columns:
        described = described.model_copy(
            update={"columns": [described.columns[at] for at in order]}
        )
    return _evaluation(spec, Opened(source, described, []), context, error)


def _evaluation(
    spec: EvaluationSpec, opened: Opened, context: Context, error: Error | None
) -> Outcome[EvaluationResult]:
    start = time.perf_counter()
    fitted = spec.fit_columns
    opened.described.standardization = fitted.standardization if fitted else None
    opened = drop_empty_rows(spec.problem, opened)
    described = opened.described
    space = Space.of(
        spec.problem,
        described.d,
        spec.shape.columns or described.columns,
        described.standardization,
    )
    source, family = space.source(opened.source, opened.rows), space.family()
    shape = space.shape_from(family, spec.shape.model_dump(exclude_none=True, exclude={"columns"}))
    context.report(0.1, "evaluate", None)
    fit, rows = pipeline.evaluate(source, family, shape, spec.include)
    rows = opened.for_every_row(rows)
    result = EvaluationResult(
        input=opened.described,
        cost=fit.cost,
        **counts_of(spec.problem, fit, source.extent.count if error is None else None),
        timings={"total": time.perf_counter() - start},
        warnings=opened.warnings,
        **inline(rows),
    )
    if error is not None and error.value > 0:
        detail = (
            f"the cost is that of a coreset, whose {'proved' if error.is_proved else 'measured'} "
            f"relative error is {error.value:.3g}"
        )
        result.warnings.append(Notice(code="cost_of_coreset", detail=detail))
    return Outcome(result, rows)


def _check_shape_type(spec: EvaluationSpec) -> None:
    if spec.shape.type != spec.problem.shape:
        raise InvalidInput(
            f'the shape is of type "{spec.shape.type}", but the problem is "{spec.problem.shape}"',
            "shape_mismatch",
        )
