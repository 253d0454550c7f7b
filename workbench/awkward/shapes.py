"""Shapes as their public fields: exact costs, and quick costs with gradients."""

import decimal

import numpy as np
from scipy.sparse import csc_array
from scipy.spatial.distance import cdist

from workbench.awkward.metrics import EUCLIDEAN

_BLOCK = 100_000
_DECIMALS = decimal.Context(prec=120)


def exact_cost(points, weights, shape, power, metric=EUCLIDEAN):
    """Cost a shape in extended precision, and in 120 digits where that is too few."""
    with decimal.localcontext(_DECIMALS):
        blocks = np.array_split(points, len(points) // _BLOCK + 1)
        distances = np.concatenate([_exact_distances(block, shape) for block in blocks])
    return total(metric.transform_distances(distances), weights, power)


def total(distances, weights, power):
    return float(distances.max() if power is None else weights @ distances**power)


def _exact_distances(points, shape):
    if shape["type"] == "centers":  # nothing cancels
        return cdist(points, shape["centers"]).min(axis=1)
    found = _distances(points, shape, lambda value: np.asarray(value, np.longdouble))
    sizes = np.abs(points - anchors(shape)[0]).max(axis=1) + np.ptp(anchors(shape), axis=0).max()
    unsure = found < 1e-8 * (sizes + shape.get("radius", 0))
    if 0 < unsure.sum() <= _BLOCK // 10:
        to_decimal = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])
        found[unsure] = _distances(points[unsure], shape, to_decimal)
    return found


def _distances(points, shape, number):
    def lengths(vectors):
        return np.sqrt((vectors * vectors).sum(axis=1))

    def across(point, basis):
        offsets, units = number(points) - number(point), []
        for row in map(number, basis):
            for unit in 2 * units:
                row = row - (row @ unit) * unit
            units.append(row / lengths(row[None])[0])
        for unit in 2 * units:
            offsets = offsets - np.outer(offsets @ unit, unit)
        return offsets

    if shape["type"] == "flats":
        return np.min([lengths(across(**flat)).astype(float) for flat in shape["flats"]], axis=0)
    center, axes = anchors(shape)[0], [] if axis_of(shape) is None else [axis_of(shape)]
    offsets = across(center, axes)
    deviations = np.abs(lengths(offsets) - number([shape["radius"]])).astype(float)
    if shape["type"] == "cylinder" or not axes:
        return deviations
    return np.hypot(deviations, lengths(across(center, []) - offsets).astype(float))


def sum_by_label(labels, factors, rows, count):
    """Return Σ factor · row for each of `count` labels."""
    return csc_array((factors, labels, np.arange(len(labels) + 1)), (count, len(labels))) @ rows


def anchors(shape):
    """Return the points that place a shape, one to a row."""
    if shape["type"] == "flats":
        return np.array([flat["point"] for flat in shape["flats"]])
    return np.atleast_2d(next(shape[f] for f in ("centers", "center", "point") if f in shape))


def axis_of(shape):
    return shape.get("axis", shape.get("normal"))


