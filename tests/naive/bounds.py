"""Slow, obvious twins of the kernels behind lower bounds.

Where a kernel bounds or approximates a quantity, its twin is that quantity.
"""

import numpy as np
from scipy.optimize import LinearConstraint, linprog, milp
from scipy.spatial.distance import cdist

from tests.naive.optima import centers_optimum


def grow_tree(points, weights, most):
    """The least scatter of any `most` cells, whether boxes or not."""
    return centers_optimum(points, weights, most, 2)


def project(points, origin, axes):
    return axes @ (points - origin).T


def find_leaves(children, axes, cuts, numbers, columns):
    def leaf(point, node=0):
        if children[node] == node:
            return numbers[node]
        return leaf(point, children[node] + (point[axes[node]] > cuts[node]))

    return np.array([leaf(point) for point in columns.T])


def add_to_leaves(columns, weights, leaves, anchors, limits):
    """Return the sums, starting from zeros."""
    sums = []
    for leaf, anchor in enumerate(anchors):
        offsets = columns.T - anchor
        squares = np.square(offsets).sum(axis=1)
        own = weights * (leaves == leaf) * (squares <= limits[leaf])
        products = (offsets.T * own @ offsets)[np.tril_indices(len(anchor))]
        sums.append([squares[own > 0].max(initial=0), own.sum(), *own @ offsets, *products])
    return np.array(sums)


def two_nearest(means, centers):
    squares = cdist(centers.T, means.T, "sqeuclidean")
    padded = np.vstack([squares, np.full(means.shape[1], np.inf)])  # there may be one centre
    return squares.argmin(axis=0), np.sort(padded, axis=0)[:2]


def block_boxes(means, reaches, block):
    pieces = [slice(start, start + block) for start in range(0, len(reaches), block)]
    return np.transpose(
        [[*means[:, at].min(axis=1), *means[:, at].max(axis=1), reaches[at].max()] for at in pieces]
    )


def pair_up(blocks, candidates):
    """Return each block's list, with no padding."""
    d, lists = len(candidates), []
    for box in blocks.T:
        gaps = candidates.T - candidates.T.clip(box[:d], box[d:-1])
        lists.append(np.flatnonzero(np.linalg.norm(gaps, axis=1) <= box[-1]))
    return lists


def pair_costs(means, multipliers, candidates, power):
    """Return every cell's relative cost at every candidate."""
    return np.minimum(cdist(means.T, candidates.T) ** power / multipliers[:, None], 1e6)


def savings(costs, weights, multipliers):
    """What each row of costs saves."""
    return np.maximum(multipliers - costs, 0) @ weights


def ascend_multipliers(costs, masses, k):
    """The value of the linear program that opens k candidates (columns) fractionally."""
    m, count = costs.shape
    served_if_open = np.hstack([np.eye(m * count), -np.tile(np.eye(count), (m, 1))])
    sums = np.kron(np.eye(m + 1), np.ones(count))  # of each cell's shares, then of the openings
    objective = np.append(masses[:, None] * costs, np.zeros(count))
    return linprog(objective, served_if_open, np.zeros(m * count), sums, [1] * m + [k]).fun


def split_boxes(points, weights, multipliers, centers, power):
    """The true saving of each centre."""
    return savings(cdist(centers, points) ** power, weights, multipliers)


def chord_sums(columns, weights, multipliers, axis, plane, power):
    """The true saving of the plane z = a·x + b·y + c, where z is the row `axis`."""
    (z, x, y), (a, b, c) = columns[(axis + np.arange(3)) % len(columns)], plane
    distances = np.abs(z - a * x - b * y - c) / np.sqrt(1 + a * a + b * b)
    return savings(distances**power, weights, multipliers)


def cluster_moments(points, weights, labels, squares, centers, limits, ring_count):
    """Return each cluster's first moments, its whole matrix of second moments, and its rings."""
    offsets = points - centers[labels]
    members = weights * (labels == np.arange(len(centers))[:, None]) * (squares < limits[labels])
    places = np.floor(squares / limits[labels] * ring_count)
    in_rings = members[:, None] * (places == np.arange(ring_count)[:, None])
    rings = np.dstack([in_rings.sum(axis=2), ((in_rings > 0) * squares).max(axis=2)])
    return members @ offsets, offsets.T * members[:, None] @ offsets, rings


def best_cluster_saving(centers, offsets, bonuses, tried):
    """The best true saving among the centres tried. `offsets` has a matrix for each cluster."""
    points = (centers[:, None] + offsets).reshape(-1, centers.shape[1])
    multipliers = np.square(offsets).sum(axis=2) + bonuses[:, None]
    return split_boxes(points, np.ones(len(points)), multipliers.ravel(), tried, 2).max()


def covering_centers(points, tried):
    """The points that a unit ball covers, with a row for each centre tried."""
    return cdist(tried, points) <= 1


def search_cover(members):
    """The fewest sets (columns) that cover every point."""
    ones = np.ones(members.shape[1])
    return round(milp(ones, integrality=ones, constraints=LinearConstraint(members, lb=1)).fun)


def neighbour_multipliers(gram, weights, power, mu):
    """The least, over each point's nearest neighbours, of (μ + their costs) / their weight."""
    norms = np.diag(gram).astype(float)
    costs = np.maximum(norms[:, None] + norms - 2 * gram.astype(float), 0) ** (power / 2) / 2
    order = costs.argsort(axis=1)
    totals = np.cumsum(np.take_along_axis(costs * weights, order, axis=1), axis=1)
    return ((mu + totals) / np.cumsum(weights[order], axis=1)).min(axis=1)
