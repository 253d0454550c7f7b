"""The methods that a default fit must not lose to."""

import warnings

import numpy as np
from sklearn.cluster import KMeans

from workbench.awkward.shapes import Model, sum_by_label, total

_MOST_LOCAL_WORK = 2e7  # points times parts times steps


def rivals(case, rng):
    """Return the planted shape, a local fit from it, and for centres the textbook's answer."""
    model, points, weights, power = (
        Model(case.planted, case.metric),
        case.points,
        case.weights,
        case.power,
    )
    steps = int(np.clip(_MOST_LOCAL_WORK / len(points) / model.k, 4, 100))

    def descended(start):
        return model.fields(local_fit(model, points, weights, start, power, steps))

    found = {"planted": case.planted, "local": descended(model.packed(case.planted))}
    if "init" in case.options and power is not None:  # the fit is then a local one
        return found
    if model.kind == "centers" and power is None:
        found["farthest-first"] = model.fields(farthest_first(points, model.k))
    elif model.kind == "centers" and power == 2:
        with warnings.catch_warnings(action="ignore"):  # it warns of repeated centres
            fitted = KMeans(model.k, n_init=1, random_state=case.seed).fit(points, None, weights)
        found["k-means++"] = descended(fitted.cluster_centers_)
    elif model.kind == "centers":
        found["k-means++"] = descended(seeded(points, weights, model.k, power, rng))
    return found


def farthest_first(points, k):
    """Gonzalez's method, from the first row."""
    rows, squares = [0], np.full(len(points), np.inf)
    while len(rows) < k:
        offsets = points - points[rows[-1]]
        np.minimum(squares, np.einsum("ij,ij->i", offsets, offsets), out=squares)
        rows.append(squares.argmax())
    return points[rows]


def seeded(points, weights, k, power, rng):
    """Arthur and Vassilvitskii's seeding, for any power."""
    rows, chances, squares = [], weights, np.full(len(points), np.inf)
    while len(rows) < k:
        reached = np.cumsum(chances)
        rows.append(np.searchsorted(reached[:-1], rng.random() * reached[-1]))
        offsets = points - points[rows[-1]]
        np.minimum(squares, np.einsum("ij,ij->i", offsets, offsets), out=squares)
        chances = weights * squares ** (power / 2)
    return points[rows]


@np.errstate(all="ignore")
def local_fit(model, points, weights, packed, power, steps):
    """Iteratively reweighted least squares; for the max objective, Lawson's form of it."""
    best, least, factors = packed, np.inf, np.ones(len(points))
    for _ in range(steps + 1):
        labels, distances = model.nearest(points, packed)
        cost = total(distances, weights, power)
        if not np.isfinite(cost) or abs(cost - least) <= 1e-6 * cost:
            break
        if cost < least:
            best, least = packed, cost
        is_inlier = distances < model.metric.cutoff
        distances = np.maximum(distances / (np.median(distances) + 1e-100), 1e-9)
        if power is None:
            factors = factors * distances / np.bincount(labels, factors * distances)[labels] + 1e-30
        else:  # above power 2 the weights must move slowly, or the steps oscillate
            rate = 1 / max(power - 1, 1)
            factors = factors ** (1 - rate) * distances ** ((power - 2) * rate)
        masses = factors if power is None else factors * weights
        try:
            inliers = points[is_inlier], masses[is_inlier], labels[is_inlier]
            packed = model.metric.project_rows(least_squares_step(model, *inliers, packed))
        except np.linalg.LinAlgError:
            break
    return best


def least_squares_step(model, points, weights, labels, packed):
    """Refit each part to its points: the mean, the principal axes, or a Gauss-Newton step."""
    packed, d = packed.copy(), model.d
    if model.kind == "centers":  # offsets from each part's heaviest point keep their digits
        order = np.argsort(weights)
        packed[labels[order]] = points[order]
        totals = np.bincount(labels, weights, len(packed))
        shares = weights / (totals[labels] + 1e-300)
        return packed + sum_by_label(labels, shares, points - packed[labels], len(packed))
    for part in np.unique(labels):
        row, own = packed[part], labels == part
        some, shares = points[own], weights[own] / weights[own].sum()
        if model.kind == "flats":
            row[:d] = some[shares.argmax()] + shares @ (some - some[shares.argmax()])
            if len(some) * d > len(row) - d:
                rooted = (some - row[:d]) * np.sqrt(shares)[:, None]
                row[d:] = np.linalg.svd(rooted, full_matrices=False)[2].ravel()[: len(row) - d]
            continue
        residuals, jacobian = model.linearized(some, row)
        normal = sum((slopes * shares) @ slopes.T for slopes in jacobian)
        scales = np.sqrt(np.diag(normal)) + 1e-100
        pull = np.einsum("i,ij,jki->k", shares, residuals, jacobian) / scales
        step = np.linalg.lstsq(normal / scales / scales[:, None], -pull, 1e-13)[0] / scales
        for _ in range(8):
            moved = model.linearized(some, row + step)[0]
            if shares @ (moved**2 - residuals**2).sum(axis=1) < 0:
                row += step
                break
            step /= 3
    return packed
