"""The kernels for centres, sampling and coresets, against their naive twins."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from corefit.engine.kernels.ball import ball_support
from corefit.engine.kernels.calibration import calibrated
from corefit.engine.kernels.center_search import lloyd_step, search_centers
from corefit.engine.kernels.extent import bounding_box
from corefit.engine.kernels.extremes import cell_rows, extreme_rows, largest_products
from corefit.engine.kernels.farthest import farthest_first, farthest_from
from corefit.engine.kernels.layers import layers_of
from corefit.engine.kernels.nearest import assign_points
from corefit.engine.kernels.sampling import draw_rows, seeding_rates, shares
from corefit.engine.kernels.sparse import gram_square, gram_times, hartigan_sweep, nearest_columns
from corefit.engine.kernels.strata import draw_strata
from corefit.engine.kernels.sweeps import exchange_sums, means_without
from corefit.engine.kernels.tally import COST, tally
from corefit.engine.kernels.worst import worst_rows
from corefit.engine.shapes.centers.ball import smallest_ball
from tests.naive import centers as naive
from tests.naive import sampling as naive_sampling


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def some_weights(rng, n):
    return rng.random(n) * (rng.random(n) > 0.2)


@pytest.mark.quick_cases(56)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 3), (3, 17), (8, 4), (9, 5), (37, 70)])
@pytest.mark.parametrize("power", [0.5, 1.0, 2.0, 3.0, 6.0])
def test_assign_points_agrees_with_its_twin(rng, dtype, d, k, power):
    points, weights = rng.normal(size=(333, d)).astype(dtype), some_weights(rng, 333)
    centers = points[:k].astype(float)

    labels, squares, totals, residual_sums = assign_points(points, weights, centers, power)

    expected = naive.assign_points(points.astype(float), weights, centers, power)
    np.testing.assert_array_equal(labels, expected[0])
    for own, true in zip(
        [squares, totals[:, COST], residual_sums[:, :d]], expected[1:], strict=True
    ):
        np.testing.assert_allclose(own, true, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("far", [1e3, 1e9, 1e30, 1e100])
def test_the_float32_screen_never_changes_a_label(rng, far):
    near = np.array([[0, 0], [2, 0], [2, 0], [0, 2.0]])
    centers = np.vstack([[far, far], near, [-far, far], [far, 0]])
    points = np.vstack([rng.integers(3, size=(200, 2)), 1 + 1e-9 * rng.normal(size=(200, 2))])

    labels = assign_points(points, np.ones(400), centers, 0.0)[0]

    np.testing.assert_array_equal(labels, cdist(points, centers, "sqeuclidean").argmin(axis=1))


WIDE_INPUTS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "one bright direction": lambda rng, n, d: rng.random((n, 1)) + 1e-3 * rng.normal(size=(n, d)),
    "on a line": lambda rng, n, d: rng.normal(size=(n, 1)) * rng.normal(size=d),
    "ties": lambda rng, n, d: rng.integers(2, size=(n, d)) * (rng.random(d) < 0.3) * 1.0,
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)) ** 3,
    "tight and far": lambda rng, n, d: 1e7 * rng.integers(2, size=(n, 1)) + rng.normal(size=(n, d)),
    "fill values": lambda rng, n, d: np.where(rng.random((n, d)) < 1e-4, 1e30, rng.random((n, d))),
}


@pytest.mark.quick_cases(17)
@pytest.mark.parametrize("scale", [1e-24, 1e-14, 1.0, 1e13])
@pytest.mark.parametrize(("d", "k"), [(24, 48), (67, 301)])
@pytest.mark.parametrize("kind", WIDE_INPUTS)
def test_the_screen_in_bytes_never_changes_a_label(rng, kind, d, k, scale):
    points = scale * WIDE_INPUTS[kind](rng, 1500, d)
    centers = points[:k].copy()
    centers[1::7] = (centers[1::7] + points[k : 2 * k][1::7]) / 2
    pairs = centers[rng.integers(k, size=(2, 300))]
    points[-300:] = pairs[0] + (pairs[1] - pairs[0]) * (0.5 + 1e-9 * rng.normal(size=(300, 1)))

    labels, squares = assign_points(points, np.ones(1500), centers, 0.0)[:2]

    true = cdist(points, centers, "sqeuclidean")
    np.testing.assert_allclose(squares, true.min(axis=1), rtol=1e-13)
    np.testing.assert_allclose(true[np.arange(1500), labels], squares, rtol=1e-13)
    if kind == "ties" and scale == 1:
        np.testing.assert_array_equal(labels[:-300], true.argmin(axis=1)[:-300])


def test_the_sums_of_sweeps_agree_with_their_twins(rng):
    sums, centers, anchors, own, whole = rng.normal(size=(5, 7, 11))
    weights, shares = rng.random((2, 7))

    means = means_without(anchors, whole, own, shares, weights)
    assert means == pytest.approx(naive.means_without(anchors, whole, own, shares, weights))
    expected = naive.exchange_sums(sums, weights, centers, anchors, own, whole)
    exchange_sums(sums, weights, centers, anchors, own, whole)
    np.testing.assert_allclose([own, whole], expected)


def test_a_search_without_patience_ends_where_lloyds_method_does(rng):
    start = 8 * rng.normal(size=(4, 3))
    points, weights = np.repeat(start, 200, axis=0) + rng.normal(size=(800, 3)), rng.random(800)

    found, _ = search_centers(points, weights, start, 4, 2.0, 0, 0.0, 0, np.zeros(1, bool))

    np.testing.assert_allclose(found, naive.lloyd(points, weights, start, 50), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_a_patient_search_comes_close_to_the_optimum_of_a_few_points(seed):
    rng = np.random.default_rng(seed)
    points, weights, k = rng.normal(size=(9, 2)), rng.uniform(0.2, 3, 9), 2 + seed % 3
    if seed % 2:  # ties and duplicates
        points = np.round(2 * points)

    found, cost = search_centers(
        points, weights, points[:1], k, 2.0, 20, 0.0, seed, np.zeros(1, bool)
    )

    optimum = naive.search_centers(points, weights, k)
    assert len(found) == k
    assert cost == pytest.approx(naive.assign_points(points, weights, found, 2)[2].sum())
    assert optimum * (1 - 1e-12) <= cost <= 1.01 * optimum


@pytest.mark.parametrize("power", [0.5, 1.0, 1.5, 2.0, 3.0])
def test_lloyds_step_agrees_with_its_twin(rng, power):
    points, weights = rng.normal(size=(300, 3)), some_weights(rng, 300)
    weights[:2] = 0.01, 1000
    # Centres on a light point, on a heavy one, on none, and too far away to have any.
    centers = np.vstack([points[:2], rng.normal(size=3), np.full(3, 99)])
    _, _, totals, residual_sums = assign_points(points, weights, centers, power)

    moves, saving = lloyd_step(totals, residual_sums, 3, power)

    true_moves, true_saving = naive.lloyd_step(points, weights, centers, power)
    np.testing.assert_allclose(moves, true_moves, rtol=1e-10)
    assert saving == pytest.approx(true_saving, rel=1e-10)
    assert moves.any(axis=1).tolist() == [True, power > 1, True, False]


@pytest.mark.parametrize("d", [1, 2, 3, 10])
def test_farthest_points_agree_with_their_twins(rng, d):
    points, weights = rng.integers(5, size=(90, d)).astype(float), some_weights(rng, 90)

    for own, true in zip(farthest_first(points, 12), naive.farthest_first(points, 12), strict=True):
        np.testing.assert_allclose(own, true)
    weights[49:56] = 0  # a whole stretch of 7
    for dtype, stretch in product([np.float32, np.float64], [7, 30, 100]):
        arguments = points.astype(dtype), weights, np.ones(d), stretch
        np.testing.assert_array_equal(farthest_from(*arguments), naive.farthest_from(*arguments))


@pytest.mark.parametrize(("n", "has_ties"), [(60, False), (62, True)])
def test_layers_are_farthest_first_points_of_each_run(rng, n, has_ties):
    points, anchors = rng.normal(size=(n, 2)), rng.normal(size=(3, 2))
    points = np.round(points) if has_ties else points

    rows, spacings, to_layer = layers_of(points, 3, 4, anchors)

    expected = naive.layers_of(points, 3, 4, anchors)
    np.testing.assert_array_equal(rows, expected[0])
    np.testing.assert_allclose(spacings, expected[1])
    np.testing.assert_allclose(to_layer, expected[2])


@pytest.mark.parametrize("seed", range(60))
def test_the_smallest_ball_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(1, 8), rng.integers(1, 5)))
    if seed % 3 == 1:  # repeated and collinear points
        points = np.round(points)
    if seed % 3 == 2:  # cospherical points
        points /= np.linalg.norm(points, axis=1, keepdims=True)

    ball = smallest_ball(points)
    support, mix = ball_support(points)

    center, radius = naive.ball_support(points)
    assert mix.min() >= 0
    assert mix.sum() == pytest.approx(1, rel=1e-12)
    assert mix @ points[support] == pytest.approx(center, abs=1e-10)
    assert np.linalg.matrix_rank(np.c_[points[support], np.ones(len(mix))]) == len(mix)
    assert ball.radius == pytest.approx(radius, rel=1e-10)
    assert radius * (1 - 1e-10) <= ball.lower <= naive.ball_radius(points[ball.support])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("d", [2, 3, 40, 300])
def test_the_ball_is_exact_for_many_points_on_a_sphere(rng, d):
    points = rng.normal(size=(600, d))

    ball = smallest_ball(points / np.linalg.norm(points, axis=1, keepdims=True))

    assert ball.radius * (1 - 1e-11) <= ball.lower <= ball.radius <= 1 + 1e-11


@pytest.mark.parametrize("power", [0.7, 1.0, 2.0, 5.0])
def test_tallies_agree_with_their_twins(rng, power):
    labels, distances = rng.integers(4, size=100, dtype=np.int32), rng.random(100)
    arrays = labels, distances, some_weights(rng, 100)

    for is_max in (False, True):
        np.testing.assert_allclose(
            tally(*arrays, 5, power, is_max), naive.tally(*arrays, 5, power, is_max)
        )
    np.testing.assert_array_equal(worst_rows(*arrays, 5, 7), naive.worst_rows(*arrays, 5, 7))
    tied = labels, distances.round(), arrays[2]
    np.testing.assert_array_equal(worst_rows(*tied, 5, 7), naive.worst_rows(*tied, 5, 7))
    a, b = rng.random((2, 4))
    expected = naive_sampling.shares(*arrays, power, a, b)
    np.testing.assert_allclose(shares(*arrays, power, a, b), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (1000, 3), (50, 300)])
def test_extremes_and_cells_agree_with_their_twins(rng, n, d, dtype):
    points, weights = rng.normal(size=(n, d)).astype(dtype), np.r_[1, some_weights(rng, n - 1)]
    axes = rng.normal(size=(d, 40))
    axes /= np.linalg.norm(axes, axis=0)

    low, high = bounding_box(points)

    np.testing.assert_array_equal([low, high], naive.bounding_box(points))
    np.testing.assert_array_equal(
        extreme_rows(points, weights, np.zeros(d), axes), naive.extreme_rows(points, weights, axes)
    )
    np.testing.assert_array_equal(
        cell_rows(points, weights, low, 0.5, n), naive.cell_rows(points, weights, low, 0.5)
    )


@pytest.mark.parametrize("d", [2, 3, 4, 5])
def test_largest_products_agree_with_a_matrix_product(rng, d):
    points, normals = rng.normal(size=(1100, d)), rng.normal(size=(9, d))

    np.testing.assert_allclose(
        largest_products(points, normals), naive.largest_products(points, normals)
    )


@pytest.mark.parametrize("rate", [0.01, 0.5, 1.0, 30.0])
def test_draws_agree_with_their_twin(rng, rate):
    importance, uniforms = 2 * some_weights(rng, 200), rng.random(201)
    importance[::9] = 1  # at rate 1, just sure to be drawn

    rows, factors = draw_rows(importance, rate, uniforms)

    true_rows, true_factors = naive_sampling.draw_rows(importance, rate, uniforms)
    np.testing.assert_array_equal(rows, true_rows)
    np.testing.assert_allclose(factors, true_factors)


def test_draws_are_unbiased_for_every_row(rng):
    importance, means = 0.2 + rng.random(30) ** 4, np.zeros(30)

    for _ in range(4000):
        rows, factors = draw_rows(importance, 1.3, rng.random(40))
        means[rows] += factors / 4000

    np.testing.assert_allclose(means, 1, atol=0.12)


@pytest.mark.parametrize("costly", [0, 3, 500])
@pytest.mark.parametrize("power", [0.5, 1.0, 2.0, 3.0])
def test_seeding_rates_agree_with_their_twin(rng, power, costly):
    labels, weights = rng.integers(4, size=500, dtype=np.int32), some_weights(rng, 500)
    squares = rng.standard_cauchy(500) ** 2 * (np.arange(500) < costly)
    weights[labels == 2] = 0

    rates = seeding_rates(labels, squares, weights, 5, power, 100.0)

    assert rates.sum() == pytest.approx(100)
    expected = naive_sampling.seeding_rates(labels, squares, weights, power, 100.0)
    np.testing.assert_allclose(rates, expected)


def test_seeding_keeps_a_small_group_beside_a_much_farther_outlier():
    squares = np.r_[np.ones(10_000), 1e4, 1e4, 1e9]

    rates = seeding_rates(
        np.zeros(len(squares), np.int32), squares, np.ones(len(squares)), 1, 2.0, 1000.0
    )

    assert rates.sum() == pytest.approx(1000)
    assert rates[-3:].min() >= 1


def test_tilted_weights_stay_positive_and_match_the_sums(rng):
    values = np.column_stack([np.ones(400), rng.random(400), rng.normal(size=(400, 3))])
    targets = rng.uniform(0.5, 2, 400) @ values

    weights = calibrated(np.ones(400), values[:, 1], values[:, 2:], targets)

    assert weights.min() > 0
    np.testing.assert_allclose(weights @ values, targets, atol=0.01)
    raked = naive_sampling.calibrated(np.ones(400), values[:, 1], values[:, 2:], targets)
    np.testing.assert_allclose(raked @ values, targets)
    np.testing.assert_allclose(weights, raked, rtol=1e-4)


def test_strata_keep_the_total_importance_and_nearly_the_mean(rng):
    features, importance = rng.normal(size=(5000, 2)), 0.2 + rng.random(5000)

    rows, factors = draw_strata(features, importance, rng.random(100))

    masses = importance[rows] * factors
    total, sums = naive_sampling.draw_strata(features, importance)
    assert len(set(rows)) == 100
    assert masses.sum() == pytest.approx(total)
    # Independent draws would miss the mean by about 0.1.
    assert np.abs(masses @ features[rows] - sums).max() < 0.02 * total


def test_strata_of_equal_points_take_one_draw_each_and_lose_nothing(rng):
    features, importance = rng.normal(size=(3, 2))[np.arange(90) % 3], 0.2 + rng.random(90)

    rows, factors = draw_strata(features, importance, rng.random(20))

    total, sums = naive_sampling.draw_strata(features, importance)
    assert sorted(rows % 3) == [0, 1, 2]
    assert importance[rows] @ factors == pytest.approx(total)
    assert importance[rows] * factors @ features[rows] == pytest.approx(sums)


@pytest.mark.parametrize("is_spherical", [False, True])
def test_sparse_passes_agree_with_their_twins(rng, is_spherical):
    matrix, weights = rng.normal(size=(90, 17)) * (rng.random((90, 17)) < 0.4), rng.random(90)
    rows, columns = (
        (own.indptr.astype(int), own.indices, own.data)
        for own in (csr_array(matrix), csr_array(matrix.T))
    )
    dense, chosen, labels = (
        rng.normal(size=(17, 4)),
        np.arange(0, 17, 3),
        np.arange(90, dtype=np.int32) % 4,
    )

    assert gram_times(*rows, weights, dense) == pytest.approx(
        naive.gram_times(matrix, weights, dense)
    )
    square = gram_square(*rows, weights - 0.5, *columns, chosen)
    assert square == pytest.approx(naive.gram_square(matrix, weights - 0.5, chosen))
    found = nearest_columns(*rows, dense, np.square(dense).sum(axis=0))
    np.testing.assert_allclose(found, naive.nearest_columns(matrix, dense), atol=1e-12)
    expected, gain = naive.hartigan_sweep(matrix, weights, labels, 4, is_spherical)
    sums = matrix.T @ (np.eye(4)[labels] * weights[:, None])
    tallies = np.array(
        [np.bincount(labels, weights), np.bincount(labels), np.square(sums).sum(axis=0)]
    )
    own = hartigan_sweep(
        *rows, weights, np.arange(90), is_spherical, labels, sums.astype(np.float32), tallies
    )
    assert (labels.tolist(), own) == (expected.tolist(), pytest.approx(gain, rel=1e-4))
