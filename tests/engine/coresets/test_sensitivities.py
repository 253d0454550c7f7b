"""The hard instances of Xiao's thesis, and sensitivities against shapes that come near them."""

import numpy as np
import pytest

from tests.naive import costs as naive
from workbench.inputs import centers, fit, noisy_flats

both_methods = pytest.mark.parametrize("method", ["sensitivity", "peeling"])


def sensitivities(points, problem, method, weights=None):
    options = {"coreset": {"size": 50, "method": method}, "include": ["sensitivities"]}
    result = fit(points, problem, weights, **options)
    assert sum(result.sensitivities) == pytest.approx(result.coreset.sensitivity.total)
    return np.array(result.sensitivities), result.coreset.sensitivity


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "size", "least", "most"),
    [("auto", 1000, 0, 0.05), ("peeling", 5000, 0, 0.2), ("uniform", 1000, 0.3, np.inf)],
)
def test_theorem_19_needs_every_group_of_points(method, size, least, most):
    places = np.repeat(2.0 ** np.arange(11), 3 ** np.arange(10, -1, -1))
    points = places[:, None] * [1, 0] + 1e-3 * np.random.default_rng(0).normal(
        size=(len(places), 2)
    )
    circles = [{"type": "circle", "center": [0, 2**i], "radius": 2**i} for i in range(11)]

    options = {"size": size, "method": method}
    coreset = fit(points, {"shape": "circle", "power": 1}, coreset=options).coreset

    error = max(
        abs(
            naive.cost(coreset.points, coreset.weights, own, 1) / naive.cost(points, None, own, 1)
            - 1
        )
        for own in circles
    )
    assert least <= error <= min(most, coreset.error.value)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("method", ["auto", "sensitivity", "peeling"])
@pytest.mark.parametrize("n", [12, 40, 100])
def test_theorem_11_gives_point_i_more_than_one_over_two_plus_i(method, n):
    i = np.arange(1, n + 1)
    points = 2.0 ** (1 - i)[:, None] * [1, 0]

    found, _ = sensitivities(points, {"shape": "flats", "j": 1, "k": 2, "power": 1}, method)

    assert (found >= 1 / (2 + i)).all()


@both_methods
def test_a_lone_far_point_has_sensitivity_one(method):
    found, total = sensitivities(np.r_[np.zeros(999), 1], centers(1, power=1), method)

    assert (found[-1], total.kind) == (1, "proved")
    assert (found[:-1] >= 1 / 999).all()


@pytest.mark.quick_cases(3)
@both_methods
@pytest.mark.parametrize("problem", [centers(2), {"shape": "flats", "j": 1}, {"shape": "circle"}])
def test_one_heavy_point_does_not_hide_the_light_ones(method, problem):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(300, 2)), np.r_[1e6, np.ones(299)]

    found, _ = sensitivities(points, problem, method, weights)

    assert found[0] >= 1e6 / (1e6 + 299)  # its share for a distant shape
    for x, y in points[0] + rng.normal(size=(20, 2)):
        through_the_heavy_point = {
            "centers": {"centers": [points[0], [x, y]]},
            "flats": {"flats": [{"point": points[0], "basis": [[x, y]]}]},
            "circle": {"center": [x, y], "radius": np.hypot(*(points[0] - [x, y]))},
        }[problem["shape"]] | {"type": problem["shape"]}
        costs = weights * naive.distances(points, through_the_heavy_point).min(axis=1) ** 2
        assert (costs / costs.sum() <= found).all()


@pytest.mark.quick_cases(3)
@both_methods
@pytest.mark.parametrize("power", [0.5, 1, 2, 3, 5])
@pytest.mark.parametrize("problem", [centers(1), centers(3), {"shape": "flats", "j": 1}])
def test_no_shape_gives_a_point_more_than_its_proved_share(method, power, problem):
    rng = np.random.default_rng(0)
    points, weights = noisy_flats(600, 2, 1, 1, noise=0.3), rng.choice([0, 1, 1, 1, 9.0], 600)
    points[500:] = points[400:500]
    shape = fit(points, problem, weights).shape.model_dump()

    found, total = sensitivities(points, problem | {"power": power}, method, weights)

    assert total.kind == "proved" or method == "sensitivity" or problem["shape"] == "flats"
    for scale in np.geomspace(0.01, 100, 100):
        tried = naive.shaken(shape, scale, rng)
        costs = weights * naive.distances(points, tried).min(axis=1) ** power
        assert (costs / costs.sum() <= found).all()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 2, 5), (5000, 10, 3), (1000, 1, 1)])
def test_peeling_for_k_median_totals_within_twice_the_thesis(n, d, k):
    points = np.random.default_rng(0).normal(size=(n, d))

    _, total = sensitivities(points, centers(k, power=1), "peeling")

    assert total.kind == "proved"
    assert total.total <= 2 * 3 * (k + 1) * np.log(n)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("method", ["auto", "sensitivity", "peeling"])
def test_figure_3_2_keeps_the_far_point_with_a_weight_near_one(method):
    points = np.vstack([np.random.default_rng(0).normal(size=(5000, 2)), [1e4, 0]])

    coreset = fit(points, centers(1, power=1), coreset={"size": 2000, "method": method}).coreset

    assert coreset.indices[-1] == 5000
    assert coreset.weights[-1] == pytest.approx(1, abs=0.35)
