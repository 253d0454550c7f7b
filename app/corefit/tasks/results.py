"""From the engine's answers to the public results, with their warnings."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from corefit.engine.arrays import Rows
from corefit.engine.core.fit import Fit
from corefit.engine.core.scatter import variances_of
from corefit.engine.core.source import Source
from corefit.engine.coresets import coreset as engine
from corefit.engine.pipeline import Answer, Request, RowValues
from corefit.errors import InvalidInput
from corefit.schemas.base import Input, Notice
from corefit.schemas.fits import (
    MOST_INLINE_ROWS,
    MOST_INLINE_VALUES,
    Bounds,
    Coreset,
    CoresetError,
    CoresetOptions,
    FitResult,
    FitSpec,
    Sensitivity,
    SparseMatrix,
    SweepStep,
)
from corefit.schemas.shapes import Problem, Shape, is_principal
from corefit.tasks.input_warnings import find_input_warnings
from corefit.tasks.notices import find_fit_warnings
from corefit.tasks.returned_shape import convert_shape
from corefit.tasks.spaces import Space

_SHAPES: TypeAdapter[Shape] = TypeAdapter(Shape)


def target_of(options: CoresetOptions) -> engine.Target | None:
    if options.method == "none":
        return None
    return engine.Target(options.method, options.epsilon, options.size, is_capped=options.capped)


def request_of(spec: FitSpec, space: Space, described: Input) -> Request:
    init = None
    if spec.init is not None:
        init = space.shape_from(space.family(), _align_columns(spec.init, described.columns))
    target, is_quick = target_of(spec.coreset), spec.effort == "quick"
    return Request(
        target, spec.max_gap, spec.time_limit, spec.include, spec.seed, is_quick, init, spec.sweep
    )


def _align_columns(init: Shape, columns: list[str] | None) -> dict[str, Any]:
    """Return the fields of `init` in the order of `columns`, by name where both have names."""
    fields = init.model_dump(exclude_none=True)
    if not init.columns or not columns or init.columns == columns:
        return fields
    has_every_column = init.type == "centers" and set(columns) <= set(init.columns)
    if not has_every_column or any(len(row) != len(init.columns) for row in fields["centers"]):
        raise InvalidInput(
            f"init has the columns {init.columns}, not {columns}; "
            "list them in `columns`, in init's order",
            "shape_mismatch",
        )
    order = [init.columns.index(name) for name in columns]
    return fields | {"centers": np.array(fields["centers"])[:, order].tolist()}


def fit_result(
    spec: FitSpec,
    space: Space,
    source: Source,
    described: Input,
    answer: Answer,
    *,
    error: engine.Error | None = None,
    rows: Rows | None = None,
    has_rows: bool = True,
    points: Any = None,
    input_source: Source | None = None,
) -> FitResult:
    """Describe an answer. If the source is itself a coreset, `error` is its error.

    `rows` are the input rows that the source holds, unless it holds them all.
    Without `has_rows`, the source's rows mean nothing to the caller and are left out.
    `points` are the coreset's, as the input has them.
    `input_source` has the points in the input's own units, if `source` has them in others.
    """
    if input_source is None:
        input_source = source if space.is_plain else source.transformed(space.backward, space.d)
    if error is None or error.value == 0:
        fields, answer = convert_shape(space, source, input_source, answer)
    else:  # the cost is a bound from a summary, with a margin far above any rounding
        fields = space.fields_of(space.family(), answer.fit.shape)
    fields["columns"] = described.columns
    fit, coreset, problem = answer.fit, answer.coreset, space.problem
    if coreset is not None and points is None:
        points = space.backward(coreset.sample.points)
    if is_principal(problem) and problem.cutoff is None and fit.variances is None:
        answer = replace(answer, fit=replace(fit, variances=variances_of(source, fit.shape[0])))
    notices = list(find_input_warnings(spec.problem, space, input_source, described, rows))
    shape, count = _SHAPES.validate_python(fields), source.extent.count if error is None else None
    return described_fit(
        spec, problem, shape, described, answer, count, notices, points, error, has_rows
    )


def described_fit(
    spec: FitSpec,
    problem: Problem,
    shape: Shape,
    described: Input,
    answer: Answer,
    count: int | None,
    input_warnings: list[Notice],
    points: Any,
    error: engine.Error | None = None,
    has_rows: bool = True,
) -> FitResult:
    """`count` is that of the input's points of positive weight, unless the input is gone."""
    fit, witness = answer.fit, answer.fit.lower.witness
    return FitResult(
        input=described,
        problem=problem,
        shape=shape,
        **counts_of(problem, fit, count),
        variances=fit.variances.tolist()
        if fit.variances is not None and is_principal(problem)
        else None,
        sweep=[SweepStep(**vars(step)) for step in answer.sweep or ()] or None,
        bounds=Bounds(
            lower=fit.lower.value,
            upper=fit.cost,
            gap=answer.gap,
            kind="proved" if error is None or error.is_proved else "estimated",
            method=fit.lower.method,
            witness=witness.tolist() if witness is not None and has_rows else None,
        ),
        coreset=_coreset(spec, problem, described, answer.coreset, points, has_rows)
        if answer.coreset
        else None,
        timings=answer.timings,
        warnings=[*input_warnings, *find_fit_warnings(spec, answer)],
        **inline(answer.rows),
    )


def counts_of(problem: Problem, fit: Fit, count: int | None) -> dict[str, Any]:
    """Return `sizes` and `outliers`, if the `count` of all the points is known."""
    if count is None:
        return {}
    outliers = None if problem.cutoff is None else count - int(fit.part_counts.sum())
    return {"sizes": fit.part_counts.tolist(), "outliers": outliers}


def inline(rows: RowValues) -> dict[str, Any]:
    """Return the per-row values that are few enough to go in a result."""
    return {
        name: _listed(row)
        for name, row in rows.items()
        if len(row) <= MOST_INLINE_ROWS and row.size <= MOST_INLINE_VALUES
    }


def _listed(values: NDArray[Any]) -> Any:
    is_dropped = np.isnan(values)
    return (np.where(is_dropped, np.array(None), values) if is_dropped.any() else values).tolist()


def _coreset(
    spec: FitSpec,
    problem: Problem,
    described: Input,
    coreset: engine.Coreset,
    points: Any,
    has_rows: bool,
) -> Coreset:
    sample, error, total = coreset.sample, coreset.error, coreset.sensitivity
    return Coreset.model_construct(
        points=points if isinstance(points, SparseMatrix) else points.tolist(),
        weights=sample.weights.tolist(),
        indices=sample.rows.tolist() if has_rows else None,
        method=spec.coreset.method,
        sensitivity=total
        and Sensitivity(total=total.value, kind="proved" if total.is_proved else "estimated"),
        error=CoresetError(
            value=error.value,
            kind="proved" if error.is_proved else "measured",
            scope="every_shape" if error.is_for_every_shape else "optimum",
        ),
        problem=problem,
        input=described,
    )


def coreset_points(coreset: Coreset) -> Any:
    """Return them as an array, or as SciPy's compressed rows."""
    if not isinstance(own := coreset.points, SparseMatrix):
        return np.array(own)
    from scipy.sparse import csr_array

    return csr_array((own.data, own.indices, own.indptr), own.shape)
