"""How to look at a fitted shape in two dimensions, and what its outline and residuals are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corefit.plots.svg import Array
from corefit.schemas.shapes import CentersShape, ConeShape, CylinderShape, FlatsShape, Shape

_TURN = np.linspace(0, 2 * np.pi, 721)
_UNIT_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


@dataclass(frozen=True)
class View:
    """A projection on two orthonormal `axes`, or on one for points on a line."""

    origin: Array
    axes: Array
    names: tuple[str, str | None]

    def of(self, points: Array | Sequence[Sequence[float]]) -> Array:
        seen: Array = (np.asarray(points) - self.origin) @ self.axes.T
        return seen


def view_for(shape: Shape, points: Array, names: Sequence[str]) -> View:
    """The input's own axes up to 2-D; else along or across the shape's axis, or principal."""
    d = points.shape[1]
    if d <= 2:
        return View(np.zeros(d), np.eye(2, d), (names[0], names[1] if d == 2 else None))
    if isinstance(shape, CylinderShape):
        return _along(shape.point, shape.axis, names)
    if isinstance(shape, ConeShape):
        return _beside(shape, points)
    if shape.type == "circle" and shape.normal:
        return _along(shape.center, shape.normal, names)
    return _principal(points, names)


def outlines(shape: Shape, view: View, points: Array, labels: Array, grown: float) -> list[Array]:
    """Return curves in the view that lie `grown` away from the shape, where that can be drawn."""
    if isinstance(shape, CentersShape):
        centers = view.of(shape.centers) if grown > 0 else ()
        return [center + grown * _UNIT_CIRCLE[::6] for center in centers]
    if isinstance(shape, FlatsShape):
        patches = [
            _patch(np.array(flat.point), np.array(flat.basis), points[labels == at], grown)
            for at, flat in enumerate(shape.flats)
        ]
        return [view.of(patch) for patch in patches if len(patch)]
    if isinstance(shape, ConeShape):
        return _silhouette(shape, view, points, grown)
    center = view.of([shape.point if isinstance(shape, CylinderShape) else shape.center])
    radius = max(shape.radius + grown, 0.0)
    offsets = view.of(points) - center
    if np.ptp(offsets, axis=0).max() > radius / 4:
        return [center + radius * _UNIT_CIRCLE]
    angles = np.arctan2(offsets[:, 1], offsets[:, 0])  # a short arc of a huge circle
    turns = (angles - angles[0] + np.pi) % (2 * np.pi) - np.pi
    arc = angles[0] + np.linspace(turns.min(), turns.max(), 200)
    return [center + radius * np.column_stack([np.cos(arc), np.sin(arc)])]


def residuals_of(
    shape: Shape, view: View, points: Array, distances: Array
) -> tuple[Array, Array, tuple[str, str]]:
    """Return each point's place along the shape, its distance (signed if it can be), and names."""
    if isinstance(shape, FlatsShape):
        basis = np.array(shape.flats[0].basis)
        offsets = points - shape.flats[0].point
        residuals = distances
        if len(basis) == basis.shape[1] - 1:
            residuals = offsets @ np.linalg.qr(basis.T, "complete")[0][:, -1]
        return offsets @ basis[0], residuals, ("position along the flat", "distance from the flat")
    if isinstance(shape, ConeShape):
        slants, deviations = _on_cone(shape, points)
        names = "distance from the apex, along the surface", "deviation"
        return slants, np.copysign(distances, deviations), names
    assert not isinstance(shape, CentersShape)
    (center,) = anchors(shape)
    across = view.of(points) - view.of([center])
    offsets = points - center if shape.type == "sphere" else across
    residuals = np.hypot.reduce(offsets, axis=1) - shape.radius
    if isinstance(shape, CylinderShape):
        heights = (points - center) @ np.array(shape.axis)
        return heights, residuals, ("position along the axis", "radial deviation")
    degrees = np.degrees(np.arctan2(across[:, 1], across[:, 0]))
    degrees = degrees if np.ptp(degrees) < min(180, np.ptp(degrees % 360)) else degrees % 360
    return degrees, residuals, ("angle in degrees", "radial deviation")


