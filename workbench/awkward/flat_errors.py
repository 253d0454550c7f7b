"""The largest error of a coreset over all flats under power 2, from second moments."""

import numpy as np


def compute_moments(points, weights):
    lifted = np.column_stack([np.ones(len(points)), points])
    return lifted.T * weights @ lifted


def compute_flat_error(moments, coreset_moments, j, through_origin):
    """Return the largest relative error over j-flats, by Dinkelbach's iteration."""
    excess = coreset_moments - moments
    worst = 0.0
    for sign in (1, -1):
        ratio = 0.01
        for _ in range(7):
            change = sign * excess - ratio * moments
            if not through_origin and change[0, 0] >= 0:
                ratio = 1.01 * sign * excess[0, 0] / moments[0, 0]
                continue
            point = 0 * change[0, 1:] if through_origin else change[0, 1:] / change[0, 0]
            normals = np.linalg.eigh(change[1:, 1:] - np.outer(point, change[0, 1:]))[1][:, j:]
            forms = np.vstack([-point @ normals, normals])
            cost = np.sum(forms * (moments @ forms))
            if cost <= 1e-11 * np.sum(np.abs(forms) * (np.abs(moments) @ np.abs(forms))):
                break  # the moments cannot resolve this flat's cost
            ratio = sign * np.sum(forms * (excess @ forms)) / cost
            worst = max(worst, ratio)
            ratio = max(ratio, 1e-6)
    return worst


def worst_flat_error(points, coreset, j, through_origin):
    """The largest relative error over j-flats under power 2."""
    moments = compute_moments(points, np.ones(len(points)))
    coreset_moments = compute_moments(np.array(coreset.points), coreset.weights)
    return compute_flat_error(moments, coreset_moments, j, through_origin)
