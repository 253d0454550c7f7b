"""The kernels for cones and for any surface, against their naive twins."""

from fractions import Fraction

import numpy as np
import pytest

from corefit.engine.core.linalg import frame_around
from corefit.engine.kernels.gaussian import RIDGE, local_planes
from corefit.engine.kernels.normal_equations import normal_sums
from corefit.engine.kernels.worst import stretch_extremes
from corefit.engine.shapes.cone.kernels import cone_equation, cone_expansion
from tests.naive import cone as naive_cone
from tests.naive import surfaces as naive
from tests.naive.costs import distances


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("power", "smoothing"),
    [
        (2.0, 0.0),
        (2.0, 0.5),
        (0.5, 0.3),
        (1.0, 0.0),
        (1.0, 0.1),
        (1.5, 0.01),
        (3.0, 0.0),
        (4.0, 0.5),
    ],
)
def test_normal_sums_agree_with_their_twin(rng, power, smoothing):
    arguments = rng.normal(size=(5, 600)), rng.uniform(0.1, 3, 600), power, smoothing

    found = normal_sums(*arguments)

    np.testing.assert_allclose(found, naive.normal_sums(*arguments), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("stretch", [1, 7, 100, 500])
@pytest.mark.parametrize(
    "choices",
    [
        np.linspace(-3, 3, 1000),
        [-1e100, -2.0, -1.0, -5e-324],
        [-1.0, -0.0],
        [-0.0, 5e-324, 1.0],
        [-np.inf, 0.0, np.inf],
        [4.0],
    ],
)
def test_stretch_extremes_are_the_first_highest_and_lowest_rows_with_weight(rng, choices, stretch):
    values, weights = rng.choice(choices, 300), rng.integers(3, size=300) + 0.0
    weights[100:200] = 0

    rows, squares = stretch_extremes(values, weights, stretch)

    true_rows, true_squares = naive.stretch_extremes(values, weights, stretch)
    values[150] = np.nan
    assert rows.tolist() == true_rows == stretch_extremes(values, weights, stretch)[0].tolist()
    assert squares == pytest.approx(true_squares, rel=1e-12)


def test_zeros_of_both_signs_tie_for_a_stretchs_extreme():
    arguments = np.array([-0.0, 0.0, -1.0]), np.ones(3), 3

    assert stretch_extremes(*arguments)[0].tolist() == naive.stretch_extremes(*arguments)[0]


@pytest.mark.parametrize("reach", [0, 4, 8])
def test_local_planes_are_weighted_plane_fits_around_each_cell(rng, reach):
    keys = np.sort(rng.choice(np.arange(240).reshape(12, 20)[:, :12].ravel(), 90, replace=False))
    cells = np.column_stack(np.divmod(keys, 20))
    centres, values, counts = cells / 2 + rng.random((90, 2)) / 2, rng.random(90), rng.random(90)

    found = local_planes(centres, values, counts, keys, 20, reach)

    expected = naive.local_planes(centres, values, counts, keys, 20, reach, RIDGE)
    for own, true in zip(found, expected, strict=True):
        assert own == pytest.approx(true, abs=1e-10)


@pytest.mark.parametrize("distance", [-0.5, 0.0, 0.8])
@pytest.mark.parametrize("degrees", [5, 30, 70])
def test_a_cones_expansion_is_its_distance_and_jacobian_even_behind_the_apex(
    rng, degrees, distance
):
    center, frame = rng.normal(size=3), frame_around(rng.normal(size=3))
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    apex = center - distance / sine * frame[2]
    points = apex + 2 * rng.normal(size=(400, 3))

    found = cone_expansion(points, center, frame, sine, cosine, distance)

    true = naive_cone.cone_expansion(points, center, frame, sine, cosine, distance)
    np.testing.assert_allclose(found, true, atol=1e-11)
    shape = {"type": "cone", "apex": apex, "axis": frame[2], "half_angle_degrees": degrees}
    np.testing.assert_allclose(np.abs(found[-1]), distances(points, shape)[:, 0], atol=1e-13)
    to_apex = np.linalg.norm(points - apex, axis=1)
    is_behind = (points - apex) @ frame[2] < -sine * to_apex
    assert 5 < is_behind.sum() < 395
    np.testing.assert_allclose(found[-1, is_behind], to_apex[is_behind])


@pytest.mark.parametrize("size", [1.0, 1e9, 1e30])
def test_the_cones_equation_keeps_its_digits_on_both_sides_of_the_apex(rng, size):
    apex, frame = size * rng.normal(size=3), frame_around(rng.normal(size=3))
    turns, heights = rng.uniform(0, 7, 40), size * rng.normal(size=(40, 1))
    points = apex + heights * np.c_[np.cos(turns), np.sin(turns), np.full(40, 2**0.5)] @ frame
    factor = np.zeros(3)  # the squared cosine of those points' angle
    for word in range(3):
        factor[word] = Fraction(2, 3) - sum(map(Fraction, factor))

    found = cone_equation(points, apex, frame[2], factor)

    true = naive_cone.cone_equation(points, apex, frame[2], factor)
    assert np.abs(true).max() < 1e-13 * size**2  # float64 would leave no digit
    np.testing.assert_allclose(found, true, rtol=1e-15)
