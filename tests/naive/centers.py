"""Slow, obvious twins of the kernels for centres and coresets."""

from itertools import combinations, pairwise

import numpy as np
from scipy.spatial.distance import cdist, pdist

from tests.naive.optima import centers_optimum


def assign_points(points, weights, centers, power):
    squares = cdist(points, centers, "sqeuclidean")
    labels, squares = squares.argmin(axis=1), squares.min(axis=1)
    members = labels == np.arange(len(centers))[:, None]
    off = squares > 0
    irls_weights = weights * np.where(off, squares, 1) ** (power / 2 - 1) * off
    residual_sums = members @ (irls_weights[:, None] * (points - centers[labels]))
    return labels, squares, members @ (weights * squares ** (power / 2)), residual_sums


def lloyd(points, weights, centers, steps):
    for _ in range(steps):
        members = (
            cdist(points, centers).argmin(axis=1) == np.arange(len(centers))[:, None]
        ) * weights
        centers = members @ points / members.sum(axis=1, keepdims=True)
    return centers


def lloyd_step(points, weights, centers, power):
    """Return each centre's move toward its reweighted mean, and what the moves promise to save."""
    labels, squares, _, residual_sums = assign_points(points, weights, centers, power)
    moves = np.zeros_like(centers)
    for part in np.flatnonzero(residual_sums.any(axis=1)):
        own, length = weights * (labels == part), np.linalg.norm(residual_sums[part])
        held, counts = own[squares == 0].sum(), (squares > 0) | (power >= 2)
        move = residual_sums[part] / (own[counts] @ squares[counts] ** (power / 2 - 1))
        if power == 1:  # Vardi and Zhang (2000)
            move *= max(0, 1 - held / length)
        elif power < 1:  # leaving the points under the centre may cost more than it saves
            move *= held * np.linalg.norm(move) ** power <= power * move @ residual_sums[part]
        moves[part] = move * min(1, 2 / power)
    return moves, power / 2 * (moves * residual_sums).sum()


def search_centers(points, weights, k):
    """The least sum of squares that any k centres reach."""
    return centers_optimum(points, weights, k, 2)


def farthest_first(points, count):
    distances, rows, reaches = cdist(points, points), [0], [np.inf]
    while len(rows) < count and (gaps := distances[rows].min(axis=0)).max() > 0:
        rows.append(gaps.argmax())
        reaches.append(gaps.max())
    return rows, reaches


def farthest_from(points, weights, center, stretch):
    squares = np.where(weights > 0, np.square(points - center).sum(axis=1), -1)
    rows = [at + squares[at : at + stretch].argmax() for at in range(0, len(points), stretch)]
    return rows, squares[rows]


def layers_of(points, groups, size, anchors):
    n, layers = len(points), []
    for start, stop in pairwise(n * np.arange(groups + 1) // groups):
        layers.append(start + np.array(farthest_first(points[start:stop], size)[0]))
    spacings = [pdist(points[rows]).min() for rows in layers]
    to_layer = [cdist(anchors, points[rows]).min(axis=1) for rows in layers]
    return np.concatenate(layers), spacings, np.transpose(to_layer)


def ball_support(points):
    """The centre and radius of the smallest ball, which is circumscribed about some subset."""
    origin, points, balls = points[0], points - points[0], []
    for size in range(1, min(len(points), points.shape[1] + 1) + 1):
        for first, *others in combinations(points, size):
            edges = np.reshape(others, (-1, len(first))) - first
            center = first + np.linalg.pinv(edges) @ (np.square(edges).sum(axis=1) / 2)
            balls.append((origin + center, np.linalg.norm(points - center, axis=1).max()))
    return min(balls, key=lambda ball: ball[1])


def ball_radius(points):
    return ball_support(points)[1]


def tally(labels, distances, weights, parts, power, is_max):
    members = (labels == np.arange(parts)[:, None]) & (weights > 0)
    costs = (members * distances).max(axis=1) if is_max else members @ (weights * distances**power)
    return np.array([costs, members @ weights, members.sum(axis=1)])


def worst_rows(labels, distances, weights, parts, stretches):
    n = len(labels)
    return [
        max(own, key=distances.__getitem__)
        for s in range(stretches)
        for part in range(parts)
        if (
            own := [
                i
                for i in range(n * s // stretches, n * (s + 1) // stretches)
                if labels[i] == part and weights[i] > 0
            ]
        )
    ]


def bounding_box(points):
    return points.min(axis=0), points.max(axis=0)


def largest_products(points, normals):
    return (points @ normals.T).max(axis=1)


def extreme_rows(points, weights, axes):
    return np.where(weights[:, None] > 0, points @ axes, -np.inf).argmax(axis=0)


def cell_rows(points, weights, corner, side):
    rows = np.flatnonzero(weights)
    cells = np.floor((points[rows] - corner) / side)
    return rows[np.sort(np.unique(cells, axis=0, return_index=True)[1])]


def means_without(anchors, whole, own, shares, inverses):
    return anchors + (whole - shares[:, None] * own) * inverses[:, None]


def exchange_sums(sums, weights, centers, anchors, own, whole):
    new = sums + weights[:, None] * (centers - anchors)
    return new, whole + new - own


def gram_times(matrix, weights, dense):
    return matrix.T * weights @ matrix @ dense


def gram_square(matrix, weights, chosen):
    return np.square((matrix.T * weights @ matrix)[chosen]).sum()


def nearest_columns(matrix, centers):
    scores = cdist(matrix, centers.T, "sqeuclidean") - np.square(matrix).sum(axis=1)[:, None]
    return scores.argmin(axis=1), scores.min(axis=1)


def hartigan_sweep(matrix, weights, labels, k, is_spherical):
    """Try each point in every cluster, and cost the whole clustering each time."""

    def cost():
        masses = (labels == np.arange(k)[:, None]) * weights
        lengths = np.linalg.norm(masses @ matrix, axis=1)
        return -np.sum(2 * lengths if is_spherical else lengths**2 / masses.sum(axis=1))

    labels = labels.copy()
    before = cost()
    for i in range(len(labels)):
        costs = []
        for label in range(k):
            labels[i] = label
            costs.append(cost())
        labels[i] = np.argmin(costs)
    return labels, before - cost()
