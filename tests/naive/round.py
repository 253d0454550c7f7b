"""Slow, obvious versions of the round kernels and solvers.

A `pose` is anything with a round pose's `parameters`, `center`, `radius`, `frame` and `lean`.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from tests.naive.surfaces import about_axis, irls_weights, jacobian, normal_sums, stretch_extremes


def deviations(points, shape, is_ring=False):
    """For [centre, radius] or [centre, axis, radius], in extended precision."""
    d = points.shape[1]
    shape = np.asarray(shape, np.longdouble)
    local = points - shape[:d]
    if len(shape) == d + 1:
        return np.sqrt((local**2).sum(axis=1)) - shape[-1]
    axis = shape[3:6] / np.sqrt((shape[3:6] ** 2).sum())
    across = np.sqrt((np.cross(local, axis) ** 2).sum(axis=1)) - shape[-1]
    return np.hypot(across, local @ axis) if is_ring else across


def _is_ring(pose):
    return "height" in pose.parameters


def _is_sphere(pose):
    return pose.parameters.count("center") == len(pose.center)


def _offsets(points, pose, step):
    """Each point's ρ − radius after a step, and for a ring its height too, as rows."""
    names = np.array(pose.parameters)
    shift, tilt, rise = step[names == "center"], step[names == "axis"], step[names == "height"]
    radius = pose.radius + step[-1] - pose.lean[: len(shift)] @ shift
    if _is_sphere(pose):
        return np.sqrt(((points - pose.center - shift) ** 2).sum(axis=1))[None] - radius
    center = pose.center + shift @ pose.frame[:2] + rise.sum() * pose.frame[2]
    rho, z = about_axis(points, center, pose.frame[2] + tilt @ pose.frame[: len(tilt)])
    return np.array([rho - radius, z] if _is_ring(pose) else [rho - radius])


def round_deviations(points, pose):
    shape = np.r_[pose.center, [] if _is_sphere(pose) else pose.frame[2], pose.radius]
    return deviations(points, shape, _is_ring(pose)).astype(float)


def round_expansion(points, pose):
    def stepped(step):
        offsets = _offsets(points, pose, step)
        return np.sqrt((offsets**2).sum(axis=0)) if _is_ring(pose) else offsets[0]

    return np.vstack([jacobian(stepped, len(pose.parameters)), round_deviations(points, pose)])


def round_normal_sums(points, weights, pose, power, smoothing):
    expansion = round_expansion(points, pose)
    sums = np.array(normal_sums(expansion, weights, power, smoothing))
    if _is_ring(pose):  # its offsets have two parts, and the Jacobian sees only one mix of them
        firsts = irls_weights(expansion[-1], weights, power, smoothing)
        both = jacobian(lambda step: _offsets(points, pose, step), 6)
        whole = np.einsum("aci,bci,i->ab", both, both, firsts)
        sums[:, :-1, :-1] += whole - sums[0, :-1, :-1]
    return sums


def stack_gradients(points, weights, poses, power):
    expansions = np.array([round_expansion(points, pose) for pose in poses])
    r = expansions[:, -1:]
    derivatives = power * np.sign(r) * np.abs(r) ** (power - 1)
    return np.abs(r[:, 0]) ** power @ weights, (expansions[:, :-1] * derivatives) @ weights


def lifted_sums(points, weights, pose, shift, with_products):
    local = points - pose.center if _is_sphere(pose) else (points - pose.center) @ pose.frame.T
    moved, rho = local[:, : len(shift)] + shift, round_deviations(points, pose) + pose.radius
    rows, columns = np.tril_indices(3 * with_products)
    products = moved[:, rows] * moved[:, columns]
    lifts = np.c_[np.ones(len(points)), moved, products, rho**2 - pose.radius**2]
    highest = np.abs(local[:, 2]).max() if with_products else 0
    return np.tril(lifts.T * weights @ lifts), rho.min(), rho.max(), highest, weights @ rho**-2


