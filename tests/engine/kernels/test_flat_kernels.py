"""The kernels for flats and second moments, against their naive twins."""

from itertools import product

import numpy as np
import pytest

from corefit.engine.core.scatter import second_moments
from corefit.engine.core.source import Source
from corefit.engine.kernels.flat_search import exchanged, flats_through, orthonormalize
from corefit.engine.kernels.flats import flat_normal_equations, flat_squares, nearest_flat
from corefit.engine.kernels.scatter import lift_rows, plain_moments, turned_moments
from corefit.engine.shapes.flats.irls import orthonormal
from tests.naive import flats as naive


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "j", "power"), [(2, 1, 2.0), (3, 0, 1.0), (9, 3, 1.0), (70, 4, 2.5)])
def test_nearest_flats_and_their_normal_equations_agree_with_their_twins(d, j, power, dtype):
    rng = np.random.default_rng(d)
    points, weights = rng.normal(size=(700, d)).astype(dtype), rng.integers(3, size=700) + 0.0
    flats = orthonormal(rng.normal(size=(3, j + 1, d)))

    labels, distances = nearest_flat(points, flats)
    sums = flat_normal_equations(points, weights, labels, flats, power, 0.1)

    true_labels, true_distances = naive.nearest_flat(points, flats)
    assert (labels == true_labels).all()
    assert distances == pytest.approx(true_distances)
    expected = naive.flat_normal_equations(points, weights, labels, flats, power, 0.1)
    for own, true in zip(sums, expected, strict=True):
        assert own == pytest.approx(true)


def test_a_point_between_two_flats_goes_to_the_first():
    lines = np.array([[[0.0, height], [1, 0]] for height in (2, 0, 2, 4)])
    points = np.column_stack([np.arange(5.0), np.arange(5.0)])

    labels = nearest_flat(points, lines)[0]

    assert labels.tolist() == naive.nearest_flat(points, lines)[0].tolist() == [1, 0, 0, 0, 3]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 2, 3, 8, 9, 70, 130])
def test_second_moments_agree_with_their_twins(d, dtype):
    rng = np.random.default_rng(d)
    points, weights = rng.normal(size=(700, d)).astype(dtype), rng.integers(3, size=700) + 0.0
    origin, axes = rng.normal(size=d), np.linalg.qr(rng.normal(size=(d, d)))[0]

    turned = naive.turned_moments(points, weights, origin, axes)
    plain = naive.plain_moments(points, weights, origin)

    assert turned_moments(points, weights, origin, axes) == pytest.approx(turned)
    assert plain_moments(points, weights, origin) == pytest.approx(plain)
    lift_rows(points, weights, origin, lifted := np.empty((700, d + 1)))
    assert lifted == pytest.approx(naive.lift_rows(points, weights, origin))
    source = Source(points, weights, chunk_rows=600)
    assert second_moments(source, origin, axes) == pytest.approx(turned)


def test_bases_become_orthonormal_whatever_they_were():
    flats = np.random.default_rng(0).normal(size=(4, 4, 5))
    flats[1, 2], flats[2, 1:], flats[3, 1] = flats[1, 1], 0, [1, 1e-30, 0, 0, 0]
    before = flats.copy()

    orthonormalize(flats)

    bases = flats[:, 1:]
    np.testing.assert_allclose(bases @ bases.mT, np.tile(np.eye(3), (4, 1, 1)), atol=1e-15)
    np.testing.assert_allclose(before[:, 1:] @ bases.mT @ bases, before[:, 1:], atol=1e-14)
    np.testing.assert_array_equal(flats[:, 0], before[:, 0])
    assert flats[3, 1, 1] == 1e-30
    np.testing.assert_allclose(flats[[0, 3]], naive.orthonormalize(before[[0, 3]]), atol=1e-14)


@pytest.mark.parametrize("through_origin", [False, True])
def test_a_flat_through_just_enough_points_holds_them(through_origin):
    points, size = np.random.default_rng(0).normal(size=(300, 5)), 3 - through_origin

    flats = flats_through(
        points, np.arange(2 * size), np.array([size, 2 * size]), 2, through_origin
    )

    distances = np.sqrt(naive.flat_squares(points, flats)).T
    assert distances[:size, 0].max() < 1e-14 > distances[size : 2 * size, 1].max()
    assert flats[:, 0].any() != through_origin
    np.testing.assert_allclose(flat_squares(points, flats), distances.T**2, atol=1e-13)


@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("j", [0, 1, 2])
def test_a_flat_through_many_points_costs_nearly_the_least(j, through_origin):
    rng = np.random.default_rng(j)
    points = 1 + rng.normal(size=(300, 5)) * [9, 4, 2, 1, 0]
    members, ends = rng.integers(300, size=100), np.array([10, 40, 100])

    flats = flats_through(points, members, ends, j, through_origin)

    best = naive.flats_through(points, members, ends, j, through_origin)
    for group, rows in enumerate(np.split(members, ends[:-1])):
        cost, least = naive.flat_squares(points[rows], [flats[group], best[group]]).sum(axis=1)
        assert least * (1 - 1e-12) <= cost <= 1.05 * least


def test_no_single_exchange_improves_an_exchanged_choice():
    offers = np.random.default_rng(0).random((30, 50))

    chosen, cost = exchanged(offers, np.arange(3))

    assert cost == pytest.approx(offers[chosen].min(axis=0).sum())
    least = naive.exchanged(offers, 3)
    assert least * (1 - 1e-12) <= cost <= 1.1 * least
    for slot, row in product(range(3), range(30)):
        assert offers[[*np.delete(chosen, slot), row]].min(axis=0).sum() >= cost * (1 - 1e-12)
