"""Slow, obvious twins of the cone's kernels."""

import numpy as np

from tests.naive.flats import exact
from tests.naive.surfaces import about_axis, jacobian


def cone_expansion(points, center, frame, sine, cosine, distance):
    def deviations(step):
        axis, angle = frame[2] + step[2:4] @ frame[:2], np.arctan2(sine, cosine) + step[4]
        rho, z = about_axis(points, center + step[:2] @ frame[:2], axis)
        z = z + (distance + step[5]) / np.sin(angle)  # from the apex
        is_behind = (rho * np.sin(angle) + z * np.cos(angle)).real < 0
        return np.where(is_behind, np.sqrt(rho**2 + z**2), rho * np.cos(angle) - z * np.sin(angle))

    return np.vstack([jacobian(deviations, 6), deviations(np.zeros(6))])


def cone_equation(points, apex, axis, factor):
    offsets = exact(points) - exact(apex)
    values = exact(factor).sum() * (offsets**2).sum(axis=1) - (offsets @ exact(axis)) ** 2
    return values.astype(float)
