"""Fit coresets that were made apart (Xiao's Remark 1)."""

import math
import time
from dataclasses import replace
from itertools import combinations

import numpy as np

from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import Error, worst
from corefit.engine.streaming.summary import Summary, fit_summary
from corefit.engine.threads import single_threaded_blas
from corefit.errors import InvalidInput
from corefit.formats.units import may_agree
from corefit.schemas.base import Input
from corefit.schemas.evaluations import EvaluationResult, EvaluationSpec
from corefit.schemas.fits import Coreset, FitResult, FitSpec, SparseMatrix
from corefit.schemas.shapes import Problem, metric_of, with_metric
from corefit.tasks.context import Context, Outcome
from corefit.tasks.evaluate import summary_evaluation
from corefit.tasks.results import fit_result, request_of
from corefit.tasks.spaces import Space


@single_threaded_blas()
def run_merge(spec: FitSpec, coresets: list[Coreset], context: Context) -> Outcome[FitResult]:
    """Raises InvalidInput if a part was not made for this problem and these columns."""
    start = time.perf_counter()
    summary, described, problem = _merged(spec, coresets)
    spec = spec.model_copy(update={"problem": problem})  # the coresets state the metric
    space = Space.of(problem, described.d, described.columns, described.standardization)
    input_source = Source(summary.sample.points, summary.sample.weights)
    source = space.source(input_source)
    given, summary = summary.sample, replace(summary, sample=source.whole())
    answer = fit_summary(
        summary, space.family(), request_of(spec, space, described), context.threads, context.report
    )
    points = answer.coreset and given.points[answer.coreset.sample.rows]
    result = fit_result(
        spec,
        space,
        source,
        described,
        answer,
        error=summary.error,
        has_rows=False,
        points=points,
        input_source=input_source,
    )
    result.timings["total"] = time.perf_counter() - start
    return Outcome(result)


@single_threaded_blas()
def run_merged_evaluation(
    spec: EvaluationSpec, coresets: list[Coreset], context: Context
) -> Outcome[EvaluationResult]:
    """Cost a shape on the union of the coresets."""
    summary, described, problem = _merged(spec, coresets)
    if (spec.fit_columns and spec.fit_columns.standardization) != described.standardization:
        raise InvalidInput(
            "the fit and the coresets are not standardized alike", "incompatible_coresets"
        )
    spec = spec.model_copy(update={"problem": problem})
    return summary_evaluation(spec, summary.sample, described, context, summary.error)


def _merged(
    spec: FitSpec | EvaluationSpec, coresets: list[Coreset]
) -> tuple[Summary, Input, Problem]:
    first, problem = coresets[0].input, settled(spec.problem, coresets[0].problem)
    check_summary_options(spec)
    units = sorted({coreset.input.unit for coreset in coresets if coreset.input.unit})
    if not all(may_agree(*pair) for pair in combinations(units, 2)):
        raise InvalidInput(f"the coresets are in {' and '.join(units)}", "unit_mismatch")
    for position, coreset in enumerate(coresets):
        if cause := _mismatch(coreset, first) or unsuitable(coreset.problem, problem):
            raise InvalidInput(f"coresets[{position}] {cause}", "incompatible_coresets")
    points = np.vstack([_in_order(coreset, first) for coreset in coresets])
    weights = np.concatenate([coreset.weights for coreset in coresets])
    error = worst([Error(part.error.value, part.error.kind == "proved") for part in coresets])
    total_weight = sum(coreset.input.total_weight for coreset in coresets)
    if total_weight == math.inf:
        raise InvalidInput("the total weight must be finite", "out_of_range")
    described = Input(
        n=sum(coreset.input.n for coreset in coresets),
        d=first.d,
        total_weight=total_weight,
        columns=first.columns,
        standardization=first.standardization,
        unit=next(filter(None, (coreset.input.unit for coreset in coresets)), None),
        dropped_rows=sum(coreset.input.dropped_rows for coreset in coresets),
        flagged_points=sum(coreset.input.flagged_points for coreset in coresets),
    )
    return Summary(Sample(points, weights, np.arange(len(points))), error), described, problem


def check_summary_options(spec: FitSpec | EvaluationSpec) -> None:
    """Refuse the options that need the input itself."""
    for name in ("include", "columns", "ignore_columns", "weight_column", "standardize", "sweep"):
        if getattr(spec, name, None) not in (None, []) and getattr(spec, name) is not False:
            raise InvalidInput(
                f"{name} does not apply to a stream or to coresets, whose input is gone",
                "invalid_request",
            )


def settled(wanted: Problem, made_for: Problem) -> Problem:
    """A problem that names no metric takes that of the summary."""
    return with_metric(wanted, metric_of(made_for) if made_for.shape == "centers" else None)


def unsuitable(made_for: Problem, wanted: Problem) -> str | None:
    """Say why a coreset for one problem is none for another. One for a larger k will do."""
    own, other = dict(with_metric(made_for, None)), dict(wanted)
    for name, value in own.items():
        if name == "k" and other[name] > value:
            return f"was made for k = {value}, which is less than {other[name]}"
        if name != "k" and other[name] != value:
            return f"was made for another problem: its {name} is {value}, not {other[name]}"
    return None


def _mismatch(coreset: Coreset, first: Input) -> str | None:
    own = coreset.input
    if isinstance(coreset.points, SparseMatrix):
        return "is sparse, and is not merged; stack the points, and fit those with their weights"
    if own.standardization != first.standardization or (
        own.standardization and own.columns != first.columns
    ):
        return "was standardized otherwise than coresets[0], so it keeps other costs"
    if coreset.error.scope != "every_shape":
        return "keeps only its own optimum, so it cannot be merged"
    if own.d != first.d:
        return f"has {own.d} coordinates, but coresets[0] has {first.d}"
    if own.columns is not None and len(own.columns) != own.d:
        return f"names {len(own.columns)} columns for {own.d} coordinates"
    if sorted(own.columns or ()) != sorted(first.columns or ()):
        return f"has {_named(own)}, but coresets[0] has {_named(first)}"
    return None


def _named(described: Input) -> str:
    return f"the columns {described.columns}" if described.columns else "unnamed columns"


def _in_order(coreset: Coreset, first: Input) -> np.ndarray:
    points, own = np.array(coreset.points, np.float64), coreset.input.columns
    if own is None or first.columns is None or own == first.columns:
        return points
    return np.ascontiguousarray(points[:, [own.index(name) for name in first.columns]])
