"""How small the errors are, and whether the stated ones are honest."""

import numpy as np
import pytest

from corefit import Record
from corefit.client.conversion import record
from tests.naive import costs as naive
from workbench.awkward.adversary import worst_error
from workbench.awkward.flat_errors import worst_flat_error
from workbench.inputs import centers, fit, noisy_flats, photograph, ring_with_burrs, uneven_clusters

L1_CIRCLE = {"shape": "circle", "power": 1}
CASES = {
    "photograph": (photograph, centers(10)),
    "16-D clusters": (lambda: uneven_clusters(100_000, 16, 20), centers(20)),
    "ring": (lambda: ring_with_burrs(100_000), L1_CIRCLE),
    "L1 plane": (lambda: noisy_flats(50_000, 3, 2, 1), {"shape": "flats", "j": 2, "power": 1}),
    "lines": (lambda: noisy_flats(50_000, 3, 1, 3), {"shape": "flats", "j": 1, "k": 3}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_auto_has_a_third_of_the_error_of_sensitivity_sampling(name):
    make, problem = CASES[name]
    points = make()

    auto, sensitivity = (
        np.mean(
            [
                fit(
                    points, problem, coreset={"size": 1000, "method": method}, seed=seed
                ).coreset.error.value
                for seed in range(3)
            ]
        )
        for method in ("auto", "sensitivity")
    )

    assert 3 * auto <= sensitivity


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "sensitivity", "uniform"])
@pytest.mark.parametrize(
    ("name", "power"), [("photograph", 2), ("photograph", 1), ("16-D clusters", 2)]
)
def test_an_independent_search_finds_a_third_to_all_of_the_stated_error(name, power, method):
    points = CASES[name][0]()
    points = points[:: len(points) // 6000].astype(float)
    result = fit(points, centers(6, power=power), coreset={"size": 200, "method": method})

    rng = np.random.default_rng(0)
    found = naive.worst_centers_error(
        points, result.coreset, result.shape.centers, power, 36 if method == "auto" else 4, rng
    )

    assert result.coreset.error.value / 3 <= found <= result.coreset.error.value


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "sensitivity"])
@pytest.mark.parametrize("name", ["ring", "L1 plane", "lines"])
def test_a_random_walk_and_a_climb_find_a_third_to_all_of_the_stated_error(name, method):
    make, problem = CASES[name]
    points = make()[:4000]
    result = fit(points, problem, coreset={"size": 150, "method": method})

    shape, power = result.shape.model_dump(), problem.get("power", 2)
    rng, coreset = np.random.default_rng(0), record(result.coreset.model_dump(), Record)
    found = max(
        naive.worst_error(points, coreset, shape, power, 3600, rng),
        *(
            worst_error(points, np.ones(4000), coreset, [record(shape, Record)], power, rng)
            for _ in range(8)
        ),
    )

    assert result.coreset.error.value / 3 <= found <= result.coreset.error.value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "epsilon", "most"), [("photograph", 0.1, 600), ("ring", 0.02, 1200)]
)
def test_an_epsilon_takes_few_points(name, epsilon, most):
    make, problem = CASES[name]

    points = make()

    # One draw's size varies by a sixth, and with the processor's vector width.
    coresets = [
        fit(points, problem, coreset={"epsilon": epsilon}, seed=seed).coreset for seed in range(8)
    ]

    assert max(coreset.error.value for coreset in coresets) <= epsilon
    assert np.mean([len(coreset.points) for coreset in coresets]) <= most


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_fewer_points_than_centres_have_an_error_of_at_least_one(size):
    coreset = fit(uneven_clusters(5000, 2, 5), centers(5), coreset={"size": size}).coreset

    assert len(coreset.points) <= size
    assert coreset.error.value >= 1


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("k", "d", "target"),
    [
        (1, 2, {"epsilon": 0.01}),
        (1, 4, {"size": 600}),
        (4, 2, {"epsilon": 0.3}),
        (4, 5, {"size": 99}),
    ],
)
def test_proved_errors_for_max_hold_for_every_shape_tried(k, d, target):
    rng = np.random.default_rng(0)
    points = uneven_clusters(20_000, d, 4).astype(float)

    result = fit(points, centers(k, objective="max"), coreset=target)

    coreset = result.coreset
    assert (coreset.error.kind, coreset.error.scope) == ("proved", "every_shape")
    assert len(coreset.points) <= target.get("size", 5000)
    assert coreset.error.value <= target.get("epsilon", 0.7)
    found = naive.worst_error(points, coreset, result.shape.model_dump(), None, 600, rng)
    assert found <= coreset.error.value


