"""Slow, obvious twins of the kernels for flats, moments and residuals.

A flat is a point followed by the rows of its basis.
"""

from fractions import Fraction
from itertools import combinations

import numpy as np

from tests.naive.costs import distances

exact = np.vectorize(Fraction, otypes=[object])


def across_flat(points, flat, radius):
    """In fractions, up to one root that cancels nothing."""
    offsets, rows = exact(points) - exact(flat[0]), list(exact(flat)[1:])
    while rows:
        row = rows.pop()
        offsets = offsets - np.outer(offsets @ row, row) / (row @ row)
        rows = [other - row * (other @ row) / (row @ row) for other in rows]
    squares = (offsets**2).sum(axis=1)
    excess = (squares - Fraction(radius) ** 2).astype(float)
    return offsets.astype(float), excess / (np.sqrt(squares.astype(float)) + radius)


def heights_along(points, origin, axis):
    return ((exact(points) - exact(origin)) @ exact(axis)).astype(float)


def flat_squares(points, flats):
    shape = {"type": "flats", "flats": [{"point": own[0], "basis": own[1:]} for own in flats]}
    return distances(points, shape).T ** 2


def nearest_flat(points, flats):
    squares = flat_squares(points, flats)
    return squares.argmin(axis=0), np.sqrt(squares.min(axis=0))


def flat_normal_equations(points, weights, labels, flats, power, floor):
    totals, residual_sums, grams = [], [], []
    for part, (flat, squares) in enumerate(zip(flats, flat_squares(points, flats), strict=True)):
        own, offsets = weights * (labels == part), points - flat[0]
        along = np.column_stack([np.ones(len(points)), offsets @ flat[1:].T])
        weighted = along.T * own * np.maximum(np.sqrt(squares), floor) ** (power - 2)
        totals.append([own @ squares ** (power / 2), own.sum(), (own > 0).sum()])
        residual_sums.append(weighted @ (offsets - along[:, 1:] @ flat[1:]))
        grams.append(weighted @ along)
    return np.transpose(totals), np.array(residual_sums), np.array(grams)


def orthonormalize(flats):
    """Return new flats. Their rows must be independent."""
    q, r = np.linalg.qr(flats[:, 1:].mT)
    signs = np.sign(np.diagonal(r, axis1=1, axis2=2))
    return np.concatenate([flats[:, :1], q.mT * signs[..., None]], axis=1)


def flats_through(points, members, ends, j, through_origin):
    """The exact least-squares flat of each group."""
    flats = []
    for own in np.split(points[members], ends[:-1]):
        point = own.mean(axis=0) * (not through_origin)
        flats.append([point, *np.linalg.svd(own - point)[2][:j]])
    return np.array(flats)


def exchanged(offers, count):
    """The least sum that any choice of `count` rows reaches."""
    choices = np.array(list(combinations(range(len(offers)), count)))
    return offers[choices].min(axis=1).sum(axis=1).min()


def turned_moments(points, weights, origin, axes):
    lifted = np.column_stack([np.ones(len(points)), (points - origin) @ axes.T])
    return lifted.T * weights @ lifted


def plain_moments(points, weights, origin):
    return turned_moments(points, weights, origin, np.eye(len(origin)))


def lift_rows(points, weights, origin):
    return np.sqrt(weights)[:, None] * np.column_stack([np.ones(len(points)), points - origin])
