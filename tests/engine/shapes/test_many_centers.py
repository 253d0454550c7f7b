"""Hundreds of centres, and the quick effort."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from tests.naive import costs as naive
from workbench.inputs import centers, fit, noisy_flats, photograph, ring_with_burrs, uneven_clusters

NONE = {"method": "none"}


def patches(n):
    grey = photograph().mean(axis=1).reshape(427, 640)
    squares = np.lib.stride_tricks.sliding_window_view(grey, (6, 6)).reshape(-1, 36)
    return squares[:: len(squares) // n][:n]


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("d", [2, 40])
def test_every_planted_cluster_gets_a_centre_however_small(d, power):
    rng = np.random.default_rng(d)
    planted = (3000 if d == 2 else 10) * rng.normal(size=(300, d))
    labels = np.repeat(
        np.arange(300), np.clip(20 * rng.pareto(1, 300), 5, 3000).astype(int) + 150 * (d == 2)
    )
    points = planted[labels] + rng.normal(size=(len(labels), d))

    result = fit(points, centers(300, power=power), coreset=NONE)

    assert result.bounds.upper <= np.sum(np.linalg.norm(points - planted[labels], axis=1) ** power)


@pytest.mark.slow
def test_image_patches_cost_about_what_a_converged_k_means_plus_plus_does():
    points = patches(20_000)

    result = fit(points, centers(200), coreset=NONE)

    assert result.bounds.upper <= 1.005 * KMeans(200, random_state=0).fit(points).inertia_
    assert min(result.sizes) > 0


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("effort", ["normal", "quick"])
def test_the_cost_is_exact_whatever_the_threads_and_the_weightless_rows(effort):
    points, weights = patches(12_000), np.random.default_rng(0).integers(3, size=12_000)
    points[weights == 0] = 1e30

    one, two = (
        fit(points, centers(256), weights, threads, coreset=NONE, effort=effort)
        for threads in (1, 2)
    )

    assert one.shape == two.shape
    squares = cdist(points[weights > 0], one.shape.centers, "sqeuclidean").min(axis=1)
    assert one.bounds.upper == pytest.approx(weights[weights > 0] @ squares, rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("distinct", [1, 7, 290, 300])
def test_no_more_distinct_points_than_centres_cost_nothing(distinct):
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(distinct), rng.zipf(1.3, 40_000) % distinct]

    result = fit(rng.normal(size=(distinct, 10))[rows], centers(300), coreset=NONE)

    assert result.bounds.upper == 0


def test_more_centres_than_points_cost_nothing():
    points = np.random.default_rng(0).normal(size=(600, 300))

    assert fit(points, centers(700), coreset=NONE).bounds.upper == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "power", "points"),
    [
        (centers(12), 2, uneven_clusters(50_000, 5, 12)),
        (centers(12, power=1), 1, uneven_clusters(5000, 5, 12)),
        (centers(12, objective="max"), None, uneven_clusters(50_000, 3, 12)),
        (centers(4), 2, np.ones((50, 2))),
        (centers(4, objective="max"), None, np.eye(3)[np.arange(9000) // 4499]),
        ({"shape": "flats", "j": 1, "k": 2}, 2, noisy_flats(5000, 2, 1, 2)),
        ({"shape": "circle"}, 2, ring_with_burrs(5000)),
    ],
)
def test_a_quick_fit_is_near_the_normal_one_with_an_exact_cost_and_a_true_bound(
    problem, power, points
):
    quick, normal = (fit(points, problem, effort=effort) for effort in ("quick", "normal"))

    cost = naive.cost(points.astype(float), None, quick.shape.model_dump(), power)
    assert quick.bounds.upper == pytest.approx(cost, rel=1e-9)
    assert quick.bounds.lower <= normal.bounds.upper
    assert power or quick.bounds.gap <= 0.6001
    assert cost <= (1.05 if power else 1.7) * normal.bounds.upper
    assert quick.coreset.error.value <= 0.5


@pytest.mark.slow
def test_a_quick_fit_of_a_small_table_costs_no_more_than_one_run_of_scikit_learn():
    points, seeds = photograph()[::91].astype(float), range(8)

    own = [fit(points, centers(10), coreset=NONE, effort="quick", seed=seed) for seed in seeds]

    theirs = [KMeans(10, random_state=seed).fit(points).inertia_ for seed in seeds]
    assert np.mean([result.bounds.upper for result in own]) <= np.mean(theirs)


def blobs(n, d, k, spread):
    rng = np.random.default_rng(0)
    planted, labels = rng.normal(size=(k, d)), rng.integers(k, size=n)
    noise = spread * rng.normal(size=(n, d))
    return planted[labels] + noise, np.linalg.norm(noise, axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.5, 1, 2])
@pytest.mark.parametrize(("fill", "strays"), [(9.97e36, 0), (9.97e36, 97), (1e8, 0), (1e8, 97)])
def test_fill_values_and_strays_take_one_centre_each(fill, strays, power):
    points, distances = blobs(100_000, 3, 200, 0.003)
    far = np.random.default_rng(1).normal(size=(strays, 3)) * 1e6
    points = np.r_[[[min(fill, 1e20), 0, 0], [0, fill, 0]], points, far]

    result = fit(points, centers(202 + strays, power=power), coreset=NONE)

    assert result.bounds.upper <= 1.02 * np.sum(distances**power)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("d", "k", "power"), [(8, 128, 2), (8, 1000, 2), (64, 256, 2), (8, 200, 1)]
)
def test_a_quick_fit_finds_many_separate_clusters(d, k, power):
    points, distances = blobs(50_000, d, k, 0.05)

    result = fit(points, centers(k, power=power), coreset=NONE, effort="quick")

    assert result.bounds.upper <= 1.1 * np.sum(distances**power)


def test_one_huge_weight_leaves_no_centre_of_a_quick_fit_unused():
    points, weights = np.random.default_rng(0).normal(size=(50_000, 3)), np.ones(50_000)
    weights[0] = 1e9

    assert min(fit(points, centers(8), weights, coreset=NONE, effort="quick").sizes) > 0


@pytest.mark.parametrize("objective", [{"power": 1}, {"objective": "max"}])
def test_a_distance_whose_square_underflows_proves_nothing(objective):
    bounds = fit(np.array([[0], [3e-158], [1]]), centers(2, **objective), coreset=NONE).bounds

    assert bounds.lower <= 1.5e-158
