"""A fit's picture: the points by part, the coreset by weight, and the shape."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np

from corefit.plots import svg
from corefit.plots.panel import Panel
from corefit.plots.svg import Array
from corefit.plots.views import View, anchors, outlines, residuals_of, view_for
from corefit.schemas.fits import FitResult, SweepStep
from corefit.schemas.shapes import Flat, Problem, Shape, metric_of

_HEIGHT, _TOP, _SIDE = 660, 88, 490
_STRAY = "#b6bcc6"
_MOST_RINGS = 2000
_CLUSTERINGS = {2.0: "k-means", 1.0: "k-median", None: "k-center"}


@dataclass(frozen=True)
class Shown:
    """The points to draw, each with its nearest part and its distance from that."""

    points: Array
    labels: Array
    distances: Array
    what: str  # for the legend


def seen_as(
    result: FitResult, move: Callable[[Array], Array], names: list[str] | None
) -> FitResult:
    """Return a result with its centres, its flats' points and its coreset in other coordinates."""
    shape, coreset = result.shape.model_copy(), result.coreset
    if shape.type == "centers":
        shape.centers = move(np.array(shape.centers)).tolist()
    elif shape.type == "flats":
        shape.flats = [
            Flat(point=move(np.array([own.point]))[0].tolist(), basis=own.basis)
            for own in shape.flats
        ]
    coreset = coreset and coreset.model_copy(
        update={"points": move(np.array(coreset.points)).tolist()}
    )
    input = result.input.model_copy(update={"columns": names})
    return result.model_copy(update={"shape": shape, "coreset": coreset, "input": input})


def fit_picture(problem: Problem, result: FitResult, shown: Shown) -> str:
    """A shape of one part also gets a panel of its residuals."""
    shape = result.shape
    names = result.input.columns or [f"column {at}" for at in range(shown.points.shape[1])]
    view = view_for(shape, shown.points, names)
    has_residuals = _has_residuals(shape)
    width = 1120 if has_residuals or result.sweep else 800
    zone = result.bounds.upper if problem.objective == "max" else problem.cutoff or 0.0
    zone = 0.0 if metric_of(problem) == "great_circle" else zone  # it is no circle on a map
    parts = _main_panel(result, shown, view, zone, _SIDE if width > 800 else 680)
    if result.sweep:
        parts += _sweep_panels(result.sweep)
    if has_residuals:
        parts += _residual_panel(shape, shown, view, zone)
    bounds = result.bounds
    title = f"{_title(problem)}: {result.input.n:,} points in {result.input.d}-D"
    cost = f"cost {bounds.upper:.6g}; lower bound {bounds.lower:.6g} ({bounds.kind})"
    entries = [("dot", svg.PALETTE[0], shown.what)]
    entries.append(
        ("cross", svg.INK, "centres") if _is_points(shape) else ("line", svg.INK, "shape")
    )
    if coreset := result.coreset:
        size = len(coreset.weights)
        if size < result.input.n:
            entries.append(("ring", svg.MUTED, f"coreset of {size:,}, area by weight"))
            error = Context(2, ROUND_CEILING).create_decimal(str(coreset.error.value))
            cost += f"; coreset error ≤ {error:g} ({coreset.error.kind})"
        else:
            cost += "; the coreset is the whole input"
    if zone:
        entries.append(("dashes", svg.RED, "cutoff" if problem.cutoff else "largest distance"))
    if result.outliers:
        entries.append(("dot", _STRAY, f"{result.outliers:,} outliers"))
    legend = svg.legend(_HEIGHT - 18, entries)
    return svg.document(width, _HEIGHT, title, [*svg.heading(title, cost), *parts, *legend])


