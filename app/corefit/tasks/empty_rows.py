"""Rows of zeros have no direction, so under the metric cosine `missing: "drop"` drops them."""

from dataclasses import replace

import numpy as np

from corefit.engine.arrays import Floats, Points, Rows
from corefit.engine.core.source import Chunk
from corefit.errors import InvalidInput
from corefit.schemas.base import Input
from corefit.schemas.shapes import Problem, metric_of
from corefit.tasks.sources import Opened


def should_drop_empty_rows(problem: Problem, input_info: Input) -> bool:
    """Standardizing moves the origin, so a row of zeros then has a direction."""
    is_cosine = metric_of(problem) == "cosine"
    return is_cosine and input_info.missing == "drop" and input_info.standardization is None


def drop_empty_rows(problem: Problem, opened: Opened) -> Opened:
    """Give the rows of zeros the weight 0, and count them as dropped."""
    if not should_drop_empty_rows(problem, opened.described):
        return opened
    rows, weighted_counts = zip(*opened.source.map(_find_empty_rows), strict=True)
    empty_rows = np.concatenate(rows)
    if not len(empty_rows):
        return opened
    check_rows_remain(sum(weighted_counts))
    source = opened.source.reweighted(_zero_empty_weights)
    input_info = count_as_dropped(opened.described, empty_rows, source.extent.weight)
    return replace(opened, source=source, described=input_info, masked_rows=empty_rows)


def check_rows_remain(row_count: int) -> None:
    if not row_count:
        raise InvalidInput(
            'every row of positive weight has length 0, so `metric` "cosine" leaves no points',
            "no_points",
        )


def count_as_dropped(input_info: Input, rows: Rows, total_weight: float) -> Input:
    counts = {"n": input_info.n - len(rows), "dropped_rows": input_info.dropped_rows + len(rows)}
    return input_info.model_copy(update=counts | {"total_weight": total_weight})


def _find_empty_rows(chunk: Chunk) -> tuple[Rows, int]:
    """Return the empty rows, and the count of the others that have a positive weight."""
    is_filled = chunk.points.any(axis=1)
    weighted_count = int(np.count_nonzero(chunk.weights[is_filled]))
    return chunk.start + np.flatnonzero(~is_filled), weighted_count


def _zero_empty_weights(points: Points, weights: Floats) -> Floats:
    return np.where(points.any(axis=1), weights, 0.0)
