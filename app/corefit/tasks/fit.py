"""Fit a table."""

import time
from dataclasses import replace

from corefit.engine import pipeline
from corefit.engine.arrays import Rows
from corefit.engine.threads import single_threaded_blas
from corefit.formats.table import Table
from corefit.schemas.fits import FitResult, FitSpec
from corefit.tasks.context import Context, Outcome
from corefit.tasks.empty_rows import drop_empty_rows
from corefit.tasks.notices import probe_centres
from corefit.tasks.results import fit_result, request_of
from corefit.tasks.sources import open_source, selection_for
from corefit.tasks.spaces import Space, standardization_of


@single_threaded_blas()
def run_fit(spec: FitSpec, table: Table, context: Context) -> Outcome[FitResult]:
    """Raises InvalidInput where the points cannot be fitted."""
    start = time.perf_counter()
    if table.sparse is not None:
        from corefit.tasks.sparse import fit_sparse

        outcome = fit_sparse(spec, table, context, run_fit)
        outcome.result.timings["total"] = time.perf_counter() - start
        return outcome
    selection = selection_for(table, spec, spec.problem)
    opened = open_source(table, selection, spec.missing, context)
    if spec.standardize:
        opened.described.standardization = standardization_of(opened.source)
    opened = drop_empty_rows(spec.problem, opened)
    given, described = opened.source, opened.described
    space = Space.of(spec.problem, given.d, described.columns, described.standardization)
    source = space.source(given, opened.rows)
    answer = pipeline.run(
        source, space.family(), request_of(spec, space, described), context.report
    )
    points = (
        None
        if space.is_plain or not answer.coreset
        else given.take(answer.coreset.sample.rows).points
    )
    if opened.rows is not None:
        answer = _in_input_rows(answer, opened.rows)
    answer = replace(answer, rows=opened.for_every_row(answer.rows))
    result = fit_result(
        spec, space, source, described, answer, rows=opened.rows, points=points, input_source=given
    )
    result.warnings[:0] = [*opened.warnings, *probe_centres(table.probe, spec.problem)]
    result.timings["total"] = time.perf_counter() - start
    return Outcome(result, answer.rows)


def _in_input_rows(answer: pipeline.Answer, rows: Rows) -> pipeline.Answer:
    """The engine counted only the rows that were kept."""
    fit, coreset = answer.fit, answer.coreset
    if fit.lower.witness is not None:
        fit = replace(fit, lower=replace(fit.lower, witness=rows[fit.lower.witness]))
    if coreset is not None:
        coreset = replace(coreset, sample=replace(coreset.sample, rows=rows[coreset.sample.rows]))
    return replace(answer, fit=fit, coreset=coreset)
