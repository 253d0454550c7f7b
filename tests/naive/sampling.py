"""Slow, obvious twins of the kernels that draw and reweigh rows."""

import numpy as np
from scipy.optimize import root


def shares(labels, distances, weights, power, per_cost, per_weight):
    return weights * (per_cost[labels] * distances**power + per_weight[labels])


def draw_rows(importance, rate, uniforms):
    expected = rate * importance
    is_sure = expected >= 1
    ends = np.cumsum(np.where(is_sure, 0, expected))
    darts = np.arange(len(uniforms)) + uniforms
    hits = np.diff((darts < ends[:, None]).sum(axis=1), prepend=0)
    rows = np.flatnonzero(is_sure | (hits > 0))
    return rows, np.where(is_sure[rows], 1, hits[rows] / expected[rows])


def seeding_rates(labels, squares, weights, power, size):
    """Half of the draws go by capped cost, and the rest equally by weight and by cluster."""
    costs, cap = weights * squares ** (power / 2), np.inf
    while 0 < (lower := 4 * np.minimum(costs, cap).sum() / size) < cap / 2:
        if cap < np.inf and not costs[costs < cap].any():
            break
        cap = lower
    costs, masses = np.minimum(costs, cap), np.bincount(labels, weights)
    by_cluster = weights / np.where(weights > 0, masses[labels], 1) / np.count_nonzero(masses)
    rest = (weights / weights.sum() + by_cluster) / 2
    return size * ((costs / costs.sum() + rest) / 2 if costs.any() else rest)


def calibrated(weights, costs, features, targets):
    """The raked weights that meet every target exactly."""
    values = np.column_stack([np.ones(len(weights)), costs, features])

    def raked(exponents):
        return weights * np.exp(values @ exponents)

    return raked(root(lambda at: raked(at) @ values - targets, np.zeros(len(targets))).x)


def draw_strata(features, importance):
    """The total importance and the sums of the features, which a draw stands in for."""
    return importance.sum(), importance @ features
