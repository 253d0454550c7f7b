"""The definition of every shape's cost, from its public fields, and a search for coreset errors."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist


def distances(points, shape):
    """Return a column of distances for each part of the shape."""
    points = np.asarray(points, float)
    if shape["type"] == "centers":
        return cdist(points, shape["centers"])
    if shape["type"] == "flats":
        return np.column_stack([_to_flat(points, **flat) for flat in shape["flats"]])
    if shape["type"] == "cylinder":
        return np.abs(_to_flat(points, shape["point"], [shape["axis"]]) - shape["radius"])[:, None]
    if shape["type"] == "cone":
        return _to_cone(points, shape["apex"], shape["axis"], shape["half_angle_degrees"])[:, None]
    offsets, height = points - shape["center"], 0.0
    if shape.get("normal") is not None:
        normal = np.array(shape["normal"]) / np.linalg.norm(shape["normal"])
        height = offsets @ normal
        offsets = offsets - height[:, None] * normal
    return np.hypot(np.linalg.norm(offsets, axis=1) - shape["radius"], height)[:, None]


def _to_flat(points, point, basis):
    offsets = points - point
    if len(basis):
        axes = np.linalg.qr(np.transpose(basis))[0]
        offsets = offsets - offsets @ axes @ axes.T
    return np.linalg.norm(offsets, axis=1)


def _to_cone(points, apex, axis, degrees):
    """A point at some angle from the surface, as seen from the apex, is its sine as far from it."""
    offsets, axis = points - apex, np.array(axis) / np.linalg.norm(axis)
    angles = np.arctan2(np.linalg.norm(np.cross(offsets, axis), axis=1), offsets @ axis)
    away = np.minimum(np.abs(angles - np.radians(degrees)), np.pi / 2)
    return np.linalg.norm(offsets, axis=1) * np.sin(away)


def cost(points, weights, shape, power):
    """`power` None is the max objective."""
    nearest = distances(points, shape).min(axis=1)
    weights = np.ones(len(nearest)) if weights is None else np.asarray(weights)
    return nearest[weights > 0].max() if power is None else weights @ nearest**power


def shaken(shape, scale, rng):
    """Move every number of a shape at random."""

    def shake(name, value):
        if name == "type" or value is None:
            return value
        if name == "flats":
            return [shaken(flat, scale, rng) for flat in value]
        moved = np.array(value, float) + scale * rng.normal(size=np.shape(value))
        if name == "half_angle_degrees":
            return float(np.clip(moved, 1e-3, 90))
        return abs(float(moved)) if name.endswith("radius") else moved

    return {name: shake(name, value) for name, value in shape.items()}


def worst_centers_error(points, coreset, fitted, power, starts, rng):
    """Climb the coreset's error with L-BFGS on all the points, in both directions."""
    k, d = np.shape(fitted)
    sets = [(np.array(coreset.points), np.array(coreset.weights)), (points, np.ones(len(points)))]
    scale = (cost(points, None, {"type": "centers", "centers": fitted}, 2) / len(points)) ** 0.5

    def log_cost(own, weights, centers):
        squares = cdist(own, centers, "sqeuclidean")
        labels, squares = squares.argmin(axis=1), squares.min(axis=1) + 1e-300
        total = weights @ squares ** (power / 2)
        pulls = (power * weights * squares ** (power / 2 - 1))[:, None] * (centers[labels] - own)
        slopes = np.column_stack([np.bincount(labels, pull, k) for pull in pulls.T])
        return np.log(total), slopes.ravel() * scale / total

    def objective(flat, sign):
        (a, a_slope), (b, b_slope) = (log_cost(*own, flat.reshape(k, d) * scale) for own in sets)
        return 100 * sign * (a - b), 100 * sign * (a_slope - b_slope)

    worst = 0.0
    for start in range(starts):
        centers = np.array(fitted) + scale / np.sqrt(d) * rng.normal(size=(k, d)) * rng.random()
        moved = rng.random(k) < [0, 0.3, 1][start % 3]
        centers[moved] = sets[0][0][rng.integers(len(sets[0][0]), size=moved.sum())]
        for sign in (1, -1):
            options = {"maxfun": 40}
            found = minimize(
                objective, centers.ravel() / scale, sign, "L-BFGS-B", jac=True, options=options
            )
            worst = max(worst, abs(np.expm1(sign * found.fun / 100)))
    return worst


def worst_error(points, coreset, fitted, power, steps, rng):
    """Climb the coreset's error for any shape, by a random walk that keeps what is worse."""

    def error(shape):
        own = cost(coreset.points, coreset.weights, shape, power)
        return abs(own / cost(points, None, shape, power) - 1)

    near, far = np.median(distances(points, fitted).min(axis=1)), np.ptp(points, axis=0).max()
    worst = 0.0
    for scale in np.geomspace(near / 3 + 1e-9 * far, far / 3, steps // 300):
        shape = max((shaken(fitted, scale, rng) for _ in range(60)), key=error)
        best = error(shape)
        for _ in range(240):
            stride = scale * 10 ** rng.normal(0, 0.4)
            trial = shaken(shape, stride, rng)
            if (found := error(trial)) > best:
                shape, best, scale = trial, found, stride * 1.3
            else:
                scale *= 0.985
        worst = max(worst, best)
    return worst
