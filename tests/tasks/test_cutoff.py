"""Sums with a cutoff."""

import numpy as np
import pytest

import corefit
from tests.naive import costs as naive
from tests.shared_data import SHARED_DATA, needs_shared_data
from workbench.inputs import in_clutter, noisy_flats, uneven_clusters
from workbench.service import HANG_TIMEOUT_SECONDS

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")


def cut_cost(points, weights, shape, cutoff, power):
    distances = naive.distances(np.asarray(points, float), shape).min(axis=1)
    return np.sum((1 if weights is None else weights) * np.minimum(distances, cutoff) ** power)


def with_strays(points, share, reach):
    rng = np.random.default_rng(0)
    return np.vstack(
        [points, rng.uniform(-reach, reach, (int(share * len(points)), points.shape[1]))]
    )


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "share"), [("circle", 0.7), ("sphere", 0.7), ("cylinder", 0.7), ("cone", 0.4)]
)
def test_a_surface_is_found_in_clutter(shape, share, seed):
    points, is_on = in_clutter(shape, 3000, share, seed)

    result = corefit.fit(points, shape=shape, cutoff=0.01, method="none", include=["labels"])

    assert np.mean(result.labels[is_on] == 0) > 0.99
    assert result.outliers == np.sum(result.labels == -1) == 3000 - result.sizes[0]


CASES = {
    "centres": ({"k": 4}, 4.0, uneven_clusters(3000, 2, 4, 20), 200),
    "medians in 12-D": ({"k": 5, "power": 1}, 7.0, uneven_clusters(3000, 12, 5), 300),
    "plane": ({"j": 2}, 0.3, noisy_flats(3000, 3, 2, 1), 10),
    "two lines": ({"j": 1, "k": 2, "power": 1}, 0.3, noisy_flats(3000, 2, 1, 2), 10),
    "subspace": (
        {"j": 1, "through_origin": True},
        0.3,
        np.outer(np.arange(3000) / 300, [1, 2, 2]),
        9,
    ),
    "circle": ({"shape": "circle"}, 0.02, in_clutter("circle", 3000, 0, 0)[0], 3),
    "cylinder": ({"shape": "cylinder", "power": 1}, 0.02, in_clutter("cylinder", 3000, 0, 0)[0], 3),
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", CASES)
def test_strays_pull_nothing_and_every_claim_holds(name):
    problem, cutoff, clean, reach = CASES[name]
    points, power = with_strays(clean, 0.3, reach), problem.get("power", 2)

    result = corefit.fit(points, problem, cutoff=cutoff, size=600, include=["labels", "distances"])

    bounds, coreset = result.bounds, result.coreset
    planted = corefit.fit(clean, problem, method="none").shape
    assert bounds.upper == pytest.approx(cut_cost(points, None, result.shape, cutoff, power), 1e-9)
    assert (
        0 < bounds.lower <= bounds.upper <= 1.001 * cut_cost(points, None, planted, cutoff, power)
    )
    np.testing.assert_array_equal(result.labels == -1, result.distances > cutoff)
    assert corefit.evaluate(points, fit=result).outliers == result.outliers
    for shape in (planted, result.shape, corefit.fit(points, problem, method="none").shape):
        own = cut_cost(coreset.points, coreset.weights, shape, cutoff, power)
        assert abs(own / cut_cost(points, None, shape, cutoff, power) - 1) <= coreset.error.value


@pytest.mark.parametrize("name", ["centres", "plane"])
def test_more_time_proves_most_of_the_cost(name):
    problem, cutoff, clean, reach = CASES[name]

    result = corefit.fit(
        with_strays(clean, 0.3, reach),
        problem,
        cutoff=cutoff,
        max_gap=0.1,
        time_limit=HANG_TIMEOUT_SECONDS,
        method="none",
    )

    assert result.bounds.gap <= 0.1


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_a_point_at_the_cutoff_is_no_outlier_at_any_scale(scale):
    points, shape = scale * np.array([[0.0], [1], [2], [3]]), {"type": "centers", "centers": [[0]]}

    found = corefit.evaluate(
        points,
        problem={"shape": "centers", "k": 1, "cutoff": 2 * scale},
        shape=shape,
        include=["labels"],
    )

    assert (found.labels.tolist(), found.outliers, found.sizes.tolist()) == ([0, 0, 0, -1], 1, [3])
    assert found.cost == pytest.approx(9 * scale**2)


@pytest.mark.slow
def test_a_fill_value_is_only_one_more_outlier():
    points, is_on = in_clutter("circle", 2000, 0.3, 0)

    result = corefit.fit(np.r_[points, [[1e20, 0]]], shape="circle", cutoff=0.01)

    assert result.sizes[0] >= is_on.sum()
    assert result.bounds.gap > 0.1


@pytest.mark.slow
def test_a_stream_keeps_the_cutoff():
    points, is_on = in_clutter("circle", 20_000, 0.5, 0)
    stream = corefit.Stream(shape="circle", cutoff=0.01, size=1500)
    for batch in np.split(points, 4):
        stream.add(batch)

    result = stream.fit()

    assert corefit.evaluate(points[is_on], fit=result).outliers < 0.01 * is_on.sum()
    assert result.bounds.lower <= corefit.evaluate(points, fit=result).cost <= result.bounds.upper


@pytest.mark.slow
@needs_shared_data
def test_the_table_is_found_under_the_mug():
    result = corefit.fit(
        SHARED_DATA / "scans/table_scene_mug_stereo_textured.pcd", j=2, cutoff=0.01
    )

    normal = np.cross(*result.shape.flats[0].basis)
    assert abs(normal @ [0.016186382, -0.837701250, -0.545888832]) == pytest.approx(1, abs=1e-8)
    assert result.sizes[0] == pytest.approx(123_728, abs=5)


@pytest.mark.parametrize(
    "metric", ["euclidean", pytest.param("great_circle", marks=pytest.mark.slow)]
)
def test_centers_on_overweighted_points_stay_within_the_measured_error(metric):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 80, (5000, 2))
    weights = rng.lognormal(0, 2, 5000)
    cutoff = 0.3 if metric == "euclidean" else 20

    result = corefit.fit(points, weights=weights, k=40, cutoff=cutoff, metric=metric, size=500)

    coreset = result.coreset
    centers = coreset.points[np.argsort(weights[coreset.indices] - coreset.weights)[:40]]
    shape = {"problem": result.problem, "shape": {"type": "centers", "centers": centers}}
    coreset_cost = corefit.evaluate(coreset.points, weights=coreset.weights, **shape).cost
    ratio = coreset_cost / corefit.evaluate(points, weights=weights, **shape).cost
    assert 0.05 < 1 - ratio <= coreset.error.value < 0.4


@pytest.mark.slow
def test_rare_groups_beyond_a_wide_cutoff_get_their_own_centers():
    rng = np.random.default_rng(0)
    centers = 300 * rng.normal(size=(5, 3))
    offsets = rng.normal(size=(40_000, 3))
    points = offsets + centers[np.r_[np.repeat([1, 2, 3, 4], 3), np.zeros(39_988, int)]]

    result = corefit.fit(rng.permutation(points), k=5, cutoff=150, method="none")

    assert result.bounds.upper <= np.square(offsets).sum()
