"""A whole job on sparse points. Shapes have the layouts of their dense families."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Labels
from corefit.engine.core.certificate import is_disproved
from corefit.engine.core.family import Family
from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.source import Sample
from corefit.engine.coresets.coreset import EXACT, MOST_POINTS, Coreset, Target
from corefit.engine.coresets.sizing import Construction, meet
from corefit.engine.pipeline import Answer, Request, RowValues
from corefit.engine.progress import Report, Stages
from corefit.engine.rounding import LONG_SUM, TINY, round_down
from corefit.engine.shapes.centers.family import leaning
from corefit.engine.shapes.centers.spherical import Spherical, on_unit_sphere
from corefit.engine.shapes.flats import Flats
from corefit.engine.sparse import subspace
from corefit.engine.sparse.assignment import nearest
from corefit.engine.sparse.center_coresets import CenterCoresets
from corefit.engine.sparse.centers import Clustering, fit_centers
from corefit.engine.sparse.points import LEAST_EXPANDED, Frame, SparsePoints
from corefit.engine.sparse.spectrum import Scatter
from corefit.errors import InvalidInput

_MAX_SCALE_RATIO = 1e3  # of a row's norm to the finest column, that rounding is judged by
_CAPPED_POINTS, _CAPPED_PER_PART = 2000, 8  # in a default coreset for centres


@dataclass(frozen=True)
class _Found:
    """In the frame's units. `labels` and `squares` are left out where nothing asks for them."""

    shape: Shape
    cost: float
    lower: Bound
    labels: Labels | None = None
    squares: Floats | None = None
    variances: Floats | None = None


def run(
    matrix: Any, weights: Floats, family: Family, request: Request, threads: int, report: Report
) -> Answer:
    """Fit centres up to power 2, or one flat under power 2. For a sphere, rows have length 1."""
    if not weights.all():  # a row that does not count must not set the scale
        kept = np.flatnonzero(weights)
        answer = run(
            matrix[kept], weights[kept], family, replace(request, include=()), threads, report
        )
        if own := answer.coreset:
            sample = replace(own.sample, rows=kept[own.sample.rows])
            answer = replace(answer, coreset=replace(own, sample=sample))
        if request.include:
            rows = evaluate(matrix, weights, family, answer.fit.shape, request.include, threads)[1]
            answer = replace(answer, rows=rows)
        return answer
    stage, (rng, coreset_rng) = Stages(report, True), np.random.default_rng(request.seed).spawn(2)
    is_flat = isinstance(family, Flats)
    spare = isinstance(family, Flats) and len(np.unique(matrix.indices[: 1 << 20])) <= family.j
    frame = _frame(matrix, weights, family, spare or not matrix.nnz)
    points = frame.points(matrix, weights, threads)
    with stage("fit", 0.02, 0.5 if request.target else 0.9):
        if is_flat:
            found = _subspace(points, family, request.is_quick, rng)
        else:
            found = _centers(frame, points, family, request.is_quick, rng)
    coreset, rows = None, RowValues()
    if request.include or request.target or not is_flat:
        rows = _row_values(points, family, found, request.include)
    if request.target:
        with stage("coreset", 0.5, 0.95):
            coreset = _coreset(points, family, found, rows, request.target, coreset_rng)
            coreset = replace(
                coreset, sample=coreset.sample.weighted(coreset.sample.weights / frame.weight_scale)
            )
    fit = _restored(frame, points, family, found)
    if is_faulty := is_disproved(fit.lower.value, fit.cost, fit.lower.method):
        fit = replace(fit, lower=NO_BOUND)
    fit = replace(fit, lower=replace(fit.lower, value=min(fit.lower.value, fit.cost)))
    if found.cost == 0 or _is_perfect(points, family, found):
        gap = 0.0
    else:  # the restored cost may have underflowed
        gap = 1 - fit.lower.value / fit.cost if fit.cost else 1.0
    disproved = found.lower.method if is_faulty else None
    return Answer(
        fit, gap, coreset, _public(frame, rows, request.include), stage.timings, disproved
    )