def anchors(shape: Shape) -> list[list[float]]:
    """Return the points of a shape that are marked with a cross."""
    if isinstance(shape, CentersShape):
        return shape.centers
    if isinstance(shape, FlatsShape):
        return [flat.point for flat in shape.flats if not flat.basis]
    if isinstance(shape, ConeShape):
        return [shape.apex]
    return [shape.point if isinstance(shape, CylinderShape) else shape.center]


def _beside(cone: ConeShape, points: Array) -> View:
    """Look across the axis, so that the side with most points is at the top."""
    axis, middle = np.array(cone.axis), points.mean(axis=0)
    origin = cone.apex + (middle - cone.apex) @ axis * axis
    across = _along(cone.apex, cone.axis, "xyz").axes
    x, y = across @ (middle - origin)
    up = np.array([np.cos(angle := np.arctan2(y, x)), np.sin(angle)]) @ across
    return View(origin, np.array([axis, up]), ("along the axis", "across the axis"))


def _on_cone(cone: ConeShape, points: Array) -> tuple[Array, Array]:
    """Return each point's coordinates along the surface from the apex, and out of it."""
    heights, angle = (points - cone.apex) @ np.array(cone.axis), np.radians(cone.half_angle_degrees)
    radii = np.hypot.reduce(np.cross(points - cone.apex, cone.axis), axis=1)
    return radii * np.sin(angle) + heights * np.cos(angle), radii * np.cos(
        angle
    ) - heights * np.sin(angle)


def _silhouette(cone: ConeShape, view: View, points: Array, grown: float) -> list[Array]:
    """The two edges of the stretch that the points span."""
    slants, angle = np.maximum(_on_cone(cone, points)[0], 0), np.radians(cone.half_angle_degrees)
    along = np.array([np.cos(angle), np.sin(angle)])
    edge = np.outer([slants.min(), slants.max()], along) + grown * along[::-1] * (-1, 1)
    return [view.of([cone.apex]) + edge * (1, side) for side in (1, -1)]


def _patch(point: Array, basis: Array, points: Array, grown: float) -> Array:
    """The stretch of a line, or the rectangle of a larger flat, that its own points span."""
    if not len(points) or not len(basis) or (grown and (len(point), len(basis)) != (2, 1)):
        return np.empty((0, len(point)))
    if grown:
        point = point + grown * np.array([-basis[0, 1], basis[0, 0]])
    spans = (points - point) @ basis[:2].T
    low, high = spans.min(axis=0), spans.max(axis=0)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) if len(low) > 1 else [[0], [1]]
    patch: Array = point + np.where(corners, high, low) @ basis[:2]
    return patch


def _along(origin: Sequence[float], axis: Sequence[float], names: Sequence[str]) -> View:
    normal = np.array(axis)
    first, second = np.delete(np.eye(3), np.abs(normal).argmax(), axis=0)
    first = first - (first @ normal) * normal
    first /= np.linalg.norm(first)
    across = np.cross(normal, first)
    axes = np.array([first, across * np.sign(across @ second)])
    labels = [f"across the axis, {_leaning(each, names)}" for each in axes]
    return View(np.array(origin), axes, (labels[0], labels[1]))


def _principal(points: Array, names: Sequence[str]) -> View:
    origin = points.mean(axis=0)
    offsets = points - origin
    offsets /= np.abs(offsets).max() or 1.0
    # A few rounds of subspace iteration cost O(nd), where a full decomposition costs O(nd²).
    basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 8)))
    for _ in range(4):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis))[0]
    reduced = offsets @ basis
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    axes = (basis @ turns[:, :-3:-1]).T
    axes *= np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None]
    shares = np.maximum(variances[:-3:-1], 0) / (np.square(offsets).sum() or 1.0)
    labels = [
        f"principal axis {at + 1} ({shares[at]:.0%} of variance, {_leaning(axes[at], names)})"
        for at in range(2)
    ]
    return View(origin, axes, (labels[0], labels[1]))


def _leaning(axis: Array, names: Sequence[str]) -> str:
    return f"nearest to {names[int(np.abs(axis).argmax())]}"
