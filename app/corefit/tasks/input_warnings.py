"""Warnings about input that is valid, but is probably not what the caller means to fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Rows
from corefit.engine.core.magnitudes import Ordinary
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.formats.names import split_heading
from corefit.schemas.base import Input, Notice
from corefit.schemas.shapes import Problem, metric_of
from corefit.tasks.spaces import Space, find_latitude_longitude

_SAMPLE_ROWS = 509
_DOMINANT_SHARE = 0.99
_MIN_IDENTIFIER_ROWS = 10
_UNIFORMITY_LIMIT = 1.7  # of Kolmogorov's statistic times √n; 0.6% of uniform samples exceed it
_MIN_DISTINCT_WEIGHTS = 3
_NEAR_ORIGIN_DEGREES = 10


def find_input_warnings(
    problem: Problem, space: Space, source: Source, input_info: Input, rows: Rows | None
) -> Iterator[Notice]:
    """Check dense input. `problem` is as requested, and `source` is in the input's own units.

    If `source` is only part of the input, `rows` are the input rows that it holds.
    """
    yield from find_extreme_values(source, input_info, rows)
    if problem.shape == "centers" and metric_of(problem) is None:
        yield from _check_inferred_metric(space, source, input_info)
    sample = source.take(choose_sample_rows(source.n))
    yield from _find_zero_rows(space, source, sample.points, input_info)
    if source.is_weighted:
        yield from find_weight_column(sample, input_info)
    if space.is_plain:
        yield from find_dominant_column(problem, sample.points, sample.weights, input_info)


def choose_sample_rows(row_count: int) -> Rows:
    return np.linspace(0, row_count - 1, min(row_count, _SAMPLE_ROWS)).astype(np.int64)


def find_extreme_values(
    source: Source, input_info: Input, rows: Rows | None, columns: Sequence[int] | None = None
) -> Iterator[Notice]:
    """If `source` has only some of the input's columns, `columns` are their indices."""
    if (ordinary := Ordinary.of(source)) is None:
        return
    count, first = ordinary.extreme_rows(source, 1)
    point = first.points[0]
    row = first.rows[0] if rows is None else rows[first.rows[0]]
    value = f"a weight of {first.weights[0]:g}"
    for index in np.flatnonzero((point < ordinary.low) | (point > ordinary.high))[:1]:
        column = index if columns is None else columns[index]
        value = f"{point[index]:g} in {_describe_column(input_info, int(column))}"
    others = f", as do {count - 1:,} more" if count > 1 else ""
    yield Notice(
        code="extreme_value",
        detail=f"row {row} has {value}, which lies over a billion times beyond the usual values"
        f"{others}. It was fitted like any other; if it marks missing data, leave the row out",
    )


def find_dominant_column(
    problem: Problem, points: Any, weights: Floats, input_info: Input
) -> Iterator[Notice]:
    """`points` are a sample of the rows in input order, as an array or a sparse matrix."""
    kept = np.flatnonzero(weights)
    if problem.shape != "centers" or problem.k == 1 or points.shape[1] == 1 or len(kept) < 2:
        return
    offsets = points[kept] - points[np.full(len(kept), kept[0])]
    if (scale := abs(offsets).max()) < 1e-300:
        return
    offsets = offsets / scale
    shares = weights[kept] / weights[kept].sum()
    variances = shares @ (offsets * offsets) - np.square(shares @ offsets)
    column = int(variances.argmax())
    if variances[column] <= _DOMINANT_SHARE * variances.sum() or variances.sum() <= 0:
        return
    values = points[kept][:, [column]]
    is_dense = isinstance(values, np.ndarray)
    if _is_identifier((values if is_dense else values.toarray()).ravel()):
        remedy = "it looks like an identifier, so leave it out"
        remedy += " with `ignore_columns`" if is_dense else ""
    else:
        remedy = f"{'set `standardize`' if is_dense else 'scale it down'} if they should"
    yield Notice(
        code="dominant_column",
        detail=f"{_describe_column(input_info, column)} holds about "
        f"{variances[column] / variances.sum():.1%} of the variance, so the others hardly "
        f"affect the clusters; {remedy}",
    )