def band_sums(points, weights, pose, power, unit, whitening, count):
    expansion, k = round_expansion(points, pose), len(whitening)
    white, r = whitening @ expansion[:k], expansion[-1]
    bands = np.clip(np.floor(np.log2(np.abs(r) / unit)) + count - 5, 0, count - 1)
    sums, longest = np.zeros((count, k + 1, k + 1)), np.zeros(count)
    for band in range(count):
        own = weights * (bands == band)
        multipliers = own * np.sign(r) * np.abs(r) ** (power - 1)
        sums[band, :-1, :-1] = np.tril(white * own @ white.T)
        sums[band, -1] = *white @ multipliers, multipliers @ r
        longest[band] = ((white**2).sum(axis=0) * (own > 0)).max()
    return sums, longest


def cost(points, weights, shape, power, is_ring=False):
    distances = np.abs(deviations(points[weights > 0], shape, is_ring))
    return float(distances.max() if power == np.inf else weights[weights > 0] @ distances**power)


def costs_about(radii, weights, power, radius=None):
    """The cost of each row of distances from a centre, with a good radius unless one is given."""
    if radius is not None:
        level = np.full(len(radii), radius)
    elif power == np.inf:
        level = (radii.max(axis=1) + radii.min(axis=1)) / 2
    elif power <= 1:
        order = radii.argsort(axis=1)
        middle = (weights[order].cumsum(axis=1) < weights.sum() / 2).sum(axis=1)
        level = radii[np.arange(len(radii)), order[np.arange(len(radii)), middle]]
    else:
        level = radii @ weights / weights.sum()
        for _ in range(0 if power == 2 else 8):
            shares = weights * (np.abs(radii - level[:, None]) + 1e-30) ** (power - 2)
            level += ((shares * radii).sum(axis=1) / shares.sum(axis=1) - level) / max(power - 1, 1)
    distances = np.abs(radii - level[:, None])
    return distances.max(axis=1) if power == np.inf else distances**power @ weights


def _radii_in_chart(points, chart, places):
    """Each point's distance from the centre or axis that each row of `places` stands for."""
    seen = np.broadcast_to(points, (len(places), *points.shape)).astype(np.longdouble)
    centers = places[:, : points.shape[1]].astype(np.longdouble)
    if places.shape[1] > points.shape[1]:
        (x, y, z), (pitch, yaw), centers = points.T, places.T[2:, :, None], centers[:, :2]
        height = x * np.sin(yaw) + z * np.cos(yaw)
        across = x * np.cos(yaw) - z * np.sin(yaw), y * np.cos(pitch) - height * np.sin(pitch)
        seen = np.stack(across, axis=2)
    if chart >= 0:  # a distant centre
        centers[:, chart] = 1
        centers /= places[:, chart, None]
    return np.sqrt(((seen - centers[:, None]) ** 2).sum(axis=2))


def bound_boxes(points, weights, power, radius, chart, places):
    """The true cost, as a norm, of the shape at each of some places in a box."""
    radii = _radii_in_chart(points, chart, places)
    return costs_about(radii, weights, power, radius) ** (1 / power or 1)


