"""Metrics, standardized columns, starting shapes and sweeps."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import normalize, scale

import corefit
from workbench.awkward.metrics import convert_to_degrees
from workbench.inputs import noisy_flats, uneven_clusters

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
RNG = np.random.default_rng(0)
TOWNS = np.array([[-17, 180], [69, 19], [40, -74], [85, 0]])[RNG.integers(4, size=6000)]
PLACES = TOWNS + RNG.normal(0, 1, (6000, 2))
PLACES[:, 1] = (PLACES[:, 1] + 180) % 360 - 180
PEOPLE = RNG.pareto(2, 6000)
OBJECTIVES = [{"power": 1}, {"power": 2}, {"objective": "max"}]


def km(points, centers):
    return 6371.0088 * haversine_distances(np.radians(points), np.radians(centers)).min(axis=1)


def total(distances, weights, objective):
    return weights @ distances ** objective["power"] if "power" in objective else distances.max()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_named_places_are_clustered_in_km_across_the_date_line(objective):
    frame = pd.DataFrame({"Longitude": PLACES[:, 1], "pickup_lat": PLACES[:, 0]})

    result = corefit.fit(frame, {"k": 4} | objective, weights=PEOPLE, size=500)

    centers, coreset = result.shape.centers[:, ::-1], result.coreset
    assert result.problem.metric == "great_circle"
    assert result.bounds.upper == pytest.approx(total(km(PLACES, centers), PEOPLE, objective), 1e-9)
    assert (
        0
        < result.bounds.lower
        <= result.bounds.upper
        <= total(km(PLACES, TOWNS[:99]), PEOPLE, objective)
    )
    np.testing.assert_array_equal(coreset.points, frame.to_numpy()[coreset.indices])
    assert corefit.evaluate(frame.iloc[:, ::-1], fit=result, weights=PEOPLE).cost == pytest.approx(
        result.bounds.upper
    )
    for shape in (centers, centers + 1, PLACES[:4]):
        own = total(km(coreset.points[:, ::-1], shape), coreset.weights, objective)
        assert abs(own / total(km(PLACES, shape), PEOPLE, objective) - 1) <= coreset.error.value


def test_a_result_without_a_metric_is_still_planar():
    frame = pd.DataFrame(PLACES, columns=["lat", "lon"])
    result = corefit.fit(frame, k=4, metric="euclidean", method="none")
    del result.problem["metric"]

    assert corefit.evaluate(frame, fit=result).cost == pytest.approx(result.bounds.upper)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_cosine_ignores_length_and_keeps_centres_at_length_one(objective):
    points = uneven_clusters(5000, 12, 5, 1.5).astype(float)

    result = corefit.fit(
        points * 10 ** RNG.uniform(-3, 3, (5000, 1)), {"k": 5} | objective, metric="cosine"
    )

    unit, ones = normalize(points), np.ones(5000)
    assert np.linalg.norm(result.shape.centers, axis=1) == pytest.approx(1)
    assert result.bounds.upper == pytest.approx(
        total(cdist(unit, result.shape.centers).min(axis=1), ones, objective), 1e-9
    )
    free = normalize(corefit.fit(unit, {"k": 5} | objective, method="none").shape.centers)
    assert (
        0
        < result.bounds.lower
        <= result.bounds.upper
        <= 1.001 * total(cdist(unit, free).min(axis=1), ones, objective)
    )


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cosine", "great_circle"])
def test_streams_and_merges_keep_their_metric(metric):
    problem = {"k": 4, "metric": metric}
    stream = corefit.Stream(problem, size=400)
    parts = [corefit.fit(half, problem, size=400).coreset for half in np.split(PLACES, 2)]

    streamed = pickle.loads(pickle.dumps(stream.add(PLACES[:3000]))).add(PLACES[3000:]).fit()

    best = corefit.fit(PLACES, problem, method="none").bounds.upper
    for result in (streamed, corefit.fit(coresets=parts, k=4)):
        cost = corefit.evaluate(PLACES, fit=result).cost
        assert result.bounds.lower <= cost <= min(result.bounds.upper, 1.02 * best)
    with pytest.raises(corefit.InvalidInput, match="cannot be streamed"):
        corefit.Stream(problem, objective="max")


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([[120, 30], [1, 2]], {"metric": "great_circle"}, "latitude in column 0 reaches 120"),
        (np.eye(3), {"metric": "great_circle"}, "not 3 columns"),
        ([[1, 2], [0, 0]], {"metric": "cosine"}, "row 1 has length 0"),
        (np.eye(3), {"include": ["coordinates"]}, "for one flat"),
        (np.eye(3), {"init": np.eye(3)}, "k is 1"),
    ],
)
def test_what_has_no_meaning_is_refused(points, options, cause):
    with pytest.raises(corefit.InvalidInput, match=cause):
        corefit.fit(points, k=1, **options)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("problem", [{"k": 3}, {"j": 2}, {"k": 3, "objective": "max"}])
def test_standardized_costs_do_not_depend_on_units(problem):
    points = uneven_clusters(4000, 4, 3).astype(float)
    given = np.column_stack([points * [1e6, 1, 1e-4, 3] + [0, 2000, 0, 0], np.full(4000, 7)])

    result = corefit.fit(given, problem, standardize=True)

    plain = corefit.fit(scale(given), problem, method="none")
    assert result.bounds.upper == pytest.approx(plain.bounds.upper, rel=1e-3)
    np.testing.assert_array_equal(result.coreset.points, given[result.coreset.indices])
    halves = [corefit.evaluate(half, fit=result.to_json()).cost for half in np.split(given, 2)]
    assert (max if "objective" in problem else sum)(halves) == pytest.approx(result.bounds.upper)
    if problem == {"k": 3}:
        np.testing.assert_allclose(
            result.shape.centers, plain.shape.centers * given.std(axis=0) + given.mean(axis=0), 1e-3
        )


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"power": 1},
        {"objective": "max"},
        {"cutoff": 9},
        {"metric": "cosine"},
        {"time_limit": 0.3},
    ],
)
def test_each_part_grows_from_its_own_start(options):
    # The directions are far apart too, so that the planted labels are right under the cosine.
    planted = 30 * np.r_[np.eye(3), -np.eye(3)] + RNG.normal(size=(6, 3))
    points = planted[np.arange(3000) % 6] + RNG.normal(size=(3000, 3))
    start = {"type": "centers", "centers": planted + 0.5}

    result = corefit.fit(points, k=6, init=start, include=["labels"], **options)

    assert np.mean(result.labels == np.arange(3000) % 6) > 0.98
    assert (
        0
        < result.bounds.lower
        <= result.bounds.upper
        < corefit.evaluate(points, problem=result.problem, shape=start).cost
    )


def test_centres_come_in_one_order_for_every_seed():
    grid = 10.0 * np.array([[x, y] for x in range(3) for y in range(3)])
    points = grid[np.arange(9000) % 9] + RNG.normal(size=(9000, 2))

    shapes = [corefit.fit(points, k=9, seed=seed, method="none").shape.centers for seed in range(5)]

    np.testing.assert_allclose(shapes, [shapes[0]] * 5, atol=0.05)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("options", [{}, {"method": "none"}, {"objective": "max"}, {"cutoff": 30}])
def test_a_sweep_shows_the_planted_k(tmp_path, options):
    points = 30 * np.eye(4)[np.arange(20_000) % 4] + RNG.normal(size=(20_000, 4))

    result = corefit.fit(points, k=7, sweep=True, save={"plot.svg": tmp_path / "a.svg"}, **options)

    steps = result.sweep
    assert [step.k for step in steps] == list(range(1, 8))
    assert (steps[0].silhouette, steps[-1].upper) == (None, result.bounds.upper)
    assert max(steps[1:], key=lambda step: step.silhouette).k == 4
    assert steps[3].silhouette == pytest.approx(
        silhouette_score(points[:2000], np.arange(2000) % 4), abs=0.02
    )
    for step in steps[:5]:
        best = corefit.fit(points, result.problem, k=step.k, method="none").bounds.upper
        assert step.lower <= best
        assert step.upper <= 1.1 * best
    assert "silhouette" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("factor", [1.0, 1e-40])
def test_coordinates_and_variances_are_those_of_the_returned_basis(tmp_path, factor):
    points = factor * noisy_flats(3000, 6, 2, 1)

    result = corefit.fit(
        points, j=2, include=["coordinates"], save={"rows.csv": tmp_path / "a.csv"}
    )

    (flat,) = result.shape.flats
    np.testing.assert_allclose(result.coordinates, (points - flat.point) @ flat.basis.T, 1e-9)
    np.testing.assert_allclose(result.variances, result.coordinates.var(axis=0))
    assert (tmp_path / "a.csv").read_text().startswith("index,coordinate_0,coordinate_1")
    found = corefit.evaluate(points[:5], fit=result, include=["coordinates"])
    np.testing.assert_allclose(found.coordinates, result.coordinates[:5])


def test_a_notebook_shows_a_table_and_a_picture_and_names_stay_text():
    frame = pd.DataFrame(PLACES, columns=["<script>", "b"])

    html = corefit.fit(frame, k=3)._repr_html_()

    assert all(part in html for part in ("lower bound", "<img", "&lt;script&gt;"))
    assert corefit.Record(id="a")._repr_html_() is None


@pytest.mark.slow
def test_strays_beyond_the_cutoff_do_not_hide_the_planted_k():
    rng = np.random.default_rng(0)
    blobs = np.repeat([[0.0, 0], [10, 0], [0, 10]], 500, 0) + rng.normal(0, 0.4, (1500, 2))

    result = corefit.fit(np.r_[blobs, rng.uniform(-500, 500, (30, 2))], k=5, cutoff=2, sweep=True)

    assert max(result.sweep[1:], key=lambda step: step.silhouette).k == 3


@pytest.mark.parametrize("effort", ["normal", "quick"])
def test_one_center_for_places_all_over_the_world_is_optimal(effort):
    unit = normalize(np.random.default_rng(0).normal(size=(30, 3)))
    # The optimal cap's boundary passes through three of the points.
    first, second, third = unit[np.array(list(combinations(range(30), 3))).T]
    normals = normalize(np.cross(second - first, third - first))
    optimum = 6371.0088 * np.arccos((np.vstack([normals, -normals]) @ unit.T).min(axis=1).max())

    result = corefit.fit(
        convert_to_degrees(unit), k=1, metric="great_circle", objective="max", effort=effort
    )

    assert result.bounds.upper == pytest.approx(optimum, rel=1e-8)


@pytest.mark.parametrize("d", [2, 4, 8])
def test_one_cosine_center_under_max_is_opposite_the_largest_gap(d):
    unit = normalize(np.random.default_rng(0).normal(size=(3000, d)))
    unit = unit[unit[:, 0] > -0.2]

    result = corefit.fit(unit, k=1, metric="cosine", objective="max", method="none")

    assert result.bounds.upper <= np.sqrt(2 + 2 * 0.2)
