"""Slow, obvious twins of the kernels that serve every surface."""

import numpy as np


def jacobian(function, count):
    """Differentiate at 0 by complex steps, which subtract nothing and so lose no digits."""
    return np.array([function(step).imag / 1e-30 for step in 1e-30j * np.eye(count)])


def about_axis(points, center, axis):
    """Return each point's ρ and z. It takes no absolute value, so complex steps pass through."""
    offsets, axis = points - center, axis / np.sqrt(axis @ axis)
    return np.sqrt((np.cross(offsets, axis) ** 2).sum(axis=1)), offsets @ axis


def irls_weights(deviations, weights, power, smoothing):
    return weights * (deviations**2 + smoothing**2) ** (power / 2 - 1)


def normal_sums(expansion, weights, power, smoothing):
    r, squares = expansion[-1], expansion[-1] ** 2 + smoothing**2
    firsts = irls_weights(r, weights, power, smoothing)
    seconds = firsts * (1 + (power - 2) * r**2 / squares).clip(0)  # a step needs a convex model
    first, second = expansion * firsts @ expansion.T, expansion * seconds @ expansion.T
    second[-1, -1] = weights @ squares ** (power / 2)
    return first, second


def stretch_extremes(values, weights, stretch):
    rows = []
    for start in range(0, len(values), stretch):
        own = start + np.flatnonzero(weights[start : start + stretch])
        if len(own):
            rows += dict.fromkeys([own[values[own].argmax()], own[values[own].argmin()]])
    return rows, np.square(values).sum()


def local_planes(centres, values, counts, keys, row_length, reach, ridge):
    cells, planes, crowds = np.column_stack(np.divmod(keys, row_length)), [], []
    for centre, cell in zip(centres, cells, strict=True):
        offsets, is_near = centres - centre, np.abs(cells - cell).max(axis=1) <= reach
        nearness = np.exp(-0.5 * (offsets**2).sum(axis=1)) * is_near
        weights, terms = counts * nearness, np.column_stack([np.ones(len(keys)), offsets])
        normal = terms.T * weights @ terms + weights.sum() * np.diag([0, ridge, ridge])
        planes.append(np.linalg.solve(normal, terms.T @ (weights * values)))
        crowds.append(nearness.sum())
    return np.array(planes)[:, 0], np.array(planes)[:, 1:], np.array(crowds)