def evaluate(
    matrix: Any,
    weights: Floats,
    family: Family,
    shape: Shape,
    include: Collection[str],
    threads: int,
) -> tuple[Fit, RowValues]:
    """Cost a caller's shape."""
    frame = _frame(matrix, weights, family, True)
    points, inside = frame.points(matrix, weights, threads), shape.copy()
    places = inside[:, 0] if isinstance(family, Flats) else inside
    places[:] = (places - frame.shifts) * frame.scale
    found = _Found(inside, 0.0, NO_BOUND)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = _row_values(points, family, found, include)
        cost = float(points.weights @ rows["squares"] ** (family.objective.power / 2))
    found = replace(found, cost=cost, labels=rows["labels"], squares=rows["squares"])
    return _restored(frame, points, family, found), _public(frame, rows, include)


def _frame(matrix: Any, weights: Floats, family: Family, keeps_all: bool) -> Frame:
    if isinstance(family, Spherical):  # its rows must keep their length of 1
        return replace(Frame.of(matrix, weights, False, keeps_all), scale=1.0)
    return Frame.of(matrix, weights, not family.through_origin, keeps_all)


def _subspace(
    points: SparsePoints, family: Family, is_quick: bool, rng: np.random.Generator
) -> _Found:
    assert isinstance(family, Flats)
    scatter, j = Scatter(points, not family.through_origin), family.j
    basis, ritz = scatter.axes(j, is_quick, rng)
    basis *= np.sign(basis[np.arange(j), np.abs(basis).argmax(axis=1)])[:, None]
    cost = scatter.trace - float(ritz[:j].sum())
    if cost < LEAST_EXPANDED * points.total:
        cost = float(points.weights @ subspace.project(points, scatter.origin, basis, None)[0])
    lower = Bound(scatter.least(j, ritz), "spectrum")
    return _Found(
        np.vstack([scatter.origin, basis])[None], cost, lower, variances=ritz[:j] / points.weight
    )


def _centers(
    frame: Frame, points: SparsePoints, family: Family, is_quick: bool, rng: np.random.Generator
) -> _Found:
    """k centres lie in a flat of dimension k − 1, and no farther out than the farthest point."""
    k, power, is_spherical = family.parts, family.objective.power, isinstance(family, Spherical)
    columns = fit_centers(points, k, power, is_spherical, is_quick, rng)
    columns = columns.take(np.argsort(leaning(points.d) @ columns, kind="stable"), axis=1)
    frame.round_centers(columns)
    labels, squares = nearest(points, columns)
    least = 0.0 if is_quick else Scatter(points, True).least(k - 1, np.empty(0))
    if is_spherical:
        least = max(least, on_unit_sphere(least, points.weight, points.d))
    widest = 2 * math.sqrt(points.squares.max(where=points.weights > 0, initial=0)) + TINY
    lower = (
        Bound(round_down(least * widest ** (power - 2), LONG_SUM + points.d), "spectrum")
        if least
        else NO_BOUND
    )
    return _Found(columns.T, float(points.weights @ squares ** (power / 2)), lower, labels, squares)


def _row_values(
    points: SparsePoints, family: Family, found: _Found, include: Collection[str]
) -> RowValues:
    if found.labels is not None and found.squares is not None:
        return {"labels": found.labels, "squares": found.squares}
    if not isinstance(family, Flats):
        labels, squares = nearest(points, np.ascontiguousarray(found.shape.T))
        return {"labels": labels, "squares": squares}
    rows = {"coordinates": np.empty((points.n, family.j))} if "coordinates" in include else {}
    variances = found.variances
    inverses = (
        None if variances is None else 1 / (variances + 1e-12 * variances.max(initial=0) + TINY)
    )
    squares, leverages = subspace.project(
        points, found.shape[0, 0], found.shape[0, 1:], rows.get("coordinates"), inverses
    )
    return rows | {
        "labels": np.zeros(points.n, np.int32),
        "squares": squares,
        "leverages": leverages,
    }


