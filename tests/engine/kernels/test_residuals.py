"""Residuals against fractions."""

import numpy as np
import pytest

from corefit.engine.kernels.residuals import across_flat, heights_along
from tests.naive import flats as naive


@pytest.mark.parametrize("radius", [1.0, 1e9, 1e30])
@pytest.mark.parametrize("has_axis", [False, True])
def test_a_deviation_keeps_its_digits_beside_any_radius(has_axis, radius):
    rng = np.random.default_rng(0)
    frame, center = np.linalg.qr(rng.normal(size=(3, 3)))[0], radius * rng.normal(size=3)
    angles, heights = rng.random((2, 20))
    points = center + radius * np.c_[np.cos(angles), np.sin(angles), heights * has_axis] @ frame
    flat = np.array([center, frame[2]][: 1 + has_axis])

    offsets, deviations = across_flat(points, flat, radius)

    true_offsets, wanted = naive.across_flat(points, flat, radius)
    np.testing.assert_allclose(deviations, wanted, rtol=1e-10)
    np.testing.assert_allclose(offsets, true_offsets, atol=1e-14 * radius)
    along = heights_along(points, center, frame[2])
    np.testing.assert_allclose(along, naive.heights_along(points, center, frame[2]), rtol=1e-14)


def test_a_far_point_on_a_slanted_line_keeps_its_small_offset():
    line = np.array([[1.0, -1.0, 0.0], np.full(3, 3**-0.5)])

    offsets, distances = across_flat(np.full((1, 3), 9.97e36), line, 0.0)

    np.testing.assert_allclose(offsets, [[-1, 1, 0]], atol=1e-9)
    assert distances == pytest.approx([2**0.5], 1e-9)
