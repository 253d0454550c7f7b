"""Input that is valid but probably not what was meant gets a warning, on every path."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import corefit
from corefit.engine.sparse.spectrum import Scatter


def fit_warnings(points, **options):
    result = corefit.fit(points, method="none", **options)
    return {warning.code: warning.detail for warning in result.warnings}


def make_one_hot_rows(row_count):
    rows = np.zeros((row_count, 600))
    rows[np.arange(row_count), np.arange(row_count) % 40] = 1
    return rows


def make_places(latitude=60, longitude=20):
    offsets = np.random.default_rng(0).normal(size=(40, 2))
    return pd.DataFrame(offsets + np.array([latitude, longitude]), columns=["lat", "lon"])


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (np.asarray, {"k": 2}),
        (np.asarray, {"k": 2, "metric": "cosine"}),
        (np.asarray, {"k": 2, "standardize": True}),
        (sparse.csr_array, {"k": 2}),
        (sparse.csr_array, {"k": 2, "metric": "cosine"}),
        (sparse.csr_array, {"j": 2}),
    ],
)
def test_a_fill_value_is_reported_on_every_path(convert, options):
    rows = make_one_hot_rows(200)
    rows[7, 99] = 1e20

    warnings = fit_warnings(convert(rows), **options)

    assert warnings["extreme_value"].startswith("row 7 has 1e+20 in column 99")


def test_a_disproved_sparse_bound_is_reported(monkeypatch):
    monkeypatch.setattr(Scatter, "least", lambda *_: 1e30)

    with pytest.warns(corefit.errors.BoundDisproved):
        warnings = fit_warnings(sparse.csr_array(make_one_hot_rows(200)), k=2)

    assert '"spectrum"' in warnings["bound_disproved"]


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_dominant_identifier_is_to_be_left_out_and_a_measurement_standardized(is_sorted):
    rng = np.random.default_rng(0)
    codes = rng.choice(900_000, 200, replace=False) + 100_000
    points = rng.normal(size=(200, 3))

    points[:, 1] = np.sort(codes) if is_sorted else codes
    identifier_advice = fit_warnings(points, k=2)["dominant_column"]
    points[:, 1] = np.round(rng.lognormal(12, 1, 200))
    income_advice = fit_warnings(points, k=2)["dominant_column"]

    assert "`ignore_columns`" in identifier_advice
    assert "standardize" not in identifier_advice
    assert "`standardize`" in income_advice


def test_places_beside_another_column_name_the_metric_and_the_columns():
    places = make_places().assign(elevation=np.linspace(0, 1, 40))

    detail = fit_warnings(places, k=2)["metric_inferred"]

    assert '"great_circle"' in detail
    assert "`columns`" in detail
    assert fit_warnings(places, k=2, metric="euclidean") == {}


def test_names_that_choose_great_circle_for_values_around_zero_are_reported():
    accelerations = make_places(0, 0).add_suffix("_accel")

    assert '"euclidean"' in fit_warnings(accelerations, k=2)["metric_inferred"]
    assert fit_warnings(accelerations, k=2, metric="great_circle") == {}
    assert fit_warnings(make_places().add_prefix("pickup_"), k=2) == {}


def test_a_merge_or_a_stream_with_a_stated_metric_is_not_questioned():
    accelerations = make_places(0, 0)
    coreset = corefit.fit(accelerations, k=2, metric="euclidean").coreset

    assert corefit.fit(coresets=[coreset, coreset], k=2).warnings == []
    assert corefit.Stream(k=2, metric="euclidean").add(accelerations).fit().warnings == []


def test_sparse_weights_that_are_also_a_coordinate_are_reported():
    rows = make_one_hot_rows(200)
    rows[:, 77] = np.linspace(1, 2, 200)

    warnings = fit_warnings(sparse.csr_array(rows), k=2, weights=rows[:, 77])

    assert warnings["weights_as_coordinate"].startswith("column 77")


def test_places_at_zero_are_counted():
    places = make_places()
    places.iloc[[4, 9, 30]] = 0

    assert fit_warnings(places, k=2)["zero_rows"].startswith("3 rows are exactly 0, 0,")


def test_depth_pixels_at_the_origin_are_counted_but_a_lattice_is_not():
    points = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 1, 0.01] + [0, 0, 2]
    points[[5, 6]] = 0
    lattice = np.tile(np.indices((3, 3, 2)).reshape(3, -1).T, (2, 1))

    assert fit_warnings(points, j=2)["zero_rows"].startswith("2 rows are exactly 0, 0, 0,")
    assert fit_warnings(lattice, j=2) == {}


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_weights_that_are_also_a_coordinate_name_weight_column(scale):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=["a", "b", "population"])

    detail = fit_warnings(frame, k=2, weights=scale * frame.population)["weights_as_coordinate"]

    assert '"population"' in detail
    assert "`weight_column`" in detail
    assert fit_warnings(frame, k=2, weight_column="population") == {}
