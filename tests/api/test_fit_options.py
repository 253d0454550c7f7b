"""Sparse input, metrics and the other options of a fit, through the service."""

import numpy as np
import pandas as pd
import pytest

import corefit
from tests.serving import PATIENT, ok, problem
from workbench.inputs import documents, noisy_flats

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")


@pytest.mark.slow
def test_a_sparse_dataset_is_stored_fitted_drawn_and_evaluated(client, http):
    matrix, weights = documents(2000, 200_000, 4), np.arange(2000.0)
    dataset = client.upload(matrix, weights=weights)

    result = client.fit(dataset=dataset, k=2, size=100)

    local = corefit.fit(matrix, weights=weights, k=2, size=100)
    assert (dataset.n, dataset.d, result.bounds) == (2000, 200_000, local.bounds)
    assert (result.coreset.points != matrix[result.coreset.indices]).nnz == 0
    assert client.download(result, "plot.svg").startswith(b"<")
    found = client.evaluate(matrix, weights=weights, fit=result.job_id)
    assert found.cost == pytest.approx(result.bounds.upper)
    coreset = ok(http.get(f"/v1/jobs/{result.job_id}"))["result"]["coreset"]
    assert set(coreset["points"]) == {"shape", "indptr", "indices", "data"}
    merged = http.post("/v1/fits", json={"coresets": [coreset]}, headers=PATIENT)
    assert "sparse" in problem(merged, 422)["detail"]
    with pytest.raises(corefit.InvalidInput, match="sparse"):
        client.add_points(client.create_stream(k=2), dataset=dataset)
    with pytest.raises(corefit.InvalidInput, match="sparse"):
        client.inspect(dataset=client.upload(matrix), tolerance=1)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"cutoff": 300}])
def test_a_job_remembers_its_space_for_evaluations_and_pictures(client, options):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 3, (900, 2)), columns=["lon", "lat"])

    result = client.fit(frame, k=3, sweep=True, **options)

    assert result.problem.metric == ("euclidean" if "standardize" in options else "great_circle")
    found = client.evaluate(frame[["lat", "lon"]], fit=result.job_id)
    assert found.cost == pytest.approx(result.bounds.upper)
    assert found.get("outliers") == result.get("outliers")
    assert b"silhouette" in client.download(result, "plot.svg")
    assert "<img" in result._repr_html_()


@pytest.mark.slow
def test_a_stream_of_named_places_is_in_km(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 3, (900, 2)), columns=["lon", "lat"])
    stream = client.create_stream(k=2, size=500)
    client.add_points(stream, frame[:400])
    client.add_points(stream, frame[400:][["lat", "lon"]])

    result = client.fit(stream=stream)

    assert result.bounds.upper == pytest.approx(corefit.fit(frame, k=2).bounds.upper, rel=0.05)
    np.testing.assert_allclose(result.coreset.points, frame.to_numpy()[result.coreset.indices])
    assert client.evaluate(stream=stream, fit=result).cost == pytest.approx(
        corefit.evaluate(frame, fit=result).cost
    )


def test_coordinates_too_many_to_list_come_from_the_rows_file(client):
    points = noisy_flats(100_001, 3, 2, 1)

    result = client.fit(points, j=2, include=["coordinates"])

    np.testing.assert_allclose(result.coordinates.var(axis=0), result.variances)
