import json
from functools import cache

import numpy as np
import pytest

from corefit.errors import InvalidInput
from tests.naive import centers as naive
from tests.shared_data import SHARED_DATA, needs_shared_data
from workbench.inputs import centers, fit, uneven_clusters

OBJECTIVES = {"kmeans": {}, "kmedian": {"power": 1}, "kcenter": {"objective": "max"}}
NO_CORESET = {"method": "none"}
every_objective = pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)


@cache
def load(path):
    return np.loadtxt(SHARED_DATA / "clustering" / path, delimiter=",")


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize(
    ("name", "within"), [("kmeans", 0.01), ("kmedian", 0.01), ("kcenter", 0.05)]
)
def test_default_fits_reach_the_reference_values(name, within):
    files = [SHARED_DATA / "clustering" / f"{kind}.json" for kind in ("expected", "computed")]
    entries = [e for file in files for e in json.loads(file.read_text()) if e["objective"] == name]
    reached = []

    for entry in entries:
        problem = centers(entry["k"], **OBJECTIVES[name])
        bounds = fit(load(entry["path"]), problem, coreset=NO_CORESET).bounds
        assert 0 < bounds.lower <= entry["value"] * (1 + entry.get("tolerance", 1e-9)), entry
        reached.append(bounds.upper <= entry["value"] * (1 + within))

    assert np.mean(reached) >= 0.95


@pytest.mark.parametrize(
    ("points", "k", "cost"), [([[0, 0], [1, 0], [9, 9]], 2, 0.5), ([0, 1, 2, 9, 11, 30], 3, 4)]
)
def test_a_handful_of_points_is_proved_optimal(points, k, cost):
    bounds = fit(points, centers(k)).bounds

    assert (bounds.upper, bounds.gap) == (cost, 0)
    assert cost * (1 - 1e-12) <= bounds.lower <= cost


def test_seeding_minds_the_weights():
    points = [[0, 0], [0, 1], [6, 0], [6, 1], [300, 0], [300, 1]]

    result = fit(points, centers(2), [1e6] * 4 + [1e-6] * 2)

    assert result.bounds.upper == pytest.approx(1000000.1728725, 1e-9)
    np.testing.assert_allclose(sorted(result.shape.centers), [[0, 0.5], [6, 0.5]], atol=1e-6)


@pytest.mark.parametrize("factor", [1, 10, 1e30])
def test_the_cost_is_in_the_callers_weights(factor):
    weights = factor * np.array([100, 200, 300, 600])

    result = fit([[0, 0], [0, 3], [20, 0], [20, 6]], centers(2), weights)

    assert result.bounds.upper == pytest.approx(7800 * factor, 1e-9)


@pytest.mark.quick_cases(5)
@every_objective
@pytest.mark.parametrize("copies", [1, 4000])
def test_fewer_distinct_points_than_k_cost_nothing_and_say_so(objective, copies):
    points = np.repeat([[1.1, 1], [4, 5.3], [-2, 7]], np.array([5, 4, 3]) * copies, axis=0)

    result = fit(points, centers(5, **objective))

    assert (result.bounds.lower, result.bounds.upper, result.bounds.gap) == (0, 0, 0)
    assert sorted(result.sizes) == [0, 0, 3 * copies, 4 * copies, 5 * copies]
    assert [warning.code for warning in result.warnings] == ["unused_parts"]
    assert len(result.coreset.points) <= 200


@every_objective
def test_one_point_is_its_own_answer(objective):
    result = fit([[3, 4]], centers(1, **objective))

    assert (result.shape.centers, result.bounds.upper) == ([[3, 4]], 0)


def test_clusters_far_from_the_origin_are_told_apart():
    points = 1e9 + np.array([[x, y] for x in (0, 1, 8, 9) for y in (0, 1)])

    result = fit(points, centers(2), include=["labels"])

    assert result.bounds.upper == pytest.approx(4, 1e-9)
    assert result.labels in ([0] * 4 + [1] * 4, [1] * 4 + [0] * 4)


def test_a_rare_far_cluster_gets_a_centre_and_stays_in_the_coreset():
    rng = np.random.default_rng(0)
    points = np.vstack(
        [rng.normal(size=(200000, 2)), rng.normal(size=(3, 2)) + np.array([5000, 0])]
    )

    result = fit(points, centers(2), coreset={"size": 500})

    assert result.bounds.upper == pytest.approx(401114.17974116956, 1e-9)
    assert result.coreset.indices[-3:] == [200000, 200001, 200002]