def searched_cost(points, weights, power, kind, rng, near=None, radius=None):
    """The least cost that a random search finds, from all over and from the shape `near`."""
    points, weights = points[weights > 0], weights[weights > 0]
    origin, d = points[0], points.shape[1]
    local, size = points - origin, np.ptp(points, axis=0).max()

    def costs(shapes):
        arms = local - shapes[:, None, :d] * size
        if kind == "sphere":
            return costs_about(np.linalg.norm(arms, axis=2), weights, power, radius)
        axes = shapes[:, None, 3:] / np.linalg.norm(shapes[:, None, 3:], axis=2, keepdims=True)
        radii = np.linalg.norm(np.cross(arms, axes), axis=2)
        if kind == "cylinder":
            return costs_about(radii, weights, power, radius)
        level = radii @ weights / weights.sum()
        distances = np.hypot(radii - level[:, None], (arms * axes).sum(axis=2))
        return distances.max(axis=1) if power == np.inf else distances**power @ weights

    width = d if kind == "sphere" else 6
    shapes = rng.normal(size=(600, width))
    shapes[:, :d] = shapes[:, :d] * 10 ** rng.uniform(-1, 2, (600, 1)) + local.mean(axis=0) / size
    shapes = shapes[np.argsort(costs(shapes))[:6]]
    if near is not None:
        shapes[-1] = np.append((near[:d] - origin) / size, near[d:-1])
    values, steps = costs(shapes), np.full(6, 0.1)
    for _ in range(60):
        shakes = rng.normal(size=(6, 16, width)) * 10 ** rng.uniform(-2, 0.5, (6, 16, 1))
        trials = shapes[:, None] + shakes * steps[:, None, None]
        found = costs(trials.reshape(-1, width)).reshape(6, 16)
        is_better = found.min(axis=1) < values
        shapes[is_better] = trials[np.arange(6), found.argmin(axis=1)][is_better]
        values, steps = np.minimum(values, found.min(axis=1)), steps * np.where(is_better, 1, 0.3)
    return float(values.min())


def bisector_crossings(points, pairs_of_pairs):
    """The points equally far from both of one pair of rows, and from both of another."""
    ends = points.astype(np.longdouble)[np.array(pairs_of_pairs)]
    normals = ends[:, :, 0] - ends[:, :, 1]
    (a, b), (c, d) = normals[:, 0].T, normals[:, 1].T
    e, f = (normals * ends.mean(axis=2)).sum(axis=2).T
    crosses = np.abs(a * d - b * c) > 1e-10 * np.hypot(a, b) * np.hypot(c, d)
    return np.column_stack([e * d - b * f, a * f - e * c])[crosses] / (a * d - b * c)[crosses, None]


def annulus_width(points):
    """The least width: at a crossing of two bisectors or, for a strip, along a pair."""
    points = np.unique(points, axis=0)
    points = points - points[0]
    pairs = list(combinations(range(len(points)), 2))
    centers = bisector_crossings(points, list(combinations(pairs, 2)))
    widths = np.ptp(np.sqrt(((points - centers[:, None]) ** 2).sum(axis=2)), axis=1)
    along = np.array([points[i] - points[j] for i, j in pairs])
    normals = along[:, ::-1] * [1, -1] / np.linalg.norm(along, axis=1, keepdims=True)
    return float(min(widths.min(), np.ptp(points @ normals.T, axis=0).min()))


def empty_radius(points):
    return emptiest_center(points, points)


def emptiest_center(points, corners):
    """The largest empty radius about a centre in the hull of `corners`.

    That centre is a corner, a circumcentre, or where a bisector crosses an edge.
    """
    points, corners = points - points[0], corners - points[0]
    triples = combinations(range(len(points)), 3)
    centers = [bisector_crossings(points, [((i, j), (j, k)) for i, j, k in triples]).astype(float)]
    hull = ConvexHull(corners)
    first, second = points[np.array(list(combinations(range(len(points)), 2))).T]
    for start, end in corners[hull.simplices]:
        rates = (first - second) @ (end - start)
        heights = ((first - second) * ((first + second) / 2 - start)).sum(axis=1)
        centers.append(start + np.outer(heights[rates != 0] / rates[rates != 0], end - start))
    centers = np.vstack([corners, *centers])
    centers = centers[
        (centers @ hull.equations[:, :2].T + hull.equations[:, 2]).max(axis=1) < 1e-12
    ]
    return np.linalg.norm(points - centers[:, None], axis=2).min(axis=1).max()


def linear_minimax(gradients, offsets, limits):
    bounds = [(-limit, limit) for limit in limits] + [(None, None)]
    rows = np.column_stack([gradients.T, -np.ones(len(offsets))])
    return linprog(np.eye(len(bounds))[-1], A_ub=rows, b_ub=-offsets, bounds=bounds).fun


def round_extremes(points, weights, pose, stretch):
    deviations = round_deviations(points, pose)
    rows, _ = stretch_extremes(deviations, weights, stretch)
    return rows, deviations[rows]
