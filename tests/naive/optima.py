"""Optima of tiny inputs, by trying every partition. Each value is the cost of a real shape."""

from itertools import combinations

import numpy as np


def awkward_points(rng, n, d):
    """Points with ties, duplicates, clumps or an outlier, maybe far away, and their weights."""
    kind = rng.integers(5)
    points = rng.normal(size=(n, d))
    if kind == 0:
        points = rng.integers(3, size=(n, d)).astype(float)
    elif kind == 1:
        points = points[rng.integers(n, size=n)]
    elif kind == 2:
        points = (
            10.0 ** rng.uniform(-4, 0) * points + rng.normal(size=(3, d))[rng.integers(3, size=n)]
        )
    elif kind == 3:
        points[0] *= 10.0 ** rng.uniform(1, 4)
    points = points * 10.0 ** rng.integers(-2, 3) + rng.choice([0, 0, 1e4, 1e9])
    weights = [np.ones(n), rng.integers(4, size=n) + 0.0, 10.0 ** rng.uniform(-4, 4, n)][
        rng.integers(3)
    ]
    weights[:2] += weights[:2] == 0
    return points, weights


def subsets(n):
    return (np.arange(1 << n)[:, None] >> np.arange(n)) & 1 == 1


def best_partition(part_costs, k, combine):
    """Combine the costs of subsets, indexed by their bits, over the best split into k."""
    masks = np.arange(len(part_costs))
    whole, part = np.nonzero(masks[:, None] & masks == masks)
    starts, best = np.searchsorted(whole, masks), part_costs
    for _ in range(k - 1):
        best = np.minimum.reduceat(combine(part_costs[part], best[whole ^ part]), starts)
    return best[-1]


def centers_optimum(points, weights, k, power):
    """`power` None is the max objective."""
    points, weights = points[weights > 0], weights[weights > 0]
    members = subsets(len(points))
    if power is None:
        return best_partition(_least_radii(points, members), k, np.maximum)
    masses = members * weights
    offsets = points - points[members.argmax(axis=1), None]  # about a member, to keep the digits
    between = np.linalg.norm(points[:, None] - points, axis=2) ** power
    costs, pulls = (masses @ between).min(axis=1), masses
    centers = np.zeros((len(members), 1, points.shape[1]))
    for step in range(1 if power == 2 else 40):
        shares = pulls / (pulls.sum(axis=1, keepdims=True) + 1e-300)
        centers += (shares[:, None] @ offsets - centers) / (max(power - 1, 1) if step else 1)
        distances = np.linalg.norm(offsets - centers, axis=2)
        costs = np.minimum(costs, (masses * distances**power).sum(axis=1))
        pulls = masses * (distances + 1e-30) ** (power - 2)
    return best_partition(costs, k, np.add)


def _least_radii(points, members):
    """A smallest ball is centred on the circumcentre of at most d + 1 of its points."""
    distances = []
    for size in range(1, min(points.shape[1] + 1, len(points)) + 1):
        chosen = np.array(list(combinations(range(len(points)), size)))
        edges = points[chosen[:, 1:]] - points[chosen[:, :1]]
        centers = np.linalg.pinv(edges) @ (np.square(edges).sum(axis=2, keepdims=True) / 2)
        distances.append(np.linalg.norm(points - points[chosen[:, :1]] - centers.mT, axis=2))
    return (members[:, None] * np.vstack(distances)).max(axis=2).min(axis=1)


def flats_optimum(points, weights, j, k, power, through_origin):
    """Exact for power 2. Otherwise the best of reweighted fits and flats through points."""
    points, weights = points[weights > 0], weights[weights > 0]
    members = subsets(len(points))
    offsets = points - (0 if through_origin else points[members.argmax(axis=1), None])
    masses = members * (weights if power else 1.0)
    pulls, costs = masses, np.full(len(members), np.inf)
    for step in range(1 if power == 2 else 30):
        shares = pulls / (pulls.sum(axis=1, keepdims=True) + 1e-300)
        centred = offsets - (0 if through_origin else shares[:, None] @ offsets)
        normals = np.linalg.svd(centred * np.sqrt(shares)[..., None])[2][:, j:]
        distances = np.linalg.norm(centred @ normals.mT, axis=2)
        if power is None:
            costs = np.minimum(costs, (members * distances).max(axis=1))
            pulls = shares * (distances + 1e-100)
            continue
        costs = np.minimum(costs, (masses * distances**power).sum(axis=1))
        if step == 0:  # the flat that fits any other subset is a candidate too
            costs = np.minimum(costs, (masses @ distances.T**power).min(axis=1))
        pulls = masses * (distances + 1e-30) ** (power - 2)
    return best_partition(costs, k, np.add if power else np.maximum)


def slab_width(points):
    """The thinnest slab is normal to an edge in 2-D, and to two edges in 3-D."""
    edges = np.array([a - b for a, b in combinations(points, 2)])
    if points.shape[1] == 2:
        normals = edges[:, ::-1] * [1, -1]
    else:
        normals = np.cross(edges[:, None], edges).reshape(-1, 3)
    lengths = np.linalg.norm(normals, axis=1)
    normals = normals[lengths > 0] / lengths[lengths > 0, None]
    return np.ptp((points - points[0]) @ normals.T, axis=0).min() if len(normals) else 0.0