def _public(frame: Frame, rows: RowValues, include: Collection[str]) -> RowValues:
    found = {name: rows[name] for name in ("labels", "coordinates") if name in include}
    if "distances" in include:
        found["distances"] = np.sqrt(rows["squares"]) / frame.scale
    if "coordinates" in include:
        found["coordinates"] /= frame.scale
    return found


def _coreset(
    points: SparsePoints,
    family: Family,
    found: _Found,
    rows: RowValues,
    target: Target,
    rng: np.random.Generator,
) -> Coreset:
    weights = points.weights
    epsilon = target.epsilon or 1.0
    max_size = MOST_POINTS
    construction: Construction
    if isinstance(family, Flats):
        importance = weights * rows["squares"] / (found.cost + TINY)
        importance += weights * (1 + rows["leverages"]) / (points.weight * (family.j + 1))
        construction = subspace.SubspaceCoresets(
            Scatter(points, not family.through_origin),
            basis=found.shape[0, 1:],
            squared_distances=rows["squares"],
            importance=importance,
            lower_bound=found.lower.value,
            is_perfect=_is_perfect(points, family, found),
            rng=rng,
        )
        first_size = 2 * (family.j + 1) / epsilon**2
    else:
        clustering = Clustering(found.shape.T, rows["labels"], rows["squares"], found.cost)
        construction = CenterCoresets(points, clustering, family.objective.power, rng)
        if target.is_capped:
            max_size = min(max(_CAPPED_POINTS, _CAPPED_PER_PART * family.parts), max_size)
        first_size = 2 * family.parts / epsilon**2
    met = meet(construction, target, int(min(first_size, max_size)), points.n, max_size)
    if met is None:
        return Coreset(Sample(np.empty((points.n, 0)), weights, np.arange(points.n)), EXACT)
    return Coreset(*met)


def _is_perfect(points: SparsePoints, family: Family, found: _Found) -> bool:
    """Whether every row lies on the shape, to within rounding."""
    # A flat's axes come from sums over all the rows, whose rounding grows as their count's root.
    resolution = 1e-26 + (points.n * 1e-28 if isinstance(family, Flats) else 0.0)
    # Neither a large column's rounding nor a huge weight may excuse any other distance.
    scale = min(points.squares.max(), (_MAX_SCALE_RATIO * points.finest_scale) ** 2)
    squared_distances = found.squares
    if squared_distances is None:
        if found.cost > resolution * scale * points.weight:
            return False
        squared_distances = _row_values(points, family, found, ())["squares"]
    return bool(squared_distances.max() <= resolution * scale)


def _restored(frame: Frame, points: SparsePoints, family: Family, found: _Found) -> Fit:
    power, k, is_positive = family.objective.power, family.parts, points.weights > 0
    if isinstance(family, Flats):
        shape = np.vstack([frame.restored(found.shape[0, :1]), frame.widened(found.shape[0, 1:])])[
            None
        ]
    else:
        shape = frame.restored(found.shape)
    if not math.isfinite(cost := frame.cost(found.cost, power)):
        raise InvalidInput(
            "the cost is too large for a 64-bit float; scale the points or weights down",
            "out_of_range",
        )
    labels = np.zeros(points.n, np.int32) if found.labels is None else found.labels
    lower = replace(found.lower, value=round_down(frame.cost(found.lower.value, power)))
    variances = None if found.variances is None else found.variances / frame.scale / frame.scale
    counts = np.bincount(labels[is_positive], minlength=k)
    return Fit(shape, np.zeros(k), np.zeros(k), counts, variances, cost=cost, lower=lower)