@pytest.mark.slow
def test_a_large_ring_gets_a_small_hull_that_keeps_its_zone():
    points = ring_with_burrs(1_200_000)

    result = fit(points, {"shape": "circle", "objective": "max"})

    coreset, shape = result.coreset, result.shape.model_dump()
    assert len(coreset.points) <= 1000
    assert coreset.error.value <= 0.1
    assert naive.cost(coreset.points, None, shape, None) >= 0.9 * result.bounds.upper


def test_a_ball_in_high_dimension_keeps_only_its_optimum():
    points, problem = uneven_clusters(5000, 30, 3), centers(1, objective="max")

    result = fit(points, problem)

    assert (result.coreset.error.scope, result.coreset.error.kind) == ("optimum", "proved")
    own = fit(result.coreset.points, problem).bounds.upper
    assert own == pytest.approx(result.bounds.upper, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", [{}, {"size": 40}, {"size": 2}, {"size": 99, "method": "uniform"}]
)
@pytest.mark.parametrize(
    ("problem", "points"),
    [
        ({"shape": "circle"}, ring_with_burrs(10_000)),
        ({"shape": "circle"}, 1e6 + np.random.default_rng(0).random((5000, 2))),
        ({"shape": "flats", "j": 1}, noisy_flats(10_000, 3, 2, 1)),
        ({"shape": "flats", "j": 1}, noisy_flats(5000, 3, 2, 1, noise=0)),
    ],
    ids=["ring", "square", "cloud", "coplanar"],
)
def test_a_hull_is_small_and_its_proved_error_holds(problem, points, target):
    result = fit(points, problem | {"objective": "max"}, coreset=target)

    coreset, rng = result.coreset, np.random.default_rng(0)
    assert (coreset.error.kind, coreset.error.scope) == ("proved", "every_shape")
    assert len(coreset.points) <= target.get("size", 1500)
    found = naive.worst_error(points, coreset, result.shape.model_dump(), None, 600, rng)
    assert found <= coreset.error.value <= (1 if target else 0.1)


@pytest.mark.slow
def test_only_the_default_stops_short_of_its_epsilon():
    points = uneven_clusters(30_000, 64, 20, 0.3)

    default = fit(points, centers(20))
    asked = fit(points, centers(20), coreset={"epsilon": 0.1})

    assert 2 * len(default.coreset.points) <= len(asked.coreset.points)
    assert asked.coreset.error.value <= 0.1 < default.coreset.error.value
    assert ([own.code for own in default.warnings], asked.warnings) == (["epsilon_not_reached"], [])


@pytest.mark.slow
@pytest.mark.parametrize("tails", [30, 2.5])
def test_the_brief_audit_of_a_capped_coreset_holds_against_an_independent_search(tails):
    rng = np.random.default_rng(0)
    points = uneven_clusters(3500, 160, 30, 0.3) * rng.standard_t(tails, (3500, 1))

    result = fit(points, centers(30))

    coreset = record(result.coreset.model_dump(), Record)
    shapes = [record(result.shape.model_dump(), Record)]
    found = worst_error(points, np.ones(3500), coreset, shapes, 2, rng)
    assert len(coreset.points) <= 1500
    assert coreset.error.value / 4 <= found <= coreset.error.value


@pytest.mark.slow
@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("has_rare_direction", [False, True])
def test_a_wide_subspace_has_a_proved_error_that_a_flat_nearly_reaches(
    has_rare_direction, through_origin
):
    rng = np.random.default_rng(0)
    points = 3 + rng.normal(size=(70_000, 40)) * np.geomspace(5, 0.5, 40)
    points[:, -1] = points[:, :-1].sum(axis=1)  # as after a layer norm, one direction has no spread
    points[rng.integers(70_000, size=2), 5] += 3000 * has_rare_direction

    result = fit(points, {"shape": "flats", "j": 4, "through_origin": through_origin})

    coreset = result.coreset
    assert (coreset.error.kind, coreset.error.value <= 0.1) == ("proved", True)
    found = worst_flat_error(points, coreset, 4, through_origin)
    assert 0.9 * coreset.error.value <= found <= coreset.error.value