def _is_identifier(values: Floats) -> bool:
    """Whether `values` are distinct integers that are sorted, or spread evenly over their range."""
    count = len(values)
    levels = np.unique(values)
    if count < _MIN_IDENTIFIER_ROWS or len(levels) < count or np.any(values % 1):
        return False
    if np.array_equal(values, levels) or np.array_equal(values[::-1], levels):
        return True
    quantiles = (levels - levels[0]) / (levels[-1] - levels[0])
    distance = np.abs(quantiles - np.linspace(0, 1, count)).max()
    return bool(distance * np.sqrt(count) < _UNIFORMITY_LIMIT)


def find_weight_column(
    sample: Sample, input_info: Input, columns: Sequence[int] | None = None
) -> Iterator[Notice]:
    """Find a coordinate proportional to the weights. `columns` is as for `find_extreme_values`."""
    sample = sample[sample.weights > 0]
    if sample.points.shape[1] == 1 or len(np.unique(sample.weights)) < _MIN_DISTINCT_WEIGHTS:
        return
    with np.errstate(all="ignore"):
        ratios = sample.points / sample.weights[:, None]
        is_proportional = np.abs(ratios / ratios[0] - 1).max(axis=0) < 1e-6
    for index in np.flatnonzero(is_proportional)[:1]:
        column = index if columns is None else columns[index]
        yield Notice(
            code="weights_as_coordinate",
            detail=f"{_describe_column(input_info, int(column))} gives the weights, and is also "
            "fitted as a coordinate; to use it only as the weights, name it in `weight_column`",
        )


def _check_inferred_metric(space: Space, source: Source, input_info: Input) -> Iterator[Notice]:
    """Warn where the columns' names suggest another metric, or may have chosen the wrong one."""
    if (pair := find_latitude_longitude(input_info.columns)) is None:
        return
    names = " and ".join(_describe_column(input_info, column) for column in pair)
    if space.metric != "great_circle":
        yield Notice(
            code="metric_inferred",
            detail=f"{names} are measured as plain numbers, which is wrong across 180° and "
            "stretches distances away from the equator; for distances on the Earth, choose only "
            'these two with `columns` and set `metric` to "great_circle", or else set it to '
            '"euclidean"',
        )
        return
    # Lateral and longitudinal measurements have such names too, and they lie around 0.
    low, high = source.extent.low, source.extent.high
    largest = np.maximum(-low, high).max()
    surrounds_origin = (low < 0).all() and (high > 0).all() and largest < 90
    if surrounds_origin or largest < _NEAR_ORIGIN_DEGREES:
        yield Notice(
            code="metric_inferred",
            detail=f'the names of {names} chose the metric "great_circle", but their values lie '
            'around 0; set `metric` to "euclidean" if they are not degrees on the Earth, or to '
            '"great_circle" if they are',
        )


def _find_zero_rows(
    space: Space, source: Source, sample_points: Any, input_info: Input
) -> Iterator[Notice]:
    """A satellite receiver without a fix, or a scanner without a return, writes only zeros."""
    is_geographic = source.d == 2 and find_latitude_longitude(input_info.columns) is not None
    is_geographic |= space.metric == "great_circle"
    names = [split_heading(name)[0] for name in input_info.columns or ()]
    is_scan = source.d == 3 and (names == ["x", "y", "z"] or space.problem.shape != "centers")
    low, high = source.extent.low, source.extent.high
    if not (is_geographic or is_scan) or (low > 0).any() or (high < 0).any():
        return
    if is_scan:
        # Lattices and counts have ordinary rows of zeros. A pass is worth its time only if the
        # sample has such a row, or if 0 ends an axis as it does for a depth camera.
        is_suspect = not (sample_points.any(axis=1).all() and low.all() and high.all())
        if not is_suspect or not np.any(sample_points % 1):
            return
    count = sum(source.map(_count_zero_rows))
    if count > (1 if is_scan else 0):
        zeros, device = ("0, 0, 0", "scanner") if is_scan else ("0, 0", "receiver")
        yield Notice(
            code="zero_rows",
            detail=f"{count:,} {'row is' if count == 1 else 'rows are'} exactly {zeros}, which a "
            f"{device} writes when it has no measurement. Such rows were fitted like any other; "
            "if they mark missing data, leave them out",
        )


def _count_zero_rows(chunk: Chunk) -> int:
    rows = np.flatnonzero(chunk.points[:, -1] == 0)
    return int(np.count_nonzero(~chunk.points[rows].any(axis=1) & (chunk.weights[rows] > 0)))


def _describe_column(input_info: Input, index: int) -> str:
    return f'column "{input_info.columns[index]}"' if input_info.columns else f"column {index}"
