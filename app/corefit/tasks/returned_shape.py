"""Convert a fitted shape to the input's units, and keep its cost exact.

The conversion moves a shape by a few ulps. That changes the cost where distances are as small, or
where a power below 1 magnifies the distance of a point that lay on the shape.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from corefit.engine import pipeline
from corefit.engine.arrays import Labels, Rows
from corefit.engine.core.exact import PRECISION, typical_distance
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Chunk, Source
from corefit.tasks.spaces import Space


def convert_shape(
    space: Space, source: Source, input_source: Source, answer: pipeline.Answer
) -> tuple[dict[str, Any], pipeline.Answer]:
    """Return the shape's public fields, and `answer` with the cost of exactly those fields.

    `source` has the points in `space`, and `input_source` has them in the input's units.
    """
    family = space.family()
    fit = answer.fit
    fields = space.fields_of(family, fit.shape)
    if space.is_plain:
        return fields, answer
    displacement = float(
        np.linalg.norm(space.shape_from(family, fields) - fit.shape, axis=-1).max()
    )
    power = family.objective.power
    # From power 1 up, Minkowski's inequality bounds the change by that of a typical distance.
    tolerance = PRECISION / 4 * typical_distance(source, family, fit) / power if power >= 1 else 0
    if displacement <= tolerance:
        return fields, answer
    if family.is_points and space.metric != "cosine":
        step = partial(_find_rows_at_centers, family.uncut, fit.shape, displacement)
        for labels, rows in source.map(step):
            for label, point in zip(labels, input_source.take(rows).points, strict=True):
                fields["centers"][label] = point.tolist()
    cost = pipeline.evaluate(source, family, space.shape_from(family, fields), ())[0].cost
    lower = replace(fit.lower, value=min(fit.lower.value, cost))
    gap = 1 - lower.value / cost if cost and answer.gap else 0.0
    sweep = answer.sweep and [*answer.sweep[:-1], replace(answer.sweep[-1], upper=cost)]
    return fields, replace(answer, fit=replace(fit, cost=cost, lower=lower), gap=gap, sweep=sweep)


def _find_rows_at_centers(
    family: Family, centers: Shape, max_distance: float, chunk: Chunk
) -> tuple[Labels, Rows]:
    """Return the centers that have a row within `max_distance`, and one such row for each."""
    labels, distances = family.nearest(chunk.points, centers)
    rows = np.flatnonzero((distances <= max_distance) & (chunk.weights > 0))
    labels, first_indices = np.unique(labels[rows], return_index=True)
    return labels, chunk.start + rows[first_indices]