def _main_panel(result: FitResult, shown: Shown, view: View, zone: float, width: int) -> list[str]:
    shape, seen = result.shape, view.of(shown.points)
    curves = outlines(shape, view, shown.points, shown.labels, 0.0)
    limits = [
        curve
        for grown in ((zone, -zone) if zone else ())
        for curve in outlines(shape, view, shown.points, shown.labels, grown)
    ]
    marked = view.of(np.reshape(anchors(shape), (-1, shown.points.shape[1])))
    kept, weights = np.empty((0, 2)), np.empty(0)
    if (
        (coreset := result.coreset)
        and isinstance(coreset.points, list)
        and len(coreset.points) < result.input.n
    ):
        step = -(-len(coreset.points) // _MOST_RINGS)
        kept, weights = view.of(coreset.points[::step]), np.array(coreset.weights[::step])
    in_sight = np.vstack([seen, kept, *([marked, *limits] if _is_points(shape) else [])])
    spans = np.ptp(in_sight, axis=0)
    # Columns in unlike units would shrink to a line at one scale.
    same_scale = shape.type not in ("centers", "flats") or spans.min() > spans.max() / 8
    panel = Panel.around((90, _TOP, width, _SIDE), in_sight, same_scale)
    pixels = panel.pixels(seen)
    if view.names[1] is None:  # spread a line of points upward, so that its density shows
        pixels[:, 1] -= np.random.default_rng(0).uniform(20, _SIDE / 3, len(pixels))
    marks = _points(pixels, shown.labels)
    if len(kept):
        largest = np.clip(130 / np.sqrt(len(kept)), 3, 8)
        radii = np.maximum(largest * np.sqrt(weights / weights.max()), 1.2)
        marks.append(svg.rings(panel.pixels(kept), radii, svg.INK, stroke_opacity=0.75))
    marks += [svg.line(panel.pixels(curve), svg.INK, stroke_width=1.3) for curve in curves]
    marks += [svg.line(panel.pixels(each), svg.RED, stroke_dasharray=svg.DASHED) for each in limits]
    return panel.framed(*view.names, [*marks, svg.crosses(panel.pixels(marked), svg.INK)])


def _residual_panel(shape: Shape, shown: Shown, view: View, zone: float) -> list[str]:
    places, residuals, names = residuals_of(shape, view, shown.points, shown.distances)
    seen = np.column_stack([places, residuals])
    levels = [0.0, zone, -zone if residuals.min() < 0 else zone]
    in_sight = np.vstack([seen, [[places[0], level] for level in levels]])
    panel = Panel.around((680, _TOP, 410, _SIDE), in_sight)
    marks = _points(panel.pixels(seen), shown.labels)
    for level in dict.fromkeys(levels):
        ends = panel.pixels(np.array([[places.min(), level], [places.max(), level]]))
        dashes = svg.DASHED if level else None
        marks.append(svg.line(ends, svg.RED if level else svg.INK, stroke_dasharray=dashes))
    return panel.framed(*names, marks)


def _sweep_panels(steps: list[SweepStep]) -> list[str]:
    """The cost with its bound above, and the silhouette below."""
    upper, lower = (
        np.array([[step.k, getattr(step, end)] for step in steps]) for end in ("upper", "lower")
    )
    panel = Panel.around((680, _TOP, 410, 250), np.vstack([upper, lower]))
    marks = [
        *_curve(panel, upper, svg.INK),
        svg.line(panel.pixels(lower), svg.MUTED, stroke_dasharray=svg.DASHED),
    ]
    parts = panel.framed("k", "cost, and its lower bound (dashed)", marks)
    scores = np.array([[step.k, step.silhouette] for step in steps if step.silhouette is not None])
    if len(scores):
        panel = Panel.around(
            (680, _TOP + 320, 410, _SIDE - 320), np.vstack([scores, [1, scores[0, 1]]])
        )
        parts += panel.framed("k", "silhouette", _curve(panel, scores, svg.PALETTE[0]))
    return parts


def _curve(panel: Panel, points: Array, color: str) -> list[str]:
    pixels = panel.pixels(points)
    return [svg.line(pixels, color, stroke_width=1.5), svg.dots(pixels, color, 6)]


def _points(pixels: Array, labels: Array) -> list[str]:
    size, opacity = (6, 0.9) if len(pixels) < 300 else (3.2, 0.65)
    colors, palette = np.where(labels < 0, -1, labels % len(svg.PALETTE)), (*svg.PALETTE, _STRAY)
    return [svg.dots(pixels[colors == at], palette[at], size, opacity) for at in np.unique(colors)]


def _is_points(shape: Shape) -> bool:
    return shape.type == "centers" or (shape.type == "flats" and not shape.flats[0].basis)


def _has_residuals(shape: Shape) -> bool:
    return not _is_points(shape) and not (shape.type == "flats" and len(shape.flats) > 1)


def _title(problem: Problem) -> str:
    cost = "largest distance" if problem.objective == "max" else f"power {problem.power:g}"
    if problem.shape == "centers":
        return f"{_CLUSTERINGS.get(problem.power, f'Centres ({cost})')} with k = {problem.k}"
    if problem.shape == "flats":
        name = {0: "point", 1: "line", 2: "plane"}.get(problem.j, f"{problem.j}-flat")
        return f"{problem.k} {name}{'s' * (problem.k > 1)} ({cost})"
    return f"{problem.shape.capitalize()} ({cost})"