class Model:
    """The shapes like one, each as an array with a row of parameters for each part."""

    def __init__(self, like, metric=EUCLIDEAN):
        self.like, self.kind = like, like["type"]
        self.metric = metric
        self.k, self.d = anchors(like).shape
        self.has_axis = axis_of(like) is not None

    def packed(self, shape):
        if self.kind == "centers":
            return anchors(shape).astype(float)
        if self.kind == "flats":
            return np.array([[*own["point"], *np.ravel(own["basis"])] for own in shape["flats"]])
        axis = axis_of(shape) if self.has_axis else []
        return np.array([[*anchors(shape)[0], *axis, shape["radius"]]])

    def fields(self, packed):
        d = self.d
        if self.kind == "centers":
            return {"type": "centers", "centers": self.metric.project_rows(packed)}
        if self.kind == "flats":
            flats = [{"point": row[:d], "basis": row[d:].reshape(-1, d)} for row in packed]
            return {"type": "flats", "flats": flats}
        (row,), is_cylinder = packed, self.kind == "cylinder"
        shape = {"type": self.kind, "point" if is_cylinder else "center": row[:d]}
        if self.has_axis:
            shape["axis" if is_cylinder else "normal"] = row[3:6] / np.linalg.norm(row[3:6])
        return shape | {"radius": abs(row[-1])}

    def nearest(self, points, packed):
        """Return each point's nearest part and its distance."""
        if self.kind == "centers":
            distances = cdist(points, self.metric.project_rows(packed))
        else:
            residuals = [self.residuals(points, row)[0] for row in packed]
            distances = np.sqrt([np.einsum("ij,ij->i", own, own) for own in residuals]).T
        labels = distances.argmin(axis=1)
        return labels, self.metric.transform_distances(distances[np.arange(len(labels)), labels])

    def residuals(self, points, row):
        """Return the points' residuals from one part, and a function for their gradient.

        That takes a factor for each point, and gives the gradient of Σ factor · |residual|² / 2.
        """
        d, offsets = self.d, points - row[: self.d]
        if self.kind == "flats":
            basis = row[d:].reshape(-1, d)
            inverse = np.linalg.solve(basis @ basis.T + 1e-300 * np.eye(len(basis)), basis).T
            along = offsets @ inverse
            across = offsets - along @ basis
            across -= across @ inverse @ basis
            levers = np.column_stack([np.ones(len(points)), along])
            return across, lambda factors: -((levers.T * factors) @ across).ravel()
        residuals, jacobian = self.linearized(points, row)
        return residuals, lambda factors: np.einsum("i,ij,jki->k", factors, residuals, jacobian)

    def linearized(self, points, row):
        """Return a round shape's residuals, and their slopes by residual, parameter and point."""
        offsets, ones = (points - row[: self.d]).T, np.ones(len(points))
        if not self.has_axis:
            radii = np.linalg.norm(offsets, axis=0) + 1e-300
            return (radii - abs(row[-1]))[:, None], -np.vstack([offsets / radii, ones])[None]
        length = np.linalg.norm(row[3:6])
        axis = row[3:6, None] / length
        heights = axis[:, 0] @ offsets
        across = offsets - axis * heights
        radii = np.linalg.norm(across, axis=0) + 1e-300
        radial = -np.vstack([across / radii, across / radii * heights / length, ones])
        if self.kind == "cylinder":
            return (radii - abs(row[-1]))[:, None], radial[None]
        axial = np.vstack([-axis * ones, across / length, 0 * ones])
        return np.column_stack([radii - abs(row[-1]), heights]), np.array([radial, axial])

    def cost_and_gradient(self, points, weights, packed, power):
        if self.kind == "centers":
            return self._compute_center_gradient(points, weights, packed, power)
        labels = self.nearest(points, packed)[0] if self.k > 1 else None
        cost, gradient = 0.0, np.zeros_like(packed)
        for part, row in enumerate(packed):
            own = slice(None) if labels is None else labels == part
            residuals, slope = self.residuals(points[own], row)
            part_cost, factors = self._compute_factors(residuals, weights[own], power)
            cost += part_cost
            gradient[part] = slope(factors)
        return cost, gradient

    def _compute_center_gradient(self, points, weights, packed, power):
        centers = self.metric.project_rows(packed)
        labels = self.nearest(points, packed)[0]
        residuals = points - centers[labels]
        cost, factors = self._compute_factors(residuals, weights, power)
        gradient = -sum_by_label(labels, factors, residuals, self.k)
        if centers is not packed:  # only the direction of a center counts
            squared_radii = np.vecdot(centers, centers)[:, None]
            gradient -= centers * np.vecdot(gradient, centers)[:, None] / squared_radii
            gradient *= np.sqrt(squared_radii / np.vecdot(packed, packed)[:, None])
        return cost, gradient

    def _compute_factors(self, residuals, weights, power):
        """Return the cost, and each point's derivative of it by |residual|² / 2."""
        chords = np.sqrt(np.einsum("ij,ij->i", residuals, residuals) + 1e-200)
        distances = self.metric.transform_distances(chords)
        costs = weights * distances**power
        return costs.sum(), power * costs * self.metric.compute_slopes(chords) / (
            distances * chords
        )