def test_one_mean_is_exact_on_the_scale_of_the_whole_input():
    result = fit(np.random.default_rng(0).uniform(size=(50000, 4)), centers(1))

    assert result.bounds.upper == pytest.approx(16620.14620849371, 1e-9)
    assert result.bounds.gap == 0
    assert sum(result.coreset.weights) == pytest.approx(50000)


@pytest.mark.parametrize("power", [1, 1.5, 4])
@pytest.mark.parametrize("n", [7, 60_000])
def test_one_centre_is_proved_near_the_optimum(power, n):
    points = uneven_clusters(n, 3, 3)

    assert fit(points, centers(1, power=power), coreset=NO_CORESET).bounds.gap <= 1e-3


def test_a_median_on_an_input_point_is_found_exactly():
    result = fit([[0, 0], [10, 0], [0, 10]], centers(1, power=1), [1.5, 1, 1])

    assert (result.shape.centers, result.bounds.upper, result.bounds.gap) == ([[0, 0]], 20, 0)


@pytest.mark.parametrize(
    ("points", "center", "radius"),
    [
        ([[-3, 2], [7, 2], [1, 2.25]], [2, 2], 5),
        ([[3105, 820]] * 3 + [[3097, 824], [3100, 821], [3097, 816]] * 2, [3100, 820], 5),
        ([[113, 50], [95, 62], [95, 38], [101, 52]], [100, 50], 13),
    ],
    ids=["obtuse triangle", "repeated points", "radius, not its square"],
)
def test_known_enclosing_balls(points, center, radius):
    result = fit(points, centers(1, objective="max"))

    np.testing.assert_allclose(result.shape.centers, [center], atol=1e-9)
    assert result.bounds.upper == pytest.approx(radius, abs=1e-9)


@pytest.mark.parametrize("d", [2, 3, 32, 200])
def test_a_large_ball_is_exact_and_its_witness_checks_out(d):
    points = np.random.default_rng(d).normal(size=(300_000 // d, d)) + 1e6

    bounds = fit(points, centers(1, objective="max"), coreset=NO_CORESET).bounds

    assert bounds.gap == 0
    assert len(bounds.witness) <= d + 1
    if d <= 3:
        assert naive.ball_radius(points[bounds.witness]) >= bounds.lower


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("kind", ["sphere", "sorted", "skewed", "corners"])
def test_a_large_ball_reaches_every_point_of_positive_weight(kind, offset):
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(90_000, 3))
    points = (
        offset
        + {
            "sphere": cloud / np.linalg.norm(cloud, axis=1, keepdims=True),
            "sorted": np.sort(cloud, axis=0),
            "skewed": np.exp(2 * cloud),
            "corners": np.sign(cloud),
        }[kind]
    )
    weights = 1.0 * (np.arange(90_000) % 7 > 0) * (np.arange(90_000) < 60_000)
    points[weights == 0] += 1e4

    result = fit(points, centers(1, objective="max"), weights, coreset=NO_CORESET)

    farthest = np.linalg.norm(points[weights > 0] - result.shape.centers, axis=1).max()
    assert result.bounds.upper == pytest.approx(farthest, 1e-12)
    assert result.bounds.gap == 0


def test_one_column_with_all_the_variance_is_a_warning():
    points = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1000, 1]

    (warning,) = fit(points, centers(3), coreset=NO_CORESET).warnings

    assert (warning.code, warning.detail[:8]) == ("dominant_column", "column 1")


@pytest.mark.parametrize(("scale", "power"), [(1e200, 1), (1e100, 4), (1, 1000)])
def test_a_cost_beyond_float64_is_refused(scale, power):
    with pytest.raises(InvalidInput):
        fit(np.eye(3) * scale, centers(2, power=power))


def test_an_unreached_gap_is_a_warning_and_time_only_helps():
    points = np.random.default_rng(0).normal(size=(3000, 12))

    quick = fit(points, centers(8), coreset=NO_CORESET)
    longer = fit(points, centers(8), coreset=NO_CORESET, max_gap=1e-6, time_limit=0.3)

    assert [warning.code for warning in longer.warnings] == ["gap_not_reached"]
    assert quick.bounds.lower <= longer.bounds.lower <= longer.bounds.upper <= quick.bounds.upper
